//! Gate 7: the source shows no new finding and no gap for the value, and the failure path does no harm.

use anyhow::Result;

use super::attack::Attacked;
use super::facts::{self, Tally};
use super::{Depth, Subject, Tree, Verifier, cost};
use crate::finding::{Evidence, Finding, Gate, GateName, Place, Status};

const NAME: GateName = GateName::Regressions;

pub fn static_ids(finding: &Finding) -> impl Iterator<Item = &String> {
    (finding.evidence == Evidence::Static).then_some(&finding.id).into_iter().chain(&finding.confirms)
}

/// Counts each crossing whose value the source shows to be used unchecked, by the file of that crossing.
pub fn unchecked_values(tree: &Tree) -> Tally {
    let mut seen = std::collections::BTreeSet::new();
    let mut all = Vec::new();
    for finding in tree
        .findings
        .iter()
        .filter(|it| it.status != Status::Suppressed && !(it.is_only_mapped() && it.static_gap.is_none()))
    {
        let Some((place, entry)) = finding.boundary.as_ref().zip(finding.entry.as_ref()) else { continue };
        let ids = static_ids(finding).filter(|id| seen.insert(*id));
        all.extend(ids.map(|_| (place.file.clone(), entry.clone())));
    }
    facts::tally(all)
}

impl Verifier {
    /// Tells of a finding in `files`, or else in any that is patched, which was not there before. It needs no build.
    pub fn new_finding(&self, tree: &Tree, files: Option<&[String]>) -> Option<String> {
        let (known, now) = (self.unpatched.facts.as_ref()?, unchecked_values(tree));
        // A finding that has absorbed one of another file lets go of it when it is fixed.
        let has_stranger = |entry: &str| {
            let own = tree.findings.iter().filter(|it| it.entry.as_deref() == Some(entry));
            own.flat_map(static_ids).any(|id| !known.finding_ids.contains(id))
        };
        let counts = |file: &str| match files {
            Some(files) => files.iter().any(|it| it == file),
            None => tree.overlay.iter().any(|it| it.file == file),
        };
        let (file, entry) = facts::grown(&known.unchecked_values, &now)
            .find(|(file, entry)| counts(file) && has_stranger(entry))?;
        Some(format!("There is a new finding: `{file}` uses one more value from `{entry}` unchecked."))
    }

    pub(super) fn regressions_gate(
        &mut self,
        subject: &Subject,
        after: &Tree,
        files: &[String],
        (attacked, depth): (&Attacked, Depth),
    ) -> Result<Gate> {
        if let Some(detail) = self.new_finding(after, Some(files)) {
            return Ok(Gate::failed(NAME, detail));
        }
        let now = after.now(&subject.finding);
        if let Some(place) = now.and_then(|it| cost::rescan(after, it)) {
            return Ok(Gate::failed(NAME, format!("A loop has the guard at {place} {}.", cost::FAULT)));
        }
        let is_known = self.unpatched.facts.is_some();
        if !attacked.runs.is_empty()
            && let Some(gate) = self.tester(after, depth)?.failure_path(subject, after, attacked)?
        {
            return Ok(gate);
        }
        if let Some((Place { file, line, .. }, _)) =
            now.and_then(|it| it.static_gap.as_ref()).filter(|_| !attacked.runs.is_empty())
        {
            return Ok(Gate::not_run(
                NAME,
                format!(
                    "Static analysis still sees a gap for the value at {file}:{line}, which no attack has reached."
                ),
            ));
        }
        Ok(match () {
            () if !is_known => Gate::not_run(
                NAME,
                "Which findings there were before is not stored; `civguard fuzz` stores it.",
            ),
            () if attacked.runs.is_empty() => {
                Gate::not_run(NAME, "There is no new finding, but no attack has taken the failure path.")
            }
            () => Gate::passed(
                NAME,
                "The source shows no way to crash and no new finding. The failure path reports, and does not leak, hang or abort.",
            ),
        })
    }
}
