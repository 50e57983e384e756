//! The sentences that every format says about a finding.

use super::escape::printable;
use super::{count, join};
use crate::checks;
use crate::finding::{
    CANARY, Capability, Carrier, Check, Confidence, Evidence, Finding, Gap, Place, Role, Status, Usage,
};
use crate::policy::{HOST, Model};

/// One line of plain text, for a diagnostic.
pub fn headline(finding: &Finding) -> String {
    let reason = finding.reason.as_deref().unwrap_or("no reason is known");
    let kind = kind(finding);
    let unit = unit(finding);
    printable(&match (finding.status, &finding.site) {
        (Status::Dismissed, _) => format!("dismissed crash: {reason}"),
        (Status::Closed, _) => format!("{kind} in {unit} is closed"),
        (Status::Narrowed, _) => format!("{kind} in {unit} is narrowed. {}", reason.trim_end_matches('.')),
        (_, None) => format!("crash not placed: {reason}"),
        (Status::Suppressed, _) => format!("{kind} in {unit} is suppressed: {reason}"),
        _ if finding.lacks_flow() => reason.into(),
        (Status::Unproved, _) => format!("{kind} in {unit} is neither shown nor ruled out"),
        (Status::Guarded, _) => format!("{kind} in {unit} is guarded, and not yet verified"),
        (Status::Contained, _) => format!("{kind} in {unit} is contained, which is a mitigation and no fix"),
        (Status::Open, Some(_)) if finding.is_leak() => {
            let what = if finding.gap == Some(Gap::Padding) { "the padding" } else { "uninitialized memory" };
            let (attacker, entry) = (finding.attacker.as_deref(), finding.entry.as_deref());
            let (attacker, entry) = (side(attacker.unwrap_or(HOST)), entry.unwrap_or_default());
            format!("{kind}: {attacker} can read {what} in {unit} through `{entry}`")
        }
        (Status::Open, Some(site)) if finding.evidence == Evidence::Static && site.role == Role::Presence => {
            let (attacker, entry) = (finding.attacker.as_deref(), finding.entry.as_deref());
            let (attacker, entry) = (side(attacker.unwrap_or(HOST)), entry.unwrap_or_default());
            format!("{kind}: {attacker} controls every field of {unit} through `{entry}`")
        }
        (Status::Open, Some(_)) => {
            let verb = if finding.confidence == Confidence::Low { "may control" } else { "controls" };
            let source = match (&finding.attacker, &finding.entry) {
                (Some(attacker), Some(entry)) => {
                    format!("{} {verb} {unit} through `{entry}`", side(attacker))
                }
                (Some(attacker), None) => format!("{} {verb} {unit}", side(attacker)),
                (None, Some(entry)) => format!("{unit} comes through `{entry}`"),
                (None, None) => format!("{unit} is corrupt"),
            };
            let gap = finding.gap.map_or(String::new(), |it| format!("; {}", gap(it)));
            let choice = match finding.cwe.filter(|_| finding.is_decoy()) {
                Some(73) => ", and so which file is used",
                Some(918) => ", and so which host is reached",
                Some(_) => ", and so which code is run",
                None => "",
            };
            format!("{kind}: {source}{gap}{choice}")
        }
    })
}

/// What the code lacks.
fn gap(gap: Gap) -> &'static str {
    match gap {
        Gap::OnlyNull => "a test for NULL does not show that it is valid",
        Gap::Null => "its check lets NULL through",
        Gap::LowerBound => "its lower bound is missing",
        Gap::UpperBound => "its upper bound is missing",
        Gap::LooseBound => "its bounds admit a value that is out of range",
        Gap::Overflow => "the arithmetic in its check can overflow, so bound the value itself first",
        Gap::Format => "it is used as a format, so print it with `%s`",
        Gap::ShortCheck => "its check covers fewer bytes than are used",
        Gap::WrongCheck => "its check shows something other than what this use needs",
        Gap::IgnoredCheck => "it is used even when its check fails",
        Gap::Refetched => "it is fetched again after its check, so check and use one copy",
        Gap::OnlyMapped => "its check stops crashes only, and passes the victim's own memory and handles",
        Gap::Overrun => "its block is shorter than this use, so check the length",
        Gap::Crashed => "the program has crashed with its check in place",
        Gap::Uninitialized | Gap::Padding => "clear all of it with `memset` or `calloc` first",
    }
}

/// The class, the attack direction and the roles, in one sentence. `subject` names the site's function.
pub fn summary(finding: &Finding, subject: &str) -> String {
    let commit = finding.path.iter().find(|step| step.role == Role::Commit).map(|step| &step.function);
    let planted = match (commit, &finding.entry) {
        (Some(commit), Some(entry)) if commit != entry => {
            Some(format!("planted by `{commit}` through `{entry}`"))
        }
        (Some(commit), _) => Some(format!("planted by `{commit}`")),
        (None, Some(entry)) => Some(format!("planted through `{entry}`")),
        (None, None) => None,
    };
    let planted = planted.filter(|_| !finding.is_leak());
    let action = finding.site.as_ref().map(|site| format!("{subject} {}", site_action(finding, site)));
    join([Some(kind(finding)), direction(finding), planted, action].into_iter().flatten()) + "."
}

