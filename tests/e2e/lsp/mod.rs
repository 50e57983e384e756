//! Tests of the language server, over standard input and output.
//!
//! `fixture/` is a program with one finding: `p` in `width_of`, which `shape_load` returns.

mod actions;
mod assist;
mod background;
mod client;
mod consent;
mod contain;
mod diagnostics;
mod disk;
mod editor;
mod fuzz;
mod hover;
mod jobs;
mod malformed;
mod projects;
mod protocol;
mod reading;
mod sync;
mod thumbnail;
mod verdicts;
mod verify;

use serde_json::{Value, json};

use self::editor::Editor;
use crate::support::Project;

const APP: &str = "src/app.c";
const POLICY: &str = "civguard.toml";
const LOG: &str = "crashes/width.log";
const USE: &str = "    return p->width;";
const GUARD: &str = "    if (!is_pointer_mapped(p, sizeof *p)) civguard_fail(\"bad\");\n";

fn fixture() -> Project {
    Project::copy_of("tests/e2e/lsp/fixture")
}

/// An editor on the fixture, with `APP` open and its diagnostics taken.
fn editing(project: &Project, capabilities: Value) -> Editor {
    let mut editor = Editor::start(project.root(), json!({"capabilities": capabilities}));
    assert_eq!(editor.diagnostics(APP).len(), 1);
    assert_eq!(editor.open(APP).len(), 1);
    editor
}

/// A range within one line.
fn range(line: usize, start: usize, end: usize) -> Value {
    json!({"start": {"line": line, "character": start}, "end": {"line": line, "character": end}})
}

/// The one diagnostic among `diagnostics`.
#[track_caller]
fn only(diagnostics: Vec<Value>) -> Value {
    assert_eq!(diagnostics.len(), 1, "{diagnostics:#?}");
    diagnostics[0].clone()
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} should say: {words}");
}
