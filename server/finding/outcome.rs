//! What came of trying to fix a finding. Serialized, an `Outcome` is the public JSON format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::plan::Value;
use super::{Effort, Evidence, Finding, Place, Status, Strategy};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub id: String,
    /// `None` for a finding that got no patch.
    pub verdict: Option<Verdict>,
    pub gates: Vec<Gate>,
    pub evidence: Evidence,
    /// It was found only by fuzzing the patched project.
    pub was_hidden: bool,
    /// The finding's site before any patch.
    pub site: Option<Place>,
    pub title: Option<String>,
    pub at: Option<Strategy>,
    pub files: Vec<String>,
    /// The finding whose patch guards this one too.
    pub shares_patch_with: Option<String>,
    /// Why there is no patch or why it is refused, as whole sentences.
    pub reason: Option<String>,
    /// What a `narrowed` patch leaves.
    pub risk: Option<String>,
    /// The isolation that the verdict assumes. With none, it holds against a library that lies, and no more.
    pub isolation: Option<String>,
    /// The attempts that failed.
    pub tried: Vec<Tried>,
    /// `None` unless a model was asked.
    pub model: Option<Effort>,
    #[serde(skip)]
    pub finding: Finding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tried {
    pub title: String,
    /// `None` where it came to no patch that the gates could judge.
    pub verdict: Option<Verdict>,
    pub failure: String,
    /// The kind of value that still crashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survivor: Option<Value>,
    pub gates: Vec<Gate>,
}

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Every gate ran and passed.
    Closed,
    /// Wild values no longer crash, and the attacker can still name the victim's memory.
    Narrowed,
    /// A gate did not run.
    Unverified,
    /// The original crash is gone, and another through the same value is not.
    Partial,
    Rejected,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gate {
    pub name: GateName,
    pub status: GateStatus,
    /// Whole sentences. For a failed attack, the counter-example.
    pub detail: String,
    /// What the project's commands printed, which may hold secrets. It is for the terminal alone.
    #[serde(skip)]
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateName {
    Reproduce,
    Placement,
    Build,
    Replay,
    Variants,
    Workload,
    Regressions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateStatus {
    Passed,
    Failed,
    NotRun,
}

impl Outcome {
    /// The outcome of a finding that has no patch and no verdict yet.
    pub fn of(finding: &Finding) -> Self {
        let Finding { id, evidence, site, isolation, .. } = finding.clone();
        Self { id, evidence, site, isolation, finding: finding.clone(), ..Self::default() }
    }

    pub fn is_kept(&self) -> bool {
        self.verdict.is_some_and(Verdict::is_kept)
    }

    pub fn is_proven(&self) -> bool {
        self.verdict.is_some_and(Verdict::is_proven)
    }

    /// The finding with the status that the verdict gives it. With no verdict it stays what it was.
    pub fn judged_finding(&self) -> Finding {
        let status = match self.verdict {
            Some(Verdict::Closed) => Status::Closed,
            Some(Verdict::Narrowed) => Status::Narrowed,
            Some(_) => Status::Open,
            None => self.finding.status,
        };
        Finding { status, ..self.finding.clone() }
    }
}

impl Tried {
    pub fn refused(title: String, failure: String) -> Self {
        Self { title, verdict: None, failure, survivor: None, gates: Vec::new() }
    }
}

impl Verdict {
    pub const ALL: [Self; 5] =
        [Self::Closed, Self::Narrowed, Self::Unverified, Self::Partial, Self::Rejected];

    /// Whether such a patch goes into the diff.
    pub fn is_kept(self) -> bool {
        self <= Self::Unverified
    }

    /// Whether every gate has run, and none has failed.
    pub fn is_proven(self) -> bool {
        self <= Self::Narrowed
    }
}

impl Gate {
    pub fn passed(name: GateName, detail: impl Into<String>) -> Self {
        Self { name, status: GateStatus::Passed, detail: detail.into(), output: None }
    }

    pub fn failed(name: GateName, detail: impl Into<String>) -> Self {
        Self { status: GateStatus::Failed, ..Self::passed(name, detail) }
    }

    pub fn not_run(name: GateName, detail: impl Into<String>) -> Self {
        Self { status: GateStatus::NotRun, ..Self::passed(name, detail) }
    }

    pub fn showing(self, output: Option<String>) -> Self {
        Self { output, ..self }
    }

    pub fn has_failed(&self) -> bool {
        self.status == GateStatus::Failed
    }
}

impl GateName {
    pub const ALL: [Self; 7] = [
        Self::Reproduce,
        Self::Placement,
        Self::Build,
        Self::Replay,
        Self::Variants,
        Self::Workload,
        Self::Regressions,
    ];

    pub fn word(self) -> &'static str {
        ["reproduce", "placement", "build", "replay", "variants", "workload", "regressions"][self as usize]
    }
}

impl GateStatus {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::NotRun => "not run",
        }
    }
}

impl fmt::Display for GateName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.word())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
