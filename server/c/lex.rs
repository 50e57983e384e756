//! Splits bytes into C's preprocessing tokens. It accepts anything, and never allocates.

use crate::text::{Span, without_bom};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    Char,
    String,
    Punct,
    Comment,
    /// A whole `#` line, with its continuations.
    Directive,
}

#[derive(Clone, Copy, Debug)]
pub struct Lexeme {
    pub kind: Kind,
    pub span: Span,
}

pub struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    at_line_start: bool,
}

const fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

const WORD_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = is_word_byte(byte as u8);
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: text.len() - without_bom(text).len(), at_line_start: true }
    }

    /// Lexes a part of `text` that starts at a token. A `#` at its very start is punctuation.
    pub fn within(text: &'a [u8], span: Span) -> Self {
        Self { text: &text[..span.end as usize], at: span.start as usize, at_line_start: false }
    }

    fn peek(&self, ahead: usize) -> u8 {
        self.text.get(self.at + ahead).copied().unwrap_or(0)
    }

    /// Steps over a backslash and what it escapes, which can be a two-byte line end.
    fn escape(&mut self) {
        let width = if self.peek(1) == b'\r' && self.peek(2) == b'\n' { 3 } else { 2 };
        self.at = (self.at + width).min(self.text.len());
    }

    fn word(&mut self) {
        let rest = &self.text[self.at..];
        self.at += rest.iter().position(|&byte| !WORD_BYTES[byte as usize]).unwrap_or(rest.len());
    }

    fn number(&mut self) {
        loop {
            self.word();
            let is_exponent = matches!(self.text[self.at - 1], b'e' | b'E' | b'p' | b'P');
            match self.peek(0) {
                b'.' => self.at += 1,
                b'+' | b'-' if is_exponent => self.at += 1,
                b'\'' if self.peek(1).is_ascii_hexdigit() && self.peek(2) != b'\'' => self.at += 1,
                _ => return,
            }
        }
    }

    /// An unclosed quote ends with its line, since skipped code and `#error` may hold apostrophes.
    fn quoted(&mut self) -> Kind {
        let quote = self.peek(0);
        self.at += 1;
        while let Some(&byte) = self.text.get(self.at) {
            match byte {
                b'\\' => self.escape(),
                b'\n' | b'\r' => break,
                _ => {
                    self.at += 1;
                    if byte == quote {
                        break;
                    }
                }
            }
        }
        if quote == b'"' { Kind::String } else { Kind::Char }
    }

    fn block_comment(&mut self) {
        let body = self.at + 2;
        let rest = &self.text[body..];
        let close = memchr::memchr_iter(b'/', rest).find(|&at| at > 0 && rest[at - 1] == b'*');
        self.at = close.map_or(self.text.len(), |at| body + at + 1);
    }

    fn line_comment(&mut self) {
        while let Some(found) = memchr::memchr3(b'\n', b'\r', b'\\', &self.text[self.at..]) {
            self.at += found;
            if self.peek(0) != b'\\' {
                return;
            }
            self.escape();
        }
        self.at = self.text.len();
    }

    fn directive(&mut self) {
        while let Some(&byte) = self.text.get(self.at) {
            match (byte, self.peek(1)) {
                (b'\n' | b'\r', _) => return,
                (b'\\', _) => self.escape(),
                (b'/', b'*') => self.block_comment(),
                (b'/', b'/') => self.line_comment(),
                (b'"' | b'\'', _) => drop(self.quoted()),
                _ => self.at += 1,
            }
        }
    }

    fn punct(&mut self) {
        self.at += match (self.peek(0), self.peek(1), self.peek(2)) {
            (b'.', b'.', b'.') | (b'<', b'<', b'=') | (b'>', b'>', b'=') => 3,
            (b'-', b'>', _) => 2,
            (b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'<' | b'>' | b'=' | b'!', b'=', _) => 2,
            (first @ (b'+' | b'-' | b'&' | b'|' | b'<' | b'>' | b'#'), second, _) if first == second => 2,
            _ => 1,
        };
    }
}

impl Iterator for Lexer<'_> {
    type Item = Lexeme;

    fn next(&mut self) -> Option<Lexeme> {
        let byte = loop {
            match *self.text.get(self.at)? {
                b'\n' | b'\r' => {
                    self.at_line_start = true;
                    self.at += 1;
                }
                0..=b' ' => self.at += 1,
                b'\\' if matches!(self.peek(1), b'\n' | b'\r') => self.escape(),
                byte => break byte,
            }
        };
        let start = self.at;
        let kind = if byte.is_ascii_digit() || (byte == b'.' && self.peek(1).is_ascii_digit()) {
            self.at += 1;
            self.number();
            Kind::Number
        } else if WORD_BYTES[byte as usize] {
            self.word();
            let is_prefix = || matches!(&self.text[start..self.at], b"L" | b"u" | b"U" | b"u8");
            if matches!(self.peek(0), b'"' | b'\'') && is_prefix() { self.quoted() } else { Kind::Word }
        } else {
            match (byte, self.peek(1)) {
                (b'"' | b'\'', _) => self.quoted(),
                (b'/', b'*') => {
                    self.block_comment();
                    Kind::Comment
                }
                (b'/', b'/') => {
                    self.line_comment();
                    Kind::Comment
                }
                (b'#', _) if self.at_line_start => {
                    self.directive();
                    Kind::Directive
                }
                _ => {
                    self.punct();
                    Kind::Punct
                }
            }
        };
        self.at_line_start &= kind == Kind::Comment;
        Some(Lexeme { kind, span: Span::new(start, self.at) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str) -> Vec<&str> {
        Lexer::new(text.as_bytes()).map(|lexeme| &text[lexeme.span.range()]).collect()
    }

    #[test]
    fn takes_the_longest_token() {
        assert_eq!(
            pieces("a->b<<=1e+3+L'\\''...u8\"x\" 1'000"),
            ["a", "->", "b", "<<=", "1e+3", "+", "L'\\''", "...", "u8\"x\"", "1'000"]
        );
    }

    #[test]
    fn a_directive_spans_continuations_and_comments() {
        assert_eq!(
            pieces("\u{feff}#define A \\\r\n 1 /* x\n y */ 2\r\nb # c\n#error don't\nd"),
            ["#define A \\\r\n 1 /* x\n y */ 2", "b", "#", "c", "#error don't", "d"]
        );
    }
}
