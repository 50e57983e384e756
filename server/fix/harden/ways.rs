//! The templates that can be tried for a finding, the likeliest first.

use super::Loop;
use crate::finding::{Carrier, Class, Evidence, Finding, Patch, Status, Strategy, Technique};
use crate::fix::templates;
use crate::repair;
use crate::workspace::Snapshot;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Strict(Technique),
    At(Strategy),
    /// For a length with no bound, the memory that it spans is checked.
    Extent,
}

impl Way {
    pub fn name(self) -> String {
        match self {
            Self::Strict(technique) => technique.to_string(),
            Self::At(strategy) => strategy.to_string(),
            Self::Extent => "extent".into(),
        }
    }
}

impl Loop<'_> {
    pub(super) fn ways(&self, finding: &Finding) -> Vec<Way> {
        let request = &self.options.request;
        match (request.technique, request.at) {
            _ if !self.options.uses_templates => return Vec::new(),
            (Some(technique), _) => return vec![Way::Strict(technique)],
            (_, Some(at)) => return vec![Way::At(at)],
            _ => {}
        }
        let has_kin = self
            .current
            .findings
            .iter()
            .any(|it| it.status == Status::Open && it.id != finding.id && it.shares_cause_with(finding));
        // A field can be altered again at each later crossing, so no one boundary covers it.
        let is_early = match finding.carrier {
            _ if finding.class == Some(Class::Handle) => true,
            Some(Carrier::Field { .. }) => false,
            // A site that the value could not be traced to is a guess.
            _ if finding.path.is_empty() => true,
            // A helper far from the crossing seldom has a fitting way to fail.
            _ => {
                has_kin
                    || !finding.uses.is_empty()
                    || function_of(finding) != finding.boundary.as_ref().map(|it| it.function.clone())
            }
        };
        let places = if is_early {
            [Strategy::Boundary, Strategy::Site]
        } else {
            [Strategy::Site, Strategy::Boundary]
        };
        // Only a run can show that these refuse nothing honest.
        let strict = [Technique::Ledger, Technique::Snapshot].into_iter();
        strict
            .filter(|_| finding.evidence == Evidence::Fuzzer)
            .map(Way::Strict)
            .chain(places.map(Way::At))
            .chain((finding.evidence == Evidence::Fuzzer).then_some(Way::Extent))
            .collect()
    }

    pub(super) fn write(&self, finding: &Finding, way: Way) -> Result<Patch, String> {
        let patch = match way {
            Way::At(at) => templates::template(&self.current, finding, at, &self.options.request),
            Way::Extent => return extent(&self.current, finding).ok_or_else(String::new),
            Way::Strict(technique) => self.current.strict_template(finding, technique),
        };
        patch.map_err(|refusal| templates::explain(&finding.id, refusal))
    }
}

pub fn function_of(finding: &Finding) -> Option<String> {
    finding.site.as_ref().map(|site| site.function.clone())
}

pub fn extent(snapshot: &Snapshot, finding: &Finding) -> Option<Patch> {
    let (policy, program) = snapshot.project.as_ref()?;
    repair::extent_template(program, policy, finding)
}
