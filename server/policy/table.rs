//! Takes typed values out of a TOML table. What does not fit is noted and skipped, so that one
//! reading finds every mistake.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Mistake, closest};
use crate::text::Span;

type Value<'a> = &'a Spanned<DeValue<'a>>;
/// A string, and where it is written.
pub(super) type Written<'a> = (&'a str, Span);

pub(super) struct Table<'a, 'm> {
    /// The dotted name, which is empty for the whole file.
    name: String,
    span: Span,
    entries: &'a DeTable<'a>,
    /// The keys asked for so far.
    known: Vec<&'static str>,
    pub mistakes: &'m mut Vec<Mistake>,
}

impl<'a, 'm> Table<'a, 'm> {
    /// `name` is empty for the whole file.
    pub fn new(name: &str, span: Span, entries: &'a DeTable<'a>, mistakes: &'m mut Vec<Mistake>) -> Self {
        Self { name: name.into(), span, entries, known: Vec::new(), mistakes }
    }

    /// Runs `read` on the table, and then reports the keys that it did not ask for.
    pub fn read<T>(mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let result = read(&mut self);
        let known = std::mem::take(&mut self.known);
        for key in self.entries.keys().filter(|key| !known.contains(&key.get_ref().as_ref())) {
            let suggestion = did_you_mean(key.get_ref(), &known, "the keys here are");
            let place = match self.name.as_str() {
                "" => "at the top level".into(),
                name => format!("in `{name}`"),
            };
            self.note(key.span(), format!("unknown key `{}` {place}", key.get_ref()), suggestion);
        }
        result
    }

    pub fn note(&mut self, span: impl Into<Span>, message: impl Into<String>, suggestion: impl Into<String>) {
        self.mistakes.push(Mistake::new(span, message, suggestion));
    }

    /// Reports `key` if it is missing, unless a slip for it is there, which gets its own message.
    pub fn require(&mut self, key: &str, example: &str) {
        if !self.entries.keys().any(|written| closest(written.get_ref(), [key]).is_some()) {
            let owner =
                if self.name.is_empty() { "the policy".into() } else { format!("this {}", self.name) };
            self.note(self.span, format!("{owner} has no `{key}`"), format!("add {example}"));
        }
    }

    /// Where the value of `key` is, if it is an empty list.
    pub fn empty_list(&self, key: &str) -> Option<Span> {
        let value = self.entries.get(key)?;
        value.get_ref().as_array()?.is_empty().then(|| value.span().into())
    }

