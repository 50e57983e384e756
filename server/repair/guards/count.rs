//! Keeps the host's own copy of a shared count that has sized an allocation, since the attacker can change the count later.
//!
//! ```c
//! rows = picture.rows;
//! table = calloc(rows, sizeof *table);
//! pix_finish(&picture);
//! for (i = 0; i < rows; i++)
//!     free(table[i]);
//! ```

use super::fetch::Local;
use super::{insert, name};
use crate::c::{Effect, ExprId, ExprKind, Function, StmtId, UseKind};
use crate::checks::{Call, Holding, Returned};
use crate::finding::Edit;
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::position::Position;
use crate::repair::{edit, oracles, syntax};
use crate::text::Span;

pub struct Copy {
    pub edits: Vec<Edit>,
    /// The use takes the copy, and needs no guard. Any other gets the copy as its bound, since an honest count may shrink.
    pub is_enough: bool,
}

/// `None` unless `value` is a field that bounds an access to a block, and that block was sized by the same field.
pub fn keep(context: &Context, value: ExprId) -> Option<Copy> {
    let function = &*context.function;
    let used = oracles::use_of(function, value)
        .filter(|_| matches!(function[value].kind, ExprKind::Member { .. }))?;
    let (count, allocation) = (Expr::of(function, value), allocation(context, used.at)?);
    let stmt = Position::of(function, allocation)
        .map(|it| it.stmt)
        .filter(|&it| insert::is_in_block(function, it))?;
    let block = function[stmt].parent.filter(|&it| function[it].span.contains(function[value].span))?;
    let since = Span { start: function[stmt].span.start, end: function[value].span.end };
    let assigns = |it: ExprId| {
        matches!(function[it].kind, ExprKind::Assign { .. } | ExprKind::Step { .. })
            && syntax::modifies(function, it, &count)
    };
    if !Expr::of(function, allocation).reads(&count) || syntax::exprs_in(function, since).any(assigns) {
        return None;
    }
    // The tests of the count just before the allocation have to be of the copy too.
    let only_tests = |&it: &StmtId| {
        syntax::condition(function, it).is_some_and(|test| syntax::is_pure(function, test))
            && function[it].kind.children().into_iter().all(|branch| syntax::leaves(function, branch))
    };
    let earlier =
        Vec::from_iter(syntax::statements(function, block).into_iter().take_while(|&it| it != stmt));
    let tests = earlier.into_iter().rev().take_while(only_tests);
    let first =
        tests.filter(|&it| syntax::mentions(function, function[it].span, &count)).last().unwrap_or(stmt);
    let mut local = Local::copy(context, &name::described(function, value), &count, function.type_of(value))?;
    let is_enough = matches!(used.kind, UseKind::LoopBound { .. }) && is_freed(function, used.at);
    let early = syntax::exprs_in(function, function[first].span.cover(function[stmt].span))
        .filter(|&it| count.is_at(function, it));
    let reads = Vec::from_iter(early.chain(is_enough.then_some(value)));
    let mut spans = Vec::from_iter(reads.iter().map(|&it| function[it].span));
    spans.dedup();
    local.replacements =
        spans.into_iter().map(|it| edit::replace(it, &context.style.print(&local.variable))).collect();
    reads
        .iter()
        .all(|&it| function[it].is_spelled)
        .then(|| Copy { edits: local.before(context, first, Vec::new()), is_enough })
}

/// The call that has allocated the array of `access`, on every way there.
fn allocation(context: &Context, access: ExprId) -> Option<ExprId> {
    let function = &*context.function;
    let array = match function[access].kind {
        ExprKind::Index { base, .. } => base,
        _ => function.uncast(*function.arguments(access).first()?),
    };
    let reaching = function.reaching(function.graph().point(array), &function.path(array)?);
    let [(_, Effect::Assigned { value: Some(value), .. })] = reaching.effects[..] else { return None };
    let call = context.contracts().find(function, function.uncast(value)).filter(|_| !reaching.from_entry)?;
    matches!(call.contract.result, Some(Returned::Block(_))).then_some(call.expr)
}

/// Whether the loop gives each element back, and so has to reach all that were allocated.
fn is_freed(function: &Function, access: ExprId) -> bool {
    let call =
        function[syntax::with_casts(function, access)].parent.and_then(|it| Call::built_in(function, it));
    call.is_some_and(|it| it.contract.holding == Some(Holding::Changes))
}
