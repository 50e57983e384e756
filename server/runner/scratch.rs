//! A throwaway clone of the built copy. What a command does to it can be undone, so that each run starts alike.
//!
//! Cloning a large project takes longer than most runs. So a clone that is dropped goes back to a pool, and the next
//! one is made of it by undoing what was done to it, and copying what the builds since have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result};

use super::checkpoint::{self, Checkpoint};
use super::confine::Confinement;
use super::mirror::{self, Manifest};
use super::system::{self, Changes};
use super::{Job, Monitor, Output, Process, products};
use crate::sync::lock;

/// The clones that nobody uses.
pub(super) type Pool = Arc<Mutex<Vec<Scratch>>>;

/// For each path in a folder, the size and the time of the last change. `None` stands for a folder.
type Listing = BTreeMap<PathBuf, Option<(u64, (i64, i64))>>;

/// A clone of the built project for commands to run in. Make a new one after each build.
pub struct Scratch {
    confinement: Confinement,
    original: PathBuf,
    /// What the original held when it was cloned.
    listing: Listing,
    /// `None` where the system has no watches left. All is then cloned again after each run.
    changes: Option<Changes>,
    /// What `was_touched` has taken from `changes`.
    touched: Option<BTreeSet<PathBuf>>,
    /// Where it goes when it is dropped.
    pool: Weak<Mutex<Vec<Self>>>,
}

impl Scratch {
    pub(super) fn new(built: &Confinement, sources: &Manifest, pool: &Pool) -> io::Result<Self> {
        let idle = lock(pool).pop();
        let mut scratch = idle.map_or_else(|| Self::empty(built), Ok)?;
        scratch.restore()?;
        mirror::remove(&scratch.share())?;
        mirror::create_folders(&scratch.share())?;
        let (now, tree) = (listing(&scratch.original)?, scratch.tree());
        let earlier = std::mem::take(&mut scratch.listing);
        let changed = earlier.keys().chain(now.keys()).filter(|&it| earlier.get(it) != now.get(it));
        // No workload writes to what the compiler made, and that is most of the bytes.
        let is_shared = |file: &Path| {
            let name = file.strip_prefix(built.tree()).ok().and_then(Path::to_str);
            name.is_some_and(|name| !sources.contains_key(name)) && products::is_compiled(file)
        };
        scratch.clone_again(&changed.map(|it| tree.join(it)).collect(), &is_shared)?;
        (scratch.listing, scratch.pool) = (now, Arc::downgrade(pool));
        Ok(scratch)
    }

    fn empty(built: &Confinement) -> io::Result<Self> {
        let home = built.home.join(format!("scratch/{:08x}", fastrand::u32(..)));
        let mut scratch = Self {
            confinement: Confinement { home, ..built.clone() },
            original: built.tree(),
            listing: Listing::new(),
            changes: Changes::new().ok(),
            touched: Some(BTreeSet::new()),
            pool: Weak::new(),
        };
        for folder in [scratch.tree(), scratch.confinement.tmp()] {
            mirror::create_folders(&folder)?;
            scratch.watch(&folder);
        }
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

    /// The state to which `roll_back` returns. `None` if it is not known what has changed.
    pub fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.was_touched();
        Checkpoint::of(self.touched.clone()?).ok()
    }

    /// Undoes what commands have done since the checkpoint. Where that fails, only `reset` can.
    pub fn roll_back(&mut self, to: &Checkpoint) -> bool {
        self.was_touched();
        let Some(touched) = &self.touched else { return false };
        let (earlier, later): (BTreeSet<_>, _) = touched.iter().cloned().partition(|it| to.covers(it));
        // A new copy of one of the project's files would not be the one that a living process has open.
        let tree = self.tree();
        let is_projects = |path: &Path| {
            path.strip_prefix(&tree).is_ok_and(|it| self.original.join(it).symlink_metadata().is_ok())
        };
        let is_undone = !later.iter().any(|it| to.lies_in(it) || is_projects(it))
            && to.restore().unwrap_or(false)
            && self.clone_again(&later, &|_| false).is_ok();
        if is_undone {
            self.touched = Some(earlier);
        }
        is_undone
    }

    /// The size of all files that commands have made or changed since the last `reset`. `None` if they have touched nothing.
    pub fn bytes_written(&mut self) -> Option<u64> {
        self.was_touched();
        if self.touched.as_ref().is_some_and(BTreeSet::is_empty) {
            return None;
        }
        let entries = self.touched.as_ref().and_then(|it| checkpoint::entries(it).ok()).unwrap_or_default();
        Some(entries.values().filter(|it| it.is_file()).map(fs::Metadata::len).sum())
    }

    /// A hash of the names, modes and contents of those files. `None` if they cannot be read.
    pub fn digest_of_written(&mut self) -> Option<u64> {
        self.was_touched();
        let (touched, mut sum) = (self.touched.as_ref()?, DefaultHasher::new());
        let name = |path: &Path| path.strip_prefix(&self.confinement.home).ok().map(Path::to_owned);
        touched.iter().for_each(|path| name(path).hash(&mut sum));
        for (path, about) in checkpoint::entries(touched).ok()? {
            let contents = about.is_file().then(|| fs::read(&path)).transpose().ok()?;
            (name(&path), format!("{:?}", about.permissions()), path.read_link().ok(), contents)
                .hash(&mut sum);
        }
        Some(sum.finish())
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
        self.clone_again(&changed, &|_| false)
    }

