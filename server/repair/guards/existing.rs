//! The guards that stand already. One of the same value serves the use or is made stricter, and no second is added.

use super::format;
use crate::analysis;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, VarId};
use crate::checks::proof::Verdict;
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::failure::{self, GuardPoint};
use crate::repair::oracles::{self, Test};
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{edit, syntax};
use crate::text::Span;

pub fn refusal(value: &str) -> Refusal {
    Refusal::Unfit(format!("`{value}` has that check there already."))
}

/// Whether every way to the use of `value` passes guards that check all that the use needs.
pub fn serves(context: &Context, value: ExprId) -> bool {
    let function = &*context.function;
    let (Ok(choice), Some(position)) =
        (oracles::for_use(context, value).map(|it| it.owned(context, value)), Position::of(function, value))
    else {
        return false;
    };
    let expr = Expr::of(function, value);
    let allows_null = choice.accepts_null || syntax::is_known_not_null(function, position.stmt, &expr);
    let check = ValueCheck::new(expr, function.type_of(value), choice.tests, allows_null);
    if check.is_made_by_layer(context) {
        return check.allows_null || has_null_guard(function, value, position.stmt, &check.value);
    }
    let is_covered = |check: &ValueCheck, test: &Test| {
        test.and_alternatives()
            .any(|it| it.covers(test) && stands_before(context, value, position.stmt, &check.with(it)))
    };
    let copies = with_copies(function, &check);
    format::argument(context, value).is_none()
        && (check.tests.iter().all(|test| copies.iter().any(|it| is_covered(it, test)))
            || is_proved(context, value, &check))
}

/// Whether an earlier statement of a block around `used` leaves on NULL, and the pointer has only been stepped since.
fn has_null_guard(function: &Function, value: ExprId, used: StmtId, pointer: &Expr) -> bool {
    let earlier = syntax::around(function, used).flat_map(|own| {
        let all = function[own].parent.map(|it| syntax::statements(function, it)).unwrap_or_default();
        let earlier = all.into_iter().rev().skip_while(move |&it| it != own).skip(1);
        earlier.take_while(|&it| !syntax::is_label(function, it))
    });
    let last_loop = |guard: Span| {
        let loops = syntax::around(function, used).filter(|&it| syntax::loop_body(function, it).is_some());
        loops.map(|it| function[it].span).filter(|it| !it.contains(guard)).map(|it| it.end).max()
    };
    earlier.into_iter().any(|stmt| {
        let StmtKind::If { condition, then, .. } = function[stmt].kind else { return false };
        let guard = function[stmt].span;
        let since = Span {
            start: guard.end,
            end: last_loop(guard).unwrap_or(function[value].span.start).max(guard.end),
        };
        let is_replaced = |it: ExprId| {
            matches!(function[it].kind, ExprKind::Assign { operator: "=", .. } | ExprKind::AddressOf(_))
                && syntax::modifies(function, it, pointer)
        };
        syntax::rules_out_null(function, condition, false, pointer)
            && syntax::leaves(function, then)
            && !syntax::exprs_in(function, since).any(is_replaced)
    })
}

/// Whether a guard and the code's own tests leave nothing to check, as after `if (strlen(s) >= sizeof line)`.
fn is_proved(context: &Context, value: ExprId, check: &ValueCheck) -> bool {
    let (function, project) = (&context.function, context.project());
    let is_earlier_guard = |it: ExprId| it < value && syntax::is_oracle_call(function, it);
    function.calls().any(is_earlier_guard)
        && oracles::use_of(function, value).is_some_and(|used| {
            match analysis::local_proof(project, function, used) {
                Verdict::OnlyMapped => check.is_only_mapped(context),
                verdict => verdict == Verdict::Met,
            }
        })
}

fn stands_before(context: &Context, value: ExprId, used: StmtId, check: &ValueCheck) -> bool {
    let function = &*context.function;
    let wanted = &check.calls(context, None)[0];
    function.calls().filter(|&it| wanted.is_at(function, it)).any(|call| {
        let Some(guard) = function[call].stmt else { return false };
        let StmtKind::If { then, .. } = function[guard].kind else { return false };
        let inner = Vec::from_iter(
            syntax::around(function, used).take_while(|&it| Some(it) != function[guard].parent),
        );
        let is_after =
            inner.last().is_some_and(|&it| function[it].parent == function[guard].parent && it > guard);
        // What changes later in a loop has changed before the loop's next turn.
        let outer_loop = inner.iter().rfind(|&&it| syntax::loop_body(function, it).is_some());
        let end = outer_loop.map_or(function[value].span.start, |&it| function[it].span.end);
        let since = Span { start: function[guard].span.end, end: end.max(function[guard].span.end) };
        let is_entered = || {
            function.ast.stmts().any(|(it, stmt)| syntax::is_label(function, it) && since.contains(stmt.span))
        };
        is_after
            && failure::leaves(context, then)
            && decides(context, call, check)
            && !is_entered()
            && !syntax::is_modified_in(function, since, wanted)
            && (syntax::is_invariant(function, since, wanted) || !check.value.follows_pointer())
    })
}

