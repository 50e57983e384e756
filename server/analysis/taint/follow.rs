//! Follows one arrival through the program, by the summaries of the functions that it reaches.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, has_deref};
use super::crossing::Arrival;
use super::fact::{Fact, MOST_STEPS, Part, Standing, Steps, Taint};
use super::scope::Scope;
use super::sink::{self, Sink};
use super::walk::Outcome;
use crate::c::library::ORACLES;
use crate::c::{ExprId, ExprKind, Function, Name, Path, Point, Root, Step, Use, UseKind, Word};
use crate::checks;
use crate::text::Span;

/// A struct of which the victim relies on more fields than this gives one finding, at the boundary.
pub const MOST_FIELDS: usize = 8;
/// The most further places that one finding lists.
pub const MOST_USES: usize = 50;
/// The most facts that are followed for the value itself, and for what lies behind it.
const MOST_FACTS: [usize; 2] = [1500, 600];
/// The least and the most facts whose summaries are made at once.
const FEW_AHEAD: usize = 16;
const MOST_AHEAD: usize = 48;

/// How a fact got from one function to another.
#[derive(Clone, Copy)]
pub enum Move {
    Passed(Use),
    Returned(ExprId),
    Stored(Name),
}

pub struct Node {
    pub body: Arc<Body>,
    start: Point,
    pub fact: Fact,
    /// The call that it is inside of. `None` where any caller can be the one.
    frame: Option<usize>,
    /// The last node in another function, and how the fact left that.
    pub came_from: Option<(usize, Move)>,
    pub distance: usize,
}

/// One function entered with one fact. Calls that enter it in the same way share what comes back.
#[derive(Default)]
struct Frame {
    calls: Vec<(usize, ExprId)>,
    exits: Vec<(usize, Outcome)>,
}

pub struct Hit {
    pub node: usize,
    pub taint: Taint,
    pub sink: Sink,
}

pub struct Reach {
    pub nodes: Vec<Node>,
    pub hits: Vec<Hit>,
    /// Some limit kept it from being followed everywhere.
    pub is_cut_short: bool,
}

impl Reach {
    /// What `function` calls the variables and the callees that hold the value. A callee without a name is empty.
    pub fn names_in(&self, function: &Arc<Function>) -> FxHashSet<Name> {
        let own = self.nodes.iter().filter(|node| Arc::ptr_eq(&node.body.function, function));
        let name = |node: &Node| match node.fact.path.root {
            Root::Local(var) => function[var].name,
            Root::Global(name) => name,
            Root::Result(call) => function.callee(call).unwrap_or_default(),
        };
        own.map(name).collect()
    }
}

type Key = (*const Body, Point, Fact);

struct Follower<'a> {
    scope: &'a Scope<'a>,
    arrival: &'a Arrival,
    reach: Reach,
    /// The value itself comes first.
    pending: [VecDeque<usize>; 2],
    counts: [usize; 2],
    /// The places that each part is known to reach.
    places: FxHashMap<Part, FxHashSet<(Name, Span)>>,
    seen: FxHashSet<(Key, Option<usize>)>,
    frames: Vec<Frame>,
    entered: FxHashMap<Key, usize>,
}

