//! An editor on the thumbnail example, as it is shipped: with stored crashes, and never fuzzed on this machine.

use std::fs;

use serde_json::{Value, json};
use tower_lsp::lsp_types::Url;

use super::editor::Editor;
use crate::support::Project;

pub const MAIN: &str = "src/main.c";
pub const EXECUTE: &str = "workspace/executeCommand";
/// The text at the site of each of three findings. `format` and `kind` have one cause.
pub const FORMAT: &str = "format];";
pub const KIND: &str = "kind, image";
pub const LENGTH: &str = "length);";

pub struct Thumbnail {
    pub editor: Editor,
    pub project: Project,
    /// What the server has sent unasked, other than messages, diagnostics and progress.
    pub heard: Vec<Value>,
}

impl Thumbnail {
    /// `params` are those of `initialize`.
    pub fn open(params: Value) -> Self {
        let project = Project::copy_of("examples/thumbnail");
        let mut editor = Editor::start(project.root(), params);
        editor.client.ignored = Some("textDocument/publishDiagnostics");
        editor.diagnostics(MAIN);
        editor.open(MAIN);
        Self { editor, project, heard: Vec::new() }
    }

    pub fn configure(&self, text: &str) {
        let folder = self.editor.client.home.path().join(".config/civguard");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config.toml"), text).unwrap();
    }

    /// The command of the first action at `words` whose title starts so.
    #[track_caller]
    pub fn command(&mut self, words: &str, title: &str) -> Value {
        let menu = self.editor.menu(MAIN, words);
        let action = menu.iter().find(|it| it["title"].as_str().unwrap().starts_with(title));
        action.unwrap_or_else(|| panic!("{menu:#?}"))["command"].clone()
    }

    #[track_caller]
    pub fn choose(&mut self, words: &str, title: &str) -> Value {
        self.choose_while(words, title, |_| {})
    }

    /// Runs the action with consent. `typing` happens when the job has begun, and before it can apply anything.
    #[track_caller]
    pub fn choose_while(&mut self, words: &str, title: &str, typing: impl FnOnce(&mut Self)) -> Value {
        let (mut command, mut typing) = (self.command(words, title), Some(typing));
        command["workDoneToken"] = "job".into();
        let id = self.editor.client.ask(EXECUTE, command);
        let (mut answer, mut is_told) = (None, false);
        loop {
            let message = self.editor.client.take("the answer", |_| true);
            match message["method"].as_str() {
                Some("window/showMessageRequest") => {
                    self.editor.client.reply(&message, message["params"]["actions"][0].clone())
                }
                Some("workspace/applyEdit") => {
                    self.editor.accept_unsaved(&message["params"]);
                    self.editor.client.reply(&message, json!({"applied": true}));
                }
                Some("$/progress") => typing.take().into_iter().for_each(|it| it(self)),
                Some("textDocument/publishDiagnostics") => {}
                None if message["id"] == id => answer = Some(message["result"].clone()),
                Some("window/showMessage") => is_told = true,
                _ => self.heard.push(message),
            }
            // The two can come in either order.
            if let Some(answer) = answer.take_if(|_| is_told) {
                return answer;
            }
        }
    }

    pub fn edit(&mut self, old: &str, new: &str) {
        self.editor.splice(MAIN, self.editor.find(MAIN, old), new);
    }

    pub fn save(&mut self) {
        self.editor.write(MAIN, self.editor.text(MAIN));
        self.editor
            .client
            .notify("textDocument/didSave", json!({"textDocument": {"uri": self.editor.uri(MAIN)}}));
    }

    /// The statuses of the findings `format`, `kind` and `length`.
    pub fn statuses(&mut self) -> [String; 3] {
        let listing = self.editor.client.request(EXECUTE, json!({"command": "civguard.findings"}));
        statuses(listing["projects"][0]["findings"].as_array().unwrap())
    }
}

pub fn statuses(findings: &[Value]) -> [String; 3] {
    ["pix_format-f757", "pix_format-e75f", "pix_title_length"].map(|crash| {
        let finding = findings.iter().find(|it| it["origins"].to_string().contains(crash));
        finding.unwrap()["status"].as_str().unwrap().into()
    })
}

/// The text of the file at `uri`, on one line.
pub fn page(uri: &Value) -> String {
    let text =
        fs::read_to_string(Url::parse(uri.as_str().unwrap()).unwrap().to_file_path().unwrap()).unwrap();
    Vec::from_iter(text.split_whitespace()).join(" ")
}
