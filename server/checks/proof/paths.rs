//! Decides which paths are kept apart, after a branch and at the head of a loop.

use std::rc::Rc;

use super::linear::{Linear, Range, Symbol};
use super::merge::Merged;
use super::state::{Cell, Path, Paths, Scalar, State};
use super::stored::Stored;
use super::symbols::{Roots, Symbols, Trust};

/// Merges the paths that differ in nothing that matters, and then the most similar until at most `most` are left.
pub fn merge(symbols: &mut Symbols, stored: &mut Stored, paths: Paths, most: usize) -> Paths {
    let mut kept = Paths::new();
    // The distances from each kept path to those before it.
    let mut distances: Vec<Vec<u32>> = Vec::new();
    let mut pending = Vec::from_iter(paths.into_iter().rev());
    while let Some(path) = pending.pop() {
        distances.push(kept.iter().map(|it| distance(symbols, it, &path)).collect());
        kept.push(path);
        let pairs = distances
            .iter()
            .enumerate()
            .flat_map(|(b, all)| all.iter().enumerate().map(move |(a, &it)| (it, a, b)));
        let Some((_, a, b)) = pairs.min().filter(|it| it.0 == 0 || kept.len() > most) else { continue };
        let [second, first] = [b, a].map(|index| {
            distances.remove(index);
            distances[index..].iter_mut().for_each(|it| _ = it.remove(index));
            kept.remove(index)
        });
        let mut merged = Merged::new(first, None);
        if merged.state != second {
            merged.absorb(symbols, stored, &second);
        }
        pending.push(merged.state);
    }
    kept
}

/// How much is lost by merging two states.
fn distance(symbols: &Symbols, a: &State, b: &State) -> u32 {
    let is_subject = |it: &Cell| symbols.trust(&it.value.number) == Trust::Subject;
    let one_way = |a: &State, b: &State| {
        let cells = a.cells.iter().enumerate().map(|(index, cell)| {
            match b.cell_like(cell, index) {
                Some(other) if other.value.number == cell.value.number => 0,
                None if !is_subject(cell) => 0,
                // It was only fetched, and can be fetched again.
                None if a.trust_at(symbols, &cell.address, cell.size) == Trust::Subject => 1,
                other if is_subject(cell) => {
                    if other.is_some_and(is_subject) {
                        16
                    } else {
                        256
                    }
                }
                // A function's success is not to be mixed with its failures.
                _ if cell.key.is_none() && cell.size == 0 && cell.value.number == Linear::default() => 4096,
                _ if cell.value.number.terms.is_empty() => 16,
                _ => 4 * u32::from(cell.value.ty == Scalar::Pointer && cell.value.extent(symbols).is_some()),
            }
        });
        let has_roots = |it: Symbol| symbols[it].roots != 0;
        let ranges =
            a.facts.ranges.iter().filter(|it| has_roots(it.0) && b.facts.range_of(symbols, it.0) != it.1);
        let relations = a.facts.inequalities.iter().filter(|it| it.sum.symbols().any(has_roots));
        let facts = ranges.count() + relations.filter(|it| !b.facts.inequalities.contains(it)).count();
        let regions = a.regions.iter().filter(|it| symbols.roots(&it.start) != 0 && !b.regions.contains(it));
        let written = a.written.iter().filter(|it| it.trust == Trust::Subject && !b.written.contains(it));
        let cells = if a.cells.is_same(&b.cells) { 0 } else { cells.sum::<u32>() };
        cells + (facts + 64 * regions.count() + 256 * written.count()) as u32
    };
    one_way(a, b) + one_way(b, a)
}

/// The states at the head of a loop. Those that hold the subject in different places, or have different flags
/// set, are kept apart.
pub struct Heads {
    all: Vec<Head>,
    /// The cells that held constants before the loop.
    flags: Vec<(Linear, i128)>,
    first_symbol: Symbol,
    /// The subject's values that decide how often the loop runs, if the attacker has a say in that.
    pub limit: Option<Roots>,
}

struct Head {
    class: Class,
    merged: Merged,
    has_changed: bool,
    /// What left the loop from its latest state.
    exits: Paths,
}

