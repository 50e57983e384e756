//! What a fuzzing campaign found, and how much of each interface it reached.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::escape::{lines_for_terminal, printable};
use super::{Terminal, count, join, pretty, sentences};
use crate::evidence::STORE;
use crate::finding::{Crash, Finding};
use crate::fuzz::{Campaign, Coverage, HANGS};

impl Terminal<'_> {
    /// `findings` are those behind the campaign's crashes.
    pub fn campaign(&self, campaign: &Campaign, findings: &[&Finding]) -> String {
        let mut lines: Vec<String> = Vec::new();
        for finding in findings {
            let place = finding.site.as_ref().map(|site| self.line(site) + ": ").unwrap_or_default();
            lines.push(format!("{place}{} [{}]", sentences::headline(finding), finding.id));
        }
        let plans = campaign.hangs.iter().filter_map(|hang| hang.injection.as_ref());
        lines.extend(plans.map(|injection| format!("hang: when {}", injection.plan)));
        lines.extend((!lines.is_empty()).then(String::new));
        lines.extend(campaign.coverage.iter().flat_map(coverage));
        lines.extend(totals(campaign, findings));
        if findings.iter().any(|finding| finding.is_left_open()) {
            lines.push("`civguard explain --id ID` tells a finding's story, and `civguard fix --all` writes the guards.".into());
        }
        lines_for_terminal(&lines.join("\n"))
    }
}

fn coverage(coverage: &Coverage) -> Vec<String> {
    let Coverage { compartment, reached, opened, unreached, callbacks, unhooked, unlisted } = coverage;
    let all = reached.len() + opened.len() + unreached.len() + unhooked.len();
    let mut lines = vec![format!(
        "{compartment}: reached {} of {}, and {}",
        reached.len() + opened.len(),
        count(all, "interface function", "interface functions"),
        count(callbacks.len(), "callback", "callbacks")
    )];
    let lists: [(_, &BTreeSet<String>); 3] = [
        ("reached only after an alteration", opened),
        ("never reached", unreached),
        ("called by the host, but not in `interface`", unlisted),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lines.extend(lists.map(|(label, names)| format!("  {label}: {}", join(names))));
    lines.extend(unhooked.iter().map(|(name, reason)| format!("  cannot attack {name}: {reason}")));
    lines
}

fn is_unreproduced(crash: &&Crash) -> bool {
    crash.injection.as_ref().is_none_or(|injection| injection.reproduces != Some(true))
}

/// How far the search went, and what came of it.
fn totals(campaign: &Campaign, findings: &[&Finding]) -> [String; 2] {
    let Campaign { crashes, hangs, runs, self_inflicted, aborted, elapsed, probes_left, .. } = campaign;
    let stage = if *probes_left > 0 { "not finished; give it more time" } else { "finished" };
    let dropped = [(self_inflicted, "the attacker crashed itself"), (aborted, "the program aborted")];
    let dropped =
        dropped.iter().filter(|(runs, _)| **runs > 0).map(|(runs, what)| format!(" In {runs}, {what}."));
    let search = format!(
        "{} in {:.1} s.{} The systematic search is {stage}.",
        count(*runs as usize, "run", "runs"),
        elapsed.as_secs_f32(),
        dropped.collect::<String>()
    );
    let mut result = match crashes.len() {
        0 => "No crash was found.".into(),
        all => format!(
            "{} from {}, stored in {STORE}.",
            count(findings.len(), "finding", "findings"),
            count(all, "crash", "crashes")
        ),
    };
    if let unreproduced @ 1.. = crashes.iter().filter(is_unreproduced).count() {
        result += &format!(" {} not reproduced.", count(unreproduced, "crash was", "crashes were"));
    }
    if let missed @ 1.. = campaign.reached_aims.iter().filter(|&&is_reached| !is_reached).count() {
        result += &format!(
            " No run reached the crossing of {}.",
            count(missed, "earlier finding", "earlier findings")
        );
    }
    if !hangs.is_empty() {
        result += &format!(" {} recorded in {HANGS}.", count(hangs.len(), "hang is", "hangs are"));
    }
    [search, result]
}

/// One line for an editor.
pub fn campaign_summary(campaign: &Campaign, findings: &[&Finding]) -> String {
    let [search, result] = totals(campaign, findings);
    let reach = campaign.coverage.iter().map(|it| coverage(it).join(";") + ".");
    printable(&[result, search].into_iter().chain(reach).collect::<Vec<_>>().join(" ").replace(";  ", "; "))
}

pub fn campaign_json(campaign: &Campaign, findings: &[&Finding]) -> String {
    pretty(&campaign_value(campaign, findings))
}

pub fn campaign_value(campaign: &Campaign, findings: &[&Finding]) -> Value {
    let origins = |crashes: &[Crash]| crashes.iter().map(|crash| crash.origin.clone()).collect::<Vec<_>>();
    json!({
        "version": 1,
        "runs": campaign.runs,
        "resumed": campaign.resumed,
        "seconds": campaign.elapsed.as_secs_f64(),
        "self_inflicted": campaign.self_inflicted,
        "aborted": campaign.aborted,
        "is_systematic_search_finished": campaign.probes_left == 0,
        "coverage": campaign.coverage,
        "crashes": origins(&campaign.crashes),
        "hangs": origins(&campaign.hangs),
        "findings": findings,
    })
}
