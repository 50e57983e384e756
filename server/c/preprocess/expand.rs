//! Macro expansion, after C17 6.10.3.

use crate::c::directive::Macro;
use crate::c::lex::{Kind, Lexer};
use crate::c::name::Name;
use crate::c::token::{Token, closing, text_at};
use crate::text::Span;

/// The most tokens that the macros of one item may copy, and the deepest that their arguments may nest.
const MOST_TOKENS: usize = 2_000_000;
const MOST_DEPTH: usize = 128;

/// The limits were passed.
pub struct TooLarge;

pub struct Expander<'a, L> {
    /// The macro that a name stands for at an offset of the file.
    lookup: &'a L,
    /// The macros whose expansions are being read.
    active: Vec<Name>,
    budget: usize,
    depth: usize,
}

enum Pending {
    Token(Token),
    EndOfMacro,
}

impl<'a, 'm, L: Fn(Name, u32) -> Option<&'m Macro>> Expander<'a, L> {
    pub fn expand(tokens: &[Token], lookup: &'a L) -> Result<Vec<Token>, TooLarge> {
        Self { lookup, active: Vec::new(), budget: MOST_TOKENS + tokens.len(), depth: 0 }.run(tokens)
    }

    fn spend(&mut self, tokens: usize) -> Result<(), TooLarge> {
        self.budget = self.budget.checked_sub(tokens).ok_or(TooLarge)?;
        Ok(())
    }

    fn run(&mut self, tokens: &[Token]) -> Result<Vec<Token>, TooLarge> {
        self.spend(tokens.len())?;
        if self.depth > MOST_DEPTH {
            return Err(TooLarge);
        }
        let mut out = Vec::with_capacity(tokens.len());
        let mut pending: Vec<Pending> = tokens.iter().rev().copied().map(Pending::Token).collect();
        while let Some(mut token) = self.next(&mut pending) {
            let can_expand = token.kind == Kind::Word && !token.is_painted;
            let Some(definition) = can_expand.then(|| (self.lookup)(token.text, token.span.start)).flatten()
            else {
                out.push(token);
                continue;
            };
            token.is_painted = self.active.contains(&token.text);
            if token.is_painted || (definition.parameters.is_some() && !opens_arguments(&pending)) {
                out.push(token);
                continue;
            }
            let (arguments, call) = match definition.parameters {
                Some(_) => self.arguments(&mut pending, definition, token.span),
                None => (Vec::new(), token.span),
            };
            let replacement = self.substitute(definition, &definition.body, &arguments, call)?;
            self.spend(replacement.len() + self.active.len() + 1)?;
            self.active.push(token.text);
            pending.push(Pending::EndOfMacro);
            pending.extend(replacement.into_iter().rev().map(Pending::Token));
        }
        Ok(out)
    }

    fn next(&mut self, pending: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match pending.pop()? {
                Pending::Token(token) => return Some(token),
                Pending::EndOfMacro => drop(self.active.pop()),
            }
        }
    }

    /// Takes the parenthesized arguments, and gives the span of the whole call.
    fn arguments(&mut self, pending: &mut Vec<Pending>, of: &Macro, name: Span) -> (Vec<Vec<Token>>, Span) {
        let count = of.parameters.as_ref().map_or(0, Vec::len);
        let (mut arguments, mut current, mut depth, mut call) = (Vec::new(), Vec::new(), 0, name);
        while let Some(token) = self.next(pending) {
            call = call.cover(token.span);
            let takes_the_rest = of.is_variadic && arguments.len() + 1 >= count;
            match (token.as_str(), depth) {
                ("(", 0) => {}
                (")", 1) => break,
                (",", 1) if !takes_the_rest => arguments.push(std::mem::take(&mut current)),
                _ => current.push(token),
            }
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        }
        arguments.push(current);
        arguments.resize(count, Vec::new());
        (arguments, call)
    }

    fn substitute(
        &mut self,
        definition: &Macro,
        body: &[Token],
        arguments: &[Vec<Token>],
        call: Span,
    ) -> Result<Vec<Token>, TooLarge> {
        let parameters = definition.parameters.as_deref().unwrap_or_default();
        let parameter =
            |at: usize| parameters.iter().position(|name| Some(*name) == body.get(at).map(|it| it.text));
        let own = |token: Token| Token { span: call, from_macro: true, ..token };
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let mut out: Vec<Token> = Vec::new();
        // The left side of a `##` is missing when it was an empty argument.
        let (mut at, mut is_pasting, mut has_left) = (0, false, false);
        while let Some(&token) = body.get(at) {
            let start = out.len();
            if token.is("##") {
                (is_pasting, at) = (true, at + 1);
                continue;
            } else if token.is("#") && parameter(at + 1).is_some() {
                let words =
                    parameter(at + 1).map(|index| arguments[index].iter().map(|it| it.text).collect());
                let text = crate::c::token::spell(&words.unwrap_or(Vec::new()));
                out.push(own(Token::new(Kind::String, &format!("{text:?}"), call)));
                at += 1;
            } else if token.is("__VA_OPT__") && text_at(body, at + 1) == "(" && self.depth < MOST_DEPTH {
                let close = closing(body, at + 1);
                if arguments.last().is_some_and(|rest| !rest.is_empty()) {
                    self.depth += 1;
                    let inner = body.get(at + 2..close).unwrap_or_default();
                    out.extend(self.substitute(definition, inner, arguments, call)?);
                    self.depth -= 1;
                }
                at = close;
            } else if let Some(index) = parameter(at) {
                let is_rest = definition.is_variadic && index + 1 == parameters.len();
                if is_pasting && is_rest && out.last().is_some_and(|last| last.is(",")) {
                    // GNU's `, ## __VA_ARGS__` drops the comma before an empty list, and pastes nothing.
                    out.truncate(start - usize::from(arguments[index].is_empty()));
                    is_pasting = false;
                }
                if is_pasting || text_at(body, at + 1) == "##" {
                    out.extend(&arguments[index]);
                } else {
                    if expanded[index].is_none() {
                        self.depth += 1;
                        expanded[index] = Some(self.run(&arguments[index])?);
                        self.depth -= 1;
                    }
                    out.extend(expanded[index].iter().flatten());
                }
            } else {
                out.push(own(token));
            }
            let added = out.len().saturating_sub(start);
            self.spend(added)?;
            if is_pasting && has_left && added > 0 {
                let right = out.remove(start);
                let text = format!("{}{}", out[start - 1].text, right.text);
                self.spend(text.len())?;
                let kind = Lexer::new(text.as_bytes()).next().map_or(Kind::Punct, |lexeme| lexeme.kind);
                let kind = if matches!(kind, Kind::Directive | Kind::Comment) { Kind::Punct } else { kind };
                out[start - 1] = own(Token::new(kind, &text, call));
            }
            has_left = added > 0 || (is_pasting && has_left);
            (is_pasting, at) = (false, at + 1);
        }
        Ok(out)
    }
}

fn opens_arguments(pending: &[Pending]) -> bool {
    let next = pending.iter().rev().find_map(|pending| match pending {
        Pending::Token(token) => Some(token),
        Pending::EndOfMacro => None,
    });
    next.is_some_and(|token| token.is("("))
}
