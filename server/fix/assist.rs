//! Puts a finding to a model, and tries each patch out on a copy of the project before anyone sees it.

use crate::finding::{Effort, FileChange, Finding, Objection, Outcome, Patch, Strategy};
use crate::llm::Watch;
use crate::repair::llm::{Accepted, Author, Case, Judge, Proposal, Setback};
use crate::workspace::{Snapshot, Workspace};

pub struct Consultation<'a> {
    pub author: Author<'a>,
    /// Without it, the model chooses.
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

    /// The same, where the model is told of the patches that have failed already.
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
        if let Some(obstacle) = super::templates::obstacle(finding) {
            return Err(obstacle);
        }
        let (policy, program) = self.project.as_ref().ok_or("There is no policy.")?;
        Case::new(program, policy, finding, self.crashes(), at)
    }

    fn place(&self, case: &Case, finding: &Finding, patch: &Patch) -> Result<(), Objection> {
        let tried = self.origin.fork().try_out(self, finding, patch.clone(), &case.unguarded());
        tried.map(drop).map_err(|reason| Objection::new("placement", reason))
    }
}

impl Workspace {
    /// As `fix`, with a model's patches. `judge` is given the project as it is before each of them.
    pub fn fix_with_model(
        &mut self,
        findings: &[&Finding],
        consultation: &Consultation,
        judge: &mut dyn FnMut(&Snapshot, &Finding, &Patch) -> Result<(), Objection>,
    ) -> (Vec<Outcome>, Vec<FileChange>) {
        let mut is_unavailable = false;
        self.fix_each(findings, |workspace, outcome| {
            if is_unavailable {
                return Err(
                    "The model was not asked, since the request for an earlier finding failed.".into()
                );
            }
            let snapshot = workspace.snapshot();
            let finding = super::templates::surviving(&snapshot, &outcome.id)?;
            let effort = outcome.model.insert(Effort::default());
            let result =
                snapshot.consult(finding, consultation, &mut |it| judge(&snapshot, finding, it), effort);
            is_unavailable = matches!(result, Err(Setback::Unavailable(_)));
            let patch = result.map_err(Setback::reason)?.patch;
            for change in &patch.files {
                workspace.set_text(&snapshot.root.join(&change.file), Some(change.after().into()));
            }
            Ok(patch)
        })
    }
}
