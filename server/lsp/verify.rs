//! "Fix and verify" and "Verify my edit": the gates, on the text as the editor has it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{CodeAction, CodeActionKind, Command, MessageType, ProgressToken, Url};

use super::commands::{FIX_AND_VERIFY, FUZZ, VERIFY};
use super::edits::Edits;
use super::session::Session;
use super::view::{Analysis, View};
use super::{job, uris};
use crate::finding::{FileChange, Finding, Outcome};
use crate::fix::{FixOptions, FixRequest, Fixed, Verification, Verified};
use crate::llm::Settings;
use crate::repair::{self, llm::Author};
use crate::report::{self, printable};
use crate::runner::Monitor;
use crate::verify::record;
use crate::workspace::Snapshot;

#[derive(Deserialize)]
pub struct Request {
    root: Url,
    id: String,
}

/// The actions hold only commands, so that listing them runs nothing.
pub fn actions(view: &View, analysis: &Analysis, finding: &Finding) -> Vec<CodeAction> {
    let unit = finding.site.as_ref().and_then(|site| site.unit.as_ref()).map(|unit| format!("`{unit}`"));
    let subject = [unit, finding.entry.as_ref().map(|entry| format!("from `{entry}`"))];
    let subject = Vec::from_iter(subject.into_iter().flatten()).join(" ");
    let offers = [
        ("Fix and verify", FIX_AND_VERIFY, finding.status.needs_guard()),
        ("Verify my edit", VERIFY, !finding.origins.is_empty()),
        ("Confirm with the fuzzer", FUZZ, finding.origins.is_empty() && !finding.is_leak()),
    ];
    let action = |(title, command, _): (&str, &str, bool)| {
        let title = printable(&format!("{title}: {subject}"));
        let argument = json!({"root": view.uris.of(&analysis.snapshot.root), "id": finding.id});
        let command = Some(Command::new(title.clone(), command.into(), Some(vec![argument])));
        CodeAction { title, command, kind: Some(CodeActionKind::QUICKFIX), ..Default::default() }
    };
    offers.into_iter().filter(|it| it.2 && analysis.snapshot.can_run()).map(action).collect()
}

pub async fn find(session: &Session, request: &Request) -> Result<(Arc<Snapshot>, Finding)> {
    let (view, root) = (session.view().await?, uris::path_of(&request.root));
    let analysis = view.analyses.iter().find(|analysis| Some(&analysis.snapshot.root) == root.as_ref());
    let snapshot = &analysis
        .ok_or_else(|| Error::invalid_params(format!("{} is not a project.", request.root)))?
        .snapshot;
    let finding = snapshot.findings.iter().find(|it| it.id == request.id).cloned();
    let finding =
        finding.ok_or_else(|| Error::invalid_params(format!("No finding has the ID {}.", request.id)))?;
    Ok((Arc::clone(snapshot), finding))
}

/// `command` is `FIX_AND_VERIFY` or `VERIFY`.
pub async fn run(
    session: &Session,
    client: &Client,
    command: &str,
    request: Request,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let (snapshot, finding) = find(session, &request).await?;
    if command == VERIFY {
        let work = move |it: &Snapshot, monitor: &Monitor| it.whole().verify_edit(&finding, monitor);
        let Some(verified) = job::run(session, client, &snapshot, ("Verifying", token), work).await? else {
            return Ok(Value::Null);
        };
        return conclude(session, client, &snapshot, &verified, None).await;
    }
    let work = move |it: &Snapshot, monitor: &Monitor| fix(it, &finding, monitor);
    let Some(mut fixed) = job::run(session, client, &snapshot, ("Fixing and verifying", token), work).await?
    else {
        return Ok(Value::Null);
    };
    let by_lines = |change: &FileChange| match &change.before {
        Some(before) => FileChange { edits: repair::line_edits(before, &change.after()), ..change.clone() },
        None => change.clone(),
    };
    let changes: Vec<_> = fixed.changes.iter().map(by_lines).collect();
    let applied =
        if changes.is_empty() { Ok(false) } else { apply(session, client, &snapshot, changes).await? };
    if applied.is_err() {
        fixed.verified.records.clear();
    }
    conclude(session, client, &snapshot, &fixed.verified, Some(applied)).await
}

fn fix(snapshot: &Snapshot, finding: &Finding, monitor: &Monitor) -> anyhow::Result<Fixed> {
    let settings = Settings::read().map_err(anyhow::Error::msg)?;
    let llm = settings.names_model().then(|| settings.llm()).transpose().map_err(anyhow::Error::msg)?;
    let reviewer = settings.reviewer().map_err(anyhow::Error::msg)?;
    let options = FixOptions {
        request: FixRequest::default(),
        uses_templates: true,
        author: llm.as_ref().map(Author::Llm),
        verification: Some(Verification {
            reviewer: reviewer.as_ref(),
            attempts: settings.limits().attempts,
            refuzzing: None,
        }),
    };
    snapshot.whole().fix(&[finding], &options, monitor)
}

/// The inner error says why the edit was not made. One for a text that has changed since is refused.
pub async fn apply(
    session: &Session,
    client: &Client,
    snapshot: &Snapshot,
    changes: Vec<FileChange>,
) -> Result<std::result::Result<bool, String>> {
    let view = session.view().await?;
    let mut edits = Edits::new(&view, &session.new_files);
    if let Err(reason) = changes.iter().try_for_each(|change| edits.add(&snapshot.root, change)) {
        return Ok(Err(reason));
    }
    let (to_create, edit, sender) = (edits.left_to_create.clone(), edits.finish(), client.clone());
    // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
    let response = tokio::spawn(async move { sender.apply_edit(edit).await }).await;
    if !matches!(response, Ok(Ok(response)) if response.applied) {
        return Ok(Err("The editor did not apply the patch.".into()));
    }
    session.create_files(&to_create).map(|()| Ok(true))
}

async fn conclude(
    session: &Session,
    client: &Client,
    snapshot: &Snapshot,
    verified: &Verified,
    applied: Option<std::result::Result<bool, String>>,
) -> Result<Value> {
    let kept = verified.keep(&snapshot.root).map_err(|error| format!("The verdict was not kept: {error:#}."));
    if let Ok(folder) = Url::from_file_path(snapshot.root.join(record::FOLDER)) {
        session.update(|inputs| inputs.changed_on_disk(&folder));
    }
    let is_applied = applied == Some(Ok(true));
    let problem = applied.and_then(|it| it.err()).or(kept.err());
    let sentence = |outcome: &Outcome| {
        let (verdict, text) = report::result(outcome);
        let risk = outcome.risk.iter().filter(|risk| **risk != text).map(|risk| format!(". {risk}"));
        format!("{verdict}: {text}{}", risk.collect::<String>())
    };
    let message =
        Vec::from_iter(problem.iter().cloned().chain(verified.outcomes.iter().map(sentence))).join(" ");
    // Editors turn `[text](command:...)` in a message into a link, and these words can be a project's.
    let message = printable(&message).replace("](", "] (");
    let is_good = problem.is_none() && verified.outcomes.iter().all(Outcome::is_proven);
    client.show_message(if is_good { MessageType::INFO } else { MessageType::WARNING }, &message).await;
    Ok(json!({"version": 1, "results": verified.outcomes, "applied": is_applied, "message": message}))
}
