//! How a file is laid out, and code laid out in the same way.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use super::edit::{Code, code};
use super::expr::{self, Expr, Spacing};
use crate::c::{Function, Source, TokenKind};
use crate::text::{Span, Text, without_bom};

const TAB: usize = 8;
const WIDTHS: (usize, usize) = (80, 120);
/// One line in so many may be wider than its file means lines to be.
const LINES_PER_OUTLIER: usize = 150;

/// Lines of code, each with its depth below the first.
pub type Lines = Vec<(usize, Code)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Braces {
    SameLine,
    NextLine,
    /// On the next line, and indented.
    Gnu,
}

#[derive(Clone)]
pub struct Style {
    pub newline: &'static str,
    /// The columns of one level.
    step: usize,
    uses_tabs: bool,
    /// The columns of a line.
    width: usize,
    pub braces: Braces,
    /// Even a single statement gets braces.
    always_braces: bool,
    /// `} else`.
    pub cuddles_else: bool,
    spaces_keywords: bool,
    pub spacing: Spacing,
}

/// Counts how often a habit is kept and broken.
#[derive(Default)]
struct Vote(i32);

impl Vote {
    fn cast(&mut self, is_kept: bool) {
        self.0 += if is_kept { 1 } else { -1 };
    }

    /// Among the lines in `span` that start a statement, and are deep enough for a tab.
    fn on_tabs(source: &Source, span: Span) -> Self {
        let (mut vote, mut depth) = (Self::default(), 0);
        for (lexeme, token) in source.lexemes(span).filter(|(it, _)| it.kind != TokenKind::Directive) {
            if depth <= 0 && starts_line(source, lexeme.span.start) {
                let indent = indent_at(source, lexeme.span.start);
                if columns(&indent) >= TAB {
                    vote.cast(indent.starts_with('\t'));
                }
            }
            depth += i32::from(token == b"(") - i32::from(token == b")");
        }
        vote
    }
}

impl Style {
    pub fn of_function(function: &Function) -> Self {
        thread_local! {
            /// The patches of one file mostly come in a row, and its style takes a pass over all its tokens.
            static LAST: RefCell<Option<(Weak<Source>, Style)>> = const { RefCell::new(None) };
        }
        let source = &function.source;
        let own = LAST.with_borrow_mut(|last| {
            last.take_if(|it| it.0.as_ptr() != Arc::as_ptr(source));
            last.get_or_insert_with(|| (Arc::downgrade(source), Self::of(source))).1.clone()
        });
        own.within(source, function.span)
    }

    /// The style of a file that shows no habits.
    pub fn plain() -> Self {
        Self::of(&Source::new("", PathBuf::new(), false, Some(Text::default())))
    }

    pub fn of(source: &Source) -> Self {
        let tokens: Vec<_> = source.lexemes(source.whole()).collect();
        let text = |at: usize| tokens.get(at).map_or(&[][..], |token| token.1);
        let start = |at: usize| tokens[at].0.span.start;
        let is_spaced =
            |at: usize| tokens.get(at + 1).is_some_and(|it| it.0.span.start > tokens[at].0.span.end);
        let depth = |at: usize| columns(indent_at(source, start(at)));
        let starts_line = |at: usize| at < tokens.len() && starts_line(source, start(at));
        let [mut same_line, mut gnu, mut always, mut cuddles] = <[Vote; 4]>::default();
        let [mut keywords, mut calls, mut sizeof, mut leads] = <[Vote; 4]>::default();
        let mut steps = [0; TAB + 1];
        // For each open parenthesis, the token before it.
        let mut open: Vec<usize> = Vec::new();
        // The first token of the statement that the next brace belongs to.
        let mut head = 0;
        for (at, (lexeme, token)) in tokens.iter().enumerate() {
            if starts_line(at) && open.is_empty() && lexeme.kind != TokenKind::Directive {
                head = at;
            }
            match *token {
                b"(" => open.push(at.wrapping_sub(1)),
                b")" => {
                    let Some(keyword) =
                        open.pop().filter(|&it| matches!(text(it), b"if" | b"for" | b"while"))
                    else {
                        continue;
                    };
                    keywords.cast(is_spaced(keyword));
                    if text(at + 1) == b"{" {
                        same_line.cast(!starts_line(at + 1));
                        if starts_line(at + 1) {
                            gnu.cast(depth(at + 1) > depth(keyword));
                        }
                        let mut body = tokens[at + 2..].iter().map(|it| it.1);
                        body.find(|it| matches!(*it, b";" | b"{" | b"}"));
                        if body.next() == Some(b"}") {
                            always.cast(true);
                        }
                    } else if text(at + 1) != b";" {
                        always.cast(false);
                    }
                }
                b"{" if starts_line(at + 1) => {
                    let step = depth(at + 1).checked_sub(depth(head)).filter(|&it| it > 0);
                    if let Some(count) = step.and_then(|step| steps.get_mut(step)) {
                        *count += 1;
                    }
                }
                b"else" if text(at.wrapping_sub(1)) == b"}" => cuddles.cast(!starts_line(at)),
                b"sizeof" => sizeof.cast(text(at + 1) == b"("),
                b"&&" | b"||" if starts_line(at) || starts_line(at + 1) => leads.cast(starts_line(at)),
                b"if" | b"for" | b"while" | b"switch" | b"return" => {}
                _ if lexeme.kind == TokenKind::Word && text(at + 1) == b"(" => calls.cast(is_spaced(at)),
                _ => {}
            }
        }
        let step = (1..=TAB).filter(|&it| steps[it] > 0).max_by_key(|&it| steps[it]).unwrap_or(4);
        let braces = match (same_line.0 >= 0, gnu.0 > 0) {
            (true, _) => Braces::SameLine,
            (false, true) => Braces::Gnu,
            (false, false) => Braces::NextLine,
        };
        let first_end = source.lines().start(2).map_or(&[][..], |at| &source.text()[..at as usize]);
        Self {
            newline: ["\r\n", "\r"].into_iter().find(|it| first_end.ends_with(it.as_bytes())).unwrap_or("\n"),
            step,
            uses_tabs: Vote::on_tabs(source, source.whole()).0 > 0,
            width: width(source),
            braces,
            always_braces: always.0 > 0,
            cuddles_else: braces == Braces::SameLine && cuddles.0 >= 0,
            spaces_keywords: keywords.0 >= 0,
            spacing: Spacing {
                spaces_calls: calls.0 > 0,
                parenthesizes_sizeof: sizeof.0 > 0,
                leads_with_operators: leads.0 > 0,
            },
        }
    }

