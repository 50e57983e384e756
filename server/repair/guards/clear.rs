//! Zeroes an object from its start, so that the attacker can read nothing in it that was not put there.

use super::insert;
use crate::c::{ExprId, ExprKind, Function, Root, StmtKind, VarId, library};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::{edit, header, syntax};

/// The edits, and the patch's title.
pub fn edits(context: &Context) -> Result<(Vec<Edit>, String), Refusal> {
    let function = &*context.function;

    let edits = match context.value.and_then(|value| function.path(value)).map(|path| path.root) {
        Some(Root::Local(var)) if function.unit.is_pointer(&function[var].ty) => {
            Some((var, allocate(context, var)))
        }
        Some(Root::Local(var)) => Some((var, fill(context, var).unwrap_or_default())),
        _ => None,
    };
    let (var, edits) = edits.filter(|(_, edits)| !edits.is_empty()).ok_or_else(|| {
        Refusal::Unfit("The object is neither a local variable nor allocated by `malloc` here.".into())
    })?;
    Ok((edits, format!("Clear `{}` before it is filled in", function[var].name)))
}

fn allocate(context: &Context, var: VarId) -> Vec<Edit> {
    let function = &*context.function;
    let assigned = function.ast.exprs().filter_map(|(_, expr)| match expr.kind {
        ExprKind::Assign { target, value, .. } if is_variable(function, target, var) => Some(value),
        _ => None,
    });
    let edit = |value| {
        let call = function.uncast(value);
        let is_malloc = function.callee(call).is_some_and(|it| library::plain_name(&it) == "malloc");
        let size = Expr::of(function, *function.arguments(call).first()?);
        (is_malloc && function[call].is_spelled).then(|| {
            edit::replace(
                function[call].span,
                &context.style.print(&Expr::call("calloc", [Expr::number(1), size])),
            )
        })
    };
    assigned.chain(function[var].init).filter_map(edit).collect()
}

fn is_variable(function: &Function, expr: ExprId, var: VarId) -> bool {
    matches!(function[expr].kind, ExprKind::Local(own) if own == var)
}

fn fill(context: &Context, var: VarId) -> Option<Vec<Edit>> {
    let (function, style) = (&*context.function, &context.style);
    let object = Expr::variable(function, var);
    let mut statements = function.ast.stmts();
    let (declaration, _) =
        statements.find(|(_, it)| matches!(&it.kind, StmtKind::Declare(all) if all.contains(&var)))?;
    // After the block's declarations, as C89 has it, unless one of them needs the object.
    let later = syntax::following(function, declaration).into_iter().take_while(|&it| {
        syntax::is_declaration(function, it) && !syntax::mentions(function, function[it].span, &object)
    });
    let is_array = function.unit.pointee(&function[var].ty).is_some();
    let address = if is_array { object.clone() } else { object.prefixed("&") };
    let call = Expr::call("memset", [address, Expr::number(0), object.size()]);
    let mut edits =
        insert::after(context, later.last().unwrap_or(declaration), &vec![(0, style.statement(&call))]);
    if !function.unit.knows("memset".into()) {
        edits.push(header::include_line(context, b"string.h", "#include <string.h>"));
    }
    Some(edits)
}
