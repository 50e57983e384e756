//! The action that contains a finding's use, as a mitigation.

use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::{CodeAction, CodeActionKind, Command, MessageType, ProgressToken};

use super::commands::CONTAIN;
use super::session::Session;
use super::view::{Analysis, View};
use super::{job, verify};
use crate::contain::{self, Containment, Request};
use crate::finding::{Finding, Status};
use crate::report::printable;
use crate::runner::Monitor;
use crate::workspace::Snapshot;

/// The action holds only a command, so that listing it runs nothing.
pub fn action(view: &View, analysis: &Analysis, finding: &Finding) -> Option<CodeAction> {
    let region = contain::likely_region(finding)
        .filter(|_| finding.status == Status::Open && analysis.snapshot.can_run())?;
    let title =
        printable(&format!("Mitigate: contain `{}` to the system calls that it needs", region.function));
    let argument = json!({"root": view.uris.of(&analysis.snapshot.root)?, "id": finding.id});
    let command = Some(Command::new(title.clone(), CONTAIN.into(), Some(vec![argument])));
    Some(CodeAction { title, command, kind: Some(CodeActionKind::QUICKFIX), ..Default::default() })
}

pub async fn run(
    session: &Session,
    client: &Client,
    request: verify::Request,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let (snapshot, finding) = verify::find(session, &request).await?;
    let work = move |it: &Snapshot, monitor: &Monitor| {
        it.contain(&Request { finding: Some(&finding), ..Request::default() }, monitor)
    };
    let Some(Containment { changes, is_valid, header, mut account }) =
        job::run(session, client, &snapshot, ("Containing", token), work).await?
    else {
        return Ok(Value::Null);
    };
    let applied = match is_valid {
        true => verify::apply(session, client, &snapshot, changes).await?,
        false => Err("Nothing was applied, since a check has failed.".into()),
    };
    account.splice(0..0, applied.clone().err());
    let sentences = account.iter().map(|line| format!("{}.", line.trim_end_matches('.')));
    // Editors turn `[text](command:...)` in a message into a link, and these words can be a project's.
    let message = printable(&Vec::from_iter(sentences).join(" ")).replace("](", "] (");
    client
        .show_message(if applied.is_ok() { MessageType::INFO } else { MessageType::WARNING }, &message)
        .await;
    let allowlist = session.view().await?.uris.of(&snapshot.root.join(header));
    Ok(json!({"applied": applied.is_ok(), "allowlist": allowlist, "message": message}))
}
