//! What a workload or the project's tests do, in a form that can be compared and stored.
//!
//! Output can hold secrets, so only digests of it go into the project. `without_samples` removes the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::fuzz::{Ending, Run};
use crate::runner::{Output, digest};

/// So much of an output is kept, to show where another differs.
const SAMPLE_BYTES: usize = 2000;

/// What one workload does.
#[derive(Clone, Serialize, Deserialize)]
pub struct Behaviour {
    pub command: String,
    ending: String,
    stdout: Option<Stream>,
    stderr: Option<Stream>,
    /// `None` where the record is of version 1, which has no files.
    #[serde(default)]
    files: Option<Files>,
}

/// The files that a workload writes or removes.
#[derive(Clone, Serialize, Deserialize)]
struct Files {
    /// By the digest of the name. `None` for contents that differ in each run.
    known: BTreeMap<String, Option<Stream>>,
    /// It also writes files whose names differ in each run.
    has_others: bool,
}

/// An output that is the same in each run, once `mask` has hidden what is not.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stream {
    mask: Mask,
    digest: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    start: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mask {
    /// Dates and times of day, which two runs in a row would not show to vary.
    Clock,
    Numbers,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tests {
    pub have_passed: bool,
    /// The digests of the lines of output that report a failed test.
    failures: BTreeSet<String>,
    #[serde(skip)]
    lines: Vec<String>,
}

/// How a run differs from what is known.
pub struct Difference {
    /// The end of a sentence.
    pub phrase: String,
    pub output: Option<String>,
}

impl Mask {
    pub fn apply(self, output: &[u8]) -> Vec<u8> {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let day = r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(\w{3} +\d+|\d+ \w{3})";
            let clock = format!(r"(?-u){day}|\d{{4}}[-/:]\d\d[-/:]\d\d|\d\d?:\d\d:\d\d([.,]\d+)?");
            [clock.as_str(), r"(?-u) *\w*\d\w*"].map(|it| Regex::new(it).expect("it is a fixed pattern"))
        });
        PATTERNS[self as usize].replace_all(output, &b"#"[..]).into_owned()
    }

    fn stream(self, output: &[u8]) -> Stream {
        let masked = self.apply(output);
        let start = masked[..masked.len().min(SAMPLE_BYTES)].to_str().unwrap_or_default().to_owned();
        Stream { mask: self, digest: digest([masked]), start }
    }
}

impl Stream {
    fn steady(one: &[u8], other: &[u8]) -> Option<Self> {
        let mut masks = [Mask::Clock, Mask::Numbers].into_iter();
        masks.find_map(|mask| Some(mask.stream(one)).filter(|it| *it == mask.stream(other)))
    }

    fn difference(&self, output: &[u8], phrase: String) -> Option<Difference> {
        let now = Some(self.mask.stream(output)).filter(|it| it.digest != self.digest)?;
        let lines =
            |text: &str| Vec::from_iter(text.lines().map(|it| format!("`{it}`")).chain(["nothing".into()]));
        let first = lines(&now.start).into_iter().zip(lines(&self.start)).find(|(now, old)| now != old);
        let output =
            first.filter(|_| !self.start.is_empty()).map(|(now, old)| format!("{now} in place of {old}"));
        Some(Difference { phrase, output })
    }
}

fn contents(file: &Option<Vec<u8>>) -> &[u8] {
    file.as_deref().unwrap_or(b"\0removed")
}

impl Files {
    fn difference(&self, run: &Run) -> Option<Difference> {
        let now = BTreeMap::from_iter(run.files.iter().map(|it| (digest([it.0]), it)));
        let changed = now.iter().find_map(|(key, &(name, file))| {
            let (phrase, output) = match self.known.get(key) {
                Some(known) => (
                    "writes a file with other contents",
                    known.as_ref()?.difference(contents(file), String::new())?.output,
                ),
                None if self.has_others => return None,
                None => ("changes a file that it left alone before", None),
            };
            let output = output.map_or(name.clone(), |it| format!("{name}: {it}"));
            Some(Difference { phrase: phrase.into(), output: Some(output) })
        });
        let is_missing = self.known.keys().any(|it| !now.contains_key(it));
        changed.or(is_missing
            .then(|| Difference { phrase: "no longer writes one of its files".into(), output: None }))
    }
}

