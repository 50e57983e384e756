//! A few runs that attack one crossing. One worker makes them all, so they come out the same on any worker.

use std::sync::Arc;

use anyhow::Result;

use super::Ending;
use super::attack::{self, Attack, Extras, Trial, WHOLE_CALL};
use super::forks::{self, Usual};
use super::slots::{Pointee, Slot, SlotKind};
use super::types::Integer;
use super::values;
use super::wire::{Fired, Parking, Side, Site, Visit};
use super::worker::Worker;
use crate::finding::Carrier;
use crate::finding::plan::{Alteration, Value};

/// A hang costs as much as many runs, so a value that has hung so often is left alone.
const MOST_HANGS: usize = 2;
const MOST_BUFFERS: usize = 2;
const RANDOM_RUNS: usize = 16;
/// A slot with more constants to try is exhausted in parts, which workers can share.
const CONSTANTS_PER_PART: usize = 24;

/// An execution path through a workload: the honest one, or one that alterations lead to.
pub struct Route {
    pub attack: Arc<Attack>,
    pub workload: usize,
    /// The alterations that lead onto this path. Every run on the route starts with them.
    pub openers: Vec<Alteration>,
    pub visits: Vec<Visit>,
    /// `None` where no program is forked.
    pub usual: Option<Usual>,
}

#[derive(Clone)]
pub struct Probe {
    pub route: Arc<Route>,
    pub site: Site,
    pub caller: Option<String>,
    pub call: u64,
    pub work: Work,
}

#[derive(Clone, Debug, Hash)]
pub enum Work {
    /// Tries a few values in each of these slots.
    Scout(Vec<usize>),
    /// Tries all other values in one slot, or one of several parts of them.
    Exhaust { slot: usize, part: usize, parts: usize },
    /// Skips the call, and repeats it.
    Reorder,
    /// Alters a few random values anywhere on the route. The number is the seed.
    Roam(u64),
}

/// How the victim reacts to hostile values in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Response {
    Ignored,
    Heeded,
    Crashed,
}

pub struct Prober<'a> {
    pub probe: &'a Probe,
    pub worker: &'a mut Worker,
    /// Runs may start at the crossing, and a crash needs no report.
    pub is_quick: bool,
    /// A server's runs may too, with a recording for their client. Otherwise such a run counts only where the client
    /// cannot have mattered, and the first that does not ends the resuming.
    pub resumes_servers: bool,
    /// A run that this build has had is not made again. Such a run leaves no output in the worker.
    pub recalls_runs: bool,
    pub plants_decoys: bool,
    /// Gets each run. An error ends the probe.
    pub record: &'a mut dyn FnMut(&mut Worker, Trial) -> Result<()>,
}

/// The run with nothing altered at the crossing.
struct Control {
    behaviour: u64,
    /// The honest value of each slot that was asked for, or `None` if the run did not reach it.
    seen: Vec<Option<Fired>>,
    sizes: Vec<i64>,
}

#[derive(Clone, Copy)]
struct Tried {
    ending: Ending,
    behaviour: u64,
}

impl Work {
    pub fn exhausting(attack: &Attack, site: Site, slot: usize) -> impl Iterator<Item = Self> + use<> {
        let parts =
            1 + values::constants(attack, site, &attack.slots(site.hook)[slot]).len() / CONSTANTS_PER_PART;
        (0..parts).map(move |part| Self::Exhaust { slot, part, parts })
    }
}

impl Probe {
    pub fn alteration(&self, path: &str, value: Value) -> Alteration {
        let hook = self.route.attack.target.hooks.get(&self.site.hook);
        let function = hook.map(|hook| hook.name.clone()).unwrap_or_default();
        let (caller, path) = (self.caller.clone(), path.into());
        Alteration { function, caller, call: self.call, path, value, second_fetch: false }
    }
}

