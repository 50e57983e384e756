//! The guards of an earlier `fix` that test what a layer now checks.

use std::collections::BTreeSet;

use super::Generator;
use crate::analysis::layered::subject_of;
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::checks::{self, Amount, Requirement};
use crate::finding::{Carrier, Edit, FileChange};
use crate::repair::style::{line_end, line_start, starts_line};
use crate::repair::syntax;
use crate::text::Span;

/// The lines of one guard.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Leftover {
    file: String,
    lines: Span,
}

impl Generator<'_> {
    /// Static analysis has to show of each that it is not needed.
    pub fn leftovers(&self) -> Vec<Leftover> {
        let is_checked = |entry: &str, carrier: &Carrier| {
            let contract = self.header.contracts.iter().find(|it| it.function == entry);
            contract.zip(subject_of(carrier)).is_some_and(|(it, subject)| it.is_checked(&subject))
        };
        let needs = self.survey.needs.iter().filter(|it| is_checked(&it.entry, &it.carrier));
        let all = needs.flat_map(|it| &it.reads).filter_map(|(function, read)| {
            Some(Leftover { file: function.source.name.to_string(), lines: guard_of(function, *read)? })
        });
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    pub fn without(&self, guards: &[&Leftover]) -> Vec<FileChange> {
        let change = |own: &[&Leftover]| FileChange {
            file: own[0].file.clone(),
            before: self.program.text(&own[0].file),
            edits: own.iter().map(|it| Edit { span: it.lines, text: Vec::new() }).collect(),
        };
        guards.chunk_by(|a, b| a.file == b.file).map(change).collect()
    }
}

/// The lines of the `if` that does nothing but ask whether `value` is mapped, with no limit of the user's choosing.
fn guard_of(function: &Function, value: ExprId) -> Option<Span> {
    let (source, stmt) = (&function.source, function[value].stmt?);
    let StmtKind::If { condition, then, otherwise: None } = function[stmt].kind else { return None };
    let refusal = match function[condition].kind {
        ExprKind::Binary("&&", first, last) => {
            let (tested, when) = syntax::null_test(function, first);
            (when && function.text(tested) == function.text(value)).then_some(last)?
        }
        _ => condition,
    };
    let ExprKind::Unary("!", call) = function[refusal].kind else { return None };
    let (oracle, arguments) = (checks::built_in(&function.callee(call)?)?, function.arguments(call));
    let is_bounded = oracle.proves.iter().any(|it| {
        matches!(it, &Requirement::Memory { shape: checks::Shape::String, size: Some(Amount::Value(limit)), .. }
            if arguments.get(limit).is_some_and(|&it| !source.slice(function[it].span).starts_with("CIVGUARD_")))
    });
    let span = function[stmt].span;
    let fits = oracle.is_only_mapped
        && !is_bounded
        && function.uncast(*arguments.first()?) == value
        && arguments.iter().all(|&it| syntax::is_pure(function, it))
        && function[condition].is_spelled
        && syntax::leaves(function, then)
        && function[stmt].parent.is_some_and(|it| syntax::is_braced(function, it))
        && starts_line(source, span.start)
        && source.text()[span.end as usize..line_end(source, span.end) as usize].trim_ascii().is_empty()
        && source.directives(span).next().is_none();
    let next = source.lines().start(source.lines().line(span.end) + 1)?;
    fits.then(|| Span { start: line_start(source, span.start), end: next })
}
