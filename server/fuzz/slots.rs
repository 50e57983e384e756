//! The values that an attacker can alter at one function: results, arguments, shared globals, and what those point to.

use std::collections::VecDeque;
use std::sync::Arc;

use super::casts::Extension;
use super::convention::{Placement, placements};
use super::globals;
use super::types::dwarf::Variable;
use super::types::{Integer, Record, Records, Shape, Signature};
use super::wire::{self, Code, MOST_OFFSETS, ROOT_RESULT, Side};
use crate::finding::{Carrier, Class};

/// How many pointers are followed, and how many values one function can have.
const MOST_POINTERS: usize = MOST_OFFSETS - 2;
const MOST_SLOTS: usize = 4000;
const LOCKS: [&str; 4] = ["pthread_mutex_t", "pthread_rwlock_t", "pthread_cond_t", "mtx_t"];
const STREAM: &str = "_IO_FILE";

#[derive(Clone, Debug)]
pub struct Slot {
    pub path: String,
    pub root: u64,
    /// The value is at the root plus the first. Each further one follows a pointer first.
    pub offsets: Vec<u64>,
    pub kind: SlotKind,
    pub carrier: Carrier,
    pub class: Class,
    /// It is a number of a wasm2c module's, which has no other way to pass a pointer.
    pub may_be_offset: bool,
    /// Its root is such an offset, and no address.
    pub is_behind_offset: bool,
}

#[derive(Clone, Debug)]
pub enum SlotKind {
    Integer(Integer),
    /// `size` is that of what it points to, or 0.
    Pointer {
        to: Pointee,
        size: u64,
    },
    /// The characters of an array. With a `length` of 0, those up to the object's end.
    Text {
        length: u64,
    },
    Lock {
        size: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    Text,
    Code,
    Data,
    /// Inside a `FILE`.
    Lock,
}

/// Where a value lies, and how C would name it.
#[derive(Clone)]
struct Location {
    path: String,
    root: u64,
    offsets: Vec<u64>,
    /// The argument's number, from 1. `None` for the result, and for a global.
    argument: Option<usize>,
    /// The struct that the last pointer led to, and the fields from there.
    record: Option<(Arc<str>, Vec<String>)>,
    /// The keys of the structs on the way.
    seen: Vec<Arc<str>>,
    is_alterable: bool,
    /// Nothing tells whether a union's member holds a pointer now.
    is_in_union: bool,
}

struct Walk<'a> {
    records: &'a Records,
    extensions: &'a [Extension],
    victim: Side,
    is_victims_function: bool,
    /// Where the argument or result that is being walked is passed.
    placement: Placement,
    /// What pointers lead to, which waits until all nearer values are listed.
    targets: VecDeque<(Location, &'a Shape)>,
    slots: Vec<Slot>,
}

/// The slots of a function, those behind the fewest pointers first.
pub fn slots(
    signature: &Signature,
    (records, extensions): (&Records, &[Extension]),
    globals: &[(Variable, Code)],
    victim: Side,
    is_victims_function: bool,
) -> Vec<Slot> {
    let placements = placements(signature, records);
    let (placement, targets, slots) = (Placement::new(), VecDeque::new(), Vec::new());
    let mut walk = Walk { records, extensions, victim, is_victims_function, placement, targets, slots };
    let start = |argument: Option<usize>, is_alterable| Location {
        path: argument.map_or("result".into(), |number| format!("arg{number}")),
        root: ROOT_RESULT,
        offsets: vec![0],
        argument,
        record: None,
        seen: Vec::new(),
        is_alterable,
        is_in_union: false,
    };
    if !is_victims_function {
        let offsets = vec![0; 1 + usize::from(placements.result.is_none())];
        walk.placement = placements.result.unwrap_or_default();
        walk.value(Location { offsets, ..start(None, true) }, &signature.returns);
    }
    for (index, (shape, placement)) in signature.parameters.iter().zip(placements.parameters).enumerate() {
        walk.placement = placement;
        walk.value(start(Some(index + 1), is_victims_function), shape);
    }
    for (Variable { name, shape, .. }, address) in globals {
        let (path, root) = (format!("{}{name}", globals::PREFIX), wire::global_root(*address));
        walk.value(Location { path, root, offsets: vec![0, 0], ..start(None, true) }, shape);
    }
    while let Some((location, shape)) = walk.targets.pop_front().filter(|_| walk.slots.len() < MOST_SLOTS) {
        walk.target(location, shape);
    }
    walk.slots
}

impl<'a> Walk<'a> {
    fn value(&mut self, mut location: Location, shape: &'a Shape) {
        match shape {
            Shape::Record { name, key } => return self.record(location, name, key, 0),
            Shape::Array(element, length) if !is_char(element) => {
                let last = Some(length.saturating_sub(1)).filter(|&last| last > 0);
                for index in [0].into_iter().chain(last) {
                    let offset = index * self.records.size_of(element);
                    self.value(location.further(format!("{}[{index}]", location.path), offset), element);
                }
                return;
            }
            _ => {}
        }
        if let [offset] = &mut location.offsets[..] {
            let Some(&Some(root)) = self.placement.get(*offset as usize / 8) else { return };
            (location.root, *offset) = (root, *offset % 8);
        }
        match shape {
            Shape::Integer(integer) if integer.size <= 8 => {
                self.add(&location, SlotKind::Integer(integer.clone()), Class::Scalar);
            }
            &Shape::Array(_, length @ 1..) if location.offsets.len() > 1 => {
                self.add(&location, SlotKind::Text { length }, Class::Pointer);
            }
            Shape::Pointer { target, is_const } => self.pointer(location, target, *is_const),
            _ => {}
        }
    }

