//! Build systems, and the cache.

use super::{BUILD, tiny};
use crate::support::BINARY;

fn assert_works(build: &str, workload: &str, files: &[(&str, &str)]) {
    let subject = tiny(build, workload);
    for (file, text) in files {
        subject.project.write(file, text);
    }
    subject.assert_finds_marks(&subject.campaign("gcc", "--runs 3"), &["app.c"]);
}

#[test]
fn a_makefile_that_ignores_the_environment_and_strips() {
    let makefile = "CC=gcc\nCFLAGS=-O2 -flto\nLDFLAGS=-s\napp: app.o tiny.o\n";
    assert_works("make", "./app", &[("Makefile", makefile)]);
}

#[test]
fn the_flags_in_cc_reach_the_build() {
    let subject = tiny(BUILD, "./app");
    subject.edit("tiny.c", "\"tiny\"", "NAME");
    let compiler = r#"ccache gcc -std=gnu11 -D 'NAME="a b"'"#;
    subject.assert_finds_marks(&subject.campaign(compiler, "--runs 3"), &["app.c"]);
    let without = subject.fuzz("--runs 3");
    assert!(without.status == Some(2) && without.stderr.contains("NAME"), "{without:?}");
}

#[test]
fn a_folder_whose_name_is_not_utf8_is_refused_by_name() {
    let subject = tiny(BUILD, "./app");
    let script = format!(
        "odd=$(printf 'caf\\351'); mkdir $odd; cp *.* $odd; XDG_CACHE_HOME=$PWD/cache '{BINARY}' fuzz $odd"
    );
    let ran = subject.project.exec("sh", &["-c", &script]);
    assert!(ran.status == Some(2) && ran.stderr.contains(r#"caf\xE9" is not UTF-8"#), "{ran:?}");
}

#[test]
fn cmake() {
    let lists = "cmake_minimum_required(VERSION 3.13)\nproject(tiny C)\nadd_library(tiny STATIC tiny.c)\n\
                 add_executable(app app.c)\ntarget_link_libraries(app tiny)\n";
    assert_works(
        "cmake -B out -DCMAKE_BUILD_TYPE=Release && cmake --build out",
        "out/app",
        &[("CMakeLists.txt", lists)],
    );
}

#[test]
fn meson() {
    let description =
        "project('tiny', 'c')\nexecutable('app', 'app.c', link_with: shared_library('tiny', 'tiny.c'))\n";
    assert_works("meson setup out && meson compile -C out", "out/app", &[("meson.build", description)]);
}

#[test]
fn autotools_with_libtool() {
    let configure = "AC_INIT([tiny], [1])\nAM_INIT_AUTOMAKE([foreign no-dependencies])\nLT_INIT([disable-static])\n\
                     AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let makefile = "lib_LTLIBRARIES = libtiny.la\nlibtiny_la_SOURCES = tiny.c\nbin_PROGRAMS = app\napp_LDADD = libtiny.la\n";
    assert_works(
        "autoreconf -i && ./configure && make",
        "./app",
        &[("configure.ac", configure), ("Makefile.am", makefile)],
    );
}

#[test]
fn a_build_is_kept_until_a_source_changes_and_a_finding_outlasts_that() {
    let subject = tiny(BUILD, "./app");
    let first = subject.fuzz("--runs 3");
    assert!(first.stderr.contains("Building"), "{first:?}");
    assert!(!subject.project.root().join("app").exists());
    let names: Vec<_> = subject.stored().into_keys().collect();
    assert!(!subject.fuzz("--runs 3").stderr.contains("Building"));

    subject.edit("app.c", "int main", "int unrelated;\n\nint main");
    let finding = &subject.project.findings()[0];
    assert_eq!((&finding["evidence"], &finding["site"]["line"]), (&"fuzzer".into(), &8.into()));
    let again = subject.fuzz(&format!("--id {}", finding["id"].as_str().unwrap()));
    assert!(again.stderr.contains("Building") && again.stdout.contains("app.c:8: pointer CIV"), "{again:?}");
    assert_eq!(subject.stored().into_keys().collect::<Vec<_>>(), names);
}

/// Each edit changes what the program prints, by a way that its Makefile does not know of.
#[test]
fn no_edit_leaves_a_stale_binary() {
    let makefile = "FLAG = 1\napp: app.o tiny.o\n\t$(CC) -o app app.o tiny.o\napp.o: app.c\n\t$(CC) -DFLAG=$(FLAG) -include forced.h -c app.c\n\
                    tiny.o:\n\t$(CC) -c tiny.c\n";
    let app = "#include <stdio.h>\n#include \"tiny.h\"\n#include \"part.c\"\n#include \"data.inc\"\nint main(void)\n{\n    \
               printf(\"<%d %d %d %d %s>\\n\", FLAG, PART, DATA, FORCED, tiny_name());\n    return 3;\n}\n";
    let subject = tiny("make", "./app");
    let parts = [
        ("part.c", "#define PART 1\n"),
        ("data.inc", "#define DATA 1\n"),
        ("forced.h", "#define FORCED 1\n"),
    ];
    for (file, text) in [("Makefile", makefile), ("app.c", app)].into_iter().chain(parts) {
        subject.project.write(file, text);
    }
    for (file, old, new, printed) in [
        ("app.c", "return", "return", "<1 1 1 1 tiny>"),
        ("part.c", "1", "2", "<1 2 1 1 tiny>"),
        ("data.inc", "1", "2", "<1 2 2 1 tiny>"),
        ("forced.h", "1", "2", "<1 2 2 2 tiny>"),
        ("Makefile", "FLAG = 1", "FLAG = 2", "<2 2 2 2 tiny>"),
        ("tiny.c", "\"tiny\";", "\"huge\";", "<2 2 2 2 huge>"),
    ] {
        // The size and the time stay as they were, as after `cp -p`.
        let path = subject.project.root().join(file);
        let time = path.metadata().unwrap().modified().unwrap();
        subject.edit(file, old, new);
        std::fs::File::open(path).unwrap().set_modified(time).unwrap();
        let ran = subject.fuzz("--runs 1");
        assert!(ran.stderr.contains(printed), "after an edit of {file}: {ran:?}");
    }
}
