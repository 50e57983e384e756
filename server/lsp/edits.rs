//! Changes to files as a workspace edit, in the richest form that the client takes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use dashmap::DashMap;
use tower_lsp::lsp_types::{
    CreateFile, DocumentChangeOperation, DocumentChanges, OneOf, OptionalVersionedTextDocumentIdentifier,
    ResourceOp, TextDocumentEdit, TextEdit, Url, WorkspaceEdit,
};

use super::position::Positions;
use super::uris;
use super::view::View;
use crate::finding::{Edit, FileChange};
use crate::text::Text;

/// The files that listed fixes need, and that the client cannot create. The server writes no others.
#[derive(Default)]
pub struct NewFiles(DashMap<Url, (PathBuf, FileChange)>);

impl NewFiles {
    /// Leaves a file that exists by now as it is.
    pub fn create(&self, uri: &Url) -> anyhow::Result<()> {
        let offer = self.0.get(uri).context("no quick fix adds this file")?;
        let (root, change) = offer.value();
        if root.join(&change.file).is_file() {
            return Ok(());
        }
        crate::fix::apply(root, std::slice::from_ref(change))
    }
}

/// Collects the changes of one action. Each error is a sentence on why the action cannot be offered.
pub struct Edits<'a> {
    view: &'a View,
    new_files: &'a NewFiles,
    operations: Vec<DocumentChangeOperation>,
    /// The files that the server has to create, once the user accepts.
    pub left_to_create: Vec<Url>,
}

impl<'a> Edits<'a> {
    pub fn new(view: &'a View, new_files: &'a NewFiles) -> Self {
        Self { view, new_files, operations: Vec::new(), left_to_create: Vec::new() }
    }

    pub fn add(&mut self, root: &Path, change: &FileChange) -> Result<(), String> {
        let path = root.join(&change.file);
        if !uris::resolve(&path).starts_with(root) {
            return Err(format!("{} is outside the project.", change.file));
        }
        match &change.before {
            Some(before) => self.change(&path, before, &change.edits),
            None => self.create(root, change),
        }
    }

    pub fn change(&mut self, path: &Path, before: &Text, edits: &[Edit]) -> Result<(), String> {
        let uri = self.uri(path)?;
        let name = path.display();
        let open = self.view.inputs.documents.get(&uri);
        let is_current = match (open, str::from_utf8(before)) {
            (Some(document), text) => text.is_ok_and(|text| document.rope == text),
            (None, Ok(_)) => fs::read(path).is_ok_and(|text| *text == **before),
            // An editor that guesses the encoding of a file behind the scenes can ruin its other bytes.
            (None, Err(_)) => {
                return Err(format!("{name} is not UTF-8. Open it first."));
            }
        };
        if !is_current {
            return Err(format!("{name} has changed since it was analysed. Open it first."));
        }
        let positions = Positions::new(before.clone(), self.view.abilities.encoding, open.is_some());
        let edits = edits.iter().map(|edit| TextEdit::new(positions.range(edit.span), lossy(&edit.text)));
        self.edit(uri, edits.collect());
        Ok(())
    }

    fn create(&mut self, root: &Path, change: &FileChange) -> Result<(), String> {
        let path = root.join(&change.file);
        let uri = self.uri(&path)?;
        if path.exists() {
            return Err(format!("{} has appeared since the analysis. Open it first.", path.display()));
        }
        if self.view.abilities.creates_files {
            let create = CreateFile { uri: uri.clone(), options: None, annotation_id: None };
            self.operations.push(DocumentChangeOperation::Op(ResourceOp::Create(create)));
            self.edit(uri, vec![TextEdit::new(Default::default(), lossy(&change.after()))]);
        } else {
            self.new_files.0.insert(uri.clone(), (root.to_owned(), change.clone()));
            self.left_to_create.push(uri);
        }
        Ok(())
    }

    fn uri(&self, path: &Path) -> Result<Url, String> {
        self.view.uris.of(path).ok_or_else(|| format!("{} has no URI.", path.display()))
    }

    fn edit(&mut self, uri: Url, edits: Vec<TextEdit>) {
        let text_document = OptionalVersionedTextDocumentIdentifier { version: self.view.version(&uri), uri };
        let edits = edits.into_iter().map(OneOf::Left).collect();
        self.operations.push(DocumentChangeOperation::Edit(TextDocumentEdit { text_document, edits }));
    }

    pub fn finish(self) -> WorkspaceEdit {
        if self.view.abilities.versioned_edits {
            let document_changes = Some(DocumentChanges::Operations(self.operations));
            return WorkspaceEdit { document_changes, ..Default::default() };
        }
        let mut changes = HashMap::new();
        for operation in self.operations {
            if let DocumentChangeOperation::Edit(TextDocumentEdit { text_document, edits }) = operation {
                let plain = edits.into_iter().map(|edit| match edit {
                    OneOf::Left(edit) => edit,
                    OneOf::Right(annotated) => annotated.text_edit,
                });
                changes.insert(text_document.uri, plain.collect());
            }
        }
        WorkspaceEdit::new(changes)
    }
}

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}