    fn pointer(&mut self, location: Location, target: &'a Shape, is_const: bool) {
        let (to, class) = match target {
            // A `va_list` says nothing without its format, which is altered instead.
            Shape::Record { name, .. } if name.ends_with("__va_list_tag") => return,
            Shape::Code => (Pointee::Code, Class::Pointer),
            Shape::Record { key, .. } if self.visible(key).is_none_or(|it| it.tag == STREAM) => {
                (Pointee::Data, Class::Handle)
            }
            _ if is_char(target) => (Pointee::Text, Class::Pointer),
            _ => (Pointee::Data, Class::Pointer),
        };
        self.add(&location, SlotKind::Pointer { to, size: self.records.size_of(target) }, class);
        // What the victim lends as `const` need not be writable for the attacker.
        let is_lent = is_const && location.argument.is_some() && !self.is_victims_function;
        if !is_lent && !location.is_in_union && location.offsets.len() <= MOST_POINTERS {
            let offsets = [&location.offsets[..], &[0]].concat();
            self.targets
                .push_back((Location { offsets, is_alterable: true, record: None, ..location }, target));
        }
    }

    /// Lists the values that a pointer leads to. `location.path` still names the pointer.
    fn target(&mut self, location: Location, shape: &'a Shape) {
        let is_out_parameter =
            location.offsets.len() == 2 && location.argument.is_some() && !self.is_victims_function;
        let pointee = location.further(format!("*{}", location.path), 0);
        match shape {
            Shape::Record { key, .. } if location.seen.contains(key) => {}
            _ if is_char(shape) && is_out_parameter => {
                self.add(&pointee, SlotKind::Text { length: 0 }, Class::Pointer)
            }
            Shape::Integer(Integer { size: 1, .. }) if !is_out_parameter => {}
            Shape::Record { name, key } => {
                self.record(pointee.clone(), name, key, 0);
                for larger in self.extensions.iter().filter(|it| it.base == *key) {
                    self.record(pointee.clone(), &larger.name, &larger.key, 1);
                }
            }
            _ => self.value(pointee, shape),
        }
    }

