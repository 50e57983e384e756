//! ConfFuzz's output: `{bugs,bugs-non-ASan,false-positives}/crashN/` folders, each with a summary of
//! the crash and the runs that ended in it. Any part can be missing.
//!
//! ```text
//! instrumented_functions.txt     the interface's types
//! bugs/crashN/
//!   crash_info.txt               the attacker's capabilities
//!   crash_trace.txt              the stack without addresses, for a crash whose runs have none
//!   compressed_runs.tar.gz       further runs
//!   minimal/, runK/
//!     app.log                    the sanitizer's report
//!     input.log                  the calls, and what the fuzzer altered
//!     mappings.txt               the binary that each address lies in
//! ```

mod crossings;
mod input;
mod mappings;
mod packed;
mod run;

use std::io::{self, Read};

pub use self::crossings::Prototypes;
pub use self::packed::Packed;
pub use self::run::{Run, Runs};
use super::lines::Lines;
use super::log::Stack;
use crate::finding::{Access, Capability, Crash, Fault};

/// What ConfFuzz calls its files and folders.
pub mod name {
    pub const PROTOTYPES: &str = "instrumented_functions.txt";
    pub const SESSION: &str = "session_info.txt";
    pub const FALSE_POSITIVES: &str = "false-positives";
    pub const INFO: &str = "crash_info.txt";
    pub const TRACE: &str = "crash_trace.txt";
    pub const PACKED_RUNS: &str = "compressed_runs.tar.gz";
    pub const MINIMAL: &str = "minimal";
    pub const LOG: &str = "app.log";
    pub const INPUT: &str = "input.log";
    pub const MAPPINGS: &str = "mappings.txt";
}

const CAPABILITIES: [(&str, Capability); 8] = [
    ("cap_exec_arbitrary", Capability::ArbitraryExecute),
    ("cap_write_arbitrary", Capability::ArbitraryWrite),
    ("cap_read_arbitrary", Capability::ArbitraryRead),
    ("cap_exec", Capability::Execute),
    ("cap_write", Capability::Write),
    ("cap_corrupt_allocator", Capability::Allocator),
    ("cap_read", Capability::Read),
    ("cap_null_deref", Capability::Null),
];

pub fn is_group(folder: &str) -> bool {
    matches!(folder, "bugs" | "bugs-non-ASan" | name::FALSE_POSITIVES)
}

pub fn is_crash(folder: &str) -> bool {
    is_numbered(folder, "crash")
}

pub fn is_run(folder: &str) -> bool {
    folder == name::MINIMAL || is_numbered(folder, "run")
}

/// Whether only a crash folder holds a file of this name.
pub fn marks_crash(file: &str) -> bool {
    matches!(file, name::INFO | name::TRACE | name::PACKED_RUNS)
}

pub fn is_run_file(file: &str) -> bool {
    matches!(file, name::LOG | name::INPUT | name::MAPPINGS)
}

fn is_numbered(folder: &str, stem: &str) -> bool {
    folder.strip_prefix(stem).is_some_and(|number| number.parse::<u64>().is_ok())
}

/// What has been read of one crash folder, in any order.
#[derive(Default)]
pub struct CrashFolder {
    pub runs: Runs,
    origin: String,
    is_false_positive: bool,
    capabilities: Vec<Capability>,
    is_wild_jump: bool,
    is_irreproducible: bool,
    trace: Stack,
}

impl CrashFolder {
    /// `group` is the name of the folder above.
    pub fn new(origin: String, group: &str) -> Self {
        Self { origin, is_false_positive: group == name::FALSE_POSITIVES, ..Self::default() }
    }

    pub fn read_info(&mut self, file: impl Read) -> io::Result<()> {
        let mut lines = Lines::new(file);
        while let Some(line) = lines.next()? {
            self.is_irreproducible |= line == "non_reproducible";
            self.is_wild_jump |= line.starts_with("fault_location unknown");
            if let Some((_, capability)) = CAPABILITIES.iter().find(|(word, _)| line == *word)
                && let Err(at) = self.capabilities.binary_search(capability)
            {
                self.capabilities.insert(at, *capability);
            }
        }
        Ok(())
    }

    pub fn read_trace(&mut self, file: impl Read) -> io::Result<()> {
        let mut lines = Lines::new(file);
        while let Some(line) = lines.next()? {
            self.trace.line(&line);
        }
        Ok(())
    }

    pub fn finish(mut self, prototypes: &Prototypes) -> Crash {
        let mut crash = match self.runs.take_best() {
            Some(run) => run.finish(prototypes),
            None => Crash {
                gaps: vec!["No run of this crash survives, so what the fuzzer altered is unknown.".into()],
                ..Crash::default()
            },
        };
        if crash.error.is_none() {
            self.infer_fault(&mut crash);
        }
        if crash.stack.is_empty() && crash.fault != Fault::WildJump {
            // The trace leaves out the sanitizer's frames, so holes in its numbers mean nothing.
            crash.stack = self.trace.frames;
            crash.gaps.push(if crash.stack.is_empty() {
                "No stack of this crash survives.".into()
            } else {
                format!("The stack comes from {}, which has no addresses and no interceptors.", name::TRACE)
            });
        }
        if self.is_irreproducible {
            crash.gaps.push("ConfFuzz could not reproduce this crash.".into());
        }
        Crash {
            origin: self.origin,
            capabilities: self.capabilities,
            filed_as_self_inflicted: self.is_false_positive,
            ..crash
        }
    }

    /// Without a report, the capabilities tell what happened where they all agree.
    fn infer_fault(&self, crash: &mut Crash) {
        use Capability::*;
        let only = |kinds: &[Capability]| {
            !self.capabilities.is_empty() && self.capabilities.iter().all(|it| kinds.contains(it))
        };
        if only(&[Execute, ArbitraryExecute]) || (self.is_wild_jump && self.trace.frames.is_empty()) {
            crash.fault = Fault::WildJump;
        } else if only(&[Null]) {
            crash.fault = Fault::BadAddress;
        } else if only(&[Read, ArbitraryRead]) {
            crash.access = Some(Access::Read);
        } else if only(&[Write, ArbitraryWrite]) {
            crash.access = Some(Access::Write);
        }
    }
}
