//! Keeps the crash reports up to date. In an editor, a reading that takes long goes on in the background,
//! and until it ends the reports are those of the last one. A large project's first reading lets the open documents go first.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::background::Background;
use super::job::{Job, Wake};
use crate::c::Program;
use crate::evidence::{self, Paths, Reports};
use crate::finding::Problem;

/// Most readings end well within this, and are waited for.
const PATIENCE: Duration = Duration::from_secs(1);
/// An editor opens its documents within this time of the start.
const OPENING: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Reading {
    pub reports: Arc<Reports>,
    /// Its reports are sorted.
    paths: Paths,
    /// Whether the paths, or what they hold, have changed since the latest reading began.
    is_stale: bool,
    /// Whether the latest reading took so long that the next is not waited for.
    is_slow: bool,
    wake: Option<Wake>,
    job: Option<Job<(Reports, Duration)>>,
    /// The wait before the first reading. It never runs again once that has begun.
    opening: Background<(), ()>,
}

impl Reading {
    pub fn in_background(wake: Wake) -> Self {
        Self { opening: Background::new(wake.clone()), wake: Some(wake), ..Self::default() }
    }

    /// A copy that keeps the reports so far, so that a patch is judged by those that its finding came from.
    pub fn fork(&self) -> Self {
        Self { reports: Arc::clone(&self.reports), paths: self.paths.clone(), ..Self::default() }
    }

    /// Marks the reports as changed on disk. A reading under way goes on, or a growing log would never be shown.
    pub fn outdate(&mut self) {
        self.is_stale = true;
    }

    pub fn has_news(&self) -> bool {
        self.job.as_ref().is_some_and(Job::is_finished) || self.opening.is_finished()
    }

    /// Whether the first reading has been put off.
    pub fn is_put_off(&self) -> bool {
        self.opening.running().is_some()
    }

    /// Puts the first reading off for a moment, if the first findings `can_lack_crashes`. Returns whether it is.
    pub fn put_off(
        &mut self,
        program: &Program,
        paths: &Paths,
        can_lack_crashes: impl FnOnce() -> bool,
    ) -> bool {
        let waits = !paths.reports.is_empty() && self.opening.takes(program) && !self.opening.is_finished();
        waits && can_lack_crashes() && self.opening.start((), OPENING, |_| ())
    }

    /// Brings `reports` up to date, as far as that is quick. Returns whether they have changed.
    pub fn update(&mut self, root: &Path, paths: Paths) -> bool {
        let before = Arc::clone(&self.reports);
        self.opening = Background::default();
        if self.paths.reports.iter().any(|path| paths.reports.binary_search(path).is_err()) {
            (self.job, self.is_slow) = (None, false);
        }
        self.is_stale |= self.paths != paths;
        self.paths = paths;
        self.collect(root);
        if self.job.is_none() && std::mem::take(&mut self.is_stale) {
            self.job = self.start(root);
            match &self.job {
                Some(job) => job.wait(if self.is_slow { Duration::ZERO } else { PATIENCE }),
                None => self.read_at_once(root),
            }
            self.collect(root);
        }
        !Arc::ptr_eq(&before, &self.reports)
    }

    /// A warning, for as long as the reports are not those on disk.
    pub fn unfinished(&self, policy: &Path) -> Option<Problem> {
        let message = "crash reports are still being read, so findings may be missing or out of date";
        let remedy = "if this lasts, name only the files and folders that hold reports";
        self.job.is_some().then(|| Problem::warning(policy, message, remedy))
    }

    fn start(&self, root: &Path) -> Option<Job<(Reports, Duration)>> {
        let wake = self.wake.clone().filter(|_| !self.paths.reports.is_empty())?;
        let (root, paths, started) = (root.to_owned(), self.paths.clone(), Instant::now());
        Job::start(rayon::current_num_threads(), wake, move |is_cancelled| {
            (evidence::read(&root, &paths, is_cancelled), started.elapsed())
        })
    }

    fn collect(&mut self, root: &Path) {
        match self.job.take_if(|job| job.is_finished()).map(Job::result) {
            Some(Some((reports, took))) => (self.reports, self.is_slow) = (reports.into(), took > PATIENCE),
            // It has panicked, and will do so again here, where that is reported.
            Some(None) => self.read_at_once(root),
            None => {}
        }
    }

    fn read_at_once(&mut self, root: &Path) {
        self.reports = evidence::read(root, &self.paths, &AtomicBool::default()).into();
    }
}
