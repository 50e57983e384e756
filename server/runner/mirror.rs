//! Keeps the copy's files in step with the project's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::{Monitor, digest, products, system};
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
    for (file, _) in wanted.iter().filter(|&(file, stamp)| manifest.get(file) != Some(stamp)) {
        monitor.check()?;
        ensure!(
            !is_behind_link(tree, file),
            "`{file}` lies behind a symbolic link, and cannot be put in the copy"
        );
        let put = put(root, tree, file, overlay.get(file.as_str()), is_first);
        if put.with_context(|| format!("cannot copy `{file}`"))? {
            changed.push(file.clone());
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
                format!("{} {:?} {:?}", about.len(), about.modified()?, system::change_time(&about)),
            );
        }
    }
    Ok(files)
}

/// Returns whether the copy's content has changed.
fn put(root: &Path, tree: &Path, file: &str, text: Option<&Vec<u8>>, is_first: bool) -> io::Result<bool> {
    let (from, to) = (&root.join(file), &tree.join(file));
    to.parent().map(create_folders).transpose()?;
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
        return fs::write(to, text).and_then(|()| system::hand_over(to)).map(|()| true);
    }
    if !from.is_symlink() && from.is_dir() {
        if to.is_symlink() || !to.is_dir() {
            remove(to)?;
        }
        return create_folders(to).map(|()| false);
    }
    remove(to)?;
    if let Some(target) = target_in_copy(root, file) {
        return system::symlink(target, to).map(|()| true);
    }
    match copy(from, to) {
        // A build that needs the file will say so.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
            return Ok(false);
        }
        copied => copied?,
    }
    if is_plain(to) && products::is_product(to) {
        // What the user's own build left has to be made again, and what no rule makes has to stay.
        products::age(to)?;
    } else if is_plain(to) && !is_first {
        File::open(to)?.set_modified(SystemTime::now())?;
    }
    Ok(true)
}

/// For a link that names a file of the project by its absolute path: the relative path that stays in the copy.
fn target_in_copy(root: &Path, link: &str) -> Option<PathBuf> {
    let target = root.join(link).read_link().ok().filter(|it| it.is_absolute())?;
    let real = target.canonicalize().unwrap_or(target);
    let upwards = Path::new(link).components().skip(1).map(|_| Path::new(".."));
    Some(PathBuf::from_iter(
        [Path::new(".")].into_iter().chain(upwards).chain([real.strip_prefix(root).ok()?]),
    ))
}

/// Creates `folder` and those above it, for commands to write to.
pub fn create_folders(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map(create_folders).transpose()?;
    fs::create_dir(folder).and_then(|()| system::hand_over(folder))
}

/// Gives all in `folder` to the user that commands run as.
pub fn hand_over_all(folder: &Path) -> io::Result<()> {
    let walk =
        system::can_become_nobody().then(|| ignore::WalkBuilder::new(folder).standard_filters(false).build());
    walk.into_iter().flatten().flatten().try_for_each(|entry| system::hand_over(entry.path()))
}

/// Copies a link as a link, and a file with its time.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let about = from.symlink_metadata()?;
    if about.is_symlink() {
        system::symlink(from.read_link()?, to)
    } else if about.is_file() {
        fs::copy(from, to)?;
        system::hand_over(to)?;
        File::open(to)?.set_modified(about.modified()?)
    } else {
        Ok(())
    }
}

/// Copies a folder with all that it holds.
pub fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    if !from.symlink_metadata()?.is_dir() {
        return copy(from, to);
    }
    create_folders(to)?;
    fs::read_dir(from)?
        .try_for_each(|entry| entry.and_then(|it| copy_all(&it.path(), &to.join(it.file_name()))))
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
