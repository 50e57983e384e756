//! Keeps the findings of crashes up to date. In an editor, a large project's are made on a thread of their own.
//! The first diagnostics do not wait for them, and after an edit the crashes that it concerns are placed first.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::background::{Background, HEAD_START};
use super::job::Wake;
use crate::analysis;
use crate::c::Program;
use crate::evidence::Reports;
use crate::finding::Finding;
use crate::policy::Policy;

#[derive(Default)]
pub struct Placing {
    /// The last time that all crashes were placed.
    done: Option<(Inputs, Vec<Finding>)>,
    background: Background<Inputs, Vec<Finding>>,
    /// What stands in for the result of the background.
    interim: Vec<Finding>,
    /// That lacks some crashes, which the next snapshot places.
    is_partial: bool,
    has_begun: bool,
}

#[derive(Clone)]
struct Inputs {
    program: Program,
    reports: Arc<Reports>,
}

impl Inputs {
    fn is_same(&self, other: &Self) -> bool {
        self.program.is_same(&other.program) && self.has_reports_of(other)
    }

    fn has_reports_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.reports, &other.reports)
    }
}

impl Placing {
    pub fn in_background(wake: Wake) -> Self {
        Self { background: Background::new(wake), ..Self::default() }
    }

    /// Drops all results, as a new policy requires. The next ones are waited for, so that no finding blinks.
    pub fn forget(&mut self) {
        self.done = None;
        self.background.cancel_if(|_| true);
    }

    /// Whether no crash has been placed yet.
    pub fn is_starting(&self) -> bool {
        self.background.running().is_some() && self.done.is_none()
    }

    /// Whether some crashes are among no finding so far.
    pub fn lacks_crashes(&self) -> bool {
        self.background.running().is_some() && (self.done.is_none() || self.is_partial)
    }

    pub fn has_news(&self) -> bool {
        self.background.is_finished() || (self.is_partial && self.background.running().is_some())
    }

    /// The findings, and whether all of them were made from `program`.
    /// With `can_start_empty`, there may be none until the crashes have been placed for the first time.
    pub fn findings(
        &mut self,
        program: &Program,
        policy: &Arc<Policy>,
        reports: &Arc<Reports>,
        can_start_empty: impl FnOnce() -> bool,
    ) -> (Vec<Finding>, bool) {
        let inputs = Inputs { program: program.clone(), reports: reports.clone() };
        if let Some((inputs, findings)) = self.background.collect() {
            self.finish(inputs, findings);
        }
        // New reports are waited for, or a campaign that keeps adding to them would never have any shown.
        let is_starting = !std::mem::replace(&mut self.has_begun, true)
            || (self.is_starting() && self.background.running().is_some_and(|it| it.has_reports_of(&inputs)));
        self.background.cancel_if(|it| !it.is_same(&inputs));
        let earlier = self.done.as_ref().filter(|(own, _)| own.has_reports_of(&inputs));
        if let Some((_, findings)) = earlier.filter(|(own, _)| own.is_same(&inputs)) {
            return (findings.clone(), true);
        }
        if !reports.crashes.is_empty()
            && self.background.takes(program)
            && (earlier.is_some() || (is_starting && can_start_empty()))
        {
            let is_new = self.background.running().is_none();
            if is_new || self.is_partial {
                let (interim, is_whole) = earlier.map_or((Vec::new(), true), |(own, stale)| {
                    analysis::interim_crash_findings(
                        program,
                        policy,
                        &reports.crashes,
                        (&own.program, stale),
                        is_new,
                    )
                });
                (self.interim, self.is_partial) = (interim, !is_whole);
                if self.is_partial {
                    self.background.wake();
                }
            }
            if self.start(inputs.clone(), policy.clone()) {
                return (self.interim.clone(), false);
            }
        }
        self.background.cancel_if(|_| true);
        let findings = analysis::findings(program, policy, &reports.crashes);
        self.finish(inputs, findings.clone());
        (findings, true)
    }

    fn finish(&mut self, inputs: Inputs, findings: Vec<Finding>) {
        self.done = Some((Inputs { program: inputs.program.unparsed(), ..inputs }, findings));
        self.interim = Vec::new();
    }

    fn start(&mut self, inputs: Inputs, policy: Arc<Policy>) -> bool {
        // At the start, the reading of the reports has already let the open documents go first.
        let pause = if self.done.is_some() { HEAD_START } else { Duration::ZERO };
        let Inputs { program, reports } = inputs.clone();
        self.background.start(inputs, pause, move |is_cancelled| {
            let is_wanted = |_: &_| !is_cancelled.load(Ordering::Relaxed);
            analysis::findings_among(&program, &policy, &reports.crashes, &is_wanted)
        })
    }
}
