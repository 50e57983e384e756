//! How much the array or the allocation behind a pointer holds.

use crate::c::{Effect, ExprId, ExprKind, Function, Length, Type};
use crate::checks::{self, Parameter};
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
pub fn capacity(function: &Function, pointer: ExprId, in_bytes: bool) -> Option<Capacity> {
    let element = function.unit.pointee(&function.type_of(pointer));
    let width = if in_bytes { 1 } else { function.unit.layout(&element?).map_or(0, |it| it.size) };
    let found = measure(function, pointer, width, 0)?;
    syntax::can_name(function, &found.code, function[pointer].span.start).then_some(found)
}

/// `width` is the size of what is counted, and 0 where that is unknown.
fn measure(function: &Function, expr: ExprId, width: u64, copies: usize) -> Option<Capacity> {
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
            ExprKind::Index { base, index } => after(function, base, index, width, copies),
            _ => (width == 1).then(|| Capacity { code: Expr::of(function, object).size(), value: None }),
        },
        (_, &ExprKind::Binary("+", base, offset)) => after(function, base, offset, width, copies),
        (_, ExprKind::Local(_)) if copies < MOST_COPIES => {
            let reaching = function.reaching(function.graph().point(expr), &function.path(expr)?);
            let [(_, Effect::Assigned { value: Some(value), .. })] = reaching.effects[..] else {
                return None;
            };
            let value = function.uncast(value);
            let found =
                allocation(function, value, width).or_else(|| measure(function, value, width, copies + 1))?;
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

fn is_initialized_local(function: &Function, expr: ExprId) -> bool {
    matches!(function[expr].kind, ExprKind::Local(var) if function[var].init.is_some())
}

/// What is left of `base` after a constant `offset`.
fn after(function: &Function, base: ExprId, offset: ExprId, width: u64, copies: usize) -> Option<Capacity> {
    let own = function.unit.layout(&function.unit.pointee(&function.type_of(base))?)?.size;
    let whole = measure(function, base, width, copies).filter(|_| own == width)?;
    Some(match function.constant(offset) {
        Some(0) => whole,
        skipped if syntax::is_pure(function, offset) => Capacity {
            code: whole.code.binary("-", Expr::of(function, offset)),
            value: whole.value.zip(skipped).map(|(whole, skipped)| whole - skipped),
        },
        _ => return None,
    })
}

fn allocation(function: &Function, call: ExprId, width: u64) -> Option<Capacity> {
    let arguments = function.arguments(call).iter().enumerate();
    let sizes =
        arguments.filter(|&(at, _)| checks::library_parameter(function, call, at) == Some(Parameter::Size));
    let mut factors: Vec<ExprId> = sizes.map(|(_, &size)| size).collect();
    if let [only] = factors[..]
        && let ExprKind::Binary("*", a, b) = function[only].kind
    {
        factors = vec![a, b];
    }
    let is_width = |&it: &ExprId| function.constant(it) == Some(width.into());
    match factors.iter().rposition(is_width) {
        Some(at) if factors.len() > 1 => drop(factors.remove(at)),
        _ if width == 1 && !factors.is_empty() => {}
        _ => return None,
    }
    let code = factors.iter().map(|&it| Expr::of(function, it)).reduce(|a, b| a.binary("*", b))?;
    let value = factors.iter().try_fold(1i128, |product, &it| product.checked_mul(function.constant(it)?));
    factors.iter().all(|&it| syntax::is_pure(function, it)).then_some(Capacity { code, value })
}
