//! Finds uninitialized memory and padding that the victim hands to the attacker.

use std::sync::Arc;

use super::report::unproven;
use super::scope::Scope;
use crate::analysis::merge::{self, Keyed};
use crate::analysis::steps::place_of;
use crate::c::library;
use crate::c::{Effect, Event, ExprId, ExprKind, Function, Name, Path, Root, Step, Type};

use crate::finding::{Carrier, Category, Class, Confidence, Finding, Gap, Role, Usage};
use crate::policy::Goal;

/// An object that the attacker is about to be able to read.
struct Handover {
    /// The expression that gives it away, and the one at which it is gone.
    value: ExprId,
    at: ExprId,
    object: Path,
    ty: Type,
    entry: Name,
    carrier: Carrier,
    /// The attacker may be meant to fill the object, so it counts as input only if the victim has written some of it.
    may_be_output: bool,
}

pub fn findings(scope: &Scope, function: &Arc<Function>) -> Vec<Keyed> {
    let attack = scope.interface.attack;
    if !attack.compartment.protect.contains(&Goal::Confidentiality) {
        return Vec::new();
    }
    let handovers = if attack.is_outward { arguments(scope, function) } else { answers(scope, function) };
    let finding = |handover: Handover| {
        let (gap, category, note) = leak(function, &handover)?;
        let site = place_of(function, handover.value, Role::Forward);
        let is_record = function.unit.record(&handover.ty).is_some();
        let mut finding = Finding {
            class: Some(if is_record { Class::Structured } else { Class::Pointer }),
            victim: Some(attack.victim(scope.policy, Some(&function.source.name)).into()),
            boundary: Some(site.clone()),
            site: Some(site),
            usage: Some(Usage::Pass {
                callee: if attack.is_outward { handover.entry.to_string() } else { attack.attacker().into() },
            }),
            carrier: Some(handover.carrier),
            gap: Some(gap),
            category: Some(category),
            impact: vec![Goal::Confidentiality],
            cwe: Some(if gap == Gap::Padding { 200 } else { 908 }),
            confidence: Confidence::Medium,
            ..unproven(scope, &handover.entry)
        };
        finding.notes.insert(0, note);
        let call = attack.is_outward.then_some(handover.at);
        Some(merge::by_crossing(finding, scope.interface, function, call))
    };
    handovers.into_iter().filter_map(finding).collect()
}

/// What `value` points to, or the struct that it is.
fn handed(function: &Function, value: ExprId) -> Option<(Path, Type)> {
    let (path, ty) = (function.path(value)?, function.type_of(function.uncast(value)));
    match function.unit.pointee(&ty) {
        Some(target) => Some((path.then(&[Step::Deref]), target)),
        None => function.unit.record(&ty).map(|_| (path, ty)),
    }
}

fn arguments(scope: &Scope, function: &Function) -> Vec<Handover> {
    let mut all = Vec::new();
    for (at, entry) in function.calls().filter_map(|it| Some((it, scope.entry_at(function, it)?))) {
        let parameters = function.signature(at).map_or(Vec::new(), |it| it.parameters.clone());
        for (index, (&value, declared)) in function.arguments(at).iter().zip(&parameters).enumerate() {
            let target = function.unit.pointee(declared);
            let may_be_output = target.is_some_and(|it| !matches!(it, Type::Const(_)));
            let is_context = may_be_output
                && function.unit.pointee(declared).is_some_and(|it| function.unit.resolve(&it) == Type::Void);
            if let Some((object, ty)) = handed(function, value).filter(|_| !is_context) {
                let carrier = Carrier::Argument { argument: index + 1 };
                all.push(Handover { value, at, object, ty, entry, carrier, may_be_output });
            }
        }
    }
    all
}

