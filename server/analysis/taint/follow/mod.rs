//! Follows one hostile value through the whole program: the interprocedural half of the taint analysis.
//!
//! This is a worklist algorithm over function summaries, in the manner of IFDS tabulation. `walk` defines facts and
//! outcomes, and makes the summaries.
//!
//! # Terms
//!
//! - An **arrival** is one value that comes over the interface. It gives the first facts.
//! - A **node** is a fact at a point of a function, in a calling context. The worklist holds nodes.
//! - A **frame** is such a context: one function, entered with one fact. It records the calls that entered it and
//!   the **exits** by which the value leaves. Each exit goes back to each of those calls and to no other, whichever
//!   is found first. So a helper is followed once for all its callers, and recursion ends.
//! - A **sink** is a use that requires something of the value, such as a range or readable memory.
//! - A **reader** is a function that names a given function, global variable or field.
//! - The **reach** is the result: all nodes and sinks, and the **route**, which tells `checks::proof` the functions
//!   that the value passes, the calls that link them and the expressions that hold it.
//!
//! # Steps
//!
//! Each node is taken off the worklist, and each outcome in its summary is applied:
//!
//! | Outcome | Effect |
//! |---|---|
//! | `Read` | The route notes the expression. |
//! | `Used` | A sink. |
//! | `Next` | A node in the same function and frame. |
//! | `Passed` | A sink if the callee's contract asks for one. A node in the frame of each callee that the victim defines. |
//! | `Returned` | A node after each call of the frame. With no frame, a node after each call of the function. |
//! | `Left` | For a global or static variable or a field, a node in each reader. Otherwise, behind a parameter, as `Returned`. |
//! | `Added` | A sink for the addition, which the later uses of the resulting pointer refer back to. |
//!
//! `implicit` adds the ways that no call or assignment spells.
//!
//! # Example
//!
//! ```c
//! static int twice(int x) { return 2 * x; }
//! static int count(void) { return lib_count(); }
//! void draw(void) {
//!     table[twice(count())] = 0;
//!     table[twice(3)] = 0;
//! }
//! ```
//!
//! The result of `lib_count` arrives in `count`, with no frame, so its `Returned` goes to every caller. In `draw` it
//! is `Passed`, which opens the frame of `twice` with the fact `x`. That frame's exit goes back to the first call
//! alone. The first index is a sink, and the second is not.
//!
//! # Limits
//!
//! The search is breadth first, and takes the facts about the value itself before those about its fields and
//! elements. It is bounded by `Limits`. When one of those is hit, `Reach::is_cut_short` says so.

mod implicit;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::contents::minds_terminator;
use super::crossing::Arrival;
use super::dispatch::variadic_arguments;
use super::fact::{Fact, Origin, Outcome, Part, Taint, has_deref};
use super::limits::{Limits, MOST_FIELDS, MOST_PLATFORM_MOVES, MOST_USES, STORED_MOVES, is_cyclic};
use super::pointers::definition;
use super::scope::Scope;
use crate::analysis::interface::Interface;
use crate::c::{
    Effect, ExprId, ExprKind, Function, Name, Path, Point, Root, Step, Steps, Use, UseKind, Word,
};
use crate::checks::proof::{Roots, Route, Source, Target, Tested, clause_of};
use crate::checks::{self, Amount, Requirement, Requirements, Shape};
use crate::finding::Carrier;
use crate::text::Span;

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

/// A fact that holds after `start` in one function, in one calling context.
pub struct Node {
    pub body: Arc<Body>,
    start: Point,
    pub fact: Fact,
    /// The index of the node's frame. `None` if the value did not come in by a call, so that any caller is possible.
    frame: Option<usize>,
    /// The last node in another function, and how the fact left that function.
    pub came_from: Option<(usize, Move)>,
    /// How many moves between functions lie between the arrival and this node.
    pub distance: usize,
    /// The same, without the moves that a message makes before its field is read.
    pub moves: usize,
    /// The index of the sink at which the value was added to the pointer that this node's fact is about.
    addition: Option<usize>,
}

