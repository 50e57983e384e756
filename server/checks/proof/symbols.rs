//! What is true of each symbol on every path: its widest range, who chose it, and what it stands for.

use std::cell::Cell;
use std::ops::{Index, IndexMut};

use rustc_hash::{FxHashMap, FxHashSet};

use super::linear::{Linear, Range, Symbol, Term};
use crate::c::{ExprId, Name, VarId};

/// The addresses of a program's own objects. No 32-bit offset takes one past either end of the address space.
pub const ADDRESSES: Range = Range::new(1 << 40, 1 << 47);
/// No object whose size the source does not show is taken to be larger than this.
pub const LARGEST_OBJECT: i128 = 1 << 28;
/// The victim's own sizes and counts are taken to be no larger than this.
pub const ORDINARY: i128 = 1 << 20;

const MOST_STOPS: usize = 3;

/// Who chose a value. A value that is made of several has the last of their trusts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// The victim did, so as a limit it is taken to be right.
    #[default]
    Trusted,
    /// The victim computed it, and it is no limit. A counter that runs up to a hostile number is one.
    Derived,
    /// The attacker did, at some other crossing.
    Hostile,
    /// The attacker did, at the crossing whose values are being judged.
    Subject,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Number,
    /// An address. If it is the start of an object, that has this many bytes where it is known.
    Pointer(Option<Linear>),
    /// The address of a variable of the function that runs at this depth, or of the prover's own.
    Local(usize, Option<Linear>),
    /// The address of a global or static variable.
    Global(Option<Linear>),
    /// The address of a string literal of this length.
    Literal(i128),
    /// The length of a string, or a place in it at which the C library found something.
    Position,
    /// How often a value went around the range of its type.
    Wraps,
    /// What is left of `value` after it went around, which is `value - modulus * wraps`.
    Wrapped { value: Linear, modulus: i128, wraps: Symbol },
    /// The size of an object that the source does not show. Any size in its range is an ordinary one.
    Capacity,
}

/// A set of the subject's values, such as the fields of a struct. Two can share a bit, which only costs precision.
pub type Roots = u64;

#[derive(Clone, Debug)]
pub struct Info {
    pub range: Range,
    pub kind: Kind,
    pub trust: Trust,
    /// What it is computed from.
    pub roots: Roots,
    /// Unsigned arithmetic on the way can have wrapped.
    pub is_wrapped: bool,
    /// Signed arithmetic on the way can have overflowed, after which anything can happen.
    pub is_overflowed: bool,
}

/// What a symbol stands for that has to be the same one each time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// By the depth of its function's run.
    Variable(usize, usize, VarId),
    /// Where the prover keeps the value of an operand, or else a function's result.
    Slot(usize, Option<ExprId>),
    Global(Name),
    Literal(Name),
    /// The offset of a field, or the size of a type, that cannot be worked out.
    Layout(Name, i128),
    Capacity,
    Operation(&'static str, Box<[Linear; 2]>),
}

#[derive(Default)]
pub struct Symbols {
    all: Vec<Info>,
    named: FxHashMap<Meaning, Symbol>,
    /// How many rows eliminations have made of them, since this was last taken.
    pub work: Cell<u32>,
    /// The latest values that a number was tested to equal. A loop's count may stop at one of them.
    pub stops: Vec<Linear>,
    /// The victim's own pointers to memory that the attacker fills, each with who has chosen its contents.
    pub windows: FxHashMap<Symbol, Trust>,
    /// The number of pages of each linear memory that has been named.
    pub memories: FxHashSet<Symbol>,
}

impl Index<Symbol> for Symbols {
    type Output = Info;

    fn index(&self, symbol: Symbol) -> &Info {
        &self.all[symbol.0 as usize]
    }
}

impl IndexMut<Symbol> for Symbols {
    fn index_mut(&mut self, symbol: Symbol) -> &mut Info {
        &mut self.all[symbol.0 as usize]
    }
}

impl Symbols {
    pub fn fresh(&mut self, range: Range, kind: Kind, trust: Trust) -> Symbol {
        self.all.push(Info { range, kind, trust, roots: 0, is_wrapped: false, is_overflowed: false });
        Symbol(self.all.len() as u32 - 1)
    }

    /// The size of any object that the source does not show.
    pub fn unknown_capacity(&mut self) -> Linear {
        let make = |it: &mut Self| it.fresh(Range::new(1, LARGEST_OBJECT), Kind::Capacity, Trust::Trusted);
        self.named(Meaning::Capacity, make).into()
    }

    /// A size or a limit of the victim's own.
    pub fn unknown_size(&mut self) -> Linear {
        self.fresh(Range::new(0, ADDRESSES.high), Kind::Number, Trust::Trusted).into()
    }

    /// A new symbol for something that is computed from `sources`.
    pub fn derived(&mut self, range: Range, kind: Kind, sources: &[&Linear]) -> Symbol {
        let symbol = self.fresh(range, kind, Trust::Trusted);
        sources.iter().for_each(|source| _ = self.inherit(symbol, source));
        symbol
    }

