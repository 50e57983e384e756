//! A string that is given as a format, with no arguments, is printed as text.
//!
//! ```c
//! printf("%s", title);
//! ```

use crate::c::{ExprId, UseKind};
use crate::checks::{self, Parameter, Shape};
use crate::finding::Edit;
use crate::repair::context::Context;
use crate::repair::need::use_of;
use crate::repair::{edit, syntax, words};

const PLAIN: &str = "\"%s\"";

/// The argument that `value` is, if that is a format and the last.
pub fn argument(context: &Context, value: ExprId) -> Option<ExprId> {
    let function = &*context.function;
    let used = use_of(function, value)?;
    let (UseKind::Argument(index), arguments) = (used.kind, function.arguments(used.at)) else { return None };
    let is_own_format = || {
        context.callee(used.at).is_some_and(|(_, it)| {
            it.is_variadic
                && it.parameters.len() == index + 1
                && syntax::is_text(function, &it.parameters[index])
        }) && words::says(
            &function.callee(used.at).unwrap_or_default(),
            "*printf *log *err *error *errx *warn* die fatal",
        )
    };
    let is_format = checks::library_parameter(function, used.at, index)
        .map_or_else(is_own_format, |it| it == Parameter::Memory(Shape::Format));
    let last = *arguments.last().filter(|_| is_format && index + 1 == arguments.len())?;
    function[last].is_spelled.then_some(last)
}

/// Adds the format before `argument` to the `edits` of a guard.
pub fn add(context: &Context, argument: ExprId, edits: &mut Vec<Edit>) {
    let source = &context.function.source;
    // Before any parentheses of its own, and before the space that a guard may replace.
    let start = context.function[argument].span.start;
    let call =
        context.function[argument].parent.map_or(context.function.span, |it| context.function[it].span);
    let before: Vec<_> = source.lexemes(call).take_while(|(it, _)| it.span.end <= start).collect();
    let last = before.iter().rfind(|(_, text)| *text != b"(").filter(|(_, text)| *text == b",");
    edits.insert(
        0,
        match (last, before.iter().find(|(_, text)| *text == b"(")) {
            (Some((comma, _)), _) => edit::insert(comma.span.end, &format!(" {PLAIN},")),
            (None, open) => edit::insert(open.map_or(start, |(it, _)| it.span.end), &format!("{PLAIN}, ")),
        },
    );
}
