//! Runs the agenda's probes in rounds, and has what they find triaged.
//!
//! A round's results are taken in its own order, so they are the same with any number of workers. Workers that would
//! wait for a round's slowest probe run upcoming ones early, and those results are kept until their turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;

use super::agenda::{Agenda, Turn};
use super::attack::{Attack, Trial};
use super::coverage::Tally;
use super::pool::{Pool, Task};
use super::probe::{Probe, Prober, Response, Work};
use super::triage::{self, SeenCrashes};
use super::worker::Worker;
use super::{Campaign, Ending, Options};
use crate::finding::Crash;
use crate::runner::{Cancelled, Monitor};

pub struct Search<'a> {
    options: &'a Options,
    monitor: &'a Monitor,
    agenda: Agenda<'a>,
    tally: Tally,
    /// The crashes that were sent to triage, by their last alteration.
    tried: SeenCrashes,
    /// The crashes that were kept, by the alteration that minimising showed to be the cause.
    causes: SeenCrashes,
    campaign: Campaign,
}

/// How far the campaign has come, for the workers to report and to stop by.
struct Budget<'a> {
    options: &'a Options,
    monitor: &'a Monitor,
    started: Instant,
    /// This includes the runs that are made early.
    runs: AtomicU64,
    crashes: AtomicUsize,
    is_over: AtomicBool,
}

/// The runs of one probe, which may have been cut short.
#[derive(Default)]
struct ProbeRuns {
    trials: Vec<Trial>,
    /// `None` if the probe was cut short.
    responses: Option<Vec<(usize, Response)>>,
}

/// Turns a cancellation into `None`.
fn unless_cancelled<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is::<Cancelled>() { Ok(None) } else { Err(error) })
}

impl<'a> Search<'a> {
    pub fn new(options: &'a Options, monitor: &'a Monitor) -> Self {
        Self {
            options,
            monitor,
            agenda: Agenda::new(options),
            tally: Tally::default(),
            tried: SeenCrashes::default(),
            causes: SeenCrashes::default(),
            campaign: Campaign::default(),
        }
    }

    pub fn start_from(&mut self, attack: &Arc<Attack>, trial: &Trial) {
        self.tally.count(attack, trial);
        self.agenda.start(attack, trial);
    }

    pub fn run(
        mut self,
        workers: &mut [Worker],
        attacks: &[Arc<Attack>],
        found: &mut dyn FnMut(&Crash) -> bool,
    ) -> Result<Campaign> {
        let (options, monitor, speculates) = (self.options, self.monitor, workers.len() > 1);
        let budget = &Budget {
            options,
            monitor,
            started: Instant::now(),
            runs: AtomicU64::new(0),
            crashes: AtomicUsize::new(0),
            is_over: AtomicBool::new(false),
        };
        Pool::with(workers, |pool| {
            let result = self.run_rounds(pool, budget, speculates, found);
            budget.is_over.store(true, Ordering::Relaxed);
            result
        })?;
        Ok(Campaign {
            elapsed: budget.started.elapsed(),
            coverage: self.tally.coverage(attacks),
            probes_left: self.campaign.probes_left + self.agenda.waiting(),
            reached_aims: self.agenda.reached_aims,
            ..self.campaign
        })
    }

