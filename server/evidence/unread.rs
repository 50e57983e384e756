//! Tells of the files from which no crash was read, so that none passes for a clean run.

use super::{Origin, Reports};
use crate::finding::Severity;

const FORMS: &str = "give a log of a sanitizer, libFuzzer, Valgrind, gdb, lldb or `coredumpctl`, an Android tombstone, \
                     a ConfFuzz folder, or SARIF";
const LISTED: usize = 3;

/// A file that seems to be a log, and has given no crash.
#[derive(Clone, Debug)]
pub struct Unread {
    pub origin: Origin,
    /// What it holds instead, if its form is known.
    pub holds: Option<&'static str>,
}

/// Makes it an error that a file which the user named has given nothing.
pub fn named_file(origin: &Origin, reports: &mut Reports) {
    if !reports.crashes.is_empty() || reports.has_clean_analysis {
        return count(origin, reports);
    }
    let holds = std::mem::take(&mut reports.unread).iter().find_map(|it| it.holds);
    match holds {
        Some(what) => {
            let remedy = "leave it out, or name its folder, in which logs without a crash are only counted";
            reports.warn(origin, format!("holds no crash report, only {what}"), remedy);
        }
        None if reports.problems.is_empty() => {
            reports.warn(origin, "holds no crash report in a known form".into(), FORMS)
        }
        None => {}
    }
    reports.problems.iter_mut().for_each(|problem| problem.severity = Severity::Error);
}

pub fn folder(origin: &Origin, reports: &mut Reports) {
    count(origin, reports);
    if reports.crashes.is_empty() && reports.problems.is_empty() && !reports.has_clean_analysis {
        reports.warn(origin, "holds no crash report".into(), FORMS);
    }
}

/// Turns the unread logs into one warning about `origin`, which holds them.
pub fn count(origin: &Origin, reports: &mut Reports) {
    let mut unread = std::mem::take(&mut reports.unread);
    // Those of an unknown form come first, since they may be crashes.
    unread.sort_by(|a, b| (a.holds.is_some(), &a.origin).cmp(&(b.holds.is_some(), &b.origin)));
    let name =
        |it: &Unread| it.holds.map_or(it.origin.text(), |what| format!("{} ({what})", it.origin.text()));
    let mut names = unread.iter().take(LISTED).map(name).collect::<Vec<_>>().join(", ");
    if unread.len() > LISTED {
        names += &format!(" and {} more", unread.len() - LISTED);
    }
    let logs = match unread.len() {
        0 => return,
        1 => "1 log holds".into(),
        count => format!("{count} logs hold"),
    };
    reports.warn(origin, format!("{logs} no crash report that can be read: {names}"), FORMS);
}
