//! Keeps the findings of crashes up to date. In an editor, a large project's are made on a thread of their own.
//! The first diagnostics do not wait for them, and after an edit the crashes that it concerns are placed first.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::job::{HEAD_START, Job, Wake};
use super::statics::is_large;
use crate::analysis;
use crate::c::Program;
use crate::evidence::Reports;
use crate::finding::Finding;
use crate::policy::Policy;

#[derive(Default)]
pub struct Placing {
    /// The last time that all crashes were placed.
    done: Option<(Inputs, Vec<Finding>)>,
    running: Option<(Inputs, Job<Vec<Finding>>)>,
    /// What stands in for the result of `running`.
    interim: Vec<Finding>,
    /// That lacks some crashes, which the next snapshot places.
    is_partial: bool,
    has_begun: bool,
    wake: Option<Wake>,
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
        Self { wake: Some(wake), ..Self::default() }
    }

    /// Drops all results, as a new policy requires. The next ones are waited for, so that no finding blinks.
    pub fn forget(&mut self) {
        (self.done, self.running) = (None, None);
    }

    /// Whether no crash has been placed yet.
    pub fn is_starting(&self) -> bool {
        self.running.is_some() && self.done.is_none()
    }

    /// Whether some crashes are among no finding so far.
    pub fn lacks_crashes(&self) -> bool {
        self.running.is_some() && (self.done.is_none() || self.is_partial)
    }

    pub fn has_news(&self) -> bool {
        self.running.as_ref().is_some_and(|(_, job)| self.is_partial || job.is_finished())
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
        if let Some((inputs, job)) = self.running.take_if(|(_, job)| job.is_finished()) {
            match job.result() {
                Some(findings) => self.finish(inputs, findings),
                // It has panicked, and will do so again here, where that is reported.
                None => self.wake = None,
            }
        }
        // New reports are waited for, or a campaign that keeps adding to them would never have any shown.
        let is_starting = !std::mem::replace(&mut self.has_begun, true)
            || (self.is_starting() && self.running.as_ref().is_some_and(|it| it.0.has_reports_of(&inputs)));
        self.running.take_if(|(own, _)| !own.is_same(&inputs));
        let earlier = self.done.as_ref().filter(|(own, _)| own.has_reports_of(&inputs));
        if let Some((_, findings)) = earlier.filter(|(own, _)| own.is_same(&inputs)) {
            return (findings.clone(), true);
        }
        let wake = self.wake.clone().filter(|_| !reports.crashes.is_empty() && is_large(program));
        if let Some(wake) = wake.filter(|_| earlier.is_some() || (is_starting && can_start_empty())) {
            if self.running.is_none() || self.is_partial {
                let (crashes, is_hasty) = (&reports.crashes, self.running.is_none());
                let (interim, is_whole) = earlier.map_or((Vec::new(), true), |(own, stale)| {
                    analysis::interim_crash_findings(
                        program,
                        policy,
                        crashes,
                        (&own.program, stale),
                        is_hasty,
                    )
                });
                (self.interim, self.is_partial) = (interim, !is_whole);
                if self.is_partial {
                    wake();
                }
                self.running =
                    self.running.take().or_else(|| self.start(inputs.clone(), policy.clone(), wake));
            }
            if self.running.is_some() {
                return (self.interim.clone(), false);
            }
        }
        self.running = None;
        let findings = analysis::findings(program, policy, &reports.crashes);
        self.finish(inputs, findings.clone());
        (findings, true)
    }

    fn finish(&mut self, inputs: Inputs, findings: Vec<Finding>) {
        self.done = Some((Inputs { program: inputs.program.unparsed(), ..inputs }, findings));
        self.interim = Vec::new();
    }

    fn start(&self, inputs: Inputs, policy: Arc<Policy>, wake: Wake) -> Option<(Inputs, Job<Vec<Finding>>)> {
        // At the start, only the opening of a document can be about to follow.
        let pause = if self.done.is_some() { HEAD_START } else { HEAD_START / 4 };
        let Inputs { program, reports } = inputs.clone();
        let job = Job::after(pause, wake, move |is_cancelled| {
            let is_wanted = |_: &_| !is_cancelled.load(Ordering::Relaxed);
            analysis::findings_among(&program, &policy, &reports.crashes, &is_wanted)
        })?;
        Some((inputs, job))
    }
}
