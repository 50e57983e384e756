//! The results of a call that the host takes for a failure.

use super::{Entry, words};
use crate::analysis::Need;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind};
use crate::policy::layer::{Failure, Subject};
use crate::repair::syntax;

impl Entry<'_> {
    /// The test that follows every call, and leads to a path that reports or passes the failure on.
    /// Unless a bad result `is_turned` into that failure, any path that leaves will do.
    pub(super) fn failure(&self, is_turned: bool) -> Option<Failure> {
        let called = self
            .interface
            .survey
            .functions
            .get(self.prototype.name.as_str())
            .filter(|it| !words::is_called_in_cpp(it))?;
        let is_pointer = called.prototype.unit.is_pointer(&called.prototype.returns);
        let mut tests = self.needs_of(&Subject::Result).map(|it| tested(it, is_pointer, is_turned));
        let first = tests.next()??;
        tests.all(|it| it == Some(first)).then_some(first)
    }
}

/// The `if` is the statement of the call itself, or the next one.
fn tested(need: &Need, is_pointer: bool, is_turned: bool) -> Option<Failure> {
    let (function, own) = (&*need.function, need.function[need.call?].stmt?);
    let mut near = [own].into_iter().chain(syntax::following(function, own).into_iter().take(1));
    near.find_map(|statement| {
        let StmtKind::If { condition, then, .. } = function[statement].kind else { return None };
        let is_result = |expr: ExprId| {
            let expr = if let ExprKind::Assign { value, .. } = function[function.uncast(expr)].kind {
                value
            } else {
                expr
            };
            let expr = function.uncast(expr);
            Some(expr) == need.call
                || need.reads.iter().any(|it| std::ptr::eq(&*it.0, function) && it.1 == expr)
        };
        let failure = match function[condition].kind {
            ExprKind::Unary("!", inner) if is_result(inner) => Failure::Equal(0),
            ExprKind::Binary(operator, left, right) if is_result(left) => {
                match (operator, function.constant(right)?.try_into().ok()?) {
                    ("<", 0) => Failure::Negative,
                    ("==", number) => Failure::Equal(number),
                    ("!=", number) => Failure::Other(number),
                    _ => return None,
                }
            }
            _ if is_result(condition) => Failure::Other(0),
            _ => return None,
        };
        let failure =
            if is_pointer { (failure == Failure::Equal(0)).then_some(Failure::Null)? } else { failure };
        (is_failure_path(function, then) || (!is_turned && syntax::leaves(function, then))).then_some(failure)
    })
}

/// A path that only returns can as well mean that there is nothing to do.
fn is_failure_path(function: &Function, branch: StmtId) -> bool {
    let last = syntax::statements(function, branch).last().copied().unwrap_or(branch);
    match function[last].kind {
        StmtKind::Return(Some(value)) => {
            function.unit.is_integer(&function.returns)
                && function.constant(value).is_some_and(|it| it < 0 || (it > 0 && function.name == "main"))
        }
        StmtKind::Expr(call) => {
            let is_success =
                function.arguments(call).first().is_some_and(|&it| function.constant(it) == Some(0));
            syntax::leaves(function, last) && !is_success
        }
        _ => false,
    }
}
