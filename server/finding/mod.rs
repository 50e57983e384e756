//! The data that everything else passes along. Serialized, a `Finding` is the public JSON format.
//!
//! A `crash` and its `plan` are evidence, a `patch` and its `outcome` are repair, and a `problem` is bad input.
//! `coverage` says what static analysis has read.

mod coverage;
mod crash;
mod effort;
mod outcome;
mod patch;
pub mod plan;
mod problem;
mod vocabulary;

use serde::{Deserialize, Serialize};

pub use self::coverage::*;
pub use self::crash::*;
pub use self::effort::*;
pub use self::outcome::*;
pub use self::patch::*;
pub use self::problem::*;
pub use self::vocabulary::*;
use crate::policy::layer::Clause;
use crate::policy::{Compartment, Goal, LOANS, Model, Policy};
use crate::text::Span;

/// One compartment interface vulnerability. What the evidence does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    pub id: String,
    pub evidence: Evidence,
    pub status: Status,
    /// Why the finding has no site or no flow, was dismissed or suppressed, or is an overrun.
    pub reason: Option<String>,
    pub origins: Vec<String>,
    /// The IDs of the static findings that this one has absorbed.
    pub confirms: Vec<String>,
    /// The IDs that its static findings have by the positions of their calls, where those differ from their own.
    /// Suppressions and baselines of version 1 hold such IDs.
    pub former_ids: Vec<String>,
    /// One cause for each static finding that this finding is, or has absorbed.
    #[serde(skip)]
    pub causes: Vec<Cause>,
    /// For a crash, a use of its value that static analysis finds able to crash.
    #[serde(skip)]
    pub static_gap: Option<(Place, Option<Gap>)>,
    /// The line that a crash's report names, where the use that fits is on another.
    #[serde(skip)]
    pub moved_from: Option<u32>,
    /// For a crash that was traced, the variables and the callees that hold its value on the way.
    #[serde(skip)]
    pub variables: Vec<String>,
    /// Its pointer leads to a boundary layer's copy, and only what the text there leads to is unchecked.
    #[serde(skip)]
    pub is_of_text: bool,
    /// The attacker can write to the `FILE` itself, and its compartment protects more than availability.
    #[serde(skip)]
    pub is_forged_stream: bool,
    /// Its compartment protects nothing else, so that `narrowed` is enough.
    #[serde(skip)]
    pub protects_only_availability: bool,
    /// The isolation that the policy names for its attacker.
    pub isolation: Option<String>,
    /// `None` where no baseline was given.
    pub in_baseline: Option<bool>,
    pub class: Option<Class>,
    pub entry: Option<String>,
    pub attacker: Option<String>,
    pub victim: Option<String>,
    /// The model of the compartment whose interface was crossed.
    pub model: Option<Model>,
    pub site: Option<Place>,
    /// Further places that the same value reaches.
    pub uses: Vec<Place>,
    pub boundary: Option<Place>,
    /// How the value crossed the interface.
    pub carrier: Option<Carrier>,
    /// The hostile value, in hexadecimal, with `??` for each byte that the evidence does not give.
    pub value: Option<String>,
    /// What the site does with the unit.
    pub usage: Option<Usage>,
    /// The check that the unit needs.
    pub check: Option<Check>,
    pub gap: Option<Gap>,
    /// The sanitizer's name for the error, such as `heap-buffer-overflow`.
    pub error: Option<String>,
    pub category: Option<Category>,
    pub capabilities: Vec<Capability>,
    /// What is at stake among the goals that the policy protects, the likeliest first.
    pub impact: Vec<Goal>,
    pub cwe: Option<u32>,
    pub confidence: Confidence,
    /// What the confidence rests on, and what is unknown, as whole sentences.
    pub notes: Vec<String>,
    /// The value's way from COMMIT to the crash.
    pub path: Vec<Step>,
    /// The crash stack, innermost first.
    pub stack: Vec<StackEntry>,
}

