//! `civguard.fixWithModel` and `civguard.applyPatch`: a model's patch, fitted to the text as it is by then.

use std::panic::resume_unwind;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp::lsp_types::{ProgressToken, Url, WorkspaceEdit};

use super::deliver::MOST_FITTINGS;
use super::edits::{Edits, NewFiles};
use super::offers::Offer;
use super::pages::{self, Pages};
use super::session::Session;
use super::view::View;
use super::{job, wording};
use crate::finding::{Effort, Strategy, Verdict};
use crate::fix::Consultation;
use crate::llm::{Llm, Watch};
use crate::repair::llm::{Accepted, Author, Setback};
use crate::report::{self, printable};

#[derive(Deserialize)]
pub struct Request {
    root: Url,
    id: String,
    at: Option<String>,
    /// The client shows the patch.
    preview: Option<bool>,
    /// The server shows the patch, and a quick fix applies it. The menu sets this, so that no patch goes in unseen.
    show: Option<bool>,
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
    let unasked = |reason: String| conclude(session, client, Err(reason), Effort::default(), is_preview);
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
        Err(reason) => return Ok(conclude(session, client, Err(reason), effort, is_preview).await),
    };
    let is_in_menu = !is_preview && request.show.unwrap_or_default();
    let make =
        |number| Offer { number, snapshot, finding: request.id, at, patch, proposal, effort, is_in_menu };
    let offer = session.offers.add(is_preview || is_in_menu, make);
    let answer = deliver(session, client, Arc::clone(&offer), is_preview || is_in_menu).await?;
    if is_in_menu {
        show(session, client, &offer, &answer).await;
    }
    Ok(answer)
}

/// Shows a previewed patch as a file, for a client that has no preview of its own.
async fn show(session: &Session, client: &Client, offer: &Offer, answer: &Value) {
    let message = answer["message"].as_str().unwrap_or_default();
    let Some(diff) = answer["patch"]["diff"].as_str() else {
        job::show(session, client, false, message).await;
        return;
    };
    let page =
        Pages::of(&offer.snapshot.root).write(&offer.finding, "diff", &report::lines_for_terminal(diff));
    let (is_shown, way) = match page {
        Ok(page) => (true, pages::open(session, client, &page).unwrap_or_default()),
        Err(error) => (false, format!("It cannot be shown: {error:#}.")),
    };
    let message = format!("The code action \"Apply the model's patch\" applies this: {message}. {way}");
    job::show(session, client, is_shown, &message).await;
}

pub async fn apply(session: &Session, client: &Client, choice: Choice) -> Result<Value> {
    match session.offers.find(&choice.patch) {
        Some(offer) => deliver(session, client, offer, false).await,
        None => {
            let reason = "That patch is no longer kept. Ask the model again.".into();
            Ok(conclude(session, client, Err(reason), Effort::default(), false).await)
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
    Ok(conclude(session, client, result, offer.effort.clone(), is_preview).await)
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
    session: &Session,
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
        report::without_links(&wording::for_editor(session.abilities, &message))
    } else {
        job::show(session, client, is_applied, &message).await
    };
    json!({
        "applied": is_applied,
        "message": message,
        "patch": patch,
        "attempts": effort.attempts.len(),
        "tokens": effort.tokens,
    })
}
