//! What has been added to a file since a report can have been made of it: unsaved edits, and guards.

use std::time::{Duration, Instant};

use super::library::ORACLES;
use super::query::{self, Calls};
use super::source::Source;
use crate::text::Span;

/// Past this, the difference between two texts is approximated.
const DIFF_TIME: Duration = Duration::from_millis(200);

impl Source {
    /// The file as it is on disk, and the number that `line` has there.
    pub fn saved_line(&self, line: u32) -> (&Source, u32) {
        let Some(saved) = self.saved.as_ref().filter(|saved| saved.shared_text().is_some()) else {
            return (self, line);
        };
        let lines = self.saved_lines.get_or_init(|| saved_lines(saved, self));
        (saved, lines.get(line as usize - 1).copied().unwrap_or(line))
    }

    /// At least and at most how many of the lines before `line` belong to guards. Each may come with a variable.
    pub fn guard_lines_before(&self, line: u32) -> (u32, u32) {
        let guards = self.guards.get_or_init(|| guards(self));
        let before = &guards[..guards.partition_point(|(last, _)| *last < line)];
        let least: u32 = before.iter().map(|(_, lines)| lines).sum();
        (least, least + 2 * before.len().saturating_sub(1) as u32 + before.len().min(1) as u32)
    }
}

/// For each line of `edited`, its number in `saved`. A new line has the number of the next old one.
fn saved_lines(saved: &Source, edited: &Source) -> Vec<u32> {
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
fn guards(source: &Source) -> Vec<(u32, u32)> {
    let text = source.text();
    let spells =
        |span: Span, word: &str| memchr::memmem::find(&text[span.range()], word.as_bytes()).is_some();
    let spells_oracle = |span| ORACLES.into_iter().any(|oracle| spells(span, oracle));
    if !spells_oracle(source.whole()) {
        return Vec::new();
    }
    let directives = source.directives(source.whole()).map(|(it, _)| it.span);
    let includes = directives.filter(|&it| spells(it, "civguard"));
    let mut guards = Vec::from_iter(includes.map(|it| Span { end: it.start + 1, ..it }));
    for function in source.functions().map(|it| it.span).filter(|&it| spells_oracle(it)) {
        let mut oracles = Vec::from_iter(Calls::in_c(text, function).calls);
        oracles.retain(|&name| ORACLES.contains(&&*source.slice(name)));
        let is_guard = |(condition, _): &(Span, Span)| oracles.iter().any(|&it| condition.contains(it));
        guards.extend(query::conditionals(text, function).filter(is_guard).map(|(_, whole)| whole));
    }
    guards.sort_unstable();
    guards.dedup_by(|inner, outer| outer.contains(*inner));
    let line = |offset| source.lines().line(offset);
    guards.iter().map(|it| (line(it.end - 1), line(it.end - 1) + 1 - line(it.start))).collect()
}
