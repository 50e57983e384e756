//! Puts statements before or after another, with the braces and line breaks that this takes.

use super::declarations;
use crate::c::{Function, StmtId, StmtKind};
use crate::finding::Edit;
use crate::repair::style::{Braces, Lines, columns, indent_at, line_end, line_start, starts_line};
use crate::repair::{Scene, code, syntax};
use crate::text::Span;

/// Whether `stmt` is one of the statements between a pair of braces.
pub fn is_in_block(function: &Function, stmt: StmtId) -> bool {
    function[stmt].parent.is_some_and(|parent| syntax::is_braced(function, parent))
}

/// `inside` are edits to `stmt` itself.
pub fn before(scene: &Scene, stmt: StmtId, lines: &Lines, inside: Vec<Edit>) -> Vec<Edit> {
    let function = &*scene.function;
    if !is_in_block(function, stmt) {
        return embrace(scene, stmt, lines, &Vec::new(), inside);
    }
    if syntax::is_declaration(function, stmt) && !declarations::may_follow_statements(scene, stmt) {
        return declarations::split(scene, stmt, lines, inside);
    }
    [plainly_before(scene, stmt, lines)].into_iter().chain(inside).collect()
}

pub fn plainly_before(scene: &Scene, stmt: StmtId, lines: &Lines) -> Edit {
    let (function, style) = (&*scene.function, &scene.style);
    let (start, indent) = (function[stmt].span.start, indent_of(scene, stmt));
    let code = format!("{indent}{}{}", style.lay_out(lines, &indent), style.newline);
    if starts_line(&function.source, start) {
        return code::insert(line_start(&function.source, start_of_comment(scene, start)), &code);
    }
    code::replace(space_before(scene, start), &format!("{}{code}{indent}", style.newline))
}

/// Where the comment starts that stands right above the code at `offset`, or else `offset`.
pub fn start_of_comment(scene: &Scene, offset: u32) -> u32 {
    let source = &scene.function.source;
    let mut start = offset;
    let ends = scene.function.ast.stmts().map(|(_, it)| it.span.end).filter(|&end| end <= offset);
    let since = ends.max().unwrap_or(0);
    for comment in Vec::from_iter(source.comments(Span { start: since, end: offset })).into_iter().rev() {
        let gap = code::slice(source, Span { start: comment.end, end: start });
        let is_above = gap.trim_ascii().is_empty()
            && gap.matches('\n').count() <= 1
            && starts_line(source, comment.start)
            && columns(&indent_at(source, comment.start)).abs_diff(columns(&indent_at(source, offset))) <= 1;
        if !is_above {
            break;
        }
        start = comment.start;
    }
    start
}

pub fn after(scene: &Scene, stmt: StmtId, lines: &Lines) -> Vec<Edit> {
    let (function, style) = (&*scene.function, &scene.style);
    if !is_in_block(function, stmt) {
        return embrace(scene, stmt, &Vec::new(), lines, Vec::new());
    }
    let (end, indent) = (function[stmt].span.end, indent_of(scene, stmt));
    let gap = if syntax::is_declaration(function, stmt)
        && !declarations::is_late(function, stmt)
        && !lines[0].1.is_empty()
        && !lines[0].1.ends_with(';')
    {
        style.newline
    } else {
        ""
    };
    let first_indent = if lines[0].1.is_empty() { "" } else { &indent };
    let code = format!("{gap}{}{first_indent}{}", style.newline, style.lay_out(lines, &indent));
    vec![match end_of_line(scene, end) {
        Some(end) => code::insert(end, &code),
        None => code::replace(space_after(scene, end), &format!("{code}{}{indent}", style.newline)),
    }]
}

/// The end of the line, if nothing but comments lies between `offset` and there.
pub fn end_of_line(scene: &Scene, offset: u32) -> Option<u32> {
    let source = &scene.function.source;
    let rest = Span { start: offset, end: line_end(source, offset) };
    let text = code::slice(source, rest);
    let is_closed = text.rfind("/*") <= text.rfind("*/");
    (is_closed && source.lexemes(rest).next().is_none()).then_some(rest.end)
}

