//! What is inferred, what the user can correct, and what `check` makes of a layer.

use super::{HEADER, edit, generate, layered, shell};
use crate::support::Project;

const APP: &str = "src/app.c";

fn contracts(project: &Project) -> String {
    let text = project.read(HEADER);
    text.split("---- Contracts ----\n").nth(1).unwrap().split(" */").next().unwrap().replace(" * ", "")
}

/// The entries of the static findings.
fn entries(project: &Project) -> Vec<String> {
    let checked = project.civguard(&["check", "--format", "json"]).json();
    let mut all = Vec::from_iter(
        checked["findings"].as_array().unwrap().iter().map(|it| it["entry"].as_str().unwrap().to_owned()),
    );
    all.sort();
    all.dedup();
    all
}

#[test]
fn the_contracts_follow_from_the_uses_and_prove_them() {
    let (plain, project) = (Project::copy_of("tests/e2e/layer/project"), layered());
    assert_eq!(contracts(&project), include_str!("contracts.txt"));
    let (before, after) = (plain.read(APP), project.read(APP));
    let added = Vec::from_iter(after.lines().filter(|it| !before.lines().any(|old| old == *it)));
    assert_eq!(added, ["#include \"civguard_box_layer.h\"", "    CIVGUARD_CALLBACK(on_item);"]);
    assert_eq!(entries(&plain).len(), 7);
    let checked = project.civguard(&["check"]);
    assert_eq!(checked.status, Some(0), "{checked:?}");
    let files = project.files();
    generate(&project);
    assert_eq!(project.files(), files);
}

#[test]
fn corrections_survive_and_a_weaker_contract_proves_less() {
    let project = layered();
    edit(
        &project,
        HEADER,
        " * box_take(way): result freed string",
        " * # See the manual.\r\n *   box_take( way ):result  unchecked",
    );
    assert!(project.civguard(&["check"]).stderr.contains("does not enforce these contracts yet"));
    generate(&project);
    assert!(
        contracts(&project).contains("# See the manual.\nbox_take(way): result unchecked; way lent string\n")
    );
    assert_eq!(entries(&project), ["box_take"]);
    for (wrong, message) in
        [("result strng", "`strng` is no rule"), ("way->x string", "`way->x` of `box_take` is no pointer")]
    {
        let files = project.files();
        edit(&project, HEADER, "result unchecked", wrong);
        let ran = project.civguard(&["layer", "--apply"]);
        assert!(
            ran.status == Some(2) && ran.stderr.contains(HEADER) && ran.stderr.contains(message),
            "{ran:?}"
        );
        project.write(HEADER, &files[HEADER]);
    }
}

#[test]
fn only_what_goes_through_an_intact_layer_is_proved() {
    let project = layered();
    project.write(
        "src/more.c",
        "#include <stdio.h>\n#include \"../lib/box.h\"\nvoid more(void) { puts(box_name(\"\")); }\n",
    );
    let ran = project.civguard(&["check"]);
    assert!(
        ran.status == Some(2) && ran.stderr.contains("at `box_name` bypasses the boundary layer"),
        "{ran:?}"
    );
    generate(&project);
    assert!(entries(&project).is_empty());

    let own = project.read(APP);
    let changes = [
        ("    CIVGUARD_CALLBACK(on_item);\n", "", "on_item"),
        ("static void show(", "#undef box_words\nstatic void show(", "box_words"),
        ("(size_t)length,", "(size_t)length + 1,", "on_item"),
        ("buffer, sizeof buffer)", "buffer, 9)", "box_read"),
    ];
    for (find, replace, entry) in changes {
        edit(&project, APP, find, replace);
        assert_eq!(entries(&project), [entry], "{replace}");
        project.write(APP, &own);
    }
    edit(&project, "src/civguard_box_layer.c", "if (!civguard_take_string", "if (0 && !civguard_take_string");
    assert!(project.civguard(&["check"]).stderr.contains("the layer proves nothing"));
    assert_eq!(entries(&project).len(), 7);
}

