//! The reports of the kernel's AddressSanitizer: raw, through `decode_stacktrace.sh`, or as syzbot sends them.

use super::{Reader, Section, Stack, Stacks, Told, frame};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Access, Block, Crash, Fault, Frame};

/// After so many lines without a frame, a report is taken to have been cut.
const PATIENCE_LINES: usize = 200;
/// How the names of the functions that check an access, and print the report, begin.
const REPORTERS: [&str; 14] = [
    "kasan_",
    "__kasan_",
    "____kasan_",
    "__asan_",
    "__hwasan_",
    "check_memory_region",
    "check_region_inline",
    "dump_stack",
    "__dump_stack",
    "dump_backtrace",
    "show_stack",
    "print_report",
    "print_address_description",
    "save_stack",
];
/// The functions for whose fault the heading names the caller.
const CHECKED: [&str; 5] = ["memcpy", "memmove", "memset", "kfree", "kmem_cache_free"];

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    heading(line)?;
    let mut report = Report::default();
    report.line(line);
    Some(Box::new(report))
}

/// The error's name, and what follows it. An address that has no shadow ends in a protection fault, which
/// gets one line with a range.
fn heading(line: &str) -> Option<(&str, &str)> {
    let line = Some(line).filter(|it| it.contains("KASAN: "))?;
    let found =
        pattern!(r"KASAN: (?:maybe |probably )?([a-z-]+)(?: or [a-z-]+)? (?:in|on) (.*)").captures(line)?;
    let (error, rest) = (found.get(1)?.as_str(), found.get(2)?.as_str());
    (line.contains("BUG: KASAN") || rest.starts_with("range [")).then_some((error, rest))
}

#[derive(Default)]
struct Report {
    crash: Crash,
    /// The frames that the heading or the instruction pointer names: the access, and what it is inlined in.
    top: Stack,
    stacks: Stacks,
    is_tracing: bool,
    /// Where the access lies in a frame of the stack.
    frame_offset: Option<u64>,
    idle_lines: usize,
}

impl Reader for Report {
    /// syzbot repeats the heading for each inlined call.
    fn claims(&self, line: &str) -> bool {
        heading(line).is_some() && self.crash.address.is_none() && !self.is_tracing
    }

    fn line(&mut self, line: &str) -> bool {
        self.idle_lines += 1;
        let says = |phrases: &[&str]| phrases.iter().any(|it| line.contains(it));
        if let Some((error, rest)) = heading(line) {
            (self.crash.fault, self.crash.error) = (fault(error), Some(error.into()));
            self.crash.address = number_after(rest, "range [").or(address(rest));
            frames(rest).into_iter().for_each(|frame| self.top.append(frame));
        } else if let Some(found) =
            pattern!(r"\b(Read|Write|Free) (?:of size (\d+)|at addr|of addr)").captures(line)
        {
            let accesses = [("Read", Access::Read), ("Write", Access::Write)];
            self.crash.access = accesses.into_iter().find(|it| it.0 == &found[1]).map(|it| it.1);
            self.crash.size = found.get(2).and_then(|it| number(it.as_str()));
            self.crash.address = address(line).or(self.crash.address);
        } else if let Some(found) = pattern!(r"(\d+)-byte region \[").captures(line) {
            self.crash.block = number(&found[1]).map(|size| Block { size, variable: None });
        } else if line.contains(" in frame:") {
            (self.frame_offset, self.stacks.section) = (number_after(line, " at offset "), Section::Other);
        } else if let Some((start, block)) = super::asan::local_variable(line) {
            // The variables are listed by their offsets, and an overrun is of the last one before it.
            if self.crash.block.is_none() || Some(start) <= self.frame_offset {
                self.crash.block = Some(block);
            }
        } else if says(&["Call Trace:", "Call trace:"]) {
            self.is_tracing = true;
        } else if says(&["Allocated by task", "Allocated:"]) {
            (self.stacks.section, self.is_tracing) = (Section::Allocated, true);
        } else if says(&["Freed by task", "Freed:"]) {
            (self.stacks.section, self.is_tracing) = (Section::Freed, true);
        } else if says(&["</TASK>", "The buggy address", "related work creation", "Modules linked in"]) {
            self.stacks.section = if self.is_tracing { Section::Other } else { Section::Crash };
        } else if self.is_tracing && !says(&["RIP: "]) {
            for frame in frames(line) {
                self.stacks.current().into_iter().for_each(|stack| stack.append(frame.clone()));
                self.idle_lines = 0;
            }
        } else if !self.is_tracing && says(&["RIP: ", "pc : "]) {
            frames(line).into_iter().for_each(|frame| self.top.append(frame));
        }
        self.idle_lines < PATIENCE_LINES
            && !says(&["Memory state around", "---[ end trace", "================"])
    }

