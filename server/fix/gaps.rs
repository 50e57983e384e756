//! Guards the uses of a crash's value that no attack has reached, so that the crash can end `closed`.

use anyhow::Result;

use super::candidate::Candidate;
use super::journal::{State, key};
use super::run::Loop;
use super::templates::{FixRequest, Template};
use crate::finding::{Finding, Status, Strategy};
use crate::verify::{Subject, Verifier};
use crate::workspace::Snapshot;

/// Names these guards among the writers of patches.
const GAPS: &str = "gaps";
/// A value with more open uses than this needs its check at the boundary.
const MOST_GUARDS: usize = 6;

impl Loop<'_> {
    pub(super) fn guard_gaps(&mut self, verifier: &Verifier) -> Result<()> {
        for subject in
            self.subjects.clone().iter().filter(|it| it.is_reproduced() && self.options.uses_layers)
        {
            self.monitor.check()?;
            let notes = self.journal.notes(&subject.finding);
            if matches!(notes.state, State::Patched(_)) && !notes.banned.contains(GAPS) {
                self.guard_gaps_of(subject, verifier)?;
            }
        }
        Ok(())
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
            let Ok(patch) = FixRequest::default().write(Template::Check(Strategy::Site), &snapshot, &gap)
            else {
                break;
            };
            if patch.is_only_mapped {
                break;
            }
            match &mut candidate {
                Some(candidate) => self.trials.extend(candidate, &patch),
                None => candidate = Some(self.trials.candidate(&snapshot, &patch)),
            }
        }
        self.journal.notes(&subject.finding).banned.insert(GAPS.into());
        Ok(())
    }
}

/// The finding, with the first use that static analysis sees open as its site.
fn next_gap(snapshot: &Snapshot, finding: &Finding) -> Option<Finding> {
    let now = snapshot.findings.iter().find(|it| it.is_later_state_of(finding))?;
    let (site, gap) = now.static_gap.clone()?;
    Some(Finding { site: Some(site), uses: Vec::new(), gap, status: Status::Open, ..now.clone() })
}
