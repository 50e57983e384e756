//! The fields and elements behind a hostile object that a function goes on to name.

use super::body::{Body, Mention};
use super::fact::{Fact, Origin, Part, Taint, has_deref};
use crate::analysis::interface::can_do_harm;
use crate::c::{ExprId, ExprKind, Function, Name, Step, Type};

/// A fact for each field and element behind `fact` that the function names, so that each of them is checked,
/// and overwritten, on its own.
pub fn implied(body: &Body, fact: &Fact) -> Vec<Fact> {
    let mut found: Vec<Fact> = Vec::new();
    if fact.origin == Origin::Implied || fact.taint.is_offset {
        return found;
    }
    let function = &*body.function;
    for mention in body.mentions(fact.path.root) {
        let overlaid = is_overlaid(function, mention, fact).then_some((&[][..], false));
        let Some((rest, is_sure)) = mention.object.after(&fact.path).or(overlaid) else { continue };
        let is_behind = has_deref(rest);
        if (rest.is_empty() && is_sure)
            || (is_behind && fact.taint.is_shallow)
            || found.iter().any(|it| it.path == mention.object)
            || !(can_do_harm(&function.unit, &object_type(function, mention))
                || is_small_number(function, mention)
                // A host puts its numbers together from the bytes of a linear memory.
                || (fact.taint.is_window && function.unit.is_integer(&object_type(function, mention))))
        {
            continue;
        }
        let part = match fact.taint.part {
            _ if rest.iter().any(|it| matches!(it, Step::Field { .. })) => field(function, mention.expr),
            Part::Whole if is_behind => Some(Part::Element),
            part => Some(part),
        };
        let taint = match part {
            Some(_) if rest.is_empty() => fact.taint,
            Some(part) => Taint { part, is_shared: fact.taint.is_shared || is_behind, ..Taint::default() },
            None => continue,
        };
        found.push(Fact { path: mention.object.clone(), taint, origin: Origin::Implied });
    }
    found
}

/// Whether the mention is of another field of the union that holds the fact.
fn is_overlaid(function: &Function, mention: &Mention, fact: &Fact) -> bool {
    let ExprKind::Member { base, is_arrow, .. } = function[mention.expr].kind else { return false };
    let whole = || {
        if is_arrow { function.unit.pointee(&function.type_of(base)) } else { Some(function.type_of(base)) }
    };
    let [own, other] = [&mention.object, &fact.path].map(|it| it.steps.split_last().map(|it| it.1));
    own.is_some()
        && own == other
        && whole().and_then(|it| function.unit.record(&it)).is_some_and(|it| it.is_union)
}

/// A field of one byte is a kind or a length, where the bytes of an array are data.
fn is_small_number(function: &Function, mention: &Mention) -> bool {
    matches!(mention.object.steps.last(), Some(Step::Field { .. }))
        && matches!(function.unit.resolve(&object_type(function, mention)), Type::Number(it) if !it.is_floating && it.spelling != "_Bool")
}

fn object_type(function: &Function, mention: &Mention) -> Type {
    match function[mention.expr].kind {
        ExprKind::AddressOf(inner) => function.type_of(inner),
        _ => function.type_of(mention.expr),
    }
}

/// The innermost field that `expr` is, or is an element of.
fn field(function: &Function, mut expr: ExprId) -> Option<Part> {
    let mut names: Vec<&str> = Vec::new();
    let whole = loop {
        match function[expr].kind {
            ExprKind::Member { base, field, is_arrow } => {
                names.insert(0, field.as_str());
                match function[base].kind {
                    _ if is_arrow => break function.unit.pointee(&function.type_of(base))?,
                    ExprKind::Member { .. } => expr = base,
                    _ => break function.type_of(base),
                }
            }
            ExprKind::Index { base: inner, .. }
            | ExprKind::Deref(inner)
            | ExprKind::AddressOf(inner)
            | ExprKind::Cast(_, inner)
            | ExprKind::Step { target: inner, .. }
            | ExprKind::Binary("+", inner, _) => expr = inner,
            _ => return None,
        }
    };
    Some(Part::Field { record: record_name(&whole), field: Name::from(&names.join(".")) })
}

pub fn record_name(ty: &Type) -> Name {
    let plain = if let Type::Const(inner) = ty { inner } else { ty };
    Name::from(plain.declare("").as_deref().unwrap_or("a struct"))
}
