//! The text of an open document, kept equal to the client's.

use std::path::PathBuf;

use ropey::Rope;
use tower_lsp::lsp_types::{Position, TextDocumentContentChangeEvent};

use super::position::Encoding;

#[derive(Clone)]
pub struct Document {
    /// The document's file, with symbolic links resolved.
    pub path: PathBuf,
    pub version: i32,
    /// The revision of the inputs that last touched it. Unlike versions, these never repeat.
    pub revision: u64,
    pub rope: Rope,
    /// The text with which it was opened.
    pub opened: Rope,
}

impl Document {
    pub fn apply(&mut self, change: &TextDocumentContentChangeEvent, encoding: Encoding) {
        let Some(range) = change.range else {
            self.rope = Rope::from_str(&change.text);
            return;
        };
        let (start, end) = (self.index(range.start, encoding), self.index(range.end, encoding));
        self.rope.remove(start.min(end)..start.max(end));
        self.rope.insert(start.min(end), &change.text);
    }

    /// The index of the character at `position`, or at the end of its line or of the text.
    fn index(&self, position: Position, encoding: Encoding) -> usize {
        let Some(line) = self.rope.get_line(position.line as usize) else { return self.rope.len_chars() };
        let mut column = 0;
        let before = line.chars().take_while(|&character| {
            column += encoding.width(character);
            column <= position.character && !matches!(character, '\r' | '\n')
        });
        self.rope.line_to_char(position.line as usize) + before.count()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tower_lsp::lsp_types::Range;

    use super::super::position::Positions;
    use super::*;

    const TEXT: &str = "[ab\r\n\u{c}\u{85}\u{2028}\u{feff}é😀]{0,12}";

    fn position() -> impl Strategy<Value = Position> {
        (0..6u32, 0..12u32).prop_map(|(line, character)| Position::new(line, character))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn edits_land_where_requests_take_the_same_positions_to_be(
            mut text in TEXT,
            edits in prop::collection::vec((position(), position(), TEXT), 1..20),
            encoding in prop_oneof![Just(Encoding::Utf8), Just(Encoding::Utf16)],
        ) {
            let rope = Rope::from_str(&text);
            let mut document = Document { path: PathBuf::new(), version: 0, revision: 0, rope, opened: Rope::new() };
            for (from, to, new) in edits {
                let positions = Positions::new(text.as_bytes().into(), encoding, true);
                let [start, end] = [from.min(to), from.max(to)].map(|at| positions.offset(at) as usize);
                text.replace_range(start..end, &new);
                let range = Some(Range::new(from, to));
                document.apply(&TextDocumentContentChangeEvent { range, range_length: None, text: new }, encoding);
                prop_assert_eq!(document.rope.to_string(), text.as_str());
            }
        }
    }
}
