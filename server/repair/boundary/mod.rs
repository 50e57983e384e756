//! Places a guard just after the crossing, where the value first is in trusted hands.
//!
//! `holder` names the value there, and `slot` finds the place. `demand` and `null` say what is to pass.

mod demand;
mod holder;
mod null;
mod slot;

use self::demand::{has_strings, need_at};
use self::holder::stored;
pub use self::holder::{member, parameter, receiver, written_through};
use self::slot::Slot;
use super::guards::{sequel, statement};
use super::need::{self, Demand, Need};
use super::test::Test;
use super::{Guard, Scene, code, site, syntax};
use crate::c::{ExprId, ExprKind, StmtKind, VarId};
use crate::finding::{Carrier, Place, Refusal};

/// How the value gets into the function.
enum Arrival {
    Parameter,
    Call(ExprId),
}

pub fn guard(scene: &Scene, place: &Place) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let unit = place.unit.as_deref().unwrap_or_default();
    let expr = function.find(place.span, unit);
    let carrier = scene.finding.carrier.as_ref();
    let passed_to = expr.and_then(|it| function[syntax::with_casts(function, it)].parent).filter(|&call| {
        matches!(function[call].kind, ExprKind::Call { .. })
            && !matches!(carrier, Some(Carrier::Argument { .. } | Carrier::Result))
            && scene.finding.entry.as_deref() != Some(function.name.as_str())
    });
    if let Some(guard) = expr.filter(|_| passed_to.is_some()).and_then(|it| sequel::guard(scene, it)) {
        return guard;
    }
    let is_call = expr.filter(|&it| matches!(function[it].kind, ExprKind::Call { .. }));
    let (arrival, (holder, ty)) = match (is_call, expr.zip(passed_to), parameter(function, place)) {
        (Some(call), ..) => match stored(function, call) {
            Some(stored) => (Arrival::Call(call), stored),
            None if matches!(carrier, Some(Carrier::Field { .. })) => return Err(not_held(unit)),
            None => return unnamed_result(scene, call),
        },
        (_, Some((argument, call)), _) => {
            (Arrival::Call(call), written_through(function, argument).ok_or_else(|| not_held(unit))?)
        }
        (_, _, Some(var)) => (Arrival::Parameter, (function[var].name.to_string(), function[var].ty.clone())),
        _ => return Err(not_held(unit)),
    };
    let (value, ty, pointer) = match carrier {
        Some(Carrier::Field { field: Some(field), .. }) => {
            member(function, &holder, &ty, field).ok_or_else(|| not_held(unit))?
        }
        Some(Carrier::Memory) if has_strings(function, &ty) => (holder.clone(), ty, None),
        Some(Carrier::Field { field: None, .. } | Carrier::Memory) => {
            return Err(Refusal::Unfit(format!(
                "The evidence does not tell which part of `{unit}` was altered."
            )));
        }
        _ => (holder.clone(), ty, None),
    };
    let watched = pointer.as_deref().unwrap_or(if matches!(carrier, Some(Carrier::Field { .. })) {
        &holder
    } else {
        &value
    });
    let slot = match arrival {
        Arrival::Parameter => Slot::among(scene, None, syntax::statements(function, function.body), watched),
        Arrival::Call(call) => Slot::after_call(scene, call, watched),
    };
    let slot = slot.ok_or_else(|| {
        Refusal::Unfit(format!("`{value}` is used in the very statement in which it arrives."))
    })?;
    let need = need_at(scene, &value, &ty, slot.surroundings(function).1)?;
    let allows_null = !is_call.is_some_and(|call| value == holder && null::is_ruled_out(scene, call));
    guard_in(scene, slot, Test { holder: pointer, ..Test::new(value, ty, need, allows_null) })
}

/// A guard of a parameter, where the function starts.
pub fn on_entry(scene: &Scene, parameter: VarId, need: Need) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let (name, ty) = (function[parameter].name.to_string(), function[parameter].ty.clone());
    let slot = Slot::among(scene, None, syntax::statements(function, function.body), &name);
    guard_in(scene, slot.ok_or_else(|| not_held(&name))?, Test::new(name, ty, need, true))
}

fn guard_in(scene: &Scene, slot: Slot, mut test: Test) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let (stmt, offset, rest) = slot.surroundings(function);
    let is_not_null = |value: &str| match slot {
        Slot::After(test) if matches!(function[test].kind, StmtKind::If { condition, then, .. } if syntax::leaves(function, then) && syntax::rules_out_null(function, condition, false, value)) => {
            true
        }
        _ => syntax::is_known_not_null(function, stmt, value),
    };
    let may_be_null = |value: &str| !is_not_null(value) && !need::rejects_null(scene, &rest, value);
    test.allows_null &= may_be_null(&test.value) && null::is_expected(scene, &test.value, offset);
    test.holder = test.holder.filter(|it| may_be_null(it));
    let edits = match slot {
        Slot::Before(stmt) => statement::before(scene, stmt, test.clone(), None)?,
        Slot::After(stmt) => statement::after(scene, stmt, &test)?,
    };
    Ok(Guard { edits, test })
}

fn not_held(unit: &str) -> Refusal {
    Refusal::Unfit(format!("No variable holds the value of `{unit}` after the crossing."))
}

/// A result that is passed on, returned or used without being stored.
fn unnamed_result(scene: &Scene, call: ExprId) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    if scene
        .finding
        .site
        .as_ref()
        .is_some_and(|it| it.file == function.source.name.as_str() && it.span == function[call].span)
    {
        return site::guard(scene, call);
    }
    let need = need_at(scene, &code::of(function, call), &function.type_of(call), function[call].span.start)?;
    let accepts_null = !need::crashed_on_null(scene)
        && !null::is_ruled_out(scene, call)
        && (need::use_of(function, call).is_none()
            || need::demand(scene, call).is_ok_and(|it| it.accepts_null));
    site::guard_for(scene, call, Demand { need, accepts_null, whole_loop: None })
}
