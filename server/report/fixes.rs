//! The results of `fix` and `verify`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use super::escape::{self, markdown, printable};
use super::expressions::{by_expression, other_ways};
use super::handover::handover;
use super::{Terminal, count, join, pretty, sentences};
use crate::finding::{Gate, GateName, GateStatus, Outcome, Verdict};
use crate::policy::{LOANS, TRACKER};

const TRACKED: &str = "a library that lies, writes the host's memory only where a call lends it that, and unmaps nothing that \
    it has handed over; one that is linked into the program can also name the program's constants";
const LENT: &str = "a module that writes the host's memory only while it has been called, and only in the structs that it is lent";

/// What `fix` or `verify` has come to.
pub struct Results<'a> {
    pub outcomes: &'a [Outcome],
    /// `None` for `verify`.
    pub diff: Option<&'a [u8]>,
    pub applied: bool,
    /// Whether fuzzing the result again has stopped finding anything, if that was done.
    pub is_settled: Option<bool>,
}

impl Results<'_> {
    pub fn json(&self) -> String {
        #[derive(Serialize)]
        struct Document<'a> {
            version: u32,
            results: &'a [Outcome],
            #[serde(flatten)]
            patch: Option<Patch<'a>>,
        }
        #[derive(Serialize)]
        struct Patch<'a> {
            applied: bool,
            /// `None` where it is not UTF-8, since a diff with bytes replaced would not apply.
            diff: Option<&'a str>,
            settled: Option<bool>,
        }
        let patch = self.diff.map(|diff| Patch {
            applied: self.applied,
            diff: str::from_utf8(diff).ok(),
            settled: self.is_settled,
        });
        pretty(&Document { version: 1, results: self.outcomes, patch })
    }

    /// Each finding with its evidence and its gates.
    pub fn markdown(&self, with_diff: bool) -> String {
        let title =
            if self.diff.is_some() { "Checks for values from another compartment" } else { "Verification" };
        let mut out = format!("# {title}\n\n{}\n", markdown(&self.summary()));
        let (left, judged): (Vec<&Outcome>, Vec<_>) =
            self.outcomes.iter().partition(|it| self.diff.is_some() && !it.is_kept());
        // The weakest verdict stands for its expression.
        let mut judged = by_expression(judged, |it| &it.finding);
        judged.iter_mut().for_each(|own| own.sort_by_key(|it| Reverse(it.verdict)));
        let left = by_expression(left, |it| &it.finding);
        if !judged.is_empty() {
            out += "\n| Finding | Where | Value | From | Verdict |\n|---|---|---|---|---|\n";
            out.extend(judged.iter().map(|it| row(it)));
        }
        out += &self.risks();
        if !left.is_empty() {
            out += &format!(
                "- Left open: {}, described below.\n",
                count(left.iter().flatten().count(), "finding", "findings")
            );
        }
        if !judged.is_empty() {
            out += "\n## Evidence and gates\n";
            out.extend(judged.iter().map(|it| details(it)));
        }
        if !left.is_empty() {
            out += "\n## Left open\n";
            for group in &left {
                out += &format!("\n{}", handover(group[0], "###"));
                out.extend(also_from(group).map(|it| format!("\n{}\n", markdown(&it))));
            }
        }
        if let Some(diff) = self.diff.filter(|it| with_diff && !it.is_empty()) {
            out += &format!("\n## Diff\n\n{}", escape::fenced("diff", &String::from_utf8_lossy(diff)));
        }
        out
    }

    /// A section with a list.
    pub(super) fn risks(&self) -> String {
        let risks = [
            (
                Verdict::Narrowed,
                "A `narrowed` check stops crashes only. The victim's own memory is mapped too, so the attacker can still have it read, written, freed or called.",
            ),
            (
                Verdict::Unverified,
                "An `unverified` check has not been through every gate, and may be wrong or incomplete.",
            ),
        ];
        let risks = risks
            .into_iter()
            .filter(|(verdict, _)| self.outcomes.iter().any(|it| it.verdict == Some(*verdict)))
            .map(|it| it.1);
        let always = "The attacks cover the code that the policy's workloads reach, and nothing else.";
        let assumption = self.assumption().map(|it| markdown(&it));
        let mut out = "\n## What risk remains\n\n".to_owned();
        out.extend(risks.chain([always]).chain(assumption.as_deref()).map(|risk| format!("- {risk}\n")));
        out
    }

    /// The isolation that the verdicts rest on, if any of them claims something.
    pub fn assumption(&self) -> Option<String> {
        let proven = self.outcomes.iter().filter(|it| it.is_proven());
        let names = proven.map(|it| match &it.isolation {
            Some(isolation) if isolation == TRACKER => TRACKED.into(),
            Some(isolation) if isolation == LOANS => LENT.into(),
            Some(isolation) => format!("the isolation `{isolation}`"),
            None => "that some isolation keeps the attacker's own code from the victim's memory".into(),
        });
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        (!names.is_empty()).then(|| format!("The verdicts assume {}.", names.join(", and ")))
    }

    pub fn summary(&self) -> String {
        let kept: Vec<_> = self.outcomes.iter().filter(|it| it.is_kept()).collect();
        let verdicts =
            Verdict::ALL.into_iter().filter(|it| self.diff.is_none() || it.is_kept()).filter_map(|verdict| {
                let number = self.outcomes.iter().filter(|it| it.verdict == Some(verdict)).count();
                (number > 0).then(|| format!("{number} {verdict}"))
            });
        let (verdicts, all) = (join(verdicts), count(self.outcomes.len(), "finding", "findings"));
        let mut text = match (self.diff, self.applied) {
            (None, _) if self.outcomes.is_empty() => return "No finding has a crash to replay.".into(),
            (None, _) => return format!("{all}: {verdicts}."),
            _ if self.outcomes.is_empty() => "No finding is open.".to_owned(),
            (Some([]), _) if kept.is_empty() => "No patch was made.".to_owned(),
            (_, true) if kept.is_empty() => format!("Applied a boundary layer, and guards for 0 of {all}."),
            (_, false) if kept.is_empty() => format!("The diff has a boundary layer, and guards 0 of {all}."),
            (_, true) => format!("Applied guards for {} of {all}: {verdicts}.", kept.len()),
            (_, false) => format!("The diff guards {} of {all}: {verdicts}.", kept.len()),
        };
        let never_ran = |name| {
            kept.iter().flat_map(|it| &it.gates).all(|it| it.name != name || it.status == GateStatus::NotRun)
        };
        if !kept.is_empty() && never_ran(GateName::Build) {
            let names = GateName::ALL.into_iter().filter(|&name| never_ran(name));
            text += &format!(" Build and test it yourself: these gates did not run: {}.", join(names));
        }
        let hidden = self.outcomes.iter().filter(|it| it.was_hidden).count();
        match self.is_settled {
            Some(true) if hidden > 0 => {
                text += &format!(" Fuzzing the result found {hidden} of them, and then nothing new.")
            }
            Some(true) => text += " Fuzzing the result found nothing new.",
            Some(false) => {
                text += &format!(
                    " Fuzzing the result found {hidden} of them before its time ran out, so run it again."
                )
            }
            None => {}
        }
        text
    }
}