    fn value(&mut self, key: &'static str) -> Option<Value<'a>> {
        self.known.push(key);
        self.entries.get(key)
    }

    fn wrong_type(&mut self, subject: &str, wanted: &str, value: Value<'a>, suggestion: impl Into<String>) {
        let found = match value.get_ref() {
            DeValue::Array(_) => "a list".into(),
            DeValue::Integer(_) => "an integer".into(),
            other => format!("a {}", other.type_str()),
        };
        self.note(value.span(), format!("{subject} must be {wanted}, not {found}"), suggestion);
    }

    fn as_string(&mut self, subject: &str, value: Value<'a>) -> Option<Written<'a>> {
        match value.get_ref().as_str() {
            Some(text) if !text.trim().is_empty() => return Some((text, value.span().into())),
            Some(_) => self.note(value.span(), format!("{subject} is empty"), "fill it in, or remove it"),
            None => self.wrong_type(subject, "a string", value, "write one value, in double quotes"),
        }
        None
    }

    pub fn string(&mut self, key: &'static str) -> Option<Written<'a>> {
        let value = self.value(key)?;
        self.as_string(&format!("`{key}`"), value)
    }

    /// A string that has been read already.
    pub fn peek(&self, key: &str) -> Option<Written<'a>> {
        self.entries.get(key).and_then(|it| Some((it.get_ref().as_str()?, it.span().into())))
    }

    /// False where it is missing.
    pub fn flag(&mut self, key: &'static str) -> bool {
        let Some(value) = self.value(key) else { return false };
        value.get_ref().as_bool().unwrap_or_else(|| {
            self.wrong_type(
                &format!("`{key}`"),
                "a boolean",
                value,
                "write `true` or `false`, without quotes",
            );
            false
        })
    }

    /// A C expression, which may be written as a TOML integer.
    pub fn expression(&mut self, key: &'static str) -> Option<(String, Span)> {
        let value = self.value(key)?;
        let Some(integer) = value.get_ref().as_integer() else {
            return self.as_string(&format!("`{key}`"), value).map(|(text, span)| (text.trim().into(), span));
        };
        let number = i128::from_str_radix(integer.as_str(), integer.radix());
        if number.is_err() {
            self.note(
                value.span(),
                format!("`{key}` is too large"),
                "write a value that a C integer can hold",
            );
        }
        Some((number.ok()?.to_string(), value.span().into()))
    }

    pub fn strings(&mut self, key: &'static str) -> Vec<Written<'a>> {
        let Some(value) = self.value(key) else { return Vec::new() };
        let Some(items) = value.get_ref().as_array() else {
            let item = value.get_ref().as_str().unwrap_or("...");
            self.wrong_type(&format!("`{key}`"), "a list", value, format!("write `{key} = [{item:?}]`"));
            return Vec::new();
        };
        items.iter().filter_map(|item| self.as_string(&format!("an entry of `{key}`"), item)).collect()
    }

    /// One string, or a list of them.
    pub fn string_or_strings(&mut self, key: &'static str) -> Vec<Written<'a>> {
        match self.entries.get(key).map(Spanned::get_ref) {
            Some(DeValue::Array(_)) => self.strings(key),
            _ => self.string(key).into_iter().collect(),
        }
    }

    /// A table whose keys are the user's own.
    pub fn string_map(&mut self, key: &'static str, example: &str) -> Vec<(Written<'a>, Written<'a>)> {
        let Some(value) = self.value(key) else { return Vec::new() };
        let Some(entries) = value.get_ref().as_table() else {
            self.wrong_type(&format!("`{key}`"), "a table", value, format!("write `{key} = {example}`"));
            return Vec::new();
        };
        let subject = format!("a value in `{key}`");
        let pairs = entries.iter().filter_map(|(from, to)| {
            Some(((from.get_ref().as_ref(), from.span().into()), self.as_string(&subject, to)?))
        });
        pairs.collect()
    }

    /// What `word` stands for among `choices`.
    pub fn choose<T: Copy>(&mut self, noun: &str, (word, span): Written, choices: &[(&str, T)]) -> Option<T> {
        let chosen = choices.iter().find(|(name, _)| *name == word);
        if chosen.is_none() {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.note(span, format!("unknown {noun} `{word}`"), did_you_mean(word, &names, "write one of"));
        }
        chosen.map(|&(_, choice)| choice)
    }

    fn child_name(&self, key: &str) -> String {
        if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) }
    }

    /// Reads `[key]`.
    pub fn table<T: Default>(&mut self, key: &'static str, read: impl FnOnce(&mut Table<'a, '_>) -> T) -> T {
        let Some(value) = self.value(key) else { return T::default() };
        let name = self.child_name(key);
        let Some(entries) = value.get_ref().as_table() else {
            let suggestion = format!("write `[{name}]` on a line of its own, with its keys below it");
            self.wrong_type(&format!("`{name}`"), "a table", value, suggestion);
            return T::default();
        };
        Table::new(&name, value.span().into(), entries, self.mistakes).read(read)
    }

    /// Reads each `[[key]]`.
    pub fn tables<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&mut Table<'a, '_>) -> Option<T>,
    ) -> Vec<T> {
        let Some(value) = self.value(key) else { return Vec::new() };
        let name = self.child_name(key);
        let suggestion = format!("write `[[{name}]]`, with double brackets, above each one");
        let items = match value.get_ref() {
            DeValue::Array(items) => items.iter().collect(),
            DeValue::Table(entries) => {
                self.note(value.span(), format!("`{name}` is a list of tables"), &suggestion);
                // `[compartment.zlib]` has no keys worth judging.
                if entries.values().all(|entry| entry.get_ref().is_table()) { vec![] } else { vec![value] }
            }
            _ => vec![value],
        };
        let mut results = Vec::new();
        for item in items {
            match item.get_ref().as_table() {
                Some(entries) => results
                    .extend(Table::new(&name, item.span().into(), entries, self.mistakes).read(&mut read)),
                None => self.wrong_type(&format!("each `{name}`"), "a table", item, &suggestion),
            }
        }
        results
    }
}

fn did_you_mean(word: &str, names: &[&str], otherwise: &str) -> String {
    match closest(word, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("{otherwise} `{}`", names.join("`, `")),
    }
}
