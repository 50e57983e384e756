//! How a long job tells of its progress, and learns that it is to stop.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// What is being done now, such as "Building", with details and, where it is known, the share that is done.
    Stage { name: String, detail: String, done: Option<f32> },
    /// Something that the user should know, and that does not stop the job.
    Warning(String),
}

/// A clone reports to the same listener, and is cancelled along with the original.
#[derive(Clone)]
pub struct Monitor {
    listener: Arc<dyn Fn(Progress) + Send + Sync>,
    is_cancelled: Arc<AtomicBool>,
}

/// The error of a job that was cancelled. Test for it with `error.is::<Cancelled>()`.
#[derive(Debug)]
pub struct Cancelled;

impl Monitor {
    pub fn new(listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), is_cancelled: Arc::default() }
    }

    /// A monitor that passes on warnings alone, for a part of a larger job.
    pub fn quiet(&self) -> Self {
        let listener = self.listener.clone();
        let filter = move |progress| {
            matches!(progress, Progress::Warning(_)).then(|| listener(progress)).unwrap_or_default()
        };
        Self { listener: Arc::new(filter), is_cancelled: self.is_cancelled.clone() }
    }

    pub fn stage(&self, name: &str) {
        self.report(name, String::new(), None);
    }

    pub fn report(&self, name: &str, detail: String, done: Option<f32>) {
        (self.listener)(Progress::Stage { name: name.into(), detail, done });
    }

    pub fn warn(&self, message: impl Into<String>) {
        (self.listener)(Progress::Warning(message.into()));
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }
}

impl fmt::Display for Cancelled {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}
