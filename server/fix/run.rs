//! The loop of `fix`: each finding in turn, and with verification, all gates on the whole patch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::candidate::Trials;
use super::credit::Credits;
use super::journal::{Journal, State, Step, key};
use super::layer::LAYER;
use super::placement;
use super::templates::FixRequest;
use super::verify::Verified;
use crate::finding::{Crash, Effort, Evidence, FileChange, Finding, Gap, Status, Verdict};
use crate::llm::Llm;
use crate::policy::TRACKER;
use crate::repair::listing;
use crate::repair::llm::Author;
use crate::runner::{Monitor, digest};
use crate::verify::{Depth, Judgement, Subject, Tree, Verifier};
use crate::workspace::Snapshot;

pub struct FixOptions<'a> {
    pub request: FixRequest,
    pub uses_templates: bool,
    /// Boundary layers come first. That takes verification.
    pub uses_layers: bool,
    /// Asked where no template's patch passes.
    pub author: Option<Author<'a>>,
    /// `None` builds and runs nothing.
    pub verification: Option<Verification<'a>>,
}

#[derive(Clone, Copy)]
pub struct Verification<'a> {
    pub reviewer: Option<&'a Llm>,
    /// How often a template's patch is judged, and refined by its counter-examples.
    pub attempts: u32,
    /// How many runs are made at once. `None` goes by the cores and the workloads.
    pub jobs: Option<usize>,
    /// How long the patched project may be fuzzed again. Only `--all` sets it, and only such a run can be resumed.
    pub refuzzing: Option<Duration>,
}

impl FixOptions<'_> {
    pub(super) fn refuzzing(&self) -> Option<Duration> {
        self.verification?.refuzzing
    }
}

pub struct Fixed {
    pub verified: Verified,
    /// All patches, as one change to each file.
    pub changes: Vec<FileChange>,
    /// The crashes that fuzzing again has found.
    pub found: Vec<Crash>,
    /// `None` if it was not fuzzed again. False if the time ran out while new findings still appeared.
    pub is_settled: Option<bool>,
}

/// The state of one run. The steps that build and run code are also given a `Verifier`.
pub(super) struct Loop<'a> {
    pub options: &'a FixOptions<'a>,
    pub monitor: &'a Monitor,
    pub base: &'a Snapshot,
    /// The base, with the journal's patches and crashes.
    pub current: Arc<Snapshot>,
    pub trials: Trials,
    pub subjects: Vec<Subject>,
    pub journal: Journal,
    pub credits: Credits,
    pub efforts: BTreeMap<String, Effort>,
    pub is_model_down: bool,
    /// The build does not work with the header in its lists, as where Automake is missing.
    is_listing_broken: bool,
}

impl Snapshot {
    /// Changes nothing in the project.
    pub fn fix(&self, chosen: &[&Finding], options: &FixOptions, monitor: &Monitor) -> Result<Fixed> {
        if options.verification.is_none() {
            let subjects = chosen.iter().map(|it| Subject::unattacked(it)).collect();
            let mut work = Loop::new(self, subjects, Journal::default(), options, monitor);
            work.attempt_all(None, None)?;
            return work.finish(Vec::new());
        }
        let mut verifier = Verifier::for_patches(self.fuzzer(monitor)?, &self.root, self.tree()?, monitor)?;
        self.fix_with(&mut verifier, chosen, options, monitor)
    }

    /// `verifier` is one for patches to this snapshot.
    pub(super) fn fix_with(
        &self,
        verifier: &mut Verifier,
        chosen: &[&Finding],
        options: &FixOptions,
        monitor: &Monitor,
    ) -> Result<Fixed> {
        let is_by_name = options.refuzzing().is_none();
        verifier.set_jobs(options.verification.and_then(|it| it.jobs));
        let subjects = verifier.subjects(&worst_first(chosen), self.crashes(), is_by_name)?;
        let (tree, cache) = verifier.cache();
        let how = format!(
            "{:?}",
            (&options.request, options.uses_templates, options.uses_layers, options.author.is_some())
        );
        let stamp = digest([tree, &how].into_iter().chain(chosen.iter().map(|it| it.id.as_str())));
        let journal = if is_by_name { Journal::default() } else { Journal::open(cache, stamp, monitor) };
        let mut work = Loop::new(self, subjects, journal, options, monitor);
        let judgements = work.run_verified(chosen, verifier)?;
        let mut after = work.current.tree()?;
        after.overlay.extend(work.listings());
        let mut fixed = work.finish(judgements)?;
        verifier.end_turns();
        if !fixed.changes.is_empty() {
            let had_verdict = |it: &Finding| matches!(it.status, Status::Closed | Status::Narrowed);
            self.judge_bystanders(verifier, &after, had_verdict, &mut fixed.verified)?;
        }
        Ok(fixed)
    }

