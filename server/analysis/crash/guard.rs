//! Whether the value of a crash is now properly checked on its way from the crossing to its uses.

use super::activation::Activations;
use super::description::Description;
use super::drift::{self, Expected};
use super::link::Linker;
use super::search::Candidate;
use super::trace::{Hop, Origin, Transfer};
use super::{Case, overrun, rank};
use crate::analysis::interface::Interface;
use crate::analysis::site::Site;
use crate::c::{ExprId, ExprKind, Function, Root, Use, UseKind};
use crate::checks::proof::{Route, Source, Target, Verdict, prove};
use crate::checks::{Amount, Requirement, Shape};
use crate::finding::{Fault, Finding, Gap, Status, Usage};

/// Whether the crash can still be laid to the value that was traced.
#[derive(PartialEq)]
pub enum Blame {
    Stands,
    /// The pointer was NULL, and the source as it was reported tests the traced one for that.
    Refuted,
}

impl Case<'_> {
    /// Sets the status and the gap of `finding` by the tests on its value's way. `expected` is where the report
    /// puts the use.
    pub(super) fn judge_guard(
        &self,
        finding: &mut Finding,
        placed: &Description,
        expected: Option<Expected>,
    ) -> Blame {
        let &Description { activations, candidate: best, suspect, chain, site, .. } = placed;
        let function = &*activations[best.activation].function;
        let crashed = suspect.and_then(|it| it.value?.exact()).map(i128::from);
        let verdict = verdict(self.interface, activations, best, site, chain, crashed);
        finding.gap = match verdict {
            Verdict::OnlyMapped => Some(Gap::OnlyMapped),
            Verdict::Open(gap @ Some(Gap::Null)) if self.interface.attack.compartment.layer.is_some() => gap,
            _ => None,
        };
        // A canary is mapped, so only a check of ownership guards against it.
        if verdict == Verdict::Met || (verdict == Verdict::OnlyMapped && !self.crash.hit_canary()) {
            finding.status = Status::Guarded;
        }
        if self.crash.is_plain() {
            let is_as_reported =
                expected.is_some_and(|it| it.is_as_reported(function, drift::whole(function, best.used.at)));
            // Every function on the value's way is on the stack, so a new line for a test would have shown.
            let is_unchanged = is_as_reported
                && self.stack.is_unchanged()
                && self.interface.attack.compartment.layer.is_none()
                && chain.iter().all(|it| activations[it.activation].level.is_some());
            let is_null = self.crash.address == Some(rank::extent(function, best.used).map_or(0, |it| it.0));
            if is_unchanged
                && is_null
                && self.crash.is_near_null()
                && verdict == Verdict::Open(Some(Gap::OnlyNull))
            {
                return Blame::Refuted;
            }
            let was_in_place = is_unchanged || expected.is_some_and(|it| it.has_guards(function, best.used));
            self.weigh_guard(finding, site, verdict, expected, was_in_place);
        }
        Blame::Stands
    }

    /// Holds what the proof says of a plain report's checks against what the crash shows.
    fn weigh_guard(
        &self,
        finding: &mut Finding,
        site: &Site,
        verdict: Verdict,
        expected: Option<Expected>,
        was_in_place: bool,
    ) {
        let (crash, contracts) = (self.crash, &self.interface.contracts);
        let is_owned = verdict == Verdict::Met && self.interface.attack.compartment.protects_memory();
        // No bound of the victim's says how much lies in the attacker's block.
        let is_short = || {
            let linker =
                Linker { interface: self.interface, stack: self.stack, crash, suspects: self.suspects };
            crash.fault == Fault::OutOfBounds
                && matches!(site.usage, Usage::Pass { .. })
                && self.interface.attack.compartment.layer.is_none()
                && linker.has_attacker_made_block()
        };
        if overrun::is_overrun(crash, contracts, site) {
            let is_guarded = is_owned
                || (verdict.cannot_crash() && overrun::has_bounded_check(crash, contracts, site))
                || overrun::has_new_test(site, expected);
            finding.status = Status::Guarded;
            if !is_guarded || was_in_place {
                overrun::describe(crash, site, finding);
            }
        } else if finding.status == Status::Guarded && was_in_place {
            (finding.status, finding.gap) = (Status::Open, Some(Gap::Crashed));
        } else if finding.status == Status::Guarded && is_short() {
            overrun::describe(crash, site, finding);
        } else if matches!(crash.fault, Fault::Stale | Fault::BadFree) && !is_owned {
            // What has been freed is still mapped.
            (finding.status, finding.gap) = (Status::Open, None);
        }
    }
}

