//! What is known of the symbols on one path, and what follows from it.

use super::elimination::{self, GOAL, Row, TEST};
use super::linear::{Linear, Range, Symbol, Term};
use super::symbols::{Kind, LARGEST_OBJECT, Symbols, Trust};

/// How often each inequality is used to narrow the ranges, after something new is learned.
const MOST_ROUNDS: usize = 8;
/// How many symbols, from the goal's outwards, take part in a proof.
const MOST_SYMBOLS: usize = 14;
const FEW_SYMBOLS: usize = 8;
/// How many values that may have wrapped are told apart, case by case.
const MOST_SPLITS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// Those that are narrower than the symbol's own, in the order of the symbols.
    pub ranges: Vec<(Symbol, Range)>,
    /// Most have two symbols or more. That a single one is narrowed goes into its range.
    pub inequalities: Vec<Inequality>,
    pub nonzero: Vec<Linear>,
}

/// `sum >= 0`
#[derive(Clone, Debug, PartialEq)]
pub struct Inequality {
    pub sum: Linear,
    /// A test showed it. Otherwise it only says how a value was computed.
    pub is_test: bool,
}

/// How well a goal is met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Unproved,
    /// It holds if the victim's own limits and capacities are right.
    Assumed,
    Proved,
}

impl Facts {
    pub fn range_of(&self, symbols: &Symbols, symbol: Symbol) -> Range {
        let found = self.ranges.binary_search_by_key(&symbol, |it| it.0);
        found.map_or(symbols[symbol].range, |index| self.ranges[index].1)
    }

    pub fn range(&self, symbols: &Symbols, value: &Linear) -> Range {
        value.range(|it| self.range_of(symbols, it))
    }

    /// The same, with the tests of that very sum.
    pub fn tight_range(&self, symbols: &Symbols, value: &Linear) -> Range {
        let mut range = self.range(symbols, value);
        for Inequality { sum, .. } in &self.inequalities {
            if sum.terms == value.terms {
                range.low = range.low.max(value.constant - sum.constant);
            } else if sum.is_opposite(value) {
                range.high = range.high.min(value.constant + sum.constant);
            }
        }
        range
    }

    pub fn set_range(&mut self, symbol: Symbol, range: Range) {
        match self.ranges.binary_search_by_key(&symbol, |it| it.0) {
            Ok(index) => self.ranges[index].1 = range,
            Err(index) => self.ranges.insert(index, (symbol, range)),
        }
    }

    /// Learns that `sum >= 0`. Returns false if that is seen to be impossible.
    pub fn assume(&mut self, symbols: &Symbols, sum: Linear, is_test: bool) -> bool {
        let sum = sum.tightened();
        if self.range(symbols, &sum).low >= 0 {
            return true;
        }
        let is_opposite =
            |it: &Inequality| it.sum.is_opposite(&sum) && it.sum.constant.saturating_add(sum.constant) < 0;
        if self.inequalities.iter().any(is_opposite) || self.narrow(symbols, &sum).is_none() {
            return false;
        }
        if sum.terms.len() > 1 {
            match self.inequalities.iter_mut().find(|it| it.sum.terms == sum.terms) {
                Some(known) if known.sum.constant <= sum.constant => return true,
                Some(known) => *known = Inequality { sum, is_test },
                None => self.inequalities.push(Inequality { sum, is_test }),
            }
        }
        self.propagate(symbols)
    }

    pub fn assume_zero(&mut self, symbols: &Symbols, sum: &Linear, is_test: bool) -> bool {
        !self.nonzero.iter().any(|it| it == sum || *it == -sum)
            && self.assume(symbols, sum.clone(), is_test)
            && self.assume(symbols, -sum, is_test)
    }

    pub fn assume_nonzero(&mut self, symbols: &Symbols, sum: &Linear) -> bool {
        for side in [sum.clone(), -sum] {
            if self.proves(symbols, &side) {
                return self.assume(symbols, side - 1, true);
            }
        }
        if !self.nonzero.contains(sum) {
            self.nonzero.push(sum.clone());
        }
        true
    }

