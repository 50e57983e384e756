//! Containment for the project as a snapshot has it.

use anyhow::{Context, Result};

use crate::contain::{self, Containment, Project, Request};
use crate::finding::Finding;
use crate::runner::Monitor;
use crate::workspace::Snapshot;

impl Snapshot {
    /// Changes nothing. The request's finding is replayed if civguard's own fuzzer has found it.
    pub fn contain(&self, request: &Request, monitor: &Monitor) -> Result<Containment> {
        let (policy, program) = self.project.as_ref().context("there is no policy")?;
        // A wild pointer shows no attack that an allowlist blocks. A decoy in the same value does.
        let decoy = request.finding.filter(|own| !own.is_decoy()).and_then(|own| {
            let is_same =
                |it: &&Finding| (&it.entry, &it.carrier, &it.site) == (&own.entry, &own.carrier, &own.site);
            self.findings.iter().filter(is_same).find(|it| it.is_decoy())
        });
        let origins = decoy.or(request.finding).map_or(&[][..], |finding| &finding.origins);
        let mut crashes = self.crashes().iter().filter(|crash| origins.contains(&crash.origin));
        let plan = crashes.find_map(|crash| Some(&crash.injection.as_ref()?.plan));
        contain::contain(Project { root: &self.root, policy, program }, request, plan, monitor)
    }
}
