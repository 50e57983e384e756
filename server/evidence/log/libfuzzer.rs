//! libFuzzer's own reports, which it prints for a signal that no sanitizer has caught, and for a limit of its own.

use super::{Reader, Stack, Told, runtime, signal, system};
use crate::evidence::lines::number_after;
use crate::finding::{Crash, Fault, Frame};

/// After so many lines of other output, a report without a summary is taken to have been cut.
const PATIENCE_LINES: usize = 1000;
/// libFuzzer's handler, with what prints the stack, has no more frames than this.
const HANDLER_FRAMES: usize = 10;

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    let (_, heading) = line.split_once("ERROR: libFuzzer: ")?;
    let (fault, error) = match heading {
        _ if heading.starts_with("deadly signal") => (Fault::Other, "deadly-signal"),
        _ if heading.starts_with("out-of-memory (malloc(") => (Fault::BadSize, "out-of-memory"),
        _ => return Some(super::no_crash("a timeout, an exit or a limit of libFuzzer's")),
    };
    let crash = Crash {
        fault,
        error: Some(error.into()),
        size: number_after(heading, "malloc("),
        ..Crash::default()
    };
    Some(Box::new(Report { crash, stack: Stack::default(), idle_lines: 0 }))
}

struct Report {
    crash: Crash,
    stack: Stack,
    idle_lines: usize,
}

impl Reader for Report {
    fn line(&mut self, line: &str) -> bool {
        self.idle_lines = if self.stack.line(line) { 0 } else { self.idle_lines + 1 };
        self.idle_lines < PATIENCE_LINES && !line.contains("SUMMARY: libFuzzer")
    }

    fn finish(self: Box<Self>) -> Told {
        let mut crash = self.crash;
        crash.stack = self.stack.finish(&mut crash.gaps);
        if crash.stack.is_empty() {
            crash.gaps.push("The report has no stack, which building with a sanitizer would add.".into());
        }
        if crash.fault == Fault::BadSize {
            return Told::Crash(crash);
        }
        crash.stack.drain(..handler_frames(&crash.stack));
        match signal::look_through(crash, &[]) {
            Told::Crash(crash) if runtime::is_reporting(&crash.stack) => Told::Again(crash),
            told => told,
        }
    }
}

/// How many frames are libFuzzer's handler and its trampoline. They have no names in a log that is not symbolized.
fn handler_frames(stack: &[Frame]) -> usize {
    let is_own = |it: &&Frame| {
        it.is_sanitizer || (it.function.is_none() && it.file.is_none() && !system::is_library(it))
    };
    let own = stack.iter().take(HANDLER_FRAMES).take_while(is_own).count();
    match stack.get(own) {
        Some(next) if system::is_trampoline(next) || (system::is_library(next) && next.line.is_none()) => {
            own + 1
        }
        _ => stack.iter().take_while(|it| it.is_sanitizer).count(),
    }
}
