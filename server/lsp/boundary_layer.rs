//! The quick fix that generates a compartment's boundary layer, at any of its findings and calls.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tower_lsp::lsp_types::{CodeAction, CodeActionDisabled, CodeActionKind, Range};

use super::code_actions::apply;
use super::edits::{Edits, NewFiles};
use super::view::{self, Analysis, View};
use crate::finding::Place;
use crate::repair::layer::obstacle;
use crate::text::Span;

/// An action's `data`.
#[derive(Serialize, Deserialize)]
pub struct Recipe {
    root: PathBuf,
    layer: String,
}

/// The actions for some lines of a file. Where the client asks for the edit later, nothing is generated yet.
pub fn actions(view: &View, new_files: &NewFiles, source: &view::Source, lines: Range) -> Vec<CodeAction> {
    let (analysis, file) = (source.analysis, &source.file);
    let Some(policy) = analysis.snapshot.policy() else { return Vec::new() };
    let is_on_lines = |span: Span| {
        let range = source.positions.range(span);
        range.start.line <= lines.end.line && lines.start.line <= range.end.line
    };
    let is_here = |place: &Place| place.file == *file && is_on_lines(place.span);
    let findings = analysis.findings().filter(|it| it.is_left_open() && view::places(it).any(is_here));
    let whole = Span::new(0, analysis.snapshot.text(file.as_ref()).map_or(0, |it| it.len()));
    let calls = analysis
        .snapshot
        .interface_mentions(file, whole)
        .into_iter()
        .filter(|it| it.is_call && is_on_lines(it.span));
    let names = BTreeSet::from_iter(
        findings.filter_map(|it| it.attacker.clone()).chain(calls.map(|it| it.compartment)),
    );
    let fit = policy
        .compartments
        .iter()
        .filter(|it| names.contains(&it.name) && !it.holds_source(file) && obstacle(policy, it).is_none());
    fit.map(|it| action(view, new_files, analysis, &it.name, view.abilities.resolves_edits)).collect()
}

pub fn resolve(view: &View, new_files: &NewFiles, recipe: &Recipe) -> Option<CodeAction> {
    Some(action(view, new_files, view.analysis(&recipe.root)?, &recipe.layer, false))
}

fn action(view: &View, new_files: &NewFiles, analysis: &Analysis, name: &str, is_sketch: bool) -> CodeAction {
    let snapshot = &analysis.snapshot;
    let has_layer = snapshot
        .policy()
        .is_some_and(|it| it.compartments.iter().any(|it| it.name == name && it.layer.is_some()));
    let made = (!is_sketch).then(|| match snapshot.layer(name)? {
        patch if patch.files.is_empty() => Err("The layer is up to date.".into()),
        patch => apply(Edits::new(view, new_files), analysis, patch),
    });
    let refused =
        |reason| CodeAction { disabled: Some(CodeActionDisabled { reason }), ..CodeAction::default() };
    CodeAction {
        title: format!("{} the boundary layer for `{name}`", if has_layer { "Update" } else { "Generate" }),
        kind: Some(CodeActionKind::QUICKFIX),
        data: serde_json::to_value(Recipe { root: snapshot.root.clone(), layer: name.into() }).ok(),
        ..made.unwrap_or(Ok(CodeAction::default())).unwrap_or_else(refused)
    }
}
