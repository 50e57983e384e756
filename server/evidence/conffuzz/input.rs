//! Parses `input.log`, ConfFuzz's record of the calls over the interface and of what it altered.

use std::collections::VecDeque;
use std::io;

use crate::evidence::limits::EVENTS_PER_RUN;
use crate::evidence::lines::{Lines, number, number_after};
use crate::finding::{Alteration, Argument, Crossing, Target};

/// No address space holds more, and sums of such sizes cannot overflow.
const LARGEST_OBJECT: u64 = 1 << 56;

#[derive(Debug, PartialEq)]
pub enum Event {
    /// A crossing, whose alterations are attached later.
    Call(Crossing),
    /// An alteration, whose `order` is set later.
    Alteration(Alteration),
}

#[derive(Debug, Default)]
pub struct Input {
    pub events: VecDeque<Event>,
    /// The earliest events were dropped.
    pub is_cut: bool,
}

impl Input {
    /// `None` for a file that only shares the name.
    pub fn read(mut lines: Lines) -> io::Result<Option<Self>> {
        let mut input = Self::default();
        let mut has_heading = false;
        while let Some(line) = lines.next()? {
            has_heading |= line.starts_with('#') && line.ends_with("~> [action taken]");
            input.events.extend(event(&line));
            if input.events.len() > EVENTS_PER_RUN {
                input.events.pop_front();
                input.is_cut = true;
            }
        }
        Ok((has_heading || !input.events.is_empty()).then_some(input))
    }

    /// Many writes put zeros over zeros, and those are not counted.
    pub fn effective_alterations(&self) -> usize {
        self.events
            .iter()
            .filter(|event| matches!(event, Event::Alteration(it) if it.old != 0 || it.new != 0))
            .count()
    }
}

/// `instrumenting` lines only announce that a pointer to code was passed, and a `failure to write`
/// changed nothing, so neither is an event.
fn event(line: &str) -> Option<Event> {
    let Some(action) = line.strip_prefix("~> ") else { return call(line, false) };
    if let Some(callback) = action.strip_prefix("detected cb call ") {
        return call(callback, true);
    }
    let (type_name, action) = without_type(action);
    let (target, old, new) = if let Some(write) = action.strip_prefix("write ") {
        let target = Target::Memory(number_after(write, " at shared buffer ")?);
        (target, number(write.trim_start())?, number_after(write, " -> ")?)
    } else {
        let target = match action.strip_prefix("change arg #") {
            Some(place) => Target::Argument(usize::try_from(number(place)?).ok()?.checked_sub(1)?),
            None => action.starts_with("change ret ").then_some(Target::Result)?,
        };
        (target, number_after(&action, " from ")?, number_after(&action, " to ")?)
    };
    Some(Event::Alteration(Alteration { target, type_name, old, new, order: 0 }))
}

/// `NAME(VALUE {TYPE} [size: N], …) @ ADDRESS`
fn call(line: &str, is_callback: bool) -> Option<Event> {
    let (call, address) = line.rsplit_once(") @ ")?;
    let (function, arguments) = call.split_once('(')?;
    let return_address = Some(number(address)?);
    let arguments = arguments.split("], ").filter(|text| !text.is_empty()).map(|text| Argument {
        value: number(text).unwrap_or_default(),
        type_name: without_type(text).0,
        pointee_size: number_after(text, "[size: ").unwrap_or_default().min(LARGEST_OBJECT),
    });
    let (function, arguments) = (function.to_owned(), arguments.collect());
    Some(Event::Call(Crossing { function, is_callback, arguments, return_address, alterations: Vec::new() }))
}

/// Takes `{TYPE}` out of the text.
fn without_type(text: &str) -> (Option<String>, String) {
    let parts = text.split_once('{').and_then(|(before, rest)| Some((before, rest.rsplit_once('}')?)));
    parts.map_or_else(
        || (None, text.to_owned()),
        |(before, (name, after))| (type_name(name), [before, after].concat()),
    )
}

/// `None` for a type that ConfFuzz did not know, or whose name it garbled past use.
pub fn type_name(name: &str) -> Option<String> {
    let is_readable = name.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    match name {
        "" | "unknown" | "unknown_or_void" => None,
        _ if name.starts_with('*') => is_readable.then(|| format!("void{name}")),
        _ => is_readable.then(|| name.to_owned()),
    }
}
