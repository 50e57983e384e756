//! The crossings that one of the victim's files shows and static analysis did not reach, each with the reason.
//!
//! The lexer finds every word that may be a crossing. Most are among those that were analysed. Only for the others is
//! the text around them parsed, to tell a call from a declaration.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::hidden::{Hidden, Missed};
use crate::analysis::interface::Interface;
use crate::analysis::spellings::{Macro, Spellings};
use crate::analysis::taint::crossing::Crossing;
use crate::c::{Calls, Definition, Function, Name, Source, TokenKind, Type, Unit};
use crate::finding::{LeftOut, Reason};
use crate::paths::is_c_unit;
use crate::text::Span;

pub struct Sites<'a> {
    pub interface: &'a Interface<'a>,
    pub spellings: &'a Spellings<'a>,
    /// Sorted. The interface's names that some file calls, declares or defines.
    pub entries: &'a [Name],
    pub hidden: &'a Hidden<'a>,
    pub source: &'a Arc<Source>,
    /// The crossings in the file that static analysis reached.
    pub crossings: &'a [&'a Crossing],
}

/// One of the interface's names, or a macro that leads to one.
struct Mention {
    span: Span,
    word: Name,
    /// Where the word is not itself one of the interface's names.
    through: Option<Macro>,
    has_arguments: bool,
    is_in_braces: bool,
    /// It is one of the choices of a `_Generic`.
    is_selected: bool,
}

impl Mention {
    fn entry(&self) -> Name {
        self.through.map_or(self.word, |it| it.entry)
    }
}

/// The raw parses of the file so far, by their stretches.
type Parses = FxHashMap<Span, Calls>;

