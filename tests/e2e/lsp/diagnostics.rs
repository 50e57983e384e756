//! What diagnostics say, and how they follow unsaved edits.

use std::fs;

use serde_json::json;
use tower_lsp::lsp_types::Url;

use super::editor::Editor;
use super::{APP, GUARD, LOG, POLICY, USE, assert_says, editing, fixture, only, range};

const SANDBOX: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";

#[test]
fn a_crash_is_an_error_on_its_unit_before_any_file_is_opened() {
    let project = fixture();
    let mut editor = Editor::start(project.root(), json!({}));
    let diagnostic = only(editor.diagnostics(APP));
    assert_eq!(diagnostic["range"], range(4, 11, 12));
    assert_eq!(diagnostic["severity"], 1);
    assert_eq!(diagnostic["source"], "civguard");
    assert_eq!(diagnostic["code"], "pointer");
    assert_eq!(diagnostic["data"]["id"], project.findings()[0]["id"]);
    assert_says(&diagnostic["message"], "`shape_load`");

    let page = Url::parse(diagnostic["codeDescription"]["href"].as_str().unwrap()).unwrap();
    let page = page.to_file_path().unwrap();
    assert!(page.starts_with(editor.client.home.path()));
    assert!(fs::read_to_string(page).unwrap().starts_with("## pointer"));

    let path = diagnostic["relatedInformation"].as_array().unwrap();
    assert_says(&path[0]["message"], "COMMIT: `shape_load`");
    assert_says(&path.last().unwrap()["message"], "CONSUME: `width_of`");
    assert_eq!(path.last().unwrap()["location"], json!({"uri": editor.uri(APP), "range": range(4, 11, 12)}));
}

#[test]
fn a_step_without_source_is_attached_to_the_boundary() {
    let project = fixture();
    fs::remove_file(project.root().join("lib/shape.c")).unwrap();
    project.write(POLICY, project.read(POLICY).replace("sources = [\"lib/*.c\"]\n", ""));
    let mut editor = Editor::start(project.root(), json!({}));
    let commit = &only(editor.diagnostics(APP))["relatedInformation"][0];
    assert_says(&commit["message"], "COMMIT");
    assert_eq!(commit["location"]["uri"], editor.uri(APP));
    assert_eq!(commit["location"]["range"]["start"]["line"], 9);
}

#[test]
fn a_guard_turns_the_error_into_a_hint_until_it_is_undone() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let guarded = only(editor.replace(APP, USE, &format!("{GUARD}{USE}")));
    assert_eq!(guarded["severity"], 4);
    assert_eq!(guarded["range"], range(5, 11, 12));
    assert_says(&guarded["message"], "guarded, and not yet verified");
    assert!(editor.actions(APP, "p->").is_empty());

    let undone = only(editor.replace(APP, GUARD, ""));
    assert_eq!(undone["severity"], 1);
    assert_eq!(undone["data"], guarded["data"]);
}

#[test]
fn a_null_check_is_no_guard() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    assert_eq!(only(editor.replace(APP, USE, &format!("    if (!p) return -1;\n{USE}")))["severity"], 1);
}

#[test]
fn a_suppressed_finding_is_cleared_and_closing_goes_back_to_the_disk() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let suppressed = format!("    /* civguard: ignore pointer: the caller has checked it */\n{USE}");
    assert!(editor.replace(APP, USE, &suppressed).is_empty());
    assert!(editor.hover(APP, "p->").is_null());
    editor.close(APP);
    assert_eq!(only(editor.diagnostics(APP))["range"], range(4, 11, 12));
}

#[test]
fn every_change_is_answered_with_its_version() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    let first = editor.replace(APP, "> 0", "> 1");
    assert_eq!(editor.replace(APP, "> 1", "> 1"), first);
    assert!(editor.open("lib/shape.h").is_empty());
    assert!(editor.replace("lib/shape.h", "height", "depth").is_empty());
}

