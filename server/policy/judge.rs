//! Holds the policy's patterns against what the project and its reports contain.

use rustc_hash::FxHashSet;

use super::patterns::{Pattern, Patterns};
use super::read::is_identifier;
use super::{Mistake, Policy, closest};
use crate::paths::base_name;

/// One mistake for each pattern that claims a file of an earlier compartment.
pub fn overlaps(policy: &Policy, files: &[&str]) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut reported = FxHashSet::default();
    for file in files.iter().filter(|_| policy.compartments.len() > 1) {
        let mut claims =
            policy.compartments.iter().filter_map(|it| Some((&it.name, it.sources.holder(file)?)));
        let Some((first, _)) = claims.next() else { continue };
        for (second, pattern) in claims.filter(|(_, pattern)| reported.insert(pattern.span)) {
            mistakes.push(Mistake::new(
                pattern.span,
                format!("`{file}` is claimed by both `{first}` and `{second}`"),
                format!("a file belongs to one compartment: add \"!/{file}\" to the other's `sources`"),
            ));
        }
    }
    mistakes
}

pub fn unmatched_sources(policy: &Policy, files: &[&str]) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for compartment in &policy.compartments {
        let mut tally = Tally::new(&compartment.sources);
        tally.count(files);
        mistakes.extend(tally.idle("C file in the project", |text| {
            if text.contains('\\') {
                return "write paths with `/`".into();
            }
            let folders = files.iter().flat_map(|file| file.match_indices('/').map(|(at, _)| &file[..at]));
            nearest(text.trim_start_matches('/'), '/', files.iter().copied().chain(folders))
                .unwrap_or_else(|| "patterns are relative to the project's root, as in .gitignore".into())
        }));
    }
    mistakes
}

/// `reported` are the functions that the crashes name. `declared` gives those of the project, which
/// is slow, and so is called only when some pattern needs it.
///
/// Gives first the patterns that narrowly miss a function that the project spells, and then the others.
pub fn unmatched_interface<'a>(
    policy: &Policy,
    reported: &[&'a str],
    mentioned: impl FnOnce() -> Vec<&'a str>,
    declared: impl FnOnce() -> Vec<&'a str>,
) -> (Vec<Mistake>, Vec<Mistake>) {
    let (mentioned, declared) = (std::cell::LazyCell::new(mentioned), std::cell::LazyCell::new(declared));
    let (mut misspelt, mut unused) = (Vec::new(), Vec::new());
    for compartment in &policy.compartments {
        let mut tally = Tally::new(&compartment.interface);
        tally.count(reported);
        if tally.is_done() {
            continue;
        }
        tally.count(&mentioned);
        if tally.is_done() {
            continue;
        }
        tally.count(&declared);
        // A function that the interface holds already is not what a further pattern was meant for.
        let is_free = |name: &&str| !compartment.exports(name) && !compartment.leaves_out(name);
        let used = Vec::from_iter(mentioned.iter().chain(reported).copied().filter(is_free));
        let known = Vec::from_iter(
            declared.iter().chain(&*mentioned).copied().filter(|name| !compartment.exports(name)),
        );
        let idle = tally.idle("function in the project or its crash reports", |text| {
            let near = meant(text, &used).or_else(|| meant(text, &known));
            near.unwrap_or_else(|| "check the spelling; a function that is never used needs no entry".into())
        });
        // Another release of wabt names the same module's exports in another way.
        let is_other_scheme = |span| {
            let pattern =
                compartment.interface.list.iter().find(|it| it.span == span && compartment.is_wasm2c());
            pattern.is_some_and(|own| {
                mentioned
                    .iter()
                    .any(|it| compartment.exports(it) && it.starts_with("Z_") != own.text.starts_with("Z_"))
            })
        };
        for mistake in idle.into_iter().filter(|it| !is_other_scheme(it.span)) {
            let mut patterns =
                compartment.interface.list.iter().filter(|it| it.span == mistake.span && !it.is_negated);
            if patterns.any(|it| meant(&it.text, &used).is_some()) { &mut misspelt } else { &mut unused }
                .push(mistake);
        }
    }
    (misspelt, unused)
}

