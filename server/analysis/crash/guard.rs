//! Whether the value is properly checked on its way from the crossing to the site.

use super::activation::Activations;
use super::trace::{Deed, Hop};
use crate::analysis::interface::Interface;
use crate::analysis::need::{Claim, Need};
use crate::c::{Effect, Event, ExprId, ExprKind, Function, Path, Point, Root, StmtKind};

/// The most copies of a value that are followed in search of its check.
const MOST_COPIES: usize = 32;

pub struct Guards<'a> {
    pub need: Need<'a>,
    pub interface: &'a Interface<'a>,
    pub activations: &'a Activations<'a>,
    /// From the site back to the crossing.
    pub chain: &'a [Hop],
}

impl Guards<'_> {
    pub fn hold(&self) -> bool {
        self.need.claims().iter().all(|&claim| self.chain.iter().any(|hop| self.holds_at(hop, claim)))
    }

    fn holds_at(&self, hop: &Hop, claim: Claim) -> bool {
        let function = &self.activations[hop.activation].function;
        let is_checked_after = match hop.deed {
            Deed::Stored { assignment } => self.is_checked_after(function, assignment.or(hop.expr), claim),
            _ => false,
        };
        is_checked_after || self.is_checked_before(function, hop, claim)
    }

    /// Whether every way to the hop tests the value, or gives it one that is not the attacker's.
    fn is_checked_before(&self, function: &Function, hop: &Hop, claim: Claim) -> bool {
        let graph = function.graph();
        let mut queries = vec![(hop.point, hop.path.clone())];
        let (mut is_tested, mut is_open, mut next) = (false, false, 0);
        while let Some((start, path)) = queries.get(next).cloned() {
            next += 1;
            if let Root::Result(call) = path.root {
                is_open |= !path.steps.is_empty() || self.may_be_hostile(function, call);
                continue;
            }
            graph.walk_back(start, |point| {
                is_open |= point == Point::ENTRY;
                if let Some(is_real_test) =
                    self.need.is_settled_by(function, graph.event(point), &path, claim)
                {
                    is_tested |= is_real_test;
                    return false;
                }
                let mut goes_on = true;
                for effect in function.effects(point, &path) {
                    goes_on &= !effect.replaces();
                    match effect {
                        Effect::Assigned { value, rest, .. } => {
                            for operand in value.map(|value| function.operands(value)).unwrap_or_default() {
                                let copy = function.path(operand.expr).map(|path| path.then(&rest));
                                let query = copy
                                    .filter(|it| !it.is_address())
                                    .map(|it| (graph.point(operand.expr), it));
                                is_open |= operand.is_changed && claim.is_about_number();
                                queries.extend(query.filter(|query| !queries.contains(query)));
                            }
                        }
                        // A pointer that walks along what was checked is fine.
                        Effect::Adjusted { .. } => is_open |= claim.is_about_number(),
                        Effect::Exposed { call, .. } => is_open |= self.may_be_hostile(function, call),
                    }
                }
                goes_on && !is_open
            });
            if is_open || queries.len() > MOST_COPIES {
                return false;
            }
        }
        is_tested && !is_open
    }

    /// Whether a call is a crossing, or is the one that gave the value in the crash.
    fn may_be_hostile(&self, function: &Function, call: ExprId) -> bool {
        let is_same = |hop: &&Hop| std::ptr::eq(&*self.activations[hop.activation].function, function);
        !self.interface.entries_at(function, call).is_empty()
            || function.callee(call).is_none()
            || self.chain.iter().filter(is_same).any(|hop| hop.path.root == Root::Result(call))
    }

    /// Whether the function tests what it stored, and acts on a failure, before it returns.
    fn is_checked_after(&self, function: &Function, stored: Option<ExprId>, claim: Claim) -> bool {
        let graph = function.graph();
        let Some((stored, path)) = stored.and_then(|expr| Some((expr, function.path(expr)?))) else {
            return false;
        };
        let crossing = function.ancestors(stored).find(|&it| !function.arguments(it).is_empty());
        let mut is_tested = false;
        let escapes = graph.connects(graph.point(crossing.unwrap_or(stored)), Point::EXIT, |point| {
            let event = graph.event(point);
            let opposite = match event {
                Event::Assume(condition, outcome) if acts_on(function, condition, &path) => {
                    Event::Assume(condition, !outcome)
                }
                _ => Event::None,
            };
            let passed = self.need.is_settled_by(function, event, &path, claim);
            is_tested |= passed == Some(true);
            passed.is_some() || self.need.is_settled_by(function, opposite, &path, claim) == Some(true)
        });
        is_tested && !escapes
    }
}

/// Whether the `if` around a condition leaves, or replaces the value, in one of its branches.
fn acts_on(function: &Function, condition: ExprId, path: &Path) -> bool {
    let Some(statement) = function[condition].stmt else { return false };
    let is_inside = |span| function[statement].span.contains(span);
    let leaves = function.ast.stmts().any(|(_, it)| {
        matches!(it.kind, StmtKind::Return(_) | StmtKind::Goto(_) | StmtKind::Break | StmtKind::Continue)
            && is_inside(it.span)
    });
    let replaces = function.ast.exprs().any(|(id, it)| {
        matches!(it.kind, ExprKind::Assign { .. })
            && is_inside(it.span)
            && function.path(id).is_some_and(|it| it.is_same(path))
    });
    leaves || replaces
}
