//! Puts a statement on every way out of a stretch of statements, to give back what was taken at its start.

use super::context::Context;
use super::guards::{declarations, insert};
use super::style::Lines;
use super::syntax;
use crate::c::{Function, StmtId, StmtKind};
use crate::finding::Edit;
use crate::text::Span;

/// The jumps that leave `stretch`, which are statements of one block. `None` if control can also jump into it.
pub fn exits(function: &Function, stretch: &[StmtId]) -> Option<Vec<StmtId>> {
    let span = function[*stretch.first()?].span.cover(function[*stretch.last()?].span);
    let is_inside = |it: StmtId| syntax::around(function, it).any(|it| stretch.contains(&it));
    let has_inner = |stmt: StmtId, is_switch_enough: bool| {
        let mut around = syntax::around(function, stmt).take_while(|&it| is_inside(it));
        around.any(|it| match function[it].kind {
            StmtKind::While { .. } | StmtKind::DoWhile { .. } | StmtKind::For { .. } => true,
            StmtKind::Switch { .. } => is_switch_enough,
            _ => false,
        })
    };
    let mut exits = Vec::new();
    for (stmt, own) in function.ast.stmts().filter(|(it, _)| is_inside(*it)) {
        let leaves = match own.kind {
            StmtKind::Label(_) | StmtKind::Directive(_) => return None,
            StmtKind::Case(_) if !has_inner(stmt, true) => return None,
            StmtKind::Return(_) | StmtKind::Goto(_) => true,
            StmtKind::Break => !has_inner(stmt, true),
            StmtKind::Continue => !has_inner(stmt, false),
            _ => false,
        };
        exits.extend(leaves.then_some(stmt));
    }
    let is_plain = !function.has_errors
        && syntax::open_conditionals(function, Span { end: span.start, ..function.span }).is_empty();
    (is_plain && exits.iter().all(|&it| function[it].is_spelled)).then_some(exits)
}

/// Runs `lines` before each of `exits`, and after the statement `last` if control can get there.
pub fn on_leaving(context: &Context, exits: &[StmtId], last: Option<StmtId>, lines: &Lines) -> Vec<Edit> {
    let before = exits.iter().flat_map(|&it| declarations::insert_before(context, it, lines, Vec::new()));
    let last = last.filter(|&it| !syntax::leaves(&context.function, it));
    before.chain(last.into_iter().flat_map(|it| insert::after(context, it, lines))).collect()
}
