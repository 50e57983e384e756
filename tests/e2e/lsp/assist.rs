//! Model patches in the editor, against an endpoint on loopback.

use std::fs;

use serde_json::{Value, json};

use super::editor::Editor;
use super::{APP, GUARD, POLICY, USE, assert_says, editing, fixture, only};
use crate::model::endpoint::{Endpoint, Request, Response};
use crate::model::reply;
use crate::support::Project;

const EXECUTE: &str = "workspace/executeCommand";

fn capabilities() -> Value {
    json!({"workspace": {"workspaceEdit": {"documentChanges": true, "resourceOperations": ["create"]}}})
}

fn choose(editor: &Editor, endpoint: &Endpoint) {
    let folder = editor.client.home.path().join(".config/civguard");
    fs::create_dir_all(&folder).unwrap();
    let text = format!("[model]\nname = \"m1\"\nbase_url = \"{}\"\nattempts = 1\n", endpoint.url());
    fs::write(folder.join("config.toml"), text).unwrap();
}

fn with_model(project: &Project, capabilities: Value) -> (Editor, Endpoint) {
    let (editor, endpoint) = (editing(project, capabilities), Endpoint::new());
    choose(&editor, &endpoint);
    (editor, endpoint)
}

/// The menu's command, as a client sends it that wants the patch applied at once.
fn command(editor: &mut Editor) -> Value {
    let mut command = editor.menu(APP, "p->").pop().unwrap()["command"].clone();
    command["arguments"][0].as_object_mut().unwrap().remove("show");
    command
}

/// The ID of the editor's request, and what the model was sent.
fn ask(editor: &mut Editor, endpoint: &Endpoint, command: Value) -> (u64, Request) {
    let id = editor.client.ask(EXECUTE, command);
    editor.client.flush();
    (id, endpoint.request())
}

fn ask_from_menu(editor: &mut Editor, endpoint: &Endpoint) -> (u64, Request) {
    let command = command(editor);
    ask(editor, endpoint, command)
}

fn good() -> Response {
    Response::openai(&reply(&[(APP, USE, &format!("{GUARD}{USE}"))]), "stop")
}

/// Takes the one edit, which `accept` holds to the buffer's version, and returns the command's answer.
#[track_caller]
fn take_edit(editor: &mut Editor, id: u64) -> Value {
    let edit = editor.client.expect("workspace/applyEdit");
    editor.accept(&edit["params"]);
    editor.client.reply(&edit, json!({"applied": true}));
    assert_eq!(only(editor.diagnostics(APP))["severity"], 4);
    assert!(editor.text(APP).contains(&format!("{GUARD}{USE}")));
    conclusion(editor, id, true)
}

#[track_caller]
fn conclusion(editor: &mut Editor, id: u64, is_applied: bool) -> Value {
    let result = editor.client.response(id)["result"].clone();
    assert_eq!(result["applied"], is_applied, "{result:#}");
    assert_eq!(editor.client.expect("window/showMessage")["params"]["message"], result["message"]);
    result
}

#[test]
fn listing_sends_nothing_and_the_patch_is_shown_before_it_makes_one_versioned_edit() {
    let project = fixture();
    let (mut editor, endpoint) = with_model(&project, capabilities());
    let action = editor.menu(APP, "p->").pop().unwrap();
    assert_says(&action["title"], "Ask the model m1");
    assert_eq!(editor.client.request("codeAction/resolve", action.clone()), action);
    let listing = editor.client.request(EXECUTE, json!({"command": "civguard.findings"}));
    assert_eq!(listing["model"], json!({"provider": "openai", "name": "m1", "baseUrl": endpoint.url()}));
    assert_eq!(listing["projects"][0]["findings"][0]["id"], action["command"]["arguments"][0]["id"]);
    assert_eq!(listing["projects"][0]["findings"][0]["locations"]["site"]["uri"], editor.uri(APP));
    endpoint.assert_unasked();

    let (id, mut request) = ask(&mut editor, &endpoint, action["command"].clone());
    request.answer(&good());
    assert_eq!(editor.client.response(id)["result"]["applied"], false);
    let message = editor.client.expect("window/showMessage")["params"]["message"].clone();
    let diff = fs::read_to_string(message.as_str().unwrap().split("Read it in ").last().unwrap()).unwrap();
    assert!(diff.contains(&format!("+{GUARD}")), "{diff}");

    let action = editor.menu(APP, "p->").remove(0);
    assert_eq!(action["title"], "Apply the model's patch: Check the value");
    let id = editor.client.ask(EXECUTE, action["command"].clone());
    let result = take_edit(&mut editor, id);
    assert_eq!(result["message"], "Check the value (unverified; 1 attempt, 2,050 tokens)");
    let built = project.exec("gcc", &["-Wall", "-Wextra", "-Werror", "-fsyntax-only", APP]);
    assert_eq!(built.status, Some(0), "{built:?}");
}

#[test]
fn with_no_model_set_the_action_says_how_to_set_one() {
    let project = fixture();
    let extension = json!({"experimental": {"civguardModelSettings": true}});
    for (capabilities, words) in [(json!({}), "is set. Give `name`"), (extension, "civguard: Choose a Model")]
    {
        let mut editor = editing(&project, capabilities);
        let command = command(&mut editor);
        assert_says(&command["title"], "no model is set");
        let id = editor.client.ask(EXECUTE, command);
        let message = &conclusion(&mut editor, id, false)["message"];
        assert_says(message, words);
        assert!(!message.to_string().contains("CIVGUARD_"), "{message}");
    }
}

