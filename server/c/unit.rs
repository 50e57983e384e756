//! A translation unit: what a name means in one file, given the headers that it includes.
//! Only the declarations that are asked for are ever parsed. Those of a shared layer are parsed once for all units.
//!
//! An answer never depends on what was asked before it. Parsing one declaration can need others, as an array's
//! length needs an enumerator. As in C, it sees only those before it, so none can need itself. Where such a chain is
//! too long for the stack, the attempt is dropped with nothing kept, and the chain is parsed from its far end.

use std::cell::RefCell;
use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::declared::Namespace;
use super::name::Name;
use super::preprocess::{Environment, Inclusion};
use super::source::Source;
use super::syntax;
use super::types::Type;
use crate::text::Span;

type Cache<K, V> = DashMap<K, V, FxBuildHasher>;

/// How many items are being parsed on one thread's stack at most.
const MOST_NESTED: usize = 24;
/// A layer with no more files than this is searched anew for each name.
const FEW_INCLUSIONS: usize = 8;

pub struct Unit {
    pub(super) environment: Arc<Environment>,
    /// What the environment's next lower layer declares.
    base: Option<Arc<Unit>>,
    candidates: Cache<(Namespace, Name), Items>,
    items: Cache<ItemId, Arc<[Declaration]>>,
    /// What a name means to all code after the given position, which is that of its last candidate in this layer.
    entities: Cache<(Namespace, Name), (Option<Position>, Option<Entity>)>,
    typedefs: Cache<Name, bool>,
}

/// An inclusion, and an item of its file.
type ItemId = (u32, u32);
/// Sorts the items of one layer into the order in which the compiler reads them.
type Position = (u32, u32);
type Items = SmallVec<[ItemId; 2]>;

/// An item that may declare some name, in the layer that reads it.
#[derive(Clone, Copy)]
struct Candidate<'a>(&'a Unit, ItemId);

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
    /// An attribute has it called as the program exits.
    pub is_destructor: bool,
    /// The value with which a `const` or `static` number starts.
    pub initial: Option<i64>,
    pub declared_in: Arc<Source>,
    /// Where the item that declares it ends.
    pub end: u32,
}

impl Object {
    /// The value of a `const` number.
    pub fn constant(&self) -> Option<i64> {
        self.initial.filter(|_| matches!(self.ty, Type::Const(_)))
    }

    /// The span of the item that declares the object.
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

/// The items that a thread is in the middle of parsing. A layer's address only identifies it.
#[derive(Default)]
struct Parsing {
    /// The stack of declarations being parsed. Each is needed by the one before it.
    nested: Vec<(*const Unit, Position)>,
    /// The items of an attempt that nested too deeply, the innermost first.
    postponed: Vec<(*const Unit, ItemId)>,
}

thread_local! {
    static PARSING: RefCell<Parsing> = RefCell::default();
}

/// Clears the thread's `Parsing` when it is dropped, so that a panic leaves nothing for the next request.
struct ClearParsing;

impl Drop for ClearParsing {
    fn drop(&mut self) {
        PARSING.take();
    }
}

impl Unit {
    pub(super) fn new(environment: Environment, base: Option<Arc<Unit>>) -> Self {
        fn cache<K: std::hash::Hash + Eq, V>() -> Cache<K, V> {
            Cache::with_hasher_and_shard_amount(FxBuildHasher, 4)
        }
        Self {
            environment: Arc::new(environment),
            base,
            candidates: cache(),
            items: cache(),
            entities: cache(),
            typedefs: cache(),
        }
    }

    pub(super) fn main(&self) -> &Inclusion {
        &self.environment.inclusions[0]
    }

    /// The file itself, and every header that it reads.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.layers().flat_map(|layer| &layer.environment.inclusions).map(|inclusion| &inclusion.source)
    }

