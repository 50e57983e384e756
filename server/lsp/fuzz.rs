//! The "Fuzz this interface" code lens, and its command.

use std::num::NonZero;
use std::time::Duration;

use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::{CodeLens, Command, ProgressToken, Range, Url};

use super::commands::{self, FUZZ};
use super::job;
use super::session::Session;
use super::view::{Analysis, View};
use crate::fuzz::{DEFAULT_TIME, Options};
use crate::text::Span;
use crate::{evidence, report};

#[derive(Deserialize)]
pub struct Request {
    root: Url,
    compartment: Option<String>,
    /// A finding, whose crossing alone is attacked.
    id: Option<String>,
    seconds: Option<NonZero<u32>>,
}

/// One lens above each compartment in the policy, and one above a file's first call of each interface.
pub fn lenses(view: &View, uri: &Url) -> Vec<CodeLens> {
    let mut lenses = Vec::new();
    for source in view.sources(uri).into_iter().filter(|source| source.analysis.snapshot.can_run()) {
        let (analysis, mentions) =
            (source.analysis, source.mentions(Span::new(0, source.positions.text().len())));
        for compartment in analysis.snapshot.policy().into_iter().flat_map(|policy| &policy.compartments) {
            let own = mentions.iter().filter(|mention| mention.compartment == compartment.name);
            let first = own.min_by_key(|mention| !mention.is_call).map(|it| source.positions.range(it.span));
            lenses.extend(first.map(|range| lens(view, analysis, range, &compartment.name)));
        }
    }
    let path = view.inputs.documents.get(uri).map(|document| &document.path);
    for analysis in view.analyses.iter().filter(|it| Some(&it.policy) == path && it.snapshot.can_run()) {
        let snapshot = &analysis.snapshot;
        let (Some(policy), Some(text), Some(positions)) =
            (snapshot.policy(), snapshot.text(&analysis.policy), view.positions(analysis, &analysis.policy))
        else {
            continue;
        };
        const HEADING: &str = "[[compartment]]";
        let is_heading =
            |&at: &usize| text[..at].rsplit_str("\n").next().is_some_and(|it| !it.contains(&b'#'));
        for (at, compartment) in text.find_iter(HEADING).filter(is_heading).zip(&policy.compartments) {
            let range = positions.range(Span::new(at, at + HEADING.len()));
            lenses.push(lens(view, analysis, range, &compartment.name));
        }
    }
    lenses
}

fn lens(view: &View, analysis: &Analysis, range: Range, compartment: &str) -> CodeLens {
    let argument = json!({"root": view.uris.of(&analysis.snapshot.root), "compartment": compartment});
    let command = Command::new("Fuzz this interface".into(), FUZZ.into(), Some(vec![argument]));
    CodeLens { range, command: Some(command), data: None }
}

/// The answer is that of `civguard fuzz --format json`, or null if there was no campaign.
pub async fn run(
    session: &Session,
    client: &Client,
    request: Request,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let Request { root, compartment, id, seconds } = request;
    let before = session.snapshot(&root).await?;
    let chosen = id.map(|id| commands::finding(&before, &id)).transpose()?;
    let time = Some(seconds.map_or(DEFAULT_TIME, |seconds| Duration::from_secs(seconds.get().into())));
    // The editor needs a core too.
    let jobs = rayon::current_num_threads() - 1;
    let options = Options { time, jobs, compartment, is_systematic: chosen.is_some(), ..Options::default() };
    let campaign = job::run(session, client, &before, ("Fuzzing", token), move |snapshot, monitor| {
        snapshot.fuzz(options, &Vec::from_iter(&chosen), monitor)
    });
    let Some((campaign, _)) = campaign.await? else { return Ok(Value::Null) };
    if let Ok(store) = Url::from_file_path(before.root.join(evidence::STORE)) {
        session.update(|inputs| inputs.changed_on_disk(&store));
    }
    let after = session.snapshot(&root).await?;
    let findings = campaign.findings(&after.findings);
    job::show(session, client, true, &report::campaign_summary(&campaign, &findings)).await;
    Ok(report::campaign_value(&campaign, &findings))
}