#[test]
fn a_mistake_in_the_policy_is_shown_with_its_remedy() {
    let project = fixture();
    let mut editor = editing(&project, json!({}));
    assert!(editor.open(POLICY).is_empty());
    let mistake = only(editor.replace(POLICY, "sandbox", "sandbx"));
    assert_eq!(mistake["severity"], 1);
    assert_eq!(mistake["range"], range(2, 8, 16));
    assert_says(&mistake["message"], "did you mean `sandbox`?");
    assert!(editor.replace(POLICY, "sandbx", "sandbox").is_empty());
}

#[test]
fn crashes_without_a_site_are_summed_up_on_the_policy() {
    let project = fixture();
    let foreign = project.read(LOG).replace("app.c", "other.c").replace(" main ", " other_main ");
    project.write("crashes/one.log", foreign.replace("width_of", "one"));
    project.write("crashes/two.log", foreign.replace("width_of", "two"));
    let mut editor = editing(&project, json!({}));
    let summary = only(editor.diagnostics(POLICY));
    assert_eq!(summary["severity"], 3);
    assert_says(&summary["message"], "2 crashes have no site");
    assert_says(&summary["message"], "crashes/two.log");
}

#[test]
fn in_a_large_project_the_open_file_does_not_wait_for_the_rest() {
    let main = "int lib_kind(void);\nint weigh(int kind);\nint sizes[4];\n\
        int near(void) { return sizes[lib_kind()]; }\nint far(void) { return weigh(lib_kind()); }\n\
        int last(void) { return sizes[1 + lib_kind()]; }\n";
    let project = crate::support::Project::new(&[
        (POLICY, SANDBOX),
        ("main.c", main),
        ("weigh.c", "int weights[4];\nint weigh(int kind) { return weights[kind]; }\n"),
    ]);
    (0..50).for_each(|count| project.write(&format!("other{count}.c"), ""));
    let mut editor = Editor::start(project.root(), json!({}));
    let lines = |all: Vec<serde_json::Value>| {
        let mut lines = Vec::from_iter(all.iter().map(|it| it["range"]["start"]["line"].as_u64().unwrap()));
        lines.sort_unstable();
        lines
    };
    // With nothing open, the first findings are those of the whole analysis.
    assert_eq!(lines(editor.diagnostics("main.c")), [3, 5]);
    assert_eq!(lines(editor.diagnostics("weigh.c")), [1]);
    assert_eq!(lines(editor.open("main.c")), [3, 5]);

    // The edited function is analysed again at once, and the other one's finding moves.
    assert_eq!(lines(editor.replace("main.c", "sizes[lib_kind()]", "\n\nsizes[lib_kind() & 3]")), [7]);
    assert_eq!(lines(editor.replace("main.c", "weigh(lib_kind())", "weigh(0)")), [7]);
    // Until the whole analysis is done, the finding there only moves along.
    while !editor.diagnostics("weigh.c").is_empty() {}
}

#[test]
fn the_first_diagnostics_hold_none_that_other_files_will_take_back() {
    let main = "#include \"api.h\"\nint sizes[4];\nint near(void) { return sizes[KIND]; }\n\
        int checked(void) { int kind = lib_kind(); if (kind < 0 || kind > 3) die(); return sizes[kind]; }\n\
        int passed(void) { return note(lib_name()); }\n";
    let project = crate::support::Project::new(&[
        (POLICY, SANDBOX),
        (
            "api.h",
            "int lib_kind(void), note(char *);\nchar *lib_name(void);\nvoid die(void);\n#define KIND lib_kind()\n",
        ),
        ("main.c", main),
        (
            "util.c",
            "#include <stdlib.h>\nvoid die(void) { exit(1); }\nint note(char *name) { return *name; }\n",
        ),
    ]);
    (0..50).for_each(|count| project.write(&format!("other{count}.c"), ""));
    let mut editor = Editor::start(project.root(), json!({}));
    assert_eq!(only(editor.open("main.c"))["range"]["start"]["line"], 2);
    assert_eq!(only(editor.diagnostics("util.c"))["range"]["start"]["line"], 2);
}

