//! The condition of a guard, written with an oracle or with the project's own validator.

use super::context::Context;
use super::expr::Expr;
use super::oracles::{Memory, Test};
use super::validator;
use crate::analysis::layered;
use crate::c::{Type, library};
use crate::checks::{self, Shape};
use crate::finding::{Gap, Refusal, Status};
use crate::policy::layer::Rule;
use crate::policy::{Checked, Validator};

/// One value, and what a guard is to check of it.
#[derive(Clone)]
pub struct ValueCheck {
    pub value: Expr,
    pub ty: Type,
    pub tests: Vec<Test>,
    pub allows_null: bool,
    /// A pointer through which the value is reached, and which may be NULL.
    pub holder: Option<Expr>,
    /// A call that is to be assigned to `value` where the condition first needs it.
    pub fetch: Option<Expr>,
}

impl ValueCheck {
    pub fn new(value: Expr, ty: Type, tests: Vec<Test>, allows_null: bool) -> Self {
        let is_offset = tests.iter().any(Test::is_of_offset);
        let mut check = Self { value, ty, tests, allows_null, holder: None, fetch: None };
        check.allows_null &=
            !check.is_of_number() && !is_offset && check.test().shape() != Some(Shape::Descriptor);
        check
    }

    /// The first test of the value itself, which gives the guard its name.
    pub fn test(&self) -> &Test {
        self.tests.iter().find(|it| it.is_of_value()).unwrap_or(&self.tests[0])
    }

    pub fn is_of_number(&self) -> bool {
        matches!(self.test(), Test::Range(_))
    }

