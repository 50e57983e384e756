//! Cuts a function's body into statements that the grammar can read one by one. A mistake in one then
//! spoils no other.

use std::ops::Range;

/// A statement with its labels and its `else`, but without what its blocks hold.
#[derive(Default)]
pub struct Piece {
    /// Indexes of tokens.
    pub tokens: Vec<u32>,
    /// The braces of each block.
    pub blocks: Vec<(u32, u32)>,
}

pub struct Cutter<'a> {
    words: &'a [&'static str],
    /// For each opening brace, the index of the one that closes it, or 0.
    closers: Vec<u32>,
}

impl<'a> Cutter<'a> {
    pub fn new(words: &'a [&'static str]) -> Self {
        let (mut closers, mut open) = (vec![0; words.len()], Vec::new());
        for (at, &word) in words.iter().enumerate() {
            match word {
                "{" => open.push(at),
                "}" => open.pop().into_iter().for_each(|opener| closers[opener] = at as u32),
                _ => {}
            }
        }
        Self { words, closers }
    }

    /// Makes `piece` the first statement of `rest`, and takes it from there.
    pub fn cut(&self, rest: &mut Range<usize>, piece: &mut Piece) {
        piece.tokens.clear();
        piece.blocks.clear();
        let (mut brackets, mut loops) = (0u32, 0u32);
        let (mut previous, mut before_brackets) = (";", "");
        while let Some(at) = rest.next() {
            piece.tokens.push(at as u32);
            let (mut word, mut can_end) = (self.words[at], false);
            match word {
                "(" | "[" => {
                    before_brackets = if brackets == 0 { previous } else { before_brackets };
                    brackets += 1;
                }
                ")" | "]" => brackets = brackets.saturating_sub(1),
                "do" => loops += 1,
                ";" | "x;" => can_end = true,
                "{" if self.closers[at] != 0 => {
                    let closer = self.closers[at];
                    can_end = brackets == 0
                        && match previous {
                            // An undefined macro before a block is mostly a loop.
                            ")" => matches!(before_brackets, "if" | "while" | "for" | "switch" | "x"),
                            _ => matches!(previous, ";" | ":" | "else" | "do"),
                        };
                    if can_end {
                        piece.tokens.push(closer);
                        piece.blocks.push((at as u32, closer));
                    } else {
                        piece.tokens.extend(at as u32 + 1..=closer);
                    }
                    (rest.start, word) = (closer as usize + 1, "}");
                }
                _ => {}
            }
            previous = word;
            match rest.clone().next().map(|next| self.words[next]) {
                _ if !can_end || brackets > 0 => {}
                Some("else") => {}
                Some("while") if loops > 0 => loops -= 1,
                _ => return,
            }
        }
    }
}
