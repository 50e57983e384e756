//! Watches the disk, since many clients do not. Each watch is of one folder, and their number is bounded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use serde_json::json;
use tower_lsp::lsp_types::Registration;

use super::uris;
use super::view::{self, Analysis, View};
use crate::policy;

/// How many folders of reports are watched for each project. The system's watches are few, and shared with the editor.
const EVIDENCE_FOLDERS: usize = 512;
/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub enum DiskChange {
    At(Vec<PathBuf>),
    /// The system has dropped events.
    Unknown,
}

/// Asks a client that watches files for the changes that lie outside our own few folders.
pub fn registration() -> Registration {
    let watchers = ["*.c", "*.h", policy::FILE_NAME].map(|name| json!({"globPattern": format!("**/{name}")}));
    Registration {
        id: "civguard-files".into(),
        method: "workspace/didChangeWatchedFiles".into(),
        register_options: Some(json!({"watchers": watchers})),
    }
}

pub struct Watches {
    watcher: notify::Result<RecommendedWatcher>,
    report: Arc<dyn Fn(DiskChange) + Send + Sync>,
    watched: BTreeSet<PathBuf>,
    /// What each project needs watched, by its root.
    projects: BTreeMap<PathBuf, Interests>,
    has_complained: bool,
}

/// The folders that matter to one project.
#[derive(Default)]
struct Interests {
    /// Only grows: a source file that vanishes takes its findings along, and may come back.
    sources: BTreeSet<PathBuf>,
    evidence_paths: Vec<PathBuf>,
    evidence: Vec<PathBuf>,
}

impl Watches {
    pub fn new(report: impl Fn(DiskChange) + Send + Sync + 'static) -> Self {
        let report = Arc::new(report);
        let forward = Arc::clone(&report);
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| match event {
            Ok(event) if event.need_rescan() => forward(DiskChange::Unknown),
            // Our own reads are events too, and would go round for ever.
            Ok(event) if !event.kind.is_access() => forward(DiskChange::At(event.paths)),
            _ => {}
        });
        Self { watcher, report, watched: BTreeSet::new(), projects: BTreeMap::new(), has_complained: false }
    }

    /// Watches what `view`, whose reading began at `started`, depends on. Returns the first trouble, once.
    pub fn follow(&mut self, view: &View, started: SystemTime) -> Option<String> {
        let wanted = self.wanted(view);
        let error = self.watch(&wanted, &view.inputs.changed, started).err()?;
        let is_first = !std::mem::replace(&mut self.has_complained, true);
        is_first
            .then(|| format!("Some changes on disk will go unseen, as folders cannot be watched: {error}"))
    }

    fn wanted(&mut self, view: &View) -> BTreeSet<PathBuf> {
        // A policy can appear in a workspace folder, or between it and an open document.
        let folders = Vec::from_iter(view.inputs.folders.iter().filter_map(uris::path_of));
        let mut wanted = BTreeSet::from_iter(folders.iter().cloned());
        for folder in view.inputs.documents.values().filter_map(|document| document.path.parent()) {
            let within = folder.ancestors().filter(|above| folders.iter().any(|top| above.starts_with(top)));
            wanted.extend(within.chain([folder]).map(Path::to_owned));
        }
        wanted.extend(view.failures.iter().filter_map(|failure| existing_parent(&failure.policy)));

        self.projects.retain(|root, _| view.analyses.iter().any(|analysis| analysis.snapshot.root == *root));
        for analysis in &view.analyses {
            let interests = self.projects.entry(analysis.snapshot.root.clone()).or_default();
            interests.update(analysis, &view.inputs.changed);
            wanted.insert(analysis.snapshot.root.clone());
            wanted.extend(existing_parent(&analysis.policy));
            wanted.extend(interests.sources.iter().chain(&interests.evidence).cloned());
        }
        wanted
    }

    fn watch(
        &mut self,
        wanted: &BTreeSet<PathBuf>,
        changed: &BTreeSet<PathBuf>,
        started: SystemTime,
    ) -> Result<(), String> {
        let watcher = self.watcher.as_mut().map_err(|error| error.to_string())?;
        // A folder that was replaced keeps its name, and its watch stays with the old one.
        self.watched.retain(|folder| {
            let keep = wanted.contains(folder) && !folder.ancestors().any(|above| changed.contains(above));
            if !keep {
                // This fails for a folder that is gone, which has no watch left.
                let _ = watcher.unwatch(folder);
            }
            keep
        });
        let mut outcome = Ok(());
        for folder in wanted {
            if self.watched.contains(folder) || !folder.is_dir() {
                continue;
            }
            if let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive) {
                outcome = Err(error.to_string());
            }
            self.watched.insert(folder.clone());
            let missed = changed_since(folder, started - CLOCK_TICK);
            if !missed.is_empty() {
                (self.report)(DiskChange::At(missed));
            }
        }
        outcome
    }
}