/// One function entered with one fact. Calls that enter it in the same way share what comes back.
#[derive(Default)]
struct Frame {
    /// The node in each caller, and its call.
    calls: Vec<(usize, ExprId)>,
    /// The nodes at which the value leaves the function, each with its `Returned` or `Left` and its `addition`.
    exits: Vec<(usize, Outcome, Option<usize>)>,
}

/// A use of the value that requires something of it.
pub struct Sink {
    pub node: usize,
    pub used: Use,
    pub requirements: Requirements,
    /// The sink at which the value was added to the pointer that is used here. A gap is reported there.
    pub addition: Option<usize>,
    /// `Some` if this sink is itself an addition to a pointer: whether all the uses of the sum were followed.
    pub is_followed: Option<bool>,
}

/// Everything that one arrival reaches.
pub struct Reach {
    pub nodes: Vec<Node>,
    pub sinks: Vec<Sink>,
    /// The input of the prover. Its targets are left empty, for `sink` to fill in.
    pub route: Route,
    parts: Vec<Part>,
    /// Some limit kept the value from being followed everywhere.
    pub is_cut_short: bool,
    /// The parts that were given up because they have more uses than a finding lists.
    pub full_parts: FxHashSet<Part>,
}

impl Reach {
    /// The bit by which the prover knows `part`.
    pub fn roots(&mut self, part: Part) -> Roots {
        let index = self.parts.iter().position(|&it| it == part).unwrap_or(self.parts.len());
        self.parts.extend((index == self.parts.len()).then_some(part));
        let roots = Route::WHOLE.rotate_left(index as u32);
        if part == Part::Element {
            self.route.elements = roots;
        }
        roots
    }

    /// What `function` calls the variables and the callees that hold the value. A call through a pointer
    /// gives the empty name.
    pub fn names_in(&self, function: &Arc<Function>) -> FxHashSet<Name> {
        let own = self.nodes.iter().filter(|node| Arc::ptr_eq(&node.body.function, function));
        own.map(|node| function.name_of(node.fact.path.root)).collect()
    }
}

/// A function, a point, a fact that holds after the point, and the fact's `Node::addition`.
type Key = (*const Body, Point, Fact, Option<usize>);

struct Follower<'a> {
    scope: &'a Scope<'a>,
    arrival: &'a Arrival,
    reach: Reach,
    /// Two worklists of nodes: for the value itself, which comes first, and for what lies behind it.
    pending: [VecDeque<usize>; 2],
    /// How many facts each worklist has been offered.
    counts: [usize; 2],
    /// The places that each part is known to reach.
    places: FxHashMap<Part, FxHashSet<(Name, Span)>>,
    seen: FxHashSet<(Key, Option<usize>)>,
    frames: Vec<Frame>,
    /// The index of the frame for each way of entering a function.
    entered: FxHashMap<Key, usize>,
    /// The `addition` of the nodes and sinks that the current outcome gives.
    addition: Option<usize>,
    limits: &'a Limits,
    is_thorough: bool,
    is_on_platform: bool,
    /// The value is a struct, whose fields are what counts.
    is_message: bool,
}

/// With `is_thorough`, a value is followed on even when it has more uses than a finding lists.
pub fn follow(scope: &Scope, arrival: &Arrival, limits: &Limits, is_thorough: bool) -> Reach {
    let source = match (arrival.call, &arrival.carrier) {
        _ if arrival.facts[0].taint.is_window => Source::Module,
        _ if arrival.facts[0].origin == Origin::Ambient => Source::Unknown,
        (Some(call), carrier)
            if arrival.facts[0].taint.part == Part::Element || *carrier == Carrier::Memory =>
        {
            Source::Lent(call, arrival.facts.iter().map(|it| it.path.root).collect())
        }
        (Some(call), Carrier::OutParameter { argument }) => Source::Written(call, argument - 1),
        (Some(call), _) => Source::Result(call),
        (None, Carrier::Argument { argument }) => Source::Parameter(argument - 1),
        (None, _) => Source::Unknown,
    };
    let mut route = Route::new(&arrival.function, source);
    route.is_shallow = arrival.facts[0].taint.is_shallow;
    let body = scope.body(&arrival.function);
    let is_harmless = |fact: &Fact| fact.taint.is_harmless() || scope.is_idle(&body, fact);
    let facts = arrival.facts.iter().filter(|it| !is_harmless(it)).map(|it| (body.clone(), it.clone()));
    follow_from(scope, arrival, route, facts, limits, is_thorough)
}

