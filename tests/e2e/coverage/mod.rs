//! Code that can hold a crossing is read, or named with exit status 2. Code that cannot is passed over in silence.

mod compile_commands;
mod files;
mod functions;
mod hidden;
mod identity;
mod pointers;
mod policy;

use serde_json::Value;

use crate::support::{Project, Ran};

const POLICY: &str =
    "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\nsources = ['lib/']\n";
/// A crossing that gives no finding, so that the policy always yields one.
const SAFE: &str = "int lib_int(void);\nint safe(void) { return lib_int() == 1; }\n";
const BUG: &str = "int lib_int(void);\nstatic int t[16];\nint bug(void) { return t[lib_int()]; }\n";

fn project(files: &[(&str, &str)]) -> Project {
    let library = "int lib_int(void) { return 3; }\n";
    Project::new(&[&[("civguard.toml", POLICY), ("safe.c", SAFE), ("lib/lib.c", library)], files].concat())
}

fn check(project: &Project) -> Ran {
    project.civguard(&["check", "--format", "json"])
}

fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap_or_else(|| panic!("{key} is no list in {value}"))
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

/// The function of each finding's site, in order. Nothing may be unread.
#[track_caller]
fn sites(project: &Project) -> Vec<String> {
    let ran = check(project);
    assert_eq!((&ran.json()["coverage"]["complete"], &*ran.stderr), (&true.into(), ""), "{ran:?}");
    let mut sites =
        Vec::from_iter(list(&ran.json(), "findings").iter().map(|it| text(&it["site"], "function").into()));
    sites.sort();
    sites.dedup();
    sites
}

/// "a.c:3 test" for each crossing that was left out.
fn left_out(ran: &Ran) -> Vec<String> {
    let spell = |it: &Value| {
        format!("{}:{} {}", text(it, "file"), it["line"].as_u64().unwrap_or(0), text(it, "reason"))
    };
    list(&ran.json()["coverage"], "left_out").iter().map(spell).collect()
}

/// Asserts that `check` exits with 2, has left out just this, and says so with a remedy.
#[track_caller]
fn assert_unread(project: &Project, expected: &[&str], remedy: &str) {
    let ran = check(project);
    assert_eq!(left_out(&ran), expected, "{ran:?}");
    assert_eq!(ran.status, Some(2), "{ran:?}");
    let file = expected[0].split(':').next().unwrap();
    assert!(ran.stderr.contains(file) && ran.stderr.contains(remedy), "{}", ran.stderr);
}
