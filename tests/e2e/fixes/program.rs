//! A case as a real program: built with AddressSanitizer, and run against a library that lies.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::support::{Project, Ran, clang, repository};

pub const APP: &str = "src/app.c";
/// How many hostile values `pix.c` has of each kind. The first is the one that is reported.
pub const VARIANTS: usize = 4;
const SANITIZED: [&str; 2] = ["-g", "-fsanitize=address"];

pub struct Program {
    folder: TempDir,
}

impl Program {
    /// Neither gcc nor clang may warn.
    pub fn build(project: &Project, flags: &[&str]) -> Self {
        let program = Self { folder: tempfile::tempdir().unwrap() };
        let (source, path, rest) = (project.root().join(APP), program.path(), rest());
        let strict = [&["-Wall", "-Wextra", "-Wshadow", "-Werror", source.to_str().unwrap()], flags].concat();
        let link = [&SANITIZED[..], &[rest.to_str().unwrap(), "-o", path.to_str().unwrap()]].concat();
        for (compiler, own) in [("gcc".into(), link), (clang(), vec!["-fsyntax-only"])] {
            let built = project.exec(&compiler, &[&strict[..], &own].concat());
            assert_eq!(built.status, Some(0), "{}\n{}", built.stderr, project.read(APP));
        }
        program
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("app")
    }

    /// Crossings count from 1, so an attack on 0 is an honest run.
    pub fn attack(&self, crossing: usize, variant: usize) -> Ran {
        let mut command = Command::new(self.path());
        command.env("ATTACK", crossing.to_string()).env("VARIANT", variant.to_string());
        command.env("ASAN_OPTIONS", "detect_leaks=0").output().unwrap().into()
    }
}

/// The number that `pix.c` or `harness.c` printed under this name at exit.
pub fn figure(ran: &Ran, name: &str) -> usize {
    let number = ran.stderr.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    number.unwrap_or_else(|| panic!("the program did not reach its exit: {}", ran.stderr)).parse().unwrap()
}

/// The library, `main` and the harness as one object, which every case links.
fn rest() -> &'static PathBuf {
    static OBJECT: OnceLock<PathBuf> = OnceLock::new();
    OBJECT.get_or_init(|| {
        let object = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("fixes.o");
        let sources = ["project/lib/pix.c", "project/src/main.c", "harness.c"]
            .map(|it| repository("tests/e2e/fixes").join(it));
        let built = Command::new("gcc").args(["-g", "-r", "-o"]).arg(&object).args(sources).status();
        assert!(built.unwrap().success());
        object
    })
}
