//! Reads crash reports.

use std::path::{Path, PathBuf};

use crate::finding::{Crash, Problem};

#[derive(Debug, Default)]
pub struct Reports {
    /// In a stable order.
    pub crashes: Vec<Crash>,
    pub problems: Vec<Problem>,
}

/// Reads every report in `paths`, each a file, an archive or a folder that is searched by content.
/// Origins under `root` are relative to it. `binaries` are files or folders to symbolize with.
pub fn read(_root: &Path, _paths: &[PathBuf], _binaries: &[PathBuf]) -> Reports {
    Reports::default()
}
