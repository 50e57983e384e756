//! Rewrites GNU's `goto *target;` in plain C: a call through the target, and then a jump to any label whose address
//! the function takes.

use crate::c::lex::Kind;
use crate::c::name::Name;
use crate::c::token::{Token, text_at, tokens};
use crate::text::Span;

/// The label of the one `switch` that all such jumps share, and the undeclared variable that it tests.
const DISPATCH: &str = "__computed_goto";

pub fn rewrite(all: Vec<Token>) -> Vec<Token> {
    let is_jump = |at: usize| all[at].is("goto") && text_at(&all, at + 1) == "*";
    if !(0..all.len()).any(is_jump) {
        return all;
    }
    let is_label = |name: Name| all.windows(2).any(|it| it[0].text == name && it[1].is(":"));
    let is_address = |at: usize| {
        all[at].is("&&")
            && matches!(
                text_at(&all, at.wrapping_sub(1)),
                "=" | "{" | "," | "(" | ")" | "?" | ":" | "*" | "-" | "+"
            )
            && all.get(at + 1).is_some_and(|it| is_label(it.text))
    };
    let labels = (0..all.len()).filter(|&at| is_address(at)).map(|at| all[at + 1].text);
    let cases = String::from_iter(labels.enumerate().map(|(index, it)| format!("case {index}: goto {it};")));
    let mut switch = Some(format!("{DISPATCH}: switch ({DISPATCH}) {{ {cases} }} __builtin_unreachable();"));
    let (mut out, mut at, mut is_in_jump) = (Vec::new(), 0, false);
    while let Some(&token) = all.get(at) {
        let mut write = |text: &str| {
            let written = tokens(text.as_bytes(), Span::new(0, text.len()));
            out.extend(written.map(|it| Token { span: token.span, from_macro: true, ..it }));
        };
        if is_jump(at) {
            write("{ (");
            is_in_jump = true;
        } else if is_in_jump && token.is(";") {
            write(&format!(")(); {} }}", switch.take().unwrap_or_else(|| format!("goto {DISPATCH};"))));
            is_in_jump = false;
        } else if is_address(at) {
            at += 1;
            out.push(Token::new(Kind::Number, "?", token.span.cover(all[at].span)));
        } else {
            out.push(token);
        }
        at += 1;
    }
    out
}
