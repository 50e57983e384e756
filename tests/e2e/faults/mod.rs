//! Hostile and broken inputs, under a memory cap. Each lies beside a sound file, whose finding has to come through.

mod interruptions;
mod limits;
mod sources;
mod trust;

use crate::support::{BINARY, MEMORY_CAP, Project, Ran};

const POLICY: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
const SOUND: &str = "int lib_kind(void);\nint sound(int *weights) { return weights[lib_kind()]; }\n";

fn project() -> Project {
    Project::new(&[("civguard.toml", POLICY), ("sound.c", SOUND)])
}

fn capped(project: &Project, arguments: &str) -> Ran {
    project.exec("sh", &["-c", &format!("{MEMORY_CAP}; exec '{BINARY}' {arguments}")])
}

/// What `check` warns of.
#[track_caller]
fn survives(project: &Project, more: &str) -> String {
    warnings(project, more, 1)
}

/// The same, where a crossing is lost.
#[track_caller]
fn is_incomplete(project: &Project) -> String {
    warnings(project, "", 2)
}

#[track_caller]
fn warnings(project: &Project, more: &str, status: i32) -> String {
    let ran = capped(project, &format!("check --format json {more}"));
    assert_eq!(ran.status, Some(status), "{}", ran.stderr);
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    assert!(findings.iter().any(|finding| finding["site"]["function"] == "sound"), "{ran:?}");
    ran.stderr
}
