//! The runs that one build has had. Findings share plans and crossings, and a patch is judged more than once.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::finding::{Crash, Finding};
use crate::fuzz::{Fuzzer, Plan, Run};
use crate::sync::lock;

/// Each table goes by the text of a plan, or of a search's options.
#[derive(Default)]
pub struct Runs {
    honest: Table<Arc<[Run]>>,
    replays: Table<Run>,
    /// The replays of runs that have hung.
    pub second_tries: Table<Run>,
    pub variants: Table<Arc<[Run]>>,
    pub large_buffers: Table<Vec<Run>>,
    pub leaks: Table<Option<u64>>,
    pub searches: Table<Arc<Search>>,
    /// The finding that each crash gives, by its origin.
    pub placed: Table<Option<Finding>>,
}

#[derive(Default)]
pub struct Search {
    pub crashes: Vec<Crash>,
    pub runs: u64,
}

/// Results that threads share. One that asks for a result which another is making waits for it.
pub struct Table<T>(Mutex<FxHashMap<String, Arc<Mutex<Option<T>>>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Table<T> {
    pub fn once(&self, key: String, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let cell = lock(&self.0).entry(key).or_default().clone();
        let mut cell = lock(&cell);
        match &*cell {
            Some(known) => Ok(known.clone()),
            None => Ok(cell.insert(make()?).clone()),
        }
    }

    pub fn get(&self, key: &str) -> Option<T> {
        let cell = lock(&self.0).get(key)?.clone();
        lock(&cell).clone()
    }
}

impl Runs {
    pub fn honest(&self, fuzzer: &mut Fuzzer) -> Result<Arc<[Run]>> {
        self.honest.once(String::new(), || Ok(fuzzer.honest()?.into()))
    }

    pub fn replay(&self, fuzzer: &mut Fuzzer, plan: &Plan) -> Result<Run> {
        self.replays.once(format!("{plan:?}"), || fuzzer.replay(plan))
    }
}
