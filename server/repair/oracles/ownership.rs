//! Turns tests that memory is mapped into tests that it is the attacker's own, where the policy's isolation can tell.

use super::provenance::{self, Origin};
use super::{Choice, Memory, Test};
use crate::c::{ExprId, ExprKind, Type};
use crate::checks::Shape;
use crate::policy::Isolation;
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::syntax;

/// How a check names the owner of what the pointer `value` leads to. `None` if that is not always the attacker.
pub fn owner(context: &Context, value: ExprId) -> Option<Expr> {
    let (compartment, isolation) = context.isolation()?;
    let function = &*context.function;
    match (isolation, provenance::origin(context, value)?) {
        (Isolation::Wasm2c, Origin::LinearMemory(memory)) => {
            syntax::can_name(function, &memory, function[value].span.start)
                .then(|| Expr::call(&compartment.owner(), [memory]))
        }
        (Isolation::Function(_), Origin::Attacker) => {
            owner_of_arrival(context, &function.type_of(syntax::with_casts(function, value)))
        }
        _ => None,
    }
}

/// The same for a pointer of this type that has just come over the interface.
pub fn owner_of_arrival(context: &Context, ty: &Type) -> Option<Expr> {
    let (compartment, Isolation::Function(_)) = context.isolation()? else { return None };
    let is_victims_at_site = || {
        context.site().is_some_and(|(site, value)| {
            let function = &*site.function;
            let is_element = matches!(function[value].kind, ExprKind::Member { .. } | ExprKind::Index { .. });
            !is_element
                && provenance::is_victims_type(&site, &function.type_of(syntax::with_casts(function, value)))
        })
    };
    (!provenance::is_victims_type(context, ty) && !is_victims_at_site())
        .then(|| Expr::name(&compartment.owner()))
}

/// Gives `owner` to the tests of the value itself. No memory of the attacker's makes a stream or a descriptor safe.
pub fn give(tests: &mut [Test], owner: Option<Expr>) {
    for test in tests.iter_mut().filter(|it| it.is_of_value()) {
        if let Test::Memory(memory @ Memory { owner: None, .. }) = test
            && !matches!(memory.shape, Shape::Stream | Shape::Descriptor)
        {
            memory.owner = owner.clone();
        }
    }
}

impl Choice {
    /// For the use of the pointer `value`.
    pub fn owned(mut self, context: &Context, value: ExprId) -> Self {
        if context.isolation().is_some() && context.function.unit.is_pointer(&context.function.type_of(value))
        {
            give(&mut self.tests, owner(context, value));
        }
        self
    }
}
