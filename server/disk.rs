//! Reads a file up to a limit, and writes one whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::NamedTempFile;

/// The limit for a file that is parsed whole, and has no other.
pub const MOST_BYTES: u64 = 128 << 20;

/// Opens a file that a project chose, which could be a link to a pipe that never ends.
pub fn open(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"))
    }
}

/// All of `input`, without a byte order mark. UTF-16, as PowerShell's `>` writes it, becomes UTF-8.
pub fn text(input: impl Read, most_bytes: u64) -> io::Result<Vec<u8>> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut text = Vec::new();
    if decoded.take(most_bytes + 1).read_to_end(&mut text)? as u64 > most_bytes {
        let message = format!("it is past the limit of {} MiB", most_bytes >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(text)
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    text(open(path)?, MOST_BYTES)
}

/// Creates or replaces `path`, and the folders above it.
pub fn write(path: &Path, text: &[u8]) -> Result<()> {
    let path = std::path::absolute(path)?;
    fs::create_dir_all(path.parent().context("it has no folder")?)?;
    stage(&path, &draft_name(), text)?.persist(&path).map_err(|it| it.error)?;
    Ok(())
}

/// Writes a file of civguard's own, and follows no link out of `root`.
pub fn write_inside(root: &Path, file: &str, text: &str) -> Result<()> {
    let write = || {
        // A link in the file's own place is replaced, so that it cannot lead to a source.
        let (folder, name) = file.rsplit_once('/').unwrap_or(("", file));
        write(&resolve(&root.canonicalize()?, folder)?.join(name), text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", root.join(file).display()))
}

/// Writes a new file, and never over another.
pub fn create(path: &Path, text: &str) -> Result<()> {
    let staged = stage(&std::path::absolute(path)?, &draft_name(), text.as_bytes())?;
    staged.persist_noclobber(path).map_err(|it| it.error)?;
    Ok(())
}

/// The names in a path from the root, which is refused if it is absolute or leads upwards.
pub fn parts_inside(file: &str) -> Result<Vec<&str>> {
    let name = |part| if let Component::Normal(name) = part { name.to_str() } else { None };
    let names: Option<_> = Path::new(file).components().map(name).collect();
    names.with_context(|| format!("`{file}` is not a path inside the project"))
}

/// Where `file` really is, or will be, with every link followed. `root` is canonical.
pub fn resolve(root: &Path, file: &str) -> Result<PathBuf> {
    let mut path = root.to_path_buf();
    for name in parts_inside(file)? {
        path.push(name);
        if path.symlink_metadata().is_ok() {
            path = path.canonicalize().with_context(|| format!("cannot follow the link to `{file}`"))?;
        }
    }
    ensure!(path.starts_with(root), "`{file}` is a link to {}, outside the project", path.display());
    Ok(path)
}

/// Hidden and without an extension, so that nothing reads a draft that a killed process has left.
pub fn draft_name() -> String {
    format!(".civguard-{:016x}", fastrand::u64(..))
}

/// A file called `name` beside `target`, which holds `text` and can take the target's place.
pub fn stage(target: &Path, name: &str, text: &[u8]) -> Result<NamedTempFile> {
    let folder = target.parent().context("it has no folder")?;
    // Created as any file is, so that a new one gets the usual permissions.
    let mut draft =
        tempfile::Builder::new().prefix(name).rand_bytes(0).make_in(folder, |path| File::create_new(path))?;
    let file = draft.as_file_mut();
    if let Some(old) = target.symlink_metadata().ok().filter(|it| it.is_file()) {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away; anyone else owns what they save, as with an editor.
            let _ = fchown(&*file, Some(old.uid()), Some(old.gid()));
        }
        file.set_permissions(old.permissions())?;
    }
    file.write_all(text)?;
    file.sync_all()?;
    Ok(draft)
}
