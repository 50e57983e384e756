//! One run of the fuzzer, and the choice among the runs of a crash.

use std::io::{self, Read};

use super::crossings::{self, Prototypes};
use super::input::Input;
use super::mappings::Mappings;
use super::name;
use crate::evidence::limits::EVENTS_PER_RUN;
use crate::evidence::lines::Lines;
use crate::evidence::log::Log;
use crate::finding::{Crash, Fault};

/// How many usable runs are compared. A crash can have hundreds, and the shortest have the fewest alterations.
const SHORTLIST: usize = 8;

pub struct Run {
    pub name: String,
    pub log: Option<Log>,
    input: Option<Input>,
    input_size: u64,
    mappings: Option<Mappings>,
}

impl Run {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), log: None, input: None, input_size: u64::MAX, mappings: None }
    }

    /// Reads the run's file of this name.
    pub fn read(&mut self, name: &str, size: u64, file: impl Read) -> io::Result<()> {
        let lines = Lines::new(file);
        match name {
            name::LOG => self.log.insert(Log::default()).read(lines)?,
            name::INPUT => (self.input, self.input_size) = (Input::read(lines)?, size),
            _ => self.mappings = Some(Mappings::read(lines)?),
        }
        Ok(())
    }

    pub fn has_input(&self) -> bool {
        self.input.is_some()
    }

    pub fn has_mappings(&self) -> bool {
        self.mappings.is_some()
    }

    /// The report that ended the run. UBSan's warnings can come before it, and other processes' reports after.
    fn report(&self) -> Option<&Crash> {
        let crashes = self.log.iter().flat_map(|log| &log.crashes);
        crashes.map(|(_, crash)| crash).min_by_key(|crash| (!crash.gaps.is_empty(), crash.stack.is_empty()))
    }

    fn has_stack(&self) -> bool {
        self.report().is_some_and(|crash| !crash.stack.is_empty() || crash.fault == Fault::WildJump)
    }

    fn alterations(&self) -> usize {
        self.input.as_ref().map_or(0, Input::effective_alterations)
    }

    fn is_usable(&self) -> bool {
        self.has_stack() && self.alterations() > 0
    }

    fn length(&self) -> (u64, usize, &str) {
        (self.input_size, self.name.len(), &self.name)
    }

    /// The least is the best. A report without an address or a size cannot point to one alteration
    /// among several, so they count double.
    fn rank(&self) -> impl Ord {
        let report = self.report();
        let shows_value =
            report.is_some_and(|it| it.address.is_some() || it.size.is_some() || !it.operands.is_empty());
        let suspects = self.alterations() * if shows_value { 1 } else { 2 };
        let is_whole = report.is_some_and(|crash| crash.gaps.is_empty());
        (!self.has_stack(), suspects == 0, self.name != name::MINIMAL, !is_whole, suspects, self.length())
    }

    pub fn finish(self, prototypes: &Prototypes) -> Crash {
        let mut crash = self.report().cloned().unwrap_or_else(|| Crash {
            gaps: vec!["The run has no sanitizer report.".into()],
            ..Crash::default()
        });
        match &self.mappings {
            Some(mappings) => {
                let frames = crash.stack.iter_mut().chain(&mut crash.freed_by).chain(&mut crash.allocated_by);
                frames.for_each(|frame| mappings.place(frame));
            }
            None => crash
                .gaps
                .push(format!("The run has no {}, so not every frame's binary is known.", name::MAPPINGS)),
        }
        match self.alterations() {
            0 => crash.gaps.push("The run has no record of what the fuzzer altered.".into()),
            count @ 2.. if self.name != name::MINIMAL => crash.gaps.push(format!(
                "The run ({}) is not minimized: any of its {count} alterations can be the cause.",
                self.name
            )),
            _ => {}
        }
        if let Some(input) = self.input {
            if input.is_cut {
                crash.gaps.push(format!("The run is past the limit of {EVENTS_PER_RUN} calls and alterations, so only the last were read."));
            }
            crash.crossings = crossings::assemble(input.events, prototypes);
        }
        crash
    }
}

/// The runs that can still be chosen. The choice does not depend on the order in which they are offered,
/// so a folder and its archive give the same crash.
#[derive(Default)]
pub struct Runs {
    /// The shortest usable runs, or a usable `minimal` alone.
    usable: Vec<Run>,
    /// The best of the other runs.
    fallback: Option<Run>,
}

impl Runs {
    pub fn offer(&mut self, run: Run) {
        if self.has_minimal() {
            return;
        }
        if !run.is_usable() {
            self.fallback =
                self.fallback.take().into_iter().chain([run]).min_by(|a, b| a.rank().cmp(&b.rank()));
        } else if run.name == name::MINIMAL {
            self.usable = vec![run];
        } else {
            self.usable.insert(self.usable.partition_point(|other| other.length() < run.length()), run);
            self.usable.truncate(SHORTLIST);
        }
    }

    pub fn has_minimal(&self) -> bool {
        self.usable.first().is_some_and(|run| run.name == name::MINIMAL)
    }

    /// Whether longer runs than those offered so far have no chance.
    pub fn is_full(&self) -> bool {
        self.usable.len() == SHORTLIST
    }

    pub fn has_stack(&self) -> bool {
        self.usable.iter().chain(&self.fallback).any(Run::has_stack)
    }

    pub fn best_mut(&mut self) -> Option<&mut Run> {
        self.usable.iter_mut().chain(&mut self.fallback).min_by(|a, b| a.rank().cmp(&b.rank()))
    }

    pub fn take_best(&mut self) -> Option<Run> {
        self.usable.drain(..).chain(self.fallback.take()).min_by(|a, b| a.rank().cmp(&b.rank()))
    }
}
