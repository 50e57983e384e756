//! Finds a patch for one finding: the templates first, and then the model.

use anyhow::Result;

use super::candidate::Candidate;
use super::journal::{State, Step};
use super::ways::Way;
use super::{Loop, key};
use crate::finding::{Finding, Status, Tried};
use crate::fix::templates;
use crate::verify::Subject;

const MODEL: &str = "model";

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
        let replayed =
            finding.boundary.is_none().then(|| self.bench.replayed(subject, &tree)).transpose()?.flatten();
        let replayed = replayed.map(|it| Finding { id: finding.id.clone(), ..it });
        let finding = replayed.as_ref().unwrap_or(finding);
        // A check that the source shows, and that the attack gets past, is none.
        let status = if subject.is_reproduced() && finding.status == Status::Guarded {
            Status::Open
        } else {
            finding.status
        };
        let finding = &Finding { status, ..finding.clone() };
        if let Some(obstacle) = templates::obstacle(finding).or_else(|| subject.obstacle()) {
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

    pub(super) fn note(&mut self, subject: &Subject, attempt: Tried) {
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
