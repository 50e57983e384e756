//! Which items of a file may declare a name. It guesses generously from the unexpanded tokens,
//! so that a lookup parses one or two items of a header and not all of them.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::keyword::{Keyword, keyword};
use super::lex::{Kind, Lexeme, Lexer};
use super::name::Name;
use super::outline::Outline;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Typedef,
    Tag,
    /// Objects, functions and enumerators.
    Value,
}

pub type Declared = FxHashMap<(Namespace, Name), SmallVec<[u32; 2]>>;

/// Most words of a header are never looked up, so they are not interned.
struct Token<'a> {
    kind: Kind,
    text: &'a [u8],
}

pub fn declared(text: &[u8], outline: &Outline) -> Declared {
    let mut all = Declared::default();
    let mut head: Vec<Token> = Vec::new();
    for (index, item) in outline.items.iter().enumerate() {
        let mut add = |namespace, name: &[u8]| {
            let items: &mut SmallVec<_> = all.entry((namespace, Name::of(name))).or_default();
            if items.last() != Some(&(index as u32)) {
                items.push(index as u32);
            }
        };
        if let Some(name) = item.function {
            add(Namespace::Value, &text[name.range()]);
            continue;
        }
        let code = Lexer::within(text, item.span);
        let mut code = code.filter(|it| !matches!(it.kind, Kind::Directive | Kind::Comment));
        let brace = |lexeme: &Lexeme| match &text[lexeme.span.range()] {
            b"{" => 1,
            b"}" => -1,
            _ => 0,
        };
        head.clear();
        while let Some(lexeme) = code.next() {
            if brace(&lexeme) > 0 && head.last().is_some_and(|last| last.text == b"=") {
                // Tables can be huge, and declare nothing.
                let mut depth = 1;
                code.find(|lexeme| {
                    depth += brace(lexeme);
                    depth == 0
                });
            } else {
                head.push(Token { kind: lexeme.kind, text: &text[lexeme.span.range()] });
            }
        }
        candidates(&head, &mut add);
    }
    all
}

fn candidates(tokens: &[Token], add: &mut impl FnMut(Namespace, &[u8])) {
    let is_typedef = tokens.iter().any(|token| token.text == b"typedef");
    let text_at = |at: usize| tokens.get(at).map_or(&b""[..], |it| it.text);
    let ordinary = if is_typedef { Namespace::Typedef } else { Namespace::Value };
    let (mut braces, mut parentheses, mut last_tag, mut in_enum) = (0, 0, &b""[..], false);
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = (text_at(at.wrapping_sub(1)), text_at(at + 1));
        match token.text {
            b"{" => (braces, in_enum) = (braces + 1, last_tag == b"enum"),
            b"}" => (braces, in_enum) = (braces - 1, false),
            b"(" | b"[" => parentheses += 1,
            b")" | b"]" => parentheses -= 1,
            tag @ (b"struct" | b"union" | b"enum") => last_tag = tag,
            _ if token.kind != Kind::Word || keyword(token.text).is_some() => {}
            _ if after == b"{" => add(Namespace::Tag, token.text),
            _ if in_enum && matches!(before, b"{" | b",") => add(Namespace::Value, token.text),
            _ if braces > 0 || keyword(before) == Some(Keyword::Tag) => {}
            _ if parentheses > 0 => {
                // `(*name)`, `(*const name[2])`, `(CALL *name)`, `API(name)` and `EXPORT(type, name, (...))`.
                let then = text_at(at + 2);
                let is_declarator = (after == b")" && matches!(then, b"(" | b"[" | b")")) || after == b"[";
                let mut prefix = tokens[..at]
                    .iter()
                    .rev()
                    .map(|it| it.text)
                    .filter(|it| !matches!(*it, b"const" | b"volatile"))
                    .peekable();
                let opens = prefix.peek().is_some_and(|it| it == b"*")
                    && prefix.find(|it| *it != b"*").is_some_and(|it| it == b"(");
                let is_first = matches!(before, b"(" | b",") && after == b"," && !is_typedef && then == b"(";
                if parentheses == 1 && ((is_declarator && after == b")") || opens || is_first) {
                    add(ordinary, token.text);
                }
            }
            _ => {
                let is_attribute = after.starts_with(b"__") || !after.chars().any(char::is_lowercase);
                let follows_type = !matches!(before, b"" | b"typedef" | b"extern" | b"static");
                if after == b"(" || (follows_type && after != b"*" && is_attribute) {
                    add(ordinary, token.text);
                }
            }
        }
    }
}
