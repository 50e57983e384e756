//! The values that decide how far a loop moves an access.

use super::uses::{Use, UseKind};
use crate::c::ast::{ExprId, ExprKind, StmtId, StmtKind};
use crate::c::function::Function;

impl Function {
    /// The limits of the loops around `access` that count with its operand, or while it is stepped.
    pub(super) fn loop_bounds(&self, access: Use) -> Vec<Use> {
        let (UseKind::Index { is_write } | UseKind::Deref { is_write }) = access.kind else {
            return Vec::new();
        };
        let Some(moved) = self.path(access.operand) else { return Vec::new() };
        let is_moved = |expr| self.path(expr).is_some_and(|path| path == moved);
        let is_stepped =
            self[access.operand].parent.is_some_and(|it| matches!(self[it].kind, ExprKind::Step { .. }));
        let mut bounds = Vec::new();
        for around in self.statements_around(access.at) {
            for (comparison, goes_on) in self.loop_tests(around) {
                let limit = match (&self[comparison].kind, goes_on) {
                    (&ExprKind::Binary("<" | "<=" | "!=", counter, limit), true)
                    | (&ExprKind::Binary(">" | ">=" | "!=", limit, counter), true)
                    | (&ExprKind::Binary(">" | ">=" | "==", counter, limit), false)
                    | (&ExprKind::Binary("<" | "<=" | "==", limit, counter), false)
                        if is_moved(counter) =>
                    {
                        Some(limit)
                    }
                    (_, true)
                        if let Some(count) = self.countdown(comparison, around)
                            && self.is_stepped_in(around, access.operand, true) =>
                    {
                        Some(count)
                    }
                    (&(ExprKind::Binary("<" | "<=", _, limit) | ExprKind::Binary(">", limit, _)), true)
                    | (&ExprKind::Step { target: limit, is_up: false }, true) => {
                        Some(limit).filter(|_| is_stepped)
                    }
                    _ => None,
                };
                let deciders = match limit {
                    Some(limit) => self.operands(limit).iter().map(|it| (it.expr, it.is_changed)).collect(),
                    None if self.fills_array(access, around) => self.deciders(comparison),
                    None => Vec::new(),
                };
                let (at, kind) = (access.at, UseKind::LoopBound { comparison, is_write });
                bounds.extend(deciders.into_iter().map(|(operand, is_changed)| Use {
                    operand,
                    is_changed,
                    at,
                    kind,
                }));
            }
        }
        bounds
    }

    /// The indexes into arrays of a known length whose variable an `if` has compared with `limit`, as uses of that.
    pub fn limited_indexes(&self, limit: ExprId) -> Vec<Use> {
        let mut around = self.ancestors(limit).skip(1);
        let comparison = around.find(|&it| !matches!(self[it].kind, ExprKind::Cast(..)));
        let is_in_if = |&it: &ExprId| self[it].stmt.is_some_and(|it| !self.is_loop_test(it));
        let Some(comparison) = comparison.filter(is_in_if) else { return Vec::new() };
        let ExprKind::Binary("<" | "<=" | ">" | ">=", left, right) = self[comparison].kind else {
            return Vec::new();
        };
        let other = self.uncast(if self.uncast(left) == limit { right } else { left });
        let (graph, ExprKind::Local(var)) = (self.graph(), &self[other].kind) else { return Vec::new() };
        let limited = |it: &Use| {
            let (UseKind::Index { is_write }, &ExprKind::Index { base, .. }) = (it.kind, &self[it.at].kind)
            else {
                return None;
            };
            let is_limited = matches!(&self[it.operand].kind, ExprKind::Local(own) if own == var)
                && self.array_length(base).is_some_and(|it| it > 1)
                && graph.connects(graph.point(comparison), graph.point(it.at), |_| false);
            is_limited.then_some(Use {
                operand: limit,
                kind: UseKind::LoopBound { comparison, is_write },
                ..*it
            })
        };
        self.uses().iter().filter_map(limited).collect()
    }

