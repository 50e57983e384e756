//! What each use of a value requires.

use super::callee::{Contracts, directives, is_size};
use super::format::Conversion;
use super::requirement::{Amount, Operator, Requirement, Shape};
use crate::c::{ExprId, ExprKind, Function, Number, Type, Use, UseKind, VarId};
use crate::policy::layer::{Clause, Rule, Subject, Term};

/// What one use requires. A use that can do no harm requires nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirements {
    pub all: Vec<Requirement>,
    /// The callee has no contract, and is only taken to rely on the value as its prototype suggests.
    pub is_assumed: bool,
}

impl Contracts<'_> {
    /// For an argument of a callee with source, see also the uses of its parameter.
    pub fn requirements(&self, function: &Function, used: Use) -> Requirements {
        let all = match (used.kind, &function[used.at].kind) {
            // In `p < start + length`, what can be wrong with `start` shows where `p` is used.
            (UseKind::LoopBound { .. }, _)
                if used.is_changed && function.unit.is_pointer(&function.type_of(used.operand)) =>
            {
                Vec::new()
            }
            (UseKind::Deref { .. } | UseKind::Index { .. } | UseKind::LoopBound { .. }, _) => {
                vec![of_access(function, used.at)]
            }
            (UseKind::Call, &ExprKind::Call { callee, .. }) => {
                vec![Requirement::memory(Shape::Code, callee, None)]
            }
            (
                UseKind::Arithmetic,
                &ExprKind::Binary(operator, left, right)
                | &ExprKind::Assign { operator, target: left, value: right },
            ) => of_arithmetic(function, operator, left, right),
            (UseKind::Result, _) => self.of_result(function, used.at),
            (UseKind::Argument(_), _) if function.cursor(used.at) == Some(used.operand) => {
                let size = Amount::Length(used.operand).binary(Operator::Add, Amount::Number(1));
                let shapes = [(Shape::String, None), (Shape::Writable, Some(size))];
                shapes.map(|(shape, size)| Requirement::memory(shape, used.operand, size).or_null()).into()
            }
            (UseKind::Argument(index), _) => return self.of_argument(function, used.at, index),
            _ => Vec::new(),
        };
        Requirements { all, is_assumed: false }
    }

    /// A parameter that the function never looks at cannot limit its result, so then no hostile result will do.
    fn of_result(&self, function: &Function, result: ExprId) -> Vec<Requirement> {
        let promises = self.policy.contracts_of(&function.name).find_map(|it| it.promises.as_ref());
        let limit = |clause: &Clause| match clause.rule {
            Rule::AtMost(Term::Number(most)) => Some(Amount::Number(most.into())),
            Rule::AtMost(Term::Value(Subject::Parameter(index))) => Some(
                first_mention(function, *function.parameters.get(index)?)
                    .map_or(Amount::Number(0), Amount::Value),
            ),
            _ => None,
        };
        let limits = promises.into_iter().flat_map(|it| &it.clauses).filter_map(limit);
        limits.map(|it| Requirement::AtMost(Amount::Value(result), it)).collect()
    }

    fn of_argument(&self, function: &Function, call: ExprId, index: usize) -> Requirements {
        let argument = function.arguments(call)[index];
        let is_inert =
            |name: &str| name == "assert" || name.starts_with("va_") || name.starts_with("__builtin_va_");
        let (mut all, is_assumed) = match self.find(function, call) {
            _ if function.callee(call).is_some_and(|it| is_inert(&it)) => return Requirements::default(),
            Some(known) if index < known.contract.parameters || !known.has_unknown_format() => {
                (known.requires_of(argument), false)
            }
            _ => match of_format(function, call, index) {
                Some(all) => (all, false),
                None => (of_prototype(function, call, index), true),
            },
        };
        all.retain(|it| it.depends_on(argument));
        // A check of memory vouches for too little if its size has wrapped.
        let measures = |it: &Requirement| matches!(it, Requirement::Memory { size: Some(size), .. } if size.depends_on(argument));
        if self.of_policy(function, call).is_some_and(|it| it.proves().iter().any(measures)) {
            all.push(Requirement::Allocation(Amount::Value(argument)));
        }
        Requirements { all, is_assumed }
    }
}

/// In a requirement of a result, it stands for the value with which the parameter started.
pub fn first_mention(function: &Function, parameter: VarId) -> Option<ExprId> {
    let is_own = |kind: &ExprKind| matches!(*kind, ExprKind::Local(var) if var == parameter);
    function.ast.exprs().find(|it| is_own(&it.1.kind)).map(|it| it.0)
}

/// The whole object that the dereference `at` leads to, such as `p->cells[i].low` for `p->cells`.
pub fn accessed(function: &Function, at: ExprId) -> ExprId {
    let is_array = |expr| matches!(function.unit.resolve(&function.type_of(expr)), Type::Array(..));
    let outer = |&inner: &ExprId| {
        function[inner].parent.filter(|&parent| match function[parent].kind {
            ExprKind::Member { is_arrow: false, .. } => true,
            ExprKind::Index { base, .. } | ExprKind::Deref(base) | ExprKind::Member { base, .. } => {
                base == inner && is_array(inner)
            }
            _ => false,
        })
    };
    std::iter::successors(Some(at), outer).last().unwrap_or(at)
}

