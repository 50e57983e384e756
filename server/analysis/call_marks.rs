//! Tells the crossings of one function apart, for their IDs.
//!
//! A call's position alone would hand its ID to any call that is put before it. So where a function calls one entry
//! more than once, a call's mark has the literals among its arguments, its position among the calls with the same
//! literals, and how many of those there are. Adding or removing such a call then gives its twins new IDs, and
//! gives none of them another's. A guard changes none of this, so an ID survives its own fix.

use rustc_hash::FxHashMap;

use super::interface::{CallMark, CallMarks, Interface, address, spells};
use super::site::callee;
use crate::c::{ExprId, ExprKind, Function, Name};

/// What tells `call`, or else the parameters of `function`, from the function's other crossings.
pub fn call_mark(interface: &Interface, function: &Function, call: Option<ExprId>) -> CallMark {
    let marks = interface.marks.entry(address(function)).or_default().clone();
    marks.get_or_init(|| call_marks(interface, function)).get(&call).cloned().unwrap_or_default()
}

fn call_marks(interface: &Interface, function: &Function) -> CallMarks {
    let namesakes = interface.program.files_defining(function.name);
    let namesakes =
        Vec::from_iter(namesakes.filter(|it| {
            it.name != function.source.name && interface.attack.is_victims(it) && !it.is_test()
        }));
    let is_in_namesake = |entry: Name| {
        let mut files = namesakes.iter().filter(|it| it.mentions(entry));
        files.any(|source| source.functions_named(function.name).any(|it| spells(source, it.span, &entry)))
    };
    let literal = |&argument: &ExprId| match function[function.uncast(argument)].kind {
        ExprKind::String(text) => format!("\"{text}\""),
        _ => function.constant(argument).map(|it| it.to_string()).unwrap_or_default(),
    };
    let (mut positions, mut twins) = (FxHashMap::default(), FxHashMap::default());
    let mut entries: FxHashMap<Name, (usize, bool)> = FxHashMap::default();
    let mut calls = Vec::new();
    for call in function.calls() {
        let Some(&entry) = interface.entries_at(function, call).first() else { continue };
        let literals = Vec::from_iter(function.arguments(call).iter().map(literal)).join(",");
        entries.entry(entry).or_insert_with(|| (0, is_in_namesake(entry))).0 += 1;
        let position = next(positions.entry(callee(function, call)).or_default());
        let among_twins = next(twins.entry((entry, literals.clone())).or_default());
        calls.push((call, position, among_twins, (entry, literals)));
    }
    let mark = |(call, position, among_twins, key): (_, _, _, (Name, String))| {
        let (count, has_namesake) = entries[&key.0];
        let among_calls = (count > 1).then(|| format!("({}) {among_twins}/{}", key.1, twins[&key]));
        (Some(call), CallMark { among_calls, position, has_namesake })
    };
    let parameters = CallMark { has_namesake: !namesakes.is_empty(), ..CallMark::default() };
    calls.into_iter().map(mark).chain([(None, parameters)]).collect()
}

fn next(count: &mut usize) -> usize {
    std::mem::replace(count, *count + 1)
}
