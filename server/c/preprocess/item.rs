//! The tokens of one top-level item, with its conditionals resolved and its macros expanded.

use super::environment::{Environment, Inclusion};
use crate::c::directive::DirectiveKind;
use crate::c::lex::Kind;
use crate::c::token::{Token, nesting, text_at, tokens};
use crate::text::Span;

#[derive(Default)]
pub struct Expanded {
    /// A conditional whose branches are all kept leaves `Directive` tokens: `if`, `elif`, `else`, `endif`.
    pub tokens: Vec<Token>,
    /// Branches that hold code and were left out.
    pub dropped: Vec<Span>,
}

impl Environment {
    /// A crash can come from any configuration. So where each branch of a conditional holds whole
    /// statements, all are kept if `keeps_branches` is set. Elsewhere the preprocessor's choice stands.
    pub fn expand_item(&self, inclusion: &Inclusion, span: Span, keeps_branches: bool) -> Option<Expanded> {
        let raw: Vec<Token> = tokens(inclusion.source.text(), span).collect();
        let mut selection = Selection { inclusion, raw: &raw, keeps_branches, expanded: Expanded::default() };
        selection.run(span.start);
        let Expanded { tokens, dropped } = selection.expanded;
        Some(Expanded { tokens: self.expand(inclusion, &tokens).ok()?, dropped })
    }
}

struct Selection<'a> {
    inclusion: &'a Inclusion,
    raw: &'a [Token],
    keeps_branches: bool,
    expanded: Expanded,
}

struct Open {
    keeps_all: bool,
    was_kept: bool,
    has_chosen: bool,
}

impl Selection<'_> {
    fn run(&mut self, start: u32) {
        let source = &self.inclusion.source;
        let directives = &source.outline().directives;
        let mut open: Vec<Open> = Vec::new();
        // An item that is wholly in a branch not taken is still wanted, for want of a better one.
        let is_wanted_anyway = !self.raw.last().is_some_and(|last| self.inclusion.is_active(last.span.start));
        let mut is_kept = is_wanted_anyway || self.inclusion.is_active(start);
        let mut index = source.outline().directives_before(start);
        for (at, token) in self.raw.iter().enumerate() {
            if token.kind != Kind::Directive {
                match (is_kept, self.expanded.dropped.last_mut()) {
                    (true, _) => self.expanded.tokens.push(*token),
                    (false, Some(last)) if at > 0 && self.raw[at - 1].span.end == last.end => {
                        last.end = token.span.end;
                    }
                    (false, _) => self.expanded.dropped.push(token.span),
                }
                continue;
            }
            let Some(directive) = directives.get(index) else { break };
            index += 1;
            let is_active = self.inclusion.is_active(directive.span.end);
            let is_outer_active = self.inclusion.is_active(directive.span.start);
            if directive.kind == DirectiveKind::If {
                let keeps_all =
                    is_kept && self.keeps_branches && open.len() < 16 && self.holds_statements(at);
                open.push(Open { keeps_all, was_kept: is_kept, has_chosen: is_outer_active });
            } else if !matches!(directive.kind, DirectiveKind::Else | DirectiveKind::EndIf) {
                continue;
            }
            let Some(innermost) = open.last_mut() else {
                is_kept = is_active || (is_wanted_anyway && directive.kind == DirectiveKind::EndIf);
                continue;
            };
            if innermost.keeps_all {
                let word = text_at(directive.tokens(source.text()), 0);
                let word =
                    ["if", "elif", "else"].into_iter().find(|it| word.starts_with(it)).unwrap_or("endif");
                self.expanded.tokens.push(Token::new(Kind::Directive, word, token.span));
            }
            if directive.kind == DirectiveKind::EndIf {
                is_kept = innermost.was_kept;
                open.pop();
            } else {
                // Inside a branch that was not evaluated, the first possible branch stands for all.
                let is_possible = innermost.was_kept && !directive.is_never_taken(source.text());
                is_kept = is_possible && (innermost.keeps_all || is_active || !innermost.has_chosen);
                innermost.has_chosen |= is_kept;
            }
        }
    }

    /// Whether the conditional that starts at token `start` stands between statements and holds whole ones.
    fn holds_statements(&self, start: usize) -> bool {
        let ends_statement = |token: &Token| matches!(token.as_str(), ";" | "}" | "{" | ":");
        let is_code = |token: &&Token| token.kind != Kind::Directive;
        if !self.expanded.tokens.iter().rfind(is_code).is_some_and(ends_statement) {
            return false;
        }
        let outline = self.inclusion.source.outline();
        let mut directive = &outline.directives[outline.directives_before(self.raw[start].span.start)];
        // `#if 0` and `#if 1` are the same in every build.
        if self.inclusion.source.slice(directive.subject).parse::<u32>().is_ok() {
            return false;
        }
        let mut at = start + 1;
        while directive.kind != DirectiveKind::EndIf {
            let Some(end) = outline.directives.get(directive.branch_end) else { return false };
            let length = self.raw[at..].partition_point(|token| token.span.start < end.span.start);
            let branch = &self.raw[at..at + length];
            let mut depths = branch.iter().scan(0, |depth, token| {
                *depth += nesting(token.as_str());
                Some(*depth)
            });
            let is_balanced = depths.try_fold(0, |_, depth| (depth >= 0).then_some(depth)) == Some(0);
            let is_whole = branch.iter().find(is_code).is_none_or(|first| !first.is("else"))
                && branch.iter().rfind(is_code).is_none_or(ends_statement);
            if !is_balanced || !is_whole || at + length >= self.raw.len() {
                return false;
            }
            (directive, at) = (end, at + length + 1);
        }
        self.raw[at..].iter().find(is_code).is_none_or(|next| !next.is("else"))
    }
}
