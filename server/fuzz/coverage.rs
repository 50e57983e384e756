//! Which functions of each interface a campaign has reached.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::attack::{Attack, Trial};
use super::wire::Side;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Coverage {
    pub compartment: String,
    /// The interface functions that an honest workload calls.
    pub reached: BTreeSet<String>,
    /// The functions that were called only after an alteration.
    pub opened: BTreeSet<String>,
    /// The functions that the program could call, and never did.
    pub unreached: BTreeSet<String>,
    /// What was called over the interface through a pointer, in either direction.
    pub callbacks: BTreeSet<String>,
    /// What cannot be attacked, with the reason.
    pub unhooked: BTreeMap<String, &'static str>,
    /// The compartment's functions that the host calls by name, and that `interface` does not list.
    pub unlisted: BTreeSet<String>,
}

impl Coverage {
    /// Whether some run came to a crossing at which a value can be altered.
    pub fn was_attacked(&self) -> bool {
        !(self.reached.is_empty() && self.opened.is_empty() && self.callbacks.is_empty())
    }
}

/// For each compartment, the hooks that were reached, and whether by an honest run.
#[derive(Default)]
pub struct Tally(BTreeMap<String, FxHashMap<u64, bool>>);

impl Tally {
    pub fn count(&mut self, attack: &Attack, trial: &Trial) {
        let hooks = self.0.entry(attack.compartment.clone()).or_default();
        for visit in &trial.trace.visits {
            *hooks.entry(visit.site.hook).or_default() |= trial.alterations.is_empty();
        }
    }

    pub fn coverage(&self, attacks: &[Arc<Attack>]) -> Vec<Coverage> {
        let of = |(compartment, hooks): (&String, &FxHashMap<u64, bool>)| {
            let target = &attacks.iter().find(|attack| attack.compartment == *compartment)?.target;
            let mut coverage = Coverage {
                compartment: compartment.clone(),
                unreached: target.expected.clone(),
                unhooked: target.unhooked.clone(),
                unlisted: target.bypasses.clone(),
                ..Coverage::default()
            };
            let crossed =
                hooks.iter().filter_map(|(hook, is_honest)| Some((target.hooks.get(hook)?, *is_honest)));
            for (hook, is_honest) in
                crossed.filter(|(hook, _)| hook.side != Side::Guard && hook.signature.is_some())
            {
                coverage.unreached.remove(&hook.name);
                coverage.unlisted.remove(&hook.name);
                let list = match is_honest {
                    _ if !hook.is_listed => &mut coverage.callbacks,
                    true => &mut coverage.reached,
                    false => &mut coverage.opened,
                };
                list.insert(hook.name.clone());
            }
            Some(coverage)
        };
        self.0.iter().filter_map(of).collect()
    }
}
