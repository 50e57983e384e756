//! Runs the directives of one translation unit, and remembers the macros at every point of it.
//! Code between the directives is not looked at.
//!
//! The headers that a file starts with are each a layer of their own, which other files can share.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::condition::evaluate;
use super::expand::{Expander, TooLarge};
use super::headers::{Build, Headers, Request};
use crate::c::directive::{Directive, DirectiveKind, Macro};
use crate::c::files::Files;
use crate::c::lex::Kind;
use crate::c::library::is_opaque_macro;
use crate::c::name::Name;
use crate::c::outline::Outline;
use crate::c::source::Source;
use crate::c::token::{Token, text_at};

const MOST_INCLUDE_DEPTH: usize = 48;
const MOST_INCLUSIONS: usize = 20_000;
/// Each layer makes the lookup of a name slower, and few files have more of their first headers in common.
const MOST_LAYERS: usize = 6;

/// Gives the layer that reading a header adds to the one given last.
pub type Share<'a> = &'a mut dyn FnMut(&Arc<Source>) -> Arc<Environment>;

#[derive(Default)]
pub struct Environment {
    base: Option<Arc<Environment>>,
    /// Of this layer, in the order in which they start. A header that its include guard skipped is not among them.
    pub inclusions: Vec<Inclusion>,
    /// Every `#define` and `#undef` that ran in this layer. A moment counts them, in all layers.
    history: Vec<Change>,
    first_moment: u32,
    latest: FxHashMap<Name, u32>,
    opaque: FxHashSet<Name>,
    /// Files that said `#pragma once`.
    once: FxHashSet<Name>,
    /// A header that `configure` makes is missing, so its `HAVE_` macros are guessed.
    is_unconfigured: bool,
    /// The first file with an `#include` that was past a limit.
    past_limit: Option<Name>,
}

/// What finds the headers of one translation unit.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub headers: &'a Headers,
    pub files: &'a Files,
    pub build: &'a Build,
}

/// One reading of a file.
pub struct Inclusion {
    pub source: Arc<Source>,
    /// The state before each directive, and after the last.
    marks: Vec<Mark>,
}

#[derive(Clone, Copy)]
struct Mark {
    moment: u32,
    is_active: bool,
}

struct Change {
    inclusion: u32,
    directive: u32,
    /// The change to the same name before this one.
    previous: Option<u32>,
}

impl Inclusion {
    fn mark(&self, offset: u32) -> Mark {
        self.marks[self.source.outline().directives_before(offset)]
    }

    /// Whether the conditionals around `offset` are taken.
    pub fn is_active(&self, offset: u32) -> bool {
        self.mark(offset).is_active
    }
}

impl Environment {
    /// The lowest layer: what the compiler and its flags define.
    pub fn predefined(context: Context) -> Self {
        let opaque = context.headers.opaque_macros().iter().map(|name| Name::from(name)).collect();
        let mut walk = Walk { environment: Self { opaque, ..Self::default() }, context, share: None };
        for prelude in context.headers.preludes(context.build) {
            walk.read(&prelude, None, 0);
        }
        walk.environment
    }

    /// The layer of a header or, with `share`, of the file that is compiled.
    /// The branches that hold the offset `forced` are taken whatever their conditions say.
    pub fn above(
        base: Arc<Self>,
        context: Context,
        source: &Arc<Source>,
        forced: Option<u32>,
        share: Option<Share>,
    ) -> Self {
        let mut walk = Walk { environment: Self::default(), context, share: share.map(|it| it as _) };
        walk.environment.rest_on(base);
        walk.read(source, forced, 0);
        walk.environment.history.shrink_to_fit();
        walk.environment
    }

    fn rest_on(&mut self, base: Arc<Self>) {
        (self.first_moment, self.opaque) = (base.now(), base.opaque.clone());
        self.is_unconfigured |= base.is_unconfigured;
        self.base = Some(base);
    }

    /// Why some headers were not read.
    pub fn refusal(&self) -> Option<String> {
        let file = self.layers().find_map(|layer| layer.past_limit)?;
        let limit = format!("{MOST_INCLUDE_DEPTH} nested includes, or of {MOST_INCLUSIONS} in all");
        Some(format!("not all of its headers are read: `{file}` goes past the limit of {limit}"))
    }

    fn now(&self) -> u32 {
        self.first_moment + self.history.len() as u32
    }

