//! Gives each alteration to its crossing. The log has a line for each call but none for a return, and
//! calls nest only through callbacks.

use std::io::{self, Read};

use rustc_hash::FxHashMap;

use super::input::{Event, type_name};
use crate::evidence::lines::Lines;
use crate::finding::{Alteration, Crossing, Target};

/// How many calls that made callbacks are remembered as perhaps not yet returned.
const NESTING: usize = 16;

/// The interface's types, from `instrumented_functions.txt`.
#[derive(Debug, Default)]
pub struct Prototypes(FxHashMap<String, Prototype>);

#[derive(Debug)]
struct Prototype {
    /// `None` for `void`, whose "result" ConfFuzz never alters.
    result: Option<String>,
    arguments: Vec<Option<String>>,
}

impl Prototypes {
    /// Each line is `SYMBOL NAME ARGUMENT-COUNT RESULT-TYPE ARGUMENT-TYPE…`.
    pub fn read(file: impl Read) -> io::Result<Self> {
        let mut prototypes = Self::default();
        let mut lines = Lines::new(file);
        while let Some(line) = lines.next()? {
            if let [_, name, count, result, arguments @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..]
                && count.parse() == Ok(arguments.len())
            {
                let arguments = arguments.iter().map(|name| type_name(name)).collect();
                prototypes.0.insert((*name).to_owned(), Prototype { result: type_name(result), arguments });
            }
        }
        Ok(prototypes)
    }

    fn allows_result(&self, crossing: &Crossing, alteration: &Alteration) -> bool {
        self.0.get(&crossing.function).is_none_or(|prototype| {
            prototype.result.is_some()
                && (alteration.type_name.is_none() || alteration.type_name == prototype.result)
        })
    }

    fn fill_in(&self, crossing: &mut Crossing) {
        let Some(prototype) = self.0.get(&crossing.function) else { return };
        for (argument, name) in crossing.arguments.iter_mut().zip(&prototype.arguments) {
            argument.type_name = argument.type_name.take().or_else(|| name.clone());
        }
        for alteration in crossing.alterations.iter_mut().filter(|it| it.type_name.is_none()) {
            alteration.type_name = match alteration.target {
                Target::Result => prototype.result.clone(),
                Target::Argument(place) => prototype.arguments.get(place).cloned().flatten(),
                Target::Memory(_) => None,
            };
        }
    }
}

pub fn assemble(events: impl IntoIterator<Item = Event>, prototypes: &Prototypes) -> Vec<Crossing> {
    let mut calls = Calls::default();
    let mut order = 0;
    for event in events {
        match event {
            Event::Call(crossing) => calls.enter(crossing),
            Event::Alteration(alteration) => {
                calls.alter(Alteration { order, ..alteration }, prototypes);
                order += 1;
            }
        }
    }
    calls.crossings.iter_mut().for_each(|crossing| prototypes.fill_in(crossing));
    calls.crossings
}

#[derive(Default)]
struct Calls {
    crossings: Vec<Crossing>,
    /// The calls of interface functions that may not have returned, innermost last, each with
    /// whether it made a callback.
    open: Vec<(usize, bool)>,
    /// The last line's callback, until something returns.
    callback: Option<usize>,
    /// An interface function's argument was altered. Then the fuzzer plays the caller, and the only
    /// results that it alters are those of callbacks.
    attacks_as_caller: bool,
}

impl Calls {
    fn enter(&mut self, crossing: Crossing) {
        let at = self.crossings.len();
        self.callback = crossing.is_callback.then_some(at);
        if !crossing.is_callback {
            self.open.pop_if(|(_, made_callback)| !*made_callback);
            self.open.push((at, false));
            self.open.drain(..self.open.len().saturating_sub(NESTING));
        } else if let Some((_, made_callback)) = self.open.last_mut() {
            *made_callback = true;
        }
        self.crossings.push(crossing);
    }

    fn alter(&mut self, alteration: Alteration, prototypes: &Prototypes) {
        let Some(last) = self.crossings.len().checked_sub(1) else { return };
        let innermost = self.open.last().map(|&(at, _)| at);
        let owner = match alteration.target {
            Target::Argument(_) => {
                self.attacks_as_caller |= !self.crossings[last].is_callback;
                None
            }
            Target::Memory(address) => {
                let holds = |at: usize| {
                    let mut arguments = self.crossings[at].arguments.iter();
                    arguments.any(|it| {
                        address.checked_sub(it.value).is_some_and(|offset| offset < it.pointee_size)
                    })
                };
                let is_callback_write =
                    |&at: &usize| self.attacks_as_caller || (holds(at) && !innermost.is_some_and(holds));
                self.callback.filter(is_callback_write).or(innermost)
            }
            Target::Result => self.returned(&alteration, prototypes),
        };
        self.crossings[owner.unwrap_or(last)].alterations.push(alteration);
    }

    /// Closes the call whose result this is, and the calls inside it.
    fn returned(&mut self, result: &Alteration, prototypes: &Prototypes) -> Option<usize> {
        let callback = self.callback.take();
        if self.attacks_as_caller {
            // The callback may have called back into the library before it returned.
            return (0..self.crossings.len()).rev().take(NESTING).find(|&at| self.crossings[at].is_callback);
        }
        let fits = |&(at, _): &(usize, bool)| prototypes.allows_result(&self.crossings[at], result);
        let depth = match callback {
            Some(_) if !self.open.last().is_some_and(fits) => return callback,
            _ => self.open.iter().rposition(fits).or(self.open.len().checked_sub(1))?,
        };
        self.open.drain(depth..).next().map(|(at, _)| at)
    }
}
