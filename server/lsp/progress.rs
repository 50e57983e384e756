//! Work-done progress for a long request, which the user can cancel from there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinHandle;
use tower_lsp::Client;
use tower_lsp::lsp_types::*;

use crate::llm::CancellationToken;

/// The work that is under way.
#[derive(Default)]
pub struct Tasks {
    running: Arc<DashMap<ProgressToken, CancellationToken>>,
    count: AtomicU64,
    /// The parent of each task's token.
    session: CancellationToken,
}

/// Dropping it cancels the work, and ends its progress.
pub struct Task {
    pub cancel: CancellationToken,
    steps: UnboundedSender<String>,
    reporter: Option<JoinHandle<()>>,
}

impl Tasks {
    /// Progress goes to `given`, or else to a new token if the client lets the server create one.
    pub fn begin(
        &self,
        client: &Client,
        given: Option<ProgressToken>,
        may_create: bool,
        title: &str,
    ) -> Task {
        let (cancel, (steps, mut inbox)) = (self.session.child_token(), mpsc::unbounded_channel());
        let mut task = Task { cancel: cancel.clone(), steps, reporter: None };
        let is_ours = given.is_none();
        let own =
            || ProgressToken::String(format!("civguard/{}", self.count.fetch_add(1, Ordering::Relaxed)));
        let Some(token) = given.or_else(|| may_create.then(own)) else { return task };
        self.running.insert(token.clone(), cancel.clone());
        let (client, running, title) = (client.clone(), Arc::clone(&self.running), title.to_owned());
        // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
        task.reporter = Some(tokio::spawn(async move {
            let create = WorkDoneProgressCreateParams { token: token.clone() };
            if !is_ours || client.send_request::<request::WorkDoneProgressCreate>(create).await.is_ok() {
                let send = |value| {
                    let params =
                        ProgressParams { token: token.clone(), value: ProgressParamsValue::WorkDone(value) };
                    client.send_notification::<notification::Progress>(params)
                };
                let cancellable = Some(true);
                send(WorkDoneProgress::Begin(WorkDoneProgressBegin {
                    title,
                    cancellable,
                    ..Default::default()
                }))
                .await;
                while let Some(message) = cancel.run_until_cancelled(inbox.recv()).await.flatten() {
                    let report =
                        WorkDoneProgressReport { message: Some(message), cancellable, percentage: None };
                    send(WorkDoneProgress::Report(report)).await;
                }
                send(WorkDoneProgress::End(WorkDoneProgressEnd::default())).await;
            }
            running.remove(&token);
        }));
        task
    }

    pub fn cancel_all(&self) {
        self.session.cancel();
    }

    pub fn cancel(&self, token: &ProgressToken) {
        if let Some(cancel) = self.running.get(token) {
            cancel.cancel();
        }
    }
}

impl Task {
    /// Tells the user of a step, from any thread.
    pub fn reporter(&self) -> impl Fn(String) + Send + use<> {
        let steps = self.steps.clone();
        move |step| drop(steps.send(crate::report::printable(&step)))
    }

    /// Returns once the end has been sent, since a request's token lapses with its response.
    pub async fn end(mut self) {
        self.cancel.cancel();
        if let Some(reporter) = self.reporter.take() {
            // A reporter that panicked has nothing left to send.
            let _ = reporter.await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
