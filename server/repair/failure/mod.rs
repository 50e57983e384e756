//! What a guard does when its check fails. It is never invented, since a wrong `return 0` can cost more than the CIV.
//!
//! The policy's `on_failure` goes first. Next comes a `branch` by which the function already gives up, if the same
//! things are `held` there as at the guard and its `outcome` is taken for a failure. Its `report` gets new words.
//! On a `platform`, its error code is returned where nothing is held. Otherwise the guard stops the program.
//! No name of the project's is read for its meaning.

mod branch;
mod held;
mod outcome;
mod platform;
mod report;

use self::branch::Branch;
pub use self::report::is_diagnostic;
use super::value_check::ValueCheck;
use crate::c::{StmtId, StmtKind, library};
use crate::repair::context::{Context, Detail};
use crate::repair::edit::{Code, code};
use crate::repair::expr::{self, Expr};
use crate::repair::syntax;

/// So many of the nearest branches are looked at.
const MOST_BRANCHES: usize = 8;

/// Where a guard stands: at `offset`, just before or after `stmt`.
#[derive(Clone, Copy)]
pub struct GuardPoint {
    pub stmt: StmtId,
    pub offset: u32,
}

/// The statements that follow a failed `check`.
pub fn statements(context: &Context, point: GuardPoint, check: &ValueCheck) -> Vec<Code> {
    let message = report::message(context, check);
    let borrowed =
        || borrowable(context, point, &check.value).find_map(|it| it.copy(context, point, &message));
    let is_on_platform = context.is_on_platform();
    let may_leave =
        |action: &Vec<Code>| !is_on_platform || platform::may_run(context, point, &check.value, action);
    policy_action(context)
        .filter(may_leave)
        .or_else(|| {
            platform::error_return(context, point, &check.value)
                .filter(|_| is_on_platform && may_borrow(context))
        })
        .or_else(borrowed)
        .unwrap_or_else(|| vec![context.style.statement(&stop(context, check))])
}

/// The statements for a stream that is corrupt. No path of the function's will do, since `exit` flushes every stream.
pub fn without_flushing(context: &Context, check: &ValueCheck) -> Vec<Code> {
    policy_action(context).unwrap_or_else(|| vec![context.style.statement(&stop(context, check))])
}

/// The call that ends the program, as an operand of a condition.
pub fn stop_operand(context: &Context, check: &ValueCheck) -> Expr {
    let call = stop(context, check);
    if context.is_freestanding() { Expr::text(format!("({call}, 0)")) } else { call }
}

/// The call that ends the program.
fn stop(context: &Context, check: &ValueCheck) -> Expr {
    if context.is_freestanding() {
        return platform::stop(context);
    }
    Expr::call(library::STOP, [Expr::text(format!("\"{}\"", report::message(context, check)))])
}

/// Whether control never runs off the end of `stmt`, where a function of another file may be the one that exits.
pub fn leaves(context: &Context, stmt: StmtId) -> bool {
    let function = &*context.function;
    let exits = |last: StmtId| matches!(function[last].kind, StmtKind::Expr(call) if outcome::never_returns(context, function.uncast(call)));
    syntax::leaves(function, stmt) || syntax::statements(function, stmt).pop().is_some_and(exits)
}

/// Whether the first branch of the `if` gives up with a failure, and never touches `value` on its way out.
pub fn is_failure(context: &Context, stmt: StmtId, value: &Expr) -> bool {
    may_borrow(context)
        && Branch::of(context, stmt)
            .is_some_and(|it| it.avoids(context, value) && outcome::is_failure(context, &it))
}

/// Whether `statements` of `revised` are a failure path that a guard of `value` at `point` may have, give or take
/// their messages. `context` is that of the function before it was revised.
pub fn is_permitted(
    (context, point, value): (&Context, Option<GuardPoint>, &Expr),
    revised: &Context,
    statements: &[StmtId],
) -> bool {
    let (function, essence) = (&*revised.function, report::essence(revised, statements));
    if let Some(action) = &context.policy.fix.on_failure {
        let tokens = |text: &[u8]| {
            Vec::from_iter(expr::tokens_in(text).map(|it| it.1.to_vec()).filter(|it| it != b";"))
        };
        let own = Vec::from_iter(
            statements.iter().flat_map(|&it| tokens(&function.source.text()[function[it].span.range()])),
        );
        return own == tokens(action.as_bytes()) || tokens(&essence.join(&b' ')) == tokens(action.as_bytes());
    }
    matches!(&essence[..], [only] if only.starts_with(library::STOP.as_bytes()))
        || point.is_some_and(|point| {
            borrowable(context, point, value).any(|it| report::essence(context, &it.statements) == essence)
        })
}

fn may_borrow(context: &Context) -> bool {
    context.detail == Detail::Full
}

fn borrowable<'a>(
    context: &'a Context,
    point: GuardPoint,
    value: &'a Expr,
) -> impl Iterator<Item = Branch> + 'a {
    branches(context, point).into_iter().filter(move |it| {
        it.avoids(context, value)
            && held::is_same(context, it, point, value)
            && outcome::is_failure(context, it)
    })
}

/// Those in the blocks around the guard. The nearest first, and one that has been passed before one to come.
fn branches(context: &Context, point: GuardPoint) -> Vec<Branch> {
    let function = &*context.function;
    let blocks = syntax::around(function, point.stmt).skip(1).filter(|&it| syntax::is_braced(function, it));
    let siblings = blocks.filter(|_| may_borrow(context)).flat_map(|it| syntax::statements(function, it));
    let apart = siblings
        .filter(|&it| function[it].span.end <= point.offset || point.offset <= function[it].span.start);
    let mut branches = Vec::from_iter(apart.filter_map(|it| Branch::of(context, it)));
    branches.sort_by_key(|it| {
        let start = function[it.stmt].span.start;
        (start >= point.offset, start.abs_diff(point.offset))
    });
    branches.truncate(MOST_BRANCHES);
    branches
}

fn policy_action(context: &Context) -> Option<Vec<Code>> {
    let action = context.policy.fix.on_failure.as_ref()?.trim();
    let action = format!("{action}{}", if action.ends_with([';', '}']) { "" } else { ";" });
    Some(action.lines().map(|line| code![line.trim_ascii()]).collect())
}
