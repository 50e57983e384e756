//! The code lens: consent, progress, cancellation, and findings that show at once.

use serde_json::{Value, json};

use super::editor::Editor;
use crate::fuzz::{BUILD, POLICY, tiny};

const EXECUTE: &str = "workspace/executeCommand";
const QUESTION: &str = "window/showMessageRequest";

fn lenses(editor: &mut Editor, file: &str) -> Value {
    let document = json!({"textDocument": {"uri": editor.uri(file)}});
    editor.client.request("textDocument/codeLens", document)
}

#[test]
fn the_lens_asks_before_it_runs_anything_and_again_when_the_commands_change() {
    let subject = tiny(BUILD, "./app");
    let mut editor = Editor::start(subject.project.root(), json!({}));
    assert_eq!(editor.open("app.c")[0]["severity"], 2);
    let lens = lenses(&mut editor, "app.c")[0].clone();
    assert_eq!(
        (&lens["command"]["title"], &lens["range"]["start"]["line"]),
        (&json!("Fuzz this interface"), &json!(5))
    );
    let mut command = lens["command"].clone();

    let id = editor.client.ask(EXECUTE, command.clone());
    let question = editor.client.expect(QUESTION);
    assert!(question["params"]["message"].as_str().unwrap().contains(BUILD));
    editor.client.reply(&question, Value::Null);
    assert_eq!(editor.client.response(id)["result"], Value::Null);
    assert!(!editor.client.home.path().join(".cache/civguard/CACHEDIR.TAG").exists());

    (command["workDoneToken"], command["arguments"][0]["seconds"]) = (json!("mine"), json!(9999));
    let id = editor.client.ask(EXECUTE, command.clone());
    let question = editor.client.expect(QUESTION);
    editor.client.reply(&question, question["params"]["actions"][0].clone());
    assert_eq!(editor.diagnostics("app.c")[0]["severity"], 1);
    editor.client.notify("window/workDoneProgress/cancel", json!({"token": "mine"}));
    assert_eq!(editor.client.response(id)["result"]["findings"][0]["entry"], "tiny_name");
    let steps = std::iter::repeat_with(|| editor.client.expect("$/progress")["params"]["value"].clone());
    let steps = json!(Vec::from_iter(steps.take_while(|step| step["kind"] != "end"))).to_string();
    assert!(steps.contains("Building") && steps.contains("Fuzzing 0%"), "{steps}");
    assert!(editor.client.expect("window/showMessage").to_string().contains("1 finding from 1 crash"));

    command = json!({"command": command["command"], "arguments": lens["command"]["arguments"]});
    command["arguments"][0]["seconds"] = json!(1);
    assert!(editor.client.request(EXECUTE, command.clone())["runs"].is_u64());
    editor.client.expect("window/showMessage");

    editor.open(POLICY);
    assert_eq!(lenses(&mut editor, POLICY)[0]["command"], lens["command"]);
    editor.replace(POLICY, "./app", "./app again");
    let id = editor.client.ask(EXECUTE, command);
    let question = editor.client.expect(QUESTION);
    editor.client.reply(&question, question["params"]["actions"][1].clone());
    assert_eq!(editor.client.response(id)["result"], Value::Null);
}

#[test]
fn a_message_that_quotes_a_command_holds_no_link() {
    let subject = tiny(BUILD, "true # [docs](command:civguard.init)");
    let mut editor = Editor::start(subject.project.root(), json!({}));
    editor.open("app.c");
    let command = lenses(&mut editor, "app.c")[0]["command"].clone();
    let id = editor.client.ask(EXECUTE, command);
    let question = editor.client.expect(QUESTION);
    editor.client.reply(&question, question["params"]["actions"][0].clone());
    assert_eq!(editor.client.response(id)["result"], Value::Null);
    let message = editor.client.expect("window/showMessage").to_string();
    assert!(message.contains("[docs] (command:"), "{message}");
    editor.client.expect("window/logMessage");
}
