//! Finds a patch for one finding: the templates first, each mended by its counter-examples, and then the model.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::journal::{State, Step};
use super::{Loop, key, review, tried};
use crate::analysis;
use crate::finding::plan::Value;
use crate::finding::{
    Access, Capability, Carrier, Class, Crash, Effort, Evidence, Finding, GateName, Objection, Patch, Status,
    Strategy, Technique, Tried, Verdict,
};
use crate::repair::{self, assisted::Setback};
use crate::verify::{Judgement, Subject};
use crate::workspace::fix::{self, is_guarded};
use crate::workspace::{Consultation, Snapshot};

const MODEL: &str = "model";

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Strict(Technique),
    At(Strategy),
    /// For a length with no bound, the memory that it spans is checked.
    Extent,
}

/// The current tree with one more patch, which may have grown by further guards.
struct Candidate {
    title: String,
    at: Strategy,
    files: BTreeSet<String>,
    /// The titles of its guards, each with its function.
    guards: BTreeSet<(String, Option<String>)>,
    snapshot: Arc<Snapshot>,
}

impl Way {
    fn name(self) -> String {
        match self {
            Self::Strict(technique) => technique.to_string(),
            Self::At(strategy) => strategy.to_string(),
            Self::Extent => "extent".into(),
        }
    }
}

impl Candidate {
    fn new(on: &Snapshot, patch: Patch) -> Self {
        let files = patch.files.iter().map(|it| it.file.clone()).collect();
        Self {
            snapshot: on.with(&patch.files, &[]),
            title: patch.title,
            at: patch.strategy,
            files,
            guards: BTreeSet::new(),
        }
    }

    fn add(&mut self, patch: Patch) {
        let more = Self::new(&self.snapshot, patch);
        self.files.extend(more.files);
        self.snapshot = more.snapshot;
    }
}

