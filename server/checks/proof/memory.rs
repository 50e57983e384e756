//! Places in memory, and what reading and writing them does to a state.

use std::rc::Rc;

use smallvec::smallvec;

use super::callers::assigned_size;
use super::effort::Mode;
use super::key::Key;
use super::linear::{Linear, Range, Term};
use super::route::Source;
use super::run::Run;
use super::state::{Cell, Extent, LENGTH, Path, Paths, Region, Scalar, State, Value, Written, can_overlap};
use super::stored::Summary;
use super::symbols::{ADDRESSES, Kind, Meaning, Roots, Symbols, Trust};
use crate::c::{ExprId, ExprKind, Function, Length, Name, Record, StmtKind, Type, Unit, VarId};
use crate::checks::{Shape, literal_bytes};

/// Of a longer initializer, only the hostile values are kept.
const MOST_ELEMENTS: usize = 8;

#[derive(Clone)]
pub struct Place {
    pub pointer: Value,
    pub ty: Scalar,
    pub key: Key,
}

pub fn size_of(unit: &Unit, ty: &Type) -> Option<Linear> {
    unit.layout(ty).filter(|it| it.size > 0).map(|it| i128::from(it.size).into())
}

/// Whether the variable has what an earlier run of its function has left there.
pub fn keeps_value(function: &Function, var: VarId) -> bool {
    function[var].is_static && !matches!(function[var].ty, Type::Const(_))
}

fn is_in_loop(function: &Function, expr: ExprId) -> bool {
    let mut around = function.statements_around(expr).map(|it| &function[it].kind);
    around.any(|it| matches!(it, StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. }))
}

