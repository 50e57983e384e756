//! What a tree does when nobody attacks it. A patched tree is held against these.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::behaviour::Behaviour;
use crate::c::library;
use crate::paths::base_name;
use crate::runner::{Warning, digest};

/// How often each thing occurs, by file. No line is kept, so that it survives edits.
pub type Tally = BTreeMap<String, BTreeMap<String, usize>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    pub workloads: Vec<Behaviour>,
    /// By the digest of each message.
    pub warnings: Tally,
    pub sanitizer_settings: Tally,
    /// Those of C++ files are among them.
    #[serde(default)]
    pub covers_cpp: bool,
    pub unchecked_values: Tally,
    /// The IDs of the static findings, with those that others have absorbed.
    #[serde(default)]
    pub finding_ids: BTreeSet<String>,
}

impl Facts {
    /// Version 1 has the messages of warnings themselves.
    pub fn migrate(&mut self) {
        for own in self.warnings.values_mut() {
            *own = own.iter().map(|(message, &count)| (digest([message]), count)).collect();
        }
    }
}

pub fn tally(all: impl IntoIterator<Item = (String, String)>) -> Tally {
    let mut tally = Tally::new();
    for (file, what) in all {
        *tally.entry(file).or_default().entry(what).or_default() += 1;
    }
    tally
}

/// A compiler names a file from the folder that it runs in, so only the last part counts.
pub fn warning_tally(warnings: &[Warning]) -> Tally {
    tally(warnings.iter().map(|it| (base_name(&it.file).to_owned(), message_key(it))))
}

/// An old warning about a call is the same one when it names the call's wrapper.
pub fn message_key(warning: &Warning) -> String {
    digest([warning.message.replace(library::WRAPPER_PREFIX, "")])
}

/// Each file and item whose count is greater in `after` than in `before`.
pub fn grown<'a>(before: &'a Tally, after: &'a Tally) -> impl Iterator<Item = (&'a str, &'a str)> {
    let all = after.iter().flat_map(|(file, own)| own.iter().map(move |(what, count)| (file, what, count)));
    all.filter(|&(file, what, count)| before.get(file).and_then(|it| it.get(what)) < Some(count))
        .map(|(file, what, _)| (file.as_str(), what.as_str()))
}
