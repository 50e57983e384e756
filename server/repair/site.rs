//! Chooses the shape of a guard that stands where the value is used.

use super::context::Context;
use super::expr::Expr;
use super::guards::Guard;
use super::guards::fetch::Local;
use super::guards::{copy, format, inline, insert, placeholder, statement};
use super::oracles::{self, Choice, Test};
use super::position::{Position, Precondition};
use super::syntax;
use super::value_check::ValueCheck;
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::checks::Shape;
use crate::finding::{Carrier, Class, Edit, Gap, Refusal};
use crate::policy::Checked;

pub fn guard(context: &Context, value: ExprId) -> Result<Guard, Refusal> {
    let function = &*context.function;
    let choice = oracles::for_use(context, value)?;
    let is_checked = context.finding.gap == Some(Gap::Format) && choice.tests == [Test::of(Shape::String)];
    if let Some(argument) = format::argument(context, value).filter(|_| is_checked) {
        let mut edits = Vec::new();
        format::add(context, argument, &mut edits);
        let check =
            ValueCheck::new(Expr::of(function, value), function.type_of(value), vec![Test::Text], false);
        return Ok(Guard { edits, check });
    }
    let choice = choice.owned(context, value);
    if let Some(guard) = copy::guard(context, value, &choice) {
        return Ok(guard);
    }
    guard_for(context, start_of_walk(function, value, &choice).unwrap_or(value), choice)
}

/// For a pointer that `for (p = start; ...)` walks with, and that is checked once for the whole loop: that `start`.
fn start_of_walk(function: &Function, value: ExprId, choice: &Choice) -> Option<ExprId> {
    let is_counted = matches!(&choice.tests[..], [Test::Memory(only)] if only.count.is_some());
    oracles::initial_value(function, choice.whole_loop.filter(|_| is_counted)?, value)
}

pub fn guard_for(context: &Context, value: ExprId, choice: Choice) -> Result<Guard, Refusal> {
    let function = &*context.function;
    let checked = function
        .as_address(value)
        .filter(|_| choice.tests[0].shape().is_some() && syntax::is_pure(function, value));
    let checked = checked
        .filter(|_| context.policy.fix.validators.iter().any(|it| it.checks != Checked::Scalar))
        .unwrap_or(value);
    let expr = Expr::of(function, checked);
    let position = Position::of(function, value).ok_or_else(|| out_of_reach(function, value))?;
    let is_not_null = syntax::is_known_not_null(function, position.stmt, &expr);
    let check = ValueCheck::new(
        expr,
        function.type_of(checked),
        choice.tests,
        (choice.accepts_null || syntax::is_null_tested(function, value)) && !is_not_null,
    );
    check.refuse_repeat(context)?;
    let position = match choice.whole_loop {
        Some(stmt) if is_fixed_before_loop(function, value, stmt, &check) => {
            let is_in_head = position.stmt == stmt;
            let preconditions =
                if is_in_head && !check.is_of_number() { position.preconditions } else { Vec::new() };
            Position { stmt, preconditions, is_repeated: false, is_step: false }
        }
        _ => position,
    };
    let mut edits = edits(context, value, &position, check.clone())?;
    if let Some(argument) = format::argument(context, value) {
        format::add(context, argument, &mut edits);
    }
    Ok(Guard { edits, check })
}

/// Whether the value, as it is before the loop, is the one that the loop starts with and keeps to.
fn is_fixed_before_loop(
    function: &Function,
    value: ExprId,
    stmt: crate::c::StmtId,
    check: &ValueCheck,
) -> bool {
    if function[value]
        .stmt
        .is_some_and(|it| matches!(function[stmt].kind, StmtKind::For { init, .. } if init == Some(it)))
    {
        return syntax::is_pure(function, value);
    }
    let init = match function[stmt].kind {
        StmtKind::For { init: Some(init), .. } => function[init].span,
        _ => Default::default(),
    };
    let is_walk = matches!(check.test().shape(), Some(Shape::String | Shape::Vector | Shape::Strings))
        || function.is_stepped_in(stmt, value, true);
    syntax::is_pure(function, value)
        && syntax::is_invariant(function, if is_walk { init } else { function[stmt].span }, &check.value)
}