pub fn follow(scope: &Scope, arrival: &Arrival) -> Reach {
    let mut follower = Follower {
        scope,
        arrival,
        reach: Reach { nodes: Vec::new(), hits: Vec::new(), is_cut_short: false },
        pending: Default::default(),
        counts: [0; 2],
        places: FxHashMap::default(),
        seen: FxHashSet::default(),
        frames: Vec::new(),
        entered: FxHashMap::default(),
    };
    let body = scope.body(&arrival.function);
    for fact in arrival.facts.iter().filter(|fact| !scope.is_idle(&body, fact)) {
        follower.add(body.clone(), arrival.start, fact.clone(), None, None);
    }
    // Summaries are made side by side, and taken in turn, so that the result does not depend on the threads.
    let mut ready: FxHashMap<usize, Arc<[Outcome]>> = FxHashMap::default();
    while let Some(rank) = follower.pending.iter().position(|queue| !queue.is_empty()) {
        let (queue, nodes) = (&follower.pending[rank], &follower.reach.nodes);
        let index = queue[0];
        if follower.has_enough(nodes[index].fact.taint.part) || scope.extent.is_cancelled() {
            follower.reach.is_cut_short = true;
        } else {
            let summary =
                |&at: &usize| (at, scope.summary(&nodes[at].body, nodes[at].start, &nodes[at].fact));
            if queue.len() >= FEW_AHEAD && !ready.contains_key(&index) {
                ready.par_extend(queue.par_iter().take(MOST_AHEAD).map(summary));
            }
            let outcomes = ready.remove(&index).unwrap_or_else(|| summary(&index).1);
            outcomes.iter().for_each(|outcome| follower.take(index, outcome));
        }
        follower.pending[rank].pop_front();
    }
    follower.reach
}

