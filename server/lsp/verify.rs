//! "Fix and verify" and "Verify my edit": the gates, on the text as the editor has it.

use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::{CodeAction, ProgressToken, Url};

use super::commands::{self, FIX_AND_VERIFY, FUZZ, Target, VERIFY};
use super::edits::Edits;
use super::job;
use super::session::Session;
use super::view::{Analysis, View};
use crate::finding::{FileChange, Finding, Outcome};
use crate::fix::{FixOptions, FixRequest, Fixed, Verification, Verified};
use crate::llm::Settings;
use crate::repair::{self, llm::Author};
use crate::report;
use crate::runner::Monitor;
use crate::verify::record;
use crate::workspace::Snapshot;

pub fn actions(view: &View, analysis: &Analysis, finding: &Finding) -> Vec<CodeAction> {
    let unit = finding.site.as_ref().and_then(|site| site.unit.as_ref()).map(|unit| format!("`{unit}`"));
    let subject = [unit, finding.entry.as_ref().map(|entry| format!("from `{entry}`"))];
    let subject = Vec::from_iter(subject.into_iter().flatten()).join(" ");
    let offers = [
        ("Fix and verify", FIX_AND_VERIFY, finding.needs_guard()),
        ("Verify my edit", VERIFY, !finding.origins.is_empty()),
        ("Confirm with the fuzzer", FUZZ, finding.origins.is_empty() && !finding.is_leak()),
    ];
    let action = |(title, command, _): (&str, &str, bool)| {
        view.action(analysis, finding, &format!("{title}: {subject}"), command)
    };
    offers.into_iter().filter(|it| it.2 && analysis.snapshot.can_run()).map(action).collect()
}

/// `command` is `FIX_AND_VERIFY` or `VERIFY`.
pub async fn run(
    session: &Session,
    client: &Client,
    command: &str,
    target: Target,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let snapshot = session.snapshot(&target.root).await?;
    let finding = commands::finding(&snapshot, &target.id)?;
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
        uses_layers: false,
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
    let to_create = edits.left_to_create.clone();
    let is_applied = session.apply_edit(client, edits.finish(), &to_create).await?;
    Ok(if is_applied { Ok(true) } else { Err("The editor did not apply the patch.".into()) })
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
    let is_good = problem.is_none()
        && verified.outcomes.iter().all(|it| !it.judged_finding().is_left_open() && it.is_proven());
    let message = job::show(client, is_good, &message).await;
    Ok(json!({"version": 1, "results": verified.outcomes, "applied": is_applied, "message": message}))
}
