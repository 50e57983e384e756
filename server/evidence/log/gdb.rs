//! gdb's backtraces, with or without the line that names the signal.

use super::{Reader, Stack, frame};
use crate::evidence::lines::number;
use crate::finding::{Crash, Fault, Frame};

/// A session has no end mark, so a report is over after so many lines without a frame.
const PATIENCE_LINES: usize = 400;
/// `thread apply all bt` prints a stack for each thread.
const MOST_STACKS: usize = 256;

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    let mut report = Report::default();
    if line.contains(" signal SIG") {
        let rest = [" received signal ", "Program terminated with signal "]
            .iter()
            .find_map(|it| line.split_once(it));
        let signal = rest?.1.split_once(',')?.0;
        (report.crash.fault, report.crash.error) = (super::fault_of_signal(signal)?, Some(signal.into()));
    } else if line.contains("#0  ") && numbered(line).is_some() {
        report.crash.gaps.push("The backtrace does not say which signal stopped the program.".into());
        report.line(line);
    } else {
        return None;
    }
    Some(Box::new(report))
}

#[derive(Default)]
struct Report {
    crash: Crash,
    /// Where gdb says that the program stopped, before any backtrace.
    stop: Option<Frame>,
    stacks: Vec<Stack>,
    /// A frame that gdb has wrapped, as far as it has come.
    unfinished: String,
    idle_lines: usize,
}

impl Reader for Report {
    fn claims(&self, line: &str) -> bool {
        // A signal's first backtrace, that of a core file again, or another thread's.
        self.crash.error.is_some() && line.contains("#0  ")
    }

    fn line(&mut self, line: &str) -> bool {
        let is_continued = !self.unfinished.is_empty() && !line.contains('#') && self.unfinished.len() < 4096;
        let earlier = std::mem::take(&mut self.unfinished);
        let line = if is_continued { format!("{earlier} {line}") } else { line.to_owned() };
        self.idle_lines += 1;
        if let Some((index, frame)) = numbered(&line) {
            if frame.file.is_none() && frame.module.is_none() {
                self.unfinished = line.clone();
            }
            if index == 0 && !is_continued {
                self.stacks.push(Stack::default());
            }
            if let Some(stack) = self.stacks.last_mut() {
                stack.frames.truncate(stack.frames.len().saturating_sub(is_continued.into()));
                stack.append(frame);
            }
            self.idle_lines = 0;
        } else if self.stacks.is_empty() && self.stop.is_none() {
            self.stop = parse_frame(&line).filter(|frame| frame.file.is_some() || frame.pc.is_some());
        }
        self.idle_lines < PATIENCE_LINES && self.stacks.len() < MOST_STACKS
    }

    fn finish(self: Box<Self>) -> Option<Crash> {
        let mut crash = self.crash;
        let stop = self.stop.or_else(|| self.stacks.first()?.frames.first().cloned());
        let place = |frame: &Frame| (frame.function.clone(), frame.line);
        let own = self
            .stacks
            .into_iter()
            .rev()
            .filter(|it| it.frames.first().map(place) == stop.as_ref().map(place));
        match own.max_by_key(|stack| stack.frames.len()) {
            Some(stack) => crash.stack = stack.finish(&mut crash.gaps),
            None => {
                crash.stack.extend(stop);
                crash.gaps.push("The report has no backtrace, which gdb's `bt` would add.".into());
            }
        }
        let is_nowhere = |top: &Frame| top.function.is_none() && top.module.is_none();
        if crash.fault == Fault::BadAddress && crash.stack.first().is_some_and(is_nowhere) {
            (crash.fault, crash.address) = (Fault::WildJump, crash.stack.remove(0).pc);
        }
        Some(crash)
    }
}

fn numbered(line: &str) -> Option<(usize, Frame)> {
    line.match_indices('#').find_map(|(at, _)| {
        let (index, rest) = line[at + 1..].split_once(' ')?;
        // Docker starts each line with its step and a time: `#12 0.008`.
        let is_time = |word: &str| word.parse::<f32>().is_ok() && word.contains('.');
        let rest = Some(rest.trim_start()).filter(|it| !it.split(' ').next().is_some_and(is_time))?;
        Some((index.parse().ok()?, parse_frame(rest)?))
    })
}

/// `[0xPC in] FUNCTION (ARGUMENTS) [at FILE:LINE | from MODULE]`. The arguments can hold any text.
fn parse_frame(text: &str) -> Option<Frame> {
    let (head, rest) = text.split_once(" (").filter(|(_, rest)| !rest.starts_with(['/', '<']))?;
    let mut words = head.rsplit(' ');
    let function =
        words.next().filter(|name| name.starts_with(|it: char| it.is_alphabetic() || "_?".contains(it)))?;
    let pc = words.nth(1).filter(|word| word.starts_with("0x")).and_then(number);
    let place = rest.rsplit_once(") at ").map(|(_, place)| place).filter(|it| it.ends_with(char::is_numeric));
    let module = rest.rsplit_once(") from ").filter(|_| place.is_none()).map(|(_, module)| module.to_owned());
    Some(Frame { pc, module, ..frame::located(Some(function), place.unwrap_or_default()) })
}