    /// Narrows the range of each symbol of `sum >= 0` by those of the others. Says whether any changed.
    fn narrow(&mut self, symbols: &Symbols, sum: &Linear) -> Option<bool> {
        let (most, mut has_changed) = (self.range(symbols, sum).high, false);
        if most < 0 {
            return None;
        }
        for &Term(symbol, factor) in sum.terms.iter().filter(|_| most < i128::MAX / 2) {
            let known = self.range_of(symbols, symbol);
            let slack = if factor.abs() == 1 { most } else { most / factor.abs() };
            if slack < known.high - known.low {
                let (low, high) = (known.high - slack, known.low + slack);
                let range = if factor > 0 { Range { low, ..known } } else { Range { high, ..known } };
                self.set_range(symbol, range);
                has_changed = true;
            }
        }
        Some(has_changed)
    }

    fn propagate(&mut self, symbols: &Symbols) -> bool {
        let (inequalities, nonzero) =
            (std::mem::take(&mut self.inequalities), std::mem::take(&mut self.nonzero));
        let mut round = || {
            symbols.work.update(|it| it.saturating_add(inequalities.len() as u32));
            let mut has_changed = false;
            for inequality in &inequalities {
                has_changed |= self.narrow(symbols, &inequality.sum)?;
            }
            for side in nonzero.iter().flat_map(|it| [it.clone(), -it]) {
                has_changed |= self.range(symbols, &side).low == 0 && self.narrow(symbols, &(side - 1))?;
            }
            Some(has_changed)
        };
        let is_possible = (0..MOST_ROUNDS).map(|_| round()).find(|it| *it != Some(true)) != Some(None);
        (self.inequalities, self.nonzero) = (inequalities, nonzero);
        is_possible
    }

    /// The value with each symbol spelled out that is now known not to have wrapped, or how often.
    pub fn unwrapped(&self, symbols: &Symbols, value: &Linear) -> Linear {
        if !value.symbols().any(|it| matches!(symbols[it].kind, Kind::Wrapped { .. })) {
            return value.clone();
        }
        value.substitute(&|symbol| match symbols[symbol].kind {
            Kind::Wrapped { ref value, modulus, wraps } if !symbols[symbol].is_overflowed => {
                let count = self.range_of(symbols, wraps).single()?;
                Some(self.unwrapped(symbols, value) - modulus.checked_mul(count)?)
            }
            _ => None,
        })
    }

    /// Whether arithmetic on the way to `value` can have gone past the top of its type.
    pub fn can_have_wrapped(&self, symbols: &Symbols, value: &Linear) -> bool {
        let has_wrapped = |it: Symbol| match symbols[it].kind {
            Kind::Wrapped { ref value, wraps, .. } => {
                !self.proves(symbols, &-&Linear::from(wraps)) || self.can_have_wrapped(symbols, value)
            }
            _ => true,
        };
        let value = self.unwrapped(symbols, value);
        value.symbols().any(|it| (symbols[it].is_wrapped || symbols[it].is_overflowed) && has_wrapped(it))
    }

    /// The symbols that inequalities link to those of `goal`, the nearest first.
    pub fn related(&self, goal: &Linear) -> Vec<Symbol> {
        let (mut all, mut next) = (Vec::from_iter(goal.symbols()), 0);
        while let Some(&symbol) = all.get(next) {
            for other in self
                .inequalities
                .iter()
                .filter(|it| it.sum.factor(symbol) != 0)
                .flat_map(|it| it.sum.symbols())
            {
                if all.len() < MOST_SYMBOLS && !all.contains(&other) {
                    all.push(other);
                }
            }
            next += 1;
        }
        all
    }