impl Finding {
    /// The site, and then the further uses.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.site.iter().chain(&self.uses)
    }

    /// The compartment whose interface was crossed, and whether that is the attacker.
    pub fn compartment<'a>(&self, policy: &'a Policy) -> Option<(&'a Compartment, bool)> {
        let named =
            |name: &Option<String>| policy.compartments.iter().find(|it| name.as_ref() == Some(&it.name));
        named(&self.attacker).map(|it| (it, true)).or_else(|| Some((named(&self.victim)?, false)))
    }

    /// Fills in what the policy says of its compartment's memory.
    pub fn note_isolation(&mut self, policy: &Policy) {
        let Some((compartment, is_outward)) = self.compartment(policy) else { return };
        self.protects_only_availability = !compartment.protects_memory();
        self.isolation = compartment.isolation_for(is_outward).map(ToString::to_string);
        if self.evidence == Evidence::Fuzzer && self.loan_check(policy).is_some() {
            // Whatever a guard at its use lets through, the value does not get there.
            self.gap.take_if(|it| *it == Gap::OnlyMapped);
            self.isolation = Some(LOANS.into());
        }
    }

    /// The clause by which the layer of a module checks its value.
    pub fn loan_check<'a>(&self, policy: &'a Policy) -> Option<&'a Clause> {
        let layer =
            self.compartment(policy).filter(|it| it.1)?.0.layer.as_ref().filter(|it| it.is_modules)?;
        match self.carrier.as_ref()? {
            Carrier::Field { record, field } => layer.field_check(record, field.as_ref()?),
            Carrier::Argument { argument } => {
                let mut checks = layer.contract(self.entry.as_ref()?, true)?.checks();
                checks.find(|it| it.subject.parameter().map(|it| it + 1) == Some(*argument))
            }
            _ => None,
        }
    }

    /// Every ID that it answers to.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(&self.confirms).map(String::as_str)
    }

    /// Adds the IDs of `other` to those by which this finding is found.
    pub fn absorb_ids(&mut self, other: &Self) {
        self.confirms.extend(other.ids().map(String::from));
        self.former_ids.extend_from_slice(&other.former_ids);
        self.causes.extend_from_slice(&other.causes);
    }

    /// Whether it is what `earlier` has become after an edit.
    pub fn is_later_state_of(&self, earlier: &Self) -> bool {
        earlier
            .origins
            .first()
            .map_or_else(|| self.ids().any(|id| id == earlier.id), |it| self.origins.contains(it))
    }

    /// Whether one value, at one crossing, is behind both.
    pub fn shares_cause_with(&self, other: &Self) -> bool {
        (&self.entry, &self.carrier) == (&other.entry, &other.carrier)
            && self
                .boundary
                .as_ref()
                .zip(other.boundary.as_ref())
                .is_some_and(|(own, other)| own.is_at(other))
    }

    /// Whether the victim gives something away, where in other findings it relies on something.
    pub fn is_leak(&self) -> bool {
        matches!(self.gap, Some(Gap::Uninitialized | Gap::Padding))
    }

    /// Whether the victim opens, runs or connects to a string of the attacker's, which crashes nothing.
    pub fn is_decoy(&self) -> bool {
        self.error.as_deref() == Some("decoy")
    }

    /// Whether it is a crash to which no flow from the interface was found.
    pub fn lacks_flow(&self) -> bool {
        self.status == Status::Unproved && self.evidence == Evidence::Fuzzer
    }

    /// Whether its checks stop crashes, and pass the victim's own memory.
    pub fn is_only_mapped(&self) -> bool {
        self.gap == Some(Gap::OnlyMapped)
    }

    /// Whether a check of ownership could take the place of one that stops crashes only.
    pub fn can_be_tightened(&self) -> bool {
        (self.is_only_mapped() || self.status == Status::Narrowed)
            && self.isolation.is_some()
            && self.is_left_open()
    }

    /// Whether a guard is to be offered for it.
    pub fn needs_guard(&self) -> bool {
        if self.is_only_mapped() {
            self.can_be_tightened()
        } else {
            self.status.needs_guard() && !self.lacks_flow()
        }
    }

    pub fn is_left_open(&self) -> bool {
        self.status.is_pending() || (self.status == Status::Narrowed && !self.protects_only_availability)
    }

    /// Whether it makes a command exit with 1.
    pub fn fails(&self) -> bool {
        self.is_left_open() && self.in_baseline != Some(true)
    }
}

/// What a static finding shares with those of the same value from other calls of its entry in its function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The static finding's own ID.
    pub id: String,
    /// The ID that it would have if its call were the only one.
    pub key: String,
}

/// An expression or a statement of the project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// Relative to the root, with `/` between its parts.
    pub file: String,
    /// Lines and columns count from 1, and columns count characters.
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    /// The column just after the last character.
    pub end_column: u32,
    pub function: String,
    pub role: Role,
    /// The expression that holds the value. Where only a macro spells it, the range is the macro's call.
    pub unit: Option<String>,
    #[serde(skip)]
    pub span: Span,
}

impl Place {
    pub fn is_at(&self, other: &Self) -> bool {
        (&self.file, self.span) == (&other.file, other.span)
    }
}

/// One stop on the value's way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub function: String,
    pub role: Role,
    /// What the function does, as a phrase that follows its name: "passes `r` to `log_header`".
    pub action: String,
    /// `None` for a function whose source is not in the project.
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StackEntry {
    pub function: Option<String>,
    /// `None` where the function never has the value in reach, or the evidence does not tell.
    pub role: Option<Role>,
    /// The file and line, or the binary, as the report gives them.
    pub reported: Option<String>,
    pub place: Option<Place>,
}

/// How a value crosses the interface at its entry. Arguments count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Carrier {
    Result,
    Argument {
        argument: usize,
    },
    OutParameter {
        argument: usize,
    },
    /// `field` is a path such as `uri.path`, and `None` where the layout is not known.
    Field {
        record: String,
        field: Option<String>,
    },
    /// A write to shared memory that could not be attributed to an object.
    Memory,
}

/// What a function does with the value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Usage {
    Read,
    Write,
    Index,
    LoopBound,
    /// Computes a size, a shift or a quotient with it.
    Compute,
    Call,
    /// Returns it, against a promise.
    Return,
    Pass {
        callee: String,
    },
}

/// A call or declaration of an interface function, or the definition of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterfaceMention {
    pub span: Span,
    pub function: String,
    pub compartment: String,
    pub model: Model,
    pub is_call: bool,
}
