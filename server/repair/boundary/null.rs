//! Whether a guard at the boundary has to let NULL through.

use crate::c::{Event, ExprId, ExprKind, Function, StmtKind, UseKind};
use crate::repair::{Scene, code, need, syntax};
use crate::text::Span;

/// Whether NULL may be honest: the site copes with it, or some code on the way there tests for it.
pub fn is_expected(scene: &Scene, value: &str, offset: u32) -> bool {
    if need::crashed_on_null(scene) {
        return false;
    }
    let steps = scene.finding.path.iter().filter_map(|step| step.place.as_ref());
    let is_tested_on_the_way = steps.chain(&scene.finding.site).any(|place| {
        let Ok(there) = scene.at(place) else { return false };
        there.function.span != scene.function.span
            && is_tested(&there.function, there.unit.unwrap_or_default(), there.function.span.start)
    });
    let at_site = scene.finding.site.as_ref().and_then(|place| {
        let site = scene.at(place).ok()?;
        need::demand(&site, site.function.find(place.span, place.unit.as_deref()?)?).ok()
    });
    is_tested(&scene.function, value, offset)
        || is_tested_on_the_way
        || at_site.is_none_or(|it| it.accepts_null)
}

/// Whether the function takes it for granted elsewhere that this very call gives no NULL, and shows no doubt here.
pub fn is_ruled_out(scene: &Scene, call: ExprId) -> bool {
    let (function, text) = (&*scene.function, code::of(&scene.function, call));
    let is_relied_on = |other: ExprId| match (super::receiver(function, other), function[other].stmt) {
        (Some(holder), Some(stmt)) => {
            matches!(function[stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_))
                && need::rejects_null(scene, &syntax::following(function, stmt), &holder)
        }
        _ => syntax::twins(function, other).len() == 1 && need::refuses_null(scene, other),
    };
    function.calls().any(|it| it != call && syntax::is_value(function, it, &text) && is_relied_on(it))
        && !is_tested_first(scene, call)
}

/// Whether the first thing that is done with the result is a test for NULL, here or in a callee.
fn is_tested_first(scene: &Scene, call: ExprId) -> bool {
    let (function, graph) = (&*scene.function, scene.function.graph());
    let mut mentions = syntax::twins(function, call);
    if let Some(holder) = super::receiver(function, call) {
        let stmt = function[call].stmt;
        let is_set = |point| matches!(graph.event(point), Event::Evaluate(it) if function[it].stmt != stmt && syntax::disturbs(function, it, &holder));
        // Further on, a test of a variable that outlives the function asks whether it has been set at all.
        let own_run = stmt.map(|it| syntax::following(function, it)).unwrap_or_default();
        let own_run = own_run.into_iter().take_while(|&it| !syntax::is_label(function, it)).last();
        let end = own_run.map_or(function[call].span.end, |it| function[it].span.end);
        let later =
            syntax::exprs_in(function, Span { start: function[call].span.end, end: function.span.end });
        mentions.extend(later.filter(|&it| {
            syntax::is_value(function, it, &holder)
                && (matches!(function[it].kind, ExprKind::Local(_)) || function[it].span.end <= end)
                && graph.connects(graph.point(call), graph.point(it), is_set)
        }));
    }
    let tells = |mention: ExprId| match need::use_of(function, mention) {
        _ if syntax::is_null_tested(function, mention) => Some(true),
        Some(used) => Some(matches!(used.kind, UseKind::Argument(at) if tests_parameter(scene, used.at, at))),
        None => None,
    };
    mentions.into_iter().find_map(tells).unwrap_or(false)
}

fn tests_parameter(scene: &Scene, call: ExprId, index: usize) -> bool {
    let callee = scene.function.callee(call).and_then(|it| scene.program.definition(it, &scene.function));
    callee.is_some_and(|it| {
        it.parameters.get(index).is_some_and(|&var| is_tested(&it, &it[var].name, it.span.start))
    })
}

fn is_tested(function: &Function, value: &str, start: u32) -> bool {
    syntax::exprs_in(function, Span { start, end: function.span.end })
        .any(|it| syntax::is_value(function, it, value) && syntax::is_null_tested(function, it))
}