    /// All that is known of the `related` symbols, and that the goal fails.
    fn rows(&self, symbols: &Symbols, goal: &Linear, related: &[Symbol]) -> Vec<Row> {
        let is_related = |it: &&Inequality| it.sum.symbols().all(|it| related.contains(&it));
        let tag = |is_test| if is_test { TEST } else { 0 };
        let known = self.inequalities.iter().filter(is_related);
        let mut rows = Vec::with_capacity(self.inequalities.len() + 2 * related.len() + 1);
        rows.extend(known.map(|it| Row { sum: it.sum.clone(), tags: tag(it.is_test) }));
        // A counter that stops at a hostile number has that number's bound, whether a test or a type gave it.
        let hostile = related.iter().map(|&it| &symbols[it]).filter(|it| it.trust >= Trust::Hostile);
        let counted = hostile.filter(|it| it.kind == Kind::Number).map(|it| it.range.high - 4).min();
        for &symbol in related {
            let (range, own) = (self.range_of(symbols, symbol), Linear::from(symbol));
            let mut widest = symbols[symbol].range;
            if symbols[symbol].trust == Trust::Derived {
                widest.high = counted.unwrap_or(widest.high);
            }
            rows.push(Row { sum: &own - range.low, tags: tag(range.low > widest.low) });
            rows.push(Row { sum: -&own + range.high, tags: tag(range.high < widest.high) });
        }
        rows.push(Row { sum: -goal - 1, tags: GOAL });
        rows
    }

    /// Whether `goal >= 0`, whatever the symbols are.
    pub fn proves(&self, symbols: &Symbols, goal: &Linear) -> bool {
        self.shows_at_once(symbols, goal).unwrap_or_else(|| self.refutes(symbols, goal, MOST_SPLITS))
    }

    /// The same, if it takes no elimination to tell.
    pub fn shows_at_once(&self, symbols: &Symbols, goal: &Linear) -> Option<bool> {
        let range = self.range(symbols, goal);
        if range.low >= 0 || range.high < 0 {
            return Some(range.low >= 0);
        }
        if self.inequalities.iter().any(|it| it.sum.terms == goal.terms && it.sum.constant <= goal.constant) {
            return Some(true);
        }
        let can_help = |it: &Inequality| {
            goal.terms.iter().any(|&Term(symbol, own)| it.sum.factor(symbol).signum() == own.signum())
        };
        (!self.inequalities.iter().any(can_help)).then_some(false)
    }

    /// Whether it is impossible that the goal fails.
    fn refutes(&self, symbols: &Symbols, goal: &Linear, splits: usize) -> bool {
        let mut failing = self.clone();
        if !failing.assume(symbols, -goal - 1, true) {
            return true;
        }
        let related = failing.related(goal);
        let rows =
            failing.rows(symbols, goal, &related).into_iter().map(|it| Row { tags: 0, ..it }).collect();
        let follows_from_ranges = |it: &Linear| failing.range(symbols, it).low >= 0;
        if elimination::project(rows, &|_| false, &follows_from_ranges, &symbols.work).is_none() {
            return true;
        }
        let has_few_values = |&&it: &&Symbol| {
            let range = failing.range_of(symbols, it);
            symbols[it].kind == Kind::Wraps && (1..=2).contains(&(range.high - range.low))
        };
        related.iter().find(has_few_values).filter(|_| splits > 0).is_some_and(|&wraps| {
            let range = failing.range_of(symbols, wraps);
            (range.low..=range.high).all(|count| {
                let mut case = failing.clone();
                !case.assume_zero(symbols, &(Linear::from(wraps) - count), false)
                    || case.refutes(symbols, goal, splits - 1)
            })
        })
    }

    pub fn proves_zero(&self, symbols: &Symbols, value: &Linear) -> bool {
        self.proves(symbols, value) && self.proves(symbols, &-value)
    }

    pub fn proves_nonzero(&self, symbols: &Symbols, value: &Linear) -> bool {
        self.nonzero.iter().any(|it| it == value || *it == -value)
            || self.proves(symbols, &(value - 1))
            || self.proves(symbols, &(-value - 1))
    }

