//! Which functions of a file spell a word, and what its macros call. It is kept without the file's text,
//! so that a whole project can be searched in little memory.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::directive::DirectiveKind;
use super::lex::{Kind, Lexer};
use super::name::Name;
use super::outline::Outline;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    /// A variable, a function or a macro.
    Plain(Name),
    /// After `.` or `->`.
    Field(Name),
}

impl Word {
    fn key(self) -> u32 {
        match self {
            Word::Plain(name) => key(name.as_bytes(), false),
            Word::Field(name) => key(name.as_bytes(), true),
        }
    }
}

/// Two words that share a key only cost the parse of a function that is not needed.
fn key(word: &[u8], is_field: bool) -> u32 {
    (FxBuildHasher.hash_one((word, is_field)) >> 16) as u32
}

#[derive(Debug, Default)]
pub struct Words {
    /// Sorted. Each word's key, with where the name of a function that spells it starts.
    in_functions: Box<[(u32, u32)]>,
    /// Sorted. Each word's key, with a macro that spells it.
    in_macros: Box<[(u32, Name)]>,
}

impl Words {
    pub(super) fn new(text: &[u8], outline: &Outline) -> Self {
        let keys = |span| {
            let mut previous: &[u8] = b"";
            Lexer::within(text, span).filter(|it| it.kind != Kind::Comment).filter_map(move |lexeme| {
                let word = &text[lexeme.span.range()];
                let is_field = matches!(std::mem::replace(&mut previous, word), b"." | b"->");
                (lexeme.kind == Kind::Word).then(|| key(word, is_field))
            })
        };
        let functions = outline.items.iter().filter_map(|item| Some((item.span, item.function?.start)));
        let mut in_functions: Vec<_> =
            functions.flat_map(|(span, name)| keys(span).map(move |key| (key, name))).collect();
        in_functions.sort_unstable();
        in_functions.dedup();

        let mut in_macros = Vec::new();
        for directive in outline.directives.iter().filter(|it| it.kind == DirectiveKind::Define) {
            // The first two words are `define` and the macro's name.
            let mut body = keys(directive.span).skip(2).peekable();
            if body.peek().is_some() {
                let name = Name::of(&text[directive.subject.range()]);
                in_macros.extend(body.map(|key| (key, name)));
            }
        }
        in_macros.sort_unstable_by_key(|(key, _)| *key);
        Self { in_functions: in_functions.into(), in_macros: in_macros.into() }
    }

    /// Where the names of the functions that may spell `word` start.
    pub fn functions(&self, word: Word) -> impl Iterator<Item = u32> {
        with_key(&self.in_functions, word.key())
    }

    pub fn macros(&self, word: Word) -> impl Iterator<Item = Name> {
        with_key(&self.in_macros, word.key())
    }
}

fn with_key<T: Copy>(sorted: &[(u32, T)], key: u32) -> impl Iterator<Item = T> {
    let from = &sorted[sorted.partition_point(|(own, _)| *own < key)..];
    from.iter().take_while(move |(own, _)| *own == key).map(|(_, value)| *value)
}
