//! Keeps the static findings up to date. In an editor, a large project's are made on a thread of their own,
//! and until they are there the edited functions alone are analysed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::background::{Background, HEAD_START};
use super::job::Wake;
use crate::analysis::{self, Extent, Summaries};
use crate::c::Program;
use crate::finding::{Coverage, Finding};
use crate::policy::Policy;

#[derive(Default)]
pub struct Statics {
    summaries: Summaries,
    /// The last whole analysis.
    done: Option<Arc<(Program, Vec<Finding>)>>,
    /// What that analysis has read.
    coverage: Option<Arc<Coverage>>,
    background: Background<Program, (Vec<Finding>, Option<Coverage>, Summaries)>,
    /// What stands in for the findings of the background, and the files that were open when it was made.
    interim: (Vec<Finding>, Vec<String>),
}

impl Statics {
    pub fn in_background(wake: Wake) -> Self {
        Self { background: Background::new(wake), ..Self::default() }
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
        self.background.cancel_if(|_| true);
        *self = Self { background: std::mem::take(&mut self.background), ..Self::default() };
    }

    /// Whether the findings so far are only those of the files that were open.
    pub fn is_starting(&self) -> bool {
        self.background.running().is_some() && self.done.is_none()
    }

    pub fn has_news(&self) -> bool {
        self.background.is_finished()
    }

    /// The findings, and whether they are those of a whole analysis of `program`.
    pub fn findings(
        &mut self,
        program: &Program,
        policy: &Arc<Policy>,
        open: &[&str],
    ) -> (Vec<Finding>, bool) {
        if let Some((program, (findings, coverage, summaries))) = self.background.collect() {
            (self.coverage, self.interim) = (coverage.map(Arc::new), Default::default());
            (self.done, self.summaries) = (Some(Arc::new((program.unparsed(), findings))), summaries);
        }
        self.background.cancel_if(|it| !it.is_same(program));
        if let Some((_, findings)) = self.done.as_deref().filter(|(done, _)| done.is_same(program)) {
            return (findings.clone(), true);
        }
        let (findings, seen) = &self.interim;
        if self.background.running().is_some()
            && (self.done.is_some() || open.iter().all(|file| seen.iter().any(|it| it == file)))
        {
            return (findings.clone(), false);
        }
        let edited = self.summaries.take_edited(program);
        if self.background.takes(program) {
            let findings =
                analysis::interim_findings(program, policy, &self.summaries, self.done.as_deref(), open);
            if self.start(program, policy, edited) {
                self.interim = (findings.clone(), open.iter().map(ToString::to_string).collect());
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
    fn start(&mut self, program: &Program, policy: &Arc<Policy>, garbage: impl Send + 'static) -> bool {
        let (analysed, policy, mut summaries) = (program.clone(), policy.clone(), self.summaries.clone());
        self.background.start(program.clone(), HEAD_START, move |is_cancelled| {
            drop(garbage);
            let extent = Extent { is_cancelled: Some(is_cancelled), ..Extent::default() };
            let findings = analysis::static_findings(&analysed, &policy, &mut summaries, &extent);
            let is_wanted = !is_cancelled.load(Ordering::Relaxed);
            (
                findings,
                is_wanted.then(|| analysis::coverage(&analysed, &policy, &summaries.crossings)),
                summaries,
            )
        })
    }
}
