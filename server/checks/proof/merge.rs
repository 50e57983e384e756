//! Makes one state of two, so that the paths stay few and loops come to an end.
//!
//! Where the two differ, a cell gets a new symbol. Facts about it are guessed from what either side knows, and
//! only those are kept that both sides prove.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::facts::{Facts, Inequality};
use super::key::Key;
use super::linear::{Linear, Range, Symbol, Term};
use super::state::{Cell, Path, Region, Scalar, State, Value};
use super::stored::Stored;
use super::symbols::{Kind, Symbols, Trust};
use crate::checks::Shape;

/// Any count or offset.
const OFFSETS: Range = Range::new(-(1 << 65), 1 << 65);

/// How many rows of eliminations the guesses of one merge may take.
const MOST_WORK: u32 = 1_500;
/// Each merge can spell a checked region in several new ways, which would multiply. None is added beyond so many.
const MOST_REGIONS: usize = 16;

/// The value that each of the merged state's own symbols has on one side.
type Binding = FxHashMap<Symbol, Linear>;

/// A state that stands for several.
pub struct Merged {
    pub state: Path,
    /// The symbols that it brought in, each with the values that the states gave it.
    pub own: Vec<(Symbol, Range)>,
    /// The one of them that counts the turns of a loop, or tells two sides apart.
    pub counter: Option<Symbol>,
    /// At the head of a loop: the first symbol of the later turns, which it must not mention.
    horizon: Option<Symbol>,
    has_absorbed: bool,
}

struct Side<'a> {
    state: &'a State,
    binding: Binding,
}

impl Side<'_> {
    fn value(&self, merged: &Linear) -> Linear {
        merged.substitute(&|it| self.binding.get(&it).cloned())
    }

    /// Whether both sides prove `merged >= 0`. Once the work has come to `most_work`, only what is plain to see counts.
    fn both_prove(sides: &[Side; 2], symbols: &Symbols, merged: &Linear, most_work: u32) -> bool {
        let goals = sides.each_ref().map(|it| (&it.state.facts, it.value(merged)));
        let at_once = goals.each_ref().map(|(facts, goal)| facts.shows_at_once(symbols, goal));
        let holds = |((facts, goal), known): (&(&Facts, Linear), Option<bool>)| {
            known.unwrap_or_else(|| symbols.work.get() < most_work && facts.proves(symbols, goal))
        };
        !at_once.contains(&Some(false)) && goals.iter().zip(at_once).all(holds)
    }

    /// The ways to say this side's symbols in the `new` ones: one at a time, and all at once.
    fn renamings(&self, new: &[Symbol]) -> Vec<Binding> {
        let (mut all, mut together) = (Vec::new(), Binding::default());
        for &own in new {
            let value = &self.binding[&own];
            let Some(&Term(symbol, sign)) = value.terms.iter().rfind(|it| it.1.abs() == 1) else { continue };
            let solved = &(Linear::from(own) - value) * sign + &Linear::from(symbol);
            together.entry(symbol).or_insert(solved.clone());
            all.push(Binding::from_iter([(symbol, solved)]));
        }
        all.extend((together.len() > 1).then_some(together));
        all
    }

    /// `None` if the region is not there on this side, and else whether its start can be NULL.
    fn has(&self, symbols: &Symbols, region: &Region) -> Option<bool> {
        let (facts, start) = (&self.state.facts, self.value(&region.start));
        let size = region.size.as_ref().map(|it| self.value(it));
        let is_enough = |it: &Region| match (&it.size, &size) {
            (Some(own), Some(size)) if region.shape == Shape::String => facts.proves(symbols, &(size - own)),
            (Some(own), Some(size)) => facts.proves(symbols, &(own - size)),
            (_, size) => size.is_none(),
        };
        let known = self.state.regions.iter().find(|it| {
            it.start == start
                && it.shape == region.shape
                && (region.is_only_mapped || !it.is_only_mapped)
                && is_enough(it)
        });
        let is_empty = matches!(region.shape, Shape::Readable | Shape::Writable)
            && size.as_ref().is_some_and(|it| facts.proves(symbols, &-it));
        match known {
            Some(known) => Some(known.or_null && !facts.proves_nonzero(symbols, &start)),
            None if is_empty => Some(false),
            None if facts.range(symbols, &start) == Range::only(0) => Some(true),
            None => (symbols.trust(&start) < Trust::Hostile).then_some(false),
        }
    }
}

