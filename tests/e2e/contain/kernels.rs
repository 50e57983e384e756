//! The runtime on other kernels and C libraries. `tests/kernel` runs the same program on a real older kernel.

use super::{STRICT, assert_says};
use crate::support::{Project, repository};

#[test]
fn the_same_is_denied_whichever_landlock_the_kernel_has() {
    let project = Project::copy_of("tests/fixtures/contain");
    let runtime = std::fs::read_to_string(repository("snippets/civguard_contain.h")).unwrap();
    let asked = "civguard_system(444, NULL, 0L, 1L)";
    assert_says(&runtime, asked);
    for version in [asked, "2", "1"] {
        project.write("civguard_contain.h", runtime.replace(asked, version));
        let ran = project
            .exec("sh", &["-c", &format!("gcc {STRICT} -pthread -o requests requests.c && ./requests")]);
        assert_eq!(
            (ran.status, &*ran.stdout),
            (Some(0), "All as expected.\n"),
            "Landlock {version}: {ran:?}"
        );
        let logged = |kind: &str, file: &str| {
            ran.stderr
                .lines()
                .filter(|it| it.contains(&format!("denied {kind} /")) && it.ends_with(file))
                .count()
        };
        let counts =
            [("read", "/unlisted"), ("write", "/unlisted"), ("write", "/readable"), ("write", "/writable")];
        assert_eq!(
            counts.map(|(kind, file)| logged(kind, file)),
            [3, 3, 3, 0],
            "Landlock {version}: {ran:?}"
        );
    }
}
