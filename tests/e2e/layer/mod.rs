//! Boundary layers. `project/` has a library that is honest in many ways, and lies in many others.

mod cases;
mod contracts;
mod modules;
mod tracker;

use crate::support::{Project, Ran};

const HEADER: &str = "src/civguard_box_layer.h";

/// The project with its layer.
fn layered() -> Project {
    let project = Project::copy_of("tests/e2e/layer/project");
    generate(&project);
    // It is a shared library, which only a build would have shown.
    project.write(HEADER, project.read(HEADER).replace(" or static", ""));
    generate(&project);
    project
}

fn generate(project: &Project) {
    let ran = project.civguard(&["layer", "--apply"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
}

fn shell(project: &Project, command: &str) -> Ran {
    project.exec("sh", &["-c", command])
}

/// Replaces the first `find` in a file.
fn edit(project: &Project, file: &str, find: &str, replace: &str) {
    let text = project.read(file);
    assert!(text.contains(find), "{text} lacks {find}");
    project.write(file, text.replacen(find, replace, 1));
}
