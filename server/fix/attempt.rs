//! Finds a patch for one finding: the templates first, and then the model.

use std::collections::BTreeSet;

use anyhow::Result;

use super::candidate::Candidate;
use super::journal::{State, Step, key};
use super::placement;
use super::run::Loop;
use super::templates::Template;
use crate::finding::{Finding, GateName, Patch, Status, Tried};
use crate::paths;
use crate::verify::{Subject, Verifier};
use crate::workspace::Snapshot;

/// Names the model among the writers of patches, beside the templates.
const MODEL: &str = "model";
const UNGUARDED: &str = "The finding would still be open with the template's check in place.";

impl Loop<'_> {
    pub fn attempt(&mut self, subject: &Subject, mut verifier: Option<&mut Verifier>) -> Result<State> {
        // The gates need all findings, and `placement` only those near this one.
        if verifier.is_none() {
            self.focus_on(&[subject]);
        }
        let current = self.current.clone();
        let now = current.findings.iter().find(|it| it.is_later_state_of(&subject.finding));
        // A check that stops crashes only is kept unless a better one is found.
        let (mut replayed, mut is_narrowed) = (None, false);
        if let Some(verifier) = verifier.as_deref_mut().filter(|_| subject.is_reproduced()) {
            let tree = current.tree()?;
            let is_guarded = now.is_none_or(|it| {
                it.status != Status::Open || it.is_only_mapped() || placement::is_layered(&current, it)
            });
            // An attack that another guard happens to stop first shows nothing of this value's use.
            if is_guarded && verifier.judge(subject, &tree, false)?.verdict.is_kept() {
                let step = self.step_that_guards(&subject.finding);
                is_narrowed =
                    now.is_some_and(|it| it.is_only_mapped() && (step.is_none() || it.isolation.is_some()));
                if !is_narrowed {
                    return Ok(State::Patched(step));
                }
            } else if now.is_some_and(|it| it.boundary.is_none()) {
                replayed = verifier.replayed(subject, &tree)?;
            }
        }
        let Some(finding) = now else {
            let changed = "An earlier patch changed its site. Apply that, and run `fix` again.";
            return Ok(State::Left(placement::obstacle(&subject.finding).or(Some(changed.into()))));
        };
        let replayed = replayed.map(|it| Finding { id: finding.id.clone(), ..it });
        let finding = replayed.as_ref().unwrap_or(finding);
        // A check that the source shows, and that the attack gets past, is none.
        let status = match finding.status {
            Status::Guarded | Status::Narrowed if subject.is_reproduced() || finding.can_be_tightened() => {
                Status::Open
            }
            status => status,
        };
        let finding = &Finding { status, ..finding.clone() };
        if let Some(obstacle) = placement::obstacle(finding).or_else(|| subject.obstacle()) {
            return Ok(State::Left(Some(obstacle)));
        }
        if let Some((verifier, site)) = verifier.as_deref_mut().zip(finding.site.as_ref())
            && !verifier.is_compiled_in(|| current.tree(), &site.file)?
        {
            return Ok(State::Left(Some(format!(
                "The build does not compile `{}`, so no patch to it can be tried.",
                site.file
            ))));
        }
        let (options, banned, mut seen) =
            (self.options, self.journal.notes(&subject.finding).banned.clone(), Vec::new());
        let templates = options.request.templates(&current, finding, verifier.is_some());
        let mut weaker = None;
        for template in templates.into_iter().filter(|_| options.uses_templates) {
            // Only a failure path that the last gate has refused is worth replacing.
            let tried = &self.journal.notes(&subject.finding).tried;
            let does_harm = tried
                .iter()
                .flat_map(|it| &it.gates)
                .any(|it| it.has_failed() && it.name == GateName::Regressions);
            if matches!(template, Template::Stop(_)) && !does_harm {
                continue;
            }
            let patch = match options.request.write(template, &current, finding) {
                Ok(patch) if seen.contains(&patch.files) => continue,
                Ok(patch) if patch.is_only_mapped && (is_narrowed || weaker.is_some()) => continue,
                Ok(patch) => patch,
                Err(reason) => {
                    tracing::debug!(%template, "the template does not fit");
                    options.request.unfit(template, reason).into_iter().for_each(|it| self.note(subject, it));
                    continue;
                }
            };
            seen.push(patch.files.clone());
            if banned.contains(&template.to_string()) {
                continue;
            }
            let candidate = match verifier.as_deref_mut() {
                Some(verifier) if subject.is_reproduced() => {
                    self.refine(subject, finding, (template, patch), verifier)?
                }
                verifier => {
                    let candidate = self.judge_source(subject, finding, &patch, verifier.as_deref())?;
                    candidate.map(|it| (it, !patch.is_only_mapped))
                }
            };
            tracing::debug!(%template, has_passed = candidate.is_some(), "judged a template's patch");
            match candidate {
                // It would only repeat the layer's check.
                Some((_, false)) if is_narrowed && placement::is_layered(&current, finding) => {}
                // With an isolation, a later template may close what this one narrows.
                Some((candidate, false)) if finding.isolation.is_some() => {
                    _ = weaker.get_or_insert((template, candidate))
                }
                Some((_, false)) if is_narrowed => {}
                Some((candidate, _)) if self.is_approved(subject, &candidate)? => {
                    return Ok(self.accept(key(&subject.finding).clone(), template.to_string(), candidate));
                }
                _ => {}
            }
        }
        if let Some((template, candidate)) = weaker
            && self.is_approved(subject, &candidate)?
        {
            return Ok(self.accept(key(&subject.finding).clone(), template.to_string(), candidate));
        } else if is_narrowed
            && !(finding.isolation.is_some() && options.author.is_some())
            && options.uses_templates
        {
            return Ok(State::Patched(self.step_that_guards(&subject.finding)));
        }
        let candidate =
            if banned.contains(MODEL) { None } else { self.ask_model(subject, finding, verifier)? };
        Ok(match candidate {
            Some(candidate) => self.accept(key(&subject.finding).clone(), MODEL.into(), candidate),
            None if is_narrowed => State::Patched(self.step_that_guards(&subject.finding)),
            None => State::Left(None),
        })
    }

    /// With no attack to repeat, the source has to show the guard. Any other gates run later, on the whole patch.
    fn judge_source(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        patch: &Patch,
        verifier: Option<&Verifier>,
    ) -> Result<Option<Candidate>> {
        let candidate = self.trials.candidate(&self.current, patch);
        let objection = placement::objection(&self.current, &candidate.snapshot, finding, patch, UNGUARDED);
        let failure = match verifier.filter(|_| objection.is_none()) {
            Some(verifier) => verifier.new_finding(&candidate.snapshot.tree()?, None),
            None => objection,
        };
        let Some(failure) = failure else { return Ok(Some(candidate)) };
        self.note(subject, Tried::refused(candidate.title, failure));
        Ok(None)
    }

    /// Narrows `current` to the crashes that a patch for one of `subjects` can touch.
    pub fn focus_on(&mut self, subjects: &[&Subject]) {
        self.trials.focus_on(&Vec::from_iter(subjects.iter().map(|it| &it.finding)), &self.base.findings);
        self.current = self.trials.snapshot(&self.current, &[]);
    }

    /// Records an attempt that has failed, unless another failed in the same way.
    pub fn note(&mut self, subject: &Subject, attempt: Tried) {
        let all = &mut self.journal.notes(&subject.finding).tried;
        if !all.iter().any(|it| it.failure == attempt.failure) {
            all.push(attempt);
        }
    }

    /// `owner` is the key of the finding that the patch was written for.
    pub fn accept(&mut self, owner: String, writer: String, candidate: Candidate) -> State {
        let Candidate { title, at, files, snapshot } = candidate;
        let functions = changed_functions(&self.current, &snapshot, &files);
        let texts = files
            .into_iter()
            .filter_map(|file| Some((file.clone(), snapshot.text(file.as_ref())?.to_vec())))
            .collect();
        let step = self.journal.steps.len();
        tracing::info!(step, writer, "accepted a patch");
        self.journal.steps.push(Step { owner, writer, title, at, texts, functions });
        self.advance(step, snapshot);
        State::Patched(Some(step))
    }
}

/// The file and the name of each function in `files` whose text is new.
fn changed_functions(before: &Snapshot, after: &Snapshot, files: &BTreeSet<String>) -> Vec<(String, String)> {
    let sources = files
        .iter()
        .filter(|file| !paths::is_layer(file))
        .filter_map(|file| Some((after.project.as_ref()?.1.source(file)?, before.text(file.as_ref())?)));
    let mut changed = Vec::new();
    for (source, old) in sources {
        let text = source.text();
        // What lies before the first difference, or after the last, needs no search.
        let start = text.iter().zip(old.iter()).take_while(|(a, b)| a == b).count();
        let end = text.len() - text.iter().rev().zip(old.iter().rev()).take_while(|(a, b)| a == b).count();
        let between =
            source.functions().filter(|it| it.span.range().end > start && it.span.range().start < end);
        let new = between.filter(|it| memchr::memmem::find(&old, &text[it.span.range()]).is_none());
        changed.extend(new.map(|it| (source.name.to_string(), it.name.into_owned())));
    }
    changed
}
