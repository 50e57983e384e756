//! All projects at one moment, with the inputs that they were made from. Requests read nothing else.

use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use serde_json::json;
use tower_lsp::lsp_types::{CodeAction, Location, Url};

use super::capabilities::Abilities;
use super::commands;
use super::inputs::Inputs;
use super::position::Positions;
use super::uris::Uris;
use crate::c::Name;
use crate::finding::{Finding, InterfaceMention, Patch, Place, Refusal, Status, Strategy};
use crate::report::printable;
use crate::text::{Lines, Span};
use crate::workspace::Snapshot;

/// A project's snapshot, and what has been worked out from it so far.
pub struct Analysis {
    pub snapshot: Arc<Snapshot>,
    pub policy: PathBuf,
    templates: DashMap<(String, Strategy, bool), Result<Patch, Refusal>>,
    positions: DashMap<PathBuf, Option<Arc<Positions>>>,
}

impl Analysis {
    pub fn new(snapshot: Arc<Snapshot>, policy: PathBuf) -> Self {
        let (templates, positions) = Default::default();
        Self { snapshot, policy, templates, positions }
    }

    /// The findings that an editor shows: neither closed, suppressed nor dismissed.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.snapshot.findings.iter().filter(|it| it.status.is_pending() || it.status == Status::Narrowed)
    }

    pub fn template(&self, finding: &Finding, strategy: Strategy, is_sketch: bool) -> Result<Patch, Refusal> {
        cached(&self.templates, (finding.id.clone(), strategy, is_sketch), || match is_sketch {
            true => self.snapshot.sketch(finding, strategy),
            false => self.snapshot.template(finding, strategy, None),
        })
    }
}

/// Computes outside the map's lock, so that a slow entry holds up no other.
fn cached<K: Eq + Hash, V: Clone, S: BuildHasher + Clone>(
    map: &DashMap<K, V, S>,
    key: K,
    compute: impl FnOnce() -> V,
) -> V {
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
    /// The files located so far, by the address of a project's analysis and the file's name in it.
    located: DashMap<(usize, Name), Option<Located>, FxBuildHasher>,
}

/// How a file's places are told to the client.
type Located = (Url, Arc<Positions>);

/// An open document as a source file of one project.
pub struct Source<'a> {
    pub analysis: &'a Analysis,
    /// Relative to the root, as findings spell it.
    pub file: String,
    pub positions: Arc<Positions>,
}

impl Source<'_> {
    /// The mentions of interface functions whose names touch `within`.
    pub fn mentions(&self, within: Span) -> Vec<InterfaceMention> {
        self.analysis.snapshot.interface_mentions(&self.file, within)
    }
}

impl View {
    pub fn new(
        abilities: Abilities,
        inputs: Inputs,
        uris: Uris,
        analyses: Vec<Arc<Analysis>>,
        failures: Vec<Failure>,
    ) -> Self {
        Self { abilities, inputs, uris, analyses, failures, located: DashMap::default() }
    }

    pub fn empty(abilities: Abilities, inputs: Inputs) -> Self {
        Self::new(abilities, inputs, Uris::default(), Vec::new(), Vec::new())
    }

    pub fn analysis(&self, root: &Path) -> Option<&Analysis> {
        self.analyses.iter().map(Arc::as_ref).find(|it| it.snapshot.root == root)
    }

    /// An action whose command takes a `Target`.
    pub fn action(&self, analysis: &Analysis, finding: &Finding, title: &str, command: &str) -> CodeAction {
        let target = json!({"root": self.uris.of(&analysis.snapshot.root), "id": finding.id});
        commands::action(printable(title), command, target)
    }

    /// The document at `uri` in each project that holds it. Projects can be nested.
    pub fn sources(&self, uri: &Url) -> Vec<Source<'_>> {
        let Some(document) = self.inputs.documents.get(uri) else { return Vec::new() };
        // The same file is open under another name, and that text is the one that was analysed.
        if self.uris.of(&document.path).as_ref() != Some(uri) {
            return Vec::new();
        }
        let sources = self.analyses.iter().filter_map(|analysis| {
            let file = crate::paths::relative(&analysis.snapshot.root, &document.path)?;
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
            let text = analysis.snapshot.text(path)?;
            let lines = analysis.snapshot.lines(path).unwrap_or_else(|| Lines::new(&text));
            Some(Arc::new(Positions::with_lines(lines, text, self.abilities.encoding, is_open)))
        })
    }

    pub fn location(&self, analysis: &Analysis, place: &Place) -> Option<Location> {
        let (uri, positions) =
            cached(&self.located, (std::ptr::from_ref(analysis).addr(), Name::from(&place.file)), || {
                let path = analysis.snapshot.root.join(&place.file);
                self.uris.of(&path).zip(self.positions(analysis, &path))
            })?;
        Some(Location::new(uri, positions.range(place.span)))
    }
}
