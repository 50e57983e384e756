//! Where crashes are placed. Each case is compiled and crashes under a real sanitizer.

mod cases;
mod flows;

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

fn placed(case: &Case, compiler: &str, flags: &[&str]) -> Vec<Value> {
    let project = crashed(case, compiler, flags);
    let ids = |findings: &[Value]| findings.iter().map(|it| it["id"].clone()).collect::<Vec<_>>();
    let before = findings(&project);
    case.bring_up_to_date(&project);
    let now = findings(&project);
    assert_eq!(ids(&before), ids(&now), "{}: the edit changed an ID", case.title);
    now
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
fn real_c() {
    check("crashes/dialects.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn alterations() {
    check("crashes/alterations.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn guards_and_drift() {
    check("crashes/edits.c", |case| placed(case, "gcc", ASAN));
}

#[test]
fn undefined_behaviour() {
    check("crashes/ubsan.c", |case| placed(case, "gcc", &["-fsanitize=undefined", "-fno-sanitize-recover"]));
}
