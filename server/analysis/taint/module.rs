//! The ways in which a wasm2c module reaches its host, besides the results of its exports: the imports, which it calls
//! by name, and the contents of its linear memory.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::crossing::Arrival;
use super::fact::{Fact, Origin, Taint};
use super::scope::Scope;
use crate::c::{Function, Point, Source, Word, wasm2c};
use crate::finding::Carrier;

/// The offsets of the names of the imports that `source` defines.
pub fn imports(source: &Source) -> impl Iterator<Item = u32> {
    source.functions().filter(|it| wasm2c::module_prefix(&it.name).is_some()).map(|it| it.name_span.start)
}

/// The places of the victim's functions that define an import, or may name a linear memory's bytes.
pub fn border(scope: &Scope) -> Vec<(Arc<Source>, u32)> {
    let imports = scope.files().iter().flat_map(|source| imports(source).map(|it| (source.clone(), it)));
    imports.chain(scope.readers(Word::Field(wasm2c::MEMORY_DATA.into())).iter().cloned()).collect()
}

/// One arrival for each linear memory whose bytes `function` names.
pub fn contents(function: &Arc<Function>) -> Vec<Arrival> {
    let mut seen = FxHashSet::default();
    let mentions = function.ast.exprs().filter(|it| function.linear_memory_of(it.0).is_some());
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
