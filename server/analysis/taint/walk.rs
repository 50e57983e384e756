//! Follows one fact forwards through one function, with the tests on each way.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Fate, Mention, Target, has_deref};
use super::fact::{Fact, MOST_STEPS, Standing, Steps, Taint};
use super::flood::Flood;
use super::proof::{Proof, Tests};
use super::scope::Scope;
use super::{contents, helper};
use crate::c::library;
use crate::c::{Effect, Event, ExprId, ExprKind, Path, Point, Root, Step, Type, Use, UseKind};
use crate::checks::{self, Parameter, Shape};

/// With more different proofs than this in one walk, their numbers are dropped.
const MOST_PROOFS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The function relies on the value.
    Used(Use, Taint),
    /// Another fact holds after the point.
    Next(Point, Fact),
    /// The value is in the argument, or lies these steps from it.
    Passed(Use, Steps, Taint),
    Returned(ExprId, Steps, Taint),
    /// The fact outlives the function.
    Left(Taint),
}

/// What becomes of `fact`, which holds after `start`, and whether that rests on this function alone.
pub fn walk(scope: &Scope, body: &Body, start: Point, fact: &Fact) -> (Vec<Outcome>, bool) {
    let implied = contents::implied(body, fact).into_iter().map(|it| Outcome::Next(start, it));
    let mut walk = Walk { scope, body, fact, outcomes: implied.collect(), left: Vec::new(), is_own: true };
    match fact.path.root {
        Root::Result(_) => {
            body.mentions(fact.path.root).iter().for_each(|it| _ = walk.read(it, fact.taint.proof))
        }
        _ => walk.run(start),
    }
    // A function that checks what it stored is taken to report the failure to its callers.
    let is_checked = walk.left.iter().any(|proof| proof.is_complete());
    for proof in walk.left.iter().filter(|it| it.is_complete() || !(is_checked && it.is_tested())) {
        walk.outcomes.push(Outcome::Left(Taint { proof: *proof, ..fact.taint }));
    }
    let mut seen = FxHashSet::default();
    walk.outcomes.retain(|outcome| seen.insert(outcome.clone()));
    (walk.outcomes, walk.is_own)
}

struct Walk<'a> {
    scope: &'a Scope<'a>,
    body: &'a Body,
    fact: &'a Fact,
    outcomes: Vec<Outcome>,
    left: Vec<Proof>,
    is_own: bool,
}

/// A proof, and whether a use on this way is already reported.
type State = (Proof, bool);

