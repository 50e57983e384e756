//! A crash stack laid over the project's source.

use std::sync::Arc;

use super::cpp;
use super::drift::{Anchor, Expected, Sightings, calls_of};
use super::locate::{Location, locate};
use crate::analysis::attack::{Attack, Side};
use crate::c::{Function, Name, Program, Source};
use crate::finding::{Crash, Frame, Place};
use crate::policy::Policy;

/// Frames further out than this are not looked at.
const MOST_FRAMES: usize = 64;

pub struct Stack<'a> {
    /// Innermost first.
    pub levels: Vec<Level<'a>>,
    /// Its report names no altered value.
    pub is_plain: bool,
}

pub struct Level<'a> {
    pub frame: &'a Frame,
    pub side: Option<Side>,
    pub location: Location,
    /// The frame's file, where that is C++.
    pub cpp: Option<Arc<Source>>,
    /// Only the victim's functions are parsed.
    pub function: Option<Arc<Function>>,
    pub expected: Expected,
}

impl Level<'_> {
    pub fn name(&self) -> Option<&str> {
        self.frame.function.as_deref().or(self.function.as_ref().map(|function| function.name.as_str()))
    }

    pub fn cpp_place(&self) -> Option<Place> {
        cpp::place(self.cpp.as_ref()?, self.frame)
    }
}

impl<'a> Stack<'a> {
    pub fn new(
        program: &Program,
        policy: &Policy,
        attack: Attack,
        crash: &'a Crash,
        sightings: &Sightings,
    ) -> Self {
        let frames = &crash.stack[..crash.stack.len().min(MOST_FRAMES)];
        let located = frames.iter().zip(locate(program, policy, frames));
        let mut levels: Vec<Level> = located
            .map(|(frame, location)| {
                let cpp = cpp::source(program, policy, frame);
                let location = if cpp.is_some() { Location::Elsewhere } else { location };
                let side = attack.side_of(frame, location.source().or(cpp.as_ref()).map(|source| &**source));
                Level { frame, side, location, cpp, function: None, expected: Expected::default() }
            })
            .collect();
        let mut callers_side = None;
        for level in levels.iter_mut().rev() {
            if level.location.source().is_some() || level.cpp.is_some() {
                // A function in a header serves its caller, unless the victim hands it over.
                let is_callback = level.name().map(Name::from).is_some_and(|name| {
                    level.side.is_none()
                        && callers_side == Some(Side::Attacker)
                        && program.summed_up().any(|it| attack.is_victims(it) && it.takes_address(name))
                });
                level.side = level.side.or(callers_side.filter(|_| !is_callback)).or(Some(Side::Victim));
            }
            callers_side = level.side.or(callers_side);
            level.function = parse(program, level).filter(|_| level.side == Some(Side::Victim));
        }
        let own_anchor = |index: usize| {
            let function = levels[index].function.as_ref()?;
            let calls = calls_of(function, levels.get(index.checked_sub(1)?)?.name()?);
            Anchor::new(function, &calls, levels[index].frame.line?)
        };
        let anchor = |index: usize| {
            own_anchor(index)
                .or_else(|| sightings.anchor(levels[index].function.as_ref()?, levels[index].frame))
        };
        let anchors: Vec<Anchor> =
            (0..levels.len()).filter(|&it| !levels[it].frame.is_followed).filter_map(anchor).collect();
        let expect = |it: &Level| Some(Expected::new(it.function.as_ref()?, it.frame, &anchors));
        let expected: Vec<Expected> = levels.iter().map(|level| expect(level).unwrap_or_default()).collect();
        for (level, expected) in levels.iter_mut().zip(expected) {
            level.expected = expected;
        }
        Self { levels, is_plain: crash.is_plain() }
    }

    /// The innermost frame that is on either side.
    pub fn crashed(&self) -> Option<&Level<'a>> {
        self.levels.iter().find(|level| level.side.is_some())
    }

    /// The victim's parsed functions, from the crash out to the attacker's first frame.
    pub fn victims(&self) -> impl Iterator<Item = (usize, &Arc<Function>)> {
        let own = self.levels.iter().enumerate().take_while(|(_, level)| level.side != Some(Side::Attacker));
        own.filter_map(|(index, level)| Some((index, level.function.as_ref()?)))
    }

    /// Whether each of the victim's frames is on the very line that the report names, in a text with no unsaved edit.
    pub fn is_unchanged(&self) -> bool {
        self.victims().all(|(index, function)| self.levels[index].expected.is_unmoved(function))
    }

    /// Whether the attacker called the function at `index`, perhaps through a third party's code.
    pub fn is_called_by_attacker(&self, index: usize) -> bool {
        self.levels[index + 1..].iter().find_map(|level| level.side) == Some(Side::Attacker)
    }
}

fn parse(program: &Program, level: &Level) -> Option<Arc<Function>> {
    let source = level.location.source().filter(|_| level.side == Some(Side::Victim))?;
    let line = level.frame.line.and_then(|line| source.lines().start(line.saturating_add(1)));
    let end_of_line =
        line.map(|next| source.text()[..next as usize].trim_ascii_end().len().saturating_sub(1) as u32);
    match &level.frame.function {
        Some(name) => program.function(source, Name::from(name), end_of_line),
        None => program.function_at(source, end_of_line?),
    }
}
