//! Writes changes to the user's files: all of them or none.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::intent::{Intent, Turn};
use crate::disk::{self, resolve};
use crate::finding::FileChange;

pub fn apply(root: &Path, changes: &[FileChange]) -> Result<()> {
    let root = root.canonicalize().context("cannot find the project's root")?;
    let mut targets = Vec::new();
    for change in changes {
        let target = resolve(&root, &change.file)?;
        ensure!(!targets.contains(&target), "`{}` is a link to another file of the patch", change.file);
        targets.push(target);
    }
    let turn = Turn::wait(&root);
    turn.recover()?;
    if changes.is_empty() {
        return Ok(());
    }
    let (intent, mut folders) = (Intent::declare(&root, changes)?, Vec::new());
    let result = write_all(changes, &targets, &intent, &mut folders);
    if result.is_err() {
        // A folder that cannot be removed holds something that is not ours.
        folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
    }
    result.and(Intent::withdraw(&root))
}

/// Does all that can be undone first, so that what remains is a rename for each file.
fn write_all(
    changes: &[FileChange],
    targets: &[PathBuf],
    intent: &Intent,
    folders: &mut Vec<PathBuf>,
) -> Result<()> {
    let failed = |change: &FileChange| format!("cannot write `{}`", change.file);
    let mut staged = Vec::new();
    for (change, target) in changes.iter().zip(targets) {
        let missing: Vec<_> = target.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder).with_context(|| failed(change))?;
            folders.push(folder.into());
        }
        staged.push(
            disk::stage(target, &intent.draft(staged.len()), &change.after())
                .with_context(|| failed(change))?,
        );
    }
    for (change, target) in changes.iter().zip(targets) {
        let now = match fs::read(target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| failed(change))?),
        };
        ensure!(change.before.is_some() || now.is_none(), "`{}` exists already; move it away", change.file);
        ensure!(now.as_deref() == change.before.as_deref(), "`{}` has changed; run `fix` again", change.file);
    }
    for (done, ((change, target), file)) in changes.iter().zip(targets).zip(staged).enumerate() {
        let renamed =
            if change.before.is_some() { file.persist(target) } else { file.persist_noclobber(target) };
        if let Err(error) = renamed {
            for (change, target) in changes.iter().zip(targets).take(done) {
                restore(change, target).with_context(|| format!("`{}` is left patched", change.file))?;
            }
            return Err(error.error).with_context(|| failed(change));
        }
    }
    Ok(())
}

fn restore(change: &FileChange, target: &Path) -> Result<()> {
    match &change.before {
        Some(before) => disk::write(target, before),
        None => Ok(fs::remove_file(target)?),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn change(file: &str, before: Option<&str>) -> FileChange {
        FileChange::rewrite(file.into(), before.map(|text| text.as_bytes().into()), "new".into())
    }

    /// A folder with `outside.c`, and a project in it with `a.c`.
    fn project() -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("project");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("a.c"), "old").unwrap();
        fs::write(folder.path().join("outside.c"), "old").unwrap();
        (folder, root)
    }

    fn contents(folder: &Path) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let walk =
            ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_path(Path::cmp).build();
        walk.flatten().map(|entry| (entry.path().into(), fs::read(entry.path()).ok())).collect()
    }

    #[test]
    fn permissions_and_links_survive() {
        let (folder, root) = project();
        let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
        fs::set_permissions(root.join("a.c"), fs::Permissions::from_mode(0o750)).unwrap();
        symlink("a.c", root.join("link.c")).unwrap();
        apply(&root, &[change("link.c", Some("old")), change("x/y/new.h", None)]).unwrap();
        assert_eq!(["a.c", "x/y/new.h"].map(|file| fs::read(root.join(file)).unwrap()), [b"new"; 2]);
        assert!(root.join("link.c").is_symlink());
        assert_eq!(mode(root.join("a.c")), 0o750);
        assert_eq!(mode(root.join("x/y/new.h")), mode(folder.path().join("outside.c")));
    }

    #[test]
    fn one_refused_file_leaves_everything_as_it_was() {
        let (folder, root) = project();
        fs::write(root.join("b.c"), "edited").unwrap();
        symlink("..", root.join("up")).unwrap();
        symlink("../outside.c", root.join("out.c")).unwrap();
        symlink("../missing.h", root.join("dangling.h")).unwrap();
        symlink("a.c", root.join("link.c")).unwrap();
        let before = contents(folder.path());
        for (bad, why) in [
            (change("b.c", Some("old")), "has changed"),
            (change("gone.c", Some("old")), "has changed"),
            (change("b.c", None), "exists already"),
            (change("b.c/new.h", None), "cannot write"),
            (change("../outside.c", Some("old")), "not a path inside"),
            (change(folder.path().join("outside.c").to_str().unwrap(), Some("old")), "not a path inside"),
            (change("out.c", Some("old")), "outside the project"),
            (change("up/new.h", None), "outside the project"),
            (change("dangling.h", None), "cannot follow"),
            (change("link.c", Some("old")), "another file of the patch"),
            (change("x", None), "cannot write"),
        ] {
            let error =
                apply(&root, &[change("a.c", Some("old")), change("x/y/new.h", None), bad]).unwrap_err();
            assert!(error.to_string().contains(why), "{error} should say: {why}");
            assert_eq!(contents(folder.path()), before, "{why}");
        }
    }
}
