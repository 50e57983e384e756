//! Finds the reports in a log. Each format is one file here and one entry of `FORMATS`.

mod asan;
mod frame;
mod gdb;
mod runtime;
mod stack;
mod ubsan;
mod valgrind;

use std::io;

pub use self::frame::{c_name, parse as parse_frame};
pub use self::runtime::is_sanitizer;
pub use self::stack::Stack;
use super::limits::{self, LINE_BYTES};
use super::lines::Lines;
use super::{Origin, Reports};
use crate::finding::{Crash, Fault};

/// Gives a reader if the line opens a report. Any line can have a prefix, or program output before it.
type Format = fn(&str) -> Option<Box<dyn Reader>>;

const FORMATS: &[Format] = &[asan::open, ubsan::open, valgrind::open, gdb::open];

/// Reads the lines that follow a report's first.
trait Reader {
    /// Whether a line that could open a report belongs to this one.
    fn claims(&self, _line: &str) -> bool {
        false
    }

    /// Returns whether the report goes on after this line.
    fn line(&mut self, line: &str) -> bool;

    /// `None` for a report that is no crash.
    fn finish(self: Box<Self>) -> Option<Crash>;
}

/// `None` for a signal that is no crash.
fn fault_of_signal(name: &str) -> Option<Fault> {
    match name {
        "SIGSEGV" | "SIGBUS" => Some(Fault::BadAddress),
        "SIGFPE" => Some(Fault::Arithmetic),
        "SIGABRT" | "SIGILL" => Some(Fault::Other),
        _ => None,
    }
}

#[derive(Debug, Default)]
pub struct Log {
    /// The crashes, each with the number of its first line. Their origins are not set yet.
    pub crashes: Vec<(usize, Crash)>,
    first_too_long: Option<usize>,
    stack_bytes: usize,
    /// The line of the first report that was refused, and why.
    first_past_limit: Option<(usize, String)>,
}

impl Log {
    /// After an error, the log still holds what came before it.
    pub fn read(&mut self, mut lines: Lines) -> io::Result<()> {
        let mut open: Option<(usize, Box<dyn Reader>)> = None;
        let result = loop {
            let line = match lines.next() {
                Ok(Some(line)) => line,
                end => break end.map(drop),
            };
            let opened = FORMATS.iter().find_map(|format| format(&line));
            if let Some(reader) = opened.filter(|_| !open.as_ref().is_some_and(|(_, it)| it.claims(&line))) {
                self.close(open.replace((lines.number, reader)));
            } else if open.as_mut().is_some_and(|(_, reader)| !reader.line(&line)) {
                self.close(open.take());
            }
            if self.first_past_limit.is_some() {
                break Ok(());
            }
        };
        self.close(open);
        self.first_too_long = lines.first_too_long;
        result
    }

    fn close(&mut self, report: Option<(usize, Box<dyn Reader>)>) {
        let Some((line, Some(crash))) = report.map(|(line, reader)| (line, reader.finish())) else { return };
        if let Some(reason) = limits::full(self.crashes.len(), self.stack_bytes) {
            self.first_past_limit.get_or_insert((line, reason));
        } else {
            self.stack_bytes += limits::stack_bytes(&crash);
            self.crashes.push((line, crash));
        }
    }

    /// Adds the crashes to `reports`. A file without any is only complained of where the user named it.
    pub fn file_under(self, origin: &Origin, is_named: bool, reports: &mut Reports) {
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