fn kind(finding: &Finding) -> String {
    if finding.lacks_flow() {
        return "crash".into();
    }
    let doubt = if finding.confidence == Confidence::Low { "possible " } else { "" };
    finding.class.map_or(format!("{doubt}CIV"), |class| format!("{doubt}{class} CIV"))
}

fn unit(finding: &Finding) -> String {
    finding
        .site
        .as_ref()
        .and_then(|site| site.unit.as_ref())
        .map_or("a value".into(), |unit| format!("`{unit}`"))
}

fn side(name: &str) -> &str {
    if name == HOST { "the host" } else { name }
}

/// "zlib (sandbox) → host"
pub fn direction(finding: &Finding) -> Option<String> {
    let (attacker, victim) = (finding.attacker.as_ref()?, finding.victim.as_ref()?);
    Some(match finding.model {
        None => format!("{attacker} → {victim}"),
        Some(model) if model == Model::Safebox || attacker == HOST => {
            format!("{attacker} → {victim} ({model})")
        }
        Some(model) => format!("{attacker} ({model}) → {victim}"),
    })
}

/// What the site's function does with the value, as a phrase that follows its name.
pub fn site_action(finding: &Finding, site: &Place) -> String {
    let how = match &finding.usage {
        Some(Usage::Pass { callee }) if site.role == Role::Forward => {
            return format!("FORWARDs it to `{callee}`");
        }
        Some(Usage::Pass { callee }) => format!(" in a call to `{callee}`"),
        Some(Usage::Read) => " by reading through it".into(),
        Some(Usage::Write) => " by writing through it".into(),
        Some(Usage::Index) => " as an index".into(),
        Some(Usage::LoopBound) => " as a loop's bound".into(),
        Some(Usage::Compute) => " in arithmetic".into(),
        Some(Usage::Return) => " as a result that has a promised limit".into(),
        Some(Usage::Call) => " by calling it".into(),
        None => String::new(),
    };
    match site.role {
        Role::Consume => format!("CONSUMEs it{how}"),
        Role::Forward => "FORWARDs it".into(),
        Role::Presence if site.unit.is_none() && finding.boundary.is_none() => {
            "crashes here, and the unit is not known".into()
        }
        Role::Presence => "has it in reach (PRESENCE)".into(),
        Role::Commit => "COMMITs it".into(),
    }
}

/// The hostile value, and how it crossed the interface.
pub fn value(finding: &Finding) -> Option<String> {
    let entry = finding.entry.as_ref().map_or("the call".into(), |entry| format!("`{entry}`"));
    let carrier = finding.carrier.as_ref().map(|carrier| match carrier {
        Carrier::Result => format!("returned by {entry}"),
        Carrier::Argument { argument } => format!("passed as argument {argument} of {entry}"),
        Carrier::OutParameter { argument } => format!("written through argument {argument} of {entry}"),
        Carrier::Field { record, field: Some(field) } => {
            format!("written to the field `{field}` of `{record}`")
        }
        Carrier::Field { record, field: None } => format!("written to a field of `{record}`"),
        Carrier::Memory => "written to shared memory".into(),
    });
    let carrier = carrier.filter(|_| !finding.is_leak());
    let parts = [finding.value.as_ref().map(|value| format!("`{value}`")), carrier];
    Some(join(parts.into_iter().flatten())).filter(|text| !text.is_empty())
}

/// What the attacker can do, and what that puts at stake.
pub fn impact(finding: &Finding) -> Option<String> {
    let has = |capability| finding.capabilities.contains(&capability);
    let mut capabilities = finding.capabilities.clone();
    capabilities.sort();
    capabilities.dedup();
    let abilities = capabilities.into_iter().filter_map(|capability| match capability {
        Capability::ArbitraryExecute => Some("arbitrary jump"),
        Capability::ArbitraryWrite => Some("arbitrary write"),
        Capability::ArbitraryFree => Some("arbitrary free"),
        Capability::ArbitraryRead => Some("arbitrary read"),
        Capability::Execute => (!has(Capability::ArbitraryExecute)).then_some("wild jump"),
        Capability::Write => (!has(Capability::ArbitraryWrite)).then_some("invalid write"),
        Capability::Read => (!has(Capability::ArbitraryRead)).then_some("invalid read"),
        Capability::Allocator => Some("allocator misuse"),
        Capability::Null => Some("NULL dereference"),
    });
    match (join(&finding.impact), join(abilities)) {
        (goals, abilities) if goals.is_empty() => Some(abilities).filter(|text| !text.is_empty()),
        (goals, abilities) if abilities.is_empty() => Some(goals),
        (goals, abilities) => Some(format!("{goals} ({abilities})")),
    }
}