impl Merged {
    pub fn new(state: Path, horizon: Option<Symbol>) -> Self {
        Self { state, own: Vec::new(), counter: None, horizon, has_absorbed: false }
    }

    fn is_own(&self, symbol: Symbol) -> bool {
        self.own.iter().any(|it| it.0 == symbol)
    }

    fn may_mention(&self, value: &Linear) -> bool {
        self.horizon.is_none_or(|first| value.symbols().all(|it| it < first || self.is_own(it)))
    }

    /// Makes it stand for `other` too. Returns whether it had to change.
    pub fn absorb(&mut self, symbols: &mut Symbols, stored: &mut Stored, other: &State) -> bool {
        let (before, known) = (self.state.clone(), self.own.len());
        let trusts = |own: &[(Symbol, Range)], symbols: &Symbols| {
            Vec::from_iter(own.iter().map(|it| symbols[it.0].trust))
        };
        let trusted = trusts(&self.own, symbols);
        let mut sides = [&*before, other].map(|state| Side { state, binding: Binding::default() });
        let mut merged = State {
            marks: before.marks.either(other.marks),
            cells: Vec::with_capacity(before.cells.len()).into(),
            written: before.written.clone(),
            ..State::default()
        };
        for (index, cell) in before.cells.iter().enumerate() {
            match other.cell_like(cell, index).filter(|it| it.size == cell.size) {
                // A limit or a buffer of the victim's that each turn of a loop fetches anew does not move with the loop.
                Some(theirs)
                    if self.horizon.is_some()
                        && cell != theirs
                        && [cell, theirs].iter().all(|it| is_fetched_anew(symbols, it)) => {}
                Some(theirs) => {
                    let value = self.merge_values(symbols, &mut sides, [cell, theirs], &mut merged);
                    merged.cells.push(Cell { value, ..cell.clone() });
                }
                None => stored.lose(symbols, &before, cell, &mut merged),
            }
        }
        let mut theirs = State { written: other.written.clone(), ..State::default() };
        for (_, cell) in other.cells.iter().enumerate().filter(|it| merged.cell_like(it.1, it.0).is_none()) {
            stored.lose(symbols, other, cell, &mut theirs);
        }
        for written in theirs.written {
            let is_old =
                |value: &Linear| self.horizon.is_none_or(|first| value.symbols().all(|it| it < first));
            if is_old(&written.address) {
                merged.note_written(written.address, written.size, written.trust);
            } else if let Some(base) =
                symbols.base(&written.address).map(Linear::from).filter(|it| self.may_mention(it))
            {
                merged.note_written(base, 0, written.trust);
            }
        }
        let new = Vec::from_iter(self.own[known..].iter().map(|it| it.0));
        self.merge_ranges(symbols, &sides, known, &mut merged.facts);
        self.merge_relations(symbols, &sides, &new, &mut merged);
        self.has_absorbed = true;
        let has_changed = merged != *before || trusted != trusts(&self.own, symbols);
        self.state = Rc::new(merged);
        has_changed
    }

    /// Whether some value of the own symbols in `ours` gives `theirs`. That value is then noted.
    fn solve(&self, symbols: &mut Symbols, side: &mut Side, ours: &Linear, theirs: &Linear) -> bool {
        let open = ours.terms.iter().find(|it| self.is_own(it.0) && !side.binding.contains_key(&it.0));
        let Some(&Term(symbol, factor)) = open else { return side.value(ours) == *theirs };
        let rest = side.value(&(ours - &(&Linear::from(symbol) * factor)));
        let is_same_object = symbols.is_address(symbol) || symbols.base(&rest) == symbols.base(theirs);
        let keeps_kind = symbols[symbol].kind != Kind::Position || symbols.is_position(&(theirs - &rest));
        let Some(value) = (theirs - &rest).divided(factor).filter(|_| is_same_object && keeps_kind) else {
            return false;
        };
        symbols.inherit(symbol, &value);
        side.binding.insert(symbol, value);
        true
    }

