//! `textDocument/codeAction` and `codeAction/resolve`: the quick fixes of the findings at the cursor.

use std::cell::LazyCell;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp::lsp_types::{
    CodeAction, CodeActionDisabled, CodeActionKind, CodeActionOrCommand, CodeActionParams,
    CodeActionResponse, Diagnostic, Range,
};

use super::consent::Unanswered;
use super::edits::{Edits, NewFiles};
use super::offers::Offer;
use super::pages::Pages;
use super::session::Session;
use super::view::{self, Analysis, View};
use super::{bound, boundary_layer, commands, contain, diagnostics, init, result_page, verify, wording};
use crate::finding::{Finding, Patch, Place, Refusal, Strategy};
use crate::llm::Llm;
use crate::report::printable;

const STRATEGIES: [Strategy; 2] = [Strategy::Site, Strategy::Boundary];
/// Editors also ask when a whole file is selected, and no menu is of use beyond this.
const MOST_FINDINGS: usize = 12;
/// Editors show its message, where they may drop that of `ContentModified`.
const REQUEST_FAILED: ErrorCode = ErrorCode::ServerError(-32803);

/// An action's `data`: what it takes to make the action again.
#[derive(Serialize, Deserialize)]
struct Recipe {
    root: PathBuf,
    id: String,
    strategy: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum AnyRecipe {
    Guard(Recipe),
    Layer(boundary_layer::Recipe),
}

pub async fn list(session: &Session, params: CodeActionParams) -> Result<CodeActionResponse> {
    let takes_ours = |kind: &CodeActionKind| [CodeActionKind::QUICKFIX, CodeActionKind::EMPTY].contains(kind);
    if params.context.only.as_ref().is_some_and(|kinds| !kinds.iter().any(takes_ours)) {
        return Ok(Vec::new());
    }
    let new_files = Arc::clone(&session.new_files);
    let (offers, unanswered) = (session.offers.in_menu(), session.unanswered.clone());
    session.answer(move |view| menu(view, &new_files, (&offers, &unanswered), &params)).await
}

/// Makes the edit for the text as it is now. It is refused unless it is still what the title promised.
pub async fn resolve(session: &Session, listed: CodeAction) -> Result<CodeAction> {
    if listed.command.is_some() && listed.data.is_none() {
        return Ok(listed);
    }
    let recipe = AnyRecipe::deserialize(listed.data.as_ref().unwrap_or(&json!(null)))
        .map_err(|_| Error::invalid_params("This is not one of civguard's actions."))?;
    let new_files = Arc::clone(&session.new_files);
    let remade = session.answer(move |view| {
        let recipe = match &recipe {
            AnyRecipe::Guard(recipe) => recipe,
            AnyRecipe::Layer(recipe) => return boundary_layer::resolve(view, &new_files, recipe),
        };
        let analysis = view.analysis(&recipe.root)?;
        let finding = open_findings(analysis).find(|finding| finding.id == recipe.id)?;
        let strategy = STRATEGIES.into_iter().find(|strategy| strategy.to_string() == recipe.strategy)?;
        let [listed, whole] = [view.abilities.resolves_edits, false]
            .map(|it| action(view, &new_files, analysis, finding, strategy, it));
        Some(CodeAction { title: listed.title, ..whole })
    });
    match remade.await? {
        Some(remade) if remade.title == listed.title && remade.disabled == listed.disabled => {
            Ok(CodeAction { diagnostics: listed.diagnostics, ..remade })
        }
        // A sketch tries only the first place, so a further use can still stand in the way.
        Some(CodeAction { title, disabled: Some(disabled), .. }) if title == listed.title => {
            Err(Error { message: disabled.reason.into(), ..Error::new(REQUEST_FAILED) })
        }
        _ => Err(Error { message: "This fix no longer fits the code.".into(), ..Error::content_modified() }),
    }
}

fn open_findings(analysis: &Analysis) -> impl Iterator<Item = &Finding> {
    analysis.findings().filter(|finding| finding.needs_guard())
}

fn menu(
    view: &View,
    new_files: &NewFiles,
    (offers, unanswered): (&[Arc<Offer>], &Unanswered),
    params: &CodeActionParams,
) -> CodeActionResponse {
    let (mut menu, mut for_model, mut mitigations) = (Vec::new(), Vec::new(), Vec::<CodeAction>::new());
    let (mut layers, mut last) = (Vec::new(), Vec::new());
    let llm = LazyCell::new(|| Llm::chosen().ok());
    for source in view.sources(&params.text_document.uri) {
        // Anywhere on the line will do: few users move the cursor onto the unit itself.
        let is_on_lines = |range: Range| {
            range.start.line <= params.range.end.line && params.range.start.line <= range.end.line
        };
        let is_here =
            |place: &Place| place.file == source.file && is_on_lines(source.positions.range(place.span));
        let mut here = Vec::from_iter(source.analysis.findings().filter(|it| view::places(it).any(is_here)));
        here.sort_by_cached_key(|finding| distance(&source, finding, params));
        for &finding in here.iter().filter(|it| it.needs_guard()).take(MOST_FINDINGS) {
            let is_own = |it: &&Arc<Offer>| {
                it.finding == finding.id && it.snapshot.root == source.analysis.snapshot.root
            };
            menu.extend(offers.iter().find(is_own).map(|it| apply_offer(it)));
            let mut fixed = diagnostics::of_finding(view, source.analysis, finding, &source.file);
            // At the boundary, all of them are what the action is for.
            if fixed.iter().any(|it| is_on_lines(it.range)) {
                fixed.retain(|it| is_on_lines(it.range));
            }
            let list = |strategy| {
                action(view, new_files, source.analysis, finding, strategy, view.abilities.resolves_edits)
            };
            for made in STRATEGIES.map(list) {
                let listed = add_once(&mut menu, made);
                let diagnostics = listed.diagnostics.get_or_insert_default();
                for diagnostic in &fixed {
                    if !diagnostics.contains(diagnostic) {
                        diagnostics.push(diagnostic.clone());
                    }
                }
            }
            mitigations.extend(contain::action(view, source.analysis, finding));
            for_model.extend(ask_model(view, source.analysis, finding, llm.as_ref(), fixed));
        }
        let pages = LazyCell::new(|| Pages::of(&source.analysis.snapshot.root));
        for finding in here.iter().filter(|it| it.is_left_open()).take(MOST_FINDINGS) {
            menu.extend(verify::actions(view, source.analysis, finding));
            last.extend(result_page::action(view, source.analysis, &pages, finding));
        }
        last.extend(unanswered.action(view, source.analysis));
        layers.extend(boundary_layer::actions(view, new_files, &source, params.range));
    }
    menu.extend(layers);
    menu.extend(for_model);
    mitigations.into_iter().for_each(|action| _ = add_once(&mut menu, action));
    menu.extend(last.into_iter().chain(init::action(view, params)));
    menu.retain(|action| action.disabled.is_none() || view.abilities.disabled_actions);
    menu.sort_by_key(|action| action.disabled.is_some());
    if view.abilities.resolves_edits {
        menu.iter_mut().for_each(|action| action.edit = None);
    }
    menu.into_iter().map(CodeActionOrCommand::CodeAction).collect()
}

/// Orders the findings of a line: those whose diagnostics the client names, then the innermost under the cursor.
fn distance(source: &view::Source, finding: &Finding, params: &CodeActionParams) -> (bool, usize) {
    let mut named = params.context.diagnostics.iter().filter_map(|it| it.data.as_ref());
    let cursor = source.positions.offset(params.range.start);
    let is_under_cursor =
        |it: &&Place| it.file == source.file && (it.span.start..=it.span.end).contains(&cursor);
    let width = view::places(finding).filter(is_under_cursor).map(|it| it.span.range().len()).min();
    (!named.any(|it| it["id"] == *finding.id), width.unwrap_or(usize::MAX))
}

fn apply_offer(offer: &Offer) -> CodeAction {
    let title = printable(&format!("Apply the model's patch: {}", offer.patch.title));
    commands::action(title, commands::APPLY_PATCH, json!({"patch": offer.number.to_string()}))
}

fn ask_model(
    view: &View,
    analysis: &Analysis,
    finding: &Finding,
    llm: Option<&Llm>,
    fixed: Vec<Diagnostic>,
) -> Option<CodeAction> {
    let unit = finding.site.as_ref()?.unit.as_ref()?;
    let origin = finding.entry.as_ref().map(|entry| format!(" from `{entry}`")).unwrap_or_default();
    let title = match llm {
        Some(llm) => format!("Ask the model {} to guard `{unit}`{origin}", llm.name),
        None => format!("Ask a model to guard `{unit}`{origin} (no model is set)"),
    };
    let argument = json!({"root": view.uris.of(&analysis.snapshot.root), "id": finding.id, "show": true});
    let action = commands::action(printable(&title), commands::FIX_WITH_MODEL, argument);
    Some(CodeAction { diagnostics: Some(fixed), ..action })
}

/// Findings that share a boundary share its fix, and a finding's boundary can be its site.
fn add_once(menu: &mut Vec<CodeAction>, new: CodeAction) -> &mut CodeAction {
    let is_same = |old: &CodeAction| match new.edit {
        Some(_) => old.edit == new.edit,
        None => old.title == new.title && old.disabled == new.disabled,
    };
    let index = menu.iter().position(is_same).unwrap_or(menu.len());
    if index == menu.len() {
        menu.push(new);
    }
    &mut menu[index]
}

/// Where the edit is made later, a sketch tells what the action is called, and whether there is one.
fn action(
    view: &View,
    new_files: &NewFiles,
    analysis: &Analysis,
    finding: &Finding,
    strategy: Strategy,
    is_sketch: bool,
) -> CodeAction {
    let edits = Edits::new(view, new_files);
    let made = match analysis.template(finding, strategy, is_sketch) {
        Ok(patch) => apply(edits, analysis, patch),
        Err(Refusal::NeedsBound { function, unit }) => bound::ask(edits, view, analysis, &function, &unit),
        Err(Refusal::Unfit(reason)) => Err(reason),
    };
    let action = made.unwrap_or_else(|reason| CodeAction {
        title: format!("Add a check at the {strategy}"),
        disabled: Some(CodeActionDisabled { reason: wording::for_editor(view.abilities, &reason) }),
        ..Default::default()
    });
    let recipe = Recipe {
        root: analysis.snapshot.root.clone(),
        id: finding.id.clone(),
        strategy: strategy.to_string(),
    };
    CodeAction { kind: Some(CodeActionKind::QUICKFIX), data: serde_json::to_value(recipe).ok(), ..action }
}

pub fn apply(mut edits: Edits, analysis: &Analysis, patch: Patch) -> std::result::Result<CodeAction, String> {
    for change in &patch.files {
        edits.add(&analysis.snapshot.root, change)?;
    }
    let command = (!edits.left_to_create.is_empty()).then(|| commands::create_files(&edits.left_to_create));
    Ok(CodeAction { title: patch.title, command, edit: Some(edits.finish()), ..Default::default() })
}