    /// Writes a verified patch, and what `verify` needs to judge it again.
    pub fn apply_verified(&self, fixed: &Fixed, monitor: &Monitor) -> Result<()> {
        Verifier::for_patches(self.fuzzer(monitor)?, &self.root, self.tree()?, monitor)?.remember(&[])?;
        fixed.found.iter().try_for_each(|crash| crate::fuzz::store(&self.root, crash))?;
        super::apply(&self.root, &fixed.changes)?;
        fixed.verified.keep(&self.root)
    }
}

/// Findings with one root cause stay together, at the place of their worst.
pub(super) fn worst_first<'a>(findings: &[&'a Finding]) -> Vec<&'a Finding> {
    let rank =
        |it: &Finding| (it.evidence, it.capabilities.is_empty(), it.capabilities.iter().min().copied());
    let mut sorted = findings.to_vec();
    sorted.sort_by_key(|it| rank(it));
    let leaders = sorted.clone();
    sorted.sort_by_key(|it| {
        leaders.iter().position(|leader| leader.id == it.id || leader.shares_cause_with(it))
    });
    sorted
}

impl<'a> Loop<'a> {
    fn new(
        base: &'a Snapshot,
        subjects: Vec<Subject>,
        journal: Journal,
        options: &'a FixOptions,
        monitor: &'a Monitor,
    ) -> Self {
        let mut trials = Trials::new(base);
        trials.add_crashes(&journal.found);
        let current = trials.snapshot(base, &journal.changes(base, journal.steps.len()));
        let (efforts, is_model_down) = (BTreeMap::new(), false);
        Self {
            options,
            monitor,
            base,
            current,
            trials,
            subjects,
            journal,
            credits: Credits::default(),
            efforts,
            is_model_down,
            is_listing_broken: false,
        }
    }

    /// Crashes go first, since their patches often guard static findings too. Returns the judgements of the whole patch.
    fn run_verified(
        &mut self,
        chosen: &[&Finding],
        verifier: &mut Verifier,
    ) -> Result<Vec<Option<Judgement>>> {
        // A run that is resumed has steps for findings that it adopted on the way.
        self.adopt_found(verifier);
        for step in 0..self.journal.steps.len() {
            if self.owner(step).is_none() && self.journal.steps[step].writer != LAYER {
                let before = self.after(step);
                self.adopt_uncovered(chosen, &before, verifier)?;
            }
        }
        loop {
            self.add_layers(verifier)?;
            self.attempt_all(Some(Evidence::Fuzzer), Some(verifier))?;
            // If no patch follows, this is the tree that the last gates judge.
            if verifier.has_slow_tests() && self.listings().is_empty() {
                verifier.start_tests_early(&self.current.tree()?)?;
            }
            if self.refuzz(verifier)? {
                continue;
            }
            self.guard_gaps(verifier)?;
            self.attempt_all(Some(Evidence::Static), Some(verifier))?;
            while self.adopt_uncovered(chosen, &self.current.clone(), verifier)? {
                self.attempt_all(Some(Evidence::Static), Some(verifier))?;
            }
            if let Some(judgements) = self.conclude(verifier)? {
                return Ok(judgements);
            }
        }
    }

    fn attempt_all(&mut self, only: Option<Evidence>, verifier: Option<&mut Verifier>) -> Result<()> {
        let subjects = self.subjects.clone();
        let wanted = subjects.iter().filter(|it| only.is_none_or(|only| it.finding.evidence == only));
        self.attempt_in_batches(wanted.collect(), verifier)
    }

    /// The subject that a step's patch was written for.
    pub fn owner(&self, step: usize) -> Option<&Subject> {
        self.subjects.iter().find(|it| *key(&it.finding) == self.journal.steps[step].owner)
    }

