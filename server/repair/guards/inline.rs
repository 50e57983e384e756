//! A guard inside a condition, for a use that runs only sometimes or on every turn of a loop.
//!
//! ```c
//! while (node != NULL && is_pointer_mapped(node, sizeof *node) && node->key != key)
//! ```

use super::fetch::Local;
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::finding::{Edit, Refusal};
use crate::repair::position::Position;
use crate::repair::test::Test;
use crate::repair::{Scene, code, failure, syntax};

/// A test that the guard is joined to, and what a refused value makes of it.
pub struct Term {
    expr: ExprId,
    outcome: bool,
    /// The guard follows the test, which has to let the use run first.
    is_gate: bool,
}

/// The test that holds `value`, or that chooses the arm which holds it.
pub fn term(scene: &Scene, value: ExprId, test: &Test) -> Option<Term> {
    let function = &*scene.function;
    let mut inner = value;
    let (mut expr, is_gate, mut outcome) = loop {
        let Some(outer) = function[inner].parent else {
            syntax::condition(function, function[inner].stmt?).filter(|&it| it == inner)?;
            break (inner, false, false);
        };
        match function[outer].kind {
            ExprKind::Binary("&&" | "||", ..) => break (inner, false, false),
            ExprKind::Conditional { condition, then: Some(then), otherwise } if condition != inner => {
                // The other arm will run when its own condition does not hold.
                let other = if inner == then { otherwise } else { then };
                syntax::is_harmless(function, other).then_some(())?;
                break (condition, true, inner != then);
            }
            ExprKind::Conditional { condition, .. } if condition != inner => return None,
            _ => inner = outer,
        }
    };
    let operands = [test.value.as_str()].into_iter().chain(test.need.operands());
    let earlier: Vec<_> = syntax::parts(function, inner)
        .into_iter()
        .filter(|&it| it < value && !function[value].span.contains(function[it].span))
        .collect();
    if operands.into_iter().any(|code| earlier.iter().any(|&it| syntax::disturbs(function, it, code))) {
        return None;
    }
    if !is_gate {
        outcome = safe_outcome(scene, expr);
    }
    expr = Some(expr).filter(|&it| function[it].is_spelled)?;
    Some(Term { expr, outcome, is_gate })
}

/// The outcome of `term` that leads to the error path, or else past the work.
fn safe_outcome(scene: &Scene, term: ExprId) -> bool {
    let function = &*scene.function;
    let is_logical = |&it: &ExprId| {
        matches!(function[it].kind, ExprKind::Binary("&&" | "||", ..) | ExprKind::Unary("!", _))
    };
    let outer: Vec<_> = function.ancestors(term).skip(1).take_while(is_logical).collect();
    let is_negated =
        outer.iter().filter(|&&it| matches!(function[it].kind, ExprKind::Unary(..))).count() % 2 == 1;
    let top = outer.last().copied().unwrap_or(term);
    let gives_up = function[top].stmt.is_some_and(|stmt| match function[stmt].kind {
        StmtKind::If { condition, then, .. } if condition == top => {
            let skips = matches!(syntax::statements(function, then)[..], [only] if matches!(function[only].kind, StmtKind::Continue | StmtKind::Return(None)));
            skips || failure::is_failure(scene, stmt)
        }
        _ => false,
    });
    gives_up != is_negated
}

pub fn guard(
    scene: &Scene,
    position: &Position,
    term: &Term,
    mut test: Test,
    local: Option<Local>,
) -> Result<Vec<Edit>, Refusal> {
    let (function, style) = (&*scene.function, &scene.style);
    let mut edits =
        local.map(|it| it.within_test(scene, position.stmt, &mut test)).transpose()?.unwrap_or_default();
    let operator = if term.outcome { "||" } else { "&&" };
    let check = test.condition(scene, !term.outcome).within(style, operator);
    let span = function[term.expr].span;
    let outer = function[term.expr].parent.map(|it| &function[it].kind);
    let is_in_other = matches!(outer, Some(ExprKind::Binary(other, ..)) if *other != operator)
        && !is_parenthesized(function, term.expr);
    let binds_loosely = match function[term.expr].kind {
        ExprKind::Binary(own @ ("&&" | "||"), ..) => own != operator,
        ref kind => {
            matches!(kind, ExprKind::Assign { .. } | ExprKind::Conditional { .. } | ExprKind::Comma(..))
        }
    };
    let pair = |is_needed: bool| if is_needed { ("(", ")") } else { ("", "") };
    let ((open, close), (open_term, close_term)) = (pair(is_in_other), pair(binds_loosely));
    if term.is_gate {
        let added = style.join(&[close_term.into(), check], operator);
        edits.push(code::insert(span.start, open_term));
        edits.push(code::insert(span.end, &scene.fit(&added, span.end, position.stmt)));
    } else {
        let text = code::slice(&function.source, span);
        let first_line = text.lines().next().unwrap_or_default();
        let added = scene.fit(
            &format!("{open}{}", style.join(&[check, format!("{open_term}{first_line}")], operator)),
            span.start,
            position.stmt,
        );
        edits.push(code::insert(span.start, added.strip_suffix(first_line).unwrap_or(&added)));
        edits.push(code::insert(span.end, &format!("{close_term}{close}")));
    }
    Ok(edits)
}

fn is_parenthesized(function: &Function, expr: ExprId) -> bool {
    let (text, span) = (function.source.text(), function[expr].span);
    text[..span.start as usize].trim_ascii_end().ends_with(b"(")
        && text[span.end as usize..].trim_ascii_start().starts_with(b")")
}
