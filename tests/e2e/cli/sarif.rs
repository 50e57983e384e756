//! `check --format sarif`.

use std::fs;

use serde_json::{Value, json};

use super::{example, finding};
use crate::support::Project;

fn run(project: &Project) -> Value {
    let log = project.civguard(&["check", "--format", "sarif"]).json();
    assert_eq!(log["version"], "2.1.0");
    log["runs"][0].clone()
}

fn result(run: &Value, finding: &Value) -> Option<Value> {
    let mut results = run["results"].as_array().unwrap().iter();
    results.find(|result| result["partialFingerprints"]["civguardId/v1"] == finding["id"]).cloned()
}

#[test]
fn each_placed_finding_is_a_result_with_its_rule_and_flow() {
    let project = example();
    let run = run(&project);
    for finding in project.findings() {
        let result = result(&run, &finding);
        assert_eq!(result.is_none(), finding["status"] == "dismissed");
        let Some(result) = result else { continue };
        let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        assert_eq!([&rule["id"], &result["ruleId"]], [&finding["class"]; 2]);
        assert_eq!(
            result["locations"][0]["physicalLocation"]["region"]["startLine"],
            finding["site"]["line"]
        );
        let flow = result["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap();
        assert_eq!(flow.len(), finding["path"].as_array().unwrap().len());
    }
}

#[test]
fn paths_are_escaped_and_columns_count_code_points() {
    let project = example();
    let comment = "/* civguard: ignore scalar: ok 🙂 */ kind = format_names";
    project.write("my src#é/main.c", project.read("src/main.c").replace("    kind = format_names", comment));
    fs::remove_file(project.root().join("src/main.c")).unwrap();

    let run = run(&project);
    let result = result(&run, &finding(&project, "format")).unwrap();
    assert_eq!(run["columnKind"], "unicodeCodePoints");
    assert_eq!(result["suppressions"], json!([{ "kind": "inSource", "justification": "ok 🙂" }]));
    let start = comment.chars().count() + 2;
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({
            "artifactLocation": { "uri": "my%20src%23%C3%A9/main.c", "uriBaseId": "%SRCROOT%" },
            "region": { "startLine": 28, "startColumn": start, "endLine": 28, "endColumn": start + "format".len() },
        })
    );
}

#[test]
fn a_crash_that_is_not_placed_is_a_notification() {
    let project = example();
    fs::remove_dir_all(project.root().join("src")).unwrap();
    let run = run(&project);
    assert_eq!(run["results"], json!([]));
    assert!(
        run["invocations"][0]["toolExecutionNotifications"]
            .to_string()
            .contains("crashes/pixels.clang-asan.log")
    );
}
