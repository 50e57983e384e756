//! Quick fixes, for clients of every ability, applied and compiled.

use serde_json::{Value, json};

use super::editor::Editor;
use super::{APP, GUARD, LOG, POLICY, USE, assert_says, editing, fixture, only};
use crate::support::Project;

fn modern() -> Value {
    json!({"workspace": {"workspaceEdit": {"documentChanges": true, "resourceOperations": ["create"]}}})
}

fn resolving() -> Value {
    let mut capabilities = modern();
    capabilities["textDocument"] =
        json!({"codeAction": {"dataSupport": true, "resolveSupport": {"properties": ["edit"]}}});
    capabilities
}

fn files(project: &Project) -> usize {
    ignore::WalkBuilder::new(project.root()).hidden(false).build().count()
}

/// The fixed program builds without a warning, and outlives the hostile pointer.
#[track_caller]
fn assert_fixed(project: &Project, editor: &mut Editor) {
    assert_eq!(only(editor.diagnostics(APP))["severity"], 4);
    let program = editor.client.home.path().join("app");
    let program = program.to_str().unwrap();
    let built = project.exec("gcc", &["-Wall", "-Wextra", "-Werror", APP, "lib/shape.c", "-o", program]);
    assert_eq!(built.status, Some(0), "{built:?}");
    assert!(project.exec(program, &[]).status.is_some(), "it still crashes:\n{}", project.read(APP));
}

#[test]
fn both_fixes_compile_whatever_edits_the_client_takes() {
    let only_versioned = json!({"workspace": {"workspaceEdit": {"documentChanges": true}}});
    for (capabilities, form, needs_command) in [
        (modern(), "documentChanges", false),
        (only_versioned, "documentChanges", true),
        (json!({}), "changes", true),
    ] {
        for index in 0..2 {
            let project = fixture();
            let before = files(&project);
            let mut editor = editing(&project, capabilities.clone());
            let actions = editor.actions(APP, "p->");
            assert_eq!(actions.len(), 2, "{actions:#?}");
            assert_eq!(files(&project), before, "listing must write nothing");
            let action = &actions[index];
            assert_eq!(action["kind"], "quickfix");
            assert_eq!(action["diagnostics"][0]["code"], "pointer");
            assert_eq!(Vec::from_iter(action["edit"].as_object().unwrap().keys()), [form]);
            assert_eq!(action["command"].is_object(), needs_command);
            editor.accept(action);
            assert_fixed(&project, &mut editor);
        }
    }
}

#[test]
fn the_boundary_layer_is_offered_at_a_finding_and_at_a_call() {
    for words in ["p->", "shape_load"] {
        let project = fixture();
        let mut editor = editing(&project, modern());
        let action =
            editor.menu(APP, words).into_iter().find(|it| it["data"]["layer"] == "libshape").unwrap();
        assert_eq!(action["title"], "Generate the boundary layer for `libshape`");
        editor.accept(&action);
        drop(editor);
        assert_fixed(&project, &mut Editor::start(project.root(), json!({"capabilities": modern()})));
    }
}

#[test]
fn a_fix_keeps_to_the_unsaved_text_and_its_line_ends() {
    let project = fixture();
    project.write(APP, project.read(APP).replace('\n', "\r\n"));
    let mut editor = editing(&project, modern());
    editor.replace(APP, USE, &format!("    /* 😀 */\r\n{USE}"));
    let action = editor.actions(APP, "p->").remove(0);
    editor.accept(&action);
    assert_fixed(&project, &mut editor);
    assert!(editor.text(APP).contains("/* 😀 */"));
    assert!(!editor.text(APP).replace("\r\n", "").contains('\n'));
}

#[test]
fn actions_are_listed_only_on_a_finding_and_only_as_quick_fixes() {
    let project = fixture();
    let mut editor = editing(&project, modern());
    assert!(editor.actions(APP, "#include").is_empty());
    assert_eq!(editor.actions(APP, USE).len(), 2);
    assert_eq!(editor.actions(APP, "shape_load").len(), 2);
    for (only, count) in [(json!(["refactor", "source"]), 0), (json!(["quickfix"]), 4)] {
        let mut params = editor.at(APP, "p->");
        params["context"]["only"] = only;
        assert_eq!(editor.client.request("textDocument/codeAction", params).as_array().unwrap().len(), count);
    }
}

#[test]
fn a_resolved_edit_is_made_for_the_text_as_it_is_by_then() {
    let project = fixture();
    let mut editor = editing(&project, resolving());
    let listed = editor.actions(APP, "p->").remove(0);
    assert_eq!(listed["edit"], Value::Null);
    editor.replace(APP, "static", "\n\nstatic");
    let resolved = editor.client.request("codeAction/resolve", listed);
    editor.accept(&resolved);
    assert_fixed(&project, &mut editor);
}

