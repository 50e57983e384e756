//! Reads crash reports: ConfFuzz folders and logs, loose or packed. It knows nothing of the
//! project's source or policy.
//!
//! `search` walks folders, and `archive` unpacks each file and tells its format: `log`, `conffuzz` or `sarif`.
//! `stored` is civguard's own. `symbolize` then names the raw frames, and `unread` tells of what gave no crash.

mod archive;
mod conffuzz;
mod limits;
mod lines;
mod log;
mod origin;
mod sarif;
mod search;
mod stored;
mod symbolize;
#[cfg(test)]
mod tests;
mod unread;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;

use self::origin::Origin;
pub use self::stored::{FOLDER as STORE, text as stored_text};
pub use self::symbolize::symbolize_binary;
use self::unread::Unread;
use crate::finding::{Crash, Frame, Problem, Severity};

#[derive(Clone, Debug, Default)]
pub struct Reports {
    /// The crashes, in the order of their origins.
    pub crashes: Vec<Crash>,
    pub problems: Vec<Problem>,
    /// The logs that no problem tells of yet.
    unread: Vec<Unread>,
    /// An analyser's SARIF was read, which can rightly have no result.
    has_clean_analysis: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Paths {
    /// Files, archives and folders, which are searched by content.
    pub reports: Vec<PathBuf>,
    /// Those of `reports` that only a pattern has matched. Such a file need not hold a report.
    pub matched: Vec<PathBuf>,
    /// Files or folders to symbolize with.
    pub binaries: Vec<PathBuf>,
}

impl Paths {
    pub fn named(reports: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { reports: reports.into_iter().collect(), ..Self::default() }
    }
}

/// Reads every report in `paths`. Origins under `root` are relative to it.
/// Once `is_cancelled` is set, it returns soon, and the result is of no use.
pub fn read(root: &Path, paths: &Paths, is_cancelled: &AtomicBool) -> Reports {
    let mut reports = Reports::default();
    let mut given = Vec::new();
    let matched: BTreeSet<_> = paths.matched.iter().collect();
    for path in &paths.reports {
        let (origin, is_named) = (Origin::given(root, path), !matched.contains(path));
        let known = reports.problems.len();
        // A pipe could keep the reader waiting for ever.
        if path.exists() && !path.is_dir() && !path.is_file() {
            reports.warn(
                &origin,
                "is neither a file nor a folder".into(),
                "save the log to a file, and give that",
            );
        } else {
            match path.canonicalize() {
                Ok(real) => given.push((real, origin, is_named)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    reports.problems.push(Problem::error(
                        path,
                        "this findings path does not exist",
                        "correct it in `--findings`, or in the policy's `[findings] paths`",
                    ))
                }
                Err(error) => reports.unreadable(&origin, &error),
            }
        }
        if is_named {
            reports.problems[known..].iter_mut().for_each(|problem| problem.severity = Severity::Error);
        }
    }
    // A glob can name a folder and also what it holds, which would be read twice.
    given.sort_by(|a, b| a.0.cmp(&b.0));
    let mut named_inside = Vec::new();
    given.dedup_by(|inner, outer| {
        let is_inside = inner.0.starts_with(&outer.0);
        if inner.0 == outer.0 {
            outer.2 |= inner.2;
        } else if is_inside && inner.2 && inner.0.is_file() {
            named_inside.push(inner.clone());
        }
        is_inside
    });

    let found: Vec<_> = given
        .par_iter()
        .map(|(real, origin, is_named)| search::given(real, origin, *is_named, is_cancelled))
        .collect();
    reports.extend(found);
    // Its folder has given such a file's crashes, but would not make it an error that there are none.
    for (real, origin, _) in &named_inside {
        let problems = search::given(real, origin, true, is_cancelled).problems;
        reports.problems.extend(problems.into_iter().filter(|it| it.severity == Severity::Error));
    }
    if let Some(first) = reports.unread.first().map(|it| it.origin.path.clone()) {
        unread::count(&Origin::given(root, &first), &mut reports);
    }
    reports.crashes.sort_by_cached_key(|crash| origin::natural_order(&crash.origin));
    symbolize::raw_frames(root, &paths.binaries, &mut reports);
    tracing::info!(
        paths = paths.reports.len(),
        crashes = reports.crashes.len(),
        problems = reports.problems.len(),
        "read the reports"
    );
    reports
}

/// The crashes in a log that is in memory, as they stand there.
pub fn crashes_in(text: &[u8]) -> Vec<Crash> {
    let mut log = log::Log::default();
    // Memory cannot fail to be read.
    let _ = log.read(lines::Lines::new(text));
    log.crashes.into_iter().map(|(_, crash)| crash).collect()
}

/// The frame on one line of a sanitizer's stack.
pub fn frame_in(line: &str) -> Option<Frame> {
    log::parse_frame(line).map(|(_, frame)| frame)
}

impl Reports {
    /// Opens a file for `read`, and turns a failure of either into a warning.
    fn read_file<T>(
        &mut self,
        origin: &Origin,
        read: impl FnOnce(File, &mut Self) -> io::Result<T>,
    ) -> Option<T> {
        let result = File::open(&origin.path).and_then(|file| read(file, self));
        result.inspect_err(|error| self.unreadable(origin, error)).ok()
    }

    fn warn(&mut self, origin: &Origin, message: String, remedy: &str) {
        let (file, message) = origin.blame(message);
        self.problems.push(Problem::warning(file, message, remedy));
    }

    fn unreadable(&mut self, origin: &Origin, error: &io::Error) {
        let (outcome, remedy) = match error.kind() {
            io::ErrorKind::PermissionDenied => ("cannot be read", "give this user the right to read it"),
            io::ErrorKind::FileTooLarge => {
                ("not read to its end", "unpack it, and give the unpacked files instead")
            }
            _ => ("cannot be read to its end", "check that the file is whole, or copy it again"),
        };
        self.warn(origin, format!("{outcome}: {error}"), remedy);
    }
}

impl Extend<Reports> for Reports {
    fn extend<I: IntoIterator<Item = Reports>>(&mut self, parts: I) {
        for part in parts {
            self.crashes.extend(part.crashes);
            self.problems.extend(part.problems);
            self.unread.extend(part.unread);
            self.has_clean_analysis |= part.has_clean_analysis;
        }
    }
}