    /// From the top down.
    fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |layer| layer.base.as_deref())
    }

    fn directive(&self, name: Name, moment: impl FnOnce() -> u32) -> Option<(&Arc<Source>, &Directive)> {
        let moment = LazyCell::new(moment);
        let last = self.layers().find_map(|layer| {
            let mut index = *layer.latest.get(&name)?;
            while layer.first_moment + index >= *moment {
                index = layer.history[index as usize].previous?;
            }
            let change = &layer.history[index as usize];
            let source = &layer.inclusions[change.inclusion as usize].source;
            Some((source, &source.outline().directives[change.directive as usize]))
        });
        last.filter(|(_, directive)| directive.kind == DirectiveKind::Define)
    }

    fn definition(&self, name: Name, moment: impl FnOnce() -> u32) -> Option<&Macro> {
        self.directive(name, moment).map(|(source, directive)| directive.definition(source.text()))
    }

    /// The last `#define` of `name`.
    pub fn defining_directive(&self, name: Name) -> Option<(&Arc<Source>, &Directive)> {
        self.directive(name, || u32::MAX)
    }

    /// Whether `name` is a macro at the end of the translation unit.
    pub fn is_macro(&self, name: Name) -> bool {
        self.defining_directive(name).is_some()
    }

    pub(super) fn expand(&self, inclusion: &Inclusion, tokens: &[Token]) -> Result<Vec<Token>, TooLarge> {
        Expander::expand(tokens, &|name: Name, offset| {
            let definition = self.definition(name, || inclusion.mark(offset).moment)?;
            (!is_opaque_macro(&name) && !self.opaque.contains(&name)).then_some(definition)
        })
    }
}

struct Walk<'a> {
    environment: Environment,
    context: Context<'a>,
    share: Option<Share<'a>>,
}

