//! Gives a host its boundary layers: on request, and as the first patch of `fix --all`.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::candidate::Candidate;
use super::consult::watching;
use super::journal::{Notes, State};
use super::run::Loop;
use crate::finding::{FileChange, Finding, Patch, Status, Strategy, Tried, Verdict};
use crate::llm::{Message, Question, object_schema};
use crate::policy::Compartment;
use crate::repair::layer::{Generator, Leftover, obstacle};
use crate::repair::listing;
use crate::repair::llm::Author;
use crate::verify::{Subject, Upset, Verifier};
use crate::workspace::Snapshot;

/// Names a layer among the writers of patches, and as the owner of its step.
pub(super) const LAYER: &str = "layer";
/// How often contracts are weakened before the layer is given up.
const MOST_ROUNDS: usize = 12;

fn patch(compartment: &Compartment, files: Vec<FileChange>) -> Patch {
    let title = format!("Check what comes from `{}` in its boundary layer", compartment.name);
    Patch { title, strategy: Strategy::Boundary, is_only_mapped: false, files }
}

/// Each use that is left open, by its function and unit, and whether it can crash.
fn gaps(snapshot: &Snapshot) -> BTreeSet<(String, Option<String>, Option<String>, bool)> {
    let open = snapshot.findings.iter().filter(|it| it.status == Status::Open || it.is_only_mapped());
    let each = open.flat_map(|own| {
        let places = own.places().chain(&own.static_gap);
        places.map(|it| (it.function.clone(), it.unit.clone(), own.entry.clone(), !own.is_only_mapped()))
    });
    each.collect()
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
            let Some(Upset { detail, output, refusers }) = verifier.upset(&candidate.snapshot.tree()?)?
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

    /// Takes out the guards of an earlier run that the layer has made needless, once.
    fn drop_leftovers(&mut self, index: usize, verifier: &mut Verifier) -> Result<()> {
        let (current, tree) = (self.current.clone(), self.current.tree()?);
        let compartment = &tree.policy.compartments[index];
        let owner = format!("{LAYER} {} leftovers", compartment.name);
        if compartment.layer.is_none() || self.journal.notes.contains_key(&owner) {
            return Ok(());
        }
        self.journal.notes.insert(owner.clone(), Notes::default());
        let Ok(generator) = verifier.generator(&tree, compartment)? else { return Ok(()) };
        let (all, known) = (generator.leftovers(), gaps(&current));
        let title = format!("Remove the guards that the boundary layer for `{}` replaces", compartment.name);
        let mut without = |guards: &[&Leftover]| {
            let patch = Patch { title: title.clone(), ..patch(compartment, generator.without(guards)) };
            Some(self.trials.candidate(&current, &patch)).filter(|it| gaps(&it.snapshot).is_subset(&known))
        };
        let (all, mut dropped, mut best) = (Vec::from_iter(&all), Vec::new(), None);
        let mut pending = Vec::from_iter(Some(&all[..]).filter(|it| !it.is_empty()));
        while let Some(some) = pending.pop() {
            self.monitor.check()?;
            match without(&[&dropped[..], some].concat()) {
                Some(candidate) => {
                    dropped.extend(some);
                    best = Some(candidate);
                }
                None if some.len() > 1 => pending.extend([&some[some.len() / 2..], &some[..some.len() / 2]]),
                None => {}
            }
        }
        if let Some(candidate) = best
            && verifier.upset(&candidate.snapshot.tree()?)?.is_none()
        {
            self.accept(owner, LAYER.into(), candidate);
        }
        self.journal.save()
    }

    /// Has the model propose the clause that the finding's value lacks. Only one that closes the finding is kept.
    pub(super) fn ask_for_clause(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        verifier: &mut Verifier,
    ) -> Result<Option<Candidate>> {
        let (current, tree) = (self.current.clone(), self.current.tree()?);
        let own = finding
            .compartment(&tree.policy)
            .filter(|it| it.1 && it.0.layer.is_some() && subject.is_reproduced());
        let (Some(Author::Llm(model)), Some((compartment, _)), false) =
            (self.options.author, own, self.is_model_down)
        else {
            return Ok(None);
        };
        let Ok(mut generator) = verifier.generator(&tree, compartment)? else { return Ok(None) };
        let Some(prompt) = generator.question(finding) else { return Ok(None) };
        self.monitor.stage(&format!("{}: asking {} for a contract", finding.id, model.name));
        let question = Question {
            messages: &[Message::User(prompt)],
            schema: &object_schema(json!({"clause": {"type": "string"}})),
        };
        let answer = watching(self.monitor, |watch| model.ask(&question, watch));
        self.monitor.check()?;
        self.is_model_down = answer.is_err();
        let files = answer.and_then(|it| {
            let clause = it.object::<Value>().and_then(|it| Some(it.get("clause")?.as_str()?.to_owned()));
            generator.propose(finding, &clause.unwrap_or_default())?;
            generator.changes()
        });
        let title = "A contract that the model has proposed";
        let candidate = match files {
            Ok(files) => {
                self.trials.candidate(&current, &Patch { title: title.into(), ..patch(compartment, files) })
            }
            Err(reason) => {
                self.note(subject, Tried::refused(title.into(), reason));
                return Ok(None);
            }
        };
        let judgement = verifier.judge(subject, &candidate.snapshot.tree()?, true)?;
        if judgement.verdict != Verdict::Closed {
            self.note(subject, judgement.as_tried(title));
        }
        Ok((judgement.verdict == Verdict::Closed).then_some(candidate))
    }

    fn leave_out(&mut self, compartment: &Compartment, owner: String, reason: &str) -> Result<()> {
        let outcome = if compartment.layer.is_some() { "is left as it is" } else { "is left out" };
        self.monitor.warn(format!("the boundary layer for `{}` {outcome}. {reason}", compartment.name));
        self.journal.notes.entry(owner).or_default().banned.insert(LAYER.into());
        self.journal.save()
    }
}
