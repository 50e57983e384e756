//! Chooses the shape of a guard that stands where the value is used.

use super::guards::fetch::Local;
use super::guards::{format, inline, placeholder, skip, statement};
use super::need::{self, Demand, Need};
use super::position::{Gate, Position};
use super::test::Test;
use super::{Guard, Scene, code, syntax};
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::finding::{Carrier, Class, Edit, Gap, Refusal};

pub fn guard(scene: &Scene, value: ExprId) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    if let Some(argument) = format::argument(scene, value).filter(|_| scene.finding.gap == Some(Gap::Format))
    {
        let mut edits = Vec::new();
        format::add(scene, argument, &mut edits);
        let test = Test::new(code::of(function, value), function.type_of(value), Need::Text, false);
        return Ok(Guard { edits, test });
    }
    guard_for(scene, value, need::demand(scene, value)?)
}

pub fn guard_for(scene: &Scene, value: ExprId, demand: Demand) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let text = code::of(function, value);
    let position = Position::of(function, value).ok_or_else(|| out_of_reach(function, value))?;
    let is_not_null = syntax::is_known_not_null(function, position.stmt, &text);
    let test = Test::new(text, function.type_of(value), demand.need, demand.accepts_null && !is_not_null);
    let position = match demand.whole_loop {
        Some(stmt) if is_fixed_before_loop(function, value, stmt, &test) => {
            let is_in_head = position.stmt == stmt;
            let gates =
                if is_in_head && !matches!(test.need, Need::Domain(_)) { position.gates } else { Vec::new() };
            Position { stmt, gates, is_repeated: false, is_step: false }
        }
        _ => position,
    };
    let mut edits = edits(scene, value, &position, test.clone())?;
    if let Some(argument) = format::argument(scene, value) {
        format::add(scene, argument, &mut edits);
    }
    Ok(Guard { edits, test })
}

/// Whether the value, as it is before the loop, is the one that the loop starts with and keeps to.
fn is_fixed_before_loop(function: &Function, value: ExprId, stmt: crate::c::StmtId, test: &Test) -> bool {
    let init = match function[stmt].kind {
        StmtKind::For { init: Some(init), .. } => function[init].span,
        _ => Default::default(),
    };
    let is_walk = matches!(test.need, Need::String | Need::Vector { .. });
    syntax::is_pure(function, value)
        && syntax::is_steady(function, if is_walk { init } else { function[stmt].span }, &test.value)
}

fn edits(scene: &Scene, value: ExprId, position: &Position, mut test: Test) -> Result<Vec<Edit>, Refusal> {
    let function = &*scene.function;
    let is_pure = syntax::is_pure(function, value) && !matches!(function[value].kind, ExprKind::Call { .. });
    if placeholder::fits(scene, value) {
        return placeholder::guard(scene, value, position, test, !is_pure || is_shared(scene, value));
    }
    if let Some(fallback) = placeholder::stand_in(scene, value, &test) {
        return Ok(placeholder::wrap(scene, value, position, fallback));
    }
    if is_pure && skip::fits(scene, value, position) {
        return Ok(skip::guard(scene, position.stmt, test));
    }
    // A call has to be fetched. A shared field is, where that is possible.
    let local = |may_copy: bool| match Local::new(scene, value, function.type_of(value)) {
        local if !is_pure => local.map(Some),
        local => Ok(local.ok().filter(|_| may_copy && is_shared(scene, value))),
    };
    // Fetched once before the statement, a macro's argument is checked for all its evaluations.
    let first = syntax::twins(function, value).into_iter().find(|&it| it != value && !is_pure);
    if let Some((first, early)) = first.and_then(|it| Some((it, Position::of(function, it)?)))
        && first < value
        && can_check_early(function, first, &early, &test)
    {
        test.allows_null |= syntax::is_null_tested(function, first);
        return statement::before(scene, early.stmt, test, local(true)?);
    }
    let is_early = can_check_early(function, value, position, &test);
    let is_own_test = |gate: &Gate| match *gate {
        Gate::Test(condition, outcome) => {
            let (tested, when) = syntax::null_test(function, condition);
            when == outcome && syntax::is_value(function, tested, &test.value)
        }
        Gate::Hidden => false,
    };
    let is_in_head = function[value].stmt == Some(position.stmt);
    if is_early && position.gates.iter().all(is_own_test) {
        test.allows_null |= !position.gates.is_empty();
        return statement::before(scene, position.stmt, test, local(!position.is_repeated && is_in_head)?);
    }
    let is_safe_early = is_early && is_pure && is_reachable(function, value, position);
    if is_safe_early
        && need::rejects_null(
            scene,
            &[&[position.stmt], &syntax::following(function, position.stmt)[..]].concat(),
            &test.value,
        )
    {
        test.allows_null = false;
        return statement::before(scene, position.stmt, test, None);
    }
    if position.is_step
        && is_pure
        && let Some(first) = start_of_turn(function, position, &test)
    {
        return statement::before(scene, first, test, None);
    }
    if let Some(term) = inline::term(scene, value, &test) {
        let is_not_null = |gate: &Gate| matches!(*gate, Gate::Test(it, outcome) if syntax::rules_out_null(function, it, outcome, &test.value));
        test.allows_null &= !position.gates.iter().any(is_not_null);
        return inline::guard(scene, position, &term, test, local(false)?);
    }
    if is_safe_early
        && function.unit.is_pointer(&test.ty)
        && test.need.operands().iter().all(|it| it.starts_with("sizeof") || *it == "1")
    {
        // When the use does not run, NULL is honest.
        test.allows_null = !syntax::is_known_not_null(function, position.stmt, &test.value);
        return statement::before(scene, position.stmt, test, None);
    }
    Err(out_of_reach(function, value))
}

