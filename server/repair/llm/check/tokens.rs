//! Checks on a function's tokens as they are written, before any macro is expanded.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::Revision;
use crate::c::{Function, TokenKind, library};
use crate::checks;
use crate::finding::Objection;
use crate::repair::expr;
use crate::repair::llm::clip;

/// What a guard may print its message with, besides the calls that the function has.
const REPORTING: [&str; 3] = ["fputs", "fprintf", library::STOP];
/// What any guard may write before a parenthesis.
const HARMLESS: [&str; 10] =
    ["if", "else", "for", "while", "return", "sizeof", "offsetof", "_", "MIN", "MAX"];

type Token<'a> = (TokenKind, &'a [u8]);

pub fn check(revision: &Revision) -> Result<(), Objection> {
    let Revision { case, old, new, .. } = revision;
    let (before, after) = (tokens(old), tokens(new));
    let directives = |all: &[Token]| {
        all.iter().filter(|it| it.0 == TokenKind::Directive).map(|it| it.1.to_vec()).collect::<Vec<_>>()
    };
    if directives(&before) != directives(&after) {
        return Err(Objection::new(
            "unrelated",
            "The patch adds, removes or changes a preprocessor directive.",
        ));
    }
    // A suppression would silence findings, and a trigraph can hide a line from a compiler.
    let count = |it: &Function, marker: &str| {
        let text = it.source.text()[it.span.range()].iter().filter(|byte| !b" \t".contains(byte));
        text.map(u8::to_ascii_lowercase).collect::<Vec<_>>().find_iter(marker).count()
    };
    if ["civguard:ignore", "??/"].iter().any(|marker| count(new, marker) > count(old, marker)) {
        return Err(Objection::new("unrelated", "The patch adds a suppression or a trigraph."));
    }

    let kept: BTreeSet<_> = after.iter().map(|it| it.1).collect();
    let mut rest = after.iter();
    // What did not parse cannot be compared, so nothing of such a function may be rewritten.
    let mut is_lost = |it: &&Token| match old.has_errors {
        true => !rest.any(|other| other.1 == it.1),
        false => it.0 != TokenKind::Punct && !kept.contains(it.1),
    };
    if let Some((_, lost)) = before.iter().find(|it| is_lost(it)) {
        let advice = if old.has_errors { "In this function, only insert." } else { "Keep every statement." };
        let reason =
            format!("The patch removes `{}` from `{}`. {advice}", clip(&lost.to_str_lossy(), 80), old.name);
        return Err(Objection::new("behaviour", reason));
    }

    let known = called(&before);
    let on_failure = expr::names_in(case.policy.fix.on_failure.as_deref().unwrap_or_default().as_bytes());
    for name in called(&after).difference(&known) {
        if !(case.is_checker(name)
            || HARMLESS.contains(&name.as_str())
            || checks::built_in(name).is_some_and(|it| it.is_pure())
            || case.owner().as_ref() == Some(name)
            || (name == "free" && kept.contains(library::COPY.as_bytes()))
            || REPORTING.contains(&name.as_str())
            || on_failure.contains(&name.into()))
        {
            return Err(Objection::new(
                "unrelated",
                format!(
                    "The patch calls `{}`, which is no oracle, and not how this function reports or cleans up after a failure.",
                    clip(name, 80)
                ),
            ));
        }
    }
    Ok(())
}

fn tokens(function: &Function) -> Vec<Token<'_>> {
    function.source.lexemes(function.span).map(|(lexeme, text)| (lexeme.kind, text)).collect()
}

/// The words that a parenthesis follows.
fn called(tokens: &[Token]) -> BTreeSet<String> {
    let calls = tokens.windows(2).filter(|pair| pair[0].0 == TokenKind::Word && pair[1].1 == b"(");
    calls.map(|pair| pair[0].1.to_str_lossy().into_owned()).collect()
}