fn of_access(function: &Function, at: ExprId) -> Requirement {
    // A pointer that is only computed may also lie just past the end.
    if !matches!(function[at].kind, ExprKind::Member { .. } | ExprKind::Index { .. } | ExprKind::Deref(_)) {
        return Requirement::memory(Shape::Readable, at, Some(Amount::Number(0)));
    }
    let object = accessed(function, at);
    let is_written = function[object].parent.is_some_and(|parent| {
        matches!(function[parent].kind, ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } if target == object)
    });
    Requirement::Memory {
        shape: if is_written { Shape::Writable } else { Shape::Readable },
        at: Amount::Address(object),
        size: Some(if function.access(object).is_some() { Amount::Size(object) } else { Amount::Number(0) }),
        or_null: false,
    }
}

fn of_arithmetic(function: &Function, operator: &str, left: ExprId, right: ExprId) -> Vec<Requirement> {
    let types = [left, right].map(|it| function.unit.resolve(&function.type_of(it)));
    if types.iter().any(|it| matches!(it, Type::Number(it) if it.is_floating))
        || function.leading_words(left).first().is_some_and(|it| it.contains('.'))
    {
        return Vec::new();
    }
    if operator.starts_with(['/', '%']) {
        return vec![Requirement::NonZero(Amount::Value(right))];
    }
    let bits = function.unit.layout(&types[0]).map_or(64, |it| 8 * it.size.max(4));
    // No bit of a signed constant may reach the sign.
    let shifted =
        function.constant(left).filter(|_| operator.starts_with("<<") && !function.is_unsigned(left));
    let bits = i128::from(bits) - shifted.map_or(0, |it| it.max(1).ilog2() + 1) as i128;
    vec![
        Requirement::AtMost(Amount::Number(0), Amount::Value(right)),
        Requirement::AtMost(Amount::Value(right), Amount::Number(bits - 1)),
    ]
}

/// For a variable argument of a function that is like `printf`.
fn of_format(function: &Function, call: ExprId, index: usize) -> Option<Vec<Requirement>> {
    let (directives, first) = directives(function, call)?;
    directives.conversions.iter().find(|&&(own, it)| first + own == index && it != Conversion::Other)?;
    let bind =
        |leaf: &Amount<usize>| Some(leaf.with(*function.arguments(call).get(first + leaf.operand()?)?));
    Some(directives.requires.iter().filter_map(|it| it.map(&bind)).collect())
}

/// A pointer is taken to be used, and a size to be that of the buffers just before it.
fn of_prototype(function: &Function, call: ExprId, index: usize) -> Vec<Requirement> {
    let (unit, arguments) = (&function.unit, function.arguments(call));
    let parameters = function.signature(call).map_or(Vec::new(), |it| it.parameters.clone());
    let needs = |shape, at: usize, size| Requirement::memory(shape, arguments[at], size).or_null();
    let Some(declared) = parameters.get(index) else {
        let is_string = unit.is_string(&function.type_of(function.uncast(arguments[index])));
        return is_string.then(|| needs(Shape::Opaque, index, None)).into_iter().collect();
    };
    let target = |at: usize| Some(unit.resolve(&unit.pointee(parameters.get(at)?)?));
    let is_bytes = |at| matches!(target(at), Some(Type::Void | Type::Number(Number { bytes: 1, .. })));
    let is_length = |at: usize| {
        let follows_array =
            at > 0 && is_bytes(at - 1) && function.array_length(function.uncast(arguments[at - 1])).is_some();
        parameters.get(at).is_some_and(|ty| {
            is_size(function, ty)
                || (follows_array
                    && matches!(unit.resolve(ty), Type::Number(it) if it.bytes >= 4 && !it.is_floating))
        })
    };
    let length = |at: usize| arguments.get(at).filter(|_| is_length(at)).map(|&it| Amount::Value(it));
    match target(index) {
        Some(_) if is_bytes(index) && length(index + 1).is_some() => {
            let shape = if unit.is_string(declared) { Shape::Prefix } else { Shape::Readable };
            vec![needs(shape, index, length(index + 1))]
        }
        // A `void *` with no length is a context, which is only kept.
        Some(Type::Void) => Vec::new(),
        Some(Type::Function(_)) => vec![needs(Shape::Code, index, None)],
        Some(_) => vec![needs(Shape::Opaque, index, None)],
        None if length(index).is_some() => {
            let is_buffer = |&at: &usize| {
                is_bytes(at) || (at + 1 == index && target(at).is_some_and(|it| unit.is_integer(&it)))
            };
            let buffers = (index.saturating_sub(2)..index).rev().take_while(is_buffer);
            let buffers = Vec::from_iter(buffers.map(|at| needs(Shape::Readable, at, length(index))));
            // With no buffer in sight, it still needs a limit.
            let is_limited =
                buffers.is_empty() && index > 0 && matches!(target(index - 1), Some(Type::Record { .. }));
            let limit = Amount::Value(arguments[index]);
            buffers.into_iter().chain(is_limited.then_some(Requirement::Allocation(limit))).collect()
        }
        None => Vec::new(),
    }
}
