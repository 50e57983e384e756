//! A project that tries to break the rules of `docs/security.md`.
//!
//! Other tests of those rules: `lsp/fuzz.rs` for consent, `model/settings.rs` and `lsp/assist.rs` for the choice of a
//! model, `faults/limits.rs`, `cli/check.rs` and `model/prompt.rs` for text as data, `fuzz/confinement.rs` for the
//! copy, `verify/stored.rs` for what commands print, `faults/interruptions.rs` for `--apply`, and `verify/gates.rs`
//! and `model/replies.rs` for a patch's place.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{POLICY, SOUND, project};
use crate::fuzz::{BUILD, tiny};
use crate::support::{BINARY, Project};

const SECRET: &str = "int sound(int *secret_of_the_user) { return *secret_of_the_user; }\n";

/// The calls that start a program, make a socket or open a file, after the one that starts civguard.
fn traced(project: &Project, arguments: &str) -> String {
    let home = Project::new(&[]);
    let model = "CIVGUARD_MODEL=m CIVGUARD_BASE_URL=http://model.invalid/v1";
    let strace = "strace -f -qq -o \"$1/calls\" -e trace=execve,execveat,socket,open,openat";
    let script = format!("HOME=$1 {model} {strace} \"$0\" {arguments}");
    let ran = project.exec("bash", &["-c", &script, BINARY, home.root().to_str().unwrap()]);
    assert!(matches!(ran.status, Some(0 | 1)) && !ran.stdout.is_empty(), "{ran:?}");
    home.read("calls").split_once('\n').unwrap().1.into()
}

#[test]
fn opening_a_project_runs_nothing_sends_nothing_and_writes_nothing() {
    let project = project();
    project.write("civguard.toml", format!("{POLICY}[run]\nbuild = 'touch ran'\nworkload = 'touch ran'\n"));
    project.write("lib/Makefile", "X := $(shell touch ran)\nlibkind.a: kind.o\n");
    project.write("lib/kind.c", "int lib_kind(void) { return 0; }\n");
    let command =
        json!([{"directory": project.root(), "file": "sound.c", "command": "./cc `touch ran` sound.c"}]);
    project.write("compile_commands.json", command.to_string());
    let root = format!("file://{}", project.root().display());
    let document = json!({"uri": format!("{root}/sound.c"), "languageId": "c", "version": 1, "text": SOUND});
    let at = json!({"line": 1, "character": 42});
    let place =
        json!({"textDocument": document, "range": {"start": at, "end": at}, "context": {"diagnostics": []}});
    let session = [
        json!({"id": 1, "method": "initialize", "params": {"rootUri": root, "capabilities": {}}}),
        json!({"method": "initialized", "params": {}}),
        json!({"method": "textDocument/didOpen", "params": {"textDocument": document}}),
        json!({"id": 2, "method": "textDocument/codeLens", "params": place}),
        json!({"id": 3, "method": "textDocument/codeAction", "params": place}),
    ];
    let framed = session.map(|mut message| {
        message["jsonrpc"] = json!("2.0");
        format!("Content-Length: {}\r\n\r\n{message}", message.to_string().len())
    });
    project.write("first", &framed[0]);
    project.write("rest", framed[1..].concat());
    let id = project.findings()[0]["id"].as_str().unwrap().to_owned();
    let lsp = r#"lsp >"$1/out" < <(
        await() { until grep -qs "\"id\":$2" "$1/out"; do sleep 0.05; done; }
        cat first; await "$1" 1; cat rest; await "$1" 3); cat "$1/out""#;

    let before = project.files();
    for arguments in ["check", &format!("explain --id {id}"), "init --list", lsp] {
        let calls = traced(&project, arguments);
        assert!(calls.contains("kind.c"), "{arguments}: {calls}");
        assert!(!calls.contains("exec") && !calls.contains("socket("), "{arguments}: {calls}");
    }
    assert!(project.files() == before);
}

