//! Fixes and verifies an editor's text, which need not be saved and can change while the gates run.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::placement;
use super::run::{FixOptions, Fixed, Verification};
use super::templates::FixRequest;
use super::verify::{Verified, judged};
use crate::finding::{FileChange, Finding, Status};
use crate::repair;
use crate::runner::Monitor;
use crate::text::Text;
use crate::verify::{self, Depth, Subject, Tree, Verifier, record};
use crate::workspace::Snapshot;

/// A verified patch, for the text as it is by now.
pub struct Refitted {
    pub changes: Vec<FileChange>,
    /// The IDs of the findings whose verdicts rest on code that has changed.
    pub outdated: BTreeSet<String>,
}

impl Snapshot {
    /// The loop of `fix` with templates alone, so that no source is sent anywhere.
    pub fn fix_unsaved(&self, finding: &Finding, attempts: u32, monitor: &Monitor) -> Result<Fixed> {
        let options = FixOptions {
            request: FixRequest::default(),
            uses_templates: true,
            uses_layers: false,
            author: None,
            verification: Some(Verification { reviewer: None, attempts, jobs: None, refuzzing: None }),
        };
        let before = self.tree()?;
        let is_saved = before.overlay.is_empty();
        let mut verifier = Verifier::for_patches(self.fuzzer(monitor)?, &self.root, before, monitor)?;
        let mut fixed = self.fix_with(&mut verifier, &[finding], &options, monitor)?;
        if !fixed.changes.is_empty() {
            // What unsaved text does is no measure for the saved code, while there is a better one.
            if is_saved { verifier.remember(&[]) } else { verifier.remember_if_unknown() }?;
        }
        if !(is_saved && fixed.changes.is_empty()) {
            fixed.verified.saved = self.origin.saved().snapshot().tree().ok();
        }
        Ok(fixed)
    }

    /// Judges the text against what the project has stored. Where that is too little, "before" is the saved code, or
    /// else the files as they were `opened`, if the finding crashes that.
    pub fn verify_unsaved(
        &self,
        finding: &Finding,
        opened: &[(String, Text)],
        monitor: &Monitor,
    ) -> Result<Verified> {
        let after = self.tree()?;
        let saved = (!after.overlay.is_empty()).then(|| self.origin.saved().snapshot());
        let mut verified =
            Verified { saved: saved.as_ref().and_then(|it| it.tree().ok()), ..Verified::default() };
        if !verify::is_remembered(&self.root, finding, self.crashes())? {
            let as_opened = std::iter::once_with(|| self.as_opened(opened)).flatten();
            for earlier in saved.into_iter().chain(as_opened) {
                if let Some((mut verifier, subject, after)) = earlier.as_baseline(finding, self, monitor)? {
                    verifier.remember_if_unknown()?;
                    earlier.judge_edit(&mut verifier, &subject, &after, &mut verified)?;
                    return Ok(verified);
                }
            }
        }
        let mut verifier = Verifier::for_current(self.fuzzer(monitor)?, &self.root, &after, monitor)?;
        let subject = verifier.subject(finding, self.crashes(), true)?;
        self.judge_edit(&mut verifier, &subject, &after, &mut verified)?;
        Ok(verified)
    }

    /// `None` if no source has been saved with another text since it was opened.
    fn as_opened(&self, opened: &[(String, Text)]) -> Option<Arc<Self>> {
        let is_source = |file: &str| crate::paths::is_c(file) || crate::paths::is_cpp(file);
        let is_edited = |file, text: &Text| std::fs::read(self.root.join(file)).is_ok_and(|it| *it != **text);
        let edited =
            Vec::from_iter(opened.iter().filter(|(file, text)| is_source(file) && is_edited(file, text)));
        let mut fork = self.origin.saved();
        edited.iter().for_each(|(file, text)| fork.set_text(&self.root.join(file), Some(text.clone())));
        (!edited.is_empty()).then(|| fork.snapshot())
    }

