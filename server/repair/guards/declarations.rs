//! Makes room for a guard among declarations, in code where no statement may come before one.

use super::insert::{self, is_late};
use crate::c::{ExprKind, Function, StmtId, StmtKind, Type, VarId};
use crate::finding::{Edit, FileChange};
use crate::repair::context::Context;
use crate::repair::edit::{self, Code, code};
use crate::repair::expr::Expr;
use crate::repair::style::{Lines, indent_at, line_start, starts_line};
use crate::repair::syntax;
use crate::text::Span;

/// How many of the file's other functions are looked at for a declaration after a statement.
const MOST_NEIGHBOURS: usize = 8;

/// Puts `lines` before any statement. `inside` are edits to `stmt` itself.
pub fn insert_before(context: &Context, stmt: StmtId, lines: &Lines, inside: Vec<Edit>) -> Vec<Edit> {
    let function = &*context.function;
    if !insert::is_in_block(function, stmt) {
        return insert::wrap_in_block(context, stmt, lines, &Vec::new(), inside);
    }
    if syntax::is_declaration(function, stmt) && !may_follow_statements(context, stmt) {
        return split(context, stmt, lines, inside);
    }
    [insert::plainly_before(context, stmt, lines)].into_iter().chain(inside).collect()
}

/// Whether the code already mixes declarations and statements, so that its compiler accepts that.
pub fn may_follow_statements(context: &Context, stmt: StmtId) -> bool {
    let mixes = |function: &Function| {
        let mut all = function.ast.stmts().filter(|(_, it)| it.is_spelled);
        !function.has_errors
            && all.any(|(id, _)| syntax::is_declaration(function, id) && is_late(function, id))
    };
    let source = &context.function.source;
    let mut others = source
        .functions()
        .take(MOST_NEIGHBOURS)
        .filter_map(|it| context.program.function_at(source, it.name_span.start));
    is_late(&context.function, stmt) || mixes(&context.function) || others.any(|it| mixes(&it))
}

/// The declarations that `stmt` starts a run of.
pub fn run(function: &Function, stmt: StmtId) -> Vec<StmtId> {
    let rest = syntax::following(function, stmt).into_iter();
    let rest =
        rest.take_while(|&it| matches!(function[it].kind, StmtKind::Declare(_) | StmtKind::Directive(_)));
    let mut run: Vec<_> = [stmt].into_iter().chain(rest).collect();
    while run.last().is_some_and(|&it| !syntax::is_declaration(function, it)) {
        run.pop();
    }
    run
}

/// Runs `lines` before the initializers of `stmt`, which become assignments after the last declaration.
fn split(context: &Context, stmt: StmtId, lines: &Lines, inside: Vec<Edit>) -> Vec<Edit> {
    try_split(context, stmt, lines, &inside).unwrap_or_else(|| nest(context, stmt, lines, inside))
}

