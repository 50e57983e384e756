//! Makes the runs that the gates ask for, for one finding or for many at once.
//!
//! Verdicts are given one at a time, in a fixed order. To use more cores, `attack_all` first goes through the same
//! attacks on several threads, and throws away all but the `Runs`. The gates then find their runs made.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::runs::{Runs, Search};
use super::{Depth, Subject, Tree, Verifier};
use crate::c::STACK_SIZE;
use crate::fuzz::{Ending, Fuzzer, Options, Plan, Run, Value};
use crate::runner::{Method, Monitor};

/// A search that needs more runs than this is not left to one of many threads, but gets all workers later.
const SHORT_SEARCH: u64 = 80;
/// Quick workloads spend much of their time waiting, so each core gets several. A run counts as hung at five times the
/// honest one's time and half a second, which leaves a quick one room for that and a slow one none.
const QUICK_WORKLOAD: Duration = Duration::from_millis(300);
const RUNS_PER_CORE: usize = 4;
/// Each job has a clone of the project, so there are no more than this unless there are cores for them.
const MOST_SHARING_JOBS: usize = 8;

/// Attacks one build.
pub struct Tester<'a> {
    pub fuzzer: &'a mut Fuzzer,
    pub runs: &'a Runs,
    /// `None` where the tree is judged as it stands.
    pub before: Option<&'a Tree>,
    pub depth: Depth,
    monitor: &'a Monitor,
    /// How many runs a search makes at once. `None` on one of many threads.
    jobs: Option<usize>,
}

impl Tester<'_> {
    pub fn run(&mut self, plan: &Plan) -> Result<Run> {
        let run = self.runs.replay(self.fuzzer, plan)?;
        self.unhurried(&run)
    }

    /// A loaded machine must not pass for a hang, so a run that has hung is made again when no other is under way.
    fn unhurried(&mut self, run: &Run) -> Result<Run> {
        match (run.ending, self.jobs) {
            (Ending::Hung, Some(_)) => {
                self.runs.second_tries.once(format!("{:?}", run.plan), || self.fuzzer.replay(&run.plan))
            }
            _ => Ok(run.clone()),
        }
    }

    /// The plan's runs with each other value for its last alteration.
    pub fn variants(&mut self, plan: &Plan) -> Result<Vec<Run>> {
        let mut any_value = plan.clone();
        if let Some(cause) = any_value.alterations.last_mut() {
            (cause.value, cause.second_fetch) = (Value::Null, false);
        }
        let runs = self.runs.variants.once(format!("{any_value:?}"), || {
            Ok(self.fuzzer.variants(plan, self.jobs.unwrap_or(1))?.into())
        })?;
        runs.iter().map(|it| self.unhurried(it)).collect()
    }

    pub fn with_large_buffers(&mut self, plan: &Plan) -> Result<Vec<Run>> {
        self.runs.large_buffers.once(format!("{plan:?}"), || self.fuzzer.with_large_buffers(plan))
    }

    pub fn leaked(&mut self, plan: &Plan) -> Result<Option<u64>> {
        self.runs.leaks.once(format!("{plan:?}"), || self.fuzzer.leaked(plan))
    }

    /// Searches for up to `most` runs.
    pub fn search(&mut self, options: &Options, most: u64) -> Result<Arc<Search>> {
        // A search refuses a workload that fails, and gate 6 says so better.
        if self.runs.honest(self.fuzzer)?.iter().any(|run| run.ending != Ending::Exited(0)) {
            return Ok(Arc::default());
        }
        let key = |most| format!("{most} {options:?}");
        // One that has ended before its limit is the same under any higher limit.
        if let Some(whole) = self.runs.searches.get(&key(SHORT_SEARCH)).filter(|it| it.runs < SHORT_SEARCH) {
            return Ok(whole);
        }
        let (most, jobs) = self.jobs.map_or((SHORT_SEARCH, 1), |jobs| (most, jobs));
        self.runs.searches.once(key(most), || {
            let options = Options { runs: Some(most), jobs, ..options.clone() };
            let campaign = self.fuzzer.search(&options, &mut |_| true)?;
            // A search that is cancelled gives what it has.
            self.monitor.check()?;
            tracing::debug!(runs = campaign.runs, elapsed = ?campaign.elapsed, "searched around a crossing");
            Ok(Arc::new(Search { crashes: campaign.crashes, runs: campaign.runs }))
        })
    }
}

