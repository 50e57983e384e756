//! What an editor does on top of the protocol: it keeps buffers, counts columns and applies edits.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tower_lsp::lsp_types::Url;

use super::client::Client;

pub struct Editor {
    pub client: Client,
    root: PathBuf,
    /// What the editor calls `root`.
    root_uri: String,
    counts_bytes: bool,
    /// The version and the text of each open file.
    buffers: BTreeMap<String, (i64, String)>,
}

pub fn uri_of(path: &Path) -> String {
    Url::from_file_path(path).unwrap().into()
}

impl Editor {
    /// `params` are those of `initialize`. By default `root` is the `rootUri`, and there are no capabilities.
    pub fn start(root: &Path, mut params: Value) -> Self {
        let fields = params.as_object_mut().unwrap();
        fields.entry("capabilities").or_insert(json!({}));
        let root_uri = fields.entry("rootUri").or_insert(json!(uri_of(root))).as_str();
        let root_uri = root_uri.map_or_else(|| uri_of(root), String::from);
        let mut client = Client::spawn();
        let counts_bytes =
            client.request("initialize", params)["capabilities"]["positionEncoding"] == "utf-8";
        client.notify("initialized", json!({}));
        Self { client, root: root.into(), root_uri, counts_bytes, buffers: BTreeMap::new() }
    }

    pub fn uri(&self, file: &str) -> String {
        format!("{}/{file}", self.root_uri)
    }

    pub fn text(&self, file: &str) -> &str {
        &self.buffers[file].1
    }

    pub fn version(&self, file: &str) -> Option<i64> {
        self.buffers.get(file).map(|(version, _)| *version)
    }

    /// The parameters of the next `publishDiagnostics` for `file`.
    #[track_caller]
    pub fn published(&mut self, file: &str) -> Value {
        let uri = self.uri(file);
        let is_wanted = |message: &Value| {
            message["method"] == "textDocument/publishDiagnostics" && message["params"]["uri"] == uri
        };
        self.client.take(&format!("diagnostics for {uri}"), is_wanted)["params"].clone()
    }

    /// The next diagnostics for `file`, which must be for its current version.
    #[track_caller]
    pub fn diagnostics(&mut self, file: &str) -> Vec<Value> {
        let published = self.published(file);
        assert_eq!(published["version"], json!(self.version(file)), "{published:#}");
        published["diagnostics"].as_array().unwrap().clone()
    }

    /// The diagnostics for the current version of `file`, after any for earlier ones.
    #[track_caller]
    pub fn latest_diagnostics(&mut self, file: &str) -> Vec<Value> {
        let mut last = None;
        loop {
            let published = self.published(file);
            let version = published["version"].as_i64();
            assert!(last < version, "version {version:?} came after {last:?}");
            if version == self.version(file) {
                return published["diagnostics"].as_array().unwrap().clone();
            }
            last = version;
        }
    }

    #[track_caller]
    pub fn open(&mut self, file: &str) -> Vec<Value> {
        self.send_open(file);
        self.diagnostics(file)
    }

    pub fn send_open(&mut self, file: &str) {
        let text =
            fs::read_to_string(self.root.join(file)).unwrap().trim_start_matches('\u{feff}').to_owned();
        let language = if file.ends_with(".h") { "cpp" } else { file.rsplit('.').next().unwrap() };
        let item = json!({"uri": self.uri(file), "languageId": language, "version": 1, "text": text});
        self.client.notify("textDocument/didOpen", json!({"textDocument": item}));
        self.buffers.insert(file.into(), (1, text));
    }

