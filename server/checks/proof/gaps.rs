//! Names what is wrong with the tests of a number, in terms of the value as it arrived.

use super::linear::{Linear, Range, Symbol};
use super::state::State;
use super::symbols::{Kind, LARGEST_OBJECT, Roots, Symbols, Trust};
use crate::finding::Gap;

/// A use whose goals are not all proved.
pub struct Shortfall<'a> {
    /// What the use computes with, and the subject's values in that.
    pub numbers: &'a [Linear],
    pub roots: Roots,
    /// A sum that has to be 0 or more, and can be less.
    pub failed: Option<&'a Linear>,
}

/// The symbols of the subject's values as they arrived.
fn arrived(symbols: &Symbols, state: &State, shortfall: &Shortfall) -> Vec<Symbol> {
    let related = shortfall.numbers.iter().flat_map(|it| state.facts.related(it));
    let mut all = Vec::from_iter(related.filter(|&it| {
        let info = &symbols[it];
        info.trust == Trust::Subject
            && info.roots & shortfall.roots != 0
            && matches!(info.kind, Kind::Number | Kind::Position)
    }));
    all.sort_unstable();
    // What is computed from a value comes after it.
    let mut seen = 0;
    all.retain(|&it| {
        let is_new = symbols[it].roots & !seen != 0;
        seen |= symbols[it].roots;
        is_new
    });
    all
}

/// `None` where no test has done anything for it.
pub fn of_number(symbols: &mut Symbols, state: &State, shortfall: &Shortfall) -> Option<Gap> {
    let facts = &state.facts;
    if state.marks.wrapped & shortfall.roots != 0 {
        return Some(Gap::Overflow);
    }
    let is_violated = shortfall.failed.is_some_and(|it| facts.proves(symbols, &(-it - 1)));
    let mut gap = None;
    for value in arrived(symbols, state, shortfall) {
        let (range, widest) = (facts.range_of(symbols, value), symbols[value].range);
        let has_high = range.high <= widest.high / 2 || facts.is_below_own(symbols, &value.into());
        let has_low = range.low > widest.low / 2;
        match (has_low, has_high) {
            (true, false) | (false, true) if is_violated && (range.high < 0 || range.low > 1) => {
                return Some(Gap::IgnoredCheck);
            }
            (false, true) if widest.low < 0 => return Some(Gap::LowerBound),
            (true, false) if widest.low < 0 => return Some(Gap::UpperBound),
            (_, true) => gap = Some(Gap::LooseBound),
            _ if state.marks.refused & symbols[value].roots != 0 => return Some(Gap::IgnoredCheck),
            _ => {}
        }
    }
    // A mask or a remainder is a bound too.
    let is_masked = |it: Symbol| {
        let small = Range::new(-LARGEST_OBJECT, LARGEST_OBJECT);
        symbols[it].trust == Trust::Subject
            && small.holds(facts.range_of(symbols, it))
            && !small.holds(symbols[it].range)
    };
    gap.or(shortfall.numbers.iter().flat_map(Linear::symbols).any(is_masked).then_some(Gap::LooseBound))
}

/// Whether the tests can have let through the value of a crash, where they only hold if the victim's limits are right.
/// Its own comparisons were in place when it crashed, unless they exclude that value. An oracle is taken at its word.
pub fn admits(symbols: &mut Symbols, state: &State, shortfall: &Shortfall, crashed: Option<i128>) -> bool {
    arrived(symbols, state, shortfall).into_iter().any(|value| {
        let (range, widest) = (state.facts.range_of(symbols, value), symbols[value].range);
        let crashed =
            crashed.map(|it| (it - widest.low).rem_euclid(widest.high - widest.low + 1) + widest.low);
        let is_vouched = state.marks.accepted & symbols[value].roots != 0;
        match crashed {
            Some(crashed) if !range.holds(Range::only(crashed)) => false,
            Some(_) => !(is_vouched && state.facts.is_below_own(symbols, &value.into())),
            None => !is_vouched,
        }
    })
}
