//! A scratch project, and the binary run in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_civguard");
/// A shell command that allows 2 GiB of data. A cap on addresses would count what is only reserved.
pub const MEMORY_CAP: &str = "ulimit -d 2097152";

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub struct Project {
    folder: TempDir,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap() };
        for (file, text) in files {
            project.write(file, text);
        }
        project
    }

    /// A copy of a folder of this repository.
    pub fn copy_of(folder: &str) -> Self {
        Self::new(&[]).with(folder)
    }

    /// The thumbnail example, with sanitizer logs in place of its stored findings.
    pub fn with_logs() -> Self {
        let project = Self::copy_of("examples/thumbnail").with("tests/fixtures/logs");
        fs::remove_dir_all(project.root().join(".civguard")).unwrap();
        project
    }

    fn with(self, folder: &str) -> Self {
        let source = repository(folder);
        for entry in ignore::WalkBuilder::new(&source).hidden(false).build() {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                let file = path.strip_prefix(&source).unwrap().to_str().unwrap();
                self.write(file, fs::read(&path).unwrap());
            }
        }
        self
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        let path = self.root().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.root().join(file)).unwrap()
    }

    /// Every file, hidden ones included, with its bytes.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let walk = ignore::WalkBuilder::new(self.root()).standard_filters(false).build().flatten();
        let name = |path: &Path| path.strip_prefix(self.root()).unwrap().display().to_string();
        walk.filter_map(|it| Some((name(it.path()), fs::read(it.path()).ok()?))).collect()
    }

    /// Runs any program in the project's root.
    pub fn exec(&self, program: &str, arguments: &[&str]) -> Ran {
        let output = Command::new(program).args(arguments).current_dir(self.root()).output();
        output.unwrap_or_else(|error| panic!("cannot run {program}: {error}")).into()
    }

    pub fn civguard(&self, arguments: &[&str]) -> Ran {
        self.exec(BINARY, arguments)
    }

    /// The findings of `check --format json`.
    pub fn findings(&self) -> Vec<Value> {
        self.checked(&[])
    }

    /// Those of static analysis that can crash the victim.
    pub fn crashing_static_findings(&self) -> Vec<Value> {
        self.static_findings().into_iter().filter(|it| it["gap"] != "only-mapped").collect()
    }

    /// Those of static analysis alone.
    pub fn static_findings(&self) -> Vec<Value> {
        self.checked(&["--only", "static"])
    }

    fn checked(&self, arguments: &[&str]) -> Vec<Value> {
        let ran = self.civguard(&[&["check", "--format", "json"], arguments].concat());
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
        ran.json()["findings"].as_array().unwrap().clone()
    }
}

#[derive(Debug)]
pub struct Ran {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// The clang to test with: `$CLANG`, else `clang-19` where it is installed, else `clang`.
pub fn clang() -> String {
    std::env::var("CLANG").unwrap_or_else(|_| {
        let versioned = Command::new("clang-19").arg("--version").output().is_ok();
        if versioned { "clang-19" } else { "clang" }.to_owned()
    })
}
