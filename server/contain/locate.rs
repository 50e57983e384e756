//! Compares a hostile trace with the honest ones, and names the deepest function that deviates.
//!
//! After Kintsugi's three measures: resources, 3-grams of system calls, and network targets. Each is the share
//! of what a function does, with its callees, that no honest run of it did. So doing less is no deviation.
//!
//! Each new thing is put down to the deepest function for which it is new, so a helper that also reads a key in honest
//! runs is not blamed. The gravest action wins (execute, connect, write, read, another call, another order), and then
//! the largest share of new things.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::allowlist::Allowlist;
use super::event::{Event, describe};
use super::trace::{Function, Syscall, Trace};

/// A call that makes fewer than three system calls has empty names before them.
type Trigram<'a> = [&'a str; 3];

#[derive(Default)]
struct Behaviour<'a> {
    events: BTreeSet<Event>,
    grams: BTreeSet<Trigram<'a>>,
}

#[derive(Debug)]
pub struct Deviation {
    /// The function, and then its callers.
    pub stack: Vec<Function>,
    /// What it does and honest runs of it do not. It is empty where only the order is new.
    pub events: BTreeSet<Event>,
    /// The shares of the function's resources, 3-grams and network targets that are new.
    shares: [f32; 3],
}

/// Each system call that an allowlist can deny, with each call that it is made in and the 3-gram that it ends there.
fn steps(trace: &Trace) -> impl Iterator<Item = (&Syscall, Vec<(usize, Trigram<'_>)>)> {
    let mut recent: BTreeMap<(usize, u32), Trigram> = BTreeMap::new();
    trace.syscalls.iter().filter(|it| !it.is_basic).map(move |syscall| {
        let grams = trace.stack(syscall.activation).map(|activation| {
            let gram = recent.entry((activation, syscall.thread)).or_default();
            *gram = [gram[1], gram[2], &syscall.name];
            (activation, *gram)
        });
        (syscall, grams.collect())
    })
}

fn events(syscall: &Syscall) -> Vec<Event> {
    [Event::Syscall(syscall.name.clone())].into_iter().chain(syscall.resource.clone()).collect()
}

fn behaviours(traces: &[Trace]) -> BTreeMap<&Function, Behaviour<'_>> {
    let mut all: BTreeMap<_, Behaviour> = BTreeMap::new();
    for trace in traces {
        // One that only writes and allocates is known too.
        trace.activations.iter().for_each(|it| _ = all.entry(&it.function).or_default());
        for (syscall, grams) in steps(trace) {
            let events = events(syscall);
            for (activation, gram) in grams {
                let own = all.entry(&trace.activations[activation].function).or_default();
                own.grams.insert(gram);
                own.events.extend(events.iter().cloned());
            }
        }
    }
    all
}

/// Finds the deepest functions whose behaviour differs from the honest runs, and picks the one that does most harm.
pub fn locate(honest: &[Trace], hostile: &Trace) -> Option<Deviation> {
    let known = behaviours(honest)
        .into_iter()
        .map(|(function, it)| (function, (Allowlist::derive(&it.events), it.grams)));
    let (known, nothing) = (known.collect::<BTreeMap<_, _>>(), Default::default());
    let function = |activation: usize| &hostile.activations[activation].function;
    // A function that made no system call in honest runs is held to what its nearest known caller does.
    let norm = |activation: usize| {
        hostile.stack(activation).find_map(|it| known.get(function(it))).unwrap_or(&nothing)
    };

    // For each such function: the gravest thing, where it first did that, and all that it was the deepest for.
    let mut suspects: BTreeMap<&Function, (u8, usize, BTreeSet<Event>)> = BTreeMap::new();
    let mut suspect = |activation: usize, event: Option<Event>| {
        let own = suspects.entry(function(activation)).or_insert((0, activation, BTreeSet::new()));
        let gravity = event.as_ref().map_or(0, Event::gravity);
        if gravity > own.0 {
            (own.0, own.1) = (gravity, activation);
        }
        own.2.extend(event);
    };
    for (syscall, grams) in steps(hostile) {
        for event in events(syscall) {
            let deepest = grams.iter().find(|(activation, _)| !norm(*activation).0.allows(&event));
            deepest.into_iter().for_each(|&(activation, _)| suspect(activation, Some(event.clone())));
        }
        let deepest =
            grams.iter().find(|(it, gram)| known.get(function(*it)).is_some_and(|it| !it.1.contains(gram)));
        deepest.into_iter().for_each(|&(activation, _)| suspect(activation, None));
    }

    let seen = behaviours(std::slice::from_ref(hostile));
    let deviations = suspects.into_iter().map(|(own, (gravity, activation, events))| {
        let ((list, grams), own) = (norm(activation), &seen[own]);
        let (targets, resources): (Vec<_>, Vec<_>) =
            own.events.iter().partition(|it| matches!(it, Event::Connect(_)));
        let shares = [
            share(resources.iter().map(|it| !list.allows(it))),
            share(own.grams.iter().map(|it| !grams.contains(it))),
            share(targets.iter().map(|it| !list.allows(it))),
        ];
        let stack = hostile.stack(activation).map(|it| function(it).clone()).collect();
        (gravity, Deviation { stack, events, shares })
    });
    let rank = |(gravity, it): &(u8, Deviation)| {
        (*gravity, (1000.0 * it.shares.iter().sum::<f32>()) as u32, it.stack.len())
    };
    deviations.max_by_key(rank).map(|(_, deviation)| deviation)
}

fn share(are_new: impl Iterator<Item = bool>) -> f32 {
    let (new, all) = are_new.fold((0, 0), |(new, all), is_new| (new + u32::from(is_new), all + 1));
    new as f32 / all.max(1) as f32
}

impl Deviation {
    /// Whether it is about a path or an address, and not only about which calls are made.
    pub fn reaches_out(&self) -> bool {
        self.events.iter().any(|event| !matches!(event, Event::Syscall(_)))
    }
}

impl fmt::Display for Deviation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Function { name, file } = &self.stack[0];
        let events =
            if self.events.is_empty() { "only the order is new".into() } else { describe(&self.events) };
        let [resources, grams, targets] = self.shares.map(|share| (100.0 * share).round());
        write!(
            out,
            "`{name}` in {file} deviates: {events}. New are {resources}% of its resources, {grams}% of its 3-grams \
             and {targets}% of its network targets."
        )
    }
}
