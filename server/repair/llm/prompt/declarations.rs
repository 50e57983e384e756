//! The types, macros and prototypes behind the names that are near the value.

use std::collections::BTreeSet;

use super::{excerpt, fenced};
use crate::c::{Name, Source, TokenKind, Type, Unit};
use crate::checks;
use crate::repair::expr;
use crate::repair::llm::case::Target;
use crate::repair::llm::{Case, clip};
use crate::text::Span;

/// Of one declaration. A longer one keeps the lines that name something in use.
const MOST_LINES: usize = 14;
/// Every model knows them.
const STANDARD: [&str; 12] = [
    "NULL", "FILE", "size_t", "ssize_t", "off_t", "errno", "stdin", "stdout", "stderr", "assert", "bool",
    "EOF",
];

pub fn section(case: &Case, reach: usize) -> Option<String> {
    let room = reach.min(40) * 100 / case.targets.len();
    let mut seen = BTreeSet::new();
    let text: String =
        case.targets.iter().map(|target| of_target(case, target, reach, room, &mut seen)).collect();
    (!text.is_empty()).then(|| fenced(&text))
}

/// The nearest names come first, until `room` bytes are used.
fn of_target(case: &Case, target: &Target, reach: usize, room: usize, seen: &mut BTreeSet<String>) -> String {
    let function = target.function();
    let distance = |line: &u32| target.places.iter().map(|(_, place)| place.line.abs_diff(*line)).min();
    let mut lines = Vec::from_iter(excerpt::shown_lines(target, reach));
    lines.sort_by_key(distance);
    let shown: String = lines.iter().map(|&line| excerpt::line_text(&function.source, line) + "\n").collect();
    let mut in_use: BTreeSet<&str> =
        shown.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').collect();
    if let Some(crate::finding::Carrier::Field { field: Some(field), .. }) = &case.finding.carrier {
        in_use.extend(field.split('.'));
    }

    let mut wanted: Vec<Name> = Vec::new();
    for (_, place) in &target.places {
        let value = place.unit.as_deref().and_then(|unit| function.find(place.span, unit));
        let parts = value.into_iter().flat_map(|it| crate::repair::syntax::parts(function, it));
        parts.for_each(|it| type_names(&function.unit, &function.type_of(it), &mut wanted));
    }
    wanted.extend(case.finding.entry.as_deref().map(Name::from));
    type_names(&function.unit, &function.returns, &mut wanted);
    for name in expr::names_in(shown.as_bytes()) {
        match function.ast.vars().find(|(_, var)| var.name == name) {
            Some((_, var)) => type_names(&function.unit, &var.ty, &mut wanted),
            None => wanted.push(name),
        }
    }
    let is_sized_integer = |name: &Name| name.contains("int") && name.ends_with("_t") && name.len() <= 9;
    let is_worth = |name: &Name| {
        *name != function.name
            && !name.starts_with("__")
            && !STANDARD.contains(&name.as_str())
            && !is_sized_integer(name)
            && checks::built_in(name).is_none()
    };
    let (mut text, mut asked) = (String::new(), BTreeSet::new());
    for name in wanted.into_iter().filter(is_worth).filter(|name| asked.insert(name.as_str())) {
        let spelled =
            function.unit.spellings(name).into_iter().map(|(source, span)| condensed(source, span, &in_use));
        let is_opaque = |ty: Type| {
            matches!(function.unit.resolve(&ty), Type::Record { .. }) && !function.unit.is_complete(&ty)
        };
        let note = function
            .unit
            .type_called(name)
            .is_some_and(is_opaque)
            .then(|| format!("/* {name} is an incomplete type here */\n"));
        for piece in spelled.chain(note) {
            if text.len() + piece.len() <= room && seen.insert(piece.clone()) {
                text += &piece;
            }
        }
    }
    text
}

/// The typedefs and the tag that a type is spelled with, from the outside in.
fn type_names(unit: &Unit, ty: &Type, names: &mut Vec<Name>) {
    match ty {
        Type::Pointer(inner) | Type::Array(inner, _) | Type::Const(inner) => type_names(unit, inner, names),
        Type::Record { tag, .. } | Type::Enum { tag, .. } => names.extend(tag),
        Type::Typedef(name) if !names.contains(name) && !STANDARD.contains(&name.as_str()) => {
            names.push(*name);
            type_names(unit, &unit.resolve(ty), names);
        }
        _ => {}
    }
}

/// Without comments, blank lines, a function's body or a table's contents.
fn condensed(source: &Source, span: Span, in_use: &BTreeSet<&str>) -> String {
    if source.text()[span.start as usize] == b'#' {
        return clip(&source.slice(span).replace("\\\n", " "), 240) + "\n";
    }
    let mut lines: Vec<(u32, String)> = Vec::new();
    let mut last = (span.start, &b""[..]);
    for (lexeme, token) in source.lexemes(span).filter(|(it, _)| it.kind != TokenKind::Directive) {
        let (number, is_body) =
            (source.lines().line(lexeme.span.start), token == b"{" && matches!(last.1, b")" | b"="));
        if lines.last().is_none_or(|line| line.0 != number) && !is_body {
            lines.push((number, String::new()));
        }
        let Some((_, line)) = lines.last_mut() else { break };
        if is_body {
            *line += " { ... }";
            break;
        }
        *line += if lexeme.span.start > last.0 { " " } else { "" };
        *line += &String::from_utf8_lossy(token);
        last = (lexeme.span.end, token);
    }
    let count = lines.len();
    let (mut text, mut kept) = (String::new(), 0);
    for (index, (_, line)) in lines.iter().enumerate() {
        let is_end = index == 0 || index + 1 == count;
        let declared = expr::names_in(line.split('=').next().unwrap_or_default().as_bytes()).pop();
        // The end of a function pointer's parameters is no field.
        let declared = declared.filter(|_| line.matches('(').count() == line.matches(')').count());
        if count <= MOST_LINES
            || is_end
            || (kept < MOST_LINES && declared.is_some_and(|it| in_use.contains(it.as_str())))
        {
            text += &format!("{}{}\n", if is_end { "" } else { "  " }, clip(line, 200));
            kept += 1;
        } else if !text.ends_with("  ...\n") {
            text += "  ...\n";
        }
    }
    text
}