    /// For the code in `span`, which may be indented in another way than the rest of its file.
    pub fn within(self, source: &Source, span: Span) -> Self {
        let vote = Vote::on_tabs(source, span).0;
        Self { uses_tabs: if vote == 0 { self.uses_tabs } else { vote > 0 }, ..self }
    }

    /// The indentation `levels` below `indent`, in this style's tabs or spaces.
    pub fn deeper(&self, indent: &str, levels: usize) -> String {
        self.indent(columns(indent) + levels * self.step)
    }

    fn indent(&self, columns: usize) -> String {
        let tabs = if self.uses_tabs { columns / TAB } else { 0 };
        "\t".repeat(tabs) + &" ".repeat(columns - tabs * TAB)
    }

    pub fn print(&self, expr: &Expr) -> Code {
        expr.print(self.spacing)
    }

    pub fn statement(&self, expr: &Expr) -> Code {
        code![self.print(expr), ";"]
    }

    pub fn if_head(&self, condition: &Expr) -> Code {
        code![if self.spaces_keywords { "if (" } else { "if(" }, self.print(condition), ")"]
    }

    fn needs_braces(&self, statements: &[Code]) -> bool {
        // A line from the policy may hold several statements.
        let is_single = |line: &Code| expr::tokens_in(line).filter(|(_, token)| *token == b";").count() == 1;
        self.always_braces || !matches!(statements, [only] if is_single(only))
    }

    pub fn if_statement(&self, condition: &Expr, statements: &[Code]) -> Lines {
        let head = self.if_head(condition);
        let body = |depth| statements.iter().map(move |it| (depth, it.clone()));
        if !self.needs_braces(statements) {
            return [(0, head)].into_iter().chain(body(1)).collect();
        }
        let depth = usize::from(self.braces == Braces::Gnu);
        let open = match self.braces {
            Braces::SameLine => vec![(0, code![head, " {"])],
            _ => vec![(0, head), (depth, code!["{"])],
        };
        open.into_iter().chain(body(depth + 1)).chain([(depth, code!["}"])]).collect()
    }

    /// The lines, of which the first is taken to be indented already and the last is not ended.
    pub fn lay_out(&self, lines: &[(usize, Code)], indent: &str) -> Code {
        let mut out = Code::default();
        for (index, (depth, line)) in lines.iter().enumerate() {
            let indent = self.deeper(indent, *depth);
            if index > 0 {
                out.push(&code![self.newline, if line.is_empty() { "" } else { &indent }]);
            }
            out.push(&self.fit(line, columns(&indent), columns(&indent) + 4));
        }
        out
    }

    /// Breaks `code`, which starts at `column`, where it would get too wide.
    pub fn fit(&self, code: &Code, mut column: usize, continuation: usize) -> Code {
        let mut out = Code::default();
        for (index, part) in code.unbreakable_parts().enumerate() {
            if index > 0 && column + 1 + part.len() > self.width {
                out.push(&code![self.newline, self.indent(continuation)]);
                column = continuation;
            } else if index > 0 {
                out.push(" ");
                column += 1;
            }
            out.push(part);
            column += part.len();
        }
        out
    }
}

fn width(source: &Source) -> usize {
    let lines = source.text().split(|&it| it == b'\n');
    let mut widths: Vec<_> = lines.map(|it| columns(it.trim_ascii_end())).collect();
    widths.sort_unstable();
    let usual = widths.iter().rev().nth(widths.len() / LINES_PER_OUTLIER + 2);
    usual.map_or(WIDTHS.0, |&it| it.clamp(WIDTHS.0, WIDTHS.1))
}

pub fn columns(text: impl AsRef<[u8]>) -> usize {
    text.as_ref()
        .iter()
        .fold(0, |column, &it| if it == b'\t' { column / TAB * TAB + TAB } else { column + 1 })
}

pub fn line_start(source: &Source, offset: u32) -> u32 {
    source.lines().start(source.lines().line(offset)).unwrap_or_default().min(offset)
}

/// Where the line that holds `offset` ends, before its line end.
pub fn line_end(source: &Source, offset: u32) -> u32 {
    let rest = &source.text()[offset as usize..];
    offset + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()) as u32
}

/// The white space that the line around `offset` starts with.
pub fn indent_at(source: &Source, offset: u32) -> String {
    let line = &source.text()[line_start(source, offset) as usize..];
    line.iter().take_while(|it| matches!(it, b' ' | b'\t')).map(|&it| char::from(it)).collect()
}

pub fn starts_line(source: &Source, offset: u32) -> bool {
    let before = without_bom(&source.text()[..offset as usize]).iter().rev();
    before.take_while(|it| !matches!(it, b'\n' | b'\r')).all(u8::is_ascii_whitespace)
}
