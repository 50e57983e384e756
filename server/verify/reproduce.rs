//! Gate 1: the finding crashes the program before the patch.

use anyhow::Result;

use super::attack::with_saved_lines;
use super::{Depth, Subject, Tree, Unpatched, Verifier};
use crate::analysis;
use crate::finding::{Crash, Evidence, Finding, Gate, GateName, Status};
use crate::fuzz::{Aim, Ending, Options, Plan};

const NAME: GateName = GateName::Reproduce;
/// How long the search may be for the plan of a crash that came without one.
const MOST_RUNS: u64 = 1500;
/// How many of one finding's crashes are replayed. The search around each covers the rest.
const MOST_PLANS: usize = 4;

impl Verifier {
    /// The `subject` of each finding.
    pub fn subjects(
        &mut self,
        findings: &[&Finding],
        crashes: &[Crash],
        is_chosen: bool,
    ) -> Result<Vec<Subject>> {
        if let Some(before) = self.before.clone() {
            let own = findings.iter().flat_map(|finding| {
                crashes.iter().filter(|it| finding.origins.contains(&it.origin)).take(MOST_PLANS)
            });
            let unknown = own.filter(|it| self.unpatched.plan(it).is_none());
            let plans = Vec::from_iter(unknown.filter_map(|it| Some(&it.injection.as_ref()?.plan)));
            self.spread("Replaying the crashes", &before, &plans, |tester, plan| tester.run(plan).map(drop))?;
        }
        let each = findings.iter().enumerate().map(|(index, finding)| {
            self.set_turn("Reproducing", index, findings.len());
            self.subject(finding, crashes, is_chosen)
        });
        each.collect()
    }

    /// `crashes` are all that the project has. A static finding is attacked only if it `is_chosen` by name.
    pub fn subject(&mut self, finding: &Finding, crashes: &[Crash], is_chosen: bool) -> Result<Subject> {
        let mut own: Vec<_> = crashes.iter().filter(|it| finding.origins.contains(&it.origin)).collect();
        own.sort_by_key(|it| it.injection.is_none());
        let mut subject = Subject::unattacked(finding);
        self.announce(NAME, &subject);
        let (mut is_searched, mut has_news) = (false, false);
        for &crash in own.iter().take(MOST_PLANS) {
            let plan = match (self.unpatched.plan(crash).cloned(), self.before.clone(), &crash.injection) {
                (Some(plan), ..) => Some(plan),
                (_, None, _) => self.unpatched.past_plan(crash),
                (_, Some(before), Some(injection)) if self.crashes(&before, &injection.plan)? => {
                    Some(injection.plan.clone())
                }
                // Another value's guard can stop the plan, and leave this value's gap to other plans.
                (_, Some(_), Some(_)) if finding.static_gap.is_none() => None,
                (_, Some(_), _) if subject.is_reproduced() || std::mem::replace(&mut is_searched, true) => {
                    None
                }
                (_, Some(before), _) => self.find_plan(&before, finding, crash)?,
            };
            has_news |= plan.is_some() && self.unpatched.plan(crash).is_none();
            self.unpatched.keep_plan(crash, plan.clone());
            subject.plans.extend(plan.filter(|it| !subject.plans.contains(it)));
        }
        // A check that stops its crashes is there already, so a canary has to show what is left.
        let is_narrowed =
            (finding.is_only_mapped() || finding.status == Status::Narrowed) && finding.is_left_open();
        let needs_canary = (finding.can_be_tightened() || (is_narrowed && !is_chosen))
            && !own.is_empty()
            && !subject.is_reproduced();
        if let Some(before) = self
            .before
            .clone()
            .filter(|_| needs_canary || (is_chosen && finding.evidence == Evidence::Static))
        {
            subject.plans.extend(self.find_plan(&before, finding, &Crash::default())?);
        }
        if has_news {
            self.unpatched.save()?;
        }
        let has_plan = own.first().is_some_and(|it| it.injection.is_some());
        subject.reproduce = match (subject.plans.first(), self.before.is_some()) {
            (Some(plan), true) => Gate::passed(NAME, format!("It crashes when {plan}.")),
            (Some(plan), false) => crashed_once(plan),
            (None, _) if own.is_empty() => subject.reproduce,
            (None, true) if has_plan && !needs_canary => {
                Gate::failed(NAME, "Its plan does not crash the program before the patch.")
            }
            (None, true) => Gate::not_run(
                NAME,
                "No attack on the workloads gives this crash. Add a workload that reaches it.",
            ),
            (None, false) => Gate::not_run(
                NAME,
                "No plan that crashed the unpatched code is stored. Give the edit with `--patch`, on that code.",
            ),
        };
        Ok(subject)
    }

