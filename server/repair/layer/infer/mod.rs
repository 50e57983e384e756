//! Infers contracts from the declarations, from what the host's uses require, and from crashes.
//!
//! A value is checked only where the host relies on it, and only for what that use needs. `pointers`, `numbers` and
//! `fields` find the checks, `loans` what the host hands over, and `failure` the results that it tests for. `statics` tells what a library in the program may point to,
//! and `words` what can be told of C++ without parsing it.

mod failure;
mod fields;
mod loans;
mod numbers;
mod pointers;
mod statics;
mod words;

use rustc_hash::FxHashSet;

use self::statics::Statics;
use super::prototype::Prototype;
use super::survey::Survey;
use crate::analysis::{Attack, Need, Part, Reliance};
use crate::c::{ExprKind, Name, Program};
use crate::finding::{Carrier, Evidence, Finding};
use crate::policy::Compartment;
use crate::policy::layer::{Contract, Subject};

/// What is known of all of an interface.
struct Interface<'a> {
    program: &'a Program,
    attack: Attack<'a>,
    survey: &'a Survey,
    findings: &'a [&'a Finding],
    /// The keys of the structs that the host keeps in variables of its own, and lends.
    held: FxHashSet<Name>,
    /// `None` unless the library can be linked into the program.
    statics: Option<Statics>,
}

/// What is known of one function or callback.
struct Entry<'a> {
    interface: &'a Interface<'a>,
    prototype: &'a Prototype,
    is_callback: bool,
    needs: Vec<&'a Need>,
}

/// One for each function and callback. `known` are the contracts that the layer has already.
pub fn contracts(
    program: &Program,
    compartment: &Compartment,
    survey: &Survey,
    findings: &[&Finding],
    known: &[Contract],
    is_linked_in: bool,
) -> Vec<Contract> {
    let attack = Attack { compartment, is_outward: true };
    let statics = is_linked_in.then(|| Statics::new(program, compartment));
    let interface = Interface { program, attack, survey, findings, held: held_records(survey), statics };
    let callbacks = Vec::from_iter(survey.callbacks.values().map(|it| (Prototype::of_callback(it), it)));
    let entry = |prototype, is_own: &dyn Fn(&Need) -> bool, is_callback| Entry {
        interface: &interface,
        prototype,
        is_callback,
        needs: survey.needs.iter().filter(|it| is_own(it)).collect(),
    };
    let called = survey.functions.values().map(|it| {
        entry(&it.prototype, &|need| need.call.is_some() && need.entry == it.prototype.name, false)
    });
    let called_back = callbacks.iter().map(|(prototype, function)| {
        entry(
            prototype,
            &|need| {
                need.call.is_none()
                    && need.entry == function.name
                    && need.function.source.name == function.source.name
            },
            true,
        )
    });
    let entries = Vec::from_iter(called.chain(called_back));
    let mut contracts = Vec::from_iter(entries.iter().map(Entry::contract));
    for (contract, name) in contracts.iter_mut().filter(|it| it.is_callback).zip(survey.callbacks.keys()) {
        contract.function.clone_from(name);
    }
    let wanted = loans::Wanted::by(contracts.iter().chain(known), findings);
    for (entry, contract) in entries.iter().zip(&mut contracts).filter(|it| !it.0.is_callback) {
        contract.clauses.extend(entry.loans(&wanted));
    }
    contracts
}

fn held_records(survey: &Survey) -> FxHashSet<Name> {
    let mut held = FxHashSet::default();
    for (function, call) in survey.needs.iter().filter_map(|it| Some((&it.function, it.call?))) {
        for &argument in function.arguments(call) {
            if let ExprKind::AddressOf(inner) = function[function.uncast(argument)].kind {
                let is_variable =
                    function.path(inner).is_some_and(|it| !it.steps.contains(&crate::c::Step::Deref));
                held.extend(
                    function.unit.record(&function.type_of(inner)).filter(|_| is_variable).map(|it| it.key),
                );
            }
        }
    }
    for called in survey.functions.values() {
        let Prototype { unit, parameters, .. } = &called.prototype;
        let taken = parameters.iter().enumerate().filter(|(index, _)| words::passes_address(called, *index));
        held.extend(taken.filter_map(|(_, ty)| Some(unit.record(&unit.pointee(ty)?)?.key)));
    }
    held
}

impl Entry<'_> {
    fn contract(&self) -> Contract {
        let (prototype, count) = (self.prototype, self.prototype.parameters.len());
        let subjects: Vec<Subject> = match self.is_callback {
            true => (0..count).map(Subject::Parameter).collect(),
            false => (0..count).map(Subject::Target).chain([Subject::Result]).collect(),
        };
        let mut clauses = Vec::from_iter(subjects.iter().flat_map(|it| self.pointer(it)));
        clauses.extend(subjects.iter().filter_map(|it| self.number(it)));
        let fields = Vec::from_iter((0..count).flat_map(|it| self.fields(it, &clauses)));
        clauses.extend(fields);
        for clause in &mut clauses {
            clause.or_static =
                self.interface.statics.as_ref().is_some_and(|it| it.may_hold(prototype, clause));
        }
        let fails = self.failure(clauses.iter().any(|it| it.subject == Subject::Result));
        // A call that fails may store the size that it would have needed.
        let has_status = self.needs_of(&Subject::Result).any(|it| {
            it.reads.iter().any(|(own, read)| own[*read].parent.is_some() || Some(*read) != it.call)
        });
        clauses.retain(|it| {
            fails.is_some()
                || !has_status
                || it.rule.is_of_pointer()
                || !matches!(it.subject, Subject::Target(_))
        });
        Contract {
            function: prototype.name.to_string(),
            is_callback: self.is_callback,
            parameters: prototype.names.clone(),
            fails: fails.filter(|_| {
                clauses.iter().any(|it| matches!(it.subject, Subject::Result | Subject::Target(_)))
            }),
            clauses,
        }
    }

    fn carrier(subject: &Subject) -> Carrier {
        match *subject {
            Subject::Result => Carrier::Result,
            Subject::Parameter(index) => Carrier::Argument { argument: index + 1 },
            Subject::Target(index) | Subject::Field(index, _) => {
                Carrier::OutParameter { argument: index + 1 }
            }
        }
    }

    fn needs_of<'s>(&'s self, subject: &Subject) -> impl Iterator<Item = &'s Need> + Clone + use<'s> {
        let carrier = Self::carrier(subject);
        self.needs.iter().copied().filter(move |it| it.carrier == carrier)
    }

    /// The uses of the value itself.
    fn uses(&self, subject: &Subject) -> Vec<&Reliance> {
        self.needs_of(subject).flat_map(|it| &it.uses).filter(|it| it.part == Part::Whole).collect()
    }

    fn crashes(&self) -> impl Iterator<Item = &Finding> {
        let is_own = |it: &&Finding| {
            it.entry.as_deref() == Some(&self.prototype.name) && it.evidence == Evidence::Fuzzer
        };
        self.interface
            .findings
            .iter()
            .copied()
            .filter(is_own)
            .filter(|it| it.is_left_open() && !it.is_decoy())
    }

    fn has_crashed(&self, subject: &Subject) -> bool {
        self.crashes().any(|it| it.carrier == Some(Self::carrier(subject)))
    }

    /// The arguments that the host passes for a parameter, where its calls are C.
    fn arguments(&self, index: usize) -> impl Iterator<Item = (&crate::c::Function, crate::c::ExprId)> {
        self.needs_of(&Subject::Result).filter_map(move |it| {
            Some((&*it.function, it.function.uncast(*it.function.arguments(it.call?).get(index)?)))
        })
    }
}
