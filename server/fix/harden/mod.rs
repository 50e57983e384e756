//! Fixes findings and proves each fix. One patch is laid on the last, so that none collides with another
//! and none repeats a check.
//!
//! `attempt` finds the `candidate` for one finding: by one of the templates' `ways`, which `mend` improves, or
//! from the model (`ask`, `review`). `refuzz` looks for the findings that the first ones hid. `journal` holds all
//! progress, so that a run can be resumed.

mod ask;
mod attempt;
mod candidate;
mod journal;
mod mend;
mod refuzz;
mod review;
mod ways;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use self::journal::{Journal, State};
use super::FixRequest;
use super::verify::{Verified, judged};
use crate::finding::{Crash, Effort, Evidence, FileChange, Finding, Gap, Outcome, Status, Tried, Verdict};
use crate::llm::Llm;
use crate::repair::llm::Author;
use crate::runner::Monitor;
use crate::verify::record::Record;
use crate::verify::{Bench, Judgement, Subject, Tree};
use crate::workspace::Snapshot;

pub struct Hardening<'a> {
    pub request: FixRequest,
    pub uses_templates: bool,
    /// Asked where no template's patch passes.
    pub author: Option<Author<'a>>,
    pub reviewer: Option<&'a Llm>,
    /// How often a template's patch is mended by its counter-examples.
    pub attempts: u32,
    /// With a time for fuzzing the result again, the whole project is meant, and a run can be resumed.
    pub refuzzing: Option<Duration>,
}

pub struct Hardened {
    pub verified: Verified,
    pub changes: Vec<FileChange>,
    /// The crashes that fuzzing again has found.
    pub found: Vec<Crash>,
    /// `None` if it was not fuzzed again. False if the time ran out while new findings still appeared.
    pub is_settled: Option<bool>,
}

struct Loop<'a> {
    options: &'a Hardening<'a>,
    monitor: &'a Monitor,
    bench: Bench,
    base: &'a Snapshot,
    /// The base, with the journal's patches and crashes.
    current: Arc<Snapshot>,
    subjects: Vec<Subject>,
    journal: Journal,
    efforts: BTreeMap<String, Effort>,
    is_model_down: bool,
}

impl Snapshot {
    /// Changes nothing in the project.
    pub fn harden(&self, chosen: &[&Finding], options: &Hardening, monitor: &Monitor) -> Result<Hardened> {
        let mut bench = Bench::for_patches(self.lab(monitor)?, &self.root, self.tree()?, monitor)?;
        let is_by_name = options.refuzzing.is_none();
        let subjects =
            worst_first(chosen).into_iter().map(|it| bench.subject(it, self.crashes(), is_by_name));
        let subjects = subjects.collect::<Result<Vec<_>>>()?;
        let journal = Journal::open(&bench, chosen, options, monitor);
        let current = self.with(&journal.changes(self, journal.steps.len()), &journal.found);
        let (efforts, is_model_down) = (BTreeMap::new(), false);
        let mut work =
            Loop { options, monitor, bench, base: self, current, subjects, journal, efforts, is_model_down };
        work.adopt_found();
        for step in 0..work.journal.steps.len() {
            if !work.subjects.iter().any(|it| *key(&it.finding) == work.journal.steps[step].owner) {
                work.adopt_uncovered(chosen, &work.after(step))?;
            }
        }
        let judgements = loop {
            work.attempt_all(Evidence::Fuzzer)?;
            if work.refuzz()? {
                continue;
            }
            work.attempt_all(Evidence::Static)?;
            while work.adopt_uncovered(chosen, &work.current.clone())? {
                work.attempt_all(Evidence::Static)?;
            }
            if let Some(judgements) = work.conclude()? {
                break judgements;
            }
        };
        work.finish(judgements)
    }

    /// Writes a hardening's patch, and what `verify` needs to judge it again.
    pub fn apply_hardened(&self, hardened: &Hardened, monitor: &Monitor) -> Result<()> {
        Bench::for_patches(self.lab(monitor)?, &self.root, self.tree()?, monitor)?.remember(&[])?;
        hardened.found.iter().try_for_each(|crash| crate::fuzz::store(&self.root, crash))?;
        super::apply(&self.root, &hardened.changes)?;
        hardened.verified.keep(&self.root)
    }
}

