//! The protocol loop's side of a session: it hands changes to the worker, and waits for its views.

use std::io;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use tokio::sync::watch;
use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{Url, WorkspaceEdit};

use super::capabilities::Abilities;
use super::claims::Claims;
use super::consent::Unanswered;
use super::edits::NewFiles;
use super::inputs::{Inputs, SharedInputs};
use super::offers::Offers;
use super::progress::Tasks;
use super::uris;
use super::view::View;
use super::worker::{self, Event};
use crate::workspace::Snapshot;

pub struct Session {
    pub abilities: Abilities,
    pub new_files: Arc<NewFiles>,
    pub offers: Offers,
    pub tasks: Tasks,
    pub claims: Claims,
    pub unanswered: Unanswered,
    inputs: SharedInputs,
    events: Sender<Event>,
    views: watch::Receiver<Arc<View>>,
}

impl Session {
    pub fn start(client: Client, abilities: Abilities) -> io::Result<Self> {
        let inputs = SharedInputs::default();
        let (events, views) = worker::spawn(client, abilities, inputs.clone())?;
        let (new_files, offers, tasks, claims, unanswered) = Default::default();
        Ok(Self { abilities, new_files, offers, tasks, claims, unanswered, inputs, events, views })
    }

    /// Creates the files that an edit has left to the server.
    pub fn create_files(&self, files: &[Url]) -> Result<()> {
        for uri in files {
            self.new_files.create(uri).map_err(|error| Error {
                message: format!("Cannot create {uri}: {error:#}").into(),
                ..Error::internal_error()
            })?;
            self.update(|inputs| inputs.changed_on_disk(uri));
        }
        Ok(())
    }

    /// Asks the client to make `edit`, and then creates the files that it leaves out. Returns whether it was made.
    pub async fn apply_edit(&self, client: &Client, edit: WorkspaceEdit, to_create: &[Url]) -> Result<bool> {
        let client = client.clone();
        // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
        match tokio::spawn(async move { client.apply_edit(edit).await }).await {
            Ok(Ok(response)) if response.applied => self.create_files(to_create).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Lets the worker start, now that the client listens.
    pub fn begin(&self) {
        self.notify_worker(Event::Begin);
    }

    pub fn end(&self) {
        self.tasks.cancel_all();
        self.notify_worker(Event::End);
    }

    pub fn update(&self, change: impl FnOnce(&mut Inputs)) {
        let mut inputs = self.inputs.lock();
        inputs.revision += 1;
        change(&mut inputs);
        self.notify_worker(Event::Inputs);
    }

    fn notify_worker(&self, event: Event) {
        // The worker stops only at `End`, after which nothing is asked of it.
        let _ = self.events.send(event);
    }

    /// A view that holds every message so far.
    pub async fn view(&self) -> Result<Arc<View>> {
        let revision = self.inputs.lock().revision;
        self.view_of(revision).await
    }

    /// The same, once it has the crashes of every project. A command would miss those that are still being placed.
    pub async fn view_with_crashes(&self) -> Result<Arc<View>> {
        self.view().await?;
        let mut views = self.views.clone();
        let view = views.wait_for(|view| view.analyses.iter().all(|it| !it.snapshot.lacks_crashes)).await;
        view.map(|view| Arc::clone(&view)).map_err(|_| Error::request_cancelled())
    }

    /// The project that a command's argument names, with every message so far.
    pub async fn snapshot(&self, root: &Url) -> Result<Arc<Snapshot>> {
        let view = self.view_with_crashes().await?;
        let snapshot = uris::path_of(root).and_then(|it| Some(Arc::clone(&view.analysis(&it)?.snapshot)));
        snapshot.ok_or_else(|| Error::invalid_params(format!("{root} is not a project.")))
    }

    async fn view_of(&self, revision: u64) -> Result<Arc<View>> {
        // For a client that never says `initialized`.
        self.begin();
        let mut views = self.views.clone();
        let view = views.wait_for(|view| view.inputs.revision >= revision).await;
        view.map(|view| Arc::clone(&view)).map_err(|_| Error::request_cancelled())
    }

    /// Runs `compute`, off the protocol loop, on a view that holds every message before this request.
    /// Fails if a document changes meanwhile, as the answer would then be about a text that is gone.
    pub async fn answer<T: Send + 'static>(
        &self,
        compute: impl FnOnce(&View) -> T + Send + 'static,
    ) -> Result<T> {
        let asked = self.inputs.lock().clone();
        let still_current = || match self.inputs.lock().has_documents_of(&asked) {
            true => Ok(()),
            false => Err(Error::content_modified()),
        };
        // An edit or a cancellation that has arrived already saves the work.
        tokio::task::yield_now().await;
        let view = self.view_of(asked.revision).await?;
        still_current()?;
        let answer = tokio::task::spawn_blocking(move || compute(&view)).await;
        let answer = answer.unwrap_or_else(|failure| resume_unwind(failure.into_panic()));
        still_current().map(|()| answer)
    }
}
