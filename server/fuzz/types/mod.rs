//! The types that cross an interface, as the binaries lay them out.

pub mod dwarf;
pub mod headers;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::wire::Side;

#[derive(Clone, Debug, Default)]
pub enum Shape {
    /// `void`, and whatever is not understood.
    #[default]
    Void,
    Integer(Integer),
    Float {
        size: u64,
    },
    Pointer {
        target: Box<Shape>,
        is_const: bool,
    },
    Array(Box<Shape>, u64),
    Code,
    /// `name` is as the source spells the type. `key` is a definition's, or else the bare tag.
    Record {
        name: Arc<str>,
        key: Arc<str>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Integer {
    pub size: u64,
    pub is_signed: bool,
    /// Plain `char`, which is how C spells text.
    pub is_char: bool,
    /// The values of an enum's members. Empty for any other integer.
    pub members: Arc<[i64]>,
}

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub returns: Shape,
    pub parameters: Vec<Shape>,
}

#[derive(Debug, Default)]
pub struct Record {
    pub tag: String,
    pub size: u64,
    pub is_union: bool,
    /// The fields, other than bit-fields.
    pub fields: Vec<Field>,
    /// The sides that have the definition. To the other, the struct is opaque.
    pub seen_by: Vec<Side>,
}

#[derive(Debug)]
pub struct Field {
    /// Empty for an anonymous member.
    pub name: String,
    pub offset: u64,
    pub shape: Shape,
}

#[derive(Debug, Default)]
pub struct Records {
    by_key: FxHashMap<Arc<str>, Record>,
    /// The key of the first definition of each tag.
    by_tag: FxHashMap<Arc<str>, Arc<str>>,
}

impl Records {
    pub fn get(&self, key: &str) -> Option<&Record> {
        self.by_key.get(key).or_else(|| self.by_key.get(self.by_tag.get(key)?))
    }

    /// The struct with the most fields, of those whose named fields are all among `names` and start alike.
    pub fn with_fields(&self, names: &[&str]) -> Option<(&Arc<str>, &Record)> {
        let fits = |record: &Record| {
            record.fields.first().map(|it| it.name.as_str()) == names.first().copied()
                && record.fields.iter().all(|it| it.name.is_empty() || names.contains(&it.name.as_str()))
        };
        self.by_key.iter().filter(|(_, it)| fits(it)).max_by_key(|(key, it)| (it.fields.len(), *key))
    }

    /// Notes that `side` has the definition. Returns false if there is none yet.
    fn note_seen(&mut self, key: &str, side: Side) -> bool {
        let Some(record) = self.by_key.get_mut(key) else { return false };
        if !record.seen_by.contains(&side) {
            record.seen_by.push(side);
        }
        true
    }

    fn insert(&mut self, key: Arc<str>, record: Record) {
        self.by_tag.entry(record.tag.as_str().into()).or_insert_with(|| key.clone());
        self.by_key.insert(key, record);
    }

    pub fn size_of(&self, shape: &Shape) -> u64 {
        match shape {
            Shape::Void | Shape::Code => 0,
            Shape::Integer(Integer { size, .. }) | Shape::Float { size } => *size,
            Shape::Pointer { .. } => 8,
            Shape::Array(element, count) => self.size_of(element).saturating_mul(*count),
            Shape::Record { key, .. } => self.get(key).map_or(0, |record| record.size),
        }
    }
}
