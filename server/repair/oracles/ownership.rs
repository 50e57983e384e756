//! Turns tests that memory is mapped into tests that it is the attacker's own, where the policy's isolation can tell.

use super::provenance::{self, Origin};
use super::{Choice, Memory, Test};
use crate::analysis::layered;
use crate::c::{ExprId, ExprKind, Type};
use crate::checks::Shape;
use crate::finding::{Carrier, Gap};
use crate::policy::Isolation;
use crate::policy::layer::{Clause, Rule, Subject};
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
        (Isolation::Function(_) | Isolation::Tracker, Origin::Attacker) => {
            owner_of_arrival(context, &function.type_of(syntax::with_casts(function, value)))
        }
        _ => None,
    }
}

/// The same for a pointer of this type that has just come over the interface.
pub fn owner_of_arrival(context: &Context, ty: &Type) -> Option<Expr> {
    let (compartment, Isolation::Function(_) | Isolation::Tracker) = context.isolation()? else {
        return None;
    };
    if layered::clause(context.policy, context.finding).is_some_and(|it| it.or_static) {
        return None;
    }
    // An echo of an argument, or a field that the victim sets too, can be there as it arrives.
    let is_shared_with_victim = || {
        let is_field = matches!(context.finding.carrier, Some(Carrier::Field { .. } | Carrier::Memory));
        let function = &context.function;
        let mut calls = function
            .calls()
            .filter(|&it| context.finding.boundary.as_ref().is_some_and(|own| own.span == function[it].span));
        calls.any(|it| provenance::origin(context, it).is_none())
            || (is_field
                && context.site().is_some_and(|(site, value)| provenance::origin(&site, value).is_none()))
    };
    let is_victims_at_site = || {
        context.site().is_some_and(|(site, value)| {
            let function = &*site.function;
            let is_element = matches!(function[value].kind, ExprKind::Member { .. } | ExprKind::Index { .. });
            !is_element
                && provenance::is_victims_type(&site, &function.type_of(syntax::with_casts(function, value)))
        })
    };
    (!provenance::is_victims_type(context, ty) && !is_shared_with_victim() && !is_victims_at_site())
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

/// What a callback's field was before the call, if its first line has compared the two and it has only been fetched again.
fn before_call(context: &Context) -> Option<Expr> {
    let (finding, function) = (context.finding, &*context.function);
    let Some(Carrier::Field { field: Some(field), .. }) =
        finding.carrier.as_ref().filter(|_| finding.gap == Some(Gap::Refetched))
    else {
        return None;
    };
    let contract = layered::callback(context.isolation()?.0.layer.as_ref()?, function)?;
    let is_own = |it: &&Clause| {
        it.rule == Rule::Unchanged && matches!(&it.subject, Subject::Field(_, own) if own == field)
    };
    let spelled = contract.spell(&contract.checks().find(is_own)?.subject);
    // The copy is brought up to date only when the callback returns.
    let is_set = function.ast.exprs().any(|(_, it)| {
        matches!(it.kind, ExprKind::Assign { target, .. } if matches!(function[target].kind, ExprKind::Member { field: own, .. } if own == field.as_str()))
    });
    (!is_set).then(|| Expr::call("CIVGUARD_BEFORE", [Expr::text(&spelled)]))
}

impl Choice {
    /// For the use of the pointer `value`.
    pub fn owned(mut self, context: &Context, value: ExprId) -> Self {
        if let Some(before) = before_call(context)
            .filter(|_| context.function.unit.is_pointer(&context.function.type_of(value)))
        {
            return Test::Unchanged(before).into();
        }
        if context.isolation().is_some() && context.function.unit.is_pointer(&context.function.type_of(value))
        {
            give(&mut self.tests, owner(context, value));
        }
        self
    }
}
