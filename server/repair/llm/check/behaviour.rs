//! The new function must be the old one, statement for statement, with nothing added but guards.

use super::Revision;
use super::expression::Comparison;
use crate::c::{ExprId, ExprKind, Function, Name, StmtId, StmtKind, Use, VarId};
use crate::checks::Contracts;
use crate::finding::Objection;
use crate::repair::expr::{self, Expr};
use crate::repair::failure::{self, GuardPoint};
use crate::repair::llm::clip;
use crate::repair::syntax;
use crate::text::Span;

/// Braces and declarations do nothing, so a body is read as a list of these.
#[derive(Clone, Copy)]
enum Step {
    Initialize(VarId, ExprId),
    Run(StmtId),
}

pub fn check(revision: &Revision) -> Result<(), Objection> {
    let comparison = Comparison::new(revision)?;
    comparison.body(Some(revision.old.body), Some(revision.new.body))?;
    match comparison.unclaimed_effect() {
        Some(value) => Err(added(&revision.new, revision.new[value].span)),
        None => Ok(()),
    }
}

fn steps(function: &Function, stmt: Option<StmtId>) -> Vec<Step> {
    let Some(stmt) = stmt else { return Vec::new() };
    match &function[stmt].kind {
        StmtKind::Block(all) => all.iter().flat_map(|&it| steps(function, Some(it))).collect(),
        StmtKind::Declare(all) => {
            all.iter().filter_map(|&it| Some(Step::Initialize(it, function[it].init?))).collect()
        }
        StmtKind::Empty => Vec::new(),
        _ => vec![Step::Run(stmt)],
    }
}

fn span(function: &Function, step: Step) -> Span {
    match step {
        Step::Initialize(var, value) => function[var].span.cover(function[value].span),
        Step::Run(stmt) => function[stmt].span,
    }
}

fn quote(function: &Function, span: Span) -> String {
    format!("`{}`", clip(&function.source.slice(span), 120))
}

fn added(function: &Function, span: Span) -> Objection {
    let reason =
        "is neither in the original nor part of a guard. Add only checks, and what they do on failure.";
    Objection::new("unrelated", format!("{} {reason}", quote(function, span)))
}