/// Follows `facts`, which hold at the arrival's start in each of their functions.
pub fn follow_from(
    scope: &Scope,
    arrival: &Arrival,
    route: Route,
    facts: impl Iterator<Item = (Arc<Body>, Fact)>,
    limits: &Limits,
    is_thorough: bool,
) -> Reach {
    let (nodes, sinks, is_cut_short, full_parts) = Default::default();
    let mut follower = Follower {
        scope,
        arrival,
        reach: Reach { nodes, sinks, route, parts: vec![Part::Whole], is_cut_short, full_parts },
        addition: None,
        limits,
        is_thorough,
        is_on_platform: scope.interface.attack.compartment.is_on_platform() && limits.functions > 0,
        is_message: arrival.function.unit.record(&arrival.ty).is_some(),
        pending: Default::default(),
        counts: [0; 2],
        places: FxHashMap::default(),
        seen: FxHashSet::default(),
        frames: Vec::new(),
        entered: FxHashMap::default(),
    };
    for (body, fact) in facts {
        follower.add(body, arrival.start, fact, None, None);
    }
    // Summaries are made in parallel, and applied in worklist order, so that the result does not depend on the threads.
    let mut ready: FxHashMap<usize, Arc<[Outcome]>> = FxHashMap::default();
    let is_wild = OnceCell::new();
    while let Some(rank) = follower.pending.iter().position(|queue| !queue.is_empty()) {
        // What lies behind a pointer that nothing checks comes up once that is checked.
        if rank == 1 && *is_wild.get_or_init(|| follower.is_on_platform && follower.is_wild()) {
            follower.reach.is_cut_short = true;
            break;
        }
        let (queue, nodes) = (&follower.pending[rank], &follower.reach.nodes);
        let index = queue[0];
        let part = nodes[index].fact.taint.part;
        if follower.has_enough(part) || scope.extent.is_cancelled() {
            follower.reach.full_parts.insert(part);
            follower.reach.is_cut_short = true;
        } else {
            let summary =
                |&at: &usize| (at, scope.summary(&nodes[at].body, nodes[at].start, &nodes[at].fact));
            if queue.len() >= FEW_AHEAD && !ready.contains_key(&index) {
                ready.par_extend(queue.par_iter().take(MOST_AHEAD).map(summary));
            }
            let outcomes = ready.remove(&index).unwrap_or_else(|| summary(&index).1);
            for outcome in outcomes.iter() {
                follower.addition = follower.reach.nodes[index].addition;
                follower.take(index, outcome);
            }
            follower.clean_up(index);
        }
        follower.pending[rank].pop_front();
    }
    follower.reach
}

