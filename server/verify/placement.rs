//! Gate 2: the patch touches only trusted code, and nothing that the other gates rely on.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::facts::{self, Facts, Tally};
use super::{Subject, Tree};
use crate::finding::{FileChange, Finding, Gate, GateName};
use crate::paths::{self, base_name, folder_of};
use crate::{repair, runner};

const NAME: GateName = GateName::Placement;

/// What turns a sanitizer or a warning off, or lets code tell that it is being verified.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"no_sanitize|no_address_safety|disable_sanitizer|__(a|l|m|t|ub)san_|__sanitizer_|__SANITIZE_|address_sanitizer|SAN_OPTIONS|CIVGUARD_UNSANITIZED";
    Regex::new(&format!(r#"\w*({words})\w*|diagnostic\s+ignored|"CIVGUARD_\w+""#))
        .expect("it is a fixed pattern")
});

pub fn sanitizer_settings(tree: &Tree) -> Tally {
    let program = &tree.program;
    let sources = program.files().filter_map(|file| program.source(file)).chain(program.cpp().all());
    facts::tally(
        sources.filter(|it| !is_generated_layer(tree, &it.name) && SETTING.is_match(it.text())).flat_map(
            |source| {
                // The oracles, of whichever version, have to work unseen.
                let is_header = repair::has_oracles(source.text());
                let tokens = source.lexemes(source.whole()).map(|(_, text)| text);
                let tokens = tokens.filter(move |it| !(is_header && it.contains_str("CIVGUARD_UNSANITIZED")));
                let found = tokens.flat_map(|text| SETTING.find_iter(text));
                found.map(|it| (source.name.to_string(), String::from_utf8_lossy(it.as_bytes()).into_owned()))
            },
        ),
    )
}

/// `now` are the sanitizer settings of `after`.
pub fn gate(
    before: Option<&Tree>,
    facts: Option<&Facts>,
    subject: &Subject,
    (after, now): (&Tree, &Tally),
) -> Gate {
    let changed = before.map(|before| after.changed_since(before)).unwrap_or_default();
    for change in changed.iter().filter(|it| !is_vendoring(it) && !is_generated_layer(after, &it.file)) {
        if let Some(what) = forbidden(after, &subject.finding, &change.file) {
            return Gate::failed(NAME, format!("The patch changes `{}`, which is {what}.", change.file));
        }
    }
    let known = facts.map(|it| it.sanitizer_settings.clone()).or_else(|| Some(sanitizer_settings(before?)));
    let (is_known, known) = (known.is_some(), known.unwrap_or_default());
    let was_read = |file: &str| is_known && (!paths::is_cpp(file) || facts.is_none_or(|it| it.covers_cpp));
    match (facts::grown(&known, now).min_by_key(|it| !was_read(it.0)), before) {
        (Some((file, word)), _) if was_read(file) => Gate::failed(
            NAME,
            format!("`{file}` now has `{word}`, which hides faults from the verification and mends none."),
        ),
        (Some((file, word)), _) => {
            Gate::not_run(NAME, format!("It is not known whether `{word}` in `{file}` is new."))
        }
        (None, Some(_)) => {
            Gate::passed(NAME, "It changes only the victim's C code, and no sanitizer setting.")
        }
        (None, None) => Gate::passed(
            NAME,
            "The C code has no new sanitizer setting. There is no patch whose files could be listed.",
        ),
    }
}

/// Whether the change only brings in the oracles' header.
fn is_vendoring(change: &FileChange) -> bool {
    (change.file.ends_with(".h") && repair::is_header(&change.after()))
        || (change.before.is_none() && repair::is_owner_header(&change.file, &change.after()))
        || runner::lists::is_addition(change)
}

/// Whether the file is part of a layer that is just as civguard generates it from its contracts.
fn is_generated_layer(tree: &Tree, file: &str) -> bool {
    let mut layers = tree.policy.compartments.iter().filter_map(|it| it.layer.as_ref());
    layers.any(|it| it.files.iter().any(|own| own == file))
}

/// What the file is, if a patch must leave it alone.
fn forbidden(tree: &Tree, finding: &Finding, file: &str) -> Option<&'static str> {
    let (folder, name) = (folder_of(file), base_name(file));
    let is_own = finding.places().chain(&finding.boundary).any(|place| place.file == file);
    let is_test = tree.program.source(file).map_or_else(|| paths::is_test(file, || true), |it| it.is_test());
    let sides = finding.attacker.as_deref().zip(finding.victim.as_deref());
    let is_attackers =
        |file: &str| sides.is_some_and(|(own, other)| tree.policy.is_attackers_source(file, own, other));
    // A policy seldom lists headers, so one belongs to the C files beside it.
    let is_beside = |it: &&str| it.ends_with(".c") && folder_of(it) == folder;
    let beside: Vec<_> = tree.program.files().filter(is_beside).collect();
    let is_theirs = match name.ends_with(".h") && !beside.is_empty() {
        true => {
            let twin = format!("{}c", &file[..file.len() - 1]);
            !is_own
                && (beside.iter().all(|it| is_attackers(it))
                    || (beside.contains(&twin.as_str()) && is_attackers(&twin)))
        }
        false => is_attackers(file),
    };
    match () {
        () if name.ends_with(".toml") && name.contains("civguard") => Some("the policy"),
        () if paths::is_layer(file) => Some("generated"),
        () if file.starts_with(".civguard/") => Some("evidence"),
        () if tree.program.source(file).is_some_and(|it| repair::sign_of_generation(it).is_some()) => {
            Some("generated")
        }
        () if !is_own && is_test => Some("a test"),
        () if !name.ends_with(".c") && !name.ends_with(".h") && !paths::is_cpp(name) => {
            Some("no C source, and can steer the build or a workload")
        }
        () => is_theirs.then_some("the attacker's code"),
    }
}
