//! The message of a failure path, in the way in which the function reports its other failures.

use super::{GuardPoint, held, outcome};
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, TokenKind, Type};
use crate::checks::{Call, Format, Parameter, Shape};
use crate::repair::context::Context;
use crate::repair::edit::{Break, Code, code};
use crate::repair::expr::{self, Expr};
use crate::repair::syntax;
use crate::repair::value_check::ValueCheck;

/// How many calls deep a function of the project's may do its printing.
const MOST_DEPTH: usize = 3;

/// What is said of a refused value. It is fit to stand in a string literal or a format.
pub fn message(context: &Context, check: &ValueCheck) -> String {
    let function = &*context.function;
    // A local that the guard fetches into has a name that the program's user has never seen.
    let fetched = context.value.filter(|_| {
        check.value.as_local(function).is_none()
            && check.value.names().len() == 1
            && !check.value.follows_pointer()
    });
    if let Some(callee) = fetched.and_then(|it| function.callee(it)) {
        return format!("invalid result of {callee}");
    }
    let value = check.value.to_string();
    let value = value
        .rsplit_once(')')
        .filter(|it| {
            value.starts_with('(')
                && it.1.chars().all(|it| it.is_alphanumeric() || it == '_')
                && !it.1.is_empty()
        })
        .map_or(if value.contains('(') { "value" } else { &value }, |it| it.1);
    // A name such as `e` tells the program's user nothing.
    let record =
        context.function.unit.pointee(&check.ty).filter(|it| context.function.unit.record(it).is_some());
    let record = record.map(|it| if let Type::Const(inner) = it { (*inner).clone() } else { it });
    let subject = record.and_then(|it| it.declare("")).filter(|_| value.len() <= 2);
    let from = context.finding.attacker.as_ref().map(|it| format!(" from {it}")).unwrap_or_default();
    format!("invalid {}{from}", subject.as_deref().unwrap_or(value))
        .replace(|it: char| !it.is_ascii_alphanumeric() && !" _->.*[]".contains(it), "_")
}

/// Whether the call prints to standard error or to the system's log, and to nothing else.
pub fn is_diagnostic(context: &Context, call: ExprId) -> bool {
    prints_diagnostic(context, call, MOST_DEPTH)
}

fn prints_diagnostic(context: &Context, call: ExprId, depth: usize) -> bool {
    let function = &*context.function;
    let Some(name) = function.callee(call) else { return false };
    if let Some(known) = Call::built_in(function, call) {
        return known.contract.is_diagnostic
            || function.arguments(call).iter().any(|&it| function.text(it) == "stderr");
    }
    let takes_text = function
        .arguments(call)
        .iter()
        .any(|&it| function.unit.is_string(&function.type_of(it)) || has_literal(function, it));
    let callee = context.program.definition(name, function).filter(|_| depth > 0 && takes_text);
    callee.is_some_and(|callee| {
        let inner = context.within(callee.clone());
        let is_output = |it| callee.callee(it).is_some_and(|it| prints_output(&it));
        let (diagnostics, others): (Vec<_>, Vec<_>) =
            callee.calls().partition(|&it| prints_diagnostic(&inner, it, depth - 1));
        // One that does anything else with its text may only complain if that fails.
        !diagnostics.is_empty()
            && others.into_iter().all(|it| {
                !is_output(it) && (held::is_inert(&inner, it, 1) || outcome::never_returns(&inner, it))
            })
    })
}

fn prints_output(function: &str) -> bool {
    matches!(function, "printf" | "vprintf" | "puts")
}

/// Whether the statement has words that are no `message_call`: a copy would say what is not so, or corrupt the output.
pub fn has_other_words(function: &Function, stmt: StmtId) -> bool {
    syntax::exprs_in(function, function[stmt].span).any(|it| match function[it].kind {
        ExprKind::String(text) => text.contains(' ') || text.contains("\\n"),
        _ => function.callee(it).is_some_and(|it| prints_output(&it)),
    })
}

fn has_literal(function: &Function, expr: ExprId) -> bool {
    syntax::parts(function, expr).into_iter().any(|it| matches!(function[it].kind, ExprKind::String(_)))
}