impl Loop<'_> {
    pub(super) fn attempt(&mut self, subject: &Subject) -> Result<State> {
        let tree = self.current.tree()?;
        let now = tree.now(&subject.finding);
        let is_open = now.is_some_and(|it| it.status == Status::Open);
        let earlier = self.step_near(&subject.finding);
        let is_served = match subject.is_reproduced() {
            true => {
                (!is_open || earlier.is_some()) && self.bench.judge(subject, &tree, false)?.verdict.is_kept()
            }
            false => !is_open && earlier.is_some(),
        };
        let Some(finding) = now.filter(|_| !is_served) else {
            return Ok(if is_served {
                State::Patched(earlier)
            } else {
                State::Left(Some("An earlier patch has changed its code.".into()))
            });
        };
        // A check that the source shows, and that the attack gets past, is none.
        let status = if subject.is_reproduced() && finding.status == Status::Guarded {
            Status::Open
        } else {
            finding.status
        };
        let finding = &Finding { status, ..finding.clone() };
        if let Some(obstacle) = fix::obstacle(finding).or_else(|| subject.obstacle()) {
            return Ok(State::Left(Some(obstacle)));
        }
        let (banned, mut seen) = (self.journal.notes(&subject.finding).banned.clone(), Vec::new());
        for way in self.ways(finding) {
            let patch = match self.write(finding, way) {
                Ok(patch) if seen.contains(&patch.files) => continue,
                Ok(patch) => patch,
                Err(_) if matches!(way, Way::Strict(_)) && self.options.request.technique.is_none() => {
                    continue;
                }
                Err(_) if way == Way::Extent => continue,
                Err(reason) => {
                    self.note(subject, Tried::refused(format!("A template at the {}", way.name()), reason));
                    continue;
                }
            };
            seen.push(patch.files.clone());
            if !banned.contains(&way.name())
                && let Some(candidate) = self.try_template(subject, finding, way, patch)?
                && self.is_approved(subject, &candidate)?
            {
                return self.accept(subject, &way.name(), candidate);
            }
        }
        match self.ask_model(subject, finding, !banned.contains(MODEL))? {
            Some(candidate) => self.accept(subject, MODEL, candidate),
            None => Ok(State::Left(None)),
        }
    }

    /// The last patch that has changed a function which the value passes.
    fn step_near(&self, finding: &Finding) -> Option<usize> {
        let steps = finding.path.iter().filter_map(|step| step.place.as_ref());
        let own: Vec<_> = finding.places().chain(&finding.boundary).chain(steps).collect();
        let touches = |step: &Step| {
            step.functions
                .iter()
                .any(|(file, name)| own.iter().any(|it| (&it.file, &it.function) == (file, name)))
        };
        let owner =
            |step: &Step| self.subjects.iter().map(|it| &it.finding).find(|it| *key(it) == step.owner);
        let is_kin = |step: &Step| {
            owner(step).is_some_and(|it| {
                it.shares_cause_with(finding) || it.places().any(|it| own.iter().any(|own| own.is_at(it)))
            })
        };
        let steps = &self.journal.steps;
        steps.iter().rposition(is_kin).or_else(|| steps.iter().rposition(touches))
    }

    fn ways(&self, finding: &Finding) -> Vec<Way> {
        let request = &self.options.request;
        match (request.technique, request.at) {
            _ if !self.options.uses_templates => return Vec::new(),
            (Some(technique), _) => return vec![Way::Strict(technique)],
            (_, Some(at)) => return vec![Way::At(at)],
            _ => {}
        }
        let has_kin = self
            .current
            .findings
            .iter()
            .any(|it| it.status == Status::Open && it.id != finding.id && it.shares_cause_with(finding));
        // A field can be altered again at each later crossing, so no one boundary covers it.
        let is_early = match finding.carrier {
            _ if finding.class == Some(Class::Handle) => true,
            Some(Carrier::Field { .. }) => false,
            // A site that the value could not be traced to is a guess.
            _ if finding.path.is_empty() => true,
            // A helper far from the crossing seldom has a fitting way to fail.
            _ => {
                has_kin
                    || !finding.uses.is_empty()
                    || function_of(finding) != finding.boundary.as_ref().map(|it| it.function.clone())
            }
        };
        let places = if is_early {
            [Strategy::Boundary, Strategy::Site]
        } else {
            [Strategy::Site, Strategy::Boundary]
        };
        // Only a run can show that these refuse nothing honest.
        let strict = [Technique::Ledger, Technique::Snapshot].into_iter();
        strict
            .filter(|_| finding.evidence == Evidence::Fuzzer)
            .map(Way::Strict)
            .chain(places.map(Way::At))
            .chain((finding.evidence == Evidence::Fuzzer).then_some(Way::Extent))
            .collect()
    }

    fn write(&self, finding: &Finding, way: Way) -> Result<Patch, String> {
        let patch = match way {
            Way::At(at) => fix::template(&self.current, finding, at, &self.options.request),
            Way::Extent => return extent(&self.current, finding).ok_or_else(String::new),
            Way::Strict(technique) => self.current.strict_template(finding, technique),
        };
        patch.map_err(|refusal| fix::explain(&finding.id, refusal))
    }

    fn try_template(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        way: Way,
        patch: Patch,
    ) -> Result<Option<Candidate>> {
        let mut candidate = Candidate::new(&self.current, patch.clone());
        // With no attack to repeat, the source has to show the guard. The other gates run on the whole patch.
        if !subject.is_reproduced() {
            let unguarded = (!is_guarded(&candidate.snapshot, finding)).then(|| fix::UNGUARDED.to_owned());
            let Some(failure) = unguarded.or(self.bench.new_finding(&candidate.snapshot.tree()?, None))
            else {
                return Ok(Some(candidate));
            };
            self.note(subject, Tried::refused(candidate.title, failure));
            return Ok(None);
        }
        let (mut known, mut patch) = (finding.clone(), patch);
        candidate.guards.insert((patch.title.clone(), function_of(finding)));
        for _ in 0..self.options.attempts {
            let judgement = self.bench.judge(subject, &candidate.snapshot.tree()?, false)?;
            if judgement.verdict.is_kept() {
                return Ok(Some(candidate));
            }
            self.note(subject, tried(&candidate.title, &judgement));
            if judgement
                .gates
                .iter()
                .any(|it| it.has_failed() && !matches!(it.name, GateName::Replay | GateName::Variants))
            {
                break;
            }
            let lesson = learn(&known, &judgement.survivors);
            let stricter = (lesson != known).then(|| self.write(&lesson, way).ok()).flatten();
            known = lesson;
            if let Some(stricter) = stricter.filter(|it| *it != patch) {
                candidate = Candidate::new(&self.current, stricter.clone());
                patch = stricter;
            } else if !mend(&mut candidate, &judgement)? {
                break;
            }
        }
        Ok(None)
    }

    fn ask_model(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        is_allowed: bool,
    ) -> Result<Option<Candidate>> {
        let Some(author) = self.options.author.filter(|_| is_allowed && !self.is_model_down) else {
            return Ok(None);
        };
        let earlier = self.journal.notes(&subject.finding).tried.iter();
        let lessons: Vec<_> = earlier
            .filter(|it| it.verdict.is_some())
            .map(|it| format!("{}: {}", it.title, it.failure))
            .collect();
        let (current, monitor, at) = (self.current.clone(), self.monitor, self.options.request.at);
        let (mut effort, mut passed, mut broken) = (Effort::default(), None, Ok(()));
        let mut judge = |patch: &Patch| {
            let candidate = Candidate::new(&current, patch.clone());
            match self.object_to(subject, &candidate) {
                Ok(Some(objection)) => Err(objection),
                Ok(None) => {
                    passed = Some(candidate);
                    Ok(())
                }
                Err(error) => {
                    monitor.cancel();
                    broken = Err(error);
                    Err(Objection::new("build", "The gates could not run."))
                }
            }
        };
        let result = review::watching(monitor, |watch| {
            current.consult_after(
                &lessons,
                finding,
                &Consultation { author, at, watch },
                &mut judge,
                &mut effort,
            )
        });
        broken?;
        monitor.check()?;
        self.efforts.insert(key(&subject.finding).clone(), effort);
        if let Err(setback) = result {
            self.is_model_down = matches!(setback, Setback::Unavailable(_));
            self.note(subject, Tried::refused("The model".into(), setback.reason()));
        }
        Ok(passed)
    }

    fn object_to(&mut self, subject: &Subject, candidate: &Candidate) -> Result<Option<Objection>> {
        let judgement = self.bench.judge(subject, &candidate.snapshot.tree()?, true)?;
        if let Some(gate) = judgement.failure() {
            self.note(subject, tried(&candidate.title, &judgement));
            return Ok(Some(Objection::new(gate.name.word(), gate.detail.clone())));
        }
        let is_approved = self.is_approved(subject, candidate)?;
        let last = self.journal.notes(&subject.finding).tried.last().filter(|_| !is_approved);
        Ok(last.map(|it| Objection::new("review", it.failure.clone())))
    }

    /// Asked only about a patch that no gate has refused.
    fn is_approved(&mut self, subject: &Subject, candidate: &Candidate) -> Result<bool> {
        let Some(reviewer) = self.options.reviewer else { return Ok(true) };
        let texts = candidate.files.iter().filter_map(|file| {
            let new = candidate.snapshot.text(file.as_ref()).filter(|it| !repair::is_header(it))?;
            Some((file.as_str(), self.current.text(file.as_ref()).unwrap_or_default(), new))
        });
        let objection = review::objection(reviewer, &subject.finding, texts, self.monitor);
        self.monitor.check()?;
        let Some(reason) = objection else { return Ok(true) };
        let failure = format!("The reviewing model, {}, rejects it: {reason}", reviewer.name);
        self.note(
            subject,
            Tried { verdict: Some(Verdict::Rejected), ..Tried::refused(candidate.title.clone(), failure) },
        );
        Ok(false)
    }

    fn note(&mut self, subject: &Subject, attempt: Tried) {
        let all = &mut self.journal.notes(&subject.finding).tried;
        if !all.iter().any(|it| it.failure == attempt.failure) {
            all.push(attempt);
        }
    }

    fn accept(&mut self, subject: &Subject, way: &str, candidate: Candidate) -> Result<State> {
        let Candidate { title, at, files, snapshot, .. } = candidate;
        let functions = self.changed_functions(&snapshot.tree()?, &files);
        let text = |file: String| {
            Some((file.clone(), snapshot.text(file.as_ref())?.iter().map(|&it| char::from(it)).collect()))
        };
        let (owner, texts) = (key(&subject.finding).clone(), files.into_iter().filter_map(text).collect());
        self.journal.steps.push(Step { owner, way: way.into(), title, at, texts, functions });
        self.current = snapshot;
        Ok(State::Patched(Some(self.journal.steps.len() - 1)))
    }
}

