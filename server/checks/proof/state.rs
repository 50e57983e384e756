//! What holds on one path through the program: the contents of memory, the facts, and what checks have accepted.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::facts::{Facts, Inequality};
use super::key::Key;
use super::linear::{Linear, Range, Symbol};
use super::shared::Shared;
use super::symbols::{ADDRESSES, Kind, Roots, Symbols, Trust};
use crate::c::{Type, Unit};
use crate::checks::Shape;

/// Paths share a state until one of them changes it.
pub type Path = Rc<State>;
pub type Paths = SmallVec<[Path; 4]>;
/// Evaluating an expression can split a path.
pub type Results<T = Value> = SmallVec<[(Path, T); 1]>;

/// The `size` of a cell that holds the length of the string at its address.
pub const LENGTH: i128 = -1;

/// A type, as far as it matters to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Integer {
        bits: u8,
        is_signed: bool,
    },
    Bool,
    Pointer,
    /// A struct of so many bytes, or 0 if that is not known. The value is its address.
    Record(u64),
    Floating,
    /// Its declaration is missing, or is a `typeof`.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub number: Linear,
    pub ty: Scalar,
    /// The array that a pointer points into, which can be a part of a larger object.
    pub array: Option<Rc<Extent>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub start: Linear,
    pub size: Linear,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub address: Linear,
    /// In bytes, and 0 where that is not known.
    pub size: i128,
    /// `None` for the prover's own cells.
    pub key: Option<Key>,
    pub value: Value,
}

/// What a check has accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub shape: Shape,
    pub start: Linear,
    pub size: Option<Linear>,
    /// It is there only if `start` is not NULL.
    pub or_null: bool,
    /// It can be the victim's own memory.
    pub is_only_mapped: bool,
}

/// Memory of the victim's whose contents the attacker has chosen.
#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    pub address: Linear,
    /// 0 reaches to the object's end.
    pub size: i128,
    pub trust: Trust,
}

/// The subject's values that something has happened to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    /// They took part in a comparison.
    pub tested: Roots,
    /// An oracle or a validator accepted them.
    pub accepted: Roots,
    pub refused: Roots,
    /// A sum or a product of them that can have wrapped was tested.
    pub wrapped: Roots,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub marks: Marks,
    /// Most branches differ only in their facts.
    pub cells: Shared<Cell>,
    pub facts: Facts,
    pub regions: Vec<Region>,
    pub written: Vec<Written>,
}

impl Scalar {
    pub const INT: Self = Self::Integer { bits: 32, is_signed: true };
    pub const LONG: Self = Self::Integer { bits: 64, is_signed: true };
    pub const SIZE: Self = Self::Integer { bits: 64, is_signed: false };

    pub fn of(unit: &Unit, ty: &Type) -> Self {
        match unit.resolve(ty) {
            Type::Number(number) if number.is_floating => Self::Floating,
            Type::Number(number) if number.spelling == "_Bool" => Self::Bool,
            Type::Number(number) if number.bytes <= 8 => {
                Self::Integer { bits: 8 * number.bytes, is_signed: number.is_signed }
            }
            Type::Enum { .. } => Self::INT,
            Type::Pointer(_) | Type::Array(..) | Type::Function(_) => Self::Pointer,
            Type::Record { .. } => Self::Record(unit.layout(ty).map_or(0, |it| it.size)),
            _ => Self::Unknown,
        }
    }

    /// The type in which C computes with it.
    pub fn promoted(self) -> Self {
        if matches!(self, Self::Bool | Self::Integer { bits: ..32, .. }) { Self::INT } else { self }
    }

    /// The type that C's usual conversions give two operands.
    pub fn common(self, other: Self) -> Self {
        let rank = |it: &Self| match *it {
            Self::Integer { bits, is_signed } => 2 * u32::from(bits) + u32::from(!is_signed),
            Self::Unknown => 200,
            Self::Pointer => 201,
            _ => 202,
        };
        std::cmp::max_by_key(self.promoted(), other.promoted(), rank)
    }

    pub fn range(self) -> Range {
        match self {
            Self::Integer { bits, is_signed: true } => Range::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            Self::Integer { bits, is_signed: false } => Range::new(0, (1 << bits) - 1),
            Self::Bool => Range::new(0, 1),
            Self::Pointer | Self::Record(_) => Self::SIZE.range(),
            Self::Floating | Self::Unknown => Self::LONG.range().hull(Self::SIZE.range()),
        }
    }

    pub fn size(self) -> i128 {
        match self {
            Self::Integer { bits, .. } => bits.div_ceil(8).into(),
            Self::Bool => 1,
            Self::Pointer => 8,
            Self::Record(size) => size.into(),
            Self::Floating | Self::Unknown => 0,
        }
    }
}

impl Value {
    pub fn new(number: impl Into<Linear>, ty: Scalar) -> Self {
        Self { number: number.into(), ty, array: None }
    }

    /// Any value of the type.
    pub fn fresh(symbols: &mut Symbols, ty: Scalar, trust: Trust) -> Self {
        let kind = if matches!(ty, Scalar::Pointer | Scalar::Record(_)) {
            Kind::Pointer(None)
        } else {
            Kind::Number
        };
        Self::new(symbols.fresh(ty.range(), kind, trust), ty)
    }

    /// Any value of the type, as one of the subject's arrives.
    pub fn subject(symbols: &mut Symbols, ty: Scalar, roots: Roots) -> Self {
        let value = Self::fresh(symbols, ty, Trust::Subject);
        value.number.symbols().for_each(|it| symbols[it].roots = roots);
        value
    }

