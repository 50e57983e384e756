//! Static findings, their union with crashes, and the baseline.

use serde_json::Value;

use super::cases::{Case, check};
use crate::support::Project;

/// The cases have to be real C, so gcc reads them too.
fn found(case: &Case) -> Vec<Value> {
    let project = case.before();
    case.assert_compiles(&project);
    project.findings()
}

#[test]
fn values_are_followed() {
    check("static/flows.c", found);
}

#[test]
fn harmless_and_checked_values_give_nothing() {
    check("static/quiet.c", found);
}

#[test]
fn what_is_missing_is_named() {
    check("static/gaps.c", found);
}

#[test]
fn numbers_have_their_real_widths() {
    check("static/widths.c", found);
}

#[test]
fn proofs_draw_on_what_is_around_a_use() {
    check("static/context.c", found);
}

#[test]
fn buffers_have_their_real_capacity() {
    check("static/capacity.c", found);
}

#[test]
fn calls_need_what_their_contracts_say() {
    check("static/library.c", found);
}

#[test]
fn checks_are_read_as_maintainers_write_them() {
    check("static/idioms.c", found);
}

#[test]
fn a_check_has_to_fit_the_use() {
    check("static/oracles.c", found);
}

const POLICY: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
const OLD: &str = "int lib_kind(void);\nint old(int *weights) { return weights[lib_kind()]; }\n";

#[test]
fn a_baseline_fails_only_what_is_new() {
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", OLD)]);
    let check = |more: &[&str]| project.civguard(&[&["check", "--baseline", "known.json"], more].concat());
    let missing = check(&[]);
    assert_eq!(missing.status, Some(2));
    assert!(missing.stderr.contains("--update-baseline"), "{missing:?}");
    assert_eq!(check(&["--update-baseline"]).status, Some(0));

    project.write("main.c", format!("\n\n// Moved.\n{}", OLD.replace("weights", "table")));
    assert_eq!(check(&[]).status, Some(0));

    project.write("main.c", format!("{OLD}int new(int *sizes) {{ return sizes[lib_kind()]; }}\n"));
    let ran = check(&[]);
    assert_eq!(ran.status, Some(1));
    assert!(ran.stdout.contains("sizes[") && !ran.stdout.contains("weights["), "{}", ran.stdout);
    let listed = check(&["--format", "json"]).json();
    let known: Vec<_> = listed["findings"].as_array().unwrap().iter().map(|it| &it["in_baseline"]).collect();
    assert_eq!(known, [true, false]);
}

#[test]
fn a_crash_absorbs_the_static_finding_that_it_confirms() {
    let project = Project::copy_of("tests/e2e/lsp/fixture");
    let only = |evidence| {
        let ran = project.civguard(&["check", "--only", evidence, "--format", "json"]);
        ran.json()["findings"].as_array().unwrap().clone()
    };
    let (crashes, statics, both) = (only("fuzzer"), only("static"), project.findings());
    assert_eq!([crashes.len(), statics.len(), both.len()], [1; 3]);
    assert_eq!(both[0]["id"], crashes[0]["id"]);
    assert_eq!(both[0]["confirms"][0], statics[0]["id"]);
    let explained = project.civguard(&["explain", "--id", statics[0]["id"].as_str().unwrap()]);
    assert!(explained.stdout.contains(crashes[0]["id"].as_str().unwrap()), "{explained:?}");
}

#[test]
fn leaks_are_fixed_by_clearing_the_object() {
    let source = "#include <stdlib.h>\n\nstruct packet { char kind; long size; };\n\
        void lib_send(const struct packet *packet);\n\n\
        void local(void)\n{\n    struct packet packet;\n    int kind = 1;\n\n    packet.kind = kind;\n    lib_send(&packet);\n}\n\n\
        void fresh(void)\n{\n    struct packet *packet = malloc(sizeof *packet);\n\n    packet->size = 2;\n    lib_send(packet);\n}\n";
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", source)]);
    assert_eq!(project.findings().len(), 2);
    project.civguard(&["fix", "--all", "--apply", "--no-verify"]);
    let expected = source
        .replace("<stdlib.h>\n", "<stdlib.h>\n#include <string.h>\n")
        .replace("kind = 1;\n", "kind = 1;\n    memset(&packet, 0, sizeof packet);\n")
        .replace("malloc(", "calloc(1, ");
    assert_eq!(project.read("main.c"), expected);
    assert_eq!(
        project.exec("gcc", &["-std=c89", "-pedantic", "-Werror", "-fsyntax-only", "main.c"]).status,
        Some(0)
    );
    assert!(project.findings().is_empty());
}
