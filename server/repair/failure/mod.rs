//! What a guard does when its check fails: whatever the function does when something else goes wrong.

mod cleanup;
mod exits;
mod jump;
mod report;
mod status;

use self::exits::{Exit, Way};
use super::test::Test;
use super::{Finish, Scene, code, syntax};
use crate::c::{ExprKind, Function, StmtId, StmtKind, Type};
use crate::finding::Refusal;
use crate::text::Span;

pub use self::cleanup::is_release;
pub use self::exits::is_failure;

/// So many mostly show how a function fails.
const FEW_EXITS: usize = 8;

/// Where a guard stands: at `offset`, just before or after `stmt`.
#[derive(Clone, Copy)]
pub struct Spot {
    pub stmt: StmtId,
    pub offset: u32,
}

/// The statements that follow a failed `test`.
pub fn statements(scene: &Scene, spot: Spot, test: &Test) -> Result<Vec<String>, Refusal> {
    if let Some(action) = policy_action(scene) {
        return Ok(action);
    }
    let function = &*scene.function;
    let held = cleanup::held(function, spot, &test.value);
    let is_void = function.unit.resolve(&function.returns) == Type::Void;
    // With nothing to give back and a value to return, there is an error path.
    let has_value = || status::own(scene, &Vec::from_iter(exits::all(scene).take(FEW_EXITS)), spot).is_some();
    if scene.finish == Finish::Sketch && held.is_empty() && (is_void || has_value()) {
        return Ok(vec!["return;".into()]);
    }
    let mut exits = Vec::from_iter(exits::all(scene));
    // The nearest is the likeliest to fit, and one that has been passed more so than one to come.
    exits.sort_by_key(|it| (it.offset > spot.offset, it.offset.abs_diff(spot.offset)));
    let report = |is_like: &dyn Fn(&Exit) -> bool| {
        let mut models = exits.iter().filter(|it| is_like(it)).filter_map(|it| it.report);
        models.find_map(|call| report::reworded(scene, call, spot, test))
    };
    let own = status::own(scene, &exits, spot);

    if let Some((label, jump)) = jump::to_cleanup(scene, &exits, spot, &held, test, own.as_deref()) {
        let report = report(&|it| it.way == Way::Goto(label));
        return Ok(report.into_iter().chain(jump).collect());
    }
    let fatal = || {
        exits.iter().find_map(|exit| match exit.way {
            Way::Fatal(call) => report::reworded(scene, call, spot, test),
            _ => None,
        })
    };
    if own.is_none()
        && let Some(call) = fatal()
    {
        let report =
            || report(&|it| matches!(it.way, Way::Fatal(_))).or_else(|| report::borrowed(scene, spot, test));
        let report = (!call.contains('"')).then(report).flatten();
        return Ok(report.into_iter().chain([call]).collect());
    }
    if is_void && ends_list_walk(function, spot, &test.value) {
        return Ok(vec!["break;".into()]);
    }
    let value = if is_void { Some(String::new()) } else { own.or_else(|| status::inferred(scene, spot)) };
    let Some(value) = value else {
        if ends_list_walk(function, spot, &test.value) {
            return Ok(vec!["break;".into()]);
        }
        return Err(Refusal::Unfit(format!(
            "`{}` has no way to report a failure to its callers. Say what to do in `[fix] on_failure`.",
            function.name
        )));
    };
    let releases = held.iter().map(|it| it.statement(scene, spot)).collect::<Result<Vec<_>, _>>()?;
    let is_unheard = is_void || function.name == "main";
    let report = report(&|it| matches!(it.way, Way::Return(_)) && it.is_failure)
        .or_else(|| is_unheard.then(|| report::borrowed(scene, spot, test)).flatten());
    Ok(report.into_iter().chain(releases).chain([return_statement(function, &value)]).collect())
}

/// The end of a program whose stream is corrupt. No error path will do, since `exit` flushes every stream.
pub fn at_once(scene: &Scene, test: &Test) -> Vec<String> {
    let (style, unit) = (&scene.style, &scene.function.unit);
    let exit = if unit.knows("_exit".into()) { "_exit" } else { "_Exit" };
    let text = format!("\"{}\\n\"", report::message(scene, test));
    policy_action(scene).unwrap_or_else(|| {
        vec![
            style.call("fputs", &[&text, "stderr"]) + ";",
            style.call(exit, &["1"]) + "; /* exit would flush the stream */",
        ]
    })
}

fn policy_action(scene: &Scene) -> Option<Vec<String>> {
    let action = code::from_bytes(scene.policy.fix.on_failure.as_ref()?.trim().as_bytes());
    let action = if action.ends_with([';', '}']) { action } else { action + ";" };
    Some(action.lines().map(|line| line.trim_ascii().to_owned()).collect())
}

fn return_statement(function: &Function, value: &str) -> String {
    let mut others = function.ast.stmts().filter(|(_, it)| matches!(it.kind, StmtKind::Return(Some(_))));
    let first = others.next().map(|(_, it)| code::slice(&function.source, it.span)).unwrap_or_default();
    let is_parenthesized = |(_, stmt): (StmtId, &crate::c::Stmt)| matches!(stmt.kind, StmtKind::Return(Some(value)) if function[value].span.end + 1 < stmt.span.end);
    match first.split_once('(') {
        _ if value.is_empty() => "return;".into(),
        Some((start @ ("return" | "return "), _))
            if first.ends_with(");") && others.all(is_parenthesized) =>
        {
            format!("{start}({value});")
        }
        _ => format!("return {value};"),
    }
}

/// Whether `break` at `spot` ends a loop that walks a list with `value`, which nothing uses afterwards.
fn ends_list_walk(function: &Function, spot: Spot, value: &str) -> bool {
    let is_breakable = |&it: &StmtId| {
        syntax::loop_body(function, it).is_some()
            || matches!(function[it].kind, StmtKind::Switch { .. } | StmtKind::DoWhile { .. })
    };
    let Some(walk) = syntax::around(function, spot.stmt).skip(1).find(is_breakable) else { return false };
    let span = function[walk].span;
    let advances = |it: crate::c::ExprId| {
        matches!(function[it].kind, ExprKind::Assign { .. }) && syntax::disturbs(function, it, value)
    };
    syntax::condition(function, walk).is_some_and(|it| syntax::rules_out_null(function, it, true, value))
        && syntax::exprs_in(function, span).any(advances)
        && !syntax::mentions(function, Span { start: span.end, end: function.span.end }, value)
}
