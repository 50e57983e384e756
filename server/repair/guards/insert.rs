//! Puts statements before or after another, with the braces and line breaks that this takes.

use crate::c::{Function, StmtId, StmtKind};
use crate::finding::Edit;
use crate::repair::context::Context;
use crate::repair::edit::{self, Code, code};
use crate::repair::style::{Braces, Lines, columns, indent_at, line_end, line_start, starts_line};
use crate::repair::syntax;
use crate::text::Span;

/// Whether `stmt` is one of the statements between a pair of braces.
pub fn is_in_block(function: &Function, stmt: StmtId) -> bool {
    function[stmt].parent.is_some_and(|parent| syntax::is_braced(function, parent))
}

/// Whether a statement of the same block comes before the declaration `stmt`.
pub fn is_late(function: &Function, stmt: StmtId) -> bool {
    let Some(block) = function[stmt].parent.filter(|&it| syntax::is_braced(function, it)) else {
        return false;
    };
    let mut earlier = syntax::statements(function, block).into_iter().take_while(|&it| it != stmt);
    earlier.any(|it| {
        function[it].is_spelled
            && !matches!(
                function[it].kind,
                StmtKind::Declare(_) | StmtKind::Directive(_) | StmtKind::Label(_) | StmtKind::Case(_)
            )
    })
}

/// Puts `lines` before `stmt`, which is in a block, even if that makes a declaration follow a statement.
pub fn plainly_before(context: &Context, stmt: StmtId, lines: &Lines) -> Edit {
    let (function, style) = (&*context.function, &context.style);
    let (start, indent) = (function[stmt].span.start, indent_of(context, stmt));
    let code = code![indent, style.lay_out(lines, &indent), style.newline];
    if starts_line(&function.source, start) {
        return edit::insert(line_start(&function.source, start_of_comment(context, start)), &code);
    }
    edit::replace(space_before(context, start), &code![style.newline, code, indent])
}

/// Where the comment starts that stands right above the code at `offset`, or else `offset`.
pub fn start_of_comment(context: &Context, offset: u32) -> u32 {
    let source = &context.function.source;
    let mut start = offset;
    let ends = context.function.ast.stmts().map(|(_, it)| it.span.end).filter(|&end| end <= offset);
    let since = ends.max().unwrap_or(0);
    for comment in Vec::from_iter(source.comments(Span { start: since, end: offset })).into_iter().rev() {
        let gap = &source.text()[comment.end as usize..start as usize];
        let is_above = gap.trim_ascii().is_empty()
            && memchr::memchr_iter(b'\n', gap).count() <= 1
            && starts_line(source, comment.start)
            && columns(indent_at(source, comment.start)).abs_diff(columns(indent_at(source, offset))) <= 1;
        if !is_above {
            break;
        }
        start = comment.start;
    }
    start
}

pub fn after(context: &Context, stmt: StmtId, lines: &Lines) -> Vec<Edit> {
    let (function, style) = (&*context.function, &context.style);
    if !is_in_block(function, stmt) {
        return wrap_in_block(context, stmt, &Vec::new(), lines, Vec::new());
    }
    let (end, indent) = (function[stmt].span.end, indent_of(context, stmt));
    let gap = if syntax::is_declaration(function, stmt)
        && !is_late(function, stmt)
        && !lines[0].1.is_empty()
        && !lines[0].1.ends_with(b";")
    {
        style.newline
    } else {
        ""
    };
    let first_indent = if lines[0].1.is_empty() { "" } else { &indent };
    let code = code![gap, style.newline, first_indent, style.lay_out(lines, &indent)];
    vec![match end_of_line(context, end) {
        Some(end) => edit::insert(end, &code),
        None => edit::replace(space_after(context, end), &code![code, style.newline, indent]),
    }]
}

/// The end of the line, if nothing but comments lies between `offset` and there.
pub fn end_of_line(context: &Context, offset: u32) -> Option<u32> {
    let source = &context.function.source;
    let rest = Span { start: offset, end: line_end(source, offset) };
    let is_closed = source.comments(rest).all(|it| {
        let comment = &source.text()[it.range()];
        comment.starts_with(b"//") || comment[2..].ends_with(b"*/")
    });
    (is_closed && source.lexemes(rest).next().is_none()).then_some(rest.end)
}

/// The indentation that `stmt` has, or would have on a line of its own.
pub fn indent_of(context: &Context, stmt: StmtId) -> String {
    let function = &*context.function;
    let (source, start) = (&function.source, function[stmt].span.start);
    let line = indent_at(source, start);
    let first = line_start(source, start) + line.len() as u32;
    let siblings = function[stmt].parent.map(|it| function[it].kind.children()).unwrap_or_default();
    let leads_line = |&it: &StmtId| function[it].span.start == first && !syntax::is_label(function, it);
    context.style.deeper(&line, usize::from(!siblings.iter().any(leads_line)))
}

