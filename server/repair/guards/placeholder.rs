//! A guard for a string that only goes into a diagnostic: another string is printed in its place.
//!
//! ```c
//! fprintf(stderr, "%s\n", mapped_string_or(title, "(invalid)"));
//! ```

use std::sync::Arc;

use super::fetch::Local;
use crate::c::{ExprId, ExprKind, Function, Type, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::edit::{self, Break, Code, code};
use crate::repair::expr::Expr;
use crate::repair::oracles::{Memory, Test, use_of};
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{failure, syntax};
use crate::text::Span;

const HELPER: &str = "mapped_string_or";
const PLACEHOLDER: &str = "\"(invalid)\"";

/// Whether `value` goes into a diagnostic, as opposed to the program's output.
pub fn fits(context: &Context, value: ExprId, check: &ValueCheck) -> bool {
    let function = &*context.function;
    let Some(used) = use_of(function, value).filter(|it| !it.is_changed) else { return false };
    let UseKind::Argument(index) = used.kind else { return false };
    let is_printed = is_shown(function, used.at, index) && failure::is_diagnostic(context, used.at);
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
        && !matches!(check.test(), Test::Memory(Memory { owner: Some(_), .. }))
        && context.policy.fix.on_failure.is_none()
}

fn is_shown(function: &Function, call: ExprId, index: usize) -> bool {
    let name = function.callee(call).unwrap_or_default();
    let is_format = checks::library_parameter(function, call, index)
        == Some(Parameter::Memory(Shape::Format))
        && index + 1 == function.arguments(call).len();
    match checks::conversion(function, call, index).or(is_format.then_some(Conversion::String)) {
        Some(Conversion::String | Conversion::Prefix) => true,
        _ => index == 0 && matches!(name.as_str(), "fputs" | "perror"),
    }
}

/// Whether the helper makes the check that is needed.
fn is_plain_string(context: &Context, check: &ValueCheck) -> bool {
    syntax::is_text(&context.function, &check.ty)
        && check.tests == [Test::of(Shape::String)]
        && checks::is_oracle(&check.checker(context))
}

/// Puts the helper around `value`.
fn wrap(context: &Context, value: ExprId, position: &Position) -> Vec<Edit> {
    // Not an `Expr`, whose arguments could end up on two lines.
    let arguments = code![context.style.print(&Expr::of(&context.function, value)), ", ", PLACEHOLDER];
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
        return Ok(wrap(context, value, position));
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