    pub fn close(&mut self, file: &str) {
        self.buffers.remove(file);
        self.client.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(file)}}));
    }

    /// Saves by renaming, as editors do, so that the server sees no file half written.
    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        let draft = self.client.home.path().join("draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.root.join(file)).unwrap();
    }

    /// Replaces bytes of a buffer, without waiting for the server.
    pub fn splice(&mut self, file: &str, bytes: Range<usize>, new: &str) {
        let change = json!({"range": self.range(file, bytes.clone()), "text": new});
        let uri = self.uri(file);
        let (version, text) = self.buffers.get_mut(file).unwrap();
        *version += 1;
        text.replace_range(bytes, new);
        let params = json!({"textDocument": {"uri": uri, "version": version}, "contentChanges": [change]});
        self.client.notify("textDocument/didChange", params);
    }

    #[track_caller]
    pub fn replace(&mut self, file: &str, old: &str, new: &str) -> Vec<Value> {
        self.splice(file, self.find(file, old), new);
        self.diagnostics(file)
    }

    #[track_caller]
    pub fn find(&self, file: &str, words: &str) -> Range<usize> {
        let start = self.text(file).find(words).unwrap();
        start..start + words.len()
    }

    pub fn range(&self, file: &str, bytes: Range<usize>) -> Value {
        let text = self.text(file);
        json!({"start": self.position(text, bytes.start), "end": self.position(text, bytes.end)})
    }

    fn position(&self, text: &str, offset: usize) -> Value {
        let line = text[..offset].rsplit('\n').next().unwrap();
        let character = if self.counts_bytes { line.len() } else { line.encode_utf16().count() };
        json!({"line": text[..offset].matches('\n').count(), "character": character})
    }

    /// The parameters of a request at the start of `words`.
    pub fn at(&self, file: &str, words: &str) -> Value {
        let start = self.range(file, self.find(file, words))["start"].clone();
        json!({
            "textDocument": {"uri": self.uri(file)},
            "position": start,
            "range": {"start": start, "end": start},
            "context": {"diagnostics": []},
        })
    }

    pub fn hover(&mut self, file: &str, words: &str) -> Value {
        self.client.request("textDocument/hover", self.at(file, words))
    }

    /// The menu without the model's actions.
    pub fn actions(&mut self, file: &str, words: &str) -> Vec<Value> {
        let mut menu = self.menu(file, words);
        menu.retain(|it| {
            it["command"]["command"] != "civguard.fixWithModel" && it["data"]["layer"].is_null()
        });
        menu
    }

    pub fn menu(&mut self, file: &str, words: &str) -> Vec<Value> {
        self.client.request("textDocument/codeAction", self.at(file, words)).as_array().unwrap().clone()
    }

    pub fn hints(&mut self, file: &str) -> Vec<Value> {
        let whole = self.range(file, 0..self.text(file).len());
        let params = json!({"textDocument": {"uri": self.uri(file)}, "range": whole});
        self.client.request("textDocument/inlayHint", params).as_array().unwrap().clone()
    }

    /// Applies an action's edit, saves what it changed, and then runs its command.
    pub fn accept(&mut self, action: &Value) {
        for (uri, edits) in action["edit"]["changes"].as_object().into_iter().flatten() {
            self.apply(&self.file(uri), edits);
        }
        for change in action["edit"]["documentChanges"].as_array().into_iter().flatten() {
            if change["kind"] == "create" {
                fs::File::create_new(self.root.join(self.file(change["uri"].as_str().unwrap()))).unwrap();
            } else {
                let file = self.file(change["textDocument"]["uri"].as_str().unwrap());
                assert_eq!(change["textDocument"]["version"], json!(self.version(&file)));
                self.apply(&file, &change["edits"]);
            }
        }
        if !action["command"].is_null() {
            self.client.request("workspace/executeCommand", action["command"].clone());
        }
    }

    /// Applies plain `changes` to open files, and saves nothing.
    pub fn accept_unsaved(&mut self, action: &Value) {
        for (uri, edits) in action["edit"]["changes"].as_object().unwrap() {
            self.apply_to_buffer(&self.file(uri), edits);
        }
    }

    fn file(&self, uri: &str) -> String {
        uri.strip_prefix(&self.uri("")).unwrap().into()
    }

    fn apply(&mut self, file: &str, edits: &Value) {
        let new = self.apply_to_buffer(file, edits);
        self.write(file, new);
    }

    /// Returns the new text, also of a file that is not open.
    fn apply_to_buffer(&mut self, file: &str, edits: &Value) -> String {
        let is_open = self.buffers.contains_key(file);
        let old =
            if is_open { self.text(file).into() } else { fs::read_to_string(self.root.join(file)).unwrap() };
        let offset = |position: &Value| {
            let mut offsets = (0..=old.len()).filter(|&offset| old.is_char_boundary(offset));
            offsets.find(|&offset| self.position(&old, offset) == *position).unwrap()
        };
        let mut new = old.clone();
        for edit in edits.as_array().unwrap().iter().rev() {
            let bytes = offset(&edit["range"]["start"])..offset(&edit["range"]["end"]);
            new.replace_range(bytes, edit["newText"].as_str().unwrap());
        }
        if is_open {
            self.splice(file, 0..old.len(), &new);
        }
        new
    }
}
