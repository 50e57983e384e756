//! Hovers and inlay hints.

use serde_json::{Value, json};

use super::{APP, POLICY, assert_says, editing, fixture, only, range};

#[test]
fn a_finding_tells_its_story_in_the_format_that_the_client_takes() {
    let project = fixture();
    let markdown = json!({"textDocument": {"hover": {"contentFormat": ["markdown", "plaintext"]}}});
    for (capabilities, kind) in [(markdown, "markdown"), (json!({}), "plaintext")] {
        let mut editor = editing(&project, capabilities);
        let hover = editor.hover(APP, "p->");
        assert_eq!(hover["range"], range(4, 11, 12));
        assert_eq!(hover["contents"]["kind"], kind);
        for words in
            ["pointer CIV", "libshape (sandbox) → host", "`shape_load`", "CONSUME", "is_pointer_mapped"]
        {
            assert_says(&hover["contents"]["value"], words);
        }
        let call = editor.hover(APP, "shape_load")["contents"]["value"].clone();
        assert_says(&call, "Trust boundary");
        for text in [&hover["contents"]["value"], &call] {
            assert_eq!(text.as_str().unwrap().contains("**"), kind == "markdown", "{text}");
        }
    }
}

#[test]
fn the_boundary_tells_the_story_too() {
    let project = fixture();
    let boundary = project.findings()[0]["boundary"].clone();
    let [line, character] = ["line", "column"].map(|key| boundary[key].as_u64().unwrap() - 1);
    assert_eq!(line, 9);
    let mut editor = editing(&project, json!({}));
    let at =
        json!({"textDocument": {"uri": editor.uri(APP)}, "position": {"line": line, "character": character}});
    assert_says(&editor.client.request("textDocument/hover", at)["contents"]["value"], "pointer CIV");
}

#[test]
fn other_code_is_left_to_other_servers() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    for words in ["width_of", "->width", "return p", "main"] {
        assert_eq!(editor.hover(APP, words), Value::Null, "{words}");
    }
    let far = json!({"textDocument": {"uri": editor.uri(APP)}, "position": {"line": u32::MAX, "character": u32::MAX}});
    assert_eq!(editor.client.request("textDocument/hover", far), Value::Null);
}

#[test]
fn interface_functions_are_marked_where_they_are_declared_and_called() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let call = only(editor.hints(APP));
    assert_eq!(call["position"], editor.at(APP, "shape_load")["position"]);
    assert_eq!(call["label"], "sandbox libshape:");
    let above = json!({"textDocument": {"uri": editor.uri(APP)}, "range": range(4, 0, 99)});
    assert_eq!(editor.client.request("textDocument/inlayHint", above), json!([]));

    let header = "lib/shape.h";
    editor.open(header);
    let marked = Vec::from_iter(editor.hints(header).iter().map(|hint| hint["position"].clone()));
    assert_eq!(
        marked,
        ["shape_load", "shape_corner"].map(|name| editor.at(header, name)["position"].clone())
    );
    assert_says(&editor.hover(header, "shape_corner")["contents"]["value"], "Trust boundary");
}

#[test]
fn hints_are_refreshed_when_the_policy_changes() {
    let project = fixture();
    let mut editor = editing(&project, json!({"workspace": {"inlayHint": {"refreshSupport": true}}}));
    editor.replace(APP, "> 0", "> 1");
    editor.write(POLICY, project.read(POLICY).replace("libshape", "geometry"));
    assert_says(&only(editor.diagnostics(APP))["message"], "geometry");
    let refresh = editor.client.expect("workspace/inlayHint/refresh");
    editor.client.reply(&refresh, Value::Null);
    assert_eq!(only(editor.hints(APP))["label"], "sandbox geometry:");
}
