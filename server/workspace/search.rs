//! Finds the files and folders that `findings.paths` and `--findings` name.

use std::fs::ReadDir;
use std::path::{Path, PathBuf};

use super::{Options, rules};
use crate::finding::{Problem, Severity};
use crate::policy::{Mistake, Policy, ReportPath};
use crate::{evidence, paths};

pub struct Search {
    pub paths: evidence::Paths,
    /// The problems with the policy's paths, which a fuzzer may have yet to create.
    pub warnings: Vec<Problem>,
    /// The problems with the paths on the command line.
    pub errors: Vec<Problem>,
    given: Vec<PathBuf>,
    /// The policy's entries, each with its base made absolute.
    entries: Vec<(PathBuf, ReportPath)>,
}

impl Search {
    pub fn new(options: &Options, policy: &Policy) -> Self {
        let paths = policy.findings.paths.iter();
        let entries: Vec<_> = paths.map(|entry| (join(&options.root, &entry.base), entry.clone())).collect();
        let (mut found, mut mistakes, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        let mut matched = Vec::new();
        for (base, entry) in &entries {
            let matches = matches(base, entry);
            if matches.is_empty() {
                let verb = if entry.depth() == 0 { "does not exist" } else { "matches nothing" };
                mistakes.push(Mistake {
                    span: entry.span,
                    message: format!("`{}` {verb}", entry.text),
                    suggestion: Some(
                        if entry.text.contains('\\') {
                            "write paths with `/`"
                        } else {
                            "put crash reports there; the path is relative to the project's root"
                        }
                        .into(),
                    ),
                });
            }
            if entry.depth() == 0 { &mut found } else { &mut matched }.extend(matches);
        }
        for path in &options.findings {
            match path.metadata() {
                Ok(_) => found.push(path.clone()),
                Err(error) => errors.push(Problem::error(
                    path,
                    format!("cannot read the findings: {error}"),
                    "name a ConfFuzz folder, a sanitizer log, or a folder of logs",
                )),
            }
        }
        let store = options.root.join(evidence::STORE);
        let holds_any =
            |mut entries: ReadDir| entries.any(|it| it.is_ok_and(|it| it.path().extension().is_some()));
        // A link there would let a project have files outside it read.
        if store.read_dir().is_ok_and(holds_any) && !store.ancestors().take(2).any(Path::is_symlink) {
            found.push(store.clone());
        }
        matched.retain(|path| !found.contains(path));
        found.extend(matched.iter().cloned());
        found.sort();
        found.dedup();
        let binaries = policy.findings.binaries.iter().map(|binary| join(&options.root, binary)).collect();
        Self {
            paths: evidence::Paths { reports: found, matched, binaries },
            warnings: rules::problems(&options.policy, Severity::Warning, mistakes),
            errors,
            given: options.findings.iter().cloned().chain([store]).collect(),
            entries,
        }
    }

    /// Where reports can appear.
    pub fn watched(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            self.entries.iter().map(|(base, _)| base).chain(&self.given).cloned().collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// Whether a change at `path` can alter what the reports say.
    pub fn covers(&self, path: &Path) -> bool {
        let is_related = |other: &PathBuf| path.starts_with(other) || other.starts_with(path);
        self.paths.reports.iter().chain(&self.given).chain(&self.paths.binaries).any(is_related)
            || self.entries.iter().any(|(base, entry)| match path.strip_prefix(base) {
                Ok(rest) => {
                    let may_hold_matches = rest.iter().count() < entry.depth() && path.is_dir();
                    may_hold_matches || rest.ancestors().any(|above| entry.names(above))
                }
                Err(_) => base.starts_with(path),
            })
    }
}

fn matches(base: &Path, entry: &ReportPath) -> Vec<PathBuf> {
    // Reports are often ignored by git, so no ignore file applies.
    let walk = ignore::WalkBuilder::new(base).standard_filters(false).max_depth(Some(entry.depth())).build();
    let paths = walk.flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| path.strip_prefix(base).is_ok_and(|rest| entry.names(rest))).collect()
}

/// `path` from `root`, with no `.` or `..` left in it, as file watchers spell it.
fn join(root: &Path, path: &str) -> PathBuf {
    paths::normalize(&root.join(path))
}
