//! `civguard.fixWithModel` and `civguard.applyPatch`: a model's patch, fitted to the text as it is by then.

use std::panic::resume_unwind;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp::lsp_types::{ProgressToken, Url, WorkspaceEdit};

use super::edits::{Edits, NewFiles};
use super::job;
use super::offers::Offer;
use super::session::Session;
use super::view::View;
use crate::finding::{Effort, Strategy, Verdict};
use crate::fix::Consultation;
use crate::llm::{Llm, Watch};
use crate::repair::llm::{Accepted, Author, Setback};
use crate::report::{self, printable};

/// How often a patch is fitted again because the user typed meanwhile.
const MOST_FITTINGS: usize = 20;

#[derive(Deserialize)]
pub struct Request {
    root: Url,
    id: String,
    at: Option<String>,
    preview: Option<bool>,
}

#[derive(Deserialize)]
pub struct Choice {
    patch: String,
}

/// A patch for the text as it is now.
struct Fitted {
    title: String,
    description: Value,
    edit: WorkspaceEdit,
    left_to_create: Vec<Url>,
}

pub async fn fix(
    session: &Session,
    client: &Client,
    request: Request,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let at = match request.at.as_deref() {
        None => None,
        Some("site") => Some(Strategy::Site),
        Some("boundary") => Some(Strategy::Boundary),
        Some(_) => return Err(Error::invalid_params("`at` must be `site` or `boundary`.")),
    };
    let is_preview = request.preview.unwrap_or_default();
    let snapshot = session.snapshot(&request.root).await?;
    let unasked = |reason: String| conclude(client, Err(reason), Effort::default(), is_preview);
    let Some(finding) = snapshot.findings.iter().find(|finding| finding.id == request.id).cloned() else {
        return Ok(unasked("The finding is gone, since the code has changed.".into()).await);
    };
    let llm = match Llm::chosen() {
        Ok(llm) => llm,
        Err(problem) => return Ok(unasked(problem).await),
    };

    let task = session.tasks.begin(client, token, session.abilities.creates_progress, "Model patch");
    let (progress, cancel, asked) = (task.reporter(), task.cancel.clone(), Arc::clone(&snapshot));
    let work = tokio::task::spawn_blocking(move || {
        let (mut effort, watch) = (Effort::default(), Watch { progress: &progress, cancel: &cancel });
        let consultation = Consultation { author: Author::Llm(&llm), at, watch };
        (asked.consult(&finding, &consultation, &mut |_| Ok(()), &mut effort), effort)
    });
    let done = task.cancel.run_until_cancelled(work).await.filter(|_| !task.cancel.is_cancelled());
    task.end().await;
    let (result, effort) = done
        .ok_or_else(Error::request_cancelled)?
        .unwrap_or_else(|failure| resume_unwind(failure.into_panic()));
    let Accepted { patch, proposal } = match result.map_err(Setback::reason) {
        Ok(accepted) => accepted,
        Err(reason) => return Ok(conclude(client, Err(reason), effort, is_preview).await),
    };
    let make = |number| Offer { number, snapshot, finding: request.id, at, patch, proposal, effort };
    deliver(session, client, session.offers.add(is_preview, make), is_preview).await
}

pub async fn apply(session: &Session, client: &Client, choice: Choice) -> Result<Value> {
    match session.offers.find(&choice.patch) {
        Some(offer) => deliver(session, client, offer, false).await,
        None => {
            let reason = "That patch is no longer kept. Ask the model again.".into();
            Ok(conclude(client, Err(reason), Effort::default(), false).await)
        }
    }
}

async fn deliver(session: &Session, client: &Client, offer: Arc<Offer>, is_preview: bool) -> Result<Value> {
    let mut result = Err("The text kept changing, so the patch was not applied.".to_owned());
    for _ in 0..MOST_FITTINGS {
        let (shared, new_files) = (Arc::clone(&offer), Arc::clone(&session.new_files));
        let (inputs, fitted) =
            match session.answer(move |view| (view.inputs.clone(), fit(view, &new_files, &shared))).await {
                Err(error) if error.code == ErrorCode::ContentModified => continue,
                answer => answer?,
            };
        result = fitted.map(|fitted| (fitted, false));
        let (Ok((fitted, is_applied)), false) = (&mut result, is_preview) else { break };
        *is_applied = session.apply_edit(client, fitted.edit.clone(), &fitted.left_to_create).await?;
        // The client refuses an edit that a keystroke has overtaken.
        if *is_applied || session.view().await?.inputs.has_documents_of(&inputs) {
            break;
        }
    }
    Ok(conclude(client, result, offer.effort.clone(), is_preview).await)
}

fn fit(view: &View, new_files: &NewFiles, offer: &Offer) -> std::result::Result<Fitted, String> {
    let root = &offer.snapshot.root;
    let snapshot = &view.analysis(root).ok_or("The project has been closed.")?.snapshot;
    let patch = match Arc::ptr_eq(snapshot, &offer.snapshot) {
        true => offer.patch.clone(),
        false => snapshot
            .refit(&offer.finding, offer.at, offer.proposal.clone())
            .map_err(|reason| format!("The code has changed, and the patch no longer fits. {reason}"))?,
    };
    let mut edits = Edits::new(view, new_files);
    patch.files.iter().try_for_each(|change| edits.add(root, change))?;
    let mut files = Vec::from_iter(&patch.files);
    files.sort_by_key(|change| change.before.is_none());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let files = files.into_iter().map(|change| {
        json!({
            "uri": view.uris.of(&root.join(&change.file)),
            "file": change.file,
            "before": change.before.as_deref().map(text),
            "after": text(&change.after()),
        })
    });
    let title = printable(&patch.title);
    let description = json!({
        "id": offer.number.to_string(),
        "title": title,
        "at": patch.strategy,
        "verdict": Verdict::Unverified,
        "diff": text(&report::diff(&patch.files)),
        "files": Vec::from_iter(files),
    });
    Ok(Fitted { title, description, left_to_create: edits.left_to_create.clone(), edit: edits.finish() })
}

/// The answer to either command. `result` holds the patch and whether it was applied.
async fn conclude(
    client: &Client,
    result: std::result::Result<(Fitted, bool), String>,
    effort: Effort,
    is_preview: bool,
) -> Value {
    let is_applied = matches!(result, Ok((_, true)));
    let (message, patch) = match result {
        Ok((fitted, _)) if is_applied || is_preview => {
            (format!("{} ({}; {effort})", fitted.title, Verdict::Unverified), fitted.description)
        }
        Ok((fitted, _)) => ("The editor did not apply the patch.".into(), fitted.description),
        Err(reason) if effort.attempts.is_empty() => (reason, Value::Null),
        Err(reason) => (format!("{reason} ({effort})"), Value::Null),
    };
    let message = if is_preview {
        report::without_links(&message)
    } else {
        job::show(client, is_applied, &message).await
    };
    json!({
        "applied": is_applied,
        "message": message,
        "patch": patch,
        "attempts": effort.attempts.len(),
        "tokens": effort.tokens,
    })
}
