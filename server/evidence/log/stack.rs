//! Gathers the frames of one stack from lines that other output may have come between.

use super::frame;
use crate::evidence::limits::FRAMES_PER_STACK;
use crate::finding::Frame;

#[derive(Debug, Default)]
pub struct Stack {
    pub frames: Vec<Frame>,
    first_number: usize,
    next_number: usize,
    has_holes: bool,
    is_too_deep: bool,
    is_over: bool,
}

impl Stack {
    /// Takes the line's frame, and returns whether it has one.
    pub fn line(&mut self, line: &str) -> bool {
        let Some((number, frame)) = frame::parse(line) else { return false };
        // Numbers that start again belong to a stack whose heading was lost.
        self.is_over |= number < self.next_number;
        if self.is_over {
            return true;
        }
        if self.frames.is_empty() {
            self.first_number = number;
        } else {
            self.has_holes |= number > self.next_number;
        }
        self.next_number = number.saturating_add(1);
        self.append(frame);
        true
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