fn function_of(finding: &Finding) -> Option<String> {
    finding.site.as_ref().map(|site| site.function.clone())
}

/// The finding, with what its counter-examples show: that NULL is not honest, or that the memory is written.
fn learn(finding: &Finding, survivors: &[Crash]) -> Finding {
    let mut known = finding.clone();
    if survivors.iter().any(is_null) {
        known.value = Some("0x0".into());
    }
    if survivors.iter().any(|it| it.access == Some(Access::Write))
        && !known.capabilities.contains(&Capability::Write)
    {
        known.capabilities.push(Capability::Write);
    }
    known
}

/// Whether the victim has followed NULL, whether or not the plan put it there.
fn is_null(crash: &Crash) -> bool {
    let value = crash.provoked.as_ref().and_then(|it| it.plan.cause()).map(|it| it.value);
    value == Some(Value::Null)
        || (matches!(value, Some(Value::Number(_) | Value::Add(_))) && crash.address == Some(0))
}

fn extent(snapshot: &Snapshot, finding: &Finding) -> Option<Patch> {
    let (policy, program) = snapshot.project.as_ref()?;
    repair::extent_template(program, policy, finding)
}

/// Adds a guard where each counter-example crashes. Returns whether it could add any.
fn mend(candidate: &mut Candidate, judgement: &Judgement) -> Result<bool> {
    let mut has_grown = false;
    for crash in &judgement.survivors {
        let (snapshot, tree) = (candidate.snapshot.clone(), candidate.snapshot.tree()?);
        let placed = analysis::findings(&tree.program, &tree.policy, std::slice::from_ref(crash));
        // A guard that was added for an earlier counter-example may serve this one too.
        let Some(finding) = placed.first().filter(|it| it.status == Status::Open || !has_grown) else {
            continue;
        };
        let places =
            [Strategy::Site, Strategy::Boundary].into_iter().filter(|_| finding.status == Status::Open);
        let patches = places.map(|at| snapshot.template(finding, at, None).ok());
        let mut patches = patches.chain(std::iter::once_with(|| extent(&snapshot, finding))).flatten();
        if let Some(patch) =
            patches.find(|it| candidate.guards.insert((it.title.clone(), function_of(finding))))
        {
            candidate.add(patch);
            has_grown = true;
        }
    }
    Ok(has_grown)
}
