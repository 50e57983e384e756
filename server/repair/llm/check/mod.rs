//! What a proposal must pass before anyone sees it, short of the analysis that finds it guarded.
//!
//! `tokens` reads the tokens, and so sees what macros swallow. `names` finds what would not compile.
//! `behaviour` lays the new statements over the old ones, with `expression` for their parts.

mod behaviour;
mod expression;
mod names;
mod tokens;

use std::sync::Arc;

use bstr::ByteSlice;

use super::case::Target;
use super::{Case, Proposal};
use crate::c::{ExprId, ExprKind, Function, library};
use crate::checks::{Requirement, Shape};
use crate::finding::{Check, Edit, FileChange, Objection, Patch, Strategy};
use crate::repair::context::Context;
use crate::repair::draft::Draft;
use crate::repair::edit::Code;
use crate::repair::failure::{self, GuardPoint};
use crate::repair::header;
use crate::repair::oracles::Test;
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::text::Span;

const MOST_NEW_LINES: usize = 80;

/// A function before and after the proposal.
struct Revision<'a> {
    case: &'a Case<'a>,
    /// That of the old function.
    context: &'a Context<'a>,
    old: &'a Function,
    new: Arc<Function>,
}

/// The proposal as a patch, with the header of oracles where that is needed.
pub fn examine(case: &Case, proposal: &Proposal) -> Result<Patch, Objection> {
    let all_edits = || proposal.changes.iter().flat_map(|change| &change.edits);
    let lines = |text: &[u8]| text.lines().count();
    let removed =
        |it: &FileChange| it.edits.iter().map(|edit| lines(&before(it)[edit.span.range()])).sum::<usize>();
    let added: usize = all_edits().map(|edit| lines(&edit.text)).sum();
    if added > MOST_NEW_LINES + proposal.changes.iter().map(removed).sum::<usize>() {
        return Err(Objection::new("unrelated", format!("The patch adds more than {MOST_NEW_LINES} lines.")));
    }
    let mut program = case.program.clone();
    for change in &proposal.changes {
        program.set_text(&change.file, Some(change.after().into()));
    }
    let mut draft = Draft::new(case.program);
    let mut changed: Vec<&Target> = Vec::new();
    let mut proved: Vec<(Requirement, bool)> = Vec::new();
    for change in &proposal.changes {
        let edits: Vec<_> = change.edits.iter().map(|edit| trimmed(before(change), edit)).collect();
        let mut targets = owners(case, &change.file, &edits)?;
        targets.sort_by_key(|target| target.function().span);
        targets.dedup_by_key(|target| target.function().span);
        for target in &targets {
            let new = reparsed(&program, target, &edits)?;
            let revision = Revision { case, context: &target.context, old: target.function(), new };
            tokens::check(&revision)?;
            names::check(&revision)?;
            behaviour::check(&revision)?;
            let contracts = target.context.contracts();
            let calls = revision.new.calls().filter_map(|it| contracts.stated(&revision.new, it));
            for call in calls {
                let copy = call
                    .argument(0)
                    .filter(|_| revision.new.callee(call.expr).is_some_and(|it| it == library::COPY));
                let copy = copy.map(|it| Requirement::memory(Shape::String, it, None));
                proved.extend(
                    call.proves().into_iter().chain(copy).map(|it| (it, call.contract.is_only_mapped)),
                );
            }
            proved.extend(pinned(&revision.new).map(|it| (Requirement::memory(Shape::Own, it, None), false)));
        }
        header::edit_with_headers(&mut draft, &targets[0].context, change.edits.clone(), true)
            .map_err(|_| Objection::new("apply", "The patch leaves no room for the header's `#include`."))?;
        changed.extend(targets);
    }
    check_kind(case, &proved)?;
    let is_at_site = changed.iter().any(|target| target.has(Strategy::Site));
    let strategy = case.at.unwrap_or(if is_at_site { Strategy::Site } else { Strategy::Boundary });
    let title = match proposal.title.trim_end_matches('.') {
        "" => format!("Add a check to `{}`", changed[0].function().name),
        title => title.into(),
    };
    let is_only_mapped = proved.iter().any(|it| it.1);
    Ok(Patch { title, strategy, is_only_mapped, files: draft.finish() })
}

/// The pointers that `function` compares with the address of a function or of a global variable.
fn pinned(function: &Function) -> impl Iterator<Item = ExprId> {
    let is_fixed = |it: ExprId| match function[function.uncast(it)].kind {
        ExprKind::AddressOf(inner) => matches!(function[inner].kind, ExprKind::Global(_)),
        ExprKind::Global(_) => {
            function.unit.pointee(&function.type_of(it)).is_some()
                || function.unit.signature(&function.type_of(it)).is_some()
        }
        _ => false,
    };
    function.ast.exprs().filter_map(move |(_, it)| match it.kind {
        ExprKind::Binary("==" | "!=", a, b) => {
            [(a, b), (b, a)].into_iter().find(|it| is_fixed(it.1)).map(|it| it.0)
        }
        _ => None,
    })
}