    fn finish(self: Box<Self>) -> Told {
        let (mut crash, top) = (self.crash, self.top.frames);
        self.stacks.finish(&mut crash);
        if top.is_empty() && crash.stack.is_empty() {
            return Told::Nothing;
        } else if crash.stack.is_empty() {
            crash.gaps.push("The report has no call trace.".into());
        }
        let stack = &mut crash.stack;
        let named = top.iter().find_map(|frame| frame.function.as_ref());
        // After a protection fault the trace starts at the caller, and the function can come again further out.
        let at = stack.iter().position(|frame| named.is_some() && frame.function.as_ref() == named);
        match at.filter(|_| crash.size.is_some() || crash.access.is_some() || crash.fault == Fault::BadFree) {
            Some(at) => {
                let is_part = |it: &&Frame| it.function.as_deref().is_none_or(|name| CHECKED.contains(&name));
                let above = stack[..at].iter().rev().take_while(is_part).count();
                stack.drain(..at - above);
            }
            None => {
                let reporters = stack.iter().rposition(|frame| frame.is_sanitizer).map_or(0, |last| last + 1);
                let is_repeated = at == Some(reporters);
                stack.splice(..reporters, top.into_iter().filter(|_| !is_repeated));
            }
        }
        Told::Crash(crash)
    }
}

fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(&pattern!(r"\baddr(?:ess)? +([0-9a-f]{8,16})\b").captures(text)?[1], 16).ok()
}

fn fault(error: &str) -> Fault {
    match error {
        "double-free" | "invalid-free" => Fault::BadFree,
        _ if error.contains("out-of-bounds") => Fault::OutOfBounds,
        _ if error.contains("use-after-") => Fault::Stale,
        _ => Fault::BadAddress,
    }
}

/// The frames on a line, with the innermost inlined call first. One that is marked `?` is a stale word on the stack.
fn frames(line: &str) -> Vec<Frame> {
    let call = pattern!(
        r"(?x) (\?\ )? \b([A-Za-z_][\w.]*)
        (?: \+0x[0-9a-f]+/0x[0-9a-f]+ (?:\ \[[^\]]+\])? (\ \(?\S+:\d+.*)? | (\ \(?[\w./+-]+\.\w+:\d+.*) )"
    );
    let Some(found) = call.captures(line).filter(|it| it.get(1).is_none()) else { return Vec::new() };
    let places = found.get(3).or(found.get(4)).map_or("", |it| it.as_str());
    let mut places: Vec<&str> =
        pattern!(r"[\w./+-]+\.\w+:\d+").find_iter(places).map(|it| it.as_str()).collect();
    let own = places.pop().unwrap_or_default();
    let mut frames: Vec<Frame> = places.into_iter().map(|place| frame::located(None, place)).collect();
    frames.push(frame::located(Some(&found[2]), own));
    let is_reporter = REPORTERS.iter().any(|it| found[2].starts_with(it)) || own.contains("mm/kasan/");
    frames.iter_mut().for_each(|frame| frame.is_sanitizer |= is_reporter);
    frames
}
