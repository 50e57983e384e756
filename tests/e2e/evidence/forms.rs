//! Every tool's log gives the same finding, and a log that gives none is never passed over in silence.

use serde_json::{Value, json};

use crate::support::Project;

fn project() -> Project {
    Project::copy_of("tests/fixtures/tools")
}

#[test]
fn every_tool_gives_one_finding() {
    let project = project();
    let is_wild =
        |file: &str| file.ends_with(".log") && !file.contains("/overrun.") && !file.contains("/stale.");
    let mut logs: Vec<String> = project.files().into_iter().map(|it| it.0).filter(|it| is_wild(it)).collect();
    let mut arguments = vec!["check", "--only", "fuzzer", "--format", "json"];
    arguments.extend(logs.iter().flat_map(|log| ["--findings", log]));
    let ran = project.civguard(&arguments);
    let report = ran.json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!((ran.status, &*ran.stderr), (Some(1), ""));
    assert_eq!(
        [&finding["site"]["line"], &finding["site"]["unit"], &finding["entry"]],
        [&json!(14), &json!("name"), &json!("tag_name")]
    );
    let mut origins: Vec<String> = serde_json::from_value(finding["origins"].clone()).unwrap();
    origins.sort();
    logs.sort();
    assert_eq!(origins, logs);
}

#[test]
fn a_tombstones_frames_get_their_lines_from_the_binary() {
    let project = project();
    project.exec("gcc", &["-g", "-w", "-pthread", "app.c", "libtag/tag.c", "-o", "app"]);
    let symbols = project.exec("nm", &["app"]).stdout;
    let start = symbols.lines().find_map(|line| line.strip_suffix(" t initial")).unwrap();
    let has_line = |function: &str| {
        let frame = format!("#00 pc {start}  /data/local/tmp/app ({function}+0)");
        project
            .write("log", format!("signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x70\n{frame}\n"));
        let ran = project.civguard(&["check", "--only", "fuzzer", "--format", "json", "--findings", "log"]);
        ran.json()["findings"][0]["stack"][0]["reported"].as_str().is_some_and(|it| it.ends_with("/app.c:12"))
    };
    assert_eq!([has_line("initial"), has_line("of_another_build")], [true, false]);
}

#[test]
fn a_named_file_without_a_crash_is_an_error_and_others_are_counted() {
    let project = project();
    project.write("ci/crash.log", project.read("logs/name.lldb.log"));
    project.write("ci/leak.log", "==1==ERROR: LeakSanitizer: detected memory leaks\n");
    project.write("ci/other.log", "all is well\n");
    project.write("ci/job-7", "Segmentation fault (core dumped)\n");
    project.write("ci/input-3", "GIF89a");
    project.write("ci/empty.log", "");
    let check = |paths: &[&str]| {
        let paths = paths.iter().flat_map(|path| ["--findings", path]);
        project.civguard(&["check", "--only", "fuzzer"].into_iter().chain(paths).collect::<Vec<_>>())
    };
    for (paths, words) in [
        (&["ci/leak.log"][..], "error: holds no crash report, only a report of leaks"),
        (&["ci/empty.log"], "error: holds no crash report in a known form"),
        (&["ci", "ci/other.log"], "error: holds no crash report in a known form"),
    ] {
        let ran = check(paths);
        assert!(ran.status == Some(2) && ran.stderr.contains(words), "{ran:?}");
    }
    let ran = check(&["ci"]);
    let count = "3 logs hold no crash report that can be read: ci/job-7, ci/other.log, ci/leak.log (a report of leaks)";
    assert!(ran.status == Some(1) && ran.stderr.contains(count), "{ran:?}");

    let policy = project.read("civguard.toml");
    for (path, status, words) in
        [("ci/*.log", 1, "warning: 2 logs hold"), ("ci/other.log", 2, "error: holds no")]
    {
        project.write("civguard.toml", format!("{policy}[findings]\npaths = ['{path}']\n"));
        let ran = check(&[]);
        assert!(ran.status == Some(status) && ran.stderr.contains(words), "{ran:?}");
    }
}

#[test]
fn a_sarif_result_is_looked_for_under_its_base() {
    let project = project();
    project.write("one/use.c", project.read("app.c"));
    project.write("two/use.c", project.read("app.c"));
    let check = |addresses: &[Value]| {
        let result = |address| json!({"locations": [{"physicalLocation": {"artifactLocation": address, "region": {"startLine": 14}}}]});
        let run = json!({
            "tool": {"driver": {"name": "lint"}},
            "results": addresses.iter().map(result).collect::<Vec<_>>(),
            "artifacts": [{"location": {"uri": "use.c", "uriBaseId": "TWO"}}],
            "originalUriBaseIds": {
                "TOP": {"uri": "file:///C:/my%20work/"},
                "TWO": {"uri": "two/", "uriBaseId": "TOP"},
                "LOOP": {"uri": "", "uriBaseId": "LOOP"},
            },
        });
        project.write("lint.sarif", json!({"runs": [run]}).to_string());
        project.civguard(&["check", "--format", "json", "--findings", "lint.sarif"])
    };
    let finding = |address: Value| {
        let report = check(&[address]).json();
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["origins"][0] == "lint.sarif#1")
            .unwrap()
            .clone()
    };
    for address in [json!({"uri": "use.c", "uriBaseId": "TWO"}), json!({"index": 0})] {
        assert_eq!(finding(address)["site"]["file"], "two/use.c");
    }
    for (uri, words) in
        [("gone.c", "`gone.c` is not in the project"), ("use.c", "can be `one/use.c` or `two/use.c`")]
    {
        let finding = finding(json!({"uri": uri, "uriBaseId": "LOOP"}));
        assert!(
            finding["status"] == "open" && finding["reason"].as_str().unwrap().contains(words),
            "{finding:#}"
        );
    }
    assert_eq!(check(&[]).stderr, "");
}

#[test]
fn what_was_not_looked_at_is_not_dismissed() {
    let project = project();
    let result = |location| json!({"runs": [{"tool": {"driver": {"name": "lint"}}, "results": [{"locations": location}]}]});
    let lineless = json!([{"physicalLocation": {"artifactLocation": {"uri": "app.c"}}}]);
    let threads = "Thread 2 (LWP 2):\n#0  work () at elsewhere.c:3\n\nThread 1 (LWP 1):\n#0  ENTRY () at lib.c:2\n#1  main () at app.c:1\n";
    let entry = project.findings()[0]["entry"].as_str().unwrap().to_owned();
    for (text, words) in [
        (result(json!([])).to_string(), "names no file"),
        (result(lineless).to_string(), "no line that `app.c` has"),
        (threads.replace("ENTRY", &entry), "which thread crashed"),
    ] {
        project.write("report.txt", text);
        let ran = project.civguard(&["check", "--findings", "report.txt"]);
        assert!(ran.stdout.contains("not placed: report.txt") && ran.stdout.contains(words), "{ran:?}");
    }
}
