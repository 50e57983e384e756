//! Takes out of expanded tokens what tree-sitter's grammar lacks or the analysis has no use for.

use crate::c::keyword::Keyword;
use crate::c::lex::Kind;
use crate::c::name::Name;
use crate::c::token::{Token, closing, nesting, text_at};
use crate::c::unit::Unit;

#[derive(Default)]
pub struct Tidied {
    pub tokens: Vec<Token>,
    pub never_returns: bool,
    pub is_packed: bool,
    pub is_destructor: bool,
    /// The function that each `cleanup` attribute names, with the index of the token after the attribute.
    pub cleanups: Vec<(Name, usize)>,
}

/// Stands for a type that `typeof` gives.
pub const UNKNOWN_TYPE: &str = "typeof";

pub fn tidy(unit: &Unit, tokens: &[Token]) -> Tidied {
    let mut tidied = Tidied { tokens: Vec::with_capacity(tokens.len()), ..Tidied::default() };
    let starts_type = |at: usize| {
        tokens.get(at).is_some_and(|token| match token.text.keyword() {
            Some(kind) => matches!(kind, Keyword::Basic | Keyword::Tag | Keyword::Qualifier),
            None => token.kind == Kind::Word && unit.is_typedef(token.text),
        })
    };
    // For each open bracket, whether it holds the arguments of a call inside a body.
    let mut brackets: Vec<bool> = Vec::new();
    let mut at = 0;
    while let Some(&token) = tokens.get(at) {
        let out = &mut tidied.tokens;
        let (previous, next) = (out.last().map_or("", Token::as_str), text_at(tokens, at + 1));
        // One token that stands for all up to the one at `last`.
        let replace = |kind, text, last: usize| Token {
            span: token.span.cover(tokens[last].span),
            from_macro: token.from_macro,
            ..Token::new(kind, text, token.span)
        };
        match (token.as_str(), token.text.keyword()) {
            (word, Some(Keyword::Noise)) => tidied.never_returns |= word == "_Noreturn",
            (_, Some(Keyword::Annotation)) | ("[", _) if !token.is("[") || next == "[" => {
                let open = (at..tokens.len().min(at + 4)).find(|&it| nesting(tokens[it].as_str()) > 0);
                let close = open.map_or(at, |open| closing(tokens, open));
                let says = |word| tokens[at..close].iter().any(|it| it.text.trim_matches('_') == word);
                tidied.never_returns |= says("noreturn");
                tidied.is_packed |= says("packed");
                tidied.is_destructor |= says("destructor");
                let cleanup =
                    tokens[at..close].windows(3).find(|it| it[0].text.trim_matches('_') == "cleanup");
                tidied.cleanups.extend(cleanup.map(|it| (it[2].text, out.len())));
                at = close;
            }
            (_, Some(Keyword::TypeOf)) if next == "(" => {
                at = closing(tokens, at + 1);
                out.push(replace(Kind::Word, UNKNOWN_TYPE, at));
            }
            (
                "offsetof"
                | "__builtin_offsetof"
                | "__builtin_types_compatible_p"
                | "_Alignof"
                | "__alignof__"
                | "__alignof"
                | "_Generic"
                | "static_assert",
                _,
            ) if next == "(" => {
                at = closing(tokens, at + 1);
                out.push(replace(Kind::Number, "?", at));
            }
            _ if token.kind == Kind::String || (token.is_identifier() && is_string(tokens, at + 1)) => {
                let (text, last) = joined_string(tokens, at);
                out.push(replace(Kind::String, &text, last));
                at = last;
            }
            // A type as an argument, as `va_arg` and undefined macros take it.
            _ if brackets.last() == Some(&true)
                && matches!(previous, "(" | ",")
                && starts_type(at)
                && let Some(last) = end_of_type(tokens, at) =>
            {
                out.push(replace(Kind::Number, "?", last));
                at = last;
            }
            // An attribute macro that no header defines.
            (word, None)
                if token.kind == Kind::Word
                    && {
                        let is_macro_like = word.starts_with("__") || !word.contains(char::is_lowercase);
                        let is_before =
                            matches!(previous, "" | ";" | "{" | "}" | "(" | "," | "static" | "extern")
                                && starts_type(at + 1)
                                && next != "const"
                                && !matches!(text_at(tokens, at + 2), ";" | "," | ")" | "=" | "[");
                        let follows_name = || {
                            out.len() > 1
                                && out[out.len() - 1].is_identifier()
                                && !unit.is_typedef(out[out.len() - 1].text)
                                && (out[out.len() - 2].is("*") || starts_type(at.wrapping_sub(2)))
                                && !matches!(
                                    out[out.len() - 2].as_str(),
                                    "struct" | "union" | "enum" | "const" | "static" | "typedef" | "extern"
                                )
                        };
                        let follows_prototype =
                            brackets.is_empty() && previous == ")" && matches!(next, ";" | "(");
                        is_before
                            || (is_macro_like
                                && (follows_prototype
                                    || follows_name()
                                    || is_between_statements(out, tokens, at)))
                    }
                    && !unit.is_typedef(token.text) =>
            {
                if next == "(" {
                    at = closing(tokens, at + 1);
                }
            }
            (text, _) => {
                if nesting(text) > 0 {
                    let before = text_at(out, out.len().wrapping_sub(2));
                    let is_call = out.last().is_some_and(Token::is_identifier)
                        && (before == "return"
                            || !before.ends_with(|it: char| it.is_alphanumeric() || matches!(it, '_' | '*')));
                    brackets.push(
                        text == "(" && is_call && !brackets.is_empty() && !starts_type(at.wrapping_sub(1)),
                    );
                } else if nesting(text) < 0 {
                    brackets.pop();
                }
                out.push(token);
            }
        }
        at += 1;
    }
    tidied
}

