//! The places and phrases from which a finding's path is built, for crashes and for static flows alike.

use super::site::callee;
use crate::c::{ExprId, Function, Use, UseKind};
use crate::finding::{Carrier, Place, Role};
use crate::text::Span;

pub fn place(function: &Function, span: Span, role: Role, unit: Option<String>) -> Place {
    let position = |offset| function.source.lines().position(function.source.text(), offset);
    let ((line, column), (end_line, end_column)) = (position(span.start), position(span.end));
    let (file, function) = (function.source.name.to_string(), function.name.to_string());
    Place { file, line, column, end_line, end_column, function, role, unit, span }
}

pub fn place_of(function: &Function, expr: ExprId, role: Role) -> Place {
    place(function, function[expr].span, role, Some(function.text(expr)))
}

/// What a function does with the value that it spells as `text`, as a phrase that follows its name.
pub fn use_of(function: &Function, used: Use, text: &str) -> String {
    match used.kind {
        UseKind::Deref { is_write: false } => format!("reads through `{text}`"),
        UseKind::Deref { is_write: true } => format!("writes through `{text}`"),
        UseKind::Index { .. } => format!("indexes with `{text}`"),
        UseKind::LoopBound { .. } => format!("loops up to `{text}` over `{}`", function.text(used.at)),
        UseKind::Arithmetic => format!("computes with `{text}`"),
        UseKind::Result => format!("returns `{text}`"),
        UseKind::Call => format!("calls `{text}`"),
        UseKind::Argument(_) => format!("passes `{text}` to `{}`", callee(function, used.at)),
    }
}

/// What the attacker does, as a phrase that follows its name.
pub fn planting(carrier: &Carrier, entry: &str) -> String {
    match carrier {
        Carrier::Result => "returns the value".into(),
        Carrier::Argument { argument } => {
            format!("passes the value as argument {argument} of `{entry}`")
        }
        Carrier::OutParameter { argument } => format!("writes the value through its argument {argument}"),
        Carrier::Field { record, field: Some(field) } => {
            format!("writes the field `{field}` of `{record}`")
        }
        Carrier::Field { record, field: None } => format!("writes into `{record}`"),
        Carrier::Memory => "writes the value into shared memory".into(),
    }
}
