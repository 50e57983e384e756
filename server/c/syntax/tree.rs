//! The syntax tree of one item, put together from the shapes of its pieces.

use std::ops::Range;

use super::pieces::{Cutter, Piece};
use super::shape::{Part, Shape};

pub struct Tree {
    parts: Vec<Part>,
    pub has_error: bool,
}

#[derive(Clone, Copy)]
pub struct Node<'t> {
    /// Its own part, and then those that it holds.
    parts: &'t [Part],
}

struct Builder<'a> {
    words: &'a [&'static str],
    cutter: Cutter<'a>,
    text: Vec<u8>,
    tree: Tree,
}

impl Tree {
    /// `words` are rendered tokens: declarations, and from the index `body` on, statements.
    pub fn new(words: &[&'static str], body: usize) -> Option<Self> {
        let tree = Tree { parts: Vec::with_capacity(words.len() * 3 / 2), has_error: false };
        let mut builder = Builder { words, cutter: Cutter::new(words), text: Vec::new(), tree };
        builder.add(&Piece { tokens: (0..body as u32).collect(), blocks: Vec::new() }, false)?;
        builder.statements(body..words.len())?;
        Some(builder.tree)
    }

    pub fn top(&self) -> impl Iterator<Item = Node<'_>> {
        siblings(&self.parts).filter(|node| node.is_named())
    }
}

impl Builder<'_> {
    fn statements(&mut self, mut rest: Range<usize>) -> Option<()> {
        let mut piece = Piece::default();
        while !rest.is_empty() {
            self.cutter.cut(&mut rest, &mut piece);
            self.add(&piece, true)?;
        }
        Some(())
    }

    fn add(&mut self, piece: &Piece, is_statement: bool) -> Option<()> {
        // The grammar takes every kind of statement only inside a block.
        let words = piece.tokens.iter().map(|&at| self.words[at as usize]);
        self.text.clear();
        for word in is_statement.then_some("{").into_iter().chain(words).chain(is_statement.then_some("}")) {
            self.text.extend_from_slice(word.as_bytes());
            self.text.push(b' ');
        }
        let shape = Shape::of(&self.text)?;
        self.tree.has_error |= shape.has_error;
        let is_wrapper = |it: &Part| is_statement && it.first == 0 && it.kind() == "compound_statement";
        let parts = &shape.parts[usize::from(shape.parts.first().is_some_and(is_wrapper))..];
        let token = |at: u32| {
            piece.tokens[(at.saturating_sub(is_statement.into()) as usize).min(piece.tokens.len() - 1)]
        };

        let mut blocks =
            piece.blocks.iter().map(|&(open, close)| open as usize + 1..close as usize).peekable();
        // Each part that a block may yet be added to, with the index of the last part that it holds.
        let mut growing: Vec<(usize, usize)> = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let mut part = *part;
            (part.first, part.last) = (token(part.first), token(part.last));
            let is_inside = |block: &Range<usize>| block.start <= part.first as usize + 1;
            if blocks.peek().is_some_and(|block| block.start <= part.last as usize) {
                growing.push((self.tree.parts.len(), index + part.size as usize));
            }
            self.tree.parts.push(part);
            while let Some(block) = blocks.next_if(|it| part.kind() == "compound_statement" && is_inside(it))
            {
                self.statements(block)?;
            }
            while let Some((parent, _)) = growing.pop_if(|(_, last)| *last == index) {
                self.tree.parts[parent].size = (self.tree.parts.len() - parent - 1) as u32;
            }
        }
        // After a mistake, the grammar may not have seen a block in the braces.
        blocks.try_for_each(|block| self.statements(block))
    }
}

fn siblings(mut parts: &[Part]) -> impl Iterator<Item = Node<'_>> {
    std::iter::from_fn(move || {
        let own = parts.split_off(..=parts.first()?.size as usize)?;
        Some(Node { parts: own })
    })
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.parts, other.parts)
    }
}

impl<'t> Node<'t> {
    pub fn kind(self) -> &'static str {
        self.parts[0].kind()
    }

    pub fn is_missing(self) -> bool {
        self.parts[0].is_missing
    }

    pub fn has_error(self) -> bool {
        self.parts[0].has_error
    }

    fn is_named(self) -> bool {
        self.parts[0].is_named
    }

    /// Never empty, even for a node that the parser made up.
    pub fn tokens(self) -> Range<usize> {
        self.parts[0].first as usize..self.parts[0].last as usize + 1
    }

    /// Without punctuation.
    pub fn children(self) -> impl Iterator<Item = Node<'t>> {
        siblings(&self.parts[1..]).filter(|node| node.is_named())
    }

    pub fn field(self, name: &str) -> Option<Node<'t>> {
        siblings(&self.parts[1..]).find(|node| node.parts[0].field() == name)
    }

    pub fn fields(self, name: &str) -> impl Iterator<Item = Node<'t>> {
        self.children().filter(move |node| node.parts[0].field() == name)
    }
}
