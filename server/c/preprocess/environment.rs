//! Runs the directives of one translation unit, and remembers the macros at every point of it.
//! Code between the directives is not looked at.
//!
//! The headers that a file starts with are each a layer of their own, which other files can share.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::compiler::is_processor_macro;
use super::condition::evaluate;
use super::expand::{Expander, TooLarge};
use super::headers::{Build, Headers, Origin, Request};
use crate::c::directive::{Directive, DirectiveKind, Macro};
use crate::c::files::Files;
use crate::c::lex::Kind;
use crate::c::library::is_opaque_macro;
use crate::c::name::Name;
use crate::c::outline::Outline;
use crate::c::source::Source;
use crate::c::token::{Token, closing, text_at, tokens};
use crate::text::Span;

const MOST_INCLUDE_DEPTH: usize = 48;
const MOST_INCLUSIONS: usize = 20_000;
/// Each layer makes the lookup of a name slower, and few files have more of their first headers in common.
const MOST_LAYERS: usize = 6;

/// Gives the layer that reading a header adds to the one given last.
pub type Share<'a> = &'a mut dyn FnMut(&Arc<Source>) -> Arc<Environment>;

#[derive(Default)]
pub struct Environment {
    base: Option<Arc<Environment>>,
    /// This layer's inclusions, in the order in which they start. A header that its include guard skipped has none.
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
    /// The first reason why this layer is not what the compiler would read.
    refusal: Option<String>,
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
    /// Grows with each mark of the layer, in the order in which the compiler passes them. It is odd where the
    /// conditionals around are taken.
    step: u32,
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
        self.mark(offset).step % 2 == 1
    }

    /// Sorts the places in all files of one layer into the order in which the compiler reads them.
    pub fn reading_order(&self, offset: u32) -> (u32, u32) {
        (self.mark(offset).step, offset)
    }
}

impl Environment {
    /// The lowest layer: what the compiler and its flags define.
    pub fn predefined(context: Context) -> Self {
        let opaque = context.headers.opaque_macros().iter().map(|name| Name::from(name)).collect();
        let mut walk =
            Walk { environment: Self { opaque, ..Self::default() }, context, share: None, steps: 0 };
        if let Some(reason) = &context.build.flags.refusal {
            walk.refuse_flags(reason);
        }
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
        let is_compiled_file = share.is_some() && forced.is_none();
        let mut walk =
            Walk { environment: Self::default(), context, share: share.map(|it| it as _), steps: 0 };
        if is_compiled_file {
            tracing::trace!(file = source.name.as_str(), folders = ?context.build.flags.search.folders, "preprocessing");
        }
        walk.environment.rest_on(base);
        walk.read(source, forced, 0);
        if is_compiled_file && walk.environment.differs_in_another_build(context, source) {
            walk.refuse_flags(
                "it is compiled several times, into different code, and only the first is analysed",
            );
        }
        walk.environment.history.shrink_to_fit();
        walk.environment
    }

    fn rest_on(&mut self, base: Arc<Self>) {
        (self.first_moment, self.opaque) = (base.now(), base.opaque.clone());
        self.is_unconfigured |= base.is_unconfigured;
        self.base = Some(base);
    }

    /// Why the unit is not what the compiler would read.
    pub fn refusal(&self) -> Option<String> {
        self.layers().filter_map(|layer| layer.refusal.clone()).last()
    }

    /// Whether another entry of the database gives other code. Most do not, such as that for a shared library.
    fn differs_in_another_build(&self, context: Context, source: &Arc<Source>) -> bool {
        let own = LazyCell::new(|| self.project_code());
        context.headers.listed_builds(source).filter(|build| build != context.build).any(|build| {
            let context = Context { build: &build, ..context };
            let other = Self::above(Arc::new(Self::predefined(context)), context, source, None, None);
            other.project_code() != *own || other.refusal() != self.refusal()
        })
    }

