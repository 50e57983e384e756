//! Builds a sanitized copy of one project, and runs workloads, plans, tests and campaigns in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::attack::{Attack, Extras, Trial, WHOLE_CALL};
use super::campaign::Search;
use super::pool::Pool;
use super::probe::{Probe, Prober, Route, Work};
use super::slots::{Slot, SlotKind};
use super::target::POINTER_CHECKS;
use super::tools::{self, Tools};
use super::values::PAST_THE_END;
use super::wire::{self, Side, Site, Visit};
use super::worker::{Purpose, Worker};
use super::{Campaign, Ending, Options, Plan, Run, survey, triage};
use crate::c::{Program, library};
use crate::finding::plan::{Alteration, Value};
use crate::finding::{Crash, FileChange};
use crate::policy::Policy;
use crate::runner::{self, Build, Job, Monitor, Output, Replica};

const MOST_BUFFERS: usize = 6;
/// So many elements of up to 8 bytes lie within `Value::Long`. The last is for bytes.
const LARGE_LENGTHS: [i64; 3] = [255, 1 << 14, (1 << 17) - 1];

pub struct Fuzzer {
    /// `attacks` and `workers` belong to one build. They are declared first, so that they are dropped
    /// before `replica` releases its lock.
    attacks: Vec<Arc<Attack>>,
    workers: Vec<Worker>,
    /// The sources as they were last built.
    built: Option<Program>,
    root: PathBuf,
    policy: Arc<Policy>,
    program: Program,
    tools: Arc<Tools>,
    monitor: Monitor,
    replica: Arc<Replica>,
}

impl Fuzzer {
    /// Waits until no other command uses the copy. `root` is absolute.
    pub fn open(root: &Path, policy: Arc<Policy>, program: Program, monitor: &Monitor) -> Result<Self> {
        ensure!(cfg!(target_arch = "x86_64"), "the fuzzer needs an x86-64 processor");
        let replica = Replica::open(root, &policy.run, &tools::flavour(), monitor)?;
        ensure!(
            !policy.run.workloads.is_empty(),
            "the policy does not say how to run the program; add a line such as `workload = \"./app sample.txt\"` under `[run]`"
        );
        let (tools, root, monitor) = (tools::install(&replica)?, root.into(), monitor.clone());
        Ok(Self {
            attacks: Vec::new(),
            workers: Vec::new(),
            built: None,
            root,
            policy,
            program,
            tools: tools.into(),
            monitor,
            replica: replica.into(),
        })
    }

    /// Another fuzzer for the last build, for another thread. It has to be dropped before the next build.
    pub fn share(&mut self) -> Result<Self> {
        Ok(Self {
            attacks: self.prepare(1)?,
            workers: Vec::new(),
            built: self.built.clone(),
            root: self.root.clone(),
            policy: self.policy.clone(),
            program: self.program.clone(),
            tools: self.tools.clone(),
            monitor: self.monitor.clone(),
            replica: self.replica.clone(),
        })
    }

    /// Builds the project as it is on disk, with `overlay` laid over it.
    pub fn build(&mut self, overlay: &[FileChange]) -> Result<Build> {
        (self.attacks, self.workers, self.built) = (Vec::new(), Vec::new(), None);
        let replica = Arc::get_mut(&mut self.replica).context("the last build is still in use")?;
        let build = replica.build(overlay, &self.monitor)?;
        let mut program = self.program.clone();
        for change in overlay {
            program.set_text(&change.file, Some(change.after().into()));
        }
        self.built = build.failure.is_none().then_some(program);
        Ok(build)
    }

    /// Stops reporting stages, for a caller that reports its own.
    pub fn silence_progress(&mut self) {
        self.monitor = self.monitor.quiet();
    }

    pub fn stamp(&self) -> Result<String> {
        self.replica.stamp(&self.monitor)
    }

    pub fn folder(&self) -> &Path {
        self.replica.folder()
    }

    fn worker(&self, purpose: Purpose) -> Result<Worker> {
        Worker::new(self.replica.scratch()?, &self.tools, &self.policy.run, purpose, &self.monitor)
    }

    fn prepare(&mut self, workers: usize) -> Result<Vec<Arc<Attack>>> {
        let program = self.built.clone().context("the project has not been built")?;
        while self.workers.len() < workers.max(1) {
            self.workers.push(self.worker(Purpose::Crashes)?);
        }
        if self.attacks.is_empty() {
            self.monitor.stage("Running the workload");
            self.attacks =
                survey::attacks(&self.root, &self.policy, program, &self.replica, &mut self.workers[0])?;
        }
        Ok(self.attacks.clone())
    }