/// Whether the checks prove the shapes that the use requires. Each comes with whether it passes the victim's own memory.
fn check_kind(case: &Case, proved: &[(Requirement, bool)]) -> Result<(), Objection> {
    let is_proved = |needed: Shape| {
        proved.iter().any(|it| matches!(it.0, Requirement::Memory { shape, .. } if shape.gives(needed)))
    };
    let mut of_memory = proved.iter().filter(|it| matches!(it.0, Requirement::Memory { .. })).peekable();
    if of_memory.peek().is_some() && of_memory.all(|it| it.1) && case.can_check_ownership() {
        let reason = "The victim's own memory is mapped too, so the check has to be one of ownership.";
        return Err(Objection::new("guard", format!("{reason}{}", case.advice())));
    }
    let reason = match case.required_shapes().into_iter().flatten().find(|&it| !is_proved(it)) {
        // A number can be bounded by plain comparisons.
        _ if case.finding.check == Some(Check::Domain) => return Ok(()),
        _ if proved.is_empty() => {
            "The patch calls no oracle. A test for NULL lets every other bad value through."
        }
        Some(Shape::String) => "The value is read as a string, which can run past any fixed number of bytes.",
        Some(Shape::Writable) => "The memory is written, and what is mapped can be read-only.",
        Some(Shape::Format) => "The value is used as a format, which no oracle makes safe.",
        Some(_) => "The checks that the patch calls do not fit this kind of use.",
        None => return Ok(()),
    };
    Err(Objection::new("guard", format!("{reason}{}", case.advice())))
}

impl Case<'_> {
    /// What to tell a model whose patch the analysis does not find guarded.
    pub fn unguarded(&self) -> String {
        format!(
            "With the patch, the value still reaches its use without a fitting check. On every way there, an \
             oracle must have accepted that very variable, for all that is read or written, and with no new \
             fetch or assignment in between. A failed check must leave.{}",
            self.advice()
        )
    }

    /// What a failed check is to do, as sentences.
    pub fn failure_path(&self) -> String {
        if let Some(action) = &self.policy.fix.on_failure {
            return format!("When a check fails, the policy asks for `{}`.", action.trim());
        }
        let borrowed = self.targets.iter().filter_map(|target| {
            let (context, function) = (&target.context, target.function());
            let stmt = Position::of(function, context.value?)?.stmt;
            let check = ValueCheck::new(
                context.subject()?,
                function.type_of(context.value?),
                vec![Test::Text],
                false,
            );
            let path =
                failure::statements(context, GuardPoint { stmt, offset: function[stmt].span.start }, &check);
            let (path, line) =
                (Code::join(&path, " "), function.source.lines().line(function[stmt].span.start));
            Some(format!("just before line {line} of `{}`, write `{}`; ", function.name, path.to_str_lossy()))
                .filter(|_| !path.starts_with(library::STOP.as_bytes()))
        });
        let borrowed = String::from_iter(borrowed);
        let rest = if borrowed.is_empty() { "" } else { "anywhere else, " };
        format!("When a check fails, {borrowed}{rest}write `{}(\"message\");`.", library::STOP)
    }

    fn advice(&self) -> String {
        let fitting = self.fitting_check().or(self.finding.check.map(|check| format!("`{check}`")));
        fitting.map(|it| format!(" The use at the site needs {it}.")).unwrap_or_default()
    }
}

fn before(change: &FileChange) -> &[u8] {
    change.before.as_deref().unwrap_or_default()
}

/// `edit` without the bytes that it leaves as they are.
fn trimmed(text: &[u8], edit: &Edit) -> Edit {
    let old = &text[edit.span.range()];
    let head = old.iter().zip(&edit.text).take_while(|(a, b)| a == b).count();
    let tails = old[head..].iter().rev().zip(edit.text[head..].iter().rev());
    let tail = tails.take_while(|(a, b)| a == b).count();
    let span = Span { start: edit.span.start + head as u32, end: edit.span.end - tail as u32 };
    Edit { span, text: edit.text[head..edit.text.len() - tail].to_vec() }
}

/// For each edit, the target between whose braces it lies.
fn owners<'a>(case: &'a Case, file: &str, edits: &[Edit]) -> Result<Vec<&'a Target<'a>>, Objection> {
    let owner = |edit: &Edit| {
        let holds = |function: &Function| {
            let body = function[function.body].span;
            function.source.name == file && body.start < edit.span.start && edit.span.end < body.end
        };
        let target = case.targets.iter().find(|target| holds(target.function())).ok_or_else(|| {
            let reason = format!(
                "An edit of {file} is out of place. Only the body of {} may change.",
                case.named_targets()
            );
            Objection::new("place", reason)
        })?;
        // No check would see what is written there.
        if target.function().dropped.iter().any(|it| it.start < edit.span.end && edit.span.start < it.end) {
            return Err(Objection::new(
                "place",
                "An edit lies in a branch of `#if` that is not compiled here.",
            ));
        }
        Ok(target)
    };
    edits.iter().map(owner).collect()
}

fn reparsed(
    program: &crate::c::Program,
    target: &Target,
    edits: &[Edit],
) -> Result<Arc<Function>, Objection> {
    let old = target.function();
    let shift = |offset: u32| {
        let earlier = edits.iter().filter(|edit| edit.span.end < offset);
        earlier.fold(offset, |at, edit| at + edit.text.len() as u32 - (edit.span.end - edit.span.start))
    };
    let span = Span { start: shift(old.span.start), end: shift(old.span.end) };
    // The same branches of conditionals are taken as before, unless the place itself was rewritten.
    let focus = shift(target.places[0].1.span.start).clamp(span.start, span.end - 1);
    let new = program.source(&old.source.name).and_then(|source| program.function_at(source, focus));
    new.filter(|new| new.span == span && (old.has_errors || !new.has_errors)).ok_or_else(|| {
        Objection::new(
            "parse",
            format!("With the patch, `{}` is no longer valid C. Check its braces and semicolons.", old.name),
        )
    })
}
