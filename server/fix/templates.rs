//! Fixes several findings in memory, each on top of the last, so that their patches cannot collide.

use std::collections::BTreeMap;
use std::path::Path;

use crate::finding::{
    Evidence, FileChange, Finding, Gate, GateName, Outcome, Patch, Refusal, Status, Strategy, Technique,
    Verdict,
};
use crate::policy::Bound;
use crate::workspace::{Snapshot, Workspace};

pub(super) const UNGUARDED: &str = "The finding would still be open with the template's check in place.";

#[derive(Debug, Default)]
pub struct FixRequest {
    /// In place of a check.
    pub technique: Option<Technique>,
    /// Without it, the site is tried and then the boundary.
    pub at: Option<Strategy>,
    /// The least and the greatest value of a scalar, as C expressions.
    pub range: Option<(String, String)>,
}

impl Workspace {
    /// One outcome for each finding, and all patches as one change to each file. The workspace is
    /// left with the patched texts, unsaved.
    pub fn fix(&mut self, findings: &[&Finding], request: &FixRequest) -> (Vec<Outcome>, Vec<FileChange>) {
        self.fix_each(findings, |workspace, outcome| workspace.patch(&outcome.id, request))
    }

    /// `write` makes the patch of one finding and leaves it in the workspace, or says why there is none.
    pub(super) fn fix_each(
        &mut self,
        findings: &[&Finding],
        mut write: impl FnMut(&mut Self, &mut Outcome) -> Result<Patch, String>,
    ) -> (Vec<Outcome>, Vec<FileChange>) {
        let mut outcomes: Vec<_> =
            findings.iter().map(|it| Outcome { reason: obstacle(it), ..Outcome::of(it) }).collect();
        let mut changes: BTreeMap<String, FileChange> = BTreeMap::new();
        let all = self.snapshot();
        for index in 0..outcomes.len() {
            if outcomes[index].verdict.is_some() || outcomes[index].reason.is_some() {
                continue;
            }
            let id = outcomes[index].id.clone();
            self.focus_on(findings[index], &all.findings);
            let patch = match write(self, &mut outcomes[index]) {
                Ok(patch) => patch,
                Err(reason) => {
                    outcomes[index].reason = Some(reason);
                    continue;
                }
            };
            for change in &patch.files {
                let original = changes.get(&change.file).unwrap_or(change).before.clone();
                changes.insert(
                    change.file.clone(),
                    FileChange::rewrite(change.file.clone(), original, change.after()),
                );
            }
            // One guard can serve many findings, even some that could get no patch of their own.
            let now = self.snapshot();
            for (outcome, finding) in outcomes.iter_mut().zip(findings) {
                if outcome.verdict.is_none() && finding.status.needs_guard() && is_guarded(&now, finding) {
                    outcome.verdict = Some(Verdict::Unverified);
                    outcome.gates = gates();
                    outcome.title = Some(patch.title.clone());
                    outcome.at = Some(patch.strategy);
                    outcome.files = patch.files.iter().map(|change| change.file.clone()).collect();
                    outcome.shares_patch_with = Some(id.clone()).filter(|id| *id != finding.id);
                    outcome.reason = None;
                }
            }
        }
        self.set_focus(None);
        (outcomes, changes.into_values().collect())
    }

    /// Leaves out the crashes that no patch for `finding` can touch, which saves analysing them after each.
    fn focus_on(&mut self, finding: &Finding, all: &[Finding]) {
        let own = finding.site.iter().chain(&finding.uses).chain(&finding.boundary);
        let own: Vec<_> = own.map(|place| &place.function).collect();
        let is_near = |other: &&Finding| {
            other.path.iter().any(|step| own.contains(&&step.function))
                || other.site.iter().chain(&other.uses).any(|place| own.contains(&&place.function))
        };
        let origins = all.iter().filter(is_near).flat_map(|it| it.origins.clone()).collect();
        self.set_focus(Some(origins));
    }

    /// Applies the first patch that holds, or says why there is none.
    fn patch(&mut self, id: &str, request: &FixRequest) -> Result<Patch, String> {
        let snapshot = self.snapshot();
        let finding = surviving(&snapshot, id)?;
        if let Some(technique) = request.technique {
            let patch =
                snapshot.strict_template(finding, technique).map_err(|refusal| explain(id, refusal))?;
            return self.try_out(&snapshot, finding, patch, UNGUARDED);
        }
        let mut reasons = Vec::new();
        for strategy in request.at.map_or(vec![Strategy::Site, Strategy::Boundary], |at| vec![at]) {
            let patch =
                template(&snapshot, finding, strategy, request).map_err(|refusal| explain(id, refusal));
            match patch.and_then(|patch| self.try_out(&snapshot, finding, patch, UNGUARDED)) {
                Ok(patch) => return Ok(patch),
                Err(reason) => reasons.push((strategy, reason)),
            }
        }
        if reasons.iter().all(|(_, reason)| *reason == reasons[0].1) {
            return Err(reasons.swap_remove(0).1);
        }
        let reasons: Vec<_> = reasons.iter().map(|(at, reason)| format!("At the {at}: {reason}")).collect();
        Err(reasons.join(" "))
    }

