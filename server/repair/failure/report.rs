//! Tells the user of a refused value, with a call like those that tell of other failures.

use super::Spot;
use super::exits::{self, is_fatal};
use crate::c::{ExprId, Function, Type};
use crate::repair::test::Test;
use crate::repair::{Scene, code, syntax};
use crate::text::Span;

/// How many of the file's other functions are searched for a report.
const MOST_NEIGHBOURS: usize = 24;

/// It is fit to stand in a string literal or a format.
pub fn message(scene: &Scene, test: &Test) -> String {
    // A name such as `e` tells the program's user nothing.
    let record = scene.function.unit.pointee(&test.ty).filter(|it| scene.function.unit.record(it).is_some());
    let record = record.map(|it| if let Type::Const(inner) = it { (*inner).clone() } else { it });
    let subject = record.and_then(|it| it.declare("")).filter(|_| test.value.len() <= 2);
    let from = scene.finding.attacker.as_ref().map(|it| format!(" from {it}")).unwrap_or_default();
    format!("invalid {}{from}", subject.as_ref().unwrap_or(&test.value))
        .replace(|it: char| !it.is_ascii_alphanumeric() && !" _->.*[]".contains(it), "_")
}

/// For a failure of which no caller learns: a report like any in the function, or like the nearest in the file.
pub fn borrowed(scene: &Scene, spot: Spot, test: &Test) -> Option<String> {
    let function = &*scene.function;
    let word =
        |model: &Scene, call| reworded_from(scene, model, call, spot, test).filter(|it| it.contains('"'));
    let mut own = function.calls().filter(|&it| exits::is_report(function, it) && !is_fatal(scene, it));
    own.find_map(|call| word(scene, call)).or_else(|| {
        scene.neighbours(MOST_NEIGHBOURS).map(|it| scene.within(it)).find_map(|model| {
            // Only that function's callers print what it leaves in a buffer.
            let is_printed = |&call: &ExprId| {
                !code::says(&model.function.callee(call).unwrap_or_default(), "*sprintf *snprintf")
                    && !is_fatal(&model, call)
            };
            let reports = exits::all(&model).filter_map(|it| it.report);
            reports.filter(is_printed).find_map(|call| word(&model, call))
        })
    })
}

/// The statement that makes `call` again, with the guard's message in place of its own.
pub fn reworded(scene: &Scene, call: ExprId, spot: Spot, test: &Test) -> Option<String> {
    reworded_from(scene, scene, call, spot, test)
}

/// `call` stands in the function of `model`, and the statement is for that of `scene`.
fn reworded_from(scene: &Scene, model: &Scene, call: ExprId, spot: Spot, test: &Test) -> Option<String> {
    let (function, own) = (&*model.function, &*scene.function);
    let is_own = function.span == own.span;
    let callee = function.callee(call)?;
    let attacker =
        scene.policy.compartments.iter().find(|it| Some(&it.name) == scene.finding.attacker.as_ref());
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
    let (_, signature) = model.callee(call)?;
    let name = code::slice(source, name.span);
    let is_in_reach = |name: &str| {
        let is_declared_later = own
            .unit
            .object(name.into())
            .is_some_and(|it| it.declared_in.name == source.name && it.end > own.span.start);
        is_own || (!is_declared_later && !own.ast.vars().any(|(_, var)| var.name == name))
    };
    let mut kept = Vec::new();
    let mut has_message = false;
    for (index, argument) in arguments.filter(|it| !it.is_empty()).enumerate() {
        let text = code::slice(source, argument[0].0.span.cover(argument[argument.len() - 1].0.span));
        // A literal before the format names the program or the module.
        let is_label =
            signature.is_variadic && name == callee.as_str() && index + 1 < signature.parameters.len();
        if is_label && text.starts_with('"') {
            kept.push(text);
            continue;
        }
        if text.contains('"') && !has_message {
            let is_translated = text.starts_with("_(") || text.starts_with("_ (");
            if !text.starts_with('"') && !is_translated {
                return None;
            }
            let ends_line = text.trim_end_matches(')').ends_with("\\n\"") || name == "fprintf";
            let end = if ends_line { "\\n" } else { "" };
            kept.push(format!("\"{}{end}\"", message(scene, test)));
            has_message = true;
            if signature.is_variadic {
                break;
            }
            continue;
        }
        let is_fixed = |name: &str| {
            let mut locals = function.ast.vars().filter(|(_, var)| var.name == name);
            locals.all(|(var, _)| is_own && function.parameters.contains(&var))
                && !code::holds(&test.value, name)
                && is_in_reach(name)
        };
        let is_call = text.contains('(') && !text.starts_with("sizeof");
        if is_call || text == "errno" || text.contains("->") || !code::names(&text).into_iter().all(is_fixed)
        {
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
    let is_usable = (has_message || syntax::never_returns(function, call) || is_fatal(model, call))
        && is_in_reach(&name)
        && conditionals(own, spot.offset).starts_with(&conditionals(function, span.start));
    let (last, first) = kept.split_last().map_or(("", &[][..]), |(last, first)| (last, first));
    let list = match first {
        [] => last.to_owned(),
        _ => format!("{},{}{last}", first.join(", "), crate::repair::style::BREAK),
    };
    is_usable.then(|| scene.style.call(&name, &[&list]) + ";")
}
