//! The first place after a crossing at which a guard can stand.

use crate::c::{ExprId, Function, StmtId, StmtKind};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::position::Position;
use crate::repair::syntax;
use crate::text::Span;

#[derive(Clone, Copy)]
pub enum Placement {
    Before(StmtId),
    After(StmtId),
}

impl Placement {
    pub fn after_call(context: &Context, call: ExprId, value: &Expr) -> Option<Self> {
        let function = &*context.function;
        let stmt = Position::of(function, call)?.stmt;
        let is_used_in = |span: Span| {
            let mut uses =
                function.uses().iter().filter(|it| it.at != call && span.contains(function[it.operand].span));
            uses.any(|it| {
                function[it.operand].span.start >= function[call].span.end
                    && value.is_at(function, it.operand)
            })
        };
        let inside = |branch| Self::among(context, None, syntax::statements(function, branch), value);
        let onward = || Self::among(context, Some(stmt), syntax::following(function, stmt), value);
        let Some(condition) =
            syntax::condition(function, stmt).filter(|&it| function[it].span.contains(function[call].span))
        else {
            let is_plain = matches!(function[stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_));
            return onward().filter(|_| is_plain && !is_used_in(function[stmt].span));
        };
        if is_used_in(function[condition].span) {
            return None;
        }
        let mentions = |branch: StmtId| syntax::mentions(function, function[branch].span, value);
        match function[stmt].kind {
            StmtKind::If { then, otherwise, .. } => {
                let is_null_in_then = syntax::rules_out_null(function, condition, false, value);
                let gives_up = syntax::leaves(function, then)
                    && (is_null_in_then || !mentions(then) || !is_used_in(function[then].span));
                match otherwise {
                    Some(otherwise) if mentions(otherwise) && (gives_up || !mentions(then)) => {
                        inside(otherwise)
                    }
                    _ if mentions(then) && !gives_up => inside(then),
                    _ => onward(),
                }
            }
            StmtKind::While { body, .. } | StmtKind::For { body, .. } => inside(body),
            _ => None,
        }
    }

    /// The first place in `statements` at which the value is valid and unused: after declarations, and
    /// after the tests that give up when the crossing has failed.
    pub fn among(
        context: &Context,
        mut previous: Option<StmtId>,
        statements: Vec<StmtId>,
        value: &Expr,
    ) -> Option<Self> {
        let function = &*context.function;
        let is_used_in = |span: Span| {
            function.uses().iter().any(|it| {
                span.contains(function[it.operand].span) && Expr::of(function, it.operand).reads(value)
            })
        };
        for (index, &stmt) in statements.iter().enumerate() {
            let span = function[stmt].span;
            let can_pass = match function[stmt].kind {
                StmtKind::Declare(_) if syntax::mentions(function, span, value) => {
                    return Some(Self::Before(stmt));
                }
                StmtKind::Declare(_) => function[stmt].is_spelled,
                // A conditional may hold more declarations, and a guard must not end up inside it.
                StmtKind::Directive(_) => {
                    statements[index..]
                        .iter()
                        .find(|&&it| !matches!(function[it].kind, StmtKind::Directive(_)))
                        .is_some_and(|&it| syntax::is_declaration(function, it))
                        || previous.is_some_and(|it| {
                            !syntax::open_conditionals(
                                function,
                                Span {
                                    start: function[statements[0]].span.start,
                                    end: function[it].span.end,
                                },
                            )
                            .is_empty()
                                && matches!(function[stmt].kind, StmtKind::Directive("endif"))
                        })
                }
                StmtKind::If { condition, then, otherwise: None } => {
                    syntax::leaves(function, then)
                        && !is_used_in(span)
                        && !syntax::mentions(function, function[then].span, value)
                        && (syntax::is_pure(function, condition) || syntax::mentions(function, span, value))
                }
                _ => false,
            };
            if !can_pass {
                let is_after_code =
                    previous.filter(|&it| !matches!(function[it].kind, StmtKind::Directive(_)));
                return Some(match is_after_code {
                    Some(previous)
                        if !syntax::is_declaration(function, previous)
                            || syntax::is_label(function, stmt) =>
                    {
                        Self::After(previous)
                    }
                    Some(previous) if matches!(function[stmt].kind, StmtKind::Directive(_)) => {
                        Self::After(previous)
                    }
                    _ => Self::Before(stmt),
                });
            }
            previous = Some(stmt);
        }
        previous.map(Self::After)
    }

    /// The statement beside it, its offset, and the statements that follow it.
    pub fn surroundings(self, function: &Function) -> (StmtId, u32, Vec<StmtId>) {
        match self {
            Self::Before(stmt) => {
                (stmt, function[stmt].span.start, [vec![stmt], syntax::following(function, stmt)].concat())
            }
            Self::After(stmt) => (stmt, function[stmt].span.end, syntax::following(function, stmt)),
        }
    }
}
