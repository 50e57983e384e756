//! What is known about one hostile value at one place.

use smallvec::SmallVec;

use crate::c::{Name, Path, Step};

pub type Steps = SmallVec<[Step; 2]>;

/// A value that lies more steps than this from its variable is not followed.
pub const MOST_STEPS: usize = 10;

/// Which of the values that came over at one crossing this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Part {
    /// The result, argument or out-parameter itself.
    #[default]
    Whole,
    /// A pointer or a number in the array that it points to.
    Element,
    Field {
        record: Name,
        field: Name,
    },
    /// What it returns when it is called.
    Answer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Taint {
    pub part: Part,
    /// It still lies where the attacker can change it.
    pub is_shared: bool,
    /// It is a number that has been added to a pointer, which now stands for it.
    pub is_offset: bool,
    /// What it points to is the victim's own, as a callback's context is.
    pub is_shallow: bool,
}

impl Taint {
    pub fn copied(self) -> Self {
        Self { is_shared: false, ..self }
    }
}

/// The object at `path` is hostile, and so is all that lies behind it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub path: Path,
    pub taint: Taint,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    /// The value was put there.
    Stored,
    /// A callee put it there. Such a callee is often a container's, whose fields hold all kinds of things.
    Written,
    /// The caller passed it, and has a fact of its own for it.
    Given,
    /// It lies behind another fact, which stands for it wherever that is copied.
    Implied,
    /// Another function stores it in this field or variable, so it is there in any struct of the type.
    Lasting,
}
