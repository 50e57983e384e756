//! Crash reports in their many forms, from the command line to a finding.

mod cpp;
mod forms;
mod saved;
mod stored;
mod tools;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, clang};

const POLICY: &str = r#"
[[compartment]]
name = "libcount"
model = "sandbox"
interface = ["count_*"]
sources = ["count.c"]

[findings]
paths = ["crashes"]
"#;

const HOST: &str = "int *count_get(void);

int main(void)
{
    int *count = count_get();
    return *count;
}
";

const LIBRARY: &str = "int *count_get(void) { return (int *)0x7000; }\n";

/// A project whose `crashes/log` comes from a real run of it.
fn crashed(compiler: &str, options: &str) -> Project {
    let project = Project::new(&[("civguard.toml", POLICY), ("main.c", HOST), ("count.c", LIBRARY)]);
    let built = project.exec(compiler, &["-g", "-fsanitize=address", "main.c", "count.c", "-o", "app"]);
    assert_eq!(built.status, Some(0), "{built:?}");
    project.write("crashes/log", project.exec("env", &[&format!("ASAN_OPTIONS={options}"), "./app"]).stderr);
    project
}

#[track_caller]
fn assert_placed(findings: &[Value], origin: &str) {
    let [finding] = findings else { panic!("{findings:#?}") };
    assert_eq!(finding["origins"], json!([origin]));
    assert_eq!((&finding["site"]["file"], &finding["site"]["line"]), (&json!("main.c"), &json!(6)));
}

#[test]
fn a_log_from_ci_gives_what_a_clean_one_gives() {
    let project = crashed("gcc", "color=always");
    let clean = project.findings();
    assert_placed(&clean, "crashes/log");
    let log = project.read("crashes/log");
    let prefixed: String =
        log.lines().map(|line| format!("2026-03-01T10:00:00Z 4: {}\r\n", line.trim())).collect();
    project.write("crashes/log", format!("\u{feff}{prefixed}"));
    assert_eq!(project.findings(), clean);
}

#[test]
fn a_raw_log_is_symbolized_with_the_projects_binary_or_a_given_one() {
    let project = crashed(&clang(), "symbolize=0");
    assert_placed(&project.findings(), "crashes/log");

    fs::rename(project.root().join("app"), project.root().join("kept")).unwrap();
    assert_eq!(project.findings()[0]["site"], Value::Null);
    project.write("civguard.toml", format!("{POLICY}binaries = [\"kept\"]\n"));
    assert_placed(&project.findings(), "crashes/log");
}

#[test]
fn a_packed_conffuzz_folder_is_read() {
    let project = crashed("gcc", "");
    project.write("out/bugs/crash4/run9/app.log", project.read("crashes/log"));
    project.write(
        "out/bugs/crash4/run9/input.log",
        "count_get() @ 0x1\n~> change ret {int*} from 0x600 to 0x7000\n",
    );
    assert_eq!(project.exec("tar", &["cJf", "crashes/log", "out"]).status, Some(0));
    let findings = project.findings();
    assert_placed(&findings, "crashes/log/out/bugs/crash4");
    assert_eq!(findings[0]["entry"], "count_get");
}

#[test]
fn a_bad_path_is_named_and_hides_no_other() {
    let project = crashed("gcc", "");
    let ran =
        project.civguard(&["check", "--format", "json", "--findings", "main.c", "--findings", "crashes"]);
    assert!(ran.stderr.contains("main.c") && ran.stderr.contains("holds no crash report"), "{ran:?}");
    assert_placed(ran.json()["findings"].as_array().unwrap(), "crashes/log");

    let ran = project.civguard(&["check", "--findings", "nowhere"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("nowhere"), "{ran:?}");
}
