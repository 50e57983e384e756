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
            self.trials.focus_on(&subject.finding, &self.base.findings);
            self.current = self.trials.snapshot(&self.current, &[]);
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
            && !verifier.is_compiled_in(&current.tree()?, &site.file)?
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
                    // The other templates seldom fit, so their reasons would be noise.
                    if matches!(template, Template::Check(_)) || options.request.technique.is_some() {
                        self.note(subject, Tried::refused(format!("A template at the {template}"), reason));
                    }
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

    /// The patch since which the source has shown a guard for `finding`. `None` if it did before any.
    fn step_that_guards(&mut self, finding: &Finding) -> Option<usize> {
        let steps = Vec::from_iter(0..self.journal.steps.len());
        let is_open = |it: &Snapshot| {
            it.findings.iter().any(|now| {
                now.is_later_state_of(finding)
                    && now.status == Status::Open
                    && !now.is_only_mapped()
                    && !placement::is_layered(it, now)
            })
        };
        steps.partition_point(|&it| is_open(&self.after(it))).checked_sub(1)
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
        // One guard can serve many findings, even some that got no patch of their own. An attack has to show that itself.
        for other in self.subjects.iter().filter(|it| !it.is_reproduced() && it.finding.status.needs_guard())
        {
            let notes = self.journal.notes(&other.finding);
            if !matches!(notes.state, State::Patched(_)) && placement::is_improved(&snapshot, &other.finding)
            {
                notes.state = State::Patched(Some(step));
            }
        }
        self.current = snapshot;
        State::Patched(Some(step))
    }
}

/// The file and the name of each function in `files` whose text is new.
fn changed_functions(before: &Snapshot, after: &Snapshot, files: &BTreeSet<String>) -> Vec<(String, String)> {
    let sources = files
        .iter()
        .filter(|file| !paths::is_layer(file))
        .filter_map(|file| Some((after.project.as_ref()?.1.source(file)?, before.text(file.as_ref())?)));
    let changed = sources.flat_map(|(source, old)| {
        let functions = source
            .functions()
            .filter(move |it| memchr::memmem::find(&old, &source.text()[it.span.range()]).is_none());
        functions.map(|it| (source.name.to_string(), it.name.into_owned()))
    });
    changed.collect()
}
