//! What a function of the project's own, such as `is_valid(n)` or `require(n)`, shows about a number.

use rustc_hash::FxHashSet;

use super::proof::{Proof, Tests};
use super::scope::Scope;
use crate::c::{Event, ExprId, ExprKind, Function, Path, Point, Root};

/// A helper has few ways through it.
const MOST_STATES: usize = 2000;

/// For each way through the helper: what it returns, if that is known, and what holds of the value then.
pub struct Verdicts(Vec<(Option<i128>, Proof)>);

impl Verdicts {
    /// What holds on every way whose result `fits`.
    pub fn given(&self, fits: impl Fn(i128) -> bool) -> Proof {
        let ways = self.0.iter().filter(|(result, _)| result.is_none_or(&fits));
        ways.map(|(_, proof)| *proof).reduce(Proof::either).unwrap_or_default()
    }
}

/// `None` unless `call` is to a function that tests the integer in its argument `index`, and leaves it unchanged.
pub fn verdicts(scope: &Scope, caller: &Function, call: ExprId, index: usize) -> Option<Verdicts> {
    let size = |function: &Function, ty| function.unit.layout(ty).filter(|_| function.unit.is_integer(ty));
    let passed = caller.type_of(caller.uncast(caller.arguments(call)[index]));
    let passed = size(caller, &passed)?.size;
    let helper = scope.definition(caller.callee(call)?, caller)?;
    let var = *helper.parameters.get(index)?;
    let (body, path) = (scope.body(&helper), Path::new(Root::Local(var)));
    if size(&helper, &helper[var].ty)?.size < passed
        || body.changes(path.root).any(|point| helper.effects(point, &path).next().is_some())
        || !scope.interface.attack.is_victims(&helper.source)
    {
        return None;
    }
    let tests = Tests {
        function: &helper,
        policy: scope.policy,
        is_value: &|expr| helper.path(expr).is_some_and(|own| own == path),
        is_hostile: &|_| false,
        only_value: &|_| None,
        verdicts: &|_, _| None,
    };
    let (graph, returned) = (helper.graph(), FxHashSet::from_iter(helper.returned_values()));
    let (mut pending, mut seen, mut ways) =
        (vec![(Point::ENTRY, Proof::default())], FxHashSet::default(), Vec::new());
    while let Some((point, mut proof)) = pending.pop() {
        if seen.len() > MOST_STATES {
            return None;
        }
        if !seen.insert((point, proof)) {
            continue;
        }
        match graph.event(point) {
            Event::Assume(condition, outcome) => proof = assumed(&tests, condition, outcome, proof),
            Event::Evaluate(value) if returned.contains(&value) => {
                let is_truth = matches!(
                    helper[value].kind,
                    ExprKind::Unary("!", _)
                        | ExprKind::Binary("&&" | "||" | "<" | "<=" | ">" | ">=" | "==", ..)
                ) || helper.callee(value).is_some_and(|name| name == "is_in_domain");
                match helper.constant(value) {
                    None if is_truth => {
                        let outcomes = [true, false].into_iter();
                        ways.extend(
                            outcomes
                                .filter_map(|it| Some((Some(it.into()), tests.assume(value, it, proof)?))),
                        );
                    }
                    result => ways.push((result, proof)),
                }
                continue;
            }
            Event::Evaluate(call) if scope.never_returns(&helper, call) => continue,
            _ if point == Point::EXIT => ways.push((None, proof)),
            _ => {}
        }
        pending.extend(graph.successors(point).iter().map(|&next| (next, proof)));
    }
    ways.iter().any(|(_, proof)| proof.is_tested()).then_some(Verdicts(ways))
}

/// A way on which the attacker has no choice of the value is as good as one with bounds.
fn assumed(tests: &Tests, condition: ExprId, outcome: bool, proof: Proof) -> Proof {
    tests.assume(condition, outcome, proof).unwrap_or(Proof::PINNED)
}
