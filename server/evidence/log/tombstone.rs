//! Android's tombstones: the file, its copy in logcat, and what `ndk-stack` makes of either.

use super::{Reader, Section, Stacks, Told, frame, signal, system};
use crate::evidence::lines::number;
use crate::finding::{Access, Block, Crash, Fault, Frame};

/// Phrases of the `Cause:` that GWP-ASan and memory tagging give.
const CAUSES: [(&str, Fault); 5] = [
    ("Use After Free", Fault::Stale),
    ("Buffer Overflow", Fault::OutOfBounds),
    ("Buffer Underflow", Fault::OutOfBounds),
    ("Double Free", Fault::BadFree),
    ("Invalid (Wild) Free", Fault::BadFree),
];

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    (signal_name(line).is_some() || line.contains("* Crash dump: *")).then(|| start(line))
}

/// A backtrace alone, as an app store shows it. `native:` marks the threads of an app that hangs.
pub fn open_headless(line: &str) -> Option<Box<dyn Reader>> {
    (line.contains("#00 ")
        && line.contains(" pc ")
        && !line.contains("native: ")
        && parse_frame(line).is_some())
    .then(|| start(line))
}

fn start(line: &str) -> Box<dyn Reader> {
    let mut report = Report::default();
    report.line(line);
    Box::new(report)
}

fn signal_name(line: &str) -> Option<&str> {
    let line = Some(line).filter(|it| it.contains(" (SIG"))?;
    Some(pattern!(r"signal \d+ \((SIG\w+)\)(?:, code | at 0x)").captures(line)?.get(1)?.as_str())
}

#[derive(Default)]
struct Report {
    crash: Crash,
    stacks: Stacks,
    is_harmless: bool,
    has_cause: bool,
    /// The rest of the file has other threads, and the process's log, which tells of the crash again.
    is_in_appendix: bool,
    /// The lines since the last frame. `ndk-stack` puts a function on the first, and its position on the second.
    lines_after_frame: usize,
}

impl Reader for Report {
    fn claims(&self, line: &str) -> bool {
        signal_name(line).is_some() && (self.is_in_appendix || self.stacks.crash.frames.is_empty())
    }

    fn line(&mut self, line: &str) -> bool {
        self.lines_after_frame += 1;
        self.is_in_appendix |=
            ["--- --- ---", "-- tail end of log", "--------- log "].iter().any(|it| line.contains(it));
        if line.contains("*** *** ***") {
            return self.stacks.crash.frames.is_empty();
        } else if self.is_in_appendix {
            return true;
        }
        if let Some(name) = signal_name(line) {
            self.signal(name, line);
        } else if let Some((number, frame)) = parse_frame(line) {
            self.stacks.current().into_iter().for_each(|stack| stack.add(number, frame.clone()));
            self.lines_after_frame = 0;
        } else if let Some((_, cause)) = line.split_once("Cause: ") {
            self.cause(cause);
        } else if line.ends_with("stack:") {
            self.stacks.section = Section::Other;
        } else if line.to_ascii_lowercase().contains("allocated by thread") {
            self.stacks.section =
                if line.contains("eallocated") { Section::Freed } else { Section::Allocated };
        } else if self.lines_after_frame <= 2
            && let Some(frame) = self.stacks.current().and_then(|stack| stack.frames.last_mut())
        {
            frame::take_position(frame, line);
        }
        true
    }

    fn finish(self: Box<Self>) -> Told {
        let mut crash = self.crash;
        self.stacks.finish(&mut crash);
        if self.is_harmless || (crash.error.is_none() && system::is_waiting(&crash.stack)) {
            Told::NoCrash(super::IDLE)
        } else if crash.error.is_none() && crash.stack.is_empty() {
            Told::Nothing
        } else {
            signal::look_through(crash, &[])
        }
    }
}

impl Report {
    fn signal(&mut self, name: &str, line: &str) {
        let crash = signal::crash(name);
        self.is_harmless = crash.is_none();
        self.crash = crash.unwrap_or_default();
        if self.crash.fault == Fault::BadAddress {
            let address = pattern!(r"(?:fault addr|\) at) (?:0x)?([0-9a-f]+)").captures(line);
            self.crash.address = address.and_then(|it| u64::from_str_radix(&it[1], 16).ok());
            let accesses = [(" (read)", Access::Read), (" (write)", Access::Write)];
            self.crash.access = accesses.into_iter().find(|it| line.contains(it.0)).map(|it| it.1);
        }
    }

    /// Several causes can be listed, and the likeliest is the first.
    fn cause(&mut self, text: &str) {
        let Some(&(_, fault)) = CAUSES.iter().find(|it| text.contains(it.0)) else { return };
        if std::mem::replace(&mut self.has_cause, true) {
            self.is_in_appendix = true;
            return;
        }
        self.crash.fault = fault;
        let size = pattern!(r"(\d+)-byte allocation").captures(text).and_then(|it| number(&it[1]));
        self.crash.block = size.map(|size| Block { size, variable: None });
    }
}

/// `#NN pc OFFSET MODULE (FUNCTION+N) (BuildId: ID)`. `ndk-stack` has `0xOFFSET` for `pc OFFSET`, and its
/// older versions add `: Routine FUNCTION at FILE:LINE`.
fn parse_frame(line: &str) -> Option<(usize, Frame)> {
    let found = pattern!(r"#(\d{2,}) +(?:pc (?:0x)?|0x)([0-9a-f]+) +([^ ]+)(.*)$").captures(line)?;
    let (rest, routine) = found[4].split_once(": Routine ").unwrap_or((&found[4], ""));
    let (rest, build_id) = rest.split_once("(BuildId: ").unwrap_or((rest, ""));
    let symbol = frame::last_parentheses(rest.trim())
        .map(|it| it.1)
        .filter(|it| !it.starts_with("offset 0x") && *it != "deleted");
    let (function, place) = routine.rsplit_once(" at ").map_or((symbol, ""), |it| (Some(it.0), it.1));
    // A library can be loaded straight from the app's archive: `base.apk!libname.so`.
    let module = found[3].trim_end_matches(':').replace('!', "/");
    let module = Some(module.as_str()).filter(|&it| it != "<unknown>");
    let address = u64::from_str_radix(&found[2], 16).ok();
    let frame = Frame {
        pc: address.filter(|_| module.is_none()),
        offset: address.filter(|_| module.is_some()),
        build_id: build_id.split_once(')').map(|it| it.0.to_ascii_lowercase()),
        ..frame::in_module(function, place, module)
    };
    Some((found[1].parse().ok()?, frame))
}
