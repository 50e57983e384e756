//! Where a guard of the same value stands already, that one is made stricter and no second is added.

use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind};
use crate::finding::{Edit, Refusal};
use crate::repair::failure::Spot;
use crate::repair::need::Need;
use crate::repair::test::Test;
use crate::repair::{Scene, code, syntax};

/// `None` unless one of the guards next to `spot` checks the value for more or for less than `test` does.
pub fn edit(scene: &Scene, spot: Spot, test: &Test) -> Result<Option<Edit>, Refusal> {
    let function = &*scene.function;
    let block =
        function[spot.stmt].parent.filter(|&it| syntax::is_braced(function, it) && test.holder.is_none());
    let all = block.map(|it| syntax::statements(function, it)).unwrap_or_default();
    let (earlier, later) = all.split_at(all.partition_point(|&it| function[it].span.start < spot.offset));
    let is_guard = |&&it: &&StmtId| syntax::is_guard(function, it);
    for &stmt in earlier.iter().rev().take_while(is_guard).chain(later.iter().take_while(is_guard)) {
        let StmtKind::If { condition, .. } = function[stmt].kind else { continue };
        let Some((call, allows_null)) = check_of(function, condition, &test.value) else { continue };
        let is_made = |need: &Need| {
            let calls = Test { need: need.clone(), ..test.clone() }.calls(scene, None);
            matches!(&calls[..], [only] if code::is_same(only, &code::of(function, call)))
        };
        let kin = [test.need.clone()].into_iter().chain(Need::WHOLES).chain([Need::READABLE]);
        let Some(old) = kin.filter(|it| it.covers(&test.need) || test.need.covers(it)).find(is_made) else {
            continue;
        };
        let is_enough = old.covers(&test.need);
        if is_enough && (test.allows_null || !allows_null) {
            return Err(Refusal::Unfit(format!("`{}` has that check there already.", test.value)));
        }
        let need = if is_enough { old } else { test.need.clone() };
        let both = Test { need, allows_null: allows_null && test.allows_null, ..test.clone() };
        let span = function[condition].span;
        let code = both.condition(scene, false).alone(&scene.style);
        return Ok(Some(code::replace(span, &scene.fit(&code, span.start, stmt))));
    }
    Ok(None)
}

/// For `!check(...)` and `value != NULL && !check(...)`: the call, and whether NULL passes.
fn check_of(function: &Function, condition: ExprId, value: &str) -> Option<(ExprId, bool)> {
    match function[condition].kind {
        _ if !function[condition].is_spelled => None,
        ExprKind::Unary("!", call) => Some((call, false)),
        ExprKind::Binary("&&", first, second) => {
            let (tested, when) = syntax::null_test(function, first);
            let (call, _) = check_of(function, second, value)?;
            (when && syntax::is_pure(function, first) && syntax::is_value(function, tested, value))
                .then_some((call, true))
        }
        _ => None,
    }
}