    /// The expressions that the tests evaluate besides the value.
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        self.tests.iter().flat_map(Test::operands)
    }

    /// Has the tests name `new` wherever they name `old`.
    pub fn rename(&mut self, old: &Expr, new: &Expr) {
        for test in &mut self.tests {
            if let Test::Memory(Memory { at, size, count, .. }) = test {
                size.iter_mut().chain(count).chain([at]).for_each(|it| *it = it.replace(old, new));
            }
        }
    }

    pub fn with(&self, test: Test) -> Self {
        Self { tests: vec![test], ..self.clone() }
    }

    /// The condition that holds when the value passes, or else when it fails.
    pub fn condition(&self, context: &Context, passes: bool) -> Expr {
        let mut fetch = self.fetch.clone().map(|call| self.value.binary("=", call));
        let is_null = |value: &Expr| value.binary(if passes { "==" } else { "!=" }, Expr::text("NULL"));
        // The cases in which there is nothing to check.
        let mut exemptions: Vec<Expr> = self.holder.iter().map(is_null).collect();
        // Compilers warn of an address that is compared with NULL.
        if self.allows_null && !self.value.is_address() {
            exemptions.push(is_null(&fetch.take().unwrap_or_else(|| self.value.clone())));
        }
        if let Test::Memory(Memory { count: Some(count), may_be_empty: true, .. }) = self.test() {
            exemptions.push(count.binary(if passes { "<=" } else { ">" }, Expr::number(0)));
        }
        if self.tests.iter().all(|it| matches!(it, Test::Range(range) if range.may_be_negative)) {
            let value = fetch.take().unwrap_or_else(|| self.value.clone());
            exemptions.push(value.binary(if passes { "<=" } else { ">" }, Expr::number(0)));
        }
        let (all, any) = if passes { ("&&", "||") } else { ("||", "&&") };
        if self.lacks_only_null(context) {
            let value = fetch.take().unwrap_or_else(|| self.value.clone());
            let test = value.binary(if passes { "!=" } else { "==" }, Expr::text("NULL"));
            return exemptions.into_iter().rfold(test, |test, it| it.binary(any, test));
        }
        if let [Test::OneOf(known)] = &self.tests[..] {
            let is = |it: &Expr| {
                fetch
                    .take()
                    .unwrap_or_else(|| self.value.clone())
                    .binary(if passes { "==" } else { "!=" }, it.clone())
            };
            let terms = exemptions.into_iter().chain(known.iter().map(is));
            return terms.reduce(|a, b| a.binary(any, b)).unwrap_or(Expr::number((!passes).into()));
        }
        let is_compared = fetch.is_none() && self.is_compared(context);
        let calls = match is_compared {
            true => self.tests.iter().flat_map(|it| self.comparisons(context, it, passes)).collect(),
            false => Vec::from_iter(
                self.calls(context, fetch).into_iter().map(|it| if passes { it } else { it.prefixed("!") }),
            ),
        };
        let calls = self.tests.iter().flat_map(|it| it.preconditions(passes)).chain(calls);
        let terms = exemptions.into_iter().chain(calls.reduce(|a, b| a.binary(all, b)));
        terms.reduce(|a, b| a.binary(any, b)).unwrap_or(Expr::number(passes.into()))
    }

    /// Whether it is written as comparisons. A platform's code does without the header of oracles.
    fn is_compared(&self, context: &Context) -> bool {
        context.is_on_platform()
            && self
                .tests
                .iter()
                .all(|it| matches!(it, Test::Range(_)) && self.validator(context, it).is_none())
    }

    fn comparisons(&self, context: &Context, test: &Test, passes: bool) -> Vec<Expr> {
        let Test::Range(range) = test else { return Vec::new() };
        let [of, min, max] =
            [&range.of, &range.min, &range.max].map(|it| it.replace(&Expr::subject(), &self.value));
        let has_no_sign =
            |ty: &Type| matches!(context.function.unit.resolve(ty), Type::Number(it) if !it.is_signed);
        let (is_unsigned, is_natural) =
            (test.is_of_value() && has_no_sign(&self.ty), min.as_number() >= Some(0));
        let lower = (!(is_unsigned && min.as_number().is_some_and(|it| it <= 0)))
            .then(|| of.binary(if passes { ">=" } else { "<" }, min));
        // `count - 1` wraps where an unsigned count is 0.
        let (operators, limit) = max.predecessor_of().map_or((["<=", ">"], max), |it| (["<", ">="], it));
        // Compilers warn where the signs of two operands differ.
        let is_size = limit.to_string().contains("sizeof")
            || limit.as_local(&context.function).is_some_and(|it| has_no_sign(&context.function[it].ty));
        let of = if is_size && is_natural && !is_unsigned { of.cast("unsigned long".into()) } else { of };
        let upper = of.binary(operators[usize::from(!passes)], limit);
        lower.into_iter().chain([upper]).collect()
    }

    fn lacks_only_null(&self, context: &Context) -> bool {
        !self.allows_null && self.is_made_by_layer(context)
    }

    pub fn refuse_repeat(&self, context: &Context) -> Result<(), Refusal> {
        match self.allows_null && self.is_made_by_layer(context) {
            true => Err(Refusal::Unfit(format!(
                "The boundary layer has made that check of `{}` already.",
                self.value
            ))),
            false => Ok(()),
        }
    }

    /// Whether a boundary layer has checked all that the tests ask, of any value but NULL.
    pub fn is_made_by_layer(&self, context: &Context) -> bool {
        let Some(clause) = layered::clause(context.policy, context.finding) else { return false };
        let is_null = context.finding.gap == Some(Gap::Null);
        let is_proved = |test: &Test| match test {
            Test::Memory(Memory { shape, at, size, count: None, .. }) if *at == Expr::subject() => {
                match (&clause.rule, shape) {
                    (Rule::String, Shape::Prefix) => clause.is_copied(),
                    (Rule::String, Shape::String | Shape::Readable) => clause.is_copied() && size.is_none(),
                    (Rule::Strings, Shape::Vector | Shape::Strings) => clause.is_copied(),
                    (Rule::Strings, Shape::WritableStrings) => clause.is_copied() && clause.is_writable,
                    (Rule::Strings, Shape::Readable) => clause.is_copied() && is_null,
                    (Rule::Strings, Shape::Writable) => clause.is_copied() && clause.is_writable && is_null,
                    // The host may take an object for a larger one.
                    (Rule::Object, Shape::Readable) => is_null && size.is_none(),
                    (Rule::Object, Shape::Writable) => is_null && clause.is_writable && size.is_none(),
                    _ => false,
                }
            }
            // Static analysis has found the array long enough for this use.
            Test::Memory(Memory { shape: Shape::Readable, at, may_be_empty: true, .. }) => {
                *at == Expr::subject()
                    && matches!(clause.rule, Rule::Array(_))
                    && (is_null || context.finding.status == Status::Guarded)
            }
            _ => false,
        };
        self.holder.is_none() && self.tests.iter().all(is_proved)
    }

    /// The oracle or validator that makes the check.
    pub fn checker(&self, context: &Context) -> String {
        if self.lacks_only_null(context) {
            return "a test for NULL".into();
        } else if self.is_compared(context) {
            return "a comparison".into();
        }
        let test = self.test();
        self.validator(context, test).map_or(oracle(test).to_owned(), |it| it.function.clone())
    }

    /// Whether the victim's own memory or handles would pass.
    pub fn is_only_mapped(&self, context: &Context) -> bool {
        checks::built_in(&self.checker(context)).is_some_and(|it| it.is_only_mapped)
    }

    /// The calls that all have to return non-zero. `fetch` stands for the value where it is first tested.
    pub fn calls(&self, context: &Context, mut fetch: Option<Expr>) -> Vec<Expr> {
        let call = |test: &Test| {
            let value = fetch.take_if(|_| test.is_of_value()).unwrap_or_else(|| self.value.clone());
            self.call(context, test, value)
        };
        self.tests.iter().map(call).collect()
    }

    fn call(&self, context: &Context, test: &Test, value: Expr) -> Expr {
        let (unit, subject) = (&context.function.unit, Expr::subject());
        let element = match unit.pointee(&self.ty) {
            Some(target) if unit.is_complete(&target) => self.value.prefixed("*").size(),
            _ => Expr::number(1),
        };
        let (first, rest) = match test {
            Test::Memory(memory) => {
                let usual = match memory.shape {
                    Shape::Code => None,
                    Shape::Block => memory.owner.is_none().then(|| Expr::number(1)),
                    Shape::Opaque if memory.owner.is_some() => Some(element.clone()),
                    Shape::String => Some(Expr::text("CIVGUARD_STRING_MAX")),
                    Shape::Vector | Shape::Strings | Shape::WritableStrings => {
                        Some(Expr::text("CIVGUARD_VECTOR_MAX"))
                    }
                    shape => handle_kind(shape).map(Expr::text).or(Some(element.clone())),
                };
                (&memory.at, memory.count.iter().cloned().chain(memory.size.clone().or(usual)).collect())
            }
            Test::Range(range) => (&range.of, vec![range.min.clone(), range.max.clone()]),
            Test::Terminator | Test::Text | Test::OneOf(_) | Test::Copy => (&subject, Vec::new()),
            Test::Unchanged(saved) => (&subject, vec![saved.clone()]),
            Test::HandedOut { ledger, .. } => (&subject, vec![ledger.prefixed("&")]),
        };
        let first = first.replace(&subject, &value);
        let rest = rest.iter().map(|it| it.replace(&subject, &self.value));
        let Some(validator) = self.validator(context, test) else {
            let owner = if let Test::Memory(memory) = test { memory.owner.clone() } else { None };
            return Expr::call(oracle(test), [first].into_iter().chain(rest).chain(owner));
        };
        let (size, bounds) = match validator.checks {
            Checked::Pointer if test.shape() == Some(Shape::Opaque) => (None, Vec::new()),
            Checked::Pointer | Checked::String => (rest.reduce(|a, b| a.binary("*", b)), Vec::new()),
            Checked::Scalar => (None, rest.collect()),
            Checked::Handle => (None, Vec::new()),
        };
        let names = ["{value}", "{size}", "{min}", "{max}"].into_iter();
        let arguments = [first, size.unwrap_or(element)].into_iter().chain(bounds);
        let access = if test.shape() == Some(Shape::Readable) { &validator.read } else { &validator.write };
        let placeholders = names.zip(arguments).chain([("{access}", Expr::text(access))]);
        validator::call(context, validator, &Vec::from_iter(placeholders))
    }

    fn validator<'a>(&self, context: &Context<'a>, test: &Test) -> Option<&'a Validator> {
        let kind = match test.shape() {
            _ if !test.is_of_value() || test.is_of_offset() => return None,
            Some(Shape::Readable | Shape::Writable | Shape::Block) => Checked::Pointer,
            Some(Shape::String | Shape::Prefix) => Checked::String,
            Some(shape) => handle_kind(shape).map(|_| Checked::Handle)?,
            None => matches!(test, Test::Range(_)).then_some(Checked::Scalar)?,
        };
        // A validator that is told no size cannot keep a string within a buffer.
        let is_bounded = matches!(test, Test::Memory(Memory { shape: Shape::String, size: Some(_), .. }));
        let unit = &context.function.unit;
        let is_object = test.shape() == Some(Shape::Opaque)
            && unit.pointee(&self.ty).is_some_and(|it| unit.is_complete(&it));
        validator::find(context, kind, &self.ty)
            .or_else(|| validator::find(context, Checked::Pointer, &self.ty).filter(|_| is_object))
            .filter(|it| !is_bounded || it.arguments.iter().any(|it| it.contains("{size}")))
    }
}

