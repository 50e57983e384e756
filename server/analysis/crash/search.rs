//! Searches for the use that crashed: in the innermost function of the victim's first, and further
//! afield only if nothing there is convincing.

use rustc_hash::FxHashMap;

use super::activation::{Activation, ActivationId, Activations};
use super::drift::whole;
use super::elimination::Elimination;
use super::link::{Link, Linker};
use super::locate::keep_best;
use super::rank::{self, extent};
use super::suspect::Altered;
use super::trace::Trace;
use super::weights;
use crate::c::{ExprId, Name, Path, Point, Step, Use, UseKind};
use crate::finding::{Crash, Fault};
use crate::policy::Policy;

/// The most uses that are traced in one round, and the most callees that are searched for a moved statement.
const MOST_TRACES: usize = 300;
/// For how many of them other functions are searched for a store.
const MOST_STORE_SEARCHES: usize = 12;
const MOST_CALLEES: usize = 24;

/// What a use reads, and the assignments that can have given it.
type Value = (ActivationId, Path, Vec<Point>);

#[derive(Clone)]
pub struct Candidate {
    pub activation: ActivationId,
    pub used: Use,
    /// How well the statement alone fits the report.
    pub fit: f32,
    pub link: Option<Link>,
    pub score: f32,
}

pub struct Search<'s, 'a> {
    pub policy: &'a Policy,
    pub crash: &'a Crash,
    pub linker: Linker<'a>,
    pub activations: &'s mut Activations<'a>,
}

impl Search<'_, '_> {
    /// The best candidate, and then its close rivals.
    pub fn run(&mut self) -> Vec<Candidate> {
        let on_stack = self.activations.on_stack();
        let mut found = Vec::new();
        if let Some(&innermost) = on_stack.first() {
            let (own, is_believed) = self.left(innermost);
            self.trace(own, &mut found);
            if !is_believed && !self.is_convincing(&found) {
                let moved = self.in_callees(innermost);
                self.trace(moved, &mut found);
            }
        }
        if !self.is_convincing(&found) && !self.linker.suspects.is_empty() {
            let elsewhere = self.elsewhere(&on_stack);
            self.trace(elsewhere, &mut found);
        }
        found.retain(|it| it.link.is_some() || on_stack.first() == Some(&it.activation));
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        let least = found.first().map_or(0.0, |best| best.score - weights::RIVAL_MARGIN);
        found.retain(|candidate| candidate.score >= least);
        found
    }

    /// The uses of the crashed function that the report leaves, and whether those are all on its line.
    fn left(&self, crashed: ActivationId) -> (Vec<Candidate>, bool) {
        let (mut all, levels) = (self.candidates(crashed, 0.0), &self.linker.stack.levels);
        let Activation { function, level, .. } = &self.activations[crashed];
        let Some(level) = level.filter(|_| self.crash.is_plain()) else { return (all, false) };
        let (contracts, expected) = (&self.linker.interface.contracts, levels[level].expected);
        let elimination = Elimination { crash: self.crash, contracts, function, inner: &levels[..level] };
        all.retain(|it| elimination.is_possible(it.used));
        let is_on_line = |it: &Candidate| expected.can_be_at(function, whole(function, it.used.at));
        let is_believed = (expected.is_exact && elimination.fits_line(expected))
            || (expected.is_anchored && all.iter().any(is_on_line));
        if is_believed {
            all.retain(is_on_line);
            let is_own = |it: &Candidate| expected.can_be_at(function, function[it.used.at].span);
            keep_best(&mut all, |it| {
                (is_own(it), elimination.details(it.used), rank::is_at_column(expected, function, it.used))
            });
        } else {
            let mut statements = FxHashMap::<_, Vec<_>>::default();
            for it in all.drain(..) {
                statements
                    .entry(function[it.used.at].stmt)
                    .or_default()
                    .push((elimination.details(it.used), it));
            }
            for mut own in statements.into_values() {
                keep_best(&mut own, |&(details, _)| details);
                all.extend(own.into_iter().map(|(details, it)| {
                    let misses = details.into_iter().filter(|it| !it).count();
                    let fit = it.fit + weights::MISSED_DETAIL * misses as f32;
                    Candidate { fit, score: fit, ..it }
                }));
            }
            all.sort_by_key(|it| (it.used.at, it.used.operand));
        }
        (all, is_believed)
    }