    /// The subject for a finding that may be guarded before the patch already, from the plans that are stored.
    pub fn stored_subject(&self, finding: &Finding, crashes: &[Crash]) -> Result<Subject> {
        let stored = Unpatched::stored(&self.root)?;
        let own = crashes.iter().filter(|it| finding.origins.contains(&it.origin));
        let plans = Vec::from_iter(own.filter_map(|it| stored.past_plan(it)).take(MOST_PLANS));
        Ok(match plans.first().map(crashed_once) {
            Some(reproduce) => Subject { finding: finding.clone(), plans, reproduce },
            None => Subject::unattacked(finding),
        })
    }

    /// The subject for a finding whose crashes a campaign on a partly patched tree has just reproduced.
    pub fn found_subject(&mut self, finding: &Finding, crashes: &[Crash]) -> Subject {
        let own = crashes.iter().filter(|it| finding.origins.contains(&it.origin));
        let plans: Vec<Plan> =
            own.filter_map(|it| Some(it.injection.as_ref()?.plan.clone())).take(MOST_PLANS).collect();
        let reproduce = match plans.first() {
            Some(plan) => {
                Gate::passed(NAME, format!("With the earlier patches in place, it crashes when {plan}."))
            }
            None => Gate::not_run(NAME, "No crash is known."),
        };
        Subject { finding: finding.clone(), plans, reproduce }
    }

    /// The finding that the subject's own plan gives in `tree`, which knows the crossing where a report may not.
    pub fn replayed(&mut self, subject: &Subject, tree: &Tree) -> Result<Option<Finding>> {
        let Some(plan) = subject.plans.first() else { return Ok(None) };
        self.build(tree)?.build.ensure_succeeded()?;
        let crash = self.tester(tree, Depth::Quick)?.run(plan)?.crash.map(|it| with_saved_lines(tree, it));
        Ok(analysis::findings(&tree.program, &tree.policy, crash.as_slice()).pop())
    }

    fn crashes(&mut self, before: &Tree, plan: &Plan) -> Result<bool> {
        self.build(before)?.build.ensure_succeeded()?;
        Ok(self.tester(before, Depth::Quick)?.run(plan)?.ending == Ending::Crashed)
    }

    /// Attacks what the report says was altered, or else the finding's crossing, until the same site is hit.
    fn find_plan(&mut self, before: &Tree, finding: &Finding, crash: &Crash) -> Result<Option<Plan>> {
        self.build(before)?.build.ensure_succeeded()?;
        let is_same = |own: &Crash| {
            let placed =
                analysis::findings(&before.program, &before.policy, &[with_saved_lines(before, own.clone())]);
            placed.iter().any(|it| {
                let is_at = |place| finding.places().any(|own| own.is_at(place));
                // The site of a value that was not traced to its crossing is a guess.
                let is_alike =
                    finding.boundary.is_none() && finding.class.is_some() && it.class == finding.class;
                it.entry == finding.entry && (is_alike || it.site.as_ref().is_some_and(is_at))
            })
        };
        let altered = crash.crossings.iter().filter(|it| !it.alterations.is_empty());
        let openers = altered.map(|it| Aim { function: it.function.clone(), ..Aim::default() });
        let aims = Aim::at(finding).into_iter().chain(openers).collect();
        let jobs = self.jobs(before)?;
        let options =
            Options { runs: Some(MOST_RUNS), is_systematic: true, aims, jobs, ..Options::default() };
        let mut plan = None;
        self.fuzzer.search(&options, &mut |own| {
            plan = plan
                .take()
                .or_else(|| own.injection.as_ref().filter(|_| is_same(own)).map(|it| it.plan.clone()));
            plan.is_none()
        })?;
        self.monitor.check()?;
        Ok(plan)
    }
}

fn crashed_once(plan: &Plan) -> Gate {
    Gate::passed(NAME, format!("When it was stored, it crashed when {plan}."))
}
