//! One finding for each hook through which a module gets a struct. Its uses are the fields that the host relies on.
//!
//! A module can keep the pointer, and a server goes on with such a struct in callbacks of its own. So any function
//! that names a field is taken to run after the hook. There can be thousands of uses. The first hook of each entry
//! lists them all, and the others the nearest one for each field.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ambient;
use super::contents::record_name;
use super::crossing::Arrival;
use super::fact::{Part, Taint};
use super::follow::follow_from;
use super::hooks::Hook;
use super::limits::DOWNWARDS;
use super::report::unproven;
use super::scope::Scope;
use crate::analysis::merge::{self, Keyed};
use crate::analysis::modules;
use crate::analysis::steps::{place_of, planting};
use crate::c::{ExprId, Name, Point, Record, Type, UseKind, shared_prefix};
use crate::checks::proof::{Route, Source, Target, Verdict, prove_isolated};
use crate::finding::{Carrier, Category, Class, Confidence, Finding, Place, Role, Step};
use crate::policy::layer::Rule;

/// The uses of one struct's fields that no check covers.
type Uses = Vec<(Part, Place)>;

pub fn findings(scope: &Scope, hooks: &[Hook]) -> Vec<Keyed> {
    let (mut known, mut listed) = (FxHashMap::<Name, Uses>::default(), FxHashSet::default());
    let (mut all, mut hooks) = (Vec::new(), Vec::from_iter(hooks));
    hooks.sort_by_key(|it| it.entry == it.name);
    for hook in hooks {
        let (function, mut first, mut uses) = (&hook.calls[0].0, None, Vec::new());
        let (mut fields, compartment) = (0, scope.interface.attack.compartment);
        let layer = compartment.layer.as_ref().filter(|layer| {
            let project = (scope.interface.program, compartment);
            layer.is_modules
                && hook.calls.iter().all(|(own, call)| modules::is_layered(project, layer, own, *call))
        });
        for (argument, ty, record) in structs(hook) {
            let own = known.entry(record.key).or_insert_with(|| relied_on(scope, hook, &ty, &record));
            let mut own = Vec::from_iter(own.iter());
            own.sort_by_key(|(_, it)| {
                Reverse((it.function == *function.name, shared_prefix(&it.file, &function.source.name)))
            });
            // A struct that the module itself gives can be anywhere.
            let given = argument == hook.calls[0].1
                || function
                    .unit
                    .pointee(&function.type_of(argument))
                    .is_some_and(|it| function.unit.is_pointer(&it));
            // The finding stays without its uses, since what a checked pointer leads to can still be changed.
            let is_relied_on = !own.is_empty() || given;
            let is_checked = |part: Part| {
                let Part::Field { record, field } = part else { return false };
                !given
                    && layer.is_some_and(|it| {
                        it.field_check(&record, &field).is_some_and(|it| it.rule == Rule::Unchanged)
                    })
            };
            own.retain(|it| !is_checked(it.0));
            let is_modules = compartment.exports(&hook.entry);
            let is_whole = listed.insert((None, record.key, layer.is_some()))
                | (is_modules && listed.insert((Some(hook.entry), record.key, layer.is_some())));
            let mut parts = FxHashSet::default();
            uses.extend(own.iter().filter(|it| parts.insert(it.0) || is_whole).map(|it| it.1.clone()));
            fields += parts.len();
            first = first.or(is_relied_on.then_some((argument, ty)));
        }
        let Some((argument, ty)) = first else { continue };
        let (site, record) = (place_of(function, argument, Role::Presence), record_name(&ty));
        let carrier = Carrier::Field { record: record.to_string(), field: None };
        let step =
            |function: &str, role, action, place| Step { function: function.into(), role, action, place };
        let shares = format!("shares `{}` with the hook `{}`", function.text(argument), hook.name);
        let mut finding = Finding {
            class: Some(Class::Structured),
            victim: Some(scope.interface.attack.victim(scope.policy, Some(&site.file)).into()),
            path: vec![
                step(&hook.entry, Role::Commit, planting(&carrier, &hook.entry), None),
                step(&function.name, Role::Presence, shares, Some(site.clone())),
            ],
            boundary: Some(site.clone()),
            site: Some(site),
            uses,
            carrier: Some(carrier),
            category: Some(Category::Object),
            impact: scope.interface.attack.compartment.protect.clone(),
            confidence: Confidence::Medium,
            cwe: Some(501),
            ..unproven(scope, &hook.entry)
        };
        finding.notes.push(format!(
            "A module gets `{record}` at the hook `{}`, and the host relies on {fields} of the fields that it shares there. Share a copy that holds only what a module needs.",
            hook.name
        ));
        finding.notes.extend(layer.map(|_| {
            "Those that the boundary layer holds unchanged are not counted. Strings, tables and other memory that they lead to are not checked.".into()
        }));
        all.push(merge::by_hook(finding, &hook.name));
    }
    all
}

