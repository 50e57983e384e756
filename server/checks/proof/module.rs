//! A wasm2c module's linear memory. It is an object of the victim's, of a size that the runtime knows, and the attacker
//! chooses what it holds each time that it runs.

use std::rc::Rc;

use smallvec::smallvec;

use super::linear::{Linear, Range};
use super::memory::Place;
use super::route::{Route, Source};
use super::run::Run;
use super::state::{Path, Results, Scalar, Value};
use super::symbols::{ADDRESSES, Kind, Meaning, Roots, Trust};
use crate::c::{ExprId, Function, Name, Type, wasm2c};
use crate::checks::{Call, Shape};

/// The most pages whose bytes a `size` of 32 bits can count.
const MOST_PAGES: i128 = (1 << 16) - 1;

impl Run<'_> {
    /// A field of the `wasm_rt_memory_t` that `place` lies in, if `expr` is one.
    pub fn load_memory_field(&mut self, function: &Function, expr: ExprId, place: &Place) -> Option<Value> {
        let field = self.project.memory_field(function, expr)?;
        let record = function.unit.record(&Type::Typedef(wasm2c::MEMORY_TYPE.into()))?;
        let offset = function.unit.members(&record).into_iter().find(|it| it.name == field)?.offset?;
        let memory = if self.project.caches_memory() {
            Linear::default()
        } else {
            &place.pointer.number - i128::from(offset)
        };
        let meaning = Meaning::Operation(wasm2c::MEMORY_PAGES, Box::new([memory.clone(), Linear::default()]));
        let pages = Linear::from(
            self.symbols
                .named(meaning, |it| it.fresh(Range::new(1, MOST_PAGES), Kind::Capacity, Trust::Trusted)),
        );
        self.symbols.memories.extend(pages.symbols());
        let size = &pages * wasm2c::PAGE_BYTES;
        let number = match field.as_str() {
            wasm2c::MEMORY_PAGES => pages,
            wasm2c::MEMORY_SIZE => size,
            wasm2c::MEMORY_MOST_PAGES => {
                pages + &self.symbols.fresh(Range::new(0, MOST_PAGES), Kind::Number, Trust::Derived).into()
            }
            _ => self.window(field, memory, Some(size)),
        };
        Some(Value::new(number, place.ty))
    }

    /// What the export `name` gives for an instance, if that is a pointer: the same each time.
    pub fn accessor(&mut self, name: Name, instance: Option<&Value>) -> Value {
        let instance = instance.map(|it| it.number.clone()).unwrap_or_default();
        Value::new(self.window(name, instance, None), Scalar::Pointer)
    }

    fn window(&mut self, name: Name, whole: Linear, size: Option<Linear>) -> Linear {
        let meaning = Meaning::Operation(name.as_str(), Box::new([whole, 1.into()]));
        let start =
            self.symbols.named(meaning, |it| it.fresh(ADDRESSES, Kind::Pointer(size), Trust::Trusted));
        let trust = if self.route.source == Source::Module { Trust::Subject } else { Trust::Hostile };
        self.symbols.windows.insert(start, trust);
        start.into()
    }

    /// `memchr(s, 0, n)` in a linear memory or an array of hostile bytes, which gives the end of a string that is shorter than `n`.
    pub fn find_terminator(&mut self, call: &Call, arguments: &[Value], path: &Path) -> Option<Results> {
        let ([string, _, most], sought) = (arguments, arguments.get(call.contract.stops_at?)?) else {
            return None;
        };
        let is_filled =
            string.array.is_some() && path.trust_at(&self.symbols, &string.number, 0) >= Trust::Hostile;
        ((self.symbols.is_window(&string.number) || is_filled) && sought.number == Linear::default())
            .then_some(())?;
        let mut found = path.clone();
        let length = self.length(&mut found, string);
        self.assume(&mut found, &most.number - &length - 1, true);
        let end = string.with(&string.number + &length);
        Some(smallvec![(found, end), (path.clone(), Value::new(0, Scalar::Pointer))])
    }

    /// The subject's values that decide what lies at `address` in a linear memory: its offset or, at a fixed one, the contents.
    pub fn roots_in_window(&self, address: &Linear) -> Roots {
        match self.symbols.is_window(address) {
            true if self.route.source == Source::Module && address.terms.len() == 1 => Route::WHOLE,
            true => self.symbols.roots(address),
            false => 0,
        }
    }

    /// Forgets the contents of the module's memory, if one of the `calls` can run the module.
    pub fn run_module(&mut self, function: &Function, calls: &[ExprId], path: &mut Path) {
        let project = self.project;
        let is_export =
            |own: &Function, it| project.is_crossing(own, it) && !own.unit.is_pointer(&own.type_of(it));
        let runs = |&call: &ExprId| {
            is_export(function, call)
                || project.callee(function, call).is_some_and(|own| own.calls().any(|it| is_export(&own, it)))
        };
        if project.is_wasm2c() && calls.iter().any(runs) {
            let (state, symbols) = (Rc::make_mut(path), &self.symbols);
            state.cells.retain(|it| !symbols.is_window(&it.address));
            state.regions.retain(|it| matches!(it.shape, Shape::Readable | Shape::Writable));
        }
    }
}
