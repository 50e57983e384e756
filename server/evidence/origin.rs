//! Names a file, a folder or a member of an archive, both for `Crash::origin` and for problems.

use std::ffi::OsStr;
use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf};

use super::conffuzz::name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// Where it is on disk, or the archive that holds it.
    pub path: PathBuf,
    /// `path` as users see it.
    shown: String,
    /// The way to it inside the archive.
    member: Vec<String>,
}

impl Origin {
    pub fn given(root: &Path, path: &Path) -> Self {
        let under_root = |resolve: fn(&Path) -> std::io::Result<PathBuf>| {
            let rest = resolve(path).ok()?.strip_prefix(resolve(root).ok()?).ok()?.to_owned();
            rest.components().all(|part| part != Component::ParentDir).then_some(rest)
        };
        let relative =
            under_root(|path| std::path::absolute(path)).or_else(|| under_root(Path::canonicalize));
        let shown: PathBuf = relative.as_deref().unwrap_or(path).components().collect();
        let shown = shown.to_string_lossy().replace(MAIN_SEPARATOR, "/");
        Self { path: path.to_owned(), shown, member: Vec::new() }
    }

    /// An entry of this folder.
    pub fn child(&self, name: impl AsRef<OsStr>) -> Self {
        let name = name.as_ref();
        let shown = match self.shown.as_str() {
            "" => name.to_string_lossy().into_owned(),
            folder => format!("{}/{}", folder.trim_end_matches('/'), name.to_string_lossy()),
        };
        Self { path: self.path.join(name), shown, member: Vec::new() }
    }

    /// A member of this archive. Its path is only ever a name, and loses the parts that would lead out.
    pub fn member(&self, path: &str) -> Self {
        let mut origin = self.clone();
        let parts = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | ".."));
        origin.member.extend(parts.map(str::to_owned));
        origin
    }

    /// The folder that holds this member, or the archive itself.
    pub fn parent_in_archive(&self) -> Self {
        let mut origin = self.clone();
        origin.member.pop();
        origin
    }

    /// The last part of a member's path. Empty for what is on disk.
    pub fn member_name(&self) -> &str {
        self.member.last().map_or("", String::as_str)
    }

    /// Whether the file's name says that it is a log, even a packed one.
    pub fn is_named_as_log(&self) -> bool {
        let text = self.text().to_ascii_lowercase();
        let name = crate::paths::base_name(&text);
        let is_telling = |word: &str| matches!(word, "log" | "logs" | "tombstone" | "backtrace" | "stderr");
        let has_ending =
            [".txt", ".xml", ".err", ".crash", ".ips", ".dmp"].iter().any(|it| name.ends_with(it));
        let is_conffuzzs = [name::SESSION, name::PROTOTYPES, name::INPUT, name::MAPPINGS].contains(&name);
        !name.starts_with("readme")
            && !is_conffuzzs
            && (has_ending || name.split(['.', '_', '-']).any(is_telling))
    }

    pub fn text(&self) -> String {
        let shown = if self.shown.is_empty() { "." } else { &self.shown };
        self.member.iter().fold(shown.to_owned(), |text, part| text + "/" + part)
    }

    /// The file to blame for a problem, and the message with the member's name where there is one.
    pub fn blame(&self, message: String) -> (PathBuf, String) {
        if self.member.is_empty() {
            return (self.path.clone(), message);
        }
        (self.path.clone(), format!("{}: {message}", self.member.join("/")))
    }
}

/// A key that sorts `crash2` before `crash10`.
pub fn natural_order(text: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec())).collect()
}
