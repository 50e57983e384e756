//! Sums of symbols with constant factors, and ranges of integers. Both are exact: nothing here wraps.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::{SmallVec, smallvec};

/// An integer whose value is not known, such as what a crossing returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(pub u32);

/// `constant + factor * symbol + ...`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: i128,
    /// In the order of the symbols. No factor is 0.
    pub terms: SmallVec<[(Symbol, i128); 2]>,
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
        Self { constant: 0, terms: smallvec![(symbol, 1)] }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + Clone {
        self.terms.iter().map(|&(symbol, _)| symbol)
    }

    pub fn factor(&self, symbol: Symbol) -> i128 {
        self.terms.iter().find(|it| it.0 == symbol).map_or(0, |it| it.1)
    }

    /// `own * self + others * other`, unless that is too large to hold.
    pub fn combine(&self, own: i128, other: &Self, others: i128) -> Option<Self> {
        let sum = |a: i128, b: i128| product(a, own)?.checked_add(product(b, others)?);
        let mut terms = SmallVec::new();
        let (mut left, mut right) = (&self.terms[..], &other.terms[..]);
        while let Some(symbol) = left.first().into_iter().chain(right.first()).map(|it| it.0).min() {
            let take = |side: &mut &[(Symbol, i128)]| match side.first() {
                Some(first) if first.0 == symbol => side.split_off_first().map_or(0, |it| it.1),
                _ => 0,
            };
            let factor = sum(take(&mut left), take(&mut right))?;
            terms.extend((factor != 0).then_some((symbol, factor)));
        }
        Some(Self { constant: sum(self.constant, other.constant)?, terms })
    }

    /// The largest constant or factor, without its sign.
    pub fn magnitude(&self) -> u128 {
        self.terms.iter().map(|it| it.1).chain([self.constant]).map(i128::unsigned_abs).max().unwrap_or(0)
    }

    /// The quotient, if it is exact whatever the symbols are.
    pub fn divided(&self, divisor: i128) -> Option<Self> {
        let exact = |it: i128| (it.checked_rem(divisor)? == 0).then(|| it / divisor);
        let terms =
            self.terms.iter().map(|&(symbol, it)| Some((symbol, exact(it)?))).collect::<Option<_>>()?;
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
        let replace = |all: Self, &(symbol, factor): &(Symbol, i128)| {
            all.combine(1, &value(symbol).unwrap_or_else(|| symbol.into()), factor)
        };
        self.terms.iter().try_fold(self.constant.into(), replace).unwrap_or_else(|| self.clone())
    }

    pub fn range(&self, of: impl Fn(Symbol) -> Range) -> Range {
        let start = Range::only(self.constant);
        self.terms.iter().fold(start, |all, &(symbol, factor)| all + of(symbol).scaled(factor))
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
