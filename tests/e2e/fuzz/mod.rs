//! `civguard fuzz`, with real compilers, AddressSanitizer and bubblewrap.

mod builds;
mod campaigns;
mod confinement;
mod forks;
mod linking;
mod reach;
mod refusals;
mod servers;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{BINARY, Project, Ran};

pub const POLICY: &str = "civguard.toml";
/// The smallest program with one CIV, and the library that it trusts.
pub const APP: &str = "#include <stdio.h>\n#include \"tiny.h\"\n\nint main(void)\n{\n    \
    return puts(tiny_name()) < 0; // CIV tiny_name pointer tiny_name()\n}\n";
const HEADER: &str = "const char *tiny_name(void);\n";
const LIBRARY: &str = "#include \"tiny.h\"\nconst char *tiny_name(void) { return \"tiny\"; }\n";
pub const BUILD: &str = "$CC -o app app.c tiny.c";

/// A project, with a cache of its own.
pub struct Subject {
    pub project: Project,
    cache: TempDir,
}

pub fn tiny(build: &str, workload: &str) -> Subject {
    let policy = format!(
        "[[compartment]]\nname = \"tiny\"\nmodel = \"sandbox\"\ninterface = [\"tiny_*\"]\nsources = [\"tiny.c\"]\n\n\
         [run]\nbuild = {build:?}\nworkload = {workload:?}\n"
    );
    Subject::of(Project::new(&[(POLICY, &policy), ("app.c", APP), ("tiny.h", HEADER), ("tiny.c", LIBRARY)]))
}

impl Subject {
    pub fn of(project: Project) -> Self {
        Self { project, cache: tempfile::tempdir().unwrap() }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.arg("fuzz").args(arguments.split_whitespace()).current_dir(self.project.root());
        command.env("XDG_CACHE_HOME", self.cache.path()).env("CC", "gcc");
        command
    }

    pub fn fuzz(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// The summary of a campaign that finds something.
    fn campaign(&self, compiler: &str, arguments: &str) -> Value {
        let ran =
            Ran::from(self.command(arguments).arg("--format=json").env("CC", compiler).output().unwrap());
        assert_eq!(ran.status, Some(1), "{ran:?}");
        ran.json()
    }

    /// The stored findings, by name.
    pub fn stored(&self) -> BTreeMap<String, Value> {
        let entries = fs::read_dir(self.project.root().join(".civguard/findings")).into_iter().flatten();
        let read = |entry: fs::DirEntry| {
            (
                entry.file_name().into_string().unwrap(),
                serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap(),
            )
        };
        entries.map(|entry| read(entry.unwrap())).collect()
    }

    fn take_stored(&self) -> BTreeMap<String, Value> {
        let stored = self.stored();
        fs::remove_dir_all(self.project.root().join(".civguard")).unwrap();
        stored
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.project.read(file);
        assert!(text.contains(old), "{file} lacks {old}");
        self.project.write(file, text.replace(old, new));
    }

    /// The campaign has found just what the comments in `files` mark.
    #[track_caller]
    fn assert_finds_marks(&self, campaign: &Value, files: &[&str]) {
        let mut marked = Vec::new();
        for file in files {
            for (line, text) in (1..).zip(self.project.read(file).lines()) {
                let marks = text.split_once("// ").into_iter().flat_map(|(_, comment)| comment.split("; "));
                marked.extend(
                    marks.filter_map(|mark| Some(format!("{file}:{line} {}", mark.strip_prefix("CIV ")?))),
                );
            }
        }
        let describe = |finding: &Value| {
            let (site, word) = (&finding["site"], |it: &Value| it.as_str().unwrap_or("-").to_owned());
            let words = [&finding["entry"], &finding["class"], &site["unit"]].map(word).join(" ");
            format!("{}:{} {words}", word(&site["file"]), site["line"])
        };
        let found: Vec<String> = campaign["findings"].as_array().unwrap().iter().map(describe).collect();
        let missing: Vec<_> = marked.iter().filter(|mark| !found.contains(mark)).collect();
        let extra: Vec<_> = found.iter().filter(|finding| !marked.contains(finding)).collect();
        assert!(missing.is_empty() && extra.is_empty(), "missing: {missing:#?}\nnot marked: {extra:#?}");
    }
}
