//! One direction of attack over one interface: turns symbolic alterations into the shim's actions, and runs them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use dashmap::DashMap;
use rustc_hash::FxHashSet;

use super::binaries::Binaries;
use super::blame::{Blame, Sides};
use super::slots::{self, Pointee, Slot, SlotKind};
use super::target::Target;
use super::types::dwarf;
use super::wire::{self, Action, Fired, Kind, Moment, Parking, Request, Side, Trace};
use super::worker::{Exit, Fork, Worker};
use super::{Ending, casts, globals, kept, wasm2c};
use crate::c::{Function, Name, Program, TokenKind};
use crate::finding::plan::{Alteration, Plan, Value};
use crate::finding::{Carrier, Crash};
use crate::policy::HOST;

/// The path of an alteration that skips or repeats a call.
pub const WHOLE_CALL: &str = "call";
const SMALL: u64 = 0x238;
/// The sanitizer has shadow memory for it, so a fault names this very address.
pub const UNMAPPED: u64 = 0x4141_4141_0000;

/// What all attacks on one build share.
pub struct SurveyedBuild {
    pub binaries: Binaries,
    pub program: Program,
    /// Each workload, with how long an altered run of it may take.
    pub workloads: Vec<(String, Duration)>,
}

pub struct Attack {
    pub build: Arc<SurveyedBuild>,
    pub target: Arc<Target>,
    pub compartment: String,
    pub attacker: Side,
    pub victim: Side,
    /// The runs that verification has made, by their workload, alterations and looks. Many searches share them.
    pub trials: DashMap<String, Trial>,
    /// Whether a workload starts another of the project's programs, once so many have run, and the last has ended so and
    /// left files with this digest.
    pub is_followed: DashMap<(usize, u64, Ending, u64), bool>,
    slots: DashMap<u64, Arc<[Slot]>>,
    globals: OnceLock<Vec<(dwarf::Variable, wire::Code)>>,
    kept: OnceLock<Vec<Slot>>,
    fields: OnceLock<FxHashSet<Vec<u8>>>,
}

/// One run of a workload with some alterations, and its result.
#[derive(Clone, Debug)]
pub struct Trial {
    pub workload: usize,
    pub alterations: Vec<Alteration>,
    pub ending: Ending,
    pub trace: Trace,
    /// The crash, with raw frames that are not symbolized yet.
    pub crash: Option<(Crash, Blame)>,
    /// The first lines that the sanitizer has written in an honest run, if that is no report of a crash. It says why the sanitizer gave up.
    pub sanitizer_log: Vec<u8>,
    /// The lengths of standard output and error.
    pub written: [u64; 2],
    pub fork: Option<Fork>,
    /// A hash that is equal for runs with the same crossings, output lengths and ending.
    pub behaviour: u64,
}

/// What a run does besides its alterations.
#[derive(Clone, Default)]
pub struct Extras {
    /// Actions that only read a value.
    pub looks: Vec<Action>,
    /// The crossing at which the process parks: it stops there, and is forked for each later run.
    pub park: Moment,
    pub parking: Parking,
    /// How many alterations may fire before the park. Any other would stay in force for each later fork.
    pub openers: usize,
    pub limit: Option<Duration>,
    pub is_brief: bool,
}

impl Attack {
    pub fn new(build: Arc<SurveyedBuild>, target: Arc<Target>, compartment: String, attacker: Side) -> Self {
        let victim = if attacker == Side::Host { Side::Compartment } else { Side::Host };
        Self {
            build,
            target,
            compartment,
            attacker,
            victim,
            trials: DashMap::new(),
            is_followed: DashMap::new(),
            slots: DashMap::new(),
            globals: OnceLock::new(),
            kept: OnceLock::new(),
            fields: OnceLock::new(),
        }
    }

    pub fn attacker_name(&self) -> &str {
        if self.attacker == Side::Host { HOST } else { &self.compartment }
    }

