//! The interface fuzzer: builds the project under AddressSanitizer, and plays the attacker through a shim.
//!
//! `fuzzer` is the entry point, and owns the sanitized copy of the project.
//! A `survey` of the build gives its `binaries`, and a `target` for each compartment. An `attack` lists the
//! `slots` that can be altered, with those of `globals` and of what the attacker has `kept`, and has
//! a `worker` run a plan. A `campaign` takes `probe`s from the `agenda`, which puts first what the victim
//! `reads` soonest, runs them on a `pool` of workers, and hands what hits the victim to `triage`.
//! `forks` tells when a program's fork stands for a whole run. A `replay` runs a plan in another's build.
//! `docs/fuzzing.md` describes the search, triage and the stored findings.

mod agenda;
mod attack;
mod binaries;
mod blame;
mod campaign;
mod casts;
mod code;
mod convention;
mod coverage;
mod forks;
mod fuzzer;
mod globals;
mod kept;
mod pool;
mod probe;
mod reads;
mod replay;
mod slots;
mod survey;
mod target;
mod tools;
mod triage;
mod types;
mod values;
mod wasm2c;
mod wire;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

pub use self::coverage::Coverage;
pub use self::fuzzer::Fuzzer;
pub use self::replay::Replay;
pub use self::tools::{compile, hookable};
pub use self::triage::HANGS;
use crate::evidence;
pub use crate::finding::plan::{Plan, Value};
use crate::finding::{Carrier, Crash, Finding, Frame};

pub const DEFAULT_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// With neither limit, a campaign ends with its systematic search.
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    /// Skips the random search that would otherwise use up what is left of `time` or `runs`.
    pub is_systematic: bool,
    pub seed: u64,
    pub jobs: usize,
    /// A string that the victim opens, runs or connects to is then a finding too.
    pub plants_decoys: bool,
    /// A server is forked at the crossing, and a recording plays its client. That finds crashes much sooner, but cannot
    /// show that there is none: the real client might have met an altered answer with another request. Without this,
    /// a fork counts only if it stops before it answers.
    pub resumes_servers: bool,
    /// The only compartment to attack. `None` attacks all of them.
    pub compartment: Option<String>,
    /// This shard's index, from 0, and the number of shards.
    pub shard: Option<(u64, u64)>,
    /// Crossings that are attacked before all others, with every hostile value.
    pub aims: Vec<Aim>,
    /// Other crossings are altered only while some aim has not been reached.
    pub only_aims: bool,
    /// Runs whose crossings are attacked, besides the honest ones.
    pub starts: Vec<Plan>,
}

/// A filter on crossings and on the values that cross there. A field that is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aim {
    pub function: String,
    pub caller: Option<String>,
    /// The line of the call.
    pub line: Option<u32>,
    pub carrier: Option<Carrier>,
    /// The value's path in the syntax of `Alteration::path`, such as `arg2->pixels`.
    pub path: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Campaign {
    pub crashes: Vec<Crash>,
    pub hangs: Vec<Crash>,
    /// The number of runs, not counting the replays that triage makes.
    pub runs: u64,
    /// Those that were forks of a server.
    pub resumed: u64,
    /// The runs in which the attacker crashed itself, and those in which the program gave up on purpose.
    pub self_inflicted: u64,
    pub aborted: u64,
    pub elapsed: Duration,
    /// 0 once the systematic search is over.
    pub probes_left: usize,
    pub reached_aims: Vec<bool>,
    pub coverage: Vec<Coverage>,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub plan: Plan,
    /// For each alteration of the plan, whether the run reached it.
    pub fired: Vec<bool>,
    pub ending: Ending,
    pub crash: Option<Crash>,
    /// The calls of an oracle or of a validator that returned 0.
    pub refusals: Vec<Frame>,
    /// One of them is a boundary layer's.
    pub is_refused_by_layer: bool,
    /// A process of the program has exited with a status other than 0, whatever the workload made of that.
    pub has_failed: bool,
    /// The locks and semaphores that the attacked thread held in the end.
    pub held_locks: i64,
    /// In an honest run, a guard that has checked the same bytes over and over.
    pub rescanner: Option<Frame>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The files that an honest run has written, or with `None` removed.
    pub files: BTreeMap<String, Option<Vec<u8>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    Exited(i32),
    /// By `abort` or a failed `assert`.
    Aborted,
    Hung,
    /// The victim crashed, or the stack does not show which side did.
    Crashed,
    SelfInflicted,
}

impl Ending {
    /// Whether the program exited or aborted on purpose, as opposed to crashing or hanging.
    pub fn is_orderly(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Aborted)
    }
}

impl Options {
    /// A search of each call that the plan's cause is one of, on the honest paths and on the plan's own.
    pub fn around(plan: &Plan) -> Self {
        let Some((cause, openers)) = plan.alterations.split_last() else { return Self::default() };
        let aim = Aim {
            function: cause.function.clone(),
            caller: cause.caller.clone(),
            path: Some(cause.path.clone()),
            ..Aim::default()
        };
        let start = (!openers.is_empty()).then(|| Plan { alterations: openers.into(), ..plan.clone() });
        Self { aims: vec![aim], only_aims: true, starts: Vec::from_iter(start), ..Self::default() }
    }
}

impl Campaign {
    /// The findings in `all` that stem from one of this campaign's crashes.
    pub fn findings<'a>(&self, all: &'a [Finding]) -> Vec<&'a Finding> {
        let origins: BTreeSet<&String> = self.crashes.iter().map(|crash| &crash.origin).collect();
        all.iter().filter(|finding| finding.origins.iter().any(|origin| origins.contains(origin))).collect()
    }
}

impl Aim {
    /// The crossing of a finding's value, if that is known.
    pub fn at(finding: &Finding) -> Option<Self> {
        let function = finding.entry.clone()?;
        // A value that arrives as a parameter has its boundary in the entry itself, so no call site is known.
        let call = finding.boundary.as_ref().filter(|boundary| boundary.function != function);
        let (caller, line) = call.map(|call| (call.function.clone(), call.line)).unzip();
        Some(Self { function, caller, line, carrier: finding.carrier.clone(), path: None })
    }
}

/// Writes a campaign's crash or hang to the file that its origin names, whole or not at all.
/// The error holds the file's text, so that a full disk does not lose the finding.
pub fn store(root: &Path, crash: &Crash) -> Result<()> {
    let text = evidence::stored_text(crash).context("the crash has no plan")?;
    crate::disk::write_inside(root, &crash.origin, &text)
        .map_err(|error| anyhow::anyhow!("{error:#}. To keep the finding, save this as that file: {text}"))
}