    /// Makes a subject of each static finding that a chosen one had absorbed, and that its patch has left open.
    /// Returns whether there is any.
    fn adopt_uncovered(
        &mut self,
        chosen: &[&Finding],
        snapshot: &Snapshot,
        verifier: &mut Verifier,
    ) -> Result<bool> {
        let known = self.subjects.len();
        for finding in snapshot.findings.iter().filter(|_| self.options.refuzzing().is_some()) {
            if (finding.evidence, finding.status) == (Evidence::Static, Status::Open)
                // A guard that accepts one value only is there, and a second check would add nothing. A layer's is no such guard.
                && (finding.gap != Some(Gap::Refetched) || finding.isolation.as_deref() == Some(TRACKER))
                && finding.needs_guard()
                && chosen.iter().any(|it| it.confirms.contains(&finding.id))
                && !self.subjects.iter().any(|it| it.finding.id == finding.id)
            {
                self.subjects.push(verifier.subject(finding, &[], false)?);
            }
        }
        Ok(self.subjects.len() > known)
    }

    /// The base with the journal's first `steps` patches.
    pub fn after(&mut self, steps: usize) -> Arc<Snapshot> {
        self.trials.snapshot(self.base, &self.journal.changes(self.base, steps))
    }

    /// What the build's lists of files need for the journal's patches. It comes last, since it takes a whole new build.
    pub fn listings(&self) -> Vec<FileChange> {
        let changes = self.journal.changes(self.base, self.journal.steps.len());
        if self.is_listing_broken { Vec::new() } else { listing::additions(&self.base.root, &changes) }
    }

    /// Runs all gates on the whole patch. `None` if a part of it had to be taken back.
    fn conclude(&mut self, verifier: &mut Verifier) -> Result<Option<Vec<Option<Judgement>>>> {
        let (mut tree, listings) = (self.current.tree()?, self.listings());
        tree.overlay.extend(listings.iter().cloned());
        let is_sound = self.journal.steps.is_empty() || verifier.is_sound(&tree, false)?;
        if is_sound {
            if !self.journal.steps.is_empty() {
                verifier.start_tests_early(&tree)?;
            }
            if self.search_crossings(&tree, verifier)? {
                return Ok(None);
            }
        }
        if !self.journal.steps.is_empty() && !verifier.is_sound(&tree, true)? {
            // Unless it is the tests that have failed, they are left to the next round.
            if let Some(list) = listings.first()
                && verifier.is_sound(&self.current.tree()?, is_sound)?
            {
                self.monitor.warn(format!("the build fails once `{}` lists the new header, so add it there yourself before a release", list.file));
                self.is_listing_broken = true;
                return Ok(None);
            }
            let (mut sound, mut broken) = (0, self.journal.steps.len());
            // A layer whose tests were put off is the likeliest cause.
            let is_untested =
                |it: &Step| it.writer == LAYER && !self.journal.tests_layers && verifier.has_slow_tests();
            let layers = (0..broken).filter(|&it| is_untested(&self.journal.steps[it]));
            let mut suspects = Vec::from_iter(layers).into_iter();
            while broken - sound > 1 {
                let middle = suspects.next().map_or(sound.midpoint(broken), |it| it + 1);
                if (sound + 1..broken).contains(&middle) {
                    let is_sound = verifier.is_sound(&self.after(middle).tree()?, true)?;
                    *if is_sound { &mut sound } else { &mut broken } = middle;
                }
            }
            if self.journal.steps[sound].writer == LAYER && !self.journal.tests_layers {
                return self.redo_layer(sound).map(|()| None);
            }
            let (owner, tree) = (self.owner(sound).cloned(), self.after(broken).tree()?);
            let judgement = owner.map(|it| verifier.judge(&it, &tree, Depth::Final)).transpose()?;
            self.take_back(sound, judgement)?;
            return Ok(None);
        }
        let mut judgements = Vec::new();
        for (index, subject) in self.subjects.clone().into_iter().enumerate() {
            verifier.set_turn("Verifying the whole patch", index, self.subjects.len());
            let state = self.journal.notes(&subject.finding).state.clone();
            let judgement = self
                .is_judged(&subject)
                .then(|| verifier.judge(&subject, &tree, Depth::Final))
                .transpose()?;
            let is_kept = judgement.as_ref().is_some_and(|it| it.verdict.is_kept());
            let is_guarded = is_kept && placement::is_guarded(&self.current, &subject.finding);
            match state {
                State::Patched(Some(step))
                    if !is_kept && self.journal.steps[step].owner == *key(&subject.finding) =>
                {
                    self.take_back(step, judgement)?;
                    return Ok(None);
                }
                _ => judgements.push(judgement.filter(|_| is_guarded || matches!(state, State::Patched(_)))),
            }
        }
        Ok(Some(judgements))
    }

