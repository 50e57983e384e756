//! Whether a new expression is an old one with guards added, and what counts as a guard's condition.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::Revision;
use crate::c::{ExprId, ExprKind, Function, Name, VarId, library};
use crate::checks::{Amount, Call, Requirement, Shape};
use crate::finding::Objection;
use crate::repair::expr::{self, Expr};
use crate::repair::guards::inline;
use crate::repair::{failure, holder, syntax};

/// Compares a function with what a proposal makes of it.
pub struct Comparison<'a> {
    pub revision: &'a Revision<'a>,
    /// The variables that the patch declares.
    pub fresh: Vec<VarId>,
    /// The names that a guard's condition may test.
    related: BTreeSet<Name>,
    /// The values of fresh variables that stand in for an old expression.
    claimed: RefCell<BTreeSet<ExprId>>,
}

impl<'a> Comparison<'a> {
    pub fn new(revision: &'a Revision<'a>) -> Result<Self, Objection> {
        let (old, new) = (revision.old, &*revision.new);
        let mut unmatched: Vec<_> =
            old.ast.vars().map(|(_, var)| (var.name, var.ty.declare(""), var.is_static)).collect();
        let is_taken = |name: Name| {
            old.ast.vars().any(|(_, var)| var.name == name)
                || old.ast.exprs().any(|(_, it)| matches!(it.kind, ExprKind::Global(own) if own == name))
        };
        let mut fresh = Vec::new();
        for (id, var) in new.ast.vars() {
            match unmatched.iter().position(|it| *it == (var.name, var.ty.declare(""), var.is_static)) {
                Some(index) => drop(unmatched.swap_remove(index)),
                None if is_taken(var.name) => {
                    let reason =
                        format!("The patch changes the type of `{}`, or declares it again.", var.name);
                    return Err(Objection::new("behaviour", reason));
                }
                None => fresh.push(id),
            }
        }
        let mut comparison = Self { revision, fresh, related: BTreeSet::new(), claimed: RefCell::default() };
        let finding = revision.case.finding;
        let places = finding.site.iter().chain(&finding.uses).chain(&finding.boundary);
        let units = places.filter_map(|place| place.unit.as_ref()).map(Expr::text);
        let checks = new.calls().filter(|&it| comparison.is_checker(it)).map(|it| Expr::of(new, it));
        let fresh = comparison.fresh.iter().map(|&it| Expr::variable(new, it));
        let results =
            new.calls().filter(|&it| comparison.is_crossing(it)).filter_map(|it| holder::receiver(new, it));
        comparison.related =
            units.chain(checks).chain(fresh).chain(results).flat_map(|it| it.names()).collect();
        Ok(comparison)
    }

