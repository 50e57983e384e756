//! The body of a function after macro expansion, in flat arrays. Parentheses are gone.

use std::num::NonZeroU32;
use std::ops::{Index, Range};

use smallvec::{SmallVec, smallvec};

use super::name::Name;
use super::types::Type;
use crate::text::Span;

macro_rules! id {
    ($id:ident indexes $field:ident of $item:ident) => {
        /// One more than an index, so that an `Option` of it takes no more room.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(NonZeroU32);

        impl $id {
            pub(super) fn new(index: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }
        }

        impl From<$id> for usize {
            fn from(id: $id) -> Self {
                id.0.get() as usize - 1
            }
        }

        impl Index<$id> for Ast {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[usize::from(id)]
            }
        }

        impl Ast {
            pub fn $field(&self) -> impl DoubleEndedIterator<Item = ($id, &$item)> + ExactSizeIterator {
                self.$field.iter().enumerate().map(|(index, item)| ($id::new(index), item))
            }
        }
    };
}

id!(ExprId indexes exprs of Expr);
id!(StmtId indexes stmts of Stmt);
id!(VarId indexes vars of Var);

/// Children come before their parents.
#[derive(Debug, Default)]
pub struct Ast {
    pub(super) exprs: Vec<Expr>,
    pub(super) stmts: Vec<Stmt>,
    pub(super) vars: Vec<Var>,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    /// The text in `span` is this expression and nothing else. It is not where a macro spells a part.
    pub is_spelled: bool,
    pub parent: Option<ExprId>,
    /// The innermost statement that holds it. `None` in the length of an array.
    pub stmt: Option<StmtId>,
    first_token: u32,
    /// Little-endian. Three bytes count 16 million tokens, and a fourth would make every expression larger by eight.
    token_count: [u8; 3],
}

impl Expr {
    pub(super) fn new(kind: ExprKind, span: Span, is_spelled: bool, tokens: Range<usize>) -> Self {
        let mut expr =
            Self { kind, span, is_spelled, parent: None, stmt: None, first_token: 0, token_count: [0; 3] };
        expr.set_tokens(tokens);
        expr
    }

    pub(super) fn set_tokens(&mut self, tokens: Range<usize>) {
        let [count @ .., _] = (tokens.len().min(0xff_ffff) as u32).to_le_bytes();
        (self.first_token, self.token_count) = (tokens.start as u32, count);
    }

    /// Where it is among its function's tokens.
    pub(super) fn tokens(&self) -> Range<usize> {
        let ([low, middle, high], start) = (self.token_count, self.first_token as usize);
        start..start + u32::from_le_bytes([low, middle, high, 0]) as usize
    }
}

/// A value, and its type. The alignment of a bare `i128` would make every expression larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub struct Integer {
    pub value: i128,
    pub is_long: bool,
    pub is_unsigned: bool,
}

impl Integer {
    /// The type is the first that holds the value, of those that C allows for this spelling.
    pub(super) fn spelled(value: i128, spelling: &str) -> Self {
        let suffix = &spelling[spelling.trim_end_matches(['u', 'U', 'l', 'L']).len()..];
        let says_unsigned = suffix.contains(['u', 'U']);
        let may_be_unsigned = says_unsigned || spelling.starts_with('0');
        let is_long = suffix.contains(['l', 'L'])
            || !(i32::try_from(value).is_ok() || (may_be_unsigned && u32::try_from(value).is_ok()));
        let most = if is_long { i64::MAX } else { i32::MAX.into() };
        Self { value, is_long, is_unsigned: says_unsigned || value > most.into() }
    }

    pub fn ty(self) -> Type {
        let words =
            [if self.is_unsigned { "unsigned" } else { "signed" }, if self.is_long { "long" } else { "int" }];
        Type::basic(&words)
    }
}

