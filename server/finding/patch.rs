//! A proposed change to the project's files.

use super::Strategy;
use crate::text::{Span, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// For a menu: "Check `table` with is_pointer_mapped before it is used".
    pub title: String,
    pub strategy: Strategy,
    /// One of its checks passes the victim's own memory.
    pub is_only_mapped: bool,
    pub files: Vec<FileChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// Relative to the root.
    pub file: String,
    /// The text that the edits were made for. `None` creates the file.
    pub before: Option<Text>,
    /// In order, and not overlapping.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub span: Span,
    pub text: Vec<u8>,
}

impl FileChange {
    /// A change that replaces the whole text.
    pub fn rewrite(file: String, before: Option<Text>, text: Vec<u8>) -> Self {
        let span = Span::new(0, before.as_deref().map_or(0, <[u8]>::len));
        Self { file, before, edits: vec![Edit { span, text }] }
    }

    pub fn after(&self) -> Vec<u8> {
        let before = self.before.as_deref().unwrap_or_default();
        let mut after = Vec::with_capacity(before.len());
        let mut copied = 0;
        for edit in &self.edits {
            after.extend_from_slice(&before[copied..edit.span.start as usize]);
            after.extend_from_slice(&edit.text);
            copied = edit.span.end as usize;
        }
        after.extend_from_slice(&before[copied..]);
        after
    }
}

/// Why there is no patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The source does not show the bounds of `unit` in `function`, so the user has to give them.
    NeedsBound { function: String, unit: String },
    /// A whole sentence that says what stands in the way.
    Unfit(String),
}
