//! Patches that are tried out in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::finding::{Crash, FileChange, Finding, Patch, Strategy};
use crate::workspace::{Snapshot, Workspace};

/// The project with one more patch, which has not been accepted yet and may grow by further guards.
pub struct Candidate {
    pub title: String,
    pub at: Strategy,
    pub files: BTreeSet<String>,
    pub snapshot: Arc<Snapshot>,
}

/// The one workspace in which all patches are tried, so that only what a patch changes is analysed again.
pub struct Trials {
    workspace: Workspace,
    /// The files that some trial has changed.
    changed: BTreeSet<String>,
}

impl Trials {
    pub fn new(base: &Snapshot) -> Self {
        Self { workspace: base.origin.fork(), changed: BTreeSet::new() }
    }

    /// The project with the texts of `on`, and `changes` made to them.
    pub fn snapshot(&mut self, on: &Snapshot, changes: &[FileChange]) -> Arc<Snapshot> {
        self.changed.extend(changes.iter().map(|it| it.file.clone()));
        for file in &self.changed {
            let change = changes.iter().find(|it| it.file == *file);
            let text = change.map(|it| it.after().into()).or_else(|| on.text(file.as_ref()));
            self.workspace.set_text(&on.root.join(file), text);
        }
        self.workspace.snapshot()
    }

    pub fn candidate(&mut self, on: &Snapshot, patch: &Patch) -> Candidate {
        let files = patch.files.iter().map(|it| it.file.clone()).collect();
        Candidate {
            snapshot: self.snapshot(on, &patch.files),
            title: patch.title.clone(),
            at: patch.strategy,
            files,
        }
    }

    pub fn extend(&mut self, candidate: &mut Candidate, patch: &Patch) {
        candidate.files.extend(patch.files.iter().map(|it| it.file.clone()));
        candidate.snapshot = self.snapshot(&candidate.snapshot, &patch.files);
    }

    pub fn add_crashes(&mut self, crashes: &[Crash]) {
        self.workspace.add_crashes(crashes);
    }

    /// Leaves out the crashes that no patch for one of `findings` can touch, which saves placing them again after each.
    pub fn focus_on(&mut self, findings: &[&Finding], all: &[Finding]) {
        let places = findings.iter().flat_map(|it| it.places().chain(&it.boundary));
        let own = BTreeSet::from_iter(places.map(|place| &place.function));
        let is_near = |other: &&Finding| {
            other.path.iter().any(|step| own.contains(&step.function))
                || other.places().any(|place| own.contains(&place.function))
        };
        let near = all.iter().filter(is_near).chain(findings.iter().copied());
        let origins = near.flat_map(|it| it.origins.clone());
        self.workspace.set_focus(Some(origins.collect()));
    }
}
