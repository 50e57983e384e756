//! Which projects there are, and keeping each one's workspace up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tower_lsp::lsp_types::Url;

use super::document::Document;
use super::inputs::Inputs;
use super::layer::log_panic;
use super::uris::{self, Uris};
use super::view::{Analysis, Failure};
use crate::policy;
use crate::workspace::{self, Options, Wake, Workspace};

pub struct Projects {
    by_root: BTreeMap<PathBuf, Project>,
    wake: Wake,
}

struct Project {
    uri: Url,
    options: Options,
    workspace: Workspace,
    /// The revision of each document whose text the workspace has.
    given: BTreeMap<PathBuf, u64>,
    analysis: Option<Arc<Analysis>>,
}

impl Projects {
    pub fn new(wake: Wake) -> Self {
        Self { by_root: BTreeMap::new(), wake }
    }

    /// Adds the projects that have come, and drops those that have gone.
    pub fn discover(&mut self, inputs: &Inputs) {
        let wanted = self.wanted(inputs);
        self.by_root.retain(|root, project| {
            wanted.get(root).is_some_and(|(_, options)| {
                options.policy == project.options.policy && options.findings == project.options.findings
            })
        });
        for (root, (uri, options)) in wanted {
            let project =
                self.by_root.entry(root).or_insert_with(|| Project::new(uri.clone(), options, &self.wake));
            project.uri = uri;
        }
    }

    fn wanted(&self, inputs: &Inputs) -> BTreeMap<PathBuf, (Url, Options)> {
        let settings = &inputs.settings;
        let folders =
            Vec::from_iter(inputs.folders.iter().filter_map(|uri| Some((uris::path_of(uri)?, uri))));
        let findings_in = |folder: &Path| {
            Vec::from_iter(settings.findings.iter().map(|path| uris::resolve(&folder.join(path))))
        };
        let mut wanted = BTreeMap::new();
        let mut bare_folders = Vec::new();
        for (root, uri) in &folders {
            let policy = root.join(settings.policy.as_deref().unwrap_or(policy::FILE_NAME.as_ref()));
            // A policy that the user named and that is missing is a problem, which the workspace reports.
            if settings.policy.is_some() || policy.is_file() {
                let options = Options {
                    root: root.clone(),
                    policy: uris::resolve(&policy),
                    findings: findings_in(root),
                };
                wanted.insert(root.clone(), ((*uri).clone(), options));
            } else {
                bare_folders.push(root);
            }
        }

        let related = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
        // Within the workspace, a project outlives the document through which it was found.
        let known = self.by_root.iter().filter(|(root, _)| {
            folders.iter().any(|(folder, _)| related(root, folder)) && root.join(policy::FILE_NAME).is_file()
        });
        let known = known.map(|(root, project)| (root.clone(), project.uri.clone()));
        let found = inputs.documents.iter().filter_map(|(uri, document)| {
            let root = workspace::find_root(document.path.parent()?)?;
            let uri = uris::folder_in(uri, &root).or_else(|| Url::from_directory_path(&root).ok())?;
            Some((root, uri))
        });
        for (root, uri) in known.chain(found) {
            let findings = if folders.is_empty() {
                findings_in(&root)
            } else {
                let folders = bare_folders.iter().filter(|folder| related(&root, folder));
                folders.flat_map(|folder| findings_in(folder)).collect()
            };
            let policy = uris::resolve(&root.join(policy::FILE_NAME));
            wanted.entry(root.clone()).or_insert((uri, Options { root, policy, findings }));
        }
        wanted
    }

    pub fn uris(&self, inputs: &Inputs) -> Uris {
        Uris::new(
            &inputs.documents,
            self.by_root.iter().map(|(root, project)| (root.as_path(), &project.uri)),
        )
    }

    /// Brings each project up to date. One that panics starts afresh at the next change.
    pub fn analyse(&mut self, inputs: &Inputs) -> (Vec<Arc<Analysis>>, Vec<Failure>) {
        let (mut analyses, mut failures) = (Vec::new(), Vec::new());
        for project in self.by_root.values_mut() {
            match catch_unwind(AssertUnwindSafe(|| project.analyse(inputs))) {
                Ok(analysis) => analyses.push(analysis),
                Err(panic) => {
                    let message = log_panic("the analysis of this project", &*panic);
                    failures.push(Failure { policy: project.options.policy.clone(), message });
                    *project = Project::new(project.uri.clone(), project.options.clone(), &self.wake);
                }
            }
        }
        (analyses, failures)
    }

    /// Forgets all that was read, for when changes on disk may have been missed.
    pub fn reload(&mut self) {
        for project in self.by_root.values_mut() {
            *project = Project::new(project.uri.clone(), project.options.clone(), &self.wake);
        }
    }
}

impl Project {
    fn new(uri: Url, options: Options, wake: &Wake) -> Self {
        Self {
            uri,
            workspace: Workspace::new(options.clone()).in_background(wake.clone()),
            options,
            given: BTreeMap::new(),
            analysis: None,
        }
    }

    fn analyse(&mut self, inputs: &Inputs) -> Arc<Analysis> {
        // All must run.
        if self.give_texts(inputs) | self.give_changes(&inputs.changed) | self.workspace.catch_up() {
            self.analysis = None;
        }
        let fresh = || Arc::new(Analysis::new(self.workspace.snapshot(), self.options.policy.clone()));
        Arc::clone(self.analysis.get_or_insert_with(fresh))
    }

    /// Returns whether any text is new to the workspace.
    fn give_texts(&mut self, inputs: &Inputs) -> bool {
        let is_held = |path: &Path| path.starts_with(&self.options.root) || path == self.options.policy;
        let mut held = Vec::from_iter(inputs.documents.values().filter(|document| is_held(&document.path)));
        held.sort_by_key(|document| document.revision);
        let latest: BTreeMap<&PathBuf, &Document> = held.iter().map(|&held| (&held.path, held)).collect();

        let given = latest.iter().map(|(&path, document)| (path.clone(), document.revision)).collect();
        let before = std::mem::replace(&mut self.given, given);
        for closed in before.keys().filter(|&path| !latest.contains_key(path)) {
            self.workspace.set_text(closed, None);
        }
        for (path, document) in latest {
            if before.get(path) != Some(&document.revision) {
                self.workspace.set_text(path, Some(String::from(&document.rope).into_bytes().into()));
            }
        }
        before != self.given
    }

    /// Returns whether any change can matter.
    fn give_changes(&mut self, changed: &BTreeSet<PathBuf>) -> bool {
        changed.iter().filter(|path| self.workspace.changed_on_disk(path)).count() > 0
    }
}
