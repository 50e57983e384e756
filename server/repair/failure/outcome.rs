//! Whether a branch ends in a failure that somebody learns of.
//!
//! The branch is run on constants to what it returns, and then each caller is run on from its call with that result.
//! Every path has to end in an exit status other than 0, or in a server's dropping its request with a diagnostic. A caller that
//! cannot be seen, such as a library that calls back, may take any value for success.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use super::branch::Branch;
use super::report;
use crate::c::library::{self, ExitStatus};
use crate::c::{Effect, Event, ExprId, ExprKind, Function, Point, StmtId, StmtKind, Type, VarId};
use crate::policy::Model;
use crate::repair::context::Context;
use crate::repair::syntax;

/// The most points that one question visits, and the most calls that a result is followed out of.
const MOST_STEPS: usize = 40_000;
const MOST_DEPTH: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    Number(i128),
    NonZero,
}

/// What is known on one path.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    locals: BTreeMap<VarId, Known>,
    /// The parts of the statement that is running.
    values: BTreeMap<ExprId, Known>,
    /// The `if` or `switch` whose way a known value has last decided.
    decided: Option<StmtId>,
}

struct Search {
    steps: Cell<usize>,
}

pub fn is_failure(context: &Context, branch: &Branch) -> bool {
    let (function, search) = (&*context.function, Search { steps: Cell::new(0) });
    let exprs = || branch.path().flat_map(|it| syntax::exprs_in(function, function[it].span));
    let Some(first) = exprs().map(|it| function.graph().point(it)).filter(|&it| it != Point::ENTRY).min()
    else {
        return false;
    };
    // Other jumps lead to the tail too, so it is the `if` that shows what its variables hold.
    let test =
        syntax::parts(function, branch.condition).into_iter().map(|it| function.graph().point(it)).max();
    let state = test.map(|it| State::at(function, it)).unwrap_or_default();
    let results = search.run(context, vec![first], state, None, MOST_DEPTH);
    results.is_some_and(|all| all.into_iter().all(|it| search.is_taken_for_failure(context, it, MOST_DEPTH)))
}

/// Whether the process or the thread's own work ends in the call, by its declaration or by its source.
pub fn never_returns(context: &Context, call: ExprId) -> bool {
    let function = &*context.function;
    let has_no_exit = |it: std::sync::Arc<Function>| {
        !it.has_errors && !it.graph().connects(Point::ENTRY, Point::EXIT, |_| false)
    };
    function.callee(call).is_some_and(|name| {
        function.graph().successors(function.graph().point(call)).is_empty()
            || (checks_nothing(function, call)
                && context.program.definition(name, function).is_some_and(has_no_exit))
    })
}

/// Only a call whose result is dropped is worth reading the callee for.
fn checks_nothing(function: &Function, call: ExprId) -> bool {
    function[syntax::with_casts(function, call)].parent.is_none()
}

impl Search {
    fn is_taken_for_failure(&self, context: &Context, result: Known, depth: usize) -> bool {
        let function = &*context.function;
        if function.name == "main" {
            return is_failing_status(Some(result));
        }
        // An error's diagnostic is told from any other by the value that leads to it.
        let is_negative = matches!(result, Known::Number(..0));
        let is_null = result == Known::Number(0) && function.unit.is_pointer(&function.returns);
        let references = context.program.references(function);
        let calls = Vec::from_iter(
            references.calls.into_iter().filter(|(it, _)| !context.is_attackers(&it.source.name)),
        );
        // What the attacker makes of a safebox's answer is its own affair.
        let is_entry = context.policy.compartments.iter().any(|it| {
            it.model != Model::Sandbox
                && Some(&it.name) == context.finding.victim.as_ref()
                && it.exports(&function.name)
        });
        let is_known =
            if is_entry { is_negative || is_null } else { !references.has_unknown && !calls.is_empty() };
        is_known
            && depth > 0
            && calls.into_iter().all(|(caller, call)| {
                let (start, outer) = (caller.graph().point(call), context.within(caller.clone()));
                let result = converted(&caller, &caller.type_of(call), Some(result));
                let state = State {
                    values: result.map(|it| (call, it)).into_iter().collect(),
                    ..State::at(&caller, start)
                };
                let results = match is_returned(&caller, call) {
                    true => result.map(|it| BTreeSet::from([it])),
                    false => self.run(
                        &outer,
                        caller.graph().successors(start).into(),
                        state,
                        Some((start, is_negative || is_null)),
                        depth,
                    ),
                };
                results.is_some_and(|all| {
                    all.into_iter().all(|it| self.is_taken_for_failure(&outer, it, depth - 1))
                })
            })
    }

