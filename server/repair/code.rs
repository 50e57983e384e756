//! Pieces of C as text. Each `char` of such a string stands for one byte, so that code in any encoding
//! can be moved without harm.

use crate::c::{ExprId, ExprKind, Function, Source};
use crate::finding::Edit;
use crate::text::Span;

pub fn from_bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| char::from(byte)).collect()
}

pub fn slice(source: &Source, span: Span) -> String {
    from_bytes(&source.text()[span.range()])
}

/// An expression as the file spells it, or else as its macros expand.
pub fn of(function: &Function, expr: ExprId) -> String {
    match function[expr].kind {
        _ if function[expr].is_spelled => slice(&function.source, function[expr].span),
        // Macros put their parameters in parentheses.
        ExprKind::Member { base, field, is_arrow } => {
            format!("{}{}{field}", postfix_operand(&of(function, base)), if is_arrow { "->" } else { "." })
        }
        _ => from_bytes(function.text(expr).as_bytes()),
    }
}

pub fn replace(span: Span, code: &str) -> Edit {
    Edit { span, text: code.chars().map(|byte| byte as u8).collect() }
}

pub fn insert(at: u32, code: &str) -> Edit {
    replace(Span { start: at, end: at }, code)
}

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Words, and each other character that is not white space.
fn pieces(code: &str) -> Vec<&str> {
    each_piece(code).collect()
}

fn each_piece(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|it: char| it.is_ascii_whitespace() || it == super::style::BREAK);
        let first = rest.chars().next()?;
        let word = rest.find(|it| !is_word(it)).unwrap_or(rest.len());
        let piece;
        (piece, rest) = rest.split_at(if rest.starts_with("->") { 2 } else { word.max(first.len_utf8()) });
        Some(piece)
    })
}

pub fn is_same(a: &str, b: &str) -> bool {
    each_piece(a).eq(each_piece(b))
}

/// Whether `part` is a subexpression of `code`, as far as the spelling tells.
pub fn holds(code: &str, part: &str) -> bool {
    let (code, part) = (pieces(code), pieces(part));
    let is_field = |at: usize| at > 0 && matches!(code[at - 1], "." | "->");
    !part.is_empty() && code.windows(part.len()).enumerate().any(|(at, it)| it == part && !is_field(at))
}

/// The identifiers that are not fields.
pub fn names(code: &str) -> Vec<&str> {
    let pieces = pieces(code);
    let is_name = |&(at, piece): &(usize, &&str)| {
        piece.starts_with(|it: char| is_word(it) && !it.is_ascii_digit())
            && (at == 0 || !matches!(pieces[at - 1], "." | "->"))
    };
    pieces.iter().enumerate().filter(is_name).map(|(_, piece)| *piece).collect()
}

fn has_operator(code: &str, operators: &str) -> bool {
    let mut depth = 0;
    pieces(code).into_iter().any(|piece| {
        depth += i32::from(matches!(piece, "(" | "[")) - i32::from(matches!(piece, ")" | "]"));
        depth == 0 && piece.len() == 1 && operators.contains(piece)
    })
}

/// `code`, fit to stand beside a binary operator.
pub fn operand(code: &str) -> String {
    if has_operator(code.trim_start_matches(['*', '&']), "+-*/%<>=&|^?,") {
        format!("({code})")
    } else {
        code.to_owned()
    }
}

/// `code`, fit to stand before `->` or `[`.
pub fn postfix_operand(code: &str) -> String {
    if code.starts_with(['*', '&', '(']) { format!("({code})") } else { operand(code) }
}

/// The lower-case words of an identifier: `pixLastError` has `pix`, `last` and `error`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = '_';
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push('_');
        }
        spaced.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    let words = spaced.split(|it: char| !it.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Whether a word of `name` is in `list`, where `err*` and `*free` stand for words that start or end so.
pub fn says(name: &str, list: &str) -> bool {
    let fits = |word: &str, entry: &str| match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(end), _) => word.ends_with(end),
        (_, Some(start)) => word.starts_with(start),
        _ => word == entry,
    };
    // Most names hold no entry at all, which is seen without taking them apart.
    let may_fit = |entry: &str| {
        let entry = entry.trim_matches('*').as_bytes();
        let mut parts = name.as_bytes().windows(entry.len());
        parts.any(|part| part[0].eq_ignore_ascii_case(&entry[0]) && part.eq_ignore_ascii_case(entry))
    };
    list.split_ascii_whitespace()
        .filter(|entry| may_fit(entry))
        .any(|entry| words(name).iter().any(|word| fits(word, entry)))
}
