//! The page on which a job's result stays: plain text, which every editor shows and in which nothing is a link.

use std::path::Path;

use serde_json::{Value, json};
use tower_lsp::Client;
use tower_lsp::jsonrpc::Result;
use tower_lsp::lsp_types::CodeAction;

use super::commands::{SHOW_RESULT, Target};
use super::pages::{self, Pages};
use super::session::Session;
use super::view::{Analysis, View};
use super::{job, wording};
use crate::finding::{Finding, Gate, GateName, GateStatus, Outcome, Verdict};
use crate::report::{self, Results, printable, without_links};

const WIDTH: usize = 76;

/// A title and its paragraphs. One without paragraphs is left out.
pub type Section = (&'static str, Vec<String>);

pub struct Page {
    /// The result in a sentence or two, for a notification.
    pub message: String,
    pub is_good: bool,
    pub sections: Vec<Section>,
    pub log: String,
}

impl Page {
    /// Stores the page and its log, and shows it. Returns `message`, `page` and `log` for the command's answer.
    pub async fn present(
        mut self,
        session: &Session,
        client: &Client,
        root: &Path,
        target: &Target,
    ) -> Value {
        let (pages, reword) = (Pages::of(root), |text: &str| wording::for_editor(session.abilities, text));
        let log = pages.write(&target.id, "log", &self.log).ok();
        // A client that shows the page itself also fits it to its window.
        let width = if target.quiet { usize::MAX } else { WIDTH };
        self.sections.insert(0, ("Result", vec![self.message.clone()]));
        self.sections.retain(|(_, paragraphs)| !paragraphs.is_empty());
        let sections = self.sections.iter().map(|(title, paragraphs)| {
            format!(
                "{title}\n{}",
                String::from_iter(paragraphs.iter().map(|it| wrap(&printable(&reword(it)), width)))
            )
        });
        let sections = sections.chain(log.iter().map(|it| format!("Log\n  {it}\n")));
        let page = pages.write(&target.id, pages::RESULT, &Vec::from_iter(sections).join("\n"));
        let way = match &page {
            Ok(_) if target.quiet => None,
            Ok(page) => pages::open(session, client, page),
            Err(error) => Some(format!("The details cannot be shown: {error:#}.")),
        };
        let message = way.map_or(self.message.clone(), |way| format!("{} {way}", self.message));
        let message = match target.quiet {
            true => without_links(&reword(&message)),
            false => job::show(session, client, self.is_good, &message).await,
        };
        json!({"message": message, "succeeded": self.is_good, "page": page.ok(), "log": log})
    }
}

/// An indented paragraph with a hanging first line.
fn wrap(text: &str, width: usize) -> String {
    let (mut lines, mut line) = (String::new(), " ".to_owned());
    for word in text.split(' ') {
        if !line.trim().is_empty() && line.chars().count() + word.chars().count() >= width {
            lines += &(std::mem::replace(&mut line, "   ".into()) + "\n");
        }
        line.extend([" ", word]);
    }
    lines + &line + "\n"
}

/// "`format` from `pix_format`"
pub fn subject(finding: &Finding) -> String {
    let unit = finding.site.as_ref().and_then(|site| site.unit.as_ref()).map(|unit| format!("`{unit}`"));
    let parts = [unit, finding.entry.as_ref().map(|entry| format!("from `{entry}`"))];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

/// What the gates have shown of a finding, and of the `others` that were judged with it.
pub fn of_verdict(outcome: &Outcome, others: &[Outcome], next_step: String) -> Vec<Section> {
    let gate =
        |it: &Gate| format!("{} {}, {}: {}", it.name as usize + 1, it.name, it.status.phrase(), it.detail);
    let is_attack = |it: &&Gate| it.has_failed() && matches!(it.name, GateName::Replay | GateName::Variants);
    let counter_example = outcome.gates.iter().find(is_attack).map(|it| it.detail.clone());
    let outcomes = std::slice::from_ref(outcome);
    let assumption = Results { outcomes, diff: None, applied: false, is_settled: None }.assumption();
    let reach = match outcome.verdict {
        Some(Verdict::Closed | Verdict::Narrowed) => {
            "The verdict covers this value at this crossing, on the paths that the workloads reach."
        }
        _ => "The finding is still open.",
    };
    let other = |it: &Outcome| {
        let (verdict, text) = report::result(it);
        format!("{}: {verdict}. {text}", subject(&it.finding))
    };
    let place = outcome.site.iter().map(|it| format!("In `{}`, {}:{}.", it.function, it.file, it.line));
    let tried = outcome.tried.iter().map(|it| format!("{}: {}", it.title, it.failure));
    vec![
        ("Next step", vec![next_step]),
        ("Counter-example", Vec::from_iter(counter_example)),
        ("Remaining risk", outcome.risk.iter().cloned().chain([reach.into()]).chain(assumption).collect()),
        ("Gates", outcome.gates.iter().map(gate).collect()),
        ("Also judged on this build", others.iter().map(other).collect()),
        ("Patches that failed", tried.collect()),
        ("Finding", [report::headline(&outcome.finding)].into_iter().chain(place).collect()),
    ]
}

/// `is_own_edit` is whether the user wrote what was judged.
pub fn next_step(outcome: &Outcome, is_own_edit: bool) -> String {
    const SAVE: &str = "Save all files, and commit them with `.civguard/`.";
    // The menu has no "Verify my edit" for a finding without a crash.
    let again = match outcome.finding.origins.is_empty() {
        true => "The warning goes once the source shows the check.",
        false => "Then choose \"Verify my edit\".",
    };
    let first =
        |status| outcome.gates.iter().find(|it| it.status == status).map_or(0, |it| it.name as usize + 1);
    match outcome.verdict {
        Some(Verdict::Narrowed) if outcome.judged_finding().is_left_open() => format!(
            "{SAVE} Closing it takes a check of ownership: choose \"Generate the boundary layer\", or name an \
             `isolation` in the policy."
        ),
        Some(Verdict::Closed | Verdict::Narrowed) => SAVE.into(),
        Some(Verdict::Unverified) => {
            format!("Supply what gate {} lacks, as it says below. {again}", first(GateStatus::NotRun))
        }
        None if outcome.tried.is_empty() => {
            format!("Write the check yourself, unless it is there already. {again}")
        }
        _ if !is_own_edit => {
            format!(
                "No template fits. Write the check yourself, or choose the quick fix that asks a model. {again}"
            )
        }
        Some(Verdict::Rejected) if first(GateStatus::Failed) == GateName::Workload as usize + 1 => format!(
            "Mend what gate 6 reports below. If you meant the output to change, save and choose \"Fuzz this \
             interface\", which stores it. {again}"
        ),
        Some(Verdict::Partial) => format!("Make the check refuse the counter-example too. {again}"),
        _ => format!("Mend what gate {} reports below. {again}", first(GateStatus::Failed)),
    }
}

pub fn action(view: &View, analysis: &Analysis, pages: &Pages, finding: &Finding) -> Option<CodeAction> {
    pages.last_result(&finding.id)?;
    Some(view.action(analysis, finding, &format!("Show the last result: {}", subject(finding)), SHOW_RESULT))
}

/// `civguard.showResult`
pub async fn show_last(session: &Session, client: &Client, target: Target) -> Result<()> {
    let message = match Pages::of(&session.snapshot(&target.root).await?.root).last_result(&target.id) {
        Some(page) => pages::open(session, client, &page),
        None => Some("No result is kept for this finding.".into()),
    };
    if let Some(message) = message {
        job::show(session, client, true, &message).await;
    }
    Ok(())
}
