//! What `--print-prompt` tells a model, and its budget.

use super::{User, assert_says};
use crate::support::Project;

fn prompt(user: &User) -> String {
    let ran = user.fix(&["--print-prompt"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    ran.stdout
}

#[test]
fn the_prompt_tells_of_the_compartments_the_evidence_and_the_code() {
    let user = User::new("pixels");
    let prompt = prompt(&user);
    for words in [
        "Compartment `libpix`, trust model `sandbox`",
        "Goals to protect: confidentiality, integrity, availability",
        "`libpix` attacks `host`",
        "Class: `structured`",
        "`image->pixels` in `draw_preview`, src/preview.c:19",
        "Boundary, where it arrives",
        "ERROR: SEGV READ",
        "#0 draw_preview src/preview.c:19 [CONSUME]",
        "12|        return -1;",
        "unsigned char *pixels;",
        "is_pointer_mapped(p, size)",
    ] {
        assert_says(&prompt, words);
    }
    assert!(!prompt.contains(user.project.root().to_str().unwrap()), "{prompt}");
}

#[test]
fn a_function_of_a_thousand_lines_keeps_to_the_budget_and_to_what_matters() {
    let project = Project::copy_of("tests/e2e/lsp/fixture");
    let filler =
        |name: &str| String::from_iter((0..500).map(|n| format!("    {name} += {n} * {name} + 1;\n")));
    let body = format!(
        "    int sum = 0, rest = 1;\n    if (sum > rest)\n        goto fail;\n{}    sum += p->width;\n{}    \
         return sum;\nfail:\n    return -22;",
        filler("sum"),
        filler("rest")
    );
    project.write("src/app.c", project.read("src/app.c").replace("    return p->width;", &body));
    let log = project.read("crashes/width.log").replace("app.c:5:15", "app.c:508:15");
    project.write("crashes/width.log", log.replace("app.c:11:", "app.c:1017:"));
    let user = User::of(project, "width");
    for budget in [8000, 2000] {
        user.configure(&format!("prompt_tokens = {budget}"));
        let prompt = prompt(&user);
        assert!(prompt.len() <= 3 * budget, "{} bytes", prompt.len());
        for words in ["3|static int width_of(", "508|    sum += p->width;", "|fail:", "return -22;"] {
            assert_says(&prompt, words);
        }
    }
    user.configure("prompt_tokens = 200");
    let ran = user.fix(&["--print-prompt"]);
    assert_eq!((ran.status, &*ran.stdout), (Some(2), ""));
    assert_says(ran.stderr, "Raise `prompt_tokens`");
}

#[test]
fn a_return_type_on_its_own_line_is_shown_and_a_field_is_to_be_fetched_once() {
    let user = User::new("pixels");
    let text = user.project.read("src/preview.c").replace("\nint draw_preview", "int\ndraw_preview");
    user.project.write("src/preview.c", text);
    let prompt = prompt(&user);
    assert_says(&prompt, "```\n6|int\n7|draw_preview(");
    assert_says(&prompt, "`is_pointer_mapped(copy + (y * image->width + x), sizeof *copy)`");
    assert_says(&prompt, "a new local that `image->pixels` is fetched into once");
}

#[test]
fn a_finding_without_a_crash_has_a_prompt_and_takes_a_reply() {
    let mut user = User::of(Project::copy_of("tests/e2e/lsp/fixture"), "width");
    user.project.write("civguard.toml", user.project.read("civguard.toml").replace("[\"crashes\"]", "[]"));
    user.id = user.project.findings()[0]["id"].as_str().unwrap().into();
    assert_says(prompt(&user), "there is no crash report");
    let guarded = "if (!is_pointer_mapped(p, sizeof *p)) civguard_fail(\"bad\");\nreturn p->width;";
    let result = user.paste(super::reply(&[("src/app.c", "return p->width;", guarded)]), &[]);
    assert_eq!(result["verdict"], "unverified", "{result:#}");
}

#[test]
fn the_source_cannot_close_its_own_block() {
    let user = User::new("warning");
    let text = user.project.read(super::MAIN).replace("(message) > 0)", "(message) > 0) /* ``` */");
    user.project.write(super::MAIN, text);
    assert_says(prompt(&user), "````\n14|static void on_warning");
}
