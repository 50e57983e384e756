//! Writes the amounts of a requirement as C.

use super::{Memory, Test};
use crate::c::{ExprId, ExprKind, Function, Type};
use crate::checks::{self, Amount, Operator, Shape};
use crate::repair::expr::Expr;
use crate::repair::syntax;

/// Collects the tests for one value.
pub struct Writer<'f> {
    pub function: &'f Function,
    pub value: ExprId,
    pub tests: Vec<Test>,
}

impl<'f> Writer<'f> {
    pub fn new(function: &'f Function, value: ExprId) -> Self {
        Self { function, value, tests: Vec::new() }
    }

    /// Adds `test`, in the place of one that it covers, unless one covers it.
    pub fn add(&mut self, test: Test) {
        if self.tests.iter().any(|it| it.covers(&test)) {
            return;
        }
        match self.tests.iter_mut().find(|it| test.covers(it)) {
            Some(weaker) => *weaker = test,
            None => self.tests.push(test),
        }
    }

    /// The pointer that `argument` passes, with the subject for the value. `None` if anything else in it has side effects.
    pub fn pointer(&self, argument: ExprId) -> Option<Expr> {
        let function = self.function;
        if function.operands(argument).iter().any(|it| it.expr == self.value && !it.is_changed) {
            return Some(Expr::subject());
        }
        let pointer = function.uncast(argument);
        let is_of_value = |part: ExprId| function.ancestors(part).any(|it| it == self.value);
        let is_pure = syntax::parts(function, pointer)
            .into_iter()
            .all(|it| !syntax::has_effect(function, it) || is_of_value(it));
        is_pure
            .then(|| Expr::of(function, pointer).replace(&Expr::of(function, self.value), &Expr::subject()))
    }

    /// `None` if the source does not show the amount, or if working it out has side effects.
    pub fn amount(&mut self, amount: &Amount) -> Option<Expr> {
        Some(match amount {
            &Amount::Value(expr) => {
                syntax::is_pure(self.function, expr).then(|| Expr::of(self.function, expr))?
            }
            &Amount::Length(string) => self.length(string, None)?,
            &Amount::PointeeSize(argument) => {
                Expr::size_of_type(declared_pointee(self.function, argument)?.declare("")?)
            }
            Amount::Binary(operator, left, right) => match (operator, &**left) {
                (Operator::Min, &Amount::Length(string)) => self.length(string, Some(right))?,
                _ => {
                    let (left, right) = (self.amount(left)?, self.amount(right)?);
                    match (operator, left.as_number(), right.as_number()) {
                        (Operator::Add, _, Some(number)) => left.plus(number),
                        (Operator::Add, ..) => left.binary("+", right),
                        (Operator::Subtract, ..) => left.binary("-", right),
                        (Operator::Multiply, ..) => left.binary("*", right),
                        (_, Some(_), Some(_)) => Expr::number(most(self.function, amount)?),
                        (Operator::Min, ..) => left.binary("<", right.clone()).choose(left, right),
                        (Operator::Max, ..) => left.binary(">", right.clone()).choose(left, right),
                    }
                }
            },
            _ => Expr::number(most(self.function, amount)?),
        })
    }

    /// The string may be the attacker's too, so it is tested before it is measured.
    fn length(&mut self, string: ExprId, limit: Option<&Amount>) -> Option<Expr> {
        let (function, at) = (self.function, self.pointer(string)?);
        let (name, shape, size) = match limit {
            // C99 has no `strnlen`.
            Some(limit) if function.unit.knows("strnlen".into()) => {
                ("strnlen", Shape::Prefix, Some(self.amount(limit)?))
            }
            Some(_) => return None,
            None => ("strlen", Shape::String, None),
        };
        let is_array = matches!(function.unit.resolve(&function.type_of(string)), Type::Array(..));
        if !is_array && !at.is_constant() {
            self.add(Test::Memory(Memory { at: at.clone(), ..Memory::new(shape, size.clone()) }));
        }
        let is_text = syntax::is_text(function, &function.type_of(function.uncast(string)));
        let text = if is_text || at.is_constant() { at } else { at.cast("const char *".into()) };
        Some(Expr::call(name, [text].into_iter().chain(size)))
    }
}

/// What the callee takes `argument` to point to.
pub fn declared_pointee(function: &Function, argument: ExprId) -> Option<Type> {
    let call = function[argument].parent?;
    let index = function.arguments(call).iter().position(|&it| it == argument)?;
    let declared = function.signature(call).and_then(|it| it.parameters.get(index).cloned());
    let targets = declared.into_iter().chain([function.type_of(argument)]);
    targets.filter_map(|it| function.unit.pointee(&it)).find(|it| function.unit.is_complete(it))
}

/// The amounts whose sum it is.
pub fn terms(amount: &Amount) -> Vec<&Amount> {
    match amount {
        Amount::Binary(Operator::Add, left, right) => [terms(left), terms(right)].concat(),
        term => vec![term],
    }
}

/// The most that it can be, where the source shows that.
pub fn most(function: &Function, amount: &Amount) -> Option<i128> {
    match amount {
        &Amount::Number(number) => Some(number),
        &Amount::Value(expr) => function.constant(expr),
        &Amount::PointeeSize(it) => Some(function.unit.layout(&declared_pointee(function, it)?)?.size.into()),
        &Amount::Length(string) => match &function[function.uncast(string)].kind {
            ExprKind::String(text) => checks::literal_bytes(text).len().try_into().ok(),
            _ => None,
        },
        &Amount::Digits(number, radix) => {
            let bytes = function.unit.layout(&function.type_of(number)).map_or(8, |it| it.size.clamp(4, 8));
            let digits = |value: i128| i128::from(value.checked_ilog(radix.into()).unwrap_or(0)) + 1;
            Some(match function.constant(number).filter(|&it| it >= 0) {
                Some(value) => digits(value),
                None => digits((1 << (8 * bytes)) - 1) + i128::from(radix == 10),
            })
        }
        Amount::Binary(operator, left, right) => {
            match (operator, most(function, left), most(function, right)) {
                (Operator::Min, left, right) => left.into_iter().chain(right).min(),
                (Operator::Max, left, right) => Some(left?.max(right?)),
                (Operator::Add, left, right) => left?.checked_add(right?),
                (Operator::Multiply, left, right) => left?.checked_mul(right?),
                (Operator::Subtract, ..) => None,
            }
        }
        _ => None,
    }
}
