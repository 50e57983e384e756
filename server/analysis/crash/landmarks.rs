//! Ties the frames of the fuzzer's own crashes to their lines, so that an edit cannot move them to a neighbour.

use std::borrow::Cow;
use std::sync::Arc;

use crate::c::{Name, Program, Source};
use crate::finding::{Crash, Frame};

/// Gives each frame in the project its landmark. The build that crashed was of `program`, or of its saved files.
pub fn set_landmarks(program: &Program, crash: &mut Crash, is_saved: bool) {
    for frame in frames(crash).filter(|it| it.landmark.is_none()) {
        let source = source(program, frame).map(|it| if is_saved { it.saved_line(1).0 } else { &**it });
        frame.landmark = source.zip(frame.line).and_then(|(source, line)| source.landmark(line));
    }
}

/// The crash with today's line in each frame whose landmark is found.
pub fn followed<'a>(program: &Program, crash: &'a Crash) -> Cow<'a, Crash> {
    let mut crash = Cow::Borrowed(crash);
    if crash.injection.is_some() {
        frames(crash.to_mut()).for_each(|frame| _ = follow(program, frame));
    }
    crash
}

fn follow(program: &Program, frame: &mut Frame) -> Option<()> {
    let source = source(program, frame)?;
    // The name of a C++ function, or of one that a macro writes, may be nowhere in the text.
    let own = Vec::from_iter(frame.function.iter().flat_map(|it| source.functions_named(Name::from(it))));
    let lines = Vec::from_iter(
        own.iter().map(|it| source.lines().line(it.span.start)..=source.lines().line(it.span.end)),
    );
    let may_be = |line| lines.is_empty() || lines.iter().any(|it| it.contains(&line));
    let found = source.find_landmark(frame.landmark.as_ref()?, frame.line?, may_be)?;
    (frame.line, frame.column, frame.is_followed) =
        (Some(found.line), frame.column.filter(|_| found.is_unchanged), true);
    Some(())
}

/// The number that a line of today's `source` has in the terms of `frame`.
pub fn line_for(frame: &Frame, source: &Source, line: u32) -> u32 {
    if frame.is_followed { line } else { source.saved_line(line).1 }
}

fn frames(crash: &mut Crash) -> impl Iterator<Item = &mut Frame> {
    crash.stack.iter_mut().chain(crash.injection.as_mut().and_then(|it| it.call.as_mut()))
}

fn source<'a>(program: &'a Program, frame: &Frame) -> Option<&'a Arc<Source>> {
    let file = frame.file.as_ref()?;
    program.source(file).or_else(|| program.cpp().namesakes(file).find(|it| it.name == **file))
}
