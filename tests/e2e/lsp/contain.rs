//! The action that contains a finding.

use serde_json::{Value, json};

use super::assert_says;
use super::editor::Editor;
use crate::contain::Subject;

const MAIN: &str = "src/main.c";
const USE: &str = "fopen(path";

fn mitigation(editor: &mut Editor) -> Option<Value> {
    let mut menu = editor.menu(MAIN, USE);
    menu.retain(|it| it["title"].as_str().unwrap().starts_with("Mitigate: contain `print_attachment`"));
    assert!(menu.len() <= 1, "{menu:#?}");
    menu.pop()
}

/// Runs the action's command, and gives the question about the project's commands the answer at `choice`.
fn choose(editor: &mut Editor, action: &Value, choice: usize) -> Value {
    let (id, mut was_asked) =
        (editor.client.ask("workspace/executeCommand", action["command"].clone()), false);
    loop {
        let message = editor.client.take("the answer", |_| true);
        if message["method"] == "window/showMessageRequest" {
            was_asked = true;
            editor.client.reply(&message, message["params"]["actions"][choice].clone());
        } else if message["method"] == "workspace/applyEdit" {
            editor.accept(&message["params"]);
            editor.client.reply(&message, json!({"applied": true}));
        } else if message["method"].is_null() && message["id"] == id {
            assert!(was_asked);
            return message["result"].clone();
        }
    }
}

/// Edits the text, and gives the messages of its diagnostics. The new files bring others before those.
fn messages_after(editor: &mut Editor, old: &str, new: &str) -> Vec<Value> {
    editor.splice(MAIN, editor.find(MAIN, old), new);
    let version = json!(editor.version(MAIN));
    let published = std::iter::repeat_with(|| editor.published(MAIN)).find(|it| it["version"] == version);
    let all = published.unwrap()["diagnostics"].as_array().unwrap().clone();
    assert_eq!(all.len(), 2, "{all:#?}");
    all.iter().map(|it| it["message"].clone()).collect()
}

#[test]
fn with_consent_a_finding_is_contained_and_stays_in_sight() {
    let notes = Subject::notes();
    assert_eq!(notes.decoys(&["--runs", "30"]).len(), 1);
    let mut editor =
        Editor::start(notes.project.root(), json!({"capabilities": {"workspace": {"applyEdit": true}}}));
    editor.diagnostics(MAIN);
    editor.open(MAIN);
    let action = mitigation(&mut editor).unwrap();

    assert_eq!(choose(&mut editor, &action, 1), Value::Null);
    assert!(!editor.client.home.path().join(".cache/civguard/CACHEDIR.TAG").exists());

    let answer = choose(&mut editor, &action, 0);
    assert_eq!(answer["allowlist"], editor.uri("src/contained_print_attachment.h"), "{answer:#}");
    assert_says(&answer["message"], "passed: the finding's replay: denied read");
    assert!(editor.text(MAIN).contains("CIVGUARD_CONTAINED(print_attachment(attachment))"));
    assert_eq!(notes.project.exec("make", &["check"]).status, Some(0));

    assert_eq!(mitigation(&mut editor), None);
    for message in messages_after(&mut editor, "return status;", "return status != 0;") {
        assert_says(&message, "is contained, which is a mitigation");
    }
    for message in messages_after(&mut editor, "CIVGUARD_CONTAINED", "") {
        assert_says(&message, "libnote controls `path`");
    }
    assert!(mitigation(&mut editor).is_some());
}
