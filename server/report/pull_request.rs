//! The text of a pull request: what `fix --all` has come to, on two screens.

use std::collections::BTreeMap;

use super::escape::markdown;
use super::fixes::{Results, table_row};
use super::{count, join};
use crate::finding::Outcome;
use crate::paths::LAYER_HEADER;

/// The file beside it that has the evidence and the gates of each finding.
pub const DETAILS: &str = "details.md";
const MOST_ROWS: usize = 30;
/// How many hand-over reports one row links to.
const MOST_LINKS: usize = 3;

impl Results<'_> {
    /// A row for each function or callback through which values come, those with open findings first.
    pub fn pull_request(&self) -> String {
        let mut causes: BTreeMap<&str, Vec<&Outcome>> = BTreeMap::new();
        for outcome in self.outcomes {
            causes.entry(outcome.finding.entry.as_deref().unwrap_or("?")).or_default().push(outcome);
        }
        let mut causes = Vec::from_iter(causes);
        causes
            .sort_by_key(|(_, own)| (own.iter().all(|it| it.is_kept()), own.iter().all(|it| it.is_proven())));
        let mut out =
            format!("# Checks for values from another compartment\n\n{}\n", markdown(&self.summary()));
        let files = self.outcomes.iter().flat_map(|it| &it.files);
        if let Some(header) = files.into_iter().find(|it| it.ends_with(LAYER_HEADER)) {
            out += &format!(
                "\n{}\n",
                markdown(&format!(
                    "Start with the contracts in `{header}`. The rest of the layer is generated from them."
                ))
            );
        }
        if !causes.is_empty() {
            out += "\n| From | Findings | Verdicts | Left open |\n|---|---|---|---|\n";
            out.extend(causes.iter().take(MOST_ROWS).map(|(entry, own)| row(entry, own)));
        }
        if let Some(rest) = causes.get(MOST_ROWS..).filter(|it| !it.is_empty()) {
            out += &row(
                &format!("{} more", rest.len()),
                &Vec::from_iter(rest.iter().flat_map(|it| it.1.iter().copied())),
            );
        }
        out += &self.risks();
        out + &format!(
            "\n[The details]({DETAILS}) have each finding's evidence and gates.\n\n\
             Of `.civguard/`, commit `before.json`, `findings/` and `verdicts/`: with them, `civguard verify --all` repeats \
             the attacks. Leave `reports/` out.\n"
        )
    }
}

fn row(entry: &str, outcomes: &[&Outcome]) -> String {
    let mut verdicts: BTreeMap<String, usize> = BTreeMap::new();
    for outcome in outcomes {
        *verdicts
            .entry(outcome.verdict.filter(|it| it.is_kept()).map_or("no patch".into(), |it| it.to_string()))
            .or_default() += 1;
    }
    let left = Vec::from_iter(outcomes.iter().filter(|it| !it.is_kept()));
    let more = (left.len() > MOST_LINKS).then(|| count(left.len() - MOST_LINKS, "other", "others"));
    let links = left.iter().take(MOST_LINKS).map(|it| format!("[{0}]({0}.md)", it.id)).chain(more);
    let name = if entry.contains(' ') { entry.into() } else { format!("`{entry}`") };
    let cells = table_row([
        name,
        outcomes.len().to_string(),
        join(verdicts.iter().map(|(verdict, number)| format!("{number} {verdict}"))),
    ]);
    format!("{} {} |\n", cells.trim_end(), join(links))
}
