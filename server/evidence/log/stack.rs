//! Gathers the frames of one stack from lines that other output may have come between.

use super::frame;
use crate::evidence::limits::FRAMES_PER_STACK;
use crate::finding::{Crash, Frame};

#[derive(Debug, Default)]
pub struct Stack {
    pub frames: Vec<Frame>,
    first_number: usize,
    next_number: usize,
    has_holes: bool,
    is_too_deep: bool,
    is_over: bool,
    is_after_frame: bool,
}

impl Stack {
    /// Takes the line's frame, and returns whether it has one.
    pub fn line(&mut self, line: &str) -> bool {
        let is_after_frame = std::mem::take(&mut self.is_after_frame);
        let Some((number, frame)) = frame::parse(line) else {
            // Mail and narrow terminals put a long frame's position on a line of its own.
            let last = self.frames.last_mut().filter(|it| is_after_frame && it.module.is_none());
            return last.is_some_and(|last| frame::take_position(last, line));
        };
        self.add(number, frame);
        self.is_after_frame = !self.is_over;
        true
    }

    pub fn goes_on_with(&self, number: usize) -> bool {
        number >= self.next_number
    }

    pub fn add(&mut self, number: usize, frame: Frame) {
        // Numbers that start again belong to a stack whose heading was lost.
        self.is_over |= !self.goes_on_with(number);
        if self.is_over {
            return;
        }
        if self.frames.is_empty() {
            self.first_number = number;
        } else {
            self.has_holes |= number > self.next_number;
        }
        self.next_number = number.saturating_add(1);
        self.append(frame);
    }

    pub fn append(&mut self, frame: Frame) {
        if self.frames.len() < FRAMES_PER_STACK {
            self.frames.push(frame);
        } else {
            self.is_too_deep = true;
        }
    }

    pub fn lacks_top(&self) -> bool {
        self.frames.is_empty() || self.first_number > 0
    }

    /// Puts back frame #0. Newer sanitizers summarize the first frame that is not their own, which
    /// the stack may still have.
    pub fn restore_top(&mut self, top: Frame) {
        let is_same = |frame: &Frame| {
            (&frame.function, &frame.file, frame.line) == (&top.function, &top.file, top.line)
        };
        if !self.frames.iter().find(|frame| !frame.is_sanitizer).is_some_and(is_same) {
            self.has_holes |= self.first_number > 1;
            self.frames.insert(0, top);
        }
        self.first_number = 0;
    }

    /// The frames, with what they lack added to `gaps`.
    pub fn finish(self, gaps: &mut Vec<String>) -> Vec<Frame> {
        if self.first_number > 0 {
            gaps.push(format!("The stack starts at frame #{}.", self.first_number));
        }
        if self.has_holes {
            gaps.push("Frames are missing from the middle of the stack.".into());
        }
        if self.is_too_deep {
            gaps.push(format!("The stack is cut at the limit of {FRAMES_PER_STACK} frames."));
        }
        self.frames
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Section {
    #[default]
    Crash,
    Freed,
    Allocated,
    /// A stack that is of no use, such as that of a thread's creation.
    Other,
}

/// The stacks of one report, and which of them its lines have come to.
#[derive(Default)]
pub struct Stacks {
    pub section: Section,
    pub crash: Stack,
    freed_by: Stack,
    allocated_by: Stack,
}

impl Stacks {
    pub fn current(&mut self) -> Option<&mut Stack> {
        match self.section {
            Section::Crash => Some(&mut self.crash),
            Section::Freed => Some(&mut self.freed_by),
            Section::Allocated => Some(&mut self.allocated_by),
            Section::Other => None,
        }
    }

    pub fn finish(self, crash: &mut Crash) {
        crash.stack = self.crash.finish(&mut crash.gaps);
        (crash.freed_by, crash.allocated_by) = (self.freed_by.frames, self.allocated_by.frames);
    }
}
