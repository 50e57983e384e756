//! Removes the guards of an earlier run where a boundary layer has taken their place.

use std::collections::BTreeSet;

use anyhow::Result;

use super::journal::Notes;
use super::layer::{LAYER, patch};
use super::run::Loop;
use crate::finding::{Patch, Status};
use crate::repair::layer::Leftover;
use crate::verify::Verifier;
use crate::workspace::Snapshot;

/// Each use that is left open, by its function and unit, and whether it can crash.
fn gaps(snapshot: &Snapshot) -> BTreeSet<(String, Option<String>, Option<String>, bool)> {
    let open = snapshot.findings.iter().filter(|it| it.status == Status::Open || it.is_only_mapped());
    let each = open.flat_map(|own| {
        let places = own.places().chain(own.static_gap.iter().map(|it| &it.0));
        places.map(|it| (it.function.clone(), it.unit.clone(), own.entry.clone(), !own.is_only_mapped()))
    });
    each.collect()
}

impl Loop<'_> {
    /// Tries all at once, and halves a set whose removal opens a gap. A run does this once.
    pub(super) fn drop_leftovers(&mut self, index: usize, verifier: &mut Verifier) -> Result<()> {
        let (current, tree) = (self.current.clone(), self.current.tree()?);
        let compartment = &tree.policy.compartments[index];
        let owner = format!("{LAYER} {} leftovers", compartment.name);
        if compartment.layer.is_none() || self.journal.notes.contains_key(&owner) {
            return Ok(());
        }
        self.journal.notes.insert(owner.clone(), Notes::default());
        let Ok(generator) = verifier.generator(&tree, compartment)? else { return Ok(()) };
        let (all, known) = (generator.leftovers(), gaps(&current));
        let title = format!("Remove the guards that the boundary layer for `{}` replaces", compartment.name);
        let mut without = |guards: &[&Leftover]| {
            let patch = Patch { title: title.clone(), ..patch(compartment, generator.without(guards)) };
            Some(self.trials.candidate(&current, &patch)).filter(|it| gaps(&it.snapshot).is_subset(&known))
        };
        let (all, mut dropped, mut best) = (Vec::from_iter(&all), Vec::new(), None);
        let mut pending = Vec::from_iter(Some(&all[..]).filter(|it| !it.is_empty()));
        while let Some(some) = pending.pop() {
            self.monitor.check()?;
            match without(&[&dropped[..], some].concat()) {
                Some(candidate) => {
                    dropped.extend(some);
                    best = Some(candidate);
                }
                None if some.len() > 1 => pending.extend([&some[some.len() / 2..], &some[..some.len() / 2]]),
                None => {}
            }
        }
        if let Some(candidate) = best
            && verifier.upset(&candidate.snapshot.tree()?, self.journal.tests_layers, &[])?.is_none()
        {
            self.accept(owner, LAYER.into(), candidate);
        }
        self.journal.save()
    }
}
