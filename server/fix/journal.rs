//! All that the loop has decided so far. A verified `fix --all` keeps it in the cache, so that it can be resumed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::finding::{Crash, FileChange, Finding, Strategy, Tried};
use crate::runner::Monitor;
use crate::workspace::Snapshot;
use crate::{evidence, fuzz};

const FILE: &str = "journal.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    /// Names the tree and the request. A journal for another is thrown away.
    stamp: String,
    pub steps: Vec<Step>,
    pub notes: BTreeMap<String, Notes>,
    /// The time that fuzzing again has taken, and whether it has stopped finding anything.
    pub spent: Duration,
    pub rounds: u64,
    pub is_settled: bool,
    /// A layer has failed the tests at the end, so each now waits for them, however slow they are.
    #[serde(default)]
    pub tests_layers: bool,
    #[serde(skip)]
    pub found: Vec<Crash>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

/// One accepted patch.
#[derive(Serialize, Deserialize)]
pub struct Step {
    /// The key of the finding that it was written for.
    pub owner: String,
    /// The name of its template, or of the model.
    pub writer: String,
    pub title: String,
    pub at: Strategy,
    /// The files that it changes, as it leaves them.
    pub texts: Vec<(String, Vec<u8>)>,
    /// The file and the name of each function that it changes.
    pub functions: Vec<(String, String)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    pub state: State,
    pub tried: Vec<Tried>,
    /// The writers whose patch passed at first, and was taken back.
    pub banned: BTreeSet<String>,
    /// The writers whose patch has failed in a batch, while the finding waits for the next one's.
    #[serde(skip)]
    pub lost: BTreeSet<String>,
    /// The search of its crossing has overturned a quick verdict, so no further patch for it goes without one.
    #[serde(default)]
    pub needs_search: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum State {
    #[default]
    Waiting,
    /// Guarded by this step, or by what the code had already.
    Patched(Option<usize>),
    /// Left without a patch. It holds the reason if nothing could be tried.
    Left(Option<String>),
}

/// Names a finding in the journal. Unlike an ID, it survives a patch that makes one call of two.
pub fn key(finding: &Finding) -> &String {
    finding.origins.iter().min().unwrap_or(&finding.id)
}

impl Journal {
    /// The journal that an interrupted run with the same `stamp` has left in `cache`, or else a new one.
    pub fn open(cache: &Path, stamp: String, monitor: &Monitor) -> Self {
        let folder = cache.join("hardening");
        let kept =
            fs::read(folder.join(FILE)).ok().and_then(|text| serde_json::from_slice::<Self>(&text).ok());
        let Some(kept) = kept.filter(|it| it.stamp == stamp) else {
            // What cannot be removed is overwritten, or reported then.
            let _ = fs::remove_dir_all(&folder);
            return Self { stamp, folder: Some(folder), ..Self::default() };
        };
        monitor.stage(&format!("Resuming an interrupted run, after patch {}", kept.steps.len()));
        let store = Vec::from_iter(Some(folder.join(evidence::STORE)).filter(|it| it.is_dir()));
        Self {
            found: evidence::read(&folder, &evidence::Paths::named(store), &Default::default()).crashes,
            folder: Some(folder),
            ..kept
        }
    }

    pub fn notes(&mut self, finding: &Finding) -> &mut Notes {
        self.notes.entry(key(finding).clone()).or_default()
    }

    /// The first `steps` as one change to each file.
    pub fn changes(&self, base: &Snapshot, steps: usize) -> Vec<FileChange> {
        let texts = self.steps[..steps].iter().flat_map(|step| &step.texts);
        let texts = BTreeMap::from_iter(texts.map(|(file, text)| (file, text)));
        let change = |(file, text): (&String, &Vec<u8>)| {
            FileChange::rewrite(file.clone(), base.text(file.as_ref()), text.clone())
        };
        texts.into_iter().map(change).collect()
    }

    pub fn save(&self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        fs::create_dir_all(folder)?;
        for crash in self.found.iter().filter(|it| !folder.join(&it.origin).exists()) {
            fuzz::store(folder, crash)?;
        }
        crate::disk::write_inside(folder, FILE, &serde_json::to_string(self)?)
    }

    /// Returns the crashes that were found.
    pub fn close(self) -> Result<Vec<Crash>> {
        self.folder.filter(|it| it.exists()).map(fs::remove_dir_all).transpose()?;
        Ok(self.found)
    }
}