/// Whether the condition around `call` holds whenever the call fails, other than for what `check` lets through too.
fn decides(context: &Context, call: ExprId, check: &ValueCheck) -> bool {
    let function = &*context.function;
    let own = check.condition(context, false);
    let is_shared_exemption = |it: ExprId| {
        let (tested, when) = syntax::null_test(function, it);
        (check.allows_null && when && check.value.is_at(function, tested))
            || (!check.value.is_at(function, it) && own.reads(&Expr::of(function, it)))
    };
    let mut around = function.ancestors(call).filter(|&it| it != call).map(|it| &function[it].kind);
    matches!(around.next(), Some(ExprKind::Unary("!", _)))
        && around.all(|kind| match *kind {
            ExprKind::Binary("||", ..) => true,
            ExprKind::Binary("&&", first, _) => {
                !function[first].span.contains(function[call].span) && is_shared_exemption(first)
            }
            _ => false,
        })
}

/// The check, and the same for each variable that always holds the same pointer, as after `T *p = (T *)data;`.
fn with_copies(function: &Function, check: &ValueCheck) -> Vec<ValueCheck> {
    let own = check.value.as_local(function).filter(|_| function.unit.is_pointer(&check.ty));
    let origin = |var: VarId| copied_from(function, var).unwrap_or(var);
    let pointers = function.ast.vars().filter(|(_, it)| function.unit.is_pointer(&it.ty));
    let copies = pointers.filter(|&(it, _)| own.is_some_and(|own| it != own && origin(it) == origin(own)));
    let size =
        |var: VarId| function.unit.pointee(&function[var].ty).filter(|it| function.unit.is_complete(it));
    // A test with no size of its own means one element, which differs with the type.
    let is_sized = check.tests.iter().all(|it| matches!(it, Test::Memory(it) if it.size.is_some()));
    let checks = copies.filter(|&(it, _)| is_sized || own.is_some_and(|own| size(own) == size(it))).map(
        |(it, var)| ValueCheck { value: Expr::variable(function, it), ty: var.ty.clone(), ..check.clone() },
    );
    [check.clone()].into_iter().chain(checks).collect()
}

/// The parameter that `var` is declared as a copy of, if neither ever changes.
fn copied_from(function: &Function, var: VarId) -> Option<VarId> {
    let ExprKind::Local(source) = function[function.uncast(function[var].init?)].kind else { return None };
    let is_fixed = |it| !syntax::is_modified_in(function, function.span, &Expr::variable(function, it));
    (function.parameters.contains(&source) && is_fixed(source) && is_fixed(var)).then_some(source)
}

/// `None` unless one of the guards next to `point` checks the value for more or for less than `check` does.
pub fn tighten(context: &Context, point: GuardPoint, check: &ValueCheck) -> Result<Option<Edit>, Refusal> {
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
    let copies = with_copies(function, check);
    for &stmt in earlier.iter().rev().take_while(is_guard).chain(later.iter().take_while(is_guard)) {
        let StmtKind::If { condition, .. } = function[stmt].kind else { continue };
        let made = |check| {
            let check: &ValueCheck = check;
            let (call, allows_null) = check_of(function, condition, &check.value)?;
            let is_made =
                |test: &Test| check.with(test.clone()).calls(context, None)[0].is_at(function, call);
            let mut related = test.and_alternatives().filter(|it| it.covers(test) || test.covers(it));
            Some((check, related.find(is_made)?, allows_null))
        };
        let Some((check, old, allows_null)) = copies.iter().find_map(made) else { continue };
        let is_enough = old.covers(test);
        if is_enough && (check.allows_null || !allows_null) {
            return Err(refusal(&check.value.to_string()));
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

/// Whether the edits only insert what already stands right before them.
pub fn is_repeated(context: &Context, edits: &[Edit]) -> bool {
    let [Edit { span, text }] = edits else { return false };
    let before = &context.function.source.text()[..span.start as usize];
    span.start == span.end && before.trim_ascii_end().ends_with(text.trim_ascii())
}