    fn run_honestly(&mut self, attack: &Attack, workload: usize) -> Result<(Trial, Run)> {
        let (worker, limit) = (&mut self.workers[0], Some(self.policy.run.timeout()));
        worker.begin(&attack.target.map)?;
        let trial = attack.run_with(worker, workload, &[], Extras { limit, ..Extras::default() })?;
        let run = describe(attack, worker, &trial)?;
        Ok((trial, run))
    }

    /// One run of each workload, with nothing altered.
    pub fn honest(&mut self) -> Result<Vec<Run>> {
        let attack = self.prepare(1)?.first().cloned().context("the policy has no compartment")?;
        let workloads = self.policy.run.workloads.len();
        let run = |workload| {
            let (_, run) = self.run_honestly(&attack, workload)?;
            let written = self.workers[0].scratch.written().into_iter();
            let files = written.map(|(name, file)| Ok((name, file.map(std::fs::read).transpose()?)));
            Ok(Run { files: files.collect::<Result<_>>()?, ..run })
        };
        (0..workloads).map(run).collect()
    }

    /// Whether the last build has compiled the C file.
    pub fn compiles(&self, file: &str) -> bool {
        self.replica.compiles(file)
    }

    /// Whether the last build has put the compartment into one binary with the host.
    pub fn is_linked_in(&mut self, compartment: &str) -> Result<bool> {
        Ok(self.prepare(1)?.iter().any(|it| it.compartment == compartment && it.target.is_linked_in()))
    }

    /// Whether the last build has written over the text that `change` gave its file.
    pub fn has_overwritten(&self, change: &FileChange) -> bool {
        self.replica.has_overwritten(change)
    }

    /// Runs the project's tests. `None` if the policy names none.
    pub fn test(&mut self) -> Result<Option<Output>> {
        self.tests()?.map(|(scratch, job)| scratch.run(&job, &self.monitor)).transpose()
    }

    /// The tests' command, and a clone of the last build to run it in.
    pub fn tests(&self) -> Result<Option<(runner::Scratch, Job)>> {
        let Some(test) = &self.policy.run.test else { return Ok(None) };
        // The shim attacks nothing here. It is what lets `dlopen` work as usual under the sanitizer.
        let job = Job::new(test, self.policy.run.long_timeout())
            .with("LD_PRELOAD", self.tools.shim.to_string_lossy());
        Ok(Some((self.replica.scratch()?, job)))
    }

    /// Runs the plan under its own workload or, if the policy no longer has that, under the first that it fits.
    fn try_plan(&mut self, plan: &Plan) -> Result<(Arc<Attack>, Trial)> {
        let attack = survey::attack_of(plan, self.prepare(1)?)?;
        let workloads = &self.policy.run.workloads;
        let own = workloads.iter().position(|workload| *workload == plan.workload);
        let mut last = None;
        for workload in own.map_or(0..workloads.len(), |own| own..own + 1) {
            let trial = last.insert(attack.run(&mut self.workers[0], workload, &plan.alterations)?);
            if trial.trace.actions.iter().all(Option::is_some) {
                break;
            }
        }
        Ok((attack, last.context("the policy has no workload")?))
    }

    pub fn replay(&mut self, plan: &Plan) -> Result<Run> {
        let (attack, trial) = self.try_plan(plan)?;
        describe(&attack, &mut self.workers[0], &trial)
    }

    /// Runs the plan once for each hostile value that its last alteration can take, up to `jobs` at once.
    pub fn variants(&mut self, plan: &Plan, jobs: usize) -> Result<Vec<Run>> {
        let Some((cause, openers)) = plan.alterations.split_last() else { return Ok(Vec::new()) };
        let (attack, trial) = self.try_plan(plan)?;
        let hook = wire::id(&cause.function);
        let site = trial.done(openers.len()).map_or(Site { hook, ..Site::default() }, |done| done.site);
        let works = match attack.slots(hook).iter().position(|slot| slot.path == cause.path) {
            Some(slot) => {
                [Work::Scout(vec![slot])].into_iter().chain(Work::exhausting(&attack, site, slot)).collect()
            }
            None => Vec::from_iter((cause.path == WHOLE_CALL).then_some(Work::Reorder)),
        };
        let (workload, visits) = (trial.workload, Vec::new());
        let route = Arc::new(Route { attack, workload, openers: openers.into(), visits, usual: None });
        let probe =
            |work| Probe { route: route.clone(), site, caller: cause.caller.clone(), call: cause.call, work };
        let jobs = jobs.min(works.len()).max(1);
        self.prepare(jobs)?;
        let run = |worker: &mut Worker, probe: Probe| {
            let mut runs = Vec::new();
            let mut record = |worker: &mut Worker, trial: Trial| {
                if trial.alterations.len() > probe.route.openers.len() {
                    runs.push(describe(&probe.route.attack, worker, &trial)?);
                }
                Ok(())
            };
            let mut prober = Prober {
                probe: &probe,
                worker,
                is_quick: false,
                resumes_servers: false,
                recalls_runs: false,
                plants_decoys: false,
                record: &mut record,
            };
            prober.run().map(|_| runs)
        };
        let runs: Vec<_> = Pool::with(&mut self.workers[..jobs], |pool| {
            pool.map(works.into_iter().map(probe), run).into_iter().collect()
        })?;
        Ok(runs.into_iter().flatten().collect())
    }

