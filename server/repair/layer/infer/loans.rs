//! What the host hands to a function, and what the library may therefore hand back.

use super::fields::all_fields;
use super::{Entry, Interface, names};
use crate::c::{ExprKind, Type};
use crate::finding::Finding;
use crate::policy::layer::{Clause, Contract, Rule, Subject, Term};

/// The kinds of loan that some check can ask about. The others are not recorded.
pub struct Wanted {
    memory: bool,
    objects: bool,
    contexts: bool,
    streams: bool,
}

impl Wanted {
    pub fn by<'a>(contracts: impl Iterator<Item = &'a Contract>, findings: &[&Finding]) -> Self {
        let rules = Vec::from_iter(contracts.flat_map(|it| &it.clauses).map(|it| &it.rule));
        let has = |is_wanted: fn(&Rule) -> bool| rules.iter().any(|it| is_wanted(it));
        Self {
            memory: has(|it| matches!(it, Rule::String | Rule::Strings | Rule::Array(_))),
            objects: has(|it| matches!(it, Rule::Object | Rule::Given | Rule::Array(_) | Rule::String)),
            contexts: has(|it| matches!(it, Rule::Context { .. } | Rule::Object | Rule::String)),
            streams: has(|it| *it == Rule::LentStream) || findings.iter().any(|it| it.is_forged_stream),
        }
    }
}

impl Interface<'_> {
    /// Whether the host can hand over a context in a struct of which no loan is made.
    pub(super) fn has_hidden_contexts(&self) -> bool {
        let mut parameters = self
            .survey
            .functions
            .values()
            .flat_map(|it| it.prototype.parameters.iter().map(move |ty| (&it.prototype, ty)));
        parameters.any(|(prototype, ty)| {
            let (unit, is_value) = (&prototype.unit, !prototype.unit.is_pointer(ty));
            let record = unit
                .record(&prototype.target(ty).unwrap_or(ty.clone()))
                .filter(|it| is_value || !self.held.contains(&it.key));
            let fields = record
                .filter(|_| !prototype.target(ty).is_some_and(|it| unit.is_stream(&it)))
                .map(|it| all_fields(unit, &it, 0))
                .unwrap_or_default();
            let has_code = fields.iter().any(|it| unit.signature(&it.ty).is_some());
            fields.iter().any(|it| {
                prototype.is_untyped(&it.ty)
                    && (is_value
                        || self.survey.sets_field(it.name())
                        || (has_code && prototype.is_read_only(ty)))
            })
        })
    }
}

impl Entry<'_> {
    pub(super) fn loans(&self, wanted: &Wanted) -> Vec<Clause> {
        let (prototype, unit) = (self.prototype, &self.prototype.unit);
        let mut clauses = Vec::new();
        for (index, ty) in prototype.parameters.iter().enumerate() {
            let Some(rule) = self.loan(index, ty) else { continue };
            let record = prototype
                .target(ty)
                .and_then(|it| unit.record(&it))
                .filter(|it| self.interface.held.contains(&it.key));
            clauses.push(Clause::new(Subject::Parameter(index), rule));
            for field in record.iter().flat_map(|it| all_fields(unit, it, 0)) {
                let rule = match &field.ty {
                    ty if prototype.is_untyped(ty) => Rule::LentContext,
                    ty if unit.is_string(ty) && unit.is_pointer(ty) && prototype.is_read_only(ty) => {
                        Rule::LentString
                    }
                    _ => continue,
                };
                let is_set = rule == Rule::LentContext || self.interface.survey.sets_field(field.name());
                clauses.extend(is_set.then(|| Clause::new(Subject::Field(index, field.path), rule)));
            }
        }
        clauses.retain(|it| match it.rule {
            Rule::LentStream => wanted.streams,
            Rule::LentContext => wanted.contexts,
            Rule::LentObject | Rule::LentTable => wanted.objects,
            _ => wanted.memory,
        });
        clauses
    }

    fn loan(&self, index: usize, ty: &Type) -> Option<Rule> {
        let (prototype, unit) = (self.prototype, &self.prototype.unit);
        let (target, count) = (prototype.target(ty)?, |index| vec![Term::Value(Subject::Parameter(index))]);
        let length = self.length_after(index).map(|it| {
            if self.has_two_lengths(index) { [count(it), count(it + 1)].concat() } else { count(it) }
        });
        let has_stored_length = prototype.names.get(index + 1).is_some_and(|it| names::is_length(it))
            && unit.is_pointer(&prototype.parameters[index + 1]);
        let is_table = || {
            self.arguments(index)
                .any(|(function, it)| matches!(function.unit.resolve(&function.type_of(it)), Type::Array(..)))
        };
        match target {
            _ if unit.is_stream(&target) => Some(Rule::LentStream),
            Type::Pointer(_) if unit.is_string(&target) => {
                let is_single = self
                    .arguments(index)
                    .any(|(function, it)| matches!(function[it].kind, ExprKind::AddressOf(_)));
                let before = index.checked_sub(1).filter(|&it| {
                    unit.is_integer(&prototype.parameters[it]) && names::is_length(&prototype.names[it])
                });
                let counted =
                    before.map(count).or(length).or(names::is_vector(&prototype.names[index]).then(Vec::new));
                counted.filter(|_| !is_single).map(Rule::LentStrings)
            }
            _ if prototype.is_buffer(ty) => match length {
                Some(length) => Some(Rule::LentArray(length)),
                _ if has_stored_length && !prototype.is_untyped(ty) && !prototype.is_read_only(ty) => None,
                _ if prototype.is_untyped(ty) => Some(Rule::LentContext),
                _ => unit.is_string(ty).then_some(Rule::LentString),
            },
            _ if let Some(record) = unit.record(&target) => {
                let has_pointers = record.fields.iter().any(|it| unit.is_pointer(&it.ty));
                let has_texts =
                    record.fields.iter().any(|it| unit.is_string(&it.ty) && prototype.is_read_only(&it.ty));
                let is_table = (has_pointers && is_table()) || (has_texts && self.is_held(&target));
                if is_table {
                    Some(Rule::LentTable)
                } else {
                    self.is_held(&target).then_some(Rule::LentObject)
                }
            }
            _ => length.filter(|_| unit.is_complete(&target)).map(Rule::LentArray),
        }
    }
}
