//! Links to the pages that explain each class. The pages are part of the binary, and a link needs a file.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use dashmap::DashMap;
use tower_lsp::lsp_types::Url;

use crate::finding::Class;
use crate::{disk, report};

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

fn write(class: Class) -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("the user has no cache folder")?;
    let page = cache.join("civguard").join(env!("CARGO_PKG_VERSION")).join(format!("{class}.md"));
    let text = report::class_doc(class);
    if std::fs::read(&page).is_ok_and(|known| known == text.as_bytes()) {
        return Ok(page);
    }
    disk::write(&page, text.as_bytes()).map(|()| page)
}
