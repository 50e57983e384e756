//! From a run that hit the victim to a finding: is it new, does it come again, what is its least plan, and
//! does the attacker choose the address.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::attack::{Attack, Extras, Trial, UNMAPPED, WHOLE_CALL};
use super::slots::{Pointee, SlotKind};
use super::wire::{self, Code, Side, Trace};
use super::worker::Worker;
use super::{Ending, globals, values};
use crate::evidence;
use crate::finding::plan::{Alteration, Injection, Value};
use crate::finding::{CANARY, Carrier, Crash, Fault, Frame};
use crate::runner::digest;

/// The folder of stored hangs, relative to the root. It is read only if `--findings` names it.
pub const HANGS: &str = ".civguard/hangs";
const MOST_FRAMES: usize = 32;
const REPLAYS: usize = 2;
/// How far after a pointer an access through it can lie.
const REACH: u64 = 1 << 16;
/// By how much a value is changed to see whether the faulting address follows it.
const NUDGE: u64 = 1 << 24;

/// The crashes seen so far. Two runs are one finding if the same value hits the same statement.
#[derive(Default)]
pub struct SeenCrashes(FxHashSet<String>);

impl SeenCrashes {
    /// Returns whether the crash is new: none of its alterations is known to hit its statement.
    /// With `is_cause_known` only the last alteration counts, and it is recorded.
    pub fn insert(&mut self, attack: &Attack, trial: &Trial, is_cause_known: bool) -> bool {
        let first = if is_cause_known { trial.alterations.len().saturating_sub(1) } else { 0 };
        let mut names: Vec<String> =
            (first..trial.alterations.len()).map(|it| identity(attack, trial, it)).collect();
        let is_new = !names.is_empty() && !names.iter().any(|name| self.0.contains(name));
        if is_new {
            self.0.extend(
                names.pop().filter(|_| is_cause_known).into_iter().chain([identity_of_place(attack, trial)]),
            );
        }
        is_new
    }
}

/// A function's name and a line counted from its start, so that edits elsewhere do not change it.
fn position(attack: &Attack, code: Code) -> String {
    let Some(function) = attack.target.function_at(code) else { return String::new() };
    let line = attack.build.binaries.frames(code).pop().and_then(|frame| frame.line);
    format!("{}+{}", function.name, line.unwrap_or_default().wrapping_sub(function.line))
}

fn identity_of_place(attack: &Attack, trial: &Trial) -> String {
    let place = trial.place().filter(|_| trial.ending != Ending::Hung).map(|code| position(attack, code));
    let place = place.map(|place| place + trial.trace.took_decoy.as_deref().unwrap_or_default());
    // A crash in the allocator does not show that the victim would free a block of its own.
    let place = place.map(|place| place + if trial.trace.has_freed_canary { " freed" } else { "" });
    format!("{} {} {place:?}", attack.compartment, attack.attacker_name())
}

fn identity(attack: &Attack, trial: &Trial, index: usize) -> String {
    let (alteration, place) = (&trial.alterations[index], identity_of_place(attack, trial));
    match attack.slot(alteration).map(|slot| slot.carrier) {
        // A skipped call hits most places that its outputs do, and says less.
        _ if alteration.path == WHOLE_CALL => place,
        Some(Carrier::Field { record, field }) => {
            format!("{place} {record} {field:?} {}", alteration.second_fetch)
        }
        // It is the same value at whichever crossing it is altered.
        _ if alteration.path.contains(globals::PREFIX) => format!("{place} {}", alteration.path),
        _ => {
            let call = trial.done(index).map(|done| position(attack, done.site.code));
            format!("{place} {} {call:?} {}", alteration.function, alteration.path)
        }
    }
}

/// The run with the fewest alterations that hits the same place. `None` if the crash does not reproduce.
pub fn minimise(attack: &Attack, worker: &mut Worker, found: &Trial) -> Result<Option<Trial>> {
    let mut again = |alterations: &[Alteration], like: &Trial| {
        // A loaded machine must not pass for a hang.
        let limit = Some(attack.build.workloads[found.workload].1 * 2);
        worker.begin(&attack.target.map)?;
        let trial =
            attack.run_with(worker, found.workload, alterations, Extras { limit, ..Extras::default() })?;
        let is_same = match trial.ending {
            // A resumed run is only a lead, and a fresh one says where the victim fails.
            Ending::Crashed if like.trace.is_resumed => trial.place().is_some(),
            Ending::Hung => like.ending == Ending::Hung,
            ending => ending == like.ending && trial.place() == like.place(),
        };
        anyhow::Ok(is_same.then_some(trial))
    };
    let replays = if found.ending == Ending::Hung { 1 } else { REPLAYS };
    let replayed = (0..replays).find_map(|_| again(&found.alterations, found).transpose());
    let Some(mut least) = replayed.transpose()? else { return Ok(None) };
    for index in (0..least.alterations.len()).rev() {
        let mut fewer = least.alterations.clone();
        fewer.remove(index);
        // Without its opener, an alteration can land on another call that has the same ordinal.
        let sites =
            |trial: &Trial| Vec::from_iter(trial.trace.actions.iter().map(|it| it.map(|done| done.site)));
        let mut kept = sites(&least);
        kept.remove(index);
        if !fewer.is_empty() {
            least = again(&fewer, &least)?.filter(|trial| sites(trial) == kept).unwrap_or(least);
        }
    }
    let address = least.crash.as_ref().and_then(|(crash, _)| crash.address);
    let is_at_fault = |&index: &usize| {
        least
            .done(index)
            .zip(address)
            .is_some_and(|(done, at)| done.new > REACH && at.wrapping_sub(done.new) < REACH)
    };
    if let Some(cause) = (0..least.alterations.len()).rfind(is_at_fault) {
        least.alterations[cause..].rotate_left(1);
        least.trace.actions[cause..].rotate_left(1);
    }
    Ok(Some(least))
}

