//! A project runs one job at a time, a job ends with the server, and the lenses that start one stay current.

use serde_json::{Value, json};

use super::assert_says;
use super::editor::{Editor, uri_of};
use crate::fuzz::{BUILD, POLICY, tiny};

const EXECUTE: &str = "workspace/executeCommand";

#[test]
fn a_second_click_starts_nothing_and_a_shutdown_cancels_the_job() {
    let subject = tiny("sleep 600", "./app");
    let mut editor = Editor::start(subject.project.root(), json!({}));
    editor.open("app.c");
    editor.client.ignored = Some("$/progress");
    let arguments = json!([{"root": uri_of(subject.project.root())}]);
    let command = json!({"command": "civguard.fuzz", "arguments": arguments, "workDoneToken": "first"});
    let first = editor.client.ask(EXECUTE, command.clone());
    assert_eq!(editor.client.request(EXECUTE, command), Value::Null);
    assert_says(&editor.client.expect("window/showMessage")["params"]["message"], "is still fuzzing");

    let question = editor.client.expect("window/showMessageRequest");
    editor.client.reply(&question, question["params"]["actions"][0].clone());
    editor.client.take("the build", |it| it["params"]["value"]["message"].to_string().contains("Building"));
    editor.client.request("shutdown", Value::Null);
    assert_eq!(editor.client.response(first)["error"]["code"], -32800);
    editor.client.send(json!({"method": "exit"}));
    assert_eq!(editor.client.wait(), Some(0));
}

#[test]
fn lenses_are_refreshed_when_a_policy_appears_and_a_named_policy_has_one() {
    let subject = tiny(BUILD, "./app");
    let policy = subject.project.read(POLICY);
    std::fs::remove_file(subject.project.root().join(POLICY)).unwrap();
    let capabilities = json!({"workspace": {"codeLens": {"refreshSupport": true}}});
    let mut editor = Editor::start(subject.project.root(), json!({"capabilities": capabilities}));
    editor.client.ignored = Some("textDocument/publishDiagnostics");
    let count = |editor: &mut Editor, file| {
        let document = json!({"textDocument": {"uri": editor.uri(file)}});
        editor.client.request("textDocument/codeLens", document).as_array().unwrap().len()
    };
    editor.open("app.c");
    assert_eq!(count(&mut editor, "app.c"), 0);
    editor.write(POLICY, &policy);
    editor.client.expect("workspace/codeLens/refresh");
    assert_eq!(count(&mut editor, "app.c"), 1);

    editor.write("other.toml", &policy);
    editor.client.notify("workspace/didChangeConfiguration", json!({"settings": {"policy": "other.toml"}}));
    editor.client.expect("workspace/codeLens/refresh");
    editor.open("other.toml");
    assert_eq!(count(&mut editor, "other.toml"), 1);
}