    fn run_rounds<'p>(
        &mut self,
        pool: &Pool<'p>,
        budget: &'p Budget,
        speculates: bool,
        found: &mut dyn FnMut(&Crash) -> bool,
    ) -> Result<()> {
        let (mut early, mut goes_on) = (BTreeMap::new(), true);
        while goes_on && self.runs_left() > 0 {
            // Once the time is up, what has been run early still counts.
            goes_on = !budget.is_spent();
            let round = if goes_on { self.agenda.round() } else { self.agenda.take(early.keys()) };
            if round.is_empty() {
                break;
            }
            let task =
                |(turn, probe): &(Turn, Probe)| early.remove(turn).unwrap_or_else(|| budget.task(probe));
            let tasks = Vec::from_iter(round.iter().map(task));
            tasks.iter().for_each(|task| pool.start(task));
            if speculates && goes_on {
                for (turn, probe) in self.agenda.upcoming() {
                    early.entry(*turn).or_insert_with(|| budget.task(probe));
                }
                pool.speculate(self.agenda.upcoming().map(|(turn, _)| &early[turn]));
            }
            let mut suspects = Vec::new();
            for (((rank, _), probe), task) in round.iter().zip(tasks) {
                let left = self.runs_left();
                let ProbeRuns { trials, responses } =
                    if left > 0 { task.wait()? } else { ProbeRuns::default() };
                let is_cut_short = responses.is_none() || trials.len() > left;
                self.campaign.probes_left +=
                    usize::from(is_cut_short && !matches!(probe.work, Work::Roam(_)));
                for trial in trials.into_iter().take(left) {
                    self.agenda.learn_route(*rank, probe, &trial);
                    suspects.extend(self.count(probe, trial));
                }
                self.agenda.learn_responses(*rank, probe, &responses.unwrap_or_default());
                budget.is_over.store(self.runs_left() == 0, Ordering::Relaxed);
            }
            for crash in self.triage(pool, suspects)? {
                let is_hang = crash.origin.starts_with(triage::HANGS);
                goes_on &= is_hang || found(&crash);
                if is_hang { &mut self.campaign.hangs } else { &mut self.campaign.crashes }.push(crash);
            }
            budget.crashes.store(self.campaign.crashes.len(), Ordering::Relaxed);
        }
        Ok(())
    }

    fn runs_left(&self) -> usize {
        self.options.runs.map_or(usize::MAX, |runs| (runs - self.campaign.runs) as usize)
    }

    /// Gives the run back if it has to be triaged.
    fn count(&mut self, probe: &Probe, trial: Trial) -> Option<(Arc<Attack>, Trial)> {
        let attack = &probe.route.attack;
        self.tally.count(attack, &trial);
        self.campaign.runs += 1;
        self.campaign.resumed += u64::from(trial.trace.is_resumed);
        self.campaign.self_inflicted += u64::from(trial.ending == Ending::SelfInflicted);
        self.campaign.aborted += u64::from(trial.ending == Ending::Aborted);
        // A canary costs no availability.
        let has_canary = trial.alterations.last().is_some_and(|it| it.value.leads_to_canary());
        let is_new = trial.place().is_some()
            && (attack.target.protects_memory || !has_canary)
            && trial.alterations.len() > probe.route.openers.len()
            && self.tried.insert(attack, &trial, !matches!(probe.work, Work::Roam(_)));
        is_new.then(|| (attack.clone(), trial))
    }

    fn triage(&mut self, pool: &Pool, suspects: Vec<(Arc<Attack>, Trial)>) -> Result<Vec<Crash>> {
        let recalls_runs = self.options.only_aims;
        let least = pool.map(suspects.clone(), move |worker, (attack, trial)| {
            let key = format!("{} least of {:?}", trial.workload, trial.alterations);
            if let Some(known) = attack.trials.get(&key).filter(|_| recalls_runs) {
                return Ok(Some(Some(known.clone())));
            }
            let least = unless_cancelled(triage::minimise(&attack, worker, &trial))?;
            if let Some(Some(least)) = least.as_ref().filter(|_| recalls_runs) {
                attack.trials.insert(key, least.clone());
            }
            anyhow::Ok(least)
        });
        let mut kept = Vec::new();
        for ((attack, trial), least) in suspects.into_iter().zip(least) {
            let least = least?;
            let reproduces = least.as_ref().map(Option::is_some);
            // What only a recorded client brings about is no finding.
            if trial.trace.is_resumed && reproduces != Some(true) {
                continue;
            }
            let trial = least.flatten().unwrap_or(trial);
            self.tried.insert(&attack, &trial, true);
            if (trial.ending != Ending::Hung || reproduces == Some(true))
                && self.causes.insert(&attack, &trial, true)
            {
                kept.push((attack, trial, reproduces));
            }
        }
        let crashes = pool.map(kept, |worker, (attack, trial, reproduces)| {
            let tested =
                (reproduces == Some(true)).then(|| triage::controls_address(&attack, worker, &trial));
            let controls_address = unless_cancelled(tested.unwrap_or(Ok(None)))?.flatten();
            let mut crash = triage::crash(&attack, &trial);
            if let Some(injection) = crash.as_mut().and_then(|crash| crash.injection.as_mut()) {
                (injection.reproduces, injection.controls_address) = (reproduces, controls_address);
            }
            anyhow::Ok(crash)
        });
        crashes.into_iter().filter_map(Result::transpose).collect()
    }
}

impl Budget<'_> {
    fn share_of_time(&self) -> Option<f32> {
        self.options.time.map(|time| self.started.elapsed().div_duration_f32(time))
    }

    fn is_spent(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
            || self.monitor.is_cancelled()
            || self.share_of_time() >= Some(1.0)
    }

    fn count_run(&self) -> Result<()> {
        let (runs, most) = (self.runs.fetch_add(1, Ordering::Relaxed) + 1, self.options.runs);
        let shares = self.share_of_time().into_iter().chain(most.map(|most| runs as f32 / most as f32));
        let (runs, crashes) = (runs.min(most.unwrap_or(runs)), self.crashes.load(Ordering::Relaxed));
        let detail = format!("runs {runs}, crashes {crashes}");
        self.monitor.report("Fuzzing", detail, shares.reduce(f32::max).map(|share| share.min(1.0)));
        if self.is_spent() { Err(Cancelled.into()) } else { Ok(()) }
    }

    fn task(&self, probe: &Probe) -> Task<'_, Result<ProbeRuns>> {
        let (probe, options) = (probe.clone(), self.options);
        Task::new(move |worker| {
            if self.is_spent() {
                return Ok(ProbeRuns::default());
            }
            let mut trials = Vec::new();
            let mut record = |_: &mut Worker, trial| {
                trials.push(trial);
                self.count_run()
            };
            let mut prober = Prober {
                probe: &probe,
                worker,
                is_quick: true,
                resumes_servers: options.resumes_servers,
                recalls_runs: options.only_aims,
                plants_decoys: options.plants_decoys,
                record: &mut record,
            };
            let responses = unless_cancelled(prober.run())?;
            Ok(ProbeRuns { trials, responses })
        })
    }
}