#[derive(Debug)]
pub enum ExprKind {
    Local(VarId),
    /// A function, a variable at file scope, or a name that is declared nowhere.
    Global(Name),
    /// A literal, an enumerator or a `sizeof`. `None` where the value cannot be worked out.
    Constant(Option<Integer>),
    /// What is between the quotes, with escapes as written.
    String(Name),
    Member {
        base: ExprId,
        field: Name,
        is_arrow: bool,
    },
    Index {
        base: ExprId,
        index: ExprId,
    },
    Deref(ExprId),
    AddressOf(ExprId),
    Unary(&'static str, ExprId),
    /// `++` or `--`, before or after.
    Step {
        target: ExprId,
        is_up: bool,
    },
    /// GNU's `case 1 ... 9` has the operator `...`.
    Binary(&'static str, ExprId, ExprId),
    /// `operator` is `=`, `+=` and so on.
    Assign {
        operator: &'static str,
        target: ExprId,
        value: ExprId,
    },
    Cast(Box<Type>, ExprId),
    /// GNU's `a ?: b` has no `then`.
    Conditional {
        condition: ExprId,
        then: Option<ExprId>,
        otherwise: ExprId,
    },
    Comma(ExprId, ExprId),
    Call {
        callee: ExprId,
        arguments: Box<[ExprId]>,
    },
    /// An initializer list, or the parts of what could not be parsed.
    List(Box<[ExprId]>),
    /// GNU's `({ ... })`.
    Block(StmtId),
}

impl ExprKind {
    /// In the order in which they are evaluated.
    pub fn children(&self) -> SmallVec<[ExprId; 4]> {
        match *self {
            Self::Local(_) | Self::Global(_) | Self::Constant(_) | Self::String(_) | Self::Block(_) => {
                smallvec![]
            }
            Self::Member { base: only, .. }
            | Self::Deref(only)
            | Self::AddressOf(only)
            | Self::Unary(_, only)
            | Self::Step { target: only, .. }
            | Self::Cast(_, only) => smallvec![only],
            Self::Index { base: first, index: second }
            | Self::Binary(_, first, second)
            | Self::Assign { value: first, target: second, .. }
            | Self::Comma(first, second) => smallvec![first, second],
            Self::Conditional { condition, then, otherwise } => {
                [Some(condition), then, Some(otherwise)].into_iter().flatten().collect()
            }
            Self::Call { callee, ref arguments } => [callee].iter().chain(arguments).copied().collect(),
            Self::List(ref parts) => parts[..].into(),
        }
    }
}

#[derive(Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
    /// The text in `span` is this statement and nothing else, so another can be put before or after it.
    pub is_spelled: bool,
    pub parent: Option<StmtId>,
}

/// Labels, `case`s and directives are statements of their own, beside those that they precede.
#[derive(Debug)]
pub enum StmtKind {
    Block(Vec<StmtId>),
    Expr(ExprId),
    Declare(Vec<VarId>),
    If {
        condition: ExprId,
        then: StmtId,
        otherwise: Option<StmtId>,
    },
    While {
        condition: ExprId,
        body: StmtId,
    },
    DoWhile {
        body: StmtId,
        condition: ExprId,
    },
    For {
        init: Option<StmtId>,
        condition: Option<ExprId>,
        step: Option<ExprId>,
        body: StmtId,
    },
    Switch {
        value: ExprId,
        body: StmtId,
    },
    /// `None` is `default`.
    Case(Option<ExprId>),
    Label(Name),
    Goto(Name),
    Break,
    Continue,
    Return(Option<ExprId>),
    /// `if`, `elif`, `else` or `endif`, of a conditional whose branches are all kept.
    Directive(&'static str),
    Empty,
}

impl StmtKind {
    pub fn children(&self) -> Vec<StmtId> {
        match *self {
            Self::Block(ref statements) => statements.clone(),
            Self::If { then, otherwise, .. } => [Some(then), otherwise].into_iter().flatten().collect(),
            Self::For { init, body, .. } => [init, Some(body)].into_iter().flatten().collect(),
            Self::While { body, .. } | Self::DoWhile { body, .. } | Self::Switch { body, .. } => vec![body],
            _ => vec![],
        }
    }
}

/// A parameter or a local variable.
#[derive(Debug)]
pub struct Var {
    pub name: Name,
    pub ty: Type,
    /// Of its name.
    pub span: Span,
    pub init: Option<ExprId>,
    pub is_static: bool,
}