/// Where the subject is, which of its values from before the loop are left, and which flags are as they were.
type Class = (Vec<Symbol>, Vec<usize>);

impl Heads {
    pub fn new(entering: &Paths, first_symbol: Symbol) -> Self {
        let cells = entering.iter().flat_map(|it| &it.cells);
        let mut flags = Vec::new();
        for flag in cells.filter_map(|it| Some((it.address.clone(), it.value.number.as_constant()?))) {
            flags.extend((!flags.contains(&flag)).then_some(flag));
        }
        Self { all: Vec::new(), flags, first_symbol, limit: None }
    }

    fn class(&self, symbols: &Symbols, state: &State) -> Class {
        let held = state.cells.iter().filter(|it| symbols.trust(&it.value.number) == Trust::Subject);
        let held = held.filter(|it| symbols.is_local(&it.address));
        let values = held.clone().flat_map(|it| it.value.number.symbols());
        let values = values.filter(|&it| it < self.first_symbol && symbols[it].trust == Trust::Subject);
        let mut places = Vec::from_iter(held.filter_map(|it| symbols.base(&it.address)).chain(values));
        places.sort_unstable();
        places.dedup();
        let is_set = |(address, value): &(Linear, i128)| {
            state.cell(address, false).is_some_and(|it| it.value.number.as_constant() == Some(*value))
        };
        (places, (0..self.flags.len()).filter(|&it| is_set(&self.flags[it])).collect())
    }

    /// Takes in the paths that have come around.
    pub fn absorb(&mut self, symbols: &mut Symbols, stored: &mut Stored, paths: Paths, most: usize) {
        let mut classes: Vec<(Class, Paths)> = Vec::new();
        for path in paths {
            let class = self.class(symbols, &path);
            match classes.iter_mut().find(|it| it.0 == class) {
                Some((_, known)) => known.push(path),
                None => classes.push((class, Paths::from_iter([path]))),
            }
        }
        for (class, paths) in classes {
            let Some(path) = merge(symbols, stored, paths, 1).pop() else { continue };
            let nearest =
                || (0..self.all.len()).min_by_key(|&it| distance(symbols, &self.all[it].merged.state, &path));
            let is_full = self.all.len() >= most;
            match self.all.iter().position(|it| it.class == class).or_else(|| nearest().filter(|_| is_full)) {
                Some(index) => {
                    self.all[index].has_changed |= self.all[index].merged.absorb(symbols, stored, &path)
                }
                None => {
                    let merged = Merged::new(path, Some(symbols.next()));
                    self.all.push(Head { class, merged, has_changed: true, exits: Paths::new() });
                }
            }
        }
        let Some(roots) = self.limit else { return };
        for &(symbol, _) in self.all.iter().flat_map(|it| &it.merged.own) {
            let own = &mut symbols[symbol];
            (own.trust, own.roots) = (own.trust.max(Trust::Derived), own.roots | roots);
        }
    }

    /// A head whose state the loop has not run from yet.
    pub fn next(&mut self) -> Option<(usize, Path)> {
        let index = self.all.iter_mut().position(|it| std::mem::take(&mut it.has_changed))?;
        Some((index, self.all[index].merged.state.clone()))
    }

    pub fn set_exits(&mut self, head: usize, exits: Paths) {
        self.all[head].exits = exits;
    }

    /// What leaves the loop. Only now is it known how far its counters get.
    pub fn finish(self, symbols: &mut Symbols) -> Paths {
        let mut all = Paths::new();
        for Head { merged, exits, .. } in self.all {
            // A count that the victim has finished by itself is one of its own limits.
            if let Some(counter) = merged.counter.filter(|&it| self.limit.is_none() && symbols[it].roots == 0)
            {
                symbols[counter].trust = Trust::Trusted;
            }
            let narrow = |path: &mut Path, &(symbol, Range { low, high }): &(Symbol, Range)| {
                let (facts, own) = (&mut Rc::make_mut(path).facts, Linear::from(symbol));
                facts.assume(symbols, &own - low, false) && facts.assume(symbols, -&own + high, false)
            };
            let narrowed = |mut path| merged.own.iter().all(|it| narrow(&mut path, it)).then_some(path);
            all.extend(exits.into_iter().filter_map(narrowed));
        }
        all
    }
}
