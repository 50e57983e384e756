//! The action on an `#include` that writes a first policy, and its command.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp::lsp_types::{CodeAction, CodeActionParams, MessageType, ShowDocumentParams, Url};
use tower_lsp::{Client, jsonrpc};

use super::commands;
use super::session::Session;
use super::uris;
use super::view::View;
use crate::disk;
use crate::init::{Survey, is_standard_header};
use crate::policy::{FILE_NAME, Model};

#[derive(Serialize, Deserialize)]
pub struct Request {
    uri: Url,
    /// The header's name, as `#include` spells it.
    header: String,
}

/// The folder in which a policy for the document would go. `None` where it has one.
fn bare_root(view: &View, uri: &Url) -> Option<PathBuf> {
    let path = &view.inputs.documents.get(uri).filter(|_| view.sources(uri).is_empty())?.path;
    let folders = view.inputs.folders.iter().filter_map(uris::path_of);
    let folder = folders.filter(|folder| path.starts_with(folder)).max_by_key(|it| it.components().count());
    folder.or_else(|| Some(path.parent()?.to_owned())).filter(|root| !root.join(FILE_NAME).exists())
}

/// Looks only at the line. Whether a library is behind the header is worked out when the action is chosen.
pub fn action(view: &View, params: &CodeActionParams) -> Option<CodeAction> {
    let uri = &params.text_document.uri;
    let line = view.inputs.documents.get(uri)?.rope.get_line(params.range.start.line as usize)?.to_string();
    let directive = line.trim_start_matches('\u{feff}').trim_start().strip_prefix('#')?.trim_start();
    let header =
        directive.strip_prefix("include")?.trim_start().strip_prefix(['<', '"'])?.split(['>', '"']).next()?;
    bare_root(view, uri).filter(|_| !is_standard_header(header))?;
    let title = format!("Write a {FILE_NAME} that distrusts the library behind {header}");
    let request = json!(Request { uri: uri.clone(), header: header.into() });
    Some(commands::action(title, commands::INIT, request))
}

impl Request {
    /// Writes the policy. Returns where it is, or why there is none.
    fn write(&self, view: &View) -> Result<Url, String> {
        let root = bare_root(view, &self.uri).ok_or("This project has a policy already.")?;
        let survey = Survey::new(&root);
        let candidate = survey.candidates.iter().find(|it| it.is_behind(&self.header)).ok_or_else(|| {
            format!(
                "No library was found behind {}. Try the `#include` of another of its headers.",
                self.header
            )
        })?;
        let path = root.join(FILE_NAME);
        disk::create(&path, &survey.policy(&[candidate], Model::Sandbox))
            .map_err(|error| format!("Cannot write {}: {error:#}", path.display()))?;
        Url::from_file_path(&path).map_err(|()| format!("{} has no URI.", path.display()))
    }
}

pub async fn execute(session: &Session, client: &Client, request: Request) -> jsonrpc::Result<()> {
    let written = session.answer(move |view| request.write(view)).await?;
    if let Ok(uri) = &written {
        session.update(|inputs| inputs.changed_on_disk(uri));
    }
    tokio::spawn(show(client.clone(), written, session.abilities.shows_documents));
    Ok(())
}

async fn show(client: Client, written: Result<Url, String>, shows_documents: bool) {
    match written {
        Ok(uri) if shows_documents => {
            let params = ShowDocumentParams { uri, external: None, take_focus: Some(true), selection: None };
            // The findings appear whether or not the client shows the policy.
            let _ = client.show_document(params).await;
        }
        Ok(_) => client.show_message(MessageType::INFO, format!("civguard wrote {FILE_NAME}.")).await,
        Err(reason) => client.show_message(MessageType::WARNING, reason).await,
    }
}
