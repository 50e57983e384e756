//! The user's consent to a project's `[run]` commands. It is kept outside the project, and lapses when they change.

use std::fs;

use tower_lsp::Client;
use tower_lsp::lsp_types::{MessageActionItem, MessageType};

use crate::report::without_links;
use crate::runner::{Method, digest};
use crate::workspace::Snapshot;

const ACCEPT: &str = "Run them";
const DECLINE: &str = "Cancel";

/// Asks, unless these very commands have been accepted for this project.
pub async fn is_given(client: &Client, snapshot: &Snapshot) -> bool {
    let commands = snapshot.policy().map(|policy| policy.run.listed()).unwrap_or_default();
    let unconfined = Method::chosen().ok().filter(|it| !it.is_confined());
    // A short digest would let a project swap its commands for others with the same one.
    let accepted = format!("{:?} {commands:?} {}\n", snapshot.root, unconfined.is_some());
    let name = digest([snapshot.root.as_os_str().as_encoded_bytes()]);
    let record = dirs::state_dir().map(|folder| folder.join("civguard/consent").join(name));
    if commands.is_empty()
        || record.as_ref().is_some_and(|file| fs::read_to_string(file).is_ok_and(|it| it == accepted))
    {
        return true;
    }
    let listed: Vec<_> = commands.iter().map(|(key, text)| format!("{key} = {text:?}")).collect();
    let place = unconfined
        .map_or("They run in a confined copy.".into(), |it| format!("Note that {}.", it.describe()));
    let question =
        format!("Run these commands of {}? {place} {}", snapshot.root.display(), listed.join("; "));
    let question = without_links(&question);
    let actions = [ACCEPT, DECLINE]
        .map(|title| MessageActionItem { title: title.into(), properties: Default::default() });
    let client = client.clone();
    // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
    let asking = async move {
        client.show_message_request(MessageType::WARNING, question, Some(actions.into())).await
    };
    let is_accepted = matches!(tokio::spawn(asking).await, Ok(Ok(Some(action))) if action.title == ACCEPT);
    if let Some(file) = record.filter(|_| is_accepted) {
        // If it cannot be kept, the user is asked again next time.
        let _ = file.parent().map(fs::create_dir_all).transpose().and_then(|_| fs::write(&file, accepted));
    }
    is_accepted
}
