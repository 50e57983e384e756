//! What came of trying to fix a finding. Serialized, an `Outcome` is the public JSON format.

use std::fmt;

use serde::Serialize;

use super::{Effort, Place, Strategy};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub id: String,
    /// `None` for a finding that got no patch.
    pub verdict: Option<Verdict>,
    pub gates: Vec<Gate>,
    /// The finding's site before any patch.
    pub site: Option<Place>,
    pub title: Option<String>,
    pub at: Option<Strategy>,
    pub files: Vec<String>,
    /// The finding whose patch guards this one too.
    pub shares_patch_with: Option<String>,
    /// Why there is no patch, as whole sentences.
    pub reason: Option<String>,
    /// `None` unless a model was asked.
    pub model: Option<Effort>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// A gate did not run.
    Unverified,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gate {
    pub name: &'static str,
    pub status: GateStatus,
    pub detail: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateStatus {
    Passed,
    NotRun,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
