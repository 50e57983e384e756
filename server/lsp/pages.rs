//! Files in the user's cache that hold what is too long for a message: results, their logs and models' patches.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tower_lsp::Client;
use tower_lsp::lsp_types::{ShowDocumentParams, Url};

use super::session::Session;
use crate::disk;
use crate::runner::digest;

/// The extension of a result's page.
pub const RESULT: &str = "txt";
/// For each project. The oldest go first.
const MOST_FILES: usize = 200;

/// One project's files.
pub struct Pages {
    folder: Option<PathBuf>,
    /// The newest first.
    files: Vec<PathBuf>,
}

impl Pages {
    pub fn of(root: &Path) -> Self {
        let name = digest([root.as_os_str().as_encoded_bytes()]);
        let folder = dirs::cache_dir().map(|it| it.join("civguard").join(name).join("results"));
        let entries = folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut files = Vec::from_iter(entries.map(|it| it.path()));
        files.sort_by_cached_key(|it| Reverse(fs::metadata(it).and_then(|it| it.modified()).ok()));
        Self { folder, files }
    }

    /// Another text gets another name, since not every editor reads an open file again.
    pub fn write(&self, id: &str, extension: &str, text: &str) -> Result<Url> {
        let folder = self.folder.as_ref().context("you have no cache folder")?;
        for old in self.files.iter().skip(MOST_FILES) {
            // One that stays is tried again next time.
            let _ = fs::remove_file(old);
        }
        let path = folder.join(format!("{id}-{}.{extension}", &digest([text])[..6]));
        disk::write(&path, text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
        Url::from_file_path(&path).ok().context("your cache folder has no URI")
    }

    pub fn last_result(&self, id: &str) -> Option<Url> {
        let is_own = |file: &&PathBuf| {
            let stem = file.file_stem().and_then(|it| it.to_str()?.rsplit_once('-'));
            stem.is_some_and(|(own, _)| own == id) && file.extension().is_some_and(|it| it == RESULT)
        };
        Url::from_file_path(self.files.iter().find(is_own)?).ok()
    }
}

/// Opens a page and leaves the user the keyboard. Returns a sentence that leads to it, if the client cannot.
pub fn open(session: &Session, client: &Client, uri: &Url) -> Option<String> {
    if !session.abilities.shows_documents {
        return Some(format!("Read it in {}", uri.to_file_path().unwrap_or_default().display()));
    }
    let params =
        ShowDocumentParams { uri: uri.clone(), external: None, take_focus: Some(false), selection: None };
    let client = client.clone();
    // tower-lsp panics when an answer comes for a handler that was cancelled, so a task awaits it.
    tokio::spawn(async move { client.show_document(params).await });
    None
}
