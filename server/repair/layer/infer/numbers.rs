//! The check for a number that says how much of the host's buffer a call has filled, or is to fill.

use super::{Entry, words};
use crate::analysis::Reliance;
use crate::c::{ExprKind, Type};
use crate::checks::Requirement;
use crate::policy::layer::{Clause, Rule, Subject, Term};
use crate::repair::syntax;

impl Entry<'_> {
    pub(super) fn number(&self, subject: &Subject) -> Option<Clause> {
        let (prototype, unit) = (self.prototype, &self.prototype.unit);
        let called =
            self.interface.survey.functions.get(prototype.name.as_str()).filter(|_| !self.is_callback)?;
        prototype.type_of(subject).filter(|it| unit.is_integer(it) && unit.enumerators(it).is_none())?;
        if let Subject::Target(index) = *subject
            && unit.resolve(&prototype.returns) == Type::Void
            && self.has_crashed(subject)
            && let Some(most) = words::capacity_in_cpp(called, self.interface.program, index)
        {
            return Some(Clause::new(subject.clone(), Rule::AtMost(Term::Number(most))));
        }
        let is_output = |index: usize| {
            prototype.is_buffer(&prototype.parameters[index])
                && !prototype.is_read_only(&prototype.parameters[index])
        };
        let uses = self.uses(subject);
        // A size that is asked for first, to allocate it, is honestly larger than the buffer.
        let allocates =
            uses.iter().flat_map(|it| &it.requirements).any(|it| matches!(it, Requirement::Allocation(_)));
        let counts = |buffer: usize| {
            self.has_crashed(subject) || uses.iter().any(|it| it.is_open && self.is_beside(it, buffer))
        };
        if allocates
            || self.has_large_code(subject)
            || subject.parameter().is_some_and(|it| prototype.is_buffer(&prototype.parameters[it]))
        {
            return None;
        }
        let sized = (0..prototype.parameters.len())
            .filter(|&it| is_output(it))
            .filter_map(|it| Some((it, self.length_after(it)?)));
        let mut sized = Vec::from_iter(sized.filter(|it| counts(it.0)));
        let rule = match *subject {
            Subject::Target(index @ 1..) if is_output(index - 1) => (counts(index - 1)
                && words::passes_set_variable(called, index))
            .then_some(Rule::NoMoreThanBefore)?,
            Subject::Target(index) => sized.iter().find(|it| it.1 + 1 == index).map(|it| at_most(it.1))?,
            _ => sized
                .pop()
                .filter(|it| sized.is_empty() && self.length_after(it.1).is_none())
                .map(|it| at_most(it.1))?,
        };
        Some(Clause::new(subject.clone(), rule))
    }

    /// Whether the use also names the variable that the host has passed as the buffer.
    fn is_beside(&self, reliance: &Reliance, buffer: usize) -> bool {
        let (function, used) = (&reliance.function, syntax::parts(&reliance.function, reliance.used.at));
        self.arguments(buffer).any(|(own, argument)| {
            let root = own.path(argument).map(|it| it.root).filter(|_| std::ptr::eq(own, &**function));
            root.is_some() && used.iter().any(|&it| function.path(it).map(|it| it.root) == root)
        })
    }

    /// Whether the host compares an unsigned value with a code such as `(size_t)-1`.
    fn has_large_code(&self, subject: &Subject) -> bool {
        self.needs_of(subject).flat_map(|it| &it.reads).any(|(function, read)| {
            let compared = function.ancestors(*read).find_map(|it| match function[it].kind {
                ExprKind::Binary("==" | "!=", left, right) => {
                    function.constant(left).or(function.constant(right))
                }
                _ => None,
            });
            function.is_unsigned(*read) && compared.is_some_and(|it| !(0..1 << 16).contains(&it))
        })
    }
}

fn at_most(parameter: usize) -> Rule {
    Rule::AtMost(Term::Value(Subject::Parameter(parameter)))
}
