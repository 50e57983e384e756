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
use crate::repair::failure::{self, Spot};
use crate::repair::style::indent_at;
use crate::repair::test::Test;
use crate::repair::{Scene, code};

pub fn before(
    scene: &Scene,
    stmt: StmtId,
    mut test: Test,
    local: Option<Local>,
) -> Result<Vec<Edit>, Refusal> {
    let (function, style) = (&*scene.function, &scene.style);
    let mut edits = local.map(|it| it.within_test(scene, stmt, &mut test)).transpose()?.unwrap_or_default();
    let start = function[stmt].span.start;
    let action = failure::statements(scene, Spot { stmt, offset: start }, &test)?;
    let mut lines = style.if_statement(&test.condition(scene, false).alone(style), &action);
    match lines.last_mut() {
        Some((_, last)) if last == "}" && style.cuddles_else => *last += " else ",
        _ => lines.push((0, "else ".into())),
    }
    edits.push(code::insert(start, &style.lay_out(&lines, &indent_at(&function.source, start))));
    Ok(edits)
}
