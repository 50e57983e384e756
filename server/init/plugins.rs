//! The files that the rest of the project calls only through a table of their functions.

use rayon::prelude::*;

use super::census::{Census, File, is_side_file};
use super::{Candidate, Kind, Names};
use crate::c::Word;
use crate::paths::base_name;

pub fn candidates(census: &Census, libraries: &[Candidate]) -> Vec<Candidate> {
    let is_library =
        |file: &str| libraries.iter().any(|it| it.sources.len() == 1 && it.sources.contains(file));
    let candidate = |(&name, file): (&&'static str, &File)| {
        let is_called_by_name = file.exports.iter().any(|function| !census.callers(function).is_empty());
        if is_called_by_name || is_side_file(name) || is_library(name) {
            return None;
        }
        let is_called_outside = |field| {
            let callers = census.callers(field).iter().filter(|&&caller| caller != name);
            callers
                .filter_map(|it| census.files.get(it))
                .any(|it| it.source.words().functions(Word::Field(field.into())).next().is_some())
        };
        let hooks = file.source.hooks();
        let called: Names = hooks.iter().map(|(_, function)| function.as_str()).collect();
        hooks.iter().any(|(field, _)| is_called_outside(field.as_str())).then(|| Candidate {
            name: base_name(name).trim_end_matches(".c").into(),
            kind: Kind::Plugin(name.into()),
            offered: file.source.defined().map(|it| it.as_str()).collect(),
            public: called.clone(),
            called,
            sources: Names::from([name]),
            headers: Default::default(),
        })
    };
    census.files.par_iter().filter_map(candidate).collect()
}
