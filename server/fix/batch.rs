//! Tries the patches of many findings at once, so that they share one analysis and one build.
//!
//! In each round, the findings that seem guarded are judged first. Each of the others gets its next template's patch,
//! unless it would `overlap` with an earlier one's. A batch that does not build, upsets honest work or opens a finding is
//! halved. A patch that the source shows to fall short gives way to the next template's in the next round. One that
//! an attack gets past is refined in an `attempt` of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::attempt::{Need, Target, UNGUARDED};
use super::journal::{State, Step, key};
use super::overlap::{Footprint, Way, merge};
use super::placement;
use super::run::Loop;
use super::templates::Template;
use crate::finding::{FileChange, Finding, Patch, Tried, Verdict};
use crate::verify::{Subject, Verifier};
use crate::workspace::Snapshot;

/// One finding's patch, made for the snapshot that the batch starts from.
struct Proposal<'a> {
    subject: &'a Subject,
    finding: Finding,
    template: Template,
    patch: Patch,
    footprint: Footprint,
    /// Why the templates before it do not fit.
    unfit: Vec<Tried>,
    /// It is of no use unless it closes the finding, as there is a weaker guard already, or a later template might.
    must_close: bool,
}

/// What `propose` comes to.
enum Offer<'a> {
    Patch(Box<Proposal<'a>>),
    /// Its `attempt` changes nothing, so it need not wait for the batch.
    Nothing,
    /// It takes an `attempt` of its own.
    Alone,
}

/// The waiting findings, sorted by what happens to them next.
#[derive(Default)]
struct Round<'a> {
    batch: Vec<Proposal<'a>>,
    /// Those that get an attempt of their own after the batch.
    singles: Vec<&'a Subject>,
}

