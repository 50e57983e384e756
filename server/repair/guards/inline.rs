//! A guard inside a condition, for a use that runs only sometimes or on every turn of a loop.
//!
//! ```c
//! while (node && (is_pointer_mapped(node, sizeof *node) || civguard_fail("invalid node")) && node->key != key)
//! ```

use bstr::ByteSlice;

use super::fetch::Local;
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::edit::{self, code};
use crate::repair::expr::Expr;
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{failure, syntax};
use crate::text::Span;

/// A test that the guard is joined to, and what a refused value makes of it.
pub struct Term {
    expr: ExprId,
    outcome: bool,
    /// The guard follows the test, which has to let the use run first.
    is_precondition: bool,
    /// That outcome leads to a failure path of the function's, so the guard need not stop the program.
    is_failure: bool,
}

impl Term {
    /// The text that runs only after the guard.
    pub fn covered(&self, function: &Function, value: ExprId) -> Span {
        function[if self.is_precondition { value } else { self.expr }].span
    }
}

/// The test that holds `value`, or that chooses the arm which holds it.
pub fn term(context: &Context, value: ExprId, check: &ValueCheck) -> Option<Term> {
    let function = &*context.function;
    let mut inner = value;
    let (mut expr, is_precondition, mut outcome) = loop {
        let Some(outer) = function[inner].parent else {
            syntax::condition(function, function[inner].stmt?).filter(|&it| it == inner)?;
            break (inner, false, false);
        };
        match function[outer].kind {
            ExprKind::Binary("&&" | "||", ..) => break (inner, false, false),
            ExprKind::Conditional { condition, then: Some(then), .. } if condition != inner => {
                break (condition, true, inner != then);
            }
            ExprKind::Conditional { condition, .. } if condition != inner => return None,
            _ => inner = outer,
        }
    };
    let operands = [&check.value].into_iter().chain(check.operands());
    let earlier: Vec<_> = syntax::parts(function, inner)
        .into_iter()
        .filter(|&it| it < value && !function[value].span.contains(function[it].span))
        .collect();
    if operands.into_iter().any(|operand| earlier.iter().any(|&it| syntax::modifies(function, it, operand))) {
        return None;
    }
    let is_failure = !is_precondition && leads_to_failure(context, expr, &check.value);
    outcome |= is_failure;
    expr = Some(expr).filter(|&it| function[it].is_spelled)?;
    Some(Term { expr, outcome, is_precondition, is_failure })
}

/// Whether an `if` takes a failure path once `term` is true, and has done nothing else by then.
pub fn leads_to_failure(context: &Context, term: ExprId, value: &Expr) -> bool {
    let function = &*context.function;
    let Some(stmt) = function[term].stmt.filter(|_| context.policy.fix.on_failure.is_none()) else {
        return false;
    };
    function.ancestors(term).skip(1).all(|it| matches!(function[it].kind, ExprKind::Binary("||", ..)))
        && matches!(function[stmt].kind, StmtKind::If { condition, then, .. }
            if syntax::is_pure(function, condition) && !syntax::mentions(function, function[then].span, value))
        && failure::is_failure(context, stmt, value)
}

pub fn guard(
    context: &Context,
    position: &Position,
    term: &Term,
    mut check: ValueCheck,
    local: Option<Local>,
) -> Result<Vec<Edit>, Refusal> {
    let (function, style) = (&*context.function, &context.style);
    let mut edits = local
        .map(|it| it.within_condition(context, position.stmt, &mut check))
        .transpose()?
        .unwrap_or_default();
    let operator = if term.outcome { "||" } else { "&&" };
    let mut added = check.condition(context, !term.outcome);
    if !term.is_failure {
        added = added.binary(if term.outcome { "&&" } else { "||" }, failure::stop_operand(context, &check));
    }
    let added = added.print_beside(operator, style.spacing);
    let joint = style.spacing.logical(operator);
    let span = function[term.expr].span;
    let outer = function[term.expr].parent.map(|it| &function[it].kind);
    let is_in_other = matches!(outer, Some(ExprKind::Binary(other, ..)) if *other != operator)
        && !is_parenthesized(function, term.expr);
    let binds_loosely = Expr::of(function, term.expr).needs_parentheses_beside(operator);
    let pair = |is_needed: bool| if is_needed { ("(", ")") } else { ("", "") };
    let ((open, close), (open_term, close_term)) = (pair(is_in_other), pair(binds_loosely));
    if term.is_precondition {
        let added = code![close_term, joint, added];
        edits.push(edit::insert(span.start, open_term));
        edits.push(edit::insert(span.end, &context.fit(&added, span.end, position.stmt)));
    } else {
        // The term's first line counts towards the width, and stays where it is.
        let first_line = function.source.text()[span.range()].lines().next().unwrap_or_default();
        let added = context.fit(&code![open, added, joint, open_term, first_line], span.start, position.stmt);
        edits.push(edit::insert(span.start, &added[..added.len() - first_line.len()]));
        edits.push(edit::insert(span.end, &format!("{close_term}{close}")));
    }
    Ok(edits)
}

fn is_parenthesized(function: &Function, expr: ExprId) -> bool {
    let (text, span) = (function.source.text(), function[expr].span);
    text[..span.start as usize].trim_ascii_end().ends_with(b"(")
        && text[span.end as usize..].trim_ascii_start().starts_with(b")")
}
