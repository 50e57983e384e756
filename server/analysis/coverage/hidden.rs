//! The crossings that the victim's file does not spell: those in another's inline function, and callbacks that
//! static analysis has no body for.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::analysis::interface::Interface;
use crate::analysis::taint::crossing::Crossing;
use crate::c::{ExprKind, Name, Source, Word};
use crate::finding::Reason;
use crate::text::Span;

/// A crossing that was not analysed: its place, its entry and the reason.
pub type Missed = (Span, Name, Reason);

pub struct Hidden<'a> {
    interface: &'a Interface<'a>,
    /// The inline functions that spell one of the interface's names and have none themselves, with their headers.
    wrappers: FxHashMap<Name, Vec<&'a Arc<Source>>>,
    /// The victim's C++ files that the policy does not leave out.
    cpp: Vec<&'a Arc<Source>>,
}

/// The starts of `entries` that a macro can paste the rest onto, as `lib_##name` does.
pub fn stems(entries: &[Name]) -> impl Iterator<Item = Name> {
    entries
        .iter()
        .flat_map(|entry| entry.as_str().match_indices('_').map(|(at, _)| Name::from(&entry[..=at])))
        .filter(|stem| stem.contains(char::is_alphanumeric))
}

impl<'a> Hidden<'a> {
    /// `headers` are those that are not the victim's.
    pub fn new(interface: &'a Interface, headers: &[&'a Arc<Source>], cpp: Vec<&'a Arc<Source>>) -> Self {
        let (compartment, mut wrappers) = (interface.attack.compartment, FxHashMap::<_, Vec<_>>::default());
        for &header in headers.iter().filter(|it| it.defined().next().is_some()) {
            let entries = header.mentioned().filter(|it| compartment.exports(it));
            let callers = entries.flat_map(|it| header.words().functions(Word::Plain(it)));
            for caller in callers.filter_map(|it| header.function_around(it)) {
                if !compartment.exports(&caller.name) {
                    wrappers.entry(Name::from(&caller.name)).or_default().push(header);
                }
            }
        }
        Self { interface, wrappers, cpp }
    }

    /// The calls of inline functions that call the interface.
    pub fn wrapped_calls(&self, source: &Arc<Source>) -> Vec<Missed> {
        let program = self.interface.program;
        let entry_behind = |name: Name| {
            let (headers, unit) =
                (self.wrappers.get(&name).filter(|_| !source.defines(name))?, program.unit_of(source));
            let header = headers.iter().find(|header| unit.sources().any(|it| it.name == header.name))?;
            let wrapper = program.function(header, name, None)?;
            Some((name, wrapper.calls().find_map(|call| self.interface.entries_at(&wrapper, call).pop())?))
        };
        let entries = FxHashMap::from_iter(source.mentioned().filter_map(entry_behind));
        if entries.is_empty() {
            return Vec::new();
        }
        let words = source.functions().flat_map(|it| source.lexemes(it.span));
        let calls = words.filter_map(|(it, text)| Some((it.span, *entries.get(&Name::of(text))?)));
        calls.map(|(span, entry)| (span, entry, Reason::Wrapped)).collect()
    }

    /// The functions that a crossing is given and that were not analysed, since C++ or a macro defines them.
    pub fn callbacks(&self, source: &Arc<Source>, crossings: &[&Crossing]) -> Vec<Missed> {
        let (program, mut found) = (self.interface.program, Vec::new());
        for crossing in crossings.iter().filter(|it| it.is_parsed) {
            let Some(function) = program.function_at(source, crossing.span.start) else { continue };
            let calls = function.calls().filter(|&it| function[it].span == crossing.span);
            for &argument in calls.flat_map(|it| function.arguments(it)) {
                let mut given = function.uncast(argument);
                if let ExprKind::AddressOf(inner) = function[given].kind {
                    given = inner;
                }
                let ExprKind::Global(name) = function[given].kind else { continue };
                let is_in_cpp = || {
                    self.cpp.iter().any(|it| it.defines(name) && it.exports(name))
                        && function.unit.signature(&function.type_of(given)).is_some()
                        && program.files_defining(name).next().is_none()
                };
                let is_written = || {
                    !function.unit.knows(name)
                        && crossings.iter().all(|it| it.entry != name)
                        && !program.written_functions(source, |own, _| own == name).is_empty()
                };
                let reason = is_in_cpp().then_some(Reason::CppCallback);
                let reason = reason.or_else(|| is_written().then_some(Reason::Undeclared));
                found.extend(reason.map(|reason| (function[given].span, name, reason)));
            }
        }
        found
    }
}
