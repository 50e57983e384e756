//! Where the victim's code meets the interface. Shared by all crashes of one attack.

use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use rustc_hash::FxHashSet;

use super::attack::Attack;
use crate::c::{ExprId, ExprKind, Function, Name, Program, Source, Unit, shared_prefix};
use crate::finding::Crash;
use crate::text::Span;

/// The most functions off the stack that are parsed in search of one value.
const MOST_FUNCTIONS: usize = 8;

pub struct Interface<'a> {
    pub program: &'a Program,
    pub attack: Attack<'a>,
    /// A field's name, and the interface function that the compartment stores in it.
    hooks: OnceLock<Vec<(Name, Name)>>,
    entries: OnceLock<Vec<Name>>,
    callers: DashMap<Name, Arc<[Caller]>>,
}

/// A function of the victim's that seems to call some name. It is not parsed yet.
struct Caller {
    source: Arc<Source>,
    name: Span,
    span: Span,
}

impl<'a> Interface<'a> {
    pub fn new(program: &'a Program, attack: Attack<'a>) -> Self {
        Self { program, attack, hooks: OnceLock::new(), entries: OnceLock::new(), callers: DashMap::new() }
    }

    /// The attacker's interface functions that `call` may reach, by name or through a table of hooks.
    pub fn entries_at(&self, function: &Function, call: ExprId) -> Vec<Name> {
        let ExprKind::Call { mut callee, .. } = function[call].kind else { return Vec::new() };
        if !self.attack.is_outward {
            return Vec::new();
        }
        if let Some(name) = function.callee(call) {
            // A header may rename the function, and the policy name either spelling.
            let exports = |name: &str| self.attack.compartment.exports(name);
            let is_entry = exports(&name) || (function[callee].is_spelled && exports(&function.text(callee)));
            let is_own = || function.source.defines(name);
            return if is_entry && !is_own() { vec![name] } else { Vec::new() };
        }
        while let ExprKind::Deref(inner) | ExprKind::Cast(_, inner) = function[callee].kind {
            callee = inner;
        }
        let ExprKind::Member { field, .. } = function[callee].kind else { return Vec::new() };
        self.hooks().iter().filter(|(hook, _)| *hook == field).map(|(_, entry)| *entry).collect()
    }

    /// Every interface function that the project names.
    pub fn entries(&self) -> &[Name] {
        self.entries.get_or_init(|| self.entries_in(self.program.summed_up()))
    }

    /// Those that `sources` name, in order.
    pub fn entries_in<'s>(&self, sources: impl Iterator<Item = &'s Arc<Source>>) -> Vec<Name> {
        let names = FxHashSet::from_iter(sources.flat_map(|it| it.mentioned().chain(it.defined())));
        let mut entries = Vec::from_iter(names.into_iter().filter(|it| self.attack.compartment.exports(it)));
        entries.sort_unstable();
        entries
    }

    /// The fields through which the victim calls the compartment.
    pub fn hook_fields(&self) -> impl Iterator<Item = Name> {
        self.hooks().iter().map(|(field, _)| *field)
    }

    /// Finds `.field = entry` and `->field = entry` in the compartment's own files.
    fn hooks(&self) -> &[(Name, Name)] {
        self.hooks.get_or_init(|| {
            let compartment = self.attack.compartment;
            let own = self.program.summed_up().filter(|source| compartment.holds_source(&source.name));
            let own = own.filter(|source| source.defined().any(|name| compartment.exports(&name)));
            own.flat_map(|source| source.hooks())
                .filter(|(_, entry)| compartment.exports(entry))
                .copied()
                .collect()
        })
    }

    /// The victim's functions that call one of `names` and also spell `word`, the nearest to `near` first.
    pub fn callers(&self, names: &[Name], word: &str, near: &str) -> Vec<Arc<Function>> {
        let hooks = self.hooks().iter().filter(|(_, entry)| names.contains(entry)).map(|(hook, _)| hook);
        let lists: Vec<_> = names.iter().chain(hooks).map(|&name| self.callers_of(name)).collect();
        let mut callers: Vec<&Caller> = lists.iter().flat_map(|list| list.iter()).collect();
        callers.retain(|caller| spells(&caller.source, caller.span, word));
        callers.sort_by_key(|it| {
            (std::cmp::Reverse(shared_prefix(&it.source.name, near)), it.source.name, it.name)
        });
        callers.dedup_by_key(|caller| (caller.source.name, caller.name));
        let parse = |caller: &&Caller| self.program.function_at(&caller.source, caller.name.start);
        callers.iter().take(MOST_FUNCTIONS).filter_map(parse).collect()
    }

    /// For a crash with no frame of the victim's: where the types of its altered calls can be looked up.
    pub fn units_declaring(&self, crash: &Crash) -> Vec<Arc<Unit>> {
        let altered = crash.crossings.iter().rfind(|crossing| !crossing.alterations.is_empty());
        let files =
            altered.into_iter().flat_map(|it| self.program.files_mentioning(Name::from(&it.function)));
        files.take(2).map(|source| self.program.unit_of(source)).collect()
    }

    fn callers_of(&self, name: Name) -> Arc<[Caller]> {
        if let Some(known) = self.callers.get(&name) {
            return known.clone();
        }
        let files = self.program.files_mentioning(name).filter(|source| self.attack.is_victims(source));
        let callers: Arc<[Caller]> = files
            .flat_map(|source| {
                let all = source.functions().map(|it| Caller {
                    source: source.clone(),
                    name: it.name_span,
                    span: it.span,
                });
                all.filter(|caller| spells(source, caller.span, &name))
            })
            .collect();
        self.callers.insert(name, callers.clone());
        callers
    }
}

/// Whether `word` stands in `span` as a whole word.
fn spells(source: &Source, span: Span, word: &str) -> bool {
    let text = &source.text()[span.range()];
    let is_letter =
        |at: usize| text.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    word.is_empty()
        || memchr::memmem::find_iter(text, word)
            .any(|at| !is_letter(at.wrapping_sub(1)) && !is_letter(at + word.len()))
}