/// The call, if the statement is one that tells of a cause in words of its own.
pub fn message_call(context: &Context, stmt: StmtId) -> Option<ExprId> {
    let function = &*context.function;
    let StmtKind::Expr(whole) = function[stmt].kind else { return None };
    let call = function.uncast(whole);
    let is_worded = function.source.lexemes(function[stmt].span).any(|(it, _)| it.kind == TokenKind::String);
    let tells = match Call::built_in(function, call) {
        Some(known) if known.contract.is_diagnostic => return Some(call),
        // The likes of `snprintf` leave the message for the caller.
        Some(known) if known.contract.parameter(0) == Some(Parameter::Memory(Shape::Writable)) => {
            matches!(known.contract.format, Some(Format::Print(_)))
        }
        _ => is_diagnostic(context, call) || outcome::never_returns(context, call),
    };
    (is_worded && tells).then_some(call)
}

/// What the statements do apart from their words: the tokens of each, and of a message that ends the program its name.
pub fn essence(context: &Context, statements: &[StmtId]) -> Vec<Vec<u8>> {
    let function = &*context.function;
    let of = |&stmt: &StmtId| {
        let tokens = Vec::from_iter(function.source.lexemes(function[stmt].span).map(|(_, text)| text));
        match message_call(context, stmt) {
            Some(call) if !outcome::never_returns(context, call) => None,
            Some(_) => Some(bstr::join(
                " ",
                tokens.into_iter().take_while(|it| !it.starts_with(b"\"") && *it != b"_"),
            )),
            None => Some(bstr::join(" ", tokens.into_iter().filter(|it| !matches!(*it, b"(" | b")")))),
        }
    };
    statements.iter().filter_map(of).collect()
}

/// The statement that makes `call` again at `point`, with `message` in place of its own.
pub fn reworded(context: &Context, call: ExprId, point: GuardPoint, message: &str) -> Option<Code> {
    let function = &*context.function;
    let callee = function.callee(call)?;
    // It would add the text of an unrelated `errno`.
    if callee == "perror" {
        let text = Expr::text(format!("\"{message}\\n\""));
        return Some(context.style.statement(&Expr::call("fputs", [text, Expr::name("stderr")])));
    }
    // Taken from the text, since a macro may add arguments of its own.
    let tokens: Vec<_> = function.source.lexemes(function[call].span).collect();
    let ([(_, name), (_, b"("), inner @ .., (_, b")")], true) = (&tokens[..], function[call].is_spelled)
    else {
        return None;
    };
    let mut depth = 0;
    let arguments = inner.split(|(_, token)| {
        depth += i32::from(*token == b"(") - i32::from(*token == b")");
        depth == 0 && *token == b","
    });
    let (_, signature) = context.callee(call)?;
    let (mut kept, mut is_worded) = (Vec::new(), false);
    for (index, argument) in arguments.filter(|it| !it.is_empty()).enumerate() {
        let span = argument[0].0.span.cover(argument[argument.len() - 1].0.span);
        let text = Code::quote(&function.source, span);
        let is_literal = argument[0].0.kind == TokenKind::String;
        // A literal before the format names the program or the module.
        let is_label =
            signature.is_variadic && *name == callee.as_bytes() && index + 1 < signature.parameters.len();
        if !is_label && !is_worded && expr::tokens_in(&text).any(|(kind, _)| kind == TokenKind::String) {
            if !is_literal && !matches!(argument, [(_, b"_"), (_, b"("), ..]) {
                return None;
            }
            let last = argument.iter().rfind(|(_, token)| *token != b")");
            let ends_line = last.is_some_and(|(_, token)| token.ends_with(b"\\n\"")) || *name == b"fprintf";
            kept.push(code!["\"", message, if ends_line { "\\n" } else { "" }, "\""]);
            is_worded = true;
            if signature.is_variadic {
                // Only a format says that the arguments after it can go.
                (span.end == inner.last()?.0.span.end || text.contains(&b'%')).then_some(())?;
                break;
            }
            continue;
        }
        // Anything else may tell of the other cause, or be the refused value.
        let is_fixed = |it: ExprId| match function[it].kind {
            ExprKind::Local(var) => {
                let variable = Expr::variable(function, var);
                function.parameters.contains(&var)
                    && Some(&variable) != context.subject().as_ref()
                    && syntax::can_name(function, &variable, point.offset)
            }
            ExprKind::Call { .. } | ExprKind::Deref(_) | ExprKind::Member { is_arrow: true, .. } => false,
            _ => true,
        };
        kept.push(Some(text).filter(|_| syntax::exprs_in(function, span).all(is_fixed))?);
    }
    let name = [*name, if matches!(*name, b"err" | b"warn") { &b"x"[..] } else { b"" }].concat();
    let list = match &kept[..] {
        [first @ .., last] if !first.is_empty() => code![Code::join(first, ", "), ",", Break, last],
        only => Code::join(only, ""),
    };
    is_worded.then(|| code![context.style.spacing.call(&name, &list), ";"])
}
