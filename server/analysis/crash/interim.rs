//! The findings of crashes to show while all crashes are placed again after an edit. Those that the edit may
//! concern are placed at once, and the others move along with their text.

use rustc_hash::FxHashSet;

use crate::analysis::change::Edits;
use crate::analysis::{findings_among, merge};
use crate::c::Program;
use crate::finding::{Crash, Finding, Place, Status};
use crate::policy::Policy;

/// In a function of more bytes than this, one crash takes longer to place than all else that an edit calls for.
const LONG_FUNCTION: usize = 10_000;

/// `stale` are the findings of `crashes` in the program as it was `before`. With `is_hasty`, the crashes that an edit
/// of a long function concerns are left out. Also returns whether no crash is left out.
pub fn findings(
    program: &Program,
    policy: &Policy,
    crashes: &[Crash],
    (before, stale): (&Program, &[Finding]),
    is_hasty: bool,
) -> (Vec<Finding>, bool) {
    let edits = Edits::new(program, before);
    let (mut moved, mut concerned) = (Vec::new(), FxHashSet::default());
    for finding in stale {
        match carried(finding, &edits) {
            Some(finding) => moved.push(finding),
            None => concerned.extend(finding.origins.iter().map(String::as_str)),
        }
    }
    let mut edited = edits.files.values().flat_map(|it| &it.functions);
    if concerned.is_empty() || (is_hasty && edited.any(|it| it.range().len() > LONG_FUNCTION)) {
        return (moved, concerned.is_empty());
    }
    let mut all = findings_among(program, policy, crashes, &|it| concerned.contains(it.origin.as_str()));
    for finding in moved {
        match all.iter_mut().find(|it| it.id == finding.id) {
            Some(same) => same.origins.extend(finding.origins),
            None => all.push(finding),
        }
    }
    merge::sort(&mut all);
    (all, true)
}

/// The finding with its places in the new text, or `None` if its crashes have to be placed again.
fn carried(finding: &Finding, edits: &Edits) -> Option<Finding> {
    // A guard can rest on any function or macro, and is never shown on the strength of an older text.
    let rests_on_guard = matches!(finding.status, Status::Guarded) || finding.is_only_mapped();
    let mut finding = Some(finding).filter(|_| !rests_on_guard)?.clone();
    let variables = std::mem::take(&mut finding.variables);
    let carry = |place: &mut Place| edits.carry(place) && !edits.concern(place, &variables);
    let mut own = finding.site.iter_mut().chain(&mut finding.uses).chain(&mut finding.boundary);
    if !own.all(carry) || !finding.path.iter_mut().flat_map(|it| &mut it.place).all(carry) {
        return None;
    }
    // A caller that the value never passes has no say in the finding.
    finding.stack.iter_mut().for_each(|it| _ = it.place.take_if(|place| !edits.carry(place)));
    Some(Finding { variables, ..finding })
}
