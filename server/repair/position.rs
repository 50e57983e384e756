//! When an expression runs, relative to the start of the statement that holds it.

use super::syntax;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind};

pub struct Position {
    /// The innermost statement around the expression that code can be put before.
    pub stmt: StmtId,
    /// What decides whether the expression runs, from the inside out.
    pub preconditions: Vec<Precondition>,
    /// It is in a loop's condition or step, and so runs on every turn.
    pub is_repeated: bool,
    /// It runs only after the loop's body.
    pub is_step: bool,
}

/// Something that has to be so for an expression to run.
#[derive(Clone, Copy)]
pub enum Precondition {
    /// The condition has to have this outcome.
    Outcome(ExprId, bool),
    /// Statements of a macro, which no guard can go between, may keep it from running.
    Hidden,
}

impl Position {
    pub fn of(function: &Function, expr: ExprId) -> Option<Self> {
        let mut preconditions = Vec::new();
        let mut top = expr;
        for outer in function.ancestors(expr).skip(1) {
            match function[outer].kind {
                ExprKind::Binary(operator @ ("&&" | "||"), first, second) if second == top => {
                    preconditions.push(Precondition::Outcome(first, operator == "&&"));
                }
                ExprKind::Conditional { condition, then, .. } if condition != top => {
                    preconditions.push(Precondition::Outcome(condition, then == Some(top)));
                }
                ExprKind::Comma(first, second) if second == top && !syntax::is_pure(function, first) => {
                    preconditions.push(Precondition::Hidden);
                }
                _ => {}
            }
            top = outer;
        }
        let mut stmt = function[expr].stmt?;
        let is_repeated = syntax::loop_body(function, stmt).is_some();
        let is_step = is_repeated
            && match function[stmt].kind {
                StmtKind::For { step, .. } => step == Some(top),
                ref kind => matches!(kind, StmtKind::DoWhile { .. }),
            };
        let own = stmt;
        while !can_precede(function, stmt) {
            let outer = function[stmt].parent?;
            match function[outer].kind {
                StmtKind::If { condition, then, .. } => {
                    preconditions.push(Precondition::Outcome(condition, then == stmt))
                }
                StmtKind::For { init, .. } if init == Some(stmt) => {}
                StmtKind::DoWhile { .. } if syntax::loop_body(function, outer).is_none() => {}
                StmtKind::Block(ref all) => {
                    let mut earlier = all.iter().take_while(|&&it| it != stmt);
                    if syntax::is_braced(function, outer) {
                        // One macro gives several statements.
                        let start = function[stmt].span.start;
                        stmt = *earlier.find(|&&it| function[it].span.end > start)?;
                        preconditions.push(Precondition::Hidden);
                        break;
                    }
                    if earlier.any(|&it| syntax::may_jump(function, it)) {
                        preconditions.push(Precondition::Hidden);
                    }
                }
                _ => preconditions.push(Precondition::Hidden),
            }
            stmt = outer;
        }
        if is_repeated && stmt != own {
            preconditions.push(Precondition::Hidden);
        }
        // A test that the compiler decides is no precondition.
        let always_holds = |precondition: &Precondition| matches!(*precondition, Precondition::Outcome(test, outcome) if function.constant(test).is_some_and(|it| (it != 0) == outcome));
        preconditions.retain(|precondition| !always_holds(precondition));
        Some(Self { stmt, preconditions, is_repeated, is_step })
    }
}

fn can_precede(function: &Function, stmt: StmtId) -> bool {
    let Some(parent) = function[stmt].parent else { return false };
    match function[parent].kind {
        StmtKind::For { init, .. } if init == Some(stmt) => false,
        StmtKind::Block(ref all) if syntax::is_braced(function, parent) => {
            let start = function[stmt].span.start;
            all.iter().take_while(|&&it| it != stmt).last().is_none_or(|&it| function[it].span.end <= start)
        }
        _ => function[stmt].is_spelled && function[parent].span.start < function[stmt].span.start,
    }
}
