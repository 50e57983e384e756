//! Has the gates judge a template's patch, and refines it by its counter-examples.

use std::collections::BTreeSet;

use anyhow::Result;

use super::candidate::Candidate;
use super::run::Loop;
use super::templates::{FixRequest, Template};
use crate::analysis;
use crate::finding::plan::Value;
use crate::finding::{Access, Capability, Crash, Finding, GateName, Patch, Status, Strategy, Verdict};
use crate::verify::{Depth, Subject, Verifier};

/// The title of each guard that has been tried, with the function of its site.
type Guards = BTreeSet<(String, Option<String>)>;

impl Loop<'_> {
    /// The candidate that passes, if the attempts lead to one, and whether it closes the finding.
    pub fn refine(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        (template, mut patch): (Template, Patch),
        verifier: &mut Verifier,
    ) -> Result<Option<(Candidate, bool)>> {
        let (mut candidate, mut known) = (self.trials.candidate(&self.current, &patch), finding.clone());
        let mut guards = Guards::from([guard(&patch, finding)]);
        for _ in 0..self.options.verification.map_or(0, |it| it.attempts) {
            let tree = candidate.snapshot.tree()?;
            let mut judgement = verifier.judge(subject, &tree, self.depth(subject))?;
            // The search adds counter-examples.
            if judgement.failure().is_some_and(|it| it.name == GateName::Variants) {
                judgement = verifier.judge(subject, &tree, Depth::Searched)?;
            }
            if judgement.verdict.is_kept() {
                return Ok(Some((candidate, judgement.verdict == Verdict::Closed)));
            }
            self.note(subject, judgement.as_tried(&candidate.title));
            if judgement
                .gates
                .iter()
                .any(|it| it.has_failed() && !matches!(it.name, GateName::Replay | GateName::Variants))
            {
                break;
            }
            let revised = revise(&known, &judgement.survivors);
            let rewritten =
                (revised != known).then(|| self.options.request.write(template, &self.current, &revised));
            known = revised;
            if let Some(stricter) = rewritten.and_then(Result::ok).filter(|it| *it != patch) {
                (candidate, guards) = (self.trials.candidate(&self.current, &stricter), Guards::new());
                patch = stricter;
            } else if !self.add_guards(&mut candidate, &mut guards, &judgement.survivors)? {
                break;
            }
        }
        Ok(None)
    }

    /// Adds a guard where each counter-example crashes. Returns whether it could add any.
    fn add_guards(
        &mut self,
        candidate: &mut Candidate,
        guards: &mut Guards,
        survivors: &[Crash],
    ) -> Result<bool> {
        let mut has_grown = false;
        for crash in survivors {
            let (snapshot, tree) = (candidate.snapshot.clone(), candidate.snapshot.tree()?);
            let placed = analysis::findings(&tree.program, &tree.policy, std::slice::from_ref(crash));
            // A guard that was added for an earlier counter-example may serve this one too.
            let Some(finding) = placed.first().filter(|it| it.status == Status::Open || !has_grown) else {
                continue;
            };
            let checks = [Strategy::Site, Strategy::Boundary].map(Template::Check);
            let templates =
                checks.into_iter().filter(|_| finding.status == Status::Open).chain([Template::Extent]);
            let mut patches =
                templates.filter_map(|it| FixRequest::default().write(it, &snapshot, finding).ok());
            if let Some(patch) = patches.find(|it| guards.insert(guard(it, finding))) {
                self.trials.extend(candidate, &patch);
                has_grown = true;
            }
        }
        Ok(has_grown)
    }
}

fn guard(patch: &Patch, finding: &Finding) -> (String, Option<String>) {
    (patch.title.clone(), finding.site.as_ref().map(|site| site.function.clone()))
}

/// The finding, with what its counter-examples show: that NULL is not honest, or that the memory is written.
fn revise(finding: &Finding, survivors: &[Crash]) -> Finding {
    let mut known = finding.clone();
    if survivors.iter().any(is_null) {
        known.value = Some("0x0".into());
    }
    if survivors.iter().any(|it| it.access == Some(Access::Write))
        && !known.capabilities.contains(&Capability::Write)
    {
        known.capabilities.push(Capability::Write);
    }
    known
}

/// Whether the victim has followed NULL, whether or not the plan put it there.
fn is_null(crash: &Crash) -> bool {
    let value = crash.injection.as_ref().and_then(|it| it.plan.cause()).map(|it| it.value);
    value == Some(Value::Null)
        || (matches!(value, Some(Value::Number(_) | Value::Add(_))) && crash.address == Some(0))
}
