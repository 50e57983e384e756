//! The site's tests, in terms that the boundary can use.

use crate::c::{ExprId, ExprKind, Function, Type, VarId};
use crate::checks::Shape;
use crate::finding::{Capability, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::oracles::{self, Memory, Test};
use crate::repair::syntax;
use crate::text::Span;

pub fn has_strings(function: &Function, ty: &Type) -> bool {
    function.unit.pointee(ty).is_some_and(|slot| syntax::is_text(function, &slot))
}

/// The tests to make at `offset`, so that the site gets what it requires.
pub fn tests_at(context: &Context, value: &Expr, ty: &Type, offset: u32) -> Result<Vec<Test>, Refusal> {
    let function = &*context.function;
    let is_integer = function.unit.is_integer(ty);
    if let Some(range) = oracles::given_range(context, value).filter(|_| is_integer) {
        return Ok(vec![Test::Range(range)]);
    }
    let Some((site, used)) = context.site() else { return oracles::by_type(context, value, ty) };
    let (there, at_use) = (&*site.function, Expr::of(&site.function, used));
    if context.isolation().is_some_and(|it| it.0.is_wasm2c())
        && is_integer
        && there.unit.is_pointer(&there.type_of(used))
    {
        return Err(only_at_site(value));
    }
    let tests = match oracles::for_use(&site, used) {
        Ok(choice) if choice.tests.iter().any(Test::is_of_offset) => return Err(only_at_site(value)),
        Ok(choice) => choice.tests,
        Err(refusal) if !is_integer && there.unit.is_pointer(&there.type_of(used)) => return Err(refusal),
        Err(_) => return oracles::by_type(context, value, ty),
    };
    let is_same_function = there.source.name == function.source.name && there.span == function.span;
    let end = if is_same_function { there[used].span.start } else { function.span.end };
    // A loop may come back to the use after it has changed an operand.
    let loops = there.statements_around(used).filter(|&it| syntax::loop_body(there, it).is_some());
    let last = loops.map(|it| there[it].span).filter(|it| it.start >= offset).map(|it| it.end).max();
    let between = Span { start: offset, end: last.unwrap_or(end).max(offset) };
    let can_name = tests.iter().all(|test| match is_same_function {
        true => test.operands().into_iter().all(|it| {
            syntax::can_name(function, it, offset)
                && (it.is_constant() || syntax::is_invariant(function, between, it))
        }),
        false => test.is_portable(there, function),
    });
    let shape = match &tests[..] {
        [Test::Range(_), ..] => {
            // Code that tests or changes the value on its way expects more than the site can take.
            let is_sorted_out = oracles::is_compared(function, value, offset, end)
                || (!is_same_function
                    && oracles::is_compared(there, &at_use, there.span.start, there[used].span.start));
            let fits =
                can_name && is_integer && !is_sorted_out && arrives_unchanged(context, value, &site, used);
            return if fits { Ok(tests) } else { oracles::by_type(context, value, ty) };
        }
        [only] if is_integer && only.shape() == Some(Shape::Descriptor) => return Ok(tests),
        [first, ..] if is_integer || first.shape() == Some(Shape::Descriptor) => {
            return oracles::by_type(context, value, ty);
        }
        // The site may have one of the strings, where the boundary has all.
        [only]
            if *only == Test::of(Shape::Strings)
                || (*only == Test::of(Shape::String) && has_strings(function, ty)) =>
        {
            let is_write = |it: &Capability| matches!(it, Capability::Write | Capability::ArbitraryWrite);
            if context.finding.capabilities.iter().any(is_write) {
                Shape::WritableStrings
            } else {
                Shape::Strings
            }
        }
        // Text that is read a character at a time, or up to a limit, is read no further than its end.
        [
            Test::Memory(
                Memory { shape: Shape::Prefix, .. }
                | Memory { shape: Shape::Readable, size: None, count: None, .. },
            ),
        ] if !is_same_function && syntax::is_text(function, ty) && !may_have_length(context, value) => {
            Shape::String
        }
        _ if can_name && !(has_strings(function, ty) && tests[0].shape() == Some(Shape::String)) => {
            return Ok(tests);
        }
        _ => return Err(only_at_site(value)),
    };
    Ok(vec![Test::of(shape)])
}

fn only_at_site(value: &Expr) -> Refusal {
    Refusal::Unfit(format!(
        "How much of `{value}` is used is not yet known where it arrives, so the guard has to stand at the site."
    ))
}

/// Whether a number comes with `value` that may be its length, so that it need not end in a NUL.
fn may_have_length(context: &Context, value: &Expr) -> bool {
    let (function, unit) = (&*context.function, &context.function.unit);
    let is_followed =
        |it: &[VarId]| value.as_local(function) == Some(it[0]) && unit.is_integer(&function[it[1]].ty);
    let crossing = context
        .value
        .and_then(|it| function.ancestors(it).find(|&it| matches!(function[it].kind, ExprKind::Call { .. })));
    let is_number_written = |&it: &ExprId| matches!(function[it].kind, ExprKind::AddressOf(inner) if unit.is_integer(&function.type_of(inner)));
    function.parameters.windows(2).any(is_followed)
        || crossing.is_some_and(|it| function.arguments(it).iter().any(is_number_written))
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
