//! One project's state, for both front ends.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::finding::{Finding, InterfaceMention, Patch, Problem, Refusal, Strategy};
use crate::policy::Bound;
use crate::text::Text;

/// All paths are absolute.
#[derive(Clone, Debug)]
pub struct Options {
    pub root: PathBuf,
    pub policy: PathBuf,
    /// Read besides those that the policy names.
    pub findings: Vec<PathBuf>,
}

/// The nearest folder, at or above `start`, that holds a policy.
pub fn find_root(_start: &Path) -> Option<PathBuf> {
    todo!()
}

pub struct Workspace {}

impl Workspace {
    /// Cheap: nothing is read before the first snapshot.
    pub fn new(_options: Options) -> Self {
        todo!()
    }

    /// An editor's unsaved text of a source file or of the policy. `None` goes back to the disk.
    pub fn set_text(&mut self, _path: &Path, _text: Option<Text>) {
        todo!()
    }

    /// Something was created, changed or removed at `path`. Returns whether that can matter.
    pub fn changed_on_disk(&mut self, _path: &Path) -> bool {
        todo!()
    }

    /// Redoes what the changes so far call for.
    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        todo!()
    }
}

/// The project at one moment. Spans in it refer to the texts that it gives.
pub struct Snapshot {
    pub root: PathBuf,
    pub findings: Vec<Finding>,
    pub problems: Vec<Problem>,
    /// The files and folders in which reports are looked for, whether or not they exist yet.
    pub evidence_paths: Vec<PathBuf>,
}

impl Snapshot {
    /// The text of a source file or of the policy, by its absolute path or one relative to the root.
    pub fn text(&self, _path: &Path) -> Option<Text> {
        todo!()
    }

    pub fn interface_mentions(&self, _file: &str) -> Vec<InterfaceMention> {
        todo!()
    }

    pub fn template(
        &self,
        _finding: &Finding,
        _strategy: Strategy,
        _bound: Option<&Bound>,
    ) -> Result<Patch, Refusal> {
        todo!()
    }
}