fn row(group: &[&Outcome]) -> String {
    let outcome = group[0];
    let site = outcome.site.as_ref();
    let code = |text: Option<&str>| text.map(|it| format!("`{it}`")).unwrap_or_default();
    let place = site.map(|it| format!("`{}`, {}:{}", it.function, it.file, it.line)).unwrap_or_default();
    let cells = [
        code(Some(&outcome.id)),
        place,
        code(site.and_then(|it| it.unit.as_deref())),
        join(BTreeSet::from_iter(group.iter().map(|it| code(it.finding.entry.as_deref())))),
        result(outcome).0,
    ];
    table_row(cells)
}

pub(super) fn table_row<const N: usize>(cells: [String; N]) -> String {
    // A table ends a cell at a bar even within code.
    format!("| {} |\n", cells.map(|it| markdown(&it).replace("\\|", "|").replace('|', "\\|")).join(" | "))
}

/// The other findings of the first one's expression.
fn also_from(group: &[&Outcome]) -> Option<String> {
    other_ways(&Vec::from_iter(group[1..].iter().map(|it| &it.finding))).map(|it| format!("Also from: {it}."))
}

fn details(group: &[&Outcome]) -> String {
    let outcome = group[0];
    let (verdict, text) = result(outcome);
    let finding = &outcome.finding;
    let evidence = match &finding.origins[..] {
        [] => "static analysis".to_owned(),
        origins => join(origins.iter().take(3).map(|it| format!("`{it}`"))),
    };
    let error = finding.error.as_ref().map(|it| format!("{it}, in ")).unwrap_or_default();
    let facts = [
        Some(format!("Finding: {}.", sentences::headline(finding))),
        Some(format!("Evidence: {error}{evidence}.")),
        also_from(group),
        outcome.risk.as_ref().map(|it| format!("Risk: {it}")),
    ];
    let lines = facts.into_iter().flatten().chain(outcome.gates.iter().map(gate));
    let list: String = lines.map(|it| format!("- {}\n", markdown(&it))).collect();
    format!("\n### `{}`\n\n**{verdict}:** {}\n\n{list}", outcome.id, markdown(&text))
}

