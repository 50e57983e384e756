//! Makes one finding of those that would put the same warning on the same expression.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::finding::{Carrier, Finding, Place};
use crate::policy::{HOST, Policy};
use crate::text::Span;

/// The most further entries that a note names.
const MOST_NAMED: usize = 8;

/// A file, and an expression in it.
pub type Spot = (String, Span);

pub fn spot(place: &Place) -> Spot {
    (place.file.clone(), place.span)
}

/// `shared` are the boundaries at which the victim passes a pointer to a struct.
///
/// A finding joins another of the same entry and value that lists its site. In a safebox, the entry can be any,
/// and on a platform both. A field of a shared struct
/// also joins the finding of the crossing at which that struct came over, since it is only handed back.
pub fn fold(policy: &Policy, mut findings: Vec<Finding>, shared: &FxHashSet<Spot>) -> Vec<Finding> {
    let is_handed = |it: &Finding| {
        matches!(it.carrier, Some(Carrier::Field { field: Some(_), .. }))
            && it.boundary.as_ref().is_some_and(|boundary| shared.contains(&spot(boundary)))
    };
    let mut order: Vec<usize> = (0..findings.len()).collect();
    order.sort_by_cached_key(|&index| {
        let it = &findings[index];
        (is_handed(it), Reverse(it.uses.len()), it.boundary.as_ref().map(spot))
    });
    // The finding that lists each attacker, entry, value and place first.
    // A struct that came over is also listed with no entry.
    let mut owners: FxHashMap<_, usize> = FxHashMap::default();
    let mut is_kept = vec![true; findings.len()];
    let mut other_entries: FxHashMap<usize, BTreeSet<String>> = FxHashMap::default();
    for index in order {
        let finding = &findings[index];
        let Some(site) = finding.site.as_ref().filter(|_| !finding.is_leak()) else { continue };
        let key = |entry: &Option<String>, place: &Place| {
            let is_inward = finding.attacker.as_deref() == Some(HOST);
            let is_on_platform = finding.compartment(policy).is_some_and(|it| it.0.is_on_platform())
                && finding.check.is_some();
            let is_any =
                is_on_platform || (is_inward && matches!(finding.carrier, Some(Carrier::Argument { .. })));
            (
                (finding.attacker.clone(), finding.victim.clone().filter(|_| is_inward)),
                entry.clone().filter(|_| !is_inward && !is_on_platform),
                finding.carrier.clone().filter(|_| !is_any),
                (finding.is_only_mapped(), finding.is_of_text, finding.status),
                spot(place),
            )
        };
        let origin = || owners.get(&key(&None, site)).filter(|_| is_handed(finding));
        let owner = owners.get(&key(&finding.entry, site)).or_else(origin).copied().unwrap_or(index);
        let entries = [Some(&finding.entry), (!is_handed(finding)).then_some(&None)];
        for (entry, place) in
            entries.into_iter().flatten().flat_map(|it| finding.places().map(move |at| (it, at)))
        {
            owners.entry(key(entry, place)).or_insert(owner);
        }
        if owner != index {
            is_kept[index] = false;
            let absorbed = std::mem::take(&mut findings[index]);
            let other = absorbed
                .entry
                .clone()
                .filter(|it| findings[owner].entry.as_ref() != Some(it) && !is_handed(&absorbed));
            other_entries.entry(owner).or_default().extend(other);
            absorb(&mut findings[owner], absorbed);
        }
    }
    for (owner, entries) in other_entries.into_iter().filter(|it| !it.1.is_empty()) {
        let names = Vec::from_iter(entries.iter().take(MOST_NAMED).map(|it| format!("`{it}`"))).join(", ");
        let rest = if entries.len() > MOST_NAMED {
            format!(" and {} more", entries.len() - MOST_NAMED)
        } else {
            String::new()
        };
        findings[owner].notes.push(format!("Its uses are also reached through {names}{rest}."));
    }
    findings.into_iter().zip(is_kept).filter_map(|(finding, is_kept)| is_kept.then_some(finding)).collect()
}

fn absorb(owner: &mut Finding, other: Finding) {
    let known: FxHashSet<Spot> = owner.places().map(spot).collect();
    owner.absorb_ids(&other);
    owner.uses.extend(other.uses.into_iter().filter(|place| !known.contains(&spot(place))));
}
