//! Has the gates judge a patch, or the project as it stands.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::finding::{Crash, FileChange, Finding, Outcome};
use crate::runner::Monitor;
use crate::verify::record::Record;
use crate::verify::{self, Depth, Judgement, Tree, Verifier};
use crate::workspace::Snapshot;

/// One outcome for each finding, and the verdicts to keep once the code that they are about is the project's.
#[derive(Default)]
pub struct Verified {
    pub outcomes: Vec<Outcome>,
    /// The outcomes of the findings that were judged with them: see `bystanders`.
    pub others: Vec<Outcome>,
    pub records: Vec<Record>,
    /// The project on disk, where what was judged is not saved.
    pub(super) saved: Option<Tree>,
}

impl Snapshot {
    /// Whether the policy says how to build and run the project.
    pub fn can_run(&self) -> bool {
        self.project.as_ref().is_some_and(|(it, _)| it.run.build.is_some() && !it.run.workloads.is_empty())
    }

    pub(super) fn crashes(&self) -> &[Crash] {
        self.origin.crashes()
    }

    /// The project with `changes` made in memory.
    pub(super) fn with(&self, changes: &[FileChange]) -> Arc<Self> {
        let mut fork = self.origin.fork();
        for change in changes {
            fork.set_text(&self.root.join(&change.file), Some(change.after().into()));
        }
        fork.snapshot()
    }

    /// This snapshot with a complete static analysis, which an editor's snapshot may still lack.
    pub fn whole(&self) -> Arc<Self> {
        self.with(&[])
    }

    pub(super) fn tree(&self) -> Result<Tree> {
        let (policy, program) = self.project.clone().context("there is no policy")?;
        let unsaved = self.origin.unsaved_sources();
        let unsaved = unsaved
            .filter(|(file, text)| !std::fs::read(self.root.join(file)).is_ok_and(|it| *it == ***text));
        let mut overlay: Vec<_> =
            unsaved.map(|(file, text)| FileChange::rewrite(file.clone(), None, text.to_vec())).collect();
        overlay.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(Tree { policy, program, findings: self.findings.clone(), overlay })
    }

    /// Only C sources are analysed as patched, so that a patch has no say in the policy by which it is judged.
    fn patched(&self, patch: &[FileChange]) -> Result<Tree> {
        let (sources, others): (Vec<_>, Vec<_>) = patch.iter().cloned().partition(|it| {
            crate::workspace::has_c_extension(it.file.as_ref()) || crate::paths::is_cpp(&it.file)
        });
        let mut tree = self.with(&sources).tree()?;
        tree.overlay.extend(others);
        Ok(tree)
    }

    /// The changes that a unified diff makes to the project.
    pub fn read_patch(&self, patch: &[u8]) -> Result<Vec<FileChange>> {
        let read = |file: &str| {
            let path = self.root.join(file).canonicalize().ok().filter(|it| it.starts_with(&self.root))?;
            Some(std::fs::read(path).ok()?.into())
        };
        verify::read_patch(patch, &self.root, &read)
    }

    /// Without a `patch`, the project is judged as it stands.
    pub fn verify(
        &self,
        chosen: &[&Finding],
        patch: Option<&[FileChange]>,
        jobs: Option<usize>,
        monitor: &Monitor,
    ) -> Result<Verified> {
        let own = self.whole().tree()?;
        let after = patch.map_or_else(|| Ok(own.clone()), |patch| self.patched(patch))?;
        let files = Vec::from_iter(patch.into_iter().flatten().map(|it| it.file.clone()));
        let outcome =
            |finding: &Finding, judgement| Outcome { files: files.clone(), ..judged(finding, judgement) };
        if !self.can_run() || chosen.is_empty() {
            let judge =
                |it: &&Finding| outcome(it, verify::judge_statically(patch.map(|_| &own), it, &after));
            return Ok(Verified { outcomes: chosen.iter().map(judge).collect(), ..Verified::default() });
        }
        let mut verifier = match patch {
            Some(_) => Verifier::for_patches(self.fuzzer(monitor)?, &self.root, own, monitor)?,
            None => Verifier::for_current(self.fuzzer(monitor)?, &self.root, &own, monitor)?,
        };
        verifier.set_jobs(jobs);
        let mut verified = Verified::default();
        let subjects = verifier.subjects(chosen, self.crashes(), true)?;
        // A patch that gate 2 refuses is not built.
        let placed = subjects.iter().filter(|it| !verifier.placement_gate(it, &after).has_failed());
        let placed = Vec::from_iter(placed.map(|it| (it, Depth::Final)));
        verifier.attack_all("Attacking", &placed, &after)?;
        for (index, subject) in subjects.iter().enumerate() {
            verifier.set_turn("Verifying", index, chosen.len());
            let (finding, judgement) = (&subject.finding, verifier.judge(subject, &after, Depth::Final)?);
            verified.records.push(self.record(&after, finding, &judgement));
            verified.outcomes.push(outcome(finding, judgement));
        }
        Ok(verified)
    }

    pub(super) fn record(&self, after: &Tree, finding: &Finding, judgement: &Judgement) -> Record {
        let states = Vec::from_iter([finding].into_iter().chain(after.now(finding)));
        Record::new(after, &states, &[], self.crashes(), (judgement.verdict, judgement.risk.clone()))
    }
}

impl Verified {
    pub fn keep(&self, root: &std::path::Path) -> Result<()> {
        self.records.iter().try_for_each(|record| record.save(root, self.saved.as_ref()))
    }
}

pub(super) fn judged(finding: &Finding, judgement: Judgement) -> Outcome {
    Outcome {
        verdict: Some(judgement.verdict),
        reason: judgement.failure().map(|gate| gate.detail.clone()),
        gates: judgement.gates,
        risk: judgement.risk,
        ..Outcome::of(finding)
    }
}