impl Interests {
    fn update(&mut self, analysis: &Analysis, changed: &BTreeSet<PathBuf>) {
        let snapshot = &analysis.snapshot;
        let places = snapshot.findings.iter().flat_map(|finding| {
            let steps = finding.path.iter().filter_map(|step| step.place.as_ref());
            let frames = finding.stack.iter().filter_map(|entry| entry.place.as_ref());
            view::places(finding).chain(steps).chain(frames)
        });
        for file in BTreeSet::from_iter(places.map(|place| &place.file)) {
            let folders = Path::new(file).ancestors().skip(1).filter(|folder| folder.file_name().is_some());
            self.sources.extend(folders.map(|folder| snapshot.root.join(folder)));
        }

        let is_touched =
            |path: &PathBuf| changed.iter().any(|at| at.starts_with(path) || path.starts_with(at));
        if self.evidence_paths != snapshot.evidence_paths || self.evidence_paths.iter().any(is_touched) {
            self.evidence_paths.clone_from(&snapshot.evidence_paths);
            self.evidence = evidence_folders(&self.evidence_paths);
        }
    }
}

/// The folders in which `paths` would appear, and those inside them: the shallowest and the newest first.
fn evidence_folders(paths: &[PathBuf]) -> Vec<PathBuf> {
    let parents = BTreeSet::from_iter(paths.iter().filter_map(|path| existing_parent(path)));
    let mut folders = Vec::from_iter(parents.into_iter().take(EVIDENCE_FOLDERS));
    let mut queue = VecDeque::from_iter(paths.iter().filter(|path| path.is_dir()).cloned());
    while folders.len() < EVIDENCE_FOLDERS
        && let Some(folder) = queue.pop_front()
    {
        if folders.len() + queue.len() < EVIDENCE_FOLDERS {
            let is_folder = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
            let mut inner = Vec::from_iter(entries(&folder).filter(is_folder).map(|entry| entry.path()));
            inner.sort_by_cached_key(|folder| Reverse(modified(folder)));
            queue.extend(inner);
        }
        folders.push(folder);
    }
    folders
}

/// What changed in `folder` between the reading of it and the start of its watch.
fn changed_since(folder: &Path, since: SystemTime) -> Vec<PathBuf> {
    let meanwhile = since..=SystemTime::now();
    let paths = entries(folder).map(|entry| entry.path()).chain([folder.to_owned()]);
    paths.filter(|path| modified(path).is_some_and(|time| meanwhile.contains(&time))).collect()
}

fn existing_parent(path: &Path) -> Option<PathBuf> {
    path.ancestors().skip(1).find(|folder| folder.is_dir()).map(Path::to_owned)
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_do_not_crowd_out_the_crashes_that_hold_them() {
        let root = tempfile::tempdir().unwrap();
        let crashes = Vec::from_iter((0..40).map(|crash| root.path().join(format!("out/bugs/crash{crash}"))));
        for crash in &crashes {
            for run in 0..20 {
                fs::create_dir_all(crash.join(format!("run{run}"))).unwrap();
            }
        }
        let folders = evidence_folders(&[root.path().join("out")]);
        assert_eq!(folders.len(), EVIDENCE_FOLDERS);
        assert!(crashes.iter().all(|crash| folders.contains(crash)));
    }
}
