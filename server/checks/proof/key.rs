//! What the source calls a place in memory. Two places with different keys are taken to be different places.

use super::memory::keeps_value;
use crate::c::{ExprId, ExprKind, Function, Name, Type, VarId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Variable(VarId),
    Global(Name),
    Field(Name),
    /// Whatever a pointer leads to, or a local array holds.
    Element,
    /// By its stage and its position.
    Parameter(u32, u32),
}

impl Key {
    pub fn parameter(stage: usize, index: usize) -> Self {
        Self::Parameter(stage as u32, index as u32)
    }

    /// Of the place that `expr` designates. An element of a global array or of a field shares its array's.
    pub fn of(function: &Function, expr: ExprId) -> Self {
        match function[expr].kind {
            ExprKind::Index { base, .. }
                if matches!(function.unit.resolve(&function.type_of(base)), Type::Array(..)) =>
            {
                Some(Self::of(function, base)).filter(|it| it.can_last()).unwrap_or(Self::Element)
            }
            _ => Self::named(function, expr).unwrap_or(Self::Element),
        }
    }

    /// A static variable outlasts a run of its function, as a global one does.
    pub fn of_variable(function: &Function, var: VarId) -> Self {
        if keeps_value(function, var) { Self::Global(function[var].name) } else { Self::Variable(var) }
    }

    pub fn named(function: &Function, expr: ExprId) -> Option<Self> {
        match function[expr].kind {
            ExprKind::Local(var) => Some(Self::of_variable(function, var)),
            ExprKind::Global(name) => Some(Self::Global(name)),
            ExprKind::Member { field, .. } => Some(Self::Field(field)),
            _ => None,
        }
    }

    /// The variable or the field that `expr` is, or leads on from.
    pub fn behind(function: &Function, expr: ExprId) -> Option<Self> {
        match function[expr].kind {
            ExprKind::Index { base: inner, .. }
            | ExprKind::Deref(inner)
            | ExprKind::AddressOf(inner)
            | ExprKind::Cast(_, inner)
            | ExprKind::Step { target: inner, .. }
            | ExprKind::Binary("+" | "-", inner, _) => Self::behind(function, inner),
            _ => Self::named(function, expr),
        }
    }

    /// Whether other functions can call the place by the same key.
    pub fn can_last(self) -> bool {
        !matches!(self, Self::Variable(_))
    }
}
