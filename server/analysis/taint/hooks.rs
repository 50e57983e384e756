//! Finds the calls by which a host runs its modules without naming their functions: the policy's `hooks`, and the
//! calls of what `dlsym` has found under a name that is put together.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::crossing::Arrival;
use super::fact::{Fact, Origin, Taint};
use super::pointers::{Direction, Holder, Pointers, function_symbol};
use super::scope::{Extent, Kept, Scope};
use crate::analysis::attack::Attack;
use crate::analysis::interface::{Interface, can_do_harm};
use crate::c::{ExprId, ExprKind, Function, Name, Path, Program, Root, Source, Step, Type, Word};
use crate::finding::Carrier;
use crate::policy::{Policy, Standing, matched_part, shipped_hooks};

const LOADERS: [&str; 2] = ["dlsym", "GetProcAddress"];

pub type Call = (Arc<Function>, ExprId);

/// Gives, for a callee that is a hook, its name and the part of that which a module knows it by.
type Recognizer<'a> = dyn Fn(&Function, ExprId) -> Option<(Name, String)> + Sync + 'a;

pub struct Hook {
    pub name: Name,
    /// The module's function that runs there, as far as the source or the policy tells. Otherwise the hook's name.
    pub entry: Name,
    /// In the order of their files.
    pub calls: Vec<Call>,
}

/// Each call of a hook.
pub fn calls(program: &Program, policy: &Policy, attack: Attack) -> Vec<Call> {
    let (interface, extent) = (Interface::new(program, policy, attack), Extent::default());
    let scope = Scope::new(policy, &interface, &extent, Kept::default());
    find(&scope, &scope.entries()).into_iter().flat_map(|it| it.calls).collect()
}

/// In the order of their names. A hijacked module can register for any hook, so all count.
pub fn find(scope: &Scope, entries: &[Name]) -> Vec<Hook> {
    let attack = scope.interface.attack;
    if !attack.is_outward || attack.compartment.is_wasm2c() || scope.extent.focus.is_some() {
        return Vec::new();
    }
    let is_named = |entry: &Name| !scope.readers(Word::Plain(*entry)).is_empty();
    let patterns = match &attack.compartment.entries.hooks {
        // An interface that the host never names is a module's, and its platform may be a known one.
        none if none.is_empty() && !attack.compartment.is_on_platform() && !entries.iter().any(is_named) => {
            shipped_hooks()
        }
        own => own.clone(),
    };
    let mut found: BTreeMap<(Name, Name), Vec<Call>> = BTreeMap::new();
    for pattern in &patterns {
        for (name, short, call) in matching(scope, pattern) {
            found.entry((name, entry_at(scope, entries, &short).unwrap_or(name))).or_default().push(call);
        }
    }
    for (entry, call) in loaded(scope, entries.iter().copied().filter(|it| !is_named(it))) {
        found.entry((entry, entry)).or_default().push(call);
    }
    let hook = |((name, entry), mut calls): (_, Vec<Call>)| {
        calls.sort_by_key(|(function, call)| (function.source.name, function[*call].span));
        Hook { name, entry, calls }
    };
    found.into_iter().map(hook).collect()
}

/// The function that the module registers for the hook or, for a module without source, the one that the policy names.
fn entry_at(scope: &Scope, entries: &[Name], hook: &str) -> Option<Name> {
    let compartment = scope.interface.attack.compartment;
    let outside = || {
        let mut named =
            compartment.patterns().0.into_iter().filter(|it| compartment.names(it) && !it.contains('*'));
        named.next().filter(|_| entries.is_empty()).map(|it| Name::from(&it))
    };
    scope.interface.hooked_to(hook).or_else(outside)
}

