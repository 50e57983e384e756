//! Runs the agenda's probes in rounds, and has what they find triaged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;

use super::agenda::Agenda;
use super::attack::{Attack, Trial};
use super::coverage::Tally;
use super::probe::{Probe, Prober, Response, Work};
use super::triage::{self, SeenCrashes};
use super::worker::{Worker, spread};
use super::{Campaign, Ending, Options};
use crate::finding::Crash;
use crate::runner::{Cancelled, Monitor};

pub struct Search<'a> {
    options: &'a Options,
    monitor: &'a Monitor,
    workers: &'a mut [Worker],
    agenda: Agenda<'a>,
    tally: Tally,
    /// The crashes that were sent to triage, by their last alteration.
    tried: SeenCrashes,
    /// The crashes that were kept, by the alteration that minimising showed to be the cause.
    causes: SeenCrashes,
    started: Instant,
    campaign: Campaign,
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
    pub fn new(options: &'a Options, monitor: &'a Monitor, workers: &'a mut [Worker]) -> Self {
        Self {
            options,
            monitor,
            workers,
            agenda: Agenda::new(options),
            tally: Tally::default(),
            tried: SeenCrashes::default(),
            causes: SeenCrashes::default(),
            started: Instant::now(),
            campaign: Campaign::default(),
        }
    }

    pub fn start_from(&mut self, attack: &Arc<Attack>, trial: &Trial) {
        self.tally.count(attack, trial);
        self.agenda.start(attack, trial);
    }

    pub fn run(mut self, attacks: &[Arc<Attack>], found: &mut dyn FnMut(&Crash) -> bool) -> Result<Campaign> {
        let mut goes_on = true;
        while goes_on && self.done(self.campaign.runs) < Some(1.0) && !self.monitor.is_cancelled() {
            let round = self.agenda.round();
            if round.is_empty() {
                break;
            }
            let results = self.probe(&round)?;
            let mut suspects = Vec::new();
            for ((rank, probe), ProbeRuns { trials, responses }) in round.iter().zip(results) {
                let left = self.options.runs.map_or(usize::MAX, |runs| (runs - self.campaign.runs) as usize);
                let is_cut_short = responses.is_none() || trials.len() > left;
                self.campaign.probes_left +=
                    usize::from(is_cut_short && !matches!(probe.work, Work::Roam(_)));
                for trial in trials.into_iter().take(left) {
                    self.agenda.learn_route(*rank, probe, &trial);
                    suspects.extend(self.count(probe, trial));
                }
                self.agenda.learn_responses(*rank, probe, &responses.unwrap_or_default());
            }
            for crash in self.triage(&suspects)? {
                let is_hang = crash.origin.starts_with(triage::HANGS);
                goes_on &= is_hang || found(&crash);
                if is_hang { &mut self.campaign.hangs } else { &mut self.campaign.crashes }.push(crash);
            }
        }
        Ok(Campaign {
            elapsed: self.started.elapsed(),
            coverage: self.tally.coverage(attacks),
            probes_left: self.campaign.probes_left + self.agenda.waiting(),
            reached_aims: self.agenda.reached_aims,
            ..self.campaign
        })
    }

    /// The share of the budget that is spent after so many runs.
    fn done(&self, runs: u64) -> Option<f32> {
        spent(self.options, self.started, runs)
    }

    fn probe<R: Sync>(&mut self, round: &[(R, Probe)]) -> Result<Vec<ProbeRuns>> {
        let (options, monitor, started) = (self.options, self.monitor, self.started);
        let (runs, crashes) = (AtomicU64::new(self.campaign.runs), self.campaign.crashes.len());
        let results = spread(self.workers, round, |worker, (_, probe)| {
            // A probe that has started goes on past the last run, since one before it may yet end sooner.
            if spent(options, started, runs.load(Ordering::Relaxed)) >= Some(1.0) {
                return Ok(ProbeRuns::default());
            }
            let mut trials = Vec::new();
            let mut record = |_: &mut Worker, trial| {
                trials.push(trial);
                let runs = runs.fetch_add(1, Ordering::Relaxed) + 1;
                let detail = format!("runs {runs}, crashes {crashes}");
                monitor.report("Fuzzing", detail, spent(options, started, runs).map(|share| share.min(1.0)));
                if spent(options, started, 0) >= Some(1.0) { Err(Cancelled.into()) } else { Ok(()) }
            };
            let responses = unless_cancelled(
                Prober {
                    probe,
                    worker,
                    is_quick: true,
                    resumes_servers: options.resumes_servers,
                    recalls_runs: options.only_aims,
                    plants_decoys: options.plants_decoys,
                    record: &mut record,
                }
                .run(),
            )?;
            Ok(ProbeRuns { trials, responses })
        });
        results.into_iter().collect()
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

    fn triage(&mut self, suspects: &[(Arc<Attack>, Trial)]) -> Result<Vec<Crash>> {
        let recalls_runs = self.options.only_aims;
        let least = spread(self.workers, suspects, |worker, (attack, trial)| {
            let key = format!("{} least of {:?}", trial.workload, trial.alterations);
            if let Some(known) = attack.trials.get(&key).filter(|_| recalls_runs) {
                return Ok(Some(Some(known.clone())));
            }
            let least = unless_cancelled(triage::minimise(attack, worker, trial))?;
            if let Some(Some(least)) = least.as_ref().filter(|_| recalls_runs) {
                attack.trials.insert(key, least.clone());
            }
            anyhow::Ok(least)
        });
        let mut kept = Vec::new();
        for ((attack, trial), least) in suspects.iter().zip(least) {
            let least = least?;
            let reproduces = least.as_ref().map(Option::is_some);
            // What only a recorded client brings about is no finding.
            if trial.trace.is_resumed && reproduces != Some(true) {
                continue;
            }
            let trial = least.flatten().unwrap_or_else(|| trial.clone());
            self.tried.insert(attack, &trial, true);
            if (trial.ending != Ending::Hung || reproduces == Some(true))
                && self.causes.insert(attack, &trial, true)
            {
                kept.push((attack, trial, reproduces));
            }
        }
        let crashes = spread(self.workers, &kept, |worker, (attack, trial, reproduces)| {
            let tested = (*reproduces == Some(true)).then(|| triage::controls_address(attack, worker, trial));
            let controls_address = unless_cancelled(tested.unwrap_or(Ok(None)))?.flatten();
            let mut crash = triage::crash(attack, trial);
            if let Some(injection) = crash.as_mut().and_then(|crash| crash.injection.as_mut()) {
                (injection.reproduces, injection.controls_address) = (*reproduces, controls_address);
            }
            anyhow::Ok(crash)
        });
        crashes.into_iter().filter_map(Result::transpose).collect()
    }
}

fn spent(options: &Options, started: Instant, runs: u64) -> Option<f32> {
    let of_time = options.time.map(|time| started.elapsed().div_duration_f32(time));
    let of_runs =
        options.runs.map(|most| if runs >= most { 1.0 } else { (runs as f32 / most as f32).min(0.999) });
    of_time.into_iter().chain(of_runs).reduce(f32::max)
}
