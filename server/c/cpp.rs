//! The project's C++ files. They are not analysed, and are read to show a crash at its line and to name their crossings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::source::Source;
use crate::paths::base_name;

/// Keyed by the base name in lower case, and then by the name.
#[derive(Clone, Default)]
pub struct CppFiles(BTreeMap<(String, String), Arc<Source>>);

fn key(name: &str) -> (String, String) {
    (base_name(name).to_lowercase(), name.into())
}

impl CppFiles {
    pub fn insert(&mut self, source: Arc<Source>) {
        self.0.insert(key(&source.name), source);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&key(name));
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Source>> {
        self.0.get(&key(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.0.values()
    }

    /// The files whose base name is that of `path`, in any letter case.
    pub fn namesakes(&self, path: &str) -> impl Iterator<Item = &Arc<Source>> + use<'_> {
        let (base, _) = key(path);
        let from = self.0.range((base.clone(), String::new())..);
        from.take_while(move |((other, _), _)| *other == base).map(|(_, source)| source)
    }
}