/// `chain` leads from the use that crashed back to the crossing. `crashed` is the value, where the report gives it.
fn verdict(
    interface: &Interface,
    activations: &Activations,
    candidate: &Candidate,
    site: &Site,
    chain: &[Hop],
    crashed: Option<i128>,
) -> Verdict {
    let Some(mut route) =
        route(activations, chain, candidate.link.as_ref().and_then(|it| it.origin.as_ref()))
    else {
        return Verdict::Unproved;
    };
    route.crash = Some(crashed);
    let own = (&activations[candidate.activation].function, candidate.used);
    // What is made of a number and a pointer has the number as its offset.
    let is_scalar = site.used.is_some_and(|it| Target::takes_number(&site.function, it));
    for (function, used) in site.used.map(|it| (&site.function, it)).into_iter().chain([own]) {
        let is_offset =
            is_scalar || (used.is_changed && function.unit.is_integer(&function.type_of(used.operand)));
        let (stage, is_number) = (route.stage(function), Target::takes_number(function, used) || is_offset);
        let known = interface.contracts.requirements(function, used).all;
        let requirements = if known.is_empty() { least_requirements(function, used) } else { known };
        route.targets.push(Target {
            stage,
            used,
            roots: Route::WHOLE,
            requirements,
            is_number,
            is_filled: false,
        });
    }
    prove(interface, &route).verdicts.into_iter().fold(Verdict::Unreached, Verdict::and)
}

/// For a callee of which only the crash shows that it relies on the value.
fn least_requirements(function: &Function, used: Use) -> Vec<Requirement> {
    let UseKind::Argument(index) = used.kind else { return Vec::new() };
    let argument = function.arguments(used.at)[index];
    match Target::takes_number(function, used) {
        true => vec![Requirement::Allocation(Amount::Value(argument))],
        false => vec![Requirement::memory(Shape::Opaque, argument, None).or_null()],
    }
}

fn route(activations: &Activations, chain: &[Hop], origin: Option<&Origin>) -> Option<Route> {
    let function = |hop: &Hop| &activations[hop.activation].function;
    let first = chain.last()?;
    let source = match (origin, first.path.root) {
        (Some(&Origin::Result { call, .. }), _) => Source::Result(call),
        (Some(&Origin::Written { call, argument, .. }), _) => Source::Written(call, argument),
        (Some(&Origin::Parameter { index, .. }), _) => Source::Parameter(index),
        (None, Root::Result(call)) => Source::Result(call),
        (None, _) => Source::Unknown,
    };
    let mut route = Route::new(function(first), source);
    // How many calls have taken the value inwards, and not given it back.
    let mut depth = 0;
    for (index, hop) in chain.iter().enumerate().rev() {
        let (own, stage) = (function(hop), route.stage(function(hop)));
        let holds = |&it: &ExprId| {
            !matches!(own[it].kind, ExprKind::Cast(..) | ExprKind::Assign { .. })
                && own.path(it).is_some_and(|it| matches!(it.after(&hop.path), Some(([], _))))
        };
        route.stages[stage]
            .reads
            .extend(own.ast.exprs().map(|it| it.0).filter(holds).map(|it| (it, Route::WHOLE)));
        let Some(next) = index.checked_sub(1).map(|it| function(&chain[it])) else { break };
        let next_stage = route.stage(next);
        match hop.transfer {
            Transfer::Passed { call } => {
                route.link(own, call, next, false);
                depth += 1;
            }
            Transfer::Returned => {
                let calls = next.calls().filter(|&it| next.callee(it) == Some(own.name));
                calls.for_each(|call| _ = route.link(next, call, own, true));
                route.stages[next_stage].is_root |= depth == 0;
                depth = depth.max(1) - 1;
            }
            Transfer::Stored { assignment } => {
                // The place that is stored to is read by the tests after the store.
                let targets = assignment.and_then(|it| own.path(it));
                let is_target =
                    |&it: &_| targets.as_ref().zip(own.path(it)).is_some_and(|(a, b)| a.is_same(&b));
                route.stages[stage]
                    .reads
                    .extend(own.ast.exprs().map(|it| it.0).filter(is_target).map(|it| (it, Route::WHOLE)));
                route.stages[stage].is_writer = true;
                (route.stages[next_stage].is_root, route.stages[next_stage].is_reader, depth) =
                    (true, true, 0);
            }
            Transfer::Used | Transfer::Copied => {}
        }
    }
    Some(route)
}
