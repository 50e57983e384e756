//! The project's C files, and how a path that is only partly right finds one of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cpp::CppFiles;
use super::source::Source;
use crate::paths::{base_name, is_cpp};
use crate::text::Text;

#[derive(Clone)]
pub struct Files {
    pub root: PathBuf,
    pub cpp: Arc<CppFiles>,
    by_name: BTreeMap<&'static str, Arc<Source>>,
    /// Keyed in lower case, since reports from Windows and macOS spell paths in any case.
    by_base_name: Arc<FxHashMap<String, Vec<&'static str>>>,
}

/// `.h.in` stands in for a header that `configure` has not made yet.
pub fn is_c_file(name: &str) -> bool {
    [".c", ".h", ".inc", ".inl", ".def", ".h.in"].iter().any(|ending| name.ends_with(ending))
}

fn key(path: &str) -> String {
    base_name(path).to_lowercase()
}

/// How many parts two paths share at their ends.
pub fn shared_suffix(a: &str, b: &str) -> usize {
    a.rsplit('/').zip(b.rsplit('/')).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
}

/// How many folders two paths share at their starts.
pub fn shared_prefix(a: &str, b: &str) -> usize {
    a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count()
}

impl Files {
    pub fn new(root: &Path) -> Self {
        let mut files = Self {
            root: root.to_owned(),
            cpp: Arc::default(),
            by_name: BTreeMap::new(),
            by_base_name: Arc::default(),
        };
        // Generated headers are usually ignored by git, and are needed all the same.
        let mut walk = ignore::WalkBuilder::new(root);
        walk.standard_filters(false).hidden(true).filter_entry(|entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            !is_folder || !holds_no_source(entry.path())
        });
        for entry in walk.build().flatten() {
            let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
            if let Some(name) = name.filter(|name| is_c_file(name) || is_cpp(name))
                && entry.file_type().is_some_and(|kind| !kind.is_dir())
            {
                files.insert(&name.replace(std::path::MAIN_SEPARATOR, "/"), None);
            }
        }
        files
    }

    /// Returns whether the file is new.
    pub fn insert(&mut self, name: &str, text: Option<Text>) -> bool {
        if is_cpp(name) {
            Arc::make_mut(&mut self.cpp).insert(&self.root, name, text);
            return false;
        }
        let source = match (self.by_name.get(name), text) {
            (Some(known), Some(text)) => known.edited(text),
            (_, text) => Source::new(name, self.root.join(name), true, text),
        };
        let name = source.name.as_str();
        let is_new = self.by_name.insert(name, Arc::new(source)).is_none();
        if is_new {
            let namesakes = Arc::make_mut(&mut self.by_base_name).entry(key(name)).or_default();
            namesakes.insert(namesakes.partition_point(|other| *other < name), name);
        }
        is_new
    }

    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.cpp).remove(name);
        self.by_name.remove(name);
        if let Some(namesakes) = Arc::make_mut(&mut self.by_base_name).get_mut(&key(name)) {
            namesakes.retain(|other| *other != name);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Source>> {
        self.by_name.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.by_name.values()
    }

    /// The files whose base name is that of `path`.
    pub fn namesakes(&self, path: &str) -> impl Iterator<Item = &Arc<Source>> + use<'_> {
        self.by_base_name.get(&key(path)).into_iter().flatten().map(|name| &self.by_name[name])
    }
}

/// Caches, and ConfFuzz's crash folders, of which there can be thousands.
fn holds_no_source(folder: &Path) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name == "node_modules"
        || (name == "target" && folder.join("CACHEDIR.TAG").exists())
        || (name.starts_with("crash") && folder.join("crash_info.txt").exists())
}
