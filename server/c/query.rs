//! Runs the tree-sitter queries of `queries/` on raw text, in which no macro is expanded.
//!
//! A raw parse is a hundred times slower than the lexer, so callers first narrow the text down to the stretches
//! that spell what they look for.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use tree_sitter::{Language, ParseOptions, Parser, QueryCursor, StreamingIterator};

use super::lex::{Kind, Lexer};
use super::token::nesting;
use crate::text::Span;

/// How often the parser may report progress, besides once for so many bytes. Its recovery from errors can be slow.
const PROGRESS_REPORTS: usize = 200;
const BYTES_PER_REPORT: usize = 4;
/// Text whose brackets nest deeper is not parsed, since the cost of a query grows with the square of the depth.
const MOST_DEPTH: i32 = 400;

struct Query {
    language: Language,
    query: tree_sitter::Query,
}

static C_CALLS: LazyLock<Query> = LazyLock::new(|| Query::c(include_str!("../../queries/c/calls.scm")));
static GUARDS: LazyLock<Query> = LazyLock::new(|| Query::c(include_str!("../../queries/c/guards.scm")));
static CPP_CALLS: LazyLock<Query> = LazyLock::new(|| {
    Query::new(tree_sitter_cpp::LANGUAGE.into(), include_str!("../../queries/cpp/calls.scm"))
});

static CPP_USES: LazyLock<Query> = LazyLock::new(|| {
    Query::new(tree_sitter_cpp::LANGUAGE.into(), include_str!("../../queries/cpp/uses.scm"))
});

impl Query {
    fn c(source: &str) -> Self {
        Self::new(tree_sitter_c::LANGUAGE.into(), source)
    }

    fn new(language: Language, source: &str) -> Self {
        let query = tree_sitter::Query::new(&language, source).expect("the query fits the grammar");
        Self { language, query }
    }

    /// The captures of each match in `span`, with their names. There are none if the parser gives up.
    fn matches(&self, text: &[u8], span: Span) -> Vec<Vec<(&str, Span)>> {
        let stretch = &text[span.range()];
        if is_too_deep(text, span) {
            return Vec::new();
        }
        let mut parser = Parser::new();
        parser.set_language(&self.language).expect("the grammar fits the library");
        let mut reports = PROGRESS_REPORTS + stretch.len() / BYTES_PER_REPORT;
        let mut count = |_: &_| {
            reports = reports.saturating_sub(1);
            if reports == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let options = ParseOptions::new().progress_callback(&mut count);
        let mut read = |at: usize, _| stretch.get(at..).unwrap_or_default();
        let Some(tree) = parser.parse_with_options(&mut read, None, Some(options)) else { return Vec::new() };
        let (mut cursor, mut all, start) = (QueryCursor::new(), Vec::new(), span.start as usize);
        cursor.set_max_start_depth(Some(4 * MOST_DEPTH as u32));
        let mut matches = cursor.matches(&self.query, tree.root_node(), stretch);
        while let Some(found) = matches.next() {
            all.push(Vec::from_iter(found.captures.iter().map(|it| {
                let span = Span::new(start + it.node.start_byte(), start + it.node.end_byte());
                (self.query.capture_names()[it.index as usize], span)
            })));
        }
        all
    }
}

fn is_too_deep(text: &[u8], span: Span) -> bool {
    let mut depth = 0;
    Lexer::within(text, span).filter(|it| it.kind == Kind::Punct).any(|lexeme| {
        depth += nesting(str::from_utf8(&text[lexeme.span.range()]).unwrap_or_default());
        depth > MOST_DEPTH
    })
}

/// The names of functions in a stretch of text, by what is done with them.
#[derive(Default)]
pub struct Calls {
    pub calls: FxHashSet<Span>,
    /// The names of the functions that are declared or defined.
    pub declarations: FxHashSet<Span>,
    /// Only of C++. Those of C are in the file's outline.
    pub definitions: FxHashSet<Span>,
    unevaluated: Vec<Span>,
}

impl Calls {
    pub fn in_c(text: &[u8], span: Span) -> Self {
        Self::new(&C_CALLS, text, span)
    }

    pub fn in_cpp(text: &[u8], span: Span) -> Self {
        Self::new(&CPP_CALLS, text, span)
    }

    fn new(query: &Query, text: &[u8], span: Span) -> Self {
        let mut found = Self::default();
        for (capture, span) in query.matches(text, span).into_iter().flatten() {
            match capture {
                "call" => _ = found.calls.insert(span),
                "declaration" => _ = found.declarations.insert(span),
                "definition" => _ = found.definitions.insert(span),
                _ => found.unevaluated.push(span),
            }
        }
        found
    }

    /// Whether the parse tells what is done with `name`.
    pub fn knows(&self, name: Span) -> bool {
        self.calls.contains(&name) || self.declarations.contains(&name)
    }

    /// Whether running the code may reach the function through `name`. What did not parse may.
    pub fn may_run(&self, name: Span) -> bool {
        !self.declarations.contains(&name) && !self.unevaluated.iter().any(|it| it.contains(name))
    }
}

/// What a stretch of C++ does with its variables. Each span is a name, unless it is said to be more.
#[derive(Default)]
pub struct CppUses {
    /// Each pointer that is followed or passed on, and each number that is passed.
    pub operands: Vec<Span>,
    /// Each array or pointer with its index.
    pub subscripts: Vec<[Span; 2]>,
    /// For each loop that runs while `counter < limit`: those two, and its whole body.
    pub loops: Vec<[Span; 3]>,
    /// Each array that is declared, and the expression of its length.
    pub arrays: Vec<[Span; 2]>,
    /// Each variable with an expression that it is given.
    pub assignments: Vec<[Span; 2]>,
    /// Each callee, and its list of arguments.
    pub calls: Vec<[Span; 2]>,
}

impl CppUses {
    pub fn new(text: &[u8], span: Span) -> Self {
        let mut found = Self::default();
        for captures in CPP_USES.matches(text, span) {
            match captures[..] {
                [("indexed", base), (_, index)] => {
                    found.operands.push(base);
                    found.subscripts.push([base, index]);
                }
                [("counter", counter), (_, limit), (_, body)] => found.loops.push([counter, limit, body]),
                [("array", name), (_, length)] => found.arrays.push([name, length]),
                [("receiver", name), (_, value)] => found.assignments.push([name, value]),
                [("callee", name), (_, arguments)] => found.calls.push([name, arguments]),
                _ => found.operands.extend(captures.first().map(|it| it.1)),
            }
        }
        found.operands.sort_unstable();
        found.operands.dedup();
        found
    }
}

/// Each `if` in `span`: its condition, and all of it up to any `else`.
pub fn conditionals(text: &[u8], span: Span) -> impl Iterator<Item = (Span, Span)> {
    GUARDS.matches(text, span).into_iter().filter_map(|captures| match captures[..] {
        [(_, start), (_, condition), (_, failure)] => Some((condition, start.cover(failure))),
        _ => None,
    })
}
