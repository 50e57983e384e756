//! Finds a patch for one finding: the templates first, and then the model.

use std::collections::BTreeSet;

use anyhow::Result;

use super::candidate::Candidate;
use super::journal::{State, Step, key};
use super::placement;
use super::run::Loop;
use super::templates::Template;
use crate::finding::{FileChange, Finding, GateName, Patch, Status, Tried};
use crate::paths;
use crate::verify::{Depth, Subject, Verifier};
use crate::workspace::Snapshot;

/// Names the model among the writers of patches, beside the templates.
const MODEL: &str = "model";
pub(super) const UNGUARDED: &str = "The finding would still be open with the template's check in place.";

/// What a finding needs, as the project now stands.
pub(super) enum Need {
    /// It is guarded, or cannot be.
    Nothing(State),
    Patch(Box<Target>),
}

/// A finding that a patch is to be written for.
pub(super) struct Target {
    pub finding: Finding,
    /// It has a check that stops crashes only, which is kept unless a better one is found.
    pub is_narrowed: bool,
}

/// The patches of the templates that fit, in the order in which they are tried.
pub(super) struct Choices {
    templates: std::vec::IntoIter<Template>,
    seen: Vec<Vec<FileChange>>,
    /// A patch that stops crashes only is of no use.
    pub needs_ownership: bool,
    /// Why the templates so far do not fit.
    pub unfit: Vec<Tried>,
}