impl Sites<'_> {
    /// `on_purpose` is why the policy leaves the whole file out, if it does.
    pub fn left_out(&self, on_purpose: Option<Reason>) -> Vec<LeftOut> {
        let (source, attack) = (self.source, self.interface.attack);
        let is_spelled = |word: &str| self.spellings.holds(word);
        let has_words =
            source.mentioned().any(|it| is_spelled(&it)) || source.words().plain().any(is_spelled);
        if source.text_refusal().is_some() {
            let whole =
                || LeftOut::whole(&source.name, on_purpose.unwrap_or(Reason::Unreadable), attack.compartment);
            return Vec::from_iter(source.may_spell(is_spelled).then(whole));
        }
        let mut found = match (has_words, attack.is_outward) {
            (false, _) => Vec::new(),
            _ if self.is_foreign() => self.in_foreign_file(),
            (_, true) => self.calls(on_purpose),
            (_, false) => self.definitions(),
        };
        if attack.is_outward && self.interface.program.source(&source.name).is_some() {
            found.extend(self.hidden.wrapped_calls(source));
            found.extend(self.hidden.callbacks(source, self.crossings));
        }
        let partial = self.crossings.iter().filter(|it| !it.is_parsed);
        found.extend(partial.map(|it| (it.span, it.entry, Reason::Unparsed)));
        let left_out = |(span, entry, reason): Missed| LeftOut {
            line: Some(source.lines().line(span.start)),
            entry: Some(entry.to_string()),
            span: Some(span),
            ..LeftOut::whole(&source.name, on_purpose.unwrap_or(reason), attack.compartment)
        };
        found.into_iter().map(left_out).collect()
    }

    /// Whether the file is no C. Compilers take `.C` for C++, though older C projects use it too.
    fn is_foreign(&self) -> bool {
        let source = self.source;
        let has_cpp_syntax = || {
            let tokens = Vec::from_iter(source.lexemes(source.whole()));
            tokens.windows(2).any(|pair| match (pair[0].1, pair[1].1) {
                (b":", b":") => pair[0].0.span.end == pair[1].0.span.start,
                (b"template", next) => next == b"<",
                (b"class" | b"namespace" | b"new", _) => pair[1].0.kind == TokenKind::Word,
                _ => false,
            })
        };
        self.interface.program.source(&source.name).is_none()
            || (source.name.ends_with(".C") && has_cpp_syntax())
    }

    fn mentions(&self) -> Vec<Mention> {
        let (source, compartment) = (self.source, self.interface.attack.compartment);
        let (mut mentions, mut previous): (Vec<Mention>, &[u8]) = (Vec::new(), b"");
        // For each open brace, whether it is a block and not that of `extern "C"`.
        let mut braces: Vec<bool> = Vec::new();
        // For each open parenthesis, whether it is that of `_Generic`.
        let mut parentheses: Vec<bool> = Vec::new();
        let mut lexemes = source.lexemes(source.whole()).peekable();
        while let Some((lexeme, text)) = lexemes.next() {
            match (text, lexeme.kind) {
                (b"{", _) => braces.push(!previous.ends_with(b"\"")),
                (b"%", _) if previous == b"<" => braces.push(true),
                (b"}", _) => _ = braces.pop(),
                (b">", _) if previous == b"%" => _ = braces.pop(),
                (b"(", _) => parentheses.push(previous == b"_Generic"),
                (b")", _) => _ = parentheses.pop(),
                (_, TokenKind::Word)
                    if !matches!(previous, b"." | b"->" | b"enum" | b"struct" | b"union") =>
                {
                    if let Some(word) = str::from_utf8(text).ok().filter(|it| self.spellings.holds(it)) {
                        mentions.push(Mention {
                            span: lexeme.span,
                            word: word.into(),
                            through: self.spellings.macro_named(word).filter(|_| !compartment.exports(word)),
                            has_arguments: lexemes.peek().is_some_and(|(_, next)| *next == b"("),
                            is_in_braces: braces.last() == Some(&true),
                            is_selected: previous == b":" && parentheses.last() == Some(&true),
                        });
                    }
                }
                _ => {}
            }
            previous = text;
        }
        mentions
    }

    fn unit(&self) -> Arc<Unit> {
        self.interface.program.unit_of(self.source)
    }

    /// Whether the mention stands for a function of the interface, and not for a type or a variable that a
    /// pattern happens to match, nor for a macro of another file's own.
    fn is_function(&self, mention: &Mention) -> bool {
        let (entry, unit) = (mention.entry(), LazyCell::new(|| self.unit()));
        let is_visible =
            |it: Macro| it.file == self.source.name || !is_c_unit(&it.file) || unit.is_macro(mention.word);
        mention.through.is_none_or(is_visible)
            && (self.entries.binary_search(&entry).is_ok()
                || unit.object(entry).is_some_and(|it| matches!(unit.resolve(&it.ty), Type::Function(_))))
    }

    /// In C++ and the like, taking a function's address counts too, since nothing follows it to its calls.
    fn in_foreign_file(&self) -> Vec<Missed> {
        let source = self.source;
        let mut mentions = self.mentions();
        mentions.retain(|it| self.is_function(it));
        if mentions.is_empty() {
            return Vec::new();
        }
        let parsed = Calls::in_cpp(source.text(), source.whole());
        let own = FxHashSet::from_iter(parsed.definitions.iter().map(|&it| Name::from(&source.slice(it))));
        mentions.retain(|it| match self.interface.attack.is_outward {
            true => (it.through.is_some() || parsed.may_run(it.span)) && !own.contains(&it.entry()),
            false => parsed.definitions.contains(&it.span) || (it.has_arguments && !parsed.knows(it.span)),
        });
        mentions.iter().map(|it| (it.span, it.entry(), Reason::Language)).collect()
    }

    /// The interface functions that a safebox defines.
    fn definitions(&self) -> Vec<Missed> {
        let (source, compartment) = (self.source, self.interface.attack.compartment);
        let analysed = FxHashSet::from_iter(self.crossings.iter().map(|it| it.entry));
        let is_missed = |name: Name| compartment.exports(&name) && !analysed.contains(&name);
        // A macro's call that stands for a function's head holds the name of the function.
        let is_read = |it: &Definition| self.crossings.iter().any(|own| it.span.contains(own.span));
        let spelled =
            source.functions().filter(|it| !is_read(it)).map(|it| (it.name_span, Name::from(&it.name)));
        let spelled =
            spelled.filter(|&(_, name)| is_missed(name) && self.interface.attack.enters(source, name));
        let mut found = Vec::from_iter(spelled.map(|(span, name)| (span, name, Reason::Unparsed)));
        let (mut parses, mut mentions) = (Parses::default(), self.mentions());
        mentions.retain(|it| !it.is_in_braces);
        let renamed = mentions.iter().filter_map(|it| Some((it.span, self.renamed(it, &analysed)?)));
        found.extend(renamed.filter(|it| is_missed(it.1)).map(|(span, name)| (span, name, Reason::Renamed)));
        for mention in mentions.iter().filter(|it| it.has_arguments && is_missed(it.word)) {
            let mut is_declared = || {
                self.parse(&mut parses, source.gap_around(mention.span.start))
                    .declarations
                    .contains(&mention.span)
            };
            if source.item_around(mention.span.start).is_none() && is_declared() {
                found.push((mention.span, mention.word, Reason::Inactive));
            }
        }
        found
    }

    /// The interface function that a mention at file scope makes of a function with another name, unless that
    /// function is among the `analysed`.
    fn renamed(&self, mention: &Mention, analysed: &FxHashSet<Name>) -> Option<Name> {
        let (source, at) = (self.source, mention.span.start);
        let Some(function) = source.function_around(at) else {
            let item = source.slice(source.item_around(at)?);
            let mut words = item.split(|it: char| !it.is_alphanumeric() && it != '_');
            let is_alias = words.clone().any(|it| it.ends_with("alias")) && self.is_function(mention);
            return (is_alias && !words.any(|it| analysed.contains(&it.into()))).then_some(mention.word);
        };
        let name = Name::from(&function.name);
        if mention.through.is_none() || analysed.contains(&name) || !source.exports(name) {
            return None;
        }
        let (body, _) = source.lexemes(function.span).find(|(_, text)| *text == b"{")?;
        let head = self.unit().expansion(Span { end: body.span.start, ..function.span });
        let entry =
            head.windows(2).find(|it| it[1] == "(" && self.interface.attack.compartment.exports(&it[0]));
        entry.filter(|_| !head.contains(&"static".into())).map(|it| it[0])
    }

    /// The calls that the victim of a sandbox makes.
    fn calls(&self, on_purpose: Option<Reason>) -> Vec<Missed> {
        let source = self.source;
        let starts = FxHashSet::from_iter(self.crossings.iter().map(|it| it.span.start));
        let is_analysed = |mention: &Mention| {
            let is_same = |it: &&Crossing| {
                it.entry == mention.word || self.spellings.macro_named(&mention.word).is_some()
            };
            starts.contains(&mention.span.start)
                || self.crossings.iter().any(|it| it.span.contains(mention.span) && is_same(it))
        };
        let mut mentions = self.mentions();
        mentions.retain(|it| {
            let is_own =
                || source.defines(it.entry()) && (!it.is_in_braces || self.unit().compiles(it.entry()));
            (it.has_arguments || it.through.is_some() || it.is_selected) && !is_analysed(it) && !is_own()
        });
        let mut parses = Parses::default();
        let left_out = |mention: &Mention| {
            if let Some(entry) =
                mention.through.filter(|_| on_purpose.is_none()).and_then(|_| self.called_by_macro(mention))
            {
                return Some((mention.span, entry, Reason::Wrapped));
            }
            let reason = match source.function_around(mention.span.start) {
                Some(function) if function.name_span.end <= mention.span.start => on_purpose
                    .or_else(|| self.in_function(mention, function.name_span, function.span, &mut parses)),
                _ => self.outside_functions(mention, on_purpose, &mut parses),
            };
            reason.filter(|_| self.is_function(mention)).map(|reason| (mention.span, mention.entry(), reason))
        };
        mentions.iter().filter_map(left_out).collect()
    }

    /// The interface function that the macro at `mention` expands to a call of.
    fn called_by_macro(&self, mention: &Mention) -> Option<Name> {
        let name = self.source.function_around(mention.span.start)?.name_span;
        let function = self.interface.program.function_at(self.source, name.start)?;
        let is_missed = |span: Span| self.crossings.iter().all(|it| it.span != span);
        let mut calls = function.calls().filter(|&it| function[it].span.start == mention.span.start);
        calls.find_map(|it| {
            self.interface.entries_at(&function, it).pop().filter(|_| is_missed(function[it].span))
        })
    }

    fn parse<'p>(&self, parses: &'p mut Parses, span: Span) -> &'p Calls {
        parses.entry(span).or_insert_with(|| Calls::in_c(self.source.text(), span))
    }

    /// Why a mention in the function at `span` gave no crossing. `None` if it is none.
    fn in_function(&self, mention: &Mention, name: Span, span: Span, parses: &mut Parses) -> Option<Reason> {
        let Some(function) = self.interface.program.function_at(self.source, name.start) else {
            return Some(Reason::Unparsed);
        };
        let unit = &function.unit;
        if function.dropped.iter().any(|it| it.contains(mention.span)) {
            return Some(Reason::Inactive);
        }
        if function.ast.vars().any(|(_, it)| it.name == mention.word) {
            return None;
        }
        if self.source.defines(mention.entry()) && unit.compiles(mention.entry()) {
            return None;
        }
        if mention.is_selected {
            return Some(Reason::Generic);
        }
        if unit.is_macro(mention.word) {
            return if function.has_errors {
                mention.through.map(|_| Reason::Unparsed)
            } else {
                self.in_definition(mention, unit)
            };
        }
        if mention.through.is_some() {
            return (mention.has_arguments && !unit.knows(mention.word)).then_some(Reason::UnknownMacro);
        }
        if !self.parse(parses, span).may_run(mention.span) {
            return None;
        }
        // A macro that drops its argument, as one for debugging does, leaves the call out of the build.
        Some(if self.is_in_macro_argument(&function, mention) { Reason::Inactive } else { Reason::Unparsed })
    }

    /// For a macro that gave no crossing: whether it selects one, or would give one under the definition in
    /// another branch of a conditional.
    fn in_definition(&self, mention: &Mention, unit: &Unit) -> Option<Reason> {
        let (source, span) = *unit.spellings(mention.word).first()?;
        let text = source.slice(span);
        let mut words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
        match words.any(|it| it != &*mention.word && self.spellings.holds(it)) {
            true => text.contains("_Generic").then_some(Reason::Generic),
            false => {
                (source.is_in_project && source.name == mention.through?.file).then_some(Reason::Inactive)
            }
        }
    }

    fn is_in_macro_argument(&self, function: &Function, mention: &Mention) -> bool {
        let (mut open, mut previous): (Vec<&[u8]>, &[u8]) = (Vec::new(), b"");
        for (_, text) in self.source.lexemes(Span { end: mention.span.start, ..function.name_span }) {
            match text {
                b"(" => open.push(previous),
                b")" => _ = open.pop(),
                _ => {}
            }
            previous = text;
        }
        open.into_iter().any(|callee| function.unit.is_macro(Name::of(callee)))
    }

    /// Why a mention that no function's body holds gave no crossing. `None` if it is none, as a prototype is not.
    fn outside_functions(
        &self,
        mention: &Mention,
        on_purpose: Option<Reason>,
        parses: &mut Parses,
    ) -> Option<Reason> {
        let (source, program, at) = (self.source, self.interface.program, mention.span.start);
        let Some(item) = source.item_around(at) else {
            let is_call = self.parse(parses, source.gap_around(at)).calls.contains(&mention.span);
            return is_call.then_some(Reason::Inactive);
        };
        let is_fragment = || program.includer(source).is_some();
        if mention.through.is_some() && !mention.is_in_braces {
            let unit = self.unit();
            if !unit.is_macro(mention.word) {
                return (mention.has_arguments && !unit.knows(mention.word)).then_some(Reason::UnknownMacro);
            }
        }
        if self.spellings.may_write_crossing(source, Span { end: mention.span.end, ..item }) {
            // What a macro writes was analysed, or is among the crossings as unparsed, unless the policy leaves it out.
            if !program.written_functions(source, |_, own| own == item).is_empty() {
                return on_purpose;
            }
        }
        let is_call = match mention.is_in_braces {
            _ if !mention.has_arguments => false,
            true => {
                self.parse(parses, item).may_run(mention.span)
                    && (is_fragment() || !self.unit().is_macro(mention.word))
            }
            false => is_fragment() && self.parse(parses, item).calls.contains(&mention.span),
        };
        is_call.then_some(Reason::NoFunction)
    }
}
