//! Static analysis: follows each value from its crossing to the uses that rely on it. `docs/static.md` has the rules.
//!
//! `crossing` finds where values arrive. `walk` sums up where one function takes one `fact`, and `follow` joins
//! those summaries into a route. `sink` has each use on it proved, and `tell` and `fold` make findings of the rest.
//! In an editor, `interim` does only as much of that as a `change` calls for.

mod body;
mod callbacks;
mod change;
pub mod confirm;
mod contents;
pub mod crossing;
mod fact;
mod flood;
mod fold;
mod follow;
mod indirect;
pub mod interim;
mod leak;
mod pointers;
mod scope;
mod sink;
mod tell;
mod walk;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::scope::{Kept, Scope};
use super::attack::Attack;
use super::interface::Interface;
use super::merge;
use crate::c::{Name, Program, Source};
use crate::finding::{Finding, Role};
use crate::policy::Policy;
use crate::text::Span;

/// What one run leaves for the next with the same policy.
#[derive(Clone, Default)]
pub struct Summaries {
    attacks: Vec<Kept>,
    /// The crossings that the run analysed: each call of an interface function, or the name of an entry.
    pub crossings: Arc<[crossing::Crossing]>,
    /// For each boundary, the names that its values go by in its function.
    names: Arc<FxHashMap<(Name, Span), FxHashSet<Name>>>,
}

impl Summaries {
    /// Takes out the functions of files that `program` has another text of. Freeing them is the caller's.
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

/// How much is analysed. By default, all is.
#[derive(Default)]
pub struct Extent<'a> {
    /// The only stretches of files whose functions are read.
    pub focus: Option<&'a [(Name, Span)]>,
    /// The boundaries there whose values are not followed.
    pub spared: FxHashSet<(Name, Span)>,
    /// Once it is set, the findings are of no more use to anyone.
    pub is_cancelled: Option<&'a AtomicBool>,
}

impl Extent<'_> {
    fn holds(&self, file: Name, offset: u32) -> bool {
        let is_in = |(own, span): &(Name, Span)| *own == file && span.start <= offset && offset < span.end;
        self.focus.is_none_or(|focus| focus.iter().any(is_in))
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.is_some_and(|flag| flag.load(Ordering::Relaxed))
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
        let arrivals = crossing::arrivals(&scope, &border);
        crossings.extend(crossing::analysed(&scope, &border, &arrivals));
        let passed = arrivals.iter().filter(|arrival| arrival.facts[0].taint.is_shared);
        shared.extend(passed.map(|arrival| fold::spot(&arrival.boundary(Role::Presence))));
        let spotted = arrivals.par_iter().map(|arrival| (arrival.spot(), arrival));
        let followed = spotted.filter(|(spot, _)| !extent.spared.contains(spot));
        let flows = followed.flat_map_iter(|(spot, arrival)| {
            let (reach, hits) = sink::open_uses(&scope, arrival);
            let own = reach.names_in(&arrival.function);
            names.lock().unwrap_or_else(PoisonError::into_inner).entry(spot).or_default().extend(own);
            tell::Teller { scope: &scope, arrival, reach: &reach }.findings(&hits)
        });
        let leaks = border.par_iter().flat_map_iter(|function| leak::findings(&scope, function));
        all.par_extend(flows.chain(leaks));
        summaries.attacks.push(Kept { bodies: scope.bodies, entries: Some(entries) });
    }
    summaries.crossings = crossings.into();
    summaries.names = Arc::new(names.into_inner().unwrap_or_else(PoisonError::into_inner));
    fold::fold(merge::merge(all), &shared)
}
