//! Finds the attacker's own global variables: those that the interface's patterns match, and that no file of the
//! victim's defines. The attacker can change them at any time.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::Scope;
use crate::c::{ExprId, ExprKind, Function, Name, Type, Unit};

/// The first mention of such a variable in one function.
pub struct Variable<'a> {
    pub name: Name,
    pub function: &'a Arc<Function>,
    pub mention: ExprId,
}

pub fn variables<'a>(scope: &Scope, border: &'a [Arc<Function>]) -> Vec<Variable<'a>> {
    let (mut all, mut is_own) = (Vec::new(), FxHashMap::default());
    for function in border {
        let (unit, mut seen) = (&function.unit, FxHashSet::default());
        for (mention, expr) in function.ast.exprs() {
            if let ExprKind::Global(name) = expr.kind
                && seen.insert(name)
                && scope.interface.attack.compartment.exports(&name)
                && unit.object(name).is_some_and(|it| !matches!(unit.resolve(&it.ty), Type::Function(_)))
                && !defines(scope, unit, name)
                && !*is_own.entry(name).or_insert_with(|| is_victims(scope, name))
            {
                all.push(Variable { name, function, mention });
            }
        }
    }
    all
}

fn is_victims(scope: &Scope, name: Name) -> bool {
    let mut spelling = scope.files().iter().filter(|it| it.words().plain().any(|word| name == word));
    spelling.any(|source| defines(scope, &scope.interface.program.unit_of(source), name))
}

/// Whether a file of the victim's in `unit` defines the variable.
fn defines(scope: &Scope, unit: &Unit, name: Name) -> bool {
    unit.object(name).is_some_and(|it| {
        !scope.interface.attack.is_foreign(&it.declared_in)
            && it.declared_in.lexemes(it.span()).take(4).all(|(_, word)| word != b"extern")
    })
}
