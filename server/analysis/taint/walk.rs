//! Summarizes what one function does with one hostile value: the intraprocedural half of the taint analysis.
//!
//! # Terms
//!
//! - A **point** is a node of the function's control-flow graph, such as the evaluation of one expression.
//! - A **path** is an access path: a root (a variable or a call's result) and steps from it, as in `msg->len`.
//! - A **fact** says that the object at a path is hostile. A walk starts from one fact, and the point after which
//!   that fact holds.
//! - A **mention** is an expression that names an object, or its address. Its **destinations** are where its value
//!   goes: into a use, a copy or a `return`. `Body` indexes both, once for each function.
//! - An **outcome** is one thing that happens to the fact. The list of outcomes is the fact's **summary**.
//!
//! # The walk
//!
//! The walk goes forwards from the start along every edge, and visits each point once. It ignores conditions:
//! whether a test makes a use safe is for `checks::proof` to say, later. It stops only at the points that mention
//! the fact's root or may change it, and `sparse` skips the rest. At such a point it does two things:
//!
//! 1. It compares the mention with the fact's path. If the mention is the hostile value itself, each destination
//!    gives an outcome (`flow`). If it only leads to the value, as `msg` leads to `msg->len`, the remaining steps go
//!    along with each copy, argument and `return` (`carry`).
//! 2. It ends this branch of the search if the point surely overwrites the object (`survives`).
//!
//! A copy is not followed here. It is the outcome `Next`, a new fact with a walk of its own. A summary therefore
//! depends on neither the caller nor the crossing, so it is cached, and `follow` joins the summaries.
//!
//! # Example
//!
//! ```c
//! int n = lib_count();  // the walk starts here, with the fact `n`
//! int last = n - 1;     // Read(n), Next(`last`)
//! if (n > 8)            // Read(n); the test itself has no effect
//!     n = 8;            // overwrites `n`, so this branch ends
//! table[n] = 0;         // Read(n), Used(index); reached by the other branch
//! show(&n);             // Passed(argument 0, one dereference away)
//! return last;          // nothing: `Returned` is in the summary of `last`
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Destination, Mention};
use super::contents;
use super::fact::{Fact, Origin, Outcome, Part, Taint, has_deref};
use super::sparse::SparseSearch;
use crate::analysis::interface::{Interface, can_do_harm};
use crate::c::{Effect, Event, ExprId, ExprKind, Path, Point, Root, Step, Steps, Type, Use, UseKind};
use crate::checks::{self, Conversion, Flow, Parameter, Shape};

