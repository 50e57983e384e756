//! `check`: its text, its exit status, and where it looks.

use std::fs;
use std::process::Command;

use super::{example, finding, text};
use crate::support::{BINARY, Project, Ran};

/// Removes every log but one.
fn keep_log(project: &Project, log: &str) {
    for entry in fs::read_dir(project.root().join("crashes")).unwrap().flatten() {
        if !entry.file_name().to_string_lossy().starts_with(log) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
}

#[test]
fn a_finding_is_shown_as_a_compiler_would() {
    let project = example();
    keep_log(&project, "error");
    let id = finding(&project, "error")["id"].clone();
    let ran = project.civguard(&["check", "--only", "fuzzer"]);
    assert_eq!((ran.status, ran.stderr.as_str()), (Some(1), ""));
    let expected = r"error: pointer CIV: libpix controls `message` through `pix_error`
  --> src/log.c:11:17
   |
11 |     for (i = 0; message[i] != '\0' && message[i] != '\n'; i++)
   |                 ^^^^^^^ `log_message` CONSUMEs it by reading through it
   |
   = impact: availability, integrity (invalid read)
   = check: `is_string_mapped` (it must be readable up to its NUL)
   = id: ID (1 crash, medium confidence)

1 crash read: 1 open finding.
`civguard explain --id ID` tells a finding's story, and `civguard fix --id ID` writes its guard.
";
    assert_eq!(ran.stdout.replace(text(&id), "ID"), expected);
}

#[test]
fn writes_come_before_reads_and_open_findings_before_guarded_ones() {
    let project = example();
    let titles = || -> Vec<String> {
        let shown = project.civguard(&["check"]).stdout;
        shown.lines().filter(|line| line.contains(" CIV")).map(Into::into).collect()
    };
    assert!(titles()[0].contains("controls `length`"), "{:?}", titles());
    let guard = "if (!is_in_domain(length, 0, sizeof title))\n        return -1;\n    memcpy(";
    project.write("src/main.c", project.read("src/main.c").replace("memcpy(", guard));
    assert_eq!(titles().last().unwrap(), "note: scalar CIV in `length` is guarded, and not yet verified");
}

#[test]
fn what_is_dismissed_is_only_counted_and_is_not_left_open() {
    let project = example();
    keep_log(&project, "itself");
    let ran = project.civguard(&["check", "--only", "fuzzer"]);
    assert_eq!(ran.status, Some(0));
    assert!(ran.stdout.starts_with("1 crash read: 0 open findings, 1 crash dismissed.\n"), "{ran:?}");
    assert!(
        project.civguard(&["check", "--all"]).stdout.contains("\ndismissed: crashes/itself.gcc-asan.log")
    );
}

#[test]
fn a_crash_that_is_not_placed_gets_a_line_and_is_left_open() {
    let project = example();
    keep_log(&project, "pixels");
    fs::remove_dir_all(project.root().join("src")).unwrap();
    let ran = project.civguard(&["check"]);
    assert_eq!(ran.status, Some(1));
    assert!(ran.stdout.starts_with("not placed: crashes/pixels.clang-asan.log"), "{ran:?}");
    assert!(
        ran.stdout.ends_with("analysed.\n1 crash read: 0 open findings, 1 crash not placed.\n"),
        "{ran:?}"
    );
}

#[test]
fn a_run_without_evidence_does_not_pass_for_a_clean_one() {
    let project = example();
    fs::remove_dir_all(project.root().join("crashes")).unwrap();
    let ran = project.civguard(&["check", "--only", "fuzzer"]);
    assert!(ran.status == Some(0) && ran.stderr.contains("no crash report was read"), "{ran:?}");
}

#[test]
fn a_missing_findings_argument_is_an_error_that_hides_nothing() {
    let project = example();
    let ran =
        project.civguard(&["check", "--findings", "nowhere", "--findings", "./crashes/", "--format", "json"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("cannot read the findings"), "{ran:?}");
    assert_eq!(ran.json()["findings"].as_array().unwrap(), &project.findings());
}

#[test]
fn the_root_is_found_from_below_or_named_from_elsewhere() {
    let project = example();
    let below: Ran =
        Command::new(BINARY).arg("check").current_dir(project.root().join("libpix")).output().unwrap().into();
    assert!(below.stdout.contains("--> ../src/log.c:11:"), "{below:?}");

    let expected = project.findings();
    let elsewhere = Project::new(&[("other.toml", &project.read("civguard.toml"))]);
    fs::remove_file(project.root().join("civguard.toml")).unwrap();
    let ran = elsewhere.civguard(&[
        "check",
        project.root().to_str().unwrap(),
        "--policy",
        "other.toml",
        "--format",
        "json",
    ]);
    assert_eq!(ran.json()["findings"].as_array().unwrap(), &expected);
}

#[test]
fn no_control_character_reaches_the_terminal() {
    let project = example();
    project.write("civguard.toml", project.read("civguard.toml").replace("\"libpix\"", r#""lib\u001b[2J""#));
    project.write("src/log.c", project.read("src/log.c").replace("i++)", "i++) /* \x1b[2J\x07 */"));
    let crashes = project.root().join("crashes");
    fs::rename(crashes.join("error.gcc-asan.log"), crashes.join("error.\x1b[2J")).unwrap();
    let id = finding(&project, "error")["id"].clone();
    for arguments in [&["check", "--all"][..], &["explain", "--id", text(&id)]] {
        let shown = project.civguard(arguments).stdout;
        assert!(shown.contains("lib\u{fffd}[2J") && !shown.contains(['\x1b', '\x07']), "{shown:?}");
    }
}

#[test]
fn colour_needs_a_terminal_and_no_objection() {
    let project = example();
    let spawn = "import pty, sys; pty.spawn(sys.argv[1:])";
    let on_terminal = |setting| {
        let ran = project.exec(
            "env",
            &[
                "-u",
                "NO_COLOR",
                "-u",
                "CLICOLOR",
                "TERM=xterm",
                setting,
                "python3",
                "-c",
                spawn,
                BINARY,
                "check",
            ],
        );
        assert!(ran.stdout.contains("open findings"), "{ran:?}");
        ran.stdout.contains('\x1b')
    };
    assert_eq!(["A=1", "NO_COLOR=1"].map(on_terminal), [true, false]);
}

#[test]
fn a_closed_pipe_changes_nothing() {
    let project = example();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran: Ran =
        Command::new(BINARY).arg("check").current_dir(project.root()).stdout(writer).output().unwrap().into();
    assert_eq!((ran.status, ran.stderr.as_str()), (Some(1), ""));
}
