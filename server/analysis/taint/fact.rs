//! The terms of the taint analysis: a `Fact` says where a hostile value is, and an `Outcome` what happens to it.

use crate::c::{ExprId, Name, Path, Point, Step, Steps, Use};
use crate::policy::Standing;

/// Which value a fact is about, among those that one result or argument brings over the interface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Part {
    /// The result, argument or out-parameter itself.
    #[default]
    Whole,
    /// A pointer or a number in the array that the whole value points to.
    Element,
    /// A field of a struct that the whole value is, or leads to.
    Field { record: Name, field: Name },
    /// The result of a call through a hostile function pointer.
    Answer,
}

/// In which way a value is hostile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Taint {
    pub part: Part,
    /// The value still lies where the attacker can change it.
    pub is_shared: bool,
    /// The value is a number that has been added to a pointer, and the fact is about the sum.
    pub is_offset: bool,
    /// The object is a string of the victim's, into which the attacker's text has been copied.
    pub is_text: bool,
    /// Only the pointer is hostile. What it points to is the victim's own, as a callback's context is.
    pub is_shallow: bool,
    /// Only what it points to is hostile. The pointer is the victim's, as that to a module's linear memory is.
    pub is_window: bool,
    /// The policy vouches for the pointer. What it points to is hostile.
    pub is_vouched: bool,
    /// What it points to is a copy, which the attacker cannot change.
    pub is_private: bool,
    /// The object is an array of the attacker's bytes, which need hold no NUL.
    pub is_unended: bool,
    /// The number is the true length of a message.
    pub is_length: bool,
    /// A test has found the pointer to be NULL.
    pub is_null: bool,
}

impl Taint {
    /// As the policy would have it.
    pub fn with(self, standing: Option<Standing>) -> Self {
        match standing {
            None => self,
            Some(Standing::Length) => Self { is_length: true, ..self },
            Some(Standing::Trusted) => Self { is_window: true, is_shallow: true, ..self },
            Some(standing) => Self {
                is_vouched: true,
                is_private: standing == Standing::Private,
                is_shallow: false,
                ..self
            },
        }
    }

    /// Neither the value nor what it points to is the attacker's.
    pub fn is_harmless(self) -> bool {
        self.is_window && self.is_shallow
    }

    pub fn copied(self) -> Self {
        Self { is_shared: false, ..self }
    }
}

/// The object at `path` is hostile, and so is all that lies behind it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub path: Path,
    pub taint: Taint,
    pub origin: Origin,
}

/// How a fact came to hold, which decides whether it is handed on when its function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A crossing, an assignment or a call in this function gave the value.
    Stored,
    /// A callee stored the value in a field of its argument. Such a callee is often a container's, whose fields
    /// hold all kinds of things, so the field is not taken to be hostile in other structs of the type.
    Written,
    /// The caller passed the value, and has a fact of its own for it.
    Given,
    /// The value lies in or behind another fact's object. Copies of a pointer to it are followed through that fact.
    Implied,
    /// Another function stores the value in this field or variable, so it is there in any struct of the type.
    Persistent,
    /// The attacker can write this field of any struct of the type. Each function that names it has a fact of its own.
    Ambient,
}

/// One thing that happens to a fact within a function. A fact's outcomes are its summary.
/// Most are reads, so what is large is boxed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The expression can evaluate to the hostile value.
    Read(ExprId),
    /// The expression is, or points to, a struct or an array that holds the value.
    Carried(ExprId),
    /// The function relies on the value: it dereferences it, indexes with it, calls it, and so on.
    Used(Use),
    /// Another fact holds after the point, as the target of a copy does.
    Next(Point, Box<Fact>),
    /// The value is the argument of a call, or is reached from that argument by these steps.
    Passed(Use, Box<(Steps, Taint)>),
    /// The value is the returned expression, or is reached from it by these steps.
    Returned(ExprId, Box<(Steps, Taint)>),
    /// The use adds the value to a pointer, and the inner outcome is what happens to the sum.
    Added(Use, Box<Outcome>),
    /// The fact outlives the function, in a global variable or behind a pointer.
    Left,
}

pub fn has_deref(steps: &[Step]) -> bool {
    steps.contains(&Step::Deref)
}
