//! AddressSanitizer's and MemorySanitizer's reports, and the report of a deadly signal, which UBSan prints the same way.

use super::{Reader, Stack, frame};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Access, Crash, Fault, Frame};

/// After so many lines of other output, a report without a summary is taken to have been cut.
const PATIENCE_LINES: usize = 1000;
/// A frame's address is moved back into the call instruction, by up to so many bytes.
const PC_SLACK: u64 = 8;
const PAGE: u64 = 4096;
/// No code of a process lies at or above this address.
const USER_SPACE_END: u64 = 1 << 56;

const HEADINGS: [&str; 4] = [
    "ERROR: AddressSanitizer: ",
    "ERROR: UndefinedBehaviorSanitizer: ",
    "ERROR: MemorySanitizer: ",
    "WARNING: MemorySanitizer: ",
];

/// The errors whose heading is a sentence, by the names that their summaries give them.
const SENTENCES: [(&str, &str); 12] = [
    ("attempting double-free", "double-free"),
    ("attempting free", "bad-free"),
    ("attempting to call malloc_usable_size", "bad-malloc_usable_size"),
    ("requested allocation size", "allocation-size-too-big"),
    ("allocator is out of memory", "out-of-memory"),
    ("out of memory", "out-of-memory"),
    ("calloc parameters overflow", "calloc-overflow"),
    ("reallocarray parameters overflow", "reallocarray-overflow"),
    ("pvalloc parameters overflow", "pvalloc-overflow"),
    ("invalid allocation alignment", "invalid-allocation-alignment"),
    ("invalid alignment requested", "invalid-allocation-alignment"),
    ("CHECK failed", "check-failed"),
];

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    if !line.contains("Sanitizer") {
        return None;
    }
    let heading = HEADINGS.iter().find_map(|marker| Some(line.split_once(marker)?.1));
    // A pointer that is wild enough fails one of the sanitizer's own checks while it is described.
    let failed_check = || {
        let rest = line.split_once("AddressSanitizer")?.1.trim_start_matches([':', ' ']);
        rest.starts_with("CHECK failed").then_some(rest)
    };
    match heading.or_else(failed_check) {
        Some(heading) => Some(Box::new(Report::new(heading))),
        None if line.contains("Sanitizer: ") && (line.contains("ERROR: ") || line.contains("WARNING: ")) => {
            Some(Box::new(Foreign))
        }
        None => None,
    }
}

/// A leak report or another sanitizer's. It ends the report before it, which would take its frames.
struct Foreign;

impl Reader for Foreign {
    fn line(&mut self, _: &str) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> Option<Crash> {
        None
    }
}

#[derive(Clone, Copy, Default)]
enum Section {
    #[default]
    Crash,
    Freed,
    Allocated,
    Other,
}

#[derive(Default)]
struct Report {
    crash: Crash,
    pc: Option<u64>,
    section: Section,
    stack: Stack,
    freed_by: Stack,
    allocated_by: Stack,
    has_summary: bool,
    idle_lines: usize,
}

impl Report {
    fn new(heading: &str) -> Self {
        let sentence = SENTENCES.iter().find(|(start, _)| heading.starts_with(start));
        let error = sentence.map_or_else(|| heading.split([' ', ':']).next().unwrap_or_default(), |it| it.1);
        let pc = number_after(heading, "pc ");
        let address = [
            "on unknown address ",
            "on address ",
            "malloc()-ed: ",
            "double-free on ",
            "not owned: ",
            "ranges [",
        ]
        .iter()
        .find_map(|marker| number_after(heading, marker));
        let mut crash =
            Crash { fault: fault(error), error: Some(error.to_owned()), address, ..Crash::default() };
        match error {
            // The signal's "address" is the instruction's, or a process id.
            "FPE" | "ABRT" | "ILL" | "TRAP" => crash.address = None,
            // Any fault a little above the stack pointer gets this name, also a wild pointer's.
            "stack-overflow" if address > number_after(heading, "sp ").map(|sp| sp.saturating_add(PAGE)) => {
                crash.fault = Fault::BadAddress;
            }
            "negative-size-param" => crash.size = number_after(heading, "size=-").map(u64::wrapping_neg),
            "allocation-size-too-big" => crash.size = number_after(heading, "allocation size "),
            "out-of-memory" => crash.size = number_after(heading, "to allocate "),
            "calloc-overflow" | "reallocarray-overflow" => {
                let factors = heading.split(['(', ')']).nth(1).unwrap_or_default();
                crash.operands = factors.split(" * ").filter_map(|factor| factor.parse().ok()).collect();
            }
            _ if error.ends_with("-param-overlap") => {
                let end = heading.split_once(',').and_then(|(_, rest)| number(rest.trim_start()));
                crash.size = end.zip(address).map(|(end, start)| end.wrapping_sub(start));
            }
            _ => {}
        }
        if crash.fault == Fault::BadAddress
            && pc.is_some_and(|pc| Some(pc) == address || pc >= USER_SPACE_END)
        {
            crash.fault = Fault::WildJump;
        }
        Self { crash, pc, ..Self::default() }
    }

