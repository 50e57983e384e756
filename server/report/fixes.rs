//! The results of `fix`.

use serde::Serialize;

use super::escape::{self, printable};
use super::{Terminal, count, join, pretty};
use crate::finding::{GateStatus, Outcome};

pub fn fixes_json(outcomes: &[Outcome], diff: &[u8], applied: bool) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        version: u32,
        results: &'a [Outcome],
        applied: bool,
        /// `None` where it is not UTF-8, since a diff with bytes replaced would not apply.
        diff: Option<&'a str>,
    }
    pretty(&Document { version: 1, results: outcomes, applied, diff: str::from_utf8(diff).ok() })
}

pub fn fixes_markdown(outcomes: &[Outcome], diff: &[u8], applied: bool) -> String {
    let mut out = format!("# civguard fixes\n\n{}\n", escape::markdown(&summary(outcomes, applied)));
    for outcome in outcomes {
        let at =
            outcome.site.as_ref().map(|site| format!(" in `{}`, {}:{}", site.function, site.file, site.line));
        let heading = format!("`{}`{}", outcome.id, at.unwrap_or_default());
        let (verdict, text) = result(outcome);
        out +=
            &format!("\n## {}\n\n**{verdict}:** {}\n", escape::markdown(&heading), escape::markdown(&text));
    }
    if !diff.is_empty() {
        out += &format!("\n## Diff\n\n{}", escape::fenced("diff", &String::from_utf8_lossy(diff)));
    }
    out
}

impl Terminal<'_> {
    /// A line for each finding, and a summary.
    pub fn fixes(&self, outcomes: &[Outcome], applied: bool) -> String {
        let line = |outcome: &Outcome| {
            let at = outcome.site.as_ref().map(|site| format!(" ({})", self.line(site))).unwrap_or_default();
            let (verdict, text) = result(outcome);
            printable(&format!("{verdict}: {}{at}: {text}", outcome.id)) + "\n"
        };
        outcomes.iter().map(line).collect::<String>() + &summary(outcomes, applied) + "\n"
    }
}

fn result(outcome: &Outcome) -> (String, String) {
    let verdict = outcome.verdict.map_or("no patch".into(), |verdict| verdict.to_string());
    let shared = outcome.shares_patch_with.as_ref().map(|id| format!("The patch for {id} guards it too."));
    let text = shared.or(outcome.title.clone()).or(outcome.reason.clone()).unwrap_or_default();
    match outcome.model.as_ref().filter(|effort| effort.name.is_some() && !effort.attempts.is_empty()) {
        Some(effort) => (verdict, format!("{text} ({effort})")),
        None => (verdict, text),
    }
}

fn summary(outcomes: &[Outcome], applied: bool) -> String {
    let patched: Vec<_> = outcomes.iter().filter(|outcome| outcome.verdict.is_some()).collect();
    let Some(first) = patched.first() else {
        return if outcomes.is_empty() { "No finding is open." } else { "No patch was made." }.into();
    };
    let share = format!("{} of {}", patched.len(), count(outcomes.len(), "finding", "findings"));
    let done =
        if applied { format!("Applied guards for {share}") } else { format!("The diff guards {share}") };
    let not_run = first.gates.iter().filter(|gate| gate.status == GateStatus::NotRun).map(|gate| gate.name);
    format!("{done}. Build and test it yourself: these gates did not run: {}.", join(not_run))
}