fn try_split(context: &Context, stmt: StmtId, lines: &Lines, inside: &[Edit]) -> Option<Vec<Edit>> {
    let function = &*context.function;
    let run = run(function, stmt);
    let last = *run.last()?;
    let whole = function[stmt].span.cover(function[last].span);
    if function.source.lexemes(whole).any(|(_, text)| text.starts_with(b"#")) {
        return None;
    }
    let (mut lines, mut edits, mut moved) = (lines.clone(), Vec::new(), Vec::<VarId>::new());
    for declaration in run {
        let StmtKind::Declare(vars) = &function[declaration].kind else { return None };
        for &var in vars {
            let is_array = matches!(
                function.unit.resolve(&function[var].ty),
                Type::Array(_, crate::c::Length::Uncomputed)
            );
            if is_array && !moved.is_empty() {
                return None;
            }
            let Some(init) = function[var].init.filter(|_| !function[var].is_static) else { continue };
            let is_constant = |part: crate::c::ExprId| {
                matches!(
                    function[part].kind,
                    ExprKind::Constant(_)
                        | ExprKind::String(_)
                        | ExprKind::List(_)
                        | ExprKind::Cast(..)
                        | ExprKind::Unary(..)
                        | ExprKind::Binary(..)
                )
            };
            let is_edited = inside.iter().any(|it| function[init].span.contains(it.span));
            let depends = moved
                .iter()
                .any(|&it| syntax::mentions(function, function[init].span, &Expr::variable(function, it)));
            if syntax::parts(function, init).into_iter().all(is_constant)
                || (syntax::is_harmless(function, init) && !depends && !is_edited)
            {
                continue;
            }
            if matches!(function[var].ty, Type::Const(_))
                || matches!(function[init].kind, ExprKind::List(_))
                || !function[declaration].is_spelled
            {
                return None;
            }
            let (removed, value) = initializer(function, declaration, var)?;
            let own = inside.iter().filter(|it| value.contains(it.span)).map(|it| Edit {
                span: Span { start: it.span.start - value.start, end: it.span.end - value.start },
                text: it.text.clone(),
            });
            let before = Some(function.source.text()[value.range()].into());
            let value = FileChange { file: String::new(), before, edits: own.collect() }.after();
            lines.push((0, code![context.style.print(&Expr::variable(function, var)), " = ", value, ";"]));
            edits.push(edit::replace(removed, ""));
            moved.push(var);
        }
    }
    if lines[0].1.ends_with(b";") {
        lines.insert(0, (0, Code::default()));
    }
    edits.extend(insert::after(context, last, &lines));
    Some(edits)
}

/// The text from the end of a variable's declarator to the end of its initializer, and the initializer's.
fn initializer(function: &Function, declaration: StmtId, var: VarId) -> Option<(Span, Span)> {
    let rest = Span { start: function[var].span.start, end: function[declaration].span.end };
    let tokens: Vec<_> = function.source.lexemes(rest).collect();
    let equals = tokens.iter().position(|(_, text)| *text == b"=")?;
    let mut depth = 0;
    let value = tokens[equals + 1..].iter().take_while(|(_, text)| {
        depth +=
            i32::from(matches!(*text, b"(" | b"[" | b"{")) - i32::from(matches!(*text, b")" | b"]" | b"}"));
        depth > 0 || !matches!(*text, b"," | b";")
    });
    let value = value.map(|(it, _)| it.span).reduce(Span::cover)?;
    Some((Span { start: tokens[equals.checked_sub(1)?].0.span.end, end: value.end }, value))
}

/// Where an initializer cannot become an assignment, the rest of the block goes into a block of its own.
fn nest(context: &Context, stmt: StmtId, lines: &Lines, inside: Vec<Edit>) -> Vec<Edit> {
    let (function, style) = (&*context.function, &context.style);
    let (source, start, newline) = (&function.source, function[stmt].span.start, style.newline);
    let close = function[stmt].parent.map_or(function.span.end, |it| function[it].span.end) - 1;
    if !syntax::open_conditionals(
        function,
        Span { start: function[stmt].parent.map_or(start, |it| function[it].span.start), end: start },
    )
    .is_empty()
    {
        // The new block's braces would not be in the same conditional.
        return [insert::plainly_before(context, stmt, lines)].into_iter().chain(inside).collect();
    }
    let indent = insert::indent_of(context, stmt);
    let opening =
        code![style.lay_out(lines, &indent), newline, indent, "{", newline, style.deeper(&indent, 1)];
    let mut edits = vec![edit::insert(start, &opening)];
    edits.extend(insert::indent_further(context, Span { start, end: close }, &inside));
    edits.extend(inside);
    edits.push(match starts_line(source, close) {
        true => edit::insert(line_start(source, close), &format!("{indent}}}{newline}")),
        false => edit::insert(close, &format!("}}{newline}{}", indent_at(source, close))),
    });
    edits
}
