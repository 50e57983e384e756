//! The project's C files, and how a path that is only partly right finds one of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::cpp::CppFiles;
use super::listing;
use super::source::Source;
use crate::paths::{base_name, is_c, is_cpp};
use crate::text::Text;

#[derive(Clone)]
pub struct Files {
    pub root: PathBuf,
    pub cpp: Arc<CppFiles>,
    by_name: BTreeMap<&'static str, Arc<Source>>,
    /// Keyed in lower case, since reports from Windows and macOS spell paths in any case.
    by_base_name: Arc<FxHashMap<String, Vec<&'static str>>>,
    /// All files that are neither C nor C++ by their names. An `#include` can still make C of one.
    others: Arc<BTreeMap<String, Arc<Other>>>,
    /// The folders whose files are not known, each with the reason.
    pub unlisted: Arc<[(String, String)]>,
}

struct Other {
    path: PathBuf,
    source: OnceLock<Arc<Source>>,
    is_included: AtomicBool,
}

impl Other {
    fn open(&self, name: &str) -> &Arc<Source> {
        self.source.get_or_init(|| Arc::new(Source::new(name, self.path.clone(), true, None)))
    }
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

/// Whether `#include "spelled"` can find `file` from some folder.
pub fn can_include(spelled: &str, file: &str) -> bool {
    let tail = spelled.rsplit("./").next().unwrap_or(spelled);
    file.strip_suffix(tail).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
}

impl Files {
    pub fn new(root: &Path, report_folders: &[PathBuf]) -> Self {
        let listing = listing::list(root, report_folders);
        let mut files = Self {
            root: root.to_owned(),
            cpp: Arc::default(),
            by_name: BTreeMap::new(),
            by_base_name: Arc::default(),
            others: Arc::default(),
            unlisted: listing.unlisted.into(),
        };
        let mut others = Vec::new();
        for (name, path) in listing.files {
            if is_c(&name) || is_cpp(&name) {
                files.put(Source::new(&name, path, true, None));
            } else {
                others.push((
                    name,
                    Arc::new(Other { path, source: OnceLock::new(), is_included: false.into() }),
                ));
            }
        }
        Self { others: Arc::new(BTreeMap::from_iter(others)), ..files }
    }

    /// Whether the file's text can matter: it is C or C++, or it has been opened as such.
    pub fn is_source(&self, name: &str) -> bool {
        is_c(name) || is_cpp(name) || self.others.get(name).is_some_and(|it| it.source.get().is_some())
    }

    /// Returns whether the file is new.
    pub fn insert(&mut self, name: &str, text: Option<Text>) -> bool {
        let source = match (self.get(name).or_else(|| self.cpp.get(name)), text) {
            (Some(known), Some(text)) => known.edited(text),
            (_, text) => Source::new(name, self.root.join(name), true, text),
        };
        self.put(source)
    }

    fn put(&mut self, source: Source) -> bool {
        let (name, source) = (source.name.as_str(), Arc::new(source));
        if is_cpp(name) {
            Arc::make_mut(&mut self.cpp).insert(source);
            return false;
        }
        if !is_c(name) {
            let is_included = self.c_source(name).is_some().into();
            let other = Other { path: source.path.clone(), source: source.into(), is_included };
            Arc::make_mut(&mut self.others).insert(name.into(), Arc::new(other));
            return false;
        }
        let is_new = self.by_name.insert(name, source).is_none();
        if is_new {
            let namesakes = Arc::make_mut(&mut self.by_base_name).entry(key(name)).or_default();
            namesakes.insert(namesakes.partition_point(|other| *other < name), name);
        }
        is_new
    }

    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.cpp).remove(name);
        if self.by_name.remove(name).is_none() && self.others.contains_key(name) {
            Arc::make_mut(&mut self.others).remove(name);
        }
        if let Some(namesakes) = Arc::make_mut(&mut self.by_base_name).get_mut(&key(name)) {
            namesakes.retain(|other| *other != name);
        }
    }

    /// What an `#include` of the file reads, whatever the ending of its name.
    pub fn get(&self, name: &str) -> Option<&Arc<Source>> {
        self.by_name.get(name).or_else(|| Some(self.others.get(name)?.open(name)))
    }

    /// A file that is C by its name, or has been seen to be included.
    pub fn c_source(&self, name: &str) -> Option<&Arc<Source>> {
        let included = || self.others.get(name).filter(|it| it.is_included.load(Ordering::Relaxed));
        self.by_name.get(name).or_else(|| Some(included()?.open(name)))
    }

    /// The files that are C by their names.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.by_name.values()
    }

    /// The files whose names are neither C's nor C++'s, and pass `is_wanted`.
    pub fn others(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Arc<Source>> {
        self.others.iter().filter(move |(name, _)| is_wanted(name)).map(|(name, other)| other.open(name))
    }

    /// Takes for C those of the other files that `#include "spelled"` can find.
    pub fn include(&self, spelled: &str) -> impl Iterator<Item = &Arc<Source>> {
        self.others.iter().filter(move |(name, _)| can_include(spelled, name)).map(|(name, other)| {
            other.is_included.store(true, Ordering::Relaxed);
            other.open(name)
        })
    }

    /// The files whose base name is that of `path`.
    pub fn namesakes(&self, path: &str) -> impl Iterator<Item = &Arc<Source>> + use<'_> {
        self.by_base_name.get(&key(path)).into_iter().flatten().map(|name| &self.by_name[name])
    }
}
