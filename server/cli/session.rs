//! Opens the project that a command's arguments name.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail, ensure};

use super::arguments::Project;
use super::{BAD_INPUT, eprint, print};
use crate::finding::{Evidence, Finding, Outcome, Severity};
use crate::fix::{interruption, recover};
use crate::policy::FILE_NAME;
use crate::report::{Terminal, diff_for_terminal, printable};
use crate::workspace::{Options, Snapshot, Workspace, find_root};

pub struct Session {
    pub snapshot: Arc<Snapshot>,
    here: PathBuf,
    /// The command is about some findings only, so its exit status says nothing of unread code.
    is_narrowed: AtomicBool,
}

impl Session {
    pub fn open(project: Project) -> Result<(Self, Workspace)> {
        Self::open_for(project, None)
    }

    /// With `apply`, a patch that was interrupted is finished first, since the findings depend on it.
    pub fn open_to_change(project: Project, apply: bool) -> Result<(Self, Workspace)> {
        if apply {
            let messages = recover(&options(project.clone(), &here()?)?.root);
            let messages = messages.context("an interrupted patch cannot be finished")?;
            messages.iter().for_each(|line| eprint(&(printable(line) + "\n")));
        }
        Self::open(project)
    }

    pub fn open_for(project: Project, only: Option<Evidence>) -> Result<(Self, Workspace)> {
        let here = here()?;
        let mut workspace = Workspace::new(options(project, &here)?).only(only);
        let session = Self { snapshot: workspace.snapshot(), here, is_narrowed: false.into() };
        for problem in interruption(&session.snapshot.root).iter().chain(&session.snapshot.problems) {
            eprint(&session.show(&io::stderr(), |terminal| terminal.problem(problem)));
        }
        ensure!(
            session.snapshot.has_policy(),
            "nothing was checked, because the policy has to be put right first"
        );
        Ok((session, workspace))
    }

    /// Text that is fit for `stream`.
    pub fn show(&self, stream: &impl RawStream, render: impl FnOnce(&Terminal) -> String) -> String {
        let text = |file: &Path| self.snapshot.text(file);
        render(&Terminal {
            root: &self.snapshot.root,
            here: &self.here,
            text: &text,
            colour: has_colour(stream),
        })
    }

    /// Without this, a run that had nothing to go on would look like a clean one.
    pub fn warn_if_no_crashes(&self) {
        if self.snapshot.findings.is_empty() && !self.has_errors() {
            eprint("warning: no crash report was read, so nothing was checked\n");
            eprint(
                "  = help: name reports with `--findings PATH`, or with `paths` under `[findings]` in the policy\n",
            );
        }
    }

    /// The finding whose ID is `id`, or else starts with it.
    pub fn find(&self, id: &str) -> Result<&Finding> {
        let findings = &self.snapshot.findings;
        let prefix = id.trim().to_lowercase();
        let mut matches: Vec<_> =
            findings.iter().filter(|it| it.ids().any(|id| id.starts_with(&prefix))).collect();
        if matches.is_empty() {
            // Of namesakes in several files, such an ID is the first one's.
            let former = findings.iter().filter(|it| it.former_ids.contains(&prefix));
            if let Some(finding) = former.min_by_key(|it| it.site.as_ref().map(|site| &site.file)) {
                matches.push(finding);
                eprint(&format!(
                    "warning: `{prefix}` names a call by its position, and the call there now has the ID {}\n",
                    finding.id
                ));
            }
        }
        match matches[..] {
            [finding] => Ok(finding),
            [] if findings.iter().all(|it| it.origins.is_empty()) => {
                bail!(
                    "no finding has the ID `{id}`; `civguard check` lists them, and `--findings` adds crash reports"
                )
            }
            [] => bail!("no finding has the ID `{id}`; `civguard check --all` lists them"),
            _ => matches.iter().copied().find(|finding| finding.id == id).with_context(|| {
                let ids: Vec<_> = matches.iter().take(8).map(|finding| finding.id.as_str()).collect();
                let more = if matches.len() > ids.len() { ", ..." } else { "" };
                format!("`{id}` starts {} IDs ({}{more}); give more of it", matches.len(), ids.join(", "))
            }),
        }
    }

    /// The findings that `ids` name, and those that are wanted, each once.
    pub fn choose(&self, ids: &[String], is_wanted: impl Fn(&Finding) -> bool) -> Result<Vec<&Finding>> {
        let mut chosen: Vec<_> = self.snapshot.findings.iter().filter(|it| is_wanted(it)).collect();
        if chosen.is_empty() && !ids.is_empty() {
            self.narrow();
        }
        for id in ids {
            let finding = self.find(id)?;
            if !chosen.iter().any(|other| other.id == finding.id) {
                chosen.push(finding);
            }
        }
        Ok(chosen)
    }

    /// For a command that makes no claim about the code that static analysis reads.
    pub fn narrow(&self) {
        self.is_narrowed.store(true, Ordering::Relaxed);
    }

    fn has_errors(&self) -> bool {
        self.snapshot.problems.iter().any(|problem| problem.severity == Severity::Error)
    }

    pub fn exit_code_after(&self, outcomes: &[Outcome]) -> ExitCode {
        self.exit_code(&Vec::from_iter(outcomes.iter().map(Outcome::judged_finding)))
    }

    pub fn exit_code<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> ExitCode {
        if self.has_errors() {
            return ExitCode::from(BAD_INPUT);
        }
        let is_incomplete = self.snapshot.coverage.as_ref().is_some_and(|it| !it.is_complete());
        if is_incomplete && !self.is_narrowed.load(Ordering::Relaxed) {
            eprint("error: the result is incomplete, for the reasons in the warnings above\n");
            return ExitCode::from(BAD_INPUT);
        }
        ExitCode::from(u8::from(findings.into_iter().any(Finding::fails)))
    }
}

/// Prints a patch that is not applied. A terminal gets it in colour, and with nothing that could steer it.
pub fn print_diff(diff: &[u8]) -> Result<()> {
    match io::stdout().is_terminal() {
        true => print(diff_for_terminal(diff, has_colour(&io::stdout()))),
        false => print(diff),
    }
}

pub fn has_colour(stream: &impl RawStream) -> bool {
    stream.is_terminal() && AutoStream::choice(stream) != ColorChoice::Never
}

fn here() -> Result<PathBuf> {
    // Canonical as all other paths are, which on Windows have a prefix.
    Path::new(".").canonicalize().context("cannot find the working directory")
}

fn options(project: Project, here: &Path) -> Result<Options> {
    // What does not exist is reported by the workspace, together with all other problems.
    let absolute = |path: PathBuf| path.canonicalize().unwrap_or_else(|_| here.join(path));
    let root = match (project.root, find_root(here)) {
        (Some(root), _) => {
            ensure!(root.is_dir(), "{} is not a folder; ROOT is the project's root", root.display());
            absolute(root)
        }
        (None, Some(root)) => root,
        (None, None) if project.policy.is_some() => here.into(),
        (None, None) => bail!(
            "there is no {FILE_NAME} here or in a folder above; name the project's root, or run \
             `civguard init` there to write one"
        ),
    };
    let policy = project.policy.map_or_else(|| root.join(FILE_NAME), absolute);
    Ok(Options { root, policy, findings: project.findings.into_iter().map(absolute).collect() })
}
