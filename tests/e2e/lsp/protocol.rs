//! The session's start and end, cancellation, and the ways in which tower-lsp goes wrong unaided.

use serde_json::{Value, json};

use super::client::Client;
use super::editor::{Editor, uri_of};
use super::{APP, editing, fixture, range};
use crate::support::Project;

const CANCELLED: i64 = -32800;
const CONTENT_MODIFIED: i64 = -32801;

fn started() -> Client {
    let mut client = Client::spawn();
    client.request("initialize", json!({"capabilities": {}}));
    client.notify("initialized", json!({}));
    client
}

#[test]
fn exit_ends_the_process_while_its_input_is_open() {
    for shutdown in
        [json!({"id": 9, "method": "shutdown"}), json!({"id": 9, "method": "shutdown", "params": null})]
    {
        let mut client = started();
        client.send(shutdown);
        client.notify("exit", Value::Null);
        assert_eq!(client.response(9), json!({"jsonrpc": "2.0", "id": 9, "result": null}));
        assert_eq!(client.wait(), Some(0));
    }
}

#[test]
fn an_end_without_shutdown_is_a_failure() {
    let mut client = started();
    client.send(json!({"method": "exit"}));
    assert_eq!(client.wait(), Some(1));

    let mut client = started();
    client.close_input();
    assert_eq!(client.wait(), Some(1));
}

#[test]
fn the_end_of_input_after_shutdown_is_clean() {
    let mut client = started();
    client.request("shutdown", Value::Null);
    let late = client.ask("textDocument/hover", json!({}));
    assert_eq!(client.response(late)["error"]["code"], -32600);
    client.close_input();
    assert_eq!(client.wait(), Some(0));
}

#[test]
fn odd_messages_get_an_error_or_nothing() {
    let mut client = started();
    let document = json!({"uri": "untitled:Untitled-1", "languageId": "c", "version": 1, "text": "int a;"});
    client.notify("textDocument/didOpen", json!({"textDocument": document}));
    client.notify(
        "textDocument/didChange",
        json!({"textDocument": document, "contentChanges": [{"text": ""}]}),
    );
    client.notify("window/workDoneProgress/cancel", json!({"token": 1}));
    client.notify("$/cancelRequest", json!({"id": 99}));
    let hover = json!({"textDocument": document, "position": {"line": 0, "character": 4}});
    assert_eq!(client.request("textDocument/hover", hover), Value::Null);
    let unoffered = client.home.path().join("new.h");
    let foreign_file = json!({"command": "civguard.createFiles", "arguments": [[uri_of(&unoffered)]]});
    for (method, params, code) in [
        ("textDocument/hover", json!({}), -32602),
        ("textDocument/unheardOf", json!({}), -32601),
        ("codeAction/resolve", json!({"title": "Another server's"}), -32602),
        ("workspace/executeCommand", json!({"command": "clangd.applyFix"}), -32602),
        ("workspace/executeCommand", foreign_file, -32603),
    ] {
        let id = client.ask(method, params);
        assert_eq!(client.response(id)["error"]["code"], code, "{method}");
    }
    assert!(!unoffered.exists());
}

#[test]
fn a_cancelled_request_is_answered_as_such() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let id = editor.client.ask("textDocument/hover", editor.at(APP, "p->"));
    editor.client.notify("$/cancelRequest", json!({"id": id}));
    assert_eq!(editor.client.response(id)["error"]["code"], CANCELLED);
    assert!(editor.hover(APP, "p->").is_object());
}

#[test]
fn requests_that_an_edit_overtakes_are_refused_and_do_not_hold_it_up() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    // One write holds them all, so the edit arrives while more than four handlers are waiting.
    let ids = [(); 8].map(|()| editor.client.ask("textDocument/hover", editor.at(APP, "p->")));
    editor.splice(APP, 0..0, "\n");
    assert_eq!(editor.diagnostics(APP)[0]["range"], range(5, 11, 12));
    for id in ids {
        assert_eq!(editor.client.response(id)["error"]["code"], CONTENT_MODIFIED);
    }
}

#[test]
fn a_client_that_is_slow_to_answer_blocks_nothing_and_may_cancel() {
    let project = Project::new(&[]);
    let capabilities = json!({"window": {"showDocument": {"support": true}}});
    let mut editor = Editor::start(project.root(), json!({"capabilities": capabilities}));
    let place = json!({"uri": editor.uri("civguard.toml"), "range": range(0, 0, 0)});
    let client = &mut editor.client;
    let pending = [(); 8].map(|()| {
        let id = client
            .ask("workspace/executeCommand", json!({"command": "civguard.showBound", "arguments": [place]}));
        client.expect("window/showMessage");
        (id, client.expect("window/showDocument"))
    });
    for (id, question) in pending {
        client.notify("$/cancelRequest", json!({"id": id}));
        client.reply(&question, json!({"success": true}));
        assert_eq!(client.response(id).get("result"), Some(&Value::Null));
    }
}

/// tower-lsp logs each message whole, with the text of its document.
#[test]
fn the_log_names_messages_and_holds_none_of_their_text() {
    let project = Project::new(&[]);
    let document = json!({"uri": uri_of(&project.root().join("a.c")), "languageId": "c", "version": 1, "text": "int secret;"});
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}),
        json!({"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {"textDocument": document}}),
    ];
    project.write(
        "session",
        messages.map(|it| format!("Content-Length: {}\r\n\r\n{it}", it.to_string().len())).concat(),
    );
    let ran = project.exec("sh", &["-c", "CIVGUARD_LOG=trace \"$0\" lsp <session", crate::support::BINARY]);
    assert!(ran.stderr.contains("textDocument/didOpen") && !ran.stderr.contains("secret"), "{ran:?}");
    assert!(ran.stdout.starts_with("Content-Length") && !ran.stdout.contains("civguard::"), "{ran:?}");
}
