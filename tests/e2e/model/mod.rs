//! `fix --with model`, on the example project. The endpoints here show that civguard speaks their
//! protocols and judges replies. They say nothing of how well a model writes patches.

pub mod endpoint;
mod gateways;
mod llama;
mod prompt;
mod providers;
mod replies;
mod settings;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use self::endpoint::Endpoint;
use crate::support::{BINARY, Project, Ran};

pub const VARIABLES: [&str; 4] =
    ["CIVGUARD_PROVIDER", "CIVGUARD_BASE_URL", "CIVGUARD_MODEL", "CIVGUARD_API_KEY"];
const KEY: &str = "sk-test-0123456789abcdef";
const MAIN: &str = "src/main.c";
/// The use of the finding behind the log `warning`.
const USE: &str = "    if (strlen(message) > 0)";
const GUARD: &str =
    "    if (!is_string_mapped(message, CIVGUARD_STRING_MAX))\n        civguard_fail(\"bad\");\n";
const STOP: &str = "civguard_fail(\"bad\");";

/// Someone with a home folder and an environment of their own, and a project.
struct User {
    project: Project,
    home: Project,
    variables: BTreeMap<&'static str, String>,
    /// The finding to fix.
    id: String,
}

impl User {
    /// At work on the finding behind one of the example's logs.
    fn new(log: &str) -> Self {
        Self::of(Project::with_logs(), log)
    }

    fn of(project: Project, log: &str) -> Self {
        let is_wanted = |finding: &Value| finding["origins"].to_string().contains(&format!("crashes/{log}."));
        let id = project.findings().into_iter().find(is_wanted).unwrap()["id"].as_str().unwrap().into();
        Self { project, home: Project::new(&[]), variables: BTreeMap::new(), id }
    }

    fn asking(provider: &str, endpoint: &Endpoint) -> Self {
        let mut user = Self::new("warning");
        user.variables
            .extend(VARIABLES.into_iter().zip([provider, &endpoint.url(), "m1", KEY].map(String::from)));
        user
    }

    fn configure(&self, lines: &str) {
        self.home.write(".config/civguard/config.toml", format!("[model]\n{lines}\n"));
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        let mut command = Command::new(BINARY);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.root());
        let ran: Ran = command
            .envs(&self.variables)
            .args(arguments)
            .current_dir(self.project.root())
            .output()
            .unwrap()
            .into();
        assert!(!format!("{ran:?}").contains(KEY), "the key is shown: {ran:?}");
        ran
    }

    fn fix(&self, arguments: &[&str]) -> Ran {
        self.run(&[&["fix", "--no-verify", "--with", "model", "--id", &self.id], arguments].concat())
    }

    /// The result of `--apply`. Without a patch, no file may have changed.
    fn apply(&self, arguments: &[&str]) -> Value {
        let before = self.files();
        let ran = self.fix(&[&["--apply", "--format", "json"], arguments].concat());
        assert_eq!(ran.status, Some(1), "{ran:?}");
        let result = ran.json()["results"][0].clone();
        assert_eq!(result["verdict"].is_null(), self.files() == before, "{result:#}");
        result
    }

    fn paste(&self, reply: impl AsRef<[u8]>, arguments: &[&str]) -> Value {
        self.home.write("reply", reply);
        self.apply(&[&["--reply", self.home.root().join("reply").to_str().unwrap()], arguments].concat())
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = ignore::WalkBuilder::new(self.project.root()).standard_filters(false).build();
        let files = entries.map(|it| it.unwrap().into_path()).filter(|it| it.is_file());
        files.map(|it| (it.clone(), fs::read(it).unwrap())).collect()
    }
}

/// A reply with these edits: the file, what to find, and what replaces it.
pub fn reply(edits: &[(&str, &str, &str)]) -> String {
    let edit = |(file, find, replace): &(_, _, _)| json!({"file": file, "find": find, "replace": replace});
    let edits = Vec::from_iter(edits.iter().map(edit));
    json!({"analysis": "It is checked first.", "edits": edits, "title": "Check the value"}).to_string()
}

/// A reply that puts `code` before `USE`.
fn inserting(code: &str) -> String {
    reply(&[(MAIN, USE, &format!("{code}{USE}"))])
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "this should say `{words}`:\n{text}");
}
