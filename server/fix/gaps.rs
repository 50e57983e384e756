//! Guards the uses of a crash's value that no attack has reached, so that the crash can end `closed`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::batch::merged;
use super::candidate::Candidate;
use super::journal::{State, Step, key};
use super::overlap::{Footprint, Way};
use super::run::Loop;
use super::templates::{FixRequest, Template};
use crate::finding::{Finding, Patch, Status, Strategy};
use crate::verify::{Subject, Verifier};
use crate::workspace::Snapshot;

/// Names these guards among the writers of patches.
const GAPS: &str = "gaps";
/// A value with more open uses than this needs its check at the boundary.
const MOST_GUARDS: usize = 6;

impl Loop<'_> {
    pub(super) fn guard_gaps(&mut self, verifier: &Verifier) -> Result<()> {
        let subjects = self.subjects.clone();
        let subjects = subjects.iter().filter(|it| it.is_reproduced() && self.options.uses_layers);
        let subjects = Vec::from_iter(subjects.filter(|it| self.may_guard_gaps(it)));
        self.guard_single_gaps(&subjects, verifier)?;
        for subject in subjects {
            self.monitor.check()?;
            if self.may_guard_gaps(subject) {
                self.guard_gaps_of(subject, verifier)?;
            }
        }
        Ok(())
    }

    fn may_guard_gaps(&mut self, subject: &Subject) -> bool {
        let notes = self.journal.notes(&subject.finding);
        matches!(notes.state, State::Patched(_)) && !notes.banned.contains(GAPS)
    }

    /// Tries the first guard of each in one analysis. Most values then have no gap left, or one that gets no guard.
    fn guard_single_gaps(&mut self, subjects: &[&Subject], verifier: &Verifier) -> Result<()> {
        let (before, mut all, mut ways) = (self.current.clone(), Footprint::default(), Vec::<Way>::new());
        let first_guard = |subject: &Subject| {
            let gap = next_gap(&before, &subject.finding)?;
            let (way, patch) = (Way::of(&gap), guard(&before, &gap)?);
            let footprint = Footprint::of(&before, &patch)?;
            let fits = !ways.iter().any(|it| it.meets(&way)) && all.take_in(&footprint);
            ways.push(way);
            fits.then(|| (subject.finding.clone(), patch, footprint))
        };
        let mut batch = Vec::from_iter(subjects.iter().copied().filter_map(first_guard));
        while batch.len() > 1 {
            self.monitor.check()?;
            let (count, after) =
                (batch.len(), self.trials.snapshot(&before, &merged(batch.iter().map(|it| &it.1))));
            batch.retain(|(finding, ..)| {
                let Some(gap) = next_gap(&after, finding) else { return true };
                if guard(&after, &gap).is_none() {
                    self.journal.notes(finding).banned.insert(GAPS.into());
                }
                false
            });
            if batch.len() < count {
                continue;
            } else if verifier.new_finding(&after.tree()?, None).is_none() {
                let (first, mut changes) = (self.journal.steps.len(), BTreeMap::new());
                for (finding, patch, footprint) in &batch {
                    let step = Step::of(key(finding).clone(), GAPS.into(), (patch, footprint), &mut changes);
                    self.journal.steps.push(step);
                }
                self.advance(first, after);
            }
            break;
        }
        self.journal.save()
    }

    /// The guards are kept only if they leave no gap.
    fn guard_gaps_of(&mut self, subject: &Subject, verifier: &Verifier) -> Result<()> {
        let mut candidate: Option<Candidate> = None;
        for _ in 0..=MOST_GUARDS {
            let snapshot = candidate.as_ref().map_or(&self.current, |it| &it.snapshot).clone();
            let Some(gap) = next_gap(&snapshot, &subject.finding) else {
                if let Some(candidate) = candidate
                    && verifier.new_finding(&snapshot.tree()?, None).is_none()
                {
                    self.accept(key(&subject.finding).clone(), GAPS.into(), candidate);
                    return self.journal.save();
                }
                return Ok(());
            };
            let Some(patch) = guard(&snapshot, &gap) else { break };
            match &mut candidate {
                Some(candidate) => self.trials.extend(candidate, &patch),
                None => candidate = Some(self.trials.candidate(&snapshot, &patch)),
            }
        }
        self.journal.notes(&subject.finding).banned.insert(GAPS.into());
        Ok(())
    }
}

/// A check that stops crashes only would leave the gap.
fn guard(snapshot: &Snapshot, gap: &Finding) -> Option<Patch> {
    let patch = FixRequest::default().write(Template::Check(Strategy::Site), snapshot, gap);
    patch.ok().filter(|it| !it.is_only_mapped)
}

/// The finding, with the first use that static analysis sees open as its site.
fn next_gap(snapshot: &Snapshot, finding: &Finding) -> Option<Finding> {
    let now = snapshot.findings.iter().find(|it| it.is_later_state_of(finding))?;
    let (site, gap) = now.static_gap.clone()?;
    Some(Finding { site: Some(site), uses: Vec::new(), gap, status: Status::Open, ..now.clone() })
}
