//! Running functions and who called them: the frames of the stack, and the calls that a trace enters.

use std::sync::Arc;

use super::drift::{calls_of, whole};
use super::locate::keep_best;
use super::stack::Stack;
use super::weights;
use crate::analysis::attack::Side;
use crate::analysis::interface::Interface;
use crate::c::{ExprId, Function};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ActivationId(usize);

pub struct Activation {
    pub function: Arc<Function>,
    /// Its index in the stack, if it is on it.
    pub level: Option<usize>,
    /// How many calls off the stack it is.
    pub depth: usize,
    callers: Option<Vec<Caller>>,
}

/// One call that may have started an activation.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub activation: ActivationId,
    pub call: ExprId,
    /// How much less likely this call is than the likeliest.
    pub cost: f32,
}

pub struct Activations<'a> {
    stack: &'a Stack<'a>,
    interface: &'a Interface<'a>,
    all: Vec<Activation>,
}

impl std::ops::Index<ActivationId> for Activations<'_> {
    type Output = Activation;

    fn index(&self, id: ActivationId) -> &Activation {
        &self.all[id.0]
    }
}

impl<'a> Activations<'a> {
    pub fn new(stack: &'a Stack<'a>, interface: &'a Interface<'a>) -> Self {
        let on_stack = |(level, function): (usize, &Arc<Function>)| Activation {
            function: function.clone(),
            level: Some(level),
            depth: 0,
            callers: None,
        };
        Self { stack, interface, all: stack.victims().map(on_stack).collect() }
    }

    /// Innermost first.
    pub fn on_stack(&self) -> Vec<ActivationId> {
        (0..self.all.len()).take_while(|&index| self.all[index].level.is_some()).map(ActivationId).collect()
    }

    /// A run of `function` at some other time.
    pub fn detached(&mut self, function: Arc<Function>) -> ActivationId {
        self.find_or_add(function, None)
    }

    /// The run of the victim's function that a call starts, if it has source.
    pub fn enter(&mut self, activation: ActivationId, call: ExprId) -> Option<ActivationId> {
        let caller = &self[activation].function;
        let callee = self.interface.program.definition(caller.callee(call)?, caller)?;
        let is_inline = !callee.source.name.ends_with(".c") && !self.interface.attack.is_outward;
        (self.interface.attack.is_victims(&callee.source) || is_inline)
            .then(|| self.find_or_add(callee, Some(Caller { activation, call, cost: 0.0 })))
    }

    fn find_or_add(&mut self, function: Arc<Function>, caller: Option<Caller>) -> ActivationId {
        let place = |caller: &Caller| (caller.activation, caller.call);
        let known = self.all.iter().position(|it| {
            let first = it.callers.as_ref().and_then(|callers| callers.first());
            it.level.is_none()
                && Arc::ptr_eq(&it.function, &function)
                && first.map(place) == caller.as_ref().map(place)
        });
        ActivationId(known.unwrap_or_else(|| {
            let depth = caller.map_or(0, |caller| self[caller.activation].depth) + 1;
            self.all.push(Activation {
                function,
                level: None,
                depth,
                callers: Some(caller.into_iter().collect()),
            });
            self.all.len() - 1
        }))
    }

    pub fn callers(&mut self, id: ActivationId) -> Vec<Caller> {
        if self[id].callers.is_none() {
            self.all[id.0].callers = Some(self.callers_on_stack(id).unwrap_or_default());
        }
        self[id].callers.clone().unwrap_or_default()
    }

    fn callers_on_stack(&mut self, id: ActivationId) -> Option<Vec<Caller>> {
        let outer = ActivationId(id.0 + 1);
        let (level, outer_level) = (self[id].level?, self.all.get(outer.0)?.level?);
        // Frames between the two must be the victim's own that have since been removed or renamed.
        if self.stack.levels[level + 1..outer_level].iter().any(|it| it.side != Some(Side::Victim)) {
            return None;
        }
        let (callee, function) = (self[id].function.clone(), self[outer].function.clone());
        let expected = self.stack.levels[outer_level].expected;
        let fit = |call: ExprId| {
            let span = function[call].span;
            expected.fit(&function, span)
                + if expected.has_column_in(&function, span) { weights::AT_COLUMN } else { 0.0 }
        };
        let is_indirect = |&call: &ExprId| {
            function.callee(call).is_none() && function.arguments(call).len() == callee.parameters.len()
        };
        let mut calls = calls_of(&function, &callee.name);
        if calls.is_empty() {
            calls = function.calls().filter(is_indirect).collect();
        }
        if self.stack.is_plain {
            keep_best(&mut calls, |&it| expected.is_at(&function, whole(&function, it)));
        }
        let mut callers: Vec<_> =
            calls.iter().map(|&call| Caller { activation: outer, call, cost: -fit(call) }).collect();
        if callers.is_empty() {
            // A tail call, or a function that has since been put between the two.
            let mut nearest: Vec<ExprId> = function.calls().collect();
            nearest.sort_by(|a, b| fit(*b).total_cmp(&fit(*a)));
            for call in nearest.into_iter().take(8) {
                let Some(activation) = self.enter(outer, call) else { continue };
                let inner = calls_of(&self[activation].function, &callee.name);
                callers.extend(inner.into_iter().map(|inner| Caller {
                    activation,
                    call: inner,
                    cost: -fit(call),
                }));
            }
        }
        let least = callers.iter().map(|caller| caller.cost).fold(f32::INFINITY, f32::min);
        callers.iter_mut().for_each(|caller| caller.cost -= least);
        callers.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        Some(callers)
    }
}
