//! Finds a function's head and body among tokens, and makes a plain prototype of the head.

use std::ops::Range;

use crate::c::keyword::{Keyword, keyword};
use crate::c::lex::Kind;
use crate::c::name::Name;
use crate::c::token::{Token, closing, text_at};
use crate::c::unit::Unit;

pub struct Head {
    pub name: Token,
    /// With its semicolon. A K&R list of names is left out of it.
    pub prototype: Vec<Token>,
    pub old_style_names: Vec<Token>,
    pub old_style_declarations: Vec<Token>,
    /// Indexes of the tokens, braces included.
    pub body: Range<usize>,
}

impl Head {
    pub fn find(unit: &Unit, tokens: &[Token], is_name: &dyn Fn(&Token) -> bool) -> Option<Self> {
        let (mut at, mut start, mut found) = (0, 0, None);
        while let Some(token) = tokens.get(at) {
            let parameters = at + 1 + usize::from(text_at(tokens, at + 1) == ")");
            if token.is("{") {
                let close = closing(tokens, at);
                if let Some((start, name, open)) = found
                    && let Some(head) = Self::at(unit, tokens, start, name, open, at..close + 1)
                {
                    return Some(head);
                }
                (at, found) = (close, None);
                if text_at(tokens, at.wrapping_sub(1)) != "," && text_at(tokens, at + 1) != "*" {
                    start = at + 1;
                }
            } else if token.is(";") {
                start = at + 1;
            } else if token.is_identifier() && is_name(token) && text_at(tokens, parameters) == "(" {
                found = Some((start, at, parameters));
                at = closing(tokens, parameters);
            }
            at += 1;
        }
        None
    }

    fn at(
        unit: &Unit,
        tokens: &[Token],
        start: usize,
        name: usize,
        open: usize,
        body: Range<usize>,
    ) -> Option<Self> {
        let close = closing(tokens, open);
        let mut end = close + 1;
        while matches!(text_at(tokens, end), ")" | "(" | "[") {
            end = if tokens[end].is(")") { end } else { closing(tokens, end) } + 1;
        }
        let (list, tail) = (tokens.get(open + 1..close)?, tokens.get(end..body.start)?);
        if tail.first().is_some_and(|token| matches!(token.as_str(), ";" | "," | "=")) {
            return None;
        }
        let names: Vec<Token> = list.iter().filter(|token| !token.is(",")).copied().collect();
        let is_old_style = list.len() + 1 == 2 * names.len() && names.iter().all(Token::is_identifier);
        let mut prototype = return_type(unit, &tokens[start..name], tokens[name]);
        prototype.extend(&tokens[name..=open]);
        prototype.extend(if is_old_style { &[] } else { list });
        prototype.extend(&tokens[close..end]);
        prototype.push(Token::new(Kind::Punct, ";", tokens[close].span));
        let has_declarations = tail.last().is_some_and(|token| token.is(";"));
        Some(Self {
            name: tokens[name],
            prototype,
            old_style_names: if is_old_style { names } else { Vec::new() },
            old_style_declarations: if has_declarations { tail.to_vec() } else { Vec::new() },
            body,
        })
    }
}

/// The names of the functions that `tokens` define.
pub fn names(tokens: &[Token]) -> Vec<Name> {
    let (mut names, mut at, mut name) = (Vec::new(), 0, None);
    while let Some(token) = tokens.get(at) {
        match token.as_str() {
            "{" => {
                names.extend(name.take().filter(|_| text_at(tokens, at.wrapping_sub(1)) == ")"));
                at = closing(tokens, at);
            }
            ";" => name = None,
            _ if token.is_identifier()
                && text_at(tokens, at + 1) == "("
                && text_at(tokens, at + 2) != "*" =>
            {
                name = Some(token.text);
                at = closing(tokens, at + 1);
            }
            _ => {}
        }
        at += 1;
    }
    names
}

/// The tokens before a function's name, without the macros that no header defines.
fn return_type(unit: &Unit, tokens: &[Token], name: Token) -> Vec<Token> {
    let is_type = |token: &Token| {
        matches!(token.text.keyword(), Some(Keyword::Basic | Keyword::Tag))
            || (token.is_identifier() && unit.is_typedef(token.text))
    };
    let mut kept: Vec<Token> = Vec::new();
    let mut at = 0;
    while let Some(&token) = tokens.get(at) {
        let close = (text_at(tokens, at + 1) == "(").then(|| closing(tokens, at + 1));
        match close.filter(|&close| token.is_identifier() && tokens[close].is(")")) {
            // `EXPORT(char *)` holds the type, if it is the last thing before the name.
            Some(close) => {
                if close + 1 == tokens.len() && !kept.iter().any(is_type) {
                    kept.extend(&tokens[at + 2..close]);
                }
                at = close;
            }
            None => kept.push(token),
        }
        at += 1;
    }
    let is_tag = |at: usize| keyword(text_at(&kept, at.wrapping_sub(1)).as_bytes()) == Some(Keyword::Tag);
    let unknown: Vec<usize> = (0..kept.len())
        .filter(|&at| kept[at].is_identifier() && !is_type(&kept[at]) && !is_tag(at))
        .collect();
    let has_type = kept.iter().any(is_type);
    // Macros are mostly in capitals, and types mostly not.
    let likeliest = unknown.iter().max_by_key(|&&at| kept[at].text.contains(char::is_lowercase));
    let stays = |at: &usize| !unknown.contains(at) || (!has_type && Some(at) == likeliest);
    let mut kept: Vec<Token> = (0..kept.len()).filter(stays).map(|at| kept[at]).collect();
    if !has_type && unknown.is_empty() {
        kept.insert(0, Token::new(Kind::Word, "int", name.span));
    }
    kept
}