impl Comparison<'_> {
    fn body(&self, was: Option<StmtId>, now: Option<StmtId>) -> Result<(), Objection> {
        let old = self.revision.old;
        let wanted = steps(old, was);
        match wanted.get(self.follow(&wanted, now)?) {
            Some(&lost) => Err(self.lost(lost)),
            None => Ok(()),
        }
    }

    fn lost(&self, step: Step) -> Objection {
        let quoted = quote(self.revision.old, span(self.revision.old, step));
        let reason =
            format!("The patch removes, moves or changes {quoted}. It must still run for honest values.");
        Objection::new("behaviour", reason)
    }

    /// How many of the `wanted` steps `now` takes, in order, with only guards between them.
    fn follow(&self, wanted: &[Step], now: Option<StmtId>) -> Result<usize, Objection> {
        let new = &*self.revision.new;
        let (mut taken, all) = (0, steps(new, now));
        let is_assigned = |steps: &[Step], var: VarId| {
            let old = self.revision.old;
            steps
                .first()
                .and_then(|&it| assignment(old, it))
                .is_some_and(|(own, _)| old[own].name == new[var].name)
        };
        for (index, &step) in all.iter().enumerate() {
            let rest = &wanted[taken..];
            let inner = match rest.first().and_then(|&next| self.same(next, step)) {
                Some(Ok(())) => {
                    taken += 1;
                    continue;
                }
                other => other.and_then(Result::err),
            };
            let borrowed =
                assignment(new, step).filter(|(var, _)| inner.is_none() && !self.fresh.contains(var));
            if let Some((var, _)) =
                borrowed.filter(|(var, _)| self.is_checked(*var) && !is_assigned(rest, *var))
            {
                let reason = format!(
                    "The patch overwrites `{}`, which may be in use. Declare a new local.",
                    new[var].name
                );
                return Err(Objection::new("behaviour", reason));
            }
            taken += self.addition(rest, step).map_err(|objection| {
                let comes_later = |next| all[index + 1..].iter().any(|&it| self.same(next, it).is_some());
                // Where the next old statement is nowhere to come, that is the fault to name.
                let is_lost = |next: &&Step| {
                    objection.reason.starts_with(&quote(new, span(new, step))) && !comes_later(**next)
                };
                inner.or(rest.first().filter(is_lost).map(|&next| self.lost(next))).unwrap_or(objection)
            })?;
        }
        Ok(taken)
    }

    /// `None` if the steps differ in themselves, and an error if they differ further in.
    fn same(&self, was: Step, now: Step) -> Option<Result<(), Objection>> {
        use StmtKind::*;
        let (old, new) = (self.revision.old, &*self.revision.new);
        let fit = |a: Option<ExprId>, b: Option<ExprId>| {
            a.zip(b).map_or(a.is_none() && b.is_none(), |(a, b)| self.fits(a, b))
        };
        let (was, now) = match (was, now) {
            (Step::Run(was), Step::Run(now)) => (was, now),
            (Step::Initialize(var, value), now) => {
                let (own, given) = assignment(new, now)?;
                return (new[own].name == old[var].name && self.fits(value, given)).then_some(Ok(()));
            }
            _ => return None,
        };
        match (&old[was].kind, &new[now].kind) {
            (&If { condition: a, then, otherwise }, &If { condition: b, then: own, otherwise: other }) => {
                self.fits(a, b)
                    .then(|| self.body(Some(then), Some(own)).and_then(|()| self.body(otherwise, other)))
            }
            (&While { condition: a, body }, &While { condition: b, body: own })
            | (&DoWhile { condition: a, body }, &DoWhile { condition: b, body: own })
            | (&Switch { value: a, body }, &Switch { value: b, body: own }) => {
                self.fits(a, b).then(|| self.body(Some(body), Some(own)))
            }
            (&For { init, condition, step, body }, &For { init: i, condition: c, step: s, body: b }) => {
                (fit(condition, c) && fit(step, s))
                    .then(|| self.body(init, i).and_then(|()| self.body(Some(body), Some(b))))
            }
            (&Expr(a), &Expr(b)) => self.fits(a, b).then_some(Ok(())),
            (&Return(a), &Return(b)) | (&Case(a), &Case(b)) => fit(a, b).then_some(Ok(())),
            (Label(a), Label(b)) | (Goto(a), Goto(b)) => (a == b).then_some(Ok(())),
            (Break, Break) | (Continue, Continue) | (Directive(_), Directive(_)) => Some(Ok(())),
            _ => None,
        }
    }

    /// Judges a step that the old function lacks. Returns how many `wanted` steps it wraps.
    fn addition(&self, wanted: &[Step], step: Step) -> Result<usize, Objection> {
        let new = &*self.revision.new;
        if let Some((var, value)) = assignment(new, step).filter(|(var, _)| self.fresh.contains(var)) {
            let is_fetch = self.purpose(var).is_some_and(|purpose| value <= purpose);
            return if is_fetch { Ok(0) } else { Err(added(new, span(new, step))) };
        }
        let Step::Run(stmt) = step else { return Err(added(new, span(new, step))) };
        match new[stmt].kind {
            StmtKind::If { condition, then, otherwise } if self.is_guard(condition) => {
                let wraps = |branch| self.follow(wanted, branch);
                let fails_when = self.failing_outcome(condition);
                let is_then_failure = fails_when.unwrap_or_else(|| {
                    syntax::leaves(new, then) && otherwise.is_some()
                        || !wraps(Some(then)).is_ok_and(|it| it > 0)
                });
                let (failure, pass) =
                    if is_then_failure { (Some(then), otherwise) } else { (otherwise, Some(then)) };
                if fails_when.is_none() && !self.is_plain_guard(condition, is_then_failure, failure) {
                    return Err(added(new, new[stmt].span));
                }
                if fails_when.is_some() && self.honest_outcome(condition) == fails_when {
                    let quoted = quote(new, new[condition].span);
                    return Err(Objection::new("behaviour", format!("{quoted} refuses honest values too.")));
                }
                let asks = |it: StmtId| syntax::exprs_in(new, new[it].span).any(|it| self.is_checker(it));
                match failure {
                    // A test for NULL that only leads to the oracle.
                    Some(inner) if fails_when.is_none() && asks(inner) => drop(self.follow(&[], failure)?),
                    Some(failure) => {
                        self.failure(condition, failure)?;
                        self.is_permitted(failure, wanted.first().copied())
                            .then_some(())
                            .ok_or_else(|| self.unproven())?
                    }
                    None if fails_when.is_none() && pass.is_some_and(asks) => {}
                    None => return Err(self.unproven()),
                }
                wraps(pass)
            }
            // A loop that checks the elements of an array.
            StmtKind::For { init, condition: Some(condition), step, body }
                if [Some(condition), step].into_iter().flatten().all(|it| self.is_inert(it))
                    && syntax::exprs_in(new, new[body].span).any(|it| self.is_checker(it)) =>
            {
                self.follow(&[], init).and(self.follow(&[], Some(body)))
            }
            StmtKind::Expr(expr) if self.frees_copy(expr) => Ok(0),
            // A way to skip what follows a failed check.
            StmtKind::Label(_) => Ok(0),
            _ => Err(added(new, new[stmt].span)),
        }
    }

    /// Whether a condition without an oracle does a guard's work: it refuses NULL or a range, or it leads to an oracle.
    fn is_plain_guard(&self, condition: ExprId, fails_when: bool, failure: Option<StmtId>) -> bool {
        let new = &*self.revision.new;
        let Some(failure) = failure else { return true };
        let inside = || syntax::exprs_in(new, new[failure].span);
        let (tested, not_null_when) = syntax::null_test(new, condition);
        let refuses_all = new.unit.is_pointer(&new.type_of(tested)) && not_null_when == fails_when;
        let replaces = inside().any(|it| syntax::modifies(new, it, &Expr::of(new, condition)));
        inside().any(|it| self.is_checker(it)) || (!refuses_all && (syntax::leaves(new, failure) || replaces))
    }

    /// Whether `failure` is a path that a template could have written before the old function's `next` step.
    fn is_permitted(&self, failure: StmtId, next: Option<Step>) -> bool {
        let Revision { context, old, new, .. } = self.revision;
        let stmt = next.and_then(|step| match step {
            Step::Run(stmt) => Some(stmt),
            Step::Initialize(_, value) => old[value].stmt,
        });
        let point = stmt.map(|stmt| GuardPoint { stmt, offset: old[stmt].span.start });
        let value = context.subject().unwrap_or_else(Expr::subject);
        failure::is_permitted(
            (context, point, &value),
            &context.within(new.clone()),
            &syntax::statements(new, failure),
        )
    }

    fn unproven(&self) -> Objection {
        let remedy = self.revision.case.failure_path();
        Objection::new(
            "behaviour",
            format!(
                "Nothing shows that it is safe to go on, or to fail in this way, once the check has failed. {remedy}"
            ),
        )
    }

    /// What runs when a check has failed changes nothing new, and leaves the value alone.
    fn failure(&self, condition: ExprId, stmt: StmtId) -> Result<(), Objection> {
        let (case, old, new) = (self.revision.case, self.revision.old, &*self.revision.new);
        let span = new[stmt].span;
        let mut inside = new.ast.stmts().filter(|(_, it)| it.is_spelled && span.contains(it.span));
        if let Some((_, looping)) = inside.find(|(id, _)| syntax::loop_body(new, *id).is_some()) {
            return Err(added(new, looping.span));
        }
        let on_failure = case.policy.fix.on_failure.as_deref().unwrap_or_default();
        let familiar = [&old.source.text()[old.span.range()], on_failure.as_bytes(), b"errno"]
            .map(expr::names_in)
            .concat();
        let is_familiar =
            |name: &Name| familiar.contains(name) || new.ast.vars().any(|(_, var)| var.name == *name);
        for expr in syntax::exprs_in(new, span).filter(|&it| new[it].is_spelled) {
            let target = syntax::target(new, expr).and_then(|it| Expr::of(new, it).names().first().copied());
            if target.is_some_and(|name| !is_familiar(&name)) {
                return Err(added(new, new[expr].span));
            }
        }
        let checks = syntax::parts(new, condition).into_iter().filter(|&it| self.is_checker(it));
        for value in
            checks.filter_map(|it| new.arguments(it).first()).map(|&it| Expr::of(new, new.uncast(it)))
        {
            let replaced = syntax::exprs_in(new, span).find(|&it| syntax::modifies(new, it, &value));
            let uses = new.uses().iter().filter(|it| span.contains(new[it.at].span));
            let mut uses = uses.filter(|it| replaced.is_none_or(|replaced| it.at < replaced));
            let is_trusting = |used: &Use| {
                let required = Contracts::new(case.program, case.policy).requirements(new, *used);
                !required.is_assumed && !required.all.is_empty()
            };
            if uses.any(|it| value.is_at(new, it.operand) && is_trusting(it)) {
                let reason = format!(
                    "The failure path uses `{}`, which has just failed its check.",
                    clip(&value.to_string(), 80)
                );
                return Err(Objection::new("guard", reason));
            }
        }
        Ok(())
    }
}

/// The variable that a step sets, and the value.
fn assignment(function: &Function, step: Step) -> Option<(VarId, ExprId)> {
    let stmt = match step {
        Step::Initialize(var, value) => return Some((var, value)),
        Step::Run(stmt) => stmt,
    };
    let StmtKind::Expr(expr) = function[stmt].kind else { return None };
    let ExprKind::Assign { operator: "=", target, value } = function[expr].kind else { return None };
    let ExprKind::Local(var) = function[target].kind else { return None };
    Some((var, value))
}
