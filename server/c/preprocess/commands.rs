//! The include folders and definitions that `compile_commands.json` gives for each file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;

const FILE_NAME: &str = "compile_commands.json";

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    pub include_dirs: Vec<PathBuf>,
    /// The `#define`, `#undef` and `#include` lines that the flags amount to.
    pub prelude: String,
}

#[derive(Default)]
pub struct Commands {
    by_file: FxHashMap<PathBuf, Arc<Flags>>,
    /// The database, if it could not be used, and why.
    pub refusal: Option<(PathBuf, String)>,
}

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

impl Commands {
    /// Reads `chosen`, or else the database in the root or in a folder directly under it.
    pub fn load(root: &Path, chosen: Option<&Path>) -> Self {
        let found = || {
            let mut folders: Vec<_> = fs::read_dir(root).ok()?.flatten().map(|entry| entry.path()).collect();
            folders.sort();
            let folders = std::iter::once(root.to_owned()).chain(folders);
            folders.map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())
        };
        let chosen = chosen.map(|path| if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() });
        let Some(path) = chosen.or_else(found) else { return Self::default() };
        let entries = crate::disk::read(&path)
            .map_err(|error| error.to_string())
            .and_then(|bytes| serde_json::from_slice::<Vec<Entry>>(&bytes).map_err(|it| it.to_string()));
        match entries {
            Ok(entries) => {
                Self { by_file: entries.into_iter().filter_map(Entry::parse).collect(), refusal: None }
            }
            Err(error) => {
                let reason = format!("it is not a readable compilation database ({error})");
                Self { refusal: Some((path, reason)), ..Self::default() }
            }
        }
    }

    /// A file without an entry, such as a header, borrows the flags of the nearest file that has one.
    pub fn flags(&self, file: &Path) -> Option<Arc<Flags>> {
        if self.by_file.is_empty() {
            return None;
        }
        let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        let nearness = |other: &Path| other.iter().zip(&file).take_while(|(a, b)| a == b).count();
        let nearest = || self.by_file.iter().max_by_key(|(other, _)| (nearness(other), *other));
        self.by_file.get(&file).or_else(|| Some(nearest()?.1)).cloned()
    }
}

impl Entry {
    fn parse(self) -> Option<(PathBuf, Arc<Flags>)> {
        let file = self.directory.join(self.file).canonicalize().ok()?;
        let mut arguments = self.arguments.or_else(|| shlex::split(&self.command?))?.into_iter();
        let mut flags = Flags::default();
        while let Some(argument) = arguments.next() {
            let options = ["-I", "-isystem", "-iquote", "-idirafter", "-D", "-U", "-include"];
            let Some(option) = options.into_iter().find(|option| argument.starts_with(option)) else {
                continue;
            };
            let value = match &argument[option.len()..] {
                "" => arguments.next().unwrap_or_default(),
                joined => joined.to_owned(),
            };
            match option {
                "-D" => flags.prelude += &define(&value),
                "-U" => flags.prelude += &format!("#undef {value}\n"),
                "-include" => {
                    flags.prelude += &format!("#include \"{}\"\n", self.directory.join(value).display());
                }
                _ => flags.include_dirs.push(self.directory.join(value)),
            }
        }
        Some((file, Arc::new(flags)))
    }
}

/// The line that `-DNAME` or `-DNAME=VALUE` stands for.
pub fn define(flag: &str) -> String {
    let (name, value) = flag.split_once('=').unwrap_or((flag, "1"));
    format!("#define {name} {value}\n")
}