/// The callback's first line would do nothing in a call that has no wrapper.
#[test]
fn there_is_no_layer_unless_each_function_gets_a_wrapper() {
    let project = Project::copy_of("tests/e2e/layer/project");
    edit(
        &project,
        APP,
        "struct tally {",
        "void box_run(void);\nvoid run(void) { box_run(); }\nstruct tally {",
    );
    let ran = project.civguard(&["layer"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("declares `box_run` itself"), "{ran:?}");
}

#[test]
fn a_library_in_the_program_may_name_variables_only_if_its_source_hands_one_out() {
    let libraries = [
        ("static char name[8]; static char *now = name; const char *box_name(void) { return now; }", true),
        (
            "static struct { char name[8]; } all; static void *get(void) { return &all; }\nconst char *box_name(void) { return get(); }",
            true,
        ),
        ("static void get(const char **out) { static char name[8]; *out = name; }", true),
        ("static const char name[] = \"a\"; const char *box_name(void) { return name; }", false),
        (
            "#include <string.h>\nstatic char name[8]; const char *box_name(void) { return strdup(name); }",
            false,
        ),
    ];
    for (library, is_static) in libraries {
        let project = Project::copy_of("tests/e2e/layer/project");
        project.write("lib/box.c", library);
        generate(&project);
        assert_eq!(
            contracts(&project).contains("box_name(way): result string or static;"),
            is_static,
            "{library}"
        );
    }
}

#[test]
fn values_that_meet_in_one_expression_are_shown_once() {
    let project = Project::copy_of("tests/e2e/layer/project");
    project.write(
        APP,
        "#include \"../lib/box.h\"\nstatic void show(const char *text) { puts(text); }\n\
         int main(void) { show(box_name(\"\")); show(box_take(\"\")); return 0; }\n",
    );
    let shown = project.civguard(&["check"]).stdout;
    assert_eq!(
        (shown.matches("--> src/app.c").count(), shown.matches("also from: `box_").count()),
        (1, 1),
        "{shown}"
    );
    assert_eq!(entries(&project), ["box_name", "box_take"]);
}

#[test]
fn a_field_that_a_callback_fetches_again_is_compared_with_the_hosts_own_copy() {
    let project = Project::copy_of("tests/e2e/layer/project");
    edit(
        &project,
        "lib/box.h",
        "void box_change(",
        "struct box_job { int *count; };\nvoid box_run(struct box_job *job, void (*step)(struct box_job *));\nvoid box_change(",
    );
    project.write("lib/box.c", "#include \"box.h\"\nvoid box_run(struct box_job *job, void (*step)(struct box_job *)) { step(job); }\n");
    project.write(
        APP,
        "#include \"../lib/box.h\"\nstatic void step(struct box_job *job)\n{\n    int *count = job->count;\n\n    ++*count;\n}\n\
         int main(void)\n{\n    int count = -1;\n    struct box_job job;\n\n    job.count = &count;\n    box_run(&job, step);\n    return count;\n}\n",
    );
    generate(&project);
    assert_eq!(entries(&project), ["step"]);
    project.civguard(&["fix", "--all", "--apply", "--no-verify"]);
    assert!(
        project.read(APP).contains("!is_unchanged(count, CIVGUARD_BEFORE(job->count))"),
        "{}",
        project.read(APP)
    );
    assert!(entries(&project).is_empty());
    assert_eq!(shell(&project, "make && ./app").status, Some(0));
}

#[test]
fn a_null_that_the_layer_admits_gets_one_test_on_each_way() {
    let project = Project::copy_of("tests/e2e/layer/project");
    project.write("lib/box.c", "");
    project.write(
        APP,
        "#include \"../lib/box.h\"\nint main(int count, char **words)\n{\n    const char *name = box_name(*words);\n\n    switch (count) {\n    \
         case 1:\n        puts(name);\n        puts(name);\n        break;\n    case 2:\n        puts(name);\n    }\n    return 0;\n}\n",
    );
    generate(&project);
    project.civguard(&["fix", "--all", "--apply", "--no-verify"]);
    let code = project.read(APP);
    assert_eq!((code.matches("name == NULL").count(), entries(&project).len()), (2, 0), "{code}");
}

/// Each way leads past more code than the prover runs, and is right only with its test for NULL.
#[test]
fn a_checked_pointer_is_followed_along_its_copies() {
    let test = "if (!text) exit(1);";
    let ways = [
        "{ const char *copy; TEST copy = text; WORK show(copy); }",
        "TEST kept = text; WORK show(kept);",
        "kept = text; WORK text = kept; TEST show(text);",
        "{ const char *own = pass(text); WORK text = own; TEST show(text); }",
        "check(text); WORK show(text);",
    ];
    let turn = "for (int at = 0; at < count; at++) for (int to = at; to < count; to++) if (text && to > at + 1) count -= at;";
    for (way, has_test) in ways.iter().flat_map(|it| [(it, true), (it, false)]) {
        let (project, test) = (Project::copy_of("tests/e2e/layer/project"), if has_test { test } else { "" });
        let body = way.replace("TEST", test).replace("WORK", &turn.repeat(60));
        project.write(
            APP,
            format!(
                "#include <stdio.h>\n#include <stdlib.h>\n#include \"../lib/box.h\"\nstatic const char *kept;\n\
                 static void show(const char *text) {{ puts(text); }}\nstatic void check(const char *text) {{ {test} }}\n\
                 static const char *pass(const char *text) {{ return text; }}\n\
                 int main(int count, char **words) {{ const char *text = box_name(\"\"); if (!words) return 1; {body} return 0; }}\n"
            ),
        );
        generate(&project);
        edit(&project, HEADER, " or static", "");
        generate(&project);
        assert!(contracts(&project).contains("result string or null"), "{way}");
        assert_eq!(entries(&project).is_empty(), has_test, "{way}");
    }
}