    /// The array or the whole object that it points into, if the size of that is known.
    pub fn extent(&self, symbols: &Symbols) -> Option<Extent> {
        self.array.as_deref().cloned().or_else(|| {
            let base = symbols.base(&self.number)?;
            let size = match symbols[base].kind {
                Kind::Literal(length) => (length + 1).into(),
                _ => symbols.capacity(base)?.clone(),
            };
            Some(Extent { start: base.into(), size })
        })
    }

    pub fn with(&self, number: Linear) -> Self {
        Self { number, ty: self.ty, array: self.array.clone() }
    }
}

impl Region {
    /// One that is not NULL. A string can have any length: with no size, it would be taken to have a limit of the victim's.
    pub fn unlimited(shape: Shape, start: Linear) -> Self {
        let size = (shape == Shape::String).then(|| ADDRESSES.high.into());
        Self { shape, start, size, or_null: false, is_only_mapped: false }
    }
}

impl Marks {
    /// What holds where either of two paths was taken.
    pub fn either(self, other: Self) -> Self {
        Self {
            tested: self.tested | other.tested,
            accepted: self.accepted | other.accepted,
            refused: self.refused | other.refused,
            wrapped: self.wrapped | other.wrapped,
        }
    }
}

/// Whether two stretches of one object can overlap. A size of 0 reaches to the object's end.
pub fn can_overlap(a: (&Linear, i128), b: (&Linear, i128)) -> bool {
    let reaches = |size: i128, distance: i128| size <= 0 || distance < size;
    a.0.terms != b.0.terms
        || (reaches(a.1, b.0.constant - a.0.constant) && reaches(b.1, a.0.constant - b.0.constant))
}

impl State {
    pub fn cell(&self, address: &Linear, is_length: bool) -> Option<&Cell> {
        self.cells.iter().find(|it| it.address == *address && (it.size == LENGTH) == is_length)
    }

    /// The cell for the same place as `cell`, which is at `index` in a related state, and so most likely here too.
    pub fn cell_like(&self, cell: &Cell, index: usize) -> Option<&Cell> {
        let likeliest = self.cells.get(index).filter(|it| it.size == cell.size && it.address == cell.address);
        likeliest.or_else(|| self.cell(&cell.address, cell.size == LENGTH))
    }

    pub fn put(&mut self, cell: Cell) {
        self.cells.retain(|it| it.address != cell.address || (it.size == LENGTH) != (cell.size == LENGTH));
        self.cells.push(cell);
    }

    pub fn note_written(&mut self, address: Linear, size: i128, trust: Trust) {
        let written = Written { address, size, trust };
        if !self.written.contains(&written) {
            self.written.push(written);
        }
    }

    /// Who chose what lies at `address`, unless a cell says otherwise.
    pub fn trust_at(&self, symbols: &Symbols, address: &Linear, size: i128) -> Trust {
        let base = symbols.base(address);
        let own = symbols.trust_of_contents(address);
        let overlaps = |it: &&Written| {
            symbols.base(&it.address) == base && can_overlap((&it.address, it.size), (address, size.max(1)))
        };
        let all = self.written.iter().filter(overlaps).map(|it| it.trust).chain([own]);
        all.filter(|&it| it >= Trust::Hostile).max().unwrap_or_default()
    }

    /// The least trusted of the hostile values that the object at `pointer` holds, if there are any.
    pub fn trust_behind(&self, symbols: &Symbols, pointer: &Linear) -> Option<Trust> {
        let base = Some(symbols.base(pointer)?);
        let cells = self.cells.iter().map(|it| (&it.address, symbols.trust(&it.value.number)));
        let all = cells.chain(self.written.iter().map(|it| (&it.address, it.trust)));
        all.filter(|it| it.1 >= Trust::Hostile && symbols.base(it.0) == base).map(|it| it.1).max()
    }

    /// Drops all that lies in the objects that `is_gone` takes.
    pub fn release(path: &mut Path, symbols: &Symbols, is_gone: impl Fn(Symbol) -> bool) {
        let stays = |address: &Linear| !symbols.base(address).is_some_and(&is_gone);
        if !path
            .cells
            .iter()
            .map(|it| &it.address)
            .chain(path.written.iter().map(|it| &it.address))
            .all(stays)
        {
            let state = Rc::make_mut(path);
            state.cells.retain(|it| stays(&it.address));
            state.written.retain(|it| stays(&it.address));
        }
    }

    /// Drops the facts that are about no value in memory. Symbols before `first` can still be held elsewhere.
    pub fn drop_dead_facts(&mut self, symbols: &Symbols, first: Symbol) {
        let values = self.cells.iter().flat_map(|it| [&it.address, &it.value.number]);
        let regions = self.regions.iter().flat_map(|it| &it.size);
        let mut live = FxHashSet::from_iter(values.chain(regions).flat_map(Linear::symbols));
        let sizes = live.iter().filter_map(|&it| symbols.capacity(it)).flat_map(Linear::symbols);
        live.extend(Vec::from_iter(sizes));
        for _ in 0..2 {
            let is_live = |it: &&Inequality| it.sum.symbols().any(|it| live.contains(&it));
            let linked = self.facts.inequalities.iter().filter(is_live).flat_map(|it| it.sum.symbols());
            live.extend(Vec::from_iter(linked));
        }
        let is_live = |it: Symbol| it < first || live.contains(&it);
        self.facts.inequalities.retain(|it| it.sum.symbols().all(is_live));
        self.facts.nonzero.retain(|it| it.symbols().all(is_live));
        self.facts.ranges.retain(|it| is_live(it.0));
        let is_lost = |it: Symbol| matches!(symbols[it].kind, Kind::Pointer(_)) && !is_live(it);
        self.written.retain(|it| !symbols.base(&it.address).is_some_and(is_lost));
    }
}