impl Verifier {
    /// `None` leaves it to `jobs`.
    pub fn set_jobs(&mut self, jobs: Option<usize>) {
        self.jobs = jobs;
    }

    /// How many runs are made at once. The last build has to have succeeded.
    pub fn jobs(&mut self, tree: &Tree) -> Result<usize> {
        // Without networks of their own, two servers would compete for one port.
        if tree.policy.run.start.is_some() && !Method::chosen()?.has_own_network() {
            return Ok(1);
        } else if let Some(jobs) = self.jobs {
            return Ok(jobs);
        }
        // The first runs of a build include reading its binaries.
        self.honest()?;
        let (started, cores) = (Instant::now(), rayon::current_num_threads());
        let workloads = self.fuzzer.honest()?.len();
        let is_quick = started.elapsed() < QUICK_WORKLOAD * workloads as u32;
        let jobs = if is_quick { (cores * RUNS_PER_CORE).min(MOST_SHARING_JOBS).max(cores) } else { cores };
        Ok(*self.jobs.insert(jobs))
    }

    pub(super) fn honest(&mut self) -> Result<Arc<[Run]>> {
        self.built.as_ref().expect("a tree is built before it is run").runs.honest(&mut self.fuzzer)
    }

    /// `tree` is the one that was built last.
    pub(super) fn tester(&mut self, tree: &Tree, depth: Depth) -> Result<Tester<'_>> {
        let jobs = Some(self.jobs(tree)?);
        let runs = &self.built.as_ref().expect("a tree is built before it is run").runs;
        let (before, monitor) = (self.before.as_deref(), &self.monitor);
        Ok(Tester { fuzzer: &mut self.fuzzer, runs, before, depth, monitor, jobs })
    }

    /// Makes the runs that judging each subject on `tree` will take, as many at once as there are jobs.
    pub fn attack_all(&mut self, stage: &str, subjects: &[(&Subject, Depth)], tree: &Tree) -> Result<()> {
        let attacked = Vec::from_iter(subjects.iter().filter(|it| it.0.is_reproduced()));
        self.spread(stage, tree, &attacked, |tester, &&(subject, depth)| {
            tester.depth = depth;
            let attacked = tester.attack(subject, tree, &|_| ())?;
            tester.failure_path(subject, tree, &attacked).map(drop)
        })
    }

    /// Does `work` on each item, unless there is no gain in threads. It is only for the runs that it leaves behind.
    pub(super) fn spread<T: Sync>(
        &mut self,
        stage: &str,
        tree: &Tree,
        items: &[T],
        work: impl Fn(&mut Tester, &T) -> Result<()> + Sync,
    ) -> Result<()> {
        if items.len() < 2 || self.build(tree)?.build.failure.is_some() || self.jobs(tree)? < 2 {
            return Ok(());
        }
        let _span = tracing::info_span!("attacks", count = items.len()).entered();
        let fuzzers = (0..self.jobs(tree)?.min(items.len())).map(|_| self.fuzzer.share());
        let fuzzers = fuzzers.collect::<Result<Vec<_>>>()?;
        let runs = &self.built.as_ref().expect("it was just built").runs;
        let (before, monitor, next) = (self.before.as_deref(), &self.monitor, AtomicUsize::new(0));
        let serve = |mut fuzzer: Fuzzer| {
            let mut tester =
                Tester { fuzzer: &mut fuzzer, runs, before, depth: Depth::Quick, monitor, jobs: None };
            loop {
                let (index, count) = (next.fetch_add(1, Ordering::Relaxed), items.len());
                let Some(item) = items.get(index).filter(|_| !monitor.is_cancelled()) else { break };
                monitor.report(stage, format!("{} of {count}", index + 1), Some(index as f32 / count as f32));
                // An error leaves no run behind, so the gate that needs the run meets the error too.
                _ = work(&mut tester, item);
            }
        };
        std::thread::scope(|scope| {
            fuzzers.into_iter().try_for_each(|fuzzer| {
                let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
                thread.spawn_scoped(scope, || serve(fuzzer)).map(drop)
            })
        })?;
        Ok(self.monitor.check()?)
    }
}
