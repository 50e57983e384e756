//! The long commands that are under way, so that a second click does not queue the same work again.

use std::path::PathBuf;
use std::sync::Arc;

use dashmap::{DashMap, Entry};

/// A project's root. With a finding's ID it stands for a request to the model, and alone for the project's one copy.
type Key = (PathBuf, Option<String>);

#[derive(Default)]
pub struct Claims(Arc<DashMap<Key, &'static str>>);

/// Lasts until it is dropped.
pub struct Claim(Arc<DashMap<Key, &'static str>>, Key);

impl Claims {
    /// `activity` is a phrase such as "fuzzing". The error is the activity that holds the claim.
    pub fn take(&self, key: Key, activity: &'static str) -> Result<Claim, &'static str> {
        match self.0.entry(key.clone()) {
            Entry::Occupied(held) => return Err(held.get()),
            Entry::Vacant(free) => _ = free.insert(activity),
        }
        Ok(Claim(Arc::clone(&self.0), key))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.remove(&self.1);
    }
}
