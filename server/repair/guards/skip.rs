//! A guard for a statement that only frees or closes the value: the rest of the cleanup still runs.
//!
//! ```c
//! if (pixels == NULL || is_pointer_mapped(pixels, 1))
//!     free(pixels);
//! ```

use super::insert;
use crate::c::{ExprId, StmtId, StmtKind, UseKind};
use crate::finding::Edit;
use crate::repair::context::Context;
use crate::repair::edit::{self, Code};
use crate::repair::failure;
use crate::repair::oracles::use_of;
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;

pub fn fits(context: &Context, value: ExprId, position: &Position) -> bool {
    let function = &*context.function;
    let Some(used) = use_of(function, value).filter(|it| matches!(it.kind, UseKind::Argument(_))) else {
        return false;
    };
    matches!(function[position.stmt].kind, StmtKind::Expr(whole) if function.uncast(whole) == used.at)
        && failure::is_release(function, used.at)
        && function[position.stmt].is_spelled
        && position.preconditions.is_empty()
        && context.policy.fix.on_failure.is_none()
}

pub fn guard(context: &Context, stmt: StmtId, check: ValueCheck) -> Vec<Edit> {
    let (function, style) = (&*context.function, &context.style);
    let (span, indent) = (function[stmt].span, insert::indent_of(context, stmt));
    let lines = style.if_statement(&check.condition(context, true), &[Code::quote(&function.source, span)]);
    if insert::is_in_block(function, stmt) {
        return vec![edit::replace(span, &style.lay_out(&lines, &indent))];
    }
    // Without braces, an `else` that follows would belong to the new `if`.
    let inner = edit::replace(span, &style.lay_out(&lines, &indent));
    insert::wrap_in_block(context, stmt, &Vec::new(), &Vec::new(), vec![inner])
}
