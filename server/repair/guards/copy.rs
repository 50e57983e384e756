//! A guard for a string of an attacker that can have a thread, and so can move the NUL after any check of it.
//!
//! ```c
//! title_copy = copy_owned_string(title, CIVGUARD_STRING_MAX, by_libpix);
//! if (title_copy == NULL)
//!     civguard_fail("invalid title from libpix");
//! puts(title_copy);
//! free(title_copy);
//! ```

use super::fetch::Local;
use super::{Guard, format, insert, name};
use crate::analysis::layered;
use crate::c::{ExprId, ExprKind, Function, StmtId, Type, Use, UseKind, library};
use crate::checks::{self, Call, Conversion, Shape};
use crate::paths::base_name;
use crate::repair::context::Context;
use crate::repair::edit::{self, code};
use crate::repair::expr::Expr;
use crate::repair::failure::{self, GuardPoint};
use crate::repair::oracles::{self, Choice, Memory, Test};
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{header, scope, syntax, words};

/// `None` unless `choice` checks a string's owner, and a copy can stand in for all that read it from there on.
pub fn guard(context: &Context, value: ExprId, choice: &Choice) -> Option<Guard> {
    let (function, style) = (&*context.function, &context.style);
    let Some(Test::Memory(Memory { shape: Shape::String, owner: Some(owner), at, .. })) =
        choice.tests.first()
    else {
        return None;
    };
    let is_hosted = function
        .unit
        .sources()
        .any(|it| !it.is_in_project && ["stdio.h", "stdlib.h", "string.h"].contains(&base_name(&it.name)));
    let source = Expr::of(function, value);
    (is_hosted
        && !layered::clause(context.policy, context.finding).is_some_and(|it| it.is_copied())
        && !owner.is_call()
        && *at == Expr::subject()
        && syntax::is_text(function, &function.type_of(value)))
    .then_some(())?;
    let mut reads = reads(function, value)?;
    let stretch = loop {
        match stretch(context, value, &reads) {
            Some(stretch) => break stretch,
            None => reads.pop().filter(|_| !reads.is_empty())?,
        };
    };
    let (first, last, exits) = (stretch[0], *stretch.last()?, scope::exits(function, &stretch)?);
    let is_read_in = |stmt: StmtId| reads.iter().any(|&it| function[stmt].span.contains(function[it].span));
    (!exits.iter().any(|&it| is_read_in(it)) && (exits.is_empty() || insert::is_in_block(function, first)))
        .then_some(())?;

    let most = limit(context, &reads, &stretch).unwrap_or(Expr::text("CIVGUARD_STRING_MAX"));
    let copied = Expr::call(library::COPY, [source.clone(), most, owner.clone()]);
    let named = source
        .as_local(function)
        .map_or_else(|| name::described(function, value), |it| words::split(&function[it].name));
    let mut local =
        Local::copy(context, &[named, vec!["copy".into()]].concat(), &copied, Type::CHAR.pointer_to())?;
    let (copy, null) = (local.variable.clone(), Expr::text("NULL"));
    let mut others = Vec::new();
    for &read in &reads {
        let is_first = function[first].span.contains(function[read].span);
        let edits = if is_first { &mut local.replacements } else { &mut others };
        edits.push(edit::replace(function[read].span, &style.print(&copy)));
        format::argument(context, read).into_iter().for_each(|it| format::add(context, it, edits));
    }
    let may_be_null = !syntax::is_known_not_null(function, first, &source)
        && if source.is_local() {
            !oracles::rejects_null(context, &stretch, &source)
        } else {
            choice.accepts_null
        };
    (source.is_local() || !may_be_null).then_some(())?;
    let fails = copy.binary("==", null.clone());
    let fails = if may_be_null { fails.binary("&&", source.binary("!=", null)) } else { fails };
    let check = ValueCheck::new(source, function.type_of(value), vec![Test::Copy], false);
    let shown = ValueCheck {
        value: if check.value.is_call() { copy.clone() } else { check.value.clone() },
        ..check.clone()
    };
    let failure =
        failure::statements(context, GuardPoint { stmt: first, offset: function[first].span.start }, &shown);
    let (lines, free) = (
        style.if_statement(&fails, &failure),
        vec![(0, style.statement(&Expr::call("free", [copy.clone()])))],
    );

    let mut edits = match insert::is_in_block(function, first) {
        true => [
            local.before(context, first, lines),
            others,
            scope::on_leaving(context, &exits, Some(last), &free),
        ]
        .concat(),
        false => {
            let declaration = (0, code!["char *", style.statement(&copy.binary("=", copied))]);
            insert::wrap_in_block(
                context,
                first,
                &[vec![declaration], lines].concat(),
                &free,
                local.replacements,
            )
        }
    };
    edits.extend(
        (!function.unit.knows("free".into()))
            .then(|| header::include_line(context, b"stdlib.h", "#include <stdlib.h>")),
    );
    Some(Guard { edits, check })
}

