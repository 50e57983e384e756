//! A guard for the condition of an `else if`: one more branch of the chain.
//!
//! ```c
//! else if (!is_string_mapped(name, CIVGUARD_STRING_MAX))
//!     return -1;
//! else if (strcmp(name, "grey") == 0)
//! ```

use super::fetch::Local;
use crate::c::StmtId;
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::edit::{self, code};
use crate::repair::failure::{self, GuardPoint};
use crate::repair::style::indent_at;
use crate::repair::value_check::ValueCheck;

pub fn before(
    context: &Context,
    stmt: StmtId,
    mut check: ValueCheck,
    local: Option<Local>,
) -> Result<Vec<Edit>, Refusal> {
    let (function, style) = (&*context.function, &context.style);
    let mut edits =
        local.map(|it| it.within_condition(context, stmt, &mut check)).transpose()?.unwrap_or_default();
    let start = function[stmt].span.start;
    let action = failure::statements(context, GuardPoint { stmt, offset: start }, &check);
    let mut lines = style.if_statement(&check.condition(context, false), &action);
    match lines.last_mut() {
        Some((_, last)) if **last == *b"}" && style.cuddles_else => last.push(" else "),
        _ => lines.push((0, code!["else "])),
    }
    edits.push(edit::insert(start, &style.lay_out(&lines, &indent_at(&function.source, start))));
    Ok(edits)
}