fn edits(
    context: &Context,
    value: ExprId,
    position: &Position,
    mut check: ValueCheck,
) -> Result<Vec<Edit>, Refusal> {
    let function = &*context.function;
    let is_pure = syntax::is_pure(function, value) && !matches!(function[value].kind, ExprKind::Call { .. });
    if placeholder::fits(context, value, &check) {
        return placeholder::guard(context, value, position, check, !is_pure || is_shared(context, value));
    }
    // A call has to be fetched. A shared field is, where that is possible.
    let local = |may_copy: bool| match Local::new(context, value, function.type_of(value)) {
        local if !is_pure => local.map(Some),
        local => Ok(local.ok().filter(|_| may_copy && is_shared(context, value))),
    };
    // Fetched once before the statement, a macro's argument is checked for all its evaluations.
    let first = syntax::evaluations(function, value).into_iter().find(|&it| it != value && !is_pure);
    if let Some((first, early)) = first.and_then(|it| Some((it, Position::of(function, it)?)))
        && first < value
        && can_check_early(function, first, &early, &check)
    {
        check.allows_null |= syntax::is_null_tested(function, first);
        return statement::before(context, early.stmt, check, local(true)?);
    }
    let is_early = can_check_early(function, value, position, &check);
    let is_own_null_test = |precondition: &Precondition| match *precondition {
        Precondition::Outcome(condition, outcome) => {
            let (tested, when) = syntax::null_test(function, condition);
            when == outcome && check.value.is_at(function, tested)
        }
        Precondition::Hidden => false,
    };
    let is_in_head = function[value].stmt == Some(position.stmt);
    if is_early && position.preconditions.iter().all(is_own_null_test) {
        check.allows_null |= !position.preconditions.is_empty();
        let mut own = local(!position.is_repeated && is_in_head)?;
        let mut edits = Vec::new();
        if let Some(length) = shared_length(context, value, position, &check) {
            let (source, variable) = (length.source.clone(), length.variable.clone());
            edits = match syntax::is_declaration(function, position.stmt) {
                true => own
                    .as_mut()
                    .and_then(|own| length.beside(context, position.stmt, own))
                    .unwrap_or_default(),
                false => length.before(context, position.stmt, Vec::new()),
            };
            if !edits.is_empty() {
                check.rename(&source, &variable);
            }
        }
        edits.extend(statement::before(context, position.stmt, check, own)?);
        return Ok(edits);
    }
    let is_safe_early = is_early && is_pure && is_reachable(function, value, position);
    if is_safe_early
        && oracles::rejects_null(
            context,
            &[&[position.stmt], &syntax::following(function, position.stmt)[..]].concat(),
            &check.value,
        )
    {
        check.allows_null = false;
        return statement::before(context, position.stmt, check, None);
    }
    if position.is_step
        && is_pure
        && let Some(first) = start_of_turn(function, position, &check)
    {
        return statement::before(context, first, check, None);
    }
    if let Some(term) = inline::term(context, value, &check) {
        let is_not_null = |precondition: &Precondition| matches!(*precondition, Precondition::Outcome(it, outcome) if syntax::rules_out_null(function, it, outcome, &check.value));
        check.allows_null &= !position.preconditions.iter().any(is_not_null);
        let local = local(true)?.map(|it| it.within(function, term.covered(function, value)));
        return inline::guard(context, position, &term, check, local);
    }
    if is_safe_early && function.unit.is_pointer(&check.ty) && check.operands().all(|it| it.is_constant()) {
        // When the use does not run, NULL is honest.
        check.allows_null = !syntax::is_known_not_null(function, position.stmt, &check.value);
        return statement::before(context, position.stmt, check, None);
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

/// A local for the length that the check names, if that lies beside the value in the attacker's struct.
fn shared_length(context: &Context, value: ExprId, position: &Position, check: &ValueCheck) -> Option<Local> {
    let function = &*context.function;
    let holder = |it: ExprId| match function[it].kind {
        ExprKind::Member { base, .. } => Some(Expr::of(function, base)),
        _ => None,
    };
    let own = holder(value)
        .filter(|_| is_shared(context, value) && insert::is_in_block(function, position.stmt))?;
    let length = syntax::exprs_in(function, function[position.stmt].span).find(|&it| {
        holder(it).as_ref() == Some(&own)
            && function.unit.is_integer(&function.type_of(it))
            && check.operands().any(|operand| operand.reads(&Expr::of(function, it)))
    })?;
    Local::new(context, length, function.type_of(length)).ok()
}

/// Whether the attacker can rewrite the value between a check and the use.
fn is_shared(context: &Context, value: ExprId) -> bool {
    let finding = context.finding;
    let is_in_memory = matches!(context.function[value].kind, ExprKind::Member { .. })
        && !syntax::is_harmless(&context.function, value);
    is_in_memory
        && (finding.class == Some(Class::Structured)
            || matches!(finding.carrier, Some(Carrier::Field { .. } | Carrier::Memory)))
}

/// Whether the value and the extent of its use are the same at the start of the statement.
fn can_check_early(function: &Function, value: ExprId, position: &Position, check: &ValueCheck) -> bool {
    let span = function[position.stmt].span;
    let is_pure = syntax::is_pure(function, value);
    let is_same = |operand: &Expr| {
        let is_earlier = |&it: &ExprId| {
            it < value
                && !function[value].span.contains(function[it].span)
                && function[it].stmt <= function[value].stmt.max(Some(position.stmt))
        };
        let is_hoisted_over =
            function[value].stmt.is_some_and(|it| syntax::loop_body(function, it).is_some())
                || syntax::loop_body(function, position.stmt).is_some();
        let mut earlier = syntax::exprs_in(function, span).filter(is_earlier).filter(|_| !is_hoisted_over);
        syntax::can_name(function, operand, span.start)
            && !earlier.any(|it| {
                !matches!(function[it].kind, ExprKind::AddressOf(_))
                    && syntax::modifies(function, it, operand)
            })
            && (!position.is_repeated || syntax::is_invariant(function, span, operand))
    };
    // In `int id = next(), size = sizes[next()];` the calls have an order.
    let is_after_effect = matches!(&function[position.stmt].kind, StmtKind::Declare(all) if all.iter().filter_map(|&it| function[it].init).any(|it| {
        function[it].span.end <= function[value].span.start && !syntax::is_pure(function, it)
    }));
    (is_pure || (!position.is_repeated && position.preconditions.is_empty() && !is_after_effect))
        && is_same(&check.value)
        && check.operands().all(is_same)
}

/// Whether reading the value is safe even when its preconditions do not hold.
fn is_reachable(function: &Function, value: ExprId, position: &Position) -> bool {
    let is_read_anyway = |pointer: ExprId| {
        let expr = Expr::of(function, pointer);
        function.uses().iter().any(|it| {
            let is_sure = |other: Position| {
                let is_before = function[other.stmt].span.start <= function[position.stmt].span.start;
                other.preconditions.is_empty()
                    && is_before
                    && syntax::around(function, position.stmt)
                        .any(|it| function[it].parent == function[other.stmt].parent)
            };
            matches!(it.kind, crate::c::UseKind::Deref { .. })
                && expr.is_at(function, it.operand)
                && Position::of(function, it.operand).is_some_and(is_sure)
        })
    };
    syntax::parts(function, value).into_iter().all(|part| match function[part].kind {
        ExprKind::Member { base, is_arrow: true, .. } | ExprKind::Deref(base) => {
            is_read_anyway(base)
                || syntax::is_known_not_null(function, position.stmt, &Expr::of(function, base))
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
fn start_of_turn(function: &Function, position: &Position, check: &ValueCheck) -> Option<crate::c::StmtId> {
    let body = syntax::loop_body(function, position.stmt).filter(|_| position.preconditions.is_empty())?;
    let is_changed = syntax::is_modified_in(function, function[body].span, &check.value);
    let all = syntax::statements(function, body);
    let is_relevant = |&it: &crate::c::StmtId| {
        !syntax::is_declaration(function, it) || syntax::mentions(function, function[it].span, &check.value)
    };
    all.into_iter().find(is_relevant).or(Some(body)).filter(|_| !is_changed)
}
