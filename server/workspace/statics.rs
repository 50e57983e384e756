//! Keeps the static findings up to date. In an editor, a large project's are made on a thread of their own,
//! and until they are there the edited functions alone are analysed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use crate::analysis::{self, Extent, Summaries};
use crate::c::{Program, STACK_SIZE};
use crate::finding::Finding;
use crate::policy::Policy;

/// A project with no more C files than this is analysed at once.
const FEW_FILES: usize = 40;
/// More typing is likely to follow, and its diagnostics need the cores first.
const HEAD_START: Duration = Duration::from_millis(200);

/// Called from another thread when a new snapshot would have more to tell.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub struct Statics {
    summaries: Summaries,
    /// The last whole analysis.
    done: Option<Arc<(Program, Vec<Finding>)>>,
    wake: Option<Wake>,
    job: Option<Job>,
}

struct Job {
    program: Program,
    result: std::sync::Mutex<Receiver<(Vec<Finding>, Summaries)>>,
    /// Set by whichever side is finished with the job.
    is_over: Arc<AtomicBool>,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

impl Statics {
    pub fn in_background(wake: Wake) -> Self {
        Self { wake: Some(wake), ..Self::default() }
    }

    /// A copy that always waits for the whole analysis.
    pub fn fork(&self) -> Self {
        Self { summaries: self.summaries.clone(), done: self.done.clone(), ..Self::default() }
    }

    /// For a new policy.
    pub fn forget(&mut self) {
        *self = Self { wake: self.wake.take(), ..Self::default() };
    }

    /// Whether the findings so far are only those of the files that were open.
    pub fn is_starting(&self) -> bool {
        self.job.is_some() && self.done.is_none()
    }

    /// Whether the next findings of `program` will be only those of the open files.
    pub fn will_be_first(&self, program: &Program) -> bool {
        self.wake.is_some() && is_large(program) && self.done.is_none() && !self.has_news()
    }

    pub fn has_news(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_over.load(Ordering::Acquire))
    }

    /// The findings, and whether they are those of a whole analysis of `program`.
    pub fn findings(
        &mut self,
        program: &Program,
        policy: &Arc<Policy>,
        open: &[&str],
    ) -> (Vec<Finding>, bool) {
        let is_finished = self.has_news();
        if let Some(job) = self.job.take_if(|_| is_finished) {
            match job.result.lock().map_or(Err(TryRecvError::Disconnected), |it| it.try_recv()) {
                Ok((findings, summaries)) => {
                    (self.done, self.summaries) =
                        (Some(Arc::new((job.program.unparsed(), findings))), summaries);
                }
                // It has panicked, and will do so again here, where that is reported.
                Err(_) => self.wake = None,
            }
        }
        self.job.take_if(|job| !job.program.is_same(program));
        if let Some((_, findings)) = self.done.as_deref().filter(|(done, _)| done.is_same(program)) {
            return (findings.clone(), true);
        }
        let edited = self.summaries.take_edited(program);
        let wake = self.wake.clone().filter(|_| is_large(program));
        if let Some(wake) = wake {
            let findings =
                analysis::interim_findings(program, policy, &self.summaries, self.done.as_deref(), open);
            self.job = self.job.take().or_else(|| self.start(program, policy, wake, edited));
            if self.job.is_some() {
                return (findings, false);
            }
        } else {
            drop(edited);
        }
        let findings = analysis::static_findings(program, policy, &mut self.summaries, &Extent::default());
        self.done = Some(Arc::new((program.unparsed(), findings.clone())));
        (findings, true)
    }

    /// `garbage` is freed once nobody waits for that.
    fn start(
        &self,
        program: &Program,
        policy: &Arc<Policy>,
        wake: Wake,
        garbage: impl Send + 'static,
    ) -> Option<Job> {
        let (sender, result) = mpsc::channel();
        let job = Job { program: program.clone(), result: result.into(), is_over: Arc::default() };
        let (program, policy, is_over) = (program.clone(), policy.clone(), job.is_over.clone());
        let mut summaries = self.summaries.clone();
        // A pool of its own, so that an edit's analysis never queues behind it.
        let threads = rayon::current_num_threads().saturating_sub(1).max(1);
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE).build().ok()?;
        pool.spawn(move || {
            std::thread::sleep(HEAD_START);
            drop(garbage);
            let extent = Extent { is_cancelled: Some(&is_over), ..Extent::default() };
            let analyse = || analysis::static_findings(&program, &policy, &mut summaries, &extent);
            if let Ok(findings) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(analyse)) {
                // Nobody listens once the job is cancelled.
                let _ = sender.send((findings, summaries));
            }
            if !is_over.swap(true, Ordering::Release) {
                wake();
            }
        });
        Some(job)
    }
}

fn is_large(program: &Program) -> bool {
    program.files().count() > FEW_FILES
}
