//! What the source alone tells: whether a finding can be patched, and whether a patch guards it.

use std::path::Path;

use rustc_hash::FxHashSet;

use crate::analysis::layered;
use crate::finding::{Evidence, Finding, Patch, Place, Status};
use crate::paths::is_cpp;
use crate::workspace::Snapshot;

/// Why `finding` is not one to patch.
pub fn obstacle(finding: &Finding) -> Option<String> {
    let reason = finding.reason.as_deref().unwrap_or_default();
    match finding.status {
        Status::Open
            if finding.is_only_mapped() && finding.isolation.is_none() && finding.origins.is_empty() =>
        {
            Some("Its check stops crashes only, and one of ownership takes a boundary layer, or `isolation` in the policy.".into())
        }
        Status::Open if finding.site.as_ref().is_some_and(|it| is_cpp(&it.file)) => Some(
            "It is in C++, where no guard is written. Check the value there yourself, or give its bounds as a contract \
             in the boundary layer's header, such as `*count from 0 to 100`."
                .into(),
        ),
        _ if finding.lacks_flow() => Some(format!("It is not shown to be a CIV: {reason}")),
        Status::Open | Status::Unproved | Status::Contained if finding.site.is_some() => None,
        Status::Open => Some(format!("It has no site: {reason}")),
        Status::Guarded => Some("It is guarded already.".into()),
        Status::Closed => Some("It is closed already.".into()),
        status => Some(format!("It is {status}: {reason}")),
    }
}

/// Why the patch that turns `before` into `after` is refused. `unguarded` is the reason if the finding stays open.
pub fn objection(
    before: &Snapshot,
    after: &Snapshot,
    finding: &Finding,
    patch: &Patch,
    unguarded: &str,
) -> Option<String> {
    if let Some(file) = attackers_file(before, finding, patch) {
        return Some(format!("The guard would go in `{file}`, which is the attacker's code."));
    }
    match reopened(before, after) {
        Some(other) => Some(format!("The patch would open {} again.", other.id)),
        None => (!is_served(after, finding)).then(|| unguarded.into()),
    }
}

/// A finding that needs a guard in `after`, and needed none in `before`.
pub fn reopened<'a>(before: &'a Snapshot, after: &Snapshot) -> Option<&'a Finding> {
    let open = after.findings.iter().filter(|it| it.status.needs_guard() && !it.is_only_mapped());
    let open = FxHashSet::from_iter(open.map(|it| &it.id));
    before.findings.iter().find(|it| !it.status.needs_guard() && open.contains(&it.id))
}

/// Whether `after` shows a guard for the finding.
pub fn is_served(after: &Snapshot, finding: &Finding) -> bool {
    is_improved(after, finding) || has_left_function(after, finding)
}

/// On a platform, one register or field can lead to the handlers of many requests. Each gets a patch of its own, so it
/// is enough that the value of the site has no use left in that function.
fn has_left_function(snapshot: &Snapshot, finding: &Finding) -> bool {
    let compartment = snapshot.policy().and_then(|it| finding.compartment(it));
    let Some(site) = finding.site.as_ref().filter(|_| finding.evidence == Evidence::Static) else {
        return false;
    };
    let is_same = |it: &Place| (&it.file, &it.function, &it.unit) == (&site.file, &site.function, &site.unit);
    let is_named = |it: &Finding| {
        (it.entry == finding.entry && it.carrier == finding.carrier) || it.ids().any(|id| id == finding.id)
    };
    compartment.is_some_and(|it| it.0.is_on_platform())
        && now(snapshot, finding).is_some_and(|it| matches!(it.status, Status::Open | Status::Unproved))
        && !snapshot.findings.iter().filter(|it| is_named(it)).flat_map(Finding::places).any(is_same)
}

pub fn attackers_file<'a>(snapshot: &Snapshot, finding: &Finding, patch: &'a Patch) -> Option<&'a str> {
    let (policy, _) = snapshot.project.as_ref()?;
    let (attacker, victim) = (finding.attacker.as_ref()?, finding.victim.as_ref()?);
    // The vendored header is the victim's, wherever it lies.
    let holds_guard = |file: &&str| {
        Path::new(file).extension().is_some_and(|extension| extension == "c")
            || finding.site.iter().chain(&finding.boundary).any(|place| place.file == *file)
    };
    let files = patch.files.iter().map(|change| change.file.as_str());
    files.filter(holds_guard).find(|file| policy.is_attackers_source(file, attacker, victim))
}

/// Whether no use of the finding's value can crash. A static finding is then gone, or has only its gap of ownership left.
pub fn is_guarded(snapshot: &Snapshot, finding: &Finding) -> bool {
    match now(snapshot, finding) {
        Some(now) => {
            matches!(now.status, Status::Guarded | Status::Closed | Status::Narrowed)
                || now.is_only_mapped()
                || is_layered(snapshot, now)
        }
        None => finding.evidence == Evidence::Static,
    }
}

/// The same, and if `finding` had only its gap of ownership left, that is gone.
pub fn is_improved(snapshot: &Snapshot, finding: &Finding) -> bool {
    is_guarded(snapshot, finding)
        && !(finding.is_only_mapped() && now(snapshot, finding).is_some_and(Finding::is_only_mapped))
}

/// Whether the source shows a check for a crash's value, or no longer shows the crash. An attack has to say the rest.
pub fn seems_guarded(snapshot: &Snapshot, finding: &Finding) -> bool {
    let now = snapshot.findings.iter().find(|it| it.is_later_state_of(finding));
    now.is_none_or(|it| it.status != Status::Open || it.is_only_mapped() || is_layered(snapshot, it))
}

/// Whether a boundary layer checks the value of a crash, and static analysis sees no gap. The gates have to say the rest.
pub fn is_layered(snapshot: &Snapshot, finding: &Finding) -> bool {
    finding.evidence == Evidence::Fuzzer
        && finding.static_gap.is_none()
        && snapshot.policy().is_some_and(|it| layered::has_check(it, finding))
}

fn now<'a>(snapshot: &'a Snapshot, finding: &Finding) -> Option<&'a Finding> {
    let same = snapshot.findings.iter().find(|now| now.ids().any(|id| id == finding.id));
    // A patch that makes one call of two gives the crash another ID.
    let origin = finding.origins.first();
    same.or_else(|| snapshot.findings.iter().find(|now| origin.is_some_and(|it| now.origins.contains(it))))
}
