//! Fourier-Motzkin elimination: takes symbols out of a system of inequalities, and keeps what it says of the others.
//!
//! From `n - 16 >= 0` and `limit - n - 1 >= 0`, eliminating `n` leaves `limit - 17 >= 0`.

use std::cell::Cell;

use smallvec::SmallVec;

use super::linear::{Linear, Symbol, Term};

/// A system that grows beyond this is cut down. It then says less, and never something false.
const MOST_ROWS: usize = 96;

/// The tag of what follows from the failure of the goal.
pub const GOAL: u8 = 1;
/// The tag of what follows from a test.
pub const TEST: u8 = 2;

/// `sum >= 0`
#[derive(Clone, Debug)]
pub struct Row {
    pub sum: Linear,
    pub tags: u8,
}

/// The rows that follow for the symbols that are kept. `None` if the system has no solution in integers.
/// A new row is dropped if it `is_idle`, and counted in `work` either way.
pub fn project(
    given: Vec<Row>,
    is_kept: &dyn Fn(Symbol) -> bool,
    is_idle: &dyn Fn(&Linear) -> bool,
    work: &Cell<u32>,
) -> Option<Vec<Row>> {
    work.update(|it| it.saturating_add(given.len() as u32));
    let (mut rows, mut lower, mut upper) = (Vec::with_capacity(given.len()), Vec::new(), Vec::new());
    for row in given {
        add(&mut rows, row)?;
    }
    while let Some(symbol) = cheapest(&rows, is_kept) {
        lower.clear();
        upper.clear();
        for row in rows.extract_if(.., |it| it.sum.factor(symbol) != 0) {
            if row.sum.factor(symbol) > 0 { &mut lower } else { &mut upper }.push(row);
        }
        work.update(|it| it.saturating_add((lower.len() * upper.len()) as u32));
        for (low, high) in lower.iter().flat_map(|low| upper.iter().map(move |high| (low, high))) {
            if let Some(sum) = low
                .sum
                .combine(-high.sum.factor(symbol), &high.sum, low.sum.factor(symbol))
                .map(Linear::tightened)
                .filter(|it| !is_idle(it))
            {
                add(&mut rows, Row { sum, tags: low.tags | high.tags })?;
            }
        }
    }
    Some(rows)
}

/// `None` for a row that is false.
fn add(rows: &mut Vec<Row>, row: Row) -> Option<()> {
    let row = Row { sum: row.sum.tightened(), ..row };
    if row.sum.as_constant().is_some_and(|it| it < 0) {
        return None;
    }
    let has_room = rows.len() < MOST_ROWS;
    match rows.iter_mut().find(|it| it.tags == row.tags && it.sum.terms == row.sum.terms) {
        Some(known) => known.sum.constant = known.sum.constant.min(row.sum.constant),
        None if has_room && row.sum.magnitude() < 1 << 120 => rows.push(row),
        None => {}
    }
    Some(())
}

/// The symbol whose elimination adds the fewest rows. Those with large factors come last: only once they stand
/// alone does rounding to integers tell something about them.
fn cheapest(rows: &[Row], is_kept: &dyn Fn(Symbol) -> bool) -> Option<Symbol> {
    let mut counts: SmallVec<[(Symbol, [usize; 2], bool); 16]> = SmallVec::new();
    for &Term(symbol, factor) in rows.iter().flat_map(|it| &it.sum.terms).filter(|it| !is_kept(it.0)) {
        let index = counts.iter().position(|it| it.0 == symbol).unwrap_or_else(|| {
            counts.push((symbol, [0, 0], false));
            counts.len() - 1
        });
        counts[index].1[usize::from(factor > 0)] += 1;
        counts[index].2 |= factor.abs() > 1;
    }
    counts.iter().min_by_key(|&&(_, [upper, lower], is_scaled)| (is_scaled, upper * lower)).map(|it| it.0)
}
