//! Walks the project's folders for its files, through links and hidden folders, and notes what cannot be listed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

/// A link can lead to a whole disk.
const MOST_ENTRIES_BEHIND_LINK: usize = 200_000;

/// Folders in which tools keep their own state, or old copies of the sources.
const TOOL_FOLDERS: [&str; 13] = [
    ".git",
    ".hg",
    ".svn",
    ".bzr",
    ".jj",
    ".civguard",
    ".pc",
    ".cache",
    ".ccls-cache",
    ".history",
    ".direnv",
    "node_modules",
    "lost+found",
];

/// Names are relative to the root, with `/` between their parts.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<(String, PathBuf)>,
    /// The folders whose files are not known, each with the reason.
    pub unlisted: Vec<(String, String)>,
}

struct Folder {
    name: String,
    path: PathBuf,
    /// The path without links.
    real: PathBuf,
}

#[derive(Default)]
struct Walk {
    listing: Listing,
    seen: FxHashSet<PathBuf>,
    /// Followed after all other folders, and in order, so that a folder keeps its own name where it has one.
    links: BTreeMap<String, PathBuf>,
}

/// Git's ignore rules do not count: generated sources and headers are usually ignored, and are compiled all the same.
pub fn list(root: &Path, report_folders: &[PathBuf]) -> Listing {
    let real_root = root.canonicalize().unwrap_or_else(|_| root.into());
    let mut walk = Walk::default();
    walk.descend(Folder { name: String::new(), path: root.into(), real: real_root.clone() }, usize::MAX);
    while let Some((name, path)) = walk.links.pop_first() {
        if report_folders.iter().any(|it| path.starts_with(it) && !root.starts_with(it)) {
            continue;
        }
        // A link to a folder above the root is a cycle, and leads to all that lies beside the project.
        if let Some(real) = path.canonicalize().ok().filter(|real| !real_root.starts_with(real)) {
            walk.descend(Folder { name, path, real }, MOST_ENTRIES_BEHIND_LINK);
        }
    }
    walk.listing.unlisted.sort();
    walk.listing
}

impl Walk {
    fn descend(&mut self, top: Folder, most_entries: usize) {
        let (top_name, mut pending, mut entries) = (top.name.clone(), vec![top], 0);
        while let Some(folder) = pending.pop() {
            if entries > most_entries {
                let reason = format!("the link leads to more than {most_entries} files");
                return self.listing.unlisted.push((top_name, reason));
            }
            if !self.seen.insert(folder.real.clone()) {
                continue;
            }
            match fs::read_dir(&folder.path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
                Ok(all) => {
                    entries += all.len();
                    pending.extend(all.iter().filter_map(|entry| self.visit(&folder, entry)));
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => self.listing.unlisted.push((folder.name, error.to_string())),
            }
        }
    }

    /// Gives the entry back if it is a folder to descend into.
    fn visit(&mut self, parent: &Folder, entry: &fs::DirEntry) -> Option<Folder> {
        let (own, path, kind) = (entry.file_name(), entry.path(), entry.file_type().ok()?);
        let base = spelled(&own);
        let name = if parent.name.is_empty() { base.clone() } else { format!("{}/{base}", parent.name) };
        let is_folder = match kind.is_symlink().then(|| path.metadata()) {
            Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied && path.extension().is_none() => {
                self.listing.unlisted.push((name, error.to_string()));
                return None;
            }
            Some(target) => target.is_ok_and(|it| it.is_dir()),
            None => kind.is_dir(),
        };
        match is_folder {
            // Emacs's locks and macOS's resource forks are named after the file that they belong to.
            false if base.starts_with(".#") || base.starts_with("._") => {}
            false => self.listing.files.push((name, path)),
            true if holds_no_source(&base, &path) => {}
            true if kind.is_symlink() => _ = self.links.insert(name, path),
            true => return Some(Folder { name, path, real: parent.real.join(own) }),
        }
        None
    }
}

/// Each byte that is not UTF-8 is spelled as `%E9`.
fn spelled(name: &OsStr) -> String {
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        text += chunk.valid();
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "%{byte:02X}"));
    }
    text
}

/// Tools' folders, caches, Python's environments, and ConfFuzz's crash folders, of which there can be thousands.
fn holds_no_source(name: &str, folder: &Path) -> bool {
    let has = |file| folder.join(file).exists();
    TOOL_FOLDERS.contains(&name)
        || ((name == "target" || name.starts_with('.')) && has("CACHEDIR.TAG"))
        || (name.starts_with('.') && (has("pyvenv.cfg") || matches!(name, ".tox" | ".nox")))
        || (name.starts_with("crash") && has("crash_info.txt"))
}
