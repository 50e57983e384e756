//! Static findings, their union with crashes, and the baseline.

use serde_json::Value;

use super::cases::{Case, check};
use crate::support::Project;

/// The cases have to be real C, so gcc reads them too.
fn all_found(case: &Case) -> Vec<Value> {
    let project = case.before();
    case.assert_compiles(&project);
    project.findings()
}

/// What can crash. `ownership.c` has the cases for pointers that are only known to be mapped.
fn found(case: &Case) -> Vec<Value> {
    all_found(case).into_iter().filter(|it| it["gap"] != "only-mapped").collect()
}

#[test]
fn mapped_is_not_owned() {
    check("static/ownership.c", all_found);
}

#[test]
fn a_wasm2c_module_passes_offsets() {
    check("static/wasm2c.c", all_found);
}

#[test]
fn the_policy_says_what_is_true_of_a_boundary() {
    check("static/boundaries.c", all_found);
}

#[test]
fn a_platform_tells_open_uses_from_unproved_ones() {
    check("static/platforms.c", all_found);
}

#[test]
fn a_value_stays_hostile_in_copies_rings_and_other_entries() {
    check("static/carried.c", all_found);
}

#[test]
fn values_are_followed() {
    check("static/flows.c", found);
}

#[test]
fn values_are_followed_by_indirect_routes() {
    check("static/indirect.c", found);
}

/// The sites and the confidence of the findings in `source`, which can use `lib_int` and `table`.
fn sites(source: &str) -> Vec<String> {
    let source = format!("int lib_int(void);\nint table[16];\n{source}");
    let findings = Project::new(&[("civguard.toml", POLICY), ("main.c", &source)]).findings();
    let site = |it: &Value| format!("{} {}", it["site"]["function"], it["confidence"]).replace('"', "");
    findings.iter().map(site).collect()
}

#[test]
fn a_search_limit_never_ends_in_silence() {
    let callers = |count, last: &str| {
        let harmless =
            String::from_iter((0..count).map(|it| format!("int f{it}(void) {{ return get() == 1; }}\n")));
        sites(&format!("static int get(void) {{ return lib_int(); }}\n{harmless}{last}"))
    };
    let last = "int last(void) { return table[get()]; }\n";
    assert_eq!(callers(60, last), ["last medium"]);
    assert!(callers(60, "").is_empty());
    assert_eq!(callers(1100, last), ["get low"]);

    let readers =
        String::from_iter((0..20).map(|it| format!("int f{it}(struct s *s) {{ return s->n == 1; }}\n")));
    let (first, last) =
        ("void load(struct s *s) { s->n = lib_int(); }", "int last(struct s *s) { return table[s->n]; }");
    assert_eq!(sites(&format!("struct s {{ int n; }};\n{first}\n{readers}{last}\n")), ["last medium"]);

    let structs = String::from_iter((0..14).map(|it| format!("struct s{} {{ struct s{it} m; }};\n", it + 1)));
    let deep = format!("s{}.n", ".m".repeat(14));
    let last = format!("int last(void) {{ struct s14 s; {deep} = lib_int(); return table[{deep}]; }}");
    assert_eq!(sites(&format!("struct s0 {{ int n; }};\n{structs}{last}\n")), ["last medium"]);

    let macros = String::from_iter((0..6).map(|it| format!("#define M{} M{it}\n", it + 1)));
    let (first, last) = ("void load(void) { n = lib_int(); }", "int last(void) { return table[M6]; }");
    assert_eq!(sites(&format!("int n;\n#define M0 n\n{macros}{first}\n{last}\n")), ["last medium"]);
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

#[test]
fn a_guard_counts_where_the_function_is_too_long_to_run() {
    let loops = String::from_iter((0..9).map(|it| format!("for (int i{it} = 0; i{it} < n; i{it}++) ")));
    for (guard, count) in
        [("if (n < 0 || n > 7) return 0;", 0), ("if (n < 0 || n > 8) return 0;", 1), ("", 1)]
    {
        let code = format!(
            "int lib_kind(void);\nstatic int weights[8];\nint sum(void) {{\n    int n = lib_kind(), all = 0;\n    \
             {loops}n += all++;\n    {guard}\n    return weights[n];\n}}\n"
        );
        let project = Project::new(&[("civguard.toml", POLICY), ("a.c", &code)]);
        assert_eq!(project.findings().len(), count, "{code}");
    }
}

#[test]
fn an_oracle_counts_far_before_its_use_unless_its_value_changes() {
    let loops = String::from_iter((0..9).map(|it| format!("for (int i{it} = 0; i{it} < n; i{it}++) ")));
    let header = std::fs::read_to_string(crate::support::repository("snippets/civguard.h")).unwrap();
    let (stop, flag) = ("civguard_fail(\"row\");", "is_bad = 1;");
    for (refusal, between, count) in
        [(stop, "", 0), (stop, "row++;", 1), (stop, "skip(&row);", 1), (flag, "is_bad = 0;", 1)]
    {
        let code = format!(
            "#include \"civguard.h\"\nint *lib_row(void);\nstatic int is_bad;\n\
             static void skip(int **row) {{ ++*row; }}\nint sum(int n) {{\n    int *row = lib_row(), all = 0;\n    \
             {loops}n += all++ + (row != 0);\n    if (!is_pointer_mapped(row, sizeof *row)) {refusal}\n    \
             {loops}n += all++;\n    {between}\n    n++; n++; n++; n++;\n    return is_bad ? 0 : *row;\n}}\n"
        );
        let project = Project::new(&[("civguard.toml", POLICY), ("civguard.h", &header), ("a.c", &code)]);
        assert_eq!(project.crashing_static_findings().len(), count, "{code}");
    }
}