    /// From the lowest up.
    fn layers(&self) -> impl Iterator<Item = &Unit> {
        let all: SmallVec<[_; 8]> =
            std::iter::successors(Some(self), |layer| layer.base.as_deref()).collect();
        all.into_iter().rev()
    }

    pub fn object(&self, name: Name) -> Option<Object> {
        match self.entity(Namespace::Value, name)? {
            Entity::Object(object) => Some(object),
            _ => None,
        }
    }

    /// Whether the file itself defines the function, in code that is compiled.
    pub fn compiles(&self, name: Name) -> bool {
        let main = self.main();
        main.source.functions_named(name).any(|it| main.is_active(it.span.end - 1))
    }

    /// The tokens that a part of one of the file's items expands to.
    pub fn expansion(&self, span: Span) -> Vec<Name> {
        let expanded = self.environment.expand_item(self.main(), span, false);
        expanded.map(|it| it.tokens.iter().map(|token| token.text).collect()).unwrap_or_default()
    }

    /// The value that an expression of macros, enumerators and numbers has at the file's end.
    pub fn constant(&self, text: &str) -> Option<i128> {
        let is_type =
            |name: Name| self.is_typedef(name) || matches!(name.as_str(), "unsigned" | "int" | "long");
        let value = |name| match self.entity(Namespace::Value, name)? {
            Entity::Enumerator(value) => value,
            Entity::Object(object) => object.constant().map(i128::from),
            Entity::Type(_) => None,
        };
        self.environment.constant(self.main(), text, &is_type, &value)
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
                let mut candidates = self.candidates(namespace, name).filter(|it| it.is_active());
                Some(candidates.find(|it| it.declarations().is_some_and(declares))?.place())
            });
        let directive = self.environment.defining_directive(name).map(|(source, it)| (source, it.span));
        directive.into_iter().chain(items).collect()
    }

    pub(super) fn is_typedef(&self, name: Name) -> bool {
        if let Some(known) = self.typedefs.get(&name) {
            return *known;
        }
        let answer = self.candidates(Namespace::Typedef, name).any(Candidate::is_active);
        self.typedefs.insert(name, answer);
        answer
    }

    /// The last declaration in code that is compiled, or else the last in any branch.
    /// While an item is being parsed, only the declarations before it count.
    pub(super) fn entity(&self, namespace: Namespace, name: Name) -> Option<Entity> {
        let asker = PARSING.with_borrow(|it| it.nested.last().copied()).filter(|it| std::ptr::eq(it.0, self));
        let is_visible = |position: Option<Position>| asker.is_none_or(|(_, asker)| position < Some(asker));
        if let Some(known) = self.entities.get(&(namespace, name)).filter(|it| is_visible(it.0)) {
            return known.1.clone();
        }
        let mut candidates: Vec<Candidate> = self.candidates(namespace, name).collect();
        if candidates.is_empty() && namespace == Namespace::Typedef {
            // The word `typedef` can itself come from a macro.
            candidates.extend(self.candidates(Namespace::Value, name));
        }
        // The lower layers come before all of this one.
        let position = |it: &Candidate| std::ptr::eq(it.0, self).then(|| it.position());
        let last = candidates.iter().filter_map(position).max();
        candidates.retain(|it| is_visible(position(it)));
        candidates.sort_by_key(|it| it.is_active());
        let mut found: Option<Entity> = None;
        for &item in candidates.iter().rev() {
            let declarations = item.declarations()?;
            let mut own = declarations.iter().filter(|it| (it.0, it.1) == (namespace, name)).map(|it| &it.2);
            match (&mut found, own.next_back()) {
                (None, entity) => found = entity.cloned(),
                // The attribute is on the prototype, and the prototype is what makes the name usable.
                (Some(Entity::Object(object)), Some(Entity::Object(earlier))) => {
                    object.never_returns |= earlier.never_returns;
                    object.is_destructor |= earlier.is_destructor;
                    if matches!(object.ty, Type::Function(_)) && item.is_active() {
                        (object.declared_in, object.end) = (earlier.declared_in.clone(), earlier.end);
                    }
                }
                _ => {}
            }
            if found.is_some() && namespace != Namespace::Value {
                break;
            }
        }
        if is_visible(last) {
            self.entities.insert((namespace, name), (last, found.clone()));
        }
        found
    }

    fn candidates(&self, namespace: Namespace, name: Name) -> impl Iterator<Item = Candidate<'_>> {
        self.layers().flat_map(move |layer| {
            let key = (namespace, name);
            let is_kept = !std::ptr::eq(layer, self) && layer.environment.inclusions.len() > FEW_INCLUSIONS;
            let items = match is_kept.then(|| layer.candidates.get(&key).map(|it| it.clone())) {
                Some(Some(known)) => known,
                Some(None) => {
                    let items = layer.search(key);
                    layer.candidates.insert(key, items.clone());
                    items
                }
                None => layer.search(key),
            };
            items.into_iter().map(move |item| Candidate(layer, item))
        })
    }

    /// In this layer alone. The file's own items come last, since they follow what it includes.
    fn search(&self, key: (Namespace, Name)) -> Items {
        let inclusions = &self.environment.inclusions;
        let mut found = Items::new();
        // The lowest layer has no file of its own.
        let own = usize::from(self.base.is_some());
        for index in (own..inclusions.len()).chain(0..own) {
            if let Some(items) = inclusions[index].source.declared().get(&key) {
                found.extend(items.iter().map(|&item| (index as u32, item)));
            }
        }
        found
    }
}

