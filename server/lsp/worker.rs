//! The thread that analyses. It sleeps until something changes, and takes all that has changed at once.

use std::collections::BTreeSet;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use tower_lsp::Client;

use super::capabilities::Abilities;
use super::inputs::{Inputs, SharedInputs};
use super::layer::log_panic;
use super::projects::Projects;
use super::publish::Publisher;
use super::view::View;
use super::watch::{DiskChange, Watches};
use crate::c::STACK_SIZE;

/// Saving a file or writing a crash folder takes several steps, which are best seen together.
const QUIET: Duration = Duration::from_millis(60);
/// A disk that never falls quiet is still read this often.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub enum Event {
    Begin,
    Inputs,
    Disk(DiskChange),
    /// An analysis in the background has finished.
    Analysed,
    End,
}

pub fn spawn(
    client: Client,
    abilities: Abilities,
    inputs: SharedInputs,
) -> io::Result<(Sender<Event>, watch::Receiver<Arc<View>>)> {
    let (sender, events) = mpsc::channel();
    let (views, receiver) = watch::channel(Arc::new(View::empty(abilities, Inputs::default())));
    let disk = sender.clone();
    let watches = Watches::new(move |change| drop(disk.send(Event::Disk(change))));
    let publisher = Publisher::new(client, inputs.clone());
    let background = sender.clone();
    let projects = Projects::new(Arc::new(move || drop(background.send(Event::Analysed))));
    let worker = Worker { abilities, inputs, views, watches, unwatched_since: None, publisher, projects };
    std::thread::Builder::new()
        .name("analysis".into())
        .stack_size(STACK_SIZE)
        .spawn(move || worker.run(&events))?;
    Ok((sender, receiver))
}

struct Worker {
    abilities: Abilities,
    inputs: SharedInputs,
    views: watch::Sender<Arc<View>>,
    watches: Watches,
    /// When the reading of the first view began that the watches have not followed.
    unwatched_since: Option<SystemTime>,
    publisher: Publisher,
    projects: Projects,
}

/// Changes on disk that wait for it to fall quiet.
struct Unsettled {
    paths: BTreeSet<PathBuf>,
    first: Instant,
    last: Instant,
}

impl Unsettled {
    fn time_left(&self) -> Duration {
        (self.last + QUIET).min(self.first + LONGEST_WAIT).saturating_duration_since(Instant::now())
    }
}

impl Worker {
    fn run(mut self, events: &Receiver<Event>) {
        let mut has_begun = false;
        let mut unsettled: Option<Unsettled> = None;
        loop {
            let first = match &unsettled {
                Some(unsettled) => events.recv_timeout(unsettled.time_left()).ok(),
                None => events.recv().ok(),
            };
            let mut has_news = false;
            for event in first.into_iter().chain(events.try_iter()) {
                match event {
                    Event::Begin => has_begun = true,
                    Event::Inputs => {}
                    Event::Analysed => has_news = true,
                    Event::Disk(change) => {
                        let now = Instant::now();
                        let fresh = Unsettled { paths: BTreeSet::new(), first: now, last: now };
                        let unsettled = unsettled.get_or_insert(fresh);
                        unsettled.last = now;
                        match change {
                            DiskChange::At(paths) => unsettled.paths.extend(paths),
                            DiskChange::Unknown => self.projects.reload(),
                        }
                    }
                    Event::End => return,
                }
            }
            let settled = unsettled.take_if(|unsettled| unsettled.time_left().is_zero());
            let is_behind = self.inputs.lock().revision > self.views.borrow().inputs.revision;
            if has_begun && (is_behind || has_news || settled.is_some()) {
                self.catch_up(settled.map(|settled| settled.paths).unwrap_or_default());
            }
        }
    }

    fn catch_up(&mut self, changed: BTreeSet<PathBuf>) {
        let mut inputs = {
            let mut shared = self.inputs.lock();
            let inputs = shared.clone();
            shared.changed.clear();
            inputs
        };
        inputs.changed.extend(changed);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.analyse(inputs.clone()))) {
            self.publisher.log(log_panic("an update", &*panic));
            self.projects.reload();
            // Requests are waiting for a view of these inputs.
            self.views.send_replace(Arc::new(View::empty(self.abilities, inputs)));
        }
    }

    fn analyse(&mut self, inputs: Inputs) {
        let _span = tracing::debug_span!(
            "update",
            revision = inputs.revision,
            changed_on_disk = inputs.changed.len()
        )
        .entered();
        let started = self.unwatched_since.take().unwrap_or_else(SystemTime::now);
        self.projects.discover(&inputs);
        let (analyses, failures) = self.projects.analyse(&inputs);
        let uris = self.projects.uris(&inputs);
        let view = Arc::new(View::new(self.abilities, inputs, uris, analyses, failures));
        // Freeing what the last view held can wait until the diagnostics are out.
        let _last = self.views.send_replace(Arc::clone(&view));
        // To watch hundreds of report folders takes as long as the first analysis of a document, which goes first.
        let is_urgent =
            view.analyses.iter().any(|it| it.snapshot.lacks_crashes) && view.inputs.changed.is_empty();
        if is_urgent {
            self.publisher.publish(&view);
            if self.inputs.lock().revision > view.inputs.revision {
                self.unwatched_since = Some(started);
                return;
            }
        }
        if let Some(trouble) = self.watches.follow(&view, started) {
            self.publisher.log(trouble);
        }
        if !is_urgent {
            self.publisher.publish(&view);
        }
    }
}
