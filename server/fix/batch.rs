//! Tries the patches of many findings at once, so that they share one analysis and one build.
//!
//! Patches go together if each stays inside functions that the others' values do not pass through. Each is the first
//! template that fits. A batch that does not build, upsets honest work or opens a finding is halved. A patch that
//! fails is dropped, and its finding gets an `attempt` of its own, which goes through all templates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::journal::{State, Step, key};
use super::placement;
use super::run::Loop;
use super::templates::Template;
use crate::finding::{Edit, FileChange, Finding, Patch, Role, Status, Tried, Verdict};
use crate::repair;
use crate::verify::{Subject, Verifier};
use crate::workspace::Snapshot;

/// One finding's patch, made for the snapshot that the batch starts from.
pub(super) struct Proposal<'a> {
    subject: &'a Subject,
    finding: Finding,
    template: Template,
    patch: Patch,
    /// The file and the name of each function that it edits.
    functions: BTreeSet<(String, String)>,
    /// Its edits outside functions, which add `#include` lines, by file.
    includes: BTreeMap<String, Vec<Edit>>,
    /// Why the templates before it do not fit.
    unfit: Vec<Tried>,
    /// A later template might close what this one only narrows.
    has_rival: bool,
}

/// The waiting findings, sorted by what happens to them next.
#[derive(Default)]
struct Round<'a> {
    batch: Vec<Proposal<'a>>,
    /// Those that get an attempt of their own after the batch.
    singles: Vec<&'a Subject>,
    /// Those that wait for the patch of an earlier one.
    later: Vec<&'a Subject>,
}

