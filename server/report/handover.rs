//! What the person needs who takes over a finding that no patch has closed.

use super::escape::markdown;
use super::sentences;
use crate::finding::plan::Value;
use crate::finding::{Carrier, Category, Class, Finding, GateName, Outcome, Status, Usage};
use crate::{contain, repair};

/// `level` is the `#`s of its heading.
pub fn handover(outcome: &Outcome, level: &str) -> String {
    let finding = &outcome.finding;
    let mut out = format!("{level} `{}`: {}\n", finding.id, markdown(&sentences::headline(finding)));
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            let items = lines.iter().map(|line| format!("- {}\n", markdown(line)));
            out += &format!("\n**{title}**\n\n{}", items.collect::<String>());
        }
    };
    let steps = finding.path.iter().map(|step| {
        let place = step.place.as_ref().map(|it| format!(" ({}:{})", it.file, it.line)).unwrap_or_default();
        format!("{}: `{}` {}{place}", step.role, step.function, step.action)
    });
    let ends = [("It arrives", &finding.boundary), ("It crashes", &finding.site)]
        .into_iter()
        .filter(|_| finding.path.is_empty());
    let ends = ends.filter_map(|(what, it)| {
        it.as_ref().map(|it| format!("{what} in `{}` ({}:{})", it.function, it.file, it.line))
    });
    section(
        "The flow",
        steps.chain(ends).chain(finding.origins.iter().map(|it| format!("Evidence: `{it}`"))).collect(),
    );

    let mut tried: Vec<_> = outcome
        .tried
        .iter()
        .map(|it| {
            format!(
                "{}{}: {}",
                it.title,
                it.verdict.map(|it| format!(" ({it})")).unwrap_or_default(),
                it.failure
            )
        })
        .collect();
    if tried.is_empty() {
        tried.extend(outcome.reason.iter().map(|reason| format!("Nothing. {reason}")));
    }
    section("What was tried", tried);

    let attacks = outcome
        .gates
        .iter()
        .filter(|it| it.has_failed() && matches!(it.name, GateName::Replay | GateName::Variants));
    let original = finding
        .notes
        .iter()
        .filter(|note| ["It crashes when", "Nothing crashes"].iter().any(|it| note.starts_with(it)));
    let known = attacks.map(|gate| gate.detail.clone()).chain(original.cloned()).next();
    let reported = finding.value.as_ref().map(|value| format!("The reported value is `{value}`."));
    section(
        "The counter-example",
        vec![known.or(reported).unwrap_or("None is known; `civguard fuzz --id` looks for one.".into())],
    );
    section("A redesign that fits", vec![for_contents(outcome).unwrap_or_else(|| redesign(finding)).into()]);
    section("A mitigation meanwhile", Vec::from_iter(mitigation(finding)));
    out
}

/// The advice for a finding where what a good pointer points to is at fault.
fn for_contents(outcome: &Outcome) -> Option<&'static str> {
    let is_format = outcome.tried.iter().any(|it| it.failure == repair::UNSAFE_FORMAT);
    let survivors = outcome.tried.iter().rev().filter_map(|it| it.survivor);
    survivors.chain(is_format.then_some(Value::Format)).find_map(|value| match value {
        Value::Format => Some(
            "Take no format from the other side, since no check can make one safe. Let that side do the formatting \
             and pass the finished text, and print it with `\"%s\"`.",
        ),
        Value::Long => Some(
            "A valid string crashes it when it is long, so the user's own input may do the same. Mend the code at \
             the counter-example's line, or make a greatest length a part of the interface and give that to \
             `is_string_mapped`.",
        ),
        _ => None,
    })
}

fn mitigation(finding: &Finding) -> Option<String> {
    if finding.status == Status::Contained {
        return finding.reason.clone();
    }
    Some(format!(
        "`civguard contain --id {}` allows `{}` only the system calls, paths and network targets of honest runs. \
         It does not limit memory, so the finding stays open.",
        finding.id,
        contain::likely_region(finding)?.function
    ))
}

/// After the guidelines of Lefeuvre and others, "Assessing the Impact of Interface Vulnerabilities in
/// Compartmentalized Software" (NDSS 2023), section VI.
fn redesign(finding: &Finding) -> &'static str {
    let is_freed = matches!(&finding.usage, Some(Usage::Pass { callee }) if callee.ends_with("free") || callee.ends_with("realloc"));
    match (finding.category, finding.class, &finding.carrier) {
        _ if finding.is_leak() => {
            "Share no uninitialized data: zero the whole object, padding included, before it crosses."
        }
        _ if finding.is_decoy() => {
            "Let the trusted side name its files, commands and hosts. Have the other side choose among them by an \
             index, or hand over the data itself."
        }
        (Some(Category::Order), ..) => {
            "State the order in which the calls must come, and enforce it: let the trusted side keep track of what has \
             been set up, and refuse to go on when a call was left out or repeated."
        }
        (Some(Category::Lock), ..) => {
            "Share no lock. Pass copies or messages, so that the two sides need not wait for each other."
        }
        (Some(Category::DoubleFetch), ..) => {
            "Copy the object into trusted memory as it crosses, and check and use only the copy."
        }
        (_, Some(Class::Handle), _) => {
            "Let each side own its handles. Pass a path, an index into a table, or the data itself in place of a \
             stream, a descriptor or a pointer to private state."
        }
        _ if is_freed => {
            "Let each side free only what it has allocated. Copy the data over, and leave the block to its owner."
        }
        (_, Some(Class::Structured), _) | (_, _, Some(Carrier::Field { .. } | Carrier::Memory)) => {
            "Do not share the struct. Hand over a copy of the fields that the other side needs, or an opaque handle \
             with functions that can each check one operation."
        }
        (_, Some(Class::Pointer), _) => {
            "Let the trusted side allocate: it passes a buffer and its size, and the other side fills that in. No \
             pointer then has to be believed."
        }
        _ => {
            "Check first: make the value's range a part of the interface, and enforce it in one wrapper at the \
             crossing, before any other code sees the value."
        }
    }
}
