//! What the program does once it has refused a value: it has to fail, and to give back what it holds.

use anyhow::Result;
use bstr::ByteSlice;

use super::attack::Attacked;
use super::behaviour::Mask;
use super::tester::Tester;
use super::{Subject, Tree};
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::finding::plan::Alteration;
use crate::finding::{Finding, Gate, GateName};
use crate::fuzz::{Ending, Plan, Run, Value};

const NAME: GateName = GateName::Regressions;

impl Tester<'_> {
    /// Gate 7, if the runs of the failure path keep it from passing.
    pub fn failure_path(
        &mut self,
        subject: &Subject,
        after: &Tree,
        attacked: &Attacked,
    ) -> Result<Option<Gate>> {
        let failed = |detail| Ok(Some(Gate::failed(NAME, detail)));
        let action = after.policy.fix.on_failure.as_deref().unwrap_or_default();
        let may_abort = ["abort", "assert", "trap"].iter().any(|word| action.to_lowercase().contains(word));
        for (replay, variants) in &attacked.runs {
            let refused = variants.iter().filter(|run| !run.refusals.is_empty());
            for run in [replay].into_iter().chain(refused) {
                let fault = match run.ending {
                    Ending::Hung => "hangs",
                    Ending::Aborted if !may_abort => {
                        "aborts, which the policy's `on_failure` does not ask for,"
                    }
                    _ => continue,
                };
                return failed(format!("The program {fault} when {}.", run.plan));
            }
            let other =
                variants.iter().filter(|_| replay.refusals.is_empty()).find(|it| !it.refusals.is_empty());
            for run in [replay].into_iter().chain(other) {
                if let Some(harm) = self.harm(run, &subject.finding, after)? {
                    return failed(format!("The failure path {harm} when {}.", run.plan));
                }
            }
            match self.leak(replay, variants)? {
                None => {
                    return Ok(Some(Gate::not_run(NAME, "LeakSanitizer cannot run here; it needs ptrace.")));
                }
                Some(0) => {}
                Some(bytes) => {
                    return failed(format!("The failure path leaks {bytes} bytes when {}.", replay.plan));
                }
            }
        }
        Ok(None)
    }

    /// What is wrong with the run of an attack that no longer crashes, as the end of a sentence on the failure path.
    fn harm(&mut self, run: &Run, finding: &Finding, after: &Tree) -> Result<Option<&'static str>> {
        let (Some((cause, openers)), Ending::Exited(status)) =
            (run.plan.alterations.split_last(), run.ending)
        else {
            return Ok(None);
        };
        let is_silent = status == 0
            && !run.has_failed
            && (!run.refusals.is_empty() || is_turned_away(cause.value, finding, after));
        if !is_silent && run.held_locks <= 0 {
            return Ok(None);
        }
        // Adding 0 alters nothing, and has the shim count the same thread's locks.
        let harmless = Alteration { value: Value::Add(0), second_fetch: false, ..cause.clone() };
        let usual = self.run(&Plan { alterations: [openers, &[harmless]].concat(), ..run.plan.clone() })?;
        let [said, known] = [run, &usual].map(|it| Mask::Numbers.apply(&it.stderr));
        let has_message = said.lines().any(|line| !known.lines().any(|it| it == line));
        // The status of a server's workload is its client's.
        let has_other_reply = after.policy.run.start.is_some()
            && Mask::Clock.apply(&run.stdout) != Mask::Clock.apply(&usual.stdout);
        Ok(match () {
            () if run.held_locks > usual.held_locks.max(0) => Some("leaves a lock held"),
            () if is_silent && !has_message && !has_other_reply => {
                Some("passes for success, with status 0 and no message,")
            }
            () => None,
        })
    }

    /// The bytes that are lost because the value is refused.
    fn leak(&mut self, replay: &Run, variants: &[Run]) -> Result<Option<u64>> {
        let is_refusal = |run: &&Run| matches!(run.ending, Ending::Exited(_));
        let run = Some(replay)
            .filter(is_refusal)
            .or(variants.iter().filter(is_refusal).find(|it| !it.refusals.is_empty()));
        let Some((plan, (_, openers))) =
            run.and_then(|it| Some((&it.plan, it.plan.alterations.split_last()?)))
        else {
            return Ok(Some(0));
        };
        let lost = match self.leaked(plan)? {
            Some(lost @ 1..) => lost,
            none => return Ok(none),
        };
        let opened = Plan { alterations: openers.into(), ..plan.clone() };
        let usual = self.run(&opened)?;
        // An attacker that overwrites a pointer loses its block, whatever the guard does.
        let is_overwritten = plan.cause().is_some_and(|it| it.path != "result");
        let is_accepted = |it: &&Run| {
            is_overwritten
                && it.plan != *plan
                && it.plan.cause().is_some_and(|it| matches!(it.value, Value::Null | Value::ReadOnly))
                && it.refusals.is_empty()
                && (it.ending, &it.stdout, &it.stderr) == (usual.ending, &usual.stdout, &usual.stderr)
        };
        let mut anyway = 0;
        for other in [&opened].into_iter().chain(variants.iter().filter(is_accepted).map(|it| &it.plan)) {
            anyway = anyway.max(self.leaked(other)?.unwrap_or_default());
        }
        Ok(Some(lost.saturating_sub(anyway)))
    }
}

