//! Fuzzes the patched project, since a crash hides all that comes after it.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::journal::State;
use super::run::{Loop, worst_first};
use crate::analysis;
use crate::finding::{Crash, Evidence, Finding, Status};
use crate::fuzz::{Aim, Options};
use crate::policy::Isolation;
use crate::verify::{Verifier, is_mapped_but_wrong};

/// The longest that one campaign takes. It ends sooner if its systematic search does.
const LONGEST_ROUND: Duration = Duration::from_secs(90);

impl Loop<'_> {
    /// Returns whether there are new findings.
    pub fn refuzz(&mut self, verifier: &mut Verifier) -> Result<bool> {
        let left = self.options.refuzzing().unwrap_or_default().saturating_sub(self.journal.spent);
        if left.is_zero() || self.journal.is_settled {
            return Ok(false);
        }
        let tree = self.current.tree()?;
        let suspected =
            tree.findings.iter().filter(|it| it.evidence == Evidence::Static && it.status == Status::Open);
        let options = Options {
            time: Some(left.min(LONGEST_ROUND)),
            is_systematic: true,
            aims: suspected.filter_map(Aim::at).collect(),
            ..Options::default()
        };
        self.monitor.stage("Fuzzing the patched project");
        let started = Instant::now();
        let mut crashes = verifier.search(&tree, &options)?;
        (self.journal.spent, self.journal.rounds) =
            (self.journal.spent + started.elapsed(), self.journal.rounds + 1);

        let subjects = self.subjects.clone();
        let given_up =
            subjects.iter().filter(|it| matches!(self.journal.notes(&it.finding).state, State::Left(_)));
        let given_up: Vec<_> = given_up.filter_map(|it| tree.now(&it.finding)).collect();
        let has_tracker = tree.policy.compartments.iter().any(|it| it.isolation == Some(Isolation::Tracker));
        crashes.retain(|crash| {
            let placed = analysis::findings(&tree.program, &tree.policy, std::slice::from_ref(crash));
            let is_known = |it: &Finding| {
                given_up.iter().any(|own| own.id == it.id)
                    || tree.findings.iter().any(|own| own.id == it.id && own.status == Status::Suppressed)
            };
            let is_sure = crash.injection.as_ref().is_some_and(|it| it.reproduces == Some(true));
            is_sure
                && (has_tracker || !is_mapped_but_wrong(crash, &tree.program, &tree.policy))
                && placed.iter().any(|it| it.is_left_open() && !is_known(it))
        });
        for crash in &mut crashes {
            if self.current.crashes().iter().any(|it| it.origin == crash.origin) {
                crash.origin = crash.origin.replace(".json", &format!("-{}.json", self.journal.rounds));
            }
        }
        self.journal.is_settled = crashes.is_empty();
        tracing::info!(round = self.journal.rounds, new = crashes.len(), "fuzzed the patched project");
        self.trials.add_crashes(&crashes);
        self.credits.forget_from(self.journal.steps.len());
        self.journal.found.extend(crashes);
        self.current = self.after(self.journal.steps.len());
        self.adopt_found(verifier);
        self.journal.save()?;
        Ok(!self.journal.is_settled)
    }

    /// Makes a subject of each crash that has been found. A static finding that one confirms gives way to it.
    pub fn adopt_found(&mut self, verifier: &mut Verifier) {
        let is_adopted =
            |it: &&Crash| self.subjects.iter().any(|own| own.finding.origins.contains(&it.origin));
        let new: Vec<_> = self.journal.found.iter().filter(|it| !is_adopted(it)).cloned().collect();
        let mut findings = self.current.findings.clone();
        findings
            .iter_mut()
            .for_each(|it| it.origins.retain(|origin| new.iter().any(|crash| crash.origin == *origin)));
        let findings: Vec<_> = findings.iter().filter(|it| !it.origins.is_empty()).collect();
        for finding in worst_first(&findings) {
            self.subjects.retain(|it| {
                it.finding.evidence != Evidence::Static || !finding.confirms.contains(&it.finding.id)
            });
            self.subjects.push(verifier.found_subject(finding, &new));
        }
    }
}
