//! New C as bytes, and the edits that put it into a file. It can quote the file, in whatever encoding that has.

use std::ops::Deref;

use crate::c::{Name, Source};
use crate::finding::Edit;
use crate::text::Span;

/// C that is ready to be written, but for the choice of where to break its lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Code {
    bytes: Vec<u8>,
    /// The offsets of the spaces at which a line that is too long may be broken.
    breaks: Vec<usize>,
}

/// A space at which a line that is too long may be broken.
pub struct Break;

/// What `code!` can join.
pub trait Piece {
    fn append_to(&self, code: &mut Code);
}

/// Joins text, bytes, names, `Code` and `Break`s.
macro_rules! code {
    ($($piece:expr),* $(,)?) => {{
        let mut code = $crate::repair::edit::Code::default();
        $(code.push(&$piece);)*
        code
    }};
}
pub(super) use code;

impl Code {
    pub fn quote(source: &Source, span: Span) -> Self {
        code![source.text()[span.range()]]
    }

    pub fn push(&mut self, piece: &(impl Piece + ?Sized)) {
        piece.append_to(self);
    }

    pub fn join(parts: &[Self], separator: &(impl Piece + ?Sized)) -> Self {
        let mut code = Self::default();
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                code.push(separator);
            }
            code.push(part);
        }
        code
    }

    /// The bytes between one `Break` and the next.
    pub fn unbreakable_parts(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.breaks.iter().map(|at| at + 1));
        let ends = self.breaks.iter().copied().chain([self.bytes.len()]);
        starts.zip(ends).map(|(start, end)| &self.bytes[start..end])
    }
}

impl Deref for Code {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Piece for Code {
    fn append_to(&self, code: &mut Code) {
        code.breaks.extend(self.breaks.iter().map(|at| at + code.bytes.len()));
        code.bytes.extend(&self.bytes);
    }
}

impl Piece for Break {
    fn append_to(&self, code: &mut Code) {
        code.breaks.push(code.bytes.len());
        code.bytes.push(b' ');
    }
}

macro_rules! bytes_are_pieces {
    ($($bytes:ty),*) => {$(
        impl Piece for $bytes {
            fn append_to(&self, code: &mut Code) {
                code.bytes.extend_from_slice(self.as_ref());
            }
        }
    )*};
}

bytes_are_pieces!([u8], Vec<u8>, str, String);

impl Piece for Name {
    fn append_to(&self, code: &mut Code) {
        code.push(self.as_str());
    }
}

impl<T: Piece + ?Sized> Piece for &T {
    fn append_to(&self, code: &mut Code) {
        T::append_to(self, code);
    }
}

pub fn replace(span: Span, with: &(impl Piece + ?Sized)) -> Edit {
    Edit { span, text: code![with].bytes }
}

pub fn insert(at: u32, new: &(impl Piece + ?Sized)) -> Edit {
    replace(Span { start: at, end: at }, new)
}
