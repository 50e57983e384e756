//! Consent in an editor that cannot answer a question, as Helix 25.07 cannot.

use serde_json::{Value, json};

use super::assert_says;
use super::editor::Editor;
use crate::fuzz::{BUILD, POLICY, tiny};

const EXECUTE: &str = "workspace/executeCommand";

fn command(editor: &mut Editor, title: &str) -> Option<Value> {
    let menu = editor.menu("app.c", "tiny_name");
    menu.iter().find(|it| it["title"].as_str().unwrap().starts_with(title)).map(|it| it["command"].clone())
}

fn message_of(editor: &mut Editor, command: &Value) -> Value {
    editor.client.request(EXECUTE, command.clone());
    editor.client.expect("window/showMessage")["params"]["message"].clone()
}

#[test]
fn a_quick_fix_takes_the_place_of_the_question() {
    let subject = tiny(BUILD, "./app");
    let mut editor = Editor::start(subject.project.root(), json!({}));
    editor.client.ignored = Some("textDocument/publishDiagnostics");
    editor.open("app.c");
    editor.open(POLICY);
    let fuzz = command(&mut editor, "Confirm with the fuzzer").unwrap();
    assert_eq!(command(&mut editor, "Allow"), None);

    let id = editor.client.ask(EXECUTE, fuzz.clone());
    let question = editor.client.expect("window/showMessageRequest");
    editor
        .client
        .send(json!({"id": question["id"], "error": {"code": -32601, "message": "Method not found"}}));
    assert_eq!(editor.client.response(id)["result"], Value::Null);
    assert_says(
        &editor.client.expect("window/showMessage")["params"]["message"],
        "choose the code action \"Allow\"",
    );
    assert!(!editor.client.home.path().join(".cache/civguard/CACHEDIR.TAG").exists());

    let allow = command(&mut editor, "Allow").unwrap();
    assert_says(&allow["title"], BUILD);
    editor.splice(POLICY, editor.find(POLICY, "./app"), "./app again");
    assert_says(&message_of(&mut editor, &allow), "Nothing was allowed");
    editor.splice(POLICY, editor.find(POLICY, " again"), "");
    assert_says(&message_of(&mut editor, &allow), "The commands are allowed");
    assert_eq!(command(&mut editor, "Allow"), None);
    assert_says(&message_of(&mut editor, &fuzz), "1 finding from");
}
