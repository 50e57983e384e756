//! Reports that take far longer to read than any test waits.

use std::fs::File;

use serde_json::json;

use super::editor::Editor;
use super::{APP, GUARD, LOG, POLICY, USE, assert_says, editing, fixture, only};
use crate::support::Project;

const ENDLESS: &str = "endless.log";
const UNFINISHED: &str = "crash reports are still being read";

/// Text, and then a hole of a terabyte. It takes no room.
fn endless_log(project: &Project, path: &str) -> File {
    project.write(path, "the server has started\n".repeat(10_000));
    let file = File::options().write(true).open(project.root().join(path)).unwrap();
    file.set_len(1 << 40).unwrap();
    file
}

#[test]
fn edits_and_requests_do_not_wait_for_a_long_reading() {
    let project = fixture();
    let log = endless_log(&project, &format!("crashes/{ENDLESS}"));
    let mut editor = Editor::start(project.root(), json!({}));
    assert_says(&only(editor.diagnostics(POLICY))["message"], UNFINISHED);
    assert_eq!(only(editor.diagnostics(APP))["severity"], 2);
    editor.open(APP);
    assert_says(&editor.hover(APP, "p->width")["contents"]["value"], "shape_load");
    assert_says(&only(editor.replace(APP, USE, &format!("{GUARD}{USE}")))["message"], "stops crashes only");
    assert_eq!(only(editor.replace(APP, GUARD, ""))["severity"], 2);

    log.set_len(0).unwrap();
    assert_eq!(only(editor.diagnostics(APP))["severity"], 1);
    // The reading that saw the hole may warn of its long line, and is followed by one that does not.
    while !editor.diagnostics(POLICY).is_empty() {}
    editor.client.ignored = Some("textDocument/publishDiagnostics");
}

#[test]
fn the_last_reports_stand_in_and_a_reading_that_is_not_wanted_stops() {
    let project = fixture();
    endless_log(&project, ENDLESS);
    let mut editor = editing(&project, json!({}));
    editor.open(POLICY);
    let more = format!("\"{LOG}\", \"{ENDLESS}\"");
    assert_says(&only(editor.replace(POLICY, "\"crashes\"", &more))["message"], UNFINISHED);
    assert_eq!(only(editor.replace(APP, USE, &format!(" {USE}")))["severity"], 1);
    assert!(editor.client.has_open(ENDLESS));

    assert!(editor.replace(POLICY, &more, "\"crashes\"").is_empty());
    let is_closed = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        !editor.client.has_open(ENDLESS)
    };
    assert!((0..3000).any(is_closed), "the log is still being read");
}
