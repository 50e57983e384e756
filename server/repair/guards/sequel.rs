//! Guards that directly follow a crossing which has been given a stream or a buffer.
//!
//! ```c
//! pix_get_title(image, title, sizeof title);
//! title[sizeof title - 1] = '\0';
//! ```

use super::insert;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type};
use crate::finding::{Check, Class, Refusal};
use crate::repair::need::Need;
use crate::repair::position::Position;
use crate::repair::test::Test;
use crate::repair::{Guard, Scene, code, failure, syntax};

/// `None` unless the callee has corrupted the stream, or left the buffer without an end, that is `argument`.
pub fn guard(scene: &Scene, argument: ExprId) -> Option<Result<Guard, Refusal>> {
    let (function, finding) = (&*scene.function, scene.finding);
    let argument = Some(function.uncast(argument)).filter(|&it| syntax::is_pure(function, it))?;
    let (value, ty) = (code::of(function, argument), function.type_of(argument));
    let is_text = matches!(function.unit.resolve(&ty), Type::Array(ref element, _) if **element == Type::CHAR)
        && matches!(function[argument].kind, ExprKind::Local(it) if !function.parameters.contains(&it));
    let need = match () {
        () if finding.class == Some(Class::Handle) && syntax::is_stream(function, &ty) => Need::Stream,
        () if finding.check == Some(Check::String) && is_text => Need::Terminator,
        () => return None,
    };
    let Some(stmt) = own_statement(function, argument) else {
        return Some(Err(Refusal::Unfit(format!(
            "`{value}` is used in the very statement in which it arrives."
        ))));
    };
    let test = Test::new(value, ty, need, false);
    let lines = match test.need {
        Need::Stream => scene
            .style
            .if_statement(&test.condition(scene, false).alone(&scene.style), &failure::at_once(scene, &test)),
        _ => vec![(0, format!("{}[{} - 1] = '\\0';", test.value, scene.style.size_of(&test.value)))],
    };
    Some(Ok(Guard { edits: insert::after(scene, stmt, &lines), test }))
}

fn own_statement(function: &Function, argument: ExprId) -> Option<StmtId> {
    let position = Position::of(function, argument).filter(|it| it.gates.is_empty())?;
    matches!(function[position.stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_)).then_some(position.stmt)
}
