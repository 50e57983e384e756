//! The structs whose fields the attacker can write wherever they are: the rings in shared memory that a policy
//! names, and what a host has handed to its modules. Each function that names such a field starts a flow of its own.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::body::{Body, Mention};
use super::contents::{implied, loses_type};
use super::crossing::Arrival;
use super::fact::{Fact, Origin, Taint, has_deref};
use super::scope::Scope;
use crate::c::{Definition, ExprKind, Function, Name, Path, Point, Record, Root, Source, Step, Type, Word};
use crate::finding::Carrier;
use crate::paths::base_name;

/// One arrival for each function that reads structs of the policy's `memory`. The first of them is its entry.
pub fn arrivals(scope: &Scope) -> Vec<Arrival> {
    let mut all = BTreeMap::<_, Arrival>::new();
    for written in &scope.interface.attack.compartment.entries.memory {
        for arrival in of_struct(scope, Name::from(written.rsplit(' ').next().unwrap_or_default())) {
            match all.entry((arrival.function.source.name, arrival.function.span, arrival.function.name)) {
                Entry::Occupied(mut known) => known.get_mut().facts.extend(arrival.facts),
                Entry::Vacant(free) => _ = free.insert(arrival),
            }
        }
    }
    all.into_values().collect()
}

fn of_struct(scope: &Scope, entry: Name) -> Vec<Arrival> {
    let files = files_knowing(scope, entry);
    let record = files.iter().find_map(|source| {
        let unit = scope.interface.program.unit_of(source);
        unit.record(&unit.type_called(entry)?)
    });
    let Some(record) = record else { return Vec::new() };
    let arrival = |function: Arc<Function>| {
        let body = scope.body(&function);
        let facts = facts(scope, &body, &record, Taint { is_shared: true, ..Taint::default() });
        let mentions = body.all_mentions().filter(|own| {
            facts
                .iter()
                .any(|it| it.path.after(&own.object).is_some_and(|it| matches!(it.0, [] | [Step::Deref])))
        });
        let is_exact = |own: &Mention| facts.iter().any(|it| it.path == own.object);
        let call = Some(mentions.min_by_key(|it| (!is_exact(it), it.expr))?.expr);
        Some(Arrival {
            function,
            entry,
            carrier: Carrier::Memory,
            call,
            ty: Type::Unknown,
            start: Point::ENTRY,
            facts,
        })
    };
    readers(scope, &files, &record, entry).into_par_iter().filter_map(arrival).collect()
}

/// The victim's files that spell the type's `name`, or include a header that does, directly or not.
pub fn files_knowing(scope: &Scope, name: Name) -> Vec<Arc<Source>> {
    let all = Vec::from_iter(scope.interface.program.summed_up().chain(&*scope.outside_headers));
    let spells = |it: &&&Arc<Source>| it.words().plain().any(|word| name == word);
    let mut known = FxHashSet::from_iter(all.iter().filter(spells).map(|it| it.name));
    let mut headers = known.clone();
    while !headers.is_empty() {
        let names = FxHashSet::from_iter(headers.iter().map(|it| base_name(it.as_str())));
        let includers = all.iter().filter(|it| it.included().any(|it| names.contains(base_name(it))));
        headers = includers.map(|it| it.name).filter(|&it| known.insert(it)).collect();
    }
    scope.files().iter().filter(|it| known.contains(&it.name)).cloned().collect()
}

/// The functions of `files` that may name a field of the struct, or its type `name`.
pub fn readers(scope: &Scope, files: &[Arc<Source>], record: &Record, name: Name) -> Vec<Arc<Function>> {
    let files =
        FxHashSet::from_iter(files.iter().map(|it| it.name).filter(|it| !scope.policy.analysis.excludes(it)));
    let words = record.fields.iter().filter_map(|it| it.name).map(Word::Field).chain([Word::Plain(name)]);
    let mut starts = Vec::from_iter(words.flat_map(|it| scope.readers(it).to_vec()));
    starts.retain(|it| files.contains(&it.0.name));
    starts.sort_by_key(|it| (it.0.name, it.1));
    starts.dedup_by_key(|it| (it.0.name, it.1));
    let parse = |(source, start): &(Arc<Source>, u32)| {
        let function = scope.interface.program.function_at(source, *start);
        let is_compiled =
            |it: Definition| scope.interface.program.unit_of(source).compiles(Name::from(&it.name));
        if function.is_none() && source.function_around(*start).is_some_and(is_compiled) {
            scope.interface.note_unparsed_at(source, *start);
        }
        function
    };
    starts.par_iter().filter(|_| !scope.extent.is_cancelled()).filter_map(parse).collect()
}

/// A fact for each field that the function names of such a struct behind a pointer or in a global variable, for each copy
/// of a whole one, and for each that it hands on under another type.
pub fn facts(scope: &Scope, body: &Body, record: &Record, taint: Taint) -> Vec<Fact> {
    let (function, unit) = (&*body.function, &body.function.unit);
    let is_own = |ty: Type| unit.record(&ty).is_some_and(|it| it.key == record.key);
    let whole = |mention: &Mention| {
        let (&Step::Field { record: key, .. }, steps) = mention.object.steps.split_last()? else {
            return None;
        };
        (key == Some(record.key) && matches!(function[mention.expr].kind, ExprKind::Member { .. }))
            .then(|| Path::new(mention.object.root).then(steps))
    };
    let mut mentions = Vec::from_iter(
        body.all_mentions()
            .filter(|it| has_deref(&it.object.steps) || matches!(it.object.root, Root::Global(_))),
    );
    mentions.sort_by_key(|it| it.expr);
    let (mut seen, mut all) = (FxHashSet::default(), Vec::new());
    for path in mentions.iter().filter_map(|it| whole(it)).filter(|it| seen.insert(it.clone())) {
        all.extend(implied(scope.interface, body, &Fact { path, taint, origin: Origin::Persistent }));
    }
    let copies = mentions
        .iter()
        .filter(|it| !body.destinations(it.expr).is_empty() && is_own(function.type_of(it.expr)));
    all.extend(copies.map(|it| Fact { path: it.object.clone(), taint, origin: Origin::Ambient }));
    let points_to_own = |it: &&Mention| unit.pointee(&function.type_of(it.expr)).is_some_and(is_own);
    let untyped = body
        .all_mentions()
        .filter(|it| taint.is_shared && points_to_own(it) && loses_type(function, it.expr));
    let mut untyped = Vec::from_iter(untyped);
    untyped.sort_by_key(|it| it.expr);
    let target = |it: &Mention| it.object.clone().then(if it.is_address { &[] } else { &[Step::Deref] });
    all.extend(untyped.into_iter().map(|it| Fact { path: target(it), taint, origin: Origin::Ambient }));
    all.into_iter().map(|it| Fact { origin: Origin::Ambient, ..it }).collect()
}
