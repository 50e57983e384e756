//! Follows one fact forwards through one function, along every way and whatever the tests say.
//!
//! Only the points that name the fact's variable, or may change it, are visited. At each mention, the value meets
//! its fates: it is used, copied, passed or returned. A copy is a new fact, with a walk of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Fate, Mention, has_deref};
use super::contents;
use super::fact::{Fact, MOST_STEPS, Standing, Steps, Taint};
use super::flood::Flood;
use crate::analysis::interface::{Interface, can_do_harm};
use crate::c::{Effect, Event, ExprId, ExprKind, Path, Point, Root, Step, Use, UseKind};
use crate::checks::{self, Call, Conversion, Parameter, Returned, Shape};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The expression can hold the value.
    Read(ExprId),
    /// The function relies on the value.
    Used(Use),
    /// Another fact holds after the point.
    Next(Point, Fact),
    /// The value is in the argument, or lies these steps from it.
    Passed(Use, Steps, Taint),
    Returned(ExprId, Steps, Taint),
    /// The use adds the value to a pointer, and this becomes of that pointer.
    Added(Use, Box<Outcome>),
    /// The fact outlives the function.
    Left,
}

/// What becomes of `fact`, which holds after `start`.
pub fn walk(interface: &Interface, body: &Body, start: Point, fact: &Fact) -> Vec<Outcome> {
    let implied = contents::implied(body, fact).into_iter().map(|it| Outcome::Next(start, it));
    let mut walk = Walk { interface, body, fact, outcomes: implied.collect() };
    match fact.path.root {
        Root::Result(_) => body.mentions(fact.path.root).iter().for_each(|it| walk.read(it)),
        _ => walk.run(start),
    }
    let mut seen = FxHashSet::default();
    walk.outcomes.retain(|outcome| seen.insert(outcome.clone()));
    walk.outcomes
}

struct Walk<'a> {
    interface: &'a Interface<'a>,
    body: &'a Body,
    fact: &'a Fact,
    outcomes: Vec<Outcome>,
}

