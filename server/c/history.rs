//! What has been added to a file since a report can have been made of it: unsaved edits, and guards.

use std::time::{Duration, Instant};

use super::lex::Kind;
use super::library::ORACLES;
use super::source::Source;
use super::token::nesting;

/// Past this, the difference between two texts is approximated.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// For each line of `edited`, its number in `saved`. A new line has the number of the next old one.
pub fn saved_lines(saved: &Source, edited: &Source) -> Vec<u32> {
    fn lines(source: &Source) -> Vec<&[u8]> {
        crate::text::without_bom(source.text()).split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect()
    }
    let (old, new) = (lines(saved), lines(edited));
    let deadline = Some(Instant::now() + DIFF_TIME);
    let operations = similar::capture_diff_slices_deadline(similar::Algorithm::Myers, &old, &new, deadline);
    let each = operations.iter().flat_map(|operation| {
        let (old, new) = (operation.old_range(), operation.new_range());
        (0..new.len()).map(move |index| (old.start + index.min(old.len().saturating_sub(1)) + 1) as u32)
    });
    each.collect()
}

/// For each guard, its last line and how many lines it takes. The oracles' `#include` counts as one.
pub fn guards(source: &Source) -> Vec<(u32, u32)> {
    let mut found = Vec::new();
    let mentions = |word: &str| memchr::memmem::find(source.text(), word.as_bytes()).is_some();
    if !ORACLES.into_iter().any(mentions) {
        return found;
    }
    let line = |offset| source.lines().line(offset);
    // The first line of the `if` that is being read, the depth of brackets inside it, and whether it calls an oracle.
    let mut open: Option<(u32, i32, bool)> = None;
    for (lexeme, text) in source.lexemes(source.whole()) {
        let text = std::str::from_utf8(text).unwrap_or_default();
        match &mut open {
            _ if lexeme.kind == Kind::Directive && text.contains("civguard") => {
                found.push((line(lexeme.span.start), 1))
            }
            None | Some((_, _, false)) if text == "if" => open = Some((line(lexeme.span.start), 0, false)),
            Some((first, depth, is_guard)) => {
                *depth += nesting(text);
                *is_guard |= ORACLES.contains(&text);
                if *depth <= 0 && (matches!(text, ";" | "}") || !*is_guard) {
                    let last = line(lexeme.span.start);
                    found.extend(is_guard.then_some((last, last + 1 - *first)));
                    open = None;
                }
            }
            None => {}
        }
    }
    found
}