    /// For a loop's test such as `n > 0`, `n` or `n--`, where the loop counts `n` down: that `n`.
    pub fn countdown(&self, test: ExprId, around: StmtId) -> Option<ExprId> {
        let counter = match self[test].kind {
            ExprKind::Binary(">" | "!=", counter, end) if self.constant(end) == Some(0) => counter,
            _ => test,
        };
        let counter = if let ExprKind::Step { target, .. } = self[counter].kind { target } else { counter };
        Some(counter).filter(|&it| self.is_stepped_in(around, it, false))
    }

    /// Whether the loop itself, and not one within it, steps the variable up or down.
    pub fn is_stepped_in(&self, around: StmtId, variable: ExprId, up: bool) -> bool {
        let ExprKind::Local(var) = self[variable].kind else { return false };
        let is_loop = |&it: &StmtId| {
            matches!(self[it].kind, StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. })
        };
        self.ast.exprs().any(|(id, expr)| match expr.kind {
            ExprKind::Step { target, is_up } if is_up == up => {
                matches!(self[target].kind, ExprKind::Local(own) if own == var)
                    && self.statements_around(id).find(is_loop) == Some(around)
            }
            _ => false,
        })
    }

    /// Whether the statement is a loop, or an `if` that breaks out of one.
    pub fn is_loop_test(&self, statement: StmtId) -> bool {
        matches!(
            self[statement].kind,
            StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. }
        ) || self.break_test(statement).is_some()
    }

    /// The tests that can end a loop, each with whether the loop goes on if it holds.
    fn loop_tests(&self, statement: StmtId) -> Vec<(ExprId, bool)> {
        let (condition, body) = match self[statement].kind {
            StmtKind::While { condition, body } | StmtKind::DoWhile { condition, body } => {
                (Some(condition), body)
            }
            StmtKind::For { condition, body, .. } => (condition, body),
            _ => return Vec::new(),
        };
        let breaks = self[body].kind.children().into_iter().filter_map(|it| self.break_test(it));
        let mut pending =
            Vec::from_iter(condition.map(|it| (it, true)).into_iter().chain(breaks.map(|it| (it, false))));
        let mut tests = Vec::new();
        while let Some((test, goes_on)) = pending.pop() {
            match (&self[test].kind, goes_on) {
                (&ExprKind::Binary("&&", left, right), true)
                | (&ExprKind::Binary("||", left, right), false) => {
                    pending.extend([(left, goes_on), (right, goes_on)]);
                }
                (&ExprKind::Unary("!", inner), _) => pending.push((inner, !goes_on)),
                _ => tests.push((test, goes_on)),
            }
        }
        tests
    }

    /// The condition of an `if` whose branch ends in `break`.
    pub fn break_test(&self, statement: StmtId) -> Option<ExprId> {
        let StmtKind::If { condition, then, .. } = self[statement].kind else { return None };
        let last = match self[then].kind {
            StmtKind::Block(ref all) => *all.last()?,
            _ => then,
        };
        matches!(self[last].kind, StmtKind::Break).then_some(condition)
    }

    /// Whether `access` goes through an array of a known length, by a variable that `around` counts up.
    fn fills_array(&self, access: Use, around: StmtId) -> bool {
        let ExprKind::Local(var) = self[access.operand].kind else { return false };
        let array = match (&self[access.at].kind, access.kind) {
            (&ExprKind::Index { base, .. }, UseKind::Index { .. }) => Some(base),
            (_, UseKind::Deref { .. }) => self[var].init,
            _ => None,
        };
        array.and_then(|it| self.array_length(it)).is_some_and(|it| it > 1)
            && self.is_stepped_in(around, access.operand, true)
    }

    /// What a test that compares nothing with the counter depends on. For a character, that is its string.
    fn deciders(&self, test: ExprId) -> Vec<(ExprId, bool)> {
        let sides = match self[test].kind {
            ExprKind::Binary("==" | "!=" | "<" | ">" | "<=" | ">=", left, right) => vec![left, right],
            _ => vec![test],
        };
        let operands = sides.into_iter().flat_map(|it| self.operands(it));
        let strings = |expr: ExprId| match self[expr].kind {
            ExprKind::Index { base: string, .. } | ExprKind::Deref(string)
                if self.unit.is_string(&self.type_of(string)) =>
            {
                self.operands(string).first().map_or(expr, |it| it.expr)
            }
            _ => expr,
        };
        operands.map(|it| (strings(it.expr), false)).collect()
    }
}
