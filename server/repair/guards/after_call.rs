//! Guards that directly follow a crossing which has been given a stream or a buffer.
//!
//! ```c
//! pix_get_title(image, title, sizeof title);
//! title[sizeof title - 1] = '\0';
//! ```

use super::insert;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type};
use crate::checks::Shape;
use crate::finding::{Check, Class, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::guards::Guard;
use crate::repair::oracles::Test;
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{failure, syntax};

/// `None` unless the callee has corrupted the stream, or left the buffer without an end, that is `argument`.
pub fn guard(context: &Context, argument: ExprId) -> Option<Result<Guard, Refusal>> {
    let (function, finding) = (&*context.function, context.finding);
    let argument = Some(function.uncast(argument)).filter(|&it| syntax::is_pure(function, it))?;
    let (value, ty) = (Expr::of(function, argument), function.type_of(argument));
    let is_text = matches!(function.unit.resolve(&ty), Type::Array(ref element, _) if **element == Type::CHAR)
        && matches!(function[argument].kind, ExprKind::Local(it) if !function.parameters.contains(&it));
    let test = match () {
        () if finding.class == Some(Class::Handle) && syntax::is_stream(function, &ty) => {
            Test::of(Shape::Stream)
        }
        () if finding.check == Some(Check::String) && is_text => Test::Terminator,
        () => return None,
    };
    let Some(stmt) = own_statement(function, argument) else {
        return Some(Err(Refusal::Unfit(format!(
            "`{value}` is used in the very statement in which it arrives."
        ))));
    };
    let check = ValueCheck::new(value, ty, vec![test], false);
    let lines = match check.test() {
        Test::Memory(_) => context
            .style
            .if_statement(&check.condition(context, false), &failure::without_flushing(context, &check)),
        _ => {
            let last = check.value.index(check.value.size().plus(-1));
            vec![(0, context.style.statement(&last.binary("=", Expr::text(r"'\0'"))))]
        }
    };
    Some(Ok(Guard { edits: insert::after(context, stmt, &lines), check }))
}

fn own_statement(function: &Function, argument: ExprId) -> Option<StmtId> {
    let position = Position::of(function, argument).filter(|it| it.preconditions.is_empty())?;
    matches!(function[position.stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_)).then_some(position.stmt)
}
