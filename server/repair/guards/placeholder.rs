//! A guard for a string that is only printed: another string is printed in its place.
//!
//! ```c
//! printf("%s\n", mapped_string_or(title, "(invalid)"));
//! ```

use std::sync::Arc;

use super::fetch::Local;
use crate::c::{ExprId, ExprKind, Function, Type, Use, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::edit::{self, Break, Code, code};
use crate::repair::expr::Expr;
use crate::repair::oracles::{Test, use_of};
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{holder, syntax, words};
use crate::text::Span;

const HELPER: &str = "mapped_string_or";
const PLACEHOLDER: &str = "\"(invalid)\"";

/// Whether `value` goes into a message, as opposed to a path, a command or a key.
pub fn fits(context: &Context, value: ExprId, check: &ValueCheck) -> bool {
    let function = &*context.function;
    let Some(used) = use_of(function, value).filter(|it| !it.is_changed) else { return false };
    let UseKind::Argument(index) = used.kind else { return false };
    let is_printed = is_shown(function, used.at, index);
    let is_text = matches!(function.unit.resolve(&function.type_of(value)), Type::Unknown)
        || function.unit.is_string(&function.type_of(value));
    // A value that is also used in earnest has to stop the function.
    let string = Expr::of(function, value);
    let is_only_printed = !syntax::is_pure(function, value)
        || function
            .uses()
            .iter()
            .filter(|it| it.operand > value && string.is_at(function, it.operand))
            .all(|it| matches!(it.kind, UseKind::Argument(at) if checks::conversion(function, it.at, at).is_some()));
    // The placeholder might not fit into a buffer that the string has to be kept within.
    let is_unbounded = matches!(&check.tests[..], [only] if only.shape() != Some(Shape::String) || only.operands().is_empty());
    is_printed
        && is_unbounded
        && is_text
        && is_only_printed
        && function[value].is_spelled
        && context.policy.fix.on_failure.is_none()
}

fn reads_as_message(function: &Function, call: ExprId) -> bool {
    let buffer = function.arguments(call).first().map(|&it| function.text(it)).unwrap_or_default();
    words::says(&buffer, "err* *msg message reason log*")
}

/// For a result that is printed after a conversion, or measured to be printed: what takes its place.
pub fn fallback_for(context: &Context, value: ExprId, check: &ValueCheck) -> Option<&'static str> {
    let function = &*context.function;
    let used =
        use_of(function, value).filter(|it| matches!(it.kind, UseKind::Argument(_)) && !it.is_changed)?;
    let name = function.callee(used.at)?;
    let is_printed = |it: &Use| matches!(it.kind, UseKind::Argument(at) if is_shown(function, it.at, at));
    let is_result_printed = || {
        let holder = holder::receiver(function, used.at);
        let holds = |it: &&Use| {
            it.operand == used.at || holder.as_ref().is_some_and(|own| own.is_at(function, it.operand))
        };
        function.uses().iter().filter(holds).any(is_printed)
    };
    let is_conversion = function.arguments(used.at).len() == 1
        && syntax::is_text(function, &function.type_of(used.at))
        && words::says(&name, "convert* translat* *gettext escape* quote* locale");
    let is_measure = words::says(&name, "*len *width") && function.uses().iter().any(is_printed);
    let fits = matches!(function[value].kind, ExprKind::Call { .. })
        && function[value].is_spelled
        && is_plain_string(context, check)
        && context.policy.fix.on_failure.is_none()
        && ((is_conversion && is_result_printed()) || is_measure);
    // The callee has its own word for NULL.
    fits.then_some(if check.allows_null { "NULL" } else { PLACEHOLDER })
}

fn is_shown(function: &Function, call: ExprId, index: usize) -> bool {
    let name = function.callee(call).unwrap_or_default();
    let is_format = checks::library_parameter(function, call, index)
        == Some(Parameter::Memory(Shape::Format))
        && index + 1 == function.arguments(call).len();
    match checks::conversion(function, call, index).or(is_format.then_some(Conversion::String)) {
        Some(Conversion::String | Conversion::Prefix) => {
            let fills_buffer = name.contains("sprintf")
                || name.contains("snprintf")
                || words::says(&name, "format fmt cat* exec* query");
            !fills_buffer || reads_as_message(function, call)
        }
        _ => index == 0 && matches!(name.as_str(), "puts" | "fputs" | "perror"),
    }
}

/// Whether the helper makes the check that is needed.
fn is_plain_string(context: &Context, check: &ValueCheck) -> bool {
    syntax::is_text(&context.function, &check.ty)
        && check.tests == [Test::of(Shape::String)]
        && checks::is_oracle(&check.checker(context))
}

/// Puts the helper around `value`.
pub fn wrap(context: &Context, value: ExprId, position: &Position, fallback: &str) -> Vec<Edit> {
    // Not an `Expr`, whose arguments could end up on two lines.
    let arguments = code![context.style.print(&Expr::of(&context.function, value)), ", ", fallback];
    vec![replace_argument(
        context,
        value,
        position,
        context.style.spacing.call(HELPER.as_bytes(), &arguments),
    )]
}

/// Puts `new` in the place of `value`, and on the next line if it gets too long for this one.
fn replace_argument(context: &Context, value: ExprId, position: &Position, new: Code) -> Edit {
    let span = context.function[value].span;
    let (span, new) = match context.function.source.text()[..span.start as usize].ends_with(b", ") {
        true => (Span { start: span.start - 1, ..span }, code![Break, new]),
        false => (span, new),
    };
    edit::replace(span, &context.fit(&new, span.start, position.stmt))
}

pub fn guard(
    context: &Context,
    value: ExprId,
    position: &Position,
    mut check: ValueCheck,
    fetches: bool,
) -> Result<Vec<Edit>, Refusal> {
    let (function, style) = (&*context.function, &context.style);
    // A macro such as `(s ? s : "none")` has its own word for NULL, and evaluates its argument twice.
    let evaluations = syntax::evaluations(function, value);
    check.allows_null = evaluations.iter().any(|&it| syntax::is_null_tested(function, it));
    if !check.allows_null && is_plain_string(context, &check) {
        return Ok(wrap(context, value, position, PLACEHOLDER));
    }
    let first = evaluations.first().and_then(|&it| Position::of(function, it));
    let position = first.as_ref().unwrap_or(position);
    let mut edits = Vec::new();
    if fetches {
        let text = Type::Const(Arc::new(Type::CHAR)).pointer_to();
        let is_else_if = !super::insert::is_in_block(function, position.stmt)
            && syntax::condition(function, position.stmt).is_some();
        let stands_alone = position.preconditions.is_empty() && !position.is_repeated && !is_else_if;
        let local = Local::new(context, value, text)?;
        let local = if stands_alone { local.confined_to(context, position.stmt)? } else { local };
        local.take_over(&mut check);
        if stands_alone {
            let replacement = [style.statement(&local.variable.binary("=", Expr::text(PLACEHOLDER)))];
            let lines = style.if_statement(&check.condition(context, false), &replacement);
            return Ok(local.before(context, position.stmt, lines));
        }
        edits = local.declare_for_expression(context, position.stmt)?;
        check.fetch = Some(local.source);
    }
    check.allows_null = false;
    let choice = check.condition(context, true).choose(check.value, Expr::text(PLACEHOLDER));
    let is_argument =
        function[value].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::Call { .. }));
    let choice = if is_argument { style.print(&choice) } else { choice.print_as_operand(style.spacing) };
    edits.push(replace_argument(context, value, position, choice));
    Ok(edits)
}
