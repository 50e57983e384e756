//! Reads `compile_commands.json`, and finds the entries for a file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::command::Command;
use super::flags::Flags;
use crate::c::Settings;

const FILE_NAME: &str = "compile_commands.json";

#[derive(Default)]
pub struct Database {
    /// A file that is compiled several times has several entries.
    by_file: FxHashMap<PathBuf, Vec<Entry>>,
    /// The database, if it could not be used, and why.
    pub refusal: Option<(PathBuf, String)>,
}

#[derive(Deserialize)]
pub struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
    #[serde(skip)]
    flags: OnceLock<Arc<Flags>>,
}

impl Database {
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
        Self::read(&path).unwrap_or_else(|reason| Self { refusal: Some((path, reason)), ..Self::default() })
    }

    fn read(path: &Path) -> Result<Self, String> {
        let entries = crate::disk::read(path)
            .map_err(|error| error.to_string())
            .and_then(|bytes| serde_json::from_slice::<Vec<Entry>>(&bytes).map_err(|it| it.to_string()))
            .map_err(|error| format!("it is not a readable compilation database ({error})"))?;
        // The database in a project's root is often a link to the one in its build folder.
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (mut database, is_empty) = (Self::default(), entries.is_empty());
        for mut entry in entries {
            entry.directory = real.with_file_name("").join(&entry.directory);
            if let Ok(file) = entry.directory.join(&entry.file).canonicalize() {
                database.by_file.entry(file).or_default().push(entry);
            }
        }
        if database.by_file.is_empty() && !is_empty {
            return Err(
                "none of the files that it lists exists, so generate it again in this checkout".into()
            );
        }
        tracing::info!(?path, files = database.by_file.len(), "read the compilation database");
        Ok(database)
    }

    /// The files that it lists, with their links followed.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_file.keys()
    }

    pub fn all_entries(&self) -> impl Iterator<Item = &Entry> {
        self.by_file.values().flatten()
    }

    /// The file's own entries, in the database's order.
    pub fn entries(&self, file: &Path) -> &[Entry] {
        let real = Some(file).filter(|_| !self.by_file.is_empty()).and_then(|it| it.canonicalize().ok());
        real.and_then(|it| self.by_file.get(&it)).map_or(&[], Vec::as_slice)
    }

    /// The entry whose flags a file without one, such as a header, borrows.
    pub fn nearest(&self, file: &Path) -> Option<&Entry> {
        let nearness = |other: &Path| other.iter().zip(file).take_while(|(a, b)| a == b).count();
        let is_c = |other: &Path| other.extension().is_some_and(|it| it == "c");
        self.by_file.iter().max_by_key(|(other, _)| (is_c(other), nearness(other), *other))?.1.first()
    }
}

impl Entry {
    pub fn flags(&self, root: &Path, settings: &Settings) -> Arc<Flags> {
        let parse = || {
            let command = match &self.arguments {
                Some(arguments) => Command::new(&self.directory, arguments.clone()),
                None => Command::from_line(&self.directory, self.command.as_deref().unwrap_or_default()),
            };
            Arc::new(Flags::of(command, root, settings))
        };
        self.flags.get_or_init(parse).clone()
    }
}
