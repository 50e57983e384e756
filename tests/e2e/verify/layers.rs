//! `fix --all` with a boundary layer, which is attacked as any other patch.

use super::{APP, Fuzzed, verdict};
use crate::model::endpoint::{Endpoint, Response};
use crate::support::{Project, Ran};

const LIBRARY: &str = r#"#include <stdlib.h>
#include <string.h>
#include "pix.h"
const char *pix_name(void) { return strdup("name"); }
const char *pix_echo(long at) { return (const char *)at; }
void pix_drop(int *number) { (void)number; }
int pix_kind(void) { return 1; }
int pix_read(char *buffer, int size) { memset(buffer, 'r', 4); return size < 4 ? size : 4; }
void pix_each(void (*visit)(const char *, void *), void *user) { visit("item", user); }
"#;
const HEADER: &str = r#"#ifndef PIX_H
#define PIX_H
#ifdef __cplusplus
extern "C" {
#endif
const char *pix_name(void);
const char *pix_state(void);
const char *pix_echo(long at);
void pix_drop(int *number);
/* Gives the kind of the image, which is 0, 1 or 2. */
int pix_kind(void);
int pix_read(char *buffer, int size);
void pix_each(void (*visit)(const char *, void *), void *user);
#ifdef __cplusplus
}
#endif
#endif
"#;

fn fuzzed(file: &str, compiler: &str, code: &str) -> Fuzzed {
    fuzzed_with(LIBRARY, file, compiler, code)
}

fn fuzzed_with(library: &str, file: &str, compiler: &str, code: &str) -> Fuzzed {
    let project = Project::copy_of("tests/e2e/verify/small");
    project.write("lib/pix.c", library);
    project.write("lib/pix.h", HEADER);
    project.write(file, format!("#include <stdio.h>\n#include \"../lib/pix.h\"\n{code}"));
    let policy = project.read("civguard.toml").replace("[run]", "[static]\nexclude = [\"*.cpp\"]\n\n[run]");
    project.write("civguard.toml", policy);
    let recipe =
        format!("$(CC) $(CFLAGS) -c lib/pix.c && {compiler} $(CFLAGS) -o app {file} pix.o $(LDFLAGS)");
    project.write("Makefile", format!("app: {file} lib/pix.c\n\t{recipe}\n"));
    Fuzzed::of(project, &["--runs", "150"])
}

fn verdicts(fuzzed: &Fuzzed) -> Vec<String> {
    let fixed = fuzzed.run(&["fix", "--all", "--apply", "--time", "0", "--format", "json"]).json();
    let entry =
        |id: &serde_json::Value| fuzzed.findings.iter().find(|it| it["id"] == *id).unwrap()["entry"].clone();
    let all = fixed["results"].as_array().unwrap().iter();
    let mut all =
        Vec::from_iter(all.map(|it| format!("{} {}", entry(&it["id"]).as_str().unwrap(), verdict(it))));
    all.sort();
    all.dedup();
    all
}

/// The library answers with a variable that the host defines, which no inference foresees. One call has a warning, with
/// or without a wrapper.
#[test]
fn it_closes_what_it_checks_and_an_honest_run_weakens_the_rest() {
    let code = "static char mine[] = \"mine\";\nstatic void show(const char *item, void *user)\n{\n    fputs(item, (FILE *)user);\n}\n\
                int main(void)\n{\n    puts(pix_name());\n    puts(pix_echo((long)mine));\n    pix_drop((const int *)0);\n    pix_each(show, stdout);\n    return 0;\n}\n";
    let fuzzed = fuzzed("src/app.c", "$(CC)", code);
    let verdicts = verdicts(&fuzzed);
    assert!(
        ["pix_name closed", "show closed"].iter().all(|it| verdicts.contains(&it.to_string())),
        "{verdicts:?}"
    );
    assert!(fuzzed.project.read("src/civguard_libpix_layer.h").contains("pix_echo(at): result unchecked"));
    assert_eq!(fuzzed.statuses("show"), ["closed"]);
}

/// A static variable of a library that is linked into the program cannot be told from the host's.
/// Only the tests show that the library may answer with the host's variable, and they outlast `timeout`.
#[test]
fn slow_tests_are_put_off_and_still_weaken_a_contract() {
    let code = "static char mine[] = \"mine\";\nint main(int count, char **words)\n{\n    puts(pix_name());\n    \
                if (count > 1)\n        puts(pix_echo((long)mine));\n    return !words;\n}\n";
    let fuzzed = fuzzed(APP, "$(CC)", code);
    let run = "[run]\ntimeout = 1\ntest = \"sleep 1.05; ./app more | grep mine\"";
    fuzzed.project.write("civguard.toml", fuzzed.project.read("civguard.toml").replace("[run]", run));
    let mut command =
        fuzzed.command(&["fix", "--all", "--only", "fuzzer", "--time", "0", "--format", "json"]);
    let ran = Ran::from(command.env("CIVGUARD_LOG", "civguard::fix=info").output().unwrap());
    let (undone, weakened) = (ran.stderr.find("took a patch back"), ran.stderr.find("has upset honest work"));
    assert!(undone.is_some() && undone < weakened, "{ran:?}");
    let result = &ran.json()["results"][0];
    assert_eq!(verdict(result), "closed", "{ran:?}");
    assert!(result["title"].as_str().unwrap().contains("boundary layer"), "{result:#}");
    assert!(result["gates"][5]["detail"].as_str().unwrap().ends_with("The tests pass."), "{result:#}");
}