    /// The expanded tokens of each item that is compiled from the project's own files.
    fn project_code(&self) -> FxHashSet<Vec<Name>> {
        let inclusions =
            self.layers().flat_map(|layer| &layer.inclusions).filter(|it| it.source.is_in_project);
        let items = inclusions.flat_map(|inclusion| {
            let compiled = inclusion.source.outline().items.iter();
            let compiled = compiled.filter(|item| inclusion.is_active(item.span.end.saturating_sub(1)));
            compiled.filter_map(|item| self.expand_item(inclusion, item.span, false))
        });
        items.map(|item| item.tokens.iter().map(|token| token.text).collect()).collect()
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

    /// The value of `text` at the end of `main`, without its casts. `value` gives that of a name which is no macro.
    pub fn constant(
        &self,
        main: &Inclusion,
        text: &str,
        is_type: &dyn Fn(Name) -> bool,
        value: &dyn Fn(Name) -> Option<i128>,
    ) -> Option<i128> {
        let end = main.source.whole().end;
        let written = tokens(text.as_bytes(), Span::new(0, text.len()));
        let written = Vec::from_iter(written.map(|it| Token { span: Span { start: end, end }, ..it }));
        let mut plain: Vec<Token> = Vec::new();
        for token in self.expand(main, &written).ok()?.into_iter().filter(|it| !is_type(it.text)) {
            if plain.pop_if(|last| last.is("(") && token.is(")")).is_none() {
                plain.push(token);
            }
        }
        let is_known = plain.iter().all(|it| it.kind != Kind::Word || value(it.text).is_some());
        is_known.then(|| evaluate(&plain, &|name| value(name).unwrap_or(0)))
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
    /// How many marks have been made.
    steps: u32,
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
                        !is_done && chosen.map_or_else(|| self.holds(directive, source), |it| it == index);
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

    fn mark(&mut self, is_active: bool) -> Mark {
        self.steps += 1;
        Mark { moment: self.environment.now(), step: 2 * self.steps + u32::from(is_active) }
    }

    fn refuse_flags(&mut self, reason: &str) {
        self.environment
            .refusal
            .get_or_insert(format!("it is not read as `compile_commands.json` says: {reason}"));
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
            let (file, limit) =
                (from.name, format!("{MOST_INCLUDE_DEPTH} nested includes, or of {MOST_INCLUSIONS} in all"));
            let reason = format!("not all of its headers are read: `{file}` goes past the limit of {limit}");
            self.environment.refusal.get_or_insert(reason);
            return;
        }
        let [keyword, operand @ ..] = directive.tokens(from.text()) else { return };
        let Some((name, is_quoted)) = self.header_name(operand) else { return };
        // In the compiled file itself, `#include_next` is a plain `#include`.
        let is_next = keyword.is("include_next") && (depth > 0 || self.share.is_none());
        let (Context { headers, files, build }, request) =
            (self.context, Request { name: &name, is_quoted, is_next, from });
        let is_forced = from.path.as_os_str().is_empty();
        let found = if is_forced {
            headers.search(files, build, &request)
        } else {
            headers.find(files, build, &request)
        };
        let Some(header) = found else {
            tracing::trace!(header = name, from = from.name.as_str(), "a header is not found");
            if is_forced {
                self.refuse_flags(&format!("the header `{name}`, which its command includes, is not found"));
            }
            return self.environment.is_unconfigured |=
                name.contains("conf") && build.origin == Origin::Guessed;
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

    /// The name in `"name"`, in `<name>` or in a macro that gives either, and whether it is quoted.
    fn header_name(&self, operand: &[Token]) -> Option<(String, bool)> {
        let is_computed = operand.first().is_some_and(|token| token.kind == Kind::Word);
        let operand = if is_computed { self.expand(operand) } else { operand.to_vec() };
        let spelled: String = operand.iter().map(Token::as_str).collect();
        Some((spelled.get(1..)?.split(['"', '>']).next()?.into(), spelled.starts_with('"')))
    }

    fn expand(&self, tokens: &[Token]) -> Vec<Token> {
        let lookup = |name, _| self.environment.definition(name, || u32::MAX);
        Expander::expand(tokens, &lookup).unwrap_or_default()
    }

    fn holds(&mut self, directive: &Directive, source: &Source) -> bool {
        let [keyword, condition @ ..] = directive.tokens(source.text()) else { return false };
        let Context { headers, files, build } = self.context;
        if let Some(option) = build.flags.unknown_processor.as_ref().filter(|_| source.is_in_project)
            && let Some(tested) = condition.iter().find(|it| is_processor_macro(it.as_str()))
        {
            self.refuse_flags(&format!(
                "only the compiler knows whether `{option}` defines `{}`",
                tested.text
            ));
        }
        let is_defined =
            |token: Option<&Token>| token.is_some_and(|token| self.is_defined(token.text, source));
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
                    } else if build.origin == Origin::Listed
                        && matches!(token.as_str(), "__has_include" | "__has_include_next")
                        && text_at(condition, at + 1) == "("
                    {
                        let end = closing(condition, at + 1);
                        let is_found = self
                            .header_name(condition.get(at + 2..end).unwrap_or_default())
                            .is_some_and(|(name, is_quoted)| {
                                let request = Request {
                                    name: &name,
                                    is_quoted,
                                    is_next: token.is("__has_include_next"),
                                    from: source,
                                };
                                headers.search(files, build, &request).is_some()
                            });
                        resolved.push(Token::new(Kind::Number, if is_found { "1" } else { "0" }, token.span));
                        at = end;
                    } else {
                        resolved.push(token);
                    }
                    at += 1;
                }
                evaluate(&self.expand(&resolved), &|name| self.is_assumed(name).into()) != 0
            }
        }
    }

    fn is_defined(&self, name: Name, tested_in: &Source) -> bool {
        // When it is optimized, the C library swaps calls such as `sprintf` and `ntohl` for internal ones that do the
        // same. The analysis knows them by their public names.
        let folders = self.context.build.flags.search.standard_folders();
        if name == "__OPTIMIZE__"
            && folders.iter().any(|it| tested_in.path.starts_with(it) && !tested_in.is_in_project)
        {
            return false;
        }
        self.environment.is_macro(name) || self.is_assumed(name)
    }

    /// What `configure` would most likely find: every feature, and the headers that this machine has.
    fn is_assumed(&self, name: Name) -> bool {
        let Some(feature) = name.strip_prefix("HAVE_").filter(|_| self.environment.is_unconfigured) else {
            return matches!(name.as_str(), "__has_attribute" | "__has_include");
        };
        let Some(header) = feature.strip_suffix("_H").map(|stem| stem.to_lowercase() + ".h") else {
            return true;
        };
        [header.replacen('_', "/", 1), header].iter().any(|name| self.context.headers.is_installed(name))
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
