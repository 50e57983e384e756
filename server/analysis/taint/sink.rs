//! Whether one use of a hostile value can do harm, given the tests before it.

use std::sync::Arc;

use super::fact::Taint;
use super::proof::{Limit, Proof};
use crate::analysis::classify;
use crate::analysis::crash::rank::extent;
use crate::analysis::need::{Claim, Need};
use crate::analysis::site::{self, Site};
use crate::c::library;
use crate::c::{ExprId, ExprKind, Function, Type, Use, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Check, Gap, Role};
use crate::policy::Policy;

pub struct Sink {
    pub site: Site,
    pub check: Check,
    pub gap: Option<Gap>,
    /// The callee has no source, and is only taken to rely on the value.
    pub is_assumed: bool,
}

pub fn judge(policy: &Policy, function: &Arc<Function>, used: Use, taint: Taint) -> Option<Sink> {
    let (role, is_assumed) = match used.kind {
        UseKind::Arithmetic => return None,
        // In `p < start + length`, what can be wrong with `start` shows where `p` is used.
        UseKind::LoopBound { .. }
            if used.is_changed && function.unit.is_pointer(&function.type_of(used.operand)) =>
        {
            return None;
        }
        UseKind::LoopBound { comparison, .. } if has_second_limit(function, comparison) => return None,
        UseKind::Argument(index) => (Role::Forward, !is_known_to_rely(function, used, index)?),
        _ => (Role::Consume, false),
    };
    let usage = site::usage(function, used);
    let site = Site { function: function.clone(), unit: used.operand, used: Some(used), role, usage, hop: 0 };
    let check = classify::check(&site);
    let need = Need { policy, site: &site, check, hostile: None };
    let lack = if check == Check::Domain {
        number(&need, used, taint.proof)
    } else {
        pointer(&site, used, taint.proof)
    };
    let gap = match lack {
        Some(None) if taint.is_refetched => Some(Gap::Refetched),
        Some(gap) => gap,
        None if taint.is_shared => Some(Gap::Refetched),
        None => return None,
    };
    Some(Sink { site, check, gap, is_assumed })
}

/// `None` where a callee without source does no harm with the argument, and false where it only may.
fn is_known_to_rely(function: &Function, used: Use, index: usize) -> Option<bool> {
    let unit = &function.unit;
    let name = function.callee(used.at);
    if name.is_some_and(|name| ["va_", "assert", "__builtin_expect"].iter().any(|it| name.starts_with(it))) {
        return None;
    }
    if let Some(parameter) = checks::library_parameter(function, used.at, index) {
        return (parameter != Parameter::Other).then_some(true);
    }
    if let Some(conversion) = checks::conversion(function, used.at, index) {
        return (!matches!(conversion, Conversion::Value | Conversion::Precision))
            .then_some(conversion != Conversion::Other);
    }
    let parameters = function.signature(used.at).map_or(Vec::new(), |it| it.parameters.clone());
    let Some(declared) = parameters.get(index) else {
        return unit.is_string(&function.type_of(used.operand)).then_some(false);
    };
    let is_size = |ty: &Type| matches!(ty, Type::Typedef(name) if name.ends_with("size_t"));
    let is_buffer = |ty: &Type| unit.is_pointer(ty) && unit.signature(ty).is_none();
    match unit.pointee(declared).map(|it| unit.resolve(&it)) {
        // A `void *` with no length is a context, which is only kept.
        Some(Type::Void) => parameters.get(index + 1).is_some_and(is_size),
        Some(_) => true,
        None => is_size(declared) && index > 0 && is_buffer(&parameters[index - 1]),
    }
    .then_some(false)
}

/// `None` where the proof is enough, and else what is wrong with the tests, if there are any.
type Lack = Option<Option<Gap>>;

/// Whether the loop's counter is also held below a constant, as in `i < n && i < 16`.
fn has_second_limit(function: &Function, comparison: ExprId) -> bool {
    let Some(&ExprKind::Binary("&&", first, second)) =
        function[comparison].parent.map(|it| &function[it].kind)
    else {
        return false;
    };
    match (&function[first].kind, &function[second].kind) {
        (&ExprKind::Binary("<" | "<=", a, a_limit), &ExprKind::Binary("<" | "<=", b, b_limit)) => {
            function.path(a).is_some_and(|it| Some(it) == function.path(b))
                && function.constant(a_limit).or(function.constant(b_limit)).is_some()
        }
        _ => false,
    }
}