    /// Replaces each path with its original, or removes it if it has none.
    fn clone_again(
        &mut self,
        changed: &BTreeSet<PathBuf>,
        is_shared: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let (tree, tmp) = (self.tree(), self.confinement.tmp());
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
                self.clone_into(&original, path, is_shared)?;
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
        // A clone that nothing watches would have to be made anew anyway.
        match self.pool.upgrade().filter(|_| self.changes.is_some()) {
            Some(pool) => lock(&pool).push(Self {
                confinement: self.confinement.clone(),
                original: self.original.clone(),
                listing: std::mem::take(&mut self.listing),
                changes: self.changes.take(),
                touched: self.touched.take(),
                pool: Weak::new(),
            }),
            // What stays is removed when the copy is next opened.
            None => _ = mirror::remove(&self.confinement.home),
        }
    }
}

fn listing(folder: &Path) -> io::Result<Listing> {
    let (mut all, mut waiting) = (Listing::new(), vec![PathBuf::new()]);
    while let Some(inner) = waiting.pop() {
        for entry in fs::read_dir(folder.join(&inner))? {
            let entry = entry?;
            let (name, about) = (inner.join(entry.file_name()), entry.metadata()?);
            waiting.extend(about.is_dir().then(|| name.clone()));
            all.insert(name, (!about.is_dir()).then(|| (about.len(), system::change_time(&about))));
        }
    }
    Ok(all)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::runner::Method;

    fn contents(folder: &Path) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        listing(folder).unwrap().into_keys().map(|it| (it.clone(), fs::read(folder.join(it)).ok())).collect()
    }

    /// Writes, or removes, a few files and folders. No two texts are of one length.
    fn disturb(folder: &Path, random: &mut fastrand::Rng, length: &mut usize) {
        for _ in 0..random.usize(..6) {
            let names = (0..random.usize(1..=3)).map(|_| ["a", "b", "c"][random.usize(..3)]);
            let path = folder.join(PathBuf::from_iter(names));
            path.ancestors()
                .filter(|it| *it == path || it.is_file())
                .for_each(|it| mirror::remove(it).unwrap());
            if random.u8(..4) > 0 {
                *length += 1;
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, vec![b'x'; *length]).unwrap();
            }
        }
    }

    fn built_in(home: &Path) -> Confinement {
        let built = Confinement {
            method: &Method::Unconfined,
            root: home.into(),
            readable: Vec::new(),
            home: home.into(),
            tools: home.into(),
            variables: Vec::new(),
        };
        fs::create_dir(built.tree()).unwrap();
        built
    }

    #[test]
    fn a_roll_back_gives_the_checkpoints_files_or_fails() {
        let (home, pool) = (tempfile::tempdir().unwrap(), Pool::default());
        let built = built_in(home.path());
        let (mut random, mut length, mut successes) = (fastrand::Rng::with_seed(2), 0, 0);
        for _ in 0..400 {
            disturb(&built.tree(), &mut random, &mut length);
            let mut scratch = Scratch::new(&built, &Manifest::new(), &pool).unwrap();
            let tree = scratch.tree();
            assert_eq!(contents(&tree), contents(&built.tree()));
            disturb(&tree, &mut random, &mut length);
            let (checkpoint, expected) = (scratch.checkpoint().unwrap(), contents(&tree));
            for _ in 0..3 {
                for (name, bytes) in &expected {
                    if let Some(bytes) = bytes.as_ref().filter(|_| random.bool()) {
                        fs::write(tree.join(name), vec![b'y'; bytes.len() + random.usize(..2)]).unwrap();
                    }
                }
                disturb(&tree, &mut random, &mut length);
                if !scratch.roll_back(&checkpoint) {
                    break;
                }
                assert_eq!(contents(&tree), expected);
                successes += 1;
            }
        }
        assert!(successes > 50, "{successes}");
    }

    #[test]
    fn a_clone_that_is_used_again_holds_just_what_the_build_does() {
        let (home, pool) = (tempfile::tempdir().unwrap(), Pool::default());
        let built = built_in(home.path());
        let (mut random, mut length) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200 {
            disturb(&built.tree(), &mut random, &mut length);
            let scratch = Scratch::new(&built, &Manifest::new(), &pool).unwrap();
            assert_eq!(contents(&scratch.tree()), contents(&built.tree()));
            for folder in [scratch.share(), scratch.confinement.tmp()] {
                assert_eq!(contents(&folder), []);
                disturb(&folder, &mut random, &mut length);
            }
            disturb(&scratch.tree(), &mut random, &mut length);
        }
        assert_eq!(fs::read_dir(home.path().join("scratch")).unwrap().count(), 1);
    }
}
