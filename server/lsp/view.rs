//! All projects at one moment, with the inputs that they were made from. Requests read nothing else.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use dashmap::DashMap;
use tower_lsp::lsp_types::{Location, Url};

use super::capabilities::Abilities;
use super::inputs::Inputs;
use super::position::Positions;
use super::uris::Uris;
use crate::finding::{Finding, InterfaceMention, Patch, Place, Refusal, Status, Strategy};
use crate::workspace::Snapshot;

/// A project's snapshot, and what has been worked out from it so far.
pub struct Analysis {
    pub snapshot: Arc<Snapshot>,
    pub policy: PathBuf,
    mentions: DashMap<String, Arc<[InterfaceMention]>>,
    templates: DashMap<(String, Strategy, bool), Result<Patch, Refusal>>,
    positions: DashMap<PathBuf, Option<Arc<Positions>>>,
}

impl Analysis {
    pub fn new(snapshot: Arc<Snapshot>, policy: PathBuf) -> Self {
        let (mentions, templates, positions) = Default::default();
        Self { snapshot, policy, mentions, templates, positions }
    }

    /// The findings that an editor shows: neither closed, suppressed nor dismissed.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.snapshot.findings.iter().filter(|it| it.status.is_left_open() || it.status == Status::Narrowed)
    }

    pub fn mentions(&self, file: &str) -> Arc<[InterfaceMention]> {
        cached(&self.mentions, file.to_owned(), || self.snapshot.interface_mentions(file).into())
    }

    pub fn template(&self, finding: &Finding, strategy: Strategy, is_sketch: bool) -> Result<Patch, Refusal> {
        cached(&self.templates, (finding.id.clone(), strategy, is_sketch), || match is_sketch {
            true => self.snapshot.sketch(finding, strategy),
            false => self.snapshot.template(finding, strategy, None),
        })
    }
}

/// Computes outside the map's lock, so that a slow entry holds up no other.
fn cached<K: Eq + std::hash::Hash, V: Clone>(map: &DashMap<K, V>, key: K, compute: impl FnOnce() -> V) -> V {
    let known = map.get(&key).map(|value| value.clone());
    known.unwrap_or_else(|| map.entry(key).insert(compute()).clone())
}

/// The places at which a finding answers to the cursor.
pub fn places(finding: &Finding) -> impl Iterator<Item = &Place> {
    finding.site.iter().chain(&finding.uses).chain(&finding.boundary)
}

/// A project whose analysis panicked.
#[derive(Clone)]
pub struct Failure {
    pub policy: PathBuf,
    pub message: String,
}

pub struct View {
    pub abilities: Abilities,
    pub inputs: Inputs,
    pub uris: Uris,
    pub analyses: Vec<Arc<Analysis>>,
    pub failures: Vec<Failure>,
}

/// An open document as a source file of one project.
pub struct Source<'a> {
    pub analysis: &'a Analysis,
    /// Relative to the root, as findings spell it.
    pub file: String,
    pub positions: Arc<Positions>,
}

impl View {
    pub fn empty(abilities: Abilities, inputs: Inputs) -> Self {
        Self { abilities, inputs, uris: Uris::default(), analyses: Vec::new(), failures: Vec::new() }
    }

    /// The document at `uri` in each project that holds it. Projects can be nested.
    pub fn sources(&self, uri: &Url) -> Vec<Source<'_>> {
        let Some(document) = self.inputs.documents.get(uri) else { return Vec::new() };
        // The same file is open under another name, and that text is the one that was analysed.
        if self.uris.of(&document.path).as_ref() != Some(uri) {
            return Vec::new();
        }
        let sources = self.analyses.iter().filter_map(|analysis| {
            let relative = document.path.strip_prefix(&analysis.snapshot.root).ok()?;
            let file = relative.iter().map(|part| part.to_str()).collect::<Option<Vec<_>>>()?.join("/");
            Some(Source { analysis, file, positions: self.positions(analysis, &document.path)? })
        });
        sources.collect()
    }

    /// The client's version of the file at `uri`, if it is open.
    pub fn version(&self, uri: &Url) -> Option<i32> {
        self.inputs.documents.get(uri).map(|document| document.version)
    }

    pub fn positions(&self, analysis: &Analysis, path: &Path) -> Option<Arc<Positions>> {
        cached(&analysis.positions, path.to_owned(), || {
            let is_open = self.inputs.documents.values().any(|document| document.path == path);
            Some(Arc::new(Positions::new(analysis.snapshot.text(path)?, self.abilities.encoding, is_open)))
        })
    }

    pub fn location(&self, analysis: &Analysis, place: &Place) -> Option<Location> {
        let path = analysis.snapshot.root.join(&place.file);
        Some(Location::new(self.uris.of(&path)?, self.positions(analysis, &path)?.range(place.span)))
    }
}
