//! The lines that say how much static analysis has read.

use std::path::Path;

use serde_json::{Value, json};

use super::escape::printable;
use super::{Terminal, count, join};
use crate::finding::{Coverage, LeftOut, Reason};

/// How many crossings of one kind are named without `--all`.
const MOST_NAMED: usize = 5;

impl Terminal<'_> {
    pub fn coverage(&self, coverage: &Coverage, all: bool) -> String {
        let Coverage { files, crossings, left_out, .. } = coverage;
        let mut out = format!(
            "{} and {} analysed.\n",
            count(*files, "file", "files"),
            count(*crossings, "crossing", "crossings")
        );
        let kinds = [
            ("Left out as tests", Some(Reason::Test)),
            ("Left out by `exclude`", Some(Reason::Excluded)),
            ("Left out in inactive `#if` branches", Some(Reason::Inactive)),
            ("Not analysed", None),
        ];
        for (label, reason) in kinds {
            let own =
                left_out.iter().filter(|it| reason.map_or(it.reason.is_unread(), |own| own == it.reason));
            let mut places = Vec::from_iter(own.map(|it| self.left_out(it)));
            let more = if all { 0 } else { places.split_off(places.len().min(MOST_NAMED)).len() };
            let more =
                if more > 0 { format!(" and {more} more, which `--all` lists") } else { String::new() };
            if !places.is_empty() {
                out += &format!("{label}: {}{more}.\n", join(places));
            }
        }
        out
    }

    /// "src/main.c:12 (`pix_open`)"
    fn left_out(&self, left_out: &LeftOut) -> String {
        let path = self.path(Path::new(&left_out.file));
        match left_out.line.zip(left_out.entry.as_ref()) {
            Some((line, entry)) => format!("{path}:{line} (`{}`)", printable(entry)),
            None => path,
        }
    }
}

/// `null` where static analysis did not run.
pub fn value(coverage: Option<&Coverage>) -> Value {
    let mut value = json!(coverage);
    if let Some(coverage) = coverage {
        value["complete"] = coverage.is_complete().into();
    }
    value
}