/// Whether the faulting address moves in step with the value. `None` where that cannot be tried.
pub fn controls_address(attack: &Attack, worker: &mut Worker, trial: &Trial) -> Result<Option<bool>> {
    let (Some((cause, openers)), Some((crash, _))) = (trial.alterations.split_last(), &trial.crash) else {
        return Ok(None);
    };
    let first = match (attack.slot(cause).map(|slot| slot.kind), trial.done(openers.len())) {
        _ if trial.ending == Ending::Hung || crash.fault == Fault::BadSize || cause.value == Value::Decoy => {
            return Ok(None);
        }
        _ if trial.hit_canary() => return Ok(Some(true)),
        (Some(SlotKind::Pointer { .. }), _) => UNMAPPED as i64,
        (Some(SlotKind::Integer(integer)), Some(done)) if crash.fault == Fault::BadAddress => {
            values::number(&integer, done.new) as i64 / 2
        }
        _ => return Ok(None),
    };
    let mut address_with = |number: i64| {
        let alterations = [openers, &[Alteration { value: Value::Number(number), ..cause.clone() }]].concat();
        let run = attack.run(worker, trial.workload, &alterations)?;
        anyhow::Ok(
            run.crash.as_ref().filter(|_| run.place() == trial.place()).and_then(|(crash, _)| crash.address),
        )
    };
    let one = if cause.value == Value::Unmapped { crash.address } else { address_with(first)? };
    let moved = one.zip(address_with(first + NUDGE as i64)?).map(|(one, other)| one.abs_diff(other));
    Ok(Some(moved.is_some_and(|distance| distance > 0 && distance % NUDGE == 0)))
}

/// The run's crash, symbolized and with its plan. The caller fills in whether it reproduces.
pub fn crash(attack: &Attack, trial: &Trial) -> Option<Crash> {
    let (raw, _) = trial.crash.as_ref()?;
    let binaries = &attack.build.binaries;
    let mut stack = binaries.stack(&raw.stack[..raw.stack.len().min(MOST_FRAMES)]);
    stack.truncate(stack.iter().rposition(|frame| frame.file.is_some()).map_or(MOST_FRAMES, |last| last + 1));
    let mut crash =
        Crash { stack, freed_by: Vec::new(), allocated_by: Vec::new(), gaps: Vec::new(), ..raw.clone() };
    let is_hang = trial.ending == Ending::Hung;
    if is_hang {
        (crash.fault, crash.error) = (Fault::Other, Some("hang".into()));
    }
    if let Some(function) = &trial.trace.took_decoy {
        crash.error = Some("decoy".into());
        crash.stack.insert(0, Frame { function: Some(function.clone()), ..Frame::default() });
    }
    if trial.hit_canary() {
        crash.error = Some(CANARY.into());
        crash.fault = match trial.trace {
            Trace { has_freed_canary: true, .. } => Fault::BadFree,
            Trace { has_called_canary: true, .. } => Fault::WildJump,
            _ => crash.fault,
        };
        crash.address = crash.address.or(trial.trace.actions.last().copied().flatten().map(|it| it.new));
    }
    let Some((cause, openers)) = trial.alterations.split_last() else { return Some(crash) };
    let (slot, done) = (attack.slot(cause), trial.done(openers.len()));
    let name: String =
        cause.function.chars().filter(|it| it.is_ascii_alphanumeric() || *it == '_').take(60).collect();
    let is_in_stream =
        slot.as_ref().is_some_and(|slot| matches!(slot.kind, SlotKind::Pointer { to: Pointee::Lock, .. }));
    let is_text = cause.value == Value::Filled
        || slot.as_ref().is_some_and(|slot| matches!(slot.kind, SlotKind::Text { .. }));
    let folder = if is_hang { HANGS } else { evidence::STORE };
    crash.origin =
        format!("{folder}/{name}-{}.json", &digest([identity(attack, trial, openers.len())])[..10]);
    crash.injection = Some(Injection {
        plan: attack.plan(trial.workload, trial.alterations.clone()),
        is_callback: attack
            .target
            .hooks
            .get(&wire::id(&cause.function))
            .is_some_and(|hook| hook.side == Side::Host),
        value: done.filter(|_| slot.is_some() && !is_text && !is_in_stream).map(|done| done.new),
        class: slot.as_ref().map(|slot| slot.class),
        carrier: slot.map(|slot| slot.carrier),
        call: done.and_then(|done| binaries.frames(done.site.code).pop()),
        reproduces: None,
        controls_address: None,
    });
    Some(crash)
}
