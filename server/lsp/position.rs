//! Byte offsets as LSP positions, and back.

use tower_lsp::lsp_types::{Position, Range};

use crate::text::{Lines, Span, Text};

/// What a position's `character` counts.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Utf8,
    Utf16,
}

impl Encoding {
    pub fn width(self, character: char) -> u32 {
        match self {
            Self::Utf8 => character.len_utf8() as u32,
            Self::Utf16 => character.len_utf16() as u32,
        }
    }
}

/// The positions in one text.
pub struct Positions {
    text: Text,
    lines: Lines,
    encoding: Encoding,
    is_open: bool,
}

impl Positions {
    /// Editors drop a byte order mark on opening a file, so one counts only in a text that `is_open`.
    pub fn new(text: Text, encoding: Encoding, is_open: bool) -> Self {
        Self::with_lines(Lines::new(&text), text, encoding, is_open)
    }

    pub fn with_lines(lines: Lines, text: Text, encoding: Encoding, is_open: bool) -> Self {
        Self { lines, text, encoding, is_open }
    }

    pub fn text(&self) -> &Text {
        &self.text
    }

    pub fn position(&self, offset: u32) -> Position {
        let offset = offset.min(self.text.len() as u32);
        let line = self.lines.line(offset) - 1;
        let start = self.start(line).unwrap_or(offset).min(offset);
        let before = characters(&self.text[start as usize..offset as usize]);
        Position::new(line, before.map(|(character, _)| self.encoding.width(character)).sum())
    }

    pub fn range(&self, span: Span) -> Range {
        Range::new(self.position(span.start), self.position(span.end))
    }

    /// A position past the end of its line, or of the text, stands for that end.
    pub fn offset(&self, position: Position) -> u32 {
        let Some(start) = self.start(position.line) else { return self.text.len() as u32 };
        let rest = &self.text[start as usize..];
        let line = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
        let mut column = 0;
        let before = characters(line).take_while(|&(character, _)| {
            column += self.encoding.width(character);
            column <= position.character
        });
        start + before.map(|(_, bytes)| bytes).sum::<u32>()
    }

    fn start(&self, line: u32) -> Option<u32> {
        if line == 0 && self.is_open { Some(0) } else { self.lines.start(line.checked_add(1)?) }
    }
}

/// Each character with its length in bytes. A byte that is not UTF-8 is taken for Latin-1, as Vim does.
fn characters(text: &[u8]) -> impl Iterator<Item = (char, u32)> {
    text.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|character| (character, character.len_utf8() as u32));
        valid.chain(chunk.invalid().iter().map(|&byte| (char::from(byte), 1)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column_of_x(text: &[u8], encoding: Encoding, is_open: bool) -> u32 {
        let offset = memchr::memchr(b'x', text).unwrap() as u32;
        let positions = Positions::new(text.into(), encoding, is_open);
        let position = positions.position(offset);
        assert_eq!(positions.offset(position), offset);
        position.character
    }

    #[test]
    fn columns_count_the_agreed_units() {
        assert_eq!(column_of_x("a\r\né😀x".as_bytes(), Encoding::Utf16, true), 3);
        assert_eq!(column_of_x("a\r\né😀x".as_bytes(), Encoding::Utf8, true), 6);
        assert_eq!(column_of_x(b"\xe9\xa9x", Encoding::Utf16, false), 2);
        assert_eq!(column_of_x(b"\xe9\xa9x", Encoding::Utf8, false), 4);
    }

    #[test]
    fn a_byte_order_mark_counts_only_where_the_editor_kept_it() {
        assert_eq!(column_of_x("\u{feff}ax".as_bytes(), Encoding::Utf16, false), 1);
        assert_eq!(column_of_x("\u{feff}ax".as_bytes(), Encoding::Utf16, true), 2);
    }

    #[test]
    fn positions_out_of_range_fall_back_to_the_nearest_end() {
        let positions = Positions::new("😀\r\nb".as_bytes().into(), Encoding::Utf16, true);
        let at = |line, character| positions.offset(Position::new(line, character));
        assert_eq!([at(0, 1), at(0, u32::MAX), at(1, 9), at(u32::MAX, 0)], [0, 4, 7, 7]);
    }
}
