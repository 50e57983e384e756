//! Keeps the static findings up to date. In an editor, a large project's are made on a thread of their own,
//! and until they are there the edited functions alone are analysed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::job::{HEAD_START, Job, Wake};
use crate::analysis::{self, Extent, Summaries};
use crate::c::Program;
use crate::finding::{Coverage, Finding};
use crate::policy::Policy;

/// A project with no more C files than this is analysed at once.
const FEW_FILES: usize = 40;

#[derive(Default)]
pub struct Statics {
    summaries: Summaries,
    /// The last whole analysis.
    done: Option<Arc<(Program, Vec<Finding>)>>,
    /// What that analysis has read.
    coverage: Option<Arc<Coverage>>,
    wake: Option<Wake>,
    running: Option<Running>,
}

struct Running {
    program: Program,
    /// What stands in for its findings, and the files that were open when those were made.
    interim: (Vec<Finding>, Vec<String>),
    job: Job<(Vec<Finding>, Option<Coverage>, Summaries)>,
}

impl Statics {
    pub fn in_background(wake: Wake) -> Self {
        Self { wake: Some(wake), ..Self::default() }
    }

    /// A copy that always waits for the whole analysis.
    pub fn fork(&self) -> Self {
        Self { summaries: self.summaries.clone(), done: self.done.clone(), ..Self::default() }
    }

    /// What the last whole analysis has read. Its problems in files that have changed since are left out.
    pub fn coverage(&mut self, program: &Program, policy: &Policy) -> Option<Coverage> {
        let (analysed, _) = self.done.as_deref()?;
        if analysed.is_same(program) {
            let find = || Arc::new(analysis::coverage(program, policy, &self.summaries.crossings));
            return Some(Coverage::clone(self.coverage.get_or_insert_with(find)));
        }
        let mut coverage = Coverage::clone(self.coverage.as_ref()?);
        let changed = Vec::from_iter(program.changed_since(analysed));
        for problems in [&mut coverage.problems, &mut coverage.bypasses] {
            problems.retain(|problem| changed.iter().all(|it| problem.file.as_os_str() != it.name.as_str()));
        }
        Some(coverage)
    }

    /// Drops all results, as a new policy requires.
    pub fn forget(&mut self) {
        *self = Self { wake: self.wake.take(), ..Self::default() };
    }

    /// Whether the findings so far are only those of the files that were open.
    pub fn is_starting(&self) -> bool {
        self.running.is_some() && self.done.is_none()
    }

    pub fn has_news(&self) -> bool {
        self.running.as_ref().is_some_and(|it| it.job.is_finished())
    }

    /// The findings, and whether they are those of a whole analysis of `program`.
    pub fn findings(
        &mut self,
        program: &Program,
        policy: &Arc<Policy>,
        open: &[&str],
    ) -> (Vec<Finding>, bool) {
        if let Some(Running { program, job, .. }) = self.running.take_if(|it| it.job.is_finished()) {
            match job.result() {
                Some((findings, coverage, summaries)) => {
                    self.coverage = coverage.map(Arc::new);
                    (self.done, self.summaries) = (Some(Arc::new((program.unparsed(), findings))), summaries);
                }
                // It has panicked, and will do so again here, where that is reported.
                None => self.wake = None,
            }
        }
        self.running.take_if(|it| !it.program.is_same(program));
        if let Some((_, findings)) = self.done.as_deref().filter(|(done, _)| done.is_same(program)) {
            return (findings.clone(), true);
        }
        if let Some(Running { interim: (findings, seen), .. }) = &self.running
            && (self.done.is_some() || open.iter().all(|file| seen.iter().any(|it| it == file)))
        {
            return (findings.clone(), false);
        }
        let edited = self.summaries.take_edited(program);
        let wake = self.wake.clone().filter(|_| is_large(program));
        if let Some(wake) = wake {
            let findings =
                analysis::interim_findings(program, policy, &self.summaries, self.done.as_deref(), open);
            self.running = self.running.take().or_else(|| self.start(program, policy, wake, edited));
            if let Some(running) = &mut self.running {
                running.interim = (findings.clone(), open.iter().map(ToString::to_string).collect());
                return (findings, false);
            }
        } else {
            drop(edited);
        }
        let findings = analysis::static_findings(program, policy, &mut self.summaries, &Extent::default());
        (self.done, self.coverage) = (Some(Arc::new((program.unparsed(), findings.clone()))), None);
        (findings, true)
    }

    /// `garbage` is freed once nobody waits for that.
    fn start(
        &self,
        program: &Program,
        policy: &Arc<Policy>,
        wake: Wake,
        garbage: impl Send + 'static,
    ) -> Option<Running> {
        let (analysed, policy, mut summaries) = (program.clone(), policy.clone(), self.summaries.clone());
        let job = Job::after(HEAD_START, wake, move |is_cancelled| {
            drop(garbage);
            let extent = Extent { is_cancelled: Some(is_cancelled), ..Extent::default() };
            let findings = analysis::static_findings(&analysed, &policy, &mut summaries, &extent);
            let is_wanted = !is_cancelled.load(Ordering::Relaxed);
            (
                findings,
                is_wanted.then(|| analysis::coverage(&analysed, &policy, &summaries.crossings)),
                summaries,
            )
        })?;
        Some(Running { program: program.clone(), interim: Default::default(), job })
    }
}

pub fn is_large(program: &Program) -> bool {
    program.files().count() > FEW_FILES
}
