//! The action that contains a finding's use, as a mitigation.

use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::{CodeAction, ProgressToken};

use super::commands::{self, Target};
use super::deliver::deliver;
use super::job;
use super::result_page::Page;
use super::session::Session;
use super::view::{Analysis, View};
use crate::contain::{self, Containment, Request};
use crate::finding::{Finding, Status};
use crate::runner::Monitor;
use crate::workspace::Snapshot;

pub fn action(view: &View, analysis: &Analysis, finding: &Finding) -> Option<CodeAction> {
    let region = contain::likely_region(finding)
        .filter(|_| finding.status == Status::Open && analysis.snapshot.can_run())?;
    let title = format!("Mitigate: contain `{}` to the system calls that it needs", region.function);
    Some(view.action(analysis, finding, &title, commands::CONTAIN))
}

pub async fn run(
    session: &Session,
    client: &Client,
    target: Target,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let snapshot = session.snapshot(&target.root).await?;
    let finding = commands::finding(&snapshot, &target.id)?;
    let work = move |it: &Snapshot, monitor: &Monitor| {
        it.contain(&Request { finding: Some(&finding), ..Request::default() }, monitor)
    };
    let Some((Containment { changes, is_valid, header, mut account }, log)) =
        job::run(session, client, &snapshot, ("Containing", token), work).await?
    else {
        return Ok(Value::Null);
    };
    let applied = match is_valid {
        true => deliver(session, client, &snapshot, move |now| Ok((now.follow_edits(&changes)?, ())))
            .await?
            .map_err(|reason| format!("Nothing was applied. {reason}")),
        false => Err("Nothing was applied, since a check has failed.".into()),
    };
    account.splice(0..0, applied.clone().err());
    let sentences = account.iter().map(|line| format!("{}.", line.trim_end_matches('.')));
    let (message, is_good) = (Vec::from_iter(sentences).join(" "), applied.is_ok());
    let next_step = is_good.then(|| format!("Review the list in {header}, and save all files."));
    let page = Page { message, is_good, sections: vec![("Next step", Vec::from_iter(next_step))], log };
    let mut answer = page.present(session, client, &snapshot.root, &target).await;
    answer["applied"] = json!(is_good);
    answer["allowlist"] = json!(session.view().await?.uris.of(&snapshot.root.join(header)));
    Ok(answer)
}
