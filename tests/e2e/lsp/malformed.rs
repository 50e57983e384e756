//! Messages that are not JSON-RPC get an error, and the session goes on.

use serde_json::{Value, json};

use super::client::Client;
use super::editor::uri_of;
use super::{APP, editing, fixture, range};
use crate::support::MEMORY_CAP;

const NOT_JSON: i64 = -32700;
const NO_REQUEST: i64 = -32600;

fn framed(body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.as_ref().len()).as_bytes(), body.as_ref()].concat()
}

#[test]
fn each_is_refused_and_the_next_is_answered() {
    let mut client = Client::spawn_after(MEMORY_CAP);
    client.request("initialize", json!({"capabilities": {}}));
    let cases = [
        (framed("{\"jsonrpc\": \"2.0\", "), Some((NOT_JSON, Value::Null))),
        (framed(""), Some((NOT_JSON, Value::Null))),
        (framed(b"\xff\xfe\0"), Some((NOT_JSON, Value::Null))),
        (framed("[".repeat(200_000)), Some((NOT_JSON, Value::Null))),
        (framed("17"), Some((NO_REQUEST, Value::Null))),
        (framed(r#"{"id": "a", "method": "shutdown"}"#), Some((NO_REQUEST, json!("a")))),
        (framed(r#"{"jsonrpc": "2.0", "id": 1.5, "method": 3}"#), Some((NO_REQUEST, Value::Null))),
        (b"Content-Length: 3000000000\r\n\r\n{}".to_vec(), Some((NO_REQUEST, Value::Null))),
        (b"Content-Length: 3\r\n\r\n{\"a\": \"too long\"}".to_vec(), Some((NOT_JSON, Value::Null))),
        (b"Content-Length: -1\r\n\r\n{}".to_vec(), None),
        (b"Content-Type: text/html\r\n\r\n{}".to_vec(), None),
        (vec![b'x'; 1 << 20], None),
        (framed(r#"{"jsonrpc": "2.0", "id": 77, "result": "never asked for"}"#), None),
    ];
    for (bytes, refusal) in cases {
        client.send_bytes(&bytes);
        if let Some((code, id)) = refusal {
            let answer = client.take("a refusal", |it| it["error"].is_object());
            assert_eq!((&answer["error"]["code"], &answer["id"]), (&json!(code), &id), "{answer}");
        }
        let next = client.ask("unheardOf", json!({}));
        assert_eq!(client.response(next)["error"]["code"], -32601);
    }
}

#[test]
fn text_that_is_not_unicode_keeps_its_columns() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let insertions: [&[u8]; 2] = [b"/*\xe9*/", br"/*\ud83d*/"];
    for (count, text) in (1..).zip(insertions) {
        let document = json!({"uri": uri_of(&project.root().join(APP)), "version": count + 1});
        let change =
            json!({"textDocument": document, "contentChanges": [{"range": range(4, 0, 0), "text": "<>"}]});
        let message =
            json!({"jsonrpc": "2.0", "method": "textDocument/didChange", "params": change}).to_string();
        let (before, after) = message.split_once("<>").unwrap();
        editor.client.send_bytes(&framed([before.as_bytes(), text, after.as_bytes()].concat()));
        assert_eq!(
            editor.published(APP)["diagnostics"][0]["range"],
            range(4, 11 + 5 * count, 12 + 5 * count)
        );
    }
}