impl Prober<'_> {
    pub fn run(&mut self) -> Result<Vec<(usize, Response)>> {
        let attack = &self.probe.route.attack;
        self.worker.begin(&attack.target.map)?;
        let slots = attack.slots(self.probe.site.hook);
        match &self.probe.work {
            Work::Scout(indices) => return self.scout(&slots, indices),
            &Work::Exhaust { slot, part, parts } => self.exhaust(&slots[slot], part, parts)?,
            Work::Reorder if attack.is_accessor(self.probe.site.hook) => {}
            Work::Reorder => {
                self.attempt(self.probe.alteration(WHOLE_CALL, Value::Skip))?;
                if attack.is_victims(self.probe.site.hook) {
                    self.attempt(self.probe.alteration(WHOLE_CALL, Value::Repeat))?;
                }
            }
            &Work::Roam(seed) => self.roam(&mut fastrand::Rng::with_seed(seed))?,
        }
        Ok(Vec::new())
    }

    fn extras(&self, alteration: &Alteration) -> Extras {
        let attack = &self.probe.route.attack;
        let is_parked = self.is_quick || self.worker.has_server;
        let park = Some(attack.moment(alteration)).filter(|it| is_parked && it.call > 0);
        Extras {
            park: park.unwrap_or_default(),
            parking: match (self.worker.has_server, self.resumes_servers || attack.target.has_stops()) {
                (false, _) => Parking::Program,
                (true, true) => Parking::Server,
                (true, false) => Parking::Nothing,
            },
            openers: self.probe.route.openers.len(),
            is_brief: self.is_quick,
            ..Extras::default()
        }
    }

    /// `alterations` start with the route's openers.
    fn trial(&mut self, alterations: &[Alteration], extras: Extras) -> Result<Trial> {
        let Route { attack, workload, openers, .. } = &*self.probe.route;
        let key = (self.recalls_runs || !self.is_quick)
            .then(|| format!("{workload} {alterations:?} {:?}", extras.looks));
        if let Some(known) = key.as_ref().filter(|_| self.recalls_runs).and_then(|it| attack.trials.get(it)) {
            return Ok(known.clone());
        }
        let mut trial = attack.run_with(self.worker, *workload, alterations, extras.clone())?;
        let is_altered = (openers.len()..alterations.len()).any(|it| trial.done(it).is_some());
        let has_stopped_at_once =
            trial.trace.has_failed && trial.trace.answered == 0 && trial.ending.is_orderly();
        if trial.trace.is_resumed && !self.resumes_servers && is_altered && !has_stopped_at_once {
            self.worker.stop_resuming()?;
            trial = attack.run_with(self.worker, *workload, alterations, extras)?;
        } else {
            trial = forks::complete(attack, self.probe.route.usual, self.worker, trial, extras)?;
        }
        // A hang may come of the machine's load.
        if let Some(key) = key.filter(|_| trial.ending != Ending::Hung) {
            attack.trials.insert(key, trial.clone());
        }
        Ok(trial)
    }

    fn attempt(&mut self, alteration: Alteration) -> Result<Tried> {
        self.attempt_together(&[alteration])
    }

    /// `own` are all at the probe's crossing.
    fn attempt_together(&mut self, own: &[Alteration]) -> Result<Tried> {
        let trial = self.trial(&[&self.probe.route.openers, own].concat(), self.extras(&own[0]))?;
        let tried = Tried { ending: trial.ending, behaviour: trial.behaviour };
        (self.record)(self.worker, trial).map(|()| tried)
    }

    /// Makes the control run. `witnesses` are read only for their sizes, which become candidate values.
    fn control(&mut self, slots: &[&Slot], witnesses: &[Slot]) -> Result<Control> {
        let Route { attack, workload, openers, visits, usual } = &*self.probe.route;
        let here = self.probe.alteration("", Value::Null);
        let all = || slots.iter().copied().chain(witnesses);
        let looks = all().map(|slot| attack::look(attack.moment(&here), slot)).collect();
        let extras = Extras { looks, ..self.extras(&here) };
        let mut trial = self.trial(openers, extras.clone())?;
        let is_made = |honest: &Visit| {
            trial.trace.visits.iter().any(|it| it.site == honest.site && it.last_call >= honest.last_call)
        };
        // A fork has another process ID, and a server's another port, which can put it off its path.
        let has_strayed = match usual.filter(|_| trial.fork.is_some()) {
            Some(usual) => {
                !usual.is_like(&trial, &attack.build.workloads[*workload].0)
                    || (usual.processes == trial.trace.processes && !visits.iter().all(is_made))
            }
            None => trial.trace.is_resumed && openers.is_empty() && !visits.iter().all(is_made),
        };
        if has_strayed {
            self.worker.stop_resuming()?;
            trial = attack.run_with(self.worker, *workload, openers, extras)?;
        } else if trial.fork.is_none() && !self.worker.has_server {
            self.worker.stop_resuming()?;
        }
        let seen: Vec<_> = all().enumerate().map(|(index, _)| trial.done(openers.len() + index)).collect();
        let size = |(slot, seen): (&Slot, &Option<Fired>)| match &slot.kind {
            SlotKind::Integer(integer) => i64::try_from(values::number(integer, seen.as_ref()?.old)).ok(),
            _ => i64::try_from(seen.as_ref()?.extent).ok(),
        };
        let sizes = all().zip(&seen).filter_map(size).filter(|&size| size > 1).collect();
        let control = Control { behaviour: trial.behaviour, seen, sizes };
        (self.record)(self.worker, trial).map(|()| control)
    }

    fn scout(&mut self, slots: &[Slot], indices: &[usize]) -> Result<Vec<(usize, Response)>> {
        let control = self.control(&indices.iter().map(|&index| &slots[index]).collect::<Vec<_>>(), &[])?;
        let mut responses = Vec::new();
        for (&index, seen) in indices.iter().zip(&control.seen) {
            let Some(seen) = seen else { continue };
            let mut response = Response::Ignored;
            let is_text = matches!(
                slots[index].kind,
                SlotKind::Pointer { to: Pointee::Text, .. } | SlotKind::Text { .. }
            );
            let decoy = (self.plants_decoys && is_text).then_some(Value::Decoy);
            for value in values::scouts(&slots[index], seen.old).into_iter().chain(decoy) {
                let tried = self.attempt(self.probe.alteration(&slots[index].path, value))?;
                // That a pointer is tested for NULL does not say that it is followed.
                if tried.ending == Ending::Crashed {
                    response = Response::Crashed;
                } else if tried.behaviour != control.behaviour && value != Value::Null {
                    response = response.max(Response::Heeded);
                }
                if tried.ending == Ending::Hung {
                    break;
                }
            }
            responses.push((index, response));
        }
        Ok(responses)
    }

    fn exhaust(&mut self, slot: &Slot, part: usize, parts: usize) -> Result<()> {
        let (attack, site) = (&self.probe.route.attack, self.probe.site);
        let mut witnesses = attack.arguments(site.hook);
        // An integer field is often the length of a buffer in the same struct.
        let object = |path: &str| path.rfind(['>', '.']).map(|end| path[..end].to_owned());
        let is_beside = |it: &&Slot| {
            matches!(it.kind, SlotKind::Pointer { .. }) && object(&it.path) == object(&slot.path)
        };
        witnesses.extend(attack.slots(site.hook).iter().filter(is_beside).take(4).cloned());
        let control = self.control(&[slot], &witnesses)?;
        let Some(Fired { old, .. }) = control.seen[0] else { return Ok(()) };
        let is_field = matches!(slot.carrier, Carrier::Field { .. });
        let is_integer = matches!(slot.kind, SlotKind::Integer(_));
        let all = values::others(slot, old, &control.sizes, &values::constants(attack, site, slot));
        let mut hangs = 0;
        for &value in &all[all.len() * part / parts..all.len() * (part + 1) / parts] {
            hangs +=
                usize::from(self.attempt(self.probe.alteration(&slot.path, value))?.ending == Ending::Hung);
            if hangs == MOST_HANGS {
                return Ok(());
            }
        }
        if part + 1 < parts {
            return Ok(());
        }
        let slots = attack.slots(site.hook);
        let buffers = slots.iter().filter(|it| is_integer && old > 0 && it.is_buffer() && is_beside(it));
        for buffer in buffers.take(MOST_BUFFERS) {
            // What the buffer does alone is another finding's.
            let short = self.probe.alteration(&buffer.path, Value::Adjoining);
            if self.attempt(short.clone())?.ending.is_orderly() {
                self.attempt_together(&[short, self.probe.alteration(&slot.path, values::PAST_THE_END)])?;
            }
        }
        let can_race =
            slot.offsets.len() > 1 && !(attack.target.is_only_called && attack.attacker == Side::Compartment);
        if matches!(slot.kind, SlotKind::Pointer { to: Pointee::Text | Pointee::Data, .. }) && can_race {
            self.attempt(Alteration {
                second_fetch: true,
                ..self.probe.alteration(&slot.path, Value::VictimHeap)
            })?;
        }
        let extremes: &[Value] = match &slot.kind {
            SlotKind::Integer(Integer { is_signed: true, .. }) => &[Value::Max, Value::Min],
            SlotKind::Integer(_) => &[Value::Max],
            SlotKind::Pointer { .. } if is_field => &[Value::Unmapped],
            _ => &[],
        };
        for &extreme in extremes {
            let alteration = self.probe.alteration(&slot.path, extreme);
            let refused = self.attempt(alteration.clone())?;
            if refused.behaviour == control.behaviour || !refused.ending.is_orderly() {
                continue;
            }
            if is_field && can_race {
                self.attempt(Alteration { second_fetch: true, ..alteration })?;
            }
            if let SlotKind::Integer(integer) = &slot.kind {
                // A bound may be tested on the lower half alone.
                if integer.size == 8 && extreme == Value::Max {
                    self.attempt(self.probe.alteration(&slot.path, Value::Add(1 << 32)))?;
                }
                self.bisect(slot, integer, old, extreme, refused)?;
            }
        }
        Ok(())
    }

    /// Bisects for the last value that the victim does not refuse, which is where an off-by-one bound fails.
    fn bisect(
        &mut self,
        slot: &Slot,
        integer: &Integer,
        old: u64,
        extreme: Value,
        refused: Tried,
    ) -> Result<()> {
        let old = values::number(integer, old);
        let half = 1i128 << (8 * integer.size.clamp(1, 8) - u64::from(integer.is_signed));
        let end = if extreme == Value::Max { half - 1 } else { -half };
        // These are distances from the honest value. Bisection is on their logarithm until they are close.
        let (mut passed, mut failed) = (0, end.abs_diff(old));
        while failed - passed > 1 {
            let middle = match failed / (passed + 1) {
                4.. => 1 << (failed.ilog2() + (passed + 1).ilog2()).div_ceil(2),
                _ => passed.midpoint(failed),
            };
            let value = Value::Number((old + (end - old).signum() * middle as i128) as i64);
            match self.attempt(self.probe.alteration(&slot.path, value))? {
                tried if !tried.ending.is_orderly() => break,
                tried if tried.behaviour == refused.behaviour => failed = middle,
                _ => passed = middle,
            }
            // No buffer is so large that the exact bound would matter.
            if passed >= 1 << 24 {
                break;
            }
        }
        Ok(())
    }

    /// Each run alters one crossing, at which the process parks, and some of those that come after it.
    fn roam(&mut self, random: &mut fastrand::Rng) -> Result<()> {
        let Route { attack, workload, openers, visits, .. } = &*self.probe.route;
        let anywhere = |random: &mut fastrand::Rng| {
            let visit = &visits[random.usize(..visits.len())];
            let call = if random.u8(..16) == 0 { 0 } else { random.u64(1..=visit.last_call.max(1)) };
            Probe {
                site: visit.site,
                caller: attack.target.name(visit.caller).cloned(),
                call,
                ..self.probe.clone()
            }
        };
        let alter = |there: &Probe, random: &mut fastrand::Rng| {
            let slots = attack.slots(there.site.hook);
            // The nearest values come first, and are the likeliest to be there.
            let nearest = random.usize(..slots.len().max(1));
            let slot = slots.get(random.usize(..=nearest))?;
            Some(there.alteration(&slot.path, values::random(slot, random)))
        };
        let first = anywhere(random);
        let mut extras = self.extras(&first.alteration("", Value::Null));
        if self.worker.has_server && !self.resumes_servers {
            extras.parking = Parking::Nothing;
        }
        for _ in 0..RANDOM_RUNS {
            let mut own = Vec::from_iter(alter(&first, random));
            for _ in 0..random.usize(..=2) {
                own.extend(alter(&anywhere(random), random));
            }
            let trial =
                attack.run_with(self.worker, *workload, &[&openers[..], &own].concat(), extras.clone())?;
            let mut trial =
                forks::complete(attack, self.probe.route.usual, self.worker, trial, extras.clone())?;
            // Alterations before the parking point did not fire, so they must not fire in a replay either.
            for index in (openers.len()..trial.trace.actions.len()).rev() {
                if trial.done(index).is_none() {
                    trial.trace.actions.remove(index);
                    trial.alterations.remove(index);
                }
            }
            (self.record)(self.worker, trial)?;
        }
        Ok(())
    }
}