    /// The `placement` gate. A patch that fails it is taken back. `unguarded` is the reason to give if the
    /// finding stays open.
    pub(super) fn try_out(
        &mut self,
        before: &Snapshot,
        finding: &Finding,
        patch: Patch,
        unguarded: &str,
    ) -> Result<Patch, String> {
        if let Some(file) = attackers_file(before, finding, &patch) {
            return Err(format!("The guard would go in `{file}`, which is the attacker's code."));
        }
        for change in &patch.files {
            self.set_text(&before.root.join(&change.file), Some(change.after().into()));
        }
        let after = self.snapshot();
        let is_open = |id: &str| after.findings.iter().any(|it| it.id == id && it.status.needs_guard());
        let reason = match before.findings.iter().find(|it| !it.status.needs_guard() && is_open(&it.id)) {
            Some(other) => format!("The patch would open {} again.", other.id),
            None if is_guarded(&after, finding) => return Ok(patch),
            None => unguarded.into(),
        };
        for change in &patch.files {
            self.set_text(&before.root.join(&change.file), change.before.clone());
        }
        Err(reason)
    }
}

pub(super) fn surviving<'a>(snapshot: &'a Snapshot, id: &str) -> Result<&'a Finding, &'static str> {
    let finding = snapshot.findings.iter().find(|finding| finding.id == id);
    finding.ok_or("An earlier patch changed its site. Apply that, and run `fix` again.")
}

/// Why `finding` is not one to patch.
pub(super) fn obstacle(finding: &Finding) -> Option<String> {
    let reason = finding.reason.as_deref().unwrap_or_default();
    match finding.status {
        Status::Open | Status::Contained if finding.site.is_some() => None,
        Status::Open => Some(format!("It has no site: {reason}")),
        Status::Guarded => Some("It is guarded already.".into()),
        Status::Closed => Some("It is closed already.".into()),
        status => Some(format!("It is {status}: {reason}")),
    }
}

pub(super) fn template(
    snapshot: &Snapshot,
    finding: &Finding,
    at: Strategy,
    request: &FixRequest,
) -> Result<Patch, Refusal> {
    let Some((min, max)) = &request.range else { return snapshot.template(finding, at, None) };
    // The user's range also replaces one that could be derived.
    let (function, unit) = match snapshot.template(finding, at, None) {
        Err(Refusal::NeedsBound { function, unit }) => (function, unit),
        derived => match if at == Strategy::Site { &finding.site } else { &finding.boundary } {
            Some(place) => (place.function.clone(), place.unit.clone().unwrap_or_default()),
            None => return derived,
        },
    };
    snapshot.template(finding, at, Some(&Bound { function, unit, min: min.clone(), max: max.clone() }))
}

pub(super) fn explain(id: &str, refusal: Refusal) -> String {
    match refusal {
        Refusal::Unfit(reason) => reason,
        Refusal::NeedsBound { function, unit } => format!(
            "The source does not show the bounds of `{unit}` in `{function}`. Give them with \
             `--id {id} --min MIN --max MAX`, or add a `[[fix.bound]]` to the policy with the lines \
             `function = {function:?}`, `unit = {unit:?}`, `min = \"MIN\"` and `max = \"MAX\"`."
        ),
    }
}

fn attackers_file<'a>(snapshot: &Snapshot, finding: &Finding, patch: &'a Patch) -> Option<&'a str> {
    let (policy, _) = snapshot.project.as_ref()?;
    let (attacker, victim) = (finding.attacker.as_ref()?, finding.victim.as_ref()?);
    // The vendored header is the victim's, wherever it lies.
    let holds_guard = |file: &&str| {
        Path::new(file).extension().is_some_and(|extension| extension == "c")
            || finding.site.iter().chain(&finding.boundary).any(|place| place.file == *file)
    };
    let files = patch.files.iter().map(|change| change.file.as_str());
    files.filter(holds_guard).find(|file| policy.is_attackers_source(file, attacker, victim))
}

/// A static finding is gone once all its uses are guarded.
pub(super) fn is_guarded(snapshot: &Snapshot, finding: &Finding) -> bool {
    let same = snapshot.findings.iter().find(|now| now.ids().any(|id| id == finding.id));
    // A patch that makes one call of two gives the crash another ID.
    let origin = finding.origins.first();
    match same
        .or_else(|| snapshot.findings.iter().find(|now| origin.is_some_and(|it| now.origins.contains(it))))
    {
        Some(now) => matches!(now.status, Status::Guarded | Status::Closed | Status::Narrowed),
        None => finding.evidence == Evidence::Static,
    }
}

/// The gates of a patch that `try_out` has accepted.
fn gates() -> Vec<Gate> {
    let gate = |name| match name {
        GateName::Placement => Gate::passed(
            name,
            "The guard is outside the attacker's sources, and the patched source reads as guarded.",
        ),
        _ => Gate::not_run(
            name,
            "Nothing was built or run. That takes `[run]` in the policy, and no `--no-verify`.",
        ),
    };
    GateName::ALL.map(gate).into()
}
