//! Finds the calls that reach an interface function through a pointer of the victim's: a variable, a parameter,
//! a field or a table.

use std::sync::Arc;

use super::pointers::{Direction, Holder, Pointers, is_called, tables};
use super::scope::Scope;
use crate::analysis::interface::{PointerCalls, address};
use crate::c::{ExprId, ExprKind, Function, Key};

/// The calls of interface functions through pointers, and the functions that hold those calls.
/// `naming` are the functions that spell an interface function, and `keys` the words by which they do.
pub fn calls(scope: &Scope, naming: &[Arc<Function>], keys: &[Key]) -> (PointerCalls, Vec<Arc<Function>>) {
    let compartment = scope.interface.attack.compartment;
    let mut pointers = Pointers::new(scope, Direction::Forwards);
    for function in naming {
        let takes_address = |(id, _): (ExprId, _)| match function[id].kind {
            ExprKind::Global(name) | ExprKind::String(name) => {
                compartment.exports(&name) && !is_called(function, id)
            }
            _ => false,
        };
        if function.ast.exprs().any(takes_address) {
            pointers.read_function(function);
        }
    }
    pointers.read_tables(&tables(scope, keys));

    // A loader gives its pointers the names of the functions that it puts in them.
    let called =
        pointers.calls.keys().copied().filter(|it| matches!(it, Holder::Function(_) | Holder::Global(_)));
    let taken = pointers.named_in.iter().filter(|(symbol, source)| !source.defines(symbol.name));
    let starts = taken.map(|(&symbol, _)| Holder::Function(symbol)).chain(called);
    let mut entries = Vec::from_iter(starts.filter_map(|holder| match holder {
        Holder::Function(it) | Holder::Global(it) if compartment.exports(&it.name) => Some((it.name, holder)),
        _ => None,
    }));
    // A call that can reach several entries is put down to the first of them by name.
    entries.sort_by_key(|(entry, _)| *entry);
    pointers.reach(&Vec::from_iter(entries.iter().map(|(_, start)| *start)));
    let (mut calls, mut functions) = (PointerCalls::default(), Vec::new());
    for (entry, start) in entries {
        for holder in pointers.reach(&[start]) {
            for (function, call) in pointers.calls.get(&holder).into_iter().flatten() {
                calls.entry((address(function), *call)).or_insert(entry);
                functions.push(function.clone());
            }
        }
    }
    (calls, functions)
}
