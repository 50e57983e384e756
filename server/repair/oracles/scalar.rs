//! The bounds of an integer, from the array, buffer or enum that it is used with. None is ever made up.

use super::amount::{self, Writer};
use super::capacity::{Capacity, capacity};
use super::{Choice, MOST_DEPTH, Range, Test, use_of};
use crate::c::{ExprId, ExprKind, Function, Type, Use, UseKind};
use crate::checks::{Amount, Operator, Requirement, Shape};
use crate::finding::{Check, Refusal};
use crate::policy::Checked;
use crate::repair::context::Context;
use crate::repair::expr::{self, Expr};
use crate::repair::{holder, syntax, validator, words};

/// A range, with the value of its upper end where that is known.
struct Limit {
    range: Range,
    greatest: Option<i128>,
}

/// What is added to a value before it is used.
#[derive(Clone, Default)]
struct Offset {
    /// Each term, with whether it is added rather than subtracted.
    terms: Vec<(bool, Expr)>,
    literal: i128,
    /// The sum of the terms, if one is not constant.
    is_variable: bool,
    constant: i128,
}

pub fn for_use(context: &Context, value: ExprId) -> Result<Choice, Refusal> {
    let function = &*context.function;
    let text = Expr::of(function, value);
    let whole_loop = match use_of(function, value) {
        Some(Use { kind: UseKind::LoopBound { comparison, .. }, .. }) => function[comparison].stmt,
        _ => None,
    };
    let derived = || {
        // Every use in the same statement has to be safe.
        let is_sibling = |it: &&Use| {
            it.operand == value
                || (function[it.operand].stmt == function[value].stmt
                    && syntax::is_pure(function, value)
                    && text.is_at(function, it.operand))
        };
        let uses = function.uses().iter().filter(is_sibling);
        let limits = uses.flat_map(|&it| limits(context, it, 0)).chain(refilled(function, value));
        tightest(limits.filter(|it| it.can_fail(function, value) && !it.range.max.reads(&text)).collect())
    };
    let tests = match given_range(context, &text).map(|it| vec![Test::Range(it)]).or_else(derived) {
        Some(tests) => tests,
        None => by_type(context, &text, &function.type_of(value))?,
    };
    Ok(Choice { tests, accepts_null: false, whole_loop })
}

/// For `size - stream.left` anywhere, where the function gives `stream.left` that very size: what is left is no more.
fn refilled(function: &Function, value: ExprId) -> Option<Limit> {
    let ExprKind::Binary("-", whole, left) =
        function[function[syntax::with_casts(function, value)].parent?].kind
    else {
        return None;
    };
    let (own, size) = (Expr::of(function, value), Expr::of(function, function.uncast(whole)));
    let mut given = function
        .ast
        .exprs()
        .filter_map(|(_, it)| match it.kind {
            ExprKind::Assign { operator: "=", target, value } if own.is_at(function, target) => {
                Some(Expr::of(function, function.uncast(value)))
            }
            _ => None,
        })
        .peekable();
    let fits = function.uncast(left) == value
        && syntax::is_pure(function, whole)
        && given.peek().is_some()
        && given.all(|it| it == size);
    fits.then(|| Limit { range: Range::new(Expr::number(0), size), greatest: function.constant(whole) })
}

/// The range that the user or the policy gives for `value` in the context's function.
pub fn given_range(context: &Context, value: &Expr) -> Option<Range> {
    let all = context.bound.into_iter().chain(&context.policy.fix.bounds);
    let mut own = all.filter(|it| it.function == context.function.name.as_str());
    let is_for = |unit: &str| Expr::text(unit) == *value || context.subject() == Some(Expr::text(unit));
    let bound = own.find(|it| is_for(&it.unit))?;
    Some(Range::new(Expr::text(&bound.min), Expr::text(&bound.max)))
}

pub fn by_type(context: &Context, value: &Expr, ty: &Type) -> Result<Vec<Test>, Refusal> {
    let knows_bounds = validator::find(context, Checked::Scalar, ty)
        .is_some_and(|it| !it.arguments.iter().any(|it| it.contains("{min}") || it.contains("{max}")));
    match given_range(context, value).or_else(|| enum_range(&context.function, ty)) {
        Some(range) => Ok(vec![Test::Range(range)]),
        None if knows_bounds => Ok(vec![Test::Range(Range::new(Expr::text(""), Expr::text("")))]),
        None if context.finding.check == Some(Check::Format) => Ok(vec![Test::of(Shape::Descriptor)]),
        None => {
            Err(Refusal::NeedsBound { function: context.function.name.to_string(), unit: value.to_string() })
        }
    }
}

