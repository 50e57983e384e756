//! The checks for the fields of a struct that the host keeps, and lends. Each is compared with what it was before.
//!
//! What lies in the library's own memory can change after any check, so its fields are left to guards at their uses.

use super::Entry;
use super::pointers::Usage;
use crate::analysis::{Part, Reliance};
use crate::c::names;
use crate::c::{Record, Type, Unit};
use crate::checks::Shape;
use crate::finding::Carrier;
use crate::policy::layer::{Clause, Rule, Subject};

const MOST_DEPTH: usize = 3;

/// A field within a struct's own bytes.
pub struct Field {
    pub path: String,
    pub ty: Type,
}

impl Field {
    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }
}

/// Bit-fields have no address, and nothing tells which member of a union is in use.
pub fn all_fields(unit: &Unit, record: &Record, depth: usize) -> Vec<Field> {
    let named = record
        .fields
        .iter()
        .filter(|it| it.bits.is_none() && !record.is_union)
        .filter_map(|it| Some((it.name?, &it.ty)));
    let each = named.flat_map(|(name, ty)| match unit.record(ty).filter(|_| depth < MOST_DEPTH) {
        Some(inner) => all_fields(unit, &inner, depth + 1)
            .into_iter()
            .map(|it| Field { path: format!("{name}.{}", it.path), ..it })
            .collect(),
        None => vec![Field { path: name.to_string(), ty: ty.clone() }],
    });
    each.collect()
}

impl Entry<'_> {
    /// `own` are the clauses that the contract has so far.
    pub(super) fn fields(&self, index: usize, own: &[Clause]) -> Vec<Clause> {
        let (prototype, unit) = (self.prototype, &self.prototype.unit);
        let (ty, parameter) = (&prototype.parameters[index], Subject::Parameter(index));
        let is_lent = match self.is_callback {
            true => own.iter().any(|it| it.subject == parameter && it.rule == Rule::Given),
            false => prototype.target(ty).is_some_and(|it| self.is_held(&it)) && !prototype.is_read_only(ty),
        };
        let Some(record) = prototype.target(ty).and_then(|it| unit.record(&it)).filter(|_| is_lent) else {
            return Vec::new();
        };
        let (all, subject) =
            (all_fields(unit, &record, 0), |field: &Field| Subject::Field(index, field.path.clone()));
        let holder = if self.is_callback { parameter } else { Subject::Target(index) };
        let is_unique = |field: &Field| all.iter().filter(|it| it.name() == field.name()).count() == 1;
        let uses = |field: &Field| -> Vec<&Reliance> {
            let is_own = |it: &&Reliance| matches!(it.part, Part::Field { field: own, .. } if own == field.name() && is_unique(field));
            self.needs_of(&holder).flat_map(|it| &it.uses).filter(is_own).collect()
        };
        let has_crashed = |field: &Field| {
            self.crashes().any(|it| matches!(&it.carrier, Some(Carrier::Field { field: Some(own), .. }) if *own == field.path))
        };
        let is_relied_on = |field: &Field| has_crashed(field) || uses(field).iter().any(|it| !it.is_assumed);
        let mut clauses = Vec::new();
        for (position, field) in all.iter().enumerate().filter(|it| unit.is_pointer(&it.1.ty)) {
            let (usage, survey) = (Usage::of(&uses(field), has_crashed(field)), self.interface.survey);
            let left = all.get(position + 1).filter(|it| {
                unit.is_integer(&it.ty) && names::is_remainder(it.name()) && survey.sets_field(it.name())
            });
            let clause = |rule| Clause::new(subject(field), rule);
            clauses.extend(match (left, prototype.target(&field.ty)) {
                _ if self.is_callback => {
                    (is_relied_on(field) && left.is_none() && survey.sets_field(field.name()))
                        .then(|| clause(Rule::Unchanged))
                }
                (Some(left), _)
                    if is_relied_on(field)
                        && unit.is_complete(&unit.pointee(&field.ty).unwrap_or_default()) =>
                {
                    Some(clause(Rule::Cursor(subject(left))))
                }
                (Some(left), _) => {
                    is_relied_on(left).then(|| Clause::new(subject(left), Rule::NoMoreThanBefore))
                }
                _ if !is_relied_on(field) => None,
                // A copy in its place would be the library's next argument.
                _ if unit.is_string(&field.ty) && usage.is_string() => {
                    Some(Clause { is_shared: true, or_null: true, ..clause(Rule::String) })
                }
                (_, Some(target)) if unit.record(&target).is_some() && !unit.is_stream(&target) => {
                    Some(Clause {
                        or_null: true,
                        is_writable: usage.has(&[Shape::Writable]),
                        ..clause(Rule::Object)
                    })
                }
                _ => None,
            });
        }
        clauses
    }
}
