//! `workspace/executeCommand`: routes the commands, and does what is left after an action's edit.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{Command, ExecuteCommandParams, Location, MessageType, ShowDocumentParams, Url};

use super::session::Session;
use super::{assist, contain, fuzz, init, listing, verify};

const CREATE_FILES: &str = "civguard.createFiles";
const SHOW_BOUND: &str = "civguard.showBound";
pub const FIX_WITH_MODEL: &str = "civguard.fixWithModel";
const APPLY_PATCH: &str = "civguard.applyPatch";
const FINDINGS: &str = "civguard.findings";
pub const ALL: &[&str] = &[
    CREATE_FILES,
    SHOW_BOUND,
    FIX_WITH_MODEL,
    APPLY_PATCH,
    FINDINGS,
    FUZZ,
    contain::COMMAND,
    init::COMMAND,
    verify::FIX_AND_VERIFY,
    verify::VERIFY,
];
pub const FUZZ: &str = "civguard.fuzz";

pub fn create_files(files: &[Url]) -> Command {
    Command::new("Create the files that the fix needs".into(), CREATE_FILES.into(), Some(vec![json!(files)]))
}

pub fn show_bound(location: Location) -> Command {
    Command::new("Show the bounds to fill in".into(), SHOW_BOUND.into(), Some(vec![json!(location)]))
}

pub async fn execute(
    session: &Session,
    client: &Client,
    params: ExecuteCommandParams,
) -> Result<Option<Value>> {
    match params.command.as_str() {
        FIX_WITH_MODEL => {
            let token = params.work_done_progress_params.work_done_token;
            return assist::fix(session, client, argument(params.arguments)?, token).await.map(Some);
        }
        FUZZ => {
            let token = params.work_done_progress_params.work_done_token;
            return fuzz::run(session, client, argument(params.arguments)?, token).await.map(Some);
        }
        command @ (verify::FIX_AND_VERIFY | verify::VERIFY) => {
            let token = params.work_done_progress_params.work_done_token;
            return verify::run(session, client, command, argument(params.arguments)?, token).await.map(Some);
        }
        contain::COMMAND => {
            let token = params.work_done_progress_params.work_done_token;
            return contain::run(session, client, argument(params.arguments)?, token).await.map(Some);
        }
        APPLY_PATCH => return assist::apply(session, client, argument(params.arguments)?).await.map(Some),
        FINDINGS => return session.answer(listing::all).await.map(Some),
        init::COMMAND => init::execute(session, client, argument(params.arguments)?).await?,
        CREATE_FILES => create(session, &argument::<Vec<Url>>(params.arguments)?)?,
        SHOW_BOUND => {
            // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
            tokio::spawn(show(
                client.clone(),
                argument(params.arguments)?,
                session.abilities.shows_documents,
            ));
        }
        unknown => return Err(Error::invalid_params(format!("civguard has no command `{unknown}`."))),
    }
    Ok(None)
}

pub fn create(session: &Session, files: &[Url]) -> Result<()> {
    for uri in files {
        session.new_files.create(uri).map_err(|error| Error {
            message: format!("Cannot create {uri}: {error:#}").into(),
            ..Error::internal_error()
        })?;
        session.update(|inputs| inputs.changed_on_disk(uri));
    }
    Ok(())
}

fn argument<T: DeserializeOwned>(arguments: Vec<Value>) -> Result<T> {
    let first = arguments.into_iter().next().unwrap_or_default();
    serde_json::from_value(first).map_err(|error| Error::invalid_params(error.to_string()))
}

async fn show(client: Client, Location { uri, range }: Location, shows_documents: bool) {
    let message = format!(
        "Fill in `min` and `max`, as C expressions, at line {} of {}. Then save it, and ask for the fix again.",
        range.start.line.saturating_add(1),
        uri.to_file_path().unwrap_or_default().display(),
    );
    client.show_message(MessageType::INFO, message).await;
    if shows_documents {
        let params =
            ShowDocumentParams { uri, external: None, take_focus: Some(true), selection: Some(range) };
        // Should the client fail to show it, the message has said where to look.
        let _ = client.show_document(params).await;
    }
}
