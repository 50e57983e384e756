//! `explain`, and choosing findings by ID.

use super::{example, finding, text};
use crate::support::Project;

#[test]
fn a_finding_is_told_from_the_attacker_to_the_crash() {
    let project = example();
    let id = finding(&project, "error")["id"].clone();
    let ran = project.civguard(&["explain", "--id", &text(&id)[..6]]);
    assert_eq!((ran.status, ran.stderr.as_str()), (Some(1), ""));
    let mut rest = ran.stdout.as_str();
    for part in [
        "pointer CIV, libpix (sandbox) → host, planted by `pix_error`, `log_message` CONSUMEs it",
        text(&id),
        "Check needed:  `is_string_mapped`",
        "COMMIT: `pix_error`",
        "FORWARD: `show`",
        "log_message(path, reason);",
        "CONSUME: `log_message`",
        "--> src/log.c:11:",
        "#0  CONSUME   log_message",
        "Origins:\n  crashes/error.gcc-asan.log",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part} is missing from:\n{}", ran.stdout)).1;
    }
}

#[test]
fn a_dismissed_crash_is_explained_and_not_left_open() {
    let project = example();
    let dismissed = finding(&project, "itself");
    let ran = project.civguard(&["explain", "--id", text(&dismissed["id"])]);
    assert_eq!(ran.status, Some(0));
    assert!(ran.stdout.contains(&format!("dismissed: {}", text(&dismissed["reason"]))), "{ran:?}");

    let ran = project.civguard(&["fix", "--id", text(&dismissed["id"]), "--format", "json"]);
    let result = &ran.json()["results"][0];
    assert_eq!(ran.status, Some(0));
    assert!(result["verdict"].is_null() && text(&result["reason"]).starts_with("It is dismissed"), "{ran:?}");
}

#[test]
fn bad_usage_exits_with_2_and_prints_no_result() {
    let project = example();
    for (arguments, why) in [
        ("explain --id nonesuch", "no finding has the ID `nonesuch`"),
        ("explain --class pointers", "pointer, scalar, structured, handle"),
        ("explain", "--id"),
        ("fix --id nonesuch --apply", "no finding has the ID `nonesuch`"),
        ("fix", "--all"),
        ("fix --all --id a", "cannot be used with"),
        ("fix --id a --min -1", "--max"),
        ("fix --id a --min 2 --max -1", "is greater than"),
        ("fix --id a --min 0 --max --apply", "expected a C expression"),
        ("check --format xml", "text, json, sarif"),
    ] {
        let ran = project.civguard(&arguments.split(' ').collect::<Vec<_>>());
        assert!(
            ran.status == Some(2) && ran.stdout.is_empty() && ran.stderr.contains(why),
            "{arguments}: {ran:?}"
        );
    }
}

#[test]
fn an_ambiguous_prefix_lists_its_ids() {
    let project = Project::new(&[("civguard.toml", &example().read("civguard.toml"))]);
    // With more findings than there are hexadecimal digits, two IDs start alike.
    for n in 0..17 {
        project.write(
            &format!("f{n}.c"),
            format!("int *pix_get(void);\nint f{n}(void) {{ return *pix_get(); }}\n"),
        );
        let log = format!(
            "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x1000\n    #0 0x1 in f{n} /b/f{n}.c:2\n"
        );
        project.write(&format!("crashes/{n}.log"), log);
    }
    let mut ids: Vec<String> = project.findings().iter().map(|finding| text(&finding["id"]).into()).collect();
    ids.sort();
    let pair = ids.windows(2).find(|pair| pair[0][..1] == pair[1][..1]).unwrap();
    let ran = project.civguard(&["explain", "--id", &pair[0][..1]]);
    assert!(ran.status == Some(2) && pair.iter().all(|id| ran.stderr.contains(id)), "{ran:?}");
}

#[test]
fn a_class_is_explained_without_a_project() {
    for class in ["pointer", "scalar", "structured", "handle"] {
        let ran = Project::new(&[]).civguard(&["explain", "--class", class]);
        assert_eq!(ran.status, Some(0));
        assert!(ran.stdout.starts_with(&format!("## {class}\n\nThe attacker")), "{ran:?}");
        assert_eq!(ran.stdout.matches("## ").count(), 1);
    }
}