    fn merge_values(
        &mut self,
        symbols: &mut Symbols,
        sides: &mut [Side; 2],
        cells: [&Cell; 2],
        merged: &mut State,
    ) -> Value {
        let [ours, theirs] = cells.map(|it| &it.value);
        let array = ours.array.clone().filter(|_| ours.array == theirs.array);
        if self.solve(symbols, &mut sides[1], &ours.number, &theirs.number) {
            return Value { array, ..ours.clone() };
        }
        let values = [0, 1].map(|it| sides[it].state.facts.unwrapped(symbols, &cells[it].value.number));
        let [base, other_base] = values.each_ref().map(|it| symbols.base(it));
        let number = match (&values[1] - &values[0]).as_constant() {
            Some(step) if !self.has_absorbed && (base.is_some() || ours.ty != Scalar::Pointer) => {
                let counter = self
                    .counter
                    .unwrap_or_else(|| self.add(symbols, sides, OFFSETS, Kind::Number, [0.into(), 1.into()]));
                (self.counter, symbols[counter].trust) = (Some(counter), Trust::Derived);
                &values[0] + &(&Linear::from(counter) * step)
            }
            _ if base == other_base && base.is_some() => {
                let base = base.map(Linear::from).unwrap_or_default();
                let offsets = values.map(|it| it - &base);
                base + &self.add_number(symbols, sides, OFFSETS, offsets)
            }
            _ if ours.ty == Scalar::Pointer => self.add_pointer(symbols, sides, [ours, theirs], merged),
            _ => self.add_number(symbols, sides, ours.ty.range().hull(theirs.ty.range()), values),
        };
        Value { number, ty: ours.ty, array }
    }

    /// A number that is `values` on the two sides. One that moves in step with an earlier one is said in that.
    fn add_number(
        &mut self,
        symbols: &mut Symbols,
        sides: &mut [Side; 2],
        range: Range,
        values: [Linear; 2],
    ) -> Linear {
        let in_step = |&(own, _): &(Symbol, Range)| {
            let [a, b] = [sides[0].binding.get(&own)?, sides[1].binding.get(&own)?];
            let (own_step, step) = (b - a, &values[1] - &values[0]);
            let &Term(symbol, factor) = own_step.terms.first()?;
            let ratio = step.factor(symbol) / factor;
            (step == &own_step * ratio).then(|| &(Linear::from(own) - a) * ratio + &values[0])
        };
        let known = self.own.iter().filter(|it| !symbols.is_address(it.0)).find_map(in_step);
        known.unwrap_or_else(|| self.add(symbols, sides, range, Kind::Number, values).into())
    }

    fn add(
        &mut self,
        symbols: &mut Symbols,
        sides: &mut [Side; 2],
        range: Range,
        kind: Kind,
        values: [Linear; 2],
    ) -> Symbol {
        let is_position =
            values.iter().all(|it| symbols.is_position(it)) && values.iter().any(|it| symbols.is_hostile(it));
        let kind = if is_position && kind == Kind::Number { Kind::Position } else { kind };
        let symbol = symbols.derived(range, kind, &values.each_ref());
        let ranges = [0, 1].map(|it| sides[it].state.facts.range(symbols, &values[it]));
        // Either of two constants can be the one, so a use has to be right for both.
        if values.iter().all(|it| it.terms.is_empty()) {
            symbols[symbol].trust = Trust::Derived;
        }
        sides.iter_mut().zip(values).for_each(|(side, value)| _ = side.binding.insert(symbol, value));
        self.own.push((symbol, ranges[0].hull(ranges[1])));
        symbol
    }