#[test]
fn it_only_narrows_a_pointer_that_may_lead_to_a_static_variable() {
    let library = format!(
        "{LIBRARY}static char state[] = \"ready\";\nconst char *pix_state(void) {{ return state; }}\n"
    );
    let fuzzed =
        fuzzed_with(&library, APP, "$(CC)", "int main(void)\n{\n    return puts(pix_state()) < 0;\n}\n");
    assert_eq!(verdicts(&fuzzed), ["pix_state narrowed"]);
    assert!(
        fuzzed.project.read("src/civguard_libpix_layer.h").contains("pix_state(): result string or static\n")
    );
}

#[test]
fn it_closes_the_crashes_of_a_host_in_cpp() {
    let code = "#include <string>\nint main()\n{\n    char buffer[8];\n    int count = pix_read(buffer, sizeof buffer);\n\n    \
                if (count > 0)\n        fwrite(buffer, 1, count, stdout);\n    std::string name = pix_name();\n    return puts(name.c_str()) < 0;\n}\n";
    let fuzzed = fuzzed("src/app.cpp", "c++", code);
    assert_eq!(verdicts(&fuzzed), ["pix_name closed", "pix_read closed"]);
    assert_eq!(fuzzed.statuses("pix_read"), ["closed"]);
    // The layer's `#include` has moved the lines since the crash.
    let now = fuzzed.project.findings();
    let site = &now.iter().find(|it| it["id"] == fuzzed.id("pix_read")).unwrap()["site"];
    assert_eq!(
        (&site["unit"], &site["line"], &site["function"]),
        (&"count".into(), &11.into(), &"main".into())
    );
}

#[test]
fn it_replaces_older_guards_and_takes_a_models_contract_only_if_that_closes() {
    let code = "extern const char *kinds[];\nint main(void)\n{\n    const char *name = pix_name();\n\n    puts(name);\n    \
                return puts(kinds[pix_kind()]) < 0;\n}\nconst char *kinds[] = {\"a\", \"b\", \"c\"};\n";
    let fuzzed = fuzzed(APP, "$(CC)", code);
    fuzzed.run(&["fix", "--all", "--apply", "--no-layer", "--time", "0"]);
    assert!(fuzzed.project.read(APP).contains("is_string_mapped(name"));

    let (endpoint, fix) = (Endpoint::new(), ["fix", "--all", "--apply", "--time", "0", "--format", "json"]);
    let answers = |texts: &[&str]| {
        let mut command = fuzzed.command(&fix);
        command.envs([("CIVGUARD_BASE_URL", &*endpoint.url()), ("CIVGUARD_MODEL", "writer")]);
        let script = Vec::from_iter(texts.iter().map(|it| Response::openai(it, "stop")));
        endpoint.serve(&script, || command.output().unwrap()).1
    };
    let requests = answers(&[r#"{"clause": "result from 0 to 3"}"#, r#"{"edits": []}"#]);
    assert!(requests[0].messages()[0].1.contains("which is 0, 1 or 2"));
    let header = || fuzzed.project.read("src/civguard_libpix_layer.h");
    assert!(!header().contains("pix_kind") && !fuzzed.project.read(APP).contains("is_string_mapped"));
    assert_eq!(fuzzed.statuses("pix_name"), ["closed"]);

    answers(&[r#"{"clause": "result from 0 to 2"}"#]);
    assert!(
        header()
            .contains("# A model has proposed the clause for result.\n * pix_kind(): result from 0 to 2\n")
    );
    assert_eq!(fuzzed.statuses("pix_kind"), ["closed"]);
}

#[test]
fn a_use_that_no_attack_reaches_gets_its_guard_too() {
    let code = "static void warn(const char *name)\n{\n    fputs(name, stderr);\n}\n\
                int main(int count, char **words)\n{\n    const char *name = pix_name();\n\n    if (count > 5)\n        warn(name);\n\
                \x20   if (count < 5)\n        puts(name);\n    return !words;\n}\n";
    let fuzzed = fuzzed("src/app.c", "$(CC)", code);
    assert_eq!(verdicts(&fuzzed), ["pix_name closed"]);
    let patched = fuzzed.project.read(APP);
    assert!(patched.matches("name == NULL").count() == 2 && !patched.contains("is_string"), "{patched}");
}
