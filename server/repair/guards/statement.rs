//! The usual guard: an `if` of its own that takes the error path.
//!
//! ```c
//! if (!is_pointer_mapped(image, sizeof *image))
//!     return -1;
//! ```

use super::fetch::Local;
use super::{declarations, existing, insert};
use crate::c::{ExprKind, StmtId, StmtKind};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::edit::{self, code};
use crate::repair::failure::{self, GuardPoint};
use crate::repair::style::Lines;
use crate::repair::syntax;
use crate::repair::value_check::ValueCheck;

fn lines(context: &Context, point: GuardPoint, check: &ValueCheck) -> Lines {
    context.style.if_statement(&check.condition(context, false), &failure::statements(context, point, check))
}

/// With `local`, the value is fetched into that first.
pub fn before(
    context: &Context,
    stmt: StmtId,
    mut check: ValueCheck,
    local: Option<Local>,
) -> Result<Vec<Edit>, Refusal> {
    let function = &*context.function;
    let is_else_if = matches!(function[stmt].kind, StmtKind::If { .. })
        && function[stmt].parent.is_some_and(
            |it| matches!(function[it].kind, StmtKind::If { otherwise, .. } if otherwise == Some(stmt)),
        );
    if is_else_if {
        return super::branch::before(context, stmt, check, local);
    }
    let point = GuardPoint { stmt, offset: function[stmt].span.start };
    let Some(local) = local else {
        if let Some(edit) = existing::tighten(context, point, &check)? {
            return Ok(vec![edit]);
        }
        let previous = function[stmt]
            .parent
            .and_then(|it| syntax::statements(function, it).into_iter().take_while(|&it| it != stmt).last());
        if let Some(edit) =
            previous.filter(|_| insert::is_in_block(function, stmt)).and_then(|it| widen(context, it, &check))
        {
            return Ok(vec![edit]);
        }
        return Ok(declarations::insert_before(context, stmt, &lines(context, point, &check), Vec::new()));
    };
    let local = local.confined_to(context, stmt)?;
    local.take_over(&mut check);
    let lines = lines(context, point, &check);
    Ok(local.before(context, stmt, lines))
}

pub fn after(context: &Context, stmt: StmtId, check: &ValueCheck) -> Result<Vec<Edit>, Refusal> {
    let point = GuardPoint { stmt, offset: context.function[stmt].span.end };
    if let Some(edit) = existing::tighten(context, point, check)?.or_else(|| widen(context, stmt, check)) {
        return Ok(vec![edit]);
    }
    Ok(insert::after(context, stmt, &lines(context, point, check)))
}

/// Adds the check to `if (value == NULL)`, where that is a failure already: a bad value is then one of the call's.
fn widen(context: &Context, stmt: StmtId, check: &ValueCheck) -> Option<Edit> {
    let (function, style) = (&*context.function, &context.style);
    let StmtKind::If { condition, then, otherwise: None } = function[stmt].kind else { return None };
    let (tested, when) = syntax::null_test(function, condition);
    let fits = context.policy.fix.on_failure.is_none()
        && !when
        && !check.is_made_by_layer(context)
        && function.unit.is_pointer(&check.ty)
        && check.value.is_at(function, tested)
        && !matches!(function[condition].kind, ExprKind::Call { .. })
        && function[condition].is_spelled
        && !syntax::mentions(function, function[then].span, &check.value)
        && check.value.is_local()
        && failure::is_failure(context, stmt, &check.value);
    if !fits {
        return None;
    }
    let check = ValueCheck { allows_null: false, ..check.clone() };
    let added =
        code![style.spacing.logical("||"), check.condition(context, false).print_beside("||", style.spacing)];
    let end = function[condition].span.end;
    Some(edit::insert(end, &context.fit(&added, end, stmt)))
}