/// Findings with one root cause stay together, at the place of their worst.
fn worst_first<'a>(findings: &[&'a Finding]) -> Vec<&'a Finding> {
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

/// Names a finding in the journal.
fn key(finding: &Finding) -> &String {
    finding.origins.iter().min().unwrap_or(&finding.id)
}

impl Loop<'_> {
    fn attempt_all(&mut self, evidence: Evidence) -> Result<()> {
        for subject in self.subjects.clone().iter().filter(|it| it.finding.evidence == evidence) {
            self.monitor.check()?;
            if matches!(self.journal.notes(&subject.finding).state, State::Waiting) {
                self.journal.notes(&subject.finding).state = self.attempt(subject)?;
                self.journal.save()?;
            }
        }
        Ok(())
    }

    /// Makes a subject of each static finding that a chosen one had absorbed, and that its patch has left open.
    /// Returns whether there is any.
    fn adopt_uncovered(&mut self, chosen: &[&Finding], snapshot: &Snapshot) -> Result<bool> {
        let known = self.subjects.len();
        for finding in snapshot.findings.iter().filter(|_| self.options.refuzzing.is_some()) {
            if (finding.evidence, finding.status) == (Evidence::Static, Status::Open)
                // A guard that accepts one value only is there, and a second check would add nothing.
                && finding.gap != Some(Gap::Refetched)
                && chosen.iter().any(|it| it.confirms.contains(&finding.id))
                && !self.subjects.iter().any(|it| it.finding.id == finding.id)
            {
                self.subjects.push(self.bench.subject(finding, &[], false)?);
            }
        }
        Ok(self.subjects.len() > known)
    }

    fn after(&self, steps: usize) -> Arc<Snapshot> {
        self.base.with(&self.journal.changes(self.base, steps), &self.journal.found)
    }

    /// Runs all gates on the whole patch. `None` if a part of it had to be taken back.
    fn conclude(&mut self) -> Result<Option<Vec<Option<Judgement>>>> {
        let tree = self.current.tree()?;
        if !self.journal.steps.is_empty() && !self.bench.is_sound(&tree)? {
            let (mut sound, mut broken) = (0, self.journal.steps.len());
            while broken - sound > 1 {
                let middle = sound.midpoint(broken);
                *if self.bench.is_sound(&self.after(middle).tree()?)? { &mut sound } else { &mut broken } =
                    middle;
            }
            let owner =
                self.subjects.iter().find(|it| *key(&it.finding) == self.journal.steps[sound].owner).cloned();
            let judge = |it| self.after(broken).tree().and_then(|tree| self.bench.judge(&it, &tree, true));
            let judgement = owner.map(judge).transpose()?;
            self.take_back(sound, judgement)?;
            return Ok(None);
        }
        let mut judgements = Vec::new();
        for subject in self.subjects.clone() {
            let state = self.journal.notes(&subject.finding).state.clone();
            // Another finding's patch may have closed one that got none.
            let is_wanted = matches!(state, State::Patched(_))
                || (subject.is_reproduced() && !self.journal.steps.is_empty());
            let judgement = is_wanted.then(|| self.bench.judge(&subject, &tree, true)).transpose()?;
            let is_kept = judgement.as_ref().is_some_and(|it| it.verdict.is_kept());
            match state {
                State::Patched(Some(step))
                    if !is_kept && self.journal.steps[step].owner == *key(&subject.finding) =>
                {
                    self.take_back(step, judgement)?;
                    return Ok(None);
                }
                _ => judgements.push(judgement.filter(|_| is_kept || matches!(state, State::Patched(_)))),
            }
        }
        Ok(Some(judgements))
    }

    /// Undoes a step and those after it, and sees to it that its patch is not chosen again.
    fn take_back(&mut self, step: usize, judgement: Option<Judgement>) -> Result<()> {
        let undone = self.journal.steps.drain(step..).next().expect("the step is there");
        for notes in self.journal.notes.values_mut() {
            if matches!(notes.state, State::Patched(Some(own)) if own >= step) {
                notes.state = State::Waiting;
            }
        }
        let notes = self.journal.notes.entry(undone.owner).or_default();
        notes.tried.extend(judgement.map(|it| tried(&undone.title, &it)));
        notes.banned.insert(undone.way);
        self.current = self.after(step);
        self.journal.save()
    }

    fn finish(mut self, judgements: Vec<Option<Judgement>>) -> Result<Hardened> {
        let (tree, mut verified) = (self.current.tree()?, Verified::default());
        for (subject, judgement) in self.subjects.clone().iter().zip(judgements) {
            let (finding, notes) = (&subject.finding, self.journal.notes(&subject.finding).clone());
            let step = match notes.state {
                State::Patched(step) => step.map(|it| &self.journal.steps[it]),
                _ => None,
            };
            let mut outcome = match (judgement, &notes.state) {
                (Some(judgement), _) => {
                    let states = Vec::from_iter([finding].into_iter().chain(tree.now(finding)));
                    let functions = step.map_or(&[][..], |it| &it.functions);
                    let verdict = (judgement.verdict, judgement.risk.clone());
                    verified.records.push(Record::new(
                        &tree.program,
                        &states,
                        functions,
                        self.current.crashes(),
                        verdict,
                    ));
                    judged(finding, judgement)
                }
                (None, state) => left(finding, state, &notes.tried),
            };
            if let Some(step) = step {
                let owner = self.subjects.iter().map(|it| &it.finding).find(|it| *key(it) == step.owner);
                outcome.shares_patch_with =
                    owner.filter(|it| key(it) != key(finding)).map(|it| it.id.clone());
                (outcome.title, outcome.at) = (Some(step.title.clone()), Some(step.at));
                outcome.files = step.texts.keys().cloned().collect();
            }
            outcome.was_hidden = self.journal.found.iter().any(|it| it.origin == *key(finding));
            outcome.model = self.efforts.remove(key(finding));
            verified.outcomes.push(Outcome { tried: notes.tried, ..outcome });
        }
        let changes = self.journal.changes(self.base, self.journal.steps.len());
        let is_settled = self.options.refuzzing.filter(|it| !it.is_zero()).map(|_| self.journal.is_settled);
        Ok(Hardened { verified, changes, found: self.journal.close()?, is_settled })
    }

    /// The functions of `tree` whose text is not the current one's.
    fn changed_functions(&self, tree: &Tree, files: &BTreeSet<String>) -> Vec<(String, String)> {
        let sources = files
            .iter()
            .filter_map(|file| Some((tree.program.source(file)?, self.current.text(file.as_ref())?)));
        let changed = sources.flat_map(|(source, old)| {
            let functions = source
                .functions()
                .filter(move |it| memchr::memmem::find(&old, &source.text()[it.span.range()]).is_none());
            functions.map(|it| (source.name.to_string(), it.name.into_owned()))
        });
        changed.collect()
    }
}

