//! Puts the header of oracles into the project, and its `#include` into a file.

use std::path::Path;

use bstr::ByteSlice;

use super::context::{Context, Detail};
use super::draft::Draft;
use super::style::{Style, line_end};
use super::syntax::{directive, track_conditional};
use super::{edit, isolation};
use crate::c::{Source, TokenKind, library};
use crate::finding::{Edit, Refusal};
use crate::text::{Span, without_bom};

pub const TEXT: &[u8] = include_bytes!("../../snippets/civguard.h");
pub const NAME: &str = "civguard.h";
/// How the last parts of the header start, each with a name that shows it to be there. They need nothing that an
/// older header lacks, so that one can be given them.
const PARTS: [(&str, &str); 2] =
    [("/* ---- Ownership", "civguard_owner"), ("/* civguard_fail(message)", library::STOP)];

/// Whether it is this version of the header, with any line ends.
pub fn is_header(text: &[u8]) -> bool {
    text.iter().filter(|&&byte| byte != b'\r').eq(TEXT)
}

/// Whether it is some version of the header.
pub fn has_oracles(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"#define CIVGUARD_H").is_some()
}

pub fn is_needed_by(edit: &Edit) -> bool {
    crate::checks::header_functions().chain(["CIVGUARD_"]).any(|it| edit.text.contains_str(it))
}

/// Makes `edits` to the context's file, and gives that and the project the headers that they need.
pub fn edit_with_headers(
    draft: &mut Draft,
    context: &Context,
    mut edits: Vec<Edit>,
    is_last: bool,
) -> Result<(), Refusal> {
    let spells = |name: &str| edits.iter().any(|it| it.text.contains_str(name));
    let file = &context.function.source.name;
    if !edits.iter().any(is_needed_by) {
        return draft.edit(file, edits, is_last);
    }
    let header = location(context);
    if let Some(layer) = context.isolation().and_then(|it| it.0.layer.as_ref()) {
        edits.extend((context.detail != Detail::Sketch).then(|| include(context, &layer.header)).flatten());
        return draft.edit(file, edits, is_last);
    }
    let owner =
        context.isolation().filter(|it| spells(&it.0.owner())).map(|_| isolation::header(context, &header));
    let needs = [owner.is_some(), spells(library::STOP)];
    let included = owner.as_ref().map_or(&header, |it| &it.0);
    edits.extend((context.detail != Detail::Sketch).then(|| include(context, included)).flatten());
    draft.edit(file, edits, is_last)?;
    if let Some((file, text)) = owner {
        let old = draft.text(&file).unwrap_or_default();
        if old.replace("\r", "") != text.as_bytes() {
            draft.edit(&file, vec![edit::replace(Span::new(0, old.len()), &text)], is_last)?;
        }
    }
    provide(draft, &header, needs, is_last)
}

/// Gives the project the header at `file` or, if its own copy is older, the `PARTS` that it `needs`.
pub fn provide(draft: &mut Draft, file: &str, needs: [bool; 2], is_last: bool) -> Result<(), Refusal> {
    let Some(old) = draft.text(file) else {
        return draft.edit(file, vec![Edit { span: Span::default(), text: TEXT.to_vec() }], is_last);
    };
    let end = |text: &[u8]| text.rfind("#endif");
    let bounds = Vec::from_iter(PARTS.iter().filter_map(|it| TEXT.find(it.0)).chain(end(TEXT)));
    let lacking =
        (0..PARTS.len()).filter(|&it| needs[it] && has_oracles(&old) && !old.contains_str(PARTS[it].1));
    let added = Vec::from_iter(lacking.map(|it| &TEXT[bounds[it]..bounds[it + 1]])).concat();
    let newline = if old.contains_str("\r\n") { "\r\n" } else { "\n" };
    match end(&old).filter(|_| !added.is_empty()) {
        Some(at) => {
            draft.edit(file, vec![edit::insert(at as u32, &added.replace("\n", newline)[..])], is_last)
        }
        None => Ok(()),
    }
}

/// Where the project has the header, or is to get it. Relative to the root.
fn location(context: &Context) -> String {
    let file = context.function.source.name.as_str();
    if let Some(header) = &context.policy.fix.header {
        return header.trim_start_matches("./").to_owned();
    }
    let beside = |file: &str| format!("{}{NAME}", &file[..file.rfind('/').map_or(0, |at| at + 1)]);
    let copies = context.program.namesakes(NAME).map(|source| source.name.as_str());
    // The attacker's own copy is the attacker's to change.
    let copies = copies.filter(|copy| *copy == beside(file) || !context.is_in_attackers_folder(copy));
    if let Some(copy) = copies.min_by_key(|copy| (relative(file, copy).matches('/').count(), *copy)) {
        return copy.to_owned();
    }
    let headers = context.function.unit.sources().filter(|source| source.is_in_project);
    let shared = headers.map(|source| beside(&source.name)).find(|it| *it == format!("include/{NAME}"));
    let top = file.split_once('/').map(|(folder, _)| format!("{folder}/{NAME}"));
    shared
        .into_iter()
        .chain(top)
        .find(|it| !context.is_in_attackers_folder(it))
        .unwrap_or_else(|| beside(file))
}