fn handle_kind(shape: Shape) -> Option<&'static str> {
    match shape {
        Shape::Stream => Some("CIVGUARD_STREAM"),
        Shape::Descriptor => Some("CIVGUARD_DESCRIPTOR"),
        Shape::Opaque => Some("CIVGUARD_OPAQUE"),
        _ => None,
    }
}

fn oracle(test: &Test) -> &'static str {
    match test {
        Test::Memory(Memory { shape, count, owner, .. }) => {
            let proved = match (*shape, owner) {
                (Shape::Opaque, Some(_)) | (Shape::Block, None) => Shape::Readable,
                (shape, _) => handle_kind(shape).map_or(shape, |_| Shape::Handle),
            };
            let parameters =
                1 + usize::from(!matches!(proved, Shape::Code | Shape::Block)) + usize::from(count.is_some());
            checks::oracle_for(proved, parameters, owner.is_some())
                .expect("a shape that no oracle proves gets no test")
        }
        Test::Range(_) => "is_in_domain",
        Test::Terminator => "a final NUL",
        Test::Text => "\"%s\"",
        Test::Unchanged(_) => "is_unchanged",
        Test::OneOf(_) => "a comparison",
        Test::Copy => library::COPY,
        Test::HandedOut { strikes: true, .. } => "civguard_take_back",
        Test::HandedOut { .. } => "was_handed_out",
    }
}
