//! `civguard verify`, and `civguard fix` with its gates. The findings come from real campaigns.
//!
//! `project/` has an index, a string and a shared field, on which `gates` tries false and true fixes.
//! `interface/` has one of each thing that `fix --all` has to cope with.
//! `leftovers/` has a crossing that no workload reaches, and a value that no guard makes safe.
//! `small/` is a library and a policy, for the tests that bring their own program.

mod batches;
mod diffs;
mod gates;
mod guards;
mod hardening;
mod harm;
mod layers;
mod models;
mod ownership;
mod stored;

use std::process::Command;

use serde_json::Value;

use crate::support::{BINARY, Project, Ran, repository};

const APP: &str = "src/app.c";

/// A project that has been fuzzed, and a user with a cache of their own.
pub struct Fuzzed {
    pub project: Project,
    home: Project,
    findings: Vec<Value>,
}

impl Fuzzed {
    pub fn new(folder: &str) -> Self {
        Self::with(folder, &["--runs", "250"])
    }

    fn with(folder: &str, arguments: &[&str]) -> Self {
        Self::of(Project::copy_of(&format!("tests/e2e/verify/{folder}")), arguments)
    }

    /// A program of one file, with the library in `small/`.
    fn small(code: &str, files: &[(&str, &str)]) -> Self {
        let project = Project::copy_of("tests/e2e/verify/small");
        project.write(APP, format!("#include \"../lib/pix.h\"\n#include \"civguard.h\"\n{code}"));
        project.write("src/civguard.h", std::fs::read(repository("snippets/civguard.h")).unwrap());
        files.iter().for_each(|(file, text)| project.write(file, text));
        Self::of(project, &["--runs", "120"])
    }

    /// What `verify` says of the code as it stands, for the value that comes through `entry`.
    fn verify(&self, entry: &str) -> Value {
        self.run(&["verify", "--id", self.id(entry), "--format", "json"]).json()["results"][0].take()
    }

    fn of(project: Project, arguments: &[&str]) -> Self {
        let mut fuzzed = Self { project, home: Project::new(&[]), findings: Vec::new() };
        let ran = fuzzed.run(&[&["fuzz", "--jobs", "1"], arguments].concat());
        assert_eq!(ran.status, Some(1), "{ran:?}");
        fuzzed.findings = fuzzed.project.findings();
        fuzzed
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.root());
        command.args(arguments).current_dir(self.project.root());
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// The first finding with a crash whose value comes through `entry`.
    pub fn id(&self, entry: &str) -> &str {
        let found = self.findings.iter().find(|it| it["entry"] == entry && it["evidence"] == "fuzzer");
        found.unwrap_or_else(|| panic!("nothing is found through {entry}: {:#?}", self.findings))["id"]
            .as_str()
            .unwrap()
    }

    /// What `check` now says of the findings that have a crash and come through `entry`.
    fn statuses(&self, entry: &str) -> Vec<String> {
        let own = self
            .project
            .findings()
            .into_iter()
            .filter(|it| it["entry"] == entry && it["evidence"] == "fuzzer");
        let mut all: Vec<_> = own.map(|it| it["status"].as_str().unwrap().to_owned()).collect();
        all.dedup();
        all
    }

    fn edit(&self, find: &str, replace: &str) {
        let text = self.project.read(APP);
        assert!(text.contains(find), "{text} lacks {find}");
        self.project.write(APP, text.replacen(find, replace, 1));
    }
}

/// The verdict, and the gates that failed: `rejected build`.
fn verdict(result: &Value) -> String {
    let failed = result["gates"].as_array().unwrap().iter().filter(|gate| gate["status"] == "failed");
    let words = [&result["verdict"]].into_iter().chain(failed.map(|gate| &gate["name"]));
    words.map(|word| word.as_str().unwrap_or("none")).collect::<Vec<_>>().join(" ")
}
