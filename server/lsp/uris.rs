//! Inside the server a file has one name, its path with symbolic links resolved. This module finds
//! the way back to the URI by which the client knows it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tower_lsp::lsp_types::Url;

use super::document::Document;

pub fn path_of(uri: &Url) -> Option<PathBuf> {
    (uri.scheme() == "file").then(|| uri.to_file_path().ok()).flatten().map(|path| resolve(&path))
}

/// Resolves the symbolic links in as much of `path` as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|existing| {
        let mut resolved = existing.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(existing).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// The client's own spelling of files and folders.
#[derive(Clone, Default)]
pub struct Uris(BTreeMap<PathBuf, Url>);

impl Uris {
    /// `roots` holds the URI of each project's root.
    pub fn new<'a>(
        documents: impl IntoIterator<Item = (&'a Url, &'a Document)>,
        roots: impl Iterator<Item = (&'a Path, &'a Url)>,
    ) -> Self {
        let mut known: BTreeMap<_, _> = roots.map(|(root, uri)| (root.to_owned(), uri.clone())).collect();
        // Where one file is open under two names, the one that was touched last stands for it.
        let mut documents = Vec::from_iter(documents);
        documents.sort_by_key(|(_, document)| document.revision);
        known.extend(documents.into_iter().map(|(uri, document)| (document.path.clone(), uri.clone())));
        Self(known)
    }

    pub fn of(&self, path: &Path) -> Option<Url> {
        let Some((known, uri)) = path.ancestors().find_map(|above| self.0.get_key_value(above)) else {
            return Url::from_file_path(path).ok();
        };
        let mut uri = uri.clone();
        for part in path.strip_prefix(known).ok()? {
            uri.path_segments_mut().ok()?.pop_if_empty().push(part.to_str()?);
        }
        Some(uri)
    }
}

/// The URI of `folder` as it is spelled at the start of `uri`, if it is.
pub fn folder_in(uri: &Url, folder: &Path) -> Option<Url> {
    let mut above = uri.clone();
    while path_of(&above)? != folder {
        let length = above.path().len();
        above.path_segments_mut().ok()?.pop_if_empty().pop();
        // Nothing comes off the top folder.
        if above.path().len() == length {
            return None;
        }
    }
    Some(above)
}
