//! On a platform, tells the uses that are seen to lack a check from those that only lack a proof.
//!
//! Such code checks most values as they arrive, and then takes them a long way, over which a proof loses its facts
//! and a flow can be a false one. So a use counts as seen only near to where its value has arrived.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::follow::{Node, Reach, Sink};
use super::limits::MOST_PLATFORM_MOVES;
use super::room::{self, is_in_array};
use super::scope::Scope;
use crate::analysis::steps::place_of;
use crate::c::{ExprId, ExprKind, Function, UseKind};
use crate::checks::proof::{
    Project, Proof, Roots, Route, Target, Tested, Verdict, clause_of, prove_isolated,
};
use crate::checks::{Amount, Requirement, Shape};
use crate::finding::{Gap, Place, Role};
use crate::policy::layer::Rule;

/// The most moves between functions after which a use is still seen: for a value that a check speaks of, for one
/// that is compared, and for any other.
const MOST_MOVES: [usize; 3] = [1, 2, MOST_PLATFORM_MOVES];
/// How many functions of one route are run by themselves.
const MOST_ISOLATED: usize = 24;

/// What is known of one route's targets before they are proved.
pub struct Doubt {
    tested: Tested,
    /// For each target, the least moves by which the value gets there.
    moves: Vec<usize>,
}

impl Doubt {
    /// Tells the route which of its targets are too far to be worth much effort.
    pub fn new(scope: &Scope, route: &mut Route, moves: Vec<usize>) -> Self {
        let doubt = Self { tested: Tested::of(scope.interface, route), moves };
        route.is_near = (0..route.targets.len()).map(|it| !doubt.is_far(route, it)).collect();
        doubt
    }

    fn is_far(&self, route: &Route, target: usize) -> bool {
        // What lies behind a checked pointer has come as far as that.
        let checked = if self.tested.checked & Route::WHOLE != 0 { Roots::MAX } else { self.tested.checked };
        let kinds = [checked, self.tested.compared, Roots::MAX];
        let rank = kinds.iter().position(|it| it & route.targets[target].roots != 0);
        self.moves[target] > MOST_MOVES[rank.unwrap_or(0)]
    }

    /// Runs by itself each function with a use that was given up, or is open in spite of a test there, the nearest first.
    pub fn retry(&self, scope: &Scope, route: &Route, proof: &mut Proof) {
        let mut by_stage = BTreeMap::<usize, Vec<usize>>::new();
        for (index, it) in route.targets.iter().enumerate() {
            let is_retried = match proof.verdicts[index] {
                Verdict::Open(_) => self.tested.is_tested_in(route, (it.stage, it.used.at), it.roots),
                verdict => verdict == Verdict::Unproved,
            };
            if is_retried && !self.is_far(route, index) {
                by_stage.entry(it.stage).or_default().push(index);
            }
        }
        let mut groups = Vec::from_iter(by_stage.into_values());
        groups.sort_by_key(|all| all.iter().map(|&it| self.moves[it]).min());
        for targets in groups.into_iter().take(MOST_ISOLATED) {
            let own = prove_isolated(scope.interface, route, &targets);
            for it in targets {
                // Where the value is first read, or comes with no test, the function's own tests are the ones that count.
                let Target { stage, roots, .. } = route.targets[it];
                let is_decided = proof.verdicts[it] == Verdict::Unproved
                    && matches!(own.verdicts[it], Verdict::Open(Some(_)))
                    && (self.moves[it] == 0
                        || self.tested.arrives_untested(route, stage, roots, MOST_MOVES[1]));
                if own.verdicts[it] == Verdict::Met || is_decided {
                    proof.verdicts[it] = own.verdicts[it];
                }
            }
            proof.wrapped_tests.extend(own.wrapped_tests);
        }
    }

    /// Whether a test of the target's value can come before `at`, in the function of that stage.
    pub fn is_tested_at(&self, route: &Route, target: usize, at: (usize, ExprId)) -> bool {
        self.tested.is_tested_in(route, at, route.targets[target].roots)
    }