/// The tables, hooks and shared structs, and then the functions of contracts, that have a word which no file spells.
/// `is_spelled` is given a word, and whether that can be a part of a name.
pub fn unmatched_names(policy: &Policy, is_spelled: impl Fn(&str, bool) -> bool) -> [Vec<Mistake>; 2] {
    let mistake = |text: &str, span| {
        let mut words = text.split(['.', ' ', '*', '!']).filter(|it| !matches!(*it, "" | "struct" | "union"));
        let word = words.find(|it| !is_spelled(it, text.contains('*')))?;
        Some(Mistake::new(span, format!("no C file in the project spells `{word}`"), "check the spelling"))
    };
    let entries = policy.compartments.iter().flat_map(|it| &it.entries.written);
    let functions = policy.contracts.iter().flat_map(|it| &it.functions.list);
    let is_own =
        |it: &&Pattern| is_identifier(&it.text) && policy.profiles.iter().all(|(_, span)| *span != it.span);
    [
        entries.filter_map(|(text, span)| mistake(text, *span)).collect(),
        functions.filter(is_own).filter_map(|it| mistake(&it.text, it.span)).collect(),
    ]
}

/// Suggests the pattern for some of `names` that `text` is most likely a slip for.
fn meant(text: &str, names: &[&str]) -> Option<String> {
    if text.ends_with('_') && names.iter().any(|name| name.starts_with(text)) {
        return Some(format!("did you mean `{text}*`?"));
    }
    let prefixes = names.iter().flat_map(|name| name.match_indices('_').map(|(at, _)| &name[..at]));
    if text.contains('*') { nearest(text, '_', prefixes) } else { nearest(text, '_', names.iter().copied()) }
}

/// A sandboxed library is seldom on a crash's stack, so its absence proves nothing. Only a pattern
/// that narrowly misses one of `modules` is reported.
pub fn unmatched_libraries(policy: &Policy, modules: &[&str]) -> Vec<Mistake> {
    fn stem(path: &str) -> &str {
        let name = base_name(path);
        let name = name.strip_prefix("lib").unwrap_or(name);
        name.split(['.', '*']).next().unwrap_or(name)
    }
    let is_free = |module: &&str| !policy.compartments.iter().any(|it| it.holds_library(module));
    let mut mistakes = Vec::new();
    for libraries in policy.compartments.iter().map(|compartment| &compartment.libraries) {
        // One match shows that the compartment is recognized; its other patterns may be for other builds.
        if modules.iter().any(|module| libraries.holds(&module.replace('\\', "/"))) {
            continue;
        }
        for Pattern { text, span, .. } in libraries.list.iter().filter(|pattern| !pattern.is_negated) {
            let shared =
                modules.iter().copied().filter(is_free).filter(|module| base_name(module).contains('.'));
            if let Some(module) = shared.filter(|module| stem(module).eq_ignore_ascii_case(stem(text))).min()
            {
                let message = format!("`{text}` matches no binary in the crash reports");
                mistakes.push(Mistake::new(*span, message, format!("did you mean `{}`?", base_name(module))));
            }
        }
    }
    mistakes
}

/// Corrects the part of `pattern` that ends at the last `separator` before any wildcard.
fn nearest<'a>(pattern: &str, separator: char, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let end = match pattern.find(['*', '?', '[', '{']) {
        Some(wildcard) => pattern[..wildcard].rfind(separator)?,
        None => pattern.trim_end_matches('/').len(),
    };
    let (literal, rest) = pattern.split_at(end);
    closest(literal, names)
        .filter(|&name| name != literal)
        .map(|name| format!("did you mean `{name}{rest}`?"))
}

/// What each pattern of a list has done so far.
struct Tally<'a> {
    patterns: &'a Patterns,
    effects: Vec<Effect>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    None,
    /// A negation has matched, though only what no earlier pattern puts in.
    Needless,
    Some,
}

impl<'a> Tally<'a> {
    fn new(patterns: &'a Patterns) -> Self {
        Self { patterns, effects: vec![Effect::None; patterns.list.len()] }
    }

    fn is_done(&self) -> bool {
        self.effects.iter().all(|&effect| effect == Effect::Some)
    }

    fn count(&mut self, names: &[&str]) {
        for name in names {
            if self.is_done() {
                return;
            }
            let mut was_put_in = false;
            for index in self.patterns.matching(name) {
                was_put_in |= !self.patterns.list[index].is_negated;
                let effect = if was_put_in { Effect::Some } else { Effect::Needless };
                self.effects[index] = self.effects[index].max(effect);
            }
        }
    }

    fn idle(&self, noun: &str, suggest: impl Fn(&str) -> String) -> Vec<Mistake> {
        let judged = self.patterns.list.iter().zip(&self.effects);
        let mistakes = judged.filter_map(|(Pattern { text, span, .. }, effect)| match effect {
            Effect::Some => None,
            Effect::None => Some(Mistake::new(*span, format!("`{text}` matches no {noun}"), suggest(text))),
            Effect::Needless => Some(Mistake::new(
                *span,
                format!("`!{text}` takes nothing out"),
                "put it after the pattern that it is an exception to, or remove it",
            )),
        });
        mistakes.collect()
    }
}
