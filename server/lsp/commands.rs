//! The server's commands, which `dispatch` carries out, and the actions that name them.

use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::{CodeAction, CodeActionKind, Command, Location, Url};

use crate::finding::Finding;
use crate::workspace::Snapshot;

pub const CREATE_FILES: &str = "civguard.createFiles";
pub const SHOW_BOUND: &str = "civguard.showBound";
pub const FIX_WITH_MODEL: &str = "civguard.fixWithModel";
pub const APPLY_PATCH: &str = "civguard.applyPatch";
pub const FINDINGS: &str = "civguard.findings";
pub const FUZZ: &str = "civguard.fuzz";
pub const CONTAIN: &str = "civguard.contain";
pub const INIT: &str = "civguard.init";
pub const FIX_AND_VERIFY: &str = "civguard.fixAndVerify";
pub const VERIFY: &str = "civguard.verify";
pub const CONSENT: &str = "civguard.consent";
pub const SHOW_RESULT: &str = "civguard.showResult";
pub const ALL: &[&str] = &[
    CREATE_FILES,
    SHOW_BOUND,
    FIX_WITH_MODEL,
    APPLY_PATCH,
    FINDINGS,
    FUZZ,
    CONTAIN,
    INIT,
    FIX_AND_VERIFY,
    VERIFY,
    CONSENT,
    SHOW_RESULT,
];

/// The argument of a command that is about one finding.
#[derive(Deserialize)]
pub struct Target {
    pub root: Url,
    pub id: String,
    /// The client shows the answer's message and page itself.
    #[serde(default)]
    pub quiet: bool,
}

pub fn finding(snapshot: &Snapshot, id: &str) -> Result<Finding> {
    let finding = snapshot.findings.iter().find(|it| it.id == id).cloned();
    finding.ok_or_else(|| Error::invalid_params(format!("No finding has the ID {id}.")))
}

/// An action that holds only a command, so that listing it runs and sends nothing.
pub fn action(title: String, command: &str, argument: Value) -> CodeAction {
    let command = Some(Command::new(title.clone(), command.into(), Some(vec![argument])));
    CodeAction { title, command, kind: Some(CodeActionKind::QUICKFIX), ..Default::default() }
}

pub fn create_files(files: &[Url]) -> Command {
    Command::new("Create the files that the fix needs".into(), CREATE_FILES.into(), Some(vec![json!(files)]))
}

pub fn show_bound(location: Location) -> Command {
    Command::new("Show the bounds to fill in".into(), SHOW_BOUND.into(), Some(vec![json!(location)]))
}
