//! Which items of a file may declare a name. It guesses generously from the unexpanded tokens,
//! so that a lookup parses one or two items of a header and not all of them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::keyword::{Keyword, keyword};
use super::lex::{Kind, Lexeme, Lexer};
use super::name::Name;
use super::outline::Outline;
use super::token::{Token, text_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Typedef,
    Tag,
    /// Objects, functions and enumerators.
    Value,
}

pub type Declared = FxHashMap<(Namespace, Name), SmallVec<[u32; 2]>>;

pub fn declared(text: &[u8], outline: &Outline) -> Declared {
    let mut all = Declared::default();
    let mut head: Vec<Token> = Vec::new();
    for (index, item) in outline.items.iter().enumerate() {
        let mut add = |namespace, name| {
            let items: &mut SmallVec<_> = all.entry((namespace, name)).or_default();
            if items.last() != Some(&(index as u32)) {
                items.push(index as u32);
            }
        };
        if let Some(name) = item.function {
            add(Namespace::Value, Name::of(&text[name.range()]));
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
            if brace(&lexeme) > 0 && head.last().is_some_and(|last| last.is("=")) {
                // Tables can be huge, and declare nothing.
                let mut depth = 1;
                code.find(|lexeme| {
                    depth += brace(lexeme);
                    depth == 0
                });
            } else {
                head.push(Token::of(lexeme, text));
            }
        }
        candidates(&head, &mut add);
    }
    all
}

fn candidates(tokens: &[Token], add: &mut impl FnMut(Namespace, Name)) {
    let is_typedef = tokens.iter().any(|token| token.is("typedef"));
    let ordinary = if is_typedef { Namespace::Typedef } else { Namespace::Value };
    let (mut braces, mut parentheses, mut last_tag, mut in_enum) = (0, 0, "", false);
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = (text_at(tokens, at.wrapping_sub(1)), text_at(tokens, at + 1));
        match token.as_str() {
            "{" => (braces, in_enum) = (braces + 1, last_tag == "enum"),
            "}" => (braces, in_enum) = (braces - 1, false),
            "(" | "[" => parentheses += 1,
            ")" | "]" => parentheses -= 1,
            tag @ ("struct" | "union" | "enum") => last_tag = tag,
            _ if !token.is_identifier() => {}
            _ if after == "{" => add(Namespace::Tag, token.text),
            _ if in_enum && matches!(before, "{" | ",") => add(Namespace::Value, token.text),
            _ if braces > 0 || keyword(before.as_bytes()) == Some(Keyword::Tag) => {}
            _ if parentheses > 0 => {
                // `(*name)`, `(*const name[2])`, `(CALL *name)`, `API(name)` and `EXPORT(type, name, (...))`.
                let then = text_at(tokens, at + 2);
                let is_declarator = (after == ")" && matches!(then, "(" | "[" | ")")) || after == "[";
                let mut prefix = tokens[..at]
                    .iter()
                    .rev()
                    .map(Token::as_str)
                    .filter(|it| !matches!(*it, "const" | "volatile"))
                    .peekable();
                let opens = prefix.peek() == Some(&"*") && prefix.find(|it| *it != "*") == Some("(");
                let is_first = matches!(before, "(" | ",") && after == "," && !is_typedef && then == "(";
                if parentheses == 1 && ((is_declarator && after == ")") || opens || is_first) {
                    add(ordinary, token.text);
                }
            }
            _ => {
                let is_attribute = after.starts_with("__") || !after.contains(char::is_lowercase);
                let follows_type = !matches!(before, "" | "typedef" | "extern" | "static");
                if after == "(" || (follows_type && after != "*" && is_attribute) {
                    add(ordinary, token.text);
                }
            }
        }
    }
}
