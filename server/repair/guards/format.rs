//! A string that is given as a format, with no arguments, is printed as text.
//!
//! ```c
//! printf("%s", title);
//! ```

use crate::c::{ExprId, Use, UseKind};
use crate::checks::Format;
use crate::finding::Edit;
use crate::repair::context::Context;
use crate::repair::oracles::use_of;
use crate::repair::{edit, syntax, words};

/// Why there is no guard for any other format.
pub const UNSAFE_FORMAT: &str = "The value is a format that says what to do with other arguments. No check makes that \
    safe, so the call has to change.";
const PLAIN: &str = "\"%s\"";

/// The argument that `value` is, if that is a format to print by and the last.
pub fn argument(context: &Context, value: ExprId) -> Option<ExprId> {
    let function = &*context.function;
    let used = use_of(function, value)?;
    let Format::Print(index) = format(context, used)? else { return None };
    let arguments = function.arguments(used.at);
    Some(arguments[index]).filter(|&it| index + 1 == arguments.len() && function[it].is_spelled)
}

/// Whether the value is a format that cannot be printed as text instead.
pub fn is_beyond_repair(context: &Context, used: Use) -> bool {
    format(context, used).is_some() && argument(context, used.operand).is_none()
}

/// The kind of format that the value is used as. A function without a contract shows one in its name and prototype.
fn format(context: &Context, used: Use) -> Option<Format> {
    let function = &*context.function;
    let UseKind::Argument(index) = used.kind else { return None };
    if let Some(call) = context.contracts().stated(function, used.at) {
        return call.contract.format.filter(|&(Format::Print(at) | Format::Scan(at))| at == index);
    }
    let (_, signature) = context.callee(used.at)?;
    let is_format = signature.is_variadic
        && signature.parameters.len() == index + 1
        && syntax::is_text(function, &signature.parameters[index])
        && words::says(&function.callee(used.at)?, "*printf *log *err *error *errx *warn* die fatal");
    is_format.then_some(Format::Print(index))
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
