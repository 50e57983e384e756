//! Sums of symbols with constant factors, and ranges of integers. Both are exact: nothing here wraps.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

/// An integer whose value is not known, such as what a crossing returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(pub u32);

/// `constant + factor * symbol + ...`
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: i128,
    /// In the order of the symbols. No factor is 0.
    pub terms: SmallVec<[Term; 2]>,
}

/// A symbol and its factor. The alignment of a bare `i128` would nearly double the size of every sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub struct Term(pub Symbol, pub i128);

/// A derived one would copy term by term.
impl Clone for Linear {
    #[inline]
    fn clone(&self) -> Self {
        Self { constant: self.constant, terms: SmallVec::from_slice(&self.terms) }
    }
}

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Self {
        Self { constant, terms: SmallVec::new() }
    }
}

impl From<Symbol> for Linear {
    fn from(symbol: Symbol) -> Self {
        Self { constant: 0, terms: SmallVec::from_slice(&[Term(symbol, 1)]) }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + Clone {
        self.terms.iter().map(|it| it.0)
    }

    pub fn factor(&self, symbol: Symbol) -> i128 {
        self.terms.iter().find(|it| it.0 == symbol).map_or(0, |it| it.1)
    }

    /// `own * self + others * other`, unless that is too large to hold.
    pub fn combine(&self, own: i128, other: &Self, others: i128) -> Option<Self> {
        let sum = |a: i128, b: i128| product(a, own)?.checked_add(product(b, others)?);
        let mut terms = SmallVec::new();
        let (mut left, mut right) = (&self.terms[..], &other.terms[..]);
        loop {
            let order = match (left, right) {
                ([], []) => break,
                (_, []) => Ordering::Less,
                ([], _) => Ordering::Greater,
                ([a, ..], [b, ..]) => a.0.cmp(&b.0),
            };
            let (symbol, factor) = match order {
                Ordering::Less => (left[0].0, product(left[0].1, own)?),
                Ordering::Greater => (right[0].0, product(right[0].1, others)?),
                Ordering::Equal => (left[0].0, sum(left[0].1, right[0].1)?),
            };
            (left, right) = (&left[usize::from(order.is_le())..], &right[usize::from(order.is_ge())..]);
            if factor != 0 {
                terms.push(Term(symbol, factor));
            }
        }
        Some(Self { constant: sum(self.constant, other.constant)?, terms })
    }

    /// Whether the symbols cancel out in the sum of the two.
    pub fn is_opposite(&self, other: &Self) -> bool {
        let cancels = |(a, b): (&Term, &Term)| a.0 == b.0 && a.1.checked_neg() == Some(b.1);
        self.terms.len() == other.terms.len() && self.terms.iter().zip(&other.terms).all(cancels)
    }

    /// The largest constant or factor, without its sign.
    pub fn magnitude(&self) -> u128 {
        self.terms.iter().map(|it| it.1).chain([self.constant]).map(i128::unsigned_abs).max().unwrap_or(0)
    }

    /// The quotient, if it is exact whatever the symbols are.
    pub fn divided(&self, divisor: i128) -> Option<Self> {
        let exact = |it: i128| (it.checked_rem(divisor)? == 0).then(|| it / divisor);
        let terms = self
            .terms
            .iter()
            .map(|&Term(symbol, it)| Some(Term(symbol, exact(it)?)))
            .collect::<Option<_>>()?;
        Some(Self { constant: exact(self.constant)?, terms })
    }

    /// The simplest sum that is 0 or more for the same integers.
    pub fn tightened(mut self) -> Self {
        let divisor = self.terms.iter().fold(0, |all, it| gcd(all, it.1.saturating_abs()));
        if divisor > 1 {
            self.terms.iter_mut().for_each(|it| it.1 /= divisor);
            self.constant = self.constant.div_euclid(divisor);
        }
        self
    }

    /// With each symbol replaced for which `value` gives one, all at the same time.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Linear>) -> Self {
        let mut values = self.terms.iter().enumerate().filter_map(|(index, it)| Some((index, value(it.0)?)));
        let Some((first, replacement)) = values.next() else { return self.clone() };
        let kept = Self { constant: self.constant, terms: SmallVec::from_slice(&self.terms[..first]) };
        let replace = |all: Self, &Term(symbol, factor): &Term| {
            all.combine(1, &value(symbol).unwrap_or_else(|| symbol.into()), factor)
        };
        kept.combine(1, &replacement, self.terms[first].1)
            .and_then(|all| self.terms[first + 1..].iter().try_fold(all, replace))
            .unwrap_or_else(|| self.clone())
    }