impl Loop<'_> {
    /// Finds a patch for each of `subjects` that is waiting. Where two meet, the earlier one goes first.
    pub(super) fn attempt_in_batches(
        &mut self,
        mut subjects: Vec<&Subject>,
        mut verifier: Option<&mut Verifier>,
    ) -> Result<()> {
        while !subjects.is_empty() {
            let Round { batch, mut singles, later } = self.gather(&subjects, verifier.as_deref_mut())?;
            if batch.len() > 1 {
                self.try_batch(&batch, verifier.as_deref_mut())?;
            }
            singles.splice(..0, batch.iter().map(|it| it.subject));
            for subject in singles {
                self.attempt_alone(subject, verifier.as_deref_mut())?;
            }
            subjects = later;
        }
        Ok(())
    }

    fn is_waiting(&mut self, subject: &Subject) -> bool {
        matches!(self.journal.notes(&subject.finding).state, State::Waiting)
    }

    fn attempt_alone(&mut self, subject: &Subject, mut verifier: Option<&mut Verifier>) -> Result<()> {
        self.monitor.check()?;
        if self.is_waiting(subject) {
            let _span = tracing::info_span!("attempt", id = subject.finding.id).entered();
            verifier.iter_mut().for_each(|it| self.show_progress(it, 0));
            self.journal.notes(&subject.finding).state = self.attempt(subject, verifier)?;
            self.journal.save()?;
        }
        Ok(())
    }

    /// `ahead` findings of a batch have been judged, and are still waiting.
    fn show_progress(&self, verifier: &mut Verifier, ahead: usize) {
        let notes = self.subjects.iter().filter_map(|it| self.journal.notes.get(key(&it.finding)));
        let decided = notes.filter(|it| !matches!(it.state, State::Waiting)).count();
        verifier.set_turn("Fixing", decided + ahead, self.subjects.len());
    }

    fn gather<'s>(
        &mut self,
        subjects: &[&'s Subject],
        mut verifier: Option<&mut Verifier>,
    ) -> Result<Round<'s>> {
        let (mut round, mut taken) = (Round::default(), BTreeSet::new());
        let mut includes = BTreeMap::new();
        let is_possible =
            self.options.uses_templates && self.options.verification.is_none_or(|it| it.reviewer.is_none());
        for (index, &subject) in subjects.iter().enumerate() {
            self.monitor.check()?;
            if !self.is_waiting(subject) {
                continue;
            }
            let is_free = |it: &Subject| functions_of(&it.finding).all(|name| !taken.contains(name));
            let is_alone = round.batch.is_empty() && !has_company(subject, &subjects[index + 1..]);
            if is_free(subject) {
                let is_first_unverified = verifier.is_none() && round.batch.is_empty();
                if is_first_unverified && is_possible && !is_alone {
                    self.focus_on(&[subject]);
                }
                let proposal = match is_possible && !is_alone {
                    true => self.propose(subject, verifier.as_deref_mut())?,
                    false => None,
                };
                match proposal {
                    Some(own) if own.fits(&taken, &includes) => {
                        if is_first_unverified {
                            self.focus_on(&subjects[index..]);
                        }
                        taken.extend(own.functions.iter().map(|it| it.1.clone()));
                        includes.extend(own.includes.clone());
                        round.batch.push(own);
                    }
                    Some(_) => round.later.push(subject),
                    None if round.batch.is_empty() => {
                        self.attempt_alone(subject, verifier.as_deref_mut())?;
                        continue;
                    }
                    None => round.singles.push(subject),
                }
            } else {
                round.later.push(subject);
            }
            let places = subject.finding.site.iter().chain(&subject.finding.boundary);
            taken.extend(places.map(|it| it.function.clone()));
        }
        Ok(round)
    }

    /// The patch that `attempt` would try first. `None` where that has more to weigh, or the patch can share no batch.
    fn propose<'s>(
        &mut self,
        subject: &'s Subject,
        verifier: Option<&mut Verifier>,
    ) -> Result<Option<Proposal<'s>>> {
        let current = self.current.clone();
        let is_plain = |it: &&Finding| {
            let is_open = it.status == Status::Open
                && !it.is_only_mapped()
                && it.boundary.is_some()
                && !placement::is_layered(&current, it);
            (is_open || !subject.is_reproduced()) && placement::obstacle(it).or(subject.obstacle()).is_none()
        };
        let now = current.findings.iter().find(|it| it.is_later_state_of(&subject.finding)).filter(is_plain);
        let Some(finding) = now.filter(|_| self.journal.notes(&subject.finding).banned.is_empty()) else {
            return Ok(None);
        };
        let request = &self.options.request;
        let templates = request.templates(&current, finding, verifier.is_some());
        if let Some((verifier, site)) = verifier.zip(finding.site.as_ref())
            && !verifier.is_compiled_in(|| current.tree(), &site.file)?
        {
            return Ok(None);
        }
        let (mut templates, mut unfit) =
            (templates.into_iter().filter(|it| !matches!(it, Template::Stop(_))), Vec::new());
        while let Some(template) = templates.next() {
            let patch = match request.write(template, &current, finding) {
                Ok(patch) => patch,
                Err(reason) => {
                    unfit.extend(request.unfit(template, reason));
                    continue;
                }
            };
            let is_rival = |it: Patch| !it.is_only_mapped && it.files != patch.files;
            let has_rival = finding.isolation.is_some()
                && (subject.is_reproduced() || patch.is_only_mapped)
                && templates.any(|it| request.write(it, &current, finding).is_ok_and(is_rival));
            let Some((functions, includes)) = reach(&current, &patch) else { break };
            let finding = finding.clone();
            let proposal =
                Proposal { subject, finding, template, patch, functions, includes, unfit, has_rival };
            return Ok(Some(proposal).filter(|_| subject.is_reproduced() || !has_rival));
        }
        Ok(None)
    }

    /// Accepts those of the patches that pass.
    fn try_batch(&mut self, batch: &[Proposal], mut verifier: Option<&mut Verifier>) -> Result<()> {
        let _span = tracing::info_span!("batch", patches = batch.len()).entered();
        let (before, mut best) = (self.current.clone(), None);
        let (mut kept, mut attacked) = (Vec::new(), BTreeSet::new());
        let mut pending = vec![Vec::from_iter(batch)];
        while let Some(mut some) = pending.pop() {
            self.monitor.check()?;
            let after = self.trials.snapshot(&before, &merged(kept.iter().chain(&some).copied()));
            let tree = after.tree()?;
            let (has_attacks, has_others) = (
                some.iter().any(|it| it.subject.is_reproduced()),
                some.iter().any(|it| !it.subject.is_reproduced()),
            );
            let is_sound = !(has_others && placement::reopened(&before, &after).is_some())
                && match verifier.as_deref_mut() {
                    Some(verifier) if has_attacks => verifier.is_sound(&tree, false)?,
                    Some(verifier) => verifier.new_finding(&tree, None).is_none(),
                    None => true,
                };
            if !is_sound {
                tracing::info!(patches = some.len(), "a batch is not sound");
                let second = some.split_off(some.len() / 2);
                pending.extend([second, some.clone()].into_iter().filter(|_| !some.is_empty()));
                continue;
            }
            let mut passed = Vec::new();
            for &own in &some {
                let has_passed = match verifier.as_deref_mut().filter(|_| own.subject.is_reproduced()) {
                    // The gates run once more on the whole patch.
                    Some(_) if attacked.contains(key(&own.subject.finding)) => true,
                    Some(verifier) => {
                        self.show_progress(verifier, attacked.len());
                        attacked.insert(key(&own.subject.finding));
                        let verdict = verifier.judge(own.subject, &tree, false)?.verdict;
                        verdict == Verdict::Closed || (verdict.is_kept() && !own.has_rival)
                    }
                    None => placement::is_served(&before, &after, &own.finding, &own.patch),
                };
                passed.extend(has_passed.then_some(own));
            }
            if passed.len() == some.len() {
                kept.extend(passed);
                best = Some(after);
            } else if !passed.is_empty() {
                pending.push(passed);
            }
        }
        best.map_or(Ok(()), |after| self.accept_batch(&kept, after))
    }

    /// Each patch is a step of its own, so that it can be taken back.
    fn accept_batch(&mut self, kept: &[&Proposal], after: Arc<Snapshot>) -> Result<()> {
        let (first, mut changes) = (self.journal.steps.len(), BTreeMap::new());
        for own in kept {
            let texts = own.patch.files.iter().map(|it| (it.file.clone(), merge(&mut changes, it).after()));
            self.journal.steps.push(Step {
                owner: key(&own.subject.finding).clone(),
                writer: own.template.to_string(),
                title: own.patch.title.clone(),
                at: own.patch.strategy,
                texts: texts.collect(),
                functions: own.functions.iter().cloned().collect(),
            });
            own.unfit.iter().for_each(|it| self.note(own.subject, it.clone()));
            let step = self.journal.steps.len() - 1;
            self.journal.notes(&own.subject.finding).state = State::Patched(Some(step));
        }
        tracing::info!(first, count = kept.len(), "accepted patches");
        self.advance(first, after);
        self.journal.save()
    }
}

