//! What a caller asks to have proved: where hostile values arrive, which functions they pass, and their uses.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::slice::Indexes;
use super::symbols::Roots;
use crate::c::{ExprId, Function, Name, Root, Use, UseKind, VarId, Word};
use crate::checks::{Contracts, Parameter, Requirement, Shape, library_parameter};
use crate::finding::Gap;
use crate::policy::layer::Contract;

/// What the prover needs to know of the program and of its boundary.
pub trait Project: Sync {
    fn contracts(&self) -> &Contracts<'_>;
    fn indexes(&self) -> &Indexes;
    fn is_crossing(&self, function: &Function, call: ExprId) -> bool;
    /// Whether `expr` stands for the attacker, as the owner in a check.
    fn is_attacker(&self, function: &Function, expr: ExprId) -> bool;
    /// What a boundary layer enforces or the policy gives at a crossing, or with `None` as the callback `function` starts.
    fn contract(&self, function: &Function, call: Option<ExprId>) -> Option<&Contract>;
    /// Whether it does harm that the attacker names the victim's memory.
    fn protects_memory(&self) -> bool;
    /// Whether it does harm that the attacker uses up the victim's memory.
    fn protects_availability(&self) -> bool;
    fn is_on_platform(&self) -> bool;
    /// Whether the attacker is a wasm2c module.
    fn is_wasm2c(&self) -> bool;
    /// The field of its linear memory that `expr` is, or is the victim's copy of.
    fn memory_field(&self, function: &Function, expr: ExprId) -> Option<Name>;
    /// Whether the victim has such copies. Which memory each is of is not known.
    fn caches_memory(&self) -> bool;
    /// Whether the attacker can write through this argument of a crossing.
    fn is_written(&self, function: &Function, call: ExprId, argument: usize) -> bool;
    /// Whether the policy says that a value is the victim's own: a parameter of `function`, or of a `call` in it, or else the result.
    fn is_trusted(&self, function: &Function, call: Option<ExprId>, parameter: Option<usize>) -> bool;
    /// Whether the attacker calls it.
    fn is_entry(&self, function: &Function) -> bool;
    /// The victim's function that a call names.
    fn callee(&self, function: &Function, call: ExprId) -> Option<Arc<Function>>;
    /// Whether a call in `function` can lead to `other`: by name, through a pointer, or as a callback.
    fn may_run(&self, function: &Function, call: ExprId, other: &Function) -> bool;
    /// Whether what `function` knows as `name` is `other`, or seems to lead to it by name.
    fn leads_to(&self, function: &Function, name: Name, other: &Function) -> bool;
    /// Whether an exit handler or a destructor leads to it.
    fn runs_at_exit(&self, function: &Function) -> bool;
    fn never_returns(&self, function: &Function, call: ExprId) -> bool;
    /// A few of the victim's functions that call `function`, each with its calls.
    fn calls_of(&self, function: &Function) -> Vec<(Arc<Function>, ExprId)>;
    /// A few of the functions in the file of `function` that spell `word`.
    fn spelling(&self, function: &Function, word: Word) -> Vec<Arc<Function>>;
}

/// The values of one crossing are the subject. Their route starts in the first stage.
#[derive(Clone)]
pub struct Route {
    pub source: Source,
    pub stages: Vec<Stage>,
    pub targets: Vec<Target>,
    /// What the subject points to is the victim's own, as a callback's context is.
    pub is_shallow: bool,
    /// A run has shown that the subject does harm, with this value where that is known.
    pub crash: Option<Option<i128>>,
    /// Among the subject's values, the elements of the array that the whole points to.
    pub elements: Roots,
    /// Once so many of its values have open uses, the others make no finding of their own.
    pub most_values: u32,
    /// If it is not empty: for each target, whether it is worth all the effort. The others get the least.
    pub is_near: Vec<bool>,
    by_function: FxHashMap<*const Function, usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Result(ExprId),
    /// What an argument of the call points to.
    Written(ExprId, usize),
    Parameter(usize),
    /// The variables whose addresses the call hands over in a table.
    Lent(ExprId, Vec<Root>),
    /// All that lies in a wasm2c module's linear memory and its globals.
    Module,
    /// It is already in memory wherever the stages read it.
    Unknown,
}

/// One function on the route.
#[derive(Clone)]
pub struct Stage {
    pub function: Arc<Function>,
    /// The expressions that can hold the subject, each with which of its values. One that only
    /// carries it along, as a copy of its struct does, has none.
    pub reads: FxHashMap<ExprId, Roots>,
    /// Those of them that fetch it from memory that the attacker can still change.
    pub shared: FxHashSet<ExprId>,
    /// The calls that the subject goes into, or comes out of. A call through a pointer can have several callees.
    pub calls: FxHashMap<ExprId, Vec<Edge>>,
    pub cleanups: Vec<Cleanup>,
    /// It holds the subject whoever calls it.
    pub is_root: bool,
    /// It finds the subject in a global variable or a field, where another function has left it.
    pub is_reader: bool,
    /// It leaves the subject in such a place.
    pub is_writer: bool,
}

