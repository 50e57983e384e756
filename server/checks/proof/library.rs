//! Does to a state what a contract says that a call does.

use std::rc::Rc;

use smallvec::smallvec;

use super::judge::Operands;
use super::key::Key;
use super::linear::{Linear, Range};
use super::memory::{Place, size_of};
use super::run::Run;
use super::state::{Path, Region, Results, Scalar, Value, can_overlap};
use super::symbols::{ADDRESSES, Kind, ORDINARY, Trust};
use crate::c::Function;
use crate::checks::{Amount, Call, Effect, Operator, Requirement, Returned, Shape};
use crate::policy::Success;

impl Run<'_> {
    pub fn apply(&mut self, call: &Call, arguments: &[Value], ty: Scalar, mut path: Path) -> Results {
        let (function, operands) =
            (call.function, Operands::Values(call.function.arguments(call.expr), arguments));
        if call.contract.is_check() {
            return self.check(call, operands, ty, path);
        } else if let Some(results) = self.find_terminator(call, arguments, &path) {
            return results;
        } else if let Some(cursor) = call.contract.cursor() {
            return self.split(call, cursor, arguments, path);
        }
        // The result and the new lengths speak of memory as it was before the call.
        let amount = |run: &mut Self, path: &mut Path, amount: &Amount<usize>| {
            run.amount(function, &call.amount(amount).unwrap_or(Amount::Unknown), operands, path)
        };
        let result = match &call.contract.result {
            Some(
                Returned::Exactly(it)
                | Returned::AtMost(it)
                | Returned::Block(it)
                | Returned::Duplicate(it)
                | Returned::Overflows(_, it),
            ) => amount(self, &mut path, it),
            Some(
                Returned::Inside(it)
                | Returned::Magnitude(it)
                | Returned::MadeFrom(it)
                | Returned::Counted(it, _)
                | Returned::StringOr(it, _),
            ) => arguments[*it].clone(),
            Some(Returned::Token(_)) | None => Value::new(0, ty),
        };
        let effects = call.contract.ensures.iter().map(|effect| match *effect {
            Effect::Copies { size: ref it, .. } | Effect::HasLength { length: ref it, .. } => {
                (effect, amount(self, &mut path, it).number)
            }
            Effect::CopiesPrefix { to, from, ref most } => {
                let (most, length) =
                    (amount(self, &mut path, most).number, self.length(&mut path, &arguments[from]));
                // What follows the copy is taken to be a NUL, if there is room for one.
                let room =
                    arguments[to].extent(&self.symbols).map(|it| it.start + &it.size - &arguments[to].number);
                let is_full = room.is_some_and(|it| path.facts.proves(&self.symbols, &(&most - &it)));
                (effect, if is_full { length } else { self.least(&mut path, &length, &most) })
            }
        });
        let effects = Vec::from_iter(effects);
        for requirement in call.requires().into_iter().filter(|_| call.contract.copy().is_none()) {
            if let Requirement::Memory { shape: Shape::Writable, at, size, .. } = requirement {
                let at = self.amount(function, &at, operands, &mut path);
                let size =
                    size.and_then(|it| self.amount(function, &it, operands, &mut path).number.as_constant());
                let (at, size) = written_stretch(&at, size);
                // What is scanned from a hostile string is hostile.
                let input = call
                    .contract
                    .scans_string()
                    .then(|| self.symbols.trust_of_contents(&arguments[0].number));
                self.overwrite(&mut path, &at, size, None);
                if let Some(trust @ (Trust::Hostile | Trust::Subject)) = input {
                    Rc::make_mut(&mut path).note_written(at, size, trust);
                }
            }
        }
        for (effect, amount) in effects {
            match *effect {
                Effect::Copies { to, from, .. } => {
                    let ((start, size), from) =
                        (written_stretch(&arguments[to], amount.as_constant()), &arguments[from].number);
                    if start == arguments[to].number {
                        self.copy(&mut path, &start, from, size);
                        continue;
                    }
                    let trust = path
                        .trust_behind(&self.symbols, from)
                        .unwrap_or_default()
                        .max(self.symbols.trust_of_contents(from));
                    self.forget(&mut path, |_, it| {
                        it.address.terms == start.terms && can_overlap((&it.address, it.size), (&start, size))
                    });
                    if trust >= Trust::Hostile {
                        Rc::make_mut(&mut path).note_written(start, size, trust);
                    }
                }
                Effect::HasLength { to, .. } | Effect::CopiesPrefix { to, .. } => {
                    self.set_length(&mut path, &arguments[to].number, amount)
                }
            }
        }
        let Some(to) = call.contract.computed() else { return self.returned(call, result, ty, path) };
        let (unit, argument) = (&function.unit, function.arguments(call.expr)[to]);
        let target = Scalar::of(unit, &unit.pointee(&function.type_of(argument)).unwrap_or_default());
        let place = Place {
            pointer: arguments[to].clone(),
            ty: target,
            key: Key::behind(function, argument).unwrap_or(Key::Element),
        };
        let outcomes = self.checked(&result.number, target, path);
        self.map(outcomes, |run, path, (value, fits)| {
            run.store(path, &place, value);
            Value::new(i128::from(!fits), Scalar::Bool)
        })
    }

    /// A pointer into what `given` points to, or NULL.
    fn search(&mut self, call: &Call, given: Value, mut path: Path) -> Results {
        let (mut null, trust) = (path.clone(), path.trust_at(&self.symbols, &given.number, 1));
        let offset = self.symbols.fresh(Range::new(0, ADDRESSES.high), Kind::Position, trust);
        self.symbols[offset].roots |= self.symbols.roots(&given.number);
        let found = Value { ty: Scalar::Pointer, ..given.with(&given.number + &offset.into()) };
        if call.requires().iter().any(|it| matches!(it, Requirement::Memory { shape: Shape::String, .. })) {
            let length = self.length(&mut path, &given);
            self.assume(&mut path, length - &offset.into(), false);
        }
        self.assume(&mut path, &found.number - 1, false);
        // The attacker can make the search fail.
        Rc::make_mut(&mut null).marks.refused |= self.symbols.roots(&given.number);
        smallvec![(path, found), (null, Value::new(0, Scalar::Pointer))]
    }

    /// Gives the string that the argument `cursor` points to, and leaves the rest of it there.
    fn split(&mut self, call: &Call, cursor: usize, arguments: &[Value], mut path: Path) -> Results {
        let argument = call.function.arguments(call.expr)[cursor];
        let key = Key::behind(call.function, argument).unwrap_or(Key::Element);
        let place = Place { pointer: arguments[cursor].clone(), ty: Scalar::Pointer, key };
        let token = self.load(&mut path, &place, argument);
        let rests = self.search(call, token.clone(), path);
        self.map(rests, |run, path, rest| {
            run.store(path, &place, rest);
            token.clone()
        })
    }

    /// `given` is the amount or the argument that the contract's result speaks of.
    fn returned(&mut self, call: &Call, given: Value, ty: Scalar, mut path: Path) -> Results {
        let value = match call.contract.result {
            Some(Returned::Exactly(_)) => self.convert(&mut path, Value { ty: Scalar::Unknown, ..given }, ty),
            Some(Returned::AtMost(_)) => {
                let count = self.made_from(ty, &[&given.number]);
                _ = (
                    self.assume(&mut path, &count.number + 1, true),
                    self.assume(&mut path, given.number - &count.number, true),
                );
                count
            }
            Some(Returned::Inside(_)) => {
                return self.search(call, given, path);
            }
            Some(Returned::Block(_) | Returned::Duplicate(_)) => {
                let is_string = matches!(call.contract.result, Some(Returned::Duplicate(_)));
                let kind = Kind::Pointer(Some(&given.number + i128::from(is_string)));
                let block = Linear::from(self.symbols.fresh(Scalar::Pointer.range(), kind, Trust::Trusted));
                // The attacker can have a copy of its own string refused.
                let refused = call.contract.owner.map(|_| path.clone());
                if is_string {
                    self.set_length(&mut path, &block, given.number.clone());
                }
                if let Some(mut refused) = refused {
                    Rc::make_mut(&mut refused).marks.refused |= self.symbols.roots(&given.number);
                    self.assume(&mut path, &block - 1, false);
                    return smallvec![
                        (path, Value::new(block, Scalar::Pointer)),
                        (refused, Value::new(0, Scalar::Pointer))
                    ];
                }
                Value::new(block, Scalar::Pointer)
            }
            Some(Returned::Magnitude(_)) => {
                let (natural, negative) = self.compare(">=", &given, &Value::new(0, Scalar::INT), path);
                let negated = negative.map(|mut path| {
                    let value = self.unary(&mut path, "-", given.clone());
                    (path, value)
                });
                return natural.map(|path| (path, given)).into_iter().chain(negated).collect();
            }
            Some(Returned::MadeFrom(_)) => {
                let value = self.made_from(ty, &[&given.number]);
                // No test of a string says anything about the number that it spells.
                for symbol in value.number.symbols().filter(|_| given.ty == Scalar::Pointer) {
                    self.symbols[symbol].trust = path.trust_at(&self.symbols, &given.number, 1);
                }
                value
            }
            Some(Returned::Counted(_, most)) => {
                let count = self.made_from(ty, &[&given.number]);
                self.confine(&mut path, &count.number, Range::new(0, most));
                count
            }
            Some(Returned::StringOr(..)) => {
                let string = self.made_from(Scalar::Pointer, &[&given.number]);
                let start = string.number.clone();
                let region =
                    Region { shape: Shape::String, start, size: None, or_null: false, is_only_mapped: true };
                Rc::make_mut(&mut path).regions.push(region);
                string
            }
            Some(Returned::Overflows(..) | Returned::Token(_)) | None => {
                Value::fresh(&mut self.symbols, ty, Trust::Trusted)
            }
        };
        smallvec![(path, value)]
    }

    /// A check splits the path: where it accepts, all that it proves is known.
    fn check(&mut self, call: &Call, operands: Operands, ty: Scalar, mut refused: Path) -> Results {
        let (mut accepted, mut is_possible, mut roots) = (refused.clone(), true, 0);
        let owner = call.contract.owner.and_then(|it| call.argument(it));
        let is_only_mapped = call.contract.is_only_mapped
            || owner.is_some_and(|it| !self.project.is_attacker(call.function, it));
        let is_read_only = self.asks_only_to_read(call, operands, &refused);
        for proved in call.proves() {
            let values = proved
                .amounts()
                .into_iter()
                .map(|it| self.amount(call.function, it, operands, &mut accepted));
            let values = Vec::from_iter(values);
            if matches!(proved, Requirement::Memory { .. }) && values[0].ty == Scalar::Pointer {
                self.symbols.take_for_address(&values[0].number);
            }
            let amounts = Vec::from_iter(values.into_iter().map(|it| it.number));
            amounts.iter().for_each(|it| _ = self.note_comparison(&mut accepted, it));
            is_possible &= match (proved, &amounts[..]) {
                (Requirement::Memory { shape, or_null, .. }, [start, size @ ..]) => {
                    let shape =
                        if shape == Shape::Writable && is_read_only { Shape::Readable } else { shape };
                    roots |= self.symbols.roots(start);
                    let is_empty = !size.iter().all(|it| accepted.facts.proves(&self.symbols, &(it - 1)));
                    Rc::make_mut(&mut accepted).regions.push(Region {
                        shape,
                        start: start.clone(),
                        size: size.first().cloned(),
                        or_null,
                        is_only_mapped,
                    });
                    for size in size {
                        self.assume(&mut accepted, -&(start + size) + Scalar::Pointer.range().high, false);
                    }
                    or_null
                        || is_empty
                        || matches!(shape, Shape::Descriptor | Shape::Own)
                        || self.assume(&mut accepted, start - 1, false)
                }
                (Requirement::AtMost(..), [low, high]) => self.assume(&mut accepted, high - low, true),
                (Requirement::Equal(..), [a, b]) => {
                    Rc::make_mut(&mut accepted).facts.assume_zero(&self.symbols, &(a - b), true)
                }
                _ => true,
            };
            Rc::make_mut(&mut accepted).marks.accepted |=
                amounts.iter().fold(0, |all, it| all | self.symbols.roots(it));
        }
        Rc::make_mut(&mut refused).marks.refused |=
            if roots == 0 { accepted.marks.accepted & !refused.marks.accepted } else { roots };
        let is_error = call.contract.success == Success::Zero && matches!(ty, Scalar::Integer { .. });
        let ty = if is_error { ty } else { Scalar::INT };
        let (zero, other) = (Value::new(0, ty), Value::fresh(&mut self.symbols, ty, Trust::Trusted));
        let (yes, no) = match call.contract.success {
            Success::Nonzero => {
                self.assume(&mut accepted, &other.number - 1, false);
                (other, Some(zero))
            }
            Success::Zero => {
                Rc::make_mut(&mut refused).facts.assume_nonzero(&self.symbols, &other.number);
                (zero, Some(other))
            }
            Success::Returning => (other, None),
        };
        is_possible.then_some((accepted, yes)).into_iter().chain(no.map(|it| (refused, it))).collect()
    }

    /// Whether the flags of a check can leave writing out. Those that the source does not show are taken to be right.
    fn asks_only_to_read(&self, call: &Call, operands: Operands, path: &Path) -> bool {
        let Some(access) = &call.contract.access else { return false };
        let Some(flags) = call.argument(access.parameter).and_then(|it| operands.value(it)) else {
            return false;
        };
        match path.facts.range(&self.symbols, &flags.number).single() {
            Some(flags) => access.asks_to_write(&call.function.unit, flags) == Some(false),
            None => self.symbols.is_hostile(&flags.number),
        }
    }

    /// The value of an amount of a requirement or an effect.
    pub fn amount(
        &mut self,
        function: &Function,
        amount: &Amount,
        operands: Operands,
        path: &mut Path,
    ) -> Value {
        let operand = amount.operand().and_then(|it| operands.value(it));
        let number = match (amount, operand) {
            (&Amount::Number(number), _) => number.into(),
            (Amount::Value(_) | Amount::Address(_), Some(value)) => return value.clone(),
            (Amount::Length(_), Some(string)) => self.length(path, string),
            (&Amount::Digits(_, radix), Some(value)) => self.digits(path, value, radix.into()),
            (Amount::Size(_), _) => operands.size(function).unwrap_or_else(|| self.symbols.unknown_size()),
            (&Amount::PointeeSize(argument), _) => {
                let call = function[argument].parent.unwrap_or(argument);
                let index = function.arguments(call).iter().position(|&it| it == argument);
                let declared = function
                    .signature(call)
                    .zip(index)
                    .and_then(|(it, index)| it.parameters.get(index).cloned());
                let target = function.unit.pointee(&declared.unwrap_or_else(|| function.type_of(argument)));
                target.and_then(|it| size_of(&function.unit, &it)).unwrap_or(1.into())
            }
            (Amount::Binary(operator, left, right), _) => {
                let [left, right] = [left, right].map(|it| self.amount(function, it, operands, path));
                let [a, b] = [&left, &right].map(|it| path.facts.unwrapped(&self.symbols, &it.number));
                return left.with(match operator {
                    Operator::Add => a + &b,
                    Operator::Subtract => a - &b,
                    Operator::Multiply => self.product(path, &a, &b),
                    Operator::Min => self.least(path, &a, &b),
                    Operator::Max => &a + &b - &self.least(path, &a, &b),
                });
            }
            _ => self.symbols.unknown_size(),
        };
        Value::new(number, Scalar::Unknown)
    }

    fn least(&mut self, path: &mut Path, a: &Linear, b: &Linear) -> Linear {
        if let Some((least, _)) =
            [(a, b), (b, a)].into_iter().find(|&(a, b)| path.facts.proves(&self.symbols, &(b - a)))
        {
            return least.clone();
        }
        let kind = if self.symbols.is_position(a) && self.symbols.is_position(b) {
            Kind::Position
        } else {
            Kind::Number
        };
        let low = self.symbols.widest(a).low.min(self.symbols.widest(b).low).max(Scalar::LONG.range().low);
        let least = Linear::from(self.result("min", a, b, Range::new(low, Scalar::SIZE.range().high), kind));
        let low = path.facts.range(&self.symbols, a).low.min(path.facts.range(&self.symbols, b).low);
        self.assume(path, &least - low.max(Scalar::LONG.range().low), false);
        // That the victim's own string may be short is no check.
        for limit in [a, b] {
            let is_test = limit.symbols().all(|it| self.symbols[it].kind != Kind::Position);
            self.assume(path, limit - &least, is_test);
        }
        least
    }

    /// How many characters a number takes when it is printed.
    fn digits(&mut self, path: &mut Path, value: &Value, radix: u128) -> Linear {
        let widest = value.ty.promoted().range();
        let range = path.facts.range(&self.symbols, &value.number).meet(widest).unwrap_or(widest);
        let count = |it: i128| i128::from(it.unsigned_abs().max(1).ilog(radix)) + 1;
        let negative = if radix == 10 { count(range.low) + 1 } else { count(widest.high - widest.low) };
        let most = count(range.high).max(if range.low < 0 { negative } else { 0 });
        match value.number.as_constant() {
            Some(_) => most.into(),
            None => {
                // The number's type limits them as a test would.
                let digits = Linear::from(self.symbols.derived(
                    Range::new(1, ORDINARY),
                    Kind::Number,
                    &[&value.number],
                ));
                self.confine(path, &digits, Range::new(1, most));
                digits
            }
        }
    }
}

/// The start and the size of what a write at `pointer` can change. It stays in its array, and else a size of 0
/// reaches to the object's end.
fn written_stretch(pointer: &Value, size: Option<i128>) -> (Linear, i128) {
    let array = pointer.array.as_ref().and_then(|it| Some((it.start.clone(), it.size.as_constant()?)));
    array.filter(|_| size.is_none()).unwrap_or_else(|| (pointer.number.clone(), size.unwrap_or(0)))
}
