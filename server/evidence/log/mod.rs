//! Finds the reports in a log. Each format is one file here and one entry of `FORMATS`.
//!
//! `paste` first restores lines that were quoted or joined. The debuggers share `threads`, which picks the thread
//! that crashed. `signal` looks through handlers, with what `system` knows of the C library, and `repeat` keeps a
//! crash from counting twice.

/// A regular expression that is compiled once. Its `\d` is an ASCII digit, which makes a far smaller automaton.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&$text.replace(r"\d", "[0-9]")).expect("the pattern is valid")
        });
        &*PATTERN
    }};
}

mod asan;
mod coredump;
mod frame;
mod gdb;
mod kasan;
mod libfuzzer;
mod lldb;
mod paste;
mod repeat;
mod runtime;
mod signal;
mod stack;
mod system;
mod threads;
mod tombstone;
mod ubsan;
mod valgrind;
mod valgrind_xml;

use std::io;

pub use self::frame::{c_name, parse as parse_frame};
pub use self::runtime::is_sanitizer;
pub use self::stack::Stack;
use self::stack::{Section, Stacks};
use super::limits::{self, LINE_BYTES};
use super::lines::Lines;
use super::{Origin, Reports, Unread};
use crate::finding::Crash;

/// Gives a reader if the line opens a report. Any line can have a prefix, or program output before it.
type Format = fn(&str) -> Option<Box<dyn Reader>>;

const FORMATS: &[Format] = &[
    asan::open,
    libfuzzer::open,
    kasan::open,
    ubsan::open,
    valgrind_xml::open,
    valgrind::open,
    tombstone::open,
    coredump::open,
    lldb::open,
    gdb::open,
];
/// These open a report that has lost its first lines, and so are tried only between reports.
const HEADLESS: &[Format] = &[tombstone::open_headless, gdb::open_headless, asan::open_headless];

/// How many crashes back a report is looked for that a later one repeats.
const REPEAT_DISTANCE: usize = 16;
const LEAKS: &str = "a report of leaks";
const IDLE: &str = "a backtrace of a program that was waiting, or was stopped by hand";

/// Reads the lines that follow a report's first.
trait Reader {
    /// Whether a line that could open a report belongs to this one.
    fn claims(&self, _line: &str) -> bool {
        false
    }

    /// Returns whether the report goes on after this line.
    fn line(&mut self, line: &str) -> bool;

    fn finish(self: Box<Self>) -> Told;
}

