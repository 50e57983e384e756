//! Static analysis: follows each value from its crossing to the uses that rely on it. `docs/static.md` has the rules.
//!
//! `crossing` finds where values arrive. `walk` sums up what one function does with one `fact`, reading its
//! tests as a `proof`, and `follow` joins those summaries. `sink` judges each use, and `tell` and `fold` make the findings.

mod body;
pub mod confirm;
mod contents;
mod crossing;
mod fact;
mod fold;
mod follow;
mod leak;
mod proof;
mod scope;
mod sink;
mod tell;
mod walk;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use self::scope::{Bodies, Scope};
use super::attack::Attack;
use super::interface::Interface;
use super::merge;
use crate::c::Program;
use crate::finding::{Finding, Role};
use crate::policy::Policy;

/// What one run leaves for the next with the same policy: the summaries of each attack.
#[derive(Clone, Default)]
pub struct Summaries(Vec<Bodies>);

/// The findings that the source alone shows, in the order of their sites.
pub fn findings(program: &Program, policy: &Policy, summaries: &mut Summaries) -> Vec<Finding> {
    let mut earlier = std::mem::take(&mut summaries.0).into_iter();
    let (mut all, mut shared) = (Vec::new(), FxHashSet::default());
    program.summed_up().par_bridge().for_each(|source| _ = source.words());
    for attack in Attack::all(policy) {
        let interface = Interface::new(program, attack);
        let scope = Scope::new(policy, &interface, earlier.next().unwrap_or_default());
        let border = crossing::border(&scope);
        let arrivals = crossing::arrivals(&scope, &border);
        let passed = arrivals.iter().filter(|arrival| arrival.fact.taint.is_shared);
        shared.extend(passed.map(|arrival| fold::spot(&arrival.boundary(Role::Presence))));
        all.par_extend(arrivals.par_iter().flat_map_iter(|arrival| {
            tell::Teller { scope: &scope, arrival, reach: &follow::follow(&scope, arrival) }.findings()
        }));
        all.par_extend(border.par_iter().flat_map_iter(|function| leak::findings(&scope, function)));
        summaries.0.push(scope.bodies);
    }
    fold::fold(merge::merge(all), &shared)
}