fn tried(title: &str, judgement: &Judgement) -> Tried {
    let failure = judgement.failure().map(|gate| gate.detail.clone()).unwrap_or_default();
    let cause = judgement.survivors.first().and_then(|it| it.provoked.as_ref()?.plan.cause());
    Tried {
        title: title.into(),
        verdict: Some(judgement.verdict),
        failure,
        survivor: cause.map(|it| it.value),
        gates: judgement.gates.clone(),
    }
}

/// The outcome of a finding that keeps no patch: that of its best attempt.
fn left(finding: &Finding, state: &State, tried: &[Tried]) -> Outcome {
    let best = tried
        .iter()
        .rev()
        .filter(|it| it.verdict.is_some())
        .min_by_key(|it| it.verdict != Some(Verdict::Partial));
    let reasons: Vec<_> = tried.iter().map(|it| format!("{}: {}", it.title, it.failure)).collect();
    let reason = match (best, state) {
        (Some(best), _) => best.failure.clone(),
        (None, State::Left(Some(reason))) => reason.clone(),
        (None, _) if tried.windows(2).all(|it| it[0].failure == it[1].failure) => {
            tried.first().map(|it| it.failure.clone()).unwrap_or_default()
        }
        (None, _) => reasons.join(" "),
    };
    let (verdict, gates) = best.map_or((None, Vec::new()), |it| (it.verdict, it.gates.clone()));
    Outcome { verdict, gates, reason: Some(reason), ..Outcome::of(finding) }
}