    pub fn sides(&self) -> Sides<'_> {
        Sides { binaries: &self.build.binaries, target: &self.target, victim: self.victim }
    }

    pub fn plan(&self, workload: usize, alterations: Vec<Alteration>) -> Plan {
        Plan {
            compartment: self.compartment.clone(),
            attacker: self.attacker_name().into(),
            workload: self.build.workloads[workload].0.clone(),
            alterations,
        }
    }

    /// Whether the hooked function is the victim's. Its values are then altered on entry, and not on return.
    pub fn is_victims(&self, hook: u64) -> bool {
        self.target.hooks.get(&hook).is_some_and(|it| it.side == self.victim)
    }

    /// Whether wasm2c has written the function to give the address of a memory or a global. No module runs in it.
    pub fn is_accessor(&self, hook: u64) -> bool {
        let signature = self.target.hooks.get(&hook).and_then(|it| it.signature.as_ref());
        self.target.is_wasm2c
            && signature.is_some_and(|it| matches!(it.returns, super::types::Shape::Pointer { .. }))
    }

    pub fn slots(&self, hook: u64) -> Arc<[Slot]> {
        let list = || match self.slots_as(hook, self.is_victims(hook)) {
            own if self.target.is_wasm2c => wasm2c::slots(own, &self.arguments(hook)).into(),
            own => {
                // A field that this call passes too is likely to be the same one.
                let passed = FxHashSet::from_iter(own.iter().map(|it| &it.carrier));
                let kept = self.kept.get_or_init(|| kept::slots(self));
                own.iter().chain(kept.iter().filter(|it| !passed.contains(&it.carrier))).cloned().collect()
            }
        };
        self.slots.entry(hook).or_insert_with(list).clone()
    }

    /// The arguments themselves, whether or not the attacker can alter them.
    pub fn arguments(&self, hook: u64) -> Vec<Slot> {
        let mut all = self.slots_as(hook, true);
        all.retain(|slot| slot.offsets.len() == 1);
        all
    }

    /// The slots that the function would have as the victim's, or as the attacker's.
    pub fn slots_as(&self, hook: u64, is_victims: bool) -> Vec<Slot> {
        let signature = self.target.hooks.get(&hook).and_then(|it| it.signature.as_ref());
        let (records, function) = (&self.target.records, self.victims_function(hook));
        let extensions = function.map(|it| casts::extensions(&it, records)).unwrap_or_default();
        // A wasm2c module can write nothing but its linear memory.
        let globals = self
            .globals
            .get_or_init(|| if self.target.is_wasm2c { Vec::new() } else { globals::shared(self) });
        signature
            .map(|it| slots::slots(it, (records, &extensions), globals, self.victim, is_victims))
            .unwrap_or_default()
    }

    /// The source of the hooked function, if it is the victim's.
    pub fn victims_function(&self, hook: u64) -> Option<Arc<Function>> {
        let hook = self.target.hooks.get(&hook).filter(|it| it.side == self.victim)?;
        self.source_of(self.target.functions().find(|it| it.name == hook.name)?)
    }

    pub fn source_of(&self, compiled: &dwarf::Function) -> Option<Arc<Function>> {
        let SurveyedBuild { program, binaries, .. } = &*self.build;
        program.function(
            program.source(&binaries.relative(&compiled.unit)?)?,
            Name::from(&compiled.name),
            None,
        )
    }

    pub fn slot(&self, alteration: &Alteration) -> Option<Slot> {
        self.slots(wire::id(&alteration.function)).iter().find(|slot| slot.path == alteration.path).cloned()
    }

    /// False for a field that neither the victim's sources nor the project's headers name.
    pub fn is_named(&self, slot: &Slot) -> bool {
        let Carrier::Field { field: Some(field), .. } = &slot.carrier else { return true };
        let fields = self.fields.get_or_init(|| {
            let SurveyedBuild { program, binaries, .. } = &*self.build;
            let own = self.target.functions().filter(|it| it.side == self.victim).map(|it| &it.unit);
            let own: FxHashSet<_> = own.collect();
            let own: FxHashSet<_> = own.into_iter().filter_map(|unit| binaries.relative(unit)).collect();
            let files = program.files().filter(|file| file.ends_with(".h") || own.contains(*file));
            let mut fields = FxHashSet::default();
            for source in files.filter_map(|file| program.source(file)) {
                let mut previous: &[u8] = b"";
                for (lexeme, text) in source.lexemes(source.whole()) {
                    if lexeme.kind == TokenKind::Word && matches!(previous, b"." | b"->") {
                        fields.insert(text.to_vec());
                    }
                    previous = text;
                }
            }
            fields
        });
        field.rsplit('.').next().is_some_and(|name| fields.contains(name.as_bytes()))
    }

    pub fn moment(&self, alteration: &Alteration) -> Moment {
        let hook = wire::id(&alteration.function);
        Moment {
            hook,
            caller: alteration.caller.as_deref().map_or(0, wire::id),
            call: alteration.call,
            is_on_leaving: !self.is_victims(hook) && alteration.path != WHOLE_CALL,
        }
    }

    /// The shim's action for an alteration. It never fires if the function no longer has that value.
    fn action(&self, alteration: &Alteration) -> Action {
        let when = self.moment(alteration);
        if let Value::Skip | Value::Repeat = alteration.value {
            return Action {
                when,
                kind: Kind::Make(alteration.value),
                offsets: vec![0],
                ..Action::default()
            };
        }
        let Some(slot) = self.slot(alteration) else { return Action::default() };
        let mut action = look(when, &slot);
        let (bits, is_signed) = match &slot.kind {
            SlotKind::Integer(integer) => (8 * integer.size as u32, integer.is_signed),
            _ => (64, false),
        };
        let greatest = u64::MAX >> (64 - bits.max(8) + u32::from(is_signed));
        (action.kind, action.number) = match alteration.value {
            Value::Null => (Kind::Set, 0),
            Value::Small => (Kind::Set, SMALL),
            Value::Unmapped => (Kind::Set, UNMAPPED),
            Value::Max => (Kind::Set, greatest),
            Value::Min => (Kind::Set, if is_signed { !greatest } else { 0 }),
            Value::Number(number) => (Kind::Set, number as u64),
            Value::Add(number) => (Kind::Add, number as u64),
            Value::End(number) => (Kind::Make(Value::End(0)), number as u64),
            made => (Kind::Make(made), action.number),
        };
        action.flags |= if alteration.second_fetch { wire::ON_SECOND_FETCH } else { 0 };
        action
    }

    /// A run from the workload's start.
    pub fn run(&self, worker: &mut Worker, workload: usize, alterations: &[Alteration]) -> Result<Trial> {
        worker.begin(&self.target.map)?;
        self.run_with(worker, workload, alterations, Extras::default())
    }

    pub fn request(&self, workload: usize, alterations: &[Alteration], extras: Extras) -> Request {
        let mut actions: Vec<Action> = alterations.iter().map(|it| self.action(it)).collect();
        for action in actions.iter_mut().skip(extras.openers).filter(|_| extras.park.hook != 0) {
            action.flags |= wire::ONLY_PAST_PARK;
        }
        let actions = actions.into_iter().chain(extras.looks);
        Request {
            attacker: Some(self.attacker),
            timeout_ms: extras.limit.unwrap_or(self.build.workloads[workload].1).as_millis() as u64,
            workload,
            lists_modules: false,
            is_brief: extras.is_brief,
            park: extras.park,
            parking: extras.parking,
            memory: self.target.memory,
            actions: actions.take(wire::MOST_ACTIONS).collect(),
        }
    }

    pub fn run_with(
        &self,
        worker: &mut Worker,
        workload: usize,
        alterations: &[Alteration],
        extras: Extras,
    ) -> Result<Trial> {
        let outcome = worker.run(&self.request(workload, alterations, extras))?;
        let crash = self.sides().crash(&outcome);
        let is_interrupted =
            crash.as_ref().is_none_or(|(crash, _)| crash.error.as_ref().is_none_or(|error| error == "ABRT"));
        let ending = match (outcome.exit, &crash) {
            (Exit::TimedOut, _) if is_interrupted => Ending::Hung,
            (_, Some((_, Blame::Attacker))) => Ending::SelfInflicted,
            _ if outcome.trace.has_crashed || crash.is_some() => Ending::Crashed,
            _ if outcome.trace.has_aborted => Ending::Aborted,
            (Exit::Status(status), _) => Ending::Exited(status),
            (Exit::TimedOut, _) => Ending::Hung,
        };
        tracing::trace!(workload, ?ending, elapsed = ?outcome.elapsed, "made a run");
        let visits = outcome.trace.visits.iter();
        let mut edges: Vec<_> = visits.flat_map(|it| it.edges.iter().map(|edge| (it.site, edge.0))).collect();
        edges.sort_unstable();
        let mut behaviour = DefaultHasher::new();
        let (written, fork) = (outcome.written, outcome.fork);
        (ending, edges, written, fork.map_or(0, |it| it.file_bytes), outcome.trace.answered)
            .hash(&mut behaviour);
        let (alterations, behaviour) = (alterations.to_vec(), behaviour.finish());
        let unread = if alterations.is_empty() && crash.is_none() { &outcome.report[..] } else { &[] };
        let sanitizer_log =
            unread.split_inclusive(|&byte| byte == b'\n').take(2).flatten().copied().collect();
        Ok(Trial {
            workload,
            alterations,
            ending,
            trace: outcome.trace,
            crash,
            sanitizer_log,
            written,
            fork,
            behaviour,
        })
    }
}