    /// Whether a statement that fits the report uses the likeliest altered value.
    fn is_convincing(&self, found: &[Candidate]) -> bool {
        let likeliest = self.linker.suspects.iter().map(|it| it.weight()).fold(0.0, f32::max);
        let is_exact = |it: &Candidate| self.linker.suspects.is_empty() && it.fit >= weights::CONVINCING_FIT;
        found.iter().any(|it| {
            it.score >= weights::TO_SUSPECT + likeliest - weights::CONVINCING_MARGIN || is_exact(it)
        })
    }

    fn candidates(&self, activation: ActivationId, prior: f32) -> Vec<Candidate> {
        let levels = &self.linker.stack.levels;
        let (function, level) = (&self.activations[activation].function, self.activations[activation].level);
        let crashed = self.linker.stack.victims().next().map_or(0, |(level, _)| level);
        let uses = function.uses().iter().filter(|&&used| rank::is_candidate(self.policy, function, used));
        let candidate = |&used: &Use| {
            // Further out, the value was used without a crash, and something derived from it went on.
            let inner = if level.is_none_or(|level| level == crashed) { &levels[..crashed] } else { &[] };
            let mut fit = prior + rank::fit(self.crash, inner, function, used);
            if let Some(expected) = level.map(|level| levels[level].expected) {
                let weight = if level == Some(crashed) { 1.0 } else { weights::OUTER_LINE_SHARE };
                fit += weight * expected.fit(function, function[used.at].span);
                fit += if rank::is_at_column(expected, function, used) { weights::AT_COLUMN } else { 0.0 };
            }
            Candidate { activation, used, fit, link: None, score: fit }
        };
        uses.map(candidate).collect()
    }

    /// The statement may have moved into a function that the crashed one calls, or have been inlined.
    fn in_callees(&mut self, crashed: ActivationId) -> Vec<Candidate> {
        let function = self.activations[crashed].function.clone();
        let expected = self.activations[crashed]
            .level
            .map(|level| self.linker.stack.levels[level].expected)
            .unwrap_or_default();
        let fit = |call: ExprId| {
            let is_local = function.callee(call).is_some_and(|name| function.source.defines(name));
            expected.fit(&function, function[call].span).min(0.0) / weights::CALL_LINE_DIVISOR
                + if is_local { weights::IN_CALLEE_OF_SAME_FILE } else { weights::IN_CALLEE_OF_OTHER_FILE }
        };
        let mut calls: Vec<ExprId> = function.calls().collect();
        calls.sort_by(|a, b| fit(*b).total_cmp(&fit(*a)));
        let mut candidates = Vec::new();
        let mut entered = 0;
        for call in calls {
            if entered < MOST_CALLEES
                && let Some(callee) = self.activations.enter(crashed, call)
            {
                entered += 1;
                candidates.extend(self.candidates(callee, fit(call)));
            }
        }
        candidates
    }

    /// The callers, and functions that are not on the stack and that an alteration points to.
    fn elsewhere(&mut self, on_stack: &[ActivationId]) -> Vec<Candidate> {
        let outer = on_stack.iter().enumerate().skip(1).take(4);
        let mut candidates: Vec<_> = outer
            .flat_map(|(distance, &it)| {
                self.candidates(it, weights::IN_CALLER - distance as f32 / weights::FRAMES_PER_DOUBT)
            })
            .collect();
        candidates.retain(|candidate| !matches!(candidate.used.kind, UseKind::Argument(_)));
        let interface = self.linker.interface;
        for suspect in self.linker.suspects.iter().take(3) {
            let functions = match (&suspect.altered, self.crash.fault) {
                (Altered::Field { steps, .. }, Fault::WildJump) => match steps.last() {
                    Some(&Step::Field { name, .. }) => interface.callers(&[name], "", ""),
                    _ => Vec::new(),
                },
                (Altered::Argument(_), _) if suspect.is_at_fault() => {
                    let own = interface
                        .program
                        .files_defining(suspect.entry)
                        .filter(|it| interface.attack.is_victims(it));
                    own.take(1)
                        .filter_map(|source| interface.program.function(source, suspect.entry, None))
                        .collect()
                }
                _ => Vec::new(),
            };
            for function in functions {
                let detached = self.activations.detached(function);
                candidates.extend(self.candidates(detached, weights::OFF_STACK));
            }
        }
        if self.crash.fault == Fault::WildJump {
            candidates.retain(|candidate| candidate.used.kind == UseKind::Call);
        }
        candidates
    }

