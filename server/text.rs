//! Byte ranges and line numbers in a file's text, which need not be UTF-8.

use std::ops::Range;
use std::sync::Arc;

/// A file's bytes, cheap to share.
pub type Text = Arc<[u8]>;

/// A half-open range of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn contains(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The smallest span that holds both.
    pub fn cover(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self::new(range.start, range.end)
    }
}

/// Where each line starts. As in compilers and LSP, `\n`, `\r\n` and a lone `\r` each end a line.
#[derive(Clone, Debug)]
pub struct Lines {
    starts: Arc<[u32]>,
}

impl Lines {
    pub fn new(text: &[u8]) -> Self {
        let ends = memchr::memchr2_iter(b'\n', b'\r', text)
            .filter(|&at| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n'));
        let first = text.len() - without_bom(text).len();
        let starts = std::iter::once(first).chain(ends.map(|at| at + 1));
        Self { starts: starts.map(|at| at as u32).collect() }
    }

    /// The line, from 1, that holds `offset`.
    pub fn line(&self, offset: u32) -> u32 {
        self.starts.partition_point(|&start| start <= offset).max(1) as u32
    }

    /// The offset at which `line` (from 1) starts. Line 1 starts after any byte order mark.
    pub fn start(&self, line: u32) -> Option<u32> {
        self.starts.get((line as usize).checked_sub(1)?).copied()
    }

    /// The line and the column of `offset`, both from 1. Columns count characters.
    pub fn position(&self, text: &[u8], offset: u32) -> (u32, u32) {
        let line = self.line(offset);
        let start = self.starts[line as usize - 1].min(offset);
        let before = String::from_utf8_lossy(&text[start as usize..offset as usize]);
        (line, before.chars().count() as u32 + 1)
    }
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_end_counts_once() {
        let text = "\u{feff}a\r\nb\ré\u{c}x\n".as_bytes();
        let lines = Lines::new(text);
        let at = |byte| lines.position(text, text.iter().position(|&b| b == byte).unwrap() as u32);
        assert_eq!([at(b'a'), at(b'b'), at(b'x')], [(1, 1), (2, 1), (3, 3)]);
    }
}
