//! A throwaway clone of the built copy. What a command does to it can be undone, so that each run starts alike.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::confine::Confinement;
use super::mirror::{self, Manifest};
use super::system::Changes;
use super::{Job, Monitor, Output, Process, products};

/// A clone of the built project for commands to run in. Make a new one after each build.
pub struct Scratch {
    confinement: Confinement,
    original: PathBuf,
    /// `None` where the system has no watches left. All is then cloned again after each run.
    changes: Option<Changes>,
    /// What `was_touched` has taken from `changes`.
    touched: Option<BTreeSet<PathBuf>>,
}

impl Scratch {
    pub(super) fn new(built: &Confinement, sources: &Manifest) -> io::Result<Self> {
        let home = built.home.join(format!("scratch/{:08x}", fastrand::u32(..)));
        let confinement = Confinement { home, ..built.clone() };
        mirror::create_folders(&confinement.share())?;
        mirror::create_folders(&confinement.tmp())?;
        let mut scratch = Self {
            confinement,
            original: built.tree(),
            changes: Changes::new().ok(),
            touched: Some(BTreeSet::new()),
        };
        // No workload writes to what the compiler made, and that is most of the bytes.
        let is_shared = |file: &Path| {
            let name = file.strip_prefix(built.tree()).ok().and_then(Path::to_str);
            name.is_some_and(|name| !sources.contains_key(name)) && products::is_compiled(file)
        };
        scratch.clone_into(&built.tree(), &scratch.tree(), &is_shared)?;
        scratch.watch(&scratch.confinement.tmp());
        scratch.changes.as_mut().map(Changes::take);
        Ok(scratch)
    }

    pub fn run(&self, job: &Job, monitor: &Monitor) -> Result<Output> {
        self.start(job)?.finish(job.timeout, monitor)
    }

    /// Starts a command that the caller talks to and limits itself.
    pub fn start(&self, job: &Job) -> Result<Process> {
        self.confinement.start(job)
    }

    /// The clone of the project.
    pub fn tree(&self) -> PathBuf {
        self.confinement.tree()
    }

    /// A folder through which civguard and the commands hand each other files. `reset` leaves it alone.
    pub fn share(&self) -> PathBuf {
        self.confinement.share()
    }

    /// Where commands see what civguard sees at `path`.
    pub fn inside(&self, path: &Path) -> PathBuf {
        self.confinement.inside(path)
    }

    /// Where civguard sees what commands see at `path`.
    pub fn outside(&self, path: &Path) -> PathBuf {
        self.confinement.outside(path)
    }

    /// Undoes what commands have done to the clone and to the temporary folder.
    pub fn reset(&mut self) -> Result<()> {
        self.restore().context("cannot restore the copy after a run")
    }

    /// Whether commands have changed any file since this was last asked, or since the last `reset`.
    pub fn was_touched(&mut self) -> bool {
        let later = self.changes.as_mut().and_then(Changes::take);
        let was_touched = later.as_ref().is_none_or(|paths| !paths.is_empty());
        self.touched = self.touched.take().zip(later).map(|(earlier, later)| &earlier | &later);
        was_touched
    }

    /// The files that commands have made, changed or removed since the last `reset`, each with where it now is.
    pub fn written(&mut self) -> BTreeMap<String, Option<PathBuf>> {
        self.was_touched();
        let (tree, tmp) = (self.tree(), self.confinement.tmp());
        let touched = self.touched.clone().unwrap_or_else(|| [tree.clone(), tmp.clone()].into());
        let mut written = BTreeMap::new();
        // A link on the way could lead out of the copy.
        let is_plain = |path: &&PathBuf| {
            !path.ancestors().take_while(|it| **it != self.confinement.home).any(Path::is_symlink)
        };
        for path in touched.iter().filter(is_plain) {
            let original = path.strip_prefix(&tree).ok().map(|it| self.original.join(it));
            if original.is_some_and(|it| it.is_file()) && !path.exists() {
                written.insert(path.clone(), None);
            }
            let walk = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
            let files = walk.filter(|it| it.file_type().is_some_and(|it| it.is_file()));
            written.extend(files.map(|it| (it.path().to_owned(), Some(it.into_path()))));
        }
        let name = |path: &Path| match path.strip_prefix(&tree) {
            Ok(name) => name.to_string_lossy().into_owned(),
            Err(_) => Path::new("$TMPDIR")
                .join(path.strip_prefix(&tmp).unwrap_or(path))
                .to_string_lossy()
                .into_owned(),
        };
        // A program that a workload compiles differs with the patch.
        let is_data = |file: &Option<PathBuf>| file.as_ref().is_none_or(|it| !products::is_compiled(it));
        written
            .into_iter()
            .filter(|(_, file)| is_data(file))
            .map(|(path, file)| (name(&path), file))
            .collect()
    }

    fn restore(&mut self) -> io::Result<()> {
        let (tree, tmp) = (self.tree(), self.confinement.tmp());
        self.was_touched();
        let changed = self.touched.replace(BTreeSet::new()).unwrap_or_else(|| {
            let own =
                [&tree, &tmp].into_iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
            let original = fs::read_dir(&self.original).into_iter().flatten().flatten();
            own.chain(original.map(|it| tree.join(it.file_name()))).collect()
        });
        // A folder sorts before what it holds, and is restored whole. So no path leads through a new link.
        let mut last: Option<&PathBuf> = None;
        for path in changed
            .iter()
            .filter(|path| !(path.starts_with(&tmp) && self.confinement.holds_mount(path)))
            .collect::<Vec<_>>()
        {
            if last.is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            last = Some(path);
            mirror::remove(path)?;
            let original = path.strip_prefix(&tree).map(|name| self.original.join(name));
            if let Some(original) = original.ok().filter(|it| it.symlink_metadata().is_ok()) {
                self.clone_into(&original, path, &|_| false)?;
            }
        }
        if !changed.is_empty() {
            self.changes.as_mut().map(Changes::take);
        }
        Ok(())
    }

    fn clone_into(&mut self, from: &Path, to: &Path, is_shared: &dyn Fn(&Path) -> bool) -> io::Result<()> {
        let about = from.symlink_metadata()?;
        if about.is_file() && is_shared(from) && fs::hard_link(from, to).is_ok() {
            return Ok(());
        } else if !about.is_dir() {
            return mirror::copy(from, to);
        }
        mirror::create_folders(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            self.clone_into(&from.join(&name), &to.join(&name), is_shared)?;
        }
        self.watch(to);
        Ok(())
    }

    fn watch(&mut self, folder: &Path) {
        self.changes.take_if(|changes| changes.watch(folder).is_err());
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is removed when the copy is next opened.
        let _ = mirror::remove(&self.confinement.home);
    }
}