/// Whether a plain comparison in the site's function jumps away from `value`. A mask or a clamp refuses nothing: it
/// makes of the value one that the attacker could have given.
fn is_turned_away(value: Value, finding: &Finding, after: &Tree) -> bool {
    let number = match value {
        Value::Max => i32::MAX.into(),
        Value::Min => i32::MIN.into(),
        Value::Number(number) => number.into(),
        _ => return false,
    };
    let Some(site) = after.now(finding).and_then(|it| it.site.as_ref()) else { return false };
    let function =
        after.program.source(&site.file).and_then(|it| after.program.function_at(it, site.span.start));
    let Some((function, unit)) = function.zip(site.unit.as_deref()) else { return false };
    let boundary = after.now(finding).and_then(|it| it.boundary.as_ref());
    let crossing = boundary
        .filter(|it| (&it.file, &it.function) == (&site.file, &site.function))
        .map_or(0, |it| it.span.start);
    function.ast.stmts().any(|(_, stmt)| {
        let StmtKind::If { condition, then, .. } = stmt.kind else { return false };
        let last = function[then].kind.children().pop().unwrap_or(then);
        let jumps = matches!(
            function[last].kind,
            StmtKind::Return(_) | StmtKind::Goto(_) | StmtKind::Break | StmtKind::Continue
        );
        let holds_site = function[then].span.contains(site.span);
        (crossing..site.span.start).contains(&stmt.span.start)
            && (jumps || holds_site)
            && may_be(&function, condition, !holds_site, (unit, number))
    })
}

/// Whether a comparison of `unit` in `condition` can give it this `outcome`, where `unit` is `number`.
fn may_be(function: &Function, condition: ExprId, outcome: bool, (unit, number): (&str, i128)) -> bool {
    match function[condition].kind {
        ExprKind::Unary("!", inner) => may_be(function, inner, !outcome, (unit, number)),
        ExprKind::Binary("&&" | "||", a, b) => {
            [a, b].into_iter().any(|it| may_be(function, it, outcome, (unit, number)))
        }
        ExprKind::Binary("<" | "<=" | ">" | ">=", a, b) => {
            let tested =
                [a, b].into_iter().map(|it| function.uncast(it)).find(|&it| function.text(it) == unit);
            tested.is_some_and(|it| {
                function.constant_given(condition, it, number).is_none_or(|it| (it != 0) == outcome)
            })
        }
        _ => false,
    }
}