fn space_before(context: &Context, offset: u32) -> Span {
    let before = &context.function.source.text()[..offset as usize];
    Span::new(before.trim_ascii_end().len(), before.len())
}

fn space_after(context: &Context, offset: u32) -> Span {
    let rest = &context.function.source.text()[offset as usize..];
    Span { start: offset, end: offset + (rest.len() - rest.trim_ascii_start().len()) as u32 }
}

/// Makes a block of `first`, `stmt` and `last`.
pub fn wrap_in_block(
    context: &Context,
    stmt: StmtId,
    first: &Lines,
    last: &Lines,
    inside: Vec<Edit>,
) -> Vec<Edit> {
    let (function, style) = (&*context.function, &context.style);
    let (source, span, newline) = (&function.source, function[stmt].span, style.newline);
    let owner = function[stmt].parent.filter(|_| !is_in_block(function, stmt));
    let own = indent_at(source, span.start);
    // The `)`, `else` or `do` that the statement belongs to.
    let head =
        owner.and_then(|it| source.lexemes(Span { start: function[it].span.start, end: span.start }).last());
    let head = head.filter(|(_, text)| !text.starts_with(b"#") && !text.ends_with(b":"));
    let (outer, is_gnu) = match (owner, head) {
        (Some(_), Some((keyword, b"else"))) => {
            (indent_at(source, keyword.span.start), style.braces == Braces::Gnu)
        }
        (Some(owner), Some(_)) => {
            (indent_at(source, function[owner].span.start), style.braces == Braces::Gnu)
        }
        _ => (own.clone(), false),
    };
    let braces = style.deeper(&outer, is_gnu.into());
    let keeps_indent = head.is_some() && !is_gnu && starts_line(source, span.start);
    let inner = if keeps_indent { own.clone() } else { style.deeper(&braces, 1) };
    let lead =
        if first.is_empty() { Code::default() } else { code![style.lay_out(first, &inner), newline, inner] };
    let mut edits = Vec::new();
    match head {
        Some((head, _)) => {
            let brace =
                if style.braces == Braces::SameLine { " {".into() } else { format!("{newline}{braces}{{") };
            if starts_line(source, span.start) {
                let at = end_of_line(context, head.span.end).filter(|_| style.braces != Braces::SameLine);
                edits.push(edit::insert(at.unwrap_or(head.span.end), &brace));
                let indentation = Span { start: line_start(source, span.start), end: span.start };
                edits.push(edit::replace(indentation, &code![inner, lead]));
            } else {
                edits.push(edit::replace(
                    space_before(context, span.start),
                    &code![brace, newline, inner, lead],
                ));
            }
        }
        None => edits.push(edit::insert(span.start, &code!["{", newline, inner, lead])),
    }
    if !keeps_indent {
        edits.extend(indent_further(context, span, &inside));
    }
    edits.extend(inside);
    let trail =
        if last.is_empty() { Code::default() } else { code![newline, inner, style.lay_out(last, &inner)] };
    let close = code![trail, newline, braces, "}"];
    let is_followed = owner.is_some_and(|it| match function[it].kind {
        StmtKind::If { then, otherwise, .. } => then == stmt && otherwise.is_some(),
        ref kind => matches!(kind, StmtKind::DoWhile { .. }),
    });
    let space = space_after(context, span.end);
    let is_next = source.text().get(space.end as usize).is_some_and(u8::is_ascii_alphabetic);
    edits.push(match end_of_line(context, span.end) {
        _ if is_followed && is_next && style.cuddles_else => edit::replace(space, &code![close, " "]),
        Some(end) => edit::insert(end, &close),
        None => edit::replace(space, &code![close, newline, outer]),
    });
    edits
}

/// Moves the lines of `span`, but for its first, one level to the right.
pub fn indent_further(context: &Context, span: Span, others: &[Edit]) -> Vec<Edit> {
    let source = &context.function.source;
    let tokens = source
        .lexemes(span)
        .skip(1)
        .filter(|(it, text)| starts_line(source, it.span.start) && !text.starts_with(b"#"));
    let indents = tokens.map(|(it, _)| Span { start: line_start(source, it.span.start), end: it.span.start });
    let free = indents
        .filter(|indent| !others.iter().any(|it| it.span.contains(*indent) && it.span.start < indent.start));
    free.map(|indent| edit::replace(indent, &context.style.deeper(&indent_at(source, indent.end), 1)))
        .collect()
}
