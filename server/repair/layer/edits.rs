//! Has the host's sources use the layer: an `#include` in each, and a first line in each callback.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::survey::Survey;
use crate::analysis::layered::{self, CALLBACK};
use crate::c::{Function, Source, TokenKind};
use crate::finding::Edit;
use crate::paths::base_name;
use crate::repair::style::{Style, indent_at, line_end, starts_line};
use crate::repair::syntax::{directive, track_conditional};
use crate::repair::{edit, header};
use crate::text::Span;

/// By file. `layer` is the path of its header.
pub fn all(survey: &Survey, layer: &str) -> BTreeMap<String, Vec<Edit>> {
    let mut all: BTreeMap<String, Vec<Edit>> = BTreeMap::new();
    for (file, (source, offset)) in
        survey.files.iter().filter(|(_, it)| !layered::includes_before(&it.0, layer, it.1, CALLBACK))
    {
        let line = format!("#include \"{}\"", header::relative(file, layer));
        all.entry(file.clone()).or_default().push(header::insert_line(
            source,
            after_includes(source, *offset),
            &line,
        ));
    }
    for (name, function) in survey.callbacks.iter().filter(|it| layered::marked_as(it.1).is_none()) {
        all.entry(function.source.name.to_string())
            .or_default()
            .push(first_line(function, &format!("{CALLBACK}({name});")));
    }
    all
}

/// The end of the last `#include` before `offset`, or of the conditional or the `extern "C"` that holds it.
fn after_includes(source: &Source, offset: u32) -> Option<u32> {
    let (mut open, mut braces, mut places) = (Vec::new(), 0, Vec::new());
    // The depths of the last `#include`, until what is around it has been closed.
    let mut pending: Option<(usize, i32)> = None;
    for (lexeme, text) in source.lexemes(Span { start: 0, end: offset }) {
        braces += i32::from(text == b"{") - i32::from(text == b"}");
        track_conditional(&mut open, lexeme.span.start, text);
        let is_include =
            directive(text) == Some(b"include") && source.function_around(lexeme.span.start).is_none();
        if is_include || pending.is_some_and(|it| open.len() < it.0 || braces < it.1) {
            pending = Some((open.len(), braces));
            let is_whole_line =
                lexeme.kind == TokenKind::Directive || line_end(source, lexeme.span.end) < offset;
            places.extend((braces == 0 && is_whole_line).then(|| (lexeme.span.end, open.clone())));
        }
    }
    places.into_iter().rfind(|it| open.starts_with(&it.1)).map(|it| it.0)
}

/// Puts `line` before the one by which `source` includes the layer, be that among its `edits` or there already.
pub fn before_include(source: &Source, layer: &str, line: &str, edits: &mut Vec<Edit>) {
    let line = format!("{line}{}", Style::of(source).newline);
    let includes = |text: &[u8]| text.find("#include").filter(|_| text.contains_str(base_name(layer)));
    if let Some((at, edit)) = edits.iter_mut().find_map(|it| Some((includes(&it.text)?, it))) {
        edit.text.splice(at..at, line.bytes());
    } else if let Some((directive, _)) = source.directives(source.whole()).find(|it| includes(it.1).is_some())
    {
        edits.push(edit::insert(directive.span.start, &line));
    }
}

pub fn first_line(function: &Function, line: &str) -> Edit {
    let (source, body, style) =
        (&function.source, function[function.body].span, Style::of_function(function));
    let first = source
        .lexemes(body)
        .skip(1)
        .find(|it| it.0.kind != TokenKind::Directive)
        .map_or(body.end, |it| it.0.span.start);
    let rest = &source.text()[body.start as usize + 1..line_end(source, body.start) as usize];
    if !rest.trim_ascii().is_empty() || !starts_line(source, first) {
        return edit::insert(body.start + 1, &format!(" {line}"));
    }
    let indent = indent_at(source, first);
    let indent = if first + 1 == body.end { style.deeper(&indent, 1) } else { indent };
    edit::insert(line_end(source, body.start), &format!("{}{indent}{line}", style.newline))
}
