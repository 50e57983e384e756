//! One test that a guard makes. In its expressions, `Expr::subject` stands for the value that is guarded.

use crate::c::Function;
use crate::checks::Shape;
use crate::repair::expr::Expr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    Memory(Memory),
    Range(Range),
    /// The array has to end in a NUL, which is put there.
    Terminator,
    /// It has to be printed as text, and not be the format.
    Text,
    /// It has to equal this copy.
    Unchanged(Expr),
    /// It has to be one of these.
    OneOf(Vec<Expr>),
    /// The string has to be the attacker's, and a copy of it is used.
    Copy,
    /// It has to be in the ledger, and with `strikes` is taken out of it.
    HandedOut {
        ledger: Expr,
        strikes: bool,
    },
}

/// A call of the oracle that proves `shape`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memory {
    pub shape: Shape,
    pub at: Expr,
    /// `None` is the size of what the value points to, or the header's limit for a string.
    pub size: Option<Expr>,
    /// Of elements that each have that size.
    pub count: Option<Expr>,
    /// The pointer is not used unless `count` is positive.
    pub may_be_empty: bool,
    /// Whose memory it has to be. With `None`, any that is mapped will do.
    pub owner: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    pub of: Expr,
    pub min: Expr,
    pub max: Expr,
    /// A variable size from which `max` takes something away, with what it takes. Any less would make `max` wrap.
    pub least_size: Option<(Expr, Expr)>,
    /// The value is not used unless it is positive.
    pub may_be_negative: bool,
}

impl Memory {
    pub fn new(shape: Shape, size: Option<Expr>) -> Self {
        Self { shape, at: Expr::subject(), size, count: None, may_be_empty: false, owner: None }
    }
}

impl Range {
    pub fn new(min: Expr, max: Expr) -> Self {
        Self { of: Expr::subject(), min, max, least_size: None, may_be_negative: false }
    }
}

impl Test {
    /// The test for this shape that names nothing but the value.
    pub fn of(shape: Shape) -> Self {
        Self::Memory(Memory::new(shape, None))
    }

    /// This test, and the others that an earlier guard may have made in its place.
    pub fn and_alternatives(&self) -> impl Iterator<Item = Self> {
        use Shape::*;
        let others = [Writable, String, Vector, Strings, WritableStrings, Readable].map(Self::of);
        let resized = [Writable, Readable].into_iter().filter_map(|shape| match self {
            Self::Memory(own) if matches!(own.shape, Writable | Readable) => {
                Some(Self::Memory(Memory { shape, ..own.clone() }))
            }
            _ => None,
        });
        let all = [self.clone()].into_iter().chain(resized).chain(others);
        let owner = if let Self::Memory(own) = self { own.owner.clone() } else { None };
        let with_and_without = |test| match test {
            Self::Memory(it) if owner.is_some() => {
                [owner.clone(), None].map(|owner| Self::Memory(Memory { owner, ..it.clone() })).into()
            }
            test => vec![test],
        };
        Vec::from_iter(all.flat_map(with_and_without)).into_iter()
    }

    /// What has to hold before the test means anything, or with `passes` false its opposite.
    pub fn preconditions(&self, passes: bool) -> Option<Expr> {
        let Self::Range(Range { least_size: Some((size, least)), .. }) = self else { return None };
        Some(match least.as_number() {
            Some(1) => size.binary(if passes { "!=" } else { "==" }, Expr::number(0)),
            Some(_) => size.binary(if passes { ">=" } else { "<" }, least.clone()),
            None if passes => Expr::call("is_in_domain", [least.clone(), Expr::number(0), size.clone()]),
            None => Expr::call("is_in_domain", [least.clone(), Expr::number(0), size.clone()]).prefixed("!"),
        })
    }

    pub fn shape(&self) -> Option<Shape> {
        match self {
            Self::Memory(memory) => Some(memory.shape),
            _ => None,
        }
    }

    /// Whether a value that passes this test passes for `other` too.
    pub fn covers(&self, other: &Self) -> bool {
        let (Self::Memory(own), Self::Memory(other)) = (self, other) else { return self == other };
        let is_large_enough = match (own.shape, other.shape) {
            (Shape::String, Shape::Prefix) => true,
            // The size of a string is only a limit.
            (Shape::String | Shape::Prefix, _) if own.shape != other.shape => other.size.is_none(),
            (Shape::String, _) if other.size.is_none() => true,
            _ => own.size == other.size || (other.shape == Shape::Block && own.count.is_none()),
        };
        let is_strict_enough = match other.owner {
            Some(_) => own.owner == other.owner && own.shape.closes(other.shape),
            None => own.shape.gives(other.shape),
        };
        is_strict_enough && (&own.at, &own.count) == (&other.at, &other.count) && is_large_enough
    }

    /// Whether it tests the value itself, and not another string or a sum of lengths.
    pub fn is_of_value(&self) -> bool {
        match self {
            Self::Memory(memory) => memory.at.reads(&Expr::subject()),
            Self::Range(range) => range.of == Expr::subject(),
            _ => true,
        }
    }

    /// Whether it tests a place in a linear memory, where an offset of 0 is as good as any.
    pub fn is_of_offset(&self) -> bool {
        matches!(self, Self::Memory(Memory { owner: Some(owner), at, .. }) if owner.is_call() && *at != Expr::subject())
    }

    /// The expressions that it evaluates besides the value.
    pub fn operands(&self) -> Vec<&Expr> {
        let all = match self {
            Self::Memory(it) => [&it.at].into_iter().chain(&it.count).chain(&it.size).collect(),
            Self::Range(it) => vec![&it.of, &it.min, &it.max],
            _ => Vec::new(),
        };
        all.into_iter().filter(|it| **it != Expr::subject()).collect()
    }

    /// Whether `other` can evaluate what this test of `function` names, and get the same.
    pub fn is_portable(&self, function: &Function, other: &Function) -> bool {
        let is_local =
            |name: &str| [function, other].iter().any(|it| it.ast.vars().any(|(_, var)| var.name == name));
        let operands = self.operands();
        let mut names = operands.iter().flat_map(|it| it.names());
        !operands.iter().any(|it| it.measures_string())
            && names.all(|name| {
                let is_declared_in_time = || {
                    let object = function.unit.object(name);
                    object.is_none_or(|it| {
                        it.declared_in.name != other.source.name || it.end <= other.span.start
                    })
                };
                name == "sizeof"
                    || (!is_local(&name)
                        && function.source.name == other.source.name
                        && is_declared_in_time())
            })
    }
}
