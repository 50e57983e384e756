//! Links to the pages that explain each class. The pages are part of the binary, and a link needs a file.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use dashmap::DashMap;
use tower_lsp::lsp_types::Url;

use crate::finding::Class;
use crate::report;

/// Writes the page into the user's cache folder on first use.
pub fn link(class: Class) -> Option<Url> {
    static LINKS: LazyLock<DashMap<Class, Option<Url>>> = LazyLock::new(DashMap::new);
    let written = || {
        let page =
            write(class).inspect_err(|error| eprintln!("Cannot cache the page on {class} CIVs: {error}"));
        Url::from_file_path(page.ok()?).ok()
    };
    LINKS.entry(class).or_insert_with(written).clone()
}

fn write(class: Class) -> io::Result<PathBuf> {
    let cache = dirs::cache_dir().ok_or_else(|| io::Error::other("the user has no cache folder"))?;
    let folder = cache.join("civguard").join(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&folder)?;
    // Another editor's server may be writing the same page.
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    draft.write_all(report::class_doc(class).as_bytes())?;
    let page = folder.join(format!("{class}.md"));
    draft.persist(&page)?;
    Ok(page)
}
