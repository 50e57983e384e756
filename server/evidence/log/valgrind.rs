//! The errors of Valgrind's Memcheck. Each of its lines starts with `==PID==`, unless that was taken off.

use super::{Reader, Section, Stacks, Told, frame, signal};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Access, Block, Crash, Fault, Frame};
use crate::paths::base_name;

/// The start of an error's first line, Valgrind's own name for its kind, and the fault.
const KINDS: [(&str, &str, Fault); 9] = [
    ("Invalid read of size", "InvalidRead", Fault::BadAddress),
    ("Invalid write of size", "InvalidWrite", Fault::BadAddress),
    ("Invalid free()", "InvalidFree", Fault::BadFree),
    ("Jump to the invalid address", "InvalidJump", Fault::WildJump),
    ("Conditional jump or move depends", "UninitCondition", Fault::Other),
    ("Use of uninitialised value", "UninitValue", Fault::Other),
    ("Syscall param", "SyscallParam", Fault::Other),
    ("Source and destination overlap", "Overlap", Fault::BadSize),
    ("Argument '", "FishyValue", Fault::BadSize),
];
const SIGNAL: &str = "Process terminating with default action of signal";
/// Without the marks, nothing shows where an error ends.
const PATIENCE_LINES: usize = 8;

/// What Valgrind says on the line, after its mark.
fn marked(line: &str) -> Option<&str> {
    line.match_indices("==").find_map(|(at, _)| {
        let (mark, rest) = line[at + 2..].split_once("==")?;
        // `--time-stamp=yes` puts the time before the process's ID.
        let is_mark = !mark.is_empty() && mark.bytes().all(|it| it.is_ascii_digit() || b":. ".contains(&it));
        is_mark.then(|| rest.trim())
    })
}

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    let start = pattern!(
        r"Invalid [rwf]|Jump to the|Conditional jump|Use of unin|Syscall param|Source and dest|Argument '|Process term"
    );
    let heading = &line[start.find(line)?.start()..];
    let report = match heading.strip_prefix(SIGNAL) {
        Some(rest) => Report::of_signal(rest.split(['(', ')']).nth(1)?),
        None => Report::of_error(heading),
    };
    Some(Box::new(Report { is_marked: marked(line).is_some(), ..report? }))
}

#[derive(Default)]
pub struct Report {
    crash: Crash,
    stacks: Stacks,
    is_signal: bool,
    is_marked: bool,
    idle_lines: usize,
}

impl Report {
    pub fn of_error(heading: &str) -> Option<Self> {
        let &(_, error, fault) = KINDS.iter().find(|(start, ..)| heading.starts_with(start))?;
        let mut crash = Crash { fault, error: Some(error.into()), ..Crash::default() };
        crash.size =
            number_after(heading, " of size ").or(number_after(heading, "value: -").map(u64::wrapping_neg));
        crash.access = [("InvalidRead", Access::Read), ("InvalidWrite", Access::Write)]
            .into_iter()
            .find_map(|(kind, access)| (kind == error).then_some(access));
        Some(Self { crash, ..Self::default() })
    }

    pub fn of_signal(name: &str) -> Option<Self> {
        Some(Self { crash: signal::crash(name)?, is_signal: true, ..Self::default() })
    }

    pub fn fault_address(&mut self, address: Option<u64>) {
        self.crash.address = address.filter(|_| self.crash.fault == Fault::BadAddress);
    }

    /// `is_first` is set for the frame that starts a stack.
    pub fn frame(&mut self, frame: Frame, is_first: bool) {
        if is_first && self.stacks.current().is_some_and(|stack| !stack.frames.is_empty()) {
            self.stacks.section = Section::Other;
        }
        self.stacks.current().into_iter().for_each(|stack| stack.append(frame.clone()));
    }

    /// Reads a line between the stacks.
    pub fn remark(&mut self, text: &str) {
        let crash = &mut self.crash;
        if text.contains("Address 0x") {
            crash.address = number_after(text, "Address ");
            crash.block = block(text);
            let is_freed = text.ends_with(" free'd") && crash.block.is_some();
            if crash.fault == Fault::BadAddress && text.contains(" block of size ") {
                crash.fault = if is_freed { Fault::Stale } else { Fault::OutOfBounds };
            }
            self.stacks.section = if is_freed { Section::Freed } else { Section::Allocated };
        } else if text.contains("Block was alloc'd") {
            self.stacks.section = Section::Allocated;
        } else if self.is_signal && text.contains(" at address ") {
            self.fault_address(number_after(text, " at address "));
        } else if text.contains("Uninitialised value was") || text.contains(" in loss record ") {
            self.stacks.section = Section::Other;
        }
    }
}

impl Reader for Report {
    fn line(&mut self, line: &str) -> bool {
        let text = marked(line);
        if self.is_marked && text.is_none() {
            return true;
        }
        self.idle_lines += 1;
        match parse_frame(text.unwrap_or(line)) {
            Some((frame, is_first)) => {
                self.frame(frame, is_first);
                self.idle_lines = 0;
            }
            None => self.remark(text.unwrap_or(line)),
        }
        text != Some("") && (self.is_marked || self.idle_lines < PATIENCE_LINES)
    }

    fn finish(self: Box<Self>) -> Told {
        let mut crash = self.crash;
        self.stacks.finish(&mut crash);
        // The same words can be a sentence of the person who pasted the log.
        if crash.stack.is_empty() && !self.is_marked {
            return Told::Nothing;
        }
        if crash.fault == Fault::WildJump {
            crash.stack.retain(|frame| frame.pc != crash.address);
        }
        if !self.is_signal {
            return Told::Crash(crash);
        }
        // As a rule, the signal follows the error that caused it.
        match signal::look_through(crash, &[]) {
            Told::Crash(crash) => Told::Again(crash),
            told => told,
        }
    }
}

/// From `is 4 bytes after a block of size 1,024 alloc'd`. A block that is only the arena's is none of the program's.
fn block(text: &str) -> Option<Block> {
    let size = pattern!(r" block of size ([\d,]+) (?:alloc|free)").captures(text)?;
    Some(Block { size: number(&size[1].replace(',', ""))?, variable: None })
}

/// `at 0xPC: FUNCTION (FILE:LINE)`, or `by 0xPC: FUNCTION (in MODULE)`, and whether it starts a stack.
fn parse_frame(text: &str) -> Option<(Frame, bool)> {
    let found = pattern!(r"\b(at|by) (0x[0-9A-Fa-f]+): (.*)").captures(text)?;
    let (function, place) = frame::last_parentheses(&found[3]).unwrap_or((&found[3], ""));
    let module = place.strip_prefix("in ");
    let frame =
        located(number(&found[2]), function.trim(), if module.is_some() { "" } else { place }, module);
    Some((frame, &found[1] == "at"))
}

pub fn located(pc: Option<u64>, function: &str, place: &str, module: Option<&str>) -> Frame {
    let function = Some(function).filter(|&name| !matches!(name, "" | "???" | "(below main)"));
    let is_own = |path: &str| ["vg_replace_", "vgpreload_"].iter().any(|it| base_name(path).starts_with(it));
    let is_sanitizer = is_own(place) || module.is_some_and(is_own);
    Frame { pc, is_sanitizer, module: module.map(String::from), ..frame::located(function, place) }
}