#[test]
fn the_first_diagnostics_after_an_edit_are_those_of_a_whole_analysis_of_its_function() {
    let main = "int lib_a(void), lib_b(void);\nvoid lib_fill(int *), lib_table(int **), exit(int);\n\
        int sizes[4], level, flag, *table[] = {&level, &flag};\n#define LAST sizes[b]\n\
        int run(void) {\n  int a = lib_a();\n  int b = lib_b(), c = 0;\n  lib_table(table);\n\
        if (a < 0 || a > 3) {\n    c++;\n  }\n  c = c / 2;\n  c += sizes[a];\n  /* x */;\n  if (flag) c += sizes[level];\n  return c;\n}\n";
    let project = crate::support::Project::new(&[(POLICY, SANDBOX), ("main.c", main)]);
    let small = crate::support::Project::new(&[(POLICY, SANDBOX), ("main.c", main)]);
    (0..50).for_each(|count| project.write(&format!("other{count}.c"), ""));
    let marks = |all: Vec<serde_json::Value>| {
        Vec::from_iter(all.iter().map(|it| format!("{} {}", it["range"], it["message"])))
    };
    let edits = [
        ("  return c;", "  c += sizes[b];\n  return c;"),
        ("  return c;", "  c += LAST;\n  return c;"),
        ("  return c;", "  c += sizes[flag];\n  return c;"),
        ("/ 2", "/* 2"),
        ("c++;", "exit(1);"),
        ("c++;", "return 0;"),
        ("  c += sizes[a];\n", ""),
        ("int a = lib_a()", "int a = lib_a() & 1"),
        ("  c += sizes[a]", "  a = 0;\n  c += sizes[a]"),
        ("  c += sizes[a]", "  // c += sizes[a]"),
        ("  lib_table(table);", "  lib_fill(&c);\n  sizes[c] = 1;"),
    ];
    for (old, new) in edits {
        let [interim, whole] = [&project, &small].map(|project| {
            let mut editor = Editor::start(project.root(), json!({}));
            // With nothing open, the first findings are those of the whole analysis.
            assert_eq!(editor.diagnostics("main.c").len(), 2);
            let before = marks(editor.open("main.c"));
            let after = marks(editor.replace("main.c", old, new));
            assert_ne!(before, after, "{new}");
            after
        });
        assert_eq!(interim, whole, "{new}");
    }
}

#[test]
fn a_warning_of_includes_ends_with_their_loop() {
    let project = crate::support::Project::new(&[
        (POLICY, SANDBOX),
        ("main.c", "#include \"a.h\"\nint lib_kind(void);\nint kind(void) { return lib_kind(); }\n"),
        ("a.h", "#include \"a.h\"\n"),
    ]);
    let mut editor = Editor::start(project.root(), json!({}));
    assert!(only(editor.diagnostics("main.c"))["message"].as_str().unwrap().contains("`a.h` goes past"));
    editor.open("a.h");
    editor.replace("a.h", "#include", "//");
    assert_eq!(editor.diagnostics("main.c"), [] as [serde_json::Value; 0]);
}

#[test]
fn a_crash_in_cpp_marks_its_unit_and_follows_edits() {
    let (project, file) = (fixture(), "src/app.cpp");
    std::fs::rename(project.root().join(APP), project.root().join(file)).unwrap();
    project.write(LOG, project.read(LOG).replace("app.c:", "app.cpp:"));
    let mut editor = Editor::start(project.root(), json!({}));
    let ranges = |all: Vec<serde_json::Value>| Vec::from_iter(all.iter().map(|it| it["range"].clone()));
    let first = editor.diagnostics(file);
    assert!(first[1]["message"].as_str().unwrap().contains("`shape_load` is not analysed"), "{first:?}");
    assert_eq!(ranges(first), [range(4, 11, 12), range(9, 27, 37)]);
    editor.open(file);
    assert_eq!(ranges(editor.replace(file, "static", "\n\nstatic")), [range(6, 11, 12), range(11, 27, 37)]);
    assert_eq!(editor.actions(file, "p->"), [] as [serde_json::Value; 0]);
}
