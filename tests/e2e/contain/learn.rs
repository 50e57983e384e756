//! How the allowlist is learnt, and learnt again.

use super::{HEADER, STRICT, Subject, assert_says};

#[test]
fn a_failed_check_applies_nothing_and_a_region_needs_a_trusted_caller_that_runs() {
    let notes = Subject::notes();
    let ran = notes.try_contain(&["--around", "note_render", "--hostile", "./show notes/monday"]);
    assert!(ran.status == Some(1) && ran.stderr.contains("nothing was denied"), "{ran:?}");
    assert!(!notes.project.root().join(HEADER).exists());
    for (arguments, message) in [
        (&["--around", "ping"][..], "no trusted C file"),
        (
            &["--around", "perror", "--in", "main"],
            "no workload or test reaches the call of `perror` in `main`",
        ),
        (&["--hostile", "./show notes/week"], "nothing to contain"),
    ] {
        let ran = notes.try_contain(arguments);
        assert!(ran.status == Some(2) && ran.stderr.contains(message), "{ran:?}");
    }
}

#[test]
fn learning_again_adds_what_a_new_workload_needs_and_keeps_the_users_lines() {
    let notes = Subject::notes();
    notes.replace("src/main.c", "\n", "\r\n");
    notes.contain(&["--around", "note_render"]);
    notes.replace(
        HEADER,
        "    {NULL, 0},",
        "    /* Ours. */\n    {\"./ours\", CIVGUARD_READ},\n    {NULL, 0},",
    );
    let (header, main) = (notes.project.read(HEADER), notes.project.read("src/main.c"));
    assert_eq!(main.matches('\n').count(), main.matches("\r\n").count());

    // From another working directory, and with a name that is no C string as it stands.
    notes.project.write("more/\"??", "");
    notes.project.write("ours", "Ours.\n");
    notes.replace("civguard.toml", "make check", "./show ours && cd notes && ../show ../more/*");
    assert_says(&notes.contain(&["--around", "note_render"]), "New system calls: 0, paths: 1,");
    let row = "{\"../more/\\042\\077\\077\", CIVGUARD_READ},\n    {NULL, 0},";
    assert_eq!(notes.project.read(HEADER), header.replace("{NULL, 0},", row));
    assert_eq!(notes.project.read("src/main.c"), main);
    notes.make("gcc", STRICT);
}

#[test]
fn a_list_that_proves_too_tight_is_learnt_again() {
    const APP: &str = "int lib_read(char *);\nint main(int n, char **a) { return lib_read(a[1]); }\n";
    const LIBRARY: &str =
        "#include <fcntl.h>\nint lib_read(char *path) { return open(path, O_RDONLY) < 0; }\n";
    // The run that the list is first learnt from does not read what the next one does.
    let subject =
        Subject::of(APP, LIBRARY, "./app $(grep -qs 'only_reports = 0' contained_* && echo b || echo a)");
    subject.project.write("a", "");
    subject.project.write("b", "");
    assert_says(
        &subject.contain(&["--around", "lib_read"]),
        "too tight for an honest run, and was learnt again",
    );
    assert_says(&subject.project.read("contained_lib_read.h"), "\"./b\"");
}
