//! "Fix and verify" and "Verify my edit".

use serde_json::{Value, json};

use super::editor::Editor;
use super::{APP, assert_says};
use crate::verify::Fuzzed;

/// Chooses the action, accepts what the server asks for, and returns the answer and the steps of its progress.
fn choose(editor: &mut Editor, words: &str, title: &str) -> (Value, String) {
    let menu = editor.menu(APP, words);
    let action = menu.iter().find(|it| it["title"].as_str().unwrap().starts_with(title));
    let mut params = action.unwrap_or_else(|| panic!("{menu:#?}"))["command"].clone();
    params["workDoneToken"] = "gates".into();
    let (id, mut steps) = (editor.client.ask("workspace/executeCommand", params), String::new());
    loop {
        let message = editor.client.take("the answer", |_| true);
        match message["method"].as_str() {
            Some("window/showMessageRequest") => {
                editor.client.reply(&message, message["params"]["actions"][0].clone())
            }
            Some("workspace/applyEdit") => {
                editor.accept(&message["params"]);
                editor.client.reply(&message, json!({"applied": true}));
            }
            Some("$/progress") => steps += &message["params"]["value"].to_string(),
            None if message["id"] == id => return (message["result"].clone(), steps),
            _ => {}
        }
    }
}

/// The severities of the diagnostics on the line that holds `words`, for the text as it is.
fn severities(editor: &mut Editor, words: &str) -> Vec<Value> {
    let end = editor.text(APP).len();
    editor.splice(APP, end..end, "\n");
    let (version, uri) = (json!(editor.version(APP)), editor.uri(APP));
    let line = editor.range(APP, editor.find(APP, words))["start"]["line"].clone();
    loop {
        let message = editor.client.take("diagnostics", |_| true)["params"].clone();
        if message["uri"] == uri && message["version"] == version {
            let all = message["diagnostics"].as_array().unwrap().iter();
            return all
                .filter(|it| it["range"]["start"]["line"] == line)
                .map(|it| it["severity"].clone())
                .collect();
        }
    }
}

#[test]
fn only_a_closed_verdict_clears_a_diagnostic_and_only_while_the_guard_stays() {
    let fuzzed = Fuzzed::new("project");
    // The server has a cache of its own, and could not tell that a test has always failed.
    fuzzed.project.write("tests/run.sh", "./app 7");
    let mut editor =
        Editor::start(fuzzed.project.root(), json!({"capabilities": {"workspace": {"applyEdit": true}}}));
    editor.diagnostics(APP);
    editor.open(APP);

    let (answer, steps) = choose(&mut editor, "strlen(title)", "Fix and verify");
    assert_eq!(
        (&answer["results"][0]["verdict"], &answer["applied"]),
        (&json!("narrowed"), &json!(true)),
        "{answer:#}"
    );
    assert_says(&answer["message"], "can make the victim read its own memory");
    assert!((1..=7).all(|gate| steps.contains(&format!("gate {gate} of 7"))), "{steps}");
    assert_eq!(severities(&mut editor, "strlen(title)"), [2]);

    let copy = "int row = image->row;\n    if (row < 0 || row > 7) return -1;\n    printf(\"rank %d\\n\", weights[row]);";
    editor.splice(APP, editor.find(APP, "printf(\"rank %d\\n\", weights[image->row]);"), copy);
    assert_eq!(severities(&mut editor, "weights[row]"), [4]);
    let (answer, _) = choose(&mut editor, "weights[row]", "Verify my edit");
    assert_eq!(answer["results"][0]["verdict"], "closed", "{answer:#}");
    assert!(severities(&mut editor, "weights[row]").is_empty());

    editor.splice(APP, editor.find(APP, "row > 7"), "row > 8");
    assert_eq!(severities(&mut editor, "weights[row]"), [1]);
}
