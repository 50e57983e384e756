//! Judges the findings that a patch touches although it was not made for them.
//!
//! A verdict lapses when its function changes, so a second guard there would undo the verdict on the first. And one
//! hostile value can crash at several sites, all of which one guard closes. The gates run for both kinds on the build
//! that is there already.

use anyhow::Result;

use super::verify::{Verified, judged};
use crate::finding::{Finding, GateName, Status};
use crate::verify::{Depth, Tree, Verifier};
use crate::workspace::Snapshot;

impl Snapshot {
    /// Adds to `verified`, whose outcomes are those of `after`. `had_verdict` picks among this snapshot's findings.
    pub(super) fn judge_bystanders(
        &self,
        verifier: &mut Verifier,
        after: &Tree,
        had_verdict: impl Fn(&Finding) -> bool,
        verified: &mut Verified,
    ) -> Result<()> {
        for finding in self.findings.iter().filter(|it| !it.origins.is_empty()) {
            let Some(now) = after.now(finding).filter(|it| it.status.is_pending()) else { continue };
            let mut proven = verified.outcomes.iter().filter(|it| it.is_proven());
            let shares_cause =
                now.static_gap.is_none() && proven.any(|it| it.finding.shares_cause_with(finding));
            let is_judged = verified.outcomes.iter().any(|it| finding.is_later_state_of(&it.finding));
            if is_judged || !(shares_cause || had_verdict(finding)) {
                continue;
            }
            let mut subject = verifier.stored_subject(finding, self.crashes())?;
            if !subject.is_reproduced() && finding.status == Status::Open {
                subject = verifier.subject(finding, self.crashes(), false)?;
            }
            if !subject.is_reproduced() {
                continue;
            }
            let judgement = verifier.judge(&subject, after, Depth::Final)?;
            // A patch in this finding's attacker's code says nothing of its guard.
            let is_relevant = judgement.failure().is_none_or(|it| it.name != GateName::Placement);
            if judgement.verdict.is_proven() || (is_relevant && had_verdict(finding)) {
                verified.records.push(self.record(after, finding, &judgement));
                verified.others.push(judged(finding, judgement));
            }
        }
        Ok(())
    }
}
