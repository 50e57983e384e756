//! lldb's backtraces, from macOS and from Linux.

use super::threads::{Stop, Threads};
use super::{Reader, Told, frame, signal};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Fault, Frame};

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    (is_heading(line) || parse_frame(line).is_some_and(|it| it.0 == 0)).then(|| {
        let mut report = Report::default();
        report.line(line);
        Box::new(report) as _
    })
}

fn is_heading(line: &str) -> bool {
    line.contains("thread #")
        && pattern!(r"thread #\d+(?:$|: tid = |, (?:name|queue|stop reason) = )").is_match(line)
}

#[derive(Default)]
struct Report {
    threads: Threads,
    /// A command has been typed since the last frame, so a heading starts its answer, and no other report.
    is_asked: bool,
}

impl Reader for Report {
    fn claims(&self, line: &str) -> bool {
        let is_open = self.is_asked || !self.threads.has_backtrace();
        match is_heading(line) {
            true => is_open || self.threads.stop != Stop::Fatal || !line.contains("* thread #"),
            false => line.contains("frame #") && (is_open || self.threads.expects_stack()),
        }
    }

    fn line(&mut self, line: &str) -> bool {
        if is_heading(line) {
            self.heading(line);
        } else if let Some((number, frame, argument)) = parse_frame(line) {
            self.threads.frame(number, frame, argument);
            self.is_asked = false;
        }
        self.is_asked |= line.contains("(lldb)");
        let runs_again =
            line.contains("Process ") && pattern!(r"Process \d+ (?:launched|resuming|exited)").is_match(line);
        self.threads.goes_on() && !runs_again
    }

    fn finish(self: Box<Self>) -> Told {
        self.threads.finish()
    }
}

impl Report {
    fn heading(&mut self, line: &str) {
        let reason = line.split_once("stop reason = ").map_or("", |it| it.1);
        let exception = signal::EXCEPTIONS.iter().find(|it| reason.starts_with(it.0));
        // Newer versions leave out the word.
        let word = reason.trim_start_matches("signal ").split([':', ' ']).next();
        // A core file can give the processor's own name for the fault.
        let is_fault = reason.contains("(fault address") && !reason.contains("SIG");
        let name = exception.map(|it| it.1).or(is_fault.then_some("SIGSEGV")).or(word);
        let (threads, crash) = (&mut self.threads, name.and_then(signal::crash));
        // A core file gives every thread the signal, and the star is then on the one that got it.
        let is_own = crash.is_some() && (threads.stop != Stop::Fatal || line.contains("* thread #"));
        threads.heading(is_own);
        if let Some(mut crash) = crash.filter(|_| is_own) {
            crash.error = exception.map(|it| it.0.into()).or(crash.error);
            let address = ["fault address: ", "fault address=", "address="]
                .iter()
                .find_map(|it| number_after(reason, it));
            // The processor does not tell an address that is not canonical.
            crash.address = address.filter(|_| crash.fault == Fault::BadAddress && !reason.contains("GPFLT"));
            (threads.crash, threads.stop) = (crash, Stop::Fatal);
        } else if threads.stop == Stop::Unknown && !reason.is_empty() && name != Some("SIGSTOP") {
            // SIGSTOP says nothing, since all threads of a core file from macOS have it.
            threads.stop = Stop::Harmless;
        }
    }
}

/// ``frame #N: 0xPC MODULE`FUNCTION(ARGUMENTS) + OFFSET at FILE:LINE:COLUMN [opt]``. All after the PC is optional.
fn parse_frame(line: &str) -> Option<(usize, Frame, Option<u64>)> {
    let line = Some(line).filter(|it| it.contains("frame #"))?;
    let found = pattern!(r"frame #(\d+): (?:(0x[0-9a-f]+) ?)?(.*?)(?: \[(?:opt|inlined|artificial)\])*$")
        .captures(line)?;
    let rest = found.get(3)?.as_str();
    let (call, place) =
        rest.rsplit_once(" at ").filter(|it| it.1.ends_with(char::is_numeric)).unwrap_or((rest, ""));
    let (head, arguments) = call.split_once('(').unwrap_or((call, ""));
    // Markdown eats the backticks, and the function is then found by its line.
    let (module, function) = head.split_once('`').map_or((None, None), |it| (Some(it.0), Some(it.1)));
    let function = function
        .and_then(|it| it.rsplit("[inlined] ").next())
        .filter(|it| !it.contains("lldb_unnamed_symbol"));
    let module = module.or(Some(head).filter(|it| !it.is_empty() && place.is_empty()));
    let frame = Frame {
        pc: found.get(2).and_then(|it| number(it.as_str())),
        ..frame::in_module(function, place, module)
    };
    Some((found[1].parse().ok()?, frame, signal::argument(arguments)))
}
