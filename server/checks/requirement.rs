//! What a use requires of a value, and what a check proves of it. Both are said in the same terms.
//!
//! The operands are expressions of a function. In a contract they are the positions of parameters.

use crate::c::ExprId;

/// A number or an address. Its arithmetic is exact, and never wraps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Amount<V = ExprId> {
    Number(i128),
    /// For an argument, this is the value that the callee gets.
    Value(V),
    /// Of the object that the operand designates.
    Address(V),
    /// The `sizeof` of the operand.
    Size(V),
    /// The `sizeof` of what the operand points to, as the callee declares it.
    PointeeSize(V),
    /// The `strlen` of the operand.
    Length(V),
    /// How many characters the operand takes in this radix, with its sign.
    Digits(V, u8),
    /// In a contract: the length of what is printed for this format. For a call, it is spelled out.
    Printed(V),
    /// A number of the victim's own that the source does not show.
    Unknown,
    Binary(Operator, Box<Self>, Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Min,
    Max,
}

/// What lies at an address, or what a handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Shape {
    Readable,
    Writable,
    /// Bytes up to and including a NUL. A check can say that they are at most `size`.
    String,
    /// Bytes up to a NUL, or `size` bytes if that comes first.
    Prefix,
    WideString,
    /// A string that directs `printf` or `scanf`, so that the attacker must not choose it.
    Format,
    /// Pointers up to and including a NULL.
    Vector,
    /// The same, where each pointer is a string.
    Strings,
    WritableStrings,
    Code,
    /// The start of an allocation, which is about to be freed.
    Block,
    Stream,
    Descriptor,
    /// An object that is only handed on, so that its size is not known.
    Opaque,
    /// In a contract: a stream, a descriptor or an opaque object, by the kind that stands in `size`.
    Handle,
    /// A value that the victim itself chose, or vouches for in every way.
    Own,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requirement<V = ExprId> {
    /// With `or_null`, the address may also be NULL.
    Memory {
        shape: Shape,
        at: Amount<V>,
        size: Option<Amount<V>>,
        or_null: bool,
    },
    /// So many bytes are allocated. The amount has not wrapped, and has a limit.
    Allocation(Amount<V>),
    AtMost(Amount<V>, Amount<V>),
    Equal(Amount<V>, Amount<V>),
    NonZero(Amount<V>),
}

impl Shape {
    /// Whether a check that proves this shape can meet a requirement of the `needed` one, if the sizes agree.
    pub fn gives(self, needed: Self) -> bool {
        use Shape::*;
        match needed {
            _ if self == Own => true,
            Format => false,
            Readable => {
                matches!(self, Readable | Writable | String | Prefix | Vector | Strings | WritableStrings)
            }
            Writable => matches!(self, Writable | WritableStrings),
            Prefix => matches!(self, Prefix | String | Readable | Writable),
            Vector => matches!(self, Vector | Strings | WritableStrings),
            Strings => matches!(self, Strings | WritableStrings),
            Block | Opaque => !matches!(self, Code | Descriptor),
            _ => self == needed,
        }
    }

    /// Whether it still does, where the victim's own memory must not pass. To be the attacker's is not to be a block.
    pub fn closes(self, needed: Self) -> bool {
        self.gives(needed) && (needed != Self::Block || matches!(self, Self::Block | Self::Own))
    }
}

impl<V: Copy + PartialEq> Amount<V> {
    pub fn binary(self, operator: Operator, other: Self) -> Self {
        match (operator, self, other) {
            (Operator::Add, Self::Number(a), Self::Number(b)) => Self::Number(a.saturating_add(b)),
            (Operator::Add, Self::Number(0), only) | (Operator::Add, only, Self::Number(0)) => only,
            (Operator::Add, Self::Binary(Operator::Add, first, last), more @ Self::Number(_))
                if matches!(*last, Self::Number(_)) =>
            {
                first.binary(operator, last.binary(operator, more))
            }
            (_, left, right) => Self::Binary(operator, left.into(), right.into()),
        }
    }

