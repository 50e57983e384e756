//! When a fork of a parked program can stand for a run of the whole workload.
//!
//! A fork has another process ID than the program, and the workload's later commands do not follow it.

use anyhow::Result;

use super::Ending;
use super::attack::{Attack, Extras, Trial};
use super::wire::Parking;
use super::worker::Worker;

/// How a route's own run went, for a fork with nothing more altered to be compared with.
#[derive(Clone, Copy)]
pub struct Usual {
    pub processes: u64,
    has_failed: bool,
    written: [u64; 2],
}

impl Usual {
    pub fn of(trial: &Trial) -> Self {
        Self { processes: trial.trace.processes, has_failed: trial.trace.has_failed, written: trial.written }
    }

    pub fn is_like(&self, fork: &Trial, workload: &str) -> bool {
        let is_one_command = !workload.trim().contains([';', '&', '|', '\n']);
        fork.ending.is_orderly()
            && (self.has_failed || !fork.trace.has_failed)
            && fork
                .written
                .iter()
                .zip(self.written)
                .all(|(&own, usual)| own == usual || (own < usual && !is_one_command))
    }
}

/// `trial`, or else the whole run if it is a fork whose files or status another of the project's programs would get.
pub fn complete(
    attack: &Attack,
    usual: Option<Usual>,
    worker: &mut Worker,
    trial: Trial,
    extras: Extras,
) -> Result<Trial> {
    let Some(fork) = trial.fork.filter(|_| trial.ending.is_orderly() && !trial.trace.is_last) else {
        return Ok(trial);
    };
    let has_orphans = trial.trace.has_orphans;
    let ends_as_usual = trial.ending == Ending::Exited(0) && usual.is_some_and(|it| !it.has_failed);
    if ends_as_usual && !fork.has_changed_files && !has_orphans {
        return Ok(trial);
    }
    // What the shell does next depends on the status and on the files.
    let digest = worker.scratch.digest_of_written().filter(|_| !has_orphans);
    let key = digest.map(|digest| (trial.workload, trial.trace.processes, trial.ending, digest));
    if key.is_some_and(|key| attack.is_followed.get(&key).is_some_and(|it| !*it)) {
        return Ok(trial);
    }
    worker.begin(&attack.target.map)?;
    let extras = Extras { parking: Parking::Nothing, ..extras };
    let whole = attack.run_with(worker, trial.workload, &trial.alterations, extras)?;
    let is_followed = has_orphans || whole.trace.processes > trial.trace.processes;
    if let Some(key) = key.filter(|_| whole.ending.is_orderly()) {
        attack.is_followed.insert(key, is_followed);
    }
    Ok(if is_followed { whole } else { trial })
}