    fn summary(&mut self, text: &str) {
        self.has_summary = true;
        let (error, place) = text.split_once(' ').unwrap_or((text, ""));
        let is_this_report = self.crash.error.as_deref() == Some(error);
        if let Some(top) = frame::of_summary(place).filter(|_| is_this_report && self.stack.lacks_top()) {
            self.stack.restore_top(Frame { pc: self.pc, ..top });
        }
    }

    /// Reads a line that is no frame, and returns whether it is the sanitizer's.
    fn remark(&mut self, line: &str) -> bool {
        let crash = &mut self.crash;
        if line.contains("freed by thread ") {
            self.section = Section::Freed;
        } else if line.contains("allocated by thread ") {
            self.section = Section::Allocated;
        } else if [" is located ", " created by T", "Uninitialized value was "]
            .iter()
            .any(|it| line.contains(it))
        {
            self.section = Section::Other;
        } else if line.contains("dereference of a high value address") {
            // The processor does not tell such an address, and older sanitizers print 0 for it.
            crash.address = None;
        } else if line.contains("Maybe a wild jump?") || line.contains("pc points to the zero page") {
            crash.fault = Fault::WildJump;
        } else if let Some(access) = access(line).filter(|_| crash.access.is_none()) {
            crash.access = Some(access);
            crash.size = crash.size.or(number_after(line, " of size "));
        } else {
            return false;
        }
        true
    }
}

impl Reader for Report {
    fn line(&mut self, line: &str) -> bool {
        let is_frame = match self.section {
            Section::Crash => self.stack.line(line),
            Section::Freed => self.freed_by.line(line),
            Section::Allocated => self.allocated_by.line(line),
            Section::Other => false,
        };
        if let Some((_, text)) =
            line.split_once("SUMMARY: ").and_then(|(_, rest)| rest.split_once("Sanitizer: "))
        {
            self.summary(text);
            return false;
        }
        self.idle_lines = if is_frame || self.remark(line) { 0 } else { self.idle_lines + 1 };
        self.idle_lines < PATIENCE_LINES
            && !line.ends_with("==ABORTING")
            && !line.contains("nested bug in the same")
    }

    fn finish(self: Box<Self>) -> Option<Crash> {
        let mut crash = self.crash;
        let top = self.stack.frames.first().filter(|_| !self.stack.lacks_top()).and_then(|frame| frame.pc);
        if top.zip(self.pc).is_some_and(|(top, pc)| top.abs_diff(pc) > PC_SLACK) {
            let doubt = "The stack does not start at the faulting instruction, and may be another process's.";
            crash.gaps.push(doubt.into());
        }
        crash.stack = self.stack.finish(&mut crash.gaps);
        crash.freed_by = self.freed_by.frames;
        crash.allocated_by = self.allocated_by.frames;
        if crash.fault == Fault::WildJump {
            crash.address = self.pc;
            crash.access = None;
            crash.stack.retain(|frame| frame.pc != self.pc);
        } else if crash.stack.is_empty() {
            crash.gaps.push("The report has no stack.".into());
        } else if !self.has_summary {
            crash.gaps.push("The report breaks off before its summary.".into());
        }
        Some(crash)
    }
}

fn access(line: &str) -> Option<Access> {
    let says = |markers: [&str; 2]| markers.iter().any(|marker| line.contains(marker));
    if says(["READ of size ", "caused by a READ memory access"]) {
        Some(Access::Read)
    } else {
        says(["WRITE of size ", "caused by a WRITE memory access"]).then_some(Access::Write)
    }
}

fn fault(error: &str) -> Fault {
    match error {
        "SEGV" | "BUS" | "access-violation" | "unknown-crash" | "wild-addr" | "wild-addr-read"
        | "wild-addr-write" | "null-deref" => Fault::BadAddress,
        "use-after-poison" | "container-overflow" | "intra-object-overflow" => Fault::OutOfBounds,
        "bad-free" | "double-free" | "alloc-dealloc-mismatch" | "bad-malloc_usable_size" => Fault::BadFree,
        "negative-size-param"
        | "allocation-size-too-big"
        | "out-of-memory"
        | "calloc-overflow"
        | "reallocarray-overflow"
        | "pvalloc-overflow"
        | "invalid-allocation-alignment" => Fault::BadSize,
        "FPE" | "int-divide-by-zero" => Fault::Arithmetic,
        _ if error.contains("-buffer-") => Fault::OutOfBounds,
        _ if error.contains("-use-after-") => Fault::Stale,
        _ if error.ends_with("-param-overlap") => Fault::BadSize,
        _ => Fault::Other,
    }
}
