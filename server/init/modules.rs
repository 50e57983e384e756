//! The wasm2c modules that the project calls. The C that wasm2c writes for them need not be there yet.

use std::collections::BTreeMap;

use super::census::Census;
use super::{Candidate, Kind, Names};
use crate::c::{Program, wasm2c};

pub fn candidates(program: &Program, census: &Census) -> Vec<Candidate> {
    let is_generated =
        |file: &&str| census.files.get(file).is_some_and(|it| wasm2c::is_generated(&it.source));
    let mut modules: BTreeMap<&str, Names> = BTreeMap::new();
    for &function in &census.functions {
        // An import is named like an export, and the host defines it.
        let is_import = census.exporters.get(function).is_some_and(|it| !it.iter().all(is_generated));
        if let Some(module) = wasm2c::module_name(function)
            .filter(|_| !is_import && !census.callers(function).iter().all(is_generated))
        {
            modules.entry(module).or_default().insert(function);
        }
    }
    let candidate = |(module, called): (&str, Names)| {
        let exports =
            Names::from_iter(called.iter().filter_map(|it| it.strip_prefix(wasm2c::module_prefix(it)?)));
        // The module's own source defines its exports by their plain names, and the host calls none of those.
        let own = exports.iter().filter(|it| {
            census
                .callers(it)
                .iter()
                .all(|file| census.exporters.get(*it).is_some_and(|own| own.contains(file)))
        });
        let sources = Names::from_iter(own.filter_map(|it| census.exporters.get(it)).flatten().copied());
        let is_host = |file: &&str| called.iter().any(|it| census.callers(it).contains(file));
        // A header may rename the exports for another release of wabt.
        let spelled = program.summed_up().flat_map(|it| {
            it.words()
                .plain()
                .map(|it| wasm2c::module_prefix(it).filter(|_| wasm2c::module_name(it) == Some(module)))
        });
        Candidate {
            name: module.into(),
            kind: Kind::Module { prefixes: spelled.flatten().map(String::from).collect() },
            public: called.clone(),
            offered: called.clone(),
            sources: sources.into_iter().filter(|it| !is_host(it)).collect(),
            called,
            headers: Default::default(),
        }
    };
    modules.into_iter().map(candidate).collect()
}