    /// Whether the target may well be safe.
    pub fn is_doubtful(&self, scope: &Scope, route: &Route, proof: &Proof, target: usize) -> bool {
        let (Target { stage, used, roots, requirements, .. }, moves) =
            (&route.targets[target], self.moves[target]);
        let is_tested = || !self.tested.is_untested(route, (*stage, used.at), *roots, MOST_MOVES[1]);
        let has_wrapped_test = proof.wrapped_tests.iter().any(|it| it.roots & roots != 0);
        let (function, verdict) = (&*route.stages[*stage].function, proof.verdicts[target]);
        let is_tested_elsewhere =
            || is_tested() && !self.tested.is_tested_in(route, (*stage, used.at), *roots);
        // An allocator refuses a size that is only large, and a descriptor of the project's own is an index that its code tests.
        let is_left_to_callee = |it: &Requirement| match it {
            Requirement::Allocation(_) => verdict != Verdict::Open(Some(Gap::Overflow)),
            Requirement::Memory { shape: Shape::Descriptor, .. } => {
                scope.interface.callee(function, used.at).is_some()
            }
            _ => false,
        };
        let is_known =
            |call| verdict != Verdict::Unproved && scope.interface.contracts.find(function, call).is_some();
        let may_fit = || room::is_made_to_fit(&route.stages[*stage], &route.targets[target], is_known);
        self.is_far(route, target)
            || matches!(function[used.at].kind, ExprKind::Binary("<<" | ">>", ..) if used.kind == UseKind::Arithmetic)
            || requirements.iter().all(is_left_to_callee)
            || (verdict != Verdict::Open(Some(Gap::Overflow)) && may_fit())
            || match verdict {
                Verdict::Unproved => self.tested.checked & roots != 0 || moves > MOST_MOVES[1] || is_tested(),
                Verdict::Unrelated => true,
                // A test stands before the use, and may be right for a room that the proof does not know.
                Verdict::Open(None | Some(Gap::OnlyNull)) => {
                    (self.tested.compared & roots != 0
                        && !requirements.iter().any(|it| is_in_array(function, it))
                        && is_tested())
                        || (self.tested.checked & roots != 0 && is_tested_elsewhere())
                }
                Verdict::Open(Some(Gap::Overflow | Gap::IgnoredCheck | Gap::Null)) => {
                    !has_wrapped_test && if moves > 0 { is_tested() } else { is_tested_elsewhere() }
                }
                // gcc and clang make such a type unsigned.
                Verdict::Open(Some(Gap::LowerBound)) => {
                    let all = function.unit.enumerators(&function.type_of(used.operand));
                    all.is_some_and(|all| all.iter().all(|it| it.value.is_none_or(|it| it >= 0)))
                }
                Verdict::Open(Some(Gap::ShortCheck))
                    if requirements.iter().all(|it| room::is_own_length(&route.stages[*stage], it)) =>
                {
                    true
                }
                // A callee's walk along a buffer is seldom seen to keep to the length that it is given.
                Verdict::Open(Some(Gap::ShortCheck)) if moves > 0 => {
                    !is_checked_for_constant(scope, route, *roots)
                }
                _ => false,
            }
    }
}

/// Whether the value is a message's true length, and the use goes that far in memory which may be the message.
pub fn is_length_of_its_memory(reach: &Reach, sink: &Sink) -> bool {
    let Node { body, fact, .. } = &reach.nodes[sink.node];
    let stage = reach.route.stages.iter().find(|it| Arc::ptr_eq(&it.function, &body.function));
    let is_message = |at: ExprId| stage.is_some_and(|it| it.reads.contains_key(&body.function.uncast(at)));
    let fits = |it: &Requirement| match it {
        Requirement::Memory { shape, at, .. } => {
            (*shape != Shape::Writable || at.operand().is_some_and(is_message))
                && !is_in_array(&body.function, it)
        }
        other => matches!(other, Requirement::Allocation(_)),
    };
    fact.taint.is_length && sink.requirements.all.iter().all(fits)
}

/// The places at which the value stands in a test that has this gap.
pub fn faulty_tests(
    scope: &Scope,
    reach: &Reach,
    proof: &Proof,
    roots: Roots,
    gap: Option<Gap>,
    is_in_callee: bool,
) -> Vec<Place> {
    let mut found = Vec::new();
    if gap == Some(Gap::ShortCheck) {
        found.extend(checks(scope, &reach.route, roots).into_iter().map(|it| (it.0, it.1)));
        // With none but the crossing's own, a check belongs where the entry first names the pointer.
        let entry = &reach.route.stages[0];
        let reads = entry.reads.iter().filter(|it| it.1 & roots != 0).map(|it| *it.0);
        let first = reads.min_by_key(|&it| entry.function[it].span).filter(|_| found.is_empty());
        found.extend(first.filter(|_| is_in_callee).map(|it| (&*entry.function, it)));
    }
    for test in proof.wrapped_tests.iter().filter(|it| gap == Some(Gap::Overflow) && it.roots & roots != 0) {
        let stage = &reach.route.stages[test.stage];
        let is_inside = |read: ExprId| stage.function.ancestors(read).any(|it| it == test.comparison);
        let reads = stage.reads.iter().filter(|it| it.1 & roots != 0 && is_inside(*it.0));
        found.extend(reads.map(|it| *it.0).min().map(|it| (&*stage.function, it)));
    }
    found.sort_by_key(|(function, read)| (function.source.name, function[*read].span));
    found.into_iter().map(|(function, read)| place_of(function, read, Role::Presence)).collect()
}

/// Whether a check of the pointer is of a constant size or, where it has none, what the crossing gives is.
fn is_checked_for_constant(scope: &Scope, route: &Route, roots: Roots) -> bool {
    let own = checks(scope, route, roots);
    let given = clause_of(scope.interface, route, None).filter(|_| own.is_empty() && roots == Route::WHOLE);
    own.iter().any(|it| it.2)
        || given.is_some_and(|it| matches!(it.rule, Rule::Array(_)) && it.rule.operands().next().is_none())
}

/// Each read of the pointer that a check is given, with whether that check is of a constant size.
fn checks<'a>(scope: &Scope, route: &'a Route, roots: Roots) -> Vec<(&'a Function, ExprId, bool)> {
    let mut all = Vec::new();
    for stage in &route.stages {
        let function = &*stage.function;
        let calls = function.calls().filter_map(|it| scope.interface.contracts.stated(function, it));
        for proved in calls.flat_map(|it| it.proves()) {
            let Requirement::Memory { at: Amount::Value(at), size: Some(size), .. } = proved else {
                continue;
            };
            let read = function.uncast(at);
            if stage.reads.get(&read).is_some_and(|it| it & roots != 0) {
                all.push((
                    function,
                    read,
                    size.operand().is_some_and(|it| {
                        matches!(function[function.uncast(it)].kind, ExprKind::Constant(_))
                    }),
                ));
            }
        }
    }
    all
}