/// What a report comes to.
enum Told {
    Crash(Crash),
    /// A crash that an earlier report of the log may have told already.
    Again(Crash),
    /// A report of something else, which the words name.
    NoCrash(&'static str),
    /// The lines were no report after all.
    Nothing,
}

/// A report that is no crash. It ends the report before it, which would take its frames.
fn no_crash(what: &'static str) -> Box<dyn Reader> {
    struct Skipped(&'static str);
    impl Reader for Skipped {
        fn line(&mut self, _: &str) -> bool {
            false
        }

        fn finish(self: Box<Self>) -> Told {
            Told::NoCrash(self.0)
        }
    }
    Box::new(Skipped(what))
}

/// The report that is being read, with the number of its first line.
type Open = Option<(usize, Box<dyn Reader>)>;

#[derive(Debug, Default)]
pub struct Log {
    /// The crashes, each with the number of its first line. Their origins are not set yet.
    pub crashes: Vec<(usize, Crash)>,
    /// For each crash, whether its report was one that as a rule follows another.
    consequences: Vec<bool>,
    /// What the first report that is no crash is instead.
    other: Option<&'static str>,
    /// Whether a line speaks of a crash, in whatever form.
    mentions_crash: bool,
    first_too_long: Option<usize>,
    stack_bytes: usize,
    /// The line of the first report that was refused, and why.
    first_past_limit: Option<(usize, String)>,
}

impl Log {
    /// After an error, the log still holds what came before it.
    pub fn read(&mut self, mut lines: Lines) -> io::Result<()> {
        let mut open = None;
        let result = loop {
            let number = lines.number + 1;
            let line = match lines.next() {
                Ok(Some(line)) => line,
                end => break end.map(drop),
            };
            match paste::lines(&line) {
                Some(restored) => restored.iter().for_each(|line| self.line(line, number, &mut open)),
                None => self.line(&line, number, &mut open),
            }
            if self.first_past_limit.is_some() {
                break Ok(());
            }
        };
        self.close(open);
        self.first_too_long = lines.first_too_long;
        result
    }

    fn line(&mut self, line: &str, number: usize, open: &mut Open) {
        // Most lines of most logs are the program's own, and one search tells so.
        if line.is_empty() || (open.is_none() && !may_open(line)) {
            return;
        }
        self.mentions_crash = self.mentions_crash || mentions_crash(line);
        let formats = FORMATS.iter().chain(if open.is_none() { HEADLESS } else { &[] });
        let opened = formats.into_iter().find_map(|format| format(line));
        if let Some(reader) = opened.filter(|_| !open.as_ref().is_some_and(|(_, it)| it.claims(line))) {
            self.close(open.replace((number, reader)));
        } else if open.as_mut().is_some_and(|(_, reader)| !reader.line(line)) {
            self.close(open.take());
        }
    }

    fn close(&mut self, report: Open) {
        let Some((line, reader)) = report else { return };
        let (crash, is_consequence) = match reader.finish() {
            Told::Crash(crash) => (crash, false),
            Told::Again(crash) => (crash, true),
            Told::NoCrash(what) => return self.other = self.other.or(Some(what)),
            Told::Nothing => return,
        };
        let mut recent = (0..self.crashes.len()).rev().take(if is_consequence { REPEAT_DISTANCE } else { 1 });
        // Two such reports of one place are of two runs.
        let follows = |at: usize| is_consequence && !self.consequences[at];
        if let Some(at) = recent.find(|&at| repeat::is_repeat(&self.crashes[at].1, &crash, follows(at))) {
            self.stack_bytes += limits::stack_bytes(&crash);
            return repeat::merge(&mut self.crashes[at].1, crash);
        }
        // A tombstone quotes the report of the sanitizer that aborted, between its own heading and its stack.
        if self.crashes.pop_if(|(_, it)| repeat::is_signal(it) && it.stack.is_empty()).is_some() {
            self.consequences.pop();
        }
        if let Some(reason) = limits::full(self.crashes.len(), self.stack_bytes) {
            self.first_past_limit.get_or_insert((line, reason));
        } else {
            self.stack_bytes += limits::stack_bytes(&crash);
            self.consequences.push(is_consequence);
            self.crashes.push((line, crash));
        }
    }

    /// Adds the crashes to `reports`, or else the file to those that are unread, if it seems to be a log.
    pub fn file_under(self, origin: &Origin, is_named: bool, reports: &mut Reports) {
        if self.crashes.is_empty()
            && (self.other.is_some() || self.mentions_crash || origin.is_named_as_log())
        {
            reports.unread.push(Unread { origin: origin.clone(), holds: self.other });
        }
        if let Some(line) = self.first_too_long.filter(|_| is_named || !self.crashes.is_empty()) {
            let message = format!(
                "line {line} is past the limit of {} KiB, so only its end was read",
                LINE_BYTES >> 10
            );
            reports.warn(
                origin,
                message,
                "keep reports apart from other output, with the sanitizer's `log_path` option",
            );
        }
        if let Some((line, reason)) = self.first_past_limit {
            reports.warn(origin, format!("not read from line {line} on: {reason}"), "split the log");
        }
        let (file, is_alone) = (origin.text(), self.crashes.len() == 1);
        reports.crashes.extend(self.crashes.into_iter().map(|(line, crash)| Crash {
            origin: if is_alone { file.clone() } else { format!("{file}:{line}") },
            ..crash
        }));
    }
}

/// Whether the line can open a report, or mention a crash. Each format's first line has one of these.
fn may_open(line: &str) -> bool {
    let marks = pattern!(
        r"(?x) \#[0-9] | Sanitizer | libFuzzer | KASAN | runtime\ error | of\ size | <error> | <fatal_signal> | [Ss]ignal | Invalid\ f
        | Jump\ to | Conditional\ jump | Use\ of\ unin | Syscall\ param | Source\ and | Argument\ ' | Crash\ dump | \ core | reakpoint\x20
        | [Tt]hread\ [0-9] | TID\x20"
    );
    marks.is_match(line) || mentions_crash(line)
}

fn mentions_crash(line: &str) -> bool {
    pattern!(r"SIG(?:SEGV|BUS|ABRT)|Segmentation fault|segfault|Sanitizer|EXC_BAD_|[Bb]acktrace:|Call [Tt]race|[Aa]ccess violation")
        .is_match(line)
}
