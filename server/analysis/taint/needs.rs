//! What the host relies on in each value that arrives, guarded or not. Contracts are inferred from this.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::callbacks::callbacks;
use super::crossing::{self, Arrival};
use super::fact::Part;
use super::follow::Reach;
use super::scope::{Extent, Kept, Scope};
use super::sink;
use super::variables::variables;
use crate::analysis::attack::Attack;
use crate::analysis::interface::Interface;
use crate::c::{ExprId, Function, Name, Point, Program, Use, library};
use crate::checks::proof::{Route, Target};
use crate::checks::{Amount, Requirement};
use crate::finding::Carrier;
use crate::policy::Policy;

/// One value at one crossing.
pub struct Need {
    pub function: Arc<Function>,
    pub entry: Name,
    pub carrier: Carrier,
    /// `None` for a parameter of a callback.
    pub call: Option<ExprId>,
    pub uses: Vec<Reliance>,
    /// The expressions that hold the value itself.
    pub reads: Vec<(Arc<Function>, ExprId)>,
    /// Each path from the crossing leads to a use that NULL would crash.
    pub is_always_used: bool,
}

pub struct Reliance {
    pub part: Part,
    pub function: Arc<Function>,
    pub used: Use,
    pub requirements: Vec<Requirement>,
    pub is_number: bool,
    /// The callee has no source, and is only taken to rely on the value.
    pub is_assumed: bool,
    /// Static analysis finds that the tests before some use of this part are not enough.
    pub is_open: bool,
}

/// In the order of the crossings, and then the host's callbacks.
pub fn needs(program: &Program, policy: &Policy, attack: Attack) -> (Vec<Need>, Vec<Arc<Function>>) {
    let (interface, extent) = (Interface::new(program, policy, attack), Extent::default());
    let scope = Scope::new(policy, &interface, &extent, Kept::default());
    let border = crossing::border(&scope, &scope.entries());
    let needs: Vec<Need> =
        crossing::arrivals(&scope, &border).par_iter().map(|arrival| need(&scope, arrival)).collect();
    let calls = needs
        .iter()
        .filter(|it| it.carrier == Carrier::Result)
        .filter_map(|it| Some((&it.function, it.call?)));
    let callbacks = callbacks(&scope, &Vec::from_iter(calls), &variables(&scope, &border));
    (needs, callbacks)
}

fn need(scope: &Scope, arrival: &Arrival) -> Need {
    let (reach, hits) = sink::open_uses(scope, arrival);
    let sinks = reach.sinks.iter().filter(|it| !reach.nodes[it.node].fact.taint.is_text);
    let uses = Vec::from_iter(sinks.map(|sink| {
        let (node, used) = (&reach.nodes[sink.node], sink.used);
        let (part, function) = (node.fact.taint.part, node.body.function.clone());
        Reliance {
            part,
            used,
            requirements: sink.requirements.all.clone(),
            is_number: sink.addition.is_some() || Target::takes_number(&function, used),
            is_assumed: sink.requirements.is_assumed,
            is_open: hits.iter().any(|it| it.part == part && it.can_crash()),
            function,
        }
    }));
    let mut reads = Vec::new();
    for stage in &reach.route.stages {
        let mut own =
            Vec::from_iter(stage.reads.iter().filter(|it| it.1 & Route::WHOLE != 0).map(|it| *it.0));
        own.sort_unstable();
        reads.extend(own.into_iter().map(|it| (stage.function.clone(), it)));
    }
    Need {
        function: arrival.function.clone(),
        entry: arrival.entry,
        carrier: arrival.carrier.clone(),
        call: arrival.call,
        is_always_used: is_always_used(&reach, &uses, (0, arrival.start), &mut Vec::new()),
        uses,
        reads,
    }
}

/// Whether no path from a point of a stage ends, or comes back there, before a use that needs memory at the value.
fn is_always_used(
    reach: &Reach,
    uses: &[Reliance],
    (stage, start): (usize, Point),
    callers: &mut Vec<usize>,
) -> bool {
    const MOST_DEPTH: usize = 4;
    if callers.len() == MOST_DEPTH || callers.contains(&stage) {
        return false;
    }
    let own = &reach.route.stages[stage];
    let graph = own.function.graph();
    let needs_memory = |it: &Requirement| match it {
        Requirement::Memory { or_null, size, .. } => {
            !or_null
                && size
                    .iter()
                    .flat_map(Amount::leaves)
                    .all(|it| !matches!(it, Amount::Value(_) | Amount::Number(0)))
        }
        _ => false,
    };
    let crashing = uses.iter().filter(|it| {
        Arc::ptr_eq(&it.function, &own.function)
            && it.part == Part::Whole
            && !(it.is_number || it.is_assumed)
            && it.requirements.iter().any(needs_memory)
    });
    let mut stops = FxHashSet::from_iter(crashing.map(|it| graph.point(it.used.at)));
    callers.push(stage);
    for (&call, edges) in &own.calls {
        if edges.iter().all(|it| is_always_used(reach, uses, (it.stage, Point::ENTRY), callers)) {
            stops.insert(graph.point(call));
        }
    }
    callers.pop();
    let has_use = !stops.is_empty();
    // An earlier guard stops the program, as a layer would.
    let guards =
        own.function.calls().filter(|&it| own.function.callee(it).is_some_and(|it| it == library::STOP));
    stops.extend(guards.map(|it| graph.point(it)));
    let (mut pending, mut seen) = (graph.successors(start).to_vec(), FxHashSet::default());
    while let Some(point) = pending.pop() {
        if stops.contains(&point) || !seen.insert(point) {
            continue;
        } else if point == start || graph.successors(point).is_empty() {
            return false;
        }
        pending.extend(graph.successors(point));
    }
    has_use
}