/// The structs that the module may write, each with the argument of the hook's first call that leads to it, or that call.
fn structs(hook: &Hook) -> Vec<(ExprId, Type, Arc<Record>)> {
    let (function, call) = &hook.calls[0];
    let (unit, signature) = (&function.unit, function.signature(*call));
    let is_read_only = |index: usize| {
        matches!(
            signature.as_ref().and_then(|it| unit.pointee(it.parameters.get(index)?)),
            Some(Type::Const(_))
        )
    };
    let arguments = function.arguments(*call).iter().enumerate().filter(|it| !is_read_only(it.0));
    let shared = |&value: &ExprId| {
        let target = unit.pointee(&function.type_of(function.uncast(value)))?;
        let ty = unit.pointee(&target).unwrap_or(target);
        Some((value, ty.clone(), unit.record(&ty).filter(|_| !unit.is_stream(&ty))?))
    };
    arguments.map(|it| it.1).chain([call]).filter_map(shared).collect()
}

fn relied_on(scope: &Scope, hook: &Hook, ty: &Type, record: &Record) -> Uses {
    let name = Name::from(record_name(ty).rsplit(' ').next().unwrap_or_default());
    let readers = ambient::readers(scope, &ambient::files_knowing(scope, name), record, name);
    let taint = Taint { is_shallow: true, ..Taint::default() };
    let facts = readers.par_iter().flat_map_iter(|function| {
        let body = scope.body(function);
        ambient::facts(scope, &body, record, taint).into_iter().map(move |it| (body.clone(), it))
    });
    let function = hook.calls[0].0.clone();
    let route = Route::new(&function, Source::Unknown);
    let (carrier, ty) = (Carrier::Memory, ty.clone());
    let arrival = Arrival {
        function,
        entry: hook.entry,
        carrier,
        call: None,
        ty,
        start: Point::ENTRY,
        facts: Vec::new(),
    };
    let mut reach =
        follow_from(scope, &arrival, route, facts.collect::<Vec<_>>().into_iter(), &DOWNWARDS, true);

    // Only a function that calls a check is worth a proof.
    let (mut by_stage, mut sinks) = (BTreeMap::<usize, Vec<usize>>::new(), Vec::new());
    for index in 0..reach.sinks.len() {
        let sink = &reach.sinks[index];
        let (node, used) = (&reach.nodes[sink.node], sink.used);
        let (function, part) = (node.body.function.clone(), node.fact.taint.part);
        if sink.addition.is_none() && !node.fact.taint.is_text {
            let (requirements, is_number) =
                (sink.requirements.all.clone(), Target::takes_number(&function, used));
            let (stage, roots) = (reach.route.stage(&function), reach.roots(part));
            by_stage.entry(stage).or_default().push(sinks.len());
            reach.route.targets.push(Target {
                stage,
                used,
                roots,
                requirements,
                is_number,
                is_filled: false,
            });
            sinks.push(part);
        }
    }
    let open = |(stage, mut targets): (usize, Vec<usize>)| {
        let function = &reach.route.stages[stage].function;
        if function.calls().any(|it| scope.interface.contracts.is_check(function, it)) {
            let verdicts = prove_isolated(scope.interface, &reach.route, &targets).verdicts;
            targets.retain(|&it| verdicts[it] != Verdict::Met);
        }
        targets.sort_by_key(|&it| reach.route.targets[it].used.operand);
        let mut units = FxHashSet::default();
        let places = targets.into_iter().map(|it| (sinks[it], reach.route.targets[it].used));
        let places = places.filter(|it| units.insert(function.text(it.1.operand))).map(|(part, used)| {
            let role = if let UseKind::Argument(_) = used.kind { Role::Forward } else { Role::Consume };
            (part, place_of(function, used.operand, role))
        });
        Vec::from_iter(places)
    };
    by_stage.into_iter().flat_map(open).collect()
}