impl<'a> Candidate<'a> {
    fn inclusion(self) -> &'a Inclusion {
        let Self(layer, (inclusion, _)) = self;
        &layer.environment.inclusions[inclusion as usize]
    }

    fn place(self) -> (&'a Arc<Source>, Span) {
        let (Self(_, (_, item)), source) = (self, &self.inclusion().source);
        (source, source.outline().items[item as usize].span)
    }

    fn is_active(self) -> bool {
        self.inclusion().is_active(self.place().1.end.saturating_sub(1))
    }

    fn position(self) -> Position {
        self.inclusion().reading_order(self.place().1.end.saturating_sub(1))
    }

    /// `None` only within an attempt to parse another item, which is then dropped and made again.
    fn declarations(self) -> Option<Arc<[Declaration]>> {
        if let Some(known) = self.0.items.get(&self.1) {
            return Some(known.clone());
        }
        if PARSING.with_borrow(|it| !it.nested.is_empty()) {
            return self.try_parse();
        }
        let (_clear, mut pending, mut parsed) = (ClearParsing, vec![self], None);
        while let Some(next) = pending.pop() {
            parsed = next.try_parse();
            let postponed = PARSING.take().postponed.into_iter().rev();
            pending.extend(postponed.filter_map(|(address, item)| {
                Some(Candidate(self.0.layers().find(|layer| std::ptr::eq(*layer, address))?, item))
            }));
        }
        parsed
    }

    /// `None` if this item, or one that it needs, had to be postponed.
    fn try_parse(self) -> Option<Arc<[Declaration]>> {
        let Self(layer, item) = self;
        let is_dropped = || PARSING.with_borrow(|it| !it.postponed.is_empty());
        if is_dropped() {
            return None;
        }
        if PARSING.with_borrow(|it| it.nested.len() < MOST_NESTED) {
            PARSING.with_borrow_mut(|it| it.nested.push((layer, self.position())));
            let parsed = syntax::declarations(layer, self.inclusion(), item.1 as usize);
            PARSING.with_borrow_mut(|it| it.nested.pop());
            if !is_dropped() {
                return Some(layer.items.entry(item).or_insert(parsed.into()).clone());
            }
        }
        PARSING.with_borrow_mut(|it| it.postponed.push((layer, item)));
        None
    }
}
