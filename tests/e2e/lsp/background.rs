//! What a large project's diagnostics say while its crashes are placed, and its proofs are made, in the background.

use serde_json::{Value, json};

use super::editor::Editor;
use super::thumbnail::EXECUTE;
use super::{APP, GUARD, POLICY, USE, fixture, only};
use crate::support::Project;

const PUBLISH: &str = "textDocument/publishDiagnostics";

fn enlarged(project: Project) -> Project {
    (0..50).for_each(|count| project.write(&format!("other{count}.c"), ""));
    project
}

/// An editor that lets the test leave diagnostics untaken.
fn start(project: &Project) -> Editor {
    let mut editor = Editor::start(project.root(), json!({}));
    editor.client.ignored = Some(PUBLISH);
    editor
}

fn open(editor: &mut Editor, file: &str) -> Vec<Value> {
    editor.send_open(file);
    current(editor, file)
}

/// The first diagnostics for the file's present version. An earlier version can have had several.
fn current(editor: &mut Editor, file: &str) -> Vec<Value> {
    loop {
        let published = editor.published(file);
        if published["version"] == json!(editor.version(file)) {
            return published["diagnostics"].as_array().unwrap().clone();
        }
    }
}

#[test]
fn a_command_waits_for_the_crashes() {
    let project = enlarged(fixture());
    let listing = start(&project).client.request(EXECUTE, json!({"command": "civguard.findings"}));
    assert_eq!(listing["projects"][0]["findings"][0]["id"], project.findings()[0]["id"]);
    assert_eq!(listing["projects"][0]["findings"][0]["evidence"], "fuzzer");
}

#[test]
fn the_first_diagnostics_of_a_crash_after_an_edit_are_its_final_ones() {
    let guarded = format!("{GUARD}{USE}");
    let edits = [
        vec![("static int", "\n\nstatic int")],
        vec![(USE, "    width_of(0);\n    return p->width;")],
        vec![(USE, "    return 0;")],
        vec![(USE, &guarded)],
        vec![(USE, &guarded), ("civguard_fail", "note")],
        vec![(
            "    return width_of",
            "    if (!is_pointer_mapped(square, 64)) return 0;\n    return width_of",
        )],
    ];
    let projects = [enlarged(fixture()), fixture()];
    for steps in edits {
        let [interim, whole] = projects.each_ref().map(|project| {
            let mut editor = start(project);
            while !editor.diagnostics(APP).iter().any(|it| it["severity"] == 1) {}
            open(&mut editor, APP);
            let edit = |&(old, new): &(&str, &str)| {
                editor.splice(APP, editor.find(APP, old), new);
                let all = current(&mut editor, APP).into_iter();
                Vec::from_iter(all.map(|it| json!([it["range"], it["severity"], it["message"], it["data"]])))
            };
            Vec::from_iter(steps.iter().map(edit))
        });
        for (interim, whole) in interim.iter().zip(&whole) {
            assert!(interim.iter().all(|it| whole.contains(it)), "{steps:?}: {interim:?} in {whole:?}");
            assert!(whole.iter().all(|it| it[1] == 2 || interim.contains(it)), "{steps:?}: {interim:?}");
        }
    }
}

#[test]
fn a_crash_that_an_edit_of_a_long_function_concerns_is_left_out_until_it_is_placed_again() {
    let project = enlarged(fixture());
    project.write(APP, project.read(APP).replace(USE, &format!("{USE}{}", " ".repeat(20_000))));
    let mut editor = start(&project);
    while !editor.diagnostics(APP).iter().any(|it| it["severity"] == 1) {}
    open(&mut editor, APP);
    editor.splice(APP, editor.find(APP, USE), &format!("{GUARD}{USE}"));
    assert!(current(&mut editor, APP).iter().all(|it| it["severity"] == 2));
    assert_eq!(only(current(&mut editor, APP))["severity"], 4);
}

#[test]
fn a_suppressed_crash_does_not_show_first_as_a_static_finding() {
    let project = enlarged(fixture());
    let id = project.findings()[0]["id"].as_str().unwrap().to_owned();
    let other = "int height(void) { return shape_load(\"tall\")->width; }\n";
    let suppressed = format!("{USE} // civguard: ignore {id}: it is checked elsewhere");
    project.write(APP, project.read(APP).replace(USE, &suppressed) + other);
    assert_eq!(only(open(&mut start(&project), APP))["range"]["start"]["line"], 12);
}

#[test]
fn a_long_function_starts_with_the_findings_that_need_no_proof() {
    let main = format!(
        "int lib_kind(void), *lib_get(void), sizes[4], sum;\nint run(void) {{\n\
        sum += *lib_get();\n\
        sum += sizes[lib_kind()];\n\
        int kind = lib_kind(); if (kind >= 0 && kind < 4) sum += sizes[kind];\n\
        {}return sum;\n}}\n",
        "sum += 1;\n".repeat(400)
    );
    let policy = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
    let project = enlarged(Project::new(&[(POLICY, policy), ("main.c", &main)]));
    let lines = |all: Vec<Value>| Vec::from_iter(all.iter().map(|it| it["range"]["start"]["line"].clone()));
    let mut editor = start(&project);
    let mut shown = lines(open(&mut editor, "main.c"));
    if shown == [2] {
        shown = lines(editor.diagnostics("main.c"));
    }
    assert_eq!(shown, [2, 3]);
}
