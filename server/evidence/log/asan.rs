//! The reports of AddressSanitizer, HWASan and MemorySanitizer, ThreadSanitizer's of a use after free, and the
//! report of a deadly signal, which all sanitizers print the same way.

use super::{Reader, Section, Stacks, Told, frame, runtime, signal, system};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Access, Block, Crash, Fault, Frame};

/// After so many lines of other output, a report without a summary is taken to have been cut.
const PATIENCE_LINES: usize = 1000;
/// A frame's address is moved back into the call instruction, by up to so many bytes.
const PC_SLACK: u64 = 8;
const PAGE: u64 = 4096;
/// No code of a process lies at or above this address.
const USER_SPACE_END: u64 = 1 << 56;

const COMPLAINT: &str = "a sanitizer's complaint of its own";
/// How the headings begin that tell of no crash, and what they tell of.
const NO_CRASHES: [(&str, &str); 7] = [
    ("detected memory leaks", super::LEAKS),
    ("odr-violation", COMPLAINT),
    ("failed to", COMPLAINT),
    ("out of memory: failed to", COMPLAINT),
    ("unable to", COMPLAINT),
    ("specified RSS limit", COMPLAINT),
    ("internal allocator", COMPLAINT),
];
const CHECK: &str = "CHECK failed";
/// The conditions that a pointer fails, if it is wild enough, while the sanitizer describes it.
const WILD_CHECKS: [&str; 3] = ["not in memory and not in shadow", "AddrIsInMem", "asan_descriptions"];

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
    (CHECK, "check-failed"),
];

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    let line = Some(line).filter(|it| it.contains("Sanitizer"))?;
    if let Some(check) = failed_check(line) {
        let is_complaint = !WILD_CHECKS.iter().any(|it| check.contains(it));
        return Some(Box::new(Report { is_complaint, ..Report::new(check) }));
    }
    let found = pattern!(r"(ERROR|WARNING): ([A-Za-z]+)Sanitizer: (.*)").captures(line)?;
    let heading = &found[3];
    if let Some((_, what)) = NO_CRASHES.iter().find(|(start, _)| heading.starts_with(start)) {
        return Some(super::no_crash(what));
    }
    Some(match (&found[1], &found[2]) {
        ("WARNING", "Thread") if !heading.starts_with("heap-use-after-free") => {
            super::no_crash("a report of a race")
        }
        ("ERROR", _) | (_, "Memory" | "Thread") => {
            Box::new(Report { is_quoted: line.contains("Abort message"), ..Report::new(heading) })
        }
        _ => super::no_crash(COMPLAINT),
    })
}

/// A report from its access or its first frame on. Only its summary shows that it is one.
pub fn open_headless(line: &str) -> Option<Box<dyn Reader>> {
    let is_start = access(line).is_some() || (line.contains("#0 ") && frame::parse(line).is_some());
    let mut report = Report { is_headless: true, ..Report::default() };
    (is_start && report.line(line)).then(|| Box::new(report) as _)
}

fn failed_check(line: &str) -> Option<&str> {
    Some(line.split_once("Sanitizer")?.1.trim_start_matches([':', ' ']))
        .filter(|rest| rest.starts_with(CHECK))
}

#[derive(Default)]
struct Report {
    crash: Crash,
    pc: Option<u64>,
    stacks: Stacks,
    has_summary: bool,
    /// HWASan lists the causes that fit, and the likeliest is the first.
    causes: usize,
    is_headless: bool,
    /// A tombstone quotes the report, which the log can also have by itself.
    is_quoted: bool,
    /// A failed check, which is no crash unless its stack shows that the program's pointer led to it.
    is_complaint: bool,
    idle_lines: usize,
}

impl Report {
    fn new(heading: &str) -> Self {
        let sentence = SENTENCES.iter().find(|(start, _)| heading.starts_with(start));
        let error =
            sentence.map_or_else(|| heading.split([' ', ':', ';']).next().unwrap_or_default(), |it| it.1);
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
        let top = frame::of_summary(place);
        if self.is_headless {
            // A stack that the summary does not name is an allocation's.
            let is_named = |it: &Frame| {
                top.as_ref().is_some_and(|top| top.function == it.function && top.line == it.line)
            };
            let first = self.stacks.crash.frames.iter().position(|it| !it.is_sanitizer).unwrap_or(0);
            if self.stacks.crash.frames.iter().take(first + 1).any(is_named) {
                (self.crash.fault, self.crash.error) = (fault(error), Some(error.into()));
                self.crash.gaps.push("The report has lost its first line.".into());
            }
        } else if let Some(top) =
            top.filter(|_| self.crash.error.as_deref() == Some(error) && self.stacks.crash.lacks_top())
        {
            self.stacks.crash.restore_top(Frame { pc: self.pc, ..top });
        }
    }

