//! Changes on disk, which the server has to notice by itself unless a test says otherwise.

use std::fs;

use serde_json::{Value, json};

use super::editor::Editor;
use super::{APP, GUARD, LOG, POLICY, USE, assert_says, editing, fixture, only, range};

#[test]
fn a_source_that_is_saved_elsewhere_is_read_again_each_time() {
    let project = fixture();
    let original = project.read(APP);
    let mut editor = Editor::start(project.root(), json!({}));
    editor.diagnostics(APP);
    editor.write(APP, original.replace(USE, &format!("{GUARD}{USE}")));
    assert_eq!(only(editor.diagnostics(APP))["severity"], 4);
    editor.write(APP, format!("\n\n{original}"));
    assert_eq!(only(editor.diagnostics(APP))["range"], range(6, 11, 12));
}

#[test]
fn a_source_folder_can_go_and_come_back() {
    let project = fixture();
    let mut editor = Editor::start(project.root(), json!({}));
    editor.diagnostics(APP);
    let (here, away) = (project.root().join("src"), editor.client.home.path().join("src"));
    fs::rename(&here, &away).unwrap();
    assert!(editor.diagnostics(APP).is_empty());
    assert_says(&only(editor.diagnostics(POLICY))["message"], "1 crash has no site");
    fs::rename(&away, &here).unwrap();
    assert_eq!(editor.diagnostics(APP).len(), 1);
    assert!(editor.diagnostics(POLICY).is_empty());
    editor.write(APP, format!("\n{}", project.read(APP)));
    assert_eq!(only(editor.diagnostics(APP))["range"], range(5, 11, 12));
}

#[test]
fn reports_come_and_go_in_folders_that_did_not_exist() {
    let project = fixture();
    let log = project.read(LOG);
    project.write(POLICY, project.read(POLICY).replace("\"crashes\"", "\"out/fuzz\""));
    let mut editor = Editor::start(project.root(), json!({}));
    assert_says(&only(editor.diagnostics(POLICY))["message"], "`out/fuzz` does not exist");
    assert_eq!(only(editor.diagnostics(APP))["severity"], 2);

    fs::create_dir_all(project.root().join("out/fuzz/monday/run1")).unwrap();
    assert_says(&only(editor.diagnostics(POLICY))["message"], "holds no crash report");
    editor.write("out/fuzz/monday/run1/app.log", &log);
    assert_eq!(only(editor.diagnostics(APP))["severity"], 1);
    assert!(editor.diagnostics(POLICY).is_empty());
    fs::remove_file(project.root().join("out/fuzz/monday/run1/app.log")).unwrap();
    assert_eq!(only(editor.diagnostics(APP))["severity"], 2);
    assert_says(&only(editor.diagnostics(POLICY))["message"], "holds no crash report");
}

#[test]
fn a_policy_can_appear_and_vanish() {
    let project = fixture();
    let policy = project.read(POLICY);
    fs::remove_file(project.root().join(POLICY)).unwrap();
    let mut editor = Editor::start(project.root(), json!({}));
    assert!(editor.open(APP).is_empty());
    editor.write(POLICY, policy);
    assert_eq!(editor.diagnostics(APP).len(), 1);
    fs::remove_file(project.root().join(POLICY)).unwrap();
    assert!(editor.diagnostics(APP).is_empty());
}

#[test]
fn an_open_buffer_outranks_the_disk() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    editor.write(APP, format!("\n\n{}", project.read(APP)));
    editor
        .client
        .notify("workspace/didChangeWatchedFiles", json!({"changes": [{"uri": editor.uri(APP), "type": 2}]}));
    assert_eq!(editor.hover(APP, "p->")["range"], range(4, 11, 12));
    editor.close(APP);
    assert_eq!(only(editor.diagnostics(APP))["range"], range(6, 11, 12));
}

#[test]
fn a_client_that_watches_files_reports_what_the_server_does_not_watch() {
    let project = fixture();
    let app = project.read(APP);
    fs::remove_file(project.root().join(APP)).unwrap();
    project.write("far/away/empty.c", "");
    let capabilities = json!({"workspace": {"didChangeWatchedFiles": {"dynamicRegistration": true}}});
    let mut editor = Editor::start(project.root(), json!({"capabilities": capabilities}));
    let registration = editor.client.expect("client/registerCapability");
    assert_eq!(registration["params"]["registrations"][0]["method"], "workspace/didChangeWatchedFiles");
    editor.client.reply(&registration, Value::Null);
    assert_says(&only(editor.diagnostics(POLICY))["message"], "no site");

    let moved = "far/away/app.c";
    editor.write(moved, app.replace("../", "../../"));
    editor.client.notify(
        "workspace/didChangeWatchedFiles",
        json!({"changes": [{"uri": editor.uri(moved), "type": 1}]}),
    );
    assert_eq!(editor.diagnostics(moved).len(), 1);
    assert!(editor.diagnostics(POLICY).is_empty());
}