    /// What the function returns on the paths from `starts` that have not failed by then. `None` if that is not known,
    /// or if one ends well. `call` is the point of the call that has failed, and whether a diagnostic will do.
    fn run(
        &self,
        context: &Context,
        starts: Vec<Point>,
        state: State,
        call: Option<(Point, bool)>,
        depth: usize,
    ) -> Option<BTreeSet<Known>> {
        let (function, graph) = (&*context.function, context.function.graph());
        let mut pending = Vec::from_iter(starts.into_iter().map(|it| (it, state.clone())));
        let (mut seen, mut results, mut has_ended) = (BTreeSet::new(), BTreeSet::new(), false);
        let unaffected = state.locals;
        while let Some((point, mut state)) = pending.pop() {
            let is_forgotten = call.is_some_and(|it| it.0 == point)
                && state.locals.iter().all(|(var, it)| unaffected.get(var) == Some(it));
            if point == Point::EXIT || is_forgotten || self.steps.replace(self.steps.get() + 1) > MOST_STEPS {
                return None;
            } else if !seen.insert((point, state.clone())) {
                continue;
            }
            match graph.event(point) {
                Event::None => {}
                Event::Declare(var) => {
                    let value = function[var].init.and_then(|it| state.value(function, it));
                    state.assign(function, var, value);
                }
                Event::Assume(condition, outcome) => {
                    match state.value(function, condition).map(Known::is_true) {
                        Some(known) if known != outcome => continue,
                        Some(_) => state.decided = function[condition].stmt,
                        None => drop(
                            state
                                .values
                                .insert(condition, if outcome { Known::NonZero } else { Known::Number(0) }),
                        ),
                    }
                }
                Event::Select { value, label } => {
                    if let (Some(Known::Number(own)), Some(label)) =
                        (state.value(function, value), function.constant(label))
                        && own != label
                    {
                        continue;
                    }
                }
                Event::Evaluate(expr) => {
                    state.evaluate(function, expr);
                    let is_told = call.is_some_and(|it| it.1)
                        && state.decided.is_some_and(|it| drops_request(context, it, expr));
                    let is_ending = !is_told && never_returns(context, expr);
                    if is_told || is_ending || is_returned(function, expr) {
                        match () {
                            () if is_told => {}
                            () if is_ending => self.exits_badly(context, expr, &state, depth).then_some(())?,
                            () => drop(results.insert(state.value(function, expr)?)),
                        }
                        has_ended = true;
                        continue;
                    }
                }
            }
            pending.extend(graph.successors(point).iter().map(|&it| (it, state.clone())));
        }
        has_ended.then_some(results)
    }

    /// For a call that does not return.
    fn exits_badly(&self, context: &Context, call: ExprId, state: &State, depth: usize) -> bool {
        let function = &*context.function;
        let Some(name) = function.callee(call).filter(|_| depth > 0) else { return false };
        let arguments = Vec::from_iter(function.arguments(call).iter().map(|&it| state.value(function, it)));
        match (
            context.program.definition(name, function).filter(|_| name != library::STOP),
            library::exit_status(&name),
        ) {
            (Some(callee), _) => {
                let known = callee.parameters.iter().zip(arguments).filter_map(|(&var, it)| Some((var, it?)));
                let state = State { locals: known.collect(), ..State::default() };
                self.run(&context.within(callee), vec![Point::ENTRY], state, None, depth - 1)
                    .is_some_and(|it| it.is_empty())
            }
            (None, Some(ExitStatus::Failure)) => true,
            (None, Some(ExitStatus::FirstArgument)) => {
                is_failing_status(arguments.first().copied().flatten())
            }
            (None, None) => false,
        }
    }
}

/// Whether `call` is a diagnostic in the first branch of `decided`, after which an endless loop takes its next turn.
/// Anywhere else the program may warn, and then go on as if all were well.
fn drops_request(context: &Context, decided: StmtId, call: ExprId) -> bool {
    let function = &*context.function;
    let StmtKind::If { then, .. } = function[decided].kind else { return false };
    let Some(server) =
        syntax::around(function, decided).find(|&it| syntax::loop_body(function, it).is_some())
    else {
        return false;
    };
    let last = |block| syntax::statements(function, block).pop();
    let goes_on = last(then).is_some_and(|it| matches!(function[it].kind, StmtKind::Continue))
        || (syntax::loop_body(function, server).and_then(last) == Some(decided)
            && !syntax::may_jump(function, then));
    function[then].span.contains(function[call].span)
        && goes_on
        && syntax::condition(function, server).is_none_or(|it| function.constant(it).is_some())
        && report::is_diagnostic(context, call)
}

fn is_failing_status(status: Option<Known>) -> bool {
    status.is_some_and(|it| !matches!(it, Known::Number(number) if number % 256 == 0))
}

fn is_returned(function: &Function, expr: ExprId) -> bool {
    function[expr]
        .stmt
        .is_some_and(|it| matches!(function[it].kind, StmtKind::Return(Some(own)) if own == expr))
}

