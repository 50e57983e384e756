//! What edits have done to a program: where its places now are, and which functions and variables they concern.

use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::c::{ExprKind, Function, Name, Program, Source, Stmt, StmtKind, TokenKind};
use crate::finding::Place;
use crate::text::Span;

pub struct Edits<'a> {
    program: &'a Program,
    pub files: FxHashMap<&'a str, Edit<'a>>,
}

pub struct Edit<'a> {
    pub change: Change<'a>,
    /// The functions that the change lies in or next to.
    pub functions: Vec<Span>,
    /// The names that it concerns there. `None` stands for all.
    pub names: Option<FxHashSet<Name>>,
}

impl<'a> Edits<'a> {
    pub fn new(program: &'a Program, before: &'a Program) -> Self {
        let edit = |source: &'a Arc<Source>| {
            let change = Change::new(before.source(&source.name).map(|it| &**it), source);
            let functions =
                Vec::from_iter(source.functions().map(|it| it.span).filter(|&it| change.touches(it)));
            let names = match functions[..] {
                [only] => prepare(program, source, only).and_then(|it| change.names(&it)),
                _ => None,
            };
            (source.name.as_str(), Edit { change, functions, names })
        };
        Self { program, files: program.changed_since(before).map(edit).collect() }
    }

    /// Moves `place` to where its text now is. Returns false if that text has changed, or is gone.
    pub fn carry(&self, place: &mut Place) -> bool {
        self.program.source(&place.file).is_some()
            && self.files.get(place.file.as_str()).is_none_or(|it| it.change.carry(place))
    }

    /// The edit of the function that holds `place`, which has been carried.
    pub fn around(&self, place: &Place) -> Option<&Edit<'a>> {
        self.files.get(place.file.as_str()).filter(|it| it.functions.iter().any(|it| it.contains(place.span)))
    }

    /// Whether the function that holds `place` was edited where it names one of `variables`. None stands for all.
    pub fn concern(&self, place: &Place, variables: &[String]) -> bool {
        let is_named = |names: &FxHashSet<Name>| variables.iter().any(|it| names.contains(&Name::from(it)));
        self.around(place).is_some_and(|it| variables.is_empty() || it.names.as_ref().is_none_or(is_named))
    }
}

/// Parses the function at `span`, and builds in parallel the indexes that its analysis would build one by one.
fn prepare(program: &Program, source: &Arc<Source>, span: Span) -> Option<Arc<Function>> {
    let parse =
        || program.function_at(source, span.start).inspect(|it| _ = rayon::join(|| it.graph(), || it.uses()));
    rayon::join(parse, || (source.words(), source.lines())).0
}

/// The one stretch of a file that differs from before.
pub struct Change<'a> {
    before: Option<&'a Source>,
    source: &'a Source,
    old: Span,
    new: Span,
}

impl<'a> Change<'a> {
    fn new(before: Option<&'a Source>, source: &'a Source) -> Self {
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
    fn touches(&self, span: Span) -> bool {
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
    fn carry(&self, place: &mut Place) -> bool {
        let Some(span) = self.moved(place.span) else { return false };
        let position = |offset| self.source.lines().position(self.source.text(), offset);
        (place.span, (place.line, place.column), (place.end_line, place.end_column)) =
            (span, position(span.start), position(span.end));
        true
    }

    /// The names in the changed lines, and in the statements and conditions of `function` around them. The empty
    /// name, which stands for calls through pointers, is always among them. `None` if the edit may have changed
    /// blocks, directives or comments, and so can concern any name.
    fn names(&self, function: &Function) -> Option<FxHashSet<Name>> {
        let mut names = FxHashSet::from_iter([Name::default()]);
        let added = self.added_statements(function);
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
            let is_changed =
                |word: Span| added.is_none_or(|it| !span.range().is_empty() && it.contains(word));
            names.extend(words.filter(|(it, _)| is_changed(it.span)).map(|(_, word)| Name::of(word)));
        }
        let is_around = |stmt: Span| match added {
            Some(added) => stmt.start < added.end && added.start < stmt.end,
            None => self.touches(stmt),
        };
        let around =
            function.ast.exprs().filter(|(_, it)| it.stmt.is_some_and(|it| is_around(function[it].span)));
        names.extend(around.filter_map(|(_, it)| match it.kind {
            ExprKind::Local(var) => Some(function[var].name),
            ExprKind::Global(name) => Some(name),
            _ => None,
        }));
        Some(names)
    }

    /// If all that has changed is that a block has gained whole statements of expressions, their span. Such an edit
    /// leaves the statements beside it as they were.
    fn added_statements(&self, function: &Function) -> Option<Span> {
        let text = &self.source.text()[self.new.range()];
        let start = self.new.end as usize - text.trim_ascii_start().len();
        let added = Span::new(start, start + text.trim_ascii().len());
        let is_in_block =
            |it: &Stmt| it.parent.is_some_and(|it| matches!(function[it].kind, StmtKind::Block(_)));
        let inside = Vec::from_iter(function.ast.stmts().map(|it| it.1).filter(|it| added.contains(it.span)));
        let is_whole = inside.iter().any(|it| it.span.start == added.start)
            && inside.iter().any(|it| it.span.end == added.end)
            && inside
                .iter()
                .all(|it| it.is_spelled && matches!(it.kind, StmtKind::Expr(_)) && is_in_block(it));
        (is_whole && self.old.range().is_empty()).then_some(added)
    }
}
