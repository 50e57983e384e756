//! The user's consent to a project's `[run]` commands. It is kept outside the project, and lapses when they change.
//!
//! It is asked for with `window/showMessageRequest`. Where the client cannot answer that, a quick fix takes its place.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use dashmap::DashSet;
use serde::Deserialize;
use serde_json::json;
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::{CodeAction, MessageActionItem, MessageType, Url};

use super::session::Session;
use super::view::{Analysis, View};
use super::{commands, job};
use crate::report::{printable, without_links};
use crate::runner::{Method, digest};
use crate::workspace::Snapshot;

const ACCEPT: &str = "Run them";
const DECLINE: &str = "Cancel";

/// The `terms` of each question that the client could not put to the user.
#[derive(Clone, Default)]
pub struct Unanswered(Arc<DashSet<String>>);

#[derive(Deserialize)]
pub struct Answer {
    root: Url,
    terms: String,
}

struct Question {
    /// All that is consented to. A short digest would let a project swap its commands for others with the same one.
    terms: String,
    /// The commands, for the user.
    listed: String,
    /// Where they run, as a sentence.
    place: String,
    record: Option<PathBuf>,
}

impl Question {
    fn of(snapshot: &Snapshot) -> Self {
        let commands = snapshot.policy().map(|policy| policy.run.listed()).unwrap_or_default();
        let unconfined = Method::chosen().ok().filter(|it| !it.is_confined());
        let name = digest([snapshot.root.as_os_str().as_encoded_bytes()]);
        Self {
            terms: format!("{:?} {commands:?} {}\n", snapshot.root, unconfined.is_some()),
            listed: Vec::from_iter(commands.iter().map(|(key, text)| format!("{key} = {text:?}"))).join("; "),
            place: unconfined
                .map_or("They run in a confined copy.".into(), |it| format!("Note that {}.", it.describe())),
            record: dirs::state_dir().map(|folder| folder.join("civguard/consent").join(name)),
        }
    }

    fn is_accepted(&self) -> bool {
        self.record.as_ref().is_some_and(|file| fs::read_to_string(file).is_ok_and(|it| it == self.terms))
    }

    fn accept(&self) -> anyhow::Result<()> {
        crate::disk::write(self.record.as_ref().context("you have no folder for it")?, self.terms.as_bytes())
    }
}

/// Asks, unless these very commands have been accepted for this project.
pub async fn is_given(session: &Session, client: &Client, snapshot: &Snapshot) -> bool {
    let question = Question::of(snapshot);
    let Question { terms, listed, place, .. } = &question;
    if listed.is_empty() || question.is_accepted() {
        return true;
    }
    let text = without_links(&format!("Run these commands of {}? {place} {listed}", snapshot.root.display()));
    let actions = [ACCEPT, DECLINE]
        .map(|title| MessageActionItem { title: title.into(), properties: Default::default() });
    let asker = client.clone();
    // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
    let asking =
        async move { asker.show_message_request(MessageType::WARNING, text, Some(actions.into())).await };
    match tokio::spawn(asking).await {
        Ok(Ok(Some(action))) if action.title == ACCEPT => {
            // If it cannot be kept, the user is asked again next time.
            let _ = question.accept();
            true
        }
        Ok(Ok(_)) => false,
        _ => {
            session.unanswered.0.insert(terms.clone());
            // A status line shows only the start.
            let message = format!(
                "To consent, read the policy's [run] commands and choose the code action \"Allow\". \
                 This editor cannot ask, so nothing was run. {place} {listed}"
            );
            client.show_message(MessageType::WARNING, without_links(&message)).await;
            false
        }
    }
}

impl Unanswered {
    pub fn action(&self, view: &View, analysis: &Analysis) -> Option<CodeAction> {
        // Working a question out tries the means of confinement, which listing actions must not start.
        let question = (!self.0.is_empty()).then(|| Question::of(&analysis.snapshot))?;
        let title = printable(&format!("Allow the policy's commands to run: {}", question.listed));
        let argument = json!({"root": view.uris.of(&analysis.snapshot.root), "terms": question.terms});
        self.0.contains(&question.terms).then(|| commands::action(title, commands::CONSENT, argument))
    }
}

/// `civguard.consent`. It takes only the answer to a question that is open, for the commands as they are now.
pub async fn give(session: &Session, client: &Client, answer: Answer) -> Result<()> {
    let question = Question::of(&*session.snapshot(&answer.root).await?);
    let is_open = question.terms == answer.terms && session.unanswered.0.remove(&answer.terms).is_some();
    let (is_good, message) = match is_open.then(|| question.accept()) {
        Some(Ok(())) => {
            (true, "The commands are allowed until they change. Choose your action again.".into())
        }
        Some(Err(error)) => (false, format!("Your consent cannot be kept: {error:#}.")),
        None => {
            (false, "Nothing was allowed, since these are not the commands that were asked about.".into())
        }
    };
    job::show(session, client, is_good, &message).await;
    Ok(())
}
