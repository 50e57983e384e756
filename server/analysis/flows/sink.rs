//! Whether one use of a hostile value can do harm, given the tests before it.

use std::sync::Arc;

use super::fact::Taint;
use super::proof::{Limit, Proof, is_unsigned};
use crate::analysis::classify;
use crate::analysis::need::{Claim, Need};
use crate::analysis::rank::extent;
use crate::analysis::site::{self, Site};
use crate::c::library::{Conversion, Parameter};
use crate::c::{ExprKind, Function, Type, Use, UseKind};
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
        UseKind::Argument(index) => (Role::Forward, !is_known_to_rely(function, used, index)?),
        _ => (Role::Consume, false),
    };
    let usage = site::usage(function, used);
    let site = Site { function: function.clone(), unit: used.operand, used: Some(used), role, usage, hop: 0 };
    let check = classify::check(&site);
    let need = Need { policy, site: &site, check, hostile: None };
    let lack =
        if check == Check::Domain { number(&need, taint.proof) } else { pointer(&site, used, taint.proof) };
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
    if let Some(parameter) = function.library_parameter(used.at, index) {
        return (parameter != Parameter::Other).then_some(true);
    }
    if let Some(conversion) = function.conversion(used.at, index) {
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

fn number(need: &Need, proof: Proof) -> Lack {
    let (function, unit) = (&need.site.function, need.site.unit);
    let is_wrong =
        |limit| matches!(limit, Some(Limit::Constant(it)) if need.is_safe(it.into()) == Some(false));
    let largest = function
        .unit
        .layout(&function.type_of(unit))
        .filter(|it| it.size <= 2)
        .map(|it| (1 << (8 * it.size)) - 1);
    let is_unsigned = is_unsigned(function, unit);
    let needs_low = need.claims().contains(&Claim::BoundedBelow) && !is_unsigned;
    match (proof.low.is_some() || !needs_low, proof.high.is_some()) {
        _ if is_unsigned && largest.is_some_and(|it| need.is_safe(it) == Some(true)) => None,
        (true, true) if is_wrong(proof.high) || (needs_low && is_wrong(proof.low)) => {
            Some(Some(Gap::LooseBound))
        }
        (true, true) => None,
        (false, true) => Some(Some(Gap::LowerBound)),
        (_, false) => Some(proof.low.map(|_| Gap::UpperBound)),
    }
}

fn pointer(site: &Site, used: Use, proof: Proof) -> Lack {
    let function = &site.function;
    let takes_null = matches!(function[used.at].kind, ExprKind::Call { .. })
        && used.kind != UseKind::Call
        && matches!(site.parameter(), None | Some(Parameter::Freed));
    match (proof.accepted, proof.is_null) {
        (_, Some(true)) => (!takes_null).then_some(Some(Gap::Null)),
        (Some(Limit::Constant(bytes)), _) => {
            let needed = extent(function, used).map_or(1, |(offset, length)| offset + length);
            (i128::from(bytes) < needed.into()).then_some(Some(Gap::ShortCheck))
        }
        _ if proof.is_complete() => None,
        _ if proof.is_refused => Some(Some(Gap::IgnoredCheck)),
        (_, is_null) => Some(is_null.map(|_| Gap::OnlyNull)),
    }
}