/// Whether `function` compares or switches on `value` before `end`. If so, it expects values that a later
/// use could not take.
pub fn is_compared(function: &Function, value: &Expr, start: u32, end: u32) -> bool {
    let span = crate::text::Span { start, end: end.max(start) };
    syntax::exprs_in(function, span).filter(|&it| value.is_at(function, it)).any(|mention| {
        let mut outer = function.ancestors(mention);
        let top = function.ancestors(mention).last().unwrap_or(mention);
        let is_switch = function[top]
            .stmt
            .is_some_and(|it| matches!(function[it].kind, crate::c::StmtKind::Switch { .. }));
        is_switch
            || outer.any(|it| {
                matches!(function[it].kind, ExprKind::Binary("<" | "<=" | ">" | ">=" | "==" | "!=", ..))
            })
    })
}

/// Leaves out each range that is known to hold another.
fn tightest(mut limits: Vec<Limit>) -> Option<Vec<Test>> {
    limits.sort_by_key(|it| (it.greatest.is_none(), it.greatest));
    let mut kept: Vec<Limit> = Vec::new();
    for limit in limits {
        let is_implied = |it: &Limit| {
            it.range == limit.range
                || ((&it.range.min, it.range.may_be_negative)
                    == (&limit.range.min, limit.range.may_be_negative)
                    && limit.greatest.is_some())
        };
        if !kept.iter().any(is_implied) {
            kept.push(limit);
        }
    }
    (!kept.is_empty()).then(|| kept.into_iter().map(|it| Test::Range(it.range)).collect())
}

impl Limit {
    /// Whether the type of `value` holds any number outside the range.
    fn can_fail(&self, function: &Function, value: ExprId) -> bool {
        let Type::Number(number) = function.unit.resolve(&function.type_of(value)) else { return true };
        number.is_signed
            || self.range.min.as_number().is_none_or(|it| it > 0)
            || self.greatest.is_none_or(|it| it < (1 << (8 * number.bytes.min(8))) - 1)
    }
}

fn limits(context: &Context, used: Use, depth: usize) -> Vec<Limit> {
    let required = context.contracts().requirements(&context.function, used);
    match used.kind {
        UseKind::Index { .. } => Vec::from_iter(index(context, used)),
        UseKind::LoopBound { comparison, .. } => Vec::from_iter(loop_bound(context, used, comparison)),
        UseKind::Arithmetic => Vec::from_iter(arithmetic(&context.function, used, &required.all)),
        UseKind::Argument(index) => {
            let is_unknown = required.is_assumed || required.all.is_empty();
            let inside = is_unknown.then(|| in_callee(context, used, index, depth)).flatten();
            inside.unwrap_or_else(|| {
                required.all.iter().filter_map(|it| argument(context, used, index, it)).collect()
            })
        }
        UseKind::Deref { .. } | UseKind::Call | UseKind::Result => Vec::new(),
    }
}

/// The array and the index of an access.
fn subscript(function: &Function, access: ExprId) -> Option<(ExprId, ExprId)> {
    match function[access].kind {
        ExprKind::Index { base, index } => Some((base, index)),
        ExprKind::Deref(sum) | ExprKind::Member { base: sum, .. } => match function[sum].kind {
            ExprKind::Binary("+", base, index) => Some((base, index)),
            _ => None,
        },
        _ => None,
    }
}

fn index(context: &Context, used: Use) -> Option<Limit> {
    let function = &*context.function;
    let (array, index) = subscript(function, used.at)?;
    let offset = Offset::of(function, index, &|it| it == used.operand)?;
    // A pointer that is only compared with may lie just past the end.
    let pointer = function[used.at].parent.filter(|&it| matches!(function[it].kind, ExprKind::AddressOf(_)));
    let is_end = pointer.and_then(|it| holder::receiver(function, it)).is_some_and(|end| {
        let is_compared = |it: ExprId| {
            function[it].parent.is_some_and(|parent| match function[parent].kind {
                ExprKind::Assign { target, .. } => target == it,
                ref kind => matches!(kind, ExprKind::Binary("<" | "<=" | ">" | ">=" | "==" | "!=", ..)),
            })
        };
        end.is_local()
            && syntax::exprs_in(function, function.span)
                .filter(|&it| end.is_at(function, it))
                .all(is_compared)
    });
    let whole = capacity(context, array, false)?;
    let mut limit = offset.limit(&whole, i128::from(!is_end));
    // A table that is entered in its middle takes negative indexes.
    if !function.is_unsigned(index) {
        limit.range.min = limit.range.min.plus(-whole.behind.max(0));
    }
    Some(limit)
}

