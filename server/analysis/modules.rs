//! The calls by which a host enters a module: those that the policy's `hooks` make through a pointer.

use std::sync::Arc;

use super::attack::Attack;
use super::interface::spells_in;
use super::layered;
use crate::c::{ExprId, ExprKind, Function, Name, Program, Source, Unit};
use crate::policy::layer::Layer;
use crate::policy::{Compartment, matched_part};
use crate::text::Span;

/// The macro that stands around such a call.
pub const HOOK: &str = "CIVGUARD_HOOK";
/// The macro that is the first line of a host's function which the module calls.
pub const IMPORT: &str = "CIVGUARD_IMPORT";
/// So many arguments of a call are lent. The layer's code has this number too.
pub const MOST_ARGUMENTS: usize = 8;

/// Whether the host enters the compartment by hooks alone, and never names a function of it.
pub fn is_module(program: &Program, compartment: &Compartment) -> bool {
    let attack = Attack { compartment, is_outward: true };
    let calls_by_name = |source: &Arc<Source>| {
        source.name.ends_with(".c")
            && attack.is_victims(source)
            && source.mentioned().any(|it| compartment.exports(&it))
    };
    !compartment.entries.hooks.is_empty() && !program.summed_up().any(calls_by_name)
}

/// Whether it is a module that can write only while the host has called it: its source starts no thread.
pub fn is_only_called(program: &Program, compartment: &Compartment) -> bool {
    let mut own = program.summed_up().filter(|it| compartment.holds_source(&it.name)).peekable();
    let starts_thread = |name: Name| name.contains("thread_create") || name == "thrd_create";
    own.peek().is_some()
        && !own.any(|it| it.mentioned().any(starts_thread))
        && is_module(program, compartment)
}

/// The functions of `source` that a pattern of `hooks` names, also those that a macro writes.
pub fn runners(program: &Program, compartment: &Compartment, source: &Arc<Source>) -> Vec<Arc<Function>> {
    let is_runner = |name: Name| compartment.entries.hooks.iter().any(|it| matched_part(it, &name).is_some());
    let plain =
        source.defined().filter(|&it| is_runner(it)).filter_map(|it| program.function(source, it, None));
    let written = program.written_functions(source, |name, _| is_runner(name));
    plain.chain(written.into_iter().filter_map(|it| it.function)).collect()
}

pub fn pointer_calls(function: &Function) -> impl Iterator<Item = ExprId> {
    function.calls().filter(|&it| function.callee(it).is_none())
}

/// Whether a layer's macro stands around the call, or the platform's probes do.
pub fn is_wrapped(compartment: &Compartment, function: &Function, call: ExprId) -> bool {
    let (text, span) = (function.source.text(), function[call].span);
    let before = text[..span.start as usize].trim_ascii_end().strip_suffix(b"(");
    is_probed(compartment, function, call)
        || before.is_some_and(|it| it.ends_with(HOOK.as_bytes()))
        || (!function[call].is_spelled && spells_in(&text[span.range()], HOOK))
}

/// Whether a macro makes the call between the platform's probes.
pub fn is_probed(compartment: &Compartment, function: &Function, call: ExprId) -> bool {
    let ExprKind::Call { callee, .. } = function[call].kind else { return false };
    let probes = compartment.entries.probes.as_ref().filter(|_| !function[call].is_spelled);
    probes.is_some_and(|it| {
        let before = it.before.split('(').next().unwrap_or_default();
        it.function == function.text(callee)
            && leads_to_macro(&function.unit, (&function.source, function.span), before, 0)
    })
}

/// Whether the text names the macro `wanted`, or one whose definition leads to it.
fn leads_to_macro(unit: &Unit, (source, span): (&Source, Span), wanted: &str, depth: usize) -> bool {
    const MOST_DEPTH: usize = 4;
    let text = &source.text()[span.range()];
    let words =
        text.split(|it| !it.is_ascii_alphanumeric() && *it != b'_').filter(|it| !it.is_empty()).map(Name::of);
    let mut definitions = words
        .filter(|&it| depth < MOST_DEPTH && unit.is_macro(it))
        .filter_map(|it| unit.spellings(it).first().copied());
    spells_in(text, wanted)
        || definitions.any(|(own, at)| at != span && leads_to_macro(unit, (own, at), wanted, depth + 1))
}

/// Whether `layer` stands around each call of a module that `call` makes, or leads to.
pub fn is_layered(
    (program, compartment): (&Program, &Compartment),
    layer: &Layer,
    function: &Function,
    call: ExprId,
) -> bool {
    let has_layer = |source: &Source, offset| layered::includes_before(source, &layer.header, offset, HOOK);
    let Some(name) = function.callee(call) else {
        return has_layer(&function.source, function.span.start) && is_wrapped(compartment, function, call);
    };
    let mut includers = program.summed_up().filter(|it| {
        it.name.ends_with(".c") && it.included().any(|it| layer.header.ends_with(crate::paths::base_name(it)))
    });
    includers.any(|source| {
        let all = runners(program, compartment, source);
        let is_whole = |own: &Arc<Function>| {
            pointer_calls(own).all(|it| has_layer(source, own.span.start) && is_wrapped(compartment, own, it))
        };
        all.iter().any(|it| it.name == name) && all.iter().all(is_whole)
    })
}

/// Whether the first line of `function` is that of an import.
pub fn is_marked(function: &Function) -> bool {
    let mut words = function.source.lexemes(function[function.body].span).map(|it| it.1);
    words.nth(1) == Some(IMPORT.as_bytes())
}
