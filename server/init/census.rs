//! Which file defines each function, and which files call it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Names;
use crate::c::{Program, Source};
use crate::paths::{self, base_name, folder_of};

/// What is called only from such a folder, or from tests, is not what the program relies on.
const SIDE_FOLDERS: [&str; 6] = ["example", "examples", "doc", "docs", "fuzz", "bench"];

pub struct File {
    pub source: Arc<Source>,
    pub exports: Names,
    /// The functions of other files, and the macros.
    pub calls: Names,
}

pub struct Census {
    /// The `.c` files.
    pub files: BTreeMap<&'static str, File>,
    /// Every function that the project defines or calls.
    pub functions: Names,
    pub exporters: FxHashMap<&'static str, Vec<&'static str>>,
    callers: FxHashMap<&'static str, Vec<&'static str>>,
    headers: Vec<Arc<Source>>,
    /// For each function, the indexes of the headers that declare it.
    declarers: FxHashMap<&'static str, Vec<usize>>,
}

impl Census {
    pub fn new(program: &Program) -> Self {
        let (sources, headers): (Vec<_>, Vec<_>) =
            program.summed_up().cloned().partition(|source| source.name.ends_with(".c"));
        let file = |source: Arc<Source>| {
            let exports = source.defined().filter(|&it| it != "main" && source.exports(it));
            let calls = source.mentioned().filter(|&it| !source.defines(it));
            let (exports, calls) =
                (exports.map(|it| it.as_str()).collect(), calls.map(|it| it.as_str()).collect());
            (source.name.as_str(), File { source, exports, calls })
        };
        let files: BTreeMap<_, _> = sources.into_par_iter().map(file).collect();
        let mut declarers = FxHashMap::<_, Vec<usize>>::default();
        let declared: Vec<Vec<_>> = headers.par_iter().map(|it| it.declared_names().collect()).collect();
        for (index, names) in declared.into_iter().enumerate() {
            names.into_iter().for_each(|it| declarers.entry(it.as_str()).or_default().push(index));
        }
        let mut census = Self {
            declarers,
            functions: files.values().flat_map(|it| it.source.mentioned()).map(|it| it.as_str()).collect(),
            exporters: FxHashMap::default(),
            callers: FxHashMap::default(),
            files,
            headers,
        };
        for (&name, file) in &census.files {
            file.exports.iter().for_each(|&it| census.exporters.entry(it).or_default().push(name));
            if !is_side_file(name) {
                file.calls.iter().for_each(|&it| census.callers.entry(it).or_default().push(name));
            }
        }
        // C++ is not analysed, but its calls of a C library can be fuzzed.
        for source in program.cpp().all().filter(|it| !is_side_file(&it.name)) {
            for function in source.mentioned().filter(|&it| !source.defines(it)).map(|it| it.as_str()) {
                census.functions.insert(function);
                census.callers.entry(function).or_default().push(source.name.as_str());
            }
        }
        census
    }

    /// The C and C++ files that call `function`, other than tests and examples.
    pub fn callers(&self, function: &str) -> &[&'static str] {
        self.callers.get(function).map_or(&[], Vec::as_slice)
    }

    /// What `sources` export and no other file does, and those of them that other files call.
    pub fn surface(&self, sources: &Names) -> (Names, Names) {
        let exports = sources.iter().flat_map(|file| &self.files[file].exports).copied();
        let is_own = |file: &&str| sources.contains(file) || is_side_file(file);
        let offered: Names = exports.filter(|it| self.exporters[it].iter().all(is_own)).collect();
        let is_called = |function: &&str| self.callers(function).iter().any(|file| !sources.contains(file));
        let called = offered.iter().copied().filter(is_called).collect();
        (offered, called)
    }

    fn declaring(&self, functions: &Names) -> impl Iterator<Item = &Arc<Source>> {
        let indexes = BTreeSet::from_iter(functions.iter().filter_map(|it| self.declarers.get(it)).flatten());
        indexes.into_iter().map(|&it| &self.headers[it])
    }

    /// The base names of the project's headers that declare one of `functions`.
    pub fn headers_declaring(&self, functions: &Names) -> BTreeSet<String> {
        self.declaring(functions).map(|it| base_name(it.name.trim_end_matches(".in")).to_owned()).collect()
    }

    /// Every function in the project's headers that declare one of `functions`.
    pub fn declared_beside(&self, functions: &Names) -> Names {
        self.declaring(functions).flat_map(|header| header.declared_names()).map(|it| it.as_str()).collect()
    }
}

/// A program that is merely named like a test may be the library's only caller, so it counts.
pub fn is_side_file(file: &str) -> bool {
    paths::is_test(file, || false) || folder_of(file).split('/').any(|folder| SIDE_FOLDERS.contains(&folder))
}
