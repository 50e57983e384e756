//! Work that runs the project's commands: with consent, off the protocol loop, with progress and cancellation.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{MessageType, ProgressToken};

use super::session::Session;
use super::{consent, wording};
use crate::report::{printable, without_links};
use crate::runner::{Cancelled, Monitor, Progress};
use crate::sync::lock;
use crate::workspace::Snapshot;

/// The least time between two reports of one stage.
const INTERVAL: Duration = Duration::from_millis(250);

/// The result, and a log of the work's stages. `None` if the user declines, or if the work fails, of which the user is then told.
pub async fn run<T: Send + 'static>(
    session: &Session,
    client: &Client,
    snapshot: &Arc<Snapshot>,
    (title, token): (&str, Option<ProgressToken>),
    work: impl FnOnce(&Snapshot, &Monitor) -> anyhow::Result<T> + Send + 'static,
) -> Result<Option<(T, String)>> {
    if !consent::is_given(session, client, snapshot).await {
        return Ok(None);
    }
    let task = session.tasks.begin(client, token, session.abilities.creates_progress, title);
    let (runtime, listener) = (tokio::runtime::Handle::current(), client.clone());
    let shown = Mutex::new((task.reporter(), String::new(), Instant::now()));
    let (log, started, abilities) = (Arc::new(Mutex::new(String::new())), Instant::now(), session.abilities);
    let lines = Arc::clone(&log);
    let note = move |text: &str| {
        let line = format!("{:6.1} s  {}\n", started.elapsed().as_secs_f32(), printable(text));
        lock(&lines).push_str(&line);
    };
    let monitor = Monitor::new(move |progress| match progress {
        Progress::Warning(message) => {
            let (client, message) =
                (listener.clone(), without_links(&wording::for_editor(abilities, &message)));
            note(&message);
            runtime.spawn(async move { client.show_message(MessageType::WARNING, message).await });
        }
        Progress::Stage { name, detail, done } => {
            let (report, stage, last) = &mut *lock(&shown);
            if *stage != name || last.elapsed() > INTERVAL {
                let share = done.map(|share| format!(" {:.0}%", 100.0 * share)).unwrap_or_default();
                let step = format!("{name}{share}{}{detail}", if detail.is_empty() { "" } else { ": " });
                note(&step);
                report(step);
                (*stage, *last) = (name, Instant::now());
            }
        }
    });
    let (cancel, cancelled, snapshot) = (task.cancel.clone(), monitor.clone(), Arc::clone(snapshot));
    tokio::spawn(async move {
        cancel.cancelled().await;
        cancelled.cancel();
    });
    let result = tokio::task::spawn_blocking(move || work(&snapshot, &monitor)).await;
    task.end().await;
    match result.unwrap_or_else(|failure| resume_unwind(failure.into_panic())) {
        Ok(result) => Ok(Some((result, lock(&log).clone()))),
        Err(error) if error.is::<Cancelled>() => Err(Error::request_cancelled()),
        Err(error) => {
            let log = wording::for_editor(abilities, &format!("{title} failed: {error:#}"));
            let first = log.lines().next().unwrap_or_default();
            let more = if first.len() < log.len() { " See the server's log." } else { "" };
            client.show_message(MessageType::ERROR, without_links(first) + more).await;
            client.log_message(MessageType::ERROR, log).await;
            Ok(None)
        }
    }
}

/// Shows the user what a command has come to. Returns the message as it is shown.
pub async fn show(session: &Session, client: &Client, is_good: bool, message: &str) -> String {
    let message = without_links(&wording::for_editor(session.abilities, message));
    client.show_message(if is_good { MessageType::INFO } else { MessageType::WARNING }, &message).await;
    message
}
