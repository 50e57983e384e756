//! The bounds of an integer, from the array, buffer or enum that it is used with. None is ever made up.

use super::capacity::{Capacity, capacity};
use super::{MOST_DEPTH, Need, Range, UseNeed, use_of};
use crate::c::{ExprId, ExprKind, Function, Type, Use, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Check, Refusal};
use crate::policy::Checked;
use crate::repair::context::Context;
use crate::repair::expr::{self, Expr};
use crate::repair::{syntax, validator, words};

/// A range, with the value of its upper end where that is known.
struct Limit {
    range: Range,
    greatest: Option<i128>,
}

/// What is added to a value before it is used.
#[derive(Clone, Default)]
struct Offset {
    /// Each is added, or else subtracted.
    terms: Vec<(bool, Expr)>,
    literal: i128,
    /// The sum of the terms, if one is not constant.
    is_variable: bool,
    constant: i128,
}

pub fn demand(context: &Context, value: ExprId) -> Result<UseNeed, Refusal> {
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
        tightest(
            uses.flat_map(|&it| limits(context, function, it, 0))
                .filter(|it| !it.range.max.reads(&text))
                .collect(),
        )
    };
    let need = match given_range(context, &text).or_else(derived) {
        Some(need) => need,
        None => by_type(context, &text, &function.type_of(value))?,
    };
    Ok(UseNeed { need, accepts_null: false, whole_loop })
}

/// The range that the user or the policy gives for `value` in the context's function.
pub fn given_range(context: &Context, value: &Expr) -> Option<Need> {
    let all = context.bound.into_iter().chain(&context.policy.fix.bounds);
    let mut own = all.filter(|it| it.function == context.function.name.as_str());
    let is_for = |unit: &str| Expr::text(unit) == *value || context.subject() == Some(Expr::text(unit));
    let bound = own.find(|it| is_for(&it.unit))?;
    let (min, max) = (Expr::text(&bound.min), Expr::text(&bound.max));
    Some(Need::Domain(vec![Range { min, max }]))
}

