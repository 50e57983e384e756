//! gdb's backtraces, with or without the line that names the signal, and those that Xcode copies in their form.

use super::threads::{Stop, Threads};
use super::{Reader, Told, frame, signal, system};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Fault, Frame};

/// A frame that gdb has wrapped is put together up to this length.
const FRAME_BYTES: usize = 4096;

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    let mut report = Report::default();
    if let Some(name) = signal_name(line) {
        report.threads.signal(name);
        report.own_thread = number_after(line, "Thread ").or(line.contains("terminated").then_some(1));
    } else if line.contains("reakpoint ") && pattern!(r"[Bb]reakpoint [\d.]+, .* \(").is_match(line) {
        report.threads.stop = Stop::Harmless;
    } else if thread_heading(line).is_some() || is_frame(line, |number| number == 0) {
        report.line(line);
    } else {
        return None;
    }
    Some(Box::new(report))
}

/// A backtrace that has lost its first frames.
pub fn open_headless(line: &str) -> Option<Box<dyn Reader>> {
    let mut report = Report::default();
    (is_frame(line, |_| true) && report.line(line)).then(|| Box::new(report) as _)
}

fn signal_name(line: &str) -> Option<&str> {
    let line = Some(line).filter(|it| it.contains(" signal "))?;
    let found = pattern!(r"(?: received|Program terminated with) signal (\w+), (\w+)?").captures(line)?;
    // Before version 7.7, a core file's signal is a number.
    let names =
        [("Segmentation", "SIGSEGV"), ("Bus", "SIGBUS"), ("Aborted", "SIGABRT"), ("Arithmetic", "SIGFPE")];
    let by_text = names.iter().find(|it| found.get(2).is_some_and(|text| text.as_str() == it.0));
    let exception = signal::EXCEPTIONS.iter().find(|it| it.0 == &found[1]);
    by_text.or(exception).map(|it| it.1).or(found.get(1).map(|it| it.as_str()))
}

/// The thread's number, in the heading that `thread apply` prints.
fn thread_heading(line: &str) -> Option<u64> {
    let line = Some(line).filter(|it| it.ends_with("):"))?;
    number(&pattern!(r"Thread (\d+)(?:\.\d+)? \((?:Thread|LWP|process) ").captures(line)?[1])
}

/// Whether the line is a frame that no other tool would print.
fn is_frame(line: &str, is_wanted: fn(usize) -> bool) -> bool {
    line.contains('#')
        && numbered(line).is_some_and(|(number, frame, _)| {
            is_wanted(number) && (frame.line.is_some() || frame.module.is_some() || line.contains("#0  "))
        })
}

#[derive(Default)]
struct Report {
    threads: Threads,
    /// The number of the thread that got the signal.
    own_thread: Option<u64>,
    listed_threads: Vec<u64>,
    /// The frames of GEF's own display, which have no lines and so count only where `bt` was not asked for.
    display: Vec<Frame>,
    /// A frame that gdb has wrapped, as far as it has come.
    unfinished: String,
    is_address_asked: bool,
}

impl Reader for Report {
    fn claims(&self, line: &str) -> bool {
        let is_stopped = self.threads.stop != Stop::Unknown;
        match thread_heading(line) {
            Some(thread) => is_stopped || !self.listed_threads.contains(&thread),
            // A stop's first backtrace, that of a core file again, or another thread's.
            None => (is_stopped || self.threads.expects_stack()) && is_frame(line, |_| true),
        }
    }

    fn line(&mut self, line: &str) -> bool {
        let earlier = std::mem::take(&mut self.unfinished);
        let is_top = self.threads.is_empty();
        if let Some(thread) = thread_heading(line) {
            // A `bt` before the listing is of the thread that stopped. In a core file, that is the first.
            if self.listed_threads.is_empty() && self.threads.top.is_none() {
                self.threads.top = self.threads.first_top();
            }
            self.threads.heading(thread == self.own_thread.unwrap_or(1));
            self.listed_threads.push(thread);
        } else if let Some((number, frame, argument)) = numbered(line) {
            self.wait_for_rest(&frame, line);
            self.threads.frame(number, frame, argument);
        } else if let Some(number) = line.strip_prefix('#').and_then(|it| it.parse().ok()).filter(|_| !is_top)
        {
            // Markdown takes `<signal handler called>` for a tag, and shows the number alone.
            self.threads.frame(number, system::trampoline(), None);
        } else if let Some(found) = pattern!(r"\[#\d+\] (0x[0-9a-f]+) (?:→|->) (\w+)").captures(line) {
            self.display.push(Frame { pc: number(&found[1]), ..frame::located(Some(&found[2]), "") });
        } else if let Some(address) = self.fault_address(line) {
            self.threads.crash.address = Some(address);
        } else if !earlier.is_empty() && !line.contains('#') {
            let whole = format!("{earlier} {line}");
            if let Some((frame, _)) = numbered(&whole).map(|it| (it.1, it.2)).or_else(|| parse_frame(&whole))
            {
                self.wait_for_rest(&frame, &whole);
                let last = if is_top { self.threads.top.as_mut() } else { self.threads.last_frame() };
                last.into_iter().for_each(|last| *last = frame.clone());
            }
        } else if is_top && self.threads.top.is_none() && !line.contains("[#") {
            let is_whole = |it: &Frame| it.file.is_some() || it.pc.is_some();
            self.threads.top = parse_frame(line).map(|it| it.0).filter(is_whole);
            if let Some(top) = self.threads.top.clone() {
                self.wait_for_rest(&top, line);
            }
        }
        self.threads.goes_on()
    }

