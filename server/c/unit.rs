//! A translation unit: what a name means in one file, given the headers that it includes.
//! Only the declarations that are asked for are ever parsed.

use std::cell::RefCell;
use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use super::declared::Namespace;
use super::layout::RecordLayout;
use super::preprocess::{Environment, Inclusion};
use super::source::Source;
use super::syntax;
use super::token::Name;
use super::types::Type;
use crate::text::Span;

type Cache<K, V> = DashMap<K, V, FxBuildHasher>;

/// How deeply one declaration may need another in order to be parsed, as an array's length needs an enum.
const MOST_DEPTH: usize = 24;

pub struct Unit {
    pub(super) environment: Environment,
    pub(super) layouts: Cache<Name, Arc<RecordLayout>>,
    items: Cache<ItemId, Arc<[Declaration]>>,
    entities: Cache<(Namespace, Name), Option<Entity>>,
    typedefs: Cache<Name, bool>,
}

/// An inclusion, and an item of its file.
type ItemId = (usize, usize);

pub(super) type Declaration = (Namespace, Name, Entity);

#[derive(Clone, Debug)]
pub enum Entity {
    Type(Type),
    Object(Object),
    Enumerator(Option<i128>),
}

/// A function or a variable at file scope.
#[derive(Clone, Debug)]
pub struct Object {
    pub ty: Type,
    pub never_returns: bool,
    pub declared_in: Arc<Source>,
    /// Where the item that declares it ends.
    pub end: u32,
}

impl Object {
    /// Of the item that declares it.
    pub fn span(&self) -> Span {
        let outline = self.declared_in.outline();
        outline.item_at(self.end.saturating_sub(1)).map_or(Span::default(), |item| outline.items[item].span)
    }

    /// Whether only one C file can name it.
    pub fn is_private(&self) -> bool {
        let mut head = self.declared_in.lexemes(self.span()).take(4);
        self.declared_in.name.ends_with(".c") && head.any(|(_, text)| text == b"static")
    }
}

thread_local! {
    static BEING_PARSED: RefCell<Vec<ItemId>> = const { RefCell::new(Vec::new()) };
}

impl Unit {
    pub(super) fn new(environment: Environment) -> Self {
        fn cache<K: std::hash::Hash + Eq, V>() -> Cache<K, V> {
            Cache::with_hasher_and_shard_amount(FxBuildHasher, 4)
        }
        Self { environment, layouts: cache(), items: cache(), entities: cache(), typedefs: cache() }
    }

    pub(super) fn main(&self) -> &Inclusion {
        &self.environment.inclusions[self.environment.main]
    }

    /// The file itself, and every header that it reads.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.environment.inclusions.iter().map(|inclusion| &inclusion.source)
    }

    pub fn object(&self, name: Name) -> Option<Object> {
        match self.entity(Namespace::Value, name)? {
            Entity::Object(object) => Some(object),
            _ => None,
        }
    }

    /// Whether the name is a macro's, or is declared at file scope.
    pub fn knows(&self, name: Name) -> bool {
        self.environment.is_macro(name)
            || self.is_typedef(name)
            || self.entity(Namespace::Value, name).is_some()
    }

    /// Where the name is written down: as a macro, a typedef, a tag, and an object or enumerator.
    pub fn spellings(&self, name: Name) -> Vec<(&Arc<Source>, Span)> {
        let items =
            [Namespace::Typedef, Namespace::Tag, Namespace::Value].into_iter().filter_map(|namespace| {
                let declares =
                    |all: Arc<[Declaration]>| all.iter().any(|it| (it.0, it.1) == (namespace, name));
                let mut candidates = self.candidates(namespace, name).filter(|&item| self.is_active(item));
                let (inclusion, item) =
                    candidates.find(|&item| self.declarations(item).is_some_and(declares))?;
                let source = &self.environment.inclusions[inclusion].source;
                Some((source, source.outline().items[item].span))
            });
        let directive = self.environment.defining_directive(name).map(|(source, it)| (source, it.span));
        directive.into_iter().chain(items).collect()
    }

    pub(super) fn is_typedef(&self, name: Name) -> bool {
        if let Some(known) = self.typedefs.get(&name) {
            return *known;
        }
        let mut candidates = self.candidates(Namespace::Typedef, name);
        let answer = candidates.any(|item| self.is_active(item));
        self.typedefs.insert(name, answer);
        answer
    }

    /// The last declaration in code that is compiled, or else the last in any branch.
    pub(super) fn entity(&self, namespace: Namespace, name: Name) -> Option<Entity> {
        if let Some(known) = self.entities.get(&(namespace, name)) {
            return known.clone();
        }
        let mut candidates: Vec<ItemId> = self.candidates(namespace, name).collect();
        if candidates.is_empty() && namespace == Namespace::Typedef {
            // The word `typedef` can itself come from a macro.
            candidates.extend(self.candidates(Namespace::Value, name));
        }
        candidates.sort_by_key(|&item| self.is_active(item));
        let mut found: Option<Entity> = None;
        for &item in candidates.iter().rev() {
            let declarations = self.declarations(item)?;
            let mut own = declarations.iter().filter(|it| (it.0, it.1) == (namespace, name)).map(|it| &it.2);
            match (&mut found, own.next_back()) {
                (None, entity) => found = entity.cloned(),
                // The attribute is on the prototype, and the prototype is what makes the name usable.
                (Some(Entity::Object(object)), Some(Entity::Object(earlier))) => {
                    object.never_returns |= earlier.never_returns;
                    if matches!(object.ty, Type::Function(_)) && self.is_active(item) {
                        (object.declared_in, object.end) = (earlier.declared_in.clone(), earlier.end);
                    }
                }
                _ => {}
            }
            if found.is_some() && namespace != Namespace::Value {
                break;
            }
        }
        self.entities.insert((namespace, name), found.clone());
        found
    }

    /// The file's own items come last, since they follow what it includes.
    fn candidates(&self, namespace: Namespace, name: Name) -> impl Iterator<Item = ItemId> {
        let Environment { inclusions, main, .. } = &self.environment;
        let order = (0..inclusions.len()).filter(move |index| index != main).chain([*main]);
        order.flat_map(move |index| {
            let items = inclusions[index].source.declared().get(&(namespace, name));
            items.into_iter().flatten().map(move |&item| (index, item as usize))
        })
    }

    fn is_active(&self, (inclusion, item): ItemId) -> bool {
        let inclusion = &self.environment.inclusions[inclusion];
        inclusion.is_active(inclusion.source.outline().items[item].span.end.saturating_sub(1))
    }

    /// `None` for an item that needs itself.
    fn declarations(&self, item: ItemId) -> Option<Arc<[Declaration]>> {
        if let Some(known) = self.items.get(&item) {
            return Some(known.clone());
        }
        if BEING_PARSED.with_borrow(|items| items.contains(&item) || items.len() > MOST_DEPTH) {
            return None;
        }
        BEING_PARSED.with_borrow_mut(|items| items.push(item));
        let parsed: Arc<[_]> =
            syntax::declarations(self, &self.environment.inclusions[item.0], item.1).into();
        BEING_PARSED.with_borrow_mut(Vec::pop);
        self.items.insert(item, parsed.clone());
        Some(parsed)
    }
}