impl Proposal<'_> {
    fn fits(&self, taken: &BTreeSet<String>, includes: &BTreeMap<String, Vec<Edit>>) -> bool {
        self.functions.iter().all(|it| !taken.contains(&it.1))
            && self.includes.iter().all(|(file, own)| includes.get(file).is_none_or(|it| it == own))
    }
}

/// The names of the victim's functions that the finding's value passes through.
pub(super) fn functions_of(finding: &Finding) -> impl Iterator<Item = &String> {
    let steps = finding.path.iter().filter(|it| it.role != Role::Commit && it.place.is_some());
    finding.places().chain(&finding.boundary).map(|it| &it.function).chain(steps.map(|it| &it.function))
}

/// Whether one of `others` might share a batch with `subject`.
fn has_company(subject: &Subject, others: &[&Subject]) -> bool {
    let own = subject.finding.site.as_ref().map(|it| &it.function);
    others.iter().any(|it| functions_of(&it.finding).all(|name| Some(name) != own))
}

type Reach = (BTreeSet<(String, String)>, BTreeMap<String, Vec<Edit>>);

/// The functions that the patch edits, and the `#include` lines that it adds. `None` if it does anything else, such
/// as adding a file or a declaration, which the next patch has to see.
fn reach(snapshot: &Snapshot, patch: &Patch) -> Option<Reach> {
    let (mut functions, mut includes) = Reach::default();
    for change in &patch.files {
        let source = snapshot.project.as_ref()?.1.source(&change.file).filter(|_| change.before.is_some())?;
        for edit in &change.edits {
            let is_inside =
                |it: &crate::c::Definition| it.name_span.end < edit.span.start && edit.span.end < it.span.end;
            if let Some(function) = source.function_around(edit.span.start).filter(is_inside) {
                functions.insert((change.file.clone(), function.name.into_owned()));
            } else if edit.span.start == edit.span.end && repair::only_includes(&edit.text) {
                includes.entry(change.file.clone()).or_default().push(edit.clone());
            } else {
                return None;
            }
        }
    }
    Some((functions, includes))
}

fn merged<'a>(proposals: impl Iterator<Item = &'a Proposal<'a>>) -> Vec<FileChange> {
    let mut changes = BTreeMap::new();
    proposals.flat_map(|it| &it.patch.files).for_each(|it| _ = merge(&mut changes, it));
    changes.into_values().collect()
}

/// Adds `change` to that of its file, and returns the sum. Both were made for one text.
fn merge<'a>(changes: &'a mut BTreeMap<String, FileChange>, change: &FileChange) -> &'a FileChange {
    let empty = || FileChange { edits: Vec::new(), ..change.clone() };
    let sum = changes.entry(change.file.clone()).or_insert_with(empty);
    // Only `#include` lines can be there already.
    let new = Vec::from_iter(change.edits.iter().filter(|it| !sum.edits.contains(it)).cloned());
    for edit in new {
        let at = sum.edits.partition_point(|it| it.span.start <= edit.span.start);
        sum.edits.insert(at, edit);
    }
    sum
}
