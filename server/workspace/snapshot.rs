//! The project at one moment, which any thread can ask questions of.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Options, Workspace};
use crate::analysis;
use crate::c::Program;
use crate::finding::{Coverage, Finding, InterfaceMention, Problem};
use crate::paths::relative;
use crate::policy::Policy;
use crate::text::{Lines, Span, Text};

/// Spans in a snapshot refer to the texts that it gives.
pub struct Snapshot {
    pub root: PathBuf,
    pub findings: Vec<Finding>,
    /// Some crashes that have been read are not placed yet. A later snapshot has their findings.
    pub lacks_crashes: bool,
    pub problems: Vec<Problem>,
    /// `None` until static analysis has run on all of the project. What it lacks is among the `problems` too.
    pub coverage: Option<Coverage>,
    /// The files and folders in which reports are looked for, whether or not they exist yet.
    pub evidence_paths: Vec<PathBuf>,
    policy_path: PathBuf,
    policy_text: Option<Text>,
    /// `None` until there has been a policy without mistakes.
    pub(crate) project: Option<(Arc<Policy>, Program)>,
    /// The workspace as it was, for trying patches out.
    pub(crate) origin: Workspace,
}

impl Snapshot {
    pub(super) fn new(options: &Options, policy_text: Option<Text>, problems: Vec<Problem>) -> Self {
        Self {
            root: options.root.clone(),
            findings: Vec::new(),
            lacks_crashes: false,
            problems,
            coverage: None,
            evidence_paths: options.findings.clone(),
            policy_path: options.policy.clone(),
            policy_text,
            project: None,
            origin: Workspace::new(options.clone()),
        }
    }

    /// Whether a policy is in force. Without one there are no findings, whatever the reports hold.
    pub fn has_policy(&self) -> bool {
        self.project.is_some()
    }

    pub fn policy(&self) -> Option<&Policy> {
        Some(&self.project.as_ref()?.0)
    }

    /// The text of a source file or of the policy, by its absolute path or one relative to the root.
    pub fn text(&self, path: &Path) -> Option<Text> {
        let path = self.root.join(path);
        if path == self.policy_path {
            return self.policy_text.clone();
        }
        self.project.as_ref()?.1.text(&relative(&self.root, &path)?)
    }

    /// The line starts of a C file, which are kept for as long as its text is.
    pub fn lines(&self, path: &Path) -> Option<Lines> {
        Some(self.project.as_ref()?.1.source(&relative(&self.root, path)?)?.lines().clone())
    }

    pub fn interface_mentions(&self, file: &str, within: Span) -> Vec<InterfaceMention> {
        let Some((policy, program)) = &self.project else { return Vec::new() };
        analysis::interface_mentions(program, policy, file, within)
    }
}
