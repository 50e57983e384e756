//! The README's first command, and the example that it runs on.

use crate::support::Project;

fn crashes(project: &Project) -> Vec<String> {
    let findings = project.findings().into_iter().filter(|finding| finding["evidence"] == "fuzzer");
    let line = |finding: serde_json::Value| {
        let words =
            [&finding["status"], &finding["class"], &finding["site"]["function"], &finding["site"]["unit"]];
        words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")
    };
    findings.map(line).collect()
}

#[test]
fn every_class_is_found_straight_after_cloning() {
    let found = crashes(&Project::copy_of("examples/thumbnail"));
    for class in ["pointer", "scalar", "structured", "handle"] {
        assert!(found.iter().any(|it| it.starts_with(&format!("open {class} "))), "{class}: {found:#?}");
    }
}

#[test]
fn its_fixes_build_and_keep_its_tests_passing() {
    let project = Project::with_logs();
    let fixed = project.civguard(&["fix", "--all", "--apply", "--no-verify"]);
    assert_eq!(fixed.status, Some(1), "{fixed:?}");
    let tested = project.exec("make", &["check", "CFLAGS=-O2 -Wall -Wextra -Werror"]);
    assert_eq!(tested.status, Some(0), "{tested:?}");
    let found = crashes(&project);
    // The source does not show the size of the pixels' buffer.
    assert!(found.iter().all(|it| !it.starts_with("open") || it.ends_with("pixels")), "{found:#?}");
}