/// `value`, and for a variable the later mentions that read the same string. `None` if `value` does more than read it.
fn reads(function: &Function, value: ExprId) -> Option<Vec<ExprId>> {
    let source = Expr::of(function, value);
    let is_changed_before = |it: ExprId| {
        syntax::exprs_in(function, function.span)
            .any(|own| value < own && own < it && syntax::modifies(function, own, &source))
    };
    let same = function.uses().iter().filter(|it| {
        it.operand == value
            || (source.is_local()
                && it.operand > value
                && source.is_at(function, it.operand)
                && !is_changed_before(it.operand))
    });
    let mut all = Vec::from_iter(same.filter(|it| only_reads(function, it)).map(|it| it.operand));
    all.sort();
    all.dedup_by_key(|it| function[*it].span);
    (all.first() == Some(&value) && all.iter().all(|&it| function[it].is_spelled)).then_some(all)
}

/// Whether the use reads the string, and keeps no pointer into it.
fn only_reads(function: &Function, used: &Use) -> bool {
    match used.kind {
        UseKind::Argument(_) if function.callee(used.at).is_some_and(|it| library::keeps_string(&it)) => false,
        UseKind::Deref { is_write } => !is_write && function.access(used.at) == Some(false) && !is_stepped(function, used.operand),
        UseKind::Argument(index) if matches!(checks::conversion(function, used.at, index), Some(Conversion::String | Conversion::Prefix)) => true,
        UseKind::Argument(index) => Call::built_in(function, used.at).is_some_and(|it| {
            let is_text = matches!(it.contract.parameter(index), Some(checks::Parameter::Memory(Shape::String | Shape::Prefix | Shape::Format)));
            let has_end_pointer = function.arguments(used.at).iter().any(|&it| matches!(function[it].kind, ExprKind::AddressOf(inner) if function.unit.is_pointer(&function.type_of(inner))));
            let is_kept = it.contract.returned_parameter() == Some(index) && !syntax::is_null_tested(function, used.at);
            is_text && !has_end_pointer && !is_kept && !it.contract.is_check()
        }),
        _ => false,
    }
}

fn is_stepped(function: &Function, operand: ExprId) -> bool {
    function[operand].parent.is_some_and(|it| syntax::target(function, it) == Some(operand))
}

/// The statements of the innermost block that holds all `reads`, from the first of those to the last.
fn stretch(context: &Context, value: ExprId, reads: &[ExprId]) -> Option<Vec<StmtId>> {
    let function = &*context.function;
    let (position, source) = (Position::of(function, value)?, Expr::of(function, value));
    let whole = function[value].span.cover(function[*reads.last()?].span);
    let starts_stretch = |&it: &StmtId| {
        function[it].span.contains(whole)
            || function[it]
                .parent
                .is_some_and(|it| syntax::is_braced(function, it) && function[it].span.contains(whole))
    };
    let first = syntax::around(function, position.stmt).find(starts_stretch)?;
    let later =
        syntax::following(function, first).into_iter().take_while(|&it| function[it].span.start < whole.end);
    let stretch = Vec::from_iter([first].into_iter().chain(later));
    let span = function[first].span.cover(function[*stretch.last()?].span);
    let is_else_if = !insert::is_in_block(function, first) && syntax::condition(function, first).is_some();
    // An honest library may have written another text there by the time of a later read.
    let is_crossed = syntax::exprs_in(function, span).any(|it| {
        context.is_crossing(function, it)
            && (function[it].span.start < whole.end || syntax::loop_body(function, first).is_some())
    });
    let is_same = match source.is_local() {
        true => {
            !is_crossed
                && !syntax::is_modified_in(function, span, &source)
                && syntax::can_name(function, &source, span.start)
        }
        false => position.preconditions.is_empty() && !position.is_repeated,
    };
    (is_same && !is_else_if).then_some(stretch)
}

/// The room of a buffer that the string is sure to be copied into, unless the code has tested something by then.
fn limit(context: &Context, reads: &[ExprId], stretch: &[StmtId]) -> Option<Expr> {
    let function = &*context.function;
    let sure =
        Vec::from_iter(stretch.iter().copied().take_while(|&it| syntax::condition(function, it).is_none()));
    let is_sure = |&&it: &&ExprId| {
        Position::of(function, it).is_some_and(|it| sure.contains(&it.stmt) && it.preconditions.is_empty())
    };
    reads.iter().filter(is_sure).find_map(|&read| {
        match oracles::for_use(context, read).ok()?.tests.first()? {
            Test::Memory(Memory { shape: Shape::String, size: Some(size), at, .. })
                if *at == Expr::subject() =>
            {
                let is_known = size.is_constant() || function[read].stmt == Some(stretch[0]);
                (is_known && syntax::can_name(function, size, function[stretch[0]].span.start))
                    .then(|| size.clone())
            }
            _ => None,
        }
    })
}
