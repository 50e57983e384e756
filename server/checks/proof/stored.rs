//! What is known of the subject where no cell holds it: in a global variable or a field that another function has
//! set, or in an element whose index is not known. All the values with one key share one summary.

use rustc_hash::FxHashMap;

use super::key::Key;
use super::linear::{Linear, Range};
use super::state::{Cell, LENGTH, Region, Scalar, State, Value};
use super::symbols::{ORDINARY, Roots, Symbols, Trust};
use crate::checks::Shape;

/// A summary that has changed more often than this gives up the bounds that keep moving.
const MOST_CHANGES: u32 = 3;

/// What the tests have shown of one value, without regard to any other.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub roots: Roots,
    range: Range,
    /// It is below some number of the victim's own.
    is_limited: bool,
    /// What checks have accepted. `None` if it is always NULL.
    checked: Option<Vec<Checked>>,
    is_nonzero: bool,
    is_refused: bool,
    /// Some test has narrowed it.
    pub is_tested: bool,
    /// It is in a form that looks like the good outcome of a check.
    pub is_confined: bool,
}

/// A region at the value, with its size if that is a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Checked {
    shape: Shape,
    size: Option<i128>,
    is_only_mapped: bool,
}

#[derive(Default)]
pub struct Stored {
    /// By the key, and whether only exit handlers find it.
    summaries: FxHashMap<(Key, bool), (Summary, u32)>,
    /// The root that asks can run as the program exits.
    pub is_exiting: bool,
    /// The keys that were asked for, and those that have changed, since these were last taken.
    pub asked: Vec<Key>,
    pub changed: Vec<Key>,
    /// What other functions have stored is not known, and can be anything.
    pub is_unknown: bool,
}

impl Summary {
    pub const UNCHECKED: Self = Self {
        roots: Roots::MAX,
        range: Range::new(-(1 << 63), (1 << 64) - 1),
        is_limited: false,
        checked: Some(Vec::new()),
        is_nonzero: false,
        is_refused: false,
        is_tested: false,
        is_confined: false,
    };

    pub fn of(symbols: &mut Symbols, state: &State, value: &Value) -> Self {
        let (facts, widest) = (&state.facts, value.ty.range());
        let number = facts.unwrapped(symbols, &value.number);
        let range = facts.tight_range(symbols, &number).meet(widest).unwrap_or(widest);
        let is_pointer = value.ty == Scalar::Pointer;
        let is_limited = !is_pointer && facts.is_below_own(symbols, &number);
        let size = |it: &Region| facts.range(symbols, it.size.as_ref()?).single();
        let checked =
            Vec::from_iter(state.regions.iter().filter(|it| it.start == value.number).map(|it| Checked {
                shape: it.shape,
                size: size(it),
                is_only_mapped: it.is_only_mapped,
            }));
        let is_refused = checked.is_empty() && state.marks.refused & symbols.roots(&number) != 0;
        let has_high = is_limited || range.high <= widest.high / 2;
        let is_bounded = has_high && (range.low >= 0 || range.low > widest.low / 2);
        let is_null = range == Range::only(0);
        Self {
            roots: symbols.roots(&number),
            range,
            is_limited: has_high && is_limited,
            is_nonzero: facts.proves_nonzero(symbols, &number),
            is_refused,
            is_tested: is_refused || range != symbols.widest(&number).meet(widest).unwrap_or(widest),
            is_confined: !checked.is_empty() || (!is_pointer && is_bounded),
            checked: (!is_null).then_some(checked),
        }
    }

    fn or(&self, other: &Self) -> Self {
        let shared = |&Checked { shape, size, is_only_mapped }: &Checked, others: &[Checked]| {
            let other = others.iter().filter(|it| it.shape == shape).min_by_key(|it| it.is_only_mapped)?;
            let worse = if shape == Shape::String { i128::max } else { i128::min };
            let size = size.zip(other.size).map(|(a, b)| worse(a, b)).or(size).or(other.size);
            Some(Checked { shape, size, is_only_mapped: is_only_mapped || other.is_only_mapped })
        };
        let is_small = |it: &Self| it.is_limited || it.range.high <= ORDINARY;
        Self {
            roots: self.roots | other.roots,
            range: self.range.hull(other.range),
            is_limited: (self.is_limited || other.is_limited) && is_small(self) && is_small(other),
            checked: match (&self.checked, &other.checked) {
                (Some(own), Some(others)) => Some(own.iter().filter_map(|it| shared(it, others)).collect()),
                (own, others) => own.clone().or(others.clone()),
            },
            is_nonzero: self.is_nonzero && other.is_nonzero,
            is_refused: self.is_refused || other.is_refused,
            is_tested: false,
            is_confined: false,
        }
    }

