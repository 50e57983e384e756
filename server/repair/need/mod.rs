//! What a value has to be for a use of it to be safe.

mod capacity;
mod pointer;
mod scalar;

use crate::c::{ExprId, Function, StmtId, StmtKind, Type, Use, UseKind};
use crate::checks::{self, Parameter, Shape};
use crate::finding::{Class, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::syntax;

pub use self::pointer::crashed_on_null;
pub use self::scalar::{given_range, is_compared};

/// How many calls deep a value is followed.
const MOST_DEPTH: usize = 4;

/// A `size` of `None` is that of what the value points to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Object {
        size: Option<Expr>,
        is_write: bool,
    },
    Element {
        index: Expr,
        size: Option<Expr>,
        is_write: bool,
    },
    /// With `may_be_empty`, the pointer is not used unless `count` is positive.
    Array {
        count: Expr,
        size: Option<Expr>,
        is_write: bool,
        may_be_empty: bool,
    },
    String,
    Prefix(Expr),
    Vector {
        has_strings: bool,
    },
    /// A vector of strings whose slots are also written.
    WritableVector,
    Code,
    Stream,
    Descriptor,
    Opaque,
    /// It has to be in each of them.
    Domain(Vec<Range>),
    /// The array has to end in a NUL, which is put there.
    Terminator,
    /// It has to be printed as text, and not be the format.
    Text,
    /// It has to equal this copy.
    Unchanged(Expr),
    /// It has to be in the ledger, and with `strikes` is taken out of it.
    HandedOut {
        ledger: Expr,
        strikes: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: Expr,
    pub max: Expr,
}

pub struct UseNeed {
    pub need: Need,
    /// The use copes with NULL, or may.
    pub accepts_null: bool,
    /// The need covers every turn of this loop, so the check goes before it.
    pub whole_loop: Option<StmtId>,
}

impl From<Need> for UseNeed {
    fn from(need: Need) -> Self {
        Self { need, accepts_null: false, whole_loop: None }
    }
}

impl Need {
    pub const READABLE: Self = Self::Object { size: None, is_write: false };
    /// Those that can cover another, and that name nothing but the value.
    pub const WHOLES: [Self; 5] = [
        Self::Object { size: None, is_write: true },
        Self::String,
        Self::Vector { has_strings: false },
        Self::Vector { has_strings: true },
        Self::WritableVector,
    ];

