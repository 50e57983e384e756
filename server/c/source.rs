//! One file, of the project or of the system. Everything about it is worked out when first needed.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::declared::{Declared, Namespace, declared};
use super::directive::DirectiveKind;
use super::include::Include;
use super::lex::{Kind, Lexeme, Lexer};
use super::name::Name;
use super::outline::{Item, Outline};
use super::words::Words;
use crate::text::{Lines, Span, Text};

/// Larger files are left out. SQLite's amalgamation is a quarter of this.
pub const MOST_BYTES: u64 = 32 << 20;
/// A file that is left out is searched for names up to this size.
const MOST_SEARCHED_BYTES: u64 = 256 << 20;
/// A NUL among so many of its first bytes shows that a file is no 8-bit text.
const FIRST_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct Source {
    /// Relative to the root for the project's files, else absolute.
    pub name: Name,
    pub path: PathBuf,
    pub is_in_project: bool,
    text: OnceLock<Result<Text, Refusal>>,
    lines: OnceLock<Lines>,
    outline: OnceLock<Outline>,
    declared: OnceLock<Declared>,
    /// Sorted. Each function's name, and its item.
    by_name: OnceLock<Box<[(Name, usize)]>>,
    summary: OnceLock<Summary>,
    words: OnceLock<Words>,
    /// `addresses_taken` for the names that it mentions.
    addresses: OnceLock<FxHashMap<Name, usize>>,
    hooks: OnceLock<Vec<(Name, Name)>>,
    includes: OnceLock<Vec<Include>>,
    /// For a text that is not saved, the file as it is on disk.
    pub(super) saved: Option<Arc<Source>>,
    pub(super) saved_lines: OnceLock<Vec<u32>>,
    pub(super) line_hashes: OnceLock<Vec<(u32, u16)>>,
    pub(super) guards: OnceLock<Vec<(u32, u32)>>,
    /// The first function that was needed, and is past a limit of the parser.
    pub(super) too_deep: OnceLock<Name>,
}

/// What a search of the whole project needs of a file.
#[derive(Debug, Default)]
pub struct Summary {
    pub defined: FxHashSet<Name>,
    /// Every word that a parenthesis follows.
    pub mentioned: FxHashSet<Name>,
    /// What it includes that need not be a header: under another ending, or inside a function.
    pub fragments: Vec<Include>,
    /// Its `#include` lines, which are not parsed for this.
    pub include_lines: Vec<Name>,
    pub refusal: Option<Refusal>,
}

/// Why a file's text is not read.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// Nothing is there that holds code: a link that leads nowhere, or a pipe.
    Absent(String),
    Unreadable(String),
    TooLarge,
    NotText,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent(reason) | Self::Unreadable(reason) => out.write_str(reason),
            Self::TooLarge => write!(out, "it is larger than {} MiB", MOST_BYTES >> 20),
            Self::NotText => out.write_str(
                "it is binary or UTF-16, and C source has to be saved as UTF-8 or another 8-bit encoding",
            ),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        let reason = format!("it cannot be read: {error}");
        if error.kind() == ErrorKind::NotFound { Self::Absent(reason) } else { Self::Unreadable(reason) }
    }
}

pub struct Definition<'a> {
    pub name: std::borrow::Cow<'a, str>,
    pub name_span: Span,
    pub span: Span,
    pub(super) item: usize,
}

impl Source {
    pub fn new(name: &str, path: PathBuf, is_in_project: bool, text: Option<Text>) -> Self {
        let text = text.map(|text| OnceLock::from(checked(text))).unwrap_or_default();
        Self { name: name.into(), path, is_in_project, text, ..Self::default() }
    }

    /// This file with a text that is not saved.
    pub(super) fn edited(self: &Arc<Self>, text: Text) -> Self {
        let saved = Some(self.saved.as_ref().unwrap_or(self).clone());
        Self { saved, ..Self::new(&self.name, self.path.clone(), true, Some(text)) }
    }

    pub fn shared_text(&self) -> Option<&Text> {
        self.text.get_or_init(|| read(&self.path)).as_ref().ok()
    }

    /// Empty for a file that was refused.
    pub fn text(&self) -> &[u8] {
        self.shared_text().map_or(&[], |text| text)
    }

