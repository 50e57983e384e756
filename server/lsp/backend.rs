//! Routes each LSP method to its module.
//!
//! tower-lsp starts handlers in the order of their messages, and interleaves them at any `.await`. So
//! a notification takes effect before its first one, and nothing here awaits an answer of the client.

use std::sync::OnceLock;

use serde_json::Value;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::*;
use tower_lsp::{Client, LanguageServer};

use super::capabilities::Abilities;
use super::session::Session;
use super::settings::Settings;
use super::{SOURCE, code_actions, dispatch, fuzz, hover, inlay_hints, watch};

pub struct Backend {
    client: Client,
    session: OnceLock<Session>,
}

impl Backend {
    pub fn new(client: Client) -> Self {
        Self { client, session: OnceLock::new() }
    }

    fn session(&self) -> &Session {
        self.session.get().expect("tower-lsp lets nothing through before `initialize`")
    }

    /// tower-lsp does not route this notification, nor hold it back before `initialize`.
    pub async fn cancel_progress(&self, params: WorkDoneProgressCancelParams) {
        if let Some(session) = self.session.get() {
            session.tasks.cancel(&params.token);
        }
    }

    async fn configure(&self, value: Value) {
        match Settings::read(value) {
            Ok(Some(settings)) => self.session().update(|inputs| inputs.settings = settings),
            Ok(None) => {}
            Err(message) => self.client.show_message(MessageType::ERROR, message).await,
        }
    }
}

#[tower_lsp::async_trait]
impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let abilities = Abilities::of(&params);
        let session = Session::start(self.client.clone(), abilities)
            .map_err(|error| Error { message: error.to_string().into(), ..Error::internal_error() })?;
        self.session.set(session).map_err(|_| Error::invalid_request())?;
        let folders = match params.workspace_folders {
            Some(folders) if !folders.is_empty() => folders.into_iter().map(|folder| folder.uri).collect(),
            _ => Vec::from_iter(params.root_uri),
        };
        self.session().update(|inputs| inputs.folders = folders);
        self.configure(params.initialization_options.unwrap_or_default()).await;
        Ok(InitializeResult {
            capabilities: abilities.offer(),
            server_info: Some(ServerInfo {
                name: SOURCE.into(),
                version: Some(env!("CARGO_PKG_VERSION").into()),
            }),
        })
    }

    async fn initialized(&self, _: InitializedParams) {
        self.session().begin();
        if self.session().abilities.watches_files {
            let client = self.client.clone();
            tokio::spawn(async move { client.register_capability(vec![watch::registration()]).await });
        }
    }

    async fn shutdown(&self) -> Result<()> {
        self.session().end();
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        self.session().update(|inputs| inputs.open(params.text_document));
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let encoding = self.session().abilities.encoding;
        self.session().update(|inputs| inputs.change(params, encoding));
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        self.session().update(|inputs| inputs.changed_on_disk(&params.text_document.uri));
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.session().update(|inputs| inputs.close(&params.text_document.uri));
    }

    async fn did_change_watched_files(&self, params: DidChangeWatchedFilesParams) {
        self.session().update(|inputs| {
            for change in &params.changes {
                inputs.changed_on_disk(&change.uri);
            }
        });
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let WorkspaceFoldersChangeEvent { added, removed } = params.event;
        self.session().update(|inputs| {
            for folder in removed {
                inputs.folders.retain(|kept| kept.to_file_path() != folder.uri.to_file_path());
            }
            inputs.folders.extend(added.into_iter().map(|folder| folder.uri));
        });
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        self.configure(params.settings).await;
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let TextDocumentPositionParams { text_document, position } = params.text_document_position_params;
        self.session().answer(move |view| hover::hover(view, &text_document.uri, position)).await
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        let hints = self.session().answer(move |view| inlay_hints::hints(view, &params));
        hints.await.map(Some)
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        self.session().answer(move |view| fuzz::lenses(view, &params.text_document.uri)).await.map(Some)
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        code_actions::list(self.session(), params).await.map(Some)
    }

    async fn code_action_resolve(&self, action: CodeAction) -> Result<CodeAction> {
        code_actions::resolve(self.session(), action).await
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        dispatch::execute(self.session(), &self.client, params).await
    }
}
