//! Makes one finding of a static one and the crashes that confirm it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::fold::{Spot, spot};
use crate::finding::{Carrier, Finding, Place, Status};

/// `crashes`, with the uses of the static findings that they confirm, and then the other static findings.
pub fn merge(mut crashes: Vec<Finding>, statics: Vec<Finding>) -> Vec<Finding> {
    // A crash confirms only a finding with which it shares a place.
    let mut by_place: FxHashMap<Spot, Vec<usize>> = FxHashMap::default();
    for (index, crash) in
        crashes.iter().enumerate().filter(|(_, it)| it.status != Status::Dismissed && !it.is_decoy())
    {
        spots(crash).for_each(|spot| by_place.entry(spot).or_default().push(index));
    }
    let mut unconfirmed = Vec::new();
    for finding in statics {
        let near: BTreeSet<usize> =
            spots(&finding).filter_map(|it| by_place.get(&it)).flatten().copied().collect();
        let confirming: Vec<usize> =
            near.into_iter().filter(|&it| confirms(&crashes[it], &finding)).collect();
        let Some(&first) = confirming.first() else {
            unconfirmed.push(finding);
            continue;
        };
        let is_new = |place: &&Place| {
            !confirming.iter().any(|&it| crashes[it].places().any(|own| is_same(own, place)))
        };
        let further: Vec<Place> = finding.places().filter(is_new).cloned().collect();
        if finding.check.is_some() {
            further.iter().for_each(|place| by_place.entry(spot(place)).or_default().push(first));
            crashes[first].uses.extend(further);
        }
        confirming.iter().for_each(|&it| crashes[it].absorb_ids(&finding));
    }
    crashes.extend(unconfirmed);
    crashes
}

/// Gives each of `crashes` the gap of the first of `statics` that is about its value, whether or not it reads as guarded.
pub fn mark_gaps(crashes: &mut [Finding], statics: &[Finding]) {
    let mut by_place: FxHashMap<Spot, Vec<&Finding>> = FxHashMap::default();
    for finding in statics.iter().filter(|_| !crashes.is_empty()) {
        spots(finding).for_each(|spot| by_place.entry(spot).or_default().push(finding));
    }
    for crash in crashes {
        let near = spots(crash).filter_map(|it| by_place.get(&it)).flatten();
        let (mapped, others): (Vec<&Finding>, Vec<_>) =
            near.filter(|it| is_same_value(crash, it)).partition(|it| it.is_only_mapped());
        crash.static_gap = others.first().and_then(|it| Some((it.site.clone()?, it.gap)));
        crash.gap = crash.gap.or(mapped.first().and_then(|it| it.gap));
    }
}

fn spots(finding: &Finding) -> impl Iterator<Item = Spot> {
    finding.places().chain(&finding.boundary).map(spot)
}

fn is_same(a: &Place, b: &Place) -> bool {
    (&a.file, a.span) == (&b.file, b.span)
}

/// A guarded crash says nothing about the uses that can still crash.
fn confirms(crash: &Finding, finding: &Finding) -> bool {
    (crash.status == Status::Open || finding.is_only_mapped()) && is_same_value(crash, finding)
}

fn is_same_value(crash: &Finding, finding: &Finding) -> bool {
    let is_same_crossing = crash.boundary.as_ref().zip(finding.boundary.as_ref()).map(|(a, b)| is_same(a, b));
    let is_same_use = || crash.places().any(|own| finding.places().any(|it| is_same(own, it)));
    // A macro can give a callback another name in the binary.
    let is_same_parameter =
        is_same_crossing == Some(true) && matches!(finding.carrier, Some(Carrier::Argument { .. }));
    crash.attacker == finding.attacker
        && (crash.entry == finding.entry || is_same_parameter)
        && !finding.is_leak()
        && match is_same_crossing {
            // The pointer is another value than the text that it leads to.
            Some(true) if finding.is_of_text && !crash.is_of_text => false,
            Some(true) => crash.carrier == finding.carrier || is_same_use(),
            Some(false) => false,
            None => is_same_use(),
        }
}
