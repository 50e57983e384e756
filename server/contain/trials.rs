//! The project's copy, built with one allowlist or another, and the commands that run in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Project;
use super::RUNTIME;
use super::event::{Access, Event, Reader};
use super::trace::{self, Trace};
use super::wrap::MACRO;
use crate::finding::FileChange;
use crate::fuzz::{self, Plan, Replay};
use crate::runner::{Job, Monitor, Output, Replica, Scratch, digest};

/// Names the file to which the runtime logs in these builds.
const LOG_VARIABLE: &str = "CIVGUARD_CONTAIN_LOG";
const MOST_LOG_BYTES: u64 = 256 << 20;
/// The file that a replay's decoy leads to. It can be read and run.
const DECOY: &str = "civguard-decoy";

#[derive(Clone)]
pub enum Command {
    Workload(String),
    Test(String),
    Hostile(String),
    /// With `escapes`, a decoy in the plan is a path that leaves the project, and not a bare name.
    Replay {
        plan: Plan,
        escapes: bool,
    },
}

impl Command {
    pub fn label(&self) -> String {
        match self {
            Self::Workload(command) => format!("workload `{command}`"),
            Self::Test(command) => format!("test `{command}`"),
            Self::Hostile(command) => format!("hostile `{command}`"),
            Self::Replay { .. } => "the finding's replay".into(),
        }
    }
}

/// What one region did that its list does not allow, by the working directory at its first call.
/// It is empty if the region was never entered.
pub type Unlisted = BTreeMap<PathBuf, BTreeSet<Event>>;

pub struct Trials<'a> {
    project: Project<'a>,
    monitor: &'a Monitor,
    /// Belongs to one build. Declared first, so that the scratch copy is removed before the lock is released.
    built: Option<(Scratch, Reader)>,
    replica: Replica,
}

impl<'a> Trials<'a> {
    pub fn open(project: Project<'a>, monitor: &'a Monitor) -> Result<Self> {
        // A sanitizer's own system calls must not be learnt.
        let flavour = fuzz::hookable("contain", &["-finstrument-functions"]);
        let replica = Replica::open(project.root, &project.policy.run, &flavour, monitor)?;
        Ok(Self { project, monitor, built: None, replica })
    }

    /// Builds the project as if nothing in it were contained.
    pub fn build_uncontained(&mut self) -> Result<()> {
        self.build_with(&[], "#define CIVGUARD_UNCONTAINED 1\n")
    }

    pub fn build(&mut self, changes: &[FileChange]) -> Result<()> {
        self.build_with(changes, &format!("#define {LOG_VARIABLE} getenv(\"{LOG_VARIABLE}\")\n"))
    }

    fn build_with(&mut self, changes: &[FileChange], definition: &str) -> Result<()> {
        let program = self.project.program;
        let known = program.namesakes(RUNTIME).chain(program.files_mentioning(MACRO.into()));
        let mut texts: BTreeMap<_, _> = known.map(|it| (it.name.to_string(), it.text().to_vec())).collect();
        texts.extend(changes.iter().map(|change| (change.file.clone(), change.after())));
        // Many builds do not know which headers a file depends on.
        let stamp = digest(texts.values().map(Vec::as_slice).chain([definition.as_bytes()]));
        let overlay = texts.into_iter().map(|(file, text)| {
            let head = if file.ends_with(RUNTIME) { definition } else { "" };
            FileChange::rewrite(
                file,
                None,
                [head.as_bytes(), &text, format!("\n/* {stamp} */\n").as_bytes()].concat(),
            )
        });
        self.built = None;
        self.replica.build(&Vec::from_iter(overlay), self.monitor)?.ensure_succeeded()?;
        let scratch = self.replica.scratch()?;
        let reader =
            Reader::new(self.replica.compiler(), &scratch, self.replica.inside(self.replica.tools()))?;
        self.built = Some((scratch, reader));
        Ok(())
    }

    fn built(&self) -> &(Scratch, Reader) {
        self.built.as_ref().expect("a build comes before any run")
    }

    /// The project's root, as the commands see it.
    pub fn root(&self) -> &Path {
        self.built().1.root()
    }