/// A variable that can hold the subject as its scope ends, and the stage of its `cleanup` function.
#[derive(Clone, Copy, PartialEq)]
pub struct Cleanup {
    pub var: VarId,
    pub stage: usize,
    /// The subject is the variable's own value, and lies neither in nor behind it.
    pub is_whole: bool,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub stage: usize,
    /// The caller has the subject from this call.
    pub comes_back: bool,
    /// The C library calls the stage, as a thread or a comparator. Its parameters are these arguments, or point into them.
    pub relayed: Option<&'static [usize]>,
}

/// A use to be judged.
#[derive(Clone)]
pub struct Target {
    pub stage: usize,
    pub used: Use,
    /// Which of the subject's values it is judged for.
    pub roots: Roots,
    pub requirements: Vec<Requirement>,
    /// The subject is a number here, or an offset that is part of a pointer.
    pub is_number: bool,
    /// The operand leads to an array that the attacker has filled, and is itself the victim's.
    pub is_filled: bool,
}

/// A comparison of a sum or a product that some of the subject's values can make wrap.
#[derive(Clone, Copy, PartialEq)]
pub struct WrappedTest {
    pub stage: usize,
    pub comparison: ExprId,
    pub roots: Roots,
}

pub struct Proof {
    /// One for each target.
    pub verdicts: Vec<Verdict>,
    pub wrapped_tests: Vec<WrappedTest>,
}

/// In the order in which they outweigh one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No path leads there.
    Unreached,
    /// Paths lead there, and on none of them does the use depend on the subject.
    Unrelated,
    Met,
    /// It cannot crash, and the attacker can still name the victim's own memory.
    OnlyMapped,
    /// The proof was given up.
    Unproved,
    /// With what is wrong with the tests, if there are any.
    Open(Option<Gap>),
}

impl Source {
    pub fn call(&self) -> Option<ExprId> {
        match *self {
            Self::Result(call) | Self::Written(call, _) | Self::Lent(call, _) => Some(call),
            Self::Parameter(_) | Self::Module | Self::Unknown => None,
        }
    }
}

impl Route {
    /// Among the subject's values, the result or the argument itself.
    pub const WHOLE: Roots = 1;

    pub fn new(function: &Arc<Function>, source: Source) -> Self {
        let (stages, targets, by_function) = Default::default();
        let mut route = Self {
            source,
            stages,
            targets,
            is_shallow: false,
            crash: None,
            elements: 0,
            most_values: u32::MAX,
            is_near: Vec::new(),
            by_function,
        };
        let first = route.stage(function);
        route.stages[first].is_root = true;
        route
    }

    /// The index of the function's stage, which is added if it is new.
    pub fn stage(&mut self, function: &Arc<Function>) -> usize {
        *self.by_function.entry(Arc::as_ptr(function)).or_insert_with(|| {
            let (reads, shared, calls, cleanups, is_root, is_reader, is_writer) = Default::default();
            let function = function.clone();
            self.stages.push(Stage {
                function,
                reads,
                shared,
                calls,
                cleanups,
                is_root,
                is_reader,
                is_writer,
            });
            self.stages.len() - 1
        })
    }

    pub fn link(
        &mut self,
        caller: &Arc<Function>,
        call: ExprId,
        callee: &Arc<Function>,
        comes_back: bool,
    ) -> &mut Edge {
        let (caller, stage) = (self.stage(caller), self.stage(callee));
        let edges = self.stages[caller].calls.entry(call).or_default();
        let index = edges.iter().position(|it| it.stage == stage).unwrap_or(edges.len());
        edges.extend((index == edges.len()).then_some(Edge { stage, comes_back, relayed: None }));
        edges[index].comes_back |= comes_back;
        &mut edges[index]
    }

    /// The stages that calls lead to from `first`, with itself.
    pub(super) fn below(&self, first: usize) -> Vec<usize> {
        let (mut all, mut next) = (vec![first], 0);
        let mut seen = FxHashSet::from_iter([first]);
        while let Some(&stage) = all.get(next) {
            let Stage { calls, cleanups, .. } = &self.stages[stage];
            let called =
                calls.values().flatten().map(|it| it.stage).chain(cleanups.iter().map(|it| it.stage));
            all.extend(called.filter(|&it| seen.insert(it)));
            next += 1;
        }
        all
    }
}

impl Target {
    /// Whether the use counts, measures or computes with its operand. Otherwise that is an address or a handle.
    pub fn takes_number(function: &Function, used: Use) -> bool {
        match used.kind {
            UseKind::Index { .. } | UseKind::LoopBound { .. } | UseKind::Arithmetic | UseKind::Result => true,
            UseKind::Deref { .. } | UseKind::Call => false,
            UseKind::Argument(index) => {
                function.unit.is_integer(&function.type_of(function.arguments(used.at)[index]))
                    && library_parameter(function, used.at, index)
                        != Some(Parameter::Memory(Shape::Descriptor))
            }
        }
    }
}

impl Verdict {
    pub fn cannot_crash(self) -> bool {
        matches!(self, Self::Met | Self::OnlyMapped)
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Open(_) | Self::Unproved)
    }

    /// The verdict on a use that two paths reach. A named gap says more than none.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Open(Some(a)), Self::Open(Some(b))) => Self::Open(Some(a.min(b))),
            (Self::Open(a), Self::Open(b)) => Self::Open(a.or(b)),
            _ => self.max(other),
        }
    }
}