impl Behaviour {
    /// Compares two runs of one workload, to see what stays the same.
    pub fn of((one, other): (&Run, &Run)) -> Self {
        let both = one.files.iter().filter_map(|(name, file)| {
            Some((digest([name]), Stream::steady(contents(file), contents(other.files.get(name)?))))
        });
        Self {
            command: one.plan.workload.clone(),
            ending: ending(one),
            stdout: Stream::steady(&one.stdout, &other.stdout),
            stderr: Stream::steady(&one.stderr, &other.stderr),
            files: Some(Files {
                known: both.collect(),
                has_others: !one.files.keys().eq(other.files.keys()),
            }),
        }
    }

    pub fn without_samples(&mut self) {
        let files = self.files.iter_mut().flat_map(|it| it.known.values_mut());
        files.chain([&mut self.stdout, &mut self.stderr]).flatten().for_each(|it| it.start.clear());
    }

    /// Whether some of what it prints or writes differs in each run.
    pub fn is_unsteady(&self) -> bool {
        let has_unsteady_file = |it: &Files| it.has_others || it.known.values().any(Option::is_none);
        self.stdout.is_none() || self.stderr.is_none() || self.files.iter().any(has_unsteady_file)
    }

    /// Whether there is a record to hold all of `run` against.
    pub fn covers(&self, run: &Run) -> bool {
        self.files.is_some() || run.files.is_empty()
    }

    pub fn difference(&self, run: &Run) -> Option<Difference> {
        if ending(run) != self.ending {
            let phrase = format!("now {}, where it {} before", ending(run), self.ending);
            return Some(Difference { phrase, output: None });
        }
        let streams = [("output", &self.stdout, &run.stdout), ("error output", &self.stderr, &run.stderr)];
        let printed = streams.into_iter().find_map(|(name, known, output)| {
            known.as_ref()?.difference(output, format!("gives another {name}"))
        });
        printed.or_else(|| self.files.as_ref()?.difference(run))
    }
}

pub fn ending(run: &Run) -> String {
    match run.ending {
        Ending::Exited(status) => format!("exits with {status}"),
        Ending::Aborted => "aborts".into(),
        Ending::Hung => "hangs".into(),
        Ending::Crashed | Ending::SelfInflicted => "crashes".into(),
    }
}

impl Tests {
    pub fn of(output: Output) -> Self {
        static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?-u)\b(FAIL|FAILED|XPASS)\b|^ERROR: |^not ok|\*\*\*(Failed|Exception)|AddressSanitizer: ",
            )
            .expect("it is a fixed pattern")
        });
        let lines = output.stdout.lines().chain(output.stderr.lines());
        // Totals, as in `# FAIL: 0`, name no test. Times and process IDs vary.
        let failures = lines.filter(|it| FAILURE.is_match(it) && !it.starts_with(b"#")).map(|line| {
            let words = line.fields().filter(|word| !word.starts_with(b"==") && !word.starts_with(b"0x"));
            let words = words.filter(|word| {
                !(word.contains(&b'.') && word.iter().find(|it| **it != b'(').is_some_and(u8::is_ascii_digit))
            });
            bstr::join(" ", words).to_str_lossy().into_owned()
        });
        let lines = Vec::from_iter(failures);
        Self {
            have_passed: output.succeeded(),
            failures: lines.iter().map(|it| digest([it])).collect(),
            lines,
        }
    }

    /// A line that reports a failure which `known` lacks.
    pub fn new_failure(&self, known: &Self) -> Option<&String> {
        self.lines.iter().find(|it| !known.failures.contains(&digest([it])))
    }

    /// Version 1 has the lines themselves.
    pub fn migrate(&mut self) {
        self.failures = self.failures.iter().map(|it| digest([it])).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clock_is_hidden_in_a_steady_output() {
        let masked = |text: &str| Mask::Clock.apply(text.as_bytes());
        assert_eq!(
            masked("7 at 2024:01:31 09:00:01, Mon Jan  1"),
            masked("7 at 2025:11:02 23:59:59, Tue Feb 12")
        );
        assert_ne!(masked("7 at 09:00:01"), masked("8 at 09:00:01"));
    }

    #[test]
    fn failures_are_told_apart_by_name_and_not_by_time() {
        let failures = |text: &str| {
            let (ending, stdout) = (crate::runner::Ending::Exited(1), text.into());
            Tests::of(Output { ending, stdout, stderr: Vec::new() }).failures
        };
        assert_eq!(
            failures("a ***Failed 0.21 sec\n# FAIL: 1\nPASS: b"),
            failures("a ***Failed 1.30 sec\n# FAIL: 2")
        );
        assert_ne!(failures("FAIL: test1"), failures("FAIL: test2"));
    }
}
