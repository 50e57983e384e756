//! Trouble with civguard's own input, as opposed to findings in the user's program.

use std::path::PathBuf;

use crate::text::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub file: PathBuf,
    pub span: Option<Span>,
    pub message: String,
    /// What to do about it.
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Problem {
    /// A warning about a whole file.
    pub fn warning(file: impl Into<PathBuf>, message: impl Into<String>, remedy: &str) -> Self {
        let (file, message, remedy) = (file.into(), message.into(), Some(remedy.into()));
        Self { severity: Severity::Warning, file, span: None, message, remedy }
    }

    pub fn error(file: impl Into<PathBuf>, message: impl Into<String>, remedy: &str) -> Self {
        Self { severity: Severity::Error, ..Self::warning(file, message, remedy) }
    }
}
