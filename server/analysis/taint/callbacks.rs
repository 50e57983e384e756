//! Finds the victim's functions that the attacker can call: those that a crossing is given, and those in any
//! struct that can be reached from what crosses.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::pointers::{Direction, Holder, Named, Pointers, defining, definition, innermost};
use super::scope::Scope;
use super::variables::Variable;
use crate::analysis::interface::can_do_harm;
use crate::c::{ExprId, ExprKind, Function, Key, Name, Record, Root, TokenKind, Type, Unit};

/// The victim's functions that the attacker can call. `crossings` are the calls of the interface, and
/// `variables` the mentions of the attacker's global variables.
pub fn callbacks(
    scope: &Scope,
    crossings: &[(&Arc<Function>, ExprId)],
    variables: &[Variable],
) -> Vec<Arc<Function>> {
    let mut named: Vec<Named> = Vec::new();
    for &(function, call) in crossings {
        let given = function.arguments(call).iter().flat_map(|&it| in_argument(function, it));
        let given = given.filter(|&it| !scope.is_out_of_focus(it, function));
        named.extend(given.map(|it| (it, defining(&function.unit, it).unwrap_or(function.source.clone()))));
    }
    // The search reads all of the project, so an edit's first findings do not wait for it.
    if scope.extent.focus.is_none() {
        named.extend(in_shared_structs(scope, crossings, variables));
    }
    let (mut seen, mut parsed) = (FxHashSet::default(), FxHashSet::default());
    let named = named.iter().filter(|(name, near)| seen.insert((*name, near.name)));
    named
        .filter_map(|it| definition(scope, it))
        .filter(|it| parsed.insert((it.source.name, it.name)))
        .collect()
}

/// The functions that any of the victim's code puts in a field that the attacker can reach, or passes on to it.
fn in_shared_structs(
    scope: &Scope,
    crossings: &[(&Arc<Function>, ExprId)],
    variables: &[Variable],
) -> Vec<Named> {
    let (mut pointers, mut shared) = (Pointers::new(scope, Direction::Backwards), SharedTypes::default());
    pointers.skips_private = true;
    let mut starts = Vec::new();
    for &Variable { function, mention, .. } in variables {
        shared.add(&function.unit, &function.type_of(mention));
        starts.extend(pointers.holders(function, mention));
    }
    for &(function, call) in crossings {
        let (unit, signature) = (&function.unit, function.signature(call));
        let declared = signature.iter().flat_map(|it| it.parameters.iter().chain([&it.returns]));
        let passed =
            function.arguments(call).iter().filter(|&&it| unit.signature(&function.type_of(it)).is_some());
        let mut has_code = declared.filter(|ty| shared.add(unit, ty)).count() > 0;
        for &argument in passed {
            starts.extend(
                pointers
                    .holders(function, argument)
                    .into_iter()
                    .filter(|it| !matches!(it, Holder::Function(_))),
            );
            has_code = true;
        }
        if has_code {
            pointers.read_function(function);
        }
    }
    starts.extend(shared.fields.iter().copied().map(Holder::Field));
    pointers.read_spelling(&Vec::from_iter(shared.names.iter().map(|&it| Key::initialized(it))));
    pointers.functions(&starts)
}

/// The structs that the interface's own types lead to. What lies behind a `void *` is the victim's context.
#[derive(Default)]
struct SharedTypes {
    seen: FxHashSet<Name>,
    /// The fields that hold functions, each with the key of its struct.
    fields: Vec<(Name, Name)>,
    /// The tags and typedefs of the structs that have such a field, or hold a struct that may.
    names: Vec<Name>,
}

impl SharedTypes {
    /// Returns whether `ty` is or leads to a struct.
    fn add(&mut self, unit: &Unit, ty: &Type) -> bool {
        let record_of =
            |ty: &Type| unit.record(&innermost(unit, ty)).filter(|_| !unit.is_stream(&innermost(unit, ty)));
        let mut pending = Vec::from_iter(record_of(ty));
        let is_record = !pending.is_empty();
        while let Some(record) = pending.pop() {
            if !self.seen.insert(record.key) {
                continue;
            }
            let known = self.fields.len();
            for (name, ty) in fields(&record) {
                if let Type::Function(_) = unit.resolve(&innermost(unit, ty)) {
                    self.fields.push((record.key, name));
                }
                pending.extend(record_of(ty));
            }
            if self.fields.len() > known || fields(&record).iter().any(|(_, ty)| embeds_code(unit, ty, 0)) {
                self.names.push(record.key);
                self.names.extend(unit.typedefs_of(&record));
            }
        }
        is_record
    }
}

/// The named fields, with those of anonymous members.
fn fields(record: &Record) -> Vec<(Name, &Type)> {
    let each = record.fields.iter().flat_map(|field| match (field.name, &field.ty) {
        (Some(name), ty) => vec![(name, ty)],
        (None, Type::Record { body: Some(inner), .. }) => fields(inner),
        (None, _) => Vec::new(),
    });
    each.collect()
}

/// Whether an object of this type has a pointer to a function within its own bytes.
fn embeds_code(unit: &Unit, ty: &Type, depth: usize) -> bool {
    const MOST_DEPTH: usize = 4;
    match unit.resolve(ty) {
        _ if depth > MOST_DEPTH => false,
        Type::Array(element, _) => embeds_code(unit, &element, depth + 1),
        Type::Record { .. } => {
            unit.record(ty).is_some_and(|it| it.fields.iter().any(|it| embeds_code(unit, &it.ty, depth + 1)))
        }
        _ => unit.signature(ty).is_some(),
    }
}

/// The functions that `function` itself puts in an argument, or in the table that it is. The parameter may be a `void *`.
fn in_argument(function: &Function, argument: ExprId) -> Vec<Name> {
    let unit = &function.unit;
    let ty = function.type_of(function.uncast(argument));
    let table = unit.pointee(&ty).filter(|it| can_do_harm(unit, it)).unwrap_or(ty.clone());
    let holds_code = unit
        .record(&table)
        .is_some_and(|it| it.fields.iter().any(|field| unit.signature(&field.ty).is_some()));
    if !holds_code && unit.signature(&ty).is_none() {
        return Vec::new();
    }
    let mut names = Vec::new();
    let mut values = vec![argument];
    for path in function.operands(argument).iter().filter_map(|it| function.path(it.expr)) {
        values.extend(function.ast.exprs().filter_map(|(id, expr)| match expr.kind {
            ExprKind::Assign { value, .. } if function.path(id).is_some_and(|it| it.root == path.root) => {
                Some(value)
            }
            _ => None,
        }));
        match path.root {
            Root::Local(var) => values.extend(function[var].init),
            Root::Global(name) if holds_code => names.extend(initializer_words(function, name)),
            _ => {}
        }
    }
    while let Some(value) = values.pop() {
        match function[value].kind {
            ExprKind::Global(name) => names.push(name),
            ExprKind::Call { .. } => {}
            ref kind => values.extend(kind.children()),
        }
    }
    let is_function =
        |name: &Name| unit.object(*name).is_some_and(|it| matches!(unit.resolve(&it.ty), Type::Function(_)));
    names.retain(is_function);
    names
}

/// The words in the declaration of a variable at file scope.
fn initializer_words(function: &Function, variable: Name) -> Vec<Name> {
    let Some(object) = function.unit.object(variable) else { return Vec::new() };
    let source = &object.declared_in;
    let lexemes = source.lexemes(object.span());
    lexemes
        .filter(|(it, _)| it.kind == TokenKind::Word)
        .map(|(it, _)| Name::from(&source.slice(it.span)))
        .collect()
}