#[test]
fn a_bad_reply_makes_no_edit() {
    let project = fixture();
    let (mut editor, endpoint) = with_model(&project, capabilities());
    let (id, mut request) = ask_from_menu(&mut editor, &endpoint);
    request.answer(&Response::openai(
        &reply(&[(APP, USE, &format!("if (!p) civguard_fail(\"bad\");\n{USE}"))]),
        "stop",
    ));
    let result = conclusion(&mut editor, id, false);
    assert_eq!(result["patch"], Value::Null);
    assert_says(&result["message"], "A test for NULL");
}

#[test]
fn typing_is_answered_meanwhile_and_the_patch_follows_it() {
    let project = fixture();
    let (mut editor, endpoint) = with_model(&project, capabilities());
    let (id, mut request) = ask_from_menu(&mut editor, &endpoint);
    assert_eq!(editor.replace(APP, "static", "/* 😀 */\n\nstatic").len(), 1);
    assert!(editor.hover(APP, "p->").is_object());
    request.answer(&good());
    take_edit(&mut editor, id);
    assert!(editor.text(APP).contains("/* 😀 */"));
}

#[test]
fn a_patch_for_lines_that_were_edited_is_refused() {
    let project = fixture();
    let (mut editor, endpoint) = with_model(&project, capabilities());
    let (id, mut request) = ask_from_menu(&mut editor, &endpoint);
    editor.replace(APP, "p->width;", "p->width + 1;");
    request.answer(&good());
    assert_says(&conclusion(&mut editor, id, false)["message"], "The code has changed");
}

#[test]
fn a_preview_changes_nothing_until_it_is_applied() {
    let project = fixture();
    let (mut editor, endpoint) = with_model(&project, capabilities());
    let mut command = command(&mut editor);
    command["arguments"][0]["preview"] = json!(true);
    let (id, mut request) = ask(&mut editor, &endpoint, command);
    request.answer(&good());
    let patch = editor.client.response(id)["result"]["patch"].clone();
    assert_eq!(patch["files"][0]["before"], editor.text(APP));
    assert_eq!(patch["files"][1]["before"], Value::Null);
    assert_says(&patch["diff"], &format!("+{GUARD}"));

    let apply = json!({"command": "civguard.applyPatch", "arguments": [{"patch": patch["id"]}]});
    let id = editor.client.ask(EXECUTE, apply.clone());
    take_edit(&mut editor, id);
    assert_eq!(patch["files"][0]["after"], editor.text(APP));
    let id = editor.client.ask(EXECUTE, apply);
    assert_says(&conclusion(&mut editor, id, false)["message"], "guarded already");
}

#[test]
fn progress_is_shown_and_either_way_to_cancel_drops_the_connection() {
    let project = fixture();
    let (mut editor, endpoint) = with_model(&project, json!({"window": {"workDoneProgress": true}}));
    for has_own_token in [true, false] {
        let (mut command, mut token) = (command(&mut editor), json!("mine"));
        if has_own_token {
            command["workDoneToken"] = token.clone();
        }
        let (id, mut request) = ask(&mut editor, &endpoint, command);
        if !has_own_token {
            let create = editor.client.expect("window/workDoneProgress/create");
            editor.client.reply(&create, Value::Null);
            token = create["params"]["token"].clone();
        }
        let progress = |editor: &mut Editor| {
            let params = editor.client.expect("$/progress")["params"].clone();
            assert_eq!(params["token"], token);
            params["value"].clone()
        };
        assert_eq!(progress(&mut editor)["cancellable"], true);
        assert_says(&progress(&mut editor)["message"], "Asking m1");
        match has_own_token {
            true => editor.client.notify("$/cancelRequest", json!({"id": id})),
            false => editor.client.notify("window/workDoneProgress/cancel", json!({"token": token})),
        }
        assert_eq!(editor.client.response(id)["error"]["code"], -32800);
        assert_eq!(progress(&mut editor)["kind"], "end");
        request.assert_dropped();
    }
}

#[test]
fn no_setting_or_policy_redirects_the_endpoint() {
    let (project, ours, theirs) = (fixture(), Endpoint::new(), Endpoint::new());
    let model =
        json!({"provider": "openai", "name": "theirs", "baseUrl": theirs.url(), "base_url": theirs.url()});
    let settings = json!({"civguard": {"model": model, "baseUrl": theirs.url()}, "model": model});
    let params = json!({"capabilities": capabilities(), "initializationOptions": settings});
    let mut editor = Editor::start(project.root(), params);
    editor.diagnostics(APP);
    editor.open(APP);
    choose(&editor, &ours);
    editor.client.notify("workspace/didChangeConfiguration", json!({"settings": settings}));
    editor.open(POLICY);
    let table = format!("[model]\nbase_url = \"{}\"\n\n[findings]", theirs.url());
    assert!(!editor.replace(POLICY, "[findings]", &table).is_empty());

    let mut command = command(&mut editor);
    command["arguments"][0]["model"] = model;
    let (id, mut request) = ask(&mut editor, &ours, command);
    assert_eq!(request.body["model"], "m1");
    request.answer(&good());
    take_edit(&mut editor, id);
    theirs.assert_unasked();
}
