//! The variable or field that holds a value when it has just arrived.

use super::expr::Expr;
use super::syntax;
use crate::c::{ExprId, ExprKind, Function, Type};

/// The variable or field that a call's result is stored in.
pub fn receiver(function: &Function, call: ExprId) -> Option<Expr> {
    stored(function, call).map(|(name, _)| name)
}

/// The variable or field that a call's result is stored in, with its type.
pub fn stored(function: &Function, call: ExprId) -> Option<(Expr, Type)> {
    let value = syntax::with_casts(function, call);
    match function[value].parent.map(|it| &function[it].kind) {
        Some(&ExprKind::Assign { operator: "=", target, .. })
            if target != value && syntax::is_pure(function, target) =>
        {
            Some((Expr::of(function, target), function.type_of(target)))
        }
        Some(_) => None,
        None => function
            .ast
            .vars()
            .find(|(_, var)| var.init == Some(value))
            .map(|(id, var)| (Expr::variable(function, id), var.ty.clone())),
    }
}

/// The object that a callee can write through `argument`.
pub fn written_through(function: &Function, argument: ExprId) -> Option<(Expr, Type)> {
    let argument = Some(function.uncast(argument)).filter(|&it| syntax::is_pure(function, it))?;
    match function[argument].kind {
        ExprKind::AddressOf(object) => Some((Expr::of(function, object), function.type_of(object))),
        _ => {
            let (pointer, ty) = (Expr::of(function, argument), function.type_of(argument));
            let target = function.unit.pointee(&ty)?;
            Some(if function.unit.record(&target).is_some() {
                (pointer, ty)
            } else {
                (pointer.prefixed("*"), target)
            })
        }
    }
}

/// The field at `path` in a struct or behind a pointer to one: its expression, its type, and that pointer.
pub fn member(
    function: &Function,
    holder: &Expr,
    ty: &Type,
    path: &str,
) -> Option<(Expr, Type, Option<Expr>)> {
    let (mut member, mut own) = (holder.clone(), ty.clone());
    for field in path.replace("->", ".").split('.') {
        let target = function.unit.pointee(&own);
        member = member.member(field.into(), target.is_some());
        own = function.unit.field_type(&*function.unit.record(&target.unwrap_or(own))?, field.into())?;
    }
    Some((member, own, function.unit.is_pointer(ty).then(|| holder.clone())))
}
