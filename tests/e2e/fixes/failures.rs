//! What a guard does when its check fails: a path of the function's where that is shown to be safe, and else a stop.

use crate::support::{Project, repository};

const POLICY: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
const HEAD: &str = "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n\
    int lib_int(void);\nvoid lib_each(int (*)(void));\nint table[16], off, busy;\npthread_mutex_t lock;\n\
    void mask(void), unmask(void), bail(const char *);\nint work(void *);\nstruct job { char *buffer; } job;\n";
const OTHER: &str =
    "#include <stdio.h>\n#include <stdlib.h>\nvoid bail(const char *why) { fputs(why, stderr); exit(3); }\n";
/// Stands for the use of the hostile number, and for the branch that a guard could copy.
const USE: (&str, &str) = ("USE;", "n = lib_int();\ntable[n]++;");
const BRANCH: (&str, &str) = ("OFF;", "if (off) return -1;");
const CHECKED: &str = "int main(void) { return f() < 0; }";
const STOP: &str = "civguard_fail(\"invalid n from lib\");";

/// The statements of the guard that `fix` writes into `int f(void) { body }`, on one line.
fn failure_path(body: &str, rest: &str) -> String {
    let body =
        body.replace(USE.0, USE.1).replace(BRANCH.0, BRANCH.1).replace("; ", ";\n").replace("} ", "}\n");
    let code = format!("{HEAD}int f(void)\n{{\nint n;\n{body}\n}}\n{rest}\n");
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", &code), ("other.c", OTHER)]);
    let ran = project.civguard(&["fix", "--all", "--at", "site", "--apply"]);
    let patched = project.read("main.c");
    let compiled =
        project.exec("gcc", &["-fsyntax-only", "-Wall", "-Wno-misleading-indentation", "-Werror", "main.c"]);
    assert_eq!(compiled.status, Some(0), "{compiled:?}\n{patched}");
    let guard = patched.split_once("- 1))").and_then(|(_, rest)| rest.split_once("table[n]++"));
    let words = guard.unwrap_or_else(|| panic!("{ran:?}\n{patched}")).0.split_whitespace();
    Vec::from_iter(words.filter(|it| !matches!(*it, "{" | "}"))).join(" ")
}

fn assert_paths(cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().filter_map(|(body, rest, expected)| {
        Some(failure_path(body, rest))
            .filter(|it| it != expected)
            .map(|it| format!("{body} {rest}\n  gives {it}"))
    });
    assert_eq!(Vec::from_iter(wrong).join("\n"), "");
}

#[test]
fn a_path_is_borrowed_where_the_same_is_held() {
    let cleanup = "int rc = 0; char *p = malloc(8); if (!p) { rc = -1; goto out; } USE; work(p); out: free(p); return rc;";
    assert_paths(&[
        ("OFF; USE; return 0;", CHECKED, "return -1;"),
        ("USE; OFF; return 0;", CHECKED, "return -1;"),
        ("OFF; puts(\"on\"); if (busy) { USE; } return 0;", CHECKED, "return -1;"),
        (cleanup, CHECKED, "rc = -1; goto out;"),
        ("int rc = -1; if (off) goto out; USE; rc = 0; out: return rc;", CHECKED, "goto out;"),
        (
            "mask(); if (off) { unmask(); return -1; } USE; unmask(); return 0;",
            CHECKED,
            "unmask(); return -1;",
        ),
        (
            "if (off) { fprintf(stderr, \"off: %d\\n\", off); return -1; } USE; return 0;",
            CHECKED,
            "fprintf(stderr, \"invalid n from lib\\n\"); return -1;",
        ),
        ("if (off) bail(\"off\"); USE; return 0;", "", "bail(\"invalid n from lib\");"),
    ]);
}

