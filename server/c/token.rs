//! A token with its text and its origin, as the preprocessor and the parser see it.

use super::lex::{Kind, Lexeme, Lexer};
use super::name::Name;
use crate::text::Span;

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub text: Name,
    /// Where the file spells it. For a token out of a macro's body, that is the macro's whole call.
    pub span: Span,
    pub from_macro: bool,
    /// It named a macro inside that macro's own expansion, so it is never expanded.
    pub is_painted: bool,
}

impl Token {
    pub fn new(kind: Kind, text: &str, span: Span) -> Self {
        Self { kind, text: text.into(), span, from_macro: false, is_painted: false }
    }

    pub fn of(lexeme: Lexeme, text: &[u8]) -> Self {
        let Lexeme { kind, span } = lexeme;
        Self { kind, text: Name::of(&text[span.range()]), span, from_macro: false, is_painted: false }
    }

    pub fn as_str(&self) -> &'static str {
        self.text.as_str()
    }

    pub fn is(&self, text: &str) -> bool {
        self.as_str() == text
    }

    /// A word that is no keyword.
    pub fn is_identifier(&self) -> bool {
        self.kind == Kind::Word && self.text.keyword().is_none()
    }
}

/// The tokens in a part of `text`, without comments.
pub fn tokens(text: &[u8], span: Span) -> impl Iterator<Item = Token> {
    let lexemes = Lexer::within(text, span).filter(|lexeme| lexeme.kind != Kind::Comment);
    lexemes.map(|lexeme| Token::of(lexeme, text))
}

/// The text of the token at `index`, or nothing.
pub fn text_at(tokens: &[Token], index: usize) -> &'static str {
    tokens.get(index).map_or("", Token::as_str)
}

/// How a token changes the depth of brackets.
pub fn nesting(text: &str) -> i32 {
    match text {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

/// The index of the bracket that closes the one at `open`, or the last index.
pub fn closing(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += nesting(token.as_str());
        depth <= 0
    };
    tokens[open..].iter().position(closes).map_or(tokens.len() - 1, |at| open + at)
}

/// Tokens as a person would space them.
pub fn spell(tokens: &[Name]) -> String {
    let is_wordy = |text: &str| text.starts_with(|c: char| c.is_alphanumeric() || "_\"'".contains(c));
    let mut spelled = String::new();
    let mut previous = "";
    for token in tokens.iter().map(Name::as_str) {
        if previous == "," || (is_wordy(previous) && is_wordy(token)) {
            spelled.push(' ');
        }
        spelled.push_str(token);
        previous = token;
    }
    spelled
}