impl Trial {
    pub fn done(&self, action: usize) -> Option<Fired> {
        *self.trace.actions.get(action)?
    }

    /// Whether the run has ended because the victim has touched a canary.
    pub fn hit_canary(&self) -> bool {
        let is_poisoned =
            self.crash.as_ref().is_some_and(|(it, _)| it.error.as_deref() == Some("use-after-poison"));
        self.trace.has_freed_canary
            || self.trace.has_called_canary
            || (is_poisoned && self.alterations.iter().any(|it| it.value.leads_to_canary()))
    }

    /// Where the victim crashed or hung, if it did.
    pub fn place(&self) -> Option<wire::Code> {
        match self.crash {
            Some((_, Blame::Victim(code))) => Some(code),
            _ => None,
        }
    }
}

/// The action that only reads the slot's value.
pub fn look(when: Moment, slot: &Slot) -> Action {
    let (size, flags, number) = match slot.kind {
        SlotKind::Integer(ref integer) => (integer.size, 0, 0),
        SlotKind::Pointer { to: Pointee::Text, .. } => (8, wire::IS_POINTER | wire::IS_TEXT, 0),
        // A pointer to a number leads to an array as often as not.
        SlotKind::Pointer { size, .. } => (8, wire::IS_POINTER, if size > 8 { size } else { 0 }),
        SlotKind::Text { length } => (1, 0, length),
        SlotKind::Lock { size } => (4, 0, size),
    };
    let is_whole =
        matches!(slot.carrier, Carrier::Result | Carrier::Argument { .. }) && slot.offsets.len() == 1;
    let flags = flags | if is_whole { 0 } else { wire::IS_FIELD };
    let flags = flags | if slot.is_behind_offset { wire::IS_BEHIND_OFFSET } else { 0 };
    Action { when, kind: Kind::Look, flags, number, size, root: slot.root, offsets: slot.offsets.clone() }
}