    /// What it takes to judge `edited` as a patch to this snapshot. `None` unless this one builds and has the crash.
    fn as_baseline(
        &self,
        finding: &Finding,
        edited: &Self,
        monitor: &Monitor,
    ) -> Result<Option<(Verifier, Subject, Tree)>> {
        let Ok(before) = self.tree() else { return Ok(None) };
        let Some(finding) = before.now(finding).filter(|it| it.status != Status::Guarded).cloned() else {
            return Ok(None);
        };
        // A file that has been saved since is part of the patch too.
        let mut after = edited.tree()?;
        for FileChange { file, .. } in &before.overlay {
            let text = edited.text(file.as_ref()).filter(|_| after.overlay.iter().all(|it| it.file != *file));
            after.overlay.extend(text.map(|it| FileChange::rewrite(file.clone(), None, it.to_vec())));
        }
        let Ok(mut verifier) = Verifier::for_patches(self.fuzzer(monitor)?, &self.root, before, monitor)
        else {
            monitor.check()?;
            return Ok(None);
        };
        let subject = verifier.subject(&finding, self.crashes(), true)?;
        Ok(subject.is_reproduced().then_some((verifier, subject, after)))
    }

    /// Also judges the findings in the same functions whose verdicts have lapsed.
    fn judge_edit(
        &self,
        verifier: &mut Verifier,
        subject: &Subject,
        after: &Tree,
        into: &mut Verified,
    ) -> Result<()> {
        let (finding, judgement) = (&subject.finding, verifier.judge(subject, after, Depth::Final)?);
        into.records.push(self.record(after, finding, &judgement));
        into.outcomes.push(judged(finding, judgement));
        if !into.outcomes.iter().all(|it| it.is_proven()) {
            return Ok(());
        }
        let functions = |it: &Finding| {
            BTreeSet::from_iter(
                it.places().chain(&it.boundary).map(|it| (it.file.clone(), it.function.clone())),
            )
        };
        let (own, (records, _)) = (functions(finding), record::read(&self.root));
        let had_verdict = |it: &Finding| {
            records.iter().any(|record| record.id == it.id) && !own.is_disjoint(&functions(it))
        };
        self.judge_bystanders(verifier, after, had_verdict, into)
    }

    /// Moves `changes`, which were made for an earlier snapshot, onto this one. The error is a sentence.
    pub fn follow_edits(&self, changes: &[FileChange]) -> Result<Vec<FileChange>, String> {
        let mut moved = Vec::new();
        for change in changes {
            let (file, now) = (&change.file, self.text(change.file.as_ref()));
            let Some(before) = &change.before else {
                moved.extend(now.is_none_or(|it| *it != *change.after()).then(|| change.clone()));
                continue;
            };
            let by_lines =
                FileChange { edits: repair::line_edits(before, &change.after()), ..change.clone() };
            let followed = repair::moved(by_lines, now.unwrap_or_else(|| before.clone()));
            moved
                .push(followed.ok_or(format!("The lines of {file} that it changes were edited meanwhile."))?);
        }
        Ok(moved)
    }

    /// Fits a patch that the gates have judged on `base` to this snapshot, and tells which verdicts do not follow it.
    pub fn refit_verified(
        &self,
        base: &Self,
        changes: &[FileChange],
        verified: &Verified,
    ) -> Result<Refitted, String> {
        let ((policy, program), (old_policy, old_program)) =
            self.project.as_ref().zip(base.project.as_ref()).ok_or("The policy is gone.")?;
        let changes = self.follow_edits(changes)?;
        if Arc::ptr_eq(policy, old_policy) && program.is_same(old_program) {
            return Ok(Refitted { changes, outdated: BTreeSet::new() });
        }
        let patched = (!changes.is_empty()).then(|| self.with(&changes));
        let program = patched.as_ref().and_then(|it| it.project.as_ref()).map_or(program, |it| &it.1);
        let outdated = verified.records.iter().filter(|it| !it.is_about(program, policy));
        let outdated = BTreeSet::from_iter(outdated.map(|it| it.id.clone()));
        let mut doubted = verified.outcomes.iter().filter(|it| outdated.contains(&it.id));
        if patched.is_some_and(|patched| doubted.any(|it| !placement::is_guarded(&patched, &it.finding))) {
            return Err("The code was edited meanwhile, and the patch no longer guards the value.".into());
        }
        Ok(Refitted { changes, outdated })
    }
}