/// The calls that `pattern` takes, each with the two names of its hook.
fn matching(scope: &Scope, pattern: &str) -> Vec<(Name, String, Call)> {
    let calls_in = |words: Vec<Word>, is_hook: &Recognizer| {
        let mut starts = words.into_iter().flat_map(|it| scope.readers(it).to_vec()).collect::<Vec<_>>();
        starts.retain(|it| !scope.policy.analysis.excludes(&it.0.name));
        starts.sort_by_key(|it| (it.0.name, it.1));
        starts.dedup_by_key(|it| (it.0.name, it.1));
        let calls = |(source, start): &(Arc<Source>, u32)| {
            let Some(function) = scope.interface.program.function_at(source, *start) else {
                scope.interface.note_unparsed_at(source, *start);
                return Vec::new();
            };
            let hook = |call: ExprId| {
                let ExprKind::Call { mut callee, .. } = function[call].kind else { return None };
                while let ExprKind::Deref(inner) = function[callee].kind {
                    callee = inner;
                }
                is_hook(&function, callee).map(|(name, short)| (name, short, (function.clone(), call)))
            };
            function.calls().filter_map(hook).collect()
        };
        starts.par_iter().flat_map_iter(calls).collect::<Vec<_>>()
    };
    if let Some((ty, field)) = pattern.split_once('.') {
        let (tag, field) = (Name::from(ty.rsplit(' ').next().unwrap_or(ty)), Name::from(field));
        if !scope.interface.program.summed_up().any(|it| it.words().plain().any(|word| tag == word)) {
            return Vec::new();
        }
        return calls_in(vec![Word::Field(field)], &|function, callee| {
            let ExprKind::Member { base, field: own, .. } = function[callee].kind else { return None };
            let (unit, whole) = (&function.unit, function.type_of(base));
            let record = unit.record(&unit.pointee(&whole).unwrap_or(whole))?;
            (own == field && record.key == unit.record(&unit.type_called(tag)?)?.key)
                .then(|| (Name::from(&format!("{tag}.{field}")), field.to_string()))
        });
    }
    let short = |name: Name| matched_part(pattern, &name).map(str::to_owned);
    let mentioned = scope.files().iter().flat_map(|it| it.mentioned());
    let names = FxHashSet::from_iter(mentioned.filter(|&it| short(it).is_some()));
    calls_in(names.into_iter().map(Word::Plain).collect(), &|function, callee| match function[callee].kind {
        // The calls among the host's own functions for running hooks are their insides.
        ExprKind::Global(name) if short(function.name).is_none() => Some((name, short(name)?)),
        _ => None,
    })
}

/// The calls through what a loader returns, each with those of the `unnamed` entries whose parameters it fits.
fn loaded(scope: &Scope, unnamed: impl Iterator<Item = Name>) -> Vec<(Name, Call)> {
    let program = scope.interface.program;
    let loaders = LOADERS.map(Name::from);
    let Some(near) = scope.files().iter().find(|own| loaders.iter().any(|&it| own.mentions(it))) else {
        return Vec::new();
    };
    let exported = unnamed.filter_map(|name| {
        let source = program.exporter(name, near).filter(|it| !scope.interface.attack.is_victims(it))?;
        Some((source, name))
    });
    let exported = Vec::from_iter(exported);
    if exported.is_empty() {
        return Vec::new();
    }
    let mut pointers = Pointers::new(scope, Direction::Forwards);
    let holders = pointers.reach(&loaders.map(|it| Holder::Result(function_symbol(near, it))));
    let fits = |entry: &Function, (function, call): &Call| {
        let own = entry.parameters.iter().map(|&it| entry[it].ty.declare(""));
        function.signature(*call).is_some_and(|it| it.parameters.iter().map(|it| it.declare("")).eq(own))
            && scope.entry_at(function, *call).is_none()
    };
    let calls = holders.iter().filter_map(|it| pointers.calls.get(it)).flatten();
    let entries = || exported.iter().filter_map(|&(source, name)| program.function(source, name, None));
    calls.filter_map(|call| Some((entries().find(|it| fits(it, call))?.name, call.clone()))).collect()
}

impl Hook {
    /// What each call gives back, other than the structs that `handed` reports.
    pub fn arrivals(&self) -> Vec<Arrival> {
        let mut all = Vec::new();
        for (function, call) in &self.calls {
            let mut add = |carrier, ty: Type, path| {
                let is_handed =
                    function.unit.pointee(&ty).is_some_and(|it| function.unit.record(&it).is_some());
                // It is still counted as a crossing.
                let taint = Taint::default().with(is_handed.then_some(Standing::Trusted));
                let facts = vec![Fact { path, taint, origin: Origin::Stored }];
                let (entry, start) = (self.entry, function.graph().point(*call));
                all.push(Arrival {
                    function: function.clone(),
                    entry,
                    carrier,
                    call: Some(*call),
                    ty,
                    start,
                    facts,
                });
            };
            add(Carrier::Result, function.type_of(*call), Path::new(Root::Result(*call)));
            for (index, &argument) in function.arguments(*call).iter().enumerate() {
                let target = function.unit.pointee(&function.type_of(function.uncast(argument)));
                // No other function names a struct that is a local variable.
                let is_local = function
                    .path(argument)
                    .is_some_and(|it| matches!(it.root, Root::Local(_)) && it.steps[..] == [Step::Address]);
                let target = target.filter(|it| {
                    can_do_harm(&function.unit, it) && (is_local || function.unit.record(it).is_none())
                });
                if let Some((ty, path)) = target.zip(function.path(argument)) {
                    add(Carrier::OutParameter { argument: index + 1 }, ty, path.then(&[Step::Deref]));
                }
            }
        }
        all
    }
}