    fn new_function(&self) -> &'a Function {
        &self.revision.new
    }

    pub fn is_checker(&self, expr: ExprId) -> bool {
        self.new_function().callee(expr).is_some_and(|name| self.revision.case.is_checker(&name))
    }

    /// Whether an oracle or a validator is given the variable.
    pub fn is_checked(&self, var: VarId) -> bool {
        let new = self.new_function();
        let mut arguments = new.calls().filter(|&it| self.is_checker(it)).flat_map(|it| new.arguments(it));
        arguments.any(|&it| matches!(new[new.uncast(it)].kind, ExprKind::Local(own) if own == var))
    }

    fn is_crossing(&self, expr: ExprId) -> bool {
        let callee = self.new_function().callee(expr);
        callee.is_some_and(|name| self.revision.case.finding.entry.as_deref() == Some(name.as_str()))
    }

    pub fn fresh_variable(&self, expr: ExprId) -> Option<VarId> {
        match self.new_function()[expr].kind {
            ExprKind::Local(var) => Some(var).filter(|var| self.fresh.contains(var)),
            _ => None,
        }
    }

    /// All that a fresh variable is given, in the order of the text.
    pub fn values(&self, var: VarId) -> impl Iterator<Item = ExprId> {
        let new = self.new_function();
        let assigned = new.ast.exprs().filter_map(move |(_, it)| match it.kind {
            ExprKind::Assign { target, value, .. } if self.fresh_variable(target) == Some(var) => Some(value),
            _ => None,
        });
        new[var].init.into_iter().chain(assigned)
    }

    /// What a fresh variable is for. Before it may come a constant, and after it a fallback.
    pub fn purpose(&self, var: VarId) -> Option<ExprId> {
        let new = self.new_function();
        let is_fixed = |it| new.constant(it).is_some() || matches!(new[it].kind, ExprKind::String(_));
        self.values(var).find(|&it| !is_fixed(it)).or(self.values(var).next())
    }

    /// A value of a fresh variable that has an effect, and is not the old code's.
    pub fn unclaimed_effect(&self) -> Option<ExprId> {
        let mut purposes = self.fresh.iter().filter_map(|&var| self.purpose(var));
        purposes.find(|it| !self.is_inert(*it) && !self.claimed.borrow().contains(it))
    }

    /// Whether it does nothing but check, and set fresh variables, whose values are judged on their own.
    pub fn is_inert(&self, expr: ExprId) -> bool {
        let new = self.new_function();
        let are_parts_inert = || new[expr].kind.children().into_iter().all(|it| self.is_inert(it));
        match new[expr].kind {
            ExprKind::Assign { target, value, .. } => self
                .fresh_variable(target)
                .is_some_and(|var| self.purpose(var) == Some(value) || self.is_inert(value)),
            ExprKind::Step { target, .. } => self.fresh_variable(target).is_some(),
            ExprKind::Call { .. } => {
                let is_reader = syntax::is_pure_call(new, expr)
                    || new
                        .callee(expr)
                        .zip(self.revision.case.owner())
                        .is_some_and(|(name, owner)| name == owner)
                    || new.callee(expr).is_some_and(|it| it == "offsetof" || it.ends_with("gettext"));
                (self.is_checker(expr) || is_reader) && are_parts_inert()
            }
            ExprKind::Block(_) => false,
            _ => are_parts_inert(),
        }
    }

    /// Whether each of its terms tests the value, or something that an oracle is given.
    pub fn is_guard(&self, condition: ExprId) -> bool {
        let new = self.new_function();
        match new[condition].kind {
            ExprKind::Binary("&&" | "||", a, b) => self.is_guard(a) && self.is_guard(b),
            ExprKind::Unary("!", inner) => self.is_guard(inner),
            _ if self.is_stop(condition) => true,
            _ => {
                let is_related = |it: ExprId| match new[it].kind {
                    ExprKind::Local(var) => self.related.contains(&new[var].name),
                    ExprKind::Global(name) => self.related.contains(&name),
                    _ => false,
                };
                self.is_inert(condition) && syntax::parts(new, condition).into_iter().any(is_related)
            }
        }
    }

    fn is_copy(&self, expr: ExprId) -> bool {
        self.new_function().callee(expr).is_some_and(|name| name == library::COPY)
    }

    /// Whether `expr` frees a copy that the patch has made.
    pub fn frees_copy(&self, expr: ExprId) -> bool {
        let new = self.new_function();
        let freed = new.arguments(expr).first().and_then(|&it| self.purpose(self.fresh_variable(it)?));
        new.callee(expr).is_some_and(|it| it == "free") && freed.is_some_and(|it| self.is_copy(it))
    }

    fn is_stop(&self, expr: ExprId) -> bool {
        self.new_function().callee(expr).is_some_and(|name| name == library::STOP)
    }

    /// Whether the term is a check that stops the program when it fails.
    fn stops(&self, term: ExprId) -> bool {
        matches!(self.new_function()[term].kind, ExprKind::Binary(operator @ ("&&" | "||"), check, last)
            if self.is_stop(last) && self.failing_outcome(check) != Some(operator == "||"))
    }

    /// These two take an expression of the old function.
    fn leads_to_failure(&self, was: ExprId) -> bool {
        let context = self.revision.context;
        inline::leads_to_failure(context, was, &context.subject().unwrap_or_else(Expr::subject))
    }

    fn is_in_diagnostic(&self, was: ExprId) -> bool {
        self.revision.old[was].parent.is_some_and(|it| failure::is_diagnostic(self.revision.context, it))
    }

    /// The outcome of `condition` if every oracle gave this `answer`, where that decides it.
    fn outcome(&self, condition: ExprId, answer: bool, depth: usize) -> Option<bool> {
        let new = self.new_function();
        let (tested, when) = syntax::null_test(new, condition);
        let outcome = match new[tested].kind {
            ExprKind::Binary("&&" | "||", check, last) if self.is_stop(last) => {
                self.outcome(check, answer, depth)?
            }
            ExprKind::Binary(operator @ ("&&" | "||"), a, b) => {
                let (decisive, sides) = (operator == "||", [a, b].map(|it| self.outcome(it, answer, depth)));
                if sides.contains(&Some(decisive)) { decisive } else { sides[0].and(sides[1])? }
            }
            ExprKind::Local(_) if depth == 0 => {
                self.outcome(self.purpose(self.fresh_variable(tested)?)?, answer, 1)?
            }
            _ => self.is_checker(tested).then_some(answer)?,
        };
        Some(outcome == when)
    }

    /// The outcome of `condition` for an honest value that is not NULL, where that decides it.
    pub fn honest_outcome(&self, condition: ExprId) -> Option<bool> {
        let new = self.new_function();
        let (tested, when) = syntax::null_test(new, condition);
        let outcome = match new[tested].kind {
            ExprKind::Binary(operator @ ("&&" | "||"), a, b) => {
                let (decisive, sides) = (operator == "||", [a, b].map(|it| self.honest_outcome(it)));
                if sides.contains(&Some(decisive)) { decisive } else { sides[0].and(sides[1])? }
            }
            _ if self.is_checker(tested) => Call::built_in(new, tested).is_none_or(|it| can_pass(&it)),
            _ => {
                let checks = new.calls().filter(|&it| self.is_checker(it));
                let mut values =
                    checks.filter_map(|it| new.arguments(it).first()).map(|&it| Expr::of(new, it));
                let is_pointer = new.unit.is_pointer(&new.type_of(tested));
                (is_pointer && values.any(|it| it.is_at(new, tested))).then_some(true)?
            }
        };
        Some(outcome == when)
    }

    /// The outcome that means a failed check. `None` where no oracle tells.
    pub fn failing_outcome(&self, condition: ExprId) -> Option<bool> {
        self.outcome(condition, false, 0).or(self.outcome(condition, true, 0).map(|it| !it))
    }

    /// Whether `now` does what `was` did for as long as its guards pass.
    pub fn fits(&self, was: ExprId, now: ExprId) -> bool {
        self.fits_within(was, now, self.fresh.len())
    }

    /// `copies` bounds the way through fresh variables, which may be defined by each other.
    fn fits_within(&self, was: ExprId, now: ExprId, copies: usize) -> bool {
        let (old, new) = (self.revision.old, self.new_function());
        let fits = |was, now| self.fits_within(was, now, copies);
        let (parts, own) = (old[was].kind.children(), new[now].kind.children());
        if self.is_same_node(was, now)
            && parts.len() == own.len()
            && parts.iter().zip(&own).all(|(a, b)| fits(*a, *b))
        {
            return true;
        }
        let stands_in = |var: Option<VarId>| {
            let Some(value) = var.and_then(|var| self.purpose(var)).filter(|_| copies > 0) else {
                return false;
            };
            let is_match = self.fits_within(was, value, copies - 1);
            if is_match {
                self.claimed.borrow_mut().insert(value);
            }
            is_match
        };
        match new[now].kind {
            ExprKind::Binary(operator @ ("&&" | "||"), a, b) => {
                [(a, b), (b, a)].into_iter().any(|(kept, added)| {
                    self.is_guard(added)
                        && self.failing_outcome(added) != Some(operator == "&&")
                        && self.honest_outcome(added) != Some(operator == "||")
                        && (self.stops(added) || (operator == "||" && self.leads_to_failure(was)))
                        && fits(was, kept)
                })
            }
            ExprKind::Conditional { condition, then: Some(then), otherwise } if self.is_guard(condition) => {
                [(then, otherwise, true), (otherwise, then, false)].into_iter().any(
                    |(kept, fallback, outcome)| {
                        self.failing_outcome(condition) != Some(outcome)
                            && self.honest_outcome(condition) != Some(!outcome)
                            && self.is_inert(fallback)
                            && self.is_in_diagnostic(was)
                            && fits(was, kept)
                    },
                )
            }
            ExprKind::Call { ref arguments, .. } if self.is_copy(now) => {
                arguments.first().is_some_and(|&it| fits(was, it))
            }
            ExprKind::Local(_) => stands_in(self.fresh_variable(now)),
            ExprKind::Assign { operator: "=", target, .. } => stands_in(self.fresh_variable(target)),
            ExprKind::Cast(ref ty, inner) if new.unit.is_pointer(ty) => fits(was, inner),
            _ => false,
        }
    }

    fn is_same_node(&self, was: ExprId, now: ExprId) -> bool {
        use ExprKind::*;
        let (old, new) = (self.revision.old, self.new_function());
        match (&old[was].kind, &new[now].kind) {
            (Local(a), Local(b)) => old[*a].name == new[*b].name,
            (Global(a), Global(b)) | (String(a), String(b)) => a == b,
            (Constant(Some(a)), Constant(Some(b))) => a == b,
            (Constant(_), Constant(_)) | (Block(_), Block(_)) => Expr::of(old, was) == Expr::of(new, now),
            (Member { field: a, is_arrow: x, .. }, Member { field: b, is_arrow: y, .. }) => (a, x) == (b, y),
            (Unary(a, _), Unary(b, _)) | (Binary(a, ..), Binary(b, ..)) => a == b,
            (Assign { operator: a, .. }, Assign { operator: b, .. }) => a == b,

            (Step { is_up: a, .. }, Step { is_up: b, .. }) => {
                a == b && expr::steps_first(old, was) == expr::steps_first(new, now)
            }
            (Cast(a, _), Cast(b, _)) => a.declare("") == b.declare(""),
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        }
    }
}

/// Whether the constants that an oracle is given leave any honest value.
fn can_pass(call: &Call) -> bool {
    let constant = |amount: &Amount| call.function.constant(amount.operand()?);
    match &call.proves()[..] {
        [Requirement::AtMost(min, _), Requirement::AtMost(_, max)] => {
            constant(min).zip(constant(max)).is_none_or(|(min, max)| min <= max)
        }
        [Requirement::Memory { shape: Shape::String, size: Some(most), .. }] => {
            !matches!(constant(most), Some(0 | 1))
        }
        _ => true,
    }
}
