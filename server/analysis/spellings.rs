//! The words by which a file can reach an interface: the interface's own names, and the macros that lead to them.
//! Nothing is parsed for this, so it tells which files and functions are worth a parse.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::c::{Keys, Name, Source, TokenKind, Word};
use crate::policy::Compartment;
use crate::text::Span;

pub struct Spellings<'a> {
    compartment: &'a Compartment,
    macros: FxHashMap<&'static str, Macro>,
}

/// A macro that spells one of the interface's names, itself or through other macros.
#[derive(Clone, Copy)]
pub struct Macro {
    pub entry: Name,
    pub file: Name,
}

impl<'a> Spellings<'a> {
    /// The macros are those of `with_macros`. They may spell `entries`, which are known to be functions,
    /// or any word of `searched` that the interface's patterns match.
    pub fn new(
        compartment: &'a Compartment,
        entries: &[Name],
        searched: &[&Arc<Source>],
        with_macros: &[&Arc<Source>],
    ) -> Self {
        let mut spellings = Self { compartment, macros: FxHashMap::default() };
        let words = searched.par_iter().flat_map_iter(|source| source.words().plain());
        let mut matched: Vec<Name> = words.filter(|it| compartment.exports(it)).map(Name::from).collect();
        matched.sort_unstable();
        // A pattern can match a type or a variable too, so a macro is put down to a known function where it has one.
        for names in [entries, &matched] {
            let mut keys = Keys::from_iter(names.iter().map(|&it| (Word::Plain(it).into(), it)));
            while !keys.is_empty() {
                keys = spellings.add_macros(&keys, with_macros);
            }
        }
        spellings
    }

    /// Adds the macros that spell one of `keys`, and gives the keys of those that are new.
    fn add_macros(&mut self, keys: &Keys<Name>, files: &[&Arc<Source>]) -> Keys<Name> {
        let mut new = Keys::default();
        for source in files {
            for (name, &entry) in source.words().macros_with(keys) {
                self.macros.entry(name.as_str()).or_insert_with(|| {
                    new.insert(Word::Plain(name).into(), entry);
                    Macro { entry, file: source.name }
                });
            }
        }
        new
    }

    pub fn macro_named(&self, word: &str) -> Option<Macro> {
        self.macros.get(word).copied()
    }

    pub fn holds(&self, word: &str) -> bool {
        self.compartment.exports(word) || self.macros.contains_key(word)
    }

    /// The words for interface functions that `source` spells.
    pub fn in_file(&self, source: &Source) -> Vec<Name> {
        source.words().plain().filter(|word| self.holds(word)).map(Name::from).collect()
    }

    /// Whether `span`, at file scope, looks like the call of a macro that writes a function with a crossing:
    /// the macro leads to the interface, or is given one of its names.
    pub fn may_write_crossing(&self, source: &Source, span: Span) -> bool {
        let (mut depth, mut is_in_macro, mut previous) = (0, false, (span.start, &b""[..]));
        for (lexeme, text) in source.lexemes(span) {
            match (text, depth) {
                (b"=" | b"{", 0) => break,
                (b"(", 0) => {
                    is_in_macro = previous.0 == span.start || !previous.1.iter().any(u8::is_ascii_lowercase);
                    depth = 1;
                }
                (b"(", _) => depth += 1,
                (b")", 1..) => depth -= 1,
                _ if lexeme.kind == TokenKind::Word => {
                    let word = String::from_utf8_lossy(text);
                    if self.macros.contains_key(&*word) || (depth > 0 && is_in_macro && self.holds(&word)) {
                        return true;
                    }
                }
                _ => {}
            }
            previous = (lexeme.span.start, text);
        }
        false
    }
}
