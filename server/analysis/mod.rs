//! Source and evidence in, findings out. `docs/analysis.md` tells what a crash's placement promises.
//!
//! `locate`, `landmarks`, `drift` and `stack` lay the report over the source, and `suspect` reads its alterations.
//! `search` ranks the uses that can have crashed, by `rank` and by the `link` that a `trace` finds for each.
//! `weights` holds the numbers of that ranking. `site`, `classify`, `guard` and `description` describe the winner.
//! `taint` needs no crash, and `coverage` accounts for the crossings that it did not reach. `merge` gives findings
//! their IDs. `layered` and `modules` tell which crossings go through a boundary layer, and `trust` which values are hostile.
//! `change` tells an editor's `crash::interim` and `taint::interim` what an edit concerns.

mod attack;
mod cached;
mod call_marks;
mod change;
mod classify;
mod coverage;
mod crash;
mod exiting;
mod interface;
pub mod layered;
mod local_proof;
mod mentions;
mod merge;
pub mod modules;
mod site;
mod spellings;
mod steps;
mod taint;
mod trust;
mod use_shape;

use rayon::prelude::*;

pub use self::attack::Attack;
pub use self::coverage::coverage;
pub use self::crash::interim::findings as interim_crash_findings;
pub use self::crash::landmarks::set_landmarks;
use self::crash::{drift, injection, landmarks};
use self::interface::Interface;
pub use self::interface::spells_in;
pub use self::local_proof::local_proof;
pub use self::mentions::interface_mentions;
pub use self::taint::confirm::{mark_gaps, merge as confirm};
pub use self::taint::hooks::calls as hook_calls;
pub use self::taint::interim::findings as interim_findings;
pub use self::taint::needs::{Need, Reliance, needs};
pub use self::taint::{Extent, Part, Summaries, findings as static_findings};
pub use self::use_shape::use_shape;
use crate::c::Program;
use crate::finding::{Crash, Finding};
use crate::policy::Policy;

/// The findings behind `crashes`, merged, and in the order of their sites.
pub fn findings(program: &Program, policy: &Policy, crashes: &[Crash]) -> Vec<Finding> {
    findings_among(program, policy, crashes, &|_| true)
}

/// The findings behind those of the crashes that are wanted. The others still show how the source has drifted.
pub fn findings_among(
    program: &Program,
    policy: &Policy,
    crashes: &[Crash],
    is_wanted: &(dyn Fn(&Crash) -> bool + Sync),
) -> Vec<Finding> {
    let interfaces: Vec<Interface> =
        Attack::all(policy).map(|attack| Interface::new(program, policy, attack)).collect();
    let sightings = drift::Sightings::new(crashes);
    let explain = |crash| {
        let crash = &*landmarks::followed(program, crash);
        // The policy may have changed since a finding was stored.
        let is_known = interfaces.iter().any(|it| injection::is_possible(it.attack, crash));
        let possible =
            interfaces.iter().rev().filter(|it| !is_known || injection::is_possible(it.attack, crash));
        let explanations = possible.map(|interface| crash::analyze(policy, interface, crash, &sightings));
        explanations.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, finding)| finding)
    };
    merge::merge(crashes.par_iter().with_max_len(1).filter(|it| is_wanted(it)).filter_map(explain).collect())
}