impl Walk<'_> {
    fn run(&mut self, start: Point) {
        let (scope, body, path) = (self.scope, self.body, &self.fact.path);
        let (function, graph) = (&*body.function, body.function.graph());
        let mentions: FxHashMap<ExprId, &Mention> =
            body.mentions(path.root).iter().map(|it| (it.expr, it)).collect();
        let names = self.names();
        let tested = self.tested(&names);
        let leans = std::cell::Cell::new(false);
        let tests = Tests {
            verdicts: &|call, index| {
                helper::verdicts(scope, function, call, index).inspect(|_| leans.set(true))
            },
            function,
            policy: scope.policy,
            is_value: &|expr| function.path(expr).is_some_and(|own| names.iter().any(|it| it.is_same(&own))),
            is_hostile: &|expr| scope.is_plainly_hostile(body, expr, self.fact),
            only_value: &|expr| match function[expr].kind {
                ExprKind::Local(var) => body.only_value(var),
                _ => None,
            },
        };
        let last_calls: FxHashSet<Point> = tested.iter().flat_map(|&it| body.last_calls(it)).collect();
        let is_requirement =
            |&it: &ExprId| function[it].parent.is_none() && !function.arguments(it).is_empty();
        let requirements: FxHashSet<ExprId> = tested.iter().copied().filter(is_requirement).collect();
        let is_count = |&it: &ExprId| {
            function.callee(it).is_some_and(|name| checks::built_in(&name).is_none())
                && function.unit.is_integer(&function.type_of(it))
                && function[it].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::Assign { .. }))
        };
        let counts: FxHashSet<ExprId> = tested.iter().copied().filter(is_count).collect();
        let is_global = matches!(path.root, Root::Global(_));
        let lasts = matches!(self.fact.standing, Standing::Stored | Standing::Written)
            && (is_global || has_deref(&path.steps));

        // Nothing happens to the fact at any other point.
        let points = (mentions.keys().map(|&it| graph.point(it)))
            .chain(tested.iter().flat_map(|&it| body.outcomes(it)))
            .chain(requirements.iter().chain(&counts).map(|&it| graph.point(it)))
            .chain(body.changes(path.root))
            .chain(last_calls.iter().copied());
        let mut flood = Flood::new(function, body.shortcuts(), points.chain([Point::EXIT]));

        let mut seen: FxHashMap<State, Vec<bool>> = FxHashMap::default();
        let mut pending: Vec<(Point, State)> = Vec::new();
        // Gives the proof with which a global variable is left to some callee on the way.
        let mut leave = |point: Point, mut state: State, pending: &mut Vec<(Point, State)>| {
            if seen.len() > MOST_PROOFS && !seen.contains_key(&state) {
                state.0 = state.0.blurred();
            }
            let marks = seen.entry(state).or_insert_with(|| vec![false; graph.points().len()]);
            let passes_call = flood.from(point, marks, |next| pending.push((next, state)));
            (passes_call && lasts && is_global).then_some(state.0)
        };
        self.left.extend(leave(start, (self.fact.taint.proof, false), &mut pending));
        while let Some((point, (mut proof, mut is_reported))) = pending.pop() {
            let mut is_leaving = point == Point::EXIT;
            match graph.event(point) {
                Event::Assume(condition, outcome) if tested.contains(&condition) => {
                    let Some(better) = tests.assume(condition, outcome, proof) else { continue };
                    proof = better;
                }
                Event::Select { value, .. } if tested.contains(&value) && (tests.is_value)(value) => continue,
                // A NULL that has been counted is an empty array, and its count keeps the uses from running.
                Event::Evaluate(call) if proof.is_null == Some(true) && counts.contains(&call) => continue,
                Event::Evaluate(expr) => {
                    if let Some(mention) = mentions.get(&expr) {
                        let known = self.outcomes.len();
                        let is_consumed = self.read(mention, proof);
                        if is_reported {
                            let repeated = |it: &Outcome| {
                                matches!(it, Outcome::Used(Use { kind: UseKind::Deref { .. }, .. }, _))
                            };
                            self.outcomes.extract_if(known.., |it| repeated(it)).for_each(drop);
                        }
                        is_reported |= is_consumed && !proof.is_complete();
                    }
                    if let ExprKind::Call { .. } = function[expr].kind {
                        let is_oracle =
                            function.callee(expr).is_some_and(|it| library::ORACLES.contains(&it.as_str()));
                        is_leaving = is_global && !is_oracle;
                        if let Some(verdicts) =
                            requirements.contains(&expr).then(|| tests.helper(expr)).flatten()
                        {
                            proof = proof.and(verdicts.given(|_| true));
                        }
                        if last_calls.contains(&point) {
                            self.is_own = false;
                            if scope.never_returns(function, expr) {
                                continue;
                            }
                        }
                    }
                }
                _ => {}
            }
            if lasts && is_leaving && !self.left.contains(&proof) {
                self.left.push(proof);
            }
            if let Some(state) = self.after_effects(point, (proof, is_reported))
                && let Some(proof) = leave(point, state, &mut pending)
                && !self.left.contains(&proof)
            {
                self.left.push(proof);
            }
        }
        self.is_own &= !leans.get();
    }

    /// The fact's path, and the variables that only ever hold the same value.
    fn names(&self) -> Vec<Path> {
        let (function, path) = (&self.body.function, &self.fact.path);
        let mut names = vec![path.clone()];
        // A test of `b` after `a = b = value` is one of `a` too.
        names.extend(self.body.mentions(path.root).iter().filter(|it| it.object.is_same(path)).filter_map(
            |it| {
                let ExprKind::Assign { target, value, .. } = function[function[it.expr].parent?].kind else {
                    return None;
                };
                let ExprKind::Assign { operator: "=", target: inner, .. } = function[value].kind else {
                    return None;
                };
                function.path(inner).filter(|_| target == it.expr)
            },
        ));
        if let (Root::Local(var), []) = (path.root, &path.steps[..])
            && let Some(value) = self.body.only_value(var)
            && matches!(function[function.uncast(value)].kind, ExprKind::Local(_))
        {
            names.extend(function.path(value));
        }
        let reads =
            self.body.mentions(path.root).iter().filter(|it| !it.is_address && it.object.is_same(path));
        names.extend(reads.flat_map(|it| self.body.holders(it.expr)).map(|var| Path::new(Root::Local(var))));
        names
    }

    /// The expressions that can be tests of the value, also by way of a variable that keeps a test's answer.
    fn tested(&self, names: &[Path]) -> FxHashSet<ExprId> {
        let (body, function) = (self.body, &self.body.function);
        let own = names
            .iter()
            .flat_map(|name| body.mentions(name.root).iter().filter(|it| it.object.is_same(name)));
        let mut tested: FxHashSet<ExprId> = own.flat_map(|it| function.ancestors(it.expr)).collect();
        let excuses = tested.iter().filter_map(|&it| match function[it].kind {
            ExprKind::Binary("&&" | "||", first, _) => Some(first),
            _ => None,
        });
        tested.extend(excuses.collect::<Vec<_>>());
        let flags: Vec<_> = tested.iter().flat_map(|&it| body.holders(it)).collect();
        let flags = flags.iter().flat_map(|&var| body.mentions(Root::Local(var)));
        tested.extend(flags.flat_map(|it| function.ancestors(it.expr)));
        tested
    }

    /// `None` once the object holds something else.
    fn after_effects(&self, point: Point, mut state: State) -> Option<State> {
        let function = &*self.body.function;
        for effect in function.effects(point, &self.fact.path) {
            match effect {
                // The variable now leads to another struct, which has that field too.
                Effect::Assigned { rest, .. }
                    if self.fact.standing == Standing::Lasting && has_deref(&rest) =>
                {
                    state = (self.fact.taint.proof, false);
                }
                Effect::Assigned { is_sure: true, .. } => return None,
                Effect::Assigned { .. } => {}
                Effect::Adjusted { .. } => state.0 = state.0.blurred(),
                // What a later crossing leaves there is that crossing's finding.
                Effect::Exposed { call, argument, rest } => {
                    let is_filled = checks::library_parameter(function, call, argument)
                        == Some(Parameter::Memory(Shape::Writable))
                        && !has_deref(&rest);
                    if is_filled || self.scope.written(function, call, argument).is_some() {
                        return None;
                    }
                }
            }
        }
        Some(state)
    }

    /// Records where the mention takes the fact. Returns whether it is dereferenced there.
    fn read(&mut self, mention: &Mention, proof: Proof) -> bool {
        let (fact, function) = (self.fact, &*self.body.function);
        let taint = Taint { proof, ..fact.taint };
        let mut is_consumed = false;
        match fact.path.after(&mention.object) {
            Some(([], true)) if !mention.is_address => {
                for fate in self.body.fates(mention.expr) {
                    is_consumed |= matches!(fate, Fate::Used(Use { kind: UseKind::Deref { .. }, .. }));
                    self.flow(mention.expr, fate, taint, false);
                }
            }
            Some((rest, _)) if rest.is_empty() == mention.is_address || !rest.is_empty() => {
                if rest.is_empty() || fact.standing != Standing::Implied {
                    let steps =
                        mention.is_address.then_some(Step::Deref).into_iter().chain(rest.iter().copied());
                    let steps: Steps = steps.collect();
                    let taint = Taint { is_shared: taint.is_shared && has_deref(&steps), ..taint };
                    self.body.fates(mention.expr).iter().for_each(|fate| self.carry(fate, &steps, taint));
                }
            }
            // The address of a field is as wild as the pointer to its struct.
            _ => {
                let is_inside = |rest: &[Step]| rest.first() == Some(&Step::Deref) && !has_deref(&rest[1..]);
                let pointer = self.body.mentions(fact.path.root).iter().find(|it| {
                    !it.is_address
                        && it.object.is_same(&fact.path)
                        && function.ancestors(it.expr).any(|outer| outer == mention.expr)
                });
                if mention.is_address
                    && matches!(mention.object.after(&fact.path), Some((rest, true)) if is_inside(rest))
                    && let Some(pointer) = pointer
                {
                    self.body
                        .fates(mention.expr)
                        .iter()
                        .for_each(|fate| self.flow(pointer.expr, fate, taint, true));
                }
            }
        }
        is_consumed
    }

    /// The hostile value itself, which `operand` holds, meets its fate.
    fn flow(&mut self, operand: ExprId, fate: &Fate, taint: Taint, is_moved: bool) {
        let (function, unit) = (&*self.body.function, &self.body.function.unit);
        let is_number = unit.is_integer(&function.type_of(operand));
        let (value, is_changed) = match *fate {
            Fate::Used(used @ Use { kind: UseKind::Argument(index), at, .. }) => {
                (function.arguments(at)[index], used.is_changed)
            }
            Fate::Used(used) => return self.outcomes.push(Outcome::Used(Use { operand, ..used }, taint)),
            Fate::Copied { value, is_changed, .. } | Fate::Returned { value, is_changed } => {
                (value, is_changed)
            }
        };
        let ty = match *fate {
            Fate::Copied { target: Target::Variable(var), .. } => function[var].ty.clone(),
            Fate::Copied { target: Target::Expr(target), .. } => function.type_of(target),
            _ => function.type_of(value),
        };
        if is_number && is_changed && unit.is_pointer(&ty) {
            let used = Use { operand, is_changed, at: value, kind: UseKind::Index { is_write: false } };
            return self.outcomes.push(Outcome::Used(used, taint));
        }
        // The distance between two pointers that were checked says little, and one that was not is reported.
        if !is_number && is_changed && !unit.is_pointer(&ty) {
            return;
        }
        let is_changed = is_changed || is_moved;
        let mut copy = taint.copied(is_changed);
        match *fate {
            Fate::Used(used) => {
                let used = Use { operand, is_changed, ..used };
                self.outcomes.push(Outcome::Passed(used, Steps::new(), taint));
                if checks::Call::built_in(function, used.at)
                    .is_some_and(|it| matches!(it.contract.result, Some(checks::Returned::Magnitude(_))))
                {
                    self.next(
                        function.graph().point(used.at),
                        Path::new(Root::Result(used.at)),
                        taint.copied(true),
                    );
                }
                self.copy_memory(used, &[Step::Deref], Taint { part: taint.part, ..Taint::default() });
            }
            Fate::Copied { ref to, point, .. } => {
                match unit.resolve(&ty) {
                    Type::Number(number) if number.spelling == "_Bool" || number.is_floating => return,
                    // A negative value becomes a large one.
                    Type::Number(number)
                        if !number.is_signed
                            && !function.is_unsigned(operand)
                            && copy.proof.low.is_none() =>
                    {
                        copy.proof.high = None;
                    }
                    _ => {}
                }
                self.next(point, Path::clone(to), copy);
            }
            Fate::Returned { .. } => self.outcomes.push(Outcome::Returned(operand, Steps::new(), copy)),
        }
    }

    /// A pointer to the hostile object, or a struct that holds it, meets its fate.
    fn carry(&mut self, fate: &Fate, steps: &Steps, taint: Taint) {
        match *fate {
            Fate::Used(used @ Use { kind: UseKind::Argument(_), .. }) => {
                self.outcomes.push(Outcome::Passed(used, steps.clone(), taint));
                self.copy_memory(used, steps, Taint { is_shared: false, ..taint });
            }
            Fate::Used(_) => {}
            Fate::Copied { ref to, point, .. } => self.next(point, Path::clone(to).then(steps), taint),
            Fate::Returned { value, .. } => {
                self.outcomes.push(Outcome::Returned(value, steps.clone(), taint))
            }
        }
    }

    /// `memcpy` and its kin make their target hostile.
    fn copy_memory(&mut self, used: Use, steps: &[Step], taint: Taint) {
        let function = &*self.body.function;
        if used.kind == UseKind::Argument(1)
            && checks::Call::built_in(function, used.at).is_some_and(|it| it.contract.copy() == Some((0, 1)))
        {
            let target = function.uncast(function.arguments(used.at)[0]);
            let filled = function.unit.pointee(&function.type_of(target));
            if let Some(path) = function
                .path(target)
                .filter(|_| filled.is_some_and(|it| contents::can_do_harm(&function.unit, &it)))
            {
                self.next(function.graph().point(used.at), path.then(steps), taint);
            }
        }
    }

    fn next(&mut self, point: Point, path: Path, taint: Taint) {
        if path.steps.len() <= MOST_STEPS {
            self.outcomes.push(Outcome::Next(point, Fact { path, taint, standing: Standing::Stored }));
        }
    }
}