impl Loop<'_> {
    /// Finds a patch for each of `subjects` that is waiting. Where two meet, the earlier one goes first.
    pub(super) fn attempt_in_batches(
        &mut self,
        mut subjects: Vec<&Subject>,
        mut verifier: Option<&mut Verifier>,
    ) -> Result<()> {
        while !subjects.is_empty() {
            if let Some(verifier) = verifier.as_deref_mut() {
                self.settle_guarded(&subjects, verifier)?;
            }
            let Round { batch, singles } = self.gather(&subjects, verifier.as_deref_mut())?;
            let failed = match &batch[..] {
                [] | [_] => Vec::from_iter(batch.iter().map(|it| it.subject)),
                _ => self.try_batch(&batch, verifier.as_deref_mut())?,
            };
            for subject in failed.into_iter().chain(singles) {
                self.attempt_alone(subject, verifier.as_deref_mut())?;
            }
            subjects.retain(|it| self.is_waiting(it));
        }
        self.journal.notes.values_mut().for_each(|it| it.lost.clear());
        Ok(())
    }

    pub(super) fn is_waiting(&mut self, subject: &Subject) -> bool {
        matches!(self.journal.notes(&subject.finding).state, State::Waiting)
    }

    /// Decides on the findings that need no patch, while the build that shows it is there.
    fn settle_guarded(&mut self, subjects: &[&Subject], verifier: &mut Verifier) -> Result<()> {
        let guarded = self.seemingly_guarded(subjects, &self.current.clone());
        if guarded.len() < 2 {
            return Ok(());
        }
        verifier.attack_all("Attacking what seems guarded", &guarded, &self.current.tree()?)?;
        for (subject, _) in guarded {
            self.show_progress(verifier, 0);
            if let Need::Nothing(state @ State::Patched(_)) = self.need(subject, Some(verifier))? {
                self.journal.notes(&subject.finding).state = state;
            }
        }
        self.journal.save()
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

    /// The way of the subject's value, as the project now stands.
    fn way_of(&self, subject: &Subject) -> Way {
        let now = self.current.findings.iter().find(|it| it.is_later_state_of(&subject.finding));
        Way::of(now.unwrap_or(&subject.finding))
    }

    fn gather<'s>(
        &mut self,
        subjects: &[&'s Subject],
        mut verifier: Option<&mut Verifier>,
    ) -> Result<Round<'s>> {
        let (mut round, mut ways, mut merged) = (Round::default(), Vec::<Way>::new(), Footprint::default());
        let is_possible =
            self.options.uses_templates && self.options.verification.is_none_or(|it| it.reviewer.is_none());
        for (index, &subject) in subjects.iter().enumerate() {
            self.monitor.check()?;
            if !self.is_waiting(subject) {
                continue;
            }
            let (way, is_first) = (self.way_of(subject), round.batch.is_empty());
            let has_company = || subjects[index + 1..].iter().any(|it| !way.meets(&self.way_of(it)));
            if !ways.iter().any(|it| it.meets(&way)) {
                let is_batched = is_possible && (!is_first || has_company());
                let sets_focus = is_batched && is_first && verifier.is_none();
                if sets_focus {
                    self.focus_on(&[subject]);
                }
                let offer =
                    if is_batched { self.propose(subject, verifier.as_deref_mut())? } else { Offer::Alone };
                match offer {
                    Offer::Patch(own) if merged.take_in(&own.footprint) => {
                        if sets_focus {
                            self.focus_on(&subjects[index..]);
                        }
                        round.batch.push(*own);
                    }
                    Offer::Patch(_) => {}
                    // Without verification, an attempt moves the focus.
                    Offer::Nothing if verifier.is_none() && !is_first => round.singles.push(subject),
                    Offer::Alone if !is_first => round.singles.push(subject),
                    Offer::Nothing | Offer::Alone => {
                        self.attempt_alone(subject, verifier.as_deref_mut())?;
                        continue;
                    }
                }
            }
            ways.push(way);
        }
        Ok(round)
    }

    /// The patch that `attempt` would try first.
    fn propose<'s>(&mut self, subject: &'s Subject, verifier: Option<&mut Verifier>) -> Result<Offer<'s>> {
        let is_verified = verifier.is_some();
        let Need::Patch(target) = self.need(subject, verifier)? else { return Ok(Offer::Nothing) };
        let mut choices = self.choices(&target, is_verified);
        let Some((template, patch)) = self.next_choice(subject, &target, &mut choices) else {
            return Ok(if self.options.author.is_some() { Offer::Alone } else { Offer::Nothing });
        };
        let Some(footprint) = Footprint::of(&self.current, &patch) else { return Ok(Offer::Alone) };
        let unfit = std::mem::take(&mut choices.unfit);
        choices.needs_ownership = true;
        let has_rival = target.finding.isolation.is_some()
            && (subject.is_reproduced() || patch.is_only_mapped)
            && self.next_choice(subject, &target, &mut choices).is_some();
        let Target { finding, is_narrowed } = *target;
        let is_plain = subject.is_reproduced()
            || !(has_rival || placement::attackers_file(&self.current, &finding, &patch).is_some());
        let must_close = has_rival || is_narrowed;
        let own = Proposal { subject, finding, template, patch, footprint, unfit, must_close };
        Ok(if is_plain { Offer::Patch(own.into()) } else { Offer::Alone })
    }

    /// Accepts those of the patches that pass. Returns the subjects that have to go on alone.
    fn try_batch<'s>(
        &mut self,
        batch: &[Proposal<'s>],
        mut verifier: Option<&mut Verifier>,
    ) -> Result<Vec<&'s Subject>> {
        let _span = tracing::info_span!("batch", patches = batch.len()).entered();
        let (before, mut best) = (self.current.clone(), None);
        let (mut kept, mut attacked, mut failed) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let mut pending = vec![Vec::from_iter(batch)];
        while let Some(mut some) = pending.pop() {
            self.monitor.check()?;
            let after = self
                .trials
                .snapshot(&before, &merged(kept.iter().chain(&some).map(|it: &&Proposal| &it.patch)));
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
                match some.is_empty() {
                    true => failed.extend(second.iter().map(|it| key(&it.subject.finding))),
                    false => pending.extend([second, some]),
                }
                continue;
            }
            if let Some(verifier) = verifier.as_deref_mut() {
                // What has passed once needs no second attack before the gates run on the whole patch.
                let new = some.iter().map(|it| it.subject).filter(|it| !attacked.contains(key(&it.finding)));
                verifier.attack_all(
                    "Attacking a batch",
                    &Vec::from_iter(new.map(|it| (it, self.depth(it)))),
                    &tree,
                )?;
            }
            let (mut passed, mut unserved) = (Vec::new(), Vec::new());
            for &own in &some {
                let name = key(&own.subject.finding);
                match verifier.as_deref_mut().filter(|_| own.subject.is_reproduced()) {
                    Some(_) if attacked.contains(name) => passed.push(own),
                    Some(verifier) => {
                        self.show_progress(verifier, attacked.len());
                        attacked.insert(name);
                        match verifier.judge(own.subject, &tree, self.depth(own.subject))?.verdict {
                            it if it == Verdict::Closed || (it.is_kept() && !own.must_close) => {
                                passed.push(own)
                            }
                            _ => _ = failed.insert(name),
                        }
                    }
                    None if placement::is_served(&after, &own.finding) => passed.push(own),
                    None => unserved.push(own),
                }
            }
            for own in unserved {
                // Another patch in its function may be to blame, so it is then written again on top of that one.
                if !kept.iter().chain(&passed).any(|it| it.footprint.shares_function_with(&own.footprint)) {
                    self.lose(own);
                }
            }
            if passed.len() == some.len() {
                kept.extend(passed);
                best = Some(after);
            } else if !passed.is_empty() {
                pending.push(passed);
            }
        }
        let is_stuck = best.is_none() && !batch.iter().any(|it| self.has_lost(it));
        best.map_or(Ok(()), |after| self.accept_batch(&kept, after))?;
        let subjects = batch.iter().map(|it| it.subject);
        Ok(subjects.filter(|it| is_stuck || failed.contains(key(&it.finding))).collect())
    }

    /// Records that the source shows no guard with this patch, so that the next template is tried.
    fn lose(&mut self, own: &Proposal) {
        let refused = Tried::refused(own.patch.title.clone(), UNGUARDED.into());
        own.unfit.iter().cloned().chain([refused]).for_each(|it| self.note(own.subject, it));
        self.journal.notes(&own.subject.finding).lost.insert(own.template.to_string());
    }

    fn has_lost(&mut self, own: &Proposal) -> bool {
        self.journal.notes(&own.subject.finding).lost.contains(&own.template.to_string())
    }

    /// Each patch is a step of its own, so that it can be taken back.
    fn accept_batch(&mut self, kept: &[&Proposal], after: Arc<Snapshot>) -> Result<()> {
        let (first, mut changes) = (self.journal.steps.len(), BTreeMap::new());
        for own in kept {
            let name = key(&own.subject.finding).clone();
            self.journal.steps.push(Step::of(
                name,
                own.template.to_string(),
                (&own.patch, &own.footprint),
                &mut changes,
            ));
            own.unfit.iter().for_each(|it| self.note(own.subject, it.clone()));
            let step = self.journal.steps.len() - 1;
            self.journal.notes(&own.subject.finding).state = State::Patched(Some(step));
        }
        tracing::info!(first, count = kept.len(), "accepted patches");
        self.advance(first, after);
        self.journal.save()
    }
}

impl Step {
    /// The step of a patch that is merged into `changes`, which hold the earlier patches of its batch.
    pub(super) fn of(
        owner: String,
        writer: String,
        (patch, footprint): (&Patch, &Footprint),
        changes: &mut BTreeMap<String, FileChange>,
    ) -> Self {
        let texts = patch.files.iter().map(|it| (it.file.clone(), merge(changes, it).after())).collect();
        let functions = footprint.functions().cloned().collect();
        Self { owner, writer, title: patch.title.clone(), at: patch.strategy, texts, functions }
    }
}

pub(super) fn merged<'a>(patches: impl Iterator<Item = &'a Patch>) -> Vec<FileChange> {
    let mut changes = BTreeMap::new();
    patches.flat_map(|it| &it.files).for_each(|it| _ = merge(&mut changes, it));
    changes.into_values().collect()
}