    /// Runs a plan that alters a number with large values of it, where the attacker also hands over a buffer that large.
    /// A check of that buffer then passes, and no longer hides what else the number does. A short buffer that a
    /// canary follows is tried too.
    pub fn with_large_buffers(&mut self, plan: &Plan) -> Result<Vec<Run>> {
        let Some((cause, openers)) = plan.alterations.split_last() else { return Ok(Vec::new()) };
        let (attack, trial) = self.try_plan(plan)?;
        if !attack.slot(cause).is_some_and(|it| matches!(it.kind, SlotKind::Integer(_))) {
            return Ok(Vec::new());
        }
        let caller = cause.caller.as_deref().map_or(0, wire::id);
        let near = trial.trace.visits.iter().filter(|it| it.caller == caller && !it.edges.is_empty());
        let mut hooks = Vec::from_iter(BTreeSet::from_iter(near.map(|it| it.site.hook)));
        hooks.sort_by_key(|&it| it != wire::id(&cause.function));
        let buffers =
            hooks.into_iter().filter_map(|it| Some((attack.target.hooks.get(&it)?, attack.slots(it))));
        let buffers = buffers.flat_map(|(hook, slots)| {
            let call = if hook.name == cause.function { cause.call } else { 0 };
            let large = |it: &Slot| Alteration {
                function: hook.name.clone(),
                call,
                path: it.path.clone(),
                value: Value::Long,
                second_fetch: false,
                ..cause.clone()
            };
            Vec::from_iter(slots.iter().filter(|it| it.is_buffer()).map(large))
        });
        let mut runs = Vec::new();
        for buffer in Vec::from_iter(buffers.take(MOST_BUFFERS)) {
            for (value, lengths) in
                [(Value::Long, &LARGE_LENGTHS.map(Value::Number)[..]), (Value::Adjoining, &[PAST_THE_END])]
            {
                let with = |last: &[Alteration]| Plan {
                    alterations: [openers, &[Alteration { value, ..buffer.clone() }], last].concat(),
                    ..plan.clone()
                };
                // What the buffer does alone is another finding's.
                if self.replay(&with(&[]))?.ending.is_orderly() {
                    for &value in lengths {
                        runs.push(self.replay(&with(&[Alteration { value, ..cause.clone() }]))?);
                    }
                }
            }
        }
        Ok(runs)
    }

    /// The bytes that the victim allocates and loses in the plan's run. `None` if LeakSanitizer cannot run.
    pub fn leaked(&mut self, plan: &Plan) -> Result<Option<u64>> {
        let (attack, trial) = self.try_plan(plan)?;
        let mut worker = self.worker(Purpose::Leaks)?;
        worker.begin(&attack.target.map)?;
        let extras = Extras { limit: Some(self.policy.run.timeout()), ..Extras::default() };
        let outcome = worker.run(&attack.request(trial.workload, &plan.alterations, extras))?;
        Ok(attack.sides().leaked(&outcome.report))
    }

