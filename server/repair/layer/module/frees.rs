//! The structs that the host may free while the module has called it. Such memory can serve the module next, so no layer
//! can hold it unchanged.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::source::target_of;
use crate::c::{ExprId, ExprKind, Function, Name, Program};
use crate::checks::Call;

/// How many calls deep the search goes.
const MOST_DEPTH: usize = 3;

/// The keys of the structs that one of `imports` frees, or a function that it calls.
pub fn freed_structs(program: &Program, imports: impl Iterator<Item = Arc<Function>>) -> FxHashSet<Name> {
    let (mut level, mut seen, mut freed) =
        (Vec::from_iter(imports), FxHashSet::default(), FxHashSet::default());
    for depth in 0..=MOST_DEPTH {
        for function in std::mem::take(&mut level) {
            for call in function.calls() {
                let structs =
                    function.arguments(call).iter().filter_map(|&it| Some((it, target_of(&function, it)?)));
                freed.extend(structs.filter(|it| frees(program, &function, call, it.0, 0)).map(|it| it.1));
                let callee = function.callee(call).filter(|&it| depth < MOST_DEPTH && seen.insert(it));
                level.extend(callee.and_then(|it| program.definition(it, &function)));
            }
        }
    }
    freed
}

/// Whether `call` frees its `argument`, itself or through functions that take it with no type.
fn frees(program: &Program, function: &Function, call: ExprId, argument: ExprId, depth: usize) -> bool {
    if let Some(known) = Call::built_in(function, call) {
        return known.contract.frees();
    }
    let Some(index) = function.arguments(call).iter().position(|&it| it == argument) else { return false };
    let is_untyped = function.signature(call).is_some_and(|it| {
        it.parameters
            .get(index)
            .and_then(|it| function.unit.pointee(it))
            .is_some_and(|it| !function.unit.is_complete(&it))
    });
    let callee = function.callee(call).filter(|_| is_untyped && depth < MOST_DEPTH);
    callee.and_then(|it| program.definition(it, function)).is_some_and(|callee| {
        let is_passed = |it: ExprId| {
            matches!(callee[callee.uncast(it)].kind, ExprKind::Local(var) if callee.parameters.get(index) == Some(&var))
        };
        callee.calls().any(|inner| {
            callee.arguments(inner).iter().any(|&it| is_passed(it) && frees(program, &callee, inner, it, depth + 1))
        })
    })
}
