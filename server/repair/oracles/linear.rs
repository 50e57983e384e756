//! The tests for a number that is an offset into a wasm2c module's linear memory, or a length there.

use super::amount::Writer;
use super::{Memory, Test, ownership, pointer, use_of};
use crate::c::{ExprId, ExprKind, UseKind};
use crate::checks::{Amount, Requirement, Shape, accessed};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::syntax;

/// The tests of the linear memory that the use of the number `value` touches, and whether the use requires no more.
pub fn for_use(context: &Context, value: ExprId) -> Option<(Vec<Test>, bool)> {
    let function = &*context.function;
    let used = use_of(function, value).filter(|_| context.isolation().is_some_and(|it| it.0.is_wasm2c()))?;
    let mut writer = Writer::new(function, value);
    if let UseKind::Index { .. } = used.kind {
        return Some((vec![Test::Memory(access(context, &writer, used.at)?)], true));
    }
    let all = context.contracts().requirements(function, used).all;
    let mut is_all = true;
    for requirement in &all {
        let test = match *requirement {
            Requirement::Memory { shape, at: Amount::Value(at), ref size, .. } if shape != Shape::Format => {
                ownership::owner(context, at).and_then(|owner| {
                    let shape = if shape == Shape::Opaque { Shape::Readable } else { shape };
                    Some(Memory {
                        owner: Some(owner),
                        ..pointer::memory(&mut writer, at, shape, size.as_ref())?
                    })
                })
            }
            _ => None,
        };
        is_all &= test.is_some();
        test.into_iter().for_each(|it| writer.add(Test::Memory(it)));
    }
    writer.tests.retain(|it| matches!(it, Test::Memory(Memory { owner: Some(_), .. })));
    (!writer.tests.is_empty()).then_some((writer.tests, is_all))
}

/// For `data[at]`, `*(u32 *)(data + at)` and `((struct header *)(data + at))->length`.
fn access(context: &Context, writer: &Writer, access: ExprId) -> Option<Memory> {
    let function = &*context.function;
    let (base, at) = match function[access].kind {
        ExprKind::Index { base, index } => {
            let index = Expr::of(
                function,
                Some(index).filter(|&it| it == writer.value || syntax::is_pure(function, it))?,
            );
            (
                base,
                Expr::of(function, base)
                    .binary("+", index.replace(&Expr::of(function, writer.value), &Expr::subject())),
            )
        }
        ExprKind::Member { base, .. } | ExprKind::Deref(base) => (base, writer.pointer(base)?),
        _ => return None,
    };
    let element = function.unit.pointee(&function.type_of(base))?;
    let size = match function.unit.layout(&element)?.size {
        1 => Expr::number(1),
        _ => Expr::size_of_type(element.declare("")?),
    };
    let is_written = function.access(accessed(function, access)) == Some(true);
    let shape = if is_written { Shape::Writable } else { Shape::Readable };
    Some(Memory { at, owner: Some(ownership::owner(context, base)?), ..Memory::new(shape, Some(size)) })
}
