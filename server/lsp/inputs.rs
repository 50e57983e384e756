//! Everything that the client has told the server.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use ropey::Rope;
use tower_lsp::lsp_types::{DidChangeTextDocumentParams, TextDocumentItem, Url};

use super::document::Document;
use super::position::Encoding;
use super::settings::Settings;
use super::uris;
use crate::sync::lock;

/// Cheap to copy, since ropes share their text.
#[derive(Clone, Default)]
pub struct Inputs {
    /// Counts the changes to the other fields.
    pub revision: u64,
    pub folders: Vec<Url>,
    pub settings: Settings,
    pub documents: BTreeMap<Url, Document>,
    /// What the client saw change on disk since the worker last looked.
    pub changed: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Documents that are not files, such as the old side of a diff, are left out.
    pub fn open(&mut self, item: TextDocumentItem) {
        let Some(path) = uris::path_of(&item.uri) else { return };
        let rope = Rope::from_str(&item.text);
        let (version, revision, opened) = (item.version, self.revision, rope.clone());
        self.documents.insert(item.uri, Document { path, version, revision, rope, opened });
    }

    pub fn change(&mut self, params: DidChangeTextDocumentParams, encoding: Encoding) {
        let Some(document) = self.documents.get_mut(&params.text_document.uri) else { return };
        for change in &params.content_changes {
            document.apply(change, encoding);
        }
        document.version = params.text_document.version;
        document.revision = self.revision;
    }

    pub fn close(&mut self, uri: &Url) {
        self.documents.remove(uri);
        self.changed_on_disk(uri);
    }

    pub fn changed_on_disk(&mut self, uri: &Url) {
        self.changed.extend(uris::path_of(uri));
    }

    /// Whether every document is still as `earlier` has it.
    pub fn has_documents_of(&self, earlier: &Inputs) -> bool {
        let revisions = self.documents.values().map(|document| document.revision);
        revisions.eq(earlier.documents.values().map(|document| document.revision))
    }
}

/// The inputs, as the protocol loop and the worker share them.
#[derive(Clone, Default)]
pub struct SharedInputs(Arc<Mutex<Inputs>>);

impl SharedInputs {
    pub fn lock(&self) -> MutexGuard<'_, Inputs> {
        // A panic in one handler must not fail all that follow.
        lock(&self.0)
    }
}
