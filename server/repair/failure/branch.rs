//! An `if` by which a function leaves, and the copy of it that a guard gets.

use super::{GuardPoint, outcome, report};
use crate::c::{ExprId, StmtId, StmtKind};
use crate::checks::Call;
use crate::repair::context::Context;
use crate::repair::edit::Code;
use crate::repair::expr::Expr;
use crate::repair::syntax;
use crate::text::Span;

/// A longer branch is not worth repeating.
const MOST_STATEMENTS: usize = 6;

pub struct Branch {
    /// The `if`.
    pub stmt: StmtId,
    pub condition: ExprId,
    /// The last is a `return`, a `goto` or a call that does not return.
    pub statements: Vec<StmtId>,
    /// The statements that a `goto` leads to, up to the one that leaves the function.
    pub tail: Vec<StmtId>,
}

impl Branch {
    pub fn of(context: &Context, stmt: StmtId) -> Option<Self> {
        let function = &*context.function;
        let StmtKind::If { condition, then, .. } = function[stmt].kind else { return None };
        let statements = syntax::statements(function, then);
        let (&last, steps) = statements.split_last()?;
        let tail = match function[last].kind {
            StmtKind::Return(_) => Vec::new(),
            StmtKind::Goto(name) => {
                let (label, _) = function
                    .ast
                    .stmts()
                    .find(|(_, it)| matches!(it.kind, StmtKind::Label(own) if own == name))?;
                let rest = syntax::following(function, label);
                let end = rest.iter().position(|&it| syntax::leaves(function, it))?;
                let is_way_out = function[label].span.start > function[stmt].span.end
                    && !rest[..end].iter().any(|&it| syntax::may_jump(function, it))
                    && matches!(function[rest[end]].kind, StmtKind::Return(_) | StmtKind::Expr(_));
                is_way_out.then(|| rest[..=end].to_vec())?
            }
            StmtKind::Expr(call) if outcome::never_returns(context, function.uncast(call)) => Vec::new(),
            _ => return None,
        };
        (!steps.iter().any(|&it| syntax::may_jump(function, it))).then_some(Self {
            stmt,
            condition,
            statements,
            tail,
        })
    }

    /// Whether the process ends on it.
    pub fn is_fatal(&self, context: &Context) -> bool {
        self.path().last().is_some_and(|it| matches!(context.function[it].kind, StmtKind::Expr(_)))
    }

    /// All that runs once the branch is taken.
    pub fn path(&self) -> impl Iterator<Item = StmtId> {
        self.statements.iter().chain(&self.tail).copied()
    }

    /// Whether it leaves `value` alone, other than in a message, which a guard has its own words for.
    pub fn avoids(&self, context: &Context, value: &Expr) -> bool {
        let function = &*context.function;
        let values = Vec::from_iter([value.clone()].into_iter().chain(context.subject()));
        let is_reworded =
            |it: &StmtId| self.statements.contains(it) && report::message_call(context, *it).is_some();
        let mut kept = self.path().filter(|it| !is_reworded(it));
        !kept.any(|it| values.iter().any(|value| syntax::mentions(function, function[it].span, value)))
    }

    /// Its statements as they are to stand at `point`, with `message` in the place of its own.
    pub fn copy(&self, context: &Context, point: GuardPoint, message: &str) -> Option<Vec<Code>> {
        let function = &*context.function;
        let conditionals =
            |end| syntax::open_conditionals(function, Span { start: function.span.start, end });
        let whole = function[self.stmt].span;
        if self.statements.len() > MOST_STATEMENTS
            || !conditionals(point.offset).starts_with(&conditionals(whole.start))
            || function.source.directives(whole).next().is_some()
        {
            return None;
        }
        let (mut copy, mut is_told) = (Vec::new(), false);
        for &stmt in &self.statements {
            let (span, is_last) = (function[stmt].span, Some(&stmt) == self.statements.last());
            if let Some(call) = report::message_call(context, stmt) {
                let is_repeat = is_told
                    && !is_last
                    && Call::built_in(function, call).is_some()
                    && report::is_diagnostic(context, call);
                if !is_repeat {
                    copy.push(report::reworded(context, call, point, message)?);
                }
                is_told = true;
                continue;
            }
            let text = Code::quote(&function.source, span);
            // An `errno` of another cause can make a caller try again.
            if report::has_other_words(function, stmt)
                || (text.starts_with(b"errno") && !text.ends_with(b"EINVAL;"))
            {
                return None;
            }
            let is_nameable = |it| syntax::can_name(function, &Expr::of(function, it), point.offset);
            let fits = function[stmt].is_spelled
                && !text.contains(&b'\n')
                && !syntax::is_declaration(function, stmt);
            copy.push(Some(text).filter(|_| fits && syntax::exprs_in(function, span).all(is_nameable))?);
        }
        // The header's own stop says why, where such a call would say nothing or name another cause.
        (is_told || !self.tail.is_empty() || !self.is_fatal(context)).then_some(copy)
    }
}
