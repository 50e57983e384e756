//! The names of the server's commands, which `dispatch` carries out.

use serde_json::json;
use tower_lsp::lsp_types::{Command, Location, Url};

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
];

pub fn create_files(files: &[Url]) -> Command {
    Command::new("Create the files that the fix needs".into(), CREATE_FILES.into(), Some(vec![json!(files)]))
}

pub fn show_bound(location: Location) -> Command {
    Command::new("Show the bounds to fill in".into(), SHOW_BOUND.into(), Some(vec![json!(location)]))
}
