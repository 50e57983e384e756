//! Which probes there are, and in which order they run. Nothing here depends on time or on the number of workers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attack::{Attack, Trial};
use super::forks::Usual;
use super::probe::{Probe, Response, Route, Work};
use super::reads::Reads;
use super::slots::{Slot, SlotKind};
use super::wire::{Side, Site, Visit};
use super::{Aim, Options};
use crate::finding::Carrier;
use crate::runner::digest;

/// A probe's priority: the sum of the penalties below that apply to it. The lowest runs first.
type Rank = u32;
/// A probe's place in the queue: its rank, and then when it was added.
pub type Turn = (Rank, usize);
const AIMED: Rank = 0;
const PLAIN: Rank = 1;
const SEEN_IN_ANOTHER_WORKLOAD: Rank = 2;
const FOR_EACH_POINTER: Rank = 3;
const BEHIND_AN_OPENER: Rank = 2;
const A_LATER_CALL: Rank = 4;
const A_KNOWN_SITE: Rank = 4;
const REORDERED: Rank = 3;
const NOT_READ_AFTERWARDS: Rank = 2;
const UNNAMED_FIELD: Rank = 10;

const MOST_OPENERS: usize = 3;
const SLOTS_PER_PROBE: usize = 8;
/// With fewer slots, trying them all costs less than finding out which to try first.
const MANY_SLOTS: usize = 64;
/// The first rounds are short, so that findings come early. Later ones keep many cores busy.
const PROBES_PER_ROUND: RangeInclusive<usize> = 8..=64;
/// How far the line that a compiler gives a call can be from the one on which the call starts.
const LINE_SLACK: u32 = 3;

pub struct Agenda<'a> {
    options: &'a Options,
    queue: BTreeMap<Turn, Probe>,
    added: usize,
    rounds: usize,
    routes: Vec<Arc<Route>>,
    /// These four sets hold what has been queued already, each with the `key` of its attack.
    sites: FxHashSet<(usize, Site)>,
    aimed: FxHashSet<(usize, Site)>,
    edges: FxHashSet<(usize, Option<Site>, Site)>,
    behaviours: FxHashSet<(usize, Site, u64)>,
    reads: FxHashMap<(usize, Site), Option<Reads>>,
    pub reached_aims: Vec<bool>,
    random: fastrand::Rng,
}

/// Identifies an attack by its address.
fn key(attack: &Arc<Attack>) -> usize {
    Arc::as_ptr(attack) as usize
}

/// Whether the slot is a result, an argument or an out-parameter, and not memory behind further pointers.
fn is_direct(slot: &Slot) -> bool {
    !matches!(slot.carrier, Carrier::Field { .. } | Carrier::Memory) || slot.offsets.len() == 1
}

impl<'a> Agenda<'a> {
    pub fn new(options: &'a Options) -> Self {
        let shard = options.shard.map_or(0, |(index, _)| index);
        Self {
            options,
            queue: BTreeMap::new(),
            added: 0,
            rounds: 0,
            routes: Vec::new(),
            sites: FxHashSet::default(),
            aimed: FxHashSet::default(),
            edges: FxHashSet::default(),
            behaviours: FxHashSet::default(),
            reads: FxHashMap::default(),
            reached_aims: vec![false; options.aims.len()],
            random: fastrand::Rng::with_seed(options.seed ^ shard.rotate_right(16)),
        }
    }

    /// How many probes are waiting. At 0 the systematic search is over.
    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    /// The next probes, none of which depends on another. Empty when there is no more to do.
    pub fn round(&mut self) -> Vec<(Turn, Probe)> {
        if self.options.only_aims && self.reached_aims.iter().all(|&it| it) {
            self.queue.retain(|&(rank, _), _| rank == AIMED);
        }
        let size = (PROBES_PER_ROUND.start() + self.rounds).min(*PROBES_PER_ROUND.end());
        self.rounds += 1;
        let Some(&(best, _)) = self.queue.keys().next() else { return self.roam(size) };
        let mut round = Vec::new();
        while let Some(next) = self.queue.first_entry().filter(|it| it.key().0 == best && round.len() < size)
        {
            round.push(next.remove_entry());
        }
        round
    }

    /// The probes that come next, unless this round adds better ones.
    pub fn upcoming(&self) -> impl Iterator<Item = (&Turn, &Probe)> {
        self.queue.iter().take(*PROBES_PER_ROUND.end())
    }