fn out_of_reach(function: &Function, value: ExprId) -> Refusal {
    let why = match function[value].is_spelled {
        true => "is used in a part of its statement that a check can neither precede nor join",
        false => "is spelled only in the body of a macro",
    };
    Refusal::Unfit(format!("`{}` {why}.", function.text(value)))
}

/// Whether the attacker can rewrite the value between a check and the use.
fn is_shared(scene: &Scene, value: ExprId) -> bool {
    let finding = scene.finding;
    let is_in_memory = matches!(scene.function[value].kind, ExprKind::Member { .. })
        && !syntax::is_harmless(&scene.function, value);
    is_in_memory
        && (finding.class == Some(Class::Structured)
            || matches!(finding.carrier, Some(Carrier::Field { .. } | Carrier::Memory)))
}

/// Whether the value and the extent of its use are the same at the start of the statement.
fn can_check_early(function: &Function, value: ExprId, position: &Position, test: &Test) -> bool {
    let span = function[position.stmt].span;
    let is_pure = syntax::is_pure(function, value);
    let is_same = |code: &str| {
        let is_earlier = |&it: &ExprId| {
            it < value
                && !function[value].span.contains(function[it].span)
                && function[it].stmt <= function[value].stmt.max(Some(position.stmt))
        };
        let is_hoisted_over =
            function[value].stmt.is_some_and(|it| syntax::loop_body(function, it).is_some())
                || syntax::loop_body(function, position.stmt).is_some();
        let mut earlier = syntax::exprs_in(function, span).filter(is_earlier).filter(|_| !is_hoisted_over);
        syntax::can_name(function, code, span.start)
            && !earlier.any(|it| {
                !matches!(function[it].kind, ExprKind::AddressOf(_)) && syntax::disturbs(function, it, code)
            })
            && (!position.is_repeated || syntax::is_steady(function, span, code))
    };
    (is_pure || (!position.is_repeated && position.gates.is_empty()))
        && is_same(&test.value)
        && test.need.operands().into_iter().all(is_same)
}

/// Whether reading the value is safe even when its gates are shut.
fn is_reachable(function: &Function, value: ExprId, position: &Position) -> bool {
    let is_read_anyway = |pointer: ExprId| {
        let text = code::of(function, pointer);
        function.uses().iter().any(|it| {
            let is_sure = |other: Position| {
                let is_before = function[other.stmt].span.start <= function[position.stmt].span.start;
                other.gates.is_empty()
                    && is_before
                    && syntax::around(function, position.stmt)
                        .any(|it| function[it].parent == function[other.stmt].parent)
            };
            matches!(it.kind, crate::c::UseKind::Deref { .. })
                && syntax::is_value(function, it.operand, &text)
                && Position::of(function, it.operand).is_some_and(is_sure)
        })
    };
    syntax::parts(function, value).into_iter().all(|part| match function[part].kind {
        ExprKind::Member { base, is_arrow: true, .. } | ExprKind::Deref(base) => {
            is_read_anyway(base)
                || syntax::is_known_not_null(function, position.stmt, &code::of(function, base))
        }
        ExprKind::Index { .. } => false,
        ExprKind::Local(var) => {
            let path = crate::c::Path::new(crate::c::Root::Local(var));
            let reaching = function.reaching(function.graph().point(part), &path);
            !reaching
                .effects
                .iter()
                .any(|(_, it)| matches!(it, crate::c::Effect::Assigned { value: None, .. }))
        }
        _ => true,
    })
}

/// The first statement of the loop's body, if the value stays as it is from there to the step.
fn start_of_turn(function: &Function, position: &Position, test: &Test) -> Option<crate::c::StmtId> {
    let body = syntax::loop_body(function, position.stmt).filter(|_| position.gates.is_empty())?;
    let is_changed =
        syntax::exprs_in(function, function[body].span).any(|it| syntax::disturbs(function, it, &test.value));
    let all = syntax::statements(function, body);
    let is_relevant = |&it: &crate::c::StmtId| {
        !syntax::is_declaration(function, it) || syntax::mentions(function, function[it].span, &test.value)
    };
    all.into_iter().find(is_relevant).or(Some(body)).filter(|_| !is_changed)
}