    /// A pointer into either of two objects. It has the room that is left in the smaller one.
    fn add_pointer(
        &mut self,
        symbols: &mut Symbols,
        sides: &mut [Side; 2],
        values: [&Value; 2],
        merged: &mut State,
    ) -> Linear {
        let rooms =
            values.map(|it| it.extent(symbols).map(|it| it.start + &it.size).map(|end| end - &it.number));
        let is_null = values.map(|it| it.number == Linear::default());
        let room = match rooms {
            [Some(a), Some(b)] => Some(match (a.as_constant(), b.as_constant()) {
                (Some(a), Some(b)) => a.min(b).into(),
                _ if a == b && self.horizon.is_none() => a,
                _ => self.add_number(symbols, sides, OFFSETS, [a, b]),
            }),
            [only, None] | [None, only] => only.filter(|it| is_null.contains(&true) && it.terms.is_empty()),
        };
        let numbers = values.map(|it| it.number.clone());
        let held = [0, 1].map(|it| sides[it].state.trust_behind(symbols, &numbers[it]));
        let room = room.filter(|it| self.horizon.is_none() || it.terms.is_empty());
        let is_wild = numbers.iter().any(|it| symbols.trust_of_pointer(it) >= Trust::Hostile);
        let pointer = self.add(symbols, sides, Scalar::Pointer.range(), Kind::Pointer(room), numbers);
        // A hostile offset into the victim's object does not make that object's contents hostile.
        if !is_wild {
            symbols[pointer].trust = symbols[pointer].trust.min(Trust::Derived);
        }
        if let Some(trust) = held.into_iter().flatten().max().filter(|&it| it > symbols[pointer].trust) {
            merged.note_written(pointer.into(), 0, trust);
        }
        pointer.into()
    }

    fn merge_ranges(&mut self, symbols: &Symbols, sides: &[Side; 2], known: usize, facts: &mut Facts) {
        let ours = &sides[0].state.facts;
        for &(symbol, range) in ours.ranges.iter().filter(|it| !self.is_own(it.0)) {
            let both = range.hull(sides[1].state.facts.range_of(symbols, symbol));
            let both = if self.has_absorbed { widened(range, both, symbols[symbol].range) } else { both };
            if both != symbols[symbol].range {
                facts.set_range(symbol, both);
            }
        }
        for (index, (symbol, reached)) in self.own.iter_mut().enumerate() {
            let widest = symbols[*symbol].range;
            let theirs = sides[1].state.facts.range(symbols, &sides[1].value(&(*symbol).into()));
            *reached = reached.hull(theirs).meet(widest).unwrap_or(widest);
            let range = match self.horizon {
                _ if index < known => widened(ours.range_of(symbols, *symbol), *reached, widest),
                Some(_) if self.counter == Some(*symbol) => Range::new(0, widest.high),
                _ => *reached,
            };
            facts.set_range(*symbol, range);
        }
    }

