//! The closed sets of words that describe a finding.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Declares an enum whose variants are spelled the same way in JSON and in messages.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$meta])* #[serde(rename = $word)] $variant,)+
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(match self { $(Self::$variant => $word,)+ })
            }
        }
    };
}

words! {
    #[derive(Default)]
    Evidence {
        /// Anything with a crash behind it.
        #[default]
        Fuzzer = "fuzzer",
        /// The source alone shows it.
        Static = "static",
    }
}

words! {
    #[derive(Default)]
    Status {
        #[default]
        Open = "open",
        /// Static analysis has neither proved its uses safe nor seen what they lack, or no flow to a crash was found.
        Unproved = "unproved",
        /// A fitting check is there, and has not been verified.
        Guarded = "guarded",
        /// The use runs under an allowlist of system calls, which is a mitigation and no fix.
        Contained = "contained",
        /// Verified not to crash on wild values. The attacker can still name the victim's memory.
        Narrowed = "narrowed",
        Closed = "closed",
        Suppressed = "suppressed",
        /// The attacker only crashed itself.
        Dismissed = "dismissed",
    }
}

impl Status {
    /// Whether no verdict, suppression or dismissal has settled the finding.
    pub fn is_pending(self) -> bool {
        self.needs_guard() || self == Self::Guarded
    }

    pub fn needs_guard(self) -> bool {
        matches!(self, Self::Open | Self::Unproved | Self::Contained)
    }
}

words! {
    /// What the attacker altered, whatever the unit's type.
    Class {
        Pointer = "pointer",
        Scalar = "scalar",
        Structured = "structured",
        Handle = "handle",
    }
}

words! {
    Role {
        /// Planted the value.
        Commit = "COMMIT",
        /// Has it in reach, and leaves it alone.
        Presence = "PRESENCE",
        /// Passes it on uninterpreted.
        Forward = "FORWARD",
        /// Dereferences, indexes, sizes, calls or frees with it.
        Consume = "CONSUME",
    }
}

words! {
    /// ConfFuzz's categories.
    Category {
        Pointer = "DC1",
        Index = "DC2",
        Object = "DC3",
        Order = "TV1",
        Lock = "TV2",
        DoubleFetch = "TV3",
        Address = "DL1",
        Data = "DL2",
    }
}

words! {
    /// Why the tests that are there do not clear a value, or what is wrong with memory that is handed over.
    Gap {
        OnlyNull = "only-null",
        /// The check lets NULL through.
        Null = "null",
        LowerBound = "lower-bound",
        UpperBound = "upper-bound",
        /// A bound admits a value that is out of range.
        LooseBound = "loose-bound",
        /// What is bounded is a sum or a product.
        Overflow = "overflow",
        /// A string is readable, and is then used as a format.
        Format = "format",
        /// The check covers fewer bytes than are used.
        ShortCheck = "short-check",
        /// The check shows something else than the use needs.
        WrongCheck = "wrong-check",
        /// The use is reached when the check fails.
        IgnoredCheck = "ignored-check",
        /// What is used is a second fetch from shared memory.
        Refetched = "refetched",
        /// The check stops crashes, and passes the victim's own memory and handles.
        OnlyMapped = "only-mapped",
        /// The pointer is good, and its block is shorter than the use.
        Overrun = "overrun",
        /// The program has crashed with the check in place.
        Crashed = "crashed",
        Uninitialized = "uninitialized",
        Padding = "padding",
    }
}

words! {
    /// What the attacker can make the victim do. "Arbitrary" means at an address of its choice.
    Capability {
        ArbitraryExecute = "arbitrary-execute",
        ArbitraryWrite = "arbitrary-write",
        ArbitraryFree = "arbitrary-free",
        ArbitraryRead = "arbitrary-read",
        Execute = "execute",
        Write = "write",
        Allocator = "allocator",
        Read = "read",
        Null = "null",
    }
}

words! {
    #[derive(Default)]
    Confidence {
        /// Nothing links the crash to a crossing, or the link is a weak one.
        #[default]
        Low = "low",
        /// The source shows a flow from a crossing to the statement that crashed.
        Medium = "medium",
        /// That flow also starts at a value that the report shows to be altered and at fault.
        High = "high",
    }
}

words! {
    /// The kinds of check, each named after the oracle that makes it.
    Check {
        Mapped = "is_pointer_mapped",
        Writable = "is_pointer_writable",
        String = "is_string_mapped",
        Domain = "is_in_domain",
        Format = "verify_format",
    }
}

impl Check {
    /// The oracle that takes its place where the attacker's own memory is known.
    pub fn of_ownership(self) -> Option<&'static str> {
        match self {
            Self::Mapped => Some("is_pointer_owned"),
            Self::Writable => Some("is_pointer_owned_writable"),
            Self::String => Some("is_string_owned"),
            Self::Domain | Self::Format => None,
        }
    }
}

words! {
    /// Where a guard goes.
    Strategy {
        Site = "site",
        Boundary = "boundary",
    }
}

words! {
    /// Guards that accept only the one right value.
    Technique {
        /// A shared field has to be after the call what it was before.
        Snapshot = "snapshot",
        /// A pointer has to be one that was handed out, and not yet taken back.
        Ledger = "ledger",
        /// A context, handle, stream or function has to be one that the victim has handed over.
        Known = "known",
    }
}
