//! Which pointers of a library that is linked into the program can lead to its own static variables.
//!
//! Nothing tells those from the host's at run time. So a check admits them only if the library's source lets the address
//! of one leave an expression, and that can lead to the kind of thing that is checked.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::c::{ExprId, ExprKind, Function, Name, Program, Source, StmtKind, TokenKind, Type, Unit};
use crate::checks::Call;
use crate::paths::is_c_unit;
use crate::policy::Compartment;
use crate::policy::layer::Clause;
use crate::repair::layer::prototype::Prototype;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Bytes,
    Number,
    Pointer,
    Record(Name),
}

/// What those variables are and hold. `None` for a library whose source is not there.
pub struct Statics(Option<FxHashSet<Kind>>);

fn element(unit: &Unit, ty: &Type) -> Type {
    if let Type::Array(inner, _) = unit.resolve(ty) { element(unit, &inner) } else { ty.clone() }
}

fn kind(unit: &Unit, ty: &Type) -> Option<Kind> {
    match unit.resolve(&element(unit, ty)) {
        Type::Number(number) => Some(if number.bytes == 1 { Kind::Bytes } else { Kind::Number }),
        Type::Pointer(_) => Some(Kind::Pointer),
        own => Some(Kind::Record(unit.record(&own)?.key)),
    }
}

/// Those of an object, and of the arrays and structs within it.
fn kinds_within(unit: &Unit, ty: &Type) -> Vec<Kind> {
    let record = unit.record(&element(unit, ty));
    let parts = record.iter().flat_map(|it| &it.fields).map(|it| &it.ty);
    let parts = parts.filter(|it| matches!(unit.resolve(it), Type::Array(..) | Type::Record { .. }));
    parts.flat_map(|it| kinds_within(unit, it)).chain(kind(unit, ty)).collect()
}

/// Any library in the program may name the program's constants.
fn is_variable(unit: &Unit, ty: &Type) -> bool {
    !(unit.is_const(ty) || unit.is_const(&element(unit, ty)))
}

/// What the address leads to, if `expr` is a static variable and that address leaves its expression.
fn escape(function: &Function, expr: ExprId) -> Option<Vec<Kind>> {
    let unit = &function.unit;
    let whole = match function[expr].kind {
        ExprKind::Local(var) => function[var].is_static.then(|| function[var].ty.clone())?,
        ExprKind::Global(name) => unit.object(name).filter(|it| it.declared_in.is_in_project)?.ty,
        _ => return None,
    };
    let is_array = |it: ExprId| matches!(unit.resolve(&function.type_of(it)), Type::Array(..));
    let is_part = |outer: ExprId| match function[outer].kind {
        ExprKind::Member { is_arrow, .. } => !is_arrow,
        ExprKind::Index { base, .. } => function[base].span.contains(function[expr].span) && is_array(base),
        _ => false,
    };
    let object = function.ancestors(expr).take_while(|&it| it == expr || is_part(it)).last()?;
    let taken = function[object].parent.filter(|&it| matches!(function[it].kind, ExprKind::AddressOf(_)));
    let start = taken.or(is_array(object).then_some(object))?;
    let passes_on = |it: ExprId| match function[it].kind {
        ExprKind::Cast(..) | ExprKind::Conditional { .. } | ExprKind::Binary("+" | "-", ..) => true,
        _ => Call::built_in(function, it).is_some_and(|it| it.contract.returned_parameter().is_some()),
    };
    let address = function.ancestors(start).take_while(|&it| it == start || passes_on(it)).last()?;
    // Such as the zone of a `struct tm`.
    let is_for_system = |target: ExprId| match function[target].kind {
        ExprKind::Member { base, is_arrow: false, .. } => unit
            .record(&function.type_of(base))
            .is_some_and(|it| unit.spellings(it.key).iter().any(|it| !it.0.is_in_project)),
        _ => false,
    };
    let leaves = match function[address].parent.map(|it| (it, &function[it].kind)) {
        None => !matches!(function[function[address].stmt?].kind, StmtKind::Expr(_)),
        Some((_, &ExprKind::Assign { target, .. })) => !is_for_system(target),
        Some((call, ExprKind::Call { .. })) => Call::built_in(function, call).is_none(),
        Some((_, kind)) => matches!(kind, ExprKind::List(_)),
    };
    let types = [function.type_of(object)].into_iter().chain(unit.pointee(&function.type_of(address)));
    (leaves && is_variable(unit, &whole)).then(|| types.flat_map(|it| kinds_within(unit, &it)).collect())
}

/// The variables that the initializers at file scope name.
fn in_initializers(unit: &Unit, source: &Source) -> Vec<Kind> {
    let values =
        source.file_scope().flat_map(|it| source.lexemes(it)).scan(false, |is_value, (lexeme, text)| {
            *is_value = (*is_value || text == b"=") && text != b";";
            Some((*is_value && lexeme.kind == TokenKind::Word).then(|| Name::of(text)))
        });
    let objects = values.flatten().filter_map(|it| unit.object(it)).filter(|it| is_variable(unit, &it.ty));
    objects.flat_map(|it| kinds_within(unit, &it.ty)).collect()
}

impl Statics {
    pub fn new(program: &Program, compartment: &Compartment) -> Self {
        let own = program.summed_up().filter(|it| is_c_unit(&it.name) && compartment.holds_source(&it.name));
        let in_file = |source: &Arc<Source>| {
            let mut all = in_initializers(&program.unit_of(source), source);
            for function in source.defined().filter_map(|it| program.function(source, it, None)) {
                all.extend(function.ast.exprs().filter_map(|it| escape(&function, it.0)).flatten());
            }
            all
        };
        Self((!compartment.patterns().1.is_empty()).then(|| own.flat_map(in_file).collect()))
    }

    pub fn may_hold(&self, prototype: &Prototype, clause: &Clause) -> bool {
        let unit = &prototype.unit;
        let target = prototype.type_of(&clause.subject).and_then(|it| unit.pointee(&it));
        let inner = target.as_ref().and_then(|it| unit.pointee(it));
        let kinds = Vec::from_iter(target.iter().chain(&inner).filter_map(|it| kind(unit, it)));
        // A pool of bytes can hold any struct.
        let fits = |all: &FxHashSet<Kind>| {
            all.contains(&Kind::Bytes)
                || kinds.iter().any(|it| all.contains(it))
                || (kinds.is_empty() && !all.is_empty())
        };
        clause.is_of_memory() && !clause.is_freed && self.0.as_ref().is_none_or(fits)
    }
}
