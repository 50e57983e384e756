//! What the site demands of a value, in terms that the boundary can use.

use crate::c::{ExprId, ExprKind, Function, Type};
use crate::finding::{Capability, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::need::{self, Need};
use crate::repair::syntax;
use crate::text::Span;

pub fn has_strings(function: &Function, ty: &Type) -> bool {
    function.unit.pointee(ty).is_some_and(|slot| syntax::is_text(function, &slot))
}

/// What the site needs, as far as that can be said at `offset`.
pub fn need_at(context: &Context, value: &Expr, ty: &Type, offset: u32) -> Result<Need, Refusal> {
    let function = &*context.function;
    let is_integer = function.unit.is_integer(ty);
    if let Some(need) = need::given_range(context, value).filter(|_| is_integer) {
        return Ok(need);
    }
    let at_site =
        context.site().and_then(|(site, used)| Some((need::demand(&site, used).ok()?.need, site, used)));
    let Some((need, site, used)) = at_site else { return need::by_type(context, value, ty) };
    let (there, at_use) = (&*site.function, Expr::of(&site.function, used));
    let is_same_function = there.source.name == function.source.name && there.span == function.span;
    let end = if is_same_function { there[used].span.start } else { function.span.end };
    let can_name = match is_same_function {
        true => need.operands().into_iter().all(|it| {
            let between = Span { start: offset, end: end.max(offset) };
            syntax::can_name(function, it, offset)
                && (it.is_constant() || syntax::is_invariant(function, between, it))
        }),
        false => need.is_portable(there, function),
    };
    // The site may have one of the strings, where the boundary has all.
    let need = if need == Need::String && has_strings(function, ty) {
        Need::Vector { has_strings: true }
    } else {
        need
    };
    match need {
        Need::Domain(_) => {
            // Code that tests or changes the value on its way expects more than the site can take.
            let is_sorted_out = need::is_compared(function, value, offset, end)
                || (!is_same_function
                    && need::is_compared(there, &at_use, there.span.start, there[used].span.start));
            let fits =
                can_name && is_integer && !is_sorted_out && arrives_unchanged(context, value, &site, used);
            if fits { Ok(need) } else { need::by_type(context, value, ty) }
        }
        Need::Descriptor if is_integer => Ok(need),
        Need::Vector { has_strings: true }
            if context
                .finding
                .capabilities
                .iter()
                .any(|it| matches!(it, Capability::Write | Capability::ArbitraryWrite)) =>
        {
            Ok(Need::WritableVector)
        }
        // Text that is read a character at a time, with no length beside it, is read up to its end.
        Need::Object { size: None, is_write: false }
        | Need::Element { is_write: false, .. }
        | Need::Prefix(_)
            if !is_same_function && syntax::is_text(function, ty) =>
        {
            Ok(Need::String)
        }
        _ if is_integer || need == Need::Descriptor => need::by_type(context, value, ty),
        Need::Object { .. } | Need::Prefix(_) if can_name && is_same_function => Ok(need),
        Need::Array { .. } if can_name && is_same_function => Ok(need),
        need => Ok(need.without_operands()),
    }
}

/// Whether no arithmetic changes `value` on its way to `used`.
fn arrives_unchanged(context: &Context, value: &Expr, site: &Context, used: ExprId) -> bool {
    let is_changed = |function: &Function, value: &Expr| {
        syntax::exprs_in(function, function.span).any(|it| match function[it].kind {
            ExprKind::Assign { operator: "=", target, value: from } => {
                value.is_at(function, target) && function.operands(from).iter().any(|it| it.is_changed)
            }
            ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } => value.is_at(function, target),
            _ => false,
        }) || function.ast.vars().any(|(id, var)| {
            value.as_local(function) == Some(id)
                && var.init.is_some_and(|it| function.operands(it).iter().any(|it| it.is_changed))
        })
    };
    let function = &*context.function;
    let is_passed_changed = function.uses().iter().any(|it| {
        it.is_changed
            && function.callee(it.at) == Some(site.function.name)
            && value.is_at(function, it.operand)
    });
    !is_passed_changed
        && !is_changed(function, value)
        && !is_changed(&site.function, &Expr::of(&site.function, used))
}