/// The summary of `fact`, which holds after `start`.
pub fn walk(interface: &Interface, body: &Body, start: Point, fact: &Fact) -> Vec<Outcome> {
    let implied = contents::implied(interface, body, fact).into_iter().chain(body.aliases.of(
        &body.function,
        start,
        fact,
    ));
    let implied = implied.map(|it| Outcome::Next(start, it.into()));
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
        let mut search = SparseSearch::new(function, body.shortcuts(), points.chain([Point::EXIT]));
        let (mut seen, mut pending) = (vec![false; graph.points().len()], Vec::new());
        let mut passes_call = search.next_points(start, &mut seen, |next| pending.push(next));
        for call in self.comebacks(start) {
            passes_call |= search.next_points(graph.point(call), &mut seen, |next| pending.push(next));
        }
        while let Some(point) = pending.pop() {
            if let Event::Evaluate(expr) = graph.event(point) {
                mentions.get(&expr).into_iter().for_each(|mention| self.read(mention));
                passes_call |= matches!(function[expr].kind, ExprKind::Call { .. });
            }
            if self.survives(point) {
                passes_call |= search.next_points(point, &mut seen, |next| pending.push(next));
            }
        }
        // Any callee on the way can read a global variable.
        let is_left = match path.root {
            root if function.outlives_calls(root) => passes_call || seen[Point::EXIT.index()],
            _ => has_deref(&path.steps) && seen[Point::EXIT.index()],
        };
        if is_left && !self.fact.taint.is_text && matches!(self.fact.origin, Origin::Stored | Origin::Written)
        {
            self.outcomes.push(Outcome::Left);
        }
    }

    /// The calls after which the value can be there, though the function has overwritten it or has yet to get it.
    fn comebacks(&self, start: Point) -> Vec<ExprId> {
        let (function, root) = (&*self.body.function, self.fact.path.root);
        let (graph, setjmps) = (function.graph(), &self.body.setjmps);
        let leads_to_start =
            |&it: &ExprId| start != Point::ENTRY && graph.connects(graph.point(it), start, |_| false);
        let mut calls = Vec::from_iter(setjmps.iter().copied().filter(leads_to_start));
        // The function that stores it in a global variable can run again.
        if self.fact.origin == Origin::Persistent
            && matches!(root, Root::Global(_))
            && self.body.changes(root).next().is_some()
        {
            calls.extend(self.interface.reentries(function).iter().filter(|it| !setjmps.contains(it)));
            calls.sort();
        }
        calls
    }

    /// Whether the object can still hold the value after the point.
    fn survives(&self, point: Point) -> bool {
        let function = &*self.body.function;
        let is_static =
            matches!(function.graph().event(point), Event::Declare(var) if function[var].is_static);
        function.effects(point, &self.fact.path).all(|effect| match effect {
            _ if is_static => true,
            // The variable now leads to another struct, which has that field too.
            Effect::Assigned { rest, .. }
                if matches!(self.fact.origin, Origin::Persistent | Origin::Ambient) && has_deref(&rest) =>
            {
                true
            }
            // The attacker can write a ring again at any time.
            Effect::Assigned { .. } if self.fact.origin == Origin::Ambient && self.fact.taint.is_shared => {
                true
            }
            Effect::Assigned { is_sure, .. } => !is_sure,
            Effect::Adjusted { .. } => true,
            // What a later crossing leaves there is that crossing's finding.
            Effect::Exposed { call, argument, rest } => {
                let stated =
                    self.interface.contracts.stated(function, call).filter(|it| !it.contract.is_check());
                let is_filled = stated.is_some_and(|it| {
                    it.contract.parameter(argument) == Some(Parameter::Memory(Shape::Writable))
                        && it.contract.cursor() != Some(argument)
                }) && !has_deref(&rest);
                !is_filled && self.interface.written(function, call, argument).is_none()
            }
        })
    }

    /// Records where the mention takes the fact.
    fn read(&mut self, mention: &Mention) {
        let (fact, function, destinations) =
            (self.fact, &*self.body.function, self.body.destinations(mention.expr));
        match fact.path.after(&mention.object) {
            // The characters of a text are data.
            Some(([], true)) if !mention.is_address && fact.taint.is_text => {}
            Some(([], true)) if !mention.is_address => {
                self.outcomes.push(Outcome::Read(mention.expr));
                if fact.origin == Origin::Persistent {
                    self.outcomes
                        .extend(function.limited_indexes(mention.expr).into_iter().map(Outcome::Used));
                }
                destinations.iter().for_each(|destination| self.flow(mention.expr, destination, false));
            }
            Some((rest, _)) if rest.is_empty() == mention.is_address || !rest.is_empty() => {
                let is_carried = match fact.origin {
                    Origin::Ambient if fact.taint.part == Part::Whole => {
                        contents::loses_type(function, mention.expr)
                    }
                    Origin::Ambient => rest.is_empty(),
                    origin => rest.is_empty() || origin != Origin::Implied,
                };
                if is_carried {
                    let steps =
                        mention.is_address.then_some(Step::Deref).into_iter().chain(rest.iter().copied());
                    let steps: Steps = steps.collect();
                    let is_unended = fact.taint.is_unended
                        || (rest.is_empty()
                            && !fact.taint.is_text
                            && contents::is_char_array(function, mention.expr));
                    let taint = Taint {
                        is_shared: fact.taint.is_shared && has_deref(&steps),
                        is_unended,
                        ..fact.taint
                    };
                    self.outcomes
                        .extend((!destinations.is_empty()).then_some(Outcome::Carried(mention.expr)));
                    destinations.iter().for_each(|destination| self.carry(destination, &steps, taint));
                }
            }
            // The address of a field is as wild as the pointer to its struct.
            _ if !mention.is_address => {}
            _ if fact.taint.is_vouched && contents::is_trusted(self.interface, self.body, fact, mention) => {}
            _ => {
                let is_inside = |rest: &[Step]| rest.first() == Some(&Step::Deref) && !has_deref(&rest[1..]);
                let pointer = || {
                    self.body.mentions(fact.path.root).iter().find(|it| {
                        !it.is_address
                            && it.object.is_same(&fact.path)
                            && function.ancestors(it.expr).any(|outer| outer == mention.expr)
                    })
                };
                if matches!(mention.object.after(&fact.path), Some((rest, true)) if is_inside(rest))
                    && let Some(pointer) = pointer()
                {
                    destinations.iter().for_each(|destination| self.flow(pointer.expr, destination, true));
                }
            }
        }
    }

    /// Records the outcome of the hostile value itself, which `operand` holds, reaching `destination`.
    /// With `is_moved`, what arrives there is the address of a field of what the value points to.
    fn flow(&mut self, operand: ExprId, destination: &Destination, is_moved: bool) {
        let (function, unit) = (&*self.body.function, &self.body.function.unit);
        let is_pointer = |expr| unit.is_pointer(&function.type_of(expr));
        let (value, is_changed, becomes_pointer) = match *destination {
            Destination::Used(Use { kind: UseKind::Argument(index), at, is_changed, .. }) => {
                (function.arguments(at)[index], is_changed, is_pointer(function.arguments(at)[index]))
            }
            Destination::Used(used) => return self.outcomes.push(Outcome::Used(Use { operand, ..used })),
            Destination::Copied { value, is_changed, is_pointer, .. } => (value, is_changed, is_pointer),
            Destination::Returned { value, is_changed } => (value, is_changed, is_pointer(value)),
        };
        let is_added = is_changed
            && becomes_pointer
            && unit.is_integer(&function.type_of(operand))
            && !matches!(*destination, Destination::Used(used) if self.is_checked_source(used));
        let taint = Taint { is_offset: self.fact.taint.is_offset || is_added, ..self.fact.taint.copied() };
        let known = self.outcomes.len();
        match *destination {
            Destination::Used(used) => {
                let used = Use { operand, is_changed: is_changed || is_moved, ..used };
                let is_null = !used.is_changed && becomes_pointer && self.body.is_null_at(operand);
                let taint = if is_null { Taint { is_null, is_shallow: true, ..taint } } else { taint };
                self.outcomes.push(Outcome::Passed(used, (Steps::default(), taint).into()));
                self.through_library(used, taint);
            }
            Destination::Copied { ref to, point, .. } => self.next(point, Path::clone(to), taint),
            Destination::Returned { .. } => {
                let used = Use { operand, is_changed, at: value, kind: UseKind::Result };
                if !becomes_pointer && !self.interface.contracts.requirements(function, used).all.is_empty() {
                    self.outcomes.push(Outcome::Used(used));
                }
                self.outcomes.push(Outcome::Returned(operand, (Steps::default(), taint).into()))
            }
        }
        let addition = Use { operand, is_changed, at: value, kind: UseKind::Index { is_write: false } };
        for outcome in self.outcomes[known..].iter_mut().filter(|_| is_added) {
            *outcome = Outcome::Added(addition, outcome.clone().into());
        }
    }

    /// What the C library makes of the value is hostile too: its result, and what it copies or scans.
    fn through_library(&mut self, used: Use, taint: Taint) {
        let (function, UseKind::Argument(index)) = (&*self.body.function, used.kind) else { return };
        let Some(call) = self.interface.contracts.stated(function, used.at) else { return };
        let (contract, point) = (&call.contract, function.graph().point(used.at));
        let (result, plain) =
            (Path::new(Root::Result(used.at)), Taint { part: taint.part, ..Taint::default() });
        for flow in call.flows_of(function.arguments(used.at)[index]) {
            match flow {
                Flow::Result
                    if (taint.is_text || taint.is_window)
                        && !function.unit.is_pointer(&function.type_of(used.at)) =>
                {
                    self.next(point, result.clone(), plain)
                }
                Flow::Result if !taint.is_text => self.next(point, result.clone(), taint),
                Flow::Number(to) => self.fill(used.at, to, &[Step::Deref], plain),
                Flow::Text(to) if !taint.is_offset => {
                    let string =
                        to.map_or(Some(result.clone()), |it| function.path(function.arguments(used.at)[it]));
                    string.into_iter().for_each(|it| {
                        self.next(point, it.then(&[Step::Deref]), Taint { is_text: true, ..plain })
                    });
                }
                _ => {}
            }
        }
        if taint.is_text || (taint.is_offset && !self.is_checked_source(used)) {
            return;
        }
        self.copy_memory(used, &[Step::Deref], plain);
        for output in (0..function.arguments(used.at).len()).filter(|_| index == 0 && contract.scans_string())
        {
            if checks::conversion(function, used.at, output) == Some(Conversion::Output) {
                self.fill(used.at, output, &[Step::Deref], plain);
            }
        }
    }

    /// Records the outcome of a pointer to the hostile object, or a struct that holds it, reaching `destination`.
    /// `steps` lead from that pointer or struct to the object.
    fn carry(&mut self, destination: &Destination, steps: &Steps, taint: Taint) {
        match *destination {
            Destination::Used(used @ Use { kind: UseKind::Argument(_), .. })
                if taint.is_text
                    && steps[..] == [Step::Deref]
                    && self.interface.contracts.stated(&self.body.function, used.at).is_some() =>
            {
                self.outcomes.push(Outcome::Used(used));
                self.through_library(used, taint);
            }
            Destination::Used(used @ Use { kind: UseKind::Argument(_), .. }) => {
                if steps[..] == [Step::Deref] && self.is_read_as_string(used) {
                    self.outcomes.push(Outcome::Used(used));
                }
                self.outcomes.push(Outcome::Passed(used, (steps.clone(), taint).into()));
                self.copy_memory(used, steps, Taint { is_shared: false, ..taint });
                self.take_token(used, steps, Taint { is_shared: false, ..taint });
            }
            Destination::Used(_) => {}
            Destination::Copied { ref to, point, .. } => self.next(point, Path::clone(to).then(steps), taint),
            Destination::Returned { value, .. } => {
                self.outcomes.push(Outcome::Returned(value, (steps.clone(), taint).into()))
            }
        }
    }

    /// Whether the use reads an array of the attacker's bytes up to a NUL.
    fn is_read_as_string(&self, used: Use) -> bool {
        let function = &*self.body.function;
        (self.fact.taint.is_unended || contents::is_char_array(function, used.operand))
            && !used.is_changed
            && !self.fact.taint.is_window
            && !self.fact.taint.is_offset
            && {
                let required = self.interface.contracts.requirements(function, used);
                !required.is_assumed
                    && required.all.iter().any(|it| it.shape_of(used.operand) == Some(Shape::String))
            }
    }

    /// Whether the use is the source of a copy that needs nothing of it, and so checks that it is the attacker's.
    fn is_checked_source(&self, used: Use) -> bool {
        let UseKind::Argument(index) = used.kind else { return false };
        self.interface.contracts.of_policy(&self.body.function, used.at).is_some_and(|it| {
            it.contract.copy().is_some_and(|it| it.1 == index)
                && it.contract.parameter(index) == Some(Parameter::Other)
        })
    }

    /// `memcpy` and its kin make their target hostile.
    fn copy_memory(&mut self, used: Use, steps: &[Step], taint: Taint) {
        let copy =
            self.interface.contracts.stated(&self.body.function, used.at).and_then(|it| it.contract.copy());
        if let Some((to, _)) = copy.filter(|&(_, from)| used.kind == UseKind::Argument(from)) {
            self.fill(used.at, to, steps, taint);
        }
    }

    /// `strsep` returns what its argument points to.
    fn take_token(&mut self, used: Use, steps: &[Step], taint: Taint) {
        let function = &*self.body.function;
        let cursor = self.interface.contracts.stated(function, used.at).and_then(|it| it.contract.cursor());
        if let [Step::Deref, rest @ ..] = steps
            && cursor.map(UseKind::Argument) == Some(used.kind)
        {
            self.next(function.graph().point(used.at), Path::new(Root::Result(used.at)).then(rest), taint);
        }
    }

    /// Adds the fact that `call` has written the value at `steps` from one of its arguments.
    fn fill(&mut self, call: ExprId, argument: usize, steps: &[Step], taint: Taint) {
        let function = &*self.body.function;
        let target = function.uncast(function.arguments(call)[argument]);
        let filled = function.unit.pointee(&function.type_of(target));
        let matters = |ty: Type| can_do_harm(&function.unit, &ty) || self.may_be_reread(call, target, &ty);
        if let Some(path) = function.path(target).filter(|_| filled.is_some_and(matters)) {
            self.next(function.graph().point(call), path.then(steps), taint);
        }
    }

    /// Whether the bytes that `call` copies to `target` can be taken for something else. That is how a platform takes
    /// in its messages, and what a helper's caller does with a `void *`.
    fn may_be_reread(&self, call: ExprId, target: ExprId, element: &Type) -> bool {
        let (function, unit) = (&*self.body.function, &self.body.function.unit);
        let is_recast = |mention: &Mention| {
            let mut around = function.ancestors(mention.expr).skip(1);
            let user = around.find(|&it| !matches!(function[it].kind, ExprKind::Binary("+", ..)));
            mention.expr != target
                && user.is_some_and(|it| {
                    matches!(&function[it].kind, ExprKind::Cast(ty, _) if unit.pointee(ty).is_some_and(|it| can_do_harm(unit, &it)))
                })
        };
        unit.resolve(element) == Type::Void
            || self.interface.contracts.of_policy(function, call).is_some()
            || function.path(target).is_some_and(|it| self.body.mentions(it.root).iter().any(is_recast))
    }

    fn next(&mut self, point: Point, path: Path, taint: Taint) {
        self.outcomes.push(Outcome::Next(point, Fact { path, taint, origin: Origin::Stored }.into()));
    }
}
