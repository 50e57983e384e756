//! `check --format sarif`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::{example, finding, text};
use crate::support::Project;

fn run(project: &Project) -> Value {
    run_in(project, ".")
}

fn run_in(repository: &Project, folder: &str) -> Value {
    let log = repository.civguard(&["check", folder, "--format", "sarif"]).json();
    assert_fits_github(&log, &repository.root().canonicalize().unwrap());
    log["runs"][0].clone()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The required properties and the limits in GitHub's "SARIF support for code scanning". The `upload-sarif`
/// action adds the one fingerprint that GitHub reads, if it finds the file.
fn assert_fits_github(log: &Value, repository: &Path) {
    let assert_filled =
        |value: &Value, most: usize| assert!((1..=most).contains(&text(value).chars().count()), "{value}");
    assert_filled(&log["$schema"], usize::MAX);
    assert_eq!(log["version"], "2.1.0");
    let [run] = list(&log["runs"]) else { panic!("{log}") };
    assert_filled(&run["tool"]["driver"]["name"], usize::MAX);
    let rules = list(&run["tool"]["driver"]["rules"]);
    for rule in rules {
        assert_filled(&rule["id"], usize::MAX);
        assert_filled(&rule["shortDescription"]["text"], 1024);
        assert_filled(&rule["fullDescription"]["text"], 1024);
        assert_filled(&rule["help"]["text"], usize::MAX);
        let (tags, severity) =
            (list(&rule["properties"]["tags"]), text(&rule["properties"]["security-severity"]));
        assert!(tags.len() <= 10 && tags.contains(&json!("security")), "{rule}");
        assert!((0.1..=10.0).contains(&severity.parse::<f64>().unwrap()), "{rule}");
    }
    for result in run["results"].as_array().unwrap() {
        assert_filled(&result["message"]["text"], usize::MAX);
        assert_eq!(rules[result["ruleIndex"].as_u64().unwrap() as usize]["id"], result["ruleId"]);
        assert!(["note", "warning", "error"].contains(&text(&result["level"])), "{result}");
        assert!(result["partialFingerprints"].is_object() && result["suppressions"].is_null(), "{result}");
        let (own, related) = (list(&result["locations"]), list(&result["relatedLocations"]));
        assert!(own.len() == 1 && related.len() < 100, "{result}");
        let threads = list(&result["codeFlows"]).iter().flat_map(|it| list(&it["threadFlows"]));
        let steps = threads.flat_map(|it| list(&it["locations"])).map(|it| &it["location"]);
        for location in own.iter().chain(related).chain(steps).map(|it| &it["physicalLocation"]) {
            let uri = percent_encoding::percent_decode_str(text(&location["artifactLocation"]["uri"]));
            let file = repository.join(&*uri.decode_utf8().unwrap());
            assert_eq!(file.canonicalize().ok(), Some(file), "it is missing, or behind a link");
            let ends = ["startLine", "startColumn", "endLine", "endColumn"];
            assert!(ends.iter().all(|&key| location["region"][key].as_u64() >= Some(1)), "{location}");
        }
    }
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
    let comment = "/* 🙂 */ kind = format_names";
    project.write("my src#é/main.c", project.read("src/main.c").replace("    kind = format_names", comment));
    fs::remove_file(project.root().join("src/main.c")).unwrap();

    let run = run(&project);
    let result = result(&run, &finding(&project, "format")).unwrap();
    assert_eq!(run["columnKind"], "unicodeCodePoints");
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
fn paths_start_at_the_repository_and_a_suppressed_finding_is_no_alert() {
    let policy = "[[compartment]]\nname = \"lib\"\nmodel = \"sandbox\"\ninterface = [\"lib_*\"]\n";
    let source = "char *lib_name(void);\nint open_one(void) { return *lib_name(); }\n\
                  int accepted(void) { return *lib_name(); } /* civguard: ignore pointer: it is ours */\n";
    // A clone has a folder, and a worktree a file.
    for marker in [".git/HEAD", ".git"] {
        let repository =
            Project::new(&[(marker, ""), ("apps/one/civguard.toml", policy), ("apps/one/a.c", source)]);
        symlink("apps/one", repository.root().join("link")).unwrap();
        for folder in ["apps/one", "link"] {
            let run = run_in(&repository, folder);
            let [result] = list(&run["results"]) else { panic!("{run:#}") };
            let site = &result["locations"][0]["physicalLocation"];
            assert_eq!(
                (text(&site["artifactLocation"]["uri"]), &site["region"]["startLine"]),
                ("apps/one/a.c", &json!(2))
            );
            let first = &result["codeFlows"][0]["threadFlows"][0]["locations"][0]["location"];
            assert!(text(&first["message"]["text"]).starts_with("COMMIT: `lib_name`"), "{first}");
            assert_eq!(first["physicalLocation"]["region"]["startLine"], 2);
        }
    }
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
