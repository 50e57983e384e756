//! Work that goes on in the background, and is cancelled when its handle is dropped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use crate::c::STACK_SIZE;
use crate::sync::lock;

/// Called from another thread when a new snapshot would have more results.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

pub struct Job<T>(Arc<Shared<T>>);

struct Shared<T> {
    result: Mutex<Option<thread::Result<T>>>,
    finished: Condvar,
    is_cancelled: AtomicBool,
}

impl<T> Shared<T> {
    fn result(&self) -> MutexGuard<'_, Option<thread::Result<T>>> {
        lock(&self.result)
    }
}

impl<T: Send + 'static> Job<T> {
    /// `work` is given a flag that tells it to stop. `None` if the system has no threads to spare.
    pub fn start(
        threads: usize,
        wake: Wake,
        work: impl FnOnce(&AtomicBool) -> T + Send + 'static,
    ) -> Option<Self> {
        let (result, finished, is_cancelled) = Default::default();
        let shared = Arc::new(Shared { result, finished, is_cancelled });
        let job = Self(Arc::clone(&shared));
        // A pool of its own, so that an edit's analysis never queues behind it.
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE).build().ok()?;
        pool.spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&shared.is_cancelled)));
            *shared.result() = Some(result);
            shared.finished.notify_all();
            if !shared.is_cancelled.load(Ordering::Relaxed) {
                wake();
            }
        });
        Some(job)
    }

    pub fn is_finished(&self) -> bool {
        self.0.result().is_some()
    }

    /// Returns when the work has finished, or `limit` has passed.
    pub fn wait(&self, limit: Duration) {
        drop(self.0.finished.wait_timeout_while(self.0.result(), limit, |result| result.is_none()));
    }

    /// `None` if the work has panicked, or is not finished.
    pub fn result(self) -> Option<T> {
        self.0.result().take()?.ok()
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }
}
