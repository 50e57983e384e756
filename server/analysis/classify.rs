//! Names a placed crash: the check that it needs, its category, its weakness and what is at stake.

use super::crash::suspect::Suspect;
use super::site::Site;
use crate::c::{Type, Use, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Access, Capability, Carrier, Category, Check, Class, Crash, Fault, Finding, Usage};
use crate::policy::{Compartment, Goal};

pub fn check(site: &Site) -> Check {
    let (function, unit) = (&site.function, &site.function.unit);
    let ty = function.type_of(function.as_address(site.unit).unwrap_or(site.unit));
    let conversion = match site.used {
        Some(Use { kind: UseKind::Argument(index), at, .. }) => checks::conversion(function, at, index),
        _ => None,
    };
    match (site.parameter(), &site.usage) {
        (Some(Parameter::Memory(Shape::Stream) | Parameter::Memory(Shape::Descriptor)), _) => Check::Format,
        (Some(Parameter::Length | Parameter::Size), _)
        | (_, Usage::Index | Usage::LoopBound | Usage::Compute) => Check::Domain,
        _ if unit.is_integer(&ty) => Check::Domain,
        (Some(Parameter::Memory(Shape::Writable)), _) | (_, Usage::Write) => Check::Writable,
        (
            Some(
                Parameter::Memory(Shape::String)
                | Parameter::Memory(Shape::Prefix)
                | Parameter::Memory(Shape::Format),
            ),
            _,
        ) => Check::String,
        (Some(Parameter::Memory(Shape::Readable) | Parameter::Memory(Shape::Block)), _) => Check::Mapped,
        _ if unit.pointee(&ty).is_some_and(|target| unit.is_stream(&target)) => Check::Format,
        _ if conversion.is_some_and(|it| !matches!(it, Conversion::Value | Conversion::Other)) => {
            Check::String
        }
        _ if unit.is_string(&ty) => Check::String,
        _ => Check::Mapped,
    }
}

/// A pointer that the victim can only hand on, and a number that it uses as a descriptor, are handles.
pub fn refine(class: Option<Class>, site: &Site) -> Option<Class> {
    let unit = &site.function.unit;
    let target = unit.pointee(&site.function.type_of(site.unit));
    let is_opaque =
        target.is_some_and(|it| matches!(unit.resolve(&it), Type::Record { .. }) && !unit.is_complete(&it));
    match class {
        Some(Class::Pointer) if is_opaque && matches!(site.usage, Usage::Pass { .. }) => Some(Class::Handle),
        Some(Class::Scalar) if site.parameter() == Some(Parameter::Memory(Shape::Descriptor)) => {
            Some(Class::Handle)
        }
        class => class,
    }
}

/// Fills in what follows from the crash, and from the class, carrier and check that `finding` already has.
pub fn consequences(
    finding: &mut Finding,
    crash: &Crash,
    compartment: &Compartment,
    suspect: Option<&Suspect>,
) {
    let is_lock = matches!(&finding.usage, Some(Usage::Pass { callee }) if ["mutex", "rwlock", "spin_", "_cond_"].iter().any(|it| callee.contains(it)));
    let is_inside_lock = matches!(&finding.carrier, Some(Carrier::Field { field: Some(field), .. }) if field.contains("__data."));
    finding.category = match (finding.check, finding.class) {
        _ if is_lock || is_inside_lock => Some(Category::Lock),
        (Some(Check::Format), _) | (_, Some(Class::Handle)) => Some(Category::Object),
        (Some(Check::Domain), _) | (None, Some(Class::Scalar)) => Some(Category::Index),
        (Some(_), _) | (None, Some(Class::Pointer)) => Some(Category::Pointer),
        (None, Some(Class::Structured)) => Some(Category::Object),
        (None, None) => None,
    };
    finding.cwe = match (crash.fault, finding.check, &finding.usage) {
        (Fault::BadFree, ..) => Some(763),
        (Fault::Stale, ..) => Some(825),
        (Fault::BadSize, ..)
            if crash
                .error
                .as_ref()
                .is_some_and(|error| error.contains("alloc") || error.contains("memory")) =>
        {
            Some(789)
        }
        (_, Some(Check::Domain), Some(Usage::Index)) => Some(129),
        (_, Some(Check::Domain), Some(Usage::LoopBound)) => Some(606),
        (_, Some(Check::Domain), _) => Some(1284),
        (_, Some(_), _)
            if crash.address == Some(0) && suspect.and_then(|it| it.value?.exact()) == Some(0) =>
        {
            Some(476)
        }
        (_, Some(_), _) | (Fault::WildJump, ..) => Some(822),
        _ => None,
    };
    // The attacker chose the address if its value is what faulted.
    let is_chosen = suspect
        .is_some_and(|it| it.is_at_fault() && it.value.is_some_and(|value| value.exact().is_some()))
        && finding.check != Some(Check::Domain);
    let either = |plain, arbitrary| if is_chosen { arbitrary } else { plain };
    let own = match (crash.fault, crash.access) {
        (Fault::WildJump, _) => Some(either(Capability::Execute, Capability::ArbitraryExecute)),
        (Fault::BadFree | Fault::BadSize, _) => Some(Capability::Allocator),
        (_, Some(Access::Write)) => Some(either(Capability::Write, Capability::ArbitraryWrite)),
        (_, Some(Access::Read)) => Some(either(Capability::Read, Capability::ArbitraryRead)),
        _ => None,
    };
    finding.capabilities = crash
        .capabilities
        .iter()
        .copied()
        .chain(own)
        .chain(crash.is_near_null().then_some(Capability::Null))
        .collect();
    finding.capabilities.sort();
    finding.capabilities.dedup();
    let goals: &[Goal] = match finding.class {
        Some(Class::Pointer) => &[Goal::Availability, Goal::Integrity],
        Some(Class::Scalar) => &[Goal::Integrity, Goal::Availability],
        Some(Class::Structured | Class::Handle) => &[Goal::Confidentiality, Goal::Integrity],
        None => &[Goal::Availability],
    };
    let goals = match (crash.hit_canary() || finding.is_only_mapped(), crash.access) {
        (true, Some(Access::Read)) => &[Goal::Confidentiality],
        (true, Some(Access::Write)) => &[Goal::Integrity],
        (true, None) => &[Goal::Confidentiality, Goal::Integrity][..],
        (false, _) => goals,
    };
    finding.impact = goals.iter().copied().filter(|goal| compartment.protect.contains(goal)).collect();
}
