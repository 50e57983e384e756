//! The templates that can be tried for a finding, and the order in which they are.

use std::fmt;

use crate::c::Program;
use crate::finding::{
    Carrier, Check, Class, Evidence, Finding, Patch, Refusal, Status, Strategy, Technique, Tried,
};
use crate::policy::{Bound, Policy};
use crate::repair;
use crate::workspace::Snapshot;

/// What the user has said about the guard.
#[derive(Debug, Default)]
pub struct FixRequest {
    /// A guard that accepts one value only, in place of a check.
    pub technique: Option<Technique>,
    /// Where the guard goes. `None` tries both the site and the boundary.
    pub at: Option<Strategy>,
    /// The least and the greatest value of a scalar, as C expressions.
    pub range: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Template {
    /// Accepts only the one right value.
    Strict(Technique),
    /// The check that the use needs.
    Check(Strategy),
    /// The same check, which stops the program where the other borrows a failure path.
    Stop(Strategy),
    /// For a length with no bound, the memory that it spans is checked.
    Extent,
}

impl fmt::Display for Template {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Strict(technique) => technique.fmt(out),
            Self::Check(strategy) => strategy.fmt(out),
            Self::Stop(strategy) => write!(out, "{strategy}, with a stop"),
            Self::Extent => out.write_str("extent"),
        }
    }
}

impl Snapshot {
    /// `bound` is the user's answer to `Refusal::NeedsBound`.
    pub fn template(&self, finding: &Finding, at: Strategy, bound: Option<&Bound>) -> Result<Patch, Refusal> {
        let (program, policy) = self.to_repair()?;
        let mut patch = repair::template(program, policy, finding, at, bound)?;
        patch.files.extend(repair::listing::additions(&self.root, &patch.files));
        Ok(patch)
    }

    /// Tells quickly whether there is a template, and its title.
    pub fn sketch(&self, finding: &Finding, at: Strategy) -> Result<Patch, Refusal> {
        let (program, policy) = self.to_repair()?;
        repair::sketch(program, policy, finding, at)
    }

    fn to_repair(&self) -> Result<(&Program, &Policy), Refusal> {
        let (policy, program) = self.project.as_ref().ok_or(Refusal::Unfit("There is no policy.".into()))?;
        Ok((program, policy))
    }
}

impl FixRequest {
    /// The templates to try, the likeliest first.
    pub(super) fn templates(
        &self,
        snapshot: &Snapshot,
        finding: &Finding,
        is_verified: bool,
    ) -> Vec<Template> {
        let mut checks = [Strategy::Site, Strategy::Boundary].map(Template::Check);
        match (self.technique, self.at) {
            (Some(technique), _) => return vec![Template::Strict(technique)],
            (_, Some(at)) => return vec![Template::Check(at), Template::Stop(at)],
            _ if !is_verified => return checks.into(),
            _ if suits_boundary(snapshot, finding) => checks.reverse(),
            _ => {}
        }
        if finding.evidence != Evidence::Fuzzer {
            return checks.into();
        }
        // Only a run can show that these others refuse nothing honest.
        let strict = [Technique::Ledger, Technique::Known, Technique::Snapshot].map(Template::Strict);
        let stops = [Strategy::Site, Strategy::Boundary].map(Template::Stop);
        [&strict[..], &checks, &stops, &[Template::Extent]].concat()
    }

    /// The error says why the template does not fit.
    pub(super) fn write(
        &self,
        template: Template,
        snapshot: &Snapshot,
        finding: &Finding,
    ) -> Result<Patch, String> {
        let patch = snapshot.to_repair().and_then(|(program, policy)| match template {
            Template::Check(at) => {
                self.check(finding, at, |bound| repair::template(program, policy, finding, at, bound))
            }
            Template::Stop(at) => self
                .check(finding, at, |bound| repair::stopping_template(program, policy, finding, at, bound)),
            Template::Strict(technique) => repair::strict_template(program, policy, finding, technique),
            Template::Extent => repair::extent_template(program, policy, finding)
                .ok_or(Refusal::Unfit("No memory is read for this length.".into())),
        });
        patch.map_err(|refusal| explain(&finding.id, refusal))
    }

    /// The record of a template that does not fit. Only checks get one, since the others seldom fit.
    pub(super) fn unfit(&self, template: Template, reason: String) -> Option<Tried> {
        (matches!(template, Template::Check(_)) || self.technique.is_some())
            .then(|| Tried::refused(format!("A template at the {template}"), reason))
    }

    fn check(
        &self,
        finding: &Finding,
        at: Strategy,
        write: impl Fn(Option<&Bound>) -> Result<Patch, Refusal>,
    ) -> Result<Patch, Refusal> {
        let Some((min, max)) = &self.range else { return write(None) };
        // The user's range also replaces one that could be derived.
        let (function, unit) = match write(None) {
            Err(Refusal::NeedsBound { function, unit }) => (function, unit),
            derived => match if at == Strategy::Site { &finding.site } else { &finding.boundary } {
                Some(place) => (place.function.clone(), place.unit.clone().unwrap_or_default()),
                None => return derived,
            },
        };
        write(Some(&Bound { function, unit, min: min.clone(), max: max.clone() }))
    }
}

/// Whether a check at the boundary is likelier to hold than one at the site.
fn suits_boundary(snapshot: &Snapshot, finding: &Finding) -> bool {
    let shares_cause =
        |it: &Finding| it.status == Status::Open && it.id != finding.id && it.shares_cause_with(finding);
    let [site, boundary] =
        [&finding.site, &finding.boundary].map(|it| it.as_ref().map(|place| &place.function));
    match finding.carrier {
        _ if finding.class == Some(Class::Handle) => true,
        // Only a guard at the site can copy a string.
        _ if finding.isolation.is_some() && finding.check == Some(Check::String) => false,
        // A field can be altered again at each later crossing, so no one boundary covers it.
        Some(Carrier::Field { .. }) => false,
        // A site that the value could not be traced to is a guess.
        _ if finding.path.is_empty() => true,
        // One check serves many uses, and a helper far from the crossing seldom has a fitting way to fail.
        _ => snapshot.findings.iter().any(shares_cause) || !finding.uses.is_empty() || site != boundary,
    }
}

fn explain(id: &str, refusal: Refusal) -> String {
    match refusal {
        Refusal::Unfit(reason) => reason,
        Refusal::NeedsBound { function, unit } => format!(
            "The source does not show the bounds of `{unit}` in `{function}`. Give them with \
             `--id {id} --min MIN --max MAX`, or add a `[[fix.bound]]` to the policy with the lines \
             `function = {function:?}`, `unit = {unit:?}`, `min = \"MIN\"` and `max = \"MAX\"`."
        ),
    }
}