    /// The amounts that it is made of, which are no `Binary`.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Binary(_, left, right) => [left.leaves(), right.leaves()].concat(),
            leaf => vec![leaf],
        }
    }

    /// The operand of an amount that is no `Binary`.
    pub fn operand(&self) -> Option<V> {
        match *self {
            Self::Value(it)
            | Self::Address(it)
            | Self::Size(it)
            | Self::PointeeSize(it)
            | Self::Length(it)
            | Self::Digits(it, _)
            | Self::Printed(it) => Some(it),
            Self::Number(_) | Self::Unknown | Self::Binary(..) => None,
        }
    }

    pub fn depends_on(&self, operand: V) -> bool {
        self.leaves().iter().any(|it| it.operand() == Some(operand))
    }

    /// With each leaf replaced. `None` if `replace` gives none for some leaf.
    pub fn map<W: Copy + PartialEq>(
        &self,
        replace: &impl Fn(&Self) -> Option<Amount<W>>,
    ) -> Option<Amount<W>> {
        match self {
            Self::Number(number) => Some(Amount::Number(*number)),
            Self::Unknown => Some(Amount::Unknown),
            Self::Binary(operator, left, right) => {
                Some(left.map(replace)?.binary(*operator, right.map(replace)?))
            }
            leaf => replace(leaf),
        }
    }

    /// A leaf of the same kind, for another operand.
    pub fn with<W>(&self, operand: W) -> Amount<W> {
        match *self {
            Self::Address(_) => Amount::Address(operand),
            Self::Size(_) => Amount::Size(operand),
            Self::PointeeSize(_) => Amount::PointeeSize(operand),
            Self::Length(_) => Amount::Length(operand),
            Self::Digits(_, radix) => Amount::Digits(operand, radix),
            Self::Printed(_) => Amount::Printed(operand),
            _ => Amount::Value(operand),
        }
    }
}

impl<V: Copy + PartialEq> Requirement<V> {
    /// That the pointer `at`, which is not NULL, leads to this.
    pub fn memory(shape: Shape, at: V, size: Option<Amount<V>>) -> Self {
        Self::Memory { shape, at: Amount::Value(at), size, or_null: false }
    }

    pub fn or_null(mut self) -> Self {
        if let Self::Memory { or_null, .. } = &mut self {
            *or_null = true;
        }
        self
    }

    pub fn amounts(&self) -> Vec<&Amount<V>> {
        match self {
            Self::Memory { at, size, .. } => [at].into_iter().chain(size).collect(),
            Self::Allocation(only) | Self::NonZero(only) => vec![only],
            Self::AtMost(left, right) | Self::Equal(left, right) => vec![left, right],
        }
    }

    /// Whether a wrong value of `operand` can break it. A prefix is readable for any limit if it is a string.
    pub fn depends_on(&self, operand: V) -> bool {
        match self {
            Self::Memory { shape: Shape::Prefix, at, .. } => at.depends_on(operand),
            _ => self.amounts().iter().any(|it| it.depends_on(operand)),
        }
    }

    /// The shape that it asks of the pointer or the handle `operand`.
    pub fn shape_of(&self, operand: V) -> Option<Shape> {
        match self {
            Self::Memory { shape, at, .. } if at.leaves()[0].operand() == Some(operand) => Some(*shape),
            _ => None,
        }
    }

    /// With each leaf of its amounts replaced.
    pub fn map<W: Copy + PartialEq>(
        &self,
        replace: &impl Fn(&Amount<V>) -> Option<Amount<W>>,
    ) -> Option<Requirement<W>> {
        let map = |amount: &Amount<V>| amount.map(replace);
        Some(match self {
            &Self::Memory { shape, ref at, ref size, or_null } => {
                let size = match size {
                    Some(size) => Some(map(size)?),
                    None => None,
                };
                Requirement::Memory { shape, at: map(at)?, size, or_null }
            }
            Self::Allocation(size) => Requirement::Allocation(map(size)?),
            Self::AtMost(left, right) => Requirement::AtMost(map(left)?, map(right)?),
            Self::Equal(left, right) => Requirement::Equal(map(left)?, map(right)?),
            Self::NonZero(value) => Requirement::NonZero(map(value)?),
        })
    }
}