    /// Traces the candidates that could still win, the best-fitting first.
    fn trace(&mut self, mut candidates: Vec<Candidate>, found: &mut Vec<Candidate>) {
        let suspects = self.linker.suspects;
        let most = weights::TO_SUSPECT
            + suspects.iter().map(|it| it.weight() + weights::MOST_BONUS).fold(0.0, f32::max);
        let mut best = found.iter().map(|it| it.score).fold(f32::MIN, f32::max);
        let mut traced: FxHashMap<Value, f32> = FxHashMap::default();
        candidates.sort_by(|a, b| b.fit.total_cmp(&a.fit));
        for (rank, mut candidate) in candidates.into_iter().enumerate().take(MOST_TRACES) {
            if candidate.fit + most < best - weights::RIVAL_MARGIN {
                break;
            }
            // A function mostly uses one value many times, and a second trace of it would find the same.
            let value = self.value_of(&candidate);
            let known =
                value.as_ref().and_then(|value| traced.get(value)).filter(|_| rank >= MOST_STORE_SEARCHES);
            if known.is_some_and(|score| {
                candidate.fit + score + weights::AT_OFFSET < best - weights::RIVAL_MARGIN
            }) {
                continue;
            }
            let mut trace = Trace::new(self.activations, candidate.activation, candidate.used.operand);
            candidate.link = self.linker.best(&trace);
            let is_linked =
                candidate.link.as_ref().is_some_and(|link| link.suspect.is_some() || suspects.is_empty());
            if !is_linked
                && rank < MOST_STORE_SEARCHES
                && candidate.fit + weights::TO_SUSPECT > best - weights::STORE_SEARCH_MARGIN
            {
                let may_be_stored =
                    |it: &&super::suspect::Suspect| !matches!(it.altered, Altered::Field { .. });
                let mut entries: Vec<Name> =
                    suspects.iter().filter(may_be_stored).take(4).map(|it| it.entry).collect();
                if suspects.is_empty() {
                    entries = self.linker.interface.entries().to_vec();
                }
                trace.follow_stores(self.linker.interface, &entries, self.crash.is_plain());
                candidate.link = self.linker.best(&trace);
            }
            traced.extend(value.map(|value| (value, candidate.link.as_ref().map_or(0.0, |link| link.score))));
            if let Some(link) = &candidate.link {
                candidate.score += link.score + self.fit_to_offset(&candidate, link);
            }
            best = best.max(candidate.score);
            found.push(candidate);
        }
    }

    fn value_of(&self, candidate: &Candidate) -> Option<Value> {
        let (function, operand) = (&self.activations[candidate.activation].function, candidate.used.operand);
        let path = function.path(operand)?;
        let assignments = function.reaching(function.graph().point(operand), &path).assignments().collect();
        Some((candidate.activation, path, assignments))
    }

    /// Whether the fault lies as far after the altered pointer as the field that this use accesses.
    fn fit_to_offset(&self, candidate: &Candidate, link: &Link) -> f32 {
        let value = link
            .suspect
            .and_then(|index| self.linker.suspects[index].value)
            .filter(|it| it.exact().is_some());
        let faulted = value.zip(self.crash.address).and_then(|(value, address)| value.offset_of(address));
        let accessed = extent(&self.activations[candidate.activation].function, candidate.used);
        match (faulted, accessed) {
            (Some(faulted), Some((offset, _))) if faulted == offset as i64 => weights::AT_OFFSET,
            _ => 0.0,
        }
    }
}