impl Walk<'_> {
    fn read(&mut self, source: &Arc<Source>, forced: Option<u32>, depth: usize) {
        let (text, directives) = (source.text(), &source.outline().directives);
        source.prepare_lookups();
        let inclusion = self.environment.inclusions.len();
        self.environment.inclusions.push(Inclusion { source: source.clone(), marks: Vec::new() });
        let mut marks = Vec::with_capacity(directives.len() + 1);
        // For each open conditional, whether one of its branches has been taken.
        let mut taken: Vec<bool> = Vec::new();
        let mut is_active = true;
        while let Some(directive) = directives.get(marks.len()) {
            let index = marks.len();
            marks.push(self.mark(is_active));
            is_active = true;
            match directive.kind {
                DirectiveKind::If | DirectiveKind::Else => {
                    if directive.kind == DirectiveKind::If || taken.is_empty() {
                        taken.push(false);
                    }
                    let is_done = taken.pop().unwrap_or_default();
                    let chosen = forced.and_then(|offset| branch_holding(directives, index, offset));
                    is_active =
                        !is_done && chosen.map_or_else(|| self.holds(directive, text), |it| it == index);
                    taken.push(is_done || is_active);
                    if !is_active {
                        marks.resize(directive.branch_end.min(directives.len()), self.mark(false));
                    }
                }
                DirectiveKind::EndIf => drop(taken.pop()),
                DirectiveKind::Define | DirectiveKind::Undef => {
                    let Environment { history, latest, .. } = &mut self.environment;
                    let previous = latest.insert(directive.name(text), history.len() as u32);
                    history.push(Change { inclusion: inclusion as u32, directive: index as u32, previous });
                }
                DirectiveKind::Include => self.include(source, directive, depth),
                DirectiveKind::Other if &text[directive.subject.range()] == b"once" => {
                    self.environment.once.insert(source.name);
                }
                DirectiveKind::Other => {}
            }
        }
        marks.push(self.mark(is_active));
        self.environment.inclusions[inclusion].marks = marks;
    }

    fn mark(&self, is_active: bool) -> Mark {
        Mark { moment: self.environment.now(), is_active }
    }

    /// Whether all of the file is inside an include guard that is already defined.
    fn is_guarded(&self, source: &Source) -> bool {
        let Outline { directives, items } = source.outline();
        let [first, second, .., last] = &directives[..] else { return false };
        first.branch_end == directives.len() - 1
            && items
                .first()
                .into_iter()
                .chain(items.last())
                .all(|it| first.span.cover(last.span).contains(it.span))
            && second.kind == DirectiveKind::Define
            && text_at(first.tokens(source.text()), 0) == "ifndef"
            && self.environment.is_macro(first.name(source.text()))
    }

    fn include(&mut self, from: &Source, directive: &Directive, depth: usize) {
        if depth >= MOST_INCLUDE_DEPTH || self.environment.inclusions.len() >= MOST_INCLUSIONS {
            self.environment.past_limit.get_or_insert(from.name);
            return;
        }
        let [keyword, operand @ ..] = directive.tokens(from.text()) else { return };
        let is_computed = operand.first().is_some_and(|token| token.kind == Kind::Word);
        let operand = if is_computed { self.expand(operand) } else { operand.to_vec() };
        let spelled: String = operand.iter().map(Token::as_str).collect();
        let Some(name) = spelled.get(1..).and_then(|rest| rest.split(['"', '>']).next()) else { return };
        let request =
            Request { name, is_quoted: spelled.starts_with('"'), is_next: keyword.is("include_next"), from };
        let Context { headers, files, build } = self.context;
        let Some(header) = headers.find(files, build, &request) else {
            return self.environment.is_unconfigured |= name.contains("conf") && !build.is_from_database;
        };
        let own = &self.environment;
        if own.layers().any(|it| it.once.contains(&header.name)) || self.is_guarded(&header) {
            return;
        }
        let is_leading = own.history.is_empty()
            && own.once.is_empty()
            && from.outline().items.first().is_none_or(|item| directive.span.end <= item.span.start)
            && own.inclusions.len() == 1
            && own.base.as_ref().is_some_and(|base| base.is_unconfigured == own.is_unconfigured);
        match self.share.as_mut().filter(|_| is_leading && own.layers().count() <= MOST_LAYERS) {
            Some(share) => self.environment.rest_on(share(&header)),
            None => self.read(&header, None, depth + 1),
        }
    }

    fn expand(&self, tokens: &[Token]) -> Vec<Token> {
        let lookup = |name, _| self.environment.definition(name, || u32::MAX);
        Expander::expand(tokens, &lookup).unwrap_or_default()
    }

    fn holds(&self, directive: &Directive, text: &[u8]) -> bool {
        let [keyword, condition @ ..] = directive.tokens(text) else { return false };
        let is_defined = |token: Option<&Token>| {
            token.is_some_and(|token| self.environment.is_macro(token.text) || self.is_assumed(token.text))
        };
        match keyword.as_str() {
            "else" => true,
            "ifdef" | "elifdef" => is_defined(condition.first()),
            "ifndef" | "elifndef" => !is_defined(condition.first()),
            _ => {
                let mut resolved = Vec::with_capacity(condition.len());
                let mut at = 0;
                while let Some(&token) = condition.get(at) {
                    if token.is("defined") {
                        let has_parentheses = usize::from(text_at(condition, at + 1) == "(");
                        let answer =
                            if is_defined(condition.get(at + 1 + has_parentheses)) { "1" } else { "0" };
                        resolved.push(Token::new(Kind::Number, answer, token.span));
                        at += 1 + 2 * has_parentheses;
                    } else {
                        resolved.push(token);
                    }
                    at += 1;
                }
                evaluate(&self.expand(&resolved), &|name| self.is_assumed(name).into()) != 0
            }
        }
    }

    /// What `configure` would most likely find: every feature, and the headers that this machine has.
    fn is_assumed(&self, name: Name) -> bool {
        let Some(feature) = name.strip_prefix("HAVE_").filter(|_| self.environment.is_unconfigured) else {
            return matches!(name.as_str(), "__has_attribute" | "__has_include");
        };
        let Some(header) = feature.strip_suffix("_H").map(|stem| stem.to_lowercase() + ".h") else {
            return true;
        };
        [header.replacen('_', "/", 1), header]
            .iter()
            .any(|name| self.context.headers.in_system(name, 0).is_some())
    }
}

/// The branch that holds `offset`, among the one that starts at `first` and those after it.
fn branch_holding(directives: &[Directive], first: usize, offset: u32) -> Option<usize> {
    let mut index = first;
    while directives[index].kind != DirectiveKind::EndIf && directives[index].span.start < offset {
        match directives.get(directives[index].branch_end) {
            Some(end) if end.span.start < offset => index = directives[index].branch_end,
            _ => return Some(index),
        }
    }
    None
}
