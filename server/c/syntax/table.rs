//! Spots a table of structs, so that its declaration can be read without expanding what it holds.

use crate::c::lex::{Kind, Lexer};
use crate::c::token::Token;
use crate::text::Span;

pub struct Table {
    /// Of the `=`.
    pub start: u32,
    rows: usize,
}

/// The initializer that ends `item`, if each of its rows is in braces, so that no macro can change their number.
pub fn find(text: &[u8], item: Span) -> Option<Table> {
    let mut words = Lexer::within(text, item)
        .filter(|it| it.kind != Kind::Comment)
        .map(|it| (it, &text[it.span.range()]));
    let (equals, _) =
        words.find(|(_, word)| matches!(*word, b"=" | b"{")).filter(|(_, word)| *word == b"=")?;
    let (mut depth, mut rows) = (0, 0);
    for (lexeme, word) in words {
        match (word, depth) {
            _ if lexeme.kind == Kind::Directive => return None,
            (b"{", _) => (depth, rows) = (depth + 1, rows + usize::from(depth == 1)),
            (b"}", 1..) => depth -= 1,
            (b";", 0) => return Some(Table { start: equals.span.start, rows }),
            (b",", 1) | (_, 2..) => {}
            _ => return None,
        }
    }
    None
}

impl Table {
    /// An initializer of the same length.
    pub fn stand_in(&self) -> impl Iterator<Item = Token> {
        let token = |text| Token::new(Kind::Punct, text, Span { start: self.start, end: self.start + 1 });
        let rows = std::iter::repeat_n(["?", ","].map(token), self.rows).flatten();
        ["=", "{"].map(token).into_iter().chain(rows).chain(["}", ";"].map(token))
    }
}
