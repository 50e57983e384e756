//! A region, and the edits that send its calls through the contained wrapper.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::event::relative;
use super::header::{self, Header};
use crate::c::{Name, Program, Source, TokenKind};
use crate::finding::{Edit, FileChange};
use crate::paths::folder_of;
use crate::text::Span;

/// The macro that goes around a call.
pub const MACRO: &str = "CIVGUARD_CONTAINED";

/// The calls that run under one allowlist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub function: String,
    /// If this is set, only the calls in this function are contained.
    pub caller: Option<String>,
}

pub struct Call {
    pub callee: String,
    pub caller: String,
    /// The call, from its name to the closing parenthesis.
    pub span: Span,
    pub is_wrapped: bool,
}

pub struct Wrapping {
    pub region: Region,
    /// The generated header as the project has it, or a new one with empty lists.
    pub header: Header,
    /// The calls that are not wrapped yet.
    pub edits: Vec<FileChange>,
    /// The files in which a macro or a header calls the function too.
    pub missed: BTreeSet<String>,
}

impl fmt::Display for Region {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.caller {
            Some(caller) => write!(out, "the call of `{}` in `{caller}`", self.function),
            None => write!(out, "each call of `{}`", self.function),
        }
    }
}

impl Region {
    /// A function's calls of itself are inside its region already.
    pub fn calls(&self, source: &Source) -> Vec<Call> {
        let mut calls = calls(source, |caller| self.caller.as_ref().is_none_or(|it| it == caller));
        calls.retain(|call| call.callee == self.function && call.caller != self.function);
        calls
    }
}

impl Wrapping {
    pub fn new(program: &Program, is_trusted: &dyn Fn(&str) -> bool, region: &Region) -> Result<Self> {
        let name = &region.function;
        let files =
            program.files_mentioning(Name::from(name)).filter(|it| is_trusted(&it.name) && !it.is_test());
        let files: Vec<_> = files.filter(|it| header::function_of(&it.name).is_none()).collect();
        let callers = files.iter().filter(|it| it.name.ends_with(".c")).map(|&it| (it, region.calls(it)));
        let callers: Vec<_> = callers.filter(|(_, calls)| !calls.is_empty()).collect();
        let (first, _) = callers.first().with_context(|| match &region.caller {
            Some(caller) => format!("no function `{caller}` of a trusted C file calls `{name}` by name"),
            None => format!("no trusted C file of the project calls `{name}` by name"),
        })?;
        let is_common =
            |folder: &&Path| callers.iter().all(|(it, _)| Path::new(it.name.as_str()).starts_with(folder));
        let folder =
            Path::new(first.name.as_str()).ancestors().skip(1).find(is_common).unwrap_or(Path::new(""));
        let header =
            Header::existing(program, name).map_or_else(|| Header::new(program, first, name, folder), Ok)?;
        let edits =
            callers.iter().filter_map(|(source, calls)| wrap(program, source, calls, &header)).collect();
        let is_missed = |source: &&&Arc<Source>| {
            let is_macro = |text: &[u8]| {
                let text = String::from_utf8_lossy(text);
                text.contains("define") && text.contains(&format!("{name}("))
            };
            let mut lexemes = source.lexemes(source.whole());
            (!source.name.ends_with(".c")
                && !source.name.ends_with(super::RUNTIME)
                && !region.calls(source).is_empty())
                || lexemes.any(|(it, text)| it.kind == TokenKind::Directive && is_macro(text))
        };
        let missed = files.iter().filter(|_| region.caller.is_none()).filter(is_missed);
        Ok(Self {
            region: region.clone(),
            header,
            edits,
            missed: missed.map(|it| it.name.to_string()).collect(),
        })
    }
}

