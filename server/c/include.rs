//! What `#include` lines name, with no macro expanded.

use super::lex::{Kind, Lexer};
use crate::text::Span;

/// The file that an `#include` names.
#[derive(Clone, Debug)]
pub struct Include {
    pub name: String,
    pub is_quoted: bool,
}

impl Include {
    /// `line` starts with its `#`. An `#include_next`, or one whose operand is a macro, names nothing.
    pub fn of(line: &[u8]) -> Option<Self> {
        let mut words =
            Lexer::within(line, Span::new(0, line.len())).skip(1).filter(|it| it.kind != Kind::Comment);
        words.next().filter(|it| &line[it.span.range()] == b"include")?;
        let (&open, rest) = line[words.next()?.span.start as usize..].split_first()?;
        let close = match open {
            b'"' => b'"',
            b'<' => b'>',
            _ => return None,
        };
        let name = &rest[..memchr::memchr(close, rest)?];
        Some(Self { name: String::from_utf8_lossy(name).into(), is_quoted: open == b'"' })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_file_however_the_line_is_spaced() {
        let read = |line: &str| Include::of(line.as_bytes()).map(|it| (it.name, it.is_quoted));
        assert_eq!(read("#include<sys/a b.h> // <c.h>"), Some(("sys/a b.h".into(), false)));
        assert_eq!(
            read("# /* \"a\" */ include \\\r\n /* <b> */ \"../c.inc\""),
            Some(("../c.inc".into(), true))
        );
        assert_eq!(read("#include <a//b.h>"), Some(("a//b.h".into(), false)));
        for line in
            ["#", "#include", "#include NAME", "#include F(\"a.h\")", "#include <a.h", "#include_next <a.h>"]
        {
            assert_eq!(read(line), None, "{line}");
        }
    }
}
