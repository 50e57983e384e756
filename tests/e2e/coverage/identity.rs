//! A baseline hides no new use, and an ID does not pass from one call to another.

use super::{project, text};
use crate::support::Project;

const HEAD: &str = "#include <string.h>\nint lib_int(void);\nstatic int t[16];\nstatic char out[16];\n";
const OLD: &str = "int n = lib_int(); return t[n];";

fn source(body: &str) -> String {
    format!("{HEAD}int f(const char *src) {{ {body} }}\n")
}

fn against_baseline(project: &Project, more: &[&str]) -> Option<i32> {
    project.civguard(&[&["check", "--baseline", "known.json"], more].concat()).status
}

fn ids(project: &Project) -> Vec<String> {
    project.findings().iter().map(|it| text(it, "id").into()).collect()
}

#[test]
fn a_baseline_fails_each_new_use_and_no_old_one() {
    let project = project(&[("a.c", &source(OLD))]);
    assert_eq!(against_baseline(&project, &["--update-baseline"]), Some(0));
    for (body, status) in [
        ("int n = lib_int(); memcpy(out, src, n); return t[n];", 1),
        ("int n = lib_int(); if (*src) return t[n]; return t[n];", 1),
        ("int n = lib_int(); t[n] = 1; return 0;", 1),
        ("int n = lib_int(); return out[n];", 1),
        ("int n = lib_int(); if (*src) n = lib_int(); return t[n];", 1),
        ("memcpy(out, src, lib_int()); int n = lib_int(); if (n < 0 || n >= 16) return -1; return t[n];", 1),
        ("int kind = lib_int();\n\n return 2 * t[kind];", 0),
        ("if (lib_int() == 1) return 0; int n = lib_int(); return t[n];", 0),
    ] {
        project.write("a.c", source(body));
        assert_eq!(against_baseline(&project, &[]), Some(status), "{body}");
    }
}

#[test]
fn a_baseline_fails_a_new_access_that_the_finding_does_not_list() {
    let pointer =
        |rest: &str| format!("int *lib_ints(void); int *p = lib_ints(); int a = *p; {rest} return a;");
    let field = |rest: &str| format!("static struct {{ int a; }} u[4]; return u[lib_int()].a {rest};");
    let many = |rest: &str| format!("int n = lib_int(), a = 0; {} {rest} return a;", "a += t[n];".repeat(80));
    for (old, new, status) in [
        (pointer(""), pointer("p[9] = 1;"), 1),
        (pointer("a += p[1];"), pointer("p[1] = a;"), 1),
        (pointer("a += p[1];"), pointer("if (p == 0) return 0;"), 0),
        (field(""), field("= 1"), 1),
        (many(""), many("t[n] = 1;"), 1),
    ] {
        let project = project(&[("a.c", &source(&old))]);
        assert_eq!(against_baseline(&project, &["--update-baseline"]), Some(0), "{old}");
        project.write("a.c", source(&new));
        assert_eq!(against_baseline(&project, &[]), Some(status), "{new}");
    }
}

#[test]
fn an_id_stays_with_its_call_or_lapses() {
    let (write, read, more) = ("memcpy(out, src, lib_int());", "t[0] = t[lib_int()];", "out[lib_int()] = 0;");
    let project = project(&[]);
    let ids_of = |calls: &[&str]| {
        project.write("a.c", source(&calls.concat()));
        ids(&project)
    };
    let (one, two, three) = (ids_of(&[read]), ids_of(&[write, read]), ids_of(&[more, write, read]));
    let mut all = [&one[..], &two, &three].concat();
    all.sort();
    all.dedup();
    assert_eq!(all.len(), 6);
    let guarded = "int n = lib_int(); if (n < 0 || n > 16) return -1; memcpy(out, src, n);";
    assert_eq!(ids_of(&[guarded, read]), two[1..]);

    // Namesakes in two files.
    project.write("b.c", source(OLD));
    project.write("a.c", "");
    let alone = ids(&project);
    project.write("a.c", source(OLD));
    let both = ids(&project);
    assert!(both.len() == 2 && !both.contains(&alone[0]), "{both:?}");
    project.write("a.c", source("return lib_int() == 1;"));
    assert_eq!(ids(&project), both[1..]);
}

/// The fixture's baseline and suppression were written by the release that has version 1 of baselines.
#[test]
fn a_baseline_and_suppressions_of_version_1_still_hold() {
    let project = Project::copy_of("tests/fixtures/baseline-1");
    let ran = project.civguard(&["check", "--baseline", "known.json"]);
    assert!(ran.status == Some(0) && ran.stdout.contains("5 in the baseline, 1 suppressed"), "{ran:?}");
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{ran:?}");
    assert!(ran.stderr.contains("--update-baseline"));

    let known: serde_json::Value = serde_json::from_str(&project.read("known.json")).unwrap();
    for (id, description) in known["findings"].as_object().unwrap() {
        let (file, _) = description.as_str().unwrap().split_once(':').unwrap();
        let ran = project.civguard(&["explain", "--id", id]);
        assert!(ran.status == Some(1) && ran.stdout.contains(file), "{ran:?}");
        assert_eq!(
            ids(&project).contains(id),
            description.as_str().unwrap().ends_with("in single"),
            "{description}"
        );
    }

    let old = project.read("app.c");
    project.write(
        "app.c",
        old.replace(
            "    int n = lib_int();\n    return",
            "    t[lib_int()] = 0;\n    int n = lib_int() & 15;\n    return",
        ),
    );
    assert_eq!(against_baseline(&project, &[]), Some(1));
    project.write("app.c", old);
    assert_eq!(against_baseline(&project, &["--update-baseline"]), Some(0));
    assert_eq!(project.civguard(&["check", "--baseline", "known.json"]).stderr, "");
}