fn loop_bound(context: &Context, used: Use, comparison: ExprId) -> Option<Limit> {
    let function = &*context.function;
    let (array, index) = subscript(function, used.at)?;
    let ExprKind::Binary(operator, left, right) = function[comparison].kind else { return None };
    let is_value = |it| it == used.operand;
    let (counter, mut offset) = match Offset::of(function, right, &is_value) {
        Some(offset) => (left, offset),
        None => (right, Offset::of(function, left, &is_value)?),
    };
    let counter = Expr::of(function, function.uncast(counter));
    let ahead = Offset::of(function, index, &|it| counter.is_at(function, it))?;
    offset.terms.extend(ahead.terms);
    offset.literal += ahead.literal;
    offset.constant += ahead.constant;
    offset.is_variable |= ahead.is_variable;
    let is_invariant = |(_, term): &(bool, Expr)| {
        function[comparison].stmt.is_some_and(|it| syntax::is_invariant(function, function[it].span, term))
    };
    let whole = capacity(context, array, false).filter(|_| offset.terms.iter().all(is_invariant))?;
    let mut limit = offset.limit(&whole, i128::from(operator.ends_with('=') && operator != "!="));
    // A count of none is always honest, and so is a negative one where the loop does not run for it.
    limit.range.min = Expr::number(0);
    limit.range.may_be_negative =
        operator != "!=" && ![left, right].into_iter().any(|it| function.is_unsigned(it));
    Some(limit)
}

fn arithmetic(function: &Function, used: Use, required: &[Requirement]) -> Option<Limit> {
    let (min, max) = match (required, &function[used.at].kind) {
        _ if used.is_changed => return None,
        // A signed divisor may honestly be negative, and a range cannot leave out just 0.
        ([Requirement::NonZero(_)], _) if function.is_unsigned(used.operand) => {
            (1, Expr::number(-1).cast(function.type_of(used.operand).declare("")?))
        }
        (
            &[Requirement::AtMost(Amount::Number(min), _), Requirement::AtMost(_, Amount::Number(max))],
            kind,
        ) => {
            match *kind {
                // A literal's suffix decides its type.
                ExprKind::Binary(_, left, _) if matches!(function[left].kind, ExprKind::Constant(_)) => {
                    (min, Expr::of(function, left).size().binary("*", Expr::number(8)).plus(-1))
                }
                _ => (min, Expr::number(max)),
            }
        }
        _ => return None,
    };
    Some(Limit { range: Range::new(Expr::number(min), max), greatest: None })
}

/// The limits that the callee's own uses set, as far as its caller can name them.
fn in_callee(context: &Context, used: Use, index: usize, depth: usize) -> Option<Vec<Limit>> {
    let function = &*context.function;
    let name = function.callee(used.at).filter(|_| depth < MOST_DEPTH && !used.is_changed)?;
    let callee = context.program.definition(name, function)?;
    let parameter = Expr::variable(&callee, *callee.parameters.get(index)?);
    if is_compared(&callee, &parameter, callee.span.start, callee.span.end) {
        return Some(Vec::new());
    }
    let (inner, uses) = (context.within(callee.clone()), callee.uses().iter());
    let all =
        uses.filter(|it| parameter.is_at(&callee, it.operand)).flat_map(|&it| limits(&inner, it, depth + 1));
    let all = Vec::from_iter(all.filter(|it| Test::Range(it.range.clone()).is_portable(&callee, function)));
    (!all.is_empty()).then_some(all)
}

