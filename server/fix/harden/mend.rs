//! Judges a template's patch, and mends it by its counter-examples.

use anyhow::Result;

use super::candidate::Candidate;
use super::ways::{Way, extent, function_of};
use super::{Loop, tried};
use crate::analysis;
use crate::finding::plan::Value;
use crate::finding::{Access, Capability, Crash, Finding, GateName, Patch, Status, Strategy, Tried};
use crate::fix::templates::{self, is_guarded};
use crate::verify::{Judgement, Subject};

impl Loop<'_> {
    pub(super) fn try_template(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        way: Way,
        patch: Patch,
    ) -> Result<Option<Candidate>> {
        let mut candidate = Candidate::new(&self.current, patch.clone());
        // With no attack to repeat, the source has to show the guard. The other gates run on the whole patch.
        if !subject.is_reproduced() {
            let unguarded =
                (!is_guarded(&candidate.snapshot, finding)).then(|| templates::UNGUARDED.to_owned());
            let Some(failure) = unguarded.or(self.bench.new_finding(&candidate.snapshot.tree()?, None))
            else {
                return Ok(Some(candidate));
            };
            self.note(subject, Tried::refused(candidate.title, failure));
            return Ok(None);
        }
        let (mut known, mut patch) = (finding.clone(), patch);
        candidate.guards.insert((patch.title.clone(), function_of(finding)));
        for _ in 0..self.options.attempts {
            let judgement = self.bench.judge(subject, &candidate.snapshot.tree()?, false)?;
            if judgement.verdict.is_kept() {
                return Ok(Some(candidate));
            }
            self.note(subject, tried(&candidate.title, &judgement));
            if judgement
                .gates
                .iter()
                .any(|it| it.has_failed() && !matches!(it.name, GateName::Replay | GateName::Variants))
            {
                break;
            }
            let lesson = learn(&known, &judgement.survivors);
            let stricter = (lesson != known).then(|| self.write(&lesson, way).ok()).flatten();
            known = lesson;
            if let Some(stricter) = stricter.filter(|it| *it != patch) {
                candidate = Candidate::new(&self.current, stricter.clone());
                patch = stricter;
            } else if !mend(&mut candidate, &judgement)? {
                break;
            }
        }
        Ok(None)
    }
}

/// The finding, with what its counter-examples show: that NULL is not honest, or that the memory is written.
fn learn(finding: &Finding, survivors: &[Crash]) -> Finding {
    let mut known = finding.clone();
    if survivors.iter().any(is_null) {
        known.value = Some("0x0".into());
    }
    if survivors.iter().any(|it| it.access == Some(Access::Write))
        && !known.capabilities.contains(&Capability::Write)
    {
        known.capabilities.push(Capability::Write);
    }
    known
}

/// Whether the victim has followed NULL, whether or not the plan put it there.
fn is_null(crash: &Crash) -> bool {
    let value = crash.provoked.as_ref().and_then(|it| it.plan.cause()).map(|it| it.value);
    value == Some(Value::Null)
        || (matches!(value, Some(Value::Number(_) | Value::Add(_))) && crash.address == Some(0))
}

/// Adds a guard where each counter-example crashes. Returns whether it could add any.
fn mend(candidate: &mut Candidate, judgement: &Judgement) -> Result<bool> {
    let mut has_grown = false;
    for crash in &judgement.survivors {
        let (snapshot, tree) = (candidate.snapshot.clone(), candidate.snapshot.tree()?);
        let placed = analysis::findings(&tree.program, &tree.policy, std::slice::from_ref(crash));
        // A guard that was added for an earlier counter-example may serve this one too.
        let Some(finding) = placed.first().filter(|it| it.status == Status::Open || !has_grown) else {
            continue;
        };
        let places =
            [Strategy::Site, Strategy::Boundary].into_iter().filter(|_| finding.status == Status::Open);
        let patches = places.map(|at| snapshot.template(finding, at, None).ok());
        let mut patches = patches.chain(std::iter::once_with(|| extent(&snapshot, finding))).flatten();
        if let Some(patch) =
            patches.find(|it| candidate.guards.insert((it.title.clone(), function_of(finding))))
        {
            candidate.add(patch);
            has_grown = true;
        }
    }
    Ok(has_grown)
}