fn gate(gate: &Gate) -> String {
    format!("Gate {}, {}, {}: {}", gate.name as usize + 1, gate.name, gate.status.phrase(), gate.detail)
}

impl Terminal<'_> {
    /// A line for each finding, and a summary. `verify` also lists the gates: all of them for a single finding.
    pub fn results(&self, results: &Results) -> String {
        let lines = |outcome: &Outcome| {
            let at = outcome.site.as_ref().map(|site| format!(" ({})", self.line(site))).unwrap_or_default();
            let (verdict, text) = result(outcome);
            let is_listed = results.diff.is_none() && (results.outcomes.len() == 1 || !outcome.is_proven());
            let text = if is_listed { outcome.risk.clone().unwrap_or_default() } else { text };
            let gates = outcome.gates.iter().filter(|_| is_listed).map(|it| {
                let output = it
                    .output
                    .iter()
                    .flat_map(|it| it.lines())
                    .map(|it| format!("{:24}{}\n", "", printable(it)));
                format!("  {:<11}  {:<7}  {}\n", it.name, it.status.phrase(), printable(&it.detail))
                    + &String::from_iter(output)
            });
            let head = printable(&format!("{verdict}: {}{at}: {text}", outcome.id));
            format!("{}\n{}", head.trim_end_matches(':'), gates.collect::<String>())
        };
        let assumption = results.assumption().map(|it| printable(&it) + "\n").unwrap_or_default();
        results.outcomes.iter().map(lines).collect::<String>() + &assumption + &results.summary() + "\n"
    }
}

/// The verdict, and what there is to say of it.
pub fn result(outcome: &Outcome) -> (String, String) {
    let verdict = outcome.verdict.map_or("no patch".into(), |verdict| verdict.to_string());
    let shared = outcome.shares_patch_with.as_ref().map(|id| format!("The patch for {id} guards it too."));
    let missing = outcome.gates.iter().find(|it| it.status == GateStatus::NotRun).map(|it| it.detail.clone());
    let text =
        outcome.reason.clone().or(shared).or(outcome.title.clone()).or(outcome.risk.clone()).or(missing);
    let text = text.unwrap_or("Every gate has passed.".into());
    match outcome.model.as_ref().filter(|effort| effort.name.is_some() && !effort.attempts.is_empty()) {
        Some(effort) => (verdict, format!("{text} ({effort})")),
        None => (verdict, text),
    }
}
