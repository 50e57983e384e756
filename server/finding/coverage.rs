//! How much of the project static analysis has read. Serialized, a `Coverage` is part of the public JSON format.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Problem;
use crate::policy::Compartment;
use crate::text::Span;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Coverage {
    /// The victims' C files that were searched for crossings.
    pub files: usize,
    /// The calls of interface functions, and the entries and callbacks, whose values were followed.
    pub crossings: usize,
    /// In the order of their places.
    pub left_out: Vec<LeftOut>,
    /// The compartments for which the policy yields no crossing.
    pub uncrossed: Vec<Uncrossed>,
    /// A pattern of an interface matches nothing, and narrowly misses a function of the project.
    pub has_misspelt_interface: bool,
    /// The functions that the analysed crossings enter.
    #[serde(skip)]
    pub entries: BTreeSet<&'static str>,
    /// Each problem says what was not read though it could hold a crossing, and what to do.
    #[serde(skip)]
    pub problems: Vec<Problem>,
    /// The crossings that go past their boundary layer. A callback that is made in such a call is not checked.
    #[serde(skip)]
    pub bypasses: Vec<Problem>,
}

impl Coverage {
    /// Whether having no finding means that static analysis sees nothing wrong.
    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
            && self.bypasses.is_empty()
            && self.uncrossed.is_empty()
            && !self.has_misspelt_interface
    }
}

/// A crossing that was not analysed, or a file or folder that may hold one.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    /// Relative to the root.
    pub file: String,
    pub line: Option<u32>,
    pub entry: Option<String>,
    pub compartment: String,
    pub reason: Reason,
    #[serde(skip)]
    pub span: Option<Span>,
}

impl LeftOut {
    pub fn whole(file: &str, reason: Reason, compartment: &Compartment) -> Self {
        Self {
            file: file.into(),
            line: None,
            entry: None,
            compartment: compartment.name.clone(),
            reason,
            span: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Test,
    /// By the policy's `exclude`.
    Excluded,
    /// The preprocessor leaves it out of the build.
    Inactive,
    /// It is in C++, or in another language than C.
    Language,
    /// Its function has a syntax error, or is past a limit of the parser.
    Unparsed,
    /// A macro makes the call, and the header that defines the macro was not found.
    UnknownMacro,
    /// It is in a file that is included in the middle of a function, or in a class.
    NoFunction,
    /// A macro or an inline function makes the call, and is not searched: it is in another's header or in `-D`,
    /// or pastes the name together.
    Wrapped,
    /// `_Generic` selects its function.
    Generic,
    /// It is a callback that a C++ file defines.
    CppCallback,
    /// It is a callback that a macro defines, and that has no prototype.
    Undeclared,
    /// It is a safebox's entry that gets its name from a macro, or as an alias.
    Renamed,
    /// The build compiles its file, which is outside the root or in a folder that is not read.
    Outside,
    Unreadable,
}

impl Reason {
    /// Whether the code may be part of the program, and nobody has chosen to leave it out.
    pub fn is_unread(self) -> bool {
        !matches!(self, Self::Test | Self::Excluded | Self::Inactive)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Uncrossed {
    pub compartment: String,
    pub remedy: String,
    /// The pattern of the policy that is most likely at fault.
    #[serde(skip)]
    pub span: Option<Span>,
}
