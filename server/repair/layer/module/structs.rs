//! The structs that a module is lent: those that its entries take, and those that their pointers lead to.

use std::collections::VecDeque;
use std::sync::Arc;

use super::source::ModuleSource;
use crate::c::{Name, Program, Record, Source, Type, Unit};
use crate::policy::Compartment;

/// How many pointers are followed from an argument, and how many kinds of struct there can be. The layer's code has
/// these numbers too.
const MOST_POINTERS: usize = 4;
const MOST_KINDS: usize = 64;

pub struct Struct {
    pub key: Name,
    pub tag: Option<Name>,
    /// Its tag, and the typedefs of other names.
    pub names: Vec<Name>,
    /// A header of the system's defines it, so a library may change it on the module's behalf.
    pub is_librarys: bool,
    /// An entry of the module takes it.
    pub is_argument: bool,
    /// In the order of their offsets.
    pub fields: Vec<Field>,
}

/// A pointer, a number, an array or a union within a struct's own bytes.
pub struct Field {
    /// As in `uri.path`.
    pub path: String,
    /// Each struct or union that holds it, with its member there, and for a union also all members of that.
    pub holders: Vec<(Name, Name)>,
    pub has_pointer: bool,
    pub is_string: bool,
    /// The key of the struct that it points to.
    pub target: Option<Name>,
}

impl Struct {
    /// As C names the type.
    pub fn spelling(&self) -> String {
        self.tag.map_or(self.names[0].to_string(), |it| format!("struct {it}"))
    }
}

/// Those that `home` has the definition of, the nearest first.
pub fn lent(
    program: &Program,
    compartment: &Compartment,
    home: &Arc<Source>,
    module: &ModuleSource,
) -> Vec<Struct> {
    let unit = program.unit_of(home);
    let mut pending = VecDeque::from_iter(module.entry_types().into_iter().map(|it| (it, 1)));
    let mut all: Vec<Struct> = Vec::new();
    while let Some((ty, pointers)) = pending.pop_front().filter(|_| all.len() < MOST_KINDS) {
        let Some(record) = unit.record(&ty).filter(|it| !it.is_union && !unit.is_stream(&ty)) else {
            continue;
        };
        if all.iter().any(|it| it.key == record.key) {
            continue;
        }
        let tag = if let Type::Record { tag, .. } = unit.resolve(&ty) { tag } else { None };
        let mut typedefs = unit.typedefs_of(&record);
        typedefs.sort_by_key(|it| it.as_str());
        typedefs.dedup();
        let names = Vec::from_iter(tag.into_iter().chain(typedefs.into_iter().filter(|&it| Some(it) != tag)));
        let Some(header) = names.first().and_then(|&it| unit.spellings(it).pop()).map(|it| it.0) else {
            continue;
        };
        if compartment.holds_source(&header.name) {
            continue;
        }
        let (mut fields, mut targets) = (Vec::new(), Vec::new());
        flatten(&unit, &record, ("", &[]), &mut fields, &mut targets);
        pending.extend(targets.into_iter().filter(|_| pointers < MOST_POINTERS).map(|it| (it, pointers + 1)));
        all.push(Struct {
            key: record.key,
            tag,
            names,
            is_librarys: !header.is_in_project,
            is_argument: pointers == 1,
            fields,
        });
    }
    all
}

/// Bit-fields have no address, an open array has no size, and an anonymous member may be a union.
fn flatten(
    unit: &Unit,
    record: &Record,
    (prefix, outer): (&str, &[(Name, Name)]),
    fields: &mut Vec<Field>,
    targets: &mut Vec<Type>,
) {
    let named = record
        .fields
        .iter()
        .filter(|it| it.bits.is_none() && unit.layout(&it.ty).is_some_and(|it| it.size > 0));
    for (name, ty) in named.filter_map(|it| Some((it.name?, &it.ty))) {
        let (path, mut holders) = (format!("{prefix}{name}"), [outer, &[(record.key, name)]].concat());
        if let Some(inner) = unit.record(ty).filter(|it| !it.is_union) {
            flatten(unit, &inner, (&format!("{path}."), &holders), fields, targets);
            continue;
        }
        let has_pointer = add_members(unit, ty, &mut holders);
        let target = unit.pointee(ty).filter(|_| unit.is_pointer(ty));
        let key = target.as_ref().and_then(|it| Some(unit.record(it)?.key));
        fields.push(Field {
            path,
            holders,
            has_pointer,
            is_string: unit.is_pointer(ty) && unit.is_string(ty),
            target: key,
        });
        targets.extend(target);
    }
}

/// Adds all members that lie within a value of the type, and returns whether it holds a pointer.
fn add_members(unit: &Unit, ty: &Type, members: &mut Vec<(Name, Name)>) -> bool {
    match (unit.resolve(ty), unit.record(ty)) {
        (Type::Array(element, _), _) => add_members(unit, &element, members),
        (_, Some(record)) => unit.members(&record).iter().fold(false, |has_pointer, it| {
            members.push((record.key, it.name));
            add_members(unit, &it.ty, members) | has_pointer
        }),
        _ => unit.is_pointer(ty),
    }
}