#[test]
fn a_fix_that_is_no_longer_needed_is_not_resolved() {
    let project = fixture();
    let mut editor = editing(&project, resolving());
    let listed = editor.actions(APP, "p->").remove(0);
    editor.replace(APP, USE, &format!("{GUARD}{USE}"));
    let id = editor.client.ask("codeAction/resolve", listed);
    assert_eq!(editor.client.response(id)["error"]["code"], -32801);
}

#[test]
fn a_fix_that_cannot_be_made_says_why_to_clients_that_can_show_it() {
    let project = fixture();
    // The boundary is in a file that is not UTF-8, and is not open.
    let app = project.read(APP).replace("static ", "");
    let (site, main) = app.split_at(app.find("int main").unwrap());
    project.write(APP, site);
    let declarations =
        b"#include \"../lib/shape.h\"\n/* \xe9 */\nint width_of(const struct shape *p);\n\n\n\n\n";
    project.write("src/main.c", [declarations, main.as_bytes()].concat());
    project.write(LOG, project.read(LOG).replace("app.c:11", "main.c:11"));

    assert_eq!(editing(&project, json!({})).actions(APP, "p->").len(), 1);
    let mut editor = editing(&project, json!({"textDocument": {"codeAction": {"disabledSupport": true}}}));
    let actions = editor.actions(APP, "p->");
    assert_eq!(actions[0]["disabled"], Value::Null);
    assert_eq!(actions[1]["edit"], Value::Null);
    assert_says(&actions[1]["disabled"]["reason"], "main.c is not UTF-8");
}

#[test]
fn a_listed_fix_that_cannot_be_made_whole_says_why() {
    let project = fixture();
    // The listing looks at the site alone. A further use is in a file that is not UTF-8, and is not open.
    let file = "src/area.c";
    let include = "#include \"../lib/shape.h\"\n";
    let site = "int height_of(const struct shape *q);\n\nint area(int wide)\n{\n    \
        struct shape *p = shape_load(\"box\");\n    if (wide)\n        return p->width;\n    \
        return height_of(p);\n}\n";
    let further = b"/* \xe9 */\nint height_of(const struct shape *q)\n{\n    return q->height;\n}\n";
    project.write(file, [include, site].concat());
    project.write("src/height.c", [include.as_bytes(), further].concat());

    let mut editor = editing(&project, resolving());
    assert_eq!([file, "src/height.c"].map(|it| editor.diagnostics(it).len()), [1, 1]);
    editor.open(file);
    let listed = editor.actions(file, "p->").remove(0);
    assert_says(&listed["title"], "before it is used");
    let id = editor.client.ask("codeAction/resolve", listed);
    let error = &editor.client.response(id)["error"];
    assert_says(&error["message"], "src/height.c is not UTF-8");
    assert_eq!(error["code"], -32803);
}

#[test]
fn a_bound_that_the_source_does_not_show_is_asked_for() {
    let file = "src/corner.c";
    let project = fixture();
    let source = "#include \"../lib/shape.h\"\n\nint weight(const int *weights)\n{\n    \
        int corner = shape_corner();\n    return weights[corner];\n}\n";
    let log = "==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x502000000024 at pc 0x55f1 bp 0x7ffc sp 0x7ffb\n\
        READ of size 4 at 0x502000000024 thread T0\n    #0 0x55f1 in weight /build/shapes/src/corner.c:6:12\n\n\
        SUMMARY: AddressSanitizer: heap-buffer-overflow /build/shapes/src/corner.c:6:12 in weight\n";
    project.write(file, source);
    project.write(LOG, log);
    let mut capabilities = modern();
    capabilities["window"] = json!({"showDocument": {"support": true}});
    let mut editor = Editor::start(project.root(), json!({"capabilities": capabilities}));
    editor.diagnostics(APP);
    editor.diagnostics(file);
    assert_eq!(only(editor.open(file))["code"], "scalar");
    editor.open(POLICY);

    let question = only(editor.actions(file, "corner]"));
    assert_says(&question["title"], "bounds of `corner` in `weight`");
    editor.accept(&question);
    assert_says(&editor.client.expect("window/showMessage")["params"]["message"], "`min` and `max`");
    let shown = editor.client.expect("window/showDocument");
    editor.client.reply(&shown, json!({"success": true}));
    assert_eq!(shown["params"]["selection"]["start"], editor.at(POLICY, "\"\nmax")["position"]);
    // Until it is filled in, the entry is a mistake, and is not added again.
    assert!(!editor.diagnostics(POLICY).is_empty());
    assert_eq!(only(editor.actions(file, "corner]"))["edit"], Value::Null);

    assert!(editor.replace(POLICY, "min = \"\"\nmax = \"\"", "min = \"0\"\nmax = \"3\"").is_empty());
    let fix = editor.actions(file, "corner]").remove(0);
    editor.accept(&fix);
    assert_eq!(only(editor.diagnostics(file))["severity"], 4);
    assert!(editor.text(file).contains("is_in_domain(corner, 0, 3)"), "{}", editor.text(file));
}
