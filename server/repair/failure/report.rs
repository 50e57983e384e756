//! Tells the user of a refused value, with a call like those that tell of other failures.

use super::GuardPoint;
use super::exits::{self, is_fatal};
use crate::c::{ExprId, Function, Name, TokenKind, Type};
use crate::repair::context::Context;
use crate::repair::edit::{Break, Code, code};
use crate::repair::value_check::ValueCheck;
use crate::repair::{expr, syntax, words};
use crate::text::Span;

/// How many of the file's other functions are searched for a report.
const MOST_NEIGHBOURS: usize = 24;

/// What is said of a refused value. It is fit to stand in a string literal or a format.
pub fn message(context: &Context, check: &ValueCheck) -> String {
    let value = check.value.to_string();
    // A name such as `e` tells the program's user nothing.
    let record =
        context.function.unit.pointee(&check.ty).filter(|it| context.function.unit.record(it).is_some());
    let record = record.map(|it| if let Type::Const(inner) = it { (*inner).clone() } else { it });
    let subject = record.and_then(|it| it.declare("")).filter(|_| value.len() <= 2);
    let from = context.finding.attacker.as_ref().map(|it| format!(" from {it}")).unwrap_or_default();
    format!("invalid {}{from}", subject.as_ref().unwrap_or(&value))
        .replace(|it: char| !it.is_ascii_alphanumeric() && !" _->.*[]".contains(it), "_")
}

/// Whether the statement has a string literal.
pub fn has_message(statement: &Code) -> bool {
    expr::tokens_in(statement).any(|(kind, _)| kind == TokenKind::String)
}

/// For a failure of which no caller learns: a report like any in the function, or like the nearest in the file.
pub fn borrowed(context: &Context, point: GuardPoint, check: &ValueCheck) -> Option<Code> {
    let function = &*context.function;
    let word =
        |example: &Context, call| reworded_from(context, example, call, point, check).filter(has_message);
    let mut own = function.calls().filter(|&it| exits::is_report(function, it) && !is_fatal(context, it));
    own.find_map(|call| word(context, call)).or_else(|| {
        context.neighbours(MOST_NEIGHBOURS).map(|it| context.within(it)).find_map(|example| {
            // Only that function's callers print what it leaves in a buffer.
            let is_printed = |&call: &ExprId| {
                !words::says(&example.function.callee(call).unwrap_or_default(), "*sprintf *snprintf")
                    && !is_fatal(&example, call)
            };
            let reports = exits::all(&example).filter_map(|it| it.report);
            reports.filter(is_printed).find_map(|call| word(&example, call))
        })
    })
}

/// The statement that makes `call` again, with the guard's message in place of its own.
pub fn reworded(context: &Context, call: ExprId, point: GuardPoint, check: &ValueCheck) -> Option<Code> {
    reworded_from(context, context, call, point, check)
}

/// `call` stands in the function of `example`, and the statement is for that of `context`.
fn reworded_from(
    context: &Context,
    example: &Context,
    call: ExprId,
    point: GuardPoint,
    check: &ValueCheck,
) -> Option<Code> {
    let (function, own) = (&*example.function, &*context.function);
    let is_own = function.span == own.span;
    let callee = function.callee(call)?;
    let attacker =
        context.policy.compartments.iter().find(|it| Some(&it.name) == context.finding.attacker.as_ref());
    if attacker.is_some_and(|it| it.exports(&callee)) {
        return None;
    }
    let (source, span) = (&function.source, function[call].span);
    // Taken from the text, since a macro may add arguments of its own.
    let tokens: Vec<_> = source.lexemes(span).collect();
    let ([(name, _), (_, b"("), inner @ .., (_, b")")], true) = (&tokens[..], function[call].is_spelled)
    else {
        return None;
    };
    let mut depth = 0;
    let arguments = inner.split(|(_, token)| {
        depth += i32::from(*token == b"(") - i32::from(*token == b")");
        depth == 0 && *token == b","
    });
    let (_, signature) = example.callee(call)?;
    let name = source.slice(name.span).into_owned();
    let is_in_reach = |name: &str| {
        let is_declared_later = own
            .unit
            .object(name.into())
            .is_some_and(|it| it.declared_in.name == source.name && it.end > own.span.start);
        is_own || (!is_declared_later && !own.ast.vars().any(|(_, var)| var.name == name))
    };
    let mut kept = Vec::new();
    let mut is_worded = false;
    for (index, argument) in arguments.filter(|it| !it.is_empty()).enumerate() {
        let text = Code::quote(source, argument[0].0.span.cover(argument[argument.len() - 1].0.span));
        let is_literal = argument[0].0.kind == TokenKind::String;
        // A literal before the format names the program or the module.
        let is_label =
            signature.is_variadic && name == callee.as_str() && index + 1 < signature.parameters.len();
        if is_label && is_literal {
            kept.push(text);
            continue;
        }
        if has_message(&text) && !is_worded {
            let is_translated = matches!(argument, [(_, b"_"), (_, b"("), ..]);
            if !is_literal && !is_translated {
                return None;
            }
            let last = argument.iter().rfind(|(_, token)| *token != b")");
            let ends_line = last.is_some_and(|(_, token)| token.ends_with(b"\\n\"")) || name == "fprintf";
            let end = if ends_line { "\\n" } else { "" };
            kept.push(code!["\"", message(context, check), end, "\""]);
            is_worded = true;
            if signature.is_variadic {
                break;
            }
            continue;
        }
        let is_fixed = |name: Name| {
            let mut locals = function.ast.vars().filter(|(_, var)| var.name == name);
            locals.all(|(var, _)| is_own && function.parameters.contains(&var))
                && !check.value.names().contains(&name)
                && is_in_reach(&name)
        };
        let has = |wanted: &[u8]| argument.iter().any(|(_, token)| *token == wanted);
        let is_call = has(b"(") && argument[0].1 != b"sizeof";
        if is_call || has(b"errno") || has(b"->") || !expr::names_in(&text).into_iter().all(is_fixed) {
            return None;
        }
        kept.push(text);
    }
    let conditionals = |function: &Function, end| {
        syntax::open_conditionals(function, Span { start: function.span.start, end })
    };
    // These would add the text of an unrelated `errno`.
    let name = match name.as_str() {
        "perror" => return None,
        "err" | "warn" => name + "x",
        _ => name,
    };
    let is_usable = (is_worded || syntax::never_returns(function, call) || is_fatal(example, call))
        && is_in_reach(&name)
        && conditionals(own, point.offset).starts_with(&conditionals(function, span.start));
    let list = match &kept[..] {
        [first @ .., last] if !first.is_empty() => code![Code::join(first, ", "), ",", Break, last],
        only => Code::join(only, ""),
    };
    is_usable.then(|| code![context.style.spacing.call(name.as_bytes(), &list), ";"])
}
