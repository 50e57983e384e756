//! Lays a frame over C++, and finds the unit on its line. No types are known, and no value is followed through calls.

use std::sync::Arc;

use bstr::ByteSlice;

use super::landmarks::line_for;
use super::locate::{keep_best, mapped};
use crate::c::arguments::{addressed, argument};
use crate::c::{CppUses, Program, Source, shared_suffix};
use crate::finding::{Carrier, Crash, Frame, Place, Role};
use crate::policy::Policy;
use crate::text::Span;

/// The project's file that alone fits the frame, if that is C++.
pub fn source(program: &Program, policy: &Policy, frame: &Frame) -> Option<Arc<Source>> {
    let path = mapped(policy, frame.file.as_ref().filter(|_| !frame.is_sanitizer)?);
    let name = frame.function.as_deref().unwrap_or_default();
    let headers = program.namesakes(&path).filter(|_| name.contains("::"));
    let word =
        name.rsplit("::").next().unwrap_or(name).split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let fits = |source: &&Arc<Source>| {
        let parts = path.split('/').count().min(source.name.split('/').count());
        // The compiler names a lambda, so its name is nowhere in the text.
        shared_suffix(&path, &source.name) == parts
            && word.is_none_or(|word| word == "operator" || source.text().contains_str(word))
    };
    let mut fits: Vec<_> = program.cpp().namesakes(&path).chain(headers).filter(fits).collect();
    keep_best(&mut fits, |source| shared_suffix(&path, &source.name));
    fits.pop().filter(|_| fits.is_empty()).cloned()
}

/// The frame's whole line, followed through edits that are not saved.
pub fn place(source: &Source, frame: &Frame) -> Option<Place> {
    let (reported, lines) = (frame.line?, source.lines());
    let mut all = (1..).take_while(|&line| lines.start(line).is_some());
    let line = all.find(|&line| line_for(frame, source, line) == reported)?;
    let start = lines.start(line)? as usize;
    let text = &source.text()[start..lines.start(line + 1).map_or(source.text().len(), |it| it as usize)];
    let start = start + text.len() - text.trim_ascii_start().len();
    let span = Some(Span::new(start, start + text.trim_ascii().len())).filter(|it| it.start < it.end)?;
    let defined = || source.function_around(span.start).map(|it| it.name.into_owned());
    Some(at(source, span, frame.function.clone().or_else(defined).unwrap_or_else(|| "?".into())))
}

fn at(source: &Source, span: Span, function: String) -> Place {
    let [(line, column), (end_line, end_column)] =
        [span.start, span.end].map(|at| source.lines().position(source.text(), at));
    let file = source.name.to_string();
    Place { file, line, column, end_line, end_column, function, role: Role::Presence, unit: None, span }
}

/// The variable that the crash on `line` comes of: the one that has the altered value, or else the line's only operand.
pub fn unit(source: &Source, line: &Place, crash: &Crash) -> Option<Place> {
    let around = source.item_around(line.span.start)?;
    let (uses, text) = (CppUses::new(source.text(), around), |it: Span| &source.text()[it.range()]);
    let operands = Vec::from_iter(uses.operands.iter().copied().filter(|&it| line.span.contains(it)));
    let limits = uses
        .loops
        .iter()
        .filter(|it| it[2].start < line.span.end && line.span.start < it[2].end)
        .map(|it| it[1]);
    let indexes = uses.subscripts.iter().map(|it| it[1]).filter(|&it| line.span.contains(it));
    let span = match holder(source, &uses, line, crash) {
        Some(holder) => {
            operands.iter().copied().chain(indexes).chain(limits).find(|&it| text(it) == holder)?
        }
        None => {
            let words = Vec::from_iter(source.lexemes(line.span).map(|it| it.1));
            let has_index = words.windows(2).any(|it| it[0] == b"[" && !it[1][0].is_ascii_digit());
            *operands
                .first()
                .filter(|&&first| !has_index && operands.iter().all(|&it| text(it) == text(first)))?
        }
    };
    let is_passed = source
        .lexemes(Span { start: span.end, ..around })
        .next()
        .is_some_and(|it| matches!(it.1, b"," | b")"));
    let role = if is_passed { Role::Forward } else { Role::Consume };
    Some(Place { role, unit: Some(source.slice(span).into()), ..at(source, span, line.function.clone()) })
}

/// The name of the variable in which the fuzzer's value has arrived, if that was in the function of the crash.
fn holder<'a>(source: &'a Source, uses: &CppUses, line: &Place, crash: &Crash) -> Option<&'a [u8]> {
    let (injection, text) = (crash.injection.as_ref()?, |it: Span| &source.text()[it.range()]);
    let entry = &injection.plan.cause()?.function;
    let words = |span: Span| Vec::from_iter(source.lexemes(span).map(|it| it.1));
    if let Some(Carrier::Argument { argument: number }) = injection.carrier {
        let function = source.function_around(line.span.start).filter(|it| it.name == *entry)?;
        let head = words(Span { start: function.name_span.start, ..function.span });
        return argument(&head, number.checked_sub(1)?).pop();
    }
    let call = injection.call.as_ref().filter(|it| it.function.as_ref() == Some(&line.function))?;
    let distance = |it: Span| {
        line_for(call, source, source.lines().line(it.start)).abs_diff(call.line.unwrap_or_default())
    };
    let &[name, arguments] =
        uses.calls.iter().filter(|it| text(it[0]) == entry.as_bytes()).min_by_key(|it| distance(it[0]))?;
    match *injection.carrier.as_ref()? {
        Carrier::Result => uses.assignments.iter().rfind(|it| it[1].contains(name)).map(|it| text(it[0])),
        Carrier::OutParameter { argument: number } => {
            let own = argument(&words(name.cover(arguments)), number.checked_sub(1)?);
            addressed(&own).or(own.last().copied())
        }
        _ => None,
    }
}