    pub fn slice(&self, span: Span) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.text()[span.range()])
    }

    pub fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| Lines::new(self.text()))
    }

    /// Why the file, or a function in it, was left out, if it has been looked at.
    pub fn refusal(&self) -> Option<String> {
        let too_deep = self.too_deep.get().map(|name| {
            format!("`{name}` is not analysed in full: it nests too deeply, or its macros expand too far")
        });
        self.text_refusal().map(|reason| format!("the file is left out: {reason}")).or(too_deep)
    }

    /// Why the file's text is not read, if it has been looked at.
    pub fn text_refusal(&self) -> Option<&Refusal> {
        let unread = self.text.get().and_then(|text| text.as_ref().err());
        unread.or_else(|| self.summary.get()?.refusal.as_ref())
    }

    /// For a file that is left out: whether it may have a word that `is_wanted` takes. Without their NULs,
    /// UTF-16 and UTF-32 spell names as ASCII does.
    pub fn may_spell(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let size = fs::metadata(&self.path).ok().filter(|it| it.is_file()).map(|it| it.len());
        match (self.text_refusal(), size) {
            (Some(Refusal::Unreadable(_)), size) => size.is_some() || self.is_denied(),
            (_, None) => false,
            (refusal, Some(MOST_SEARCHED_BYTES..)) => !matches!(refusal, Some(Refusal::NotText)),
            _ => fs::read(&self.path).map_or(true, |mut text| {
                text.retain(|&byte| byte != 0);
                let words = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
                words.filter_map(|word| str::from_utf8(word).ok()).any(is_wanted)
            }),
        }
    }

    fn is_denied(&self) -> bool {
        fs::metadata(&self.path).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
    }

    /// What its `#include` lines name, in any branch of its conditionals.
    pub(super) fn includes(&self) -> &[Include] {
        let directives = self.outline().directives.iter().filter(|it| it.kind == DirectiveKind::Include);
        self.includes
            .get_or_init(|| directives.filter_map(|it| Include::of(&self.text()[it.span.range()])).collect())
    }

    /// The declaration or function that holds `offset`. Code that no C build compiles has none.
    pub fn item_around(&self, offset: u32) -> Option<Span> {
        Some(self.outline().items[self.outline().item_at(offset)?].span)
    }

    /// The stretch between the items before and after `offset`, which lies in none.
    pub fn gap_around(&self, offset: u32) -> Span {
        let items = &self.outline().items;
        let (before, after) = items.split_at(items.partition_point(|it| it.span.end <= offset));
        let end = after.first().map_or(self.whole().end, |it| it.span.start);
        Span { start: before.last().map_or(0, |it| it.span.end), end }
    }

    /// For each item, the part in which a macro's call can write functions: all but a function's name and what follows.
    pub fn file_scope(&self) -> impl Iterator<Item = Span> {
        let items = self.outline().items.iter();
        items.map(|it| Span { end: it.function.map_or(it.span.end, |name| name.start), ..it.span })
    }

    /// The functions that the file spells out, in any branch of its conditionals. None is parsed for this.
    pub fn functions(&self) -> impl Iterator<Item = Definition<'_>> {
        (0..self.outline().items.len()).filter_map(|item| self.definition(item))
    }

    /// There can be one in each branch of a conditional.
    pub fn functions_named(&self, name: Name) -> impl Iterator<Item = Definition<'_>> {
        let by_name = self.by_name.get_or_init(|| {
            let mut all: Vec<_> = self.functions().map(|it| (Name::from(&it.name), it.item)).collect();
            all.sort_unstable();
            all.into()
        });
        let named = by_name[by_name.partition_point(|(own, _)| *own < name)..].iter();
        named.take_while(move |(own, _)| *own == name).filter_map(|&(_, item)| self.definition(item))
    }

    pub fn function_around(&self, offset: u32) -> Option<Definition<'_>> {
        self.definition(self.outline().item_at(offset)?)
    }

    fn definition(&self, item: usize) -> Option<Definition<'_>> {
        let Item { span, function } = self.outline().items[item];
        function.map(|name_span| Definition { name: self.slice(name_span), name_span, span, item })
    }

    /// Whether the file has a function such as `die` that ends in `exit`, and no attribute says so.
    pub(super) fn always_exits(&self, name: &str) -> bool {
        let ends_in_exit = |function: Definition| {
            let goes_on = |text: &[u8]| text != b"return" && !text.starts_with(b"#");
            let tokens = self.lexemes(function.span).map(|(_, text)| goes_on(text).then_some(text));
            let Some(tokens) = tokens.collect::<Option<Vec<_>>>() else { return false };
            let [body @ .., b")", b";", b"}"] = &tokens[..] else { return false };
            let last = body.rsplit(|it| matches!(*it, b";" | b"{" | b"}")).next().unwrap_or_default();
            last.first().is_some_and(|it| super::library::never_returns(&String::from_utf8_lossy(it)))
        };
        self.defines(name.into()) && self.functions_named(name.into()).next().is_some_and(ends_in_exit)
    }

    pub fn defines(&self, name: Name) -> bool {
        self.summary().defined.contains(&name)
    }

    /// Whether a parenthesis follows the word somewhere.
    pub fn mentions(&self, name: Name) -> bool {
        self.summary().mentioned.contains(&name)
    }

    pub fn is_test(&self) -> bool {
        crate::paths::is_test(&self.name, || self.defines("main".into()))
    }

    pub fn defined(&self) -> impl Iterator<Item = Name> {
        self.summary().defined.iter().copied()
    }

    /// How often the file names the function other than to call, declare or define it.
    pub fn addresses_taken(&self, function: Name) -> usize {
        if self.mentions(function) {
            let taken = self.addresses.get_or_init(|| self.count_addresses(self.mentioned()));
            return taken.get(&function).copied().unwrap_or(0);
        }
        let is_spelled = memchr::memmem::find(self.text(), function.as_bytes()).is_some();
        is_spelled
            .then(|| self.count_addresses([function].into_iter()).remove(&function))
            .flatten()
            .unwrap_or(0)
    }

    /// How often each of `functions` stands before something other than a parenthesis, if it does.
    fn count_addresses(&self, functions: impl Iterator<Item = Name>) -> FxHashMap<Name, usize> {
        let functions = FxHashMap::from_iter(functions.map(|it| (it.as_str().as_bytes(), it)));
        let (mut counts, mut previous) = (FxHashMap::default(), None);
        for (lexeme, text) in self.lexemes(self.whole()) {
            if let Some(&function) = previous.filter(|_| text != b"(").and_then(|it| functions.get(it)) {
                *counts.entry(function).or_default() += 1;
            }
            previous = (lexeme.kind == Kind::Word).then_some(text);
        }
        counts
    }

    pub fn takes_address(&self, function: Name) -> bool {
        self.addresses_taken(function) > 0
    }

    /// The names in its `#include` lines, in any branch.
    pub fn included(&self) -> impl Iterator<Item = &'static str> {
        self.summary().include_lines.iter().filter_map(|it| it.as_str().split(['"', '<', '>']).nth(1))
    }

    /// Every word that a parenthesis follows.
    pub fn mentioned(&self) -> impl Iterator<Item = Name> {
        self.summary().mentioned.iter().copied()
    }

    /// The functions of which it seems to have a prototype. No macro is expanded for this.
    pub fn declared_names(&self) -> impl Iterator<Item = Name> {
        let is_prototype = |&item: &u32| {
            let text = &self.text()[self.outline().items[item as usize].span.range()];
            text.contains(&b'(') && !text.ends_with(b"};") && !text.starts_with(b"typedef")
        };
        let all = self
            .declared()
            .iter()
            .filter(move |(key, items)| key.0 == Namespace::Value && items.iter().any(is_prototype));
        all.map(|((_, name), _)| *name)
    }

    pub fn macro_names(&self) -> impl Iterator<Item = Name> {
        let definitions = self.outline().directives.iter().filter(|it| it.kind == DirectiveKind::Define);
        definitions.map(|it| it.name(self.text()))
    }

    /// Each field and function of a `.field = function` or `->field = function`, where it defines the function.
    pub fn hooks(&self) -> &[(Name, Name)] {
        self.hooks.get_or_init(|| self.find_hooks())
    }

    fn find_hooks(&self) -> Vec<(Name, Name)> {
        let (mut recent, mut hooks): ([&[u8]; 3], _) = ([b""; 3], Vec::new());
        for (lexeme, text) in self.lexemes(self.whole()).filter(|(_, text)| *text != b"&") {
            if let ([b"." | b"->", field, b"="], Kind::Word) = (recent, lexeme.kind)
                && self.defines(Name::of(text))
            {
                hooks.push((Name::of(field), Name::of(text)));
            }
            recent = [recent[1], recent[2], text];
        }
        hooks
    }

    /// Whether it defines the function, and not as `static`.
    pub fn exports(&self, name: Name) -> bool {
        self.functions_named(name).any(|function| {
            let head = Span { start: function.span.start, end: function.name_span.start };
            self.lexemes(head).all(|(_, text)| text != b"static")
        })
    }

    /// Each token in `span` with its text, without comments. No macro is expanded.
    pub fn lexemes(&self, span: Span) -> impl Iterator<Item = (Lexeme, &[u8])> {
        self.lexer(span)
            .filter(|lexeme| lexeme.kind != Kind::Comment)
            .map(|it| (it, &self.text()[it.span.range()]))
    }

    /// The directives among those tokens, found without reading the others.
    pub fn directives(&self, span: Span) -> impl Iterator<Item = (Lexeme, &[u8])> {
        let outline = self.outline();
        let later = outline.directives[outline.directives_before(span.start)..].iter();
        let inside = later.take_while(move |it| it.span.start < span.end);
        inside.map(|it| (Lexeme { kind: Kind::Directive, span: it.span }, &self.text()[it.span.range()]))
    }

    /// The comments in `span`, which starts at a token or where the file does.
    pub fn comments(&self, span: Span) -> impl Iterator<Item = Span> {
        self.lexer(span).filter(|lexeme| lexeme.kind == Kind::Comment).map(|lexeme| lexeme.span)
    }

    fn lexer(&self, span: Span) -> Lexer<'_> {
        match span.start {
            0 => Lexer::new(&self.text()[..span.end as usize]),
            _ => Lexer::within(self.text(), span),
        }
    }

    pub fn whole(&self) -> Span {
        Span::new(0, self.text().len())
    }

    pub(super) fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            if !self.is_in_project || self.has_summary() || self.shared_text().is_none() {
                return Outline::new(self.text(), |_| {});
            }
            let (outline, summary) = sum_up(self.text());
            self.summary.get_or_init(|| summary);
            outline
        })
    }

    pub(super) fn declared(&self) -> &Declared {
        self.declared.get_or_init(|| declared(self.text(), self.outline()))
    }

    /// Lets an idle core find out what the file declares, which the first lookup of any name will ask.
    pub(super) fn prepare_lookups(self: &Arc<Self>) {
        if self.declared.get().is_none() {
            let source = Arc::downgrade(self);
            rayon::spawn(move || _ = source.upgrade().map(|it| it.declared().len()));
        }
    }

    /// Like the summary, this does not keep the text.
    pub fn words(&self) -> &Words {
        self.words.get_or_init(|| match self.text.get().cloned().unwrap_or_else(|| read(&self.path)) {
            Ok(text) => match self.outline.get() {
                Some(outline) => Words::new(&text, outline),
                None => Words::new(&text, &Outline::new(&text, |_| {})),
            },
            Err(_) => Words::default(),
        })
    }

    pub(super) fn has_summary(&self) -> bool {
        self.summary.get().is_some()
    }

    /// Reads the file if need be, and does not keep it for that, so that summing up a large project takes little memory.
    pub(super) fn summary(&self) -> &Summary {
        if !self.has_summary() && self.text.get().is_some() {
            self.outline();
        }
        self.summary.get_or_init(|| match self.text.get().cloned().unwrap_or_else(|| read(&self.path)) {
            Ok(text) => sum_up(&text).1,
            Err(reason) => Summary { refusal: Some(reason), ..Summary::default() },
        })
    }
}

