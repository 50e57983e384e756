//! The ways in which a wasm2c module reaches its host, besides the results of its exports: the imports, which it calls
//! by name, and the contents of its linear memory.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::crossing::Arrival;
use super::fact::{Fact, Origin, Taint};
use super::scope::Scope;
use crate::c::{Function, Point, Source, Word, wasm2c};
use crate::checks::proof::Project;
use crate::finding::Carrier;

/// The offsets of the names of the imports that `source` defines.
fn imports(source: &Source) -> impl Iterator<Item = u32> {
    source.functions().filter(|it| wasm2c::module_prefix(&it.name).is_some()).map(|it| it.name_span.start)
}

/// The places of the victim's functions that define an import, or may name a linear memory's bytes.
pub fn border(scope: &Scope) -> Vec<(Arc<Source>, u32)> {
    let imports = scope.files().iter().flat_map(|source| imports(source).map(|it| (source.clone(), it)));
    let words = scope.interface.cached().keys().copied().chain([Word::Field(wasm2c::MEMORY_DATA.into())]);
    imports.chain(words.flat_map(|it| scope.readers(it).to_vec())).collect()
}

/// The same among the functions that macros write, as they often do a host's loads and its imports.
pub fn written(scope: &Scope) -> Vec<Arc<Function>> {
    let all = scope.files().iter().flat_map(|source| {
        scope
            .interface
            .program
            .written_functions(source, |_, item| scope.extent.holds(source.name, item.start))
    });
    let is_wanted =
        |it: &Arc<Function>| wasm2c::module_prefix(&it.name).is_some() || !contents(scope, it).is_empty();
    all.filter_map(|it| it.function).filter(is_wanted).collect()
}

/// One arrival for each linear memory whose bytes `function` names.
pub fn contents(scope: &Scope, function: &Arc<Function>) -> Vec<Arrival> {
    let mut seen = FxHashSet::default();
    let mentions = function.ast.exprs().filter(|it| {
        scope.interface.memory_field(function, it.0).is_some_and(|it| it == wasm2c::MEMORY_DATA)
    });
    let paths =
        mentions.filter_map(|it| Some((it.0, function.path(it.0)?))).filter(|it| seen.insert(it.1.clone()));
    let taint = Taint { is_window: true, ..Taint::default() };
    let arrival = |(mention, path)| Arrival {
        function: function.clone(),
        entry: wasm2c::MEMORY.into(),
        carrier: Carrier::Memory,
        call: Some(mention),
        ty: function.type_of(mention),
        start: Point::ENTRY,
        facts: vec![Fact { path, taint, origin: Origin::Persistent }],
    };
    paths.map(arrival).collect()
}
