//! Writes tokens as words for tree-sitter. The grammar knows no typedefs and so guesses at casts and
//! declarations. We do know them, and write each as `int`. Lowering reads the real tokens back.

use rustc_hash::FxHashSet;

use super::tidy::UNKNOWN_TYPE;
use crate::c::keyword::{Keyword, keyword};
use crate::c::lex::Kind;
use crate::c::name::Name;
use crate::c::token::{Token, nesting, text_at};
use crate::c::unit::Unit;

/// One word for each token. Operators that the grammar treats alike are written alike.
pub fn render(unit: &Unit, tokens: &[Token]) -> Vec<&'static str> {
    let before = |at: usize, distance: usize| text_at(tokens, at.wrapping_sub(distance));
    let kind_before = |at: usize| tokens.get(at.wrapping_sub(1))?.text.keyword();
    // A name that directly follows a type is being declared, and then hides any typedef.
    let follows_type = |at: usize| {
        let stars = tokens[..at].iter().rev().take_while(|it| it.is("*") || it.is("const")).count();
        let Some(last) = tokens.get(at.wrapping_sub(stars + 1)) else { return false };
        last.text.keyword() == Some(Keyword::Basic)
            || (last.is("}") && stars > 0)
            || (last.is_identifier() && (stars == 0 || is_type_name(unit, tokens, at - stars - 1)))
    };
    let is_declared = |&at: &usize| {
        let ends_declarator = matches!(text_at(tokens, at + 1), ";" | "," | "=" | ")" | "[" | ":");
        tokens[at].is_identifier() && ends_declarator && (follows_type(at) || before(at, 1) == "}")
    };
    let declared: FxHashSet<Name> = (0..tokens.len()).filter(is_declared).map(|at| tokens[at].text).collect();
    // Types from missing headers give themselves away, as in `T x` and `(T *)`.
    let is_used_as_type = |&at: &usize| {
        let precedes_name = tokens.get(at + 1).is_some_and(Token::is_identifier);
        tokens[at].is_identifier()
            && (precedes_name || (text_at(tokens, at + 1), text_at(tokens, at + 2)) == ("*", ")"))
    };
    let used_as_type: FxHashSet<Name> =
        (0..tokens.len()).filter(is_used_as_type).map(|at| tokens[at].text).collect();

    let mut rendered = Vec::with_capacity(tokens.len());
    for (at, token) in tokens.iter().enumerate() {
        let next = text_at(tokens, at + 1);
        let text = match token.kind {
            Kind::String if before(at, 1) == "extern" => "\"\"",
            Kind::Number | Kind::Char | Kind::String => "0",
            Kind::Directive => "x;",
            Kind::Word if token.is_identifier() => {
                let is_type = || used_as_type.contains(&token.text) || unit.is_typedef(token.text);
                let is_name = matches!(before(at, 1), "." | "->" | "goto" | "*" | "}")
                    || matches!(kind_before(at), Some(Keyword::Tag | Keyword::Basic))
                    || declared.contains(&token.text);
                let can_be_type = matches!(next, "*" | ")" | ",")
                    || tokens.get(at + 1).is_some_and(|it| it.kind == Kind::Word);
                let is_cast_like = before(at, 1) == "("
                    && next == ")"
                    && matches!(text_at(tokens, at + 2), "*" | "&" | "-" | "+" | "(");
                let opens_call = at >= 2 && tokens[at - 2].is_identifier();
                if !is_name
                    && can_be_type
                    && !(opens_call && next != "*" && matches!(next, ")" | ","))
                    && before(at, 1) != ","
                    && is_type()
                {
                    "int"
                } else if is_cast_like && !opens_call && is_operand(unit, token, &declared) {
                    "0"
                } else {
                    "x"
                }
            }
            _ => match token.as_str() {
                "_Bool" | "__int128" | UNKNOWN_TYPE => "int",
                "__signed__" | "__signed" => "signed",
                "__const" => "const",
                "..." if next != ")" => "||",
                "->" => ".",
                "!=" => "==",
                ">" | "<=" | ">=" => "<",
                ">>" => "<<",
                "%" => "/",
                "--" => "++",
                "~" => "!",
                "-" => "+",
                "-=" | "*=" | "/=" | "%=" | "&=" | "|=" | "^=" | "<<=" | ">>=" => "+=",
                other => other,
            },
        };
        rendered.push(text);
    }
    rendered
}

/// Writes as a number each name of a body that can only be a value. The grammar then has no second reading
/// of it to try, and more statements look alike.
pub fn settle_values(words: &mut [&'static str]) {
    let is_operator = |word| {
        matches!(
            word,
            "=" | "+="
                | "+"
                | "/"
                | "<<"
                | "<"
                | "=="
                | "&"
                | "^"
                | "|"
                | "&&"
                | "||"
                | "!"
                | "?"
                | "["
                | "return"
        )
    };
    // For each open bracket, whether it is known to hold expressions.
    let mut brackets: Vec<bool> = Vec::new();
    for at in 1..words.len().saturating_sub(1) {
        let (previous, next) = (words[at - 1], words[at + 1]);
        match words[at] {
            "(" => brackets.push(matches!(previous, "if" | "while" | "switch" | "0")),
            "[" | "{" => brackets.push(false),
            ")" | "]" | "}" => drop(brackets.pop()),
            "x" if next == "." && !matches!(previous, "." | "x") => words[at] = "0",
            "x" if matches!(next, "=" | "+=" | "*" | "x" | "int") => {}
            "x" if is_operator(previous)
                || (brackets.last() == Some(&true) && matches!(previous, "(" | ",")) =>
            {
                words[at] = "0";
            }
            "x" if matches!(previous, ";" | "{" | "}" | ":" | "else") && is_whole_call(&words[at + 1..]) => {
                words[at] = "0";
            }
            _ => {}
        }
    }
}

/// Whether `words` start with the arguments of a call, and its statement ends there.
fn is_whole_call(words: &[&str]) -> bool {
    let mut depth = 0;
    let close =
        words.iter().take_while(|word| !matches!(**word, ";" | "{" | "int" | "struct")).position(|word| {
            depth += nesting(word);
            depth <= 0
        });
    words[0] == "(" && close.is_some_and(|close| words.get(close + 1) == Some(&";"))
}

fn is_type_name(unit: &Unit, tokens: &[Token], at: usize) -> bool {
    let before = text_at(tokens, at.wrapping_sub(1));
    unit.is_typedef(tokens[at].text)
        || matches!(before, ";" | "{")
        || matches!(keyword(before.as_bytes()), Some(Keyword::Tag | Keyword::Qualifier))
}

/// Whether `(name)` before an operator is a value, and not a cast to a type that is declared nowhere.
fn is_operand(unit: &Unit, name: &Token, declared: &FxHashSet<Name>) -> bool {
    declared.contains(&name.text) || !(name.text.ends_with("_t") || unit.is_typedef(name.text))
}