/// The indentation that `stmt` has, or would have on a line of its own.
pub fn indent_of(scene: &Scene, stmt: StmtId) -> String {
    let function = &*scene.function;
    let (source, start) = (&function.source, function[stmt].span.start);
    let line = indent_at(source, start);
    let first = line_start(source, start) + line.len() as u32;
    let siblings = function[stmt].parent.map(|it| function[it].kind.children()).unwrap_or_default();
    let leads_line = |&it: &StmtId| function[it].span.start == first && !syntax::is_label(function, it);
    scene.style.deeper(&line, usize::from(!siblings.iter().any(leads_line)))
}

fn space_before(scene: &Scene, offset: u32) -> Span {
    let before = &scene.function.source.text()[..offset as usize];
    Span::new(before.trim_ascii_end().len(), before.len())
}

fn space_after(scene: &Scene, offset: u32) -> Span {
    let rest = &scene.function.source.text()[offset as usize..];
    Span { start: offset, end: offset + (rest.len() - rest.trim_ascii_start().len()) as u32 }
}

/// Makes a block of `first`, `stmt` and `last`.
pub fn embrace(scene: &Scene, stmt: StmtId, first: &Lines, last: &Lines, inside: Vec<Edit>) -> Vec<Edit> {
    let (function, style) = (&*scene.function, &scene.style);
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
    let lead = if first.is_empty() {
        String::new()
    } else {
        format!("{}{newline}{inner}", style.lay_out(first, &inner))
    };
    let mut edits = Vec::new();
    match head {
        Some((head, _)) => {
            let brace =
                if style.braces == Braces::SameLine { " {".into() } else { format!("{newline}{braces}{{") };
            if starts_line(source, span.start) {
                let at = end_of_line(scene, head.span.end).filter(|_| style.braces != Braces::SameLine);
                edits.push(code::insert(at.unwrap_or(head.span.end), &brace));
                let indentation = Span { start: line_start(source, span.start), end: span.start };
                edits.push(code::replace(indentation, &format!("{inner}{lead}")));
            } else {
                edits.push(code::replace(
                    space_before(scene, span.start),
                    &format!("{brace}{newline}{inner}{lead}"),
                ));
            }
        }
        None => edits.push(code::insert(span.start, &format!("{{{newline}{inner}{lead}"))),
    }
    if !keeps_indent {
        edits.extend(indent_further(scene, span, &inside));
    }
    edits.extend(inside);
    let trail = if last.is_empty() {
        String::new()
    } else {
        format!("{newline}{inner}{}", style.lay_out(last, &inner))
    };
    let close = format!("{trail}{newline}{braces}}}");
    let is_followed = owner.is_some_and(|it| match function[it].kind {
        StmtKind::If { then, otherwise, .. } => then == stmt && otherwise.is_some(),
        ref kind => matches!(kind, StmtKind::DoWhile { .. }),
    });
    let space = space_after(scene, span.end);
    let is_next = source.text().get(space.end as usize).is_some_and(u8::is_ascii_alphabetic);
    edits.push(match end_of_line(scene, span.end) {
        _ if is_followed && is_next && style.cuddles_else => code::replace(space, &format!("{close} ")),
        Some(end) => code::insert(end, &close),
        None => code::replace(space, &format!("{close}{newline}{outer}")),
    });
    edits
}

/// Moves the lines of `span`, but for its first, one level to the right.
pub fn indent_further(scene: &Scene, span: Span, others: &[Edit]) -> Vec<Edit> {
    let source = &scene.function.source;
    let tokens = source
        .lexemes(span)
        .skip(1)
        .filter(|(it, text)| starts_line(source, it.span.start) && !text.starts_with(b"#"));
    let indents = tokens.map(|(it, _)| Span { start: line_start(source, it.span.start), end: it.span.start });
    let free = indents
        .filter(|indent| !others.iter().any(|it| it.span.contains(*indent) && it.span.start < indent.start));
    free.map(|indent| code::replace(indent, &scene.style.deeper(&code::slice(source, indent), 1))).collect()
}
