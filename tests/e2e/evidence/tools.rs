//! What real Valgrind, gdb, MemorySanitizer and clang's analyser print gives the finding that ASan's report does.

use serde_json::Value;

use crate::support::{Project, clang};

const POLICY: &str =
    "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\nsources = ['lib.c']\n";
const MAIN: &str = "#include <string.h>
char *lib_name(int how);
static size_t width(const char *label, const char *name) {
    return strlen(name);
}
int main(int argc, char **argv) {
    return width(\"x) at y.c:1 #3\", lib_name(argc)) > 9;
}
";
const LIBRARY: &str = "#include <stdlib.h>
char *lib_name(int how) {
    char *name = calloc(4, 1);
    if (how == 2) free(name);
    return how == 1 ? (char *)0x7000 : how == 2 ? name : malloc(4);
}
";

fn built(compiler: &str, flags: &str) -> Project {
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", MAIN), ("lib.c", LIBRARY)]);
    let ran = project.exec("sh", &["-c", &format!("{compiler} -g -w {flags} main.c lib.c -o app")]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    project
}

/// The one finding from a log, which is the same as it is saved on Windows and by a CI system.
#[track_caller]
fn finding(project: &Project, log: &str) -> Value {
    let read = |log: String| {
        project.write("log", &log);
        let ran = project.civguard(&["check", "--only", "fuzzer", "--findings", "log", "--format", "json"]);
        let findings = ran.json()["findings"].as_array().unwrap().clone();
        assert_eq!(findings.len(), 1, "{log}\n{ran:?}");
        findings[0].clone()
    };
    let finding = read(log.into());
    assert_eq!(read(format!("\u{feff}{}", log.replace('\n', "\r\n"))), finding);
    for prefix in ["2026-01-02T03:04:05Z", "#12 0.008", "#0 10.51", "app-1  |"] {
        let prefixed = read(log.lines().map(|line| format!("{prefix} {line}\n")).collect());
        assert_eq!(
            [&prefixed["site"], &prefixed["stack"]],
            [&finding["site"], &finding["stack"]],
            "{prefix}"
        );
    }
    let site = &finding["site"];
    assert_eq!([&site["function"], &site["unit"], &finding["entry"]], ["width", "name", "lib_name"], "{log}");
    finding
}

fn output(project: &Project, command: &str) -> String {
    project.exec("sh", &["-c", &format!("{command} 2>&1")]).stdout
}

#[test]
fn valgrind() {
    let project = built("gcc", "");
    let wild = finding(&project, &output(&project, "valgrind --vgdb=no ./app"));
    assert_eq!((&wild["error"], wild["origins"].as_array().unwrap().len()), (&"InvalidRead".into(), 1));
    finding(&project, &output(&project, "valgrind --vgdb=no --time-stamp=yes --fullpath-after= ./app freed"));
}

#[test]
fn gdb() {
    let project = built("gcc", "");
    let gdb = "gdb -nx -batch -iex 'set debuginfod enabled off'";
    for commands in ["-ex bt", "-ex 'bt full'", "-ex 'thread apply all bt' -ex bt"] {
        let log = output(&project, &format!("{gdb} -ex run {commands} ./app"));
        assert_eq!(finding(&project, &log)["error"], "SIGSEGV");
    }
    let log = output(&project, &format!("{gdb} -ex run -ex bt ./app"));
    let bare = &log[log.find("#0 ").unwrap()..];
    assert_eq!(finding(&project, bare)["error"], Value::Null);

    project.write("log", bare.replace(") at main.c", ")\n    at main.c").replace(", name=", ",\n    name="));
    let ran = project.civguard(&["check", "--only", "fuzzer", "--findings", "log", "--format", "json"]);
    assert_eq!(ran.json()["findings"][0]["stack"], finding(&project, bare)["stack"]);
}

#[test]
fn memory_sanitizer() {
    let project = built(&clang(), "-fsanitize=memory -fsanitize-memory-track-origins");
    let log = output(&project, "./app never written");
    assert_eq!(finding(&project, &log)["error"], "use-of-uninitialized-value");
}

#[test]
fn another_analysers_sarif() {
    let source = "int *lib_get(void);\nint hostile(void) {\n    int *p = lib_get();\n    return p ? 0 : *p;\n}\n\
        int own(void) {\n    int *q = 0;\n    return *q;\n}\n";
    let project = Project::new(&[("civguard.toml", POLICY), ("my app.c", source)]);
    project.exec(&clang(), &["--analyze", "--analyzer-output", "sarif", "-o", "lint.sarif", "my app.c"]);
    let check = |path| project.civguard(&["check", "--findings", path, "--format", "json"]);
    let findings = check("lint.sarif").json()["findings"].as_array().unwrap().clone();
    let told: Vec<_> =
        findings.iter().map(|it| [&it["status"], &it["evidence"], &it["origins"][0]]).collect();
    assert_eq!(told, [["open", "static", "lint.sarif#1"], ["dismissed", "static", "lint.sarif#2"]]);
    assert_eq!(findings[0]["site"]["unit"], "p");

    project.write("cut.sarif", &project.read("lint.sarif")[..600]);
    assert!(check("cut.sarif").stderr.contains("cut.sarif"));
}
