//! Where a guard of the same value stands already, that one is made stricter and no second is added.

use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::failure::{self, GuardPoint};
use crate::repair::oracles::Test;
use crate::repair::value_check::ValueCheck;
use crate::repair::{edit, syntax};

/// `None` unless one of the guards next to `point` checks the value for more or for less than `check` does.
pub fn edit(context: &Context, point: GuardPoint, check: &ValueCheck) -> Result<Option<Edit>, Refusal> {
    let function = &*context.function;
    let [test] = &check.tests[..] else { return Ok(None) };
    let block =
        function[point.stmt].parent.filter(|&it| syntax::is_braced(function, it) && check.holder.is_none());
    let all = block.map(|it| syntax::statements(function, it)).unwrap_or_default();
    let (earlier, later) = all.split_at(all.partition_point(|&it| function[it].span.start < point.offset));
    let is_guard = |&&it: &&StmtId| {
        matches!(function[it].kind, StmtKind::If { condition, then, otherwise: None }
            if syntax::parts(function, condition).into_iter().any(|it| syntax::is_oracle_call(function, it)) && failure::leaves(context, then))
    };
    for &stmt in earlier.iter().rev().take_while(is_guard).chain(later.iter().take_while(is_guard)) {
        let StmtKind::If { condition, .. } = function[stmt].kind else { continue };
        let Some((call, allows_null)) = check_of(function, condition, &check.value) else { continue };
        let is_made = |test: &Test| check.with(test.clone()).calls(context, None)[0].is_at(function, call);
        let mut related = test.and_alternatives().filter(|it| it.covers(test) || test.covers(it));
        let Some(old) = related.find(is_made) else { continue };
        let is_enough = old.covers(test);
        if is_enough && (check.allows_null || !allows_null) {
            return Err(Refusal::Unfit(format!("`{}` has that check there already.", check.value)));
        }
        let stricter = check.with(if is_enough { old } else { test.clone() });
        let both = ValueCheck { allows_null: allows_null && check.allows_null, ..stricter };
        let span = function[condition].span;
        let code = context.style.print(&both.condition(context, false));
        return Ok(Some(edit::replace(span, &context.fit(&code, span.start, stmt))));
    }
    Ok(None)
}

/// For `!check(...)` and `value != NULL && !check(...)`: the call, and whether NULL passes.
fn check_of(function: &Function, condition: ExprId, value: &Expr) -> Option<(ExprId, bool)> {
    match function[condition].kind {
        _ if !function[condition].is_spelled => None,
        ExprKind::Unary("!", call) => Some((call, false)),
        ExprKind::Binary("&&", first, second) => {
            let (tested, when) = syntax::null_test(function, first);
            let (call, _) = check_of(function, second, value)?;
            (when && syntax::is_pure(function, first) && value.is_at(function, tested))
                .then_some((call, true))
        }
        _ => None,
    }
}
