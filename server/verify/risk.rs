//! What a `narrowed` patch leaves, in words.

use std::collections::BTreeSet;

use crate::finding::{Access, Crash, Fault, Finding};
use crate::fuzz::Value;

const ONLY_MAPPED: &str =
    "Its check stops crashes only: the attacker can still name the victim's own memory or handles.";
const FORGED: &str =
    "The attacker can write to the stream, which no check makes safe for the victim's stdio.";

/// `residual` are the attacks that got through with memory that is mapped but wrong. A canary says the most.
pub fn of_crashes(residual: &[Crash]) -> Option<String> {
    let listed = |words: BTreeSet<&str>| (!words.is_empty()).then(|| Vec::from_iter(words).join(", "));
    let touched =
        residual.iter().filter(|it| it.hit_canary()).map(|crash| match (crash.fault, crash.access) {
            (Fault::BadFree, _) => "free its own block",
            (Fault::WildJump, _) => "call its own function",
            (_, Some(Access::Write)) => "overwrite its own memory",
            _ => "read its own memory",
        });
    let causes = residual.iter().filter_map(|it| it.injection.as_ref()?.plan.cause());
    let kinds = causes.map(|cause| match cause.value {
        Value::Freed | Value::Stale => "memory that has been given up",
        Value::Shifted | Value::Number(_) | Value::Add(_) | Value::Max => "the bytes past an object's end",
        _ => "another object",
    });
    let by_canary = listed(touched.collect())
        .map(|it| format!("A canary shows that the attacker can make the victim {it}."));
    by_canary.or_else(|| {
        Some(format!("It still crashes on memory that is mapped but wrong: {}.", listed(kinds.collect())?))
    })
}

/// What the source shows of a finding, whether or not an attack does. Only a layer can tell that a stream is forged.
pub fn of_source(finding: &Finding, is_refused_by_layer: bool) -> Option<String> {
    let forged = (finding.is_forged_stream && !is_refused_by_layer).then(|| FORGED.into());
    forged.or_else(|| finding.is_only_mapped().then(|| ONLY_MAPPED.into()))
}