    /// Makes `symbol` stand for `source` too. Returns whether that changed who chose it.
    pub fn inherit(&mut self, symbol: Symbol, source: &Linear) -> bool {
        let before = self[symbol].trust;
        for parent in source.symbols() {
            let Info { trust, roots, is_wrapped, is_overflowed, .. } = self[parent];
            let own = &mut self[symbol];
            (own.trust, own.roots) = (own.trust.max(trust), own.roots | roots);
            own.is_overflowed |= is_overflowed;
            own.is_wrapped |= is_wrapped;
        }
        self[symbol].trust != before
    }

    pub fn named(&mut self, meaning: Meaning, make: impl FnOnce(&mut Self) -> Symbol) -> Symbol {
        if let Some(&known) = self.named.get(&meaning) {
            return known;
        }
        let symbol = make(self);
        self.named.insert(meaning, symbol);
        symbol
    }

    pub fn note_stop(&mut self, value: &Linear) {
        self.stops.retain(|it| it != value);
        self.stops.insert(0, value.clone());
        self.stops.truncate(MOST_STOPS);
    }

    /// The symbol that will be made next.
    pub fn next(&self) -> Symbol {
        Symbol(self.all.len() as u32)
    }

    pub fn trust(&self, value: &Linear) -> Trust {
        value.symbols().map(|it| self[it].trust).max().unwrap_or_default()
    }

    /// Who chose the object that `address` lies in, whoever chose the offset.
    pub fn trust_of_pointer(&self, address: &Linear) -> Trust {
        self.base(address).map_or_else(|| self.trust(address), |it| self[it].trust)
    }

    /// Who chose what that object holds, as far as the pointer tells.
    pub fn trust_of_contents(&self, address: &Linear) -> Trust {
        let window = self.base(address).and_then(|it| self.windows.get(&it));
        window.copied().unwrap_or_else(|| self.trust_of_pointer(address))
    }

    pub fn is_window(&self, address: &Linear) -> bool {
        self.base(address).is_some_and(|it| self.windows.contains_key(&it))
    }

    pub fn is_hostile(&self, value: &Linear) -> bool {
        self.trust(value) >= Trust::Hostile
    }

    pub fn roots(&self, value: &Linear) -> Roots {
        value.symbols().fold(0, |all, it| all | self[it].roots)
    }

    pub fn is_overflowed(&self, value: &Linear) -> bool {
        value.symbols().any(|it| self[it].is_overflowed)
    }

    /// The range that the types alone give.
    pub fn widest(&self, value: &Linear) -> Range {
        value.range(|it| self[it].range)
    }

    pub fn is_address(&self, symbol: Symbol) -> bool {
        matches!(self[symbol].kind, Kind::Pointer(_) | Kind::Local(..) | Kind::Global(_) | Kind::Literal(_))
    }

    /// Makes an address of a hostile number that a check speaks of as one. Returns whether it is such a number.
    pub fn take_for_address(&mut self, value: &Linear) -> bool {
        let [Term(symbol, 1)] = value.terms[..] else { return false };
        let is_number = self[symbol].kind == Kind::Number && self[symbol].trust >= Trust::Hostile;
        if is_number {
            self[symbol].kind = Kind::Pointer(None);
        }
        is_number
    }

    /// The pointer that `address` is an offset from.
    pub fn base(&self, address: &Linear) -> Option<Symbol> {
        address
            .terms
            .iter()
            .find(|&&Term(symbol, factor)| factor == 1 && self.is_address(symbol))
            .map(|it| it.0)
    }

    pub fn is_local(&self, address: &Linear) -> bool {
        self.base(address).is_some_and(|it| matches!(self[it].kind, Kind::Local(..)))
    }

    /// The bytes of the object that starts at `base`.
    pub fn capacity(&self, base: Symbol) -> Option<&Linear> {
        match &self[base].kind {
            Kind::Pointer(size) | Kind::Local(_, size) | Kind::Global(size) => size.as_ref(),
            _ => None,
        }
    }

    /// Whether the attacker has no say in `offset`, beyond where things stand in its own string.
    pub fn is_position(&self, offset: &Linear) -> bool {
        offset.symbols().all(|it| self[it].trust < Trust::Hostile || self[it].kind == Kind::Position)
    }

    /// The values that one of the victim's own symbols is taken to have, from `least` on.
    pub fn ordinary(&self, symbol: Symbol, known: Range, least: i128) -> Range {
        let usual = match self[symbol].kind {
            _ if self[symbol].trust != Trust::Trusted => known,
            Kind::Pointer(_) => ADDRESSES,
            Kind::Capacity | Kind::Wraps => known,
            _ => Range::new(least, ORDINARY),
        };
        known.meet(usual).unwrap_or(known)
    }
}