    /// Whether the last gates run for the subject. Another finding's patch may have closed one that got none.
    fn is_judged(&mut self, subject: &Subject) -> bool {
        matches!(self.journal.notes(&subject.finding).state, State::Patched(_))
            || (subject.is_reproduced() && !self.journal.steps.is_empty())
    }

    /// Makes the attacks that were left out while patches were chosen. A finding for which they would have changed the
    /// choice starts again, now with them. Returns whether there is any.
    fn search_crossings(&mut self, tree: &Tree, verifier: &mut Verifier) -> Result<bool> {
        const STAGE: &str = "Attacking the whole patch";
        let subjects = self.subjects.clone();
        let attacked = subjects.iter().filter(|it| it.is_reproduced() && self.is_judged(it));
        let attacked = Vec::from_iter(attacked.map(|it| (it, Depth::Searched)));
        verifier.attack_all(STAGE, &attacked, tree)?;
        let (mut has_doubts, mut own_steps) = (false, Vec::new());
        for (index, &(subject, depth)) in attacked.iter().enumerate() {
            verifier.set_turn(STAGE, index, attacked.len());
            let verdict = verifier.judge(subject, tree, depth)?.verdict;
            let State::Patched(step) = self.journal.notes(&subject.finding).state else { continue };
            let own = step.filter(|&it| self.journal.steps[it].owner == *key(&subject.finding));
            // With an isolation, a later template may close what this one narrows.
            let had_to_close =
                own.is_some() && tree.now(&subject.finding).is_some_and(|it| it.isolation.is_some());
            let passes = |it: Verdict| if had_to_close { it == Verdict::Closed } else { it.is_kept() };
            if self.depth(subject) == Depth::Searched || passes(verdict) {
                continue;
            }
            let quick = verifier.judge(subject, tree, Depth::Quick)?.verdict;
            if passes(quick) || (quick.is_kept() && !verdict.is_kept()) {
                tracing::info!(id = subject.finding.id, "the search has overturned a quick verdict");
                let notes = self.journal.notes(&subject.finding);
                (notes.state, notes.needs_search, has_doubts) = (State::Waiting, true, true);
                own_steps.extend(own);
            }
        }
        if let Some(&first) = own_steps.iter().min() {
            self.undo(first);
        }
        self.journal.save().map(|()| has_doubts)
    }

    /// Undoes a layer whose tests were put off, so that it is fitted to them. What was found without it stays.
    fn redo_layer(&mut self, step: usize) -> Result<()> {
        let undone = self.journal.steps[step..].iter().filter(|it| it.writer == LAYER);
        for owner in Vec::from_iter(undone.map(|it| it.owner.clone())) {
            self.journal.notes.remove(&owner);
        }
        self.undo(step);
        (self.journal.tests_layers, self.journal.is_settled) = (true, false);
        self.journal.save()
    }

    /// Undoes a step and those after it, and sees to it that its patch is not chosen again.
    fn take_back(&mut self, step: usize, judgement: Option<Judgement>) -> Result<()> {
        let undone = self.undo(step);
        let notes = self.journal.notes.entry(undone.owner).or_default();
        notes.tried.extend(judgement.map(|it| it.as_tried(&undone.title)));
        notes.banned.insert(undone.writer);
        self.journal.save()
    }

    /// Removes a step and those after it from the journal, and returns the first.
    fn undo(&mut self, step: usize) -> Step {
        let undone = self.journal.steps.drain(step..).next().expect("the step is there");
        tracing::info!(step, "took a patch back");
        for notes in self.journal.notes.values_mut() {
            if matches!(notes.state, State::Patched(Some(own)) if own >= step) {
                notes.state = State::Waiting;
            }
        }
        self.credits.forget_from(step);
        self.current = self.after(step);
        undone
    }
}