/// What `value` becomes in a narrower or an unsigned type.
fn converted(function: &Function, ty: &Type, value: Option<Known>) -> Option<Known> {
    let Type::Number(number) = function.unit.resolve(ty) else { return value };
    let bits = 8 * u32::from(number.bytes.min(8));
    match value? {
        known if number.spelling == "_Bool" => Some(Known::truth(known.is_true())),
        // It may have been any multiple of 256.
        Known::NonZero => (bits >= 32).then_some(Known::NonZero),
        // A comparison would convert its other side too.
        Known::Number(..0) if !number.is_signed && bits >= 32 => Some(Known::NonZero),
        Known::Number(own) if number.is_signed => Some(Known::Number(own << (128 - bits) >> (128 - bits))),
        Known::Number(own) => Some(Known::Number(own & ((1 << bits) - 1))),
    }
}

impl Known {
    fn is_true(self) -> bool {
        self != Self::Number(0)
    }

    fn truth(is_true: bool) -> Self {
        Self::Number(is_true.into())
    }
}

impl State {
    /// Knows the variables that the function returns, where they can only hold one constant at `point`.
    fn at(function: &Function, point: Point) -> Self {
        let constant = |expr: ExprId| {
            let ExprKind::Local(var) = function[expr].kind else { return None };
            let reaching = function.reaching(point, &function.path(expr)?);
            let [(_, Effect::Assigned { value: Some(value), .. })] = reaching.effects[..] else {
                return None;
            };
            Some((
                var,
                function.constant(value).filter(|_| !reaching.from_entry && !function[var].is_static)?,
            ))
        };
        let mut state = Self::default();
        for (var, value) in
            function.returned_values().flat_map(|it| syntax::parts(function, it)).filter_map(constant)
        {
            state.assign(function, var, Some(Known::Number(value)));
        }
        state
    }

    /// The graph has no point for the operators that only choose a way, so those are worked out here.
    fn value(&self, function: &Function, expr: ExprId) -> Option<Known> {
        let truth = |it| self.value(function, it).map(Known::is_true);
        match function[expr].kind {
            ExprKind::Unary("!", inner) => truth(inner).map(|it| Known::truth(!it)),
            ExprKind::Binary(operator @ ("&&" | "||"), a, b) => {
                let decisive = operator == "||";
                Some(Known::truth(if truth(a)? == decisive { decisive } else { truth(b)? }))
            }
            _ => self.values.get(&expr).copied().or(function.constant(expr).map(Known::Number)),
        }
    }

    fn assign(&mut self, function: &Function, var: VarId, value: Option<Known>) {
        match converted(function, &function[var].ty, value) {
            Some(value) => self.locals.insert(var, value),
            None => self.locals.remove(&var),
        };
    }

    fn evaluate(&mut self, function: &Function, expr: ExprId) {
        self.values.retain(|&it, _| function[it].stmt == function[expr].stmt && it != expr);
        let of = |it| self.value(function, it);
        let value = match function[expr].kind {
            ExprKind::Local(var) => self.locals.get(&var).copied(),
            ExprKind::Cast(_, inner) | ExprKind::Comma(_, inner) => of(inner),
            ExprKind::Assign { operator: "=", value, .. } => of(value),
            ExprKind::Assign { operator: "|=", target: a, value: b } | ExprKind::Binary("|", a, b) => {
                [a, b].into_iter().any(|it| of(it).is_some_and(Known::is_true)).then_some(Known::NonZero)
            }
            ExprKind::Conditional { condition, then, otherwise } => of(condition)
                .and_then(|it| of(if it.is_true() { then.unwrap_or(condition) } else { otherwise })),
            ExprKind::Unary("-", inner) => {
                of(inner).map(|it| if let Known::Number(own) = it { Known::Number(-own) } else { it })
            }
            ExprKind::Binary(operator, a, b) => of(a).zip(of(b)).and_then(|(a, b)| compared(operator, a, b)),
            ExprKind::Call { ref arguments, .. }
                if function.callee(expr).is_some_and(|it| it == "__builtin_expect") =>
            {
                arguments.first().and_then(|&it| of(it))
            }
            _ => None,
        };
        let value = converted(function, &function.type_of(expr), value);
        self.values.extend(value.map(|it| (expr, it)));
        if let Some(&ExprKind::Local(var)) = syntax::target(function, expr).map(|it| &function[it].kind) {
            self.assign(function, var, value);
        }
    }
}

fn compared(operator: &str, a: Known, b: Known) -> Option<Known> {
    let order = match (a, b) {
        (Known::Number(a), Known::Number(b)) => a.cmp(&b),
        (Known::NonZero, Known::Number(0)) | (Known::Number(0), Known::NonZero)
            if matches!(operator, "==" | "!=") =>
        {
            std::cmp::Ordering::Less
        }
        _ => return None,
    };
    Some(Known::truth(match operator {
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ => return None,
    }))
}
