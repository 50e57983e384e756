//! Gives a host its boundary layers: on request, and as the first patch of `fix --all`.

use anyhow::Result;

use super::journal::State;
use super::run::Loop;
use crate::finding::{FileChange, Patch, Strategy};
use crate::policy::Compartment;
use crate::repair::layer::{Generator, obstacle};
use crate::repair::listing;
use crate::verify::{Upset, Verifier};
use crate::workspace::Snapshot;

/// Names a layer among the writers of patches, and as the owner of its step.
pub(super) const LAYER: &str = "layer";
/// How often contracts are weakened before the layer is given up.
const MOST_ROUNDS: usize = 12;

pub(super) fn patch(compartment: &Compartment, files: Vec<FileChange>) -> Patch {
    let title = format!("Check what comes from `{}` in its boundary layer", compartment.name);
    Patch { title, strategy: Strategy::Boundary, is_only_mapped: false, files }
}

impl Snapshot {
    /// The patch that gives a compartment its layer, or brings that up to date. Nothing is built or run.
    /// The error is a sentence.
    pub fn layer(&self, compartment: &str) -> Result<Patch, String> {
        let (policy, program) = self.project.as_ref().ok_or("There is no policy.")?;
        let own = policy.compartments.iter().find(|it| it.name == compartment);
        let own = own.ok_or(format!("The policy has no compartment `{compartment}`."))?;
        let mut files = Generator::new((program, policy), own, &self.findings, None)?.changes()?;
        files.extend(listing::additions(&self.root, &files));
        Ok(patch(own, files))
    }
}

impl Loop<'_> {
    /// Adds to each layer what the findings so far call for.
    pub(super) fn add_layers(&mut self, verifier: &mut Verifier) -> Result<()> {
        let count = self.current.policy().map_or(0, |it| it.compartments.len());
        for index in (0..count).filter(|_| self.options.uses_layers) {
            self.add_layer(index, verifier)?;
            self.drop_leftovers(index, verifier)?;
        }
        Ok(())
    }

    fn add_layer(&mut self, index: usize, verifier: &mut Verifier) -> Result<()> {
        let (current, tree) = (self.current.clone(), self.current.tree()?);
        let compartment = &tree.policy.compartments[index];
        let owner = format!("{LAYER} {}", compartment.name);
        let is_attacked =
            self.subjects.iter().any(|it| it.finding.attacker.as_ref() == Some(&compartment.name));
        let is_banned = self.journal.notes.get(&owner).is_some_and(|it| it.banned.contains(LAYER));
        if is_banned || !is_attacked || obstacle(&tree.policy, compartment).is_some() {
            return Ok(());
        }
        self.monitor.stage(&format!("Generating the boundary layer for {}", compartment.name));
        let mut generator = match verifier.generator(&tree, compartment)? {
            Ok(generator) if generator.has_checks() => generator,
            Ok(_) => return Ok(()),
            Err(reason) => return self.leave_out(compartment, owner, &reason),
        };
        let mut trouble = String::new();
        for _ in 0..MOST_ROUNDS {
            let files = match generator.changes() {
                Ok(files) => files,
                Err(reason) => return self.leave_out(compartment, owner, &reason),
            };
            if files.is_empty() || !generator.has_checks() {
                return Ok(());
            }
            let candidate = self.trials.candidate(&current, &patch(compartment, files));
            let subjects = self.subjects.clone();
            let next = self.seemingly_guarded(&Vec::from_iter(&subjects), &candidate.snapshot);
            let Some(Upset { detail, output, refusers }) =
                verifier.upset(&candidate.snapshot.tree()?, self.journal.tests_layers, &next)?
            else {
                // What got no patch before may get one now.
                let left = self.journal.notes.values_mut().filter(|it| matches!(it.state, State::Left(_)));
                left.for_each(|it| it.state = State::Waiting);
                self.accept(owner, LAYER.into(), candidate);
                return self.journal.save();
            };
            tracing::info!("a layer has upset honest work");
            trouble = detail;
            if !generator.weaken(&output, &refusers) && (output.is_empty() || !generator.share_strings()) {
                break;
            }
        }
        self.leave_out(compartment, owner, &trouble)
    }

    fn leave_out(&mut self, compartment: &Compartment, owner: String, reason: &str) -> Result<()> {
        let outcome = if compartment.layer.is_some() { "is left as it is" } else { "is left out" };
        self.monitor.warn(format!("the boundary layer for `{}` {outcome}. {reason}", compartment.name));
        self.journal.notes.entry(owner).or_default().banned.insert(LAYER.into());
        self.journal.save()
    }
}