    fn finish(mut self: Box<Self>) -> Told {
        if self.threads.is_empty() {
            for (number, frame) in self.display.into_iter().enumerate() {
                let top = self.threads.top.clone().filter(|_| number == 0);
                self.threads.frame(number, top.unwrap_or(frame), None);
            }
        }
        self.threads.finish()
    }
}

impl Report {
    fn wait_for_rest(&mut self, frame: &Frame, text: &str) {
        if frame.file.is_none() && frame.module.is_none() && text.len() < FRAME_BYTES && !text.ends_with('>')
        {
            self.unfinished = text.to_owned();
        }
    }

    /// The address in what `print $_siginfo` shows, whole or in part, or in pwndbg's line for the signal.
    fn fault_address(&mut self, line: &str) -> Option<u64> {
        let is_answer = std::mem::replace(&mut self.is_address_asked, line.ends_with(".si_addr"));
        let address = ["si_addr = ", "(fault address "].iter().find_map(|it| number_after(line, it));
        let address = address.or(number_after(line, "= (void *) ").filter(|_| is_answer));
        address.filter(|_| self.threads.crash.fault == Fault::BadAddress)
    }
}

/// The frame on the line, with its number and the signal that its first argument can be.
fn numbered(line: &str) -> Option<(usize, Frame, Option<u64>)> {
    line.match_indices('#').find_map(|(at, _)| {
        let (index, rest) = line[at + 1..].split_once([' ', '\t'])?;
        let (index, rest) = (index.parse().ok()?, rest.trim_start());
        if rest.starts_with("<signal handler called>") {
            return Some((index, system::trampoline(), None));
        }
        // Docker starts each line with its step and a time: `#12 0.008`.
        let is_time = |word: &str| word.parse::<f32>().is_ok() && word.contains('.');
        let (frame, argument) =
            parse_frame(Some(rest).filter(|it| !it.split(' ').next().is_some_and(is_time))?)?;
        Some((index, frame, argument))
    })
}

/// `[0xPC in] FUNCTION (ARGUMENTS) [at FILE:LINE | from MODULE]`. The arguments can hold any text.
/// Xcode leaves them out.
fn parse_frame(text: &str) -> Option<(Frame, Option<u64>)> {
    let Some((head, rest)) = text.split_once(" (") else {
        let text = Some(text).filter(|it| it.contains(" at "))?;
        let found = pattern!(r"^(0x[0-9a-f]+) in (\w+) at (.+:\d+)$").captures(text)?;
        return Some((Frame { pc: number(&found[1]), ..frame::located(Some(&found[2]), &found[3]) }, None));
    };
    // What other tools put there is a module.
    if pattern!(r"^(?:[/<]|BuildId: |[^ =]+ ?\+ ?(?:0x)?[0-9a-f]+\))").is_match(rest) {
        return None;
    }
    let mut words = head.rsplit(' ');
    let function =
        words.next().filter(|name| name.starts_with(|it: char| it.is_alphabetic() || "_?".contains(it)))?;
    let pc = words.nth(1).filter(|word| word.starts_with("0x")).and_then(number);
    let place = rest.rsplit_once(" at ").filter(|(before, _)| before.trim_end().ends_with(')'));
    let (module, place) = match place.map(|it| it.1) {
        Some(place) if place.ends_with(char::is_numeric) => (None, place),
        Some(module) if module.starts_with('/') => (Some(module), ""),
        _ => (rest.rsplit_once(") from ").map(|it| it.1), ""),
    };
    Some((Frame { pc, ..frame::in_module(Some(function), place, module) }, signal::argument(rest)))
}
