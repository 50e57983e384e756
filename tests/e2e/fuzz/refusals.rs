//! What stops a campaign before it starts, and stored findings that are damaged.

use super::{APP, BUILD, POLICY, Subject, tiny};

#[track_caller]
fn assert_refused(subject: &Subject, words: &[&str]) {
    let ran = subject.fuzz("--runs 3");
    assert_eq!(ran.status, Some(2), "{ran:?}");
    assert!(words.iter().all(|words| ran.stderr.contains(words)), "{ran:?}");
}

#[test]
fn a_failed_build_or_workload_comes_with_its_log() {
    assert_refused(&tiny("echo no rule >&2; exit 3", "./app"), &["`build`", "status 3", "no rule"]);
    assert_refused(&tiny(BUILD, "./missing"), &["`./missing`", "status 127", "not found"]);
    assert_refused(&tiny(BUILD, "./app && exit 4"), &["with nothing altered", "status 4", "tiny"]);
    let subject = tiny(BUILD, "./app");
    subject.project.write("app.c", APP.replace("tiny_name())", "tiny_name() + 5)"));
    assert_refused(&subject, &["with nothing altered", "global-buffer-overflow", "app.c:6"]);
}

#[test]
fn a_build_that_escapes_the_flags_is_told_how_to_pass_them() {
    assert_refused(&tiny("/usr/bin/gcc -o app app.c tiny.c", "./app"), &["AddressSanitizer", "CC="]);
    let only_linked = "/usr/bin/gcc -g -c app.c tiny.c && $CC -o app app.o tiny.o";
    assert_refused(&tiny(only_linked, "./app"), &["did not reach its sources", "CC="]);
    assert_refused(&tiny(BUILD, "env -u LD_PRELOAD ./app"), &["keep `LD_PRELOAD`"]);
}

#[test]
fn a_campaign_with_nothing_to_attack_is_no_success() {
    let subject = tiny(BUILD, "./app");
    subject.edit("app.c", "tiny_name()", "\"\"");
    assert_refused(&subject, &["no workload crosses the interface of `tiny`"]);
    subject.edit(POLICY, "workload =", "test =");
    assert_refused(&subject, &["workload = "]);
    assert_eq!(subject.fuzz("--shard 0/2").status, Some(2));
}

#[test]
fn a_stored_finding_is_read_as_git_may_leave_it_and_a_damaged_one_is_named() {
    let subject = tiny(BUILD, "./app");
    subject.fuzz("--runs 3");
    let (project, before) = (&subject.project, subject.project.findings());
    let file = before[0]["origins"][0].as_str().unwrap();
    let text = project.read(file);
    assert!(!text.contains(project.root().to_str().unwrap()), "{text}");
    project.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(project.findings(), before);
    for (damaged, words) in
        [(&text[..40], "not a whole stored finding"), ("{\"version\": 2}", "update civguard")]
    {
        project.write(file, damaged);
        let ran = project.civguard(&["check"]);
        assert!(ran.stderr.contains(words) && ran.stderr.contains(file), "{ran:?}");
    }
}