/// The bounds that the value's type gives, with any casts around it.
fn bounds_of_type(function: &Function, unit: ExprId) -> Option<(i128, i128)> {
    let casts =
        function.ancestors(unit).skip(1).take_while(|&it| matches!(function[it].kind, ExprKind::Cast(..)));
    let sizes = casts.chain([unit]).filter(|&it| function.is_unsigned(it));
    let bytes = sizes.filter_map(|it| function.unit.layout(&function.type_of(it))).map(|it| it.size).min()?;
    (bytes <= 4).then(|| (0, (1 << (8 * bytes)) - 1))
}

/// For a value behind a mask or a remainder: whether it can still be too small, and too large.
fn past_mask(function: &Function, used: Use) -> Option<(bool, bool)> {
    let ExprKind::Index { base, index } = function[used.at].kind else { return None };
    let ExprKind::Binary(operator @ ("&" | "%"), value, limit) = function[index].kind else { return None };
    let largest = function.constant(limit)? - i128::from(operator == "%");
    let is_signed = !function.is_unsigned(value)
        && !function.is_unsigned(limit)
        && !function.text(limit).contains("sizeof");
    Some((
        operator == "%" && is_signed && bounds_of_type(function, used.operand).is_none(),
        largest >= function.array_length(base)?.into(),
    ))
}

fn number(need: &Need, used: Use, proof: Proof) -> Lack {
    let (function, unit) = (&need.site.function, need.site.unit);
    if let Some((is_too_small, is_too_large)) = past_mask(function, used) {
        let gap = (is_too_small && proof.low.is_none()).then_some(Gap::LowerBound);
        return gap.or((is_too_large && proof.high.is_none()).then_some(Gap::LooseBound)).map(Some);
    }
    let is_wrong =
        |limit| matches!(limit, Some(Limit::Constant(it)) if need.is_safe(it.into()) == Some(false));
    if bounds_of_type(function, unit)
        .is_some_and(|(low, high)| [low, high].iter().all(|&it| need.is_safe(it) == Some(true)))
    {
        return None;
    }
    let low = proof.low.or(function.is_unsigned(unit).then_some(Limit::Constant(0)));
    let needs_low = need.claims().contains(&Claim::BoundedBelow);
    match (low.is_some() || !needs_low, proof.high.is_some()) {
        (true, true) => {
            (is_wrong(proof.high) || (needs_low && is_wrong(low))).then_some(Some(Gap::LooseBound))
        }
        // Only what a test has found out of range gets here.
        (false, true) if matches!(proof.high, Some(Limit::Constant(..0))) => Some(Some(Gap::IgnoredCheck)),
        (false, true) => Some(Some(Gap::LowerBound)),
        (_, false) if proof.may_wrap => Some(Some(Gap::Overflow)),
        (_, false) if matches!(proof.low, Some(Limit::Constant(2..))) && is_wrong(proof.low) => {
            Some(Some(Gap::IgnoredCheck))
        }
        (_, false) => Some(proof.low.filter(|_| !function.is_unsigned(unit)).map(|_| Gap::UpperBound)),
    }
}

/// What is wrong with a string that is known to be readable.
fn string(site: &Site, used: Use, proof: Proof) -> Option<Gap> {
    let (function, arguments) = (&site.function, site.function.arguments(used.at));
    let is_last = arguments.last().is_some_and(|&it| function.uncast(it) == used.operand);
    let room = function
        .callee(used.at)
        .filter(|name| matches!(library::plain_name(name), "strcpy" | "stpcpy" | "strcat") && is_last);
    match (room.and_then(|_| function.array_length(function.uncast(arguments[0]))), proof.high) {
        (Some(room), Some(Limit::Constant(most))) if i128::from(most) > room.into() => Some(Gap::LooseBound),
        _ => (is_last && site.parameter() == Some(Parameter::Memory(Shape::Format))).then_some(Gap::Format),
    }
}

fn pointer(site: &Site, used: Use, proof: Proof) -> Lack {
    let function = &site.function;
    let takes_null = matches!(function[used.at].kind, ExprKind::Call { .. })
        && used.kind != UseKind::Call
        && matches!(site.parameter(), None | Some(Parameter::Memory(Shape::Block)));
    match (proof.accepted, proof.is_null) {
        (_, Some(true)) => (!takes_null).then_some(Some(Gap::Null)),
        (Some(Limit::Constant(bytes)), _) => {
            let needed = extent(function, used).map_or(1, |(offset, length)| offset + length);
            (i128::from(bytes) < needed.into()).then_some(Some(Gap::ShortCheck))
        }
        _ if proof.is_complete() => string(site, used, proof).map(Some),
        _ if proof.is_refused => Some(Some(Gap::IgnoredCheck)),
        (_, is_null) => Some(is_null.map(|_| Gap::OnlyNull)),
    }
}
