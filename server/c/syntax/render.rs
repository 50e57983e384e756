//! Writes tokens as words for tree-sitter. The grammar knows no typedefs and so guesses at casts and
//! declarations. We do know them, and write each as `int`. Lowering reads the real tokens back.

use ustr::UstrSet;

use super::tidy::UNKNOWN_TYPE;
use crate::c::lex::Kind;
use crate::c::token::{Keyword, Token, keyword, text_at};
use crate::c::unit::Unit;

/// One word for each token. Operators that the grammar treats alike are written alike.
pub fn render(unit: &Unit, tokens: &[Token]) -> Vec<&'static str> {
    let before = |at: usize, distance: usize| text_at(tokens, at.wrapping_sub(distance));
    let kind_before = |at: usize| keyword(before(at, 1).as_bytes());
    // A name that directly follows a type is being declared, and then hides any typedef.
    let follows_type = |at: usize| {
        let stars = tokens[..at].iter().rev().take_while(|it| it.is("*") || it.is("const")).count();
        let Some(last) = tokens.get(at.wrapping_sub(stars + 1)) else { return false };
        keyword(last.text.as_bytes()) == Some(Keyword::Basic)
            || (last.is("}") && stars > 0)
            || (last.is_identifier() && (stars == 0 || is_type_name(unit, tokens, at - stars - 1)))
    };
    let is_declared = |&at: &usize| {
        let ends_declarator = matches!(text_at(tokens, at + 1), ";" | "," | "=" | ")" | "[" | ":");
        tokens[at].is_identifier() && ends_declarator && (follows_type(at) || before(at, 1) == "}")
    };
    let declared: UstrSet = (0..tokens.len()).filter(is_declared).map(|at| tokens[at].text).collect();
    // Types from missing headers give themselves away, as in `T x` and `(T *)`.
    let is_used_as_type = |&at: &usize| {
        let precedes_name = tokens.get(at + 1).is_some_and(Token::is_identifier);
        tokens[at].is_identifier()
            && (precedes_name || (text_at(tokens, at + 1), text_at(tokens, at + 2)) == ("*", ")"))
    };
    let used_as_type: UstrSet = (0..tokens.len()).filter(is_used_as_type).map(|at| tokens[at].text).collect();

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

fn is_type_name(unit: &Unit, tokens: &[Token], at: usize) -> bool {
    let before = text_at(tokens, at.wrapping_sub(1));
    unit.is_typedef(tokens[at].text)
        || matches!(before, ";" | "{")
        || matches!(keyword(before.as_bytes()), Some(Keyword::Tag | Keyword::Qualifier))
}

/// Whether `(name)` before an operator is a value, and not a cast to a type that is declared nowhere.
fn is_operand(unit: &Unit, name: &Token, declared: &UstrSet) -> bool {
    declared.contains(&name.text) || !(name.text.ends_with("_t") || unit.is_typedef(name.text))
}
