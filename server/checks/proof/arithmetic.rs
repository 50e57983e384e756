//! C's arithmetic, conversions and comparisons, at the real widths.
//!
//! A hostile value that can leave its type's range wraps, exactly. The victim's own numbers are taken not to.

use std::rc::Rc;

use smallvec::smallvec;

use super::linear::{Linear, Range, Symbol, Term};
use super::run::Run;
use super::state::{Marks, Path, Results, Scalar, Value};
use super::symbols::{Kind, Meaning, Trust};

/// A sum with a larger constant or factor is not kept exactly.
const LARGEST_FACTOR: u128 = 1 << 70;
/// The range of a product of two values.
const PRODUCTS: Range = Range::new(-(1 << 100), 1 << 100);

/// The longest sum that a variable holds exactly.
const MOST_TERMS: usize = 6;
/// With how many earlier products a new one is compared.
const MOST_PRODUCTS: usize = 8;

/// How a value that does not fit its type comes about.
#[derive(Clone, Copy, PartialEq)]
enum Excess {
    Conversion,
    Arithmetic,
}

impl Run<'_> {
    /// Any value of the type, of which whoever chose the `sources` has the choice.
    pub fn made_from(&mut self, ty: Scalar, sources: &[&Linear]) -> Value {
        let kind = if ty == Scalar::Pointer { Kind::Pointer(None) } else { Kind::Number };
        Value::new(self.symbols.derived(ty.range(), kind, sources), ty)
    }

    /// The symbol for the result of an operation, which is the same for the same operands.
    pub fn result(
        &mut self,
        operation: &'static str,
        a: &Linear,
        b: &Linear,
        range: Range,
        kind: Kind,
    ) -> Symbol {
        let symbol = self.symbols.named(Meaning::Operation(operation, [a.clone(), b.clone()].into()), |it| {
            it.fresh(range, kind, Trust::Trusted)
        });
        _ = (self.symbols.inherit(symbol, a), self.symbols.inherit(symbol, b));
        symbol
    }

    pub fn confine(&self, path: &mut Path, value: &Linear, range: Range) {
        _ = (self.assume(path, value - range.low, true), self.assume(path, -value + range.high, true));
    }

    fn equate(&self, path: &mut Path, a: &Linear, b: &Linear) {
        _ = (self.assume(path, a - b, false), self.assume(path, b - a, false));
    }

    pub fn convert(&mut self, path: &mut Path, value: Value, ty: Scalar) -> Value {
        match (value.ty, ty) {
            (from, _) if from == ty => value,
            (_, Scalar::Unknown | Scalar::Record(_)) | (Scalar::Record(_), _) => value,
            (Scalar::Floating, _) | (_, Scalar::Floating) => self.made_from(ty, &[&value.number]),
            (_, Scalar::Bool) if !ty.range().holds(path.facts.range(&self.symbols, &value.number)) => {
                self.made_from(ty, &[&value.number])
            }
            (_, Scalar::Pointer)
                if path.regions.iter().any(|it| it.start == value.number)
                    && self.symbols.take_for_address(&value.number) =>
            {
                Value { ty, ..value }
            }
            // An address stays exact until it is compared or computed with.
            (_, Scalar::Pointer) if self.symbols.base(&value.number).is_some() => Value { ty, ..value },
            _ => Value {
                number: self.fit(path, &value.number, ty, Excess::Conversion),
                ty,
                array: value.array,
            },
        }
    }

    /// What is left of `number` in the type.
    fn fit(&mut self, path: &mut Path, number: &Linear, ty: Scalar, excess: Excess) -> Linear {
        let (range, symbols) = (ty.range(), &self.symbols);
        let (number, modulus) = (path.facts.unwrapped(symbols, number), range.high - range.low + 1);
        let is_undefined = excess == Excess::Arithmetic && range.low < 0;
        if let Some(constant) = number.as_constant() {
            return ((constant - range.low).rem_euclid(modulus) + range.low).into();
        }
        let fits = |facts: &super::facts::Facts| {
            facts.proves(symbols, &(&number - range.low)) && facts.proves(symbols, &(-&number + range.high))
        };
        let is_exact = match symbols.trust(&number) {
            _ if number.magnitude() > LARGEST_FACTOR => return self.made_from(ty, &[&number]).number,
            Trust::Trusted => true,
            Trust::Derived if is_undefined || symbols.roots(&number) == 0 || modulus >> 32 > 0 => true,
            _ => {
                ty == Scalar::Unknown
                    || fits(&path.facts)
                    || path.facts.if_ordinary(symbols, &number).is_some_and(|it| fits(&it))
            }
        };
        if is_exact {
            return number;
        }
        let (widest, key) = (symbols.widest(&number), Linear::from(range.high));
        let turns = |it: i128| it.saturating_sub(range.low).div_euclid(modulus);
        let wraps = self.result(
            "wraps",
            &number,
            &key,
            Range::new(turns(widest.low), turns(widest.high)),
            Kind::Wraps,
        );
        let name = ["converted", "computed"][usize::from(excess == Excess::Arithmetic)];
        let symbol =
            self.result(name, &number, &key, range, Kind::Wrapped { value: number.clone(), modulus, wraps });
        self.symbols[symbol].is_overflowed |= is_undefined;
        self.symbols[symbol].is_wrapped |= excess == Excess::Arithmetic;
        self.equate(path, &(&Linear::from(wraps) * modulus + &symbol.into()), &number);
        symbol.into()
    }

    /// The paths on which `exact` fits the type, each with that value, and those on which it does not, with any.
    pub fn checked(&mut self, exact: &Linear, ty: Scalar, path: Path) -> Results<(Value, bool)> {
        let (mut fitting, range) = (path.clone(), ty.range());
        let fits = self.assume(&mut fitting, exact - range.low, true)
            && self.assume(&mut fitting, -exact + range.high, true);
        let wrapped = (path, (self.made_from(ty, &[exact]), false));
        fits.then(|| (fitting, (Value::new(exact.clone(), ty), true))).into_iter().chain([wrapped]).collect()
    }

    pub fn unary(&mut self, path: &mut Path, operator: &str, value: Value) -> Value {
        let ty = value.ty.promoted();
        let number = match operator {
            _ if ty == Scalar::Floating => return self.made_from(ty, &[&value.number]),
            "-" => self.fit(path, &-&value.number, ty, Excess::Arithmetic),
            "~" if ty.range().low == 0 => -&value.number + ty.range().high,
            "~" => -&value.number - 1,
            _ => return Value { ty, ..value },
        };
        Value::new(number, ty)
    }

    /// Applies a binary operator to numbers.
    pub fn arithmetic(&mut self, operator: &str, left: &Value, right: &Value, mut path: Path) -> Results {
        let is_shift = matches!(operator, "<<" | ">>");
        let ty = if is_shift { left.ty.promoted() } else { left.ty.common(right.ty) };
        if !matches!(ty, Scalar::Integer { .. } | Scalar::Unknown) {
            return smallvec![(path, self.made_from(ty, &[&left.number, &right.number]))];
        }
        let mut operand = |value: &Value, is_converted: bool| {
            let number = if is_converted {
                self.convert(&mut path, value.clone(), ty).number
            } else {
                value.number.clone()
            };
            let number = path.facts.unwrapped(&self.symbols, &number);
            path.facts
                .range(&self.symbols, &number)
                .single()
                .filter(|_| !self.symbols.is_hostile(&number))
                .map_or(number, Linear::from)
        };
        // In sums and products, a conversion changes nothing that is left after the result's own.
        let is_converted = !matches!(operator, "+" | "-" | "*" | "<<" | ">>");
        let (a, b) = (operand(left, is_converted), operand(right, is_converted));
        let power = b.as_constant().filter(|it| (0..64).contains(it)).map(|it| 1 << it);
        let exact = match (operator, power) {
            ("+", _) => &a + &b,
            ("-", _) => &a - &b,
            ("*", _) => self.product(&mut path, &a, &b),
            ("<<", Some(power))
                if ty.range().low == 0
                    || !self.symbols.is_hostile(&a)
                    || path.facts.proves(&self.symbols, &a) =>
            {
                &a * power
            }
            // To shift a negative number is undefined, as an overflow is.
            ("<<", Some(power)) => {
                let shifted = self.result("shifted", &a, &b, PRODUCTS, Kind::Number);
                self.symbols[shifted].is_overflowed = true;
                self.equate(&mut path, &shifted.into(), &(&a * power));
                shifted.into()
            }
            (">>", Some(power)) => self.floor(&mut path, &a, power).0,
            ("/" | "%", _) if b.as_constant().is_some_and(|it| it != 0) => {
                return self.divide(operator, &a, b.constant, ty, path);
            }
            ("&", _) => self.mask(&mut path, &a, &b, ty),
            _ => self.estimate(&mut path, operator, &a, &b, ty),
        };
        let number = self.fit(&mut path, &exact, ty, Excess::Arithmetic);
        let array =
            left.array.clone().or(right.array.clone()).filter(|_| self.symbols.base(&number).is_some());
        smallvec![(path, Value { number, ty, array })]
    }

    /// The exact product.
    pub fn product(&mut self, path: &mut Path, a: &Linear, b: &Linear) -> Linear {
        match (a.as_constant(), b.as_constant()) {
            (Some(factor), _) if b.magnitude() < 1 << 60 || factor.abs() < 1 << 50 => return b * factor,
            (_, Some(factor)) if a.magnitude() < 1 << 60 || factor.abs() < 1 << 50 => return a * factor,
            _ => {}
        }
        // `(3 * width) * height` and `3 * (width * height)` have to be the same.
        for (own, other) in [(a, b), (b, a)] {
            if let (&[Term(symbol, factor @ 2..=0xffff)], 0) = (&own.terms[..], own.constant) {
                return &self.product(path, &symbol.into(), other) * factor;
            }
        }
        let [a, b] = if a.terms <= b.terms { [a, b] } else { [b, a] };
        let widest = (self.symbols.widest(a) * self.symbols.widest(b)).meet(PRODUCTS).unwrap_or(PRODUCTS);
        let product = Linear::from(self.result("*", a, b, widest, Kind::Number));
        let known = [product.clone(), a.clone(), b.clone()];
        self.products.extend((!self.products.contains(&known)).then_some(known));
        if self.symbols.trust(&product) == Trust::Trusted {
            return product;
        }
        let range = path.facts.range(&self.symbols, a) * path.facts.range(&self.symbols, b);
        self.confine(path, &product, range.meet(widest).unwrap_or(widest));
        for (own, other) in [(a, b), (b, a)] {
            let (range, is_victims) =
                (path.facts.range(&self.symbols, own), self.symbols.trust(other) == Trust::Trusted);
            if !is_victims && path.facts.range(&self.symbols, other).low < 0 {
                continue;
            }
            if own.magnitude().max(other.magnitude()) < 1 << 40 {
                _ = (
                    self.assume(path, &product - &(other * range.low), false),
                    self.assume(path, other * range.high - &product, false),
                );
            }
            // After `row < height`, `row * width + width` is at most `height * width`.
            for [whole, x, y] in self.products.iter().rev().take(MOST_PRODUCTS).filter(|it| it[0] != product)
            {
                let Some(count) = [(x, y), (y, x)].into_iter().find(|it| it.1 == other).map(|it| it.0) else {
                    continue;
                };
                if let Some(rows) =
                    [1, 0].into_iter().find(|&it| path.facts.proves(&self.symbols, &(count - own - it)))
                {
                    self.assume(path, whole - &product - &(other * rows), true);
                }
            }
            // After `count <= limit / size`, the product is at most `limit`.
            for [quotient, dividend, _] in self.quotients.iter().filter(|it| it[2] == *other) {
                if path.facts.proves(&self.symbols, &(quotient - own)) {
                    self.assume(path, dividend - &product, true);
                }
            }
            // Nothing is known of the product of two numbers of the victim's, so one below that is as good as limited.
            if (is_victims || path.facts.is_below_own(&mut self.symbols, other))
                && path.facts.is_below_own(&mut self.symbols, own)
            {
                let limit = self.symbols.unknown_size();
                self.assume(path, limit - &product, true);
            }
        }
        product
    }

    /// Tells the products in `value` what has since been learned of their factors.
    pub fn refresh_products(&self, path: &mut Path, value: &Linear) {
        for [product, a, b] in
            self.products.iter().filter(|it| it[0].symbols().any(|it| value.factor(it) != 0))
        {
            for (own, other) in [(a, b), (b, a)] {
                let [least, other_least] = [own, other].map(|it| path.facts.range(&self.symbols, it).low);
                if (1..1 << 40).contains(&least) && other_least >= 0 {
                    self.assume(path, product - &(other * least), true);
                }
            }
        }
    }

    /// A number with the range of `value`, if that is a long sum. Proofs take time by the length of their sums.
    pub fn shortened(&mut self, path: &mut Path, value: Value) -> Value {
        if value.number.terms.len() <= MOST_TERMS || self.symbols.base(&value.number).is_some() {
            return value;
        }
        let (short, widest) = (self.made_from(value.ty, &[&value.number]), value.ty.range());
        let range = path.facts.tight_range(&self.symbols, &value.number);
        self.confine(path, &short.number, range.meet(widest).unwrap_or(widest));
        short
    }

    /// The quotient that is rounded down, and the remainder that goes with it.
    fn floor(&mut self, path: &mut Path, a: &Linear, divisor: i128) -> (Linear, Linear) {
        let rest = a.constant.rem_euclid(divisor);
        if let Some(quotient) = (a - rest).divided(divisor) {
            return (quotient, rest.into());
        }
        let (widest, key) = (Scalar::Unknown.range(), Linear::from(divisor));
        let [quotient, remainder] =
            ["quotient", "remainder"].map(|it| Linear::from(self.result(it, a, &key, widest, Kind::Number)));
        self.confine(path, &remainder, Range::new(0, divisor - 1));
        self.equate(path, &(&quotient * divisor + &remainder), a);
        (quotient, remainder)
    }

    /// C rounds towards 0, so the sign of the dividend splits the path.
    fn divide(&mut self, operator: &str, a: &Linear, divisor: i128, ty: Scalar, path: Path) -> Results {
        let is_victims = self.symbols.trust(a) < Trust::Hostile && a.as_constant().is_none();
        let mut results = Results::new();
        for sign in [1, -1] {
            let (mut path, magnitude) = (path.clone(), a * sign);
            if if is_victims {
                sign == 1
            } else {
                self.assume(&mut path, &magnitude - i128::from(sign < 0), false)
            } {
                let (quotient, remainder) = self.floor(&mut path, &magnitude, divisor.abs());
                let exact =
                    if operator == "/" { &quotient * (sign * divisor.signum()) } else { &remainder * sign };
                let number = self.fit(&mut path, &exact, ty, Excess::Arithmetic);
                results.push((path, Value::new(number, ty)));
            }
        }
        results
    }

    fn mask(&mut self, path: &mut Path, a: &Linear, b: &Linear, ty: Scalar) -> Linear {
        let (value, mask) = if a.terms.is_empty() { (b, a) } else { (a, b) };
        let is_power = |it: i128| it > 0 && it & (it - 1) == 0;
        let cleared = |mask: i128| if mask < 0 { -mask } else { ty.range().high + 1 - mask };
        match (value.as_constant(), mask.as_constant()) {
            (Some(a), Some(b)) => (a & b).into(),
            (_, Some(mask))
                if is_power(mask + 1)
                    && Range::new(0, mask).holds(path.facts.range(&self.symbols, value)) =>
            {
                value.clone()
            }
            (_, Some(mask)) if is_power(mask + 1) => self.floor(path, value, mask + 1).1,
            (_, Some(mask)) if is_power(cleared(mask)) && (mask < 0 || ty.range().low == 0) => {
                &self.floor(path, value, cleared(mask)).0 * cleared(mask)
            }
            _ => self.estimate(path, "&", a, b, ty),
        }
    }

    /// For an operation that has no exact form: a new symbol, with the bounds that follow from its operands'.
    fn estimate(&mut self, path: &mut Path, operator: &str, a: &Linear, b: &Linear, ty: Scalar) -> Linear {
        let name =
            ["&", "|", "^", "/", "%", "<<", ">>"].into_iter().find(|it| *it == operator).unwrap_or("?");
        match (name, a.as_constant().zip(b.as_constant())) {
            ("|", Some((a, b))) => return (a | b).into(),
            ("^", Some((a, b))) => return (a ^ b).into(),
            _ => {}
        }
        let result = Linear::from(self.result(
            name,
            a,
            b,
            if name == "<<" { PRODUCTS } else { Scalar::Unknown.range() },
            Kind::Number,
        ));
        if self.symbols.trust(&result) == Trust::Trusted {
            return result;
        }
        let [x, y] = [a, b].map(|it| path.facts.range(&self.symbols, it));
        let [is_a_natural, is_b_natural] =
            [(a, x), (b, y)].map(|(it, range)| range.low >= 0 || self.symbols.trust(it) == Trust::Trusted);
        let largest =
            [x.low, x.high, y.low, y.high].into_iter().map(|it| it.unsigned_abs()).max().unwrap_or(0);
        let ones = (largest.min(1 << 64) + 1).next_power_of_two() as i128 - 1;
        let shifts = y.meet(Range::new(0, 63)).unwrap_or(Range::only(0));
        let (range, at_most): (Range, Vec<Linear>) = match name {
            "&" if is_a_natural || is_b_natural => {
                let limits = [(a, is_a_natural), (b, is_b_natural)].into_iter().filter(|it| it.1);
                (Range::new(0, ones), limits.map(|it| it.0.clone()).collect())
            }
            // A small operand changes only the low bits of the other.
            "|" | "^"
                if let Some((large, small)) =
                    [(x, y), (y, x)].into_iter().filter(|it| it.1.low >= 0).min_by_key(|it| it.1.high) =>
            {
                let low_bits = (small.high as u128 + 1).next_power_of_two() as i128 - 1;
                let low = if name == "|" {
                    large.low.max(if large.low >= 0 { small.low } else { large.low })
                } else {
                    large.low & !low_bits
                };
                if name == "|" && small.low > 0 {
                    Rc::make_mut(path).facts.assume_nonzero(&self.symbols, &result);
                }
                (Range::new(low, large.high | low_bits), vec![a + b])
            }
            "|" if x.high < 0 || y.high < 0 => (Range::new(-ones - 1, -1), Vec::new()),
            "&" | "|" | "^" => (Range::new(-ones - 1, ones), Vec::new()),
            "/" if x.low >= 0 && is_b_natural => {
                (Range::new(x.low / y.high.max(1), x.high / y.low.max(1)), vec![a.clone()])
            }
            "/" => (Range::new(-x.high.max(-x.low), x.high.max(-x.low)), Vec::new()),
            "%" => {
                let most = y.high.max(-y.low) - 1;
                let low = if is_a_natural { 0 } else { x.low.max(-most) };
                (Range::new(low, x.high.clamp(0, most.max(0))), Vec::from_iter(is_b_natural.then(|| b - 1)))
            }
            "<<" => (x * Range::new(1 << shifts.low, 1 << shifts.high), Vec::new()),
            ">>" => {
                let range = Range::new(x.low >> shifts.low, x.high >> shifts.low);
                (
                    range.hull(Range::new(x.low >> shifts.high, x.high >> shifts.high)),
                    Vec::from_iter(is_a_natural.then(|| a.clone())),
                )
            }
            _ => (ty.range(), Vec::new()),
        };
        if name == "/" && !self.quotients.iter().any(|it| it[0] == result) {
            self.quotients.push([result.clone(), a.clone(), b.clone()]);
        }
        let limits = if name == "<<" { PRODUCTS } else { ty.range() };
        self.confine(path, &result, range.meet(limits).unwrap_or(limits));
        at_most.into_iter().for_each(|limit| _ = self.assume(path, limit - &result, true));
        result
    }

    /// The path on which the comparison holds, and the one on which it does not.
    pub fn compare(
        &mut self,
        operator: &str,
        left: &Value,
        right: &Value,
        mut path: Path,
    ) -> (Option<Path>, Option<Path>) {
        let ty = left.ty.common(right.ty);
        // Two places in one object keep their order, unless a hostile offset takes one around the address space.
        let is_exact = self.symbols.base(&left.number).is_some_and(|base| {
            [left, right].iter().all(|it| {
                it.number.factor(base) == 1 && self.symbols.is_position(&(&it.number - &base.into()))
            })
        });
        let [a, b] = [left, right].map(|value| match ty {
            _ if is_exact => value.number.clone(),
            Scalar::Integer { .. } | Scalar::Pointer => {
                self.fit(&mut path, &value.number, ty, Excess::Conversion)
            }
            _ => value.number.clone(),
        });
        if matches!(operator, "==" | "!=") && b != Linear::default() {
            self.symbols.note_stop(&b);
        }
        let difference = a - &b;
        if matches!(ty, Scalar::Floating | Scalar::Record(_)) {
            return (Some(path.clone()), Some(path));
        }
        let is_test = self.note_comparison(&mut path, &difference);
        let (mut yes, mut no) = (path.clone(), path);
        let (holds, fails) = match operator {
            "==" | "!=" => {
                let is_equal = !yes.facts.proves_nonzero(&self.symbols, &difference)
                    && Rc::make_mut(&mut yes).facts.assume_zero(&self.symbols, &difference, is_test);
                let is_unequal = !no.facts.proves_zero(&self.symbols, &difference)
                    && Rc::make_mut(&mut no).facts.assume_nonzero(&self.symbols, &difference);
                let both = (is_equal.then_some(yes), is_unequal.then_some(no));
                return if operator == "==" { both } else { (both.1, both.0) };
            }
            "<" => (-&difference - 1, difference),
            "<=" => (-&difference, difference - 1),
            ">" => (&difference - 1, -&difference),
            _ => (difference.clone(), -&difference - 1),
        };
        let can_hold =
            !yes.facts.proves(&self.symbols, &fails) && self.assume(&mut yes, holds.clone(), is_test);
        let can_fail = !no.facts.proves(&self.symbols, &holds) && self.assume(&mut no, fails, is_test);
        (can_hold.then_some(yes), can_fail.then_some(no))
    }

    /// Notes who has a say in a comparison. Returns whether it can be a check, which a loop's own count is not.
    pub fn note_comparison(&mut self, path: &mut Path, difference: &Linear) -> bool {
        let (roots, symbols) = (self.symbols.roots(difference), &mut self.symbols);
        if !symbols.is_hostile(difference) && roots == 0 {
            return true;
        }
        self.compared = Some(self.compared.unwrap_or(0) | roots);
        let mut marks = Marks { tested: path.marks.tested | roots, ..path.marks };
        for info in difference.symbols().map(|it| &symbols[it]) {
            marks.wrapped |= if info.is_wrapped || info.is_overflowed { info.roots } else { 0 };
            self.overflowed |= if info.is_overflowed { info.roots } else { 0 };
        }
        if marks != path.marks {
            Rc::make_mut(path).marks = marks;
        }
        let is_hostile = symbols.is_hostile(difference);
        let counters = Vec::from_iter(difference.symbols().filter(|&it| symbols[it].trust == Trust::Derived));
        counters.iter().for_each(|&it| symbols[it].roots |= roots);
        counters.is_empty() || !is_hostile
    }
}
