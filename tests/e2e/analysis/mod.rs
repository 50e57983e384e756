//! Where crashes are placed. Each case is compiled and crashes under a real sanitizer.

mod cases;
mod flows;
mod modules;

use serde_json::Value;

use self::cases::{Case, check};
use crate::support::{Project, clang};

/// A case's `input.log`, if it has one, makes the crash a ConfFuzz folder.
fn crashed(case: &Case, compiler: &str, flags: &[&str]) -> Project {
    let project = case.before();
    let arguments: Vec<&str> = ["-g", "-w", "-o", "app"].into_iter().chain(case.sources()).collect();
    let built = project.exec(compiler, &[&arguments, flags].concat());
    assert_eq!(built.status, Some(0), "{}: {built:?}", case.title);
    let report = project.exec("env", &["ASAN_OPTIONS=detect_leaks=0", "./app"]).stderr;
    if project.root().join("input.log").exists() {
        project.write("crashes/bugs/crash0/minimal/input.log", project.read("input.log"));
        project.write("crashes/bugs/crash0/minimal/app.log", report);
    } else {
        project.write("crashes/log", report);
    }
    project
}

fn findings(project: &Project) -> Vec<Value> {
    let ran = project.civguard(&["check", "--only", "fuzzer", "--findings", "crashes", "--format", "json"]);
    ran.json()["findings"].as_array().unwrap().clone()
}

/// Edits the source as the case says, and gives the crashes as they are placed in it.
fn edited(case: &Case, project: &Project) -> Vec<Value> {
    let ids = |findings: &[Value]| findings.iter().map(|it| it["id"].clone()).collect::<Vec<_>>();
    let before = findings(project);
    case.bring_up_to_date(project);
    let now = findings(project);
    assert_eq!(ids(&before), ids(&now), "{}: the edit changed an ID", case.title);
    now
}

fn placed(case: &Case, compiler: &str, flags: &[&str]) -> Vec<Value> {
    edited(case, &crashed(case, compiler, flags))
}

/// Whether static analysis has a finding for the use that is the site of `crash`.
fn is_found_statically(crash: &Value, statics: &[Value]) -> bool {
    let mut uses = statics.iter().flat_map(|it| it["uses"].as_array().unwrap().iter().chain([&it["site"]]));
    uses.any(|it| ["file", "line", "column"].iter().all(|key| it[key] == crash["site"][key]))
}

/// Like `placed`. Static analysis has to find each crash's use before the edit, and after it unless it is `guarded`.
fn placed_in_agreement(case: &Case) -> Vec<Value> {
    let project = crashed(case, "gcc", ASAN);
    let agreed = |when: &str, crashes: Vec<Value>| {
        let statics = project.crashing_static_findings();
        for crash in &crashes {
            let (title, status) = (&case.title, &crash["status"]);
            assert_eq!(
                is_found_statically(crash, &statics),
                status != "guarded",
                "{title}: {when} the edit, the crash is {status}, and static analysis finds {:?}",
                statics.iter().map(|it| it["site"].to_string()).collect::<Vec<_>>()
            );
        }
        crashes
    };
    let before = agreed("before", findings(&project));
    assert!(before.iter().all(|it| it["status"] == "open"), "{}: it is not open before the edit", case.title);
    let now = edited(case, &project);
    case.assert_compiles(&project);
    agreed("after", now)
}

const ASAN: &[&str] = &["-fsanitize=address"];

#[test]
fn sites_from_gcc() {
    check("crashes/sites.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn sites_from_clang() {
    check("crashes/sites.c", |case| placed(case, &clang(), ASAN));
}

#[test]
fn only_a_flow_blames_the_interface() {
    check("crashes/blame.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn real_c() {
    check("crashes/dialects.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn alterations() {
    check("crashes/alterations.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn drift() {
    check("crashes/edits.c", placed_in_agreement);
}

#[test]
fn guards_of_pointers() {
    check("crashes/pointer-guards.c", placed_in_agreement);
}

#[test]
fn guards_of_numbers() {
    check("crashes/number-guards.c", placed_in_agreement);
}

#[test]
fn undefined_behaviour() {
    check("crashes/ubsan.c", |case| placed(case, "gcc", &["-fsanitize=undefined", "-fno-sanitize-recover"]));
}
