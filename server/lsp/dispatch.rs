//! `workspace/executeCommand`: routes the commands, and does what is left after an action's edit.

use serde::de::DeserializeOwned;
use serde_json::Value;
use tower_lsp::Client;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{ExecuteCommandParams, Location, MessageType, ShowDocumentParams, Url};

use super::claims::Claim;
use super::commands::{
    APPLY_PATCH, CONSENT, CONTAIN, CREATE_FILES, FINDINGS, FIX_AND_VERIFY, FIX_WITH_MODEL, FUZZ, INIT,
    SHOW_BOUND, SHOW_RESULT, VERIFY,
};
use super::session::Session;
use super::{assist, consent, contain, fuzz, init, job, listing, result_page, uris, verify};

pub async fn execute(
    session: &Session,
    client: &Client,
    params: ExecuteCommandParams,
) -> Result<Option<Value>> {
    let (token, arguments) = (params.work_done_progress_params.work_done_token, params.arguments);
    let _claim = match claim(session, &params.command, arguments.first()).transpose() {
        Ok(claim) => claim,
        Err(activity) => {
            let message = format!("civguard is still {activity}. Wait for that to end, or cancel it.");
            job::show(session, client, true, &message).await;
            return Ok(Some(Value::Null));
        }
    };
    let answer = match params.command.as_str() {
        FIX_WITH_MODEL => assist::fix(session, client, argument(arguments)?, token).await,
        FUZZ => fuzz::run(session, client, argument(arguments)?, token).await,
        name @ (FIX_AND_VERIFY | VERIFY) => {
            verify::run(session, client, name, argument(arguments)?, token).await
        }
        CONTAIN => contain::run(session, client, argument(arguments)?, token).await,
        APPLY_PATCH => assist::apply(session, client, argument(arguments)?).await,
        FINDINGS => {
            session.view_with_crashes().await?;
            session.answer(listing::all).await
        }
        INIT => return init::execute(session, client, argument(arguments)?).await.map(|()| None),
        CONSENT => return consent::give(session, client, argument(arguments)?).await.map(|()| None),
        SHOW_RESULT => {
            return result_page::show_last(session, client, argument(arguments)?).await.map(|()| None);
        }
        CREATE_FILES => return session.create_files(&argument::<Vec<Url>>(arguments)?).map(|()| None),
        SHOW_BOUND => {
            // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
            tokio::spawn(show(client.clone(), argument(arguments)?, session.abilities.shows_documents));
            return Ok(None);
        }
        unknown => Err(Error::invalid_params(format!("civguard has no command `{unknown}`."))),
    };
    answer.map(Some)
}

/// `None` for a command that is over at once, or whose argument is wrong.
fn claim(
    session: &Session,
    command: &str,
    argument: Option<&Value>,
) -> Option<std::result::Result<Claim, &'static str>> {
    let (activity, finding) = match command {
        FUZZ => ("fuzzing", None),
        FIX_AND_VERIFY | VERIFY => ("verifying", None),
        CONTAIN => ("containing a call", None),
        FIX_WITH_MODEL => ("asking the model", Some(argument?["id"].to_string())),
        _ => return None,
    };
    let root = uris::path_of(&argument?["root"].as_str()?.parse().ok()?)?;
    Some(session.claims.take((root, finding), activity))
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
