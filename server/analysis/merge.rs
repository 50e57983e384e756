//! Gives findings their IDs, and makes one of those that share an ID.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::call_marks::call_mark;
use super::interface::Interface;
use crate::c::{ExprId, Function};
use crate::finding::{Cause, Confidence, Evidence, Finding, Role, Status};

/// A finding with its ID.
pub struct Keyed(Finding);

impl Keyed {
    /// Changes the finding, and keeps its ID.
    pub fn map(self, change: impl FnOnce(Finding) -> Finding) -> Self {
        Self(change(self.0))
    }
}

/// An ID holds no line and no local name, and a path only to tell namesakes apart. So it survives edits, moves and
/// the fix itself.
fn id(finding: &Finding, parts: &[&str]) -> String {
    let carrier = serde_json::to_string(&finding.carrier).unwrap_or_default();
    let cause = [
        finding.attacker.as_deref().unwrap_or_default(),
        finding.entry.as_deref().unwrap_or_default(),
        &carrier,
    ];
    // A guard on the pointer closes a crash at this use, and not a decoy.
    let kind = Vec::from_iter(finding.is_decoy().then_some("decoy"));
    let digest = Sha256::digest([&cause[..], parts, &kind].concat().join("\0"));
    digest[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn keyed(finding: Finding, parts: &[&str]) -> Keyed {
    Keyed(Finding { id: id(&finding, parts), ..finding })
}

/// `mark` tells the site from others in its function.
pub fn by_site(finding: Finding, mark: &str) -> Keyed {
    let function = finding.site.as_ref().map(|site| site.function.clone()).unwrap_or_default();
    keyed(finding, &[&function, mark])
}

/// For a static finding, whose site moves on when its first use is guarded.
pub fn by_crossing(
    finding: Finding,
    interface: &Interface,
    function: &Function,
    call: Option<ExprId>,
) -> Keyed {
    let mark = call_mark(interface, function, call);
    let leak = if finding.is_leak() { " leak" } else { "" };
    let id_for = |call: &str| id(&finding, &["static", &format!("{} {call}{leak}", function.name)]);
    let among_calls = mark.among_calls.as_deref().unwrap_or("0");
    let own = match mark.has_namesake {
        true => id_for(&format!("{among_calls} in {}", function.source.name)),
        false => id_for(among_calls),
    };
    let mut former_ids = vec![id_for(&mark.position.to_string())];
    if mark.has_namesake {
        former_ids.push(among_namesakes(&finding, &former_ids[0]));
    }
    former_ids.retain(|it| *it != own);
    let causes = vec![Cause { id: own.clone(), key: id_for("0") }];
    Keyed(Finding { id: own, former_ids, causes, ..finding })
}

/// For the finding about all that a module can alter through one hook, wherever the host runs that.
pub fn by_hook(finding: Finding, hook: &str) -> Keyed {
    let id = id(&finding, &["hook", hook]);
    Keyed(Finding { causes: vec![Cause { id: id.clone(), key: id.clone() }], id, ..finding })
}

/// For a finding whose `shared` ID a finding in another file has too.
fn among_namesakes(finding: &Finding, shared: &str) -> String {
    let (file, function) = finding.site.as_ref().map(|site| (&site.file, site.function.as_str())).unzip();
    id(finding, &[function.unwrap_or_default(), &format!("{shared} {file:?}")])
}

pub fn by_stack(finding: Finding) -> Keyed {
    let names = finding.stack.iter().filter_map(|entry| entry.function.clone()).take(4);
    let parts: Vec<String> = names.chain(finding.error.clone()).chain([finding.status.to_string()]).collect();
    keyed(finding, &parts.iter().map(String::as_str).collect::<Vec<_>>())
}

/// In the order of their sites, with those that have none last.
pub fn merge(all: Vec<Keyed>) -> Vec<Finding> {
    let mut groups: BTreeMap<(String, Option<String>), Vec<Finding>> = BTreeMap::new();
    for Keyed(finding) in all {
        let file = finding.site.as_ref().map(|site| site.file.clone());
        groups.entry((finding.id.clone(), file)).or_default().push(finding);
    }
    let mut findings: Vec<Finding> = Vec::new();
    let mut previous = String::new();
    for ((id, _), group) in groups {
        let mut finding = combine(group);
        // Static functions of one name can stand in several files.
        if std::mem::replace(&mut previous, id) == finding.id {
            finding.id = among_namesakes(&finding, &previous);
            finding.causes.iter_mut().for_each(|it| it.id = finding.id.clone());
        }
        findings.push(finding);
    }
    fold_untraced(&mut findings);
    sort(&mut findings);
    findings
}

pub fn sort(findings: &mut [Finding]) {
    findings.sort_by_cached_key(|it| {
        (
            it.site.is_none(),
            it.site.as_ref().map(|site| (site.file.clone(), site.span)),
            it.status,
            it.id.clone(),
        )
    });
}

/// A crash that is known only by its crossing adds nothing to one of the same value that was traced to its use.
fn fold_untraced(findings: &mut Vec<Finding>) {
    let is_untraced = |it: &Finding| {
        it.site.as_ref().is_some_and(|site| site.role == Role::Presence)
            && it.site == it.boundary
            && it.evidence == Evidence::Fuzzer
    };
    let crossing = |it: &Finding| {
        let place = it.boundary.as_ref().map(|place| (place.file.clone(), place.span));
        (it.entry.clone(), it.carrier.clone(), place, it.is_decoy())
    };
    let untraced: Vec<Finding> = findings.extract_if(.., |it| is_untraced(it)).collect();
    let mut traced = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate().filter(|(_, it)| it.evidence == Evidence::Fuzzer) {
        traced.entry(crossing(finding)).or_insert(index);
    }
    for finding in untraced {
        let index = *traced.entry(crossing(&finding)).or_insert(findings.len());
        match findings.get_mut(index) {
            Some(traced) => traced.origins.extend(finding.origins),
            None => findings.push(finding),
        }
    }
}

fn combine(mut group: Vec<Finding>) -> Finding {
    let origins = group.iter().flat_map(|finding| finding.origins.clone()).collect();
    let span = |finding: &Finding| finding.site.as_ref().map(|site| site.span);
    group.sort_by_key(|finding| {
        (
            finding.status != Status::Open,
            finding.is_only_mapped(),
            finding.evidence,
            finding.evidence == Evidence::Fuzzer && finding.confidence < Confidence::High,
            span(finding),
            std::cmp::Reverse(finding.confidence),
        )
    });
    let mut all = group.into_iter();
    let mut first = Finding { origins, ..all.next().unwrap_or_default() };
    for other in all {
        first.capabilities.extend(other.capabilities);
        first.variables.extend(other.variables);
        first.is_forged_stream |= other.is_forged_stream;
        first.gap = first
            .gap
            .or(other.gap.filter(|_| first.evidence == Evidence::Fuzzer && first.status != Status::Open));
        let is_new = |site: &_| first.site.iter().chain(&first.uses).all(|known| known != site);
        if let Some(site) = other.site.filter(|site| other.status == first.status && is_new(site)) {
            first.uses.push(site);
        }
    }
    first.capabilities.sort();
    first.capabilities.dedup();
    first
}