/// The values for which the bytes that a call reads or writes lie within their buffer.
fn argument(context: &Context, used: Use, index: usize, requirement: &Requirement) -> Option<Limit> {
    let function = &*context.function;
    let Requirement::Memory { at: Amount::Value(buffer), size: Some(size), .. } = requirement else {
        if let &Requirement::Allocation(Amount::Value(size)) = requirement {
            return without_wrap(context, used, size);
        }
        return None;
    };
    let argument = function.arguments(used.at)[index];
    if let Some(limit) = remainder(context, used, argument, *buffer).filter(|_| size.depends_on(argument)) {
        return Some(limit);
    }
    if *buffer == argument {
        return start(context, used, argument, size);
    }
    let mut whole = capacity(context, *buffer, true)?;
    let mut writer = Writer::new(function, used.operand);
    let (own, rest): (Vec<_>, Vec<_>) =
        amount::terms(size).into_iter().partition(|it| it.depends_on(argument));
    for term in &rest {
        let number = amount::most(function, term);
        whole.value = whole.value.zip(number).map(|(whole, number)| whole - number);
        whole.code = whole.code.binary("-", writer.amount(term)?);
    }
    let mut factors = match own[..] {
        [Amount::Value(_)] => Vec::new(),
        [Amount::Binary(Operator::Min, _, limit)] if **limit == Amount::Value(argument) => Vec::new(),
        [Amount::Binary(Operator::Multiply, left, right)] => match (&**left, &**right) {
            (own, factor) | (factor, own) if *own == Amount::Value(argument) => vec![factor.clone()],
            _ => return None,
        },
        _ => return None,
    };
    let sum = match function[function.uncast(argument)].kind {
        ExprKind::Binary("*", sum, factor) | ExprKind::Binary("*", factor, sum)
            if function.constant(factor).is_some() =>
        {
            factors.push(Amount::Value(factor));
            sum
        }
        _ => argument,
    };
    for factor in factors.iter().filter(|it| amount::most(function, it) != Some(1)) {
        let size = amount::most(function, factor).filter(|&it| it > 0)?;
        let code = whole.code.binary("/", writer.amount(factor)?);
        whole = Capacity { behind: 0, code, value: whole.value.map(|it| it / size) };
    }
    let offset = Offset::of(function, sum, &|it| it == used.operand)?;
    let mut limit = offset.limit(&whole, 0);
    if offset.terms.is_empty() && offset.literal > 0 {
        limit.range.min = Expr::number(0);
    }
    Some(limit).filter(|it| it.greatest.is_none_or(|it| it >= 0))
}

/// For a `size` that needs no limit, and is the value times or plus a constant: the values for which it does not wrap.
fn without_wrap(context: &Context, used: Use, size: ExprId) -> Option<Limit> {
    let (function, (compartment, _)) = (&*context.function, context.finding.compartment(context.policy)?);
    let size = function.uncast(size);
    let ExprKind::Binary(operator @ ("*" | "+"), left, right) = function[size].kind else { return None };
    let (_, other) = [(left, right), (right, left)].into_iter().find(|it| it.0 == used.operand)?;
    let is_constant = function.constant(other) > Some(0) || function.text(other).starts_with("sizeof");
    let needs_limit = compartment.protects_availability() && !context.contracts().is_check(function, used.at);
    (is_constant && !needs_limit && function.is_unsigned(size)).then_some(())?;
    let greatest = Expr::number(-1).cast(function.type_of(size).declare("")?);
    let max = greatest.binary(if operator == "*" { "/" } else { "-" }, Expr::of(function, other));
    Some(Limit { range: Range::new(Expr::number(0), max), greatest: None })
}

/// For the `from` of `bytes + from` or `&bytes[from]`, at which a call touches `size` bytes.
fn start(context: &Context, used: Use, pointer: ExprId, size: &Amount) -> Option<Limit> {
    let function = &*context.function;
    let (array, index) = match function[function.uncast(pointer)].kind {
        ExprKind::Binary("+", array, index) => (array, index),
        ExprKind::AddressOf(element) => subscript(function, element)?,
        _ => return None,
    };
    let element = function.unit.pointee(&function.type_of(array))?;
    let (mut offset, mut writer) =
        (Offset::of(function, index, &|it| it == used.operand)?, Writer::new(function, used.operand));
    let size = match size {
        Amount::Binary(Operator::Multiply, left, right) if amount::most(function, left) == Some(1) => right,
        Amount::Binary(Operator::Multiply, left, right) if amount::most(function, right) == Some(1) => left,
        size => size,
    };
    let (taken, constant) = (writer.amount(size)?, amount::most(function, size));
    (function.unit.layout(&element)?.size == 1 && writer.tests.is_empty() && offset.terms.is_empty())
        .then_some(())?;
    offset.terms.push((true, taken));
    (offset.constant, offset.is_variable) = (constant.unwrap_or_default(), constant.is_none());
    Some(offset.limit(&capacity(context, array, false)?, 0))
}

