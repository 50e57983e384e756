//! An attack in symbolic terms, which holds no address and so can be replayed after a rebuild.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Carrier, Class, Frame};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub compartment: String,
    /// The compartment, or the host.
    pub attacker: String,
    /// Picks one of the policy's workloads. It is never run on its own account.
    pub workload: String,
    /// The last is the cause of the crash. Those before it open the path.
    pub alterations: Vec<Alteration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alteration {
    /// An interface function or a callback.
    pub function: String,
    /// `None` for code without debug information.
    pub caller: Option<String>,
    /// Which of the caller's calls of the function, from 1. 0 is each of them.
    pub call: u64,
    /// `result`, `arg2`, `*arg1`, `arg1->header.length`, `::global`, `earlier_function:arg1->name`,
    /// or `call` for the call itself.
    pub path: String,
    pub value: Value,
    /// The victim's first read still sees the honest value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub second_fetch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Value {
    Null,
    Small,
    Unmapped,
    Protected,
    ReadOnly,
    CutShort,
    Unterminated,
    Shifted,
    Freed,
    Stale,
    Foreign,
    Long,
    Format,
    Filled,
    Decoy,
    VictimGlobal,
    VictimHeap,
    VictimStack,
    VictimCode,
    Straddling,
    Adjoining,
    Lengthened,
    /// The size of a linear memory, plus this. What lies from there to its end is letters.
    End(i64),
    Max,
    Min,
    Number(i64),
    Add(i64),
    Skip,
    Repeat,
}

/// The fault injection behind a crash: what civguard's own fuzzer altered, and what it observed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Injection {
    pub plan: Plan,
    /// The altered call is of one of the host's functions.
    pub is_callback: bool,
    /// `None` where a call was skipped or repeated.
    pub carrier: Option<Carrier>,
    pub class: Option<Class>,
    /// The bits that the victim was given, where they are the same in each run.
    pub value: Option<u64>,
    /// The call that crossed the interface.
    pub call: Option<Frame>,
    /// `None` where the campaign was interrupted before it could try.
    pub reproduces: Option<bool>,
    /// Whether the faulting address follows the value. `None` where that could not be tested.
    pub controls_address: Option<bool>,
}

impl Plan {
    pub fn cause(&self) -> Option<&Alteration> {
        self.alterations.last()
    }
}

impl Value {
    /// Whether the pointer leads to memory that can be accessed, so that only a check of ownership can refuse it.
    pub fn is_mapped_but_wrong(self) -> bool {
        matches!(self, Self::Shifted | Self::Freed | Self::Stale | Self::Foreign) || self.leads_to_canary()
    }

    pub fn leads_to_canary(self) -> bool {
        use Value::*;
        matches!(
            self,
            VictimGlobal | VictimHeap | VictimStack | VictimCode | Straddling | Adjoining | Lengthened
        )
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.alterations.iter().map(Alteration::to_string).collect();
        out.write_str(&all.join(", and "))
    }
}

impl fmt::Display for Alteration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let which = if self.call == 0 { "each call".into() } else { format!("call {}", self.call) };
        let from = self.caller.as_ref().map(|caller| format!(" from `{caller}`")).unwrap_or_default();
        let call = format!("{which} of `{}`{from}", self.function);
        let when = if self.second_fetch { " after its first fetch" } else { "" };
        match self.value {
            Value::Skip | Value::Repeat => write!(out, "{call} is {}", self.value),
            value => write!(out, "`{}` is {value}{when} at {call}", self.path),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Null => "NULL",
            Self::Small => "an address near NULL",
            Self::Unmapped => "an unmapped address",
            Self::Protected => "a protected page",
            Self::ReadOnly => "a read-only copy",
            Self::CutShort => "a copy cut short by a page's end",
            Self::Unterminated => "text that runs into a page's end",
            Self::Shifted => "shifted past its object",
            Self::Freed => "a freed copy",
            Self::Stale => "a stale pointer",
            Self::Foreign => "a small object of another type",
            Self::Long => "a very long string",
            Self::Format => "a string of conversions",
            Self::Decoy => "a path, command or host of the attacker's choice",
            Self::VictimGlobal => "the address of a global of the victim's",
            Self::VictimHeap => "a block on the victim's heap",
            Self::VictimStack => "an address on the victim's stack",
            Self::VictimCode => "a function of the victim's",
            Self::Straddling => "a buffer that ends in the victim's memory",
            Self::Adjoining => "a buffer just before the victim's memory",
            Self::Lengthened => "a string that loses its end once it has been measured",
            Self::End(number) => return write!(out, "the end of the linear memory {number:+}"),
            Self::Filled => "filled with letters",
            Self::Max => "its type's greatest value",
            Self::Min => "its type's least value",
            Self::Number(number) => return write!(out, "{number}"),
            Self::Add(number) => return write!(out, "off by {number:+}"),
            Self::Skip => "skipped",
            Self::Repeat => "repeated",
        })
    }
}
