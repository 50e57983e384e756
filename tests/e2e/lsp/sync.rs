//! Positions and edits, in both encodings and in files as users really save them.

use serde_json::{Value, json};

use super::editor::Editor;
use super::{APP, USE, editing, fixture, only, range};

fn encoding(name: &str) -> Value {
    json!({"general": {"positionEncodings": [name]}})
}

#[test]
fn columns_are_in_the_encoding_that_the_client_prefers() {
    let project = fixture();
    project.write(APP, project.read(APP).replace(USE, &format!("/*é😀*/{USE}")).replace('\n', "\r\n"));
    for (name, column) in [("utf-16", 18), ("utf-8", 21), ("utf-32", 18)] {
        let mut editor = Editor::start(project.root(), json!({"capabilities": encoding(name)}));
        assert_eq!(only(editor.diagnostics(APP))["range"], range(4, column, column + 1));
        assert_eq!(only(editor.open(APP))["range"], range(4, column, column + 1));
        assert_eq!(editor.hover(APP, "p->")["range"], range(4, column, column + 1));
        assert_eq!(only(editor.replace(APP, "*/ ", "*/"))["range"], range(4, column - 1, column));
    }
}

#[test]
fn a_byte_order_mark_takes_no_column() {
    let project = fixture();
    let first_line =
        "struct shape { int width; }; static int width_of(const struct shape *p) { return p->width; }";
    let rest =
        "\nstruct shape *shape_load(const char *);\nint main(void) { return width_of(shape_load(\"a\")); }\n";
    project.write(APP, format!("\u{feff}{first_line}{rest}"));
    let column = first_line.find("p->").unwrap();
    let mut editor = Editor::start(project.root(), json!({}));
    assert_eq!(only(editor.diagnostics(APP))["range"], range(0, column, column + 1));
    assert_eq!(only(editor.open(APP))["range"], range(0, column, column + 1));
}

#[test]
fn an_unopened_file_need_not_be_utf8() {
    let project = fixture();
    let text = project.read(APP);
    let (above, below) = text.split_at(text.find(USE).unwrap());
    project.write(APP, [above.as_bytes(), b"/*\xe9\xa9*/", below.as_bytes()].concat());
    let mut editor = Editor::start(project.root(), json!({}));
    assert_eq!(only(editor.diagnostics(APP))["range"], range(4, 17, 18));
}

#[test]
fn edits_out_of_range_stop_at_the_ends_and_a_whole_text_replaces_all() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let changes = json!([
        {"text": format!("\n{}", project.read(APP))},
        {"range": range(4, 500, 600), "text": "\n"},
        {"range": range(500, 0, 1), "text": "/* the end */"},
    ]);
    let document = json!({"uri": editor.uri(APP), "version": 7});
    editor
        .client
        .notify("textDocument/didChange", json!({"textDocument": document, "contentChanges": changes}));
    let published = editor.published(APP);
    assert_eq!(published["version"], 7);
    assert_eq!(published["diagnostics"][0]["range"], range(6, 11, 12));
}

/// The edits stay in a comment that ends on the unit's line, so any slip moves the unit or swallows it.
#[test]
fn a_storm_of_edits_leaves_the_server_with_the_text_of_the_client() {
    const PIECES: [&str; 9] = ["", "a", "word ", "é", "😀", "👩‍🔬", "\r\n", "\u{c}", "\u{2028}"];
    let project = fixture();
    project.write(APP, project.read(APP).replace(USE, &format!("/*<>*/{USE}")).replace('\n', "\r\n"));
    let mut seed = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    for name in ["utf-16", "utf-8"] {
        let mut editor = editing(&project, encoding(name));
        for _ in 0..100 {
            for _ in 0..50 {
                let inside = editor.find(APP, "/*<").end..=editor.find(APP, ">*/").start;
                let text = editor.text(APP);
                let stops = Vec::from_iter(
                    inside.filter(|&at| text.is_char_boundary(at) && !text[..at].ends_with('\r')),
                );
                let first = below(stops.len());
                let last = (first + below(3)).min(stops.len() - 1);
                editor.splice(APP, stops[first]..stops[last], PIECES[below(PIECES.len())]);
                if below(4) == 0 {
                    editor.client.flush();
                }
            }
            let unit = editor.find(APP, "p->").start;
            assert_eq!(only(editor.latest_diagnostics(APP))["range"], editor.range(APP, unit..unit + 1));
        }
    }
}
