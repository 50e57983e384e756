//! What a guard does when its check fails: whatever the function does when something else goes wrong.

mod cleanup;
mod exits;
mod jump;
mod report;
mod status;

use self::exits::{Exit, ExitKind};
use super::value_check::ValueCheck;
use crate::c::{ExprKind, Function, StmtId, StmtKind, Type};
use crate::finding::Refusal;
use crate::repair::context::{Context, Detail};
use crate::repair::edit::{Code, code};
use crate::repair::expr::Expr;
use crate::repair::syntax;
use crate::text::Span;

pub use self::cleanup::is_release;
pub use self::exits::is_failure;

/// For a sketch, this many exits are enough to show how a function fails.
const FEW_EXITS: usize = 8;

/// Where a guard stands: at `offset`, just before or after `stmt`.
#[derive(Clone, Copy)]
pub struct GuardPoint {
    pub stmt: StmtId,
    pub offset: u32,
}

/// The statements that follow a failed `check`.
pub fn statements(context: &Context, point: GuardPoint, check: &ValueCheck) -> Result<Vec<Code>, Refusal> {
    if let Some(action) = policy_action(context) {
        return Ok(action);
    }
    let function = &*context.function;
    let held = cleanup::held(function, point, &check.value);
    let is_void = function.unit.resolve(&function.returns) == Type::Void;
    // With nothing to give back and a value to return, there is an error path.
    let has_value =
        || status::own(context, &Vec::from_iter(exits::all(context).take(FEW_EXITS)), point).is_some();
    if context.detail == Detail::Sketch && held.is_empty() && (is_void || has_value()) {
        return Ok(vec![code!["return;"]]);
    }
    let mut exits = Vec::from_iter(exits::all(context));
    // The nearest is the likeliest to fit, and one that has been passed more so than one to come.
    exits.sort_by_key(|it| (it.offset > point.offset, it.offset.abs_diff(point.offset)));
    let report = |is_like: &dyn Fn(&Exit) -> bool| {
        let mut examples = exits.iter().filter(|it| is_like(it)).filter_map(|it| it.report);
        examples.find_map(|call| report::reworded(context, call, point, check))
    };
    let own = status::own(context, &exits, point);

    if let Some((label, jump)) = jump::to_cleanup(context, &exits, point, &held, check, own.as_ref()) {
        let report = report(&|it| it.kind == ExitKind::Goto(label));
        return Ok(report.into_iter().chain(jump).collect());
    }
    let fatal = || {
        exits.iter().find_map(|exit| match exit.kind {
            ExitKind::Fatal(call) => report::reworded(context, call, point, check),
            _ => None,
        })
    };
    if own.is_none()
        && let Some(call) = fatal()
    {
        let report = || {
            report(&|it| matches!(it.kind, ExitKind::Fatal(_)))
                .or_else(|| report::borrowed(context, point, check))
        };
        let report = (!report::has_message(&call)).then(report).flatten();
        return Ok(report.into_iter().chain([call]).collect());
    }
    if is_void && ends_list_walk(function, point, &check.value) {
        return Ok(vec![code!["break;"]]);
    }
    let value = if is_void { None } else { own.or_else(|| status::inferred(context, point)) };
    if value.is_none() && !is_void {
        if ends_list_walk(function, point, &check.value) {
            return Ok(vec![code!["break;"]]);
        }
        return Err(Refusal::Unfit(format!(
            "`{}` has no way to report a failure to its callers. Say what to do in `[fix] on_failure`.",
            function.name
        )));
    }
    let releases = held.iter().map(|it| it.statement(context, point)).collect::<Result<Vec<_>, _>>()?;
    let is_unheard = is_void || function.name == "main";
    let report = report(&|it| matches!(it.kind, ExitKind::Return(_)) && it.is_failure)
        .or_else(|| is_unheard.then(|| report::borrowed(context, point, check)).flatten());
    Ok(report.into_iter().chain(releases).chain([return_statement(context, value)]).collect())
}

/// The end of a program whose stream is corrupt. No error path will do, since `exit` flushes every stream.
pub fn exit_unflushed(context: &Context, check: &ValueCheck) -> Vec<Code> {
    let (style, unit) = (&context.style, &context.function.unit);
    let exit = if unit.knows("_exit".into()) { "_exit" } else { "_Exit" };
    let text = format!("\"{}\\n\"", report::message(context, check));
    policy_action(context).unwrap_or_else(|| {
        vec![
            style.statement(&Expr::call("fputs", [Expr::text(&text), Expr::name("stderr")])),
            code![
                style.statement(&Expr::call(exit, [Expr::number(1)])),
                " /* exit would flush the stream */"
            ],
        ]
    })
}

fn policy_action(context: &Context) -> Option<Vec<Code>> {
    let action = context.policy.fix.on_failure.as_ref()?.trim();
    let action = format!("{action}{}", if action.ends_with([';', '}']) { "" } else { ";" });
    Some(action.lines().map(|line| code![line.trim_ascii()]).collect())
}

/// The value gets parentheses if all that the function returns has them.
fn return_statement(context: &Context, value: Option<Expr>) -> Code {
    let function = &*context.function;
    let Some(value) = value.map(|it| context.style.print(&it)) else { return code!["return;"] };
    // What stands before each value that the function returns.
    let mut openings = function.returned_values().filter_map(|it| {
        let (whole, own) = (function[function[it].stmt?].span, function[it].span);
        function.source.text().get(whole.start as usize..own.start as usize).map(<[u8]>::trim_ascii_end)
    });
    match openings.next() {
        Some(first @ (b"return(" | b"return (")) if openings.all(|it| it.ends_with(b"(")) => {
            code![first, value, ");"]
        }
        _ => code!["return ", value, ";"],
    }
}

/// Whether `break` at `point` ends a loop that walks a list with `value`, which nothing uses afterwards.
fn ends_list_walk(function: &Function, point: GuardPoint, value: &Expr) -> bool {
    let is_breakable = |&it: &StmtId| {
        syntax::loop_body(function, it).is_some()
            || matches!(function[it].kind, StmtKind::Switch { .. } | StmtKind::DoWhile { .. })
    };
    let Some(walk) = syntax::around(function, point.stmt).skip(1).find(is_breakable) else { return false };
    let span = function[walk].span;
    let advances = |it: crate::c::ExprId| {
        matches!(function[it].kind, ExprKind::Assign { .. }) && syntax::modifies(function, it, value)
    };
    syntax::condition(function, walk).is_some_and(|it| syntax::rules_out_null(function, it, true, value))
        && syntax::exprs_in(function, span).any(advances)
        && !syntax::mentions(function, Span { start: span.end, end: function.span.end }, value)
}
