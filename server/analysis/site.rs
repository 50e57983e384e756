//! Picks the site on the chain from the crossing to the crash: the first function that consumes the value.

use std::sync::Arc;

use super::crash::activation::Activations;
use super::crash::search::Candidate;
use super::crash::trace::{Hop, Transfer, is_argument_list};
use crate::c::library;
use crate::c::{ExprId, ExprKind, Function, Point, Use, UseKind};
use crate::checks::{self, Parameter};
use crate::finding::{Role, Usage};

pub struct Site {
    pub function: Arc<Function>,
    pub unit: ExprId,
    /// `None` where the function only computes with the value.
    pub used: Option<Use>,
    pub role: Role,
    pub usage: Usage,
    /// The index of its hop in the chain.
    pub hop: usize,
}

/// `crashed_here` says that the crash was in the candidate's function itself, and in nothing that it called.
/// With `is_plain`, nothing is known to have been altered, and a use that the value has survived is no place for its check.
pub fn choose(
    activations: &Activations,
    candidate: &Candidate,
    chain: &[Hop],
    crashed_here: bool,
    is_plain: bool,
) -> Site {
    let function = |hop: &Hop| activations[hop.activation].function.clone();
    let consumed = chain.iter().enumerate().rev().filter(|(_, hop)| hop.is_named).find_map(|(index, hop)| {
        let (function, expr) = (function(hop), hop.expr?);
        let point = if index == 0 { function.graph().point(candidate.used.at) } else { hop.point };
        if let Some(used) = earlier_consumption(&function, hop, point, is_plain) {
            return Some(Site {
                unit: used.operand,
                used: Some(used),
                role: Role::Consume,
                usage: usage(&function, used),
                hop: index,
                function,
            });
        }
        let is_computed = hop.is_changed
            && hop.activation != candidate.activation
            && function.unit.is_integer(&function.type_of(expr));
        is_computed.then_some(Site {
            function,
            unit: expr,
            used: None,
            role: Role::Consume,
            usage: Usage::Compute,
            hop: index,
        })
    });
    consumed.unwrap_or_else(|| {
        let own = activations[candidate.activation].function.clone();
        // A function that holds the value only in `...` cannot check it.
        let named = chain.iter().enumerate().find(|(_, hop)| hop.is_named);
        if is_argument_list(&own, candidate.used.operand)
            && let Some((index, hop @ &Hop { expr: Some(unit), transfer: Transfer::Passed { call }, .. })) =
                named
        {
            let function = function(hop);
            let used = function.uses().iter().find(|it| it.operand == unit && it.at == call).copied();
            let usage = Usage::Pass { callee: callee(&function, call) };
            return Site { function, unit, used, role: Role::Forward, usage, hop: index };
        }
        let used = candidate.used;
        let is_computed = own.unit.is_integer(&own.type_of(used.operand))
            && (used.is_changed
                || chain.iter().any(|hop| hop.is_changed && hop.activation == candidate.activation));
        let is_inlined =
            crashed_here && own.callee(used.at).is_some_and(|name| library::may_be_inlined(&name));
        let is_forwarded = matches!(used.kind, UseKind::Argument(_)) && !is_computed && !is_inlined;
        let role = if is_forwarded { Role::Forward } else { Role::Consume };
        Site { unit: used.operand, used: Some(used), role, usage: usage(&own, used), hop: 0, function: own }
    })
}

/// The first use that consumes the same value on every way to `point`.
fn earlier_consumption(function: &Function, hop: &Hop, point: Point, is_plain: bool) -> Option<Use> {
    let graph = function.graph();
    // A use that the value has survived behind a mask is no place for its check.
    let is_masked = |used: &Use| {
        let mut around = function.ancestors(used.operand).take_while(|&it| it != used.at);
        around.any(|it| matches!(function[it].kind, ExprKind::Binary("&" | "%", ..)))
    };
    let consumes = |used: &&Use| {
        matches!(used.kind, UseKind::Deref { .. } | UseKind::Index { .. } | UseKind::Call)
            && function.path(used.operand).is_some_and(|path| path.is_same(&hop.path))
            && !is_masked(used)
            && graph.dominates(graph.point(used.at), point)
            && function
                .reaching(graph.point(used.operand), &hop.path)
                .assignments()
                .eq(function.reaching(hop.point, &hop.path).assignments())
    };
    // In `p = &table[i]`, the value is consumed on its very way into the pointer.
    let is_subscript = |used: &&Use| {
        matches!(used.kind, UseKind::Index { .. }) && hop.is_changed && Some(used.operand) == hop.expr
    };
    let mut uses = function.uses().iter().filter(|&&it| !function.is_linear_address(it));
    uses.find(|it| (!is_plain && consumes(it)) || is_subscript(it)).copied()
}

pub fn callee(function: &Function, call: ExprId) -> String {
    match (function.callee(call), &function[call].kind) {
        (Some(name), _) => library::plain_name(&name).strip_prefix("__builtin_").unwrap_or(&name).to_owned(),
        (None, ExprKind::Call { callee, .. }) => function.text(*callee),
        _ => function.text(call),
    }
}

pub fn usage(function: &Function, used: Use) -> Usage {
    match used.kind {
        UseKind::Deref { is_write: false } => Usage::Read,
        UseKind::Deref { is_write: true } => Usage::Write,
        UseKind::Index { .. } => Usage::Index,
        UseKind::LoopBound { .. } => Usage::LoopBound,
        UseKind::Arithmetic => Usage::Compute,
        UseKind::Call => Usage::Call,
        UseKind::Result => Usage::Return,
        UseKind::Argument(_) => Usage::Pass { callee: callee(function, used.at) },
    }
}

impl Site {
    /// What the C library does with the unit, if it is passed there.
    pub fn parameter(&self) -> Option<Parameter> {
        match self.used? {
            Use { kind: UseKind::Argument(index), at, .. } => {
                checks::library_parameter(&self.function, at, index)
            }
            _ => None,
        }
    }
}
