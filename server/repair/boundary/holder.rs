//! The variable or field that holds a value when it has just arrived.

use crate::c::{ExprId, ExprKind, Function, Type, VarId};
use crate::finding::Place;
use crate::repair::{code, syntax};

/// The variable or field that a call's result is stored in.
pub fn receiver(function: &Function, call: ExprId) -> Option<String> {
    stored(function, call).map(|(name, _)| name)
}

pub fn stored(function: &Function, call: ExprId) -> Option<(String, Type)> {
    let value = syntax::with_casts(function, call);
    match function[value].parent.map(|it| &function[it].kind) {
        Some(&ExprKind::Assign { operator: "=", target, .. })
            if target != value && syntax::is_pure(function, target) =>
        {
            Some((code::of(function, target), function.type_of(target)))
        }
        Some(_) => None,
        None => function
            .ast
            .vars()
            .find(|(_, var)| var.init == Some(value))
            .map(|(_, var)| (var.name.to_string(), var.ty.clone())),
    }
}

pub fn parameter(function: &Function, place: &Place) -> Option<VarId> {
    function.parameters.iter().copied().find(|&it| Some(function[it].name.as_str()) == place.unit.as_deref())
}

/// The object that a callee can write through `argument`.
pub fn written_through(function: &Function, argument: ExprId) -> Option<(String, Type)> {
    let argument = Some(function.uncast(argument)).filter(|&it| syntax::is_pure(function, it))?;
    match function[argument].kind {
        ExprKind::AddressOf(object) => Some((code::of(function, object), function.type_of(object))),
        _ => {
            let (text, ty) = (code::of(function, argument), function.type_of(argument));
            let target = function.unit.pointee(&ty)?;
            Some(if function.unit.record(&target).is_some() {
                (text, ty)
            } else {
                (format!("*{}", code::operand(&text)), target)
            })
        }
    }
}

/// The field at `path` in a struct or behind a pointer to one: its code, its type, and that pointer.
pub fn member(
    function: &Function,
    holder: &str,
    ty: &Type,
    path: &str,
) -> Option<(String, Type, Option<String>)> {
    let (mut code, mut own) = (code::postfix_operand(holder), ty.clone());
    for field in path.replace("->", ".").split('.') {
        let target = function.unit.pointee(&own);
        code += if target.is_some() { "->" } else { "." };
        code += field;
        own = function.unit.field_type(&*function.unit.record(&target.unwrap_or(own))?, field.into())?;
    }
    Some((code, own, function.unit.is_pointer(ty).then(|| holder.to_owned())))
}
