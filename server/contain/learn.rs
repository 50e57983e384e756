//! Derives a region's allowlist from honest runs, and validates it against those and the hostile ones.
//!
//! The honest runs go again under the list, and what they are denied is learnt too, up to three times. Each must then
//! end as before with nothing denied, and a workload whose output is steady must print the same. Each hostile run must
//! be denied something, and if it was traced, one of the things in which it deviates.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::RUNTIME_TEXT;
use super::allowlist::Allowlist;
use super::event::{Event, describe};
use super::header::Header;
use super::trials::{Command, Trials, Unlisted};
use super::wrap::Wrapping;
use crate::c::Program;
use crate::finding::FileChange;
use crate::runner::{Monitor, Output};

/// How often a list that an honest run proves too tight is learnt again.
const MOST_ROUNDS: usize = 3;

/// A workload or the tests, with what it does while nothing is contained.
pub struct Honest {
    pub command: Command,
    before: Output,
    /// Whether the command is a workload, and prints the same each time.
    is_steady: bool,
}

pub struct Hostile {
    pub command: Command,
    /// The allowlist has to deny one of these events. If the set is empty, any denial will do.
    pub events: BTreeSet<Event>,
}

/// One command, run under the list.
pub struct Check {
    pub what: String,
    pub has_passed: bool,
    pub detail: String,
}

pub struct Learned {
    /// What the header did not allow yet.
    pub added: Allowlist,
    pub checks: Vec<Check>,
    /// What the hostile commands were denied.
    pub denied: BTreeSet<Event>,
    /// How often the list was too tight.
    pub retries: usize,
}

impl Honest {
    /// `trials` has been built uncontained.
    pub fn observe(trials: &mut Trials, command: Command) -> Result<Self> {
        let (before, _) = trials.run(&command, "")?;
        // Tests may fail as long as they go on failing alike, and they are apt to print times.
        let is_workload = matches!(command, Command::Workload(_));
        ensure!(
            before.succeeded() || !is_workload,
            "the {} {}; its output ends:\n{}",
            command.label(),
            before.ending,
            before.log()
        );
        let is_steady = is_workload && trials.run(&command, "")?.0.stdout == before.stdout;
        Ok(Self { command, before, is_steady })
    }

    fn check(&self, after: &Output, denied: &BTreeSet<Event>) -> Check {
        let (has_passed, detail) = match () {
            () if !denied.is_empty() => (false, format!("denied {}", describe(denied))),
            () if after.ending != self.before.ending => {
                (false, format!("it {}, and before it {}", after.ending, self.before.ending))
            }
            () if !self.is_steady => (true, format!("nothing was denied, and it {} as before", after.ending)),
            () if after.stdout != self.before.stdout => (false, "its output has changed".into()),
            () => (true, "unchanged".into()),
        };
        Check { what: self.command.label(), has_passed, detail }
    }
}

impl Hostile {
    fn check(&self, denied: &BTreeSet<Event>) -> Check {
        let has_passed = !denied.is_empty() && (self.events.is_empty() || !denied.is_disjoint(&self.events));
        let detail = match () {
            () if has_passed => format!("denied {}", describe(denied)),
            () if self.events.is_empty() => "nothing was denied".into(),
            () => format!("it was not denied {}", describe(&self.events)),
        };
        Check { what: self.command.label(), has_passed, detail }
    }
}

impl Learned {
    pub fn is_valid(&self) -> bool {
        self.checks.iter().all(|check| check.has_passed)
    }
}

/// All that makes the project hold `header`, with the calls wrapped.
pub fn changes(program: &Program, wrapping: &Wrapping, header: &Header) -> Vec<FileChange> {
    let own = [(header.file.clone(), header.text.as_str()), (header.runtime(), RUNTIME_TEXT)];
    let own = own.map(|(file, text)| FileChange::rewrite(file.clone(), program.text(&file), text.into()));
    let own = own.into_iter().filter(|change| change.before.as_deref() != Some(&change.after()));
    wrapping.edits.iter().cloned().chain(own).collect()
}

fn flat(unlisted: &Unlisted) -> BTreeSet<Event> {
    unlisted.values().flatten().cloned().collect()
}

pub fn learn(
    trials: &mut Trials,
    (program, wrapping): (&Program, &Wrapping),
    (honest, hostile): (&[Honest], &[Hostile]),
    monitor: &Monitor,
) -> Result<Learned> {
    let function = &wrapping.region.function;
    let mut seen = Unlisted::new();
    // The first round denies nothing, and the others learn what they deny.
    for round in 0.. {
        let mut added = Allowlist::default();
        seen.iter().for_each(|(here, events)| added.add(Allowlist::derive(events), here, trials.root()));
        trials.build(&changes(program, wrapping, &wrapping.header.extended(&added, round == 0)?))?;
        monitor.stage(if round == 0 { "Learning the allowlist" } else { "Validating" });
        let (mut checks, mut has_grown) = (Vec::new(), false);
        for run in honest {
            let (output, unlisted) = trials.run(&run.command, function)?;
            checks.push(run.check(&output, &flat(&unlisted)));
            for (here, events) in unlisted {
                let known = seen.entry(here).or_default();
                events.into_iter().for_each(|event| has_grown |= known.insert(event));
            }
        }
        ensure!(
            !seen.is_empty(),
            "no workload or test reaches {}, so there is nothing to learn from; add a `workload` that does",
            wrapping.region
        );
        if round == 0 || (has_grown && round <= MOST_ROUNDS) {
            continue;
        }
        let mut all = BTreeSet::new();
        for run in hostile {
            let denied = flat(&trials.run(&run.command, function)?.1);
            checks.push(run.check(&denied));
            all.extend(denied);
        }
        return Ok(Learned { added, checks, denied: all, retries: round - 1 });
    }
    unreachable!("the last round returns")
}