/// One pass gives both.
fn sum_up(text: &[u8]) -> (Outline, Summary) {
    let mut mentioned = FxHashSet::default();
    let outline = Outline::new(text, |word| _ = mentioned.insert(Name::of(&text[word.range()])));
    let defined = outline.items.iter().filter_map(|it| Some(Name::of(&text[it.function?.range()]))).collect();
    let is_fragment = |span: Span| {
        let is_whole_file = [&b".h\""[..], b".h>", b".c\""]
            .iter()
            .any(|it| memchr::memmem::find(&text[span.range()], it).is_some());
        !is_whole_file
            || outline.item_at(span.start).is_some_and(|item| outline.items[item].function.is_some())
    };
    let includes = outline.directives.iter().filter(|it| it.kind == DirectiveKind::Include).map(|it| it.span);
    let include_lines = includes.clone().map(|it| Name::of(&text[it.range()])).collect();
    let fragments =
        includes.filter(|&it| is_fragment(it)).filter_map(|it| Include::of(&text[it.range()])).collect();
    (outline, Summary { defined, mentioned, fragments, include_lines, refusal: None })
}

fn read(path: &Path) -> Result<Text, Refusal> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Refusal::Absent("it is not a regular file".into()));
    }
    if metadata.len() > MOST_BYTES {
        let mut start = [0; FIRST_BYTES];
        File::open(path)?.read_exact(&mut start)?;
        return Err(if start.contains(&0) { Refusal::NotText } else { Refusal::TooLarge });
    }
    checked(fs::read(path)?.into())
}

fn checked(text: Text) -> Result<Text, Refusal> {
    if text.len() as u64 > MOST_BYTES {
        Err(Refusal::TooLarge)
    } else if memchr::memchr(0, &text[..text.len().min(FIRST_BYTES)]).is_some() {
        Err(Refusal::NotText)
    } else {
        Ok(text)
    }
}
