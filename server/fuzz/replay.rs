//! A plan's run as a plain command, in a build without the sanitizer. The shim alters, and stops nothing.

use std::path::Path;

use anyhow::{Context, Result};

use super::attack::Extras;
use super::wire::State;
use super::worker::{Purpose, Worker};
use super::{Plan, survey, tools};
use crate::c::Program;
use crate::policy::Policy;
use crate::runner::{Job, Monitor, Replica, Scratch};

pub struct Replay {
    pub job: Job,
    state: State,
    alterations: usize,
}

impl Replay {
    /// For one run in `scratch`. `replica` was built with `hookable` flags and `-finstrument-functions`. A `decoy`
    /// takes the place of the fuzzer's own, unless it is empty.
    pub fn new(
        (root, policy, program): (&Path, &Policy, &Program),
        (replica, scratch): (&Replica, &Scratch),
        (plan, decoy): (&Plan, &str),
        monitor: &Monitor,
    ) -> Result<Self> {
        let (tools, run) = (tools::install(replica)?, &policy.run);
        let mut worker = Worker::new(replica.scratch()?, &tools, run, Purpose::Crashes, monitor)?;
        let attacks = survey::attacks(root, policy, program.clone(), replica, &mut worker)?;
        let attack = survey::attack_of(plan, attacks)?;
        let workload = run.workloads.iter().position(|it| *it == plan.workload).unwrap_or_default();

        let folder = tempfile::tempdir_in(scratch.share())?.keep();
        std::fs::write(folder.join("map"), &attack.target.map)?;
        let mut state = State::create(&folder.join("state"))?;
        state.write(&attack.request(workload, &plan.alterations, Extras::default()))?;
        let inside = |name: &str| scratch.inside(&folder.join(name)).to_string_lossy().into_owned();
        let job = Job::workload(run, run.workloads.get(workload).context("the policy has no workload")?)
            .with("LD_PRELOAD", tools.shim.to_string_lossy())
            .with("CIVGUARD_MAP", inside("map"))
            .with("CIVGUARD_STATE", inside("state"))
            .with("CIVGUARD_DECOY", decoy);
        Ok(Self { job, state, alterations: plan.alterations.len() })
    }

    /// Whether the run made each of the plan's alterations.
    pub fn has_fired(&mut self) -> Result<bool> {
        Ok(self.state.trace(self.alterations)?.actions.iter().all(Option::is_some))
    }
}
