//! The usual guard: an `if` of its own that takes the error path.
//!
//! ```c
//! if (!is_pointer_mapped(image, sizeof *image))
//!     return -1;
//! ```

use super::fetch::Local;
use super::{insert, tighten};
use crate::c::{ExprKind, StmtId, StmtKind};
use crate::finding::{Edit, Refusal};
use crate::repair::failure::{self, Spot};
use crate::repair::style::Lines;
use crate::repair::test::Test;
use crate::repair::{Scene, code, syntax};

fn lines(scene: &Scene, spot: Spot, test: &Test) -> Result<Lines, Refusal> {
    let action = failure::statements(scene, spot, test)?;
    Ok(scene.style.if_statement(&test.condition(scene, false).alone(&scene.style), &action))
}

/// With `local`, the value is fetched into that first.
pub fn before(
    scene: &Scene,
    stmt: StmtId,
    mut test: Test,
    local: Option<Local>,
) -> Result<Vec<Edit>, Refusal> {
    let function = &*scene.function;
    let is_else_if = matches!(function[stmt].kind, StmtKind::If { .. })
        && function[stmt].parent.is_some_and(
            |it| matches!(function[it].kind, StmtKind::If { otherwise, .. } if otherwise == Some(stmt)),
        );
    if is_else_if {
        return super::branch::before(scene, stmt, test, local);
    }
    let spot = Spot { stmt, offset: function[stmt].span.start };
    let Some(local) = local else {
        if let Some(edit) = tighten::edit(scene, spot, &test)? {
            return Ok(vec![edit]);
        }
        let previous = function[stmt]
            .parent
            .and_then(|it| syntax::statements(function, it).into_iter().take_while(|&it| it != stmt).last());
        if let Some(edit) =
            previous.filter(|_| insert::is_in_block(function, stmt)).and_then(|it| widen(scene, it, &test))
        {
            return Ok(vec![edit]);
        }
        return Ok(insert::before(scene, stmt, &lines(scene, spot, &test)?, Vec::new()));
    };
    let local = local.confined_to(scene, stmt)?;
    test.move_to(&local);
    let lines = lines(scene, spot, &test)?;
    Ok(local.before(scene, stmt, lines))
}

pub fn after(scene: &Scene, stmt: StmtId, test: &Test) -> Result<Vec<Edit>, Refusal> {
    let spot = Spot { stmt, offset: scene.function[stmt].span.end };
    if let Some(edit) = tighten::edit(scene, spot, test)?.or_else(|| widen(scene, stmt, test)) {
        return Ok(vec![edit]);
    }
    Ok(insert::after(scene, stmt, &lines(scene, spot, test)?))
}

/// Adds the check to `if (value == NULL)`, where that already takes the error path or skips the value.
fn widen(scene: &Scene, stmt: StmtId, test: &Test) -> Option<Edit> {
    let (function, style) = (&*scene.function, &scene.style);
    let StmtKind::If { condition, then, otherwise: None } = function[stmt].kind else { return None };
    let (tested, when) = syntax::null_test(function, condition);
    let blames_memory =
        code::says(&code::slice(&function.source, function[then].span), "*mem memory *alloc* oom");
    let skips = matches!(syntax::statements(function, then)[..], [only] if matches!(function[only].kind, StmtKind::Break | StmtKind::Continue));
    let fits = scene.policy.fix.on_failure.is_none()
        && !when
        && function.unit.is_pointer(&test.ty)
        && syntax::is_value(function, tested, &test.value)
        && !matches!(function[condition].kind, ExprKind::Call { .. })
        && function[condition].is_spelled
        && !syntax::mentions(function, function[then].span, &test.value)
        && !blames_memory
        && (failure::is_failure(scene, stmt) || skips);
    if !fits {
        return None;
    }
    let test = Test { allows_null: false, ..test.clone() };
    let added = style.join(&[String::new(), test.condition(scene, false).within(style, "||")], "||");
    let end = function[condition].span.end;
    Some(code::insert(end, &scene.fit(&added, end, stmt)))
}
