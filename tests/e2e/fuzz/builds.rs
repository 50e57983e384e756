//! Build systems, the cache, and confinement.

use std::net::TcpListener;

use super::{BUILD, tiny};
use crate::support::{BINARY, Ran};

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

#[test]
fn commands_get_no_key_no_network_and_no_file_of_the_users() {
    let (listener, outside) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    let (port, outside) = (listener.local_addr().unwrap().port(), outside.path().display());
    let checks = format!(
        "test -z \"$CIVGUARD_API_KEY\" && test $(id -u) != 0 && \
         ! test -e {outside} && ! bash -c ': <>/dev/tcp/127.0.0.1/{port}'"
    );
    // Each run starts from the same files.
    let subject =
        tiny(&format!("{checks} && {BUILD}"), &format!("{checks} && rm tiny.c && mkdir made && ./app"));
    let ran = Ran::from(subject.command("--runs 6").env("CIVGUARD_API_KEY", "secret").output().unwrap());
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(subject.project.root().join("tiny.c").exists());
    assert!(subject.stored().values().all(|stored| stored["reproduces"] == true));
}

#[test]
fn without_bubblewrap_there_is_a_warning_and_the_same_finding() {
    let (subject, tools) = (tiny(BUILD, "./app"), tempfile::tempdir().unwrap());
    for tool in ["gcc", "as", "ld"] {
        std::os::unix::fs::symlink(format!("/usr/bin/{tool}"), tools.path().join(tool)).unwrap();
    }
    let ran =
        Ran::from(subject.command("--runs 3 --format json").env("PATH", tools.path()).output().unwrap());
    assert!(ran.stderr.contains("warning: bubblewrap (bwrap) is not installed"), "{ran:?}");
    subject.assert_finds_marks(&ran.json(), &["app.c"]);
}
