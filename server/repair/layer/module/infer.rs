//! The contracts of a module: what its source shows that it keeps to.
//!
//! Each pointer in a struct of the project's gets a clause. Numbers, a library's structs and arguments other than the
//! lent structs get one only where a crash shows that the host relies on them.

use super::source::{self, Stored};
use super::structs::{Field, Struct};
use super::{Module, frees};
use crate::c::{ExprId, ExprKind, Function, Name, Program};
use crate::finding::{Carrier, Evidence, Finding};
use crate::policy::layer::{Clause, Contract, Rule, Subject, Term};

impl Module {
    /// `findings` are those that the module is the attacker of.
    pub fn contracts(&self, program: &Program, findings: &[&Finding]) -> Vec<Contract> {
        let crashes = Vec::from_iter(
            findings.iter().copied().filter(|it| it.evidence == Evidence::Fuzzer && !it.is_decoy()),
        );
        let freed = frees::freed_structs(program, self.imports.values().cloned());
        let lasting = self.structs.iter().filter(|it| !freed.contains(&it.key));
        let mut structs = Vec::from_iter(lasting.filter_map(|it| Some((it, self.of_struct(it, &crashes)?))));
        let reached = reached(&structs);
        structs.retain(|it| reached.contains(&it.0.key));
        let imports = self.imports.values().map(|it| self.of_import(it, &structs, &crashes));
        [Vec::from_iter(imports), structs.into_iter().map(|it| it.1).collect()].concat()
    }

    fn of_struct(&self, own: &Struct, crashes: &[&Finding]) -> Option<Contract> {
        let mut contract = Contract::of_struct(own.names.iter().map(|it| it.as_str()));
        let crashed = Vec::from_iter(crashes.iter().filter_map(|it| match it.carrier.as_ref()? {
            Carrier::Field { record, field } if contract.is_of_struct(record) => field.as_deref(),
            _ => None,
        }));
        let clause = |field: &Field| {
            let rule = match self.source.stores_in(field) {
                _ if !field.has_pointer && !crashed.contains(&field.path.as_str()) => return None,
                None => Rule::Unchanged,
                Some(stored) if field.is_string => {
                    return Some(literal(Subject::Field(0, field.path.clone()), stored));
                }
                Some(_) => Rule::Unchecked,
            };
            Some(Clause::new(Subject::Field(0, field.path.clone()), rule))
        };
        contract.clauses = own.fields.iter().filter_map(clause).collect();
        let is_wanted = (!own.is_librarys || !crashed.is_empty()) && !self.source.rewrites(own.key);
        Some(contract).filter(|it| is_wanted && it.checks().next().is_some())
    }

    fn of_import(
        &self,
        import: &Function,
        structs: &[(&Struct, Contract)],
        crashes: &[&Finding],
    ) -> Contract {
        let clause = |index: usize| {
            let (subject, ty) = (Subject::Parameter(index), &import[import.parameters[index]].ty);
            let passed = self.source.arguments(&import.name, index);
            let key = source::record_behind(&import.unit, ty);
            if let Some(key) = key.filter(|&key| structs.iter().any(|it| it.0.key == key)) {
                let is_given = !passed.is_empty()
                    && !self.is_passed_untyped(key)
                    && passed.iter().all(|&(own, it)| self.is_given(own, it, structs));
                let or_null = !passed.iter().all(|&(own, it)| self.source.is_lent(own, it));
                return is_given.then(|| Clause { or_null, ..Clause::new(subject, Rule::Given) });
            }
            let carrier = Some(Carrier::Argument { argument: index + 1 });
            crashes.iter().find(|it| it.entry.as_deref() == Some(&import.name) && it.carrier == carrier)?;
            let numbers: Option<Vec<i128>> =
                passed.iter().map(|&(own, it)| own.constant(own.uncast(it))).collect();
            let range = numbers.and_then(|it| {
                i64::try_from(*it.iter().min()?).ok().zip(i64::try_from(*it.iter().max()?).ok())
            });
            match range {
                Some((0, 0)) if import.unit.is_pointer(ty) => Some(Clause::new(subject, Rule::Null)),
                Some((least, most)) if import.unit.is_integer(ty) => {
                    Some(Clause::new(subject, Rule::Range(Term::Number(least), Term::Number(most))))
                }
                _ if !import.unit.is_string(ty) => None,
                _ => Some(literal(subject, passed.iter().map(|&(own, it)| source::kind_of(own, it)).max()?)),
            }
        };
        Contract {
            function: import.name.to_string(),
            is_callback: true,
            parameters: import.parameters.iter().map(|&it| import[it].name.to_string()).collect(),
            clauses: (0..import.parameters.len()).filter_map(clause).collect(),
            fails: None,
        }
    }

    /// Whether some hook passes such a struct under another type, so that the layer does not know it for one.
    fn is_passed_untyped(&self, key: Name) -> bool {
        self.hooks.iter().any(|(function, call)| {
            let (unit, signature) = (&function.unit, function.signature(*call));
            signature.iter().flat_map(|it| &it.parameters).zip(function.arguments(*call)).any(|(ty, &it)| {
                source::record_behind(unit, ty) == Some(key)
                    && source::record_behind(unit, &function.type_of(it)) != Some(key)
                    && function.constant(function.uncast(it)) != Some(0)
            })
        })
    }

    /// Whether `expr` is NULL, a lent struct, or a field of one that the layer follows.
    fn is_given(&self, function: &Function, expr: ExprId, structs: &[(&Struct, Contract)]) -> bool {
        let ExprKind::Member { base, field, is_arrow: true } = function[expr].kind else {
            return self.source.is_lent(function, expr)
                || function.constant(function.uncast(expr)) == Some(0);
        };
        let (holder, subject) = (source::target_of(function, base), Subject::Field(0, field.to_string()));
        let clause = structs.iter().find(|it| Some(it.0.key) == holder).and_then(|it| it.1.clause(&subject));
        self.source.is_lent(function, base)
            && holder != source::target_of(function, expr)
            && clause.is_some_and(|it| it.rule == Rule::Unchanged)
    }
}

fn literal(subject: Subject, stored: Stored) -> Clause {
    let rule = if stored == Stored::Anything { Rule::Unchecked } else { Rule::Literal };
    Clause { or_null: stored == Stored::LiteralsOrNull, ..Clause::new(subject, rule) }
}

/// The keys of the structs that the layer gets to: the arguments, and what their `unchanged` pointers lead to.
fn reached(structs: &[(&Struct, Contract)]) -> Vec<Name> {
    let mut keys = Vec::from_iter(structs.iter().filter(|it| it.0.is_argument).map(|it| it.0.key));
    let mut next = 0;
    while let Some(&key) = keys.get(next) {
        next += 1;
        let Some((own, contract)) = structs.iter().find(|it| it.0.key == key) else { continue };
        let is_followed = |field: &&Field| {
            contract
                .clause(&Subject::Field(0, field.path.clone()))
                .is_some_and(|it| it.rule == Rule::Unchanged)
        };
        for target in own.fields.iter().filter(is_followed).filter_map(|it| it.target) {
            keys.extend((!keys.contains(&target)).then_some(target));
        }
    }
    keys
}