/// For a length such as `sizeof block - stream.avail_out`, where the value is what is left of a size that the victim chose.
fn remainder(context: &Context, used: Use, length: ExprId, buffer: ExprId) -> Option<Limit> {
    let function = &*context.function;
    let ExprKind::Binary("-", whole, left) = function[function.uncast(length)].kind else { return None };
    let (size, room) = (function.constant(whole), capacity(context, buffer, true).and_then(|it| it.value));
    let fits = function.uncast(left) == used.operand
        && syntax::is_pure(function, whole)
        && size.zip(room).is_none_or(|(size, room)| size <= room);
    fits.then(|| Limit { range: Range::new(Expr::number(0), Expr::of(function, whole)), greatest: size })
}

fn enum_range(function: &Function, ty: &Type) -> Option<Range> {
    let all = function.unit.enumerators(ty)?;
    let mut all: Vec<_> = all.iter().map(|it| Some((it.value?, it.name))).collect::<Option<_>>()?;
    all.sort_by_key(|&(value, _)| value);
    // Flags are combined, so their greatest value has no name.
    if all.len() > 2 && all.iter().all(|it| it.0 == 0 || it.0.count_ones() == 1) && all.last()?.0 > 2 {
        return None;
    }
    let ((_, first), (_, last)) = (all.first()?, all.last()?);
    let is_count = all.len() > 1 && words::says(last, "count nb num");
    Some(Range::new(Expr::name(first), Expr::name(last).plus(-i128::from(is_count))))
}

impl Offset {
    /// `None` unless `sum` is the value with something added or taken away.
    fn of(function: &Function, sum: ExprId, is_value: &dyn Fn(ExprId) -> bool) -> Option<Self> {
        let sum = function.uncast(sum);
        let (mut offset, adds, term) = match function[sum].kind {
            _ if is_value(sum) => return Some(Self::default()),
            ExprKind::Step { target, is_up } => {
                let mut offset = Self::of(function, target, is_value)?;
                if expr::steps_first(function, sum) {
                    offset.literal += if is_up { 1 } else { -1 };
                }
                return Some(offset);
            }
            ExprKind::Assign { operator: "=", value, .. } => return Self::of(function, value, is_value),
            ExprKind::Binary(sign @ ("+" | "-"), left, right) => match Self::of(function, left, is_value) {
                Some(offset) => (offset, sign == "+", right),
                None => (Self::of(function, right, is_value).filter(|_| sign == "+")?, true, left),
            },
            _ => return None,
        };
        let (text, sign) = (Expr::of(function, term), if adds { 1 } else { -1 });
        match (text.as_number(), function.constant(term)) {
            (Some(_), Some(literal)) => offset.literal += sign * literal,
            _ if !syntax::is_pure(function, term) => return None,
            (_, constant) => {
                offset.terms.push((adds, text));
                offset.constant += sign * constant.unwrap_or_default();
                offset.is_variable |= constant.is_none();
            }
        }
        Some(offset)
    }

    /// The values for which the sum lies from 0 to `spare` below the capacity.
    fn limit(&self, capacity: &Capacity, spare: i128) -> Limit {
        let undo = |mut code: Option<Expr>, literal: i128| {
            for (was_added, term) in &self.terms {
                code = Some(match (code, was_added) {
                    // The term may be unsigned, and cannot be negated. Its own use keeps it from below.
                    (None, true) => return Expr::number(0),
                    (None, false) => term.clone(),
                    (Some(code), _) => code.binary(if *was_added { "-" } else { "+" }, term.clone()),
                });
            }
            code.unwrap_or(Expr::number(0)).plus(-literal)
        };
        let greatest = capacity.value.filter(|_| !self.is_variable);
        let added =
            self.terms.iter().filter(|it| it.0).map(|it| it.1.clone()).reduce(|a, b| a.binary("+", b));
        let taken = added.unwrap_or(Expr::number(0)).plus(self.literal + spare);
        let may_wrap = greatest.is_none()
            && !(capacity.code.is_constant() && taken.is_constant())
            && taken.as_number().is_none_or(|it| it > 0);
        let least_size =
            (may_wrap && !capacity.code.measures_string()).then(|| (capacity.code.clone(), taken));
        Limit {
            range: Range {
                least_size,
                ..Range::new(
                    undo(None, self.literal),
                    undo(Some(capacity.code.clone()), self.literal + spare),
                )
            },
            greatest: greatest.map(|it| it - self.constant - self.literal - spare),
        }
    }
}
