//! A guard for a string that is only printed: another string is printed in its place.
//!
//! ```c
//! printf("%s\n", mapped_string_or(title, "(invalid)"));
//! ```

use std::sync::Arc;

use super::fetch::Local;
use crate::c::library::{Conversion, Parameter};
use crate::c::{ExprId, ExprKind, Function, Type, Use, UseKind};
use crate::finding::{Edit, Refusal};
use crate::repair::need::{Need, use_of};
use crate::repair::position::Position;
use crate::repair::style::BREAK;
use crate::repair::test::Test;
use crate::repair::{Scene, boundary, code, syntax};

const HELPER: &str = "mapped_string_or";
const PLACEHOLDER: &str = "\"(invalid)\"";

/// Whether `value` goes into a message, as opposed to a path, a command or a key.
pub fn fits(scene: &Scene, value: ExprId) -> bool {
    let function = &*scene.function;
    let Some(used) = use_of(function, value).filter(|it| !it.is_changed) else { return false };
    let UseKind::Argument(index) = used.kind else { return false };
    let is_printed = is_shown(function, used.at, index);
    let is_text = matches!(function.unit.resolve(&function.type_of(value)), Type::Unknown)
        || function.unit.is_string(&function.type_of(value));
    // A value that is also used in earnest has to stop the function.
    let text = code::of(function, value);
    let is_only_printed = !syntax::is_pure(function, value)
        || function
            .uses()
            .iter()
            .filter(|it| it.operand > value && syntax::is_value(function, it.operand, &text))
            .all(|it| matches!(it.kind, UseKind::Argument(at) if function.conversion(it.at, at).is_some()));
    is_printed
        && is_text
        && is_only_printed
        && function[value].is_spelled
        && scene.policy.fix.on_failure.is_none()
}

fn reads_as_message(function: &Function, call: ExprId) -> bool {
    let buffer = function.arguments(call).first().map(|&it| function.text(it)).unwrap_or_default();
    code::says(&buffer, "err* *msg message reason log*")
}

/// For a result that is printed after a conversion, or measured to be printed: what takes its place.
pub fn stand_in(scene: &Scene, value: ExprId, test: &Test) -> Option<&'static str> {
    let function = &*scene.function;
    let used =
        use_of(function, value).filter(|it| matches!(it.kind, UseKind::Argument(_)) && !it.is_changed)?;
    let name = function.callee(used.at)?;
    let is_printed = |it: &Use| matches!(it.kind, UseKind::Argument(at) if is_shown(function, it.at, at));
    let is_result_printed = || {
        let holder = boundary::receiver(function, used.at);
        let holds = |it: &&Use| {
            it.operand == used.at
                || holder.as_ref().is_some_and(|own| syntax::is_value(function, it.operand, own))
        };
        function.uses().iter().filter(holds).any(is_printed)
    };
    let is_conversion = function.arguments(used.at).len() == 1
        && syntax::is_text(function, &function.type_of(used.at))
        && code::says(&name, "convert* translat* *gettext escape* quote* locale");
    let is_measure = code::says(&name, "*len *width") && function.uses().iter().any(is_printed);
    let fits = matches!(function[value].kind, ExprKind::Call { .. })
        && function[value].is_spelled
        && is_plain_string(scene, test)
        && scene.policy.fix.on_failure.is_none()
        && ((is_conversion && is_result_printed()) || is_measure);
    // The callee has its own word for NULL.
    fits.then_some(if test.allows_null { "NULL" } else { PLACEHOLDER })
}

fn is_shown(function: &Function, call: ExprId, index: usize) -> bool {
    let name = function.callee(call).unwrap_or_default();
    let is_format = function.library_parameter(call, index) == Some(Parameter::Format)
        && index + 1 == function.arguments(call).len();
    match function.conversion(call, index).or(is_format.then_some(Conversion::String)) {
        Some(Conversion::String | Conversion::Prefix(_) | Conversion::PrefixByArgument) => {
            let fills_buffer = name.contains("sprintf")
                || name.contains("snprintf")
                || code::says(&name, "format fmt cat* exec* query");
            !fills_buffer || reads_as_message(function, call)
        }
        _ => index == 0 && matches!(name.as_str(), "puts" | "fputs" | "perror"),
    }
}

/// Whether the helper makes the check that is needed.
fn is_plain_string(scene: &Scene, test: &Test) -> bool {
    syntax::is_text(&scene.function, &test.ty) && test.checker(scene) == Need::String.oracle()
}

/// Puts the helper around `value`.
pub fn wrap(scene: &Scene, value: ExprId, position: &Position, fallback: &str) -> Vec<Edit> {
    let (source, mut span) = (&scene.function.source, scene.function[value].span);
    let mut call = scene.style.call(HELPER, &[&code::slice(source, span), fallback]);
    if source.text()[..span.start as usize].ends_with(b", ") {
        span.start -= 1;
        call.insert(0, BREAK);
    }
    vec![code::replace(span, &scene.fit(&call, span.start, position.stmt))]
}

pub fn guard(
    scene: &Scene,
    value: ExprId,
    position: &Position,
    mut test: Test,
    fetches: bool,
) -> Result<Vec<Edit>, Refusal> {
    let (function, style) = (&*scene.function, &scene.style);
    // A macro such as `(s ? s : "none")` has its own word for NULL, and evaluates its argument twice.
    let twins = syntax::twins(function, value);
    test.allows_null = twins.iter().any(|&it| syntax::is_null_tested(function, it));
    if !test.allows_null && is_plain_string(scene, &test) {
        return Ok(wrap(scene, value, position, PLACEHOLDER));
    }
    let first = twins.first().and_then(|&it| Position::of(function, it));
    let position = first.as_ref().unwrap_or(position);
    let mut edits = Vec::new();
    if fetches {
        let text = Type::Const(Arc::new(Type::CHAR)).pointer_to();
        let is_else_if = !super::insert::is_in_block(function, position.stmt)
            && syntax::condition(function, position.stmt).is_some();
        let stands_alone = position.gates.is_empty() && !position.is_repeated && !is_else_if;
        let local = Local::new(scene, value, text)?;
        let local = if stands_alone { local.confined_to(scene, position.stmt)? } else { local };
        test.move_to(&local);
        if stands_alone {
            let replacement = [format!("{} = {PLACEHOLDER};", local.name)];
            let lines = style.if_statement(&test.condition(scene, false).alone(style), &replacement);
            return Ok(local.before(scene, position.stmt, lines));
        }
        edits = local.declare_for_expression(scene, position.stmt)?;
        test.fetch = Some(local.source);
    }
    test.allows_null = false;
    let choice =
        format!("{}{BREAK}? {} : {PLACEHOLDER}", test.condition(scene, true).alone(style), test.value);
    let is_argument =
        function[value].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::Call { .. }));
    let choice = if is_argument { choice } else { format!("({choice})") };
    let mut span = function[value].span;
    let before = &function.source.text()[..span.start as usize];
    let lead = if before.ends_with(b", ") { BREAK.to_string() } else { String::new() };
    span.start -= u32::from(!lead.is_empty());
    edits.push(code::replace(span, &scene.fit(&(lead + &choice), span.start, position.stmt)));
    Ok(edits)
}
