//! Finds in the source a guard whose cost grows faster than the data. The shim finds those that span functions.

use super::Tree;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, UseKind};
use crate::checks::{Contracts, Requirement, Shape};
use crate::finding::Finding;

/// What is wrong with such a guard.
pub const FAULT: &str =
    "check the same bytes again at each step through them, so its cost grows faster than the data";

/// The file and line of a check, in one of the finding's functions, that reads a whole string or vector on each turn
/// of the loop that walks it.
pub fn rescan(tree: &Tree, finding: &Finding) -> Option<String> {
    let contracts = Contracts::new(&tree.program, &tree.policy);
    finding.places().chain(&finding.boundary).find_map(|place| {
        let source = tree.program.source(&place.file)?;
        let function = tree.program.function_at(source, place.span.start)?;
        let scans = |&call: &ExprId| {
            let proved = contracts.stated(&function, call).map(|it| it.proves()).unwrap_or_default();
            proved.iter().any(|it| {
                matches!(
                    it,
                    Requirement::Memory {
                        shape: Shape::String | Shape::Vector | Shape::Strings | Shape::WritableStrings,
                        ..
                    }
                )
            })
        };
        let call = function.calls().filter(scans).find(|&it| is_in_own_walk(&function, it))?;
        Some(format!("{}:{}", place.file, source.lines().line(function[call].span.start)))
    })
}

fn is_in_own_walk(function: &Function, call: ExprId) -> bool {
    let Some(&ExprKind::Local(checked)) =
        function.arguments(call).first().map(|&it| &function[function.uncast(it)].kind)
    else {
        return false;
    };
    let is_checked = |it: ExprId| matches!(function[it].kind, ExprKind::Local(own) if own == checked);
    let is_loop = |it: &StmtId| match function[*it].kind {
        StmtKind::DoWhile { condition, .. } => function.constant(condition) != Some(0),
        ref kind => matches!(kind, StmtKind::While { .. } | StmtKind::For { .. }),
    };
    let Some(span) = function.statements_around(call).find(is_loop).map(|it| function[it].span) else {
        return false;
    };
    let inside = || function.ast.exprs().filter(|(_, it)| span.contains(it.span));
    let is_replaced = span.contains(function[checked].span)
        || inside().any(
            |(_, it)| matches!(it.kind, ExprKind::Assign { operator: "=", target, .. } if is_checked(target)),
        );
    let is_stepped =
        inside().any(|(_, it)| matches!(it.kind, ExprKind::Step { target, .. } if is_checked(target)));
    let is_indexed = function.uses().iter().any(|it| {
        matches!(it.kind, UseKind::Index { .. })
            && span.contains(function[it.at].span)
            && matches!(function[it.at].kind, ExprKind::Index { base, .. } if is_checked(base))
    });
    !is_replaced && (is_stepped || is_indexed)
}
