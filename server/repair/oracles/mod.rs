//! Chooses the tests that meet what `checks` requires of a value at its use.
//!
//! `pointer` does so for memory and handles, `room` for a string that goes into a buffer, and `scalar` solves a
//! requirement for a number in it. They write their operands with `amount`, and learn from `capacity` how large a
//! buffer is. `ownership` makes them tests of the attacker's own memory, where `provenance` shows that no other is honest,
//! and `linear` does so for offsets into a wasm2c module. `test` holds what they choose.

mod amount;
mod capacity;
mod linear;
pub mod ownership;
mod pointer;
pub mod provenance;
mod room;
mod scalar;
mod test;

use crate::c::{ExprId, Function, StmtId, StmtKind, Type, Use, UseKind};
use crate::checks::{Requirement, Shape};
use crate::finding::{Class, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::{failure, syntax};

pub use self::capacity::is_own_block;
pub use self::pointer::initial_value;
pub use self::scalar::{given_range, is_compared};
pub use self::test::{Memory, Range, Test};

/// How many calls deep a value is followed.
const MOST_DEPTH: usize = 4;

pub struct Choice {
    /// All have to pass, and each may rely on those before it.
    pub tests: Vec<Test>,
    /// The use copes with NULL, or may.
    pub accepts_null: bool,
    /// The tests cover every turn of this loop, so they go before it.
    pub whole_loop: Option<StmtId>,
}

impl From<Test> for Choice {
    fn from(test: Test) -> Self {
        Self { tests: vec![test], accepts_null: false, whole_loop: None }
    }
}

/// The use that the finding most likely means, of those that `value` has.
pub fn use_of(function: &Function, value: ExprId) -> Option<Use> {
    let uses = function.uses().iter().filter(|&&it| it.operand == value && !function.is_linear_address(it));
    uses.min_by_key(|it| matches!(it.kind, UseKind::Argument(_))).copied()
}

/// The shapes that the use of `value` requires of it. A number that is no descriptor has none.
pub fn required_shapes(context: &Context, value: ExprId) -> Vec<Shape> {
    let function = &*context.function;
    let Some(used) = use_of(function, value) else { return Vec::new() };
    let all = context.contracts().requirements(function, used).all;
    let shape = |requirement: &Requirement| match (used.kind, requirement) {
        (UseKind::Argument(index), _) => requirement.shape_of(function.passed(used, index)),
        (UseKind::Deref { .. } | UseKind::Call, Requirement::Memory { shape, .. }) => Some(*shape),
        _ => None,
    };
    all.iter().filter_map(shape).collect()
}

/// The tests for the use of `value` in the context's function.
pub fn for_use(context: &Context, value: ExprId) -> Result<Choice, Refusal> {
    let function = &*context.function;
    let (used, ty) = (use_of(function, value), function.type_of(function.as_address(value).unwrap_or(value)));
    let is_descriptor = required_shapes(context, value).contains(&Shape::Descriptor);
    let is_scalar = match function.unit.resolve(&ty) {
        Type::Pointer(_) => false,
        Type::Unknown => match used.map(|it| it.kind) {
            Some(UseKind::Index { .. } | UseKind::LoopBound { .. } | UseKind::Arithmetic) => true,
            Some(UseKind::Deref { .. } | UseKind::Call) => false,
            _ => context.finding.check == Some(crate::finding::Check::Domain),
        },
        _ if function.unit.is_integer(&ty) => !matches!(used, Some(Use { kind: UseKind::Deref { .. }, .. })),
        _ => return Err(unfit_type(&Expr::of(function, value))),
    };
    if is_descriptor || (is_scalar && context.finding.class == Some(Class::Handle) && used.is_none()) {
        return Ok(Test::of(Shape::Descriptor).into());
    }
    if !is_scalar {
        return pointer::for_use(context, value);
    }
    match linear::for_use(context, value) {
        Some((tests, true)) => Ok(Choice { tests, accepts_null: false, whole_loop: None }),
        Some((tests, false)) => {
            scalar::for_use(context, value).map(|it| Choice { tests: [it.tests, tests].concat(), ..it })
        }
        None => scalar::for_use(context, value),
    }
}

/// The tests for a value of which only the type is known.
pub fn by_type(context: &Context, value: &Expr, ty: &Type) -> Result<Vec<Test>, Refusal> {
    let unit = &context.function.unit;
    match unit.resolve(ty) {
        Type::Pointer(_) | Type::Unknown => Ok(vec![pointer::by_type(context, ty)]),
        _ if unit.is_integer(ty) => scalar::by_type(context, value, ty),
        _ => Err(unfit_type(value)),
    }
}

fn unknown_extent(function: &Function, value: ExprId) -> Refusal {
    Refusal::Unfit(format!(
        "How many bytes the use of `{}` reads or writes cannot be worked out before it runs.",
        function.text(value)
    ))
}

fn unfit_type(value: &Expr) -> Refusal {
    Refusal::Unfit(format!("`{value}` is neither a pointer nor an integer, so no oracle fits it."))
}

/// Whether the use of `mention` would crash on NULL, or is an oracle's.
pub fn refuses_null(context: &Context, mention: ExprId) -> bool {
    use_of(&context.function, mention).is_some_and(|used| {
        (used.kind == UseKind::Argument(0) && syntax::is_oracle_call(&context.function, used.at))
            || pointer::for_use(context, mention).is_ok_and(|it| !it.accepts_null)
    })
}

/// Whether `statements`, run from their start, are sure to use `value` in a way that NULL would not survive,
/// unless they fail first.
pub fn rejects_null(context: &Context, statements: &[StmtId], value: &Expr) -> bool {
    let function = &*context.function;
    for &stmt in statements {
        let mentions = || {
            let all = syntax::exprs_in(function, function[stmt].span);
            all.filter(|&it| value.is_at(function, it))
        };
        let is_fatal = |mention: ExprId| {
            super::position::Position::of(function, mention)
                .is_some_and(|it| it.stmt == stmt && it.preconditions.is_empty() && !it.is_step)
                && refuses_null(context, mention)
        };
        let is_fatal_in = |branch| rejects_null(context, &syntax::statements(function, branch), value);
        let is_fatal_either_way = || match function[stmt].kind {
            StmtKind::If { condition, then, otherwise: Some(otherwise) } => {
                syntax::is_invariant(function, function[condition].span, value)
                    && is_fatal_in(then)
                    && is_fatal_in(otherwise)
            }
            _ => false,
        };
        let is_walked = |mention: ExprId| {
            let choice =
                syntax::loop_body(function, stmt).and_then(|_| pointer::for_use(context, mention).ok());
            choice.is_some_and(|it| {
                let is_sure =
                    matches!(&it.tests[0], Test::Memory(only) if only.count.is_some() && !only.may_be_empty);
                it.whole_loop == Some(stmt) && is_sure
            })
        };
        if mentions().any(is_fatal) || mentions().any(is_walked) || is_fatal_either_way() {
            return true;
        }
        // A test within a plain statement keeps no later use from running.
        let is_plain = matches!(function[stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_));
        if (!is_plain && mentions().any(|it| syntax::is_null_tested(function, it)))
            || (syntax::may_jump(function, stmt)
                && !syntax::is_guard(function, stmt)
                && !failure::is_failure(context, stmt, value))
            || syntax::is_label(function, stmt)
            || syntax::is_modified_in(function, function[stmt].span, value)
        {
            return false;
        }
    }
    false
}
