//! Static taint analysis: follows each value from its crossing to the uses that rely on it. `docs/static.md` has
//! the rules.
//!
//! For each attack direction, the steps are:
//!
//! 1. `crossing` finds the *arrivals*, which are the values that come over the interface. `tables`, `hooks`
//!    and `ambient` add to those.
//! 2. `follow` takes each arrival through the program to its *sinks*, the uses that require something of it. It
//!    joins the summaries that `walk` makes of single functions. Neither of them looks at tests. `aliases` and
//!    `dispatch` find the objects and callees that go by other names, and `limits` bounds the search.
//! 3. `sink` asks `checks::proof` whether the tests on the way give each sink what it requires.
//!    On a platform, `doubt` tells the gaps that are seen from those that only lack a proof.
//! 4. `report` makes findings of the sinks that stay open, and `fold` merges those that say the same.
//!    `handed` makes those of the structs that a module gets.
//!
//! `leak` looks the other way, for uninitialized memory that the victim hands over. In an editor, `interim` repeats
//! only as much of all this as an edit calls for. `needs` lists all sinks, from which contracts are inferred.

mod aliases;
mod ambient;
mod body;
mod callbacks;
pub mod confirm;
mod contents;
pub mod crossing;
mod dispatch;
mod doubt;
mod fact;
mod fold;
mod follow;
mod handed;
pub mod hooks;
mod indirect;
pub mod interim;
mod leak;
mod limits;
mod module;
pub mod needs;
mod pointers;
mod report;
mod room;
mod scope;
mod sink;
mod sparse;
mod tables;
mod variables;
mod walk;

use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::fact::Part;
pub use self::scope::Extent;
use self::scope::{Kept, Scope};
use super::attack::Attack;
use super::interface::Interface;
use super::merge;
use crate::c::{Name, Program, Source};
use crate::finding::{Finding, Role};
use crate::policy::Policy;
use crate::sync::lock;
use crate::text::Span;

/// The cache that one run of the analysis leaves for the next run with the same policy.
#[derive(Clone, Default)]
pub struct Summaries {
    attacks: Vec<Kept>,
    /// The crossings that the run analysed: each call of an interface function, or the name of an entry.
    pub crossings: Arc<[crossing::Crossing]>,
    /// For each boundary, the names that its values go by in its function.
    names: Arc<FxHashMap<(Name, Span), FxHashSet<Name>>>,
}

impl Summaries {
    /// Removes the cached functions of the files whose text differs in `program`, and returns them, so that the
    /// caller can choose where they are freed.
    pub fn take_edited(&mut self, program: &Program) -> impl Send + use<> {
        let is_current = |old: &Arc<Source>| program.source(&old.name).is_some_and(|it| Arc::ptr_eq(it, old));
        let mut edited = Vec::new();
        for kept in &self.attacks {
            kept.bodies.retain(|_, body| {
                let stays = is_current(&body.function.source);
                edited.extend((!stays).then(|| body.clone()));
                stays
            });
        }
        edited
    }
}

/// The findings that the source alone shows, in the order of their sites.
pub fn findings(
    program: &Program,
    policy: &Policy,
    summaries: &mut Summaries,
    extent: &Extent,
) -> Vec<Finding> {
    if extent.is_cancelled() {
        return Vec::new();
    }
    let mut earlier = std::mem::take(&mut summaries.attacks).into_iter();
    let (mut all, mut shared) = (Vec::new(), FxHashSet::default());
    let mut crossings = Vec::new();
    let names = Mutex::new(FxHashMap::<_, FxHashSet<_>>::default());
    for attack in Attack::all(policy) {
        let interface = Interface::new(program, policy, attack);
        let scope = Scope::new(policy, &interface, extent, earlier.next().unwrap_or_default());
        let entries = scope.entries();
        let border = crossing::border(&scope, &entries);
        let (mut arrivals, hooks) = (crossing::arrivals(&scope, &border), hooks::find(&scope, &entries));
        arrivals.extend(hooks.iter().flat_map(hooks::Hook::arrivals));
        all.extend(handed::findings(&scope, &hooks));
        crossings.extend(crossing::analysed(&scope, &border, &arrivals));
        let passed = arrivals.iter().filter(|arrival| arrival.facts[0].taint.is_shared);
        shared.extend(passed.map(|arrival| fold::spot(&arrival.boundary(Role::Presence))));
        // A few arrivals take most of the time, so none is to queue behind another.
        let spotted = arrivals.par_iter().with_max_len(1).map(|arrival| (arrival.spot(), arrival));
        let followed = spotted.filter(|(spot, arrival)| {
            !extent.spared.contains(spot)
                && (!extent.is_hasty || arrival.facts.len() <= limits::MOST_HASTY_FACTS)
        });
        let flows = followed.flat_map_iter(|(spot, arrival)| {
            let (reach, hits) = sink::open_uses(&scope, arrival);
            let own = reach.names_in(&arrival.function);
            lock(&names).entry(spot).or_default().extend(own);
            report::Reporter { scope: &scope, arrival, reach: &reach }.findings(&hits)
        });
        let leaks = border.par_iter().flat_map_iter(|function| leak::findings(&scope, function));
        all.par_extend(flows.chain(leaks));
        summaries.attacks.push(Kept {
            bodies: scope.bodies,
            entries: Some(entries),
            outside_headers: Some(scope.outside_headers),
        });
    }
    summaries.crossings = crossings.into();
    summaries.names = Arc::new(names.into_inner().unwrap_or_else(PoisonError::into_inner));
    fold::fold(policy, merge::merge(all), &shared)
}
