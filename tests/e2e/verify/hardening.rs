//! `fix --all`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{APP, Fuzzed, verdict};

#[test]
fn a_whole_interface_is_hardened_and_stays_so() {
    let fuzzed = Fuzzed::with("interface", &["--runs", "400"]);
    // With these gone, fuzzing the result has to find them again.
    for finding in fuzzed.findings.iter().filter(|it| it["entry"] == "pix_title") {
        for origin in finding["origins"].as_array().unwrap() {
            std::fs::remove_file(fuzzed.project.root().join(origin.as_str().unwrap())).unwrap();
        }
    }
    let original = fuzzed.project.read(APP);

    let mut first =
        fuzzed.command(&["fix", "--all", "--no-layer", "--apply"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(first.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.starts_with("Fuzzing the patched")));
    assert_eq!(fuzzed.project.exec("sh", &["-c", &format!("kill -INT {}", first.id())]).status, Some(0));
    assert!(log.any(|line| line.starts_with("Interrupted")));
    assert_eq!((first.wait().unwrap().code(), &fuzzed.project.read(APP)), (Some(1), &original));

    let ran = fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--format", "json"]);
    assert!(ran.stderr.contains("Resuming"), "{ran:?}");
    let (fixed, patched) = (ran.json(), fuzzed.project.read(APP));
    assert_eq!((ran.status, &fixed["settled"]), (Some(1), &true.into()), "{fixed:#}");
    let results = fixed["results"].as_array().unwrap();
    let hidden: Vec<_> = results.iter().filter(|it| it["was_hidden"] == true).map(verdict).collect();
    assert_eq!(hidden, ["narrowed"], "{fixed:#}");
    for (entry, status) in [
        ("give", "closed"),
        ("pix_handle", "closed"),
        ("pix_count", "closed"),
        ("pix_title", "narrowed"),
        ("pix_slot", "open"),
    ] {
        assert_eq!(fuzzed.statuses(entry), [status], "{entry}: {fixed:#}");
    }
    let diff = similar::TextDiff::from_lines(&original, &patched);
    insta::with_settings!({snapshot_path => "interface", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("hardened", diff.unified_diff().context_radius(2).to_string());
    });

    let report = fuzzed.project.read(&format!(".civguard/reports/{}.md", fuzzed.id("pix_slot")));
    for words in [
        "takes the result of `pix_slot`",
        "does not show the bounds",
        "It crashes when `result`",
        "Check first",
    ] {
        assert!(report.contains(words), "{report} lacks {words}");
    }
    let summary = fuzzed.project.read(".civguard/reports/summary.md");
    assert!(
        summary.contains(" narrowed") && summary.contains("](details.md)") && summary.lines().count() < 60,
        "{summary}"
    );
    let details = fuzzed.project.read(".civguard/reports/details.md");
    assert!(details.contains("| narrowed |") && details.contains("Gate 5, variants, passed"), "{details}");

    // As in CI: another machine, and a change that undoes a guard.
    std::fs::remove_dir_all(fuzzed.home.root().join(".cache")).unwrap();
    fuzzed.edit("!is_string_mapped(title, CIVGUARD_STRING_MAX)", "!title");
    let checked = fuzzed.run(&["verify", "--all", "--format", "json"]).json();
    let mut verdicts: Vec<_> =
        checked["results"].as_array().unwrap().iter().map(verdict).filter(|it| it != "closed").collect();
    verdicts.sort();
    assert_eq!(verdicts, ["rejected replay", "rejected replay"], "{checked:#}");

    fuzzed.project.write(APP, &original);
    std::fs::remove_file(fuzzed.project.root().join("src/civguard.h")).unwrap();
    fuzzed.project.write("all.diff", fixed["diff"].as_str().unwrap());
    assert_eq!(fuzzed.project.exec("sh", &["-c", "git init -q && git apply all.diff"]).status, Some(0));
    assert_eq!(fuzzed.project.read(APP), patched);
}

#[test]
fn an_absorbed_crossing_is_guarded_too_and_a_format_is_handed_over() {
    let fuzzed = Fuzzed::with("leftovers", &["--runs", "120"]);
    let fixed =
        fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--time", "0", "--format", "json"]).json();
    let warned = fuzzed.project.crashing_static_findings();
    let entries = warned.iter().map(|it| &it["entry"]);
    assert!(entries.clone().count() > 0 && entries.into_iter().all(|it| it == "show"), "{fixed:#}");
    assert_eq!(fuzzed.project.read(APP).matches("is_string_mapped").count(), 2);

    let format = fuzzed.findings.iter().find(|it| it["site"]["unit"] == "format").unwrap();
    let report = fuzzed.project.read(&format!(".civguard/reports/{}.md", format["id"].as_str().unwrap()));
    assert!(report.contains("the call has to change") && report.contains("Take no format"), "{report}");
}

#[test]
fn a_patch_that_breaks_a_test_is_taken_back() {
    let fuzzed = Fuzzed::new("project");
    let ran = fuzzed.run(&[
        "fix",
        "--id",
        fuzzed.id("pix_index"),
        "--min",
        "0",
        "--max",
        "6",
        "--apply",
        "--format",
        "json",
    ]);
    let fixed = ran.json();
    assert_eq!(
        (verdict(&fixed["results"][0]).as_str(), &fixed["diff"]),
        ("rejected workload", &"".into()),
        "{fixed:#}"
    );
    assert!(!fuzzed.project.read(APP).contains("is_in_domain"));
}
