//! Containment: learns which system calls a function makes in honest runs, and writes C that allows it no other.
//!
//! `wrap` sends each call through a generated wrapper, `allowlist` holds what was learnt, and this module runs
//! the project until the list is tight and harmless. `docs/containment.md` tells the rest.

mod allowlist;
mod wrap;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

pub use self::allowlist::Allowlist;
use self::allowlist::{Event, SyscallNames};
use self::wrap::{LOG_VARIABLE, Mode, Wrapping};
use crate::c::Program;
use crate::finding::FileChange;
use crate::policy::Policy;
use crate::runner::{Flavour, Job, Monitor, Output, Replica};

/// How often a list that an honest run proves too tight is learnt again.
const MOST_ROUNDS: usize = 3;
const MOST_LOG_BYTES: u64 = 256 << 20;

pub struct Request<'a> {
    pub around: &'a str,
    /// Commands that the containment has to block.
    pub hostile: &'a [String],
    pub only_reports: bool,
}

pub struct Containment {
    pub changes: Vec<FileChange>,
    pub allowlist: Allowlist,
    /// The generated file that holds the list.
    pub header: String,
    pub checks: Vec<Check>,
}

/// One command, run under the list.
pub struct Check {
    pub what: String,
    pub has_passed: bool,
    pub detail: String,
}

struct Trials<'a> {
    replica: Replica,
    names: SyscallNames,
    monitor: &'a Monitor,
}

impl Trials<'_> {
    /// Each job's output, with what the region did that the list does not allow.
    fn run(
        &mut self,
        overlay: &[FileChange],
        jobs: &[Job],
        stage: &str,
    ) -> Result<Vec<(Output, BTreeSet<Event>)>> {
        self.replica.build(overlay, self.monitor)?.ensure_succeeded()?;
        self.monitor.stage(stage);
        let mut room = self.replica.room()?;
        let mut run = |(number, job): (usize, &Job)| {
            let path = room.share().join(format!("log-{number}"));
            let log = File::options().read(true).write(true).create_new(true).open(&path)?;
            room.reset()?;
            let output = room
                .run(&job.clone().with(LOG_VARIABLE, room.inside(&path).to_string_lossy()), self.monitor)?;
            let mut text = Vec::new();
            log.take(MOST_LOG_BYTES).read_to_end(&mut text)?;
            Ok((output, allowlist::events(&text, &self.names, &room.inside(&room.tree()))))
        };
        jobs.iter().enumerate().map(&mut run).collect()
    }
}

pub fn contain(
    root: &Path,
    policy: &Policy,
    program: &Program,
    request: &Request,
    monitor: &Monitor,
) -> Result<Containment> {
    ensure!(cfg!(target_arch = "x86_64"), "containment needs an x86-64 processor");
    let (wrapping, run) = (Wrapping::new(policy, program, request.around)?, &policy.run);
    ensure!(
        !run.workloads.is_empty(),
        "there is nothing to learn from; add a `workload` under `[run]` in the policy"
    );
    // A sanitizer's own system calls must not be learnt.
    let flavour =
        Flavour { name: "contain", flags: vec!["-O2".into()], link_flags: Vec::new(), variables: Vec::new() };
    let replica = Replica::open(root, run, &flavour, monitor)?;
    let mut trials = Trials { names: SyscallNames::of(replica.compiler())?, replica, monitor };
    let workloads = run.workloads.iter().map(|it| (format!("workload `{it}`"), Job::workload(run, it)));
    let test = run.test.iter().map(|it| (format!("test `{it}`"), Job::new(it, run.long_timeout())));
    let (labels, honest): (Vec<String>, Vec<Job>) = workloads.chain(test).unzip();

    let before = trials.run(&[], &honest, "Running the honest commands")?;
    for (label, (output, _)) in labels.iter().zip(&before).take(run.workloads.len()) {
        ensure!(output.succeeded(), "the {label} {}; its output ends:\n{}", output.ending, output.log());
    }
    let mut seen = BTreeSet::new();
    let traced = trials.run(&wrapping.changes(&Allowlist::default(), Mode::Tracing), &honest, "Tracing")?;
    seen.extend(traced.into_iter().flat_map(|(_, events)| events));
    ensure!(
        seen.remove(&Event::Entered),
        "no workload or test calls `{}`, so there is nothing to learn from",
        request.around
    );

    let hostile = request.hostile.iter().map(|command| Job::new(command, run.timeout()));
    let jobs: Vec<Job> = honest.iter().cloned().chain(hostile).collect();
    let mut rounds = 0;
    let (allowlist, mut after) = loop {
        let allowlist = Allowlist::derive(&seen);
        let mut after = trials.run(&wrapping.changes(&allowlist, Mode::Validating), &jobs, "Validating")?;
        after.iter_mut().for_each(|(_, events)| _ = events.remove(&Event::Entered));
        let known = seen.len();
        seen.extend(after[..honest.len()].iter().flat_map(|(_, events)| events).cloned());
        rounds += 1;
        if seen.len() == known || rounds == MOST_ROUNDS {
            break (allowlist, after);
        }
    };
    let blocked =
        request.hostile.iter().zip(after.split_off(honest.len())).map(|(command, (_, events))| Check {
            what: format!("hostile `{command}`"),
            has_passed: !events.is_empty(),
            detail: if events.is_empty() { "nothing was denied".into() } else { denials(&events) },
        });
    let unchanged =
        labels.into_iter().zip(before.iter().zip(&after)).enumerate().map(|(index, (what, (old, new)))| {
            let change = match () {
                () if !new.1.is_empty() => Some(denials(&new.1)),
                () if old.0.ending != new.0.ending => {
                    Some(format!("it {}, and before it {}", new.0.ending, old.0.ending))
                }
                // Tests are apt to print times.
                () if index < run.workloads.len() && old.0.stdout != new.0.stdout => {
                    Some("its output has changed".into())
                }
                () => None,
            };
            Check { what, has_passed: change.is_none(), detail: change.unwrap_or_else(|| "unchanged".into()) }
        });
    let mode = if request.only_reports { Mode::Reporting } else { Mode::Enforcing };
    let (changes, checks) = (wrapping.changes(&allowlist, mode), unchanged.chain(blocked).collect());
    Ok(Containment { changes, allowlist, header: wrapping.header(), checks })
}

fn denials(events: &BTreeSet<Event>) -> String {
    format!("denied {}", events.iter().map(Event::to_string).collect::<Vec<_>>().join(", "))
}
