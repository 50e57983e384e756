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
//!         return;
//!     free(block);
//! }
//! ```

use std::sync::Arc;

use super::insert;
use crate::c::{ExprId, ExprKind, Function, Type, UseKind, VarId};
use crate::finding::{Carrier, Edit, Place, Refusal};
use crate::repair::need::Need;
use crate::repair::position::Position;
use crate::repair::test::Test;
use crate::repair::{Guard, Scene, boundary, code, failure, syntax};

/// The guard, and the first function that it changes.
pub fn guard<'a>(scene: &Scene<'a>, place: &Place) -> Result<(Guard, Scene<'a>), Refusal> {
    let (own, unit) = (&scene.function, &scene.function.unit);
    let is_argument = matches!(scene.finding.carrier, Some(Carrier::Argument { .. }));
    let parameter = boundary::parameter(own, place).filter(|_| is_argument);
    let parameter =
        parameter.ok_or_else(|| Refusal::Unfit("The value is no argument that comes back.".into()))?;
    let kind = target(own, &own[parameter].ty);
    let name = match &kind {
        Some(Type::Void) if release(own, parameter).is_some() => "blocks_handed_out".to_owned(),
        Some(Type::Record { tag, .. }) if !syntax::is_stream(own, &own[parameter].ty) => {
            let words = tag.map_or(vec!["handle".into()], |tag| code::words(&tag));
            format!("{}_handed_out", words.join("_"))
        }
        _ => {
            let name = own[parameter].name;
            return Err(Refusal::Unfit(format!("`{name}` is neither a handle nor a block that is freed.")));
        }
    };
    let mut guard = check(scene, parameter, &name)?;
    if unit.knows(name.as_str().into()) {
        return Ok((guard, scene.clone()));
    }

    let mut first = scene.clone();
    let mut has_issuer = false;
    for function in exposed(scene) {
        let (other, known) = (scene.within(function.clone()), guard.edits.len());
        for value in issued(&function, &kind) {
            let span = function[value].span;
            let call = scene.style.call("civguard_hand_out", &[""]);
            guard.edits.push(code::insert(span.start, call.trim_end_matches(')')));
            guard.edits.push(code::insert(span.end, &format!(", &{name})")));
            has_issuer = true;
        }
        // Whatever frees such a pointer has to strike it out, or the ledger would vouch for freed memory.
        for &var in function.parameters.iter().filter(|_| function.span != own.span) {
            if target(&function, &function[var].ty) == kind && release(&function, var).is_some() {
                guard.edits.extend(check(&other, var, &name)?.edits);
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
    let definition = own.source.functions().find(|it| it.span.contains(first.function.name_span));
    let start = insert::start_of_comment(&first, definition.map_or(first.function.span, |it| it.span).start);
    let newline = scene.style.newline;
    guard
        .edits
        .insert(0, code::insert(start, &format!("static struct civguard_ledger {name};{newline}{newline}")));
    Ok((guard, first))
}

fn target(function: &Function, ty: &Type) -> Option<Type> {
    function.unit.pointee(ty).map(|it| function.unit.resolve(&it))
}

/// The call that frees the parameter.
fn release(function: &Function, parameter: VarId) -> Option<ExprId> {
    let is_parameter = |expr: ExprId| matches!(function[expr].kind, ExprKind::Local(it) if it == parameter);
    let frees = |call| {
        function.callee(call).is_some_and(|name| code::says(&name, "*free *realloc munmap"))
            && (failure::is_release(function, call) || function.unit.is_pointer(&function.returns))
    };
    let mut uses = function.uses().iter().filter(|it| matches!(it.kind, UseKind::Argument(_)));
    uses.find(|it| is_parameter(it.operand) && frees(it.at)).map(|it| it.at)
}

fn check(scene: &Scene, parameter: VarId, ledger: &str) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let need = |strikes| Need::HandedOut { ledger: ledger.to_owned(), strikes };
    let release = release(function, parameter).and_then(|call| Position::of(function, call));
    // With a count of references, only the last call frees it.
    let sometimes = release.as_ref().filter(|it| {
        function[it.stmt].parent != Some(function.body)
            || syntax::exprs_in(function, function.span)
                .any(|it| matches!(function[it].kind, ExprKind::Step { .. }))
    });
    let mut guard = boundary::on_entry(scene, parameter, need(release.is_some() && sometimes.is_none()))?;
    if let Some(position) = sometimes {
        let test = Test { need: need(true), ..guard.test.clone() };
        let lines = test.calls(scene, None).into_iter().map(|call| (0, call + ";")).collect();
        let edits: Vec<Edit> = insert::before(scene, position.stmt, &lines, Vec::new());
        guard.edits.extend(edits);
    }
    Ok(guard)
}

/// The functions of the file that the other side can call: those of the interface, and callbacks.
fn exposed(scene: &Scene) -> Vec<Arc<Function>> {
    let source = &scene.function.source;
    let tokens: Vec<_> = source.lexemes(source.whole()).map(|(_, text)| text).collect();
    let is_exposed = |name: &str| {
        scene.policy.compartments.iter().any(|it| it.exports(name))
            || tokens.windows(2).any(|it| it[0] == name.as_bytes() && it[1] != b"(")
    };
    let functions = source.functions().filter(|it| is_exposed(&it.name));
    functions.filter_map(|it| scene.program.function_at(source, it.name_span.start)).collect()
}

/// The values by which a function hands out a pointer to `kind`: results, and stores to an out-parameter.
fn issued(function: &Function, kind: &Option<Type>) -> Vec<ExprId> {
    let allocates =
        function.calls().any(|it| function.callee(it).is_some_and(|it| code::says(&it, "*alloc")));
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