impl Walk<'_> {
    fn run(&mut self, start: Point) {
        let (body, path) = (self.body, &self.fact.path);
        let (function, graph) = (&*body.function, body.function.graph());
        let mentions = FxHashMap::from_iter(body.mentions(path.root).iter().map(|it| (it.expr, it)));
        let points = mentions.keys().map(|&it| graph.point(it)).chain(body.changes(path.root));
        let mut flood = Flood::new(function, body.shortcuts(), points.chain([Point::EXIT]));
        let (mut seen, mut pending) = (vec![false; graph.points().len()], Vec::new());
        let mut passes_call = flood.from(start, &mut seen, |next| pending.push(next));
        while let Some(point) = pending.pop() {
            if let Event::Evaluate(expr) = graph.event(point) {
                mentions.get(&expr).into_iter().for_each(|mention| self.read(mention));
                passes_call |= matches!(function[expr].kind, ExprKind::Call { .. });
            }
            if self.survives(point) {
                passes_call |= flood.from(point, &mut seen, |next| pending.push(next));
            }
        }
        // Any callee on the way can read a global variable.
        let is_left = match path.root {
            Root::Global(_) => passes_call || seen[Point::EXIT.index()],
            _ => has_deref(&path.steps) && seen[Point::EXIT.index()],
        };
        if is_left && matches!(self.fact.standing, Standing::Stored | Standing::Written) {
            self.outcomes.push(Outcome::Left);
        }
    }

    /// Whether the object can still hold the value after the point.
    fn survives(&self, point: Point) -> bool {
        let function = &*self.body.function;
        function.effects(point, &self.fact.path).all(|effect| match effect {
            // The variable now leads to another struct, which has that field too.
            Effect::Assigned { rest, .. } if self.fact.standing == Standing::Lasting && has_deref(&rest) => {
                true
            }
            Effect::Assigned { is_sure, .. } => !is_sure,
            Effect::Adjusted { .. } => true,
            // What a later crossing leaves there is that crossing's finding.
            Effect::Exposed { call, argument, rest } => {
                let is_filled = checks::library_parameter(function, call, argument)
                    == Some(Parameter::Memory(Shape::Writable))
                    && !has_deref(&rest);
                !is_filled && self.interface.written(function, call, argument).is_none()
            }
        })
    }

    /// Records where the mention takes the fact.
    fn read(&mut self, mention: &Mention) {
        let (fact, function, fates) = (self.fact, &*self.body.function, self.body.fates(mention.expr));
        match fact.path.after(&mention.object) {
            Some(([], true)) if !mention.is_address => {
                self.outcomes.push(Outcome::Read(mention.expr));
                fates.iter().for_each(|fate| self.flow(mention.expr, fate, false));
            }
            Some((rest, _)) if rest.is_empty() == mention.is_address || !rest.is_empty() => {
                if rest.is_empty() || fact.standing != Standing::Implied {
                    let steps =
                        mention.is_address.then_some(Step::Deref).into_iter().chain(rest.iter().copied());
                    let steps: Steps = steps.collect();
                    let taint = Taint { is_shared: fact.taint.is_shared && has_deref(&steps), ..fact.taint };
                    fates.iter().for_each(|fate| self.carry(fate, &steps, taint));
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
                    fates.iter().for_each(|fate| self.flow(pointer.expr, fate, true));
                }
            }
        }
    }

    /// The hostile value itself, which `operand` holds, meets its fate.
    fn flow(&mut self, operand: ExprId, fate: &Fate, is_moved: bool) {
        let (function, unit) = (&*self.body.function, &self.body.function.unit);
        let is_pointer = |expr| unit.is_pointer(&function.type_of(expr));
        let (value, is_changed, becomes_pointer) = match *fate {
            Fate::Used(Use { kind: UseKind::Argument(index), at, is_changed, .. }) => {
                (function.arguments(at)[index], is_changed, is_pointer(function.arguments(at)[index]))
            }
            Fate::Used(used) => return self.outcomes.push(Outcome::Used(Use { operand, ..used })),
            Fate::Copied { value, is_changed, is_pointer, .. } => (value, is_changed, is_pointer),
            Fate::Returned { value, is_changed } => (value, is_changed, is_pointer(value)),
        };
        let is_added = is_changed && becomes_pointer && unit.is_integer(&function.type_of(operand));
        let taint = Taint { is_offset: self.fact.taint.is_offset || is_added, ..self.fact.taint.copied() };
        let known = self.outcomes.len();
        match *fate {
            Fate::Used(used) => {
                let used = Use { operand, is_changed: is_changed || is_moved, ..used };
                self.outcomes.push(Outcome::Passed(used, Steps::new(), taint));
                self.through_library(used, taint);
            }
            Fate::Copied { ref to, point, .. } => self.next(point, Path::clone(to), taint),
            Fate::Returned { .. } => self.outcomes.push(Outcome::Returned(operand, Steps::new(), taint)),
        }
        let addition = Use { operand, is_changed, at: value, kind: UseKind::Index { is_write: false } };
        for outcome in self.outcomes[known..].iter_mut().filter(|_| is_added) {
            *outcome = Outcome::Added(addition, outcome.clone().into());
        }
    }

    /// What the C library makes of the value is hostile too: its result, and what it copies or scans.
    fn through_library(&mut self, used: Use, taint: Taint) {
        let (function, UseKind::Argument(index)) = (&*self.body.function, used.kind) else { return };
        let Some(Call { contract, .. }) = Call::built_in(function, used.at) else { return };
        let point = function.graph().point(used.at);
        if contract.result_depends_on(index) && !matches!(contract.result, Some(Returned::Duplicate(_))) {
            self.next(point, Path::new(Root::Result(used.at)), taint);
        }
        if taint.is_offset {
            return;
        }
        let taint = Taint { part: taint.part, ..Taint::default() };
        self.copy_memory(used, &[Step::Deref], taint);
        for output in (0..function.arguments(used.at).len()).filter(|_| index == 0 && contract.scans_string())
        {
            if checks::conversion(function, used.at, output) == Some(Conversion::Output) {
                self.fill(used.at, output, &[Step::Deref], taint);
            }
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
        let copy = Call::built_in(&self.body.function, used.at).and_then(|it| it.contract.copy());
        if let Some((to, _)) = copy.filter(|&(_, from)| used.kind == UseKind::Argument(from)) {
            self.fill(used.at, to, steps, taint);
        }
    }

    fn fill(&mut self, call: ExprId, argument: usize, steps: &[Step], taint: Taint) {
        let function = &*self.body.function;
        let target = function.uncast(function.arguments(call)[argument]);
        let filled = function.unit.pointee(&function.type_of(target));
        if let Some(path) =
            function.path(target).filter(|_| filled.is_some_and(|it| can_do_harm(&function.unit, &it)))
        {
            self.next(function.graph().point(call), path.then(steps), taint);
        }
    }

    fn next(&mut self, point: Point, path: Path, taint: Taint) {
        if path.steps.len() <= MOST_STEPS {
            self.outcomes.push(Outcome::Next(point, Fact { path, taint, standing: Standing::Stored }));
        }
    }
}