/// `header` as `file` has to name it, so that the compiler needs no `-I`.
pub fn relative(file: &str, header: &str) -> String {
    let (file, header): (Vec<_>, Vec<_>) = (file.split('/').collect(), header.split('/').collect());
    let folders = &file[..file.len() - 1];
    let shared = folders.iter().zip(&header).take_while(|(a, b)| a == b).count();
    "../".repeat(folders.len() - shared) + &header[shared..].join("/")
}

/// The edit that makes the oracles usable in the context's function, unless they are.
fn include(context: &Context, header: &str) -> Option<Edit> {
    let source = &context.function.source;
    let base_name = Path::new(header).file_name()?.as_encoded_bytes();
    let lines = Includes::before(source, context.function.name_span.start, base_name);
    let is_spelled_out = memchr::memmem::find(source.text(), base_name).is_some();
    if lines.has_header || (!is_spelled_out && context.function.unit.sources().any(|it| it.name == header)) {
        return None;
    }
    let line = format!("#include \"{}\"", relative(&source.name, header));
    Some(insert_line(source, lines.last, &line))
}

/// Puts `line`, which includes the header called `base_name`, after the file's other includes.
pub fn include_line(context: &Context, base_name: &[u8], line: &str) -> Edit {
    insert_line(
        &context.function.source,
        Includes::before(&context.function.source, context.function.name_span.start, base_name).last,
        line,
    )
}

/// Puts `line` after the one that holds the offset `last`, or else at the top.
pub fn insert_line(source: &Source, last: Option<u32>, line: &str) -> Edit {
    let newline = Style::of(source).newline;
    match (last, preamble_end(source)) {
        (Some(end), _) => edit::insert(line_end(source, end), &format!("{newline}{line}")),
        (None, Some(end)) => edit::insert(end, &format!("{newline}{newline}{line}")),
        (None, None) => {
            let start = source.text().len() - without_bom(source.text()).len();
            edit::insert(start as u32, &format!("{line}{newline}{newline}"))
        }
    }
}

struct Includes {
    has_header: bool,
    /// The end of the directive that the new line is to follow.
    last: Option<u32>,
}

impl Includes {
    fn before(source: &Source, offset: u32, base_name: &[u8]) -> Self {
        let first_function = source.functions().next().map_or(offset, |it| it.name_span.start.min(offset));
        let (mut open, mut braces) = (Vec::new(), 0);
        // Each with the conditionals around it.
        let (mut places, mut copies) = (Vec::new(), Vec::new());
        let (mut has_hidden_include, mut has_hidden_settings) = (false, false);
        let later = source.directives(Span { start: first_function, end: offset });
        for (lexeme, text) in source.lexemes(Span { start: 0, end: first_function }).chain(later) {
            braces += i32::from(text == b"{") - i32::from(text == b"}");
            track_conditional(&mut open, lexeme.span.start, text);
            let holds = |part: &[u8]| memchr::memmem::find(text, part).is_some();
            let is_leading = lexeme.span.end <= first_function && braces == 0;
            match directive(text) {
                Some(b"include") if holds(base_name) => copies.push(open.clone()),
                Some(b"include") if is_leading => {
                    places.push((lexeme.span.end, open.clone()));
                    has_hidden_include |= !open.is_empty();
                    has_hidden_settings |= !open.is_empty() && holds(b"conf");
                }
                // The header has to follow `config.h`, even one that is included conditionally.
                Some(b"endif") if is_leading && open.is_empty() && has_hidden_include => {
                    if has_hidden_settings || places.iter().all(|(_, open)| !open.is_empty()) {
                        places.push((lexeme.span.end, Vec::new()));
                    }
                    (has_hidden_include, has_hidden_settings) = (false, false);
                }
                _ => {}
            }
        }
        // A conditional around the whole of the function, such as an include guard, is the last resort.
        let fitting = places.into_iter().filter(|(_, around)| open.starts_with(around));
        Self {
            has_header: copies.iter().any(|around| open.starts_with(around)),
            last: fitting.max_by_key(|(end, around)| (around.is_empty(), *end)).map(|(end, _)| end),
        }
    }
}

/// In a file that includes nothing, the end of its leading `#define`s, or else of its opening comment.
fn preamble_end(source: &Source) -> Option<u32> {
    let leading = source.lexemes(source.whole()).take_while(|(it, _)| it.kind == TokenKind::Directive);
    let defines = leading.take_while(|(_, text)| directive(text) == Some(b"define")).last();
    if let Some((last, _)) = defines {
        return Some(line_end(source, last.span.end));
    }
    let first_token = source.lexemes(source.whole()).next()?.0.span.start as usize;
    let comments = &source.text()[..first_token];
    let end = line_end(source, memchr::memmem::find(comments, b"*/")? as u32);
    let next_line = source.lines().start(source.lines().line(end) + 1)?;
    (line_end(source, next_line) == next_line).then_some(end)
}
