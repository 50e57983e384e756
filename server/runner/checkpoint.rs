//! What a command has written so far, so that what it writes later can be undone while it stays alive.
//!
//! The command may hold any of these files open. So each is restored in place, and one that has been removed or
//! replaced cannot be restored.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{mirror, system};

/// So much of the newest files is kept. The others can only be seen to have stayed as they were.
const MOST_BYTES: u64 = 1 << 20;
const MOST_FILES: usize = 32;

pub struct Checkpoint {
    /// The paths that had changed. Each stands for all that it holds.
    roots: BTreeSet<PathBuf>,
    entries: BTreeMap<PathBuf, Metadata>,
    contents: BTreeMap<PathBuf, Vec<u8>>,
}

impl Checkpoint {
    pub(super) fn of(roots: BTreeSet<PathBuf>) -> io::Result<Self> {
        let entries = entries(&roots)?;
        let mut files = Vec::from_iter(entries.iter().filter(|it| it.1.is_file()));
        files.sort_by_key(|it| Reverse(system::change_time(it.1)));
        let (mut contents, mut room) = (BTreeMap::new(), MOST_BYTES);
        for (path, about) in files.into_iter().take(MOST_FILES) {
            if let Some(left) = room.checked_sub(about.len()) {
                room = left;
                contents.insert(path.clone(), fs::read(path)?);
            }
        }
        Ok(Self { roots, entries, contents })
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.roots.contains(it))
    }

    pub(super) fn lies_in(&self, folder: &Path) -> bool {
        self.roots.iter().any(|it| it.starts_with(folder))
    }

    /// Returns false if something cannot be restored.
    pub(super) fn restore(&self) -> io::Result<bool> {
        let now = entries(&self.roots)?;
        for (path, old) in &self.entries {
            let is_same = |new: &&Metadata| {
                system::inode(new) == system::inode(old) && new.file_type() == old.file_type()
            };
            let Some(new) = now.get(path).filter(is_same) else { return Ok(false) };
            if new.permissions() != old.permissions() {
                fs::set_permissions(path, old.permissions())?;
            }
            let seems_unchanged = (new.len(), new.modified()?) == (old.len(), old.modified()?);
            match self.contents.get(path) {
                // The clock of files is coarse, so equal times do not show that nothing was written.
                Some(bytes) if !seems_unchanged || fs::read(path)? != *bytes => {
                    let mut file = File::options().write(true).open(path)?;
                    file.write_all(bytes)?;
                    file.set_len(bytes.len() as u64)?;
                    file.set_modified(old.modified()?)?;
                }
                None if !seems_unchanged && !old.is_dir() => return Ok(false),
                _ => {}
            }
        }
        let is_new = |path: &&PathBuf| !self.entries.contains_key(*path);
        now.keys().filter(is_new).try_for_each(|path| mirror::remove(path))?;
        Ok(true)
    }
}

/// All that is at `roots` or in them. No link is followed.
pub(super) fn entries(roots: &BTreeSet<PathBuf>) -> io::Result<BTreeMap<PathBuf, Metadata>> {
    let is_outermost = |path: &&PathBuf| !path.ancestors().skip(1).any(|it| roots.contains(it));
    let (mut all, mut waiting) =
        (BTreeMap::new(), Vec::from_iter(roots.iter().filter(is_outermost).cloned()));
    while let Some(path) = waiting.pop() {
        let Ok(about) = path.symlink_metadata() else { continue };
        if about.is_dir() {
            for entry in fs::read_dir(&path)? {
                waiting.push(entry?.path());
            }
        }
        all.insert(path, about);
    }
    Ok(all)
}