    fn merge_relations(&self, symbols: &Symbols, sides: &[Side; 2], new: &[Symbol], merged: &mut State) {
        let [ours, theirs] = sides.each_ref().map(|it| it.state);
        let (mut guesses, mut regions) = (ours.facts.inequalities.clone(), ours.regions.clone());
        if !self.has_absorbed {
            guesses.extend(theirs.facts.inequalities.iter().cloned());
            regions.extend(theirs.regions.iter().cloned());
            guesses.extend(
                self.counter.into_iter().flat_map(|it| self.shifts(symbols, it, &ours.facts, &theirs.facts)),
            );
        }
        // A count that has not reached another number yet may stop there.
        let moving = merged
            .cells
            .iter()
            .map(|it| &it.value)
            .filter(|it| self.horizon.is_some() && new.iter().any(|&own| it.number.factor(own) != 0));
        for count in moving {
            let is_limit = |it: &&Value| {
                symbols.roots(&it.number) != 0 && symbols.base(&it.number) == symbols.base(&count.number)
            };
            let limits = merged.cells.iter().map(|it| &it.value).filter(is_limit).map(|it| &it.number);
            let stops = symbols.stops.iter().filter(|it| symbols.base(it) == symbols.base(&count.number));
            for limit in limits.chain(stops).chain([&Linear::default()]) {
                let left = limit - &count.number;
                guesses.extend([-&left, left].map(|sum| Inequality { sum: sum.tightened(), is_test: false }));
            }
        }
        let known_regions = regions.len();
        for side in sides {
            for renaming in side.renamings(new) {
                let rename = |it: &Linear| it.substitute(&|it| renaming.get(&it).cloned());
                let known = side.state.facts.inequalities.iter();
                let known = known.filter(|it| it.sum.symbols().any(|it| renaming.contains_key(&it)));
                guesses.extend(known.map(|it| Inequality { sum: rename(&it.sum), is_test: it.is_test }));
                let renamed = |it: &Region| Region {
                    start: rename(&it.start),
                    size: it.size.as_ref().map(rename),
                    ..*it
                };
                regions.extend(side.state.regions.iter().map(renamed));
            }
            for &own in new.iter().filter(|&&it| !symbols.is_address(it)) {
                let excess = Linear::from(own) - &side.binding[&own];
                guesses.extend([-&excess, excess].map(|sum| Inequality { sum, is_test: true }));
            }
        }
        let most_work = symbols.work.get().saturating_add(MOST_WORK);
        for guess in guesses {
            let is_implied =
                |it: &Inequality| it.sum.terms == guess.sum.terms && it.sum.constant <= guess.sum.constant;
            if !guess.sum.terms.is_empty()
                && self.may_mention(&guess.sum)
                && !merged.facts.inequalities.iter().any(is_implied)
                && merged.facts.range(symbols, &guess.sum).low < 0
                && Side::both_prove(sides, symbols, &guess.sum, most_work)
            {
                merged.facts.inequalities.push(guess);
            }
        }
        let is_nonzero = |it: &&Linear| theirs.facts.proves_nonzero(symbols, &sides[1].value(it));
        merged.facts.nonzero.extend(ours.facts.nonzero.iter().filter(is_nonzero).cloned());
        for (index, region) in regions.into_iter().enumerate() {
            let is_full = index >= known_regions && merged.regions.len() >= MOST_REGIONS;
            if is_full || !region.size.iter().chain([&region.start]).all(|it| self.may_mention(it)) {
                continue;
            }
            if let [Some(a), Some(b)] = sides.each_ref().map(|side| side.has(symbols, &region)) {
                let region = Region { or_null: a || b, ..region };
                merged.regions.extend((!merged.regions.contains(&region)).then_some(region));
            }
        }
    }

    /// Bounds that move along with the counter: after `n >= 1` and then `n >= 2`, `n >= 1 + counter`.
    fn shifts(&self, symbols: &Symbols, counter: Symbol, ours: &Facts, theirs: &Facts) -> Vec<Inequality> {
        let mut moved: Vec<(Linear, i128, bool)> = Vec::new();
        for &(symbol, _) in theirs.ranges.iter().chain(ours.ranges.iter().filter(|_| self.horizon.is_none()))
        {
            let (a, b, own) =
                (ours.range_of(symbols, symbol), theirs.range_of(symbols, symbol), Linear::from(symbol));
            if self.horizon.is_some() || symbols[symbol].trust >= Trust::Hostile {
                moved.extend([(&own - a.low, b.low - a.low, true), (-&own + a.high, a.high - b.high, true)]);
            }
        }
        for own in &ours.inequalities {
            let same = theirs.inequalities.iter().find(|it| it.sum.terms == own.sum.terms);
            moved.extend(same.map(|it| (own.sum.clone(), own.sum.constant - it.sum.constant, own.is_test)));
        }
        moved.retain(|&(_, by, _)| by != 0 && by.abs() < 1 << 66);
        let is_choice = self.horizon.is_none();
        let shifted = |(sum, by, is_test): (Linear, i128, bool)| Inequality {
            sum: sum - &(&Linear::from(counter) * by),
            is_test: is_test && is_choice,
        };
        moved.into_iter().map(shifted).collect()
    }
}

fn is_fetched_anew(symbols: &Symbols, Cell { key, value, .. }: &Cell) -> bool {
    key.is_some_and(Key::can_last)
        && value.extent(symbols).is_none()
        && matches!((&value.number.terms[..], value.number.constant), (&[Term(it, 1)], 0) if symbols[it].trust == Trust::Trusted)
}

/// `old`, with each bound that `new` passes moved out far enough that this cannot happen often.
fn widened(old: Range, new: Range, widest: Range) -> Range {
    let low = match new.low {
        low if low >= old.low => old.low,
        0.. => widest.low.max(0),
        _ => widest.low,
    };
    Range::new(low, if new.high > old.high { widest.high } else { old.high })
}
