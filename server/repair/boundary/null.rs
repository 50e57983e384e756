//! Whether a guard at the boundary has to let NULL through.

use crate::c::{Event, ExprId, ExprKind, Function, StmtKind, UseKind};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::{holder, oracles, syntax};
use crate::text::Span;

/// Whether NULL may be honest: some code on the way tests for it, or the site copes with it. A crash on NULL
/// overrules only the second, since it may come of what the code does once it has seen the NULL.
pub fn is_expected(context: &Context, value: &Expr, offset: u32) -> bool {
    let steps = context.finding.path.iter().filter_map(|step| step.place.as_ref());
    let is_tested_on_the_way = steps.chain(&context.finding.site).any(|place| {
        let Ok(there) = context.at(place) else { return false };
        there.function.span != context.function.span
            && there.subject().is_some_and(|it| is_tested(&there.function, &it, there.function.span.start))
    });
    let at_site = context.site().and_then(|(site, used)| oracles::for_use(&site, used).ok());
    is_tested(&context.function, value, offset)
        || is_tested_on_the_way
        || (!oracles::crashed_on_null(context) && at_site.is_none_or(|it| it.accepts_null))
}

/// Whether the function takes it for granted elsewhere that this very call gives no NULL, and shows no doubt here.
pub fn is_ruled_out(context: &Context, call: ExprId) -> bool {
    let (function, result) = (&*context.function, Expr::of(&context.function, call));
    let is_relied_on = |other: ExprId| match (holder::receiver(function, other), function[other].stmt) {
        (Some(holder), Some(stmt)) => {
            matches!(function[stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_))
                && oracles::rejects_null(context, &syntax::following(function, stmt), &holder)
        }
        _ => syntax::evaluations(function, other).len() == 1 && oracles::refuses_null(context, other),
    };
    function.calls().any(|it| it != call && result.is_at(function, it) && is_relied_on(it))
        && !is_tested_first(context, call)
}

/// Whether the first thing that is done with the result is a test for NULL, here or in a callee.
fn is_tested_first(context: &Context, call: ExprId) -> bool {
    let (function, graph) = (&*context.function, context.function.graph());
    let mut mentions = syntax::evaluations(function, call);
    if let Some(holder) = holder::receiver(function, call) {
        let stmt = function[call].stmt;
        let is_set = |point| matches!(graph.event(point), Event::Evaluate(it) if function[it].stmt != stmt && syntax::modifies(function, it, &holder));
        // Further on, a test of a variable that outlives the function asks whether it has been set at all.
        let own_run = stmt.map(|it| syntax::following(function, it)).unwrap_or_default();
        let own_run = own_run.into_iter().take_while(|&it| !syntax::is_label(function, it)).last();
        let end = own_run.map_or(function[call].span.end, |it| function[it].span.end);
        let later =
            syntax::exprs_in(function, Span { start: function[call].span.end, end: function.span.end });
        mentions.extend(later.filter(|&it| {
            holder.is_at(function, it)
                && (matches!(function[it].kind, ExprKind::Local(_)) || function[it].span.end <= end)
                && graph.connects(graph.point(call), graph.point(it), is_set)
        }));
    }
    let tells = |mention: ExprId| match oracles::use_of(function, mention) {
        _ if syntax::is_null_tested(function, mention) => Some(true),
        Some(used) => {
            Some(matches!(used.kind, UseKind::Argument(at) if tests_parameter(context, used.at, at)))
        }
        None => None,
    };
    mentions.into_iter().find_map(tells).unwrap_or(false)
}

fn tests_parameter(context: &Context, call: ExprId, index: usize) -> bool {
    let callee =
        context.function.callee(call).and_then(|it| context.program.definition(it, &context.function));
    callee.is_some_and(|it| {
        it.parameters.get(index).is_some_and(|&var| is_tested(&it, &Expr::variable(&it, var), it.span.start))
    })
}

fn is_tested(function: &Function, value: &Expr, start: u32) -> bool {
    syntax::exprs_in(function, Span { start, end: function.span.end })
        .any(|it| value.is_at(function, it) && syntax::is_null_tested(function, it))
}
