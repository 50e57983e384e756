//! How well a use fits what the report says of the crash, wherever its value comes from.

use super::drift::Expected;
use super::stack::Level;
use super::trace::is_argument_list;
use super::weights;
use crate::c::library;
use crate::c::{ExprKind, Function, Type, Use, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Access, Crash, Fault};
use crate::policy::Policy;
use crate::text::Span;

/// Whether a use can crash at all. Checks and the machinery of variable arguments cannot.
pub fn is_candidate(policy: &Policy, function: &Function, used: Use) -> bool {
    let is_check =
        |name: &str| checks::is_oracle(name) || policy.fix.validators.iter().any(|it| it.function == name);
    let is_inert = |name: &str| matches!(name, "va_start" | "va_end" | "va_arg" | "va_copy" | "assert");
    let is_floating =
        matches!(function.unit.resolve(&function.type_of(used.operand)), Type::Number(it) if it.is_floating);
    !is_floating && !function.callee(used.at).is_some_and(|name| is_check(&name) || is_inert(&name))
}

/// `inner` are the frames that the function had called when it crashed.
pub fn fit(crash: &Crash, inner: &[Level], function: &Function, used: Use) -> f32 {
    let changed = if used.is_changed && matches!(used.kind, UseKind::Argument(_)) {
        weights::COMPUTED_ARGUMENT
    } else {
        0.0
    };
    fit_to_stack(crash, inner, function, used) + fit_to_fault(crash, function, used) + changed
}

pub fn fit_to_stack(crash: &Crash, inner: &[Level], function: &Function, used: Use) -> f32 {
    let UseKind::Argument(_) = used.kind else {
        // ASan's own frames can also stand for a plain access, such as the copy of a struct.
        let is_plain = inner.iter().all(|level| {
            level.name().is_some_and(|name| name.starts_with("__asan") || name.starts_with("__ubsan"))
        });
        return match (used.kind, crash.fault) {
            (UseKind::Call, Fault::WildJump) => weights::CALL_AT_WILD_JUMP,
            _ if !is_plain => weights::ACCESS_UNDER_CALLEE,
            (UseKind::Arithmetic, Fault::Arithmetic) => weights::ARITHMETIC_AT_TRAP,
            (UseKind::Arithmetic | UseKind::Call, _) => weights::WRONG_KIND_OF_USE,
            (UseKind::Deref { .. } | UseKind::Index { .. }, _) => weights::DIRECT_ACCESS,
            _ => weights::LOOP_BOUND,
        };
    };
    let is_named =
        |level: &Level, callee: &str| level.name().is_some_and(|name| library::may_compile_to(callee, name));
    match (function.callee(used.at), inner.last()) {
        (Some(callee), None) if library::may_be_inlined(&callee) => 0.0,
        (_, None) => weights::CALLEE_WITHOUT_FRAME,
        (Some(callee), Some(next)) if is_named(next, &callee) => weights::CALLEE_IS_NEXT_FRAME,
        (Some(callee), Some(_)) if inner.iter().any(|level| is_named(level, &callee)) => {
            weights::CALLEE_IS_INNER_FRAME
        }
        (None, Some(_)) => weights::CALLEE_IS_POINTER,
        (Some(callee), Some(next)) => {
            let is_foreign =
                function.unit.object(callee).is_none_or(|object| !object.declared_in.is_in_project);
            match (next.name(), is_foreign) {
                (None, true) => weights::LIBRARY_AT_NAMELESS_FRAME,
                (Some(_), true) => weights::LIBRARY_AT_OTHER_FRAME,
                (_, false) => weights::OWN_CALLEE_OFF_STACK,
            }
        }
    }
}

