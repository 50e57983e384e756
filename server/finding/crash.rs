//! A crash as a report tells it, before anything is known about the project's source.

use serde::{Deserialize, Serialize};

/// One sanitizer report, with what the fuzzer did to provoke it where that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Crash {
    /// A ConfFuzz crash folder, or a log with `:LINE` after it where it holds several reports.
    pub origin: String,
    pub fault: Fault,
    /// The sanitizer's own name for the error, such as `heap-buffer-overflow` or `SEGV`.
    pub error: Option<String>,
    pub access: Option<Access>,
    /// The address of the access, the pointer given to the allocator, or the target of a wild jump.
    pub address: Option<u64>,
    /// The length of the access, or the size that was refused.
    pub size: Option<u64>,
    /// The values that the report quotes: an index, a shift count, operands, `calloc`'s count and size.
    pub operands: Vec<i128>,
    /// Innermost first. For UBSan without a stack, one frame with no function. A wild jump's target is
    /// left out, which as a rule leaves nothing.
    pub stack: Vec<Frame>,
    /// The name of the static analyser that predicts it. Nothing has run then.
    pub analyser: Option<String>,
    /// Where the memory was freed and allocated, innermost first.
    pub freed_by: Vec<Frame>,
    pub allocated_by: Vec<Frame>,
    /// The object in or beside which the access lies.
    pub block: Option<Block>,
    /// The calls over the interface, in order. Empty for a plain log.
    pub crossings: Vec<Crossing>,
    /// What the fuzzer found the attacker able to do, over all runs of this crash.
    pub capabilities: Vec<super::Capability>,
    /// The fuzzer filed this crash as the attacker's own.
    pub filed_as_self_inflicted: bool,
    /// Only a crash that civguard's own fuzzer found has this.
    pub injection: Option<super::plan::Injection>,
    /// The log does not show that the stack is that of the thread that crashed.
    pub may_be_other_thread: bool,
    /// What the evidence lacks, as whole sentences.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub size: u64,
    /// Its name, if it is a local or a global variable.
    pub variable: Option<String>,
}

/// The `error` of a run in which the victim has touched one of the fuzzer's canaries.
pub const CANARY: &str = "canary";

impl Crash {
    /// Whether nothing crashed, and the victim has read, written, freed or called what is its own.
    pub fn hit_canary(&self) -> bool {
        self.error.as_deref() == Some(CANARY)
    }

    /// Whether the report is all that is known. A fuzzer's crash also tells that something was altered.
    pub fn is_plain(&self) -> bool {
        self.injection.is_none() && self.crossings.is_empty()
    }

    pub fn is_near_null(&self) -> bool {
        self.fault == Fault::BadAddress && self.address.is_some_and(|address| address < 4096)
    }

    /// The frames of all of the crash's stacks.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.stack.iter().chain(&self.freed_by).chain(&self.allocated_by)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// SEGV or BUS on data, or UBSan's null or misaligned pointer.
    BadAddress,
    /// An access to a redzone, or UBSan's object-size check.
    OutOfBounds,
    /// Use after free, return or scope.
    Stale,
    /// A free or realloc of something that is not a live block.
    BadFree,
    /// A size that the allocator or a string function refuses.
    BadSize,
    /// UBSan's array index or pointer offset.
    BadIndex,
    /// Overflow, shift, division, or an invalid enum or bool.
    Arithmetic,
    /// A jump to an address that holds no code.
    WildJump,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub pc: Option<u64>,
    /// As C spells it: no parameter list, interceptor prefix, or `.isra.0` and the like.
    pub function: Option<String>,
    /// As the report gives it, but with `/` between its parts.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// In bytes, from 1.
    pub column: Option<u32>,
    /// The binary that holds the code, from the frame itself or from the memory map.
    pub module: Option<String>,
    /// The offset of `pc` in `module`.
    pub offset: Option<u64>,
    /// The module's build ID, in lower-case hexadecimal.
    pub build_id: Option<String>,
    /// The frame is the sanitizer's own: an interceptor or one of its helpers.
    pub is_sanitizer: bool,
    /// What finds the line again after edits. Only civguard's own fuzzer gives it.
    pub landmark: Option<String>,
    /// `line` is the one in today's text, as the landmark shows.
    pub is_followed: bool,
}

/// One call of an interface function or of a callback.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Crossing {
    pub function: String,
    pub is_callback: bool,
    pub arguments: Vec<Argument>,
    pub return_address: Option<u64>,
    pub alterations: Vec<Alteration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    /// As the caller passed it, before any alteration.
    pub value: u64,
    /// `None` where the log has none, or says `unknown`.
    pub type_name: Option<String>,
    /// The size of what a pointer points to, or 0.
    pub pointee_size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alteration {
    pub target: Target,
    pub type_name: Option<String>,
    /// Both as logged. A write's width is not logged, and its `new` may be shifted left by the unused bytes.
    pub old: u64,
    pub new: u64,
    /// The place in the order of all alterations of the run.
    pub order: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Result,
    /// Counted from 0.
    Argument(usize),
    Memory(u64),
}
