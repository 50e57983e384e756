//! Keeps the copy's files in step with the project's, with times that make a build redo just what changed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::{Monitor, digest, system};
use crate::disk;
use crate::finding::FileChange;

/// For each file that was put in the copy, something that changes when it does.
pub type Manifest = BTreeMap<String, String>;

/// Folders that hold one of these belong to another build, whose compiler is set in stone.
const BUILD_MARKS: [&str; 3] = ["CMakeCache.txt", "meson-private", "CACHEDIR.TAG"];
const LEFT_OUT: [&str; 7] =
    [".git", ".hg", ".svn", ".civguard", "node_modules", "CMakeCache.txt", "CMakeFiles"];

/// Makes `tree` hold `root`'s files with `overlay` over them. Returns the files that it changed.
pub fn sync(
    root: &Path,
    tree: &Path,
    overlay: &[FileChange],
    manifest: &mut Manifest,
    monitor: &Monitor,
) -> Result<Vec<String>> {
    let mut wanted = list(root, tree, monitor)?;
    let overlay: BTreeMap<&str, Vec<u8>> = overlay.iter().map(|it| (it.file.as_str(), it.after())).collect();
    for (&file, text) in &overlay {
        disk::parts_inside(file)?;
        wanted.insert(file.into(), digest([text]));
    }
    let is_first = manifest.is_empty();
    let mut changed: Vec<_> = manifest.keys().filter(|file| !wanted.contains_key(*file)).cloned().collect();
    for file in changed.iter().filter(|file| !is_behind_link(tree, file)) {
        remove(&tree.join(file))?;
    }
    let mut has_new_header = false;
    for (file, _) in wanted.iter().filter(|&(file, stamp)| manifest.get(file) != Some(stamp)) {
        monitor.check()?;
        ensure!(
            !is_behind_link(tree, file),
            "`{file}` lies behind a symbolic link, and cannot be put in the copy"
        );
        let put = put(&root.join(file), &tree.join(file), overlay.get(file.as_str()), is_first);
        if put.with_context(|| format!("cannot copy `{file}`"))? {
            has_new_header |= file.ends_with(".h") && manifest.contains_key(file);
            changed.push(file.clone());
        }
    }
    // Many a Makefile does not know which sources include a header.
    for file in wanted.keys().filter(|file| has_new_header && file.ends_with(".c")) {
        if tree.join(file).symlink_metadata().is_ok_and(|it| it.is_file()) && !is_behind_link(tree, file) {
            File::open(tree.join(file))?.set_modified(SystemTime::now())?;
        }
    }
    *manifest = wanted;
    Ok(changed)
}

/// A build can leave a link that leads out of the copy, and civguard is not confined.
fn is_behind_link(tree: &Path, file: &str) -> bool {
    Path::new(file)
        .ancestors()
        .skip(1)
        .any(|folder| !folder.as_os_str().is_empty() && tree.join(folder).is_symlink())
}

/// An empty folder is listed too, since a build may count on it.
pub fn list(root: &Path, tree: &Path, monitor: &Monitor) -> Result<Manifest> {
    let cache = tree.to_path_buf();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        let is_foreign =
            || cache == entry.path() || BUILD_MARKS.iter().any(|it| entry.path().join(it).exists());
        !(LEFT_OUT.iter().any(|name| entry.file_name() == *name) || (is_folder && is_foreign()))
    });
    let mut files = Manifest::new();
    for entry in walk.build().flatten().filter(|entry| entry.depth() > 0) {
        monitor.check()?;
        let (Ok(about), Some(name)) = (entry.metadata(), entry.path().strip_prefix(root)?.to_str()) else {
            continue;
        };
        if about.is_dir() {
            files.insert(name.into(), String::new());
        } else if about.is_file() || about.is_symlink() {
            files.insert(
                name.into(),
                format!("{} {:?} {:?}", about.len(), about.modified()?, about.permissions()),
            );
        }
    }
    Ok(files)
}

/// Returns whether the copy's content has changed.
fn put(from: &Path, to: &Path, text: Option<&Vec<u8>>, is_first: bool) -> io::Result<bool> {
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder)?;
    }
    let is_plain = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_file());
    if is_plain(to) && (text.is_some() || is_plain(from)) {
        let old = Some(fs::read(to)?);
        let permissions = |path: &Path| path.metadata().ok().map(|it| it.permissions());
        let is_same_mode = text.is_some() || permissions(from) == permissions(to);
        if is_same_mode && old == text.cloned().or_else(|| fs::read(from).ok()) {
            return Ok(false);
        }
    }
    if let Some(text) = text {
        remove(to)?;
        return fs::write(to, text).map(|()| true);
    }
    if !from.is_symlink() && from.is_dir() {
        if to.is_symlink() || !to.is_dir() {
            remove(to)?;
        }
        return fs::create_dir_all(to).map(|()| false);
    }
    remove(to)?;
    match copy(from, to) {
        // A build that needs the file will say so.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
            return Ok(false);
        }
        copied => copied?,
    }
    if is_plain(to) && (is_compiled(to) || to.extension().is_some_and(|it| it == "lo")) {
        // What the user's own build left has to be made again, and what no rule makes has to stay.
        File::open(to)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400))?;
    } else if is_plain(to) && !is_first {
        File::open(to)?.set_modified(SystemTime::now())?;
    }
    Ok(true)
}

/// Copies a link as a link, and a file with its time.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let about = from.symlink_metadata()?;
    if about.is_symlink() {
        system::symlink(from.read_link()?, to)
    } else if about.is_file() {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(about.modified()?)
    } else {
        Ok(())
    }
}

/// Whether `file` is an object, a program or a library.
pub fn is_compiled(file: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(file).and_then(|mut it| it.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | b"!<ar")
}

/// Removes whatever is at `path`, without following links.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(about) if about.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            system::open_to_owner(path)?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        Ok(_) => fs::remove_file(path),
    }
}
