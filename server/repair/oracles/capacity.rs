//! How much the array or the allocation behind a pointer holds.

use std::sync::Arc;

use crate::c::{Effect, ExprId, ExprKind, Function, Length, Name, Type};
use crate::checks::{Amount, Operator, Requirement, Returned, Shape};
use crate::repair::context::Context;
use crate::repair::expr::{self, Expr};
use crate::repair::syntax;
use crate::text::Span;

/// A count as C, and its value where that is known.
#[derive(Clone)]
pub struct Capacity {
    pub code: Expr,
    pub value: Option<i128>,
    /// How many elements of the same array lie before the pointer, where that is a constant.
    pub behind: i128,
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

/// Whether the function has allocated what `pointer` points to. That it is mapped then says nothing of a length.
pub fn is_own_block(context: &Context, pointer: ExprId) -> bool {
    let function = &*context.function;
    let reaching = function.path(pointer).map(|it| function.reaching(function.graph().point(pointer), &it));
    let allocates = |effect: &Effect| match *effect {
        Effect::Assigned { value: Some(value), .. } => context
            .contracts()
            .find(function, function.uncast(value))
            .is_some_and(|it| matches!(it.contract.result, Some(Returned::Block(_)))),
        _ => false,
    };
    reaching.is_some_and(|it| it.effects.iter().any(|(_, effect)| allocates(effect)))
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
                    behind: 0,
                    code: whole,
                    value: length.map(|it| it * i128::from(own)).filter(|_| own > 0),
                });
            }
            let first = array.index(Expr::number(0)).size();
            (own == width).then(|| Capacity { behind: 0, code: whole.binary("/", first), value: length })
        }
        (_, &ExprKind::AddressOf(object)) => match function[object].kind {
            // The first element of a matrix stands for all of its rows.
            ExprKind::Index { base, .. } if matches!(function[base].kind, ExprKind::Index { .. }) => None,
            ExprKind::Index { base, index } => after(context, base, index, width, copies),
            _ => (width == 1).then(|| Capacity {
                behind: 0,
                code: Expr::of(function, object).size(),
                value: None,
            }),
        },
        (_, &ExprKind::Binary("+", base, offset)) => after(context, base, offset, width, copies),
        (_, ExprKind::Local(_)) if copies < MOST_COPIES => {
            let reaching = function.reaching(function.graph().point(expr), &function.path(expr)?);
            if reaching.effects.is_empty() {
                return of_parameter(context, expr, width, copies);
            }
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
            // A loop comes back to the use after what follows it.
            let loops =
                function.statements_around(expr).filter(|&it| syntax::loop_body(function, it).is_some());
            let since = loops
                .map(|it| function[it].span)
                .filter(|it| !it.contains(function[value].span))
                .fold(since, Span::cover);
            let is_stale = syntax::is_modified_in(function, since, &found.code)
                || is_changed_by_callee(context, since, &found.code, MOST_COPIES);
            (!reaching.from_entry && !is_stale).then_some(found)
        }
        _ => None,
    }
}

/// Whether a function that is called in `span` assigns a global variable or a field that `code` reads.
fn is_changed_by_callee(context: &Context, span: Span, code: &Expr, depth: usize) -> bool {
    let function = &*context.function;
    let text = code.print(Default::default());
    let is_read = |name: Name| expr::tokens_in(&text).any(|(_, word)| word == name.as_bytes());
    let is_shared = !code.is_constant() && (code.follows_pointer() || !code.globals().is_empty());
    let calls = function.calls().filter(|&it| is_shared && depth > 0 && span.contains(function[it].span));
    calls.filter_map(|it| context.program.definition(function.callee(it)?, function)).any(|callee| {
        let mut targets = syntax::exprs_in(&callee, callee.span).filter_map(|it| syntax::target(&callee, it));
        targets.any(|it| matches!(callee[it].kind, ExprKind::Global(name) | ExprKind::Member { field: name, .. } if is_read(name)))
            || is_changed_by_callee(&context.within(callee.clone()), callee.span, code, depth - 1)
    })
}

/// What the callers give for a parameter: another parameter that is its capacity at each call, or else the one size
/// of their buffers. Where callers are unknown, it is a parameter that the function itself gives as that buffer's size.
fn of_parameter(context: &Context, pointer: ExprId, width: u64, copies: usize) -> Option<Capacity> {
    let function = &*context.function;
    let ExprKind::Local(var) = function[pointer].kind else { return None };
    let index = function.parameters.iter().position(|&it| it == var)?;
    // The attacker chooses an entry's buffer and its size alike.
    if context.finding.entry.as_deref() == Some(function.name.as_str()) || width == 0 {
        return None;
    }
    let as_size = |at: usize| {
        let size = Expr::variable(function, *function.parameters.get(at)?);
        (!syntax::is_modified_in(function, function.span, &size)).then_some(Capacity {
            behind: 0,
            code: size,
            value: None,
        })
    };
    let references = context.program.references(function);
    if references.has_unknown || references.calls.is_empty() {
        let is_parameter = |it: ExprId, at: usize| matches!(function[function.uncast(it)].kind, ExprKind::Local(own) if own == function.parameters[at]);
        let written = function
            .calls()
            .filter_map(|it| context.contracts().stated(function, it))
            .flat_map(|it| it.requires());
        let mut sizes = written.filter_map(|it| match it {
            Requirement::Memory {
                shape: Shape::Writable,
                at: Amount::Value(at),
                size: Some(Amount::Value(size)),
                ..
            } if is_parameter(at, index) => (0..function.parameters.len()).find(|&it| is_parameter(size, it)),
            _ => None,
        });
        return sizes.next().filter(|_| width == 1).and_then(as_size);
    }
    // A guard at the call names the caller's own buffer, and leaves the helper fit for any other.
    let is_guarded_there = |(caller, call): &(Arc<Function>, ExprId)| {
        context.finding.places().any(|it| {
            it.file == caller.source.name.as_str()
                && it.function == caller.name.as_str()
                && it
                    .unit
                    .as_ref()
                    .is_some_and(|unit| caller.arguments(*call).iter().any(|&it| caller.text(it) == *unit))
        })
    };
    if references.calls.iter().any(is_guarded_there) {
        return None;
    }
    let given = references.calls.iter().map(|(caller, call)| {
        let buffer = measure(
            &context.within(caller.clone()),
            *caller.arguments(*call).get(index)?,
            width,
            copies + 1,
        )?;
        Some((caller, caller.arguments(*call), buffer))
    });
    let given = given.collect::<Option<Vec<_>>>()?;
    let is_capacity = |&at: &usize| {
        given.iter().all(|(caller, arguments, buffer)| {
            arguments.get(at).is_some_and(|&it| {
                Expr::of(caller, it) == buffer.code
                    || (at == index + 1 && buffer.value.is_some() && caller.constant(it) == buffer.value)
            })
        })
    };
    (0..function.parameters.len()).find(is_capacity).and_then(as_size).or_else(|| {
        let sizes = given.iter().map(|it| it.2.value).collect::<Option<Vec<_>>>()?;
        // A limit that suits the least buffer would refuse what fits into a larger one.
        sizes.iter().all(|&it| it == sizes[0]).then(|| Capacity {
            behind: 0,
            code: Expr::number(sizes[0]),
            value: Some(sizes[0]),
        })
    })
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
            behind: skipped.map_or(0, |it| whole.behind + it),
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
    factors.iter().all(|&it| syntax::is_pure(function, it)).then_some(Capacity { behind: 0, code, value })
}
