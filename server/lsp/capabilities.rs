//! What the client can do, and what the server offers it.

use serde_json::{Value, json};
use tower_lsp::lsp_types::*;

use super::commands;
use super::position::Encoding;

#[derive(Clone, Copy)]
pub struct Abilities {
    pub encoding: Encoding,
    pub markdown: bool,
    pub versioned_edits: bool,
    pub creates_files: bool,
    pub resolves_edits: bool,
    pub disabled_actions: bool,
    pub refreshes_hints: bool,
    pub refreshes_lenses: bool,
    pub shows_documents: bool,
    pub watches_files: bool,
    pub creates_progress: bool,
    /// It is civguard's extension, whose own settings choose the model.
    pub has_model_settings: bool,
}

impl Abilities {
    pub fn of(params: &InitializeParams) -> Self {
        // Helix has shown documents since 24.03, and up to 25.07 does not say so.
        let is_helix = params.client_info.as_ref().is_some_and(|it| it.name == "helix");
        // As JSON, each capability is the path that the specification gives it.
        let client = json!(params.capabilities);
        let has = |path| client.pointer(path) == Some(&Value::Bool(true));
        let list = |path| client.pointer(path).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let lists = |path, word| list(path).contains(&json!(word));
        let versioned_edits = has("/workspace/workspaceEdit/documentChanges");
        // The client lists encodings and formats in the order in which it prefers them.
        let encoding = list("/general/positionEncodings").iter().find_map(|name| match name.as_str()? {
            "utf-8" => Some(Encoding::Utf8),
            "utf-16" => Some(Encoding::Utf16),
            _ => None,
        });
        Self {
            encoding: encoding.unwrap_or(Encoding::Utf16),
            markdown: list("/textDocument/hover/contentFormat").first() == Some(&json!("markdown")),
            versioned_edits,
            creates_files: versioned_edits && lists("/workspace/workspaceEdit/resourceOperations", "create"),
            resolves_edits: has("/textDocument/codeAction/dataSupport")
                && lists("/textDocument/codeAction/resolveSupport/properties", "edit"),
            disabled_actions: has("/textDocument/codeAction/disabledSupport"),
            refreshes_hints: has("/workspace/inlayHint/refreshSupport"),
            refreshes_lenses: has("/workspace/codeLens/refreshSupport"),
            shows_documents: has("/window/showDocument/support") || is_helix,
            has_model_settings: has("/experimental/civguardModelSettings"),
            creates_progress: has("/window/workDoneProgress"),
            watches_files: has("/workspace/didChangeWatchedFiles/dynamicRegistration"),
        }
    }

    pub fn offer(self) -> ServerCapabilities {
        ServerCapabilities {
            position_encoding: Some(match self.encoding {
                Encoding::Utf8 => PositionEncodingKind::UTF8,
                Encoding::Utf16 => PositionEncodingKind::UTF16,
            }),
            text_document_sync: Some(TextDocumentSyncCapability::Options(TextDocumentSyncOptions {
                open_close: Some(true),
                change: Some(TextDocumentSyncKind::INCREMENTAL),
                save: Some(TextDocumentSyncSaveOptions::Supported(true)),
                ..Default::default()
            })),
            hover_provider: Some(HoverProviderCapability::Simple(true)),
            inlay_hint_provider: Some(OneOf::Left(true)),
            code_lens_provider: Some(CodeLensOptions { resolve_provider: None }),
            code_action_provider: Some(CodeActionProviderCapability::Options(CodeActionOptions {
                code_action_kinds: Some(vec![CodeActionKind::QUICKFIX]),
                resolve_provider: Some(true),
                ..Default::default()
            })),
            execute_command_provider: Some(ExecuteCommandOptions {
                commands: commands::ALL.iter().map(|&it| it.into()).collect(),
                work_done_progress_options: WorkDoneProgressOptions { work_done_progress: Some(true) },
            }),
            workspace: Some(WorkspaceServerCapabilities {
                workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                    supported: Some(true),
                    change_notifications: Some(OneOf::Left(true)),
                }),
                file_operations: None,
            }),
            ..Default::default()
        }
    }
}