/// Whether the word at `at` stands alone before a statement, as a macro for a pragma does.
fn is_between_statements(before: &[Token], tokens: &[Token], at: usize) -> bool {
    let Some((previous, next)) = before.last().zip(tokens.get(at + 1)) else { return false };
    let starts_statement =
        next.is("{") || (next.text.keyword() == Some(Keyword::Other) && !next.is("sizeof"));
    match previous.as_str() {
        ";" => starts_statement || next.is("}") || next.kind == Kind::Directive,
        "{" | "}" => starts_statement,
        _ => previous.kind == Kind::Directive && (starts_statement || next.kind == Kind::Directive),
    }
}

fn is_string(tokens: &[Token], at: usize) -> bool {
    tokens.get(at).is_some_and(|token| token.kind == Kind::String)
}

/// Joins adjacent literals, and the undefined macros between them, which are mostly the likes of `PRId64`.
fn joined_string(tokens: &[Token], mut at: usize) -> (String, usize) {
    let mut text = String::from('"');
    while let Some(token) = tokens.get(at).filter(|it| it.kind == Kind::String || it.is_identifier()) {
        match token.text.split_once('"') {
            Some((_, rest)) => text.push_str(rest.strip_suffix('"').unwrap_or(rest)),
            None if text_at(tokens, at + 1) == "(" => at = closing(tokens, at + 1),
            None => text.push('d'),
        }
        at += 1;
    }
    (text + "\"", at - 1)
}

/// The last token of an argument that is nothing but a type.
fn end_of_type(tokens: &[Token], start: usize) -> Option<usize> {
    let words = tokens[start..].iter().take_while(|token| token.kind == Kind::Word).count();
    let stars = tokens[start + words..].iter().take_while(|token| token.is("*") || token.is("const")).count();
    let end = start + words + stars;
    // A lone name may be a variable that hides a typedef, and parses as an argument anyway.
    let is_lone_name = end == start + 1 && tokens[start].is_identifier();
    (!is_lone_name && matches!(text_at(tokens, end), "," | ")")).then(|| end - 1)
}

/// A longer initializer is not worked out.
const MOST_CONSTANT_TOKENS: usize = 48;

/// File-scope tokens without initializers and function bodies. A table keeps its length, and a `const` or `static` number its value.
pub fn without_bodies(tokens: &[Token]) -> Vec<Token> {
    let mut out: Vec<Token> = Vec::new();
    let mut at = 0;
    while let Some(&token) = tokens.get(at) {
        let is_after = |text| out.last().is_some_and(|last| last.is(text));
        if token.is("=") {
            let mut depth = 0;
            let length = tokens[at..].iter().take_while(|token| {
                depth += nesting(token.as_str());
                depth > 0 || !matches!(token.as_str(), "," | ";")
            });
            let end = at + length.count();
            let brackets = (1..out.len()).rev().take(16).find(|&it| out[it - 1].is("[") && out[it].is("]"));
            if let Some(close) = brackets.filter(|_| is_after("]")) {
                let count = elements(&tokens[at + 1..end]).map_or("?".to_owned(), |count| count.to_string());
                out.insert(close, Token::new(Kind::Number, &count, token.span));
            } else if end - at <= MOST_CONSTANT_TOKENS
                && out.iter().any(|it| it.is("const") || it.is("static"))
                && !tokens[at..end].iter().any(|it| it.is("{"))
            {
                out.extend(&tokens[at..end]);
            }
            at = end;
        } else if token.is("{") && is_after(")") {
            out.push(Token::new(Kind::Punct, ";", token.span));
            at = closing(tokens, at) + 1;
        } else {
            let end = if token.is("{") { closing(tokens, at) } else { at } + 1;
            out.extend(&tokens[at..end]);
            at = end;
        }
    }
    out
}

/// How many elements a list has, unless it has designators.
fn elements(list: &[Token]) -> Option<usize> {
    let inner = list.get(1..list.len().checked_sub(1)?).filter(|_| list[0].is("{"))?;
    let (mut depth, mut count, mut is_at_start) = (0, 0, true);
    for token in inner {
        if is_at_start && token.is("[") {
            return None;
        }
        count += usize::from(is_at_start);
        depth += nesting(token.as_str());
        is_at_start = depth == 0 && token.is(",");
    }
    Some(count)
}
