//! A patch that has not been accepted yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::finding::{Patch, Strategy};
use crate::workspace::Snapshot;

/// The current tree with one more patch, which may have grown by further guards.
pub struct Candidate {
    pub title: String,
    pub at: Strategy,
    pub files: BTreeSet<String>,
    /// The titles of its guards, each with its function.
    pub guards: BTreeSet<(String, Option<String>)>,
    pub snapshot: Arc<Snapshot>,
}

impl Candidate {
    pub fn new(on: &Snapshot, patch: Patch) -> Self {
        let files = patch.files.iter().map(|it| it.file.clone()).collect();
        Self {
            snapshot: on.with(&patch.files, &[]),
            title: patch.title,
            at: patch.strategy,
            files,
            guards: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, patch: Patch) {
        let more = Self::new(&self.snapshot, patch);
        self.files.extend(more.files);
        self.snapshot = more.snapshot;
    }
}
