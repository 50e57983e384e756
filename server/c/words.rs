//! Which functions, initializers and macros of a file spell a word. It is kept without the file's text,
//! so that a whole project can be searched in little memory.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::directive::DirectiveKind;
use super::lex::{Kind, Lexeme, Lexer};
use super::name::Name;
use super::outline::Outline;
use crate::text::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    /// A variable, a function or a macro. A string that is one name counts too, since `dlsym` takes such.
    Plain(Name),
    /// After `.` or `->`.
    Field(Name),
}

/// A word in some position. Two that share a key only cost the parse of a function that is not needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(u32);

#[derive(Hash)]
enum Position {
    Plain,
    Field,
    AssignedField,
    Initialized,
}

impl Key {
    fn new(word: &[u8], position: Position) -> Self {
        Self((FxBuildHasher.hash_one((word, position)) >> 16) as u32)
    }

    /// As in `.name =` or `->name[i] =`.
    pub fn assigned_field(name: Name) -> Self {
        Self::new(name.as_bytes(), Position::AssignedField)
    }

    /// In a declaration whose initializer is in braces, before the `=`: the type, for one.
    pub fn initialized(name: Name) -> Self {
        Self::new(name.as_bytes(), Position::Initialized)
    }
}

impl From<Word> for Key {
    fn from(word: Word) -> Self {
        match word {
            Word::Plain(name) => Self::new(name.as_bytes(), Position::Plain),
            Word::Field(name) => Self::new(name.as_bytes(), Position::Field),
        }
    }
}

/// Keys that are looked for together, each with what the caller knows of it.
pub type Keys<T> = FxHashMap<Key, T>;

#[derive(Debug, Default)]
pub struct Words {
    /// Sorted. Each key, with where the name of a function that spells it starts.
    in_functions: Box<[(Key, u32)]>,
    /// Sorted. Each key, with where a declaration at file scope starts that has an initializer and spells it.
    in_initializers: Box<[(Key, u32)]>,
    /// Sorted. Each key, with a macro that spells it.
    in_macros: Box<[(Key, Name)]>,
    /// Each plain word of the file's items and macros once, with a space after it.
    plain: Box<str>,
}

impl Words {
    pub(super) fn new(text: &[u8], outline: &Outline) -> Self {
        let mut reader = Reader { text, plain: FxHashSet::default(), keys: Vec::new() };
        let (mut in_functions, mut in_initializers, mut in_macros) = (Vec::new(), Vec::new(), Vec::new());
        for item in &outline.items {
            let has_assignment = reader.read(item.span);
            match item.function {
                Some(name) => in_functions.extend(reader.keys.iter().map(|&key| (key, name.start))),
                None if has_assignment => {
                    in_initializers.extend(reader.keys.iter().map(|&key| (key, item.span.start)));
                }
                None => {}
            }
        }
        for directive in outline.directives.iter().filter(|it| it.kind == DirectiveKind::Define) {
            reader.read(Span { start: directive.subject.end.max(directive.span.start), ..directive.span });
            if !reader.keys.is_empty() {
                let name = Name::of(&text[directive.subject.range()]);
                in_macros.extend(reader.keys.iter().map(|&key| (key, name)));
            }
        }
        for list in [&mut in_functions, &mut in_initializers] {
            list.sort_unstable();
            list.dedup();
        }
        in_macros.sort_unstable_by_key(|(key, _)| *key);
        let plain = Vec::from_iter(reader.plain.into_iter().flat_map(|word| [word, b" "])).concat();
        Self {
            in_functions: in_functions.into(),
            in_initializers: in_initializers.into(),
            in_macros: in_macros.into(),
            plain: String::from_utf8_lossy(&plain).into(),
        }
    }

    /// Where the names of the functions that may spell `word` start.
    pub fn functions(&self, word: impl Into<Key>) -> impl Iterator<Item = u32> {
        with_key(&self.in_functions, word.into())
    }

    /// Where the declarations at file scope start that have an initializer, and may spell `word`.
    pub fn initializers(&self, word: impl Into<Key>) -> impl Iterator<Item = u32> {
        with_key(&self.in_initializers, word.into())
    }

    pub fn macros(&self, word: impl Into<Key>) -> impl Iterator<Item = Name> {
        with_key(&self.in_macros, word.into())
    }

    /// Each macro that may spell one of `keys`, with what is known of that key.
    pub fn macros_with<'a, T>(&'a self, keys: &'a Keys<T>) -> impl Iterator<Item = (Name, &'a T)> {
        self.in_macros.iter().filter_map(|(key, name)| Some((*name, keys.get(key)?)))
    }

    /// Every word that is no field, once.
    pub fn plain(&self) -> impl Iterator<Item = &str> {
        self.plain.split_terminator(' ')
    }
}

struct Reader<'a> {
    text: &'a [u8],
    plain: FxHashSet<&'a [u8]>,
    /// The keys of the span that was read last.
    keys: Vec<Key>,
}

impl<'a> Reader<'a> {
    /// Returns whether `span` has an `=`.
    fn read(&mut self, span: Span) -> bool {
        self.keys.clear();
        let (mut previous, mut has_assignment): (&[u8], _) = (b"", false);
        // The words since the statement began, and the field that an `=` here would assign to.
        let (mut statement, mut field, mut brackets) = (Vec::new(), None, 0);
        for lexeme in Lexer::within(self.text, span).filter(|it| it.kind != Kind::Comment) {
            let token = &self.text[lexeme.span.range()];
            match (self.word(lexeme), token) {
                (Some(word), _) if matches!(previous, b"." | b"->") => {
                    self.keys.push(Key::new(word, Position::Field));
                    field = if brackets == 0 { Some(word) } else { field };
                }
                (Some(word), _) => {
                    self.keys.push(Key::new(word, Position::Plain));
                    self.plain.insert(word);
                    statement.push(word);
                    field = field.filter(|_| brackets > 0);
                }
                (_, b"[") => brackets += 1,
                (_, b"]") => brackets -= 1,
                (_, b"=") => {
                    has_assignment = true;
                    self.keys.extend(field.take().map(|it| Key::new(it, Position::AssignedField)));
                }
                (_, b"{") if previous == b"=" => {
                    self.keys.extend(statement.drain(..).map(|it| Key::new(it, Position::Initialized)));
                }
                (_, b";" | b"{" | b"}") => {
                    statement.clear();
                    (field, brackets) = (None, 0);
                }
                _ => {}
            }
            previous = token;
        }
        has_assignment
    }

    fn word(&self, lexeme: Lexeme) -> Option<&'a [u8]> {
        let is_name = |text: &[u8]| text.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_');
        match (lexeme.kind, &self.text[lexeme.span.range()]) {
            (Kind::Word, word) => Some(word),
            (Kind::String, [b'"', name @ .., b'"']) if !name.is_empty() && is_name(name) => Some(name),
            _ => None,
        }
    }
}

fn with_key<T: Copy>(sorted: &[(Key, T)], key: Key) -> impl Iterator<Item = T> {
    let from = &sorted[sorted.partition_point(|(own, _)| *own < key)..];
    from.iter().take_while(move |(own, _)| *own == key).map(|(_, value)| *value)
}
