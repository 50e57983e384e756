//! Whether a guard at the boundary has to let NULL through.

use crate::c::Function;
use crate::repair::{Scene, need, syntax};
use crate::text::Span;

/// Whether NULL may be honest: the site copes with it, or some code on the way there tests for it.
pub fn is_expected(scene: &Scene, value: &str, offset: u32) -> bool {
    if need::crashed_on_null(scene) {
        return false;
    }
    let is_tested = |function: &Function, value: &str, start: u32| {
        syntax::exprs_in(function, Span { start, end: function.span.end })
            .any(|it| syntax::is_value(function, it, value) && syntax::is_null_tested(function, it))
    };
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