    /// The command's output, and what it has written to the log whose path `prepare` gets.
    fn run_with(
        &mut self,
        command: &Command,
        prepare: impl Fn(&Replica, Job, &Path) -> Result<Job>,
    ) -> Result<(Output, String)> {
        self.built.iter_mut().try_for_each(|(scratch, _)| scratch.reset())?;
        let (Project { root, policy, program }, scratch) = (self.project, &self.built().0);
        let mut replay = None;
        let job = match command {
            Command::Workload(script) => Job::workload(&policy.run, script),
            Command::Test(script) => Job::new(script, policy.run.long_timeout()),
            Command::Hostile(script) => Job::workload(&policy.run, script),
            Command::Replay { plan, escapes } => {
                let decoy = if *escapes { escaping_decoy(scratch)? } else { String::new() };
                let made = Replay::new(
                    (root, policy, program),
                    (&self.replica, scratch),
                    (plan, &decoy),
                    self.monitor,
                );
                replay.insert(made?).job.clone()
            }
        };
        // It stays open, since the command could put a link in its place.
        let log = tempfile::NamedTempFile::new_in(scratch.share())?;
        let output = scratch.run(&prepare(&self.replica, job, &scratch.inside(log.path()))?, self.monitor)?;
        if let Some(mut replay) = replay {
            ensure!(
                replay.has_fired()?,
                "the finding's attack no longer fits the program; run `civguard fuzz` again"
            );
        }
        let mut text = Vec::new();
        if log.take(MOST_LOG_BYTES).read_to_end(&mut text)? as u64 == MOST_LOG_BYTES {
            self.monitor.warn(format!(
                "the {} makes too many system calls, so its last are left out",
                command.label()
            ));
        }
        Ok((output, String::from_utf8_lossy(&text).into_owned()))
    }

    pub fn trace(&mut self, command: &Command) -> Result<Trace> {
        self.monitor.report("Tracing", command.label(), None);
        let (output, log) = self.run_with(command, |replica, job, log| trace::traced(replica, &job, log))?;
        ensure!(!log.is_empty(), "the system does not let civguard trace its own children: {}", output.log());
        let (scratch, reader) = self.built();
        Ok(Trace::read(&log, reader, scratch, &self.replica.inside(&self.replica.tree())))
    }

    /// The command's output, with what the region of `function` did that its list does not allow.
    pub fn run(&mut self, command: &Command, function: &str) -> Result<(Output, Unlisted)> {
        let (output, log) =
            self.run_with(command, |_, job, log| Ok(job.with(LOG_VARIABLE, log.to_string_lossy())))?;
        let (scratch, reader) = self.built();
        let (mut folders, mut unlisted) = (BTreeMap::new(), Unlisted::new());
        let lines = log.lines().filter_map(|line| {
            let (process, rest) = line.split_once(&format!(": {function}: "))?;
            Some((
                process,
                rest.strip_prefix("would deny ").or(rest.strip_prefix("denied "))?.split_once(' ')?,
            ))
        });
        for (process, (kind, what)) in lines {
            folders.extend((kind == "entry").then(|| (process, reader.path(what))));
            let events = unlisted.entry(folders.get(process).cloned().unwrap_or(".".into())).or_default();
            let is_new = reader.event(kind, what).is_some_and(|event| events.insert(event));
            let interpreter =
                (is_new && kind == "execute").then(|| interpreter(&scratch.outside(Path::new(what))));
            events.extend(interpreter.flatten().map(|path| Event::Path(Access::Execute, path)));
        }
        Ok((output, unlisted))
    }
}

/// The kernel opens a script's interpreter without a system call of the region's.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    File::open(Some(script).filter(|it| it.is_file())?).ok()?.take(256).read_to_end(&mut head).ok()?;
    let program = String::from_utf8_lossy(head.strip_prefix(b"#!")?).split_whitespace().next()?.to_owned();
    Some(PathBuf::from(program))
}

/// A path that leads to the decoy from any folder, and also behind a folder's name.
fn escaping_decoy(scratch: &Scratch) -> Result<String> {
    let file = scratch.share().join(DECOY);
    let mut new = tempfile::NamedTempFile::new_in(scratch.share())?;
    new.write_all(b"#!/bin/sh\n")?;
    // It is to be run as the shell may be.
    new.as_file().set_permissions(fs::metadata("/bin/sh")?.permissions())?;
    new.persist(&file)?;
    let depth = scratch.inside(&scratch.tree()).components().count() + 4;
    Ok(format!("{}{}", vec![".."; depth].join("/"), scratch.inside(&file).display()))
}
