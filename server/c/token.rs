//! A token with its text and its origin, as the preprocessor and the parser see it.

use super::lex::{Kind, Lexeme, Lexer};
use crate::text::Span;

/// An interned identifier, or the text of another token.
pub type Name = ustr::Ustr;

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
        Self::new(lexeme.kind, &String::from_utf8_lossy(&text[lexeme.span.range()]), lexeme.span)
    }

    pub fn as_str(&self) -> &'static str {
        self.text.as_str()
    }

    pub fn is(&self, text: &str) -> bool {
        self.as_str() == text
    }

    /// A word that is no keyword.
    pub fn is_identifier(&self) -> bool {
        self.kind == Kind::Word && keyword(self.text.as_bytes()).is_none()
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    /// `int`, `unsigned` and their like.
    Basic,
    /// `struct`, `union` or `enum`.
    Tag,
    /// `const`, `static` and their like.
    Qualifier,
    /// Means nothing to the analysis.
    Noise,
    /// The same, with a parenthesized operand.
    Annotation,
    TypeOf,
    /// Statements and operators.
    Other,
}

pub fn keyword(word: &[u8]) -> Option<Keyword> {
    Some(match word {
        b"void" | b"char" | b"short" | b"int" | b"long" | b"float" | b"double" | b"signed" | b"unsigned"
        | b"_Bool" | b"__signed__" | b"__signed" | b"__int128" => Keyword::Basic,
        b"struct" | b"union" | b"enum" => Keyword::Tag,
        b"const" | b"volatile" | b"static" | b"extern" | b"typedef" | b"register" | b"__const" => {
            Keyword::Qualifier
        }
        b"inline" | b"__inline" | b"__inline__" | b"__forceinline" | b"restrict" | b"__restrict"
        | b"__restrict__" | b"__extension__" | b"__volatile__" | b"_Noreturn" | b"__thread" | b"auto"
        | b"_Thread_local" | b"_Complex" | b"_Atomic" | b"_Nonnull" | b"_Nullable" | b"__cdecl"
        | b"__stdcall" => Keyword::Noise,
        b"__attribute__" | b"__attribute" | b"__declspec" | b"_Alignas" | b"_Pragma" | b"_Static_assert"
        | b"asm" | b"__asm" | b"__asm__" => Keyword::Annotation,
        b"typeof" | b"__typeof" | b"__typeof__" => Keyword::TypeOf,
        b"if" | b"else" | b"while" | b"do" | b"for" | b"switch" | b"case" | b"default" | b"break"
        | b"continue" | b"return" | b"goto" | b"sizeof" => Keyword::Other,
        _ => return None,
    })
}
