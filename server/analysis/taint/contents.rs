//! The fields and elements behind a hostile object that a function goes on to name.

use super::body::{Body, Mention};
use super::fact::{Fact, Origin, Part, Taint, has_deref};
use crate::analysis::interface::{Interface, can_do_harm};
use crate::c::{ExprId, ExprKind, Function, Name, Step, Type};
use crate::policy::Standing;

/// A fact for each field and element behind `fact` that the function names, so that each of them is checked,
/// and overwritten, on its own.
pub fn implied(interface: &Interface, body: &Body, fact: &Fact) -> Vec<Fact> {
    let mut found: Vec<Fact> = Vec::new();
    if matches!(fact.origin, Origin::Implied | Origin::Ambient) || fact.taint.is_offset {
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
                // The header that says what the field is has not been found.
                || (matches!(rest.last(), Some(Step::Field { .. })) && object_type(function, mention) == Type::Unknown)
                || is_small_number(function, mention)
                || is_text_field(function, mention)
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
            Some(part) => match reach(interface, body, fact, mention) {
                Some((is_shared, standing)) => Taint {
                    part,
                    is_shared,
                    is_shallow: fact.taint.is_shallow,
                    is_unended: is_text_field(function, mention),
                    ..Taint::default()
                }
                .with(standing),
                None => continue,
            },
            None => continue,
        };
        found.push(Fact { path: mention.object.clone(), taint, origin: Origin::Implied });
    }
    found
}

/// Whether the policy says that the object of a mention behind `fact` is the victim's own.
pub fn is_trusted(interface: &Interface, body: &Body, fact: &Fact, mention: &Mention) -> bool {
    reach(interface, body, fact, mention).is_none()
}

/// Whether the attacker can still change the object of a mention behind `fact`, and what the policy says of it.
/// `None` if it is, or lies behind, a field that is trusted.
fn reach(
    interface: &Interface,
    body: &Body,
    fact: &Fact,
    mention: &Mention,
) -> Option<(bool, Option<Standing>)> {
    let (function, steps) = (&*body.function, &mention.object.steps);
    let standing = |length: usize| {
        let is_field =
            matches!(steps[length - 1], Step::Field { .. }) && !interface.attack.compartment.trust.is_empty();
        let own = body
            .mentions(fact.path.root)
            .iter()
            .filter(|_| is_field)
            .find(|it| it.object.steps[..] == steps[..length])?;
        let Part::Field { record, field } = field(function, own.expr)? else { return None };
        interface.field_standing(&function.unit, record, field)
    };
    let (mut is_shared, mut last) =
        (fact.taint.is_shared, fact.taint.is_private.then_some(Standing::Private));
    for (index, step) in steps.iter().enumerate().skip(fact.path.steps.len()) {
        if *step == Step::Deref {
            is_shared = last != Some(Standing::Private);
        }
        last = standing(index + 1);
        (last != Some(Standing::Trusted)).then_some(())?;
    }
    Some((is_shared, last))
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

/// It need not hold a NUL.
fn is_text_field(function: &Function, mention: &Mention) -> bool {
    matches!(mention.object.steps.last(), Some(Step::Field { .. })) && is_char_array(function, mention.expr)
}

pub fn is_char_array(function: &Function, expr: ExprId) -> bool {
    matches!(function.unit.resolve(&function.type_of(expr)), Type::Array(element, _) if function.unit.layout(&element).is_some_and(|it| it.size == 1))
}

/// Whether the function puts a NUL among some bytes, or looks for one there.
pub fn minds_terminator(function: &Function) -> bool {
    let is_nul = |it: ExprId| function.constant(function.uncast(it)) == Some(0);
    let is_byte = |it: ExprId| {
        matches!(function[it].kind, ExprKind::Index { index, .. } if !is_nul(index))
            && function.unit.layout(&function.type_of(it)).is_some_and(|it| it.size == 1)
    };
    function.ast.exprs().any(|(id, expr)| match expr.kind {
        ExprKind::Binary("==" | "!=", a, b) | ExprKind::Assign { target: a, value: b, .. } => {
            (is_byte(a) && is_nul(b)) || (is_byte(b) && is_nul(a))
        }
        ExprKind::Call { .. } => function.callee(id).is_some_and(|it| it == "memchr" || it == "strnlen"),
        _ => false,
    })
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

/// Whether the pointer `expr` goes on as a pointer to something else, by a cast, an argument or an assignment.
pub fn loses_type(function: &Function, expr: ExprId) -> bool {
    let unit = &function.unit;
    let key = |ty: &Type| unit.record(&unit.pointee(ty)?).map(|it| it.key);
    let wanted = match function[expr].parent.map(|it| (it, &function[it].kind)) {
        Some((_, ExprKind::Cast(ty, _))) => Some(Type::clone(ty)),
        Some((_, &ExprKind::Assign { target, value, .. })) if value == expr => Some(function.type_of(target)),
        Some((call, ExprKind::Call { arguments, .. })) => {
            let index = arguments.iter().position(|&it| it == expr);
            index.map(|index| {
                function.signature(call).and_then(|it| it.parameters.get(index).cloned()).unwrap_or_default()
            })
        }
        Some(_) => None,
        None => function.ast.vars().find(|it| it.1.init == Some(expr)).map(|it| it.1.ty.clone()),
    };
    wanted.is_some_and(|it| !unit.is_integer(&it) && key(&it) != key(&function.type_of(expr)))
}
