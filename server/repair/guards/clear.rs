//! Zeroes an object from its start, so that the attacker can read nothing in it that was not put there.

use super::insert;
use crate::c::{ExprId, ExprKind, Function, Root, StmtKind, VarId, library};
use crate::finding::{Edit, Place, Refusal};
use crate::repair::{Scene, code, header, syntax};

/// The edits, and the patch's title.
pub fn edits(scene: &Scene, place: &Place) -> Result<(Vec<Edit>, String), Refusal> {
    let function = &*scene.function;
    let value = place.unit.as_deref().and_then(|unit| function.find(place.span, unit));
    let edits = match value.and_then(|value| function.path(value)).map(|path| path.root) {
        Some(Root::Local(var)) if function.unit.is_pointer(&function[var].ty) => {
            Some((var, allocate(scene, var)))
        }
        Some(Root::Local(var)) => Some((var, fill(scene, var).unwrap_or_default())),
        _ => None,
    };
    let (var, edits) = edits.filter(|(_, edits)| !edits.is_empty()).ok_or_else(|| {
        Refusal::Unfit("The object is neither a local variable nor allocated by `malloc` here.".into())
    })?;
    Ok((edits, format!("Clear `{}` before it is filled in", function[var].name)))
}

fn allocate(scene: &Scene, var: VarId) -> Vec<Edit> {
    let function = &*scene.function;
    let assigned = function.ast.exprs().filter_map(|(_, expr)| match expr.kind {
        ExprKind::Assign { target, value, .. } if is_variable(function, target, var) => Some(value),
        _ => None,
    });
    let edit = |value| {
        let call = function.uncast(value);
        let is_malloc = function.callee(call).is_some_and(|it| library::plain_name(&it) == "malloc");
        let size = code::of(function, *function.arguments(call).first()?);
        (is_malloc && function[call].is_spelled)
            .then(|| code::replace(function[call].span, &scene.style.call("calloc", &["1", &size])))
    };
    assigned.chain(function[var].init).filter_map(edit).collect()
}

fn is_variable(function: &Function, expr: ExprId, var: VarId) -> bool {
    matches!(function[expr].kind, ExprKind::Local(own) if own == var)
}

fn fill(scene: &Scene, var: VarId) -> Option<Vec<Edit>> {
    let (function, style) = (&*scene.function, &scene.style);
    let name = function[var].name.as_str();
    let mut statements = function.ast.stmts();
    let (declaration, _) =
        statements.find(|(_, it)| matches!(&it.kind, StmtKind::Declare(all) if all.contains(&var)))?;
    // After the block's declarations, as C89 has it, unless one of them needs the object.
    let later = syntax::following(function, declaration).into_iter().take_while(|&it| {
        syntax::is_declaration(function, it) && !syntax::mentions(function, function[it].span, name)
    });
    let is_array = function.unit.pointee(&function[var].ty).is_some();
    let address = format!("{}{name}", if is_array { "" } else { "&" });
    let call = style.call("memset", &[&address, "0", &style.size_of(name)]);
    let mut edits = insert::after(scene, later.last().unwrap_or(declaration), &vec![(0, call + ";")]);
    if !function.unit.knows("memset".into()) {
        edits.push(header::include_line(scene, b"string.h", "#include <string.h>"));
    }
    Some(edits)
}
