//! Makes one finding of a static one and the crashes that confirm it.

use rustc_hash::FxHashMap;

use crate::finding::{Finding, Place, Status};

/// `crashes`, with the uses of the static findings that they confirm, and then the other static findings.
pub fn merge(mut crashes: Vec<Finding>, statics: Vec<Finding>) -> Vec<Finding> {
    let mut by_entry: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    for (index, crash) in
        crashes.iter().enumerate().filter(|(_, it)| it.status != Status::Dismissed && !it.is_decoy())
    {
        by_entry.entry(crash.entry.clone().unwrap_or_default()).or_default().push(index);
    }
    let mut unconfirmed = Vec::new();
    for finding in statics {
        let namesakes = by_entry.get(finding.entry.as_deref().unwrap_or_default()).into_iter().flatten();
        let confirming: Vec<usize> =
            namesakes.copied().filter(|&it| confirms(&crashes[it], &finding)).collect();
        let Some(&first) = confirming.first() else {
            unconfirmed.push(finding);
            continue;
        };
        let is_new = |place: &&Place| {
            !confirming.iter().any(|&it| crashes[it].places().any(|own| is_same(own, place)))
        };
        let further: Vec<Place> = finding.places().filter(is_new).cloned().collect();
        if finding.check.is_some() {
            crashes[first].uses.extend(further);
        }
        confirming.iter().for_each(|&it| crashes[it].confirms.extend(finding.ids().map(String::from)));
    }
    crashes.extend(unconfirmed);
    crashes
}

fn is_same(a: &Place, b: &Place) -> bool {
    (&a.file, a.span) == (&b.file, b.span)
}

/// A guarded crash says nothing about the uses that are still open.
fn confirms(crash: &Finding, finding: &Finding) -> bool {
    let is_same_crossing = crash.boundary.as_ref().zip(finding.boundary.as_ref()).map(|(a, b)| is_same(a, b));
    let is_same_use = || crash.places().any(|own| finding.places().any(|it| is_same(own, it)));
    crash.attacker == finding.attacker
        && crash.status == Status::Open
        && !finding.is_leak()
        && match is_same_crossing {
            Some(true) => crash.carrier == finding.carrier || is_same_use(),
            Some(false) => false,
            None => is_same_use(),
        }
}
