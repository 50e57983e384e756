//! Asks the model for a patch, and tells it of each gate that fails.

use anyhow::Result;

use super::candidate::Candidate;
use super::consult::{Consultation, watching};
use super::journal::key;
use super::run::Loop;
use crate::finding::{Effort, Finding, Objection, Patch, Tried};
use crate::repair::llm::Setback;
use crate::verify::{Depth, Subject, Verifier};

impl Loop<'_> {
    pub fn ask_model(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        mut verifier: Option<&mut Verifier>,
    ) -> Result<Option<Candidate>> {
        let Some(author) = self.options.author else { return Ok(None) };
        if let Some(verifier) = verifier.as_deref_mut()
            && let Some(candidate) = self.ask_for_clause(subject, finding, verifier)?
        {
            return Ok(Some(candidate));
        }
        if self.is_model_down {
            let reason = "The model was not asked, since the request for an earlier finding failed.";
            self.note(subject, Tried::refused("The model".into(), reason.into()));
            return Ok(None);
        }
        let earlier = self.journal.notes(&subject.finding).tried.iter();
        let failures: Vec<_> = earlier
            .filter(|it| it.verdict.is_some())
            .map(|it| format!("{}: {}", it.title, it.failure))
            .collect();
        let (current, monitor, at) = (self.current.clone(), self.monitor, self.options.request.at);
        let (mut effort, mut passed, mut broken) = (Effort::default(), None, Ok(()));
        let mut judge = |patch: &Patch| {
            let candidate = self.trials.candidate(&current, patch);
            match verifier.as_deref_mut().map_or(Ok(None), |it| self.object_to(subject, &candidate, it)) {
                Ok(Some(objection)) => Err(objection),
                Ok(None) => {
                    passed = Some(candidate);
                    Ok(())
                }
                Err(error) => {
                    monitor.cancel();
                    broken = Err(error);
                    Err(Objection::new("build", "The gates could not run."))
                }
            }
        };
        let result = watching(monitor, |watch| {
            current.consult_after(
                &failures,
                finding,
                &Consultation { author, at, watch },
                &mut judge,
                &mut effort,
            )
        });
        broken?;
        monitor.check()?;
        self.efforts.insert(key(&subject.finding).clone(), effort);
        if let Err(setback) = result {
            self.is_model_down = matches!(setback, Setback::Unavailable(_));
            self.note(subject, Tried::refused("The model".into(), setback.reason()));
        }
        Ok(passed)
    }

    fn object_to(
        &mut self,
        subject: &Subject,
        candidate: &Candidate,
        verifier: &mut Verifier,
    ) -> Result<Option<Objection>> {
        let judgement = verifier.judge(subject, &candidate.snapshot.tree()?, Depth::Final)?;
        if let Some(gate) = judgement.failure() {
            self.note(subject, judgement.as_tried(&candidate.title));
            return Ok(Some(Objection::new(gate.name.word(), gate.detail.clone())));
        }
        let is_approved = self.is_approved(subject, candidate)?;
        let last = self.journal.notes(&subject.finding).tried.last().filter(|_| !is_approved);
        Ok(last.map(|it| Objection::new("review", it.failure.clone())))
    }
}
