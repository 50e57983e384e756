//! Guesses how the project is built and tested, from the files at its root.

use std::path::Path;

use bstr::ByteSlice;

#[derive(Default)]
pub struct Commands {
    pub build: Option<&'static str>,
    pub test: Option<&'static str>,
}

pub fn guess(root: &Path) -> Commands {
    let has = |file: &str| root.join(file).is_file();
    let text = |file: &str| crate::disk::read(&root.join(file)).unwrap_or_default();
    let has_target = |target: &str| {
        let makefiles = ["Makefile.in", "GNUmakefile", "Makefile", "makefile"].map(text);
        let rules =
            makefiles.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once_str(":"));
        rules.into_iter().any(|(targets, _)| {
            !targets.starts_with(b"\t") && targets.fields().any(|it| it == target.as_bytes())
        })
    };
    let make_test = match () {
        () if has("Makefile.am") || has_target("check") => Some("make check"),
        () => has_target("test").then_some("make test"),
    };
    let (build, test) = match () {
        () if has("configure") => ("./configure && make", make_test),
        () if has("CMakeLists.txt") => {
            let text = text("CMakeLists.txt").to_lowercase();
            let has_tests = text.contains_str("enable_testing") || text.contains_str("include(ctest)");
            ("cmake -B build && cmake --build build", has_tests.then_some("ctest --test-dir build"))
        }
        () if has("meson.build") => {
            let has_tests = text("meson.build").contains_str("test");
            ("meson setup build && meson compile -C build", has_tests.then_some("meson test -C build"))
        }
        () if has("configure.ac") => ("autoreconf -fi && ./configure && make", make_test),
        () if ["GNUmakefile", "Makefile", "makefile"].into_iter().any(has) => ("make", make_test),
        () => return Commands::default(),
    };
    Commands { build: Some(build), test }
}
