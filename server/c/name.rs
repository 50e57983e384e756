//! Interned words. A name is one pointer, and lives as long as the process.

use std::borrow::Borrow;
use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::LazyLock;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use super::keyword::{Keyword, keyword};

/// How many names a thread finds again without a lock.
const RECENT: usize = 4096;
/// About as many as the C library's headers and a small project spell.
const USUAL: usize = 24_000;

/// An identifier, or the text of another token.
#[derive(Clone, Copy)]
pub struct Name(&'static Entry);

struct Entry {
    text: &'static str,
    /// The hash of the text and not of its address, so that a map has the same order in every run.
    hash: u32,
    keyword: Option<Keyword>,
}

static ALL: LazyLock<DashMap<Spelling, (), FxBuildHasher>> =
    LazyLock::new(|| DashMap::with_capacity_and_hasher(USUAL, FxBuildHasher));

/// A name that is compared and hashed as its text is.
struct Spelling(Name);

impl Borrow<str> for Spelling {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Eq for Spelling {}

impl PartialEq for Spelling {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl Hash for Spelling {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_str().hash(state);
    }
}

thread_local! {
    static RECENTLY_USED: [Cell<Option<Name>>; RECENT] = const { [const { Cell::new(None) }; RECENT] };
}

impl Name {
    pub fn from(text: &str) -> Self {
        Self::of(text.as_bytes())
    }

    /// Bytes that are not UTF-8 become replacement characters.
    pub fn of(bytes: &[u8]) -> Self {
        RECENTLY_USED.with(|recent| {
            let slot = &recent[FxBuildHasher.hash_one(bytes) as usize % RECENT];
            let known = slot.get().filter(|name| name.as_bytes() == bytes);
            known.unwrap_or_else(|| {
                let name = str::from_utf8(bytes)
                    .map_or_else(|_| Self::intern(&String::from_utf8_lossy(bytes)), Self::intern);
                slot.set(Some(name));
                name
            })
        })
    }

    fn intern(text: &str) -> Self {
        if let Some(known) = ALL.get(text) {
            return known.key().0;
        }
        let text: &'static str = Box::leak(text.into());
        let entry =
            Entry { text, hash: FxBuildHasher.hash_one(text) as u32, keyword: keyword(text.as_bytes()) };
        ALL.entry(Spelling(Self(Box::leak(Box::new(entry))))).or_default().key().0
    }

    pub fn as_str(&self) -> &'static str {
        self.0.text
    }

    pub(super) fn keyword(self) -> Option<Keyword> {
        self.0.keyword
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Name {
    fn from(text: &T) -> Self {
        Self::from(text.as_ref())
    }
}

impl Default for Name {
    fn default() -> Self {
        Self::from("")
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.text
    }
}

impl Eq for Name {}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

/// Lets a name be compared with other kinds of text, from either side.
macro_rules! compare_with {
    ($($text:ty),*) => {$(
        impl PartialEq<$text> for Name {
            fn eq(&self, other: &$text) -> bool {
                **self == other[..]
            }
        }

        impl PartialEq<Name> for $text {
            fn eq(&self, other: &Name) -> bool {
                other == self
            }
        }
    )*};
}

compare_with!(str, &str, String);

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.0.hash);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}
