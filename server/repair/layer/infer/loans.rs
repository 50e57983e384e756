//! What the host hands to a function, and what the library may therefore hand back.

use super::fields::all_fields;
use super::{Entry, Interface};
use crate::c::names;
use crate::c::{ExprId, ExprKind, Function, Type};
use crate::checks::Call;
use crate::finding::Finding;
use crate::policy::layer::{Clause, Contract, Rule, Subject, Term};
use crate::repair::syntax;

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
            let is_fixed = matches!(rule, Rule::LentString | Rule::LentArray(_)) && self.is_left_alone(index);
            clauses.push(Clause { is_fixed, ..Clause::new(Subject::Parameter(index), rule) });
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

    /// Whether some call passes a local array, and none passes memory on the stack that the host may change afterwards.
    /// A compiler can give such an array's place to another variable of the same frame.
    fn is_left_alone(&self, index: usize) -> bool {
        let is_fixed = |(function, argument): (&Function, ExprId)| match function[argument].kind {
            ExprKind::String(_) => Some(false),
            ExprKind::Local(var) if function.array_length(argument).is_some() => {
                let is_own = |it: ExprId| matches!(function[it].kind, ExprKind::Local(own) if own == var);
                let mut others =
                    function.ast.exprs().filter(|it| it.0 != argument && is_own(it.0)).map(|it| it.0);
                let is_in_loop = function.statements_around(argument).any(|it| {
                    syntax::loop_body(function, it).is_some()
                        && !function[it].span.contains(function[var].span)
                });
                // Anything but a function of the C library's can keep its address.
                let is_filled_before = |it: ExprId| {
                    it < argument
                        && function[it].parent.is_some_and(|outer| {
                            matches!(function[outer].kind, ExprKind::Index { .. })
                                || (Call::built_in(function, outer).is_some()
                                    && function[outer].parent.is_none())
                        })
                };
                (!is_in_loop && others.all(is_filled_before)).then_some(true)
            }
            _ => None,
        };
        let all: Option<Vec<bool>> = self.arguments(index).map(is_fixed).collect();
        all.is_some_and(|it| it.contains(&true))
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
