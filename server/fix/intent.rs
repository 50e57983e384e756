//! The note that `apply` keeps in the root while it works. No system call renames several files at once, so a
//! process that is killed between two of them leaves this note, from which the next one finishes the patch.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::finding::{FileChange, Problem};
use crate::runner::digest;

const FILE: &str = ".civguard-applying.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Intent {
    id: u32,
    files: Vec<Entry>,
}

/// A file, with the digests of its text before and after the patch.
#[derive(Serialize, Deserialize)]
struct Entry {
    file: String,
    before: Option<String>,
    after: String,
}

impl Intent {
    pub fn declare(root: &Path, changes: &[FileChange]) -> Result<Self> {
        let entry = |change: &FileChange| Entry {
            file: change.file.clone(),
            before: change.before.as_ref().map(|text| digest([text])),
            after: digest([change.after()]),
        };
        let intent = Self { id: fastrand::u32(..), files: changes.iter().map(entry).collect() };
        let failed = || format!("cannot write `{FILE}`");
        let mut note = File::create_new(root.join(FILE)).with_context(failed)?;
        let written = note.write_all(&serde_json::to_vec(&intent)?).and_then(|()| note.sync_all());
        written.inspect_err(|_| drop(Self::withdraw(root))).with_context(failed)?;
        Ok(intent)
    }

    /// The name of the draft that lies beside the file with this index.
    pub fn draft(&self, index: usize) -> String {
        format!(".civguard-{:08x}-{index}", self.id)
    }

    pub fn withdraw(root: &Path) -> Result<()> {
        fs::remove_file(root.join(FILE)).with_context(|| format!("cannot remove `{FILE}`"))
    }
}

/// A warning, if a patch was interrupted.
pub fn interruption(root: &Path) -> Option<Problem> {
    let message = "a patch was interrupted, and may be in only some of its files";
    let remedy = "run the command with `--apply` again, which first finishes that patch";
    root.join(FILE).symlink_metadata().is_ok().then(|| Problem::warning(root.join(FILE), message, remedy))
}

/// Finishes an interrupted patch that has reached a file, and drops one that has not. Returns what to tell the user.
pub fn recover(root: &Path) -> Result<Vec<String>> {
    if root.join(FILE).symlink_metadata().is_ok() { Turn::wait(root).recover() } else { Ok(Vec::new()) }
}

/// While it lives, no other civguard writes a patch to the project. A note that it finds is so a dead process's.
pub struct Turn<'a> {
    root: &'a Path,
    _lock: Option<File>,
}

impl<'a> Turn<'a> {
    /// Where a folder cannot be locked, as on Windows, only the note keeps two processes apart.
    pub fn wait(root: &'a Path) -> Self {
        Self { root, _lock: File::open(root).ok().filter(|it| it.lock().is_ok()) }
    }

    pub fn recover(&self) -> Result<Vec<String>> {
        finish(self.root)
    }
}

fn finish(root: &Path) -> Result<Vec<String>> {
    let intent: Intent = match disk::read(&root.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        // Nothing is touched before the note is whole.
        read => serde_json::from_slice(&read.with_context(|| format!("cannot read `{FILE}`"))?)
            .unwrap_or_default(),
    };
    let (root, mut left) = (root.canonicalize()?, Vec::new());
    let content = |path: &Path| Some(digest([fs::read(Some(path).filter(|it| it.is_file())?).ok()?]));
    let mut has_begun = false;
    for (index, entry) in intent.files.iter().enumerate() {
        let target = disk::resolve(&root, &entry.file).with_context(|| format!("remove `{FILE}`"))?;
        let (draft, now) = (target.with_file_name(intent.draft(index)), content(&target));
        has_begun |= now.as_ref() == Some(&entry.after) && now != entry.before;
        if target != root && draft.symlink_metadata().is_ok_and(|it| it.is_file()) {
            let is_fit = now == entry.before && content(&draft).as_ref() == Some(&entry.after);
            left.push((&entry.file, draft, target, is_fit));
        }
    }
    let mut told = Vec::new();
    for (file, draft, target, is_fit) in left {
        if has_begun && is_fit {
            fs::rename(draft, target).with_context(|| format!("cannot write `{file}`"))?;
            told.push(format!("Finished the interrupted patch in `{file}`."));
        } else {
            fs::remove_file(draft)?;
            told.extend(
                has_begun.then(|| format!("`{file}` has changed, so the interrupted patch leaves it out.")),
            );
        }
    }
    Intent::withdraw(&root).map(|()| told)
}
