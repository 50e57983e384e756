//! What is kept in the project: no output, and no verdict that has lost its ground.

use serde_json::json;

use super::{APP, Fuzzed, verdict};
use crate::support::Project;

const FETCH: &str = "    int n = pix_index();\n";
const GUARD: &str = "    if (!is_in_domain(n, 0, 15))\n        return -1;\n";
const BEFORE: &str = ".civguard/before.json";

fn program() -> String {
    format!(
        "static int table[16];\nint main(void)\n{{\n{FETCH}    return printf(\"%d\\n\", table[n]) < 0;\n}}\n"
    )
}

fn assert_holds_no_secret(fuzzed: &Fuzzed) {
    for (file, text) in fuzzed.project.files().iter().filter(|(file, _)| file.starts_with(".civguard/")) {
        assert!(!String::from_utf8_lossy(text).contains("hunter"), "{file} holds output");
    }
}

#[test]
fn nothing_that_the_commands_print_or_write_goes_into_the_project() {
    let work = "echo hunter$(./app); echo hunter >&2; echo hunter >hunter.txt\n";
    let makefile = "app: src/app.c\n\techo 'x.c:1: warning: hunter'\n\t$(CC) -o app src/app.c lib/pix.c\n";
    let fuzzed = Fuzzed::small(&program(), &[("work.sh", work), ("Makefile", makefile)]);
    assert_holds_no_secret(&fuzzed);
    // This bound refuses the honest value, so a report tells of the workload.
    fuzzed.run(&["fix", "--id", fuzzed.id("pix_index"), "--min", "0", "--max", "1", "--apply"]);
    fuzzed.run(&["fix", "--all", "--no-layer", "--time", "0", "--apply"]);
    assert_holds_no_secret(&fuzzed);
}

#[test]
fn a_record_of_version_1_loses_its_output_and_still_serves() {
    let fuzzed = Fuzzed::small(&program(), &[("work.sh", "./app && echo hunter\n")]);
    let stream =
        |start: &str| json!({"mask": "clock", "digest": civguard::runner::digest([start]), "start": start});
    let old = json!({
        "version": 1,
        "facts": {
            "workloads": [{"command": "sh work.sh", "ending": "exits with 0", "stdout": stream("0\nhunter\n"), "stderr": stream("")}],
            "warnings": {"app.c": {"unused variable ‘hunter’ [-Wunused-variable]": 1}},
            "sanitizer_settings": {},
            "unchecked_values": {"src/app.c": {"pix_index": 1}},
            "finding_ids": [],
        },
        "tests": {"have_passed": false, "failures": ["FAIL: hunter"]},
        "plans": {},
    });
    fuzzed.project.write(BEFORE, old.to_string());
    fuzzed.edit(FETCH, &format!("    int hunter;\n{FETCH}{GUARD}"));
    assert_eq!(verdict(&fuzzed.verify("pix_index")), "closed");
    assert_holds_no_secret(&fuzzed);
    fuzzed.edit("%d", "%d!");
    assert_eq!(verdict(&fuzzed.verify("pix_index")), "rejected workload");
}

/// Static analysis leaves the file out, so that only the verdict's own record can tell.
#[test]
fn a_verdict_lapses_with_all_that_its_proof_used() {
    let code = "#include \"sizes.h\"\nextern int shared[], most;\nstatic cell table[SLOTS + SPARE];\nstatic int bump(int *passed)\n{\n    \
                int n = pix_index();\n    if (n > limit())\n        return -1;\n    return table[n] + passed[n] + shared[n];\n}\n\
                static int unrelated(void) { return 0; }\nint main(void)\n{\n    int own[16] = {0};\n    int got = bump(own);\n    if (got < 0)\n        return 3;\n    return got + unrelated();\n}\n";
    let fuzzed = Fuzzed::small(
        code,
        &[
            ("src/sizes.h", "#define NONE 0\n#define SPARE NONE\ntypedef int cell;\nint limit(void);\n"),
            (
                "src/other.c",
                "int shared[16], most;\nvoid set_up(void) { most = 15; }\nint limit(void) { return 15; }\n",
            ),
            (
                "Makefile",
                "include flags.mk\napp: src/app.c src/other.c lib/pix.c\n\t$(CC) -DSLOTS=16 $(MORE) -o $@ $^\n",
            ),
            ("flags.mk", "MORE =\n"),
        ],
    );
    fuzzed
        .project
        .write("civguard.toml", fuzzed.project.read("civguard.toml") + "[static]\nexclude = [\"src/\"]\n");
    fuzzed.edit("n > limit()", "n < 0 || n > limit() || (most && n > most)");
    assert_eq!(verdict(&fuzzed.verify("pix_index")), "closed");
    for (file, old, new, status) in [
        (APP, "{ return 0; }", "{ return 1 - 1; }", "closed"),
        (APP, "SLOTS + SPARE", "4", "left open"),
        (APP, "own[16]", "own[4]", "left open"),
        (APP, "return 3", "return 0", "left open"),
        ("src/sizes.h", "NONE 0", "NONE -8", "left open"),
        ("src/sizes.h", "int cell", "char cell", "left open"),
        ("src/other.c", "return 15", "return 99", "left open"),
        ("src/other.c", "[16]", "[4]", "left open"),
        ("src/other.c", "most = 15", "most = 99", "left open"),
        ("flags.mk", "=", "= -USLOTS", "left open"),
        ("Makefile", "=16", "=4", "left open"),
        ("civguard.toml", "\"make\"", "\"make CC='cc -USLOTS'\"", "left open"),
    ] {
        let text = fuzzed.project.read(file);
        fuzzed.project.write(file, text.replacen(old, new, 1));
        assert_eq!(fuzzed.statuses("pix_index") == ["closed"], status == "closed", "{old} became {new}");
        fuzzed.project.write(file, text);
    }
}

#[test]
fn a_second_fix_in_a_function_renews_the_verdict_on_the_first() {
    let code = "static int table[16];\nint main(void)\n{\n    int n = pix_index();\n    const char *name = pix_title();\n    \
                return printf(\"%d %s\\n\", table[n], name) < 0;\n}\n";
    let fuzzed = Fuzzed::small(code, &[]);
    for entry in ["pix_index", "pix_title"] {
        fuzzed.run(&["fix", "--id", fuzzed.id(entry), "--apply"]);
        assert_eq!(fuzzed.statuses("pix_index"), ["closed"]);
    }
    assert!(fuzzed.project.read(APP).contains("is_string_mapped(name"));
}

#[test]
fn a_finding_whose_plan_another_guard_stops_is_attacked_anew() {
    let fuzzed = Fuzzed {
        project: Project::copy_of("examples/thumbnail"),
        home: Project::new(&[]),
        findings: Vec::new(),
    };
    let fuzzed = Fuzzed { findings: fuzzed.project.findings(), ..fuzzed };
    fuzzed.run(&["fix", "--id", fuzzed.id("pix_title"), "--apply"]);
    let fixed = fuzzed.run(&["fix", "--id", fuzzed.id("pix_title_length"), "--format", "json"]).json();
    assert_eq!(verdict(&fixed["results"][0]), "closed", "{fixed:#}");
}
