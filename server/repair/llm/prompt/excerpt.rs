//! Numbered source. Of a long function it shows the lines that a guard depends on.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::fenced;
use crate::c::{Function, Source, StmtKind};
use crate::finding::Strategy;
use crate::repair::llm::Case;
use crate::repair::llm::case::Target;
use crate::repair::{expr, style, syntax};
use crate::text::Span;

/// Of one line, in characters.
const WIDTH: usize = 400;
/// The most lines of one declaration, condition or error path.
const PIECE: u32 = 8;

pub fn target(case: &Case, target: &Target, reach: usize) -> String {
    let function = target.function();
    let role = match (target.has(Strategy::Site), target.has(Strategy::Boundary)) {
        (true, true) => "the site and the boundary",
        (true, false) => "the site",
        _ => "the boundary",
    };
    let mut text = format!("`{}` in {}, {role}:\n\n", function.name, function.source.name);
    text += &fenced(&numbered(&function.source, &shown_lines(target, reach)));
    text + &callers(case, function, reach)
}

fn lines_of(source: &Source, span: Span) -> RangeInclusive<u32> {
    source.lines().line(span.start)..=source.lines().line(span.end.saturating_sub(1).max(span.start))
}

/// The return type often has a line of its own, before the function's span.
fn first_line(function: &Function) -> u32 {
    let (source, line) = (&*function.source, function.source.lines().line(function.span.start));
    let is_head = |line: &u32| {
        let text = line_text(source, *line);
        text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') && !text.ends_with([';', '}', '/'])
    };
    (1..line).rev().take(3).take_while(is_head).last().unwrap_or(line)
}

pub fn shown_lines(target: &Target, reach: usize) -> BTreeSet<u32> {
    let function = &**target.function();
    let (source, reach) = (&*function.source, reach as u32);
    let whole = first_line(function)..=*lines_of(source, function.span).end();
    if whole.end() - whole.start() <= 2 * reach {
        return whole.collect();
    }
    let piece = |span: Span| lines_of(source, span).take(PIECE.min(2 * reach) as usize);
    let mut shown: BTreeSet<u32> =
        piece(Span { end: function[function.body].span.start + 1, ..function.span }).collect();
    shown.extend(*whole.start()..source.lines().line(function.span.start));
    for (_, place) in &target.places {
        shown.extend(place.line.saturating_sub(reach)..=place.end_line + reach / 2);
        let around = function.ast.stmts().filter(|(_, it)| it.span.contains(place.span));
        for (id, stmt) in around {
            // The heads of the loops and branches around it, and its own statement.
            let end = syntax::condition(function, id).map_or(stmt.span.start + 1, |it| function[it].span.end);
            shown.extend(piece(if stmt.kind.children().is_empty() {
                stmt.span
            } else {
                Span { end, ..stmt.span }
            }));
        }
        let statement = text_near(source, place.line, 1);
        let names = expr::names_in(statement.as_bytes());

        let declared =
            function.ast.vars().filter(|(_, var)| names.contains(&var.name)).map(|(_, var)| var.span);
        shown.extend(declared.take(reach as usize * 2).flat_map(piece));

        let earlier = function.ast.exprs().rev().filter(|(_, it)| it.span.start < place.span.start);
        let assigned =
            earlier.filter(|(id, _)| target.values.iter().any(|it| syntax::modifies(function, *id, it)));
        shown.extend(assigned.take(3).flat_map(|(_, it)| piece(it.span)));
    }
    // How the function fails: its nearest error paths, its labels and its end.
    let first = target.places[0].1.span.start;
    let mut exits: Vec<_> = function
        .ast
        .stmts()
        .filter(|(_, it)| matches!(it.kind, StmtKind::If { then, .. } if syntax::leaves(function, then)))
        .collect();
    exits.sort_by_key(|(_, it)| it.span.start.abs_diff(first));
    shown.extend(exits.iter().take(1 + reach as usize / 8).flat_map(|(_, it)| piece(it.span)));
    let labels = function.ast.stmts().rev().filter(|(_, it)| matches!(it.kind, StmtKind::Label(_)));
    let labels = labels.take(1 + reach as usize / 8).map(|(_, it)| source.lines().line(it.span.start));
    shown.extend(labels.flat_map(|line| line..line + PIECE.min(reach)));
    shown.extend(whole.end().saturating_sub(PIECE.min(reach))..=*whole.end());
    shown.retain(|line| whole.contains(line));
    shown
}

pub fn line_text(source: &Source, line: u32) -> String {
    let Some(start) = source.lines().start(line) else { return String::new() };
    source.slice(Span { start, end: style::line_end(source, start) }).trim_end().chars().take(WIDTH).collect()
}

pub fn text_near(source: &Source, line: u32, reach: u32) -> String {
    (line.saturating_sub(reach).max(1)..=line + reach).map(|it| line_text(source, it) + "\n").collect()
}

fn numbered(source: &Source, lines: &BTreeSet<u32>) -> String {
    let mut text = String::new();
    for (index, &line) in lines.iter().enumerate() {
        if index > 0 && !lines.contains(&(line - 1)) {
            text += "...\n";
        }
        text += &format!("{line}|{}\n", line_text(source, line));
    }
    text
}

/// What callers make of the result tells which value means failure.
fn callers(case: &Case, function: &Function, reach: usize) -> String {
    if function.unit.resolve(&function.returns) == crate::c::Type::Void || reach < 6 {
        return String::new();
    }
    let is_visible = |it: &&std::sync::Arc<Source>| {
        it.name == function.source.name || function.source.exports(function.name)
    };
    let files = case.program.files_mentioning(function.name).filter(is_visible);
    let mut files: Vec<_> = files.filter(|it| !case.targets[0].context.is_attackers(&it.name)).collect();
    files.sort_by_key(|it| (it.name != function.source.name, it.name.as_str()));
    let calls = files.into_iter().flat_map(|source| {
        let bodies = source.functions().filter(|it| it.name != function.name.as_str());
        let words = bodies.flat_map(|it| source.lexemes(it.span));
        let calls = words.filter(|(_, text)| *text == function.name.as_bytes());
        calls.map(move |(it, _)| (source, source.lines().line(it.span.start)))
    });
    let show = |(source, line): (&std::sync::Arc<Source>, u32)| {
        format!("{}:\n{}", source.name, numbered(source, &(line..line + 3).collect()))
    };
    let text: String = calls.take(2).map(show).collect();
    if text.is_empty() { text } else { format!("\nHow it is called:\n\n{}", fenced(&text)) }
}

/// The value's stops outside the functions that may change.
pub fn elsewhere(case: &Case, reach: usize) -> Option<String> {
    let reach = (reach as u32 / 8).min(4);
    let finding = case.finding;
    let places = finding.site.iter().chain(finding.path.iter().filter_map(|step| step.place.as_ref()));
    let mut seen: Vec<&str> = case.targets.iter().map(|it| it.function().name.as_str()).collect();
    let mut text = String::new();
    for place in places.filter(|it| !case.targets[0].context.is_attackers(&it.file)).take(8) {
        if let Some(source) = case.program.source(&place.file).filter(|_| !seen.contains(&&*place.function)) {
            seen.push(&place.function);
            let lines = (place.line.saturating_sub(reach).max(1)..=place.line + reach).collect();
            text += &format!("{} in {}:\n{}", place.function, place.file, numbered(source, &lines));
        }
    }
    (!text.is_empty()).then(|| fenced(&text))
}
