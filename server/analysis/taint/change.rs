//! What an edit has done to one file: where its places now are, and which variables it concerns.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use crate::c::{ExprKind, Function, Name, Source, TokenKind};
use crate::finding::Place;
use crate::text::Span;

/// The one stretch of a file that differs from before.
pub struct Change<'a> {
    before: Option<&'a Source>,
    source: &'a Source,
    old: Span,
    new: Span,
}

impl<'a> Change<'a> {
    pub fn new(before: Option<&'a Source>, source: &'a Source) -> Self {
        let (then, now) = (before.map_or(&[][..], Source::text), source.text());
        let start = then.iter().zip(now).take_while(|(a, b)| a == b).count();
        let end =
            then[start..].iter().rev().zip(now[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        Self {
            before,
            source,
            old: Span::new(start, then.len() - end),
            new: Span::new(start, now.len() - end),
        }
    }

    /// Whether the change lies in or next to `span` of the new text.
    pub fn touches(&self, span: Span) -> bool {
        span.start <= self.new.end && self.new.start <= span.end
    }

    /// Where `span` of the old text is in the new, if it is still there.
    pub fn moved(&self, span: Span) -> Option<Span> {
        if span.start < self.old.end {
            return Some(span).filter(|_| span.end <= self.old.start);
        }
        let moved = |offset: u32| offset - self.old.end + self.new.end;
        Some(Span { start: moved(span.start), end: moved(span.end) })
    }

    /// Moves `place` to where its text now is. Returns false if the edit has changed that text.
    pub fn carry(&self, place: &mut Place) -> bool {
        let Some(span) = self.moved(place.span) else { return false };
        let position = |offset| self.source.lines().position(self.source.text(), offset);
        (place.span, (place.line, place.column), (place.end_line, place.end_column)) =
            (span, position(span.start), position(span.end));
        true
    }

    /// The names in the changed lines, and in the statements and conditions of `function` around them. The empty
    /// name, which stands for calls through pointers, is always among them. `None` if the edit may have changed
    /// blocks, directives or comments, and so can concern any name.
    pub fn names(&self, function: &Function) -> Option<FxHashSet<Name>> {
        let mut names = FxHashSet::from_iter([Name::default()]);
        for (source, span) in [(self.before?, self.old), (self.source, self.new)] {
            let (text, lines) = (source.text(), source.lines());
            let start = lines.start(lines.line(span.start))?.min(span.start);
            let end = lines.start(lines.line(span.end) + 1).unwrap_or(source.whole().end);
            let whole_lines = Span { start, end };
            let is_near_slash = text
                [span.start.saturating_sub(1) as usize..text.len().min(span.end as usize + 1)]
                .contains(&b'/');
            if is_near_slash
                || text[span.range()].find_byteset(b"{}").is_some()
                || text[whole_lines.range()].contains(&b'#')
            {
                return None;
            }
            let words = source.lexemes(whole_lines).filter(|(it, _)| it.kind == TokenKind::Word);
            names.extend(words.map(|(_, word)| Name::of(word)));
        }
        let around =
            function.ast.exprs().filter(|(_, it)| it.stmt.is_some_and(|it| self.touches(function[it].span)));
        names.extend(around.filter_map(|(_, it)| match it.kind {
            ExprKind::Local(var) => Some(function[var].name),
            ExprKind::Global(name) => Some(name),
            _ => None,
        }));
        Some(names)
    }
}