impl Loop<'_> {
    /// How far the gates go while a patch is chosen. A reviewer is asked only about one that has had all attacks.
    pub(super) fn depth(&mut self, subject: &Subject) -> Depth {
        let has_reviewer = self.options.verification.is_some_and(|it| it.reviewer.is_some());
        let is_searched = has_reviewer || self.journal.notes(&subject.finding).needs_search;
        if is_searched { Depth::Searched } else { Depth::Quick }
    }

    /// The waiting subjects that `need` has the gates judge on `snapshot`.
    pub(super) fn seemingly_guarded<'s>(
        &mut self,
        subjects: &[&'s Subject],
        snapshot: &Snapshot,
    ) -> Vec<(&'s Subject, Depth)> {
        let mut guarded = subjects.to_vec();
        guarded.retain(|it| {
            it.is_reproduced() && self.is_waiting(it) && placement::seems_guarded(snapshot, &it.finding)
        });
        guarded.into_iter().map(|it| (it, self.depth(it))).collect()
    }

    pub(super) fn need(&mut self, subject: &Subject, mut verifier: Option<&mut Verifier>) -> Result<Need> {
        let (current, left) = (self.current.clone(), |reason| Ok(Need::Nothing(State::Left(Some(reason)))));
        let now = current.findings.iter().find(|it| it.is_later_state_of(&subject.finding));
        let (mut replayed, mut is_narrowed) = (None, false);
        if let Some(verifier) = verifier.as_deref_mut().filter(|_| subject.is_reproduced()) {
            // An attack that another guard happens to stop first shows nothing of this value's use.
            if placement::seems_guarded(&current, &subject.finding)
                && verifier.judge(subject, &current.tree()?, self.depth(subject))?.verdict.is_kept()
            {
                let step = self.step_that_guards(&subject.finding);
                is_narrowed =
                    now.is_some_and(|it| it.is_only_mapped() && (step.is_none() || it.isolation.is_some()));
                if !is_narrowed {
                    return Ok(Need::Nothing(State::Patched(step)));
                }
            } else if now.is_some_and(|it| it.boundary.is_none()) {
                replayed = verifier.replayed(subject, &current.tree()?)?;
            }
        }
        let Some(finding) = now else {
            let changed = "An earlier patch changed its site. Apply that, and run `fix` again.";
            return left(placement::obstacle(&subject.finding).unwrap_or(changed.into()));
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
        let finding = Finding { status, ..finding.clone() };
        if let Some(obstacle) = placement::obstacle(&finding).or_else(|| subject.obstacle()) {
            return left(obstacle);
        }
        let has_run = |file: &str| {
            subject.is_reproduced() && finding.stack.iter().flat_map(|it| &it.place).any(|it| it.file == file)
        };
        if let Some((verifier, site)) = verifier.zip(finding.site.as_ref())
            && !has_run(&site.file)
            && !verifier.is_compiled_in(|| current.tree(), &site.file)?
        {
            return left(format!(
                "The build does not compile `{}`, so no patch to it can be tried.",
                site.file
            ));
        }
        Ok(Need::Patch(Box::new(Target { finding, is_narrowed })))
    }

    pub(super) fn choices(&self, target: &Target, is_verified: bool) -> Choices {
        let mut templates = self.options.request.templates(&self.current, &target.finding, is_verified);
        templates.retain(|_| self.options.uses_templates);
        let (templates, needs_ownership) = (templates.into_iter(), target.is_narrowed);
        Choices { templates, seen: Vec::new(), needs_ownership, unfit: Vec::new() }
    }

    pub(super) fn next_choice(
        &mut self,
        subject: &Subject,
        target: &Target,
        choices: &mut Choices,
    ) -> Option<(Template, Patch)> {
        let (request, notes) = (&self.options.request, self.journal.notes(&subject.finding));
        let mut gates = notes.tried.iter().flat_map(|it| &it.gates);
        // Only a failure path that the last gate has refused is worth replacing.
        let does_harm = gates.any(|it| it.has_failed() && it.name == GateName::Regressions);
        for template in choices.templates.by_ref().filter(|it| does_harm || !matches!(it, Template::Stop(_)))
        {
            match request.write(template, &self.current, &target.finding) {
                Ok(patch) if choices.seen.contains(&patch.files) => {}
                Ok(patch) if patch.is_only_mapped && choices.needs_ownership => {}
                Ok(patch) => {
                    choices.seen.push(patch.files.clone());
                    let writer = template.to_string();
                    if !notes.banned.contains(&writer) && !notes.lost.contains(&writer) {
                        return Some((template, patch));
                    }
                }
                Err(reason) => {
                    tracing::debug!(%template, "the template does not fit");
                    choices.unfit.extend(request.unfit(template, reason));
                }
            }
        }
        None
    }

    pub fn attempt(&mut self, subject: &Subject, mut verifier: Option<&mut Verifier>) -> Result<State> {
        // The gates need all findings, and `placement` only those near this one.
        if verifier.is_none() {
            self.focus_on(&[subject]);
        }
        let target = match self.need(subject, verifier.as_deref_mut())? {
            Need::Nothing(state) => return Ok(state),
            Need::Patch(target) => target,
        };
        let (current, options, Target { finding, is_narrowed }) =
            (self.current.clone(), self.options, &*target);
        let (mut choices, mut weaker) = (self.choices(&target, verifier.is_some()), None);
        loop {
            let choice = self.next_choice(subject, &target, &mut choices);
            choices.unfit.drain(..).for_each(|it| self.note(subject, it));
            let Some((template, patch)) = choice else { break };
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
                Some((_, false)) if *is_narrowed && placement::is_layered(&current, finding) => {}
                // With an isolation, a later template may close what this one narrows.
                Some((candidate, false)) if finding.isolation.is_some() => {
                    weaker.get_or_insert((template, candidate));
                    choices.needs_ownership = true;
                }
                Some((_, false)) if *is_narrowed => {}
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
        } else if *is_narrowed
            && !(finding.isolation.is_some() && options.author.is_some())
            && options.uses_templates
        {
            return Ok(State::Patched(self.step_that_guards(&subject.finding)));
        }
        let is_banned = self.journal.notes(&subject.finding).banned.contains(MODEL);
        let candidate = if is_banned { None } else { self.ask_model(subject, finding, verifier)? };
        Ok(match candidate {
            Some(candidate) => self.accept(key(&subject.finding).clone(), MODEL.into(), candidate),
            None if *is_narrowed => State::Patched(self.step_that_guards(&subject.finding)),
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
