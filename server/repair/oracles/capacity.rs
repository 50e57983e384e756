//! How much the array or the allocation behind a pointer holds.

use crate::c::{Effect, ExprId, ExprKind, Function, Length, Type};
use crate::checks::{Amount, Operator, Returned};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::syntax;
use crate::text::Span;

/// A count as C, and its value where that is known.
#[derive(Clone)]
pub struct Capacity {
    pub code: Expr,
    pub value: Option<i128>,
}

/// How many copies of a pointer are followed.
const MOST_COPIES: usize = 4;

/// In elements of what `pointer` points to, or else in bytes.
pub fn capacity(context: &Context, pointer: ExprId, in_bytes: bool) -> Option<Capacity> {
    let function = &*context.function;
    let element = function.unit.pointee(&function.type_of(pointer));
    let width = if in_bytes { 1 } else { function.unit.layout(&element?).map_or(0, |it| it.size) };
    let found = measure(context, pointer, width, 0)?;
    syntax::can_name(function, &found.code, function[pointer].span.start).then_some(found)
}

/// `width` is the size of what is counted, and 0 where that is unknown.
fn measure(context: &Context, expr: ExprId, width: u64, copies: usize) -> Option<Capacity> {
    let function = &*context.function;
    let (unit, expr) = (&function.unit, function.uncast(expr));
    if !syntax::is_pure(function, expr) {
        return None;
    }
    match (unit.resolve(&function.type_of(expr)), &function[expr].kind) {
        (Type::Array(element, length), _) => {
            let is_member = matches!(function[expr].kind, ExprKind::Member { .. });
            // A member of one element or none is the old way to write a flexible one.
            let length = match length {
                Length::Known(length) if length > 1 || !is_member => Some(i128::from(length)),
                Length::Uncomputed => None,
                Length::Missing if is_initialized_local(function, expr) => None,
                _ => return None,
            };
            let array = Expr::of(function, expr);
            let (whole, own) = (array.size(), unit.layout(&element).map_or(0, |it| it.size));
            if width == 1 {
                return Some(Capacity {
                    code: whole,
                    value: length.map(|it| it * i128::from(own)).filter(|_| own > 0),
                });
            }
            let first = array.index(Expr::number(0)).size();
            (own == width).then(|| Capacity { code: whole.binary("/", first), value: length })
        }
        (_, &ExprKind::AddressOf(object)) => match function[object].kind {
            ExprKind::Index { base, index } => after(context, base, index, width, copies),
            _ => (width == 1).then(|| Capacity { code: Expr::of(function, object).size(), value: None }),
        },
        (_, &ExprKind::Binary("+", base, offset)) => after(context, base, offset, width, copies),
        (_, ExprKind::Local(_)) if copies < MOST_COPIES => {
            let reaching = function.reaching(function.graph().point(expr), &function.path(expr)?);
            let [(_, Effect::Assigned { value: Some(value), .. })] = reaching.effects[..] else {
                return None;
            };
            let value = function.uncast(value);
            let found =
                allocation(context, value, width).or_else(|| measure(context, value, width, copies + 1))?;
            let since = Span {
                start: function[value].span.end,
                end: function[expr].span.start.max(function[value].span.end),
            };
            let is_stale = syntax::is_modified_in(function, since, &found.code);
            (!reaching.from_entry && !is_stale).then_some(found)
        }
        _ => None,
    }
}

/// Whether `code` reads `source`, itself or through what one of its variables is given.
pub fn is_computed_from(function: &Function, code: &Expr, source: &Expr) -> bool {
    let assigned = function.ast.exprs().filter_map(|(_, it)| match it.kind {
        ExprKind::Assign { target, value, .. } if code.reads(&Expr::of(function, target)) => Some(value),
        _ => None,
    });
    let initial = code.locals(function).concat().into_iter().filter_map(|var| function[var].init);
    // The initializer of an array has no bearing on its `sizeof`.
    let mut values = assigned.chain(initial).filter(|_| !code.is_constant());
    code.reads(source) || values.any(|it| Expr::of(function, it).reads(source))
}

fn is_initialized_local(function: &Function, expr: ExprId) -> bool {
    matches!(function[expr].kind, ExprKind::Local(var) if function[var].init.is_some())
}

/// What is left of `base` after a constant `offset`.
fn after(context: &Context, base: ExprId, offset: ExprId, width: u64, copies: usize) -> Option<Capacity> {
    let function = &*context.function;
    let own = function.unit.layout(&function.unit.pointee(&function.type_of(base))?)?.size;
    let whole = measure(context, base, width, copies).filter(|_| own == width)?;
    Some(match function.constant(offset) {
        Some(0) => whole,
        skipped if syntax::is_pure(function, offset) => Capacity {
            code: whole.code.binary("-", Expr::of(function, offset)),
            value: whole.value.zip(skipped).map(|(whole, skipped)| whole - skipped),
        },
        _ => return None,
    })
}

fn allocation(context: &Context, call: ExprId, width: u64) -> Option<Capacity> {
    let function = &*context.function;
    let call = context.contracts().find(function, call)?;
    let Some(Returned::Block(size)) = &call.contract.result else { return None };
    let mut factors = match call.amount(size)? {
        Amount::Value(only) => vec![only],
        Amount::Binary(Operator::Multiply, count, size) => vec![count.operand()?, size.operand()?],
        _ => return None,
    };
    if let [only] = factors[..]
        && let ExprKind::Binary("*", a, b) = function[only].kind
    {
        factors = vec![a, b];
    }
    let is_width = |&it: &ExprId| function.constant(it) == Some(width.into());
    match factors.iter().rposition(is_width) {
        Some(at) if factors.len() > 1 => drop(factors.remove(at)),
        _ if width == 1 => {}
        _ => return None,
    }
    let code = factors.iter().map(|&it| Expr::of(function, it)).reduce(|a, b| a.binary("*", b))?;
    let value = factors.iter().try_fold(1i128, |product, &it| product.checked_mul(function.constant(it)?));
    factors.iter().all(|&it| syntax::is_pure(function, it)).then_some(Capacity { code, value })
}