impl Follower<'_> {
    /// Whether the value is a pointer or a number that is used, though neither the policy nor a check vouches for it.
    fn is_wild(&self) -> bool {
        let first = &self.arrival.facts[0];
        let is_plain =
            !first.taint.is_vouched && first.origin == Origin::Stored && first.taint.part == Part::Whole;
        let is_bytes = self.arrival.carrier != Carrier::Result && self.arrival.call.is_some();
        let is_checked = || Tested::of(self.scope.interface, &self.reach.route).checked & Route::WHOLE != 0;
        is_plain && !is_bytes && !self.is_message && !self.reach.sinks.is_empty() && !is_checked()
    }

    /// Whether the finding that `part` belongs to has all the uses that it will list.
    fn has_enough(&self, part: Part) -> bool {
        let fields = self.places.iter().filter(|(part, _)| matches!(part, Part::Field { .. }));
        match part {
            _ if self.is_thorough => false,
            Part::Field { .. } if self.places.len() > MOST_FIELDS && fields.clone().count() > MOST_FIELDS => {
                fields.map(|(_, places)| places.len()).sum::<usize>() > MOST_USES
            }
            _ => self.places.get(&part).is_some_and(|places| places.len() > MOST_USES),
        }
    }

    /// Whether the limit on facts is used up for the worklist of `part`, so that no more functions need be parsed.
    fn is_spent(&self, part: Part) -> bool {
        let rank = usize::from(part != Part::Whole);
        self.counts[rank] > self.limits.facts[rank]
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
        if is_cyclic(&fact.path.steps)
            || !self.seen.insert(((Arc::as_ptr(&body), start, fact.clone(), self.addition), frame))
        {
            return;
        }
        self.counts[rank] += 1;
        if self.is_spent(fact.taint.part) || fact.path.steps.len() > self.limits.steps {
            return self.reach.is_cut_short = true;
        }
        let distance = came_from.map_or(0, |(earlier, _)| self.reach.nodes[earlier].distance + 1);
        let moves = came_from.map_or(0, |(earlier, how)| {
            let Node { moves, fact: Fact { taint, .. }, .. } = self.reach.nodes[earlier];
            let is_sealed = taint.is_vouched || (taint.part == Part::Whole && self.is_message);
            if is_sealed && taint.part != fact.taint.part {
                0
            } else {
                moves
                    + if matches!(how, Move::Stored(_)) && fact.origin == Origin::Persistent {
                        STORED_MOVES
                    } else {
                        1
                    }
            }
        });
        let is_sealed = fact.taint.is_vouched || (fact.taint.part == Part::Whole && self.is_message);
        if self.is_on_platform && moves > MOST_PLATFORM_MOVES && !is_sealed {
            return self.reach.is_cut_short = true;
        }
        self.pending[rank].push_back(self.reach.nodes.len());
        self.reach.nodes.push(Node {
            body,
            start,
            fact,
            frame,
            came_from,
            distance,
            moves,
            addition: self.addition,
        });
    }

    /// Adds a fact in the same function and frame as the node at `index`.
    fn add_beside(&mut self, index: usize, start: Point, fact: Fact) {
        let node = &self.reach.nodes[index];
        self.add(node.body.clone(), start, fact, node.frame, node.came_from);
    }

    /// Applies one outcome of the node at `index`.
    fn take(&mut self, index: usize, outcome: &Outcome) {
        let node = &self.reach.nodes[index];
        let (function, frame, taint) = (node.body.function.clone(), node.frame, node.fact.taint);
        match *outcome {
            Outcome::Read(expr) if !taint.is_window => {
                let (roots, stage) = (self.reach.roots(taint.part), self.reach.route.stage(&function));
                let stage = &mut self.reach.route.stages[stage];
                *stage.reads.entry(expr).or_default() |= roots;
                // A module has no thread, and changes its memory only while it is called.
                let is_shared = taint.is_shared && !self.scope.interface.attack.compartment.is_wasm2c();
                stage.shared.extend(is_shared.then_some(expr));
            }
            Outcome::Read(expr) | Outcome::Carried(expr) => {
                let stage = self.reach.route.stage(&function);
                self.reach.route.stages[stage].reads.entry(expr).or_default();
            }
            Outcome::Used(used) if function.is_linear_address(used) => {}
            Outcome::Used(used) if !taint.is_offset && is_end_of_own_walk(&function, used) => {}
            Outcome::Used(used) => {
                if used.kind == UseKind::Call {
                    let taint = Taint { part: Part::Answer, ..Taint::default() };
                    let fact = Fact { path: Path::new(Root::Result(used.at)), taint, origin: Origin::Stored };
                    self.add_beside(index, function.graph().point(used.at), fact);
                }
                for used in [used].into_iter().chain(end_pointer(&function, used, taint)) {
                    self.add_sink(index, used, self.scope.interface.contracts.requirements(&function, used));
                }
            }
            // To ask a check about the sum is no use of it.
            Outcome::Added(_, ref outcome) if matches!(**outcome, Outcome::Passed(it, ..) if self.is_check(&function, it.at)) =>
                {}
            Outcome::Added(used, ref outcome) => {
                let is_same = |it: &Sink| it.used == used && it.is_followed.is_some() && it.node == index;
                let addition = self.reach.sinks.iter().rposition(is_same).unwrap_or(self.reach.sinks.len());
                if addition == self.reach.sinks.len() {
                    let requirements = self.scope.interface.contracts.requirements(&function, used);
                    self.reach.sinks.push(Sink {
                        node: index,
                        used,
                        requirements,
                        addition: None,
                        is_followed: Some(true),
                    });
                }
                self.addition.get_or_insert(addition);
                self.take(index, outcome);
            }
            Outcome::Next(start, ref fact) => self.add_beside(index, start, Fact::clone(fact)),
            Outcome::Passed(used, ref value) => self.pass(index, used, &value.0, value.1),
            Outcome::Returned(..) | Outcome::Left if self.limits.functions == 0 => {}
            Outcome::Left if self.hand_to_readers(index) => {}
            Outcome::Left if self.parameter(index).is_none() => {}
            Outcome::Returned(..) | Outcome::Left => match frame {
                Some(frame) => {
                    self.frames[frame].exits.push((index, outcome.clone(), self.addition));
                    for (caller, call) in self.frames[frame].calls.clone() {
                        self.come_back(index, outcome, caller, call);
                    }
                }
                None => self.return_to_all(index, outcome, &function),
            },
        }
    }

    fn is_check(&self, function: &Function, call: ExprId) -> bool {
        self.scope.interface.contracts.is_check(function, call)
    }

    fn add_sink(&mut self, node: usize, used: Use, mut requirements: Requirements) {
        let Node { body, fact, .. } = &self.reach.nodes[node];
        // Of a pointer that is the victim's own, only the text can be wrong.
        let is_text = matches!(used.kind, UseKind::Argument(_)) && !requirements.is_assumed;
        // Where the policy gives the pointer's size, its uses are held to that.
        let is_vouched =
            fact.taint.is_vouched && !is_given(self.scope.interface, &self.reach.route, fact.taint.part);
        if is_vouched {
            // Such a pointer leads to enough bytes, but they need hold no NUL.
            let mut passed = std::iter::successors(Some(node), |&it| Some(self.reach.nodes[it].came_from?.0));
            requirements.all.retain(|it| is_text && it.shape_of(used.operand) == Some(Shape::String));
            if !requirements.all.is_empty()
                && passed.any(|it| minds_terminator(&self.reach.nodes[it].body.function))
            {
                return;
            }
        }
        if requirements.all.is_empty() || (fact.taint.is_window && !is_text) {
            return;
        }
        // Only the first of a pointer's dereferences in a function is listed.
        let is_deref = matches!(used.kind, UseKind::Deref { .. });
        let span = if is_deref { body.function.name_span } else { body.function[used.operand].span };
        self.places.entry(fact.taint.part).or_default().insert((body.function.source.name, span));
        self.reach.sinks.push(Sink { node, used, requirements, addition: self.addition, is_followed: None });
    }

    /// Applies `Outcome::Passed`: adds what the callee requires as a sink, and enters the callee.
    fn pass(&mut self, index: usize, used: Use, steps: &Steps, taint: Taint) {
        let (scope, function) = (self.scope, self.reach.nodes[index].body.function.clone());
        let (contracts, UseKind::Argument(argument)) = (&scope.interface.contracts, used.kind) else {
            return;
        };
        let name = function.callee(used.at);
        let is_crossing = scope.entry_at(&function, used.at).is_some();
        if is_crossing && contracts.of_policy(&function, used.at).is_none() {
            return;
        } else if contracts.is_check(&function, used.at) {
            let mut requirements = contracts.requirements(&function, used);
            requirements.all.retain(|it| {
                self.is_on_platform && steps.is_empty() && matches!(it, Requirement::Allocation(_))
            });
            return self.add_sink(index, used, requirements);
        }
        // A ledger of civguard.h keeps an address, and never goes there.
        if taint.is_offset && name.is_some_and(|it| it == "civguard_add") {
            return;
        }
        // A project's own `malloc` is judged by its contract, and not by what it does inside.
        let is_stated = checks::library_parameter(&function, used.at, argument)
            .is_some_and(|it| it != checks::Parameter::Other)
            || contracts.of_policy(&function, used.at).is_some();
        let is_hidden = name.is_some_and(|name| scope.is_out_of_focus(name, &function));
        if is_hidden && !is_stated {
            return;
        }
        let callee = name.filter(|_| !is_hidden).and_then(|name| scope.interface.definition(name, &function));
        if callee.as_ref().is_some_and(|it| !scope.interface.attack.is_victims(&it.source)) {
            return;
        }
        let callees = match function[used.at].kind {
            ExprKind::Call { callee, .. } if name.is_none() => self.callees(&function, callee),
            _ => vec![callee.clone().filter(|_| !is_stated)],
        };
        let takes_it =
            |it: &Option<Arc<Function>>| it.as_ref().is_some_and(|it| argument < it.parameters.len());
        let is_entered = !callees.is_empty() && callees.iter().all(takes_it);
        if steps.is_empty() {
            let mut requirements = contracts.requirements(&function, used);
            if is_entered && requirements.is_assumed {
                requirements.all.clear();
            } else if callee.is_none()
                && name.is_some_and(|name| self.is_declared_beside_entry(&function, name))
            {
                // The attacker may have its own value back, but not as the length of one of the victim's arrays.
                requirements.all.retain(|it| {
                    matches!(*it, Requirement::Memory { at: Amount::Value(at), .. }
                        if function.array_length(function.uncast(at)).is_some())
                });
            }
            let is_allocation = requirements.all.iter().any(|it| matches!(it, Requirement::Allocation(_)));
            let block = self.reach.sinks.len();
            self.add_sink(index, used, requirements);
            // The uses of a block rely on its size.
            if is_allocation && !taint.is_offset && function.unit.is_pointer(&function.type_of(used.at)) {
                let (path, taint) = (Path::new(Root::Result(used.at)), Taint { is_offset: true, ..taint });
                let outer = self.addition.replace(block);
                self.add_beside(
                    index,
                    function.graph().point(used.at),
                    Fact { path, taint, origin: Origin::Given },
                );
                self.addition = outer;
            }
        }
        let given = |root| Fact { path: Path::new(root).then(steps), taint, origin: Origin::Given };
        let is_number = Target::takes_number(&function, used);
        for callee in callees.iter().flatten() {
            match callee.parameters.get(argument) {
                Some(&var) => self.enter(index, used, callee, given(Root::Local(var))),
                // Where a format says which `va_arg` takes a pointer, the call itself is its sink.
                None if steps.is_empty()
                    && (is_number || checks::conversion(&function, used.at, argument).is_none()) =>
                {
                    for call in variadic_arguments(callee, is_number) {
                        self.enter(index, used, callee, given(Root::Result(call)));
                    }
                }
                None => {}
            }
        }
        self.relay(index, used, argument, &given);
        if steps[..] == [Step::Deref] {
            self.take_cursor(index, used, argument);
        }
    }

    /// The functions that `pointer` can be. `None` stands for one that is not the victim's, or has no source.
    fn callees(&mut self, function: &Arc<Function>, pointer: ExprId) -> Vec<Option<Arc<Function>>> {
        if self.limits.functions == 0 {
            return Vec::new();
        }
        let (all, is_all) = self.scope.dispatch.callees(self.scope, function, pointer, self.limits);
        self.reach.is_cut_short |= !is_all || all.len() > self.limits.functions;
        all.iter().take(self.limits.functions).map(|it| definition(self.scope, it)).collect()
    }

    /// Enters `callee` with `fact`, by the call that `used` is an argument of.
    fn enter(&mut self, index: usize, used: Use, callee: &Arc<Function>, fact: Fact) {
        let function = self.reach.nodes[index].body.function.clone();
        let (body, count) = (self.scope.body(callee), self.frames.len());
        let key = (Arc::as_ptr(&body), Point::ENTRY, fact.clone(), self.addition);
        let frame = *self.entered.entry(key).or_insert(count);
        self.frames.resize_with(count.max(frame + 1), Frame::default);
        self.frames[frame].calls.push((index, used.at));
        self.reach.route.link(&function, used.at, callee, false);
        self.add(body, Point::ENTRY, fact, Some(frame), Some((index, Move::Passed(used))));
        for (exit, outcome, addition) in self.frames[frame].exits.clone() {
            let outer = std::mem::replace(&mut self.addition, addition);
            self.come_back(exit, &outcome, index, used.at);
            self.addition = outer;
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
            Outcome::Returned(_, ref value) => {
                let (ref steps, taint) = **value;
                Some(Fact { path: Path::new(Root::Result(call)).then(steps), taint, origin: Origin::Stored })
            }
            Outcome::Left => {
                let argument = caller.path(*caller.arguments(call).get(self.parameter(exit)?)?)?;
                let is_field = node.fact.path.steps.iter().any(|it| matches!(it, Step::Field { .. }));
                let origin = if is_field { Origin::Written } else { node.fact.origin };
                Some(Fact { path: argument.then(&node.fact.path.steps), taint: node.fact.taint, origin })
            }
            _ => None,
        }
    }

    /// Takes one exit of a frame back to one of the calls that entered it.
    fn come_back(&mut self, exit: usize, outcome: &Outcome, caller: usize, call: ExprId) {
        let function = self.reach.nodes[caller].body.function.clone();
        self.hand_to_twins(exit, outcome, &function, call);
        if let Some(fact) = self.fact_after(exit, outcome, &function, call) {
            self.reach.route.link(&function, call, &self.reach.nodes[exit].body.function, true);
            self.add_beside(caller, function.graph().point(call), fact);
        }
    }

    /// Takes the exit of a node that has no frame to every call of `function`.
    fn return_to_all(&mut self, exit: usize, outcome: &Outcome, function: &Arc<Function>) {
        if self.is_spent(self.reach.nodes[exit].fact.taint.part) {
            return;
        }
        // The other files that spell `main` are other programs.
        let is_private = function.name == "main"
            || (function.source.name.ends_with(".c") && !function.source.exports(function.name));
        let (callers, is_all) =
            self.scope.nearest_readers(Word::Plain(function.name), &function.source, is_private, self.limits);
        self.reach.is_cut_short |= !is_all;
        let how = match (outcome, self.parameter(exit)) {
            (Outcome::Left, Some(index)) => Move::Stored(function[function.parameters[index]].name),
            (&Outcome::Returned(value, ..), _) => Move::Returned(value),
            _ => return,
        };
        let mut calls = Vec::new();
        for caller in callers.iter().map(|it| &it.function) {
            let is_this = |it: Arc<Function>| it.source.name == function.source.name;
            let own = caller.calls().filter(|&it| {
                caller.callee(it) == Some(function.name)
                    && self.scope.interface.definition(function.name, caller).is_some_and(is_this)
            });
            calls.extend(own.map(|it| (caller.clone(), it)));
        }
        let (indirect, is_all) = self.scope.dispatch.calls(self.scope, function, &callers, self.limits);
        self.reach.is_cut_short |= !is_all;
        calls.extend_from_slice(&indirect);
        for (caller, call) in calls {
            self.hand_to_twins(exit, outcome, &caller, call);
            if let Some(fact) = self.fact_after(exit, outcome, &caller, call) {
                self.reach.route.link(&caller, call, function, true);
                let stage = self.reach.route.stage(&caller);
                self.reach.route.stages[stage].is_root = true;
                self.add(self.scope.body(&caller), caller.graph().point(call), fact, None, Some((exit, how)));
            }
        }
    }

    /// Hands a fact about a global or static variable, or about a field, to the functions that name it.
    /// Returns whether the fact is of that kind.
    fn hand_to_readers(&mut self, index: usize) -> bool {
        let Node { body, fact, frame, .. } = &self.reach.nodes[index];
        let (function, path, taint) = (body.function.clone(), fact.path.clone(), fact.taint);
        let is_field = |step: &Step| matches!(step, Step::Field { record: Some(_), .. });
        let field =
            (1..path.steps.len()).rfind(|&at| is_field(&path.steps[at]) && is_entered(&path.steps[..at]));
        let (word, is_private) = match (path.root, field.map(|at| path.steps[at])) {
            (Root::Global(name), _) => {
                (Word::Plain(name), function.unit.object(name).is_some_and(|it| it.is_private()))
            }
            (Root::Local(var), _) if function[var].is_static && field.is_none() => {
                (Word::Plain(function[var].name), true)
            }
            (_, Some(Step::Field { name, .. })) if frame.is_none() && fact.origin == Origin::Stored => {
                (Word::Field(name), false)
            }
            _ => return false,
        };
        // A pointer that is stored has to be right as it is.
        if let Some(addition) = self.addition {
            self.reach.sinks[addition].is_followed.iter_mut().for_each(|it| *it = false);
            return true;
        }
        let writer = self.reach.route.stage(&function);
        self.reach.route.stages[writer].is_writer = true;
        if self.is_spent(taint.part) {
            return true;
        }
        let (readers, is_all) = match (word, path.root) {
            (Word::Plain(_), Root::Local(_)) => (vec![self.scope.body(&function)], true),
            _ => self.scope.nearest_readers(word, &function.source, is_private, self.limits),
        };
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
                let reader = self.reach.route.stage(&body.function);
                let reader = &mut self.reach.route.stages[reader];
                (reader.is_root, reader.is_reader) = (true, true);
                let fact = Fact { path, taint, origin: Origin::Persistent };
                self.add(body.clone(), Point::ENTRY, fact, None, Some((index, Move::Stored(name))));
            }
        }
        true
    }
}