    /// Whether a value that meets this need meets `other` too.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String, Self::Prefix(_))
            | (Self::WritableVector, Self::Vector { .. } | Self::Object { size: None, .. })
            | (Self::Vector { has_strings: true }, Self::Vector { .. }) => true,
            (Self::Object { size, is_write: true }, Self::Object { size: other, .. }) => size == other,
            (Self::String | Self::Vector { .. }, _) if *other == Self::READABLE => true,
            _ => self == other,
        }
    }

    pub fn oracle(&self) -> &'static str {
        match self {
            Self::Object { is_write: true, .. } | Self::Element { is_write: true, .. } => {
                "is_pointer_writable"
            }
            Self::Object { .. } | Self::Element { .. } => "is_pointer_mapped",
            Self::Array { is_write: true, .. } => "is_array_writable",
            Self::Array { .. } => "is_array_mapped",
            Self::String => "is_string_mapped",
            Self::Prefix(_) => "is_prefix_mapped",
            Self::Vector { has_strings: true } => "is_string_vector_mapped",
            Self::Vector { .. } => "is_vector_mapped",
            Self::WritableVector => "is_string_vector_writable",
            Self::Code => "is_code_mapped",
            Self::Stream | Self::Descriptor | Self::Opaque => "verify_format",
            Self::Domain(_) => "is_in_domain",
            Self::Terminator => "a final NUL",
            Self::Text => "\"%s\"",
            Self::Unchanged(_) => "is_unchanged",
            Self::HandedOut { strikes: true, .. } => "civguard_take_back",
            Self::HandedOut { .. } => "was_handed_out",
        }
    }

    /// The expressions that the check evaluates besides the value.
    pub fn operands(&self) -> Vec<&Expr> {
        match self {
            Self::Object { size, .. } => size.as_ref().into_iter().collect(),
            Self::Element { index: first, size, .. } | Self::Array { count: first, size, .. } => {
                [first].into_iter().chain(size.as_ref()).collect()
            }
            Self::Prefix(length) => vec![length],
            Self::Domain(ranges) => ranges.iter().flat_map(|it| [&it.min, &it.max]).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether `other` can evaluate what this need of `function` names, and get the same.
    pub fn is_portable(&self, function: &Function, other: &Function) -> bool {
        let is_local =
            |name: &str| [function, other].iter().any(|it| it.ast.vars().any(|(_, var)| var.name == name));
        self.operands().into_iter().flat_map(Expr::names).all(|name| {
            let is_declared_in_time = || {
                let object = function.unit.object(name);
                object.is_none_or(|it| it.declared_in.name != other.source.name || it.end <= other.span.start)
            };
            name == "sizeof"
                || (!is_local(&name) && function.source.name == other.source.name && is_declared_in_time())
        })
    }

    /// What can still be checked where the need's operands cannot be named.
    pub fn without_operands(self) -> Self {
        match self {
            Self::Object { is_write, .. } | Self::Element { is_write, .. } | Self::Array { is_write, .. } => {
                Self::Object { size: None, is_write }
            }
            Self::Prefix(_) => Self::Object { size: None, is_write: false },
            other => other,
        }
    }
}

/// The use that the finding most likely means, of those that `value` has.
pub fn use_of(function: &Function, value: ExprId) -> Option<Use> {
    let uses = function.uses().iter().filter(|it| it.operand == value);
    uses.min_by_key(|it| matches!(it.kind, UseKind::Argument(_))).copied()
}

/// What the use of `value` in the context's function demands.
pub fn demand(context: &Context, value: ExprId) -> Result<UseNeed, Refusal> {
    let function = &*context.function;
    let (used, ty) = (use_of(function, value), function.type_of(value));
    let is_descriptor = used.is_some_and(|it| match it.kind {
        UseKind::Argument(index) => {
            checks::library_parameter(function, it.at, index) == Some(Parameter::Memory(Shape::Descriptor))
        }
        _ => false,
    });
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
        return Ok(Need::Descriptor.into());
    }
    if is_scalar { scalar::demand(context, value) } else { pointer::demand(context, value) }
}

/// What a value needs of which only the type is known.
pub fn by_type(context: &Context, value: &Expr, ty: &Type) -> Result<Need, Refusal> {
    let unit = &context.function.unit;
    match unit.resolve(ty) {
        Type::Pointer(_) | Type::Unknown => Ok(pointer::by_type(context, &context.function, ty)),
        _ if unit.is_integer(ty) => scalar::by_type(context, value, ty),
        _ => Err(unfit_type(value)),
    }
}

fn unfit_type(value: &Expr) -> Refusal {
    Refusal::Unfit(format!("`{value}` is neither a pointer nor an integer, so no oracle fits it."))
}

/// Whether the use of `mention` would crash on NULL, or is an oracle's.
pub fn refuses_null(context: &Context, mention: ExprId) -> bool {
    use_of(&context.function, mention).is_some_and(|used| {
        (used.kind == UseKind::Argument(0) && syntax::is_oracle_call(&context.function, used.at))
            || pointer::demand(context, mention).is_ok_and(|it| !it.accepts_null)
    })
}

/// Whether `statements`, run from their start, are sure to use `value` in a way that NULL would not survive.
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
        if mentions().any(is_fatal) || is_fatal_either_way() {
            return true;
        }
        // A test within a plain statement keeps no later use from running.
        let is_plain = matches!(function[stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_));
        if (!is_plain && mentions().any(|it| syntax::is_null_tested(function, it)))
            || (syntax::may_jump(function, stmt) && !syntax::is_guard(function, stmt))
            || syntax::is_label(function, stmt)
            || syntax::is_modified_in(function, function[stmt].span, value)
        {
            return false;
        }
    }
    false
}
