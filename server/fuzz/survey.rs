//! Surveys a build: runs its workloads once to see which binaries they load, and reads those.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Plan;
use super::attack::{Attack, SurveyedBuild};
use super::binaries::Binaries;
use super::target::Target;
use super::wire::{self, Request, Side};
use super::worker::{Exit, Worker};
use crate::c::Program;
use crate::policy::{Model, Policy};
use crate::runner::{Ending, Output, Replica};

/// An altered run is a hang once it has taken this many times as long as the honest one, plus `HANG_MARGIN`.
const HANG_FACTOR: u32 = 5;
const HANG_MARGIN: Duration = Duration::from_millis(500);

const HOW_TO_PASS_FLAGS: &str = "make the workload run the program that `build` makes, and have `build` call \
    the compiler as `$CC`, `cc`, `gcc` or `clang`, with no folder before it, as in `make CC=\"$CC\"`";

pub fn attacks(
    root: &Path,
    policy: &Policy,
    program: Program,
    replica: &Replica,
    worker: &mut Worker,
) -> Result<Vec<Arc<Attack>>> {
    let mut binaries = Binaries::new(root, replica.tree(), &worker.scratch.tree().with_file_name(".."))?;
    let mut workloads = Vec::new();
    worker.begin(&wire::map(&[]))?;
    for (workload, command) in policy.run.workloads.iter().enumerate() {
        let timeout_ms = policy.run.timeout().as_millis() as u64;
        let outcome =
            worker.run(&Request { workload, timeout_ms, lists_modules: true, ..Request::default() })?;
        if outcome.trace.processes == 0 {
            let [stdout, stderr] = worker.output()?;
            let ending = if let Exit::Status(status) = outcome.exit {
                Ending::Exited(status)
            } else {
                Ending::TimedOut
            };
            let output = Output { ending, stdout, stderr };
            ensure!(
                output.succeeded(),
                "the workload `{command}` {ending}; its output ends:\n{}",
                output.log()
            );
            bail!(
                "the workload `{command}` ran no program that holds AddressSanitizer and civguard's shim; \
                 {HOW_TO_PASS_FLAGS}, and let the workload keep `LD_PRELOAD` and the `CIVGUARD_` variables"
            );
        }
        for loaded in worker.modules()? {
            binaries.add(loaded, &worker.scratch)?;
        }
        let limit = outcome.elapsed * HANG_FACTOR + HANG_MARGIN;
        workloads.push((command.clone(), limit.min(policy.run.timeout())));
    }
    let build = Arc::new(SurveyedBuild { binaries, program, workloads });
    let mut attacks = Vec::new();
    for compartment in &policy.compartments {
        let target = Arc::new(Target::new(&build.binaries, policy, compartment, &build.program)?);
        ensure!(
            target.is_instrumented(Side::Host) || target.is_instrumented(Side::Compartment),
            "the program is linked with AddressSanitizer, but civguard's flags did not reach its sources; \
             {HOW_TO_PASS_FLAGS}, and do not strip it"
        );
        let attackers: &[Side] = match compartment.model {
            Model::Sandbox => &[Side::Compartment],
            Model::Safebox => &[Side::Host],
            Model::Mutual => &[Side::Compartment, Side::Host],
        };
        let attack =
            |&side| Arc::new(Attack::new(build.clone(), target.clone(), compartment.name.clone(), side));
        attacks.extend(attackers.iter().map(attack));
    }
    Ok(attacks)
}

pub fn attack_of(plan: &Plan, attacks: Vec<Arc<Attack>>) -> Result<Arc<Attack>> {
    let is_meant =
        |it: &Arc<Attack>| it.compartment == plan.compartment && it.attacker_name() == plan.attacker;
    attacks.into_iter().find(is_meant).with_context(|| {
        format!("the policy has no compartment `{}` at which `{}` attacks", plan.compartment, plan.attacker)
    })
}
