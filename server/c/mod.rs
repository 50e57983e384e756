//! C source: files, the preprocessor, functions, types and flow facts.

use std::path::{Path, PathBuf};

use crate::text::{Span, Text};

/// How the project is compiled, as far as the user says. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub include_dirs: Vec<PathBuf>,
    pub defines: Vec<String>,
    /// Without it, the usual places are tried.
    pub compile_commands: Option<PathBuf>,
}

/// The project's C files, parsed on demand. A clone is cheap, and shares all that has been parsed.
#[derive(Clone)]
pub struct Program {}

impl Program {
    /// Lists the C sources and headers under `root`, and reads none of them yet.
    pub fn new(_root: &Path, _settings: &Settings) -> Self {
        todo!()
    }

    /// Relative to the root.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }

    pub fn text(&self, _file: &str) -> Option<Text> {
        todo!()
    }

    /// Replaces or adds a file's text. `None` goes back to what the disk now holds.
    pub fn set_text(&mut self, _file: &str, _text: Option<Text>) {
        todo!()
    }

    pub fn comments(&self, _file: &str) -> Vec<Span> {
        todo!()
    }

    /// Every name that some file declares, defines or calls as a function.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }

    /// Files that were left out, each with the reason.
    pub fn refused(&self) -> Vec<(PathBuf, String)> {
        todo!()
    }
}
