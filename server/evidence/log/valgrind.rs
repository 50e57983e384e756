//! The errors of Valgrind's Memcheck. Each of its lines starts with `==PID==`, and an empty one ends an error.

use super::{Reader, Stack, frame};
use crate::evidence::lines::number_after;
use crate::finding::{Access, Crash, Fault, Frame};
use crate::paths::base_name;

/// The start of an error's first line, Valgrind's own name for its kind, and the fault.
const KINDS: [(&str, &str, Fault); 10] = [
    ("Invalid read of size", "InvalidRead", Fault::BadAddress),
    ("Invalid write of size", "InvalidWrite", Fault::BadAddress),
    ("Invalid free()", "InvalidFree", Fault::BadFree),
    ("Jump to the invalid address", "InvalidJump", Fault::WildJump),
    ("Conditional jump or move depends", "UninitCondition", Fault::Other),
    ("Use of uninitialised value", "UninitValue", Fault::Other),
    ("Syscall param", "SyscallParam", Fault::Other),
    ("Source and destination overlap", "Overlap", Fault::BadSize),
    ("Argument '", "FishyValue", Fault::BadSize),
    ("Process terminating with default action of signal", "Signal", Fault::Other),
];

/// What Valgrind says on the line, after any prefix.
fn text(line: &str) -> Option<&str> {
    line.match_indices("==").find_map(|(at, _)| {
        let (mark, rest) = line[at + 2..].split_once("==")?;
        // `--time-stamp=yes` puts the time before the process's ID.
        let is_mark = !mark.is_empty() && mark.bytes().all(|it| it.is_ascii_digit() || b":. ".contains(&it));
        is_mark.then(|| rest.trim())
    })
}

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    let heading = text(line)?;
    let &(_, error, fault) = KINDS.iter().find(|(start, ..)| heading.starts_with(start))?;
    let mut crash = Crash { fault, error: Some(error.into()), ..Crash::default() };
    crash.size =
        number_after(heading, " of size ").or(number_after(heading, "value: -").map(u64::wrapping_neg));
    crash.access = [("InvalidRead", Access::Read), ("InvalidWrite", Access::Write)]
        .into_iter()
        .find_map(|(kind, access)| (kind == error).then_some(access));
    if error == "Signal" {
        let signal = heading.split(['(', ')']).nth(1)?;
        (crash.fault, crash.error) = (super::fault_of_signal(signal)?, Some(signal.into()));
    }
    Some(Box::new(Report { crash, ..Report::default() }))
}

#[derive(Default)]
struct Report {
    crash: Crash,
    /// The stacks of the crash, the free and the allocation.
    stacks: [Stack; 3],
    /// Past the stacks for one that is of no use.
    section: usize,
    is_repeat: bool,
}

impl Reader for Report {
    fn line(&mut self, line: &str) -> bool {
        let Some(text) = text(line) else { return true };
        let crash = &mut self.crash;
        if let Some(frame) = parse_frame(text) {
            self.stacks.get_mut(self.section).into_iter().for_each(|stack| stack.append(frame.clone()));
        } else if text.starts_with("Address ") {
            crash.address = number_after(text, "Address ");
            let (is_freed, is_block) = (text.ends_with(" free'd"), text.contains(" a block of size "));
            if crash.fault == Fault::BadAddress && is_block {
                crash.fault = if is_freed { Fault::Stale } else { Fault::OutOfBounds };
            }
            self.section = if is_freed { 1 } else { 2 };
        } else if text.starts_with("Block was alloc'd") {
            self.section = 2;
        } else if text.starts_with("Bad permissions") {
            crash.address = number_after(text, " at address ");
        } else if text.starts_with("Access not within") || text.starts_with("General Protection") {
            self.is_repeat = true;
        } else if text.starts_with("Uninitialised value was") {
            self.section = 3;
        }
        !text.is_empty()
    }

    fn finish(self: Box<Self>) -> Option<Crash> {
        let (mut crash, [stack, freed_by, allocated_by]) = (self.crash, self.stacks);
        crash.stack = stack.finish(&mut crash.gaps);
        (crash.freed_by, crash.allocated_by) = (freed_by.frames, allocated_by.frames);
        if crash.fault == Fault::WildJump {
            crash.stack.retain(|frame| frame.pc != crash.address);
        }
        // The signal that follows an invalid access, or an invalid jump, is the same crash again.
        let is_in_nowhere = crash.stack.first().is_some_and(|top| top.pc == crash.address);
        (!self.is_repeat && !is_in_nowhere).then_some(crash)
    }
}

/// `at 0xPC: FUNCTION (FILE:LINE)`, or `by 0xPC: FUNCTION (in MODULE)`.
fn parse_frame(text: &str) -> Option<Frame> {
    let (pc, rest) = text.strip_prefix("at ").or(text.strip_prefix("by "))?.split_once(": ")?;
    let (function, place) = frame::last_parentheses(rest).unwrap_or((rest, ""));
    let module = place.strip_prefix("in ");
    let function = Some(function.trim()).filter(|&name| name != "???" && name != "(below main)");
    let mut frame = frame::located(function, if module.is_some() { "" } else { place });
    frame.is_sanitizer = ["vg_replace_", "vgpreload_"].iter().any(|it| base_name(place).starts_with(it));
    Some(Frame { pc: Some(number_after(pc, "")?), module: module.map(String::from), ..frame })
}
