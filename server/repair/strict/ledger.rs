//! Guards for handles and for allocator callbacks, which accept only what was handed out.
//!
//! ```c
//! static struct civguard_ledger blocks_handed_out;
//!
//! static void *take(size_t size) { return civguard_hand_out(malloc(size), &blocks_handed_out); }
//!
//! static void give(void *block)
//! {
//!     if (block != NULL && !civguard_take_back(block, &blocks_handed_out))
//!         civguard_fail("invalid block from libpix");
//!     free(block);
//! }
//! ```

use std::sync::Arc;

use crate::c::{ExprId, ExprKind, Function, Type, UseKind, VarId};
use crate::finding::{Carrier, Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::guards::Guard;
use crate::repair::guards::{declarations, insert};
use crate::repair::oracles::Test;
use crate::repair::position::Position;
use crate::repair::{boundary, edit, syntax, words};

/// The guard, and the first function that it changes.
pub fn guard<'a>(context: &Context<'a>) -> Result<(Guard, Context<'a>), Refusal> {
    let (own, unit) = (&context.function, &context.function.unit);
    let is_argument = matches!(context.finding.carrier, Some(Carrier::Argument { .. }));
    let parameter = context.parameter().filter(|_| is_argument);
    let parameter =
        parameter.ok_or_else(|| Refusal::Unfit("The value is no argument that comes back.".into()))?;
    let kind = target(own, &own[parameter].ty);
    let name = match &kind {
        Some(Type::Void) if release(own, parameter).is_some() => "blocks_handed_out".to_owned(),
        Some(Type::Record { tag, .. }) if !syntax::is_stream(own, &own[parameter].ty) => {
            let words = tag.map_or(vec!["handle".into()], |tag| words::split(&tag));
            format!("{}_handed_out", words.join("_"))
        }
        _ => {
            let name = own[parameter].name;
            return Err(Refusal::Unfit(format!("`{name}` is neither a handle nor a block that is freed.")));
        }
    };
    let mut guard = guard_parameter(context, parameter, &name)?;
    if unit.knows(name.as_str().into()) {
        return Ok((guard, context.clone()));
    }

    let mut first = context.clone();
    let mut has_issuer = false;
    for function in exposed(context) {
        let (other, known) = (context.within(function.clone()), guard.edits.len());
        for value in issued(&function, &kind) {
            let span = function[value].span;
            let call = context.style.print(&Expr::call("civguard_hand_out", []));
            guard.edits.push(edit::insert(span.start, &call[..call.len() - ")".len()]));
            guard.edits.push(edit::insert(span.end, &format!(", &{name})")));
            has_issuer = true;
        }
        // Whatever frees such a pointer has to strike it out, or the ledger would vouch for freed memory.
        for &var in function.parameters.iter().filter(|_| function.span != own.span) {
            if target(&function, &function[var].ty) == kind && release(&function, var).is_some() {
                guard.edits.extend(guard_parameter(&other, var, &name)?.edits);
            }
        }
        if guard.edits.len() > known && function.span.start < first.function.span.start {
            first = other;
        }
    }
    if !has_issuer {
        let (file, name) = (own.source.name, own[parameter].name);
        return Err(Refusal::Unfit(format!("No function in `{file}` hands out what `{name}` takes.")));
    }
    guard.edits.insert(0, declaration(&first, &name));
    Ok((guard, first))
}

/// Declares the ledger before the context's function.
pub fn declaration(first: &Context, name: &str) -> Edit {
    let (function, newline) = (&first.function, first.style.newline);
    let definition = function.source.functions().find(|it| it.span.contains(function.name_span));
    let start = insert::start_of_comment(first, definition.map_or(function.span, |it| it.span).start);
    edit::insert(start, &format!("static struct civguard_ledger {name};{newline}{newline}"))
}

fn target(function: &Function, ty: &Type) -> Option<Type> {
    function.unit.pointee(ty).map(|it| function.unit.resolve(&it))
}

/// The call that frees the parameter.
fn release(function: &Function, parameter: VarId) -> Option<ExprId> {
    let is_parameter = |expr: ExprId| matches!(function[expr].kind, ExprKind::Local(it) if it == parameter);
    let frees = |call| {
        function.callee(call).is_some_and(|name| {
            words::says(&name, "*free munmap")
                || (words::says(&name, "*realloc") && function.unit.is_pointer(&function.returns))
        })
    };
    let mut uses = function.uses().iter().filter(|it| matches!(it.kind, UseKind::Argument(_)));
    uses.find(|it| is_parameter(it.operand) && frees(it.at)).map(|it| it.at)
}

fn guard_parameter(context: &Context, parameter: VarId, ledger: &str) -> Result<Guard, Refusal> {
    let function = &*context.function;
    let test = |strikes| Test::HandedOut { ledger: Expr::name(ledger), strikes };
    let release = release(function, parameter).and_then(|call| Position::of(function, call));
    // With a count of references, only the last call frees it.
    let sometimes = release.as_ref().filter(|it| {
        function[it.stmt].parent != Some(function.body)
            || syntax::exprs_in(function, function.span)
                .any(|it| matches!(function[it].kind, ExprKind::Step { .. }))
    });
    let mut guard = boundary::on_entry(context, parameter, test(release.is_some() && sometimes.is_none()))?;
    if let Some(position) = sometimes {
        let check = guard.check.with(test(true));
        let lines =
            check.calls(context, None).into_iter().map(|call| (0, context.style.statement(&call))).collect();
        let edits: Vec<Edit> = declarations::insert_before(context, position.stmt, &lines, Vec::new());
        guard.edits.extend(edits);
    }
    Ok(guard)
}

/// The functions of the file that the other side can call: those of the interface, and callbacks.
fn exposed(context: &Context) -> Vec<Arc<Function>> {
    let source = &context.function.source;
    let is_exposed = |name: &str| {
        context.policy.compartments.iter().any(|it| it.exports(name)) || source.takes_address(name.into())
    };
    let functions = source.functions().filter(|it| is_exposed(&it.name));
    functions.filter_map(|it| context.program.function_at(source, it.name_span.start)).collect()
}

/// The values by which a function hands out a pointer to `kind`: results, and stores to an out-parameter.
fn issued(function: &Function, kind: &Option<Type>) -> Vec<ExprId> {
    let allocates =
        function.calls().any(|it| function.callee(it).is_some_and(|it| words::says(&it, "*alloc")));
    let returned = function.returned_values().filter(|_| target(function, &function.returns) == *kind);
    let stored = function.ast.exprs().filter_map(|(_, expr)| match expr.kind {
        ExprKind::Assign { operator: "=", target: to, value } => {
            let ExprKind::Deref(pointer) = function[to].kind else { return None };
            let is_out =
                matches!(function[pointer].kind, ExprKind::Local(it) if function.parameters.contains(&it));
            (is_out && target(function, &function.type_of(to)) == *kind).then_some(value)
        }
        _ => None,
    });
    let is_real = |&it: &ExprId| function[it].is_spelled && function.constant(it).is_none();
    returned.chain(stored).filter(is_real).filter(|_| allocates || *kind != Some(Type::Void)).collect()
}
