//! The global variables that the attacker can write and the victim uses. It can alter them at any crossing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::attack::Attack;
use super::types::dwarf::Variable;
use super::wire::{Code, Side};
use crate::c::{ExprId, ExprKind, Function, Name, Source};

/// What a global's path starts with, since its name could be `result`.
pub const PREFIX: &str = "::";

/// Each with its address, in the order of their names.
pub fn shared(attack: &Attack) -> Vec<(Variable, Code)> {
    let mut by_name: BTreeMap<&str, Vec<(&Variable, Code)>> = BTreeMap::new();
    attack.target.variables().for_each(|it| by_name.entry(&it.0.name).or_default().push(it));
    let files = |side: Side| {
        let units =
            BTreeSet::from_iter(attack.target.functions().filter(|it| it.side == side).map(|it| &it.unit));
        let files = units.into_iter().filter_map(|unit| attack.build.binaries.relative(unit));
        Vec::from_iter(files.filter_map(|file| attack.build.program.source(&file).cloned()))
    };
    let (attackers, victims) = (files(attack.attacker), files(attack.victim));
    let is_shared = |name: &str, all: &[(&Variable, Code)]| {
        let spells = |it: &&Arc<Source>| memchr::memmem::find(it.text(), name.as_bytes()).is_some();
        let name = Name::from(name);
        let [attackers, victims] =
            [&attackers, &victims].map(|files| Vec::from_iter(files.iter().filter(spells)));
        let has_use = |files: &[&Arc<Source>], counts: fn(&Function, ExprId) -> bool| {
            let functions = files.iter().flat_map(|source| source.defined().map(move |own| (source, own)));
            functions.filter_map(|(source, own)| attack.build.program.function(source, own, None)).any(
                |function| {
                    let mut exprs = function.ast.exprs();
                    exprs.any(|(id, it)| {
                        matches!(it.kind, ExprKind::Global(own) if own == name) && counts(&function, id)
                    })
                },
            )
        };
        // One that the victim defines and the attacker only reads need not be writable for it.
        let is_own = all.iter().any(|(it, _)| it.is_defined && it.side == attack.attacker);
        !victims.is_empty() && (is_own || has_use(&attackers, is_written)) && has_use(&victims, |_, _| true)
    };
    let shared = by_name.iter().filter(|(name, all)| is_shared(name, all));
    // A declaration may lack an array's length.
    shared
        .filter_map(|(_, all)| all.iter().max_by_key(|it| it.0.is_defined))
        .map(|it| (it.0.clone(), it.1))
        .collect()
}

/// Whether the variable, or a field or element of it, is assigned to here.
fn is_written(function: &Function, variable: ExprId) -> bool {
    let mut part = variable;
    for outer in function.ancestors(variable).skip(1) {
        match function[outer].kind {
            ExprKind::Member { is_arrow: false, .. } => part = outer,
            ExprKind::Index { base, .. } if base == part && function.array_length(base).is_some() => {
                part = outer
            }
            ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } => return target == part,
            _ => break,
        }
    }
    false
}