impl Follower<'_> {
    /// Whether the finding that `part` belongs to has all the uses that it will list.
    fn has_enough(&self, part: Part) -> bool {
        let fields = self.places.iter().filter(|(part, _)| matches!(part, Part::Field { .. }));
        match part {
            Part::Field { .. } if self.places.len() > MOST_FIELDS && fields.clone().count() > MOST_FIELDS => {
                fields.map(|(_, places)| places.len()).sum::<usize>() > MOST_USES
            }
            _ => self.places.get(&part).is_some_and(|places| places.len() > MOST_USES),
        }
    }

    fn add(
        &mut self,
        body: Arc<Body>,
        start: Point,
        fact: Fact,
        frame: Option<usize>,
        came_from: Option<(usize, Move)>,
    ) {
        let rank = usize::from(fact.taint.part != Part::Whole);
        if fact.path.steps.len() > MOST_STEPS
            || !self.seen.insert(((Arc::as_ptr(&body), start, fact.clone()), frame))
        {
            return;
        }
        self.counts[rank] += 1;
        if self.counts[rank] > MOST_FACTS[rank] {
            return self.reach.is_cut_short = true;
        }
        let distance = came_from.map_or(0, |(earlier, _)| self.reach.nodes[earlier].distance + 1);
        self.pending[rank].push_back(self.reach.nodes.len());
        self.reach.nodes.push(Node { body, start, fact, frame, came_from, distance });
    }

    /// Adds a fact in the same activation as the node.
    fn add_beside(&mut self, index: usize, start: Point, fact: Fact) {
        let node = &self.reach.nodes[index];
        self.add(node.body.clone(), start, fact, node.frame, node.came_from);
    }

    fn take(&mut self, index: usize, outcome: &Outcome) {
        let node = &self.reach.nodes[index];
        let (function, frame) = (node.body.function.clone(), node.frame);
        match *outcome {
            Outcome::Used(used, taint) => {
                if used.kind == UseKind::Call {
                    let taint = Taint { part: Part::Answer, ..Taint::default() };
                    let fact =
                        Fact { path: Path::new(Root::Result(used.at)), taint, standing: Standing::Stored };
                    self.add_beside(index, function.graph().point(used.at), fact);
                }
                self.hit(index, used, taint);
            }
            Outcome::Next(start, ref fact) => self.add_beside(index, start, fact.clone()),
            Outcome::Passed(used, ref steps, taint) => self.pass(index, used, steps, taint),
            Outcome::Left(taint) if self.lasts(index, taint) => {}
            Outcome::Left(_) if self.parameter(index).is_none() => {}
            Outcome::Returned(..) | Outcome::Left(_) => match frame {
                Some(frame) => {
                    self.frames[frame].exits.push((index, outcome.clone()));
                    for (caller, call) in self.frames[frame].calls.clone() {
                        self.come_back(index, outcome, caller, call);
                    }
                }
                None => self.return_to_all(index, outcome, &function),
            },
        }
    }

    fn hit(&mut self, node: usize, used: Use, taint: Taint) {
        let sink = sink::judge(self.scope.policy, &self.reach.nodes[node].body.function, used, taint);
        let Some(sink) = sink else { return };
        let function = &sink.site.function;
        self.places
            .entry(taint.part)
            .or_default()
            .insert((function.source.name, function[sink.site.unit].span));
        self.reach.hits.push(Hit { node, taint, sink });
    }

    fn pass(&mut self, index: usize, used: Use, steps: &Steps, taint: Taint) {
        let (scope, function) = (self.scope, self.reach.nodes[index].body.function.clone());
        let UseKind::Argument(argument) = used.kind else { return };
        let name = function.callee(used.at);
        let is_check = |name: Name| {
            ORACLES.contains(&name.as_str())
                || scope.policy.fix.validators.iter().any(|it| it.function == *name)
        };
        if scope.entry_at(&function, used.at).is_some() || name.is_some_and(is_check) {
            return;
        }
        if name.is_some_and(|name| {
            checks::library_parameter(&function, used.at, argument).is_none()
                && scope.is_out_of_focus(name, &function)
        }) {
            return;
        }
        let callee = name
            .filter(|&it| !scope.is_out_of_focus(it, &function))
            .and_then(|name| scope.definition(name, &function));
        let is_owners = match &callee {
            Some(callee) => !scope.interface.attack.is_victims(&callee.source),
            None => name.is_some_and(|name| self.is_declared_beside_entry(&function, name)),
        };
        let Some((callee, &var)) =
            callee.as_ref().and_then(|it| Some((it, it.parameters.get(argument)?))).filter(|_| !is_owners)
        else {
            if steps.is_empty() && !is_owners {
                self.hit(index, used, taint);
            }
            return;
        };
        let taint = if steps.is_empty() { taint.copied(used.is_changed) } else { taint };
        let fact = Fact { path: Path::new(Root::Local(var)).then(steps), taint, standing: Standing::Given };
        let (body, count) = (scope.body(callee), self.frames.len());
        let frame = *self.entered.entry((Arc::as_ptr(&body), Point::ENTRY, fact.clone())).or_insert(count);
        self.frames.resize_with(count.max(frame + 1), Frame::default);
        self.frames[frame].calls.push((index, used.at));
        self.add(body, Point::ENTRY, fact, Some(frame), Some((index, Move::Passed(used))));
        for (exit, outcome) in self.frames[frame].exits.clone() {
            self.come_back(exit, &outcome, index, used.at);
        }
    }

    /// A function from the interface's own header is the attacker's too, whether or not the policy lists it.
    fn is_declared_beside_entry(&self, function: &Function, name: Name) -> bool {
        let header =
            |name| function.unit.object(name).map(|it| it.declared_in.name).filter(|it| !it.ends_with(".c"));
        self.arrival.call.is_some() && header(name).is_some_and(|it| Some(it) == header(self.arrival.entry))
    }

    /// Which parameter leads to the node's fact.
    fn parameter(&self, index: usize) -> Option<usize> {
        let Node { body, fact, .. } = &self.reach.nodes[index];
        body.function.parameters.iter().position(|&var| fact.path.root == Root::Local(var))
    }

    /// The fact that an exit of a callee gives to `caller` after `call`.
    fn fact_after(&self, exit: usize, outcome: &Outcome, caller: &Function, call: ExprId) -> Option<Fact> {
        let node = &self.reach.nodes[exit];
        match *outcome {
            Outcome::Returned(_, ref steps, taint) => Some(Fact {
                path: Path::new(Root::Result(call)).then(steps),
                taint,
                standing: Standing::Stored,
            }),
            Outcome::Left(taint) => {
                let argument = caller.path(*caller.arguments(call).get(self.parameter(exit)?)?)?;
                let is_field = node.fact.path.steps.iter().any(|it| matches!(it, Step::Field { .. }));
                let standing = if is_field { Standing::Written } else { node.fact.standing };
                Some(Fact { path: argument.then(&node.fact.path.steps), taint, standing })
            }
            _ => None,
        }
    }

    fn come_back(&mut self, exit: usize, outcome: &Outcome, caller: usize, call: ExprId) {
        let function = self.reach.nodes[caller].body.function.clone();
        if let Some(fact) = self.fact_after(exit, outcome, &function, call) {
            self.add_beside(caller, function.graph().point(call), fact);
        }
    }

    fn return_to_all(&mut self, exit: usize, outcome: &Outcome, function: &Arc<Function>) {
        let is_private = function.source.name.ends_with(".c") && !function.source.exports(function.name);
        let (callers, is_all) =
            self.scope.nearest_readers(Word::Plain(function.name), &function.source, is_private);
        self.reach.is_cut_short |= !is_all;
        let how = match (outcome, self.parameter(exit)) {
            (Outcome::Left(_), Some(index)) => Move::Stored(function[function.parameters[index]].name),
            (&Outcome::Returned(value, ..), _) => Move::Returned(value),
            _ => return,
        };
        for body in callers {
            let caller = &body.function;
            let is_this = |it: Arc<Function>| it.source.name == function.source.name;
            for call in caller.calls().filter(|&it| caller.callee(it) == Some(function.name)) {
                if self.scope.definition(function.name, caller).is_some_and(is_this)
                    && let Some(fact) = self.fact_after(exit, outcome, caller, call)
                {
                    self.add(body.clone(), caller.graph().point(call), fact, None, Some((exit, how)));
                }
            }
        }
    }

    /// Hands a fact about a global variable, or about a field, to the functions that name it.
    fn lasts(&mut self, index: usize, taint: Taint) -> bool {
        let Node { body, fact, frame, .. } = &self.reach.nodes[index];
        let (function, path) = (body.function.clone(), fact.path.clone());
        let is_field = |step: &Step| matches!(step, Step::Field { record: Some(_), .. });
        let field =
            (1..path.steps.len()).rfind(|&at| is_field(&path.steps[at]) && is_entered(&path.steps[..at]));
        let (word, is_private) = match (path.root, field.map(|at| path.steps[at])) {
            // Sums and counts end up everywhere, and are followed only along calls.
            _ if taint.is_changed => return false,
            (Root::Global(name), _) => {
                (Word::Plain(name), function.unit.object(name).is_some_and(|it| it.is_private()))
            }
            (_, Some(Step::Field { name, .. })) if frame.is_none() && fact.standing == Standing::Stored => {
                (Word::Field(name), false)
            }
            _ => return false,
        };
        let (readers, is_all) = self.scope.nearest_readers(word, &function.source, is_private);
        self.reach.is_cut_short |= !is_all;
        let (Word::Plain(name) | Word::Field(name)) = word;
        for body in readers {
            let mut paths: Vec<(ExprId, Path)> = match (word, field) {
                (Word::Field(_), Some(at)) => {
                    let same = body.all_mentions().filter(|it| {
                        it.object.steps.last() == Some(&path.steps[at])
                            && matches!(body.function[it.expr].kind, ExprKind::Member { .. })
                            && has_deref(&it.object.steps)
                    });
                    same.map(|it| (it.expr, it.object.clone().then(&path.steps[at + 1..]))).collect()
                }
                _ => body.mentions(path.root).first().map(|it| (it.expr, path.clone())).into_iter().collect(),
            };
            paths.sort_by_key(|(expr, _)| *expr);
            for (_, path) in paths {
                let fact = Fact { path, taint, standing: Standing::Lasting };
                self.add(body.clone(), Point::ENTRY, fact, None, Some((index, Move::Stored(name))));
            }
        }
        true
    }
}

/// Whether the steps end by going through a pointer into a struct.
fn is_entered(steps: &[Step]) -> bool {
    matches!(steps, [.., Step::Deref] | [.., Step::Deref, Step::Index(_)])
}