pub fn fit_to_fault(crash: &Crash, function: &Function, used: Use) -> f32 {
    let ty = function.type_of(used.operand);
    let (is_pointer, is_integer) = (function.unit.is_pointer(&ty), function.unit.is_integer(&ty));
    let (parameter, conversion) = match used.kind {
        UseKind::Argument(index) => (
            checks::library_parameter(function, used.at, index),
            checks::conversion(function, used.at, index),
        ),
        _ => (None, None),
    };
    if parameter == Some(Parameter::Other) || conversion == Some(Conversion::Value) {
        return weights::INERT_ARGUMENT;
    }
    let is_write = match (used.kind, parameter) {
        (
            UseKind::Deref { is_write } | UseKind::Index { is_write } | UseKind::LoopBound { is_write, .. },
            _,
        ) => Some(is_write),
        (_, Some(Parameter::Memory(Shape::Writable))) => Some(true),
        (
            _,
            Some(
                Parameter::Memory(Shape::String)
                | Parameter::Memory(Shape::Prefix)
                | Parameter::Memory(Shape::Readable)
                | Parameter::Memory(Shape::Format),
            ),
        ) => Some(false),
        _ => None,
    };
    let access = match (crash.access, is_write) {
        (Some(access), Some(is_write)) if (access == Access::Write) != is_write => weights::WRONG_ACCESS,
        _ => 0.0,
    };
    let kind = match crash.fault {
        _ if is_argument_list(function, used.operand) => 0.0,
        Fault::BadSize if matches!(parameter, Some(Parameter::Size | Parameter::Length)) => {
            weights::FITTING_PARAMETER
        }
        Fault::BadSize | Fault::BadIndex | Fault::Arithmetic if !is_integer => weights::WRONG_TYPE,
        Fault::BadFree if parameter == Some(Parameter::Memory(Shape::Block)) => weights::FITTING_PARAMETER,
        Fault::BadFree | Fault::Stale if is_integer => weights::WRONG_TYPE,
        Fault::BadAddress if matches!(parameter, Some(Parameter::Size)) => weights::WRONG_TYPE,
        Fault::BadAddress if is_integer => {
            weights::NUMBER_AT_BAD_ADDRESS
                - if crash.is_near_null() { weights::NUMBER_NEAR_NULL_DOUBT } else { 0.0 }
        }
        Fault::OutOfBounds if is_pointer => weights::POINTER_OUT_OF_BOUNDS,
        _ => 0.0,
    };
    // The address of a variable is never bad, though what lies there can be.
    let is_address = matches!(function[used.operand].kind, ExprKind::AddressOf(_))
        || matches!(function.unit.resolve(&ty), Type::Array(..) | Type::Function(_));
    access
        + kind
        + if is_address && !is_argument_list(function, used.operand) {
            weights::ADDRESS_OF_VARIABLE
        } else {
            0.0
        }
}

/// Inside the operand, the column is that of the operand's own load.
pub fn is_at_column(expected: Expected, function: &Function, used: Use) -> bool {
    let (at, operand) = (function[used.at].span, function[used.operand].span);
    expected.has_column_in(function, at)
        && (!expected.has_column_in(function, operand)
            || expected.has_column_in(function, Span { end: at.start + 1, ..at }))
}

/// How many bytes after the pointer a dereference starts, and how many it touches.
pub fn extent(function: &Function, used: Use) -> Option<(u64, u64)> {
    let unit = &function.unit;
    if !matches!(used.kind, UseKind::Deref { .. }) || used.is_changed {
        return None;
    }
    let (mut offset, mut accessed) = (0, used.at);
    for expr in function.ancestors(used.at) {
        match function[expr].kind {
            ExprKind::Member { base, field, is_arrow } if expr == used.at || !is_arrow => {
                let whole =
                    if is_arrow { unit.pointee(&function.type_of(base))? } else { function.type_of(base) };
                offset +=
                    unit.members(&*unit.record(&whole)?).iter().find(|member| member.name == field)?.offset?;
            }
            ExprKind::Index { index, .. } if expr == used.at => {
                let index = u32::try_from(function.constant(index)?).ok()?;
                offset += u64::from(index).checked_mul(unit.layout(&function.type_of(expr))?.size)?;
            }
            ExprKind::Deref(_) if expr == used.at => {}
            _ => break,
        }
        accessed = expr;
    }
    Some((offset, unit.layout(&function.type_of(accessed))?.size))
}
