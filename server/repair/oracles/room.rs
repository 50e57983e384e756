//! Keeps a string within the buffer that a call copies, appends, prints or scans it into.
//!
//! The room that is left becomes the string's limit. A negative limit would mean none, so where the room could
//! fall below zero, the lengths are added up and the sum is tested instead.

use super::amount::{self, Writer};
use super::capacity::{capacity, is_computed_from};
use super::{Memory, Range, Test, given_range, unknown_extent};
use crate::c::{ExprId, Function};
use crate::checks::{Amount, Operator, Shape};
use crate::finding::Refusal;
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::syntax;

/// Adds the test that `size` bytes, which the length of `string` is a part of, fit into `buffer`.
pub fn keep_within(
    context: &Context,
    writer: &mut Writer,
    string: ExprId,
    buffer: ExprId,
    size: &Amount,
) -> Result<(), Refusal> {
    let (function, value) = (writer.function, writer.value);
    let unknown = || unknown_extent(function, value);
    let (text, at) = (Expr::of(function, value), writer.pointer(string).ok_or_else(unknown)?);
    let bounded = |most| Test::Memory(Memory { at: at.clone(), ..Memory::new(Shape::String, Some(most)) });
    let length = Expr::call("strlen", [text.clone()]);
    if let Some(given) = given_range(context, &length) {
        writer.add(bounded(given.max.plus(1)));
        return Ok(());
    }
    let terms = amount::terms(size);
    let (own, rest): (Vec<&Amount>, Vec<_>) = terms.iter().partition(|it| it.depends_on(string));
    let limit = match own[..] {
        [Amount::Binary(Operator::Min, _, limit)] => Some(&**limit),
        _ => None,
    };
    let Some(room) = capacity(context, buffer, true) else {
        let refusal = Refusal::NeedsBound { function: function.name.to_string(), unit: length.to_string() };
        // With a limit, the call itself says how much room there is.
        return limit.map(drop).ok_or(refusal);
    };
    let always_fits = amount::most(function, size).zip(room.value).is_some_and(|(most, room)| most <= room);
    let is_cut =
        limit.and_then(Amount::operand).is_some_and(|it| is_room_left(function, it, buffer, room.value));
    if always_fits || is_cut || is_computed_from(function, &room.code, &text) {
        return Ok(());
    }
    let fixed: i128 = rest.iter().filter_map(|it| amount::most(function, it)).sum();
    if room.value.is_some_and(|room| room <= fixed) {
        return Err(Refusal::Unfit(format!(
            "The rest of what is written may fill `{}`, so no length of `{text}` is safe. The call has to change.",
            function.text(buffer)
        )));
    }
    let (appended, rest): (Vec<&Amount>, Vec<_>) =
        rest.iter().partition(|it| ***it == Amount::Length(buffer));
    let others = rest.iter().map(|it| amount::most(function, it)).sum::<Option<i128>>().map(|it| it - 1);
    let left = match (&own[..], &appended[..], others) {
        ([Amount::Length(_)], [], Some(taken)) if taken == 0 || room.value.is_some() => {
            Some(room.code.plus(-taken))
        }
        ([Amount::Length(_)], [_], Some(0)) => {
            Some(room.code.binary("-", Expr::call("strlen", [Expr::of(function, buffer)])))
        }
        _ => None,
    };
    let test = match left {
        Some(left) => bounded(left),
        None => {
            let of = writer.amount(size).ok_or_else(unknown)?;
            Test::Range(Range { of, ..Range::new(Expr::number(0), room.code) })
        }
    };
    writer.add(test);
    Ok(())
}

/// Whether `limit` is what the text in `buffer` leaves of its `size`, as in `sizeof line - strlen(line) - 1`.
fn is_room_left(function: &Function, limit: ExprId, buffer: ExprId, size: Option<i128>) -> bool {
    let length = Expr::call("strlen", [Expr::of(function, buffer)]);
    let measured = syntax::parts(function, limit).into_iter().find(|&it| length.is_at(function, it));
    match measured.and_then(|it| function.constant_given(limit, it, 0)).zip(size) {
        Some((when_empty, size)) => when_empty < size,
        None => is_computed_from(function, &Expr::of(function, limit), &length),
    }
}