    /// Takes these probes out of turn.
    pub fn take<'t>(&mut self, turns: impl Iterator<Item = &'t Turn>) -> Vec<(Turn, Probe)> {
        turns.filter_map(|turn| self.queue.remove_entry(turn)).collect()
    }

    fn roam(&mut self, size: usize) -> Vec<(Turn, Probe)> {
        let Options { time, runs, only_aims, is_systematic, .. } = self.options;
        if *only_aims || *is_systematic || (time.is_none() && runs.is_none()) || self.routes.is_empty() {
            return Vec::new();
        }
        let mut probe = || {
            let earliest = self.random.usize(..self.routes.len());
            let route = self.routes[self.random.usize(..=earliest)].clone();
            Probe {
                route,
                site: Site::default(),
                caller: None,
                call: 0,
                work: Work::Roam(self.random.u64(..)),
            }
        };
        (0..size).map(|_| ((PLAIN, 0), probe())).collect()
    }

    fn route(attack: &Arc<Attack>, trial: &Trial) -> Arc<Route> {
        let is_crossing =
            |it: &&Visit| attack.target.hooks.get(&it.site.hook).is_some_and(|it| it.side != Side::Guard);
        let mut visits: Vec<Visit> = trial.trace.visits.iter().filter(is_crossing).cloned().collect();
        // Threads reach their call sites in no fixed order.
        visits.sort_by_key(|visit| visit.site);
        let (workload, openers) = (trial.workload, trial.alterations.clone());
        Arc::new(Route { attack: attack.clone(), workload, openers, visits, usual: Some(Usual::of(trial)) })
    }

    /// Queues probes for every crossing of a run that the campaign starts from.
    pub fn start(&mut self, attack: &Arc<Attack>, trial: &Trial) {
        let route = Self::route(attack, trial);
        for visit in &route.visits {
            let is_new = self.sites.insert((key(attack), visit.site));
            self.edges.extend(visit.edges.iter().map(|edge| (key(attack), edge.0, visit.site)));
            self.add_visit(
                &route,
                visit,
                if is_new { PLAIN } else { PLAIN + SEEN_IN_ANOTHER_WORKLOAD },
                true,
            );
        }
        self.routes.extend(Some(route).filter(|route| !route.visits.is_empty()));
    }

    fn add_visit(&mut self, route: &Arc<Route>, visit: &Visit, rank: Rank, is_shared: bool) {
        let mut calls: Vec<u64> = visit.edges.iter().map(|edge| edge.1).chain([visit.last_call]).collect();
        calls.sort_unstable();
        calls.dedup();
        for (index, call) in calls.into_iter().enumerate() {
            let rank = rank + if index > 0 { A_LATER_CALL } else { 0 };
            self.add_crossing(&probe(route, visit, call), rank, is_shared, &|_| true);
        }
    }

    /// Queues the probes of one crossing. With `is_shared` every shard reaches it, and keeps only its own part.
    fn add_crossing(&mut self, at: &Probe, rank: Rank, is_shared: bool, is_wanted: &dyn Fn(&Slot) -> bool) {
        let attack = &at.route.attack;
        let (mut aims, only_aims) = (self.aims_at(at), self.options.only_aims);
        if !only_aims && !self.aimed.insert((key(attack), at.site)) {
            aims.clear();
        }
        let mut by_rank: BTreeMap<Rank, Vec<usize>> = BTreeMap::new();
        let slots = attack.slots(at.site.hook);
        let reads = self.reads.entry((key(attack), at.site)).or_insert_with(|| {
            (!only_aims && slots.len() > MANY_SLOTS).then(|| Reads::after(attack, at.site)).flatten()
        });
        let distance = |slot: &Slot| reads.as_ref().map_or(Some(0), |it| it.distance(slot));
        let mut wanted = Vec::from_iter(slots.iter().enumerate().filter(|(_, slot)| is_wanted(slot)));
        wanted.sort_by_cached_key(|(_, slot)| distance(slot).unwrap_or(u32::MAX));
        for (index, slot) in wanted {
            let is_meant = |aim: &&Aim| match (&aim.path, &aim.carrier) {
                (Some(path), _) => *path == slot.path,
                (None, Some(carrier)) => *carrier == slot.carrier,
                (None, None) => is_direct(slot),
            };
            // A call's other outputs may have to be altered too, before the victim uses the one that is meant.
            let is_aimed = aims.iter().any(is_meant) || (only_aims && !aims.is_empty() && is_direct(slot));
            let pointers = if is_direct(slot) { 0 } else { slot.offsets.len() as Rank - 1 };
            let unread = match distance(slot) {
                _ if !attack.is_named(slot) => UNNAMED_FIELD,
                None => NOT_READ_AFTERWARDS,
                Some(_) => 0,
            };
            let own = FOR_EACH_POINTER * pointers + unread;
            by_rank.entry(if is_aimed { AIMED } else { rank + own }).or_default().push(index);
        }
        let mut all: Vec<(Rank, Work)> = Vec::new();
        for (rank, slots) in by_rank {
            // A huge struct must not hold up all other crossings.
            let later = |chunk: usize| if rank == AIMED { 0 } else { (chunk / 8 + 1).ilog2() };
            let chunks = slots.chunks(SLOTS_PER_PROBE).enumerate();
            all.extend(chunks.map(|(chunk, slots)| (rank + later(chunk), Work::Scout(slots.into()))));
        }
        all.push((
            if only_aims && aims.iter().any(|aim| aim.carrier.is_none()) { AIMED } else { rank + REORDERED },
            Work::Reorder,
        ));
        for (rank, work) in all {
            let probe = Probe { work, ..at.clone() };
            if !is_shared || self.is_ours(&probe) {
                self.push(rank, probe);
            }
        }
    }

    fn is_ours(&self, probe: &Probe) -> bool {
        let Some((index, count)) = self.options.shard else { return true };
        let name = format!(
            "{:?} {:?} {}",
            probe.alteration("", super::Value::Null),
            probe.work,
            probe.route.workload
        );
        u64::from_str_radix(&digest([name]), 16).is_ok_and(|sum| sum % count == index)
    }

    fn aims_at(&mut self, at: &Probe) -> Vec<&'a Aim> {
        let attack = &at.route.attack;
        let line = || attack.build.binaries.frames(at.site.code).pop()?.line;
        let is_here = |aim: &Aim| {
            attack.target.hooks.get(&at.site.hook).is_some_and(|hook| hook.name == aim.function)
                && (aim.caller.is_none() || aim.caller == at.caller)
                && aim.line.is_none_or(|aimed| line().is_none_or(|line| line.abs_diff(aimed) <= LINE_SLACK))
        };
        let here = self.options.aims.iter().zip(&mut self.reached_aims).filter(|(aim, _)| is_here(aim));
        here.map(|(aim, reached)| (*reached = true, aim).1).collect()
    }

    fn push(&mut self, rank: Rank, probe: Probe) {
        self.added += 1;
        self.queue.insert((rank, self.added), probe);
    }

    pub fn learn_responses(&mut self, rank: Rank, probe: &Probe, responses: &[(usize, Response)]) {
        let slots = probe.route.attack.slots(probe.site.hook);
        for &(index, response) in responses {
            // A status code can have a special value that none of the first few values hit.
            let is_code = is_direct(&slots[index]) && matches!(slots[index].kind, SlotKind::Integer(_));
            let delay = match response {
                _ if rank == AIMED && self.options.only_aims => 0,
                Response::Heeded => 1,
                _ if is_code => 3,
                Response::Crashed => 4,
                Response::Ignored => 8,
            };
            for work in Work::exhausting(&probe.route.attack, probe.site, index) {
                self.push(rank + delay, Probe { work, ..probe.clone() });
            }
        }
    }

    /// Queues probes for the crossings that an altered run reached for the first time.
    pub fn learn_route(&mut self, rank: Rank, from: &Probe, trial: &Trial) {
        let attack = &from.route.attack;
        let Some(opener) = trial.alterations.get(from.route.openers.len()..).and_then(<[_]>::last) else {
            self.behaviours.insert((key(attack), from.site, trial.behaviour));
            return;
        };
        if !trial.ending.is_orderly() || trial.alterations.len() > MOST_OPENERS {
            return;
        }
        let route = std::cell::LazyCell::new(|| Self::route(attack, trial));
        let rank = rank.clamp(PLAIN, PLAIN + 4) + BEHIND_AN_OPENER * trial.alterations.len() as Rank;
        let is_new = |visit: &Visit| {
            visit.edges.iter().any(|edge| !self.edges.contains(&(key(attack), edge.0, visit.site)))
        };
        if trial.trace.visits.iter().any(is_new) {
            for visit in &route.visits {
                let is_new_site = self.sites.insert((key(attack), visit.site));
                if is_new_site {
                    self.add_visit(&route, visit, rank, false);
                }
                for &(previous, call) in &visit.edges {
                    if self.edges.insert((key(attack), previous, visit.site)) && !is_new_site {
                        self.add_crossing(
                            &probe(&route, visit, call),
                            rank + A_KNOWN_SITE,
                            false,
                            &is_direct,
                        );
                    }
                }
            }
            self.routes.extend(Some((*route).clone()).filter(|route| !route.visits.is_empty()));
        }
        // One output of a call often says whether another is to be used. So does a field that makes the program fail,
        // which then reports and tears down with the other fields.
        let is_first_here = from.route.openers.last().is_none_or(|it| it.function != opener.function);
        let is_code = attack.slot(opener).is_some_and(|it| {
            matches!(it.kind, SlotKind::Integer(_))
                && (is_direct(&it) || (it.offsets.len() == 2 && trial.trace.has_failed))
        });
        let is_field = attack.slot(opener).is_some_and(|it| !is_direct(&it));
        if is_code
            && is_first_here
            && matches!(from.work, Work::Scout(_) | Work::Exhaust { .. })
            && self.behaviours.insert((key(attack), from.site, trial.behaviour))
        {
            let is_other = |slot: &Slot| slot.path != opener.path && slot.offsets.len() <= 2;
            let has_other = attack.slots(from.site.hook).iter().any(|slot| is_direct(slot) && is_other(slot));
            let is_wanted = |slot: &Slot| match is_field {
                true => is_other(slot) && !is_direct(slot) && matches!(slot.kind, SlotKind::Pointer { .. }),
                false => is_other(slot) && (is_direct(slot) || !has_other),
            };
            self.add_crossing(
                &Probe { route: (*route).clone(), ..from.clone() },
                rank + 1,
                false,
                &is_wanted,
            );
        }
    }
}

fn probe(route: &Arc<Route>, visit: &Visit, call: u64) -> Probe {
    let caller = route.attack.target.name(visit.caller).cloned();
    Probe { route: route.clone(), site: visit.site, caller, call, work: Work::Reorder }
}
