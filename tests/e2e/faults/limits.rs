//! Inputs other than C that are past a limit, or that never end.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{capped, project};
use crate::support::Project;

const REPORT: &str =
    "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x10\n    #0 0x1 in far far.c:1\n\n";

fn huge(project: &Project, file: &str, start: &str) {
    project.write(file, start);
    File::options().write(true).open(project.root().join(file)).unwrap().set_len(3 << 30).unwrap();
}

#[test]
fn a_report_at_the_end_of_a_3_gb_log_is_read() {
    let project = project();
    huge(&project, "huge.log", "the start\n");
    let mut log = File::options().append(true).open(project.root().join("huge.log")).unwrap();
    write!(log, "\n{REPORT}").unwrap();
    let ran = capped(&project, "check --findings huge.log");
    assert!(ran.stdout.contains("1 crash read") && ran.stderr.contains("64 KiB"), "{ran:?}");
}

#[test]
fn a_file_that_is_parsed_whole_is_refused_by_name() {
    let project = project();
    let files =
        ["compile_commands.json", ".civguard/findings/a.json", ".civguard/verdicts/b.json", "c.sarif"];
    files.iter().for_each(|file| huge(&project, file, r#"{"version": "2.1.0", "runs": ["#));
    let ran = capped(&project, "check --findings c.sarif");
    assert!(ran.status == Some(2) && ran.stdout.contains("1 open finding"), "{ran:?}");
    let warnings = ran.stderr;
    assert!(files.iter().all(|file| warnings.contains(file)), "{warnings}");
    assert_eq!(warnings.matches("past the limit of").count(), files.len(), "{warnings}");
}

#[test]
fn an_input_that_a_command_needs_ends_it_by_name() {
    let project = project();
    let id = project.findings()[0]["id"].as_str().unwrap().to_owned();
    huge(&project, "huge", "");
    assert_eq!(project.exec("mkfifo", &["pipe"]).status, Some(0));
    symlink("/dev/zero", project.root().join("endless")).unwrap();
    for (arguments, cause) in [
        ("check --policy huge".into(), "1 MiB"),
        ("check --policy pipe".into(), "not a regular file"),
        ("check --baseline endless".into(), "128 MiB"),
        ("verify --all --patch endless".into(), "128 MiB"),
        (format!("fix --id {id} --reply huge"), "128 MiB"),
    ] {
        let ran = capped(&project, &arguments);
        let file = arguments.rsplit(' ').next().unwrap();
        assert!(ran.status == Some(2) && ran.stderr.contains(file) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn reports_past_the_count_are_refused_by_name() {
    let project = project();
    project.write("many.log", REPORT.repeat(30_000));
    let ran = capped(&project, "check --findings many.log");
    assert!(ran.stderr.contains("many.log") && ran.stderr.contains("10000 reports"), "{}", ran.stderr);
    assert!(ran.stdout.contains("10000 crashes read") && ran.stdout.contains("`sound`"));
}

#[test]
fn stacks_past_their_size_are_refused_by_name() {
    let project = project();
    let frames: String =
        (1..500).map(|it| format!("    #{it} 0x1 in {} far.c:1\n", "f".repeat(60_000))).collect();
    project.write("wide.log", format!("{}\n{frames}\n", REPORT.trim_end()).repeat(6));
    let ran = capped(&project, "check --findings wide.log");
    assert!(ran.stderr.contains("wide.log") && ran.stderr.contains("128 MiB of stacks"), "{}", ran.stderr);
    assert!(ran.stdout.contains("5 crashes read") && ran.stdout.contains("`sound`"));
}

#[test]
fn the_largest_numbers_in_a_report_overflow_nothing() {
    let (project, most) = (Project::with_logs(), u32::MAX);
    let log = |place: String| REPORT.replace("far far.c:1", &format!("draw_preview src/preview.c:{place}"));
    project.write("crashes/line.log", log(most.to_string()));
    project.write("crashes/column.log", log(format!("19:{most}")));
    project.write("crashes/run/app.log", log("19".into()));
    let call = format!("pix_decode(0x1 [size: 0], 0x600 [size: {}]) @ 0x1\n", u64::MAX);
    project.write("crashes/run/input.log", call + "~> write 0x1 -> 0x10 at shared buffer 0x608\n");
    let ran = capped(&project, "check");
    assert!(ran.status == Some(1) && ran.stdout.contains("11 crashes read"), "{ran:?}");
}

#[test]
fn an_archive_writes_nothing_and_expands_only_so_far() {
    let (project, outside) = (project(), Project::new(&[("secret.log", REPORT)]));
    let (absolute, secret) = (outside.root().join("made.log"), outside.root().join("secret.log"));
    let relative = format!("../../../../../..{}", absolute.display());
    let mut archive = tar::Builder::new(Vec::new());
    for name in [absolute.to_str().unwrap(), &relative, "../sound.c"] {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(REPORT.len() as u64);
        header.set_cksum();
        archive.append(&header, REPORT.as_bytes()).unwrap();
    }
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    archive.append_link(&mut link, "link.log", secret).unwrap();
    project.write("crashes/escape.tar", archive.into_inner().unwrap());
    let before = (project.files(), outside.files());
    let ran = capped(&project, "check --findings crashes");
    assert!(ran.stdout.contains("3 crashes read") && !ran.stdout.contains(".."), "{ran:?}");
    assert_eq!((project.files(), outside.files()), before);

    fs::remove_file(project.root().join("crashes/escape.tar")).unwrap();
    let mut zeros = GzEncoder::new(Vec::new(), Compression::fast());
    zeros.write_all(&[0; 1 << 20]).unwrap();
    project.write("bomb.gz", zeros.finish().unwrap().repeat(3 << 10));
    let ran = capped(&project, "check --findings bomb.gz");
    assert!(ran.status == Some(2) && ran.stdout.contains("1 open finding"), "{ran:?}");
    assert!(ran.stderr.contains("bomb.gz") && ran.stderr.contains("2 GiB"), "{ran:?}");
}