#[test]
fn the_program_stops_where_more_or_less_may_be_held() {
    let bodies = [
        "OFF; pthread_mutex_lock(&lock); USE; pthread_mutex_unlock(&lock); return 0;",
        "mask(); USE; unmask(); OFF; return 0;",
        "OFF; busy = 1; USE; busy = 0; return 0;",
        "OFF; __asm__ volatile(\"cli\"); USE; __asm__ volatile(\"sti\"); return 0;",
        "if (pthread_mutex_trylock(&lock)) return -1; USE; pthread_mutex_unlock(&lock); return 0;",
        "char *p = malloc(8); if (!p) return -1; USE; free(p); return 0;",
        "int fd = dup(0), ok = fd >= 0; if (!ok) return -1; USE; close(fd); return 0;",
        "FILE *in = fopen(\"a\", \"r\"); USE; if (fclose(in)) return -1; return 0;",
        "char *p = malloc(8), *q = realloc(p, 99); if (!q) { free(p); return -1; } USE; free(q); return 0;",
        "char *p = malloc(8); job.buffer = p; USE; job.buffer = 0; if (off) { free(p); return -1; } return work(p);",
        "int pid = fork(); OFF; if (pid == 0) { USE; _exit(0); } return 0;",
        "if (!job.buffer) return -1; USE; free(job.buffer); return 0;",
        "int rc = 0; USE; char v[off]; if (off) { rc = -1; goto out; } work(v); out: return rc;",
        "int got = 0; if (!pthread_mutex_trylock(&lock)) got = 1; if (!got) return -1; USE; pthread_mutex_unlock(&lock); return 0;",
        "retry: OFF; if (!busy) { mask(); busy = 1; goto retry; } USE; unmask(); return 0;",
        "if (busy++) return -1; USE; busy--; return 0;",
        "int own = 0; char *p = 0; if (off) goto out; p = malloc(8); USE; free(p); return 0; out: if (own) free(p); return -1;",
        "char key[8]; OFF; strcpy(key, \"k\"); USE; explicit_bzero(key, 8); return 0;",
        "int rc = -1; if (off) return rc; { int rc = 0; USE; return rc; }",
        "if (off) { printf(\"{}\"); return -1; } USE; return 0;",
        "if (off) { work(\"roll back\"); return -1; } USE; return 0;",
        "OFF; while (busy) { USE; mask(); } unmask(); return 0;",
        "if (busy) { mask(); goto in; } OFF; in: USE; unmask(); return 0;",
    ];
    assert_paths(&bodies.map(|it| (it, CHECKED, STOP)));
}

#[test]
fn a_result_is_borrowed_only_if_every_caller_takes_it_for_a_failure() {
    let (body, back) = ("OFF; USE; return 0;", "return -1;");
    assert_paths(&[
        (body, "int main(void) { int rc = f(); if (rc == -1) exit(2); return 0; }", back),
        (body, "int g(void) { return f() ? -2 : 0; } int main(void) { return g() != 0; }", back),
        (body, "int main(void) { for (;;) if (f() < 0) fputs(\"failed\", stderr); }", back),
        (body, "int main(void) { int rc = 1; if (f()) goto out; rc = 0; out: return rc; }", back),
        (body, "", STOP),
        (
            body,
            "int main(void) { if (f() < 0) fputs(\"warning\", stderr); return puts(\"welcome\") < 0; }",
            STOP,
        ),
        (body, "int main(void) { while (f() < 0) fputs(\"again\", stderr); return 0; }", STOP),
        (
            "if (off) return 256; USE; return 0;",
            "int main(void) { unsigned char rc = f(); return rc != 0; }",
            STOP,
        ),
        (body, "int main(void) { f(); return 0; }", STOP),
        (body, "int main(void) { return !f(); }", STOP),
        (body, "int main(void) { if (f() < 0) exit(0); return 1; }", STOP),
        (body, "int main(void) { unsigned rc = f(); return rc == 1; }", STOP),
        (body, "int main(void) { for (;;) { if (f() < 0) continue; if (busy) return 1; } }", STOP),
        (body, "void g(void) { f(); } int main(void) { return f() < 0; }", STOP),
        (body, "int main(void) { lib_each(f); return f() < 0; }", STOP),
        (
            "if (off) return 0; USE; return 1;",
            "int main(void) { if (!f()) return puts(\"welcome\") < 0; return 1; }",
            STOP,
        ),
        ("if (off) { puts(\"usage\"); exit(0); } USE; return 0;", CHECKED, STOP),
    ]);
}

const PROGRAM: &str = "int lib_int(void);\nint table[16];\n\nint main(void)\n{\n    int n = lib_int();\n\n    return table[n];\n}\n";

fn run_hostile(project: &Project, flags: &str) -> (Option<i32>, String) {
    let script = format!(
        "echo 'int lib_int(void) {{ return 16; }}' | gcc -Wall -Werror {flags} main.c -xc - && ./a.out"
    );
    let ran = project.exec("sh", &["-c", &script]);
    (ran.status, ran.stderr)
}

#[test]
fn the_stop_says_why_and_a_project_can_replace_it() {
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", PROGRAM)]);
    project.civguard(&["fix", "--all", "--apply"]);
    assert_eq!(run_hostile(&project, ""), (Some(70), "invalid n from lib\n".into()));
    let own = "'-DCIVGUARD_ON_FAILURE(message)=fprintf(stderr, \"<%s>\", message)'";
    assert_eq!(run_hostile(&project, own), (Some(70), "<invalid n from lib>".into()));
}

#[test]
fn a_header_from_before_the_stop_gains_it_and_keeps_the_projects_changes() {
    let old = std::fs::read_to_string(repository("tests/fixtures/stored-1/ring/civguard.h")).unwrap();
    let header = format!("/* Ours. */\n{old}");
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", PROGRAM), ("civguard.h", &header)]);
    project.civguard(&["fix", "--all", "--apply"]);
    assert!(project.read("civguard.h").starts_with(header.trim_end_matches("#endif\n")));
    assert_eq!(run_hostile(&project, "").0, Some(70));
}