impl Run<'_> {
    fn object(&mut self, meaning: Meaning, kind: impl FnOnce() -> Kind) -> Linear {
        self.symbols.named(meaning, |it| it.fresh(ADDRESSES, kind(), Trust::Trusted)).into()
    }

    pub fn variable(&mut self, function: &Function, var: VarId) -> Place {
        let (unit, ty, is_static) = (&function.unit, &function[var].ty, keeps_value(function, var));
        let (depth, owner) = (if is_static { 0 } else { self.frames.len() }, self.frame().function);
        let address = self.object(Meaning::Variable(depth, owner, var), || match is_static {
            true => Kind::Global(size_of(unit, ty)),
            false => Kind::Local(depth, size_of(unit, ty)),
        });
        Place {
            pointer: Value::new(address, Scalar::Pointer),
            ty: Scalar::of(unit, ty),
            key: Key::of_variable(function, var),
        }
    }

    pub fn global(&mut self, unit: &Unit, name: Name, ty: &Type) -> Place {
        let address = self.object(Meaning::Global(name), || Kind::Global(size_of(unit, ty)));
        Place {
            pointer: Value::new(address, Scalar::Pointer),
            ty: Scalar::of(unit, ty),
            key: Key::Global(name),
        }
    }

    pub fn literal(&mut self, text: Name) -> Value {
        let address =
            self.object(Meaning::Literal(text), || Kind::Literal(literal_bytes(&text).len() as i128));
        Value::new(address, Scalar::Pointer)
    }

    /// A number of the layout that the headers at hand do not give.
    pub fn unknown_layout(&mut self, name: Name, range: Range) -> Linear {
        self.symbols
            .named(Meaning::Layout(name, range.low), |it| it.fresh(range, Kind::Number, Trust::Trusted))
            .into()
    }

    /// The field of the struct at `whole`, which has the type `ty`.
    pub fn field(
        &mut self,
        unit: &Unit,
        whole: &Value,
        record: Option<&Record>,
        name: Name,
        ty: &Type,
    ) -> Place {
        let (offset, bits) = record.map_or((None, None), |record| {
            *self.fields.entry((record.key, name)).or_insert_with(|| {
                let offset =
                    unit.members(record).into_iter().find(|it| it.name == name).and_then(|it| it.offset);
                (offset, record.fields.iter().find(|it| it.name == Some(name)).and_then(|it| it.bits))
            })
        });
        // Bit-fields share their bytes, so each gets an address that only equals the others' by value.
        let offset = match (offset.map(i128::from), bits) {
            (Some(offset), None) => offset.into(),
            (offset, _) => self.unknown_layout(name, offset.map_or(Range::new(0, 1 << 16), Range::only)),
        };
        let ty = match (Scalar::of(unit, ty), bits) {
            (Scalar::Integer { is_signed, .. }, Some(bits @ 1..=64)) => {
                Scalar::Integer { bits: bits as u8, is_signed }
            }
            (ty, _) => ty,
        };
        Place { pointer: whole.with(&whole.number + &offset), ty, key: Key::Field(name) }
    }

    /// The pointer that an array turns into. A struct's last array of one element or none can go on past its end.
    pub fn decay(unit: &Unit, place: Place, ty: &Type) -> Value {
        let is_open = matches!(place.key, Key::Field(_)) && matches!(ty, Type::Array(_, Length::Known(..=1)));
        let extent = size_of(unit, ty)
            .filter(|_| !is_open)
            .map(|size| Extent { start: place.pointer.number.clone(), size });
        Value { array: extent.map(Rc::new), ty: Scalar::Pointer, ..place.pointer }
    }

    /// Where the prover keeps the value of `expr`, or else the result of the running function.
    pub fn slot(&mut self, expr: Option<ExprId>) -> Linear {
        let depth = self.frames.len();
        self.object(Meaning::Slot(depth, expr), || Kind::Local(depth, None))
    }

    pub fn put_slot(&mut self, path: &mut Path, slot: &Linear, mut value: Value) {
        // A struct has to outlive the variable that held it.
        if let Scalar::Record(size) = value.ty {
            let copy = Value::fresh(&mut self.symbols, value.ty, Trust::Trusted);
            self.copy(path, &copy.number, &value.number, size.into());
            value = copy;
        }
        Rc::make_mut(path).put(Cell { address: slot.clone(), size: 0, key: None, value });
    }

    pub fn take_slot(&mut self, mut path: Path, slot: &Linear, ty: Scalar) -> (Path, Value) {
        let value = path.cell(slot, false).map(|it| it.value.clone());
        State::release(&mut path, &self.symbols, |it| slot.factor(it) != 0);
        (path, value.unwrap_or_else(|| Value::fresh(&mut self.symbols, ty, Trust::Trusted)))
    }

    /// Reads the place that `expr` designates.
    pub fn load(&mut self, path: &mut Path, place: &Place, expr: ExprId) -> Value {
        let (address, ty, size) = (&place.pointer.number, place.ty, place.ty.size());
        if let Scalar::Record(_) = ty {
            return Value { ty, ..place.pointer.clone() };
        }
        let (roots, trust) = (self.roots_at(expr), path.trust_at(&self.symbols, address, size));
        let is_fetched = matches!(self.mode, Mode::Refetching | Mode::Alone | Mode::Isolated)
            && self.copy.is_none()
            && self.stage().is_some_and(|it| it.shared.contains(&expr));
        // Where nothing shows how the subject gets there, it is whatever the place holds.
        let is_untraced = |it: Option<&Cell>| {
            let is_other =
                |it: &Cell| !it.value.number.terms.is_empty() && self.symbols.roots(&it.value.number) == 0;
            roots != 0
                && (self.mode == Mode::Alone
                    || (self.route.source == Source::Unknown && self.frames.len() == 1))
                && it.is_none_or(is_other)
        };
        let cell = path.cell(address, false).filter(|it| it.size == size);
        let is_new = is_fetched || is_untraced(cell);
        if let Some(value) = cell.filter(|_| !is_new).map(|it| it.value.clone()) {
            // One field can go by several names.
            if let (&[Term(symbol, 1)], Trust::Subject, true) = (&value.number.terms[..], trust, roots != 0)
                && self.symbols[symbol].trust >= Trust::Hostile
            {
                self.symbols[symbol].trust = Trust::Subject;
                self.symbols[symbol].roots |= roots;
            }
            let value = self.convert(path, value, ty);
            let held = self.stand_in(path, value.clone(), roots);
            if held != value {
                Rc::make_mut(path).put(Cell {
                    address: address.clone(),
                    size,
                    key: Some(place.key),
                    value: held.clone(),
                });
            }
            return held;
        }
        let is_context = self.route.is_shallow && self.symbols.trust_of_pointer(address) == Trust::Subject;
        let value = match trust {
            _ if is_new || (trust == Trust::Subject && roots != 0) => {
                Value::subject(&mut self.symbols, ty, roots)
            }
            Trust::Subject | Trust::Hostile if !is_context => self.load_hostile(path, place),
            _ if let Some(value) = self.load_example(place, expr).filter(|_| roots == 0) => value,
            // The attacker can call an entry until the sum is as large as it likes.
            _ if roots != 0 && self.is_summed_in_entry(place, expr) => {
                Value::subject(&mut self.symbols, ty, roots)
            }
            _ => self.load_unknown(path, place, roots),
        };
        if self.is_ignored(place) {
            return value;
        }
        let is_vector = |it: &Region| {
            matches!(it.shape, Shape::Strings | Shape::WritableStrings)
                && self.symbols.base(&it.start) == self.symbols.base(address)
        };
        let vector = path
            .regions
            .iter()
            .filter(|it| ty == Scalar::Pointer && is_vector(it))
            .min_by_key(|it| it.is_only_mapped);
        let (element, is_only_mapped) =
            (vector.map(|it| it.shape), vector.is_some_and(|it| it.is_only_mapped));
        // A walk is taken to stop at the terminator. An element that is picked can be the terminator.
        let or_null = vector.is_some_and(|it| (address - &it.start).as_constant().is_some())
            && self.stage().is_some_and(|it| !is_in_loop(&it.function, expr));
        let state = Rc::make_mut(path);
        let shapes = [
            element.map(|_| Shape::String),
            element.filter(|&it| it == Shape::WritableStrings).map(|_| Shape::Writable),
        ];
        let region =
            |shape| Region { is_only_mapped, or_null, ..Region::unlimited(shape, value.number.clone()) };
        state.regions.extend(shapes.into_iter().flatten().map(region));
        state.put(Cell { address: address.clone(), size, key: Some(place.key), value: value.clone() });
        value
    }

    /// Whether `expr` is the target of a `+=` in an entry, and outlasts that.
    fn is_summed_in_entry(&self, place: &Place, expr: ExprId) -> bool {
        let Some(function) = self.stage().map(|it| &it.function).filter(|_| place.key.can_last()) else {
            return false;
        };
        let is_sum = |it: ExprId| matches!(function[it].kind, ExprKind::Assign { operator: "+=", target, .. } if target == expr);
        function[expr].parent.is_some_and(is_sum) && self.project.is_entry(function)
    }

    /// A constant that takes the subject's place after a test, as in a clamp, is as much the attacker's choice.
    pub fn stand_in(&mut self, path: &mut Path, value: Value, roots: Roots) -> Value {
        let (Some(constant), Scalar::Integer { .. }, 1..) =
            (value.number.as_constant(), value.ty, roots & path.marks.tested)
        else {
            return value;
        };
        let value = Value::subject(&mut self.symbols, value.ty, roots & path.marks.tested);
        self.confine(path, &value.number, Range::only(constant));
        value
    }

    /// For a place of the attacker's that is not followed, such as a character of its string.
    fn load_hostile(&mut self, path: &mut Path, place: &Place) -> Value {
        let (value, address) =
            (Value::fresh(&mut self.symbols, place.ty, Trust::Hostile), &place.pointer.number);
        let is_walked = |it: &&Region| {
            it.shape == Shape::String
                && self.symbols.base(&it.start) == self.symbols.base(address)
                && self.symbols.is_position(&(address - &it.start))
        };
        if let Some(start) = path.regions.iter().find(is_walked).map(|it| it.start.clone()) {
            // The code is taken to stop at the terminator, so the attacker decides by its string when a loop ends.
            let length = self.length(path, &Value::new(start.clone(), Scalar::Pointer));
            self.assume(path, length - &(address - &start), true);
            value.number.symbols().for_each(|it| self.symbols[it].roots = self.symbols.roots(&start));
        }
        value
    }

    /// In search of a refutation: a value that the source gives to a global variable or a field.
    fn load_example(&mut self, place: &Place, expr: ExprId) -> Option<Value> {
        let function = &self.stage().filter(|_| self.mode == Mode::Refuting)?.function;
        if place.ty == Scalar::Pointer {
            let kind = Kind::Pointer(Some(assigned_size(self.project, function, expr)?.into()));
            return Some(Value::new(self.symbols.fresh(place.ty.range(), kind, Trust::Trusted), place.ty));
        }
        let ExprKind::Global(name) = function[expr].kind else { return None };
        // What starts as 0 or less is set before it counts.
        Some(Value::new(i128::from(function.unit.object(name)?.initial.filter(|&it| it > 0)?), place.ty))
    }

    /// For a place of the victim's that no cell is known to be, though one may.
    fn load_unknown(&mut self, path: &mut Path, place: &Place, roots: Roots) -> Value {
        let is_read = roots != 0;
        let (address, size, symbols) = (&place.pointer.number, place.ty.size(), &mut self.symbols);
        let (mut summaries, mut trust) = (Vec::new(), Trust::Trusted);
        for cell in path.cells.iter().filter(|it| it.size != LENGTH) {
            let overlaps = symbols.base(&cell.address) == symbols.base(address)
                && !matches!((cell.key, place.key), (Some(Key::Field(a)), Key::Field(b)) if a != b && cell.address.terms != address.terms)
                && can_overlap((&cell.address, cell.size), (address, size));
            let is_namesake = is_read
                && matches!(place.key, Key::Field(_))
                && cell.key == Some(place.key)
                && path.trust_at(symbols, &cell.address, cell.size) < Trust::Hostile;
            match symbols.trust(&cell.value.number) {
                Trust::Subject if is_read && (overlaps || is_namesake) => {
                    summaries.push(match cell.value.ty == place.ty {
                        true => Summary::of(symbols, path, &cell.value),
                        false => Summary::UNCHECKED,
                    })
                }
                Trust::Subject | Trust::Hostile if overlaps => trust = Trust::Hostile,
                _ => {}
            }
        }
        let key = if place.key.can_last() || summaries.is_empty() { place.key } else { Key::Element };
        match is_read.then(|| self.stored.get(key, summaries)).flatten() {
            Some(summary) => summary.instance(symbols, Rc::make_mut(path), place.ty, roots),
            None => Value::fresh(symbols, place.ty, trust),
        }
    }

    pub fn store(&mut self, path: &mut Path, place: &Place, value: Value) {
        let (address, size) = (&place.pointer.number, place.ty.size());
        if let Scalar::Record(size) = place.ty {
            return self.copy(path, address, &value.number, size.into());
        }
        let text = place
            .pointer
            .array
            .as_ref()
            .and_then(|it| path.cell(&it.start, true))
            .map(|it| it.value.number.clone());
        self.overwrite(path, address, size, Some(place.key));
        if self.is_ignored(place) {
            return;
        }
        let is_end = size == 1 && value.number == Linear::default();
        Rc::make_mut(path).put(Cell { address: address.clone(), size, key: Some(place.key), value });
        // A NUL ends the string in its array there, or earlier.
        if let Some(array) = place.pointer.array.as_ref().filter(|_| is_end) {
            let offset = address - &array.start;
            let length = self.symbols.derived(Range::new(0, ADDRESSES.high), Kind::Position, &[&offset]);
            self.assume(path, &offset - &length.into(), true);
            if let Some(old) = text.filter(|it| self.symbols.is_hostile(it)) {
                self.symbols.inherit(length, &old);
                self.assume(path, old - &length.into(), true);
            }
            self.set_length(path, &array.start, length.into());
        }
    }

    fn is_ignored(&self, place: &Place) -> bool {
        self.frames.last().and_then(|it| it.slice.as_ref()).is_some_and(|it| it.ignores(place.key))
    }

    /// Gives up the cells that `is_gone` takes.
    pub fn forget(&mut self, path: &mut Path, is_gone: impl Fn(&Symbols, &Cell) -> bool) {
        if path.cells.iter().any(|it| is_gone(&self.symbols, it)) {
            let before = path.clone();
            let after = Rc::make_mut(path);
            for cell in Vec::from_iter(after.cells.extract_if(.., |it| is_gone(&self.symbols, it))) {
                self.stored.lose(&mut self.symbols, &before, &cell, after);
            }
        }
    }

    /// Forgets what a write of `size` bytes can change. A size of 0 reaches to the object's end.
    pub fn overwrite(&mut self, path: &mut Path, address: &Linear, size: i128, key: Option<Key>) {
        let is_covered = |start: &Linear, own: i128| {
            let offset = start.constant - address.constant;
            start.terms == address.terms
                && own != LENGTH
                && offset >= 0
                && (size == 0 || offset + own.max(1) <= size)
        };
        let state = Rc::make_mut(path);
        state.cells.retain(|it| !is_covered(&it.address, it.size));
        state.written.retain(|it| key.is_some() || !is_covered(&it.address, it.size));
        // A string of the attacker's that was checked only gets shorter when the victim cuts it up.
        let is_own = self.symbols.trust_of_pointer(address) < Trust::Hostile;
        let base = self.symbols.base(address);
        self.forget(path, |symbols, it| {
            let is_other_field =
                matches!((it.key, key), (Some(Key::Field(a)), Some(Key::Field(b))) if a != b);
            symbols.base(&it.address) == base
                && (base.is_some() || it.address.terms == address.terms)
                && (it.size != LENGTH || is_own)
                && (!is_other_field || it.address.terms == address.terms)
                && can_overlap((&it.address, it.size), (address, size))
        });
    }

    pub fn copy(&mut self, path: &mut Path, to: &Linear, from: &Linear, size: i128) {
        let moved = |address: &Linear, own: i128| {
            let is_inside = self.symbols.base(address) == self.symbols.base(from)
                && can_overlap((address, own), (from, size));
            is_inside.then(|| address - from + to)
        };
        let cell = |it: &Cell| {
            Some(Cell {
                address: moved(&it.address, it.size).filter(|_| it.address.terms == from.terms)?,
                ..it.clone()
            })
        };
        let cells = Vec::from_iter(path.cells.iter().filter(|it| it.size != LENGTH).filter_map(cell));
        let part = |it: &Written| {
            moved(&it.address, it.size).map(|address| {
                match it.address.terms == from.terms && it.address.constant >= from.constant {
                    true => (address, it.size, it.trust),
                    false => (to.clone(), size, it.trust),
                }
            })
        };
        let mut written = Vec::from_iter(path.written.iter().filter_map(part));
        let trust = self.symbols.trust_of_contents(from);
        written.extend((trust >= Trust::Hostile).then(|| (to.clone(), size, trust)));
        self.overwrite(path, to, size, None);
        let state = Rc::make_mut(path);
        cells.into_iter().for_each(|it| state.put(it));
        written.into_iter().for_each(|(address, size, trust)| state.note_written(address, size, trust));
    }

    pub fn set_length(&mut self, path: &mut Path, start: &Linear, length: Linear) {
        let value = Value::new(length, Scalar::SIZE);
        Rc::make_mut(path).put(Cell { address: start.clone(), size: LENGTH, key: None, value });
    }

    /// The `strlen` of a pointer.
    pub fn length(&mut self, path: &mut Path, string: &Value) -> Linear {
        let (start, base) = (&string.number, self.symbols.base(&string.number));
        let offset = base.map(|it| start - &it.into()).unwrap_or_default();
        if let Some(Kind::Literal(length)) = base.map(|it| &self.symbols[it].kind) {
            return -&offset + *length;
        }
        let length = path.cell(start, true).map(|it| it.value.number.clone()).unwrap_or_else(|| {
            let trust = path.trust_at(&self.symbols, start, 1);
            let length = self.symbols.fresh(Range::new(0, ADDRESSES.high), Kind::Position, trust);
            self.symbols[length].roots |=
                base.map_or(0, |it| self.symbols[it].roots) | self.roots_in_window(start);
            self.set_length(path, start, length.into());
            length.into()
        });
        let is_whole = |it: &&Cell| it.size == LENGTH && base.is_some_and(|base| it.address == base.into());
        let whole = path.cells.iter().find(is_whole).map(|it| it.value.number.clone());
        let checked = path
            .regions
            .iter()
            .filter(|it| it.shape == Shape::String && self.symbols.base(&it.start) == base);
        let limits = Vec::from_iter(checked.filter_map(|it| Some(it.size.as_ref()? - 1)).chain(whole));
        limits.into_iter().for_each(|limit| _ = self.assume(path, limit - &length, true));
        if let Some(array) = string.array.as_ref().filter(|_| !self.symbols.is_hostile(&length)) {
            self.assume(path, &array.size - &length - 1, false);
        }
        length
    }

    /// Gives a new object of the type `ty` its first value.
    pub fn initialize(
        &mut self,
        function: &Function,
        place: &Place,
        ty: &Type,
        value: ExprId,
        mut path: Path,
    ) -> Paths {
        let unit = &function.unit;
        let parts: Vec<(Place, Type, ExprId)> = match (&function[value].kind, unit.resolve(ty)) {
            (&ExprKind::String(text), Type::Array(..)) => {
                self.set_length(
                    &mut path,
                    &place.pointer.number,
                    (literal_bytes(&text).len() as i128).into(),
                );
                Vec::new()
            }
            (ExprKind::List(values), Type::Array(element, _)) => {
                let size = size_of(unit, &element).unwrap_or(1.into());
                let key = Some(place.key).filter(|it| it.can_last()).unwrap_or(Key::Element);
                let part = |(index, &value): (usize, &ExprId)| {
                    let index = match function.leading_words(value).first() {
                        Some(word) if *word == "[" => self.symbols.unknown_size(),
                        _ => (index as i128).into(),
                    };
                    let pointer = place.pointer.with(&index * size.constant + &place.pointer.number);
                    (Place { pointer, ty: Scalar::of(unit, &element), key }, Type::clone(&element), value)
                };
                values.iter().enumerate().map(part).collect()
            }
            (ExprKind::List(_), Type::Record { .. }) => {
                let record = unit.record(ty);
                let fields = record.iter().flat_map(|it| function.initialized_fields(value, it));
                fields
                    .map(|(it, value)| {
                        let outer = self.field(unit, &place.pointer, record.as_deref(), it.name, &it.ty);
                        let inner = function.inner_fields(value, &it).into_iter();
                        inner.fold((outer, it.ty, value), |(whole, ..), (record, it)| {
                            (self.field(unit, &whole.pointer, Some(&record), it.name, &it.ty), it.ty, value)
                        })
                    })
                    .collect()
            }
            _ => {
                let mut results = self.evaluate_as(function, value, place.ty, path);
                results.iter_mut().for_each(|(path, value)| self.store(path, place, value.clone()));
                return results.into_iter().map(|it| it.0).collect();
            }
        };
        let (mut paths, is_long): (Paths, _) = (smallvec![path], parts.len() > MOST_ELEMENTS);
        for (part, ty, value) in parts {
            let is_read = |it| function.ancestors(it).any(|it| it == value);
            if !is_long || self.stage().is_some_and(|it| it.reads.keys().copied().any(is_read)) {
                let all = paths
                    .into_iter()
                    .flat_map(|path| self.initialize(function, &part, &ty, value, path))
                    .collect();
                paths = self.merge(all, 2);
            }
        }
        paths
    }
}
