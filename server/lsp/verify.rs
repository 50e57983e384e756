//! "Fix and verify" and "Verify my edit": the gates, on the text as the editor has it. Neither asks a model.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::{CodeAction, ProgressToken, Url};

use super::commands::{self, FIX_AND_VERIFY, FUZZ, Target, VERIFY};
use super::deliver::deliver;
use super::job;
use super::result_page::{self, Page, subject};
use super::session::Session;
use super::view::{Analysis, View};
use crate::finding::{Finding, Outcome, Verdict};
use crate::fix::{Refitted, Verified};
use crate::llm::Settings;
use crate::report;
use crate::runner::Monitor;
use crate::text::Text;
use crate::verify::record;
use crate::workspace::Snapshot;

/// How often a template's patch is refined, where the user's configuration cannot be read.
const ATTEMPTS: u32 = 3;

pub fn actions(view: &View, analysis: &Analysis, finding: &Finding) -> Vec<CodeAction> {
    let offers = [
        ("Fix and verify", FIX_AND_VERIFY, finding.needs_guard()),
        ("Verify my edit", VERIFY, !finding.origins.is_empty()),
        ("Confirm with the fuzzer", FUZZ, finding.origins.is_empty() && !finding.is_leak()),
    ];
    let action = |(title, command, _): (&str, &str, bool)| {
        view.action(analysis, finding, &format!("{title}: {}", subject(finding)), command)
    };
    offers.into_iter().filter(|it| it.2 && analysis.snapshot.can_run()).map(action).collect()
}

/// `command` is `FIX_AND_VERIFY` or `VERIFY`.
pub async fn run(
    session: &Session,
    client: &Client,
    command: &str,
    target: Target,
    token: Option<ProgressToken>,
) -> Result<Value> {
    let snapshot = session.snapshot(&target.root).await?;
    let (finding, is_own_edit) = (commands::finding(&snapshot, &target.id)?, command == VERIFY);
    let opened = opened_texts(&*session.view().await?, &snapshot);
    let work = move |it: &Snapshot, monitor: &Monitor| {
        if is_own_edit {
            return Ok((Vec::new(), it.whole().verify_unsaved(&finding, &opened, monitor)?));
        }
        let attempts = Settings::read().map_or(ATTEMPTS, |it| it.limits().attempts);
        it.whole().fix_unsaved(&finding, attempts, monitor).map(|it| (it.changes, it.verified))
    };
    let title = if is_own_edit { "Verifying" } else { "Fixing and verifying" };
    let Some(((changes, verified), mut log)) =
        job::run(session, client, &snapshot, (title, token), work).await?
    else {
        return Ok(Value::Null);
    };
    for gate in verified.outcomes.iter().chain(&verified.others).flat_map(|it| &it.gates) {
        let output = gate.output.as_deref().map(report::lines_for_terminal);
        log.extend(output.map(|it| format!("\nWhat the gate `{}` saw:\n{it}", gate.name)));
    }

    let (has_patch, verified) = (!changes.is_empty(), Arc::new(verified));
    let (base, judged) = (Arc::clone(&snapshot), Arc::clone(&verified));
    let fit = move |now: &Snapshot| {
        now.refit_verified(&base, &changes, &judged).map(|Refitted { changes, outdated }| (changes, outdated))
    };
    let delivered = deliver(session, client, &snapshot, fit).await?;
    let is_applied = has_patch && delivered.is_ok();
    let (mut outcome, mut others) = (verified.outcomes[0].clone(), verified.others.clone());
    let mut next_step = result_page::next_step(&outcome, is_own_edit);
    let mut problem = None;
    match delivered {
        Err(reason) if has_patch => {
            let reason = Some(format!("The patch was not applied. {reason}"));
            (outcome, others) = (Outcome { reason, ..Outcome::of(&outcome.finding) }, Vec::new());
            next_step = "Choose \"Fix and verify\" again.".into();
        }
        delivered => {
            problem = keep(session, &snapshot, &verified).err();
            let outdated =
                delivered.unwrap_or_else(|_| verified.records.iter().map(|it| it.id.clone()).collect());
            others.retain(|it| !outdated.contains(&it.id));
            if outdate(&mut outcome, &outdated, is_applied) {
                next_step = "Choose \"Verify my edit\", to judge the code as it is now.".into();
            }
        }
    }

    let is_good = problem.is_none() && outcome.is_proven() && !outcome.judged_finding().is_left_open();
    let page = Page {
        message: Vec::from_iter(problem.into_iter().chain(sentences(&outcome, &others))).join(" "),
        is_good: is_good && others.iter().all(Outcome::is_proven),
        sections: result_page::of_verdict(&outcome, &others, next_step),
        log,
    };
    let mut answer = page.present(session, client, &snapshot.root, &target).await;
    (answer["version"], answer["applied"]) = (json!(1), json!(is_applied));
    answer["results"] = json!(Vec::from_iter([outcome].into_iter().chain(others)));
    Ok(answer)
}

/// The project's open files, each with the text that it was opened with.
fn opened_texts(view: &View, snapshot: &Snapshot) -> Vec<(String, Text)> {
    let opened = view.inputs.documents.values().filter_map(|it| {
        Some((
            crate::paths::relative(&snapshot.root, &it.path)?,
            String::from(&it.opened).into_bytes().into(),
        ))
    });
    opened.collect()
}

fn keep(session: &Session, snapshot: &Snapshot, verified: &Verified) -> std::result::Result<(), String> {
    let kept = verified.keep(&snapshot.root);
    if let Ok(folder) = Url::from_file_path(snapshot.root.join(record::FOLDER)) {
        session.update(|inputs| inputs.changed_on_disk(&folder));
    }
    kept.map_err(|error| format!("The verdict was not kept: {error:#}."))
}

/// Takes back a verdict on code that the user has changed since. Returns whether it did.
fn outdate(outcome: &mut Outcome, outdated: &BTreeSet<String>, is_applied: bool) -> bool {
    let Some(verdict) = outcome.verdict.filter(|_| outdated.contains(&outcome.id)) else { return false };
    let start = if is_applied { "The patch is applied, but the" } else { "The" };
    outcome.reason =
        Some(format!("{start} code was edited while the gates ran. The earlier text was {verdict}."));
    (outcome.verdict, outcome.risk) = (Some(Verdict::Unverified), None);
    true
}

fn sentences(outcome: &Outcome, others: &[Outcome]) -> Vec<String> {
    let (verdict, text) = report::result(outcome);
    let risk = outcome.risk.clone().filter(|risk| *risk != text);
    let others = others.iter().map(|it| format!("{} is {}.", subject(&it.finding), report::result(it).0));
    [format!("{verdict}: {}.", text.trim_end_matches('.'))].into_iter().chain(risk).chain(others).collect()
}