/// The structs that a safebox's function returns, or copies to where a parameter points.
fn answers(scope: &Scope, function: &Function) -> Vec<Handover> {
    let parameter = |target| {
        let path = function.path(target)?;
        let index = function.parameters.iter().position(|&it| path.root == Root::Local(it))?;
        Some((Carrier::OutParameter { argument: index + 1 }, path))
    };
    let returned = function.returned_values().map(|value| (value, value, Carrier::Result));
    let copied = function.ast.exprs().filter_map(|(at, expr)| match expr.kind {
        ExprKind::Assign { operator: "=", target, value } => parameter(target)
            .filter(|(_, path)| path.steps.contains(&Step::Deref))
            .map(|it| (value, at, it.0)),
        ExprKind::Call { ref arguments, .. }
            if scope
                .interface
                .contracts
                .stated(function, at)
                .is_some_and(|it| it.contract.copy() == Some((0, 1))) =>
        {
            Some((*arguments.get(1)?, at, parameter(arguments[0])?.0))
        }
        _ => None,
    });
    let handover = |(value, at, carrier)| {
        let (object, ty) = handed(function, value).filter(|(_, ty)| function.unit.record(ty).is_some())?;
        Some(Handover { value, at, object, ty, entry: function.name, carrier, may_be_output: false })
    };
    returned.chain(copied).filter_map(handover).collect()
}

/// The fields of the object that some path to the handover writes, with `None` for a write to anything else in it.
/// There is no list unless the object is known to start out uninitialized.
fn written(function: &Function, handover: &Handover) -> Option<Vec<Option<Name>>> {
    let (graph, object) = (function.graph(), &handover.object);
    let is_allocation = |value| {
        function
            .callee(function.uncast(value))
            .is_some_and(|it| matches!(library::plain_name(&it), "malloc" | "alloca"))
    };
    let (mut is_bare, mut is_known, mut fields) = (false, true, Vec::new());
    graph.walk_back(graph.point(handover.at), |point| {
        let mut goes_on = true;
        for effect in function.effects(point, object) {
            goes_on = false;
            match effect {
                Effect::Assigned { value: None, rest, .. } => is_bare |= !rest.contains(&Step::Deref),
                Effect::Assigned { value: Some(value), rest, .. }
                    if rest[..] == [Step::Deref] && is_allocation(value) =>
                {
                    is_bare = true
                }
                _ => is_known = false,
            }
        }
        if let Event::Evaluate(expr) = graph.event(point) {
            let is_taken = matches!(function[expr].kind, ExprKind::Assign { .. })
                || function.path(expr).is_some_and(|it| it.is_address());
            let is_own = function.ancestors(expr).any(|it| it == handover.value);
            let path = function.path(expr).filter(|_| is_taken && !is_own && is_escaping(function, expr));
            match path.as_ref().and_then(|it| it.after(object)) {
                Some(([Step::Field { name, .. }, ..], _)) => fields.push(Some(*name)),
                Some(_) => fields.push(None),
                None => {}
            }
        }
        goes_on && is_known
    });
    (is_bare && is_known).then_some(fields)
}

/// An array that is only indexed is not written by being named.
fn is_escaping(function: &Function, expr: ExprId) -> bool {
    !function[expr]
        .parent
        .is_some_and(|it| matches!(function[it].kind, ExprKind::Index { base, .. } if base == expr))
}

fn leak(function: &Function, handover: &Handover) -> Option<(Gap, Category, String)> {
    let unit = &function.unit;
    let written = written(function, handover)?;
    if written.contains(&None) || (written.is_empty() && handover.may_be_output) {
        return None;
    }
    let Some(record) = unit.record(&handover.ty).filter(|_| !written.is_empty()) else {
        return Some((Gap::Uninitialized, Category::Data, "Nothing has been written to it.".into()));
    };
    if record.is_union || record.fields.iter().any(|it| it.name.is_none() || it.bits.is_some()) {
        return None;
    }
    let members = unit.members(&record);
    let bare: Vec<_> = members.iter().filter(|it| !written.contains(&Some(it.name))).collect();
    if !bare.is_empty() {
        let category =
            if bare.iter().any(|it| unit.is_pointer(&it.ty)) { Category::Address } else { Category::Data };
        let names: Vec<_> = bare.iter().take(4).map(|it| format!("`{}`", it.name)).collect();
        let more = if bare.len() > names.len() {
            format!(" and {} more", bare.len() - names.len())
        } else {
            String::new()
        };
        return Some((
            Gap::Uninitialized,
            category,
            format!("Nothing has been written to {}{more}.", names.join(", ")),
        ));
    }
    let used: u64 = members.iter().map(|it| unit.layout(&it.ty).map(|it| it.size)).sum::<Option<u64>>()?;
    let padding = unit.layout(&handover.ty)?.size.checked_sub(used).filter(|&it| it > 0)?;
    Some((
        Gap::Padding,
        Category::Data,
        format!("Its fields are set, and its {padding} bytes of padding are not."),
    ))
}
