//! Puts a finding to a model, and tries each patch out on a copy of the project before anyone sees it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::placement;
use crate::finding::{Effort, Finding, Objection, Patch, Strategy};
use crate::llm::{CancellationToken, Watch};
use crate::repair::llm::{Accepted, Author, Case, Judge, Proposal, Setback};
use crate::runner::Monitor;
use crate::workspace::Snapshot;

pub struct Consultation<'a> {
    pub author: Author<'a>,
    /// Where the guard goes. If it is not given, the model chooses.
    pub at: Option<Strategy>,
    pub watch: Watch<'a>,
}

impl Snapshot {
    /// What a model would be sent for `finding`, within `budget` tokens.
    pub fn prompt(&self, finding: &Finding, at: Option<Strategy>, budget: usize) -> Result<String, String> {
        self.case(finding, at)?.prompt(budget)
    }

    /// Blocks until a patch has passed the checks, the `placement` gate and then `judge`. Changes nothing.
    pub fn consult(
        &self,
        finding: &Finding,
        consultation: &Consultation,
        judge: Judge,
        effort: &mut Effort,
    ) -> Result<Accepted, Setback> {
        self.consult_after(&[], finding, consultation, judge, effort)
    }

    /// Like `consult`, and the prompt also lists the patches that have failed already.
    pub(super) fn consult_after(
        &self,
        failures: &[String],
        finding: &Finding,
        consultation: &Consultation,
        judge: Judge,
        effort: &mut Effort,
    ) -> Result<Accepted, Setback> {
        let mut case = self.case(finding, consultation.at).map_err(Setback::Unfit)?;
        case.failures = failures;
        let mut judge = |patch: &Patch| self.place(&case, finding, patch).and_then(|()| judge(patch));
        case.consult(consultation.author, &mut judge, consultation.watch, effort)
    }

    /// The patch of a proposal that was made for an earlier text, if it still fits and passes.
    pub fn refit(&self, id: &str, at: Option<Strategy>, proposal: Proposal) -> Result<Patch, String> {
        let finding = self.findings.iter().find(|finding| finding.id == id).ok_or("The finding is gone.")?;
        let case = self.case(finding, at)?;
        let accepted = case.accept(proposal, &mut |patch| self.place(&case, finding, patch));
        accepted.map(|it| it.patch).map_err(|objection| objection.reason)
    }

    fn case<'a>(&'a self, finding: &'a Finding, at: Option<Strategy>) -> Result<Case<'a>, String> {
        if let Some(obstacle) = placement::obstacle(finding) {
            return Err(obstacle);
        }
        let (policy, program) = self.project.as_ref().ok_or("There is no policy.")?;
        Case::new(program, policy, finding, self.crashes(), at)
    }

    fn place(&self, case: &Case, finding: &Finding, patch: &Patch) -> Result<(), Objection> {
        let objection =
            placement::objection(self, &self.with(&patch.files), finding, patch, &case.unguarded());
        objection.map_or(Ok(()), |reason| Err(Objection::new("placement", reason)))
    }
}

/// Runs `ask` so that it reports to the monitor, and ends when that is cancelled.
pub fn watching<T>(monitor: &Monitor, ask: impl FnOnce(Watch) -> T) -> T {
    let (cancel, (done, waiting)) = (&CancellationToken::new(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while !monitor.is_cancelled()
                && waiting.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
            {
            }
            cancel.cancel();
        });
        let _done = done;
        ask(Watch { progress: &|step| monitor.stage(&step), cancel })
    })
}
