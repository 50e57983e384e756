//! Places a guard just after the crossing, where the value first is in trusted hands.
//!
//! `placement` finds the statement beside which it stands. `oracles` says what is to pass. So does NULL, unless the
//! code that follows is sure to crash on it: a use that may not run says nothing of what an honest call returns.

mod oracles;
mod placement;

use self::oracles::{has_strings, tests_at};
use self::placement::Placement;
use super::guards::{after_call, statement};
use super::holder::{member, stored, written_through};
use super::oracles::{Choice, Test, ownership};
use super::value_check::ValueCheck;
use crate::c::{ExprId, ExprKind, Function, StmtKind, Type, VarId};
use crate::finding::{Carrier, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::guards::Guard;
use crate::repair::{site, syntax};

/// How the value gets into the function.
enum Arrival {
    Parameter,
    Call(ExprId),
}

pub fn guard(context: &Context) -> Result<Guard, Refusal> {
    guard_with(context, true, &|value, ty, offset| {
        let mut tests = tests_at(context, value, ty, offset)?;
        ownership::give(&mut tests, owner(context, ty));
        Ok(tests)
    })
}

/// How a check names the owner of a value of this type that has just arrived.
fn owner(context: &Context, ty: &Type) -> Option<Expr> {
    // Any other value may be one that the victim had put there before the crossing.
    let is_new = matches!(context.finding.carrier, Some(Carrier::Result | Carrier::Argument { .. }));
    let owner = ownership::owner_of_arrival(context, ty)?;
    let is_entry_called = context.parameter().is_some()
        && syntax::calls_by_name(&context.function.source, context.function.name);
    ((is_new && !is_entry_called)
        || context.site().is_some_and(|(site, value)| ownership::owner(&site, value).is_some()))
    .then_some(owner)
}

/// Gives the tests for a value of a type, which are made at an offset.
type Chooser<'a> = &'a dyn Fn(&Expr, &Type, u32) -> Result<Vec<Test>, Refusal>;

pub fn guard_with(context: &Context, allows_null: bool, tests: Chooser) -> Result<Guard, Refusal> {
    let function = &*context.function;
    let (unit, expr) = (context.unit().unwrap_or_default(), context.value);
    let carrier = context.finding.carrier.as_ref();
    let passed_to = expr.and_then(|it| function[syntax::with_casts(function, it)].parent).filter(|&call| {
        matches!(function[call].kind, ExprKind::Call { .. })
            && !matches!(carrier, Some(Carrier::Argument { .. } | Carrier::Result))
            && context.finding.entry.as_deref() != Some(function.name.as_str())
    });
    if let Some(guard) = expr.filter(|_| passed_to.is_some()).and_then(|it| after_call::guard(context, it)) {
        return guard;
    }
    let is_call = expr.filter(|&it| matches!(function[it].kind, ExprKind::Call { .. }));
    let (arrival, (holder, ty)) = match (is_call, expr.zip(passed_to), context.parameter()) {
        (Some(call), ..) => match stored(function, call) {
            Some(stored) => (Arrival::Call(call), stored),
            None if matches!(carrier, Some(Carrier::Field { .. })) => return Err(not_held(unit)),
            None => return unnamed_result(context, call, tests),
        },
        (_, Some((argument, call)), _) => {
            (Arrival::Call(call), written_through(function, argument).ok_or_else(|| not_held(unit))?)
        }
        (_, _, Some(var)) => (Arrival::Parameter, (Expr::variable(function, var), function[var].ty.clone())),
        _ => return Err(not_held(unit)),
    };
    let (value, ty, pointer) = match carrier {
        Some(Carrier::Field { record, field: Some(field) }) => {
            let found =
                member(function, &holder, &ty, field).filter(|_| !is_other_struct(function, &ty, record));
            found.ok_or_else(|| not_held(unit))?
        }
        Some(Carrier::Memory) if has_strings(function, &ty) => (holder.clone(), ty, None),
        Some(Carrier::Field { field: None, .. } | Carrier::Memory) => {
            return Err(Refusal::Unfit(format!(
                "The evidence does not tell which part of `{unit}` was altered."
            )));
        }
        _ => (holder.clone(), ty, None),
    };
    let watched = pointer.as_ref().unwrap_or(if matches!(carrier, Some(Carrier::Field { .. })) {
        &holder
    } else {
        &value
    });
    let placement = match arrival {
        Arrival::Parameter => {
            Placement::among(context, None, syntax::statements(function, function.body), watched)
        }
        Arrival::Call(call) => Placement::after_call(context, call, watched),
    };
    let placement = placement.ok_or_else(|| {
        Refusal::Unfit(format!("`{value}` is used in the very statement in which it arrives."))
    })?;
    let tests = tests(&value, &ty, placement.surroundings(function).1)?;
    guard_in(
        context,
        placement,
        ValueCheck { holder: pointer, ..ValueCheck::new(value, ty, tests, allows_null) },
    )
}

/// Whether `record` names a struct that a value of this type only leads to. The two can have fields of one name.
fn is_other_struct(function: &Function, ty: &Type, record: &str) -> bool {
    let unit = &function.unit;
    let named = unit
        .type_called(record.rsplit(' ').next().unwrap_or_default().into())
        .and_then(|it| unit.record(&it));
    let own = unit.record(&unit.pointee(ty).unwrap_or(ty.clone()));
    named.zip(own).is_some_and(|(named, own)| named.key != own.key)
}

/// A guard of a parameter, where the function starts.
pub fn on_entry(context: &Context, parameter: VarId, test: Test) -> Result<Guard, Refusal> {
    let function = &*context.function;
    let (name, ty) = (Expr::variable(function, parameter), function[parameter].ty.clone());
    let placement = Placement::among(context, None, syntax::statements(function, function.body), &name);
    guard_in(
        context,
        placement.ok_or_else(|| not_held(&function[parameter].name))?,
        ValueCheck::new(name, ty, vec![test], true),
    )
}

fn guard_in(context: &Context, placement: Placement, mut check: ValueCheck) -> Result<Guard, Refusal> {
    let function = &*context.function;
    let (stmt, _, rest) = placement.surroundings(function);
    let is_not_null = |value: &Expr| match placement {
        Placement::After(previous) if matches!(function[previous].kind, StmtKind::If { condition, then, .. } if syntax::leaves(function, then) && syntax::rules_out_null(function, condition, false, value)) => {
            true
        }
        _ => syntax::is_known_not_null(function, stmt, value),
    };
    let may_be_null =
        |value: &Expr| !is_not_null(value) && !super::oracles::rejects_null(context, &rest, value);
    check.allows_null &= may_be_null(&check.value);
    check.holder = check.holder.filter(|it| may_be_null(it));
    check.refuse_repeat(context)?;
    let edits = match placement {
        Placement::Before(stmt) => statement::before(context, stmt, check.clone(), None)?,
        Placement::After(stmt) => statement::after(context, stmt, &check)?,
    };
    Ok(Guard { edits, check })
}

fn not_held(unit: &str) -> Refusal {
    Refusal::Unfit(format!("No variable holds the value of `{unit}` after the crossing."))
}

/// A result that is passed on, returned or used without being stored.
fn unnamed_result(context: &Context, call: ExprId, tests: Chooser) -> Result<Guard, Refusal> {
    let function = &*context.function;
    if context
        .finding
        .site
        .as_ref()
        .is_some_and(|it| it.file == function.source.name.as_str() && it.span == function[call].span)
    {
        return site::guard(context, call);
    }
    let tests = tests(&Expr::of(function, call), &function.type_of(call), function[call].span.start)?;
    let accepts_null = !super::oracles::refuses_null(context, call);
    site::guard_for(context, call, Choice { tests, accepts_null, whole_loop: None })
}
