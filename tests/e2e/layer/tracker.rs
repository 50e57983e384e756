//! What a built layer lets through, and what it refuses.

use super::{HEADER, edit, generate, layered, shell};
use crate::support::{Project, clang};

const HONEST: &str = "constant static heap libc early aligned mapping argument environment error translation thread \
    jump buffered fork frame";
const LIES: &str = "at-heap at-global at-stack at-rodata null freed unterminated unmapped protected stale take word \
    count cursor name length context stream variadic";
const RUN: &str = "BOX=variable AFTER_JUMP=${AFTER_JUMP:-heap} ASAN_OPTIONS=detect_leaks=0 ./app";

/// With a contract for the stream, which only a crash would have inferred.
fn with_stream() -> Project {
    let project = layered();
    edit(&project, HEADER, "box_print(way, out): ", "box_print(way, out): out lent stream; ");
    generate(&project);
    project
}

fn build(project: &Project, command: &str) {
    let ran = shell(project, command);
    assert_eq!(ran.status, Some(0), "{command}: {ran:?}");
}

fn assert_honest(project: &Project, settings: &str, expected: &str) {
    let ran = shell(project, &format!("{settings} {RUN} {HONEST}"));
    assert_eq!((ran.status, ran.stdout.as_str(), ran.stderr.as_str()), (Some(0), expected, ""));
}

fn assert_refused(project: &Project, command: &str) {
    let ran = shell(project, command);
    let is_refused = ran.stderr.contains("broke a contract") || ran.stderr.contains("changed a stream");
    assert!(
        is_refused && matches!(ran.status, Some(3 | 70)) && !ran.stdout.contains("SECRET"),
        "{command}: {ran:?}"
    );
}

#[test]
fn honest_answers_pass_and_lies_are_refused() {
    let plain = Project::copy_of("tests/e2e/layer/project");
    build(&plain, "make");
    let expected = shell(&plain, &format!("{RUN} {HONEST}")).stdout;
    assert!(
        expected.ends_with("after 1\n")
            && shell(&plain, &format!("{RUN} lie-at-heap")).stdout.contains("SECRET")
    );

    let (project, clang) = (with_stream(), clang());
    let strict = "-Wall -Wextra -Werror -Wno-use-after-free -Wno-clobbered -Wno-unknown-warning-option";
    let builds = [
        format!("make -B CC=gcc CFLAGS='-O2 -D_FORTIFY_SOURCE=2 {strict}'"),
        "make -B CC=gcc CFLAGS='-g -fsanitize=address'".into(),
        format!("make -B CC={clang} CFLAGS='-O2 -fvisibility=default {strict}'"),
        "make -B && g++ -O1 -Wall -Werror -x c++ -o app src/app.c -x none -L. -lbox -Wl,-rpath,'$ORIGIN'"
            .into(),
    ];
    for command in builds {
        build(&project, &command);
        // A sanitizer's hooks come too late for a library's constructor.
        if command.contains("sanitize") {
            let ran = shell(&project, &format!("{RUN} {}", HONEST.replace("early ", "")));
            assert_eq!((ran.status, ran.stderr.as_str()), (Some(0), ""));
        } else {
            assert_honest(&project, "", &expected);
        }
        LIES.split_whitespace().for_each(|lie| assert_refused(&project, &format!("{RUN} lie-{lie}")));
        // What the host allocates after a longjmp is its own.
        assert_refused(&project, &format!("AFTER_JUMP=lie-at-heap; {RUN} jump"));
    }
    build(&project, "make -B CFLAGS='-DCIVGUARD_UNCHECKED -Wall -Werror -Wno-use-after-free'");
    assert_honest(&project, "", &expected);
}

/// In Latin-1 the C library converts each translation, into a block that the host has had it allocate.
#[test]
fn translations_pass_in_german() {
    let project = layered();
    build(&project, "make && mkdir locales");
    for charset in ["UTF-8", "ISO-8859-1"] {
        build(&project, &format!("localedef -i de_DE -f {charset} locales/de_DE.{charset}"));
        let ran = shell(
            &project,
            &format!(
                "export LOCPATH=locales LC_ALL=de_DE.{charset}; {RUN} error translation | tr -cd '\\n -~'"
            ),
        );
        let has_both = ran.stdout.matches("Datei oder Verzeichnis").count() == 2
            && ran.stdout.contains("Unbekannter Rechner");
        assert!(has_both && ran.stderr.is_empty(), "{ran:?}");
    }
}

#[test]
fn a_library_in_the_program_can_name_variables_only_where_it_has_some_to_hand_out() {
    let project = Project::copy_of("tests/e2e/layer/project");
    generate(&project);
    build(&project, "cc -pthread -o app src/app.c lib/box.c");
    assert_eq!(shell(&project, &format!("{RUN} constant static heap libc thread")).status, Some(0));
    ["heap", "stack"].iter().for_each(|it| assert_refused(&project, &format!("{RUN} lie-at-{it}")));
    let checked = project.civguard(&["check"]);
    assert!(checked.status == Some(1) && checked.stdout.contains("stops crashes only"), "{checked:?}");
    // The same contracts are strict for a shared library.
    build(&project, "make -B");
    assert_refused(&project, &format!("{RUN} lie-at-global"));
}

#[test]
fn where_the_tracker_cannot_work_the_start_says_so() {
    let project = layered();
    let allocator = "extern void *__libc_malloc(unsigned long);\nvoid *malloc(unsigned long n) { return __libc_malloc(n); }\n";
    project.write("allocator.c", allocator);
    project.write(
        "loader.c",
        "#include <dlfcn.h>\nint main(void) { return !dlopen(\"./plugin.so\", RTLD_NOW); }\n",
    );
    let builds = [
        "cc -static -pthread -o app src/app.c lib/box.c",
        "cc -pthread -o app src/app.c lib/box.c allocator.c",
        "cc -shared -fPIC -pthread -o plugin.so src/app.c lib/box.c && cc -o app loader.c -ldl",
    ];
    for command in builds {
        build(&project, command);
        let ran = shell(&project, &format!("{RUN} heap"));
        assert!(
            ran.status == Some(70) && ran.stderr.contains("cannot see what the library allocates"),
            "{command}: {ran:?}"
        );
    }
}