fn wrap(program: &Program, source: &Arc<Source>, calls: &[Call], header: &Header) -> Option<FileChange> {
    let insert = |at: u32, text: &str| Edit { span: Span { start: at, end: at }, text: text.into() };
    let bare: Vec<_> = calls.iter().filter(|call| !call.is_wrapped).collect();
    let first = bare.first()?;
    let around = |call: &&Call| [insert(call.span.start, &format!("{MACRO}(")), insert(call.span.end, ")")];
    let mut edits: Vec<_> = bare.iter().flat_map(around).collect();
    let path = relative(Path::new(folder_of(&source.name)), Path::new(&header.file));
    let include = format!("#include \"{}\"", path.display());
    let holds = |text: &str| memchr::memmem::find(source.text(), text.as_bytes());
    if holds(&include).is_none_or(|at| at > first.span.start as usize) {
        let declaration =
            program.unit_of(source).object(first.callee.as_str().into()).map(|it| it.declared_in.name);
        let place = include_place(source, first.span.start, declaration.is_some_and(|it| it != source.name));
        let is_after_code =
            source.text()[..place as usize].trim_ascii_end().last().is_some_and(|it| b";}".contains(it));
        let newline = if holds("\r\n").is_some() { "\r\n" } else { "\n" };
        edits.push(insert(place, &format!("{}{include}{newline}", if is_after_code { newline } else { "" })));
    }
    edits.sort_by_key(|edit| edit.span.start);
    Some(FileChange { file: source.name.to_string(), before: source.shared_text().cloned(), edits })
}

/// The calls by name, as the text has them, in the functions that are wanted.
pub fn calls(source: &Source, is_wanted: impl Fn(&str) -> bool) -> Vec<Call> {
    const KEYWORDS: [&str; 6] = ["if", "while", "for", "switch", "return", "sizeof"];
    let mut calls = Vec::new();
    for function in source.functions().filter(|function| is_wanted(&function.name)) {
        let body: Vec<_> = source.lexemes(function.span).skip_while(|(_, text)| *text != b"{").collect();
        let mut open = Vec::new();
        for (index, (lexeme, text)) in body.iter().enumerate() {
            open.extend((*text == b"(").then_some(index));
            let Some(start @ 2..) = (*text == b")").then(|| open.pop()).flatten() else { continue };
            let ((before, word), (name, callee)) = (&body[start - 2], &body[start - 1]);
            let callee = String::from_utf8_lossy(callee).into_owned();
            let is_declared = before.kind == TokenKind::Word && !matches!(*word, b"return" | b"else" | b"do");
            if name.kind == TokenKind::Word
                && !is_declared
                && !matches!(*word, b"." | b"->")
                && !KEYWORDS.contains(&callee.as_str())
            {
                calls.push(Call {
                    callee,
                    caller: function.name.to_string(),
                    span: Span { start: name.span.start, end: lexeme.span.end },
                    is_wrapped: start > 2 && *word == b"(" && body[start - 3].1 == MACRO.as_bytes(),
                });
            }
        }
    }
    calls.sort_by_key(|call| call.span.start);
    calls
}

/// The start of a line before `call` that is in no conditional and no braces, and follows the declaration.
fn include_place(source: &Source, call: u32, is_in_header: bool) -> u32 {
    let (mut conditionals, mut braces, mut place) = (0, 0, None);
    let mut has_hidden_include = false;
    let caller =
        source.functions().find(|function| function.span.end > call).map_or(call, |it| it.span.start);
    for (lexeme, text) in source.lexemes(Span { start: 0, end: caller }) {
        let directive = text.strip_prefix(b"#").filter(|_| lexeme.kind == TokenKind::Directive);
        let is = |word: &[u8]| directive.is_some_and(|it| it.trim_ascii_start().starts_with(word));
        conditionals += i32::from(is(b"if")) - i32::from(is(b"endif"));
        braces += i32::from(text == b"{") - i32::from(text == b"}");
        has_hidden_include |= is(b"include");
        let ends_item = !is_in_header && matches!(text, b";" | b"}");
        if conditionals == 0 && braces == 0 && (std::mem::take(&mut has_hidden_include) || ends_item) {
            place = source.lines().start(source.lines().line(lexeme.span.end - 1) + 1);
        }
    }
    place.filter(|&place| place <= caller).unwrap_or(caller)
}