    /// Whether a test holds `value` below some number of the victim's own.
    pub fn is_below_own(&self, symbols: &mut Symbols, value: &Linear) -> bool {
        let goal = symbols.unknown_capacity() - value;
        self.range(symbols, value).high > LARGEST_OBJECT
            && self.judge(symbols, &goal, true) > Certainty::Unproved
    }

    /// The same facts, where the victim's own symbols that bear on `value` have ordinary values.
    pub fn if_ordinary(&self, symbols: &Symbols, value: &Linear) -> Option<Self> {
        let mut facts = None;
        for symbol in self.related(value) {
            let known = self.range_of(symbols, symbol);
            let ordinary = symbols.ordinary(symbol, known, 0);
            if ordinary != known {
                facts.get_or_insert_with(|| self.clone()).set_range(symbol, ordinary);
            }
        }
        facts.and_then(|mut facts| facts.propagate(symbols).then_some(facts))
    }

    /// How well `goal >= 0` is met. It is assumed if some ordinary choice of the victim's own symbols makes it hold.
    /// With `needs_test`, a test has to play a part in that.
    pub fn judge(&self, symbols: &Symbols, goal: &Linear, needs_test: bool) -> Certainty {
        if self.proves(symbols, goal) {
            return Certainty::Proved;
        }
        // Among many symbols, an elimination can lose the one test that matters.
        let related = self.related(goal);
        let is_near = |&symbol: &Symbol| {
            let links = |it: &Inequality| {
                it.sum.factor(symbol) != 0 && goal.symbols().any(|own| it.sum.factor(own) != 0)
            };
            goal.factor(symbol) != 0
                || (symbols[symbol].trust == Trust::Trusted && self.inequalities.iter().any(links))
        };
        match self.assumes(symbols, goal, &related, needs_test) {
            Certainty::Unproved if related.len() > FEW_SYMBOLS => self.assumes(
                symbols,
                goal,
                &Vec::from_iter(related.iter().copied().filter(is_near)),
                needs_test,
            ),
            certainty => certainty,
        }
    }

    fn assumes(&self, symbols: &Symbols, goal: &Linear, related: &[Symbol], needs_test: bool) -> Certainty {
        let is_trusted = |it: Symbol| symbols[it].trust == Trust::Trusted && symbols[it].kind != Kind::Wraps;
        if !related.iter().any(|&it| is_trusted(it)) {
            return Certainty::Unproved;
        }
        // The victim's own numbers are too small to make anything wrap.
        let mut facts = self.clone();
        if let Some(ordinary) = self.if_ordinary(symbols, goal) {
            if ordinary.proves(symbols, goal) {
                return Certainty::Assumed;
            }
            for &wraps in related.iter().filter(|&&it| symbols[it].kind == Kind::Wraps) {
                facts.set_range(wraps, ordinary.range_of(symbols, wraps));
            }
            facts.propagate(symbols);
        }
        // What is left are the conditions on the victim's symbols under which the attacker wins.
        let Some(conditions) =
            elimination::project(facts.rows(symbols, goal, related), &is_trusted, &|_| false, &symbols.work)
        else {
            return Certainty::Assumed;
        };
        let needs_test = needs_test || symbols.trust(goal) > Trust::Trusted;
        let wanted = if needs_test { GOAL | TEST } else { GOAL };
        let conditions = conditions.iter().filter(|it| it.tags & wanted == wanted);
        let can_fail =
            |it: &Row| it.sum.range(|it| symbols.ordinary(it, facts.range_of(symbols, it), 1)).low < 0;
        // A test against the very capacity of the goal that still admits a wrong value is off, whatever else is tested.
        let names_own = goal.symbols().any(|it| is_trusted(it) && symbols[it].kind == Kind::Number);
        let is_off =
            |it: &Row| names_own && it.tags & TEST != 0 && it.sum.as_constant().is_some_and(|it| it < 16);
        match conditions.clone().any(can_fail) && !conditions.clone().any(is_off) {
            true => Certainty::Assumed,
            false => Certainty::Unproved,
        }
    }
}
