//! Tells which step of the journal guards a finding, since one guard can serve many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::journal::{State, key};
use super::overlap::Way;
use super::placement;
use super::run::Loop;
use crate::finding::{Finding, Status};
use crate::workspace::Snapshot;

/// What saves analysing an earlier state of the project again.
#[derive(Default)]
pub struct Credits {
    /// For a finding's key, the step after which the source first showed its guard.
    steps: BTreeMap<String, usize>,
    /// For a number of steps, the origins of the crashes that are open after so many.
    open: BTreeMap<usize, BTreeSet<String>>,
}

impl Credits {
    /// For when the journal is cut to so many steps, or has gained crashes.
    pub fn forget_from(&mut self, step: usize) {
        self.steps.retain(|_, own| *own < step);
        self.open.clear();
    }
}

fn open_crashes(snapshot: &Snapshot) -> BTreeSet<String> {
    let is_open = |it: &&Finding| {
        it.status == Status::Open && !it.is_only_mapped() && !placement::is_layered(snapshot, it)
    };
    snapshot.findings.iter().filter(is_open).flat_map(|it| it.origins.iter().cloned()).collect()
}

impl Loop<'_> {
    /// Makes `after` current. It has the journal's steps from `first` on, which the last one lacked.
    pub(super) fn advance(&mut self, first: usize, after: Arc<Snapshot>) {
        let (were_open, are_open) = (open_crashes(&self.current), open_crashes(&after));
        let new = &self.journal.steps[first..];
        let owners = BTreeMap::from_iter(self.subjects.iter().map(|it| (key(&it.finding), &it.finding)));
        let ways = Vec::from_iter(new.iter().map(|it| owners.get(&it.owner).map(|it| Way::of(it))));
        let step_for = |finding: &Finding| {
            let own = Way::of(finding);
            let near = (new.iter().position(|it| it.owner == *key(finding)))
                .or_else(|| ways.iter().position(|it| it.as_ref().is_some_and(|it| it.meets(&own))))
                .or_else(|| new.iter().position(|it| it.functions.iter().any(|it| own.passes(it))));
            first + near.unwrap_or(new.len() - 1)
        };
        for subject in &self.subjects {
            let finding = &subject.finding;
            let notes = self.journal.notes.entry(key(finding).clone()).or_default();
            let is_in = |open: &BTreeSet<String>| finding.origins.first().is_some_and(|it| open.contains(it));
            // For a crash, an attack has to show that the guard holds.
            if subject.is_reproduced() {
                if is_in(&were_open) && !is_in(&are_open) {
                    self.credits.steps.insert(key(finding).clone(), step_for(finding));
                }
            } else if finding.status.needs_guard()
                && !matches!(notes.state, State::Patched(_))
                && placement::is_improved(&after, finding)
            {
                notes.state = State::Patched(Some(step_for(finding)));
            }
        }
        self.credits.open.extend([(first, were_open), (self.journal.steps.len(), are_open)]);
        self.current = after;
    }

    /// The patch since which the source has shown a guard for `finding`. `None` if it did before any.
    pub(super) fn step_that_guards(&mut self, finding: &Finding) -> Option<usize> {
        if let Some(&step) = self.credits.steps.get(key(finding)) {
            return Some(step);
        }
        let count = self.journal.steps.len();
        let is_open =
            |&steps: &usize| match finding.origins.first() {
                Some(origin) if self.credits.open.contains_key(&steps) => {
                    self.credits.open[&steps].contains(origin)
                }
                Some(origin) => {
                    let open = open_crashes(&self.after(steps));
                    self.credits.open.entry(steps).or_insert(open).contains(origin)
                }
                None => self.after(steps).findings.iter().any(|it| {
                    it.is_later_state_of(finding) && it.status == Status::Open && !it.is_only_mapped()
                }),
            };
        Vec::from_iter(0..count).partition_point(is_open).checked_sub(1)
    }
}
