//! Keeps the one job that redoes a stage in the background, with the inputs that it was started on.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::job::{Job, Wake};
use crate::c::Program;

/// More typing is likely to follow an edit, and its diagnostics need the cores first.
pub const HEAD_START: Duration = Duration::from_millis(200);
/// A project with no more C files than this is analysed at once.
const FEW_FILES: usize = 40;

/// The default never runs a job.
pub struct Background<I, T> {
    wake: Option<Wake>,
    running: Option<(I, Job<T>)>,
}

impl<I, T> Default for Background<I, T> {
    fn default() -> Self {
        Self { wake: None, running: None }
    }
}

impl<I, T: Send + 'static> Background<I, T> {
    pub fn new(wake: Wake) -> Self {
        Self { wake: Some(wake), running: None }
    }

    /// Whether work on `program` is to be done here, and not waited for.
    pub fn takes(&self, program: &Program) -> bool {
        self.wake.is_some() && program.files().count() > FEW_FILES
    }

    /// The inputs of the job, until its result is collected.
    pub fn running(&self) -> Option<&I> {
        self.running.as_ref().map(|(inputs, _)| inputs)
    }

    pub fn is_finished(&self) -> bool {
        self.running.as_ref().is_some_and(|(_, job)| job.is_finished())
    }

    /// Unless a job is running, starts `work` after a pause, and leaves a core to the editor's requests.
    /// Returns false if the system has no threads to spare.
    pub fn start(
        &mut self,
        inputs: I,
        pause: Duration,
        work: impl FnOnce(&AtomicBool) -> T + Send + 'static,
    ) -> bool {
        if let (None, Some(wake)) = (&self.running, self.wake.clone()) {
            let threads = rayon::current_num_threads().saturating_sub(1).max(1);
            let job = Job::start(threads, wake, move |is_cancelled| {
                std::thread::sleep(pause);
                work(is_cancelled)
            });
            self.running = job.map(|job| (inputs, job));
        }
        self.running.is_some()
    }

    /// Takes the result of a job that has finished. After one that has panicked no other is started, so that the
    /// caller does the work itself, and the panic is reported.
    pub fn collect(&mut self) -> Option<(I, T)> {
        let (inputs, job) = self.running.take_if(|(_, job)| job.is_finished())?;
        let result = job.result();
        self.wake.take_if(|_| result.is_none());
        Some((inputs, result?))
    }

    pub fn cancel_if(&mut self, is_stale: impl FnOnce(&I) -> bool) {
        self.running.take_if(|(inputs, _)| is_stale(inputs));
    }

    /// Asks for another snapshot.
    pub fn wake(&self) {
        self.wake.iter().for_each(|wake| wake());
    }
}