    /// Reads a line that is no frame, and returns whether it is the sanitizer's.
    fn remark(&mut self, line: &str) -> bool {
        let (crash, section) = (&mut self.crash, &mut self.stacks.section);
        let says = |phrases: &[&str]| phrases.iter().any(|it| line.contains(it));
        if let Some((_, cause)) =
            line.split_once("Cause: ").filter(|_| crash.error.as_deref() == Some("tag-mismatch"))
        {
            self.causes += 1;
            crash.fault = if self.causes == 1 { fault_of_cause(cause) } else { crash.fault };
            *section = Section::Other;
        } else if self.causes > 1 {
            return false;
        } else if says(&["freed by thread ", "Previous write of size "]) {
            *section = Section::Freed;
        } else if says(&["allocated by thread ", "allocated by main thread", "allocated here:"]) {
            *section = Section::Allocated;
        } else if says(&[
            " is located ",
            " created by ",
            "Uninitialized value was ",
            "Mutex M",
            "As if synchronized",
        ]) {
            *section = Section::Other;
            crash.block = crash.block.take().or_else(|| block(line));
        } else if let Some((_, block)) = local_variable(line).filter(|_| line.contains("<== Memory access")) {
            // An access between two variables is said to overflow the one and underflow the other.
            crash.block.get_or_insert(block);
        } else if line.contains("dereference of a high value address") {
            // The processor does not tell such an address, and older sanitizers print 0 for it.
            crash.address = None;
        } else if says(&["Maybe a wild jump?", "pc points to the zero page"]) {
            crash.fault = Fault::WildJump;
        } else if let Some(access) = access(line).filter(|_| crash.access.is_none()) {
            crash.access = Some(access);
            crash.size = crash.size.or(number_after(line, " of size "));
            crash.address =
                crash.address.or(number_after(line.split_once(" of size ").unwrap_or_default().1, " at "));
        } else {
            return false;
        }
        true
    }
}

impl Reader for Report {
    /// A check can fail while a report is printed, and ends it.
    fn claims(&self, line: &str) -> bool {
        !self.is_headless && failed_check(line).is_some()
    }

    fn line(&mut self, line: &str) -> bool {
        if failed_check(line).is_some() {
            return false;
        }
        let is_frame = self.stacks.current().is_some_and(|stack| stack.line(line));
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

    fn finish(self: Box<Self>) -> Told {
        let (mut crash, stack) = (self.crash, &self.stacks.crash);
        let Some(error) = crash.error.clone().filter(|it| !(self.is_headless && it == "data")) else {
            return Told::Nothing;
        };
        let frees =
            |it: &Frame| it.is_sanitizer && matches!(it.function.as_deref(), Some("free" | "realloc"));
        if self.is_complaint && !stack.frames.iter().any(frees) && !runtime::is_describing(&stack.frames) {
            return Told::NoCrash(COMPLAINT);
        }
        let top = stack.frames.first().filter(|_| !stack.lacks_top()).and_then(|frame| frame.pc);
        if top.zip(self.pc).is_some_and(|(top, pc)| top.abs_diff(pc) > PC_SLACK) {
            let doubt = "The stack does not start at the faulting instruction, and may be another process's.";
            crash.gaps.push(doubt.into());
        }
        self.stacks.finish(&mut crash);
        if crash.fault == Fault::WildJump {
            crash.address = self.pc;
            crash.access = None;
            crash.stack.retain(|frame| frame.pc != self.pc);
        } else if crash.stack.is_empty() {
            crash.gaps.push("The report has no stack.".into());
        } else if !self.has_summary {
            crash.gaps.push("The report breaks off before its summary.".into());
        }
        // A sanitizer reports the first fault itself, so one in a handler is that handler's own.
        if matches!(error.as_str(), "ABRT" | "ILL" | "TRAP") || system::is_sending(&crash.stack) {
            crash.address = None;
            return signal::look_through(crash, &[]);
        }
        if self.is_quoted { Told::Again(crash) } else { Told::Crash(crash) }
    }
}

/// The block in a line that says where an address `is located`.
fn block(line: &str) -> Option<Block> {
    let sized =
        pattern!(r"(?P<size>\d+)-byte (?:region|(?:local|global) variable (?P<name>[[:word:][:^ascii:]]+))");
    let global = pattern!(r"global variable '(?P<name>[^']*)'.* of size (?P<size>\d+)");
    let found = sized.captures(line).or_else(|| global.captures(line))?;
    // A string literal has a name such as `*.LC0`, and clang puts its function's name before a static variable's.
    let name = found
        .name("name")
        .and_then(|it| it.as_str().rsplit('.').next().filter(|_| !it.as_str().starts_with(['*', '.', '<'])));
    Some(Block { size: number(&found["size"])?, variable: name.map(String::from) })
}

/// A variable in the description of a frame, `[32, 48) 'name'`, with its offset.
pub fn local_variable(line: &str) -> Option<(u64, Block)> {
    let found = pattern!(r"\[(\d+), (\d+)\) '([^':]*)").captures(line)?;
    let (start, end) = (number(&found[1])?, number(&found[2])?);
    let variable = Some(found[3].to_owned()).filter(|it| !it.is_empty() && !it.starts_with('<'));
    Some((start, Block { size: end.checked_sub(start)?, variable }))
}

fn access(line: &str) -> Option<Access> {
    let says = |markers: [&str; 3]| markers.iter().any(|marker| line.contains(marker));
    if says(["READ of size ", "Read of size ", "caused by a READ memory access"]) {
        Some(Access::Read)
    } else {
        says(["WRITE of size ", "Write of size ", "caused by a WRITE memory access"]).then_some(Access::Write)
    }
}

fn fault_of_cause(cause: &str) -> Fault {
    match cause {
        _ if cause.contains("use-after-") => Fault::Stale,
        _ if cause.contains("flow") => Fault::OutOfBounds,
        _ => Fault::BadAddress,
    }
}

fn fault(error: &str) -> Fault {
    match error {
        "SEGV" | "BUS" | "access-violation" | "unknown-crash" | "wild-addr" | "wild-addr-read"
        | "wild-addr-write" | "null-deref" | "tag-mismatch" => Fault::BadAddress,
        "use-after-poison"
        | "container-overflow"
        | "intra-object-overflow"
        | "allocation-tail-overwritten" => Fault::OutOfBounds,
        "bad-free" | "invalid-free" | "double-free" | "alloc-dealloc-mismatch" | "bad-malloc_usable_size" => {
            Fault::BadFree
        }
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