    fn visible(&self, key: &str) -> Option<&'a Record> {
        self.records.get(key).filter(|record| record.seen_by.contains(&self.victim) || record.tag == STREAM)
    }

    /// Leaves out so many of the first fields as are `listed` already.
    fn record(&mut self, mut location: Location, name: &Arc<str>, key: &Arc<str>, listed: usize) {
        // clang describes no type of a global that a file only uses.
        let is_in_global = location.path.starts_with(globals::PREFIX) && location.offsets.len() == 2;
        let Some(record) = (if is_in_global { self.records.get(key) } else { self.visible(key) }) else {
            return;
        };
        if LOCKS.contains(&&**name) && location.offsets.len() > 1 {
            return self.add(&location, SlotKind::Lock { size: record.size }, Class::Structured);
        }
        if record.tag == STREAM {
            // Whatever else the C library does with a stream, it takes the stream's lock.
            for field in record.fields.iter().filter(|field| field.name == "_lock") {
                let lock = location.further(member(&location.path, &field.name), field.offset);
                self.add(&lock, SlotKind::Pointer { to: Pointee::Lock, size: 0 }, Class::Handle);
            }
            return;
        }
        location.record.get_or_insert_with(|| (name.clone(), Vec::new()));
        location.seen.push(key.clone());
        location.is_in_union |= record.is_union;
        for field in record.fields.iter().skip(listed) {
            let mut inner = location.further(member(&location.path, &field.name), field.offset);
            if let Some((_, fields)) = inner.record.as_mut().filter(|_| !field.name.is_empty()) {
                fields.push(field.name.clone());
            }
            self.value(inner, &field.shape);
        }
    }

    fn add(&mut self, location: &Location, kind: SlotKind, class: Class) {
        // The victim holds the stream, and never names what is in it.
        let is_in_stream = matches!(kind, SlotKind::Pointer { to: Pointee::Lock, .. });
        let (carrier, class) = match (&location.record, location.argument, location.offsets.len()) {
            (Some((record, fields)), ..) => (
                Carrier::Field { record: record.to_string(), field: Some(fields.join(".")) },
                Class::Structured,
            ),
            (None, None, 2) if is_in_stream => (Carrier::Result, class),
            (None, Some(argument), 2) if is_in_stream && self.is_victims_function => {
                (Carrier::Argument { argument }, class)
            }
            (None, None, 1) => (Carrier::Result, class),
            (None, Some(argument), 1) => (Carrier::Argument { argument }, class),
            (None, Some(argument), 2) => (Carrier::OutParameter { argument }, class),
            (None, ..) => (Carrier::Memory, class),
        };
        if location.is_alterable {
            let Location { path, root, offsets, .. } = location.clone();
            self.slots.push(Slot {
                path,
                root,
                offsets,
                kind,
                carrier,
                class,
                may_be_offset: false,
                is_behind_offset: false,
            });
        }
    }
}

impl Slot {
    /// Whether it points to elements that a length can count.
    pub fn is_buffer(&self) -> bool {
        matches!(self.kind, SlotKind::Pointer { to: Pointee::Text | Pointee::Data, size: ..=8 })
            && self.class != Class::Handle
    }
}

impl Location {
    fn further(&self, path: String, offset: u64) -> Self {
        let mut location = Self { path, ..self.clone() };
        location.offsets.last_mut().into_iter().for_each(|last| *last += offset);
        location
    }
}

fn is_char(shape: &Shape) -> bool {
    matches!(shape, Shape::Integer(Integer { is_char: true, .. }))
}

fn member(object: &str, field: &str) -> String {
    match object.strip_prefix('*') {
        _ if field.is_empty() => object.into(),
        Some(pointer) if pointer.starts_with('*') => format!("({pointer})->{field}"),
        Some(pointer) => format!("{pointer}->{field}"),
        None => format!("{object}.{field}"),
    }
}