    /// `found` gets each new crash at once, and says whether to go on. A cancelled campaign gives what it has.
    pub fn search(&mut self, options: &Options, found: &mut dyn FnMut(&Crash) -> bool) -> Result<Campaign> {
        // Unconfined workers share one network, so their servers would compete for one port.
        let shares_port = self.policy.run.start.is_some() && !runner::Method::chosen()?.has_own_network();
        let jobs = if shares_port { 1 } else { options.jobs.max(1) };
        let mut attacks = self.prepare(jobs)?;
        attacks.retain(|attack| options.compartment.as_ref().is_none_or(|name| *name == attack.compartment));
        ensure!(!attacks.is_empty(), "the policy has no such compartment");
        let (mut starts, mut idle) = (Vec::new(), BTreeSet::new());
        for plan in &options.starts {
            starts.push(self.try_plan(plan)?);
        }
        for attack in &attacks {
            let mut crosses = false;
            for workload in 0..self.policy.run.workloads.len() {
                let (trial, run) = self.run_honestly(attack, workload)?;
                ensure_honest(&run)?;
                ensure!(
                    trial.trace.failed_patches == 0,
                    "the shim cannot change the program's code in memory; the system forbids writable code"
                );
                crosses |= trial.trace.visits.iter().any(|visit| !visit.edges.is_empty());
                starts.push((attack.clone(), trial));
            }
            if !crosses {
                idle.insert(format!(
                    "no workload crosses the interface of `{}`; check that `interface`, `sources` and `libraries` \
                     fit the program, and that a workload makes it call them",
                    attack.compartment
                ));
            } else if !attack.target.is_instrumented(attack.victim) {
                self.monitor.warn(format!(
                    "`build` does not compile the code that `{}` attacks, so only its outright faults are seen",
                    attack.attacker_name()
                ));
            }
        }
        let is_idle =
            starts.iter().all(|(_, trial)| trial.trace.visits.iter().all(|visit| visit.edges.is_empty()));
        ensure!(!is_idle, "{}", Vec::from_iter(idle).join("; "));
        idle.into_iter().for_each(|message| self.monitor.warn(message));
        let mut search = Search::new(options, &self.monitor);
        for (attack, trial) in &starts {
            search.start_from(attack, trial);
        }
        search.run(&mut self.workers[..jobs], &attacks, found)
    }
}

/// The public account of the run that `worker` has just made.
fn describe(attack: &Attack, worker: &mut Worker, trial: &Trial) -> Result<Run> {
    // `if (is_pointer_mapped(p, 1)) free(p);` refuses an honest NULL, and does no harm.
    let counts = |visit: &Visit, name: &str| {
        visit.last_call > 0 || !trial.alterations.is_empty() || !POINTER_CHECKS.contains(&name)
    };
    let is_refusal = |visit: &&Visit| {
        attack
            .target
            .hooks
            .get(&visit.site.hook)
            .is_some_and(|it| it.side == Side::Guard && counts(visit, &it.name))
    };
    let refused = trial.trace.visits.iter().filter(is_refusal);
    let [stdout, mut stderr] = worker.output()?;
    stderr.extend(&trial.sanitizer_log);
    Ok(Run {
        plan: attack.plan(trial.workload, trial.alterations.clone()),
        fired: (0..trial.alterations.len()).map(|index| trial.done(index).is_some()).collect(),
        ending: trial.ending,
        crash: triage::crash(attack, trial),
        is_refused_by_layer: refused.clone().any(|it| it.site.hook == wire::id(library::REFUSED)),
        refusals: refused.filter_map(|it| attack.build.binaries.frames(it.site.code).pop()).collect(),
        has_failed: trial.trace.has_failed,
        held_locks: trial.trace.held_locks,
        rescanner: trial.trace.rescanner.and_then(|it| attack.build.binaries.frames(it).pop()),
        stdout,
        stderr,
        files: BTreeMap::new(),
    })
}

fn ensure_honest(run: &Run) -> Result<()> {
    let what = match (run.ending, &run.crash) {
        (Ending::Exited(0), _) => return Ok(()),
        (Ending::Exited(status), _) => format!("exits with status {status}"),
        (Ending::Hung, _) => "runs out of the time that `timeout` under `[run]` gives it".into(),
        (Ending::Aborted, _) => "aborts".into(),
        (_, None) => "crashes".into(),
        (_, Some(crash)) => {
            let frame = crash.stack.iter().find(|frame| frame.file.is_some());
            let place = frame.and_then(|it| Some(format!(" at {}:{}", it.file.as_ref()?, it.line?)));
            format!(
                "crashes ({}){}",
                crash.error.as_deref().unwrap_or("no reason given"),
                place.unwrap_or_default()
            )
        }
    };
    let (stdout, stderr) = (run.stdout.clone(), run.stderr.clone());
    let log = Output { ending: runner::Ending::Exited(0), stdout, stderr }.log();
    let log = if log.is_empty() { "it prints nothing".into() } else { format!("its output ends:\n{log}") };
    bail!("with nothing altered, the workload `{}` {what}; {log}", run.plan.workload)
}
