//! Which fields the victim reads after a crossing, and how soon.
//!
//! The search starts at the code that follows the crossing, and goes breadth first through the victim's source: into
//! each function that is called, and back into each caller, after its call. Fields are known by name alone, and calls
//! through pointers are not followed, so the result orders the search and never prunes it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attack::Attack;
use super::slots::Slot;
use super::wire::Site;
use crate::c::{ExprId, ExprKind, Function, Name, StmtKind};
use crate::finding::Carrier;

/// So many are parsed for one crossing.
const MOST_FUNCTIONS: usize = 600;

/// Each field, with the number of calls and returns between the crossing and the nearest read.
pub struct Reads(FxHashMap<Name, u32>);

/// The part of a function that can still run.
struct Rest {
    function: Arc<Function>,
    /// An offset in its file.
    from: u32,
    /// It was running at the crossing, so its callers go on too.
    is_on_stack: bool,
    distance: u32,
}

impl Reads {
    /// `None` if the victim's code at the crossing has no source.
    pub fn after(attack: &Attack, site: Site) -> Option<Self> {
        let program = &attack.build.program;
        let victims = attack.target.functions().filter(|it| it.side == attack.victim);
        let victims: FxHashSet<&str> = victims.map(|it| it.name.as_str()).collect();
        let (mut queue, mut seen) = (VecDeque::from([first(attack, site)?]), FxHashSet::default());
        let mut fields = FxHashMap::default();
        while let Some(Rest { function, from, is_on_stack, distance }) = queue.pop_front() {
            let mut is_new = |name: Name, is_on_stack: bool| {
                victims.contains(&*name) && seen.len() < MOST_FUNCTIONS && seen.insert((name, is_on_stack))
            };
            for (id, expr) in function.ast.exprs().filter(|(_, expr)| expr.span.start >= from) {
                match expr.kind {
                    ExprKind::Member { field, .. } if !is_overwritten(&function, id) => {
                        fields.entry(field).or_insert(distance);
                    }
                    ExprKind::Call { .. } => {
                        let name = function.callee(id).filter(|&name| is_new(name, false));
                        let callee = name.and_then(|name| program.definition(name, &function));
                        queue.extend(callee.map(|function| Rest {
                            function,
                            from: 0,
                            is_on_stack: false,
                            distance: distance + 1,
                        }));
                    }
                    _ => {}
                }
            }
            let callers = if is_on_stack { attack.target.callers_of(&function.name) } else { Vec::new() };
            let callers = callers.into_iter().filter(|it| is_new(Name::from(&it.name), true));
            for caller in callers.filter_map(|it| attack.source_of(it)) {
                let calls = caller.calls().filter(|&call| caller.callee(call) == Some(function.name));
                let from = calls.map(|call| past(&caller, call)).min().unwrap_or_default();
                queue.push_back(Rest { function: caller, from, is_on_stack, distance: distance + 1 });
            }
        }
        Some(Self(fields))
    }

    /// How soon the victim has read each field on the way to the slot. `None` if it is not seen to.
    pub fn distance(&self, slot: &Slot) -> Option<u32> {
        if !matches!(slot.carrier, Carrier::Field { .. }) {
            return Some(0);
        }
        let names = slot.path.split(['.', '>']).skip(1);
        let mut names = names.filter_map(|it| it.split(['-', '[', ')']).next());
        names.try_fold(0, |most, name| Some(most.max(*self.0.get(&Name::from(name))?)))
    }
}

fn first(attack: &Attack, site: Site) -> Option<Rest> {
    if attack.is_victims(site.hook) {
        let function = attack.victims_function(site.hook)?;
        return Some(Rest { function, from: 0, is_on_stack: false, distance: 0 });
    }
    let function = attack.source_of(attack.target.function_at(site.code)?)?;
    let line = attack.build.binaries.frames(site.code).pop()?.line?;
    let line_of = |call: ExprId| function.source.lines().line(function[call].span.start);
    let call = function.calls().min_by_key(|&call| (line_of(call).abs_diff(line), past(&function, call)))?;
    Some(Rest { from: past(&function, call), function, is_on_stack: true, distance: 0 })
}

/// Where the code starts that can run after `call`: at the outermost loop around it, or else at its own end.
fn past(function: &Function, call: ExprId) -> u32 {
    let loops = function.statements_around(call).map(|it| &function[it]).filter(|it| {
        matches!(it.kind, StmtKind::While { .. } | StmtKind::DoWhile { .. } | StmtKind::For { .. })
    });
    loops.last().map_or(function[call].span.end, |it| it.span.start)
}

fn is_overwritten(function: &Function, expr: ExprId) -> bool {
    function[expr].parent.is_some_and(
        |it| matches!(function[it].kind, ExprKind::Assign { operator: "=", target, .. } if target == expr),
    )
}
