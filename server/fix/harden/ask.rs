//! Asks the model for a patch, and tells it of each gate that fails.

use anyhow::Result;

use super::candidate::Candidate;
use super::{Loop, key, review, tried};
use crate::finding::{Effort, Finding, Objection, Patch, Tried};
use crate::fix::Consultation;
use crate::repair::llm::Setback;
use crate::verify::Subject;

impl Loop<'_> {
    pub(super) fn ask_model(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        is_allowed: bool,
    ) -> Result<Option<Candidate>> {
        let Some(author) = self.options.author.filter(|_| is_allowed && !self.is_model_down) else {
            return Ok(None);
        };
        let earlier = self.journal.notes(&subject.finding).tried.iter();
        let lessons: Vec<_> = earlier
            .filter(|it| it.verdict.is_some())
            .map(|it| format!("{}: {}", it.title, it.failure))
            .collect();
        let (current, monitor, at) = (self.current.clone(), self.monitor, self.options.request.at);
        let (mut effort, mut passed, mut broken) = (Effort::default(), None, Ok(()));
        let mut judge = |patch: &Patch| {
            let candidate = Candidate::new(&current, patch.clone());
            match self.object_to(subject, &candidate) {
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
        let result = review::watching(monitor, |watch| {
            current.consult_after(
                &lessons,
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

    fn object_to(&mut self, subject: &Subject, candidate: &Candidate) -> Result<Option<Objection>> {
        let judgement = self.bench.judge(subject, &candidate.snapshot.tree()?, true)?;
        if let Some(gate) = judgement.failure() {
            self.note(subject, tried(&candidate.title, &judgement));
            return Ok(Some(Objection::new(gate.name.word(), gate.detail.clone())));
        }
        let is_approved = self.is_approved(subject, candidate)?;
        let last = self.journal.notes(&subject.finding).tried.last().filter(|_| !is_approved);
        Ok(last.map(|it| Objection::new("review", it.failure.clone())))
    }
}
