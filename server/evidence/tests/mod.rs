//! Tests of `read` on files in a scratch project.

mod archives;
mod compiled;
mod conffuzz;
mod forms;
mod logs;
mod properties;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Paths, Reports, read};
use crate::finding::{Crash, Frame};

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn read(&self, path: &str) -> Reports {
        read(self.0.path(), &Paths::named([self.path(path)]), &Default::default())
    }

    /// The crashes at `path`, which must give no problem.
    fn crashes(&self, path: &str) -> Vec<Crash> {
        let reports = self.read(path);
        assert_eq!(reports.problems, []);
        reports.crashes
    }

    fn crash(&self, path: &str) -> Crash {
        let [crash] = self.crashes(path).try_into().unwrap();
        crash
    }
}

fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/evidence").join(name))
        .unwrap()
}

fn crash_of(log: &str) -> Crash {
    Scratch::new().write("log", log).crash("log")
}

fn functions(stack: &[Frame]) -> Vec<&str> {
    stack.iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
}

fn origins(crashes: &[Crash]) -> Vec<&str> {
    crashes.iter().map(|crash| crash.origin.as_str()).collect()
}

#[track_caller]
fn assert_gap(crash: &Crash, words: &str) {
    assert!(crash.gaps.iter().any(|gap| gap.contains(words)), "{:?}", crash.gaps);
}

#[track_caller]
fn assert_only_problem(reports: &Reports, words: &str) {
    let [problem] = &reports.problems[..] else { panic!("{:?}", reports.problems) };
    assert!(problem.message.contains(words) && problem.remedy.is_some(), "{problem:?}");
}

/// A whole report of a read at `address`.
fn segv(address: u64) -> String {
    format!(
        "==7==ERROR: AddressSanitizer: SEGV on unknown address {address:#014x} (pc 0x555555555200 bp 0x1 sp 0x2 T0)\n\
         ==7==The signal is caused by a READ memory access.\n    \
         #0 0x555555555200 in show /build/demo/show.c:12\n    \
         #1 0x555555555300 in main /build/demo/main.c:30\n\n\
         SUMMARY: AddressSanitizer: SEGV /build/demo/show.c:12 in show\n"
    )
}