pub fn by_type(context: &Context, value: &Expr, ty: &Type) -> Result<Need, Refusal> {
    let knows_bounds = validator::find(context, Checked::Scalar, ty)
        .is_some_and(|it| !it.arguments.iter().any(|it| it.contains("{min}") || it.contains("{max}")));
    let range =
        given_range(context, value).or_else(|| Some(Need::Domain(vec![enum_range(&context.function, ty)?])));
    match range {
        Some(need) => Ok(need),
        None if knows_bounds => Ok(Need::Domain(vec![Range { min: Expr::text(""), max: Expr::text("") }])),
        None if context.finding.check == Some(Check::Format) => Ok(Need::Descriptor),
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
fn tightest(mut limits: Vec<Limit>) -> Option<Need> {
    limits.sort_by_key(|it| (it.greatest.is_none(), it.greatest));
    let mut kept: Vec<Limit> = Vec::new();
    for limit in limits {
        let is_implied = |it: &Limit| {
            it.range == limit.range || (it.range.min == limit.range.min && limit.greatest.is_some())
        };
        if !kept.iter().any(is_implied) {
            kept.push(limit);
        }
    }
    (!kept.is_empty()).then(|| Need::Domain(kept.into_iter().map(|it| it.range).collect()))
}

fn limits(context: &Context, function: &Function, used: Use, depth: usize) -> Vec<Limit> {
    match used.kind {
        UseKind::Index { .. } => index(function, used).into_iter().collect(),
        UseKind::LoopBound { comparison, .. } => loop_bound(function, used, comparison).into_iter().collect(),
        UseKind::Arithmetic => arithmetic(function, used).into_iter().collect(),
        UseKind::Argument(index) => argument(context, function, used, index, depth).unwrap_or_default(),
        UseKind::Deref { .. } | UseKind::Call => Vec::new(),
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

fn index(function: &Function, used: Use) -> Option<Limit> {
    let (array, index) = subscript(function, used.at)?;
    let offset = Offset::of(function, index, &|it| it == used.operand)?;
    Some(offset.limit(&capacity(function, array, false)?, 1))
}

fn loop_bound(function: &Function, used: Use, comparison: ExprId) -> Option<Limit> {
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
    let whole = capacity(function, array, false).filter(|_| offset.terms.iter().all(is_invariant))?;
    let mut limit = offset.limit(&whole, i128::from(operator.ends_with('=') && operator != "!="));
    // A count of none is always honest.
    limit.range.min = Expr::number(0);
    Some(limit)
}

fn arithmetic(function: &Function, used: Use) -> Option<Limit> {
    let (ExprKind::Binary(operator, left, _) | ExprKind::Assign { operator, target: left, .. }) =
        function[used.at].kind
    else {
        return None;
    };
    let (min, max) = if used.is_changed {
        return None;
    } else if operator.starts_with(['<', '>']) {
        let width = match function[left].kind {
            // A literal's suffix decides its type.
            ExprKind::Constant(_) => Expr::of(function, left).size().binary("*", Expr::number(8)).plus(-1),
            _ => Expr::number((function.unit.layout(&function.type_of(left))?.size.max(4) * 8 - 1).into()),
        };
        (0, width)
    } else {
        // A signed divisor may honestly be negative, and a range cannot leave out just 0.
        let ty = function.type_of(used.operand);
        let is_unsigned = matches!(function.unit.resolve(&ty), Type::Number(number) if !number.is_signed);
        (1, Expr::number(-1).cast(ty.declare("").filter(|_| is_unsigned)?))
    };
    Some(Limit { range: Range { min: Expr::number(min), max }, greatest: None })
}

fn argument(
    context: &Context,
    function: &Function,
    used: Use,
    index: usize,
    depth: usize,
) -> Option<Vec<Limit>> {
    let arguments = function.arguments(used.at);
    let (sum, scale) = match function[function.uncast(arguments[index])].kind {
        ExprKind::Binary("*", a, b) if function.constant(b).is_some() => (a, Some(b)),
        ExprKind::Binary("*", a, b) if function.constant(a).is_some() => (b, Some(a)),
        _ => (arguments[index], None),
    };
    let offset = Offset::of(function, sum, &|it| it == used.operand)?;
    let bytes = |&buffer: &ExprId| capacity(function, buffer, true);
    if checks::conversion(function, used.at, index) == Some(Conversion::Precision) && scale.is_none() {
        return Some(vec![offset.limit(&bytes(arguments.get(index + 1)?)?, 0)]);
    }
    let name = function.callee(used.at)?;
    // An allocation is as large as it is asked to be, unless the product wraps.
    if checks::library_parameter(function, used.at, index) == Some(Parameter::Size) {
        let size =
            scale.map(|it| Expr::of(function, it)).filter(|it| it.to_string().starts_with("sizeof"))?;
        let max = Expr::text("SIZE_MAX").binary("/", size);
        let is_whole = sum == used.operand || function.uncast(sum) == used.operand;
        return is_whole.then(|| vec![Limit { range: Range { min: Expr::number(0), max }, greatest: None }]);
    }
    if checks::library_parameter(function, used.at, index) != Some(Parameter::Length) {
        let callee =
            context.program.definition(name, function).filter(|_| depth < MOST_DEPTH && !used.is_changed)?;
        let parameter = Expr::variable(&callee, *callee.parameters.get(index)?);
        if is_compared(&callee, &parameter, callee.span.start, callee.span.end) {
            return None;
        }
        let uses = callee.uses().iter().filter(|it| parameter.is_at(&callee, it.operand));
        let inside = uses.flat_map(|&it| limits(context, &callee, it, depth + 1));
        return Some(
            inside.filter(|it| Need::Domain(vec![it.range.clone()]).is_portable(&callee, function)).collect(),
        );
    }
    let parameters =
        || (0..).map_while(|at| checks::library_parameter(function, used.at, at)).zip(arguments).enumerate();
    let factor = parameters().find(|&(at, (kind, _))| at != index && kind == Parameter::Length);
    let factor = factor.map(|(_, (_, &factor))| factor).filter(|&it| function.constant(it) != Some(1));
    let buffers = parameters().filter(|(_, (kind, _))| {
        matches!(kind, Parameter::Memory(Shape::Readable) | Parameter::Memory(Shape::Writable))
    });
    let limit = |buffer: &ExprId| {
        let mut whole = bytes(buffer)?;
        for factor in factor.into_iter().chain(scale) {
            let size = function.constant(factor).filter(|&it| it > 0)?;
            let code = whole.code.binary("/", Expr::of(function, factor));
            whole = Capacity { code, value: whole.value.map(|it| it / size) };
        }
        let mut limit = offset.limit(&whole, 0);
        if offset.terms.is_empty() && offset.literal > 0 {
            limit.range.min = Expr::number(0);
        }
        Some(limit)
    };
    Some(buffers.filter_map(|(_, (_, buffer))| limit(buffer)).collect())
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
    Some(Range { min: Expr::name(first), max: Expr::name(last).plus(-i128::from(is_count)) })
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
        Limit {
            range: Range {
                min: undo(None, self.literal),
                max: undo(Some(capacity.code.clone()), self.literal + spare),
            },
            greatest: greatest.map(|it| it - self.constant - self.literal - spare),
        }
    }
}
