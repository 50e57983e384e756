//! Turns what the loop has decided into one outcome for each finding, and one patch.

use anyhow::Result;

use super::journal::{State, key};
use super::run::{Fixed, Loop};
use super::verify::{Verified, judged};
use crate::finding::{Finding, Gate, GateName, Outcome, Tried, Verdict};
use crate::verify::Judgement;
use crate::verify::record::Record;

impl Loop<'_> {
    /// `judgements` are those of the whole patch, in the order of the subjects. Without verification there are none.
    pub fn finish(mut self, judgements: Vec<Option<Judgement>>) -> Result<Fixed> {
        let (tree, mut verified) = (self.current.tree()?, Verified::default());
        for (subject, judgement) in
            self.subjects.clone().iter().zip(judgements.into_iter().chain(std::iter::repeat_with(|| None)))
        {
            let (finding, notes) = (&subject.finding, self.journal.notes(&subject.finding).clone());
            let step = match notes.state {
                State::Patched(step) => step,
                _ => None,
            };
            let (owner, step) = (step.and_then(|it| self.owner(it)), step.map(|it| &self.journal.steps[it]));
            let mut outcome = match (judgement, &notes.state) {
                (Some(judgement), _) => {
                    let states = Vec::from_iter([finding].into_iter().chain(tree.now(finding)));
                    let functions = step.map_or(&[][..], |it| &it.functions);
                    let verdict = (judgement.verdict, judgement.risk.clone());
                    verified.records.push(Record::new(
                        &tree,
                        &states,
                        functions,
                        self.current.crashes(),
                        verdict,
                    ));
                    judged(finding, judgement)
                }
                (None, State::Patched(_)) => unverified(finding),
                (None, state) => unpatched(finding, state, &notes.tried),
            };
            if let Some(step) = step {
                outcome.shares_patch_with =
                    owner.map(|it| &it.finding).filter(|it| key(it) != key(finding)).map(|it| it.id.clone());
                (outcome.title, outcome.at) = (Some(step.title.clone()), Some(step.at));
                outcome.files = step.texts.iter().map(|(file, _)| file.clone()).collect();
            }
            outcome.isolation = tree.now(finding).map_or(outcome.isolation, |it| it.isolation.clone());
            outcome.was_hidden = self.journal.found.iter().any(|it| it.origin == *key(finding));
            outcome.model = self.efforts.remove(key(finding));
            verified.outcomes.push(Outcome { tried: notes.tried, ..outcome });
        }
        let changes = [self.journal.changes(self.base, self.journal.steps.len()), self.listings()].concat();
        let is_settled = self.options.refuzzing().filter(|it| !it.is_zero()).map(|_| self.journal.is_settled);
        Ok(Fixed { verified, changes, found: self.journal.close()?, is_settled })
    }
}

/// The outcome of a finding that keeps no patch: that of its best attempt.
fn unpatched(finding: &Finding, state: &State, tried: &[Tried]) -> Outcome {
    let best = tried
        .iter()
        .rev()
        .filter(|it| it.verdict.is_some())
        .min_by_key(|it| it.verdict != Some(Verdict::Partial));
    let reasons: Vec<_> = tried.iter().map(|it| format!("{}: {}", it.title, it.failure)).collect();
    let reason = match (best, state) {
        (Some(best), _) => best.failure.clone(),
        (None, State::Left(Some(reason))) => reason.clone(),
        (None, _) if tried.windows(2).all(|it| it[0].failure == it[1].failure) => {
            tried.first().map(|it| it.failure.clone()).unwrap_or_default()
        }
        (None, _) => reasons.join(" "),
    };
    let (verdict, gates) = best.map_or((None, Vec::new()), |it| (it.verdict, it.gates.clone()));
    Outcome { verdict, gates, reason: Some(reason), ..Outcome::of(finding) }
}

/// The outcome of a finding whose patch only `placement` has judged.
fn unverified(finding: &Finding) -> Outcome {
    let gate = |name| match name {
        GateName::Placement => Gate::passed(
            name,
            "The guard is outside the attacker's sources, and the patched source reads as guarded.",
        ),
        _ => Gate::not_run(
            name,
            "Nothing was built or run. That takes `[run]` in the policy, and no `--no-verify`.",
        ),
    };
    Outcome {
        verdict: Some(Verdict::Unverified),
        gates: GateName::ALL.map(gate).into(),
        ..Outcome::of(finding)
    }
}