    /// A new value of the subject's, of which `state` now knows this much.
    pub fn instance(&self, symbols: &mut Symbols, state: &mut State, ty: Scalar, roots: Roots) -> Value {
        let value = Value::subject(symbols, ty, roots);
        let number = &value.number;
        if ty.range().holds(self.range) {
            state.facts.assume(symbols, number - self.range.low, true);
            state.facts.assume(symbols, -number + self.range.high, true);
        }
        if self.is_nonzero {
            state.facts.assume_nonzero(symbols, number);
        }
        if self.is_limited {
            let limit = symbols.unknown_size();
            state.facts.assume(symbols, limit - number, true);
        }
        for &Checked { shape, size, is_only_mapped } in self.checked.iter().flatten() {
            let size = Some(size.map_or_else(|| symbols.unknown_size(), Linear::from));
            state.regions.push(Region {
                shape,
                start: number.clone(),
                size,
                or_null: self.range.low <= 0,
                is_only_mapped,
            });
        }
        state.marks.refused |= if self.is_refused { symbols.roots(number) } else { 0 };
        value
    }
}

impl Stored {
    pub fn note(&mut self, key: Key, summary: &Summary) {
        self.add((key, false), summary);
    }

    pub fn note_at_exit(&mut self, key: Key, summary: &Summary) {
        self.add((key, true), summary);
    }

    fn add(&mut self, key: (Key, bool), summary: &Summary) {
        let known = self.summaries.get(&key);
        let mut new = known.map_or(summary, |it| &it.0).or(summary);
        if let Some((old, MOST_CHANGES..)) = known {
            let (own, widest) = (&mut new.range, Summary::UNCHECKED.range);
            own.low = if own.low < old.range.low { widest.low } else { own.low };
            own.high = if own.high > old.range.high { widest.high } else { own.high };
        }
        if known.is_none_or(|it| it.0 != new) {
            self.summaries.insert(key, (new, known.map_or(0, |it| it.1 + 1)));
            self.changed.push(key.0);
        }
    }

    /// Whether nothing that is noted from now on can make a difference.
    pub fn is_unchecked(&self, key: Key) -> bool {
        self.summaries.get(&(key, false)).is_some_and(|(it, _)| {
            it.range == Summary::UNCHECKED.range
                && !it.is_limited
                && !it.is_nonzero
                && it.checked == Summary::UNCHECKED.checked
        })
    }

    /// What a place with this key can hold, or one of `others`. A pointer can lead to a place with any key.
    pub fn get(&mut self, key: Key, others: Vec<Summary>) -> Option<Summary> {
        if self.is_unknown && others.is_empty() && !matches!(key, Key::Parameter(..)) {
            return Some(Summary::UNCHECKED);
        } else if !self.asked.contains(&key) {
            self.asked.push(key);
        }
        let is_found =
            |(own, is_at_exit): (Key, bool)| Self::can_be_same(own, key) && (self.is_exiting || !is_at_exit);
        let known = self.summaries.iter().filter(|(own, _)| is_found(**own)).map(|(_, it)| &it.0);
        known.chain(&others).fold(None, |all: Option<Summary>, it| Some(all.as_ref().unwrap_or(it).or(it)))
    }

    pub fn can_be_same(a: Key, b: Key) -> bool {
        let is_in_memory = |it| matches!(it, Key::Global(_) | Key::Field(_));
        a == b || (a == Key::Element && is_in_memory(b)) || (b == Key::Element && is_in_memory(a))
    }

    /// Keeps what matters of a cell of `state` that is given up. What the attacker chose stays the attacker's.
    pub fn lose(&mut self, symbols: &mut Symbols, state: &State, cell: &Cell, after: &mut State) {
        let trust = symbols.trust(&cell.value.number);
        if trust < Trust::Hostile
            || cell.size == LENGTH
            || state.trust_at(symbols, &cell.address, cell.size) >= trust
        {
            return;
        }
        match cell.key {
            Some(key) if key.can_last() && trust == Trust::Subject => {
                self.note(key, &Summary::of(symbols, state, &cell.value));
            }
            Some(_) => after.note_written(cell.address.clone(), cell.size, trust),
            None => {}
        }
    }
}