    pub fn range(&self, of: impl Fn(Symbol) -> Range) -> Range {
        let start = Range::only(self.constant);
        self.terms.iter().fold(start, |all, &Term(symbol, factor)| all + of(symbol).scaled(factor))
    }
}

/// Most factors are 1 or -1, and arithmetic on 128 bits is slow.
#[inline]
fn product(value: i128, factor: i128) -> Option<i128> {
    match factor {
        1 => Some(value),
        -1 => value.checked_neg(),
        _ => value.checked_mul(factor),
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    match (a, b) {
        (_, 0) => a,
        (1, _) | (_, 1) => 1,
        _ => gcd(b, a % b),
    }
}

/// Stands for a sum that cannot be held. Nothing can be proved with it.
const TOO_LARGE: i128 = i128::MIN / 2;

/// Values of C have at most 64 bits, and larger factors are never made, so these sums fit.
macro_rules! operator {
    ($name:ident, $method:ident, $sign:literal) => {
        impl $name<&Linear> for &Linear {
            type Output = Linear;

            fn $method(self, other: &Linear) -> Linear {
                self.combine(1, other, $sign).unwrap_or_else(|| TOO_LARGE.into())
            }
        }

        impl $name<&Linear> for Linear {
            type Output = Linear;

            fn $method(self, other: &Linear) -> Linear {
                (&self).$method(other)
            }
        }

        impl $name<i128> for Linear {
            type Output = Linear;

            fn $method(self, other: i128) -> Linear {
                Linear { constant: self.constant.saturating_add(other.saturating_mul($sign)), ..self }
            }
        }

        impl $name<i128> for &Linear {
            type Output = Linear;

            fn $method(self, other: i128) -> Linear {
                self.clone().$method(other)
            }
        }
    };
}

operator!(Add, add, 1);
operator!(Sub, sub, -1);

impl Mul<i128> for &Linear {
    type Output = Linear;

    fn mul(self, factor: i128) -> Linear {
        self.combine(factor, &Linear::default(), 0).unwrap_or_else(|| TOO_LARGE.into())
    }
}

impl Neg for &Linear {
    type Output = Linear;

    fn neg(self) -> Linear {
        self * -1
    }
}

impl Range {
    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn only(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn holds(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    #[inline]
    fn scaled(self, factor: i128) -> Self {
        if factor == 1 && self.low <= self.high {
            return self;
        }
        let times = |it: i128| product(it, factor).unwrap_or_else(|| it.saturating_mul(factor));
        let (low, high) = (times(self.low), times(self.high));
        Self::new(low.min(high), low.max(high))
    }

    pub fn meet(self, other: Self) -> Option<Self> {
        Some(Self::new(self.low.max(other.low), self.high.min(other.high))).filter(|it| it.low <= it.high)
    }
}

impl Add for Range {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.low.saturating_add(other.low), self.high.saturating_add(other.high))
    }
}

impl Mul for Range {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.scaled(other.low).hull(self.scaled(other.high))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sum() -> impl Strategy<Value = Linear> {
        (-9..9i128, prop::array::uniform4(-2..3i128)).prop_map(|(constant, factors)| {
            let terms = (0..)
                .zip(factors)
                .filter(|it| it.1 != 0)
                .map(|(symbol, factor)| Term(Symbol(symbol), factor));
            Linear { constant, terms: terms.collect() }
        })
    }

    /// Two small sums have the same value at these points only if they are the same.
    fn point(symbol: Symbol) -> i128 {
        1000i128.pow(symbol.0 + 1)
    }

    fn value(sum: &Linear, of: impl Fn(Symbol) -> i128) -> i128 {
        assert!(sum.symbols().is_sorted_by(|a, b| a < b) && sum.terms.iter().all(|it| it.1 != 0), "{sum:?}");
        sum.constant + sum.symbols().map(|it| sum.factor(it) * of(it)).sum::<i128>()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn sums_compute_as_their_values_do(a in sum(), b in sum(), own in -2..3i128, others in -2..3i128, mask in 0..16u32) {
            let combined = a.combine(own, &b, others).unwrap();
            assert_eq!(value(&combined, point), own * value(&a, point) + others * value(&b, point));
            let is_replaced = |it: Symbol| mask >> it.0 & 1 == 1;
            let replaced = a.substitute(&|it| is_replaced(it).then(|| b.clone()));
            assert_eq!(value(&replaced, point), value(&a, |it| if is_replaced(it) { value(&b, point) } else { point(it) }));
            assert_eq!(a.is_opposite(&b), (&a + &b).terms.is_empty());
            assert!(a.is_opposite(&(-&a + 1)));
        }
    }
}