/// Whether a contract of the crossing says what lies at this part of the value.
fn is_given(interface: &Interface, route: &Route, part: Part) -> bool {
    let field = if let Part::Field { field, .. } = part { Some(field) } else { None };
    (field.is_some() || part == Part::Whole) && clause_of(interface, route, field.as_deref()).is_some()
}

/// Whether the use is `end` in `p < end`, where `end` is `start + length` and `p` goes from that `start`. What can be
/// wrong with `start` then shows where `p` is used.
fn is_end_of_own_walk(function: &Function, used: Use) -> bool {
    let UseKind::LoopBound { comparison, .. } = used.kind else { return false };
    let values = |expr: ExprId| {
        let reaching = function.path(expr).map(|it| function.reaching(function.graph().point(expr), &it));
        let effects = reaching.iter().flat_map(|it| &it.effects);
        Vec::from_iter(
            effects.filter_map(|(_, it)| if let Effect::Assigned { value, .. } = *it { value } else { None }),
        )
    };
    let (&ExprKind::Binary(_, cursor, _), &[end]) = (&function[comparison].kind, &values(used.operand)[..])
    else {
        return false;
    };
    let ExprKind::Binary("+", start, _) = function[end].kind else { return false };
    let is_start = |it: ExprId| function.path(it).is_some_and(|it| Some(it) == function.path(start));
    function.unit.is_pointer(&function.type_of(start))
        && (is_start(cursor) || matches!(values(cursor)[..], [only] if is_start(only)))
}

/// The pointer at which a loop ends has to lie in its object, even if the loop never runs.
fn end_pointer(function: &Function, used: Use, taint: Taint) -> Option<Use> {
    let UseKind::LoopBound { comparison, .. } = used.kind else { return None };
    let limit = function.ancestors(used.operand).find(|&it| function[it].parent == Some(comparison))?;
    let is_computed = taint.is_offset || function.unit.is_integer(&function.type_of(used.operand));
    (is_computed
        && function.unit.is_pointer(&function.type_of(limit))
        && matches!(function[limit].kind, ExprKind::Local(_) | ExprKind::Binary(..)))
    .then_some(Use { at: limit, kind: UseKind::Index { is_write: false }, ..used })
}

/// Whether the steps end by going through a pointer into a struct.
fn is_entered(steps: &[Step]) -> bool {
    matches!(steps, [.., Step::Deref] | [.., Step::Deref, Step::Index(_)])
}
