//! What the stacks of a block's allocation and release say of a flow to a plain report's crash.

use std::cmp::Reverse;

use super::drift::calls_of;
use super::link::Linker;
use super::locate::{keep_best, locate};
use super::trace::{Hop, Origin, Trace};
use super::weights;
use crate::analysis::attack::Side;
use crate::analysis::interface::spells_in;
use crate::c::{ExprId, ExprKind, Name, Step, Type};
use crate::finding::{Access, Fault, Frame};

impl Linker<'_> {
    /// The doubt that the value that crashed has come over at `origin`, which is at the hop `index`, if it can have.
    pub fn doubt_of_block(&self, trace: &Trace, index: usize, origin: &Origin, entry: Name) -> Option<f32> {
        let (interface, crash, hop) = (self.interface, self.crash, &trace.hops[index]);
        let function = &*trace.activations[hop.activation].function;
        // A pointer that still leads to the victim's own object is not seen to be altered.
        let is_intact = || self.is_blocks_pointer(trace, hop) && self.has_victim_made_block();
        let is_gone = matches!(crash.fault, Fault::Stale | Fault::BadFree);
        if is_gone && (is_intact() || self.has_victim_released(trace, index)) {
            return None;
        }
        let call = match *origin {
            Origin::Result { call, .. } => Some(call),
            Origin::Written { call, argument, .. } => {
                let passed = function.uncast(function.arguments(call)[argument]);
                let is_written = function.unit.pointee(&function.type_of(passed)).is_none_or(|it| {
                    !function.unit.is_complete(&it) && function.unit.resolve(&it) != Type::Void
                }) || interface.written(function, call, argument).is_some();
                Some((is_written && !is_intact()).then_some(call)?)
            }
            Origin::Parameter { index, ref steps } => {
                let is_context = interface.attack.is_outward
                    && function.unit.pointee(&function[function.parameters[index]].ty) == Some(Type::Void)
                    && steps.iter().any(|it| matches!(it, Step::Field { .. }));
                (!is_context && (steps.is_empty() || !is_intact())).then_some(None)?
            }
        };
        let is_entrys = |it: &Frame| it.function.as_deref() == Some(&entry);
        let is_seen =
            crash.allocated_by.is_empty() || crash.allocated_by.iter().chain(&crash.freed_by).any(is_entrys);
        let graph = function.graph();
        let is_sure = call.is_none_or(|it| graph.dominates(graph.point(it), hop.point));
        Some(
            if is_seen { 0.0 } else { weights::ENTRY_OFF_ALLOCATION }
                + if is_sure { 0.0 } else { weights::CALL_ON_SOME_WAYS },
        )
    }

    /// Whether what is traced to `hop` is the pointer to the block, and neither an offset nor a text that is copied there.
    fn is_blocks_pointer(&self, trace: &Trace, hop: &Hop) -> bool {
        let function = |hop: &Hop| &*trace.activations[hop.activation].function;
        let (own, Some(operand)) = (function(&trace.hops[0]), trace.hops[0].expr) else { return false };
        let is_text = (self.crash.fault, self.crash.access) == (Fault::OutOfBounds, Some(Access::Write))
            && own.unit.is_string(&own.type_of(operand))
            && own[operand]
                .parent
                .is_some_and(|it| matches!(own[it].kind, ExprKind::Call { .. } | ExprKind::Cast(..)));
        let is_offset = hop
            .expr
            .is_some_and(|it| hop.is_named && function(hop).unit.is_integer(&function(hop).type_of(it)));
        own.unit.is_pointer(&own.type_of(operand)) && !is_text && !is_offset
    }

    /// The sides of the frames that have allocated the block, innermost first.
    fn allocators(&self) -> Vec<Side> {
        let (interface, frames) = (self.interface, &self.crash.allocated_by);
        let located = frames.iter().zip(locate(interface.program, interface.policy, frames));
        located
            .filter_map(|(frame, it)| interface.attack.side_of(frame, it.source().map(|it| &**it)))
            .collect()
    }

    /// Whether it is a variable of a function on the stack, or a block that the victim has allocated on its own account.
    fn has_victim_made_block(&self) -> bool {
        if let Some(name) = self.crash.block.as_ref().and_then(|it| it.variable.as_deref()) {
            return self.stack.victims().any(|(_, it)| spells_in(&it.source.text()[it.span.range()], name));
        }
        let sides = self.allocators();
        sides.first() == Some(&Side::Victim)
            && (!self.interface.attack.is_outward || sides.iter().all(|&it| it == Side::Victim))
    }

    /// Whether the victim has passed this very pointer to the call that freed its block.
    fn has_victim_released(&self, trace: &Trace, index: usize) -> bool {
        let chain = trace.chain(index);
        let releases = |pair: &[Frame], hop: &Hop| {
            let function = &*trace.activations[hop.activation].function;
            let callee =
                pair[0].function.as_deref().filter(|_| pair[1].function.as_deref() == Some(&function.name));
            let mut calls = callee.map(|it| calls_of(function, it)).unwrap_or_default();
            let line = |call: ExprId| function.source.lines().line(function[call].span.start);
            keep_best(&mut calls, |&it| Reverse(pair[1].line.map(|own| own.abs_diff(line(it)))));
            let mut arguments = calls.into_iter().flat_map(|it| function.arguments(it));
            arguments.any(|&it| function.path(it).is_some_and(|it| it.is_same(&hop.path)))
        };
        self.crash.freed_by.windows(2).any(|pair| chain.iter().any(|hop| releases(pair, hop)))
    }

    pub fn has_attacker_made_block(&self) -> bool {
        self.allocators().first() == Some(&Side::Attacker)
    }
}
