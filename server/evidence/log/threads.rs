//! The stacks of a stopped process, as debuggers list them, and the choice of the one that crashed.

use super::{Stack, Told, runtime, signal, system};
use crate::finding::{Crash, Frame};

/// A listing has no end mark, so it is over after so many lines without a frame.
const PATIENCE_LINES: usize = 400;
const MOST_STACKS: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stop {
    /// The log does not say why the process stopped.
    #[default]
    Unknown,
    Fatal,
    /// A breakpoint, or a signal such as SIGINT.
    Harmless,
}

#[derive(Default)]
struct Thread {
    stack: Stack,
    /// For each frame, its first argument if that can be a signal's number.
    arguments: Vec<Option<u64>>,
    /// What its heading said: whether it is the thread that stopped.
    is_own: Option<bool>,
}

impl Thread {
    /// Whether the stack alone shows a crash.
    fn is_dying(&self) -> bool {
        let frames = &self.stack.frames;
        system::is_aborting(frames)
            || runtime::is_reporting(frames)
            || signal::fatal_trampoline(frames, &self.arguments).is_some()
    }

    fn is_idle(&self) -> bool {
        system::is_waiting(&self.stack.frames) && !self.is_dying()
    }
}

#[derive(Default)]
pub struct Threads {
    pub crash: Crash,
    pub stop: Stop,
    /// Where the debugger says that the process stopped, before any backtrace.
    pub top: Option<Frame>,
    threads: Vec<Thread>,
    /// The heading that the next frame comes under.
    heading: Option<bool>,
    idle_lines: usize,
}

impl Threads {
    pub fn signal(&mut self, name: &str) {
        match signal::crash(name) {
            Some(crash) => (self.crash, self.stop) = (crash, Stop::Fatal),
            None => self.stop = Stop::Harmless,
        }
    }

    /// Notes a thread's heading, and whether it marks the thread as the one that stopped.
    pub fn heading(&mut self, is_own: bool) {
        self.heading = Some(is_own);
    }

    pub fn expects_stack(&self) -> bool {
        self.heading.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn has_backtrace(&self) -> bool {
        self.threads.iter().any(|it| it.stack.frames.len() > 1)
    }

    pub fn frame(&mut self, number: usize, frame: Frame, argument: Option<u64>) {
        if self.heading.is_some() || self.threads.last().is_none_or(|it| !it.stack.goes_on_with(number)) {
            self.threads.push(Thread { is_own: self.heading.take(), ..Thread::default() });
        }
        if let Some(thread) = self.threads.last_mut() {
            thread.stack.add(number, frame);
            thread.arguments.resize(thread.stack.frames.len(), argument);
        }
        self.idle_lines = 0;
    }

    /// Frame #0 of the first stack.
    pub fn first_top(&self) -> Option<Frame> {
        self.threads.first().filter(|it| !it.stack.lacks_top())?.stack.frames.first().cloned()
    }

    pub fn last_frame(&mut self) -> Option<&mut Frame> {
        self.threads.last_mut()?.stack.frames.last_mut()
    }

    /// Counts a line, and returns whether the listing can go on after it.
    pub fn goes_on(&mut self) -> bool {
        self.idle_lines += 1;
        self.idle_lines < PATIENCE_LINES && self.threads.len() < MOST_STACKS
    }

    pub fn finish(mut self) -> Told {
        let thread = self.take_crashed();
        let mut crash = self.crash;
        let is_crash = match (self.stop, &thread) {
            (Stop::Fatal, _) => true,
            (_, None) => return Told::Nothing,
            (Stop::Harmless, Some(thread)) => thread.is_dying(),
            (Stop::Unknown, Some(thread)) => !thread.is_idle(),
        };
        if !is_crash {
            return Told::NoCrash(super::IDLE);
        }
        let mut thread = thread.unwrap_or_default();
        if thread.stack.frames.is_empty() {
            crash.gaps.push("The report has no backtrace, which a debugger's `bt` would add.".into());
        }
        if let Some(top) = self.top.filter(|_| thread.stack.lacks_top()) {
            thread.stack.restore_top(top);
            thread.arguments.splice(..0, vec![None; thread.stack.frames.len() - thread.arguments.len()]);
        }
        crash.stack = thread.stack.finish(&mut crash.gaps);
        if crash.error.is_none() && signal::fatal_trampoline(&crash.stack, &thread.arguments).is_none() {
            crash.gaps.push("The backtrace does not say which signal stopped the program.".into());
        }
        signal::look_through(crash, &thread.arguments)
    }

    fn take_crashed(&mut self) -> Option<Thread> {
        let is_at_top = |thread: &Thread| {
            let (top, first) = self.top.as_ref().zip(thread.stack.frames.first())?;
            let is_same_line = top.line.zip(first.line).is_none_or(|(one, other)| one == other);
            (!thread.stack.lacks_top()).then_some(top.function == first.function && is_same_line)
        };
        // Where the place of the stop is known, a thread that is elsewhere is another one.
        let can_be = |it: &Thread| {
            is_at_top(it) != Some(false) || it.is_dying() || (it.is_own.is_none() && !it.is_idle())
        };
        let rank = |it: &Thread| {
            let is_own = it.is_own == Some(true);
            let is_known = is_at_top(it) == Some(true) || (is_own && self.stop == Stop::Fatal);
            let is_active = !it.is_idle();
            (is_known && is_active, it.is_dying(), is_known, is_active, is_own, it.stack.frames.len())
        };
        let candidates = || self.threads.iter().enumerate().filter(|(_, it)| can_be(it));
        let (best, (_, is_dying, is_known, ..)) =
            candidates().rev().map(|(at, it)| (at, rank(it))).max_by_key(|it| it.1)?;
        let running = candidates().filter(|(_, it)| it.is_own.is_some() && !it.is_idle()).count();
        let is_elsewhere = is_at_top(&self.threads[best]) == Some(false);
        self.crash.may_be_other_thread = (running > 1 || is_elsewhere) && !is_dying && !is_known;
        if running > 1 && !is_dying && !is_known {
            self.crash.gaps.push(format!("The log does not say which of {running} running threads crashed."));
        }
        Some(self.threads.swap_remove(best))
    }
}
