//! A guard for a statement that only frees or closes the value: the rest of the cleanup still runs.
//!
//! ```c
//! if (pixels == NULL || is_pointer_mapped(pixels, 1))
//!     free(pixels);
//! ```

use super::insert;
use crate::c::{ExprId, StmtId, StmtKind, UseKind};
use crate::finding::Edit;
use crate::repair::need::use_of;
use crate::repair::position::Position;
use crate::repair::test::Test;
use crate::repair::{Scene, code, failure};

pub fn fits(scene: &Scene, value: ExprId, position: &Position) -> bool {
    let function = &*scene.function;
    let Some(used) = use_of(function, value).filter(|it| matches!(it.kind, UseKind::Argument(_))) else {
        return false;
    };
    matches!(function[position.stmt].kind, StmtKind::Expr(whole) if function.uncast(whole) == used.at)
        && failure::is_release(function, used.at)
        && function[position.stmt].is_spelled
        && position.gates.is_empty()
        && scene.policy.fix.on_failure.is_none()
}

pub fn guard(scene: &Scene, stmt: StmtId, test: Test) -> Vec<Edit> {
    let (function, style) = (&*scene.function, &scene.style);
    let (span, indent) = (function[stmt].span, insert::indent_of(scene, stmt));
    let lines =
        style.if_statement(&test.condition(scene, true).alone(style), &[code::slice(&function.source, span)]);
    if insert::is_in_block(function, stmt) {
        return vec![code::replace(span, &style.lay_out(&lines, &indent))];
    }
    // Without braces, an `else` that follows would belong to the new `if`.
    let inner = code::replace(span, &style.lay_out(&lines, &indent));
    insert::embrace(scene, stmt, &Vec::new(), &Vec::new(), vec![inner])
}
