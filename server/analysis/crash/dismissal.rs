//! Whether a crash is shown to be in the attacker's own code.

use super::activation::Activations;
use super::drift::calls_of;
use super::elimination::is_tested;
use super::locate::Location;
use super::stack::{Level, Stack};
use super::trace::{Origin, Trace};
use crate::analysis::attack::Side;
use crate::analysis::interface::Interface;
use crate::finding::Crash;

/// The innermost frame of either side is the attacker's, and none inside it can be a callback of the victim's.
pub fn is_self_inflicted(interface: &Interface, stack: &Stack) -> bool {
    let Some(index) = stack.levels.iter().position(|it| it.side.is_some()) else { return false };
    let (inner, outer) = stack.levels.split_at(index);
    let has_module = |side, module| outer.iter().any(|it| it.side == Some(side) && it.frame.module == module);
    let may_be_victims = |level: &Level| match &level.location {
        Location::Ambiguous(files) => {
            let is_inside = |it: &_| interface.attack.compartment.holds_source(it);
            files.iter().any(|it| is_inside(it) != interface.attack.is_outward)
        }
        _ => {
            let module = || level.frame.module.clone();
            !level.frame.is_sanitizer
                && level.frame.file.is_none()
                && level.frame.function.is_none()
                && module().is_some()
                && has_module(Side::Victim, module())
                && !has_module(Side::Attacker, module())
        }
    };
    outer[0].side == Some(Side::Attacker) && !inner.iter().any(may_be_victims)
}

/// Where the victim has handed back a result of the interface that it has not tested, and the fault is at NULL.
pub fn untested_result<'a>(
    interface: &'a Interface<'a>,
    stack: &'a Stack<'a>,
    crash: &Crash,
) -> Option<String> {
    let index = stack.levels.iter().position(|it| it.function.is_some()).filter(|_| crash.is_near_null())?;
    let (level, entry) = (&stack.levels[index], stack.levels[index.checked_sub(1)?].name()?);
    let function = level.function.clone()?;
    let mut activations = Activations::new(stack, interface);
    let own = activations.detached(function.clone());
    let calls = calls_of(&function, entry)
        .into_iter()
        .filter(|&it| level.expected.is_at(&function, function[it].span));
    let arguments = calls.flat_map(|it| function.arguments(it)).map(|&it| function.uncast(it));
    arguments
        .filter(|&it| function.unit.is_pointer(&function.type_of(it)) && !is_tested(&function, it))
        .find_map(|argument| {
            let trace = Trace::new(&mut activations, own, argument);
            let source = trace.origins.iter().find_map(|(hop, origin)| match origin {
                Origin::Result { call, steps } if steps.is_empty() => interface
                    .entries_at(&trace.activations[trace.hops[*hop].activation].function, *call)
                    .pop(),
                _ => None,
            })?;
            let (file, line) =
                (function.source.name, function.source.lines().line(function[argument].span.start));
            Some(format!(
                "{file}:{line} had passed it `{}`, a result of `{source}` that is not tested for NULL",
                function.text(argument)
            ))
        })
}