#[test]
fn a_path_in_a_report_is_never_opened() {
    let (project, outside) = (project(), Project::new(&[("secret.c", SECRET), ("secret.cpp", SECRET)]));
    let far = outside.root().display().to_string();
    let near = format!("../{}", outside.root().file_name().unwrap().display());
    let mut log = String::new();
    for folder in [&far, &near] {
        for place in [
            format!("in sound {folder}/secret.c:1"),
            format!("in sound {folder}/secret.cpp:1"),
            format!("({folder}/secret.c+0x1)"),
        ] {
            log +=
                &format!("==1==ERROR: AddressSanitizer: SEGV on unknown address 0x1\n  #0 0x1 {place}\n\n");
        }
    }
    project.write("crashes/log", log);
    let location =
        json!({"physicalLocation": {"artifactLocation": {"uri": format!("file://{far}/secret.c")}}});
    let sarif = json!({"version": "2.1.0", "runs": [{"results": [{"locations": [location]}]}]});
    project.write("crashes/lint.sarif", sarif.to_string());
    symlink(outside.root(), project.root().join("crashes/link")).unwrap();
    for command in ["check --all", "check --format sarif", "fix --all --with template --format json"] {
        let calls = traced(&project, &format!("{command} --findings crashes"));
        assert!(calls.contains("lint.sarif") && !calls.contains("secret"), "{command}: {calls}");
    }
}

#[test]
fn names_stay_text_in_the_commands_that_build_and_run() {
    let (subject, outside) = (tiny(BUILD, "./app"), Project::new(&[]));
    let odd = outside.root().join("a b'c\"$(touch ran)`touch ran`;touch ran");
    fs::create_dir(&odd).unwrap();
    for (file, text) in subject.project.files() {
        fs::write(odd.join(file), text).unwrap();
    }
    let cache = format!("XDG_CACHE_HOME={}", odd.with_extension("cache").display());
    let ran = outside.exec("env", &[&cache, BINARY, "fuzz", "--runs", "3", odd.to_str().unwrap()]);
    assert!(ran.stdout.contains("1 finding"), "{ran:?}");
    assert!(outside.files().keys().all(|file| !file.ends_with("/ran") && file != "ran"));
}

#[test]
fn a_link_in_the_project_leads_no_write_out_of_it() {
    let (subject, outside) = (tiny(BUILD, "./app"), Project::new(&[("sound.c", SECRET)]));
    symlink(outside.root(), subject.project.root().join(".civguard")).unwrap();
    let fuzzed = subject.fuzz("--runs 3");
    assert!(fuzzed.status == Some(2) && fuzzed.stderr.contains("outside the project"), "{fuzzed:?}");

    let project = project();
    let note = json!({"id": 0, "files": [{"file": "out/sound.c", "before": null, "after": ""}]});
    symlink(outside.root(), project.root().join("out")).unwrap();
    project.write(".civguard-applying.json", note.to_string());
    let fixed = project.civguard(&["fix", "--all", "--apply"]);
    assert!(fixed.status == Some(2) && fixed.stderr.contains("outside the project"), "{fixed:?}");
    assert_eq!(Vec::from_iter(outside.files()), [("sound.c".into(), SECRET.into())]);
}

#[test]
fn files_change_only_on_apply_and_never_the_attackers() {
    let subject = tiny(BUILD, "./app");
    let (project, cache) = (&subject.project, Project::new(&[]));
    project.write("tiny.c", project.read("tiny.c") + "int own(void) { return *tiny_name(); }\n");
    let cache = format!("XDG_CACHE_HOME={}", cache.root().display());
    let before = project.files();
    for command in [&["fix", "--all", "--no-verify"][..], &["contain", "--around", "tiny_name"]] {
        let ran = project.exec("env", &[&[&cache, BINARY], command].concat());
        assert!(ran.stdout.contains("+++ b/app.c") && !ran.stdout.contains("+++ b/tiny.c"), "{ran:?}");
        assert!(project.files() == before, "{command:?}");
    }
}