/// What the attacker gains, in one sentence.
pub fn gain(finding: &Finding) -> Option<String> {
    let (attacker, victim) = (side(finding.attacker.as_ref()?), side(finding.victim.as_ref()?));
    if finding.is_leak() || finding.is_decoy() || matches!(finding.status, Status::Closed | Status::Dismissed)
    {
        return None;
    }
    // What a bad block makes the allocator write is a detail of that.
    let worst = finding.capabilities.iter().min_by_key(|&&it| (it != Capability::ArbitraryFree, it));
    let deed = match worst.copied().or_else(|| capability_of_use(finding))? {
        Capability::ArbitraryExecute => "call any of its own functions",
        Capability::ArbitraryWrite => "overwrite any of its own memory, such as its privileges",
        Capability::ArbitraryFree => "free any of its own blocks",
        Capability::ArbitraryRead => "read any of its own memory, such as its secrets",
        Capability::Execute => "jump to a wrong address",
        Capability::Write => "write outside the object that is meant",
        Capability::Allocator => "misuse its allocator",
        Capability::Read => "read outside the object that is meant",
        Capability::Null => "crash on a NULL",
    };
    Some(format!("{attacker} can make {victim} {deed}."))
}

/// What the use would let the attacker do, where no run has shown it.
fn capability_of_use(finding: &Finding) -> Option<Capability> {
    Some(match (finding.check?, finding.usage.as_ref()?) {
        (_, Usage::Call) => Capability::ArbitraryExecute,
        (Check::Domain | Check::Format, _) => return None,
        (_, Usage::Pass { callee }) if checks::built_in(callee).is_some_and(|it| it.frees()) => {
            Capability::ArbitraryFree
        }
        (Check::Writable, _) => Capability::ArbitraryWrite,
        (Check::Mapped | Check::String, _) => Capability::ArbitraryRead,
    })
}

/// What has to hold, and the oracle that tests it.
pub fn check(finding: &Finding) -> Option<String> {
    if finding.gap == Some(Gap::Overrun) && finding.status == Status::Open {
        return finding.reason.clone();
    }
    let Some(check) = finding.check else { return finding.gap.map(|it| gap(it).into()) };
    let gap = finding.gap.map_or(String::new(), |it| format!("; {}", gap(it)));
    if finding.is_only_mapped() && finding.isolation.is_none() {
        return Some(format!(
            "one of ownership, which takes a boundary layer, or `isolation` in the policy{gap}"
        ));
    } else if let Some(oracle) = check.of_ownership().filter(|_| finding.isolation.is_some()) {
        return Some(format!("`{oracle}` (it must point to the attacker's own memory){gap}"));
    }
    let condition = match check {
        Check::Mapped => "it must point to readable memory",
        Check::Writable => "it must point to writable memory",
        Check::String => "it must be readable up to its NUL",
        Check::Domain => "it must lie within its bounds",
        Check::Format => "it must be a valid handle",
    };
    Some(format!("`{check}` ({condition}){gap}"))
}

/// "3 crashes", or "static analysis".
pub fn basis(finding: &Finding) -> String {
    match finding.evidence {
        Evidence::Fuzzer if finding.is_decoy() || finding.error.as_deref() == Some(CANARY) => {
            count(finding.origins.len(), "run", "runs")
        }
        Evidence::Fuzzer => count(finding.origins.len(), "crash", "crashes"),
        Evidence::Static => "static analysis".into(),
    }
}

/// "3 crashes, SEGV, DC1, CWE-822"
pub fn evidence(finding: &Finding) -> String {
    let parts = [
        Some(basis(finding)),
        finding.error.clone(),
        finding.category.map(|category| category.to_string()),
        finding.cwe.map(|cwe| format!("CWE-{cwe}")),
    ];
    join(parts.into_iter().flatten())
}

/// The status of a finding that is not simply open.
pub fn status(finding: &Finding) -> Option<String> {
    let word = match finding.status {
        Status::Open if finding.site.is_some() => return None,
        Status::Open => "not placed".into(),
        Status::Guarded => {
            return Some("guarded: a fitting check is there, and has not been verified".into());
        }
        status => status.to_string(),
    };
    Some(finding.reason.as_ref().map_or(word.clone(), |reason| format!("{word}: {reason}")))
}

/// The labelled facts of a hover or an explanation.
pub fn facts(finding: &Finding) -> Vec<(&'static str, String)> {
    let check_label = if finding.status.needs_guard() { "Check needed" } else { "Check" };
    let confidence = format!("{}. {}", finding.confidence, finding.notes.join(" "));
    let facts = [
        ("Status", status(finding)),
        ("Hostile value", value(finding)),
        ("Gain", gain(finding)),
        ("Impact", impact(finding)),
        (check_label, check(finding)),
        ("Evidence", Some(evidence(finding))),
        ("Confidence", Some(confidence)),
    ];
    facts.into_iter().filter_map(|(label, text)| Some((label, printable(&text?)))).collect()
}
