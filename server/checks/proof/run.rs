//! Runs the functions of one route: each root by itself, and the others inside the calls that reach them.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::callers;
use super::calls::{is_small, is_variadic};
use super::effort::{Effort, Mode};
use super::key::Key;
use super::layer::{self, Crossing};
use super::linear::{Linear, Symbol};

use super::outlook::Outlook;
use super::paths::{self, Heads};
use super::route::{Project, Route, Source, Stage, Verdict, WrappedTest};
use super::slice::{Interest, Slice};
use super::state::{Path, Paths, Results, Scalar, State, Value};
use super::stored::{Stored, Summary};
use super::symbols::{Kind, Roots, Symbols, Trust};
use crate::c::{ExprId, ExprKind, Function, Name, Root, Type, UseKind};
use crate::checks::accessed;
use crate::policy::layer::Clause;

const REVIEW_STEPS: u32 = 256;

/// The offset of a field and, for a bit-field, its width.
type FieldPlace = (Option<u64>, Option<u64>);

pub struct Run<'a> {
    pub project: &'a dyn Project,
    pub route: &'a Route,
    pub symbols: Symbols,
    pub stored: Stored,
    /// The functions that are running, from the root inwards.
    pub frames: Vec<Frame>,
    pub verdicts: Vec<Verdict>,
    /// The targets that are met only if the victim's own limits are right, and whether the one in hand is.
    pub assumed: Vec<bool>,
    pub has_assumed: bool,
    /// The subject's values whose signed sum or product has been tested, on any path. It can have overflowed, so a
    /// compiler may drop the test.
    pub overflowed: Roots,
    /// The comparisons whose sums or products can wrap.
    pub wrapped_tests: Vec<WrappedTest>,
    pub mode: Mode,
    pub effort: Effort,
    pub outlooks: Vec<Outlook>,
    /// The root that is running, and the step at which it is next asked whether it has to go on.
    pub root: usize,
    pub next_review: u32,
    /// The targets that are judged at each expression of each stage.
    pub targets: FxHashMap<(usize, ExprId), Vec<usize>>,
    /// How often each stage has run inside a call.
    pub entered: Vec<u32>,
    /// The subject's values in the condition that is being tested, if it has hostile ones.
    pub compared: Option<Roots>,
    /// Each quotient by a number that is no constant, with its dividend and its divisor.
    pub quotients: Vec<[Linear; 3]>,
    /// Each product of two such numbers, with its factors.
    pub products: Vec<[Linear; 3]>,
    pub fields: FxHashMap<(Name, Name), FieldPlace>,
    /// The clause by which the subject is a boundary layer's copy.
    pub copy: Option<&'a Clause>,
    slices: Vec<Option<Rc<Slice>>>,
    targets_below: Vec<OnceCell<Vec<usize>>>,
    /// The stages that leave the subject where others find it, or change it there.
    pub writers: Vec<bool>,
    /// The stages that have run, as roots or inside calls.
    has_entered: Vec<bool>,
    /// The roots that have yet to run, and the keys that each asked for when it last did.
    pending: VecDeque<usize>,
    asked: FxHashMap<usize, Vec<Key>>,
    /// The global variables and the fields in which other functions look for the subject.
    pub lasting: Rc<FxHashSet<Key>>,
    /// Those of them that are not yet known to hold it unchecked.
    pub watched: Vec<Key>,
    pub has_exit_reader: OnceCell<bool>,
    /// What the root leaves there, each with its result if it does so by returning a constant.
    pub left: Vec<(Key, Summary, Option<Option<i128>>)>,
}

/// One function that is running.
#[derive(Default)]
pub struct Frame {
    /// `None` for a helper that is not on the route.
    pub stage: Option<usize>,
    /// `None` where all is run.
    pub slice: Option<Rc<Slice>>,
    pub function: usize,
    /// Older symbols can be held by expressions that are half evaluated.
    pub first_symbol: Symbol,
    pub arguments: Vec<Value>,
    pub returns: Paths,
    pub breaks: Paths,
    pub continues: Paths,
    pub jumps: Vec<(Name, Paths)>,
    /// For each `switch` around: its value, unless that is stepped over, and the paths that no case has taken.
    pub switches: Vec<(Option<ExprId>, Paths)>,
    /// The addresses of the variables that have been declared in the loops around.
    pub declared: Vec<Symbol>,
    /// The subject's values in the tests that break out of the innermost loop, if those have hostile ones.
    pub breaks_on: Option<Roots>,
}

impl<'a> Run<'a> {
    pub fn new(project: &'a dyn Project, route: &'a Route, outlooks: Vec<Outlook>, mode: Mode) -> Self {
        let mut targets: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (index, target) in route.targets.iter().enumerate() {
            let is_pointer = matches!(target.used.kind, UseKind::Deref { .. }) && !target.is_number;
            let (function, at) = (&route.stages[target.stage].function, target.used.at);
            let place = if is_pointer { accessed(function, at) } else { at };
            targets.entry((target.stage, place)).or_default().push(index);
        }
        let readers = route.stages.iter().filter(|it| it.is_reader);
        let keys = readers.flat_map(|stage| stage.reads.keys().map(|&it| Key::of(&stage.function, it)));
        let lasting = FxHashSet::from_iter(keys.filter(|it| it.can_last()));
        let mut stored = Stored::default();
        // Any later call of the interface can fill a variable that a table has lent out.
        if let Source::Lent(_, roots) = &route.source {
            for root in roots {
                if let &Root::Global(name) = root {
                    stored.note(Key::Global(name), &Summary::UNCHECKED);
                }
            }
        }
        let count = route.stages.len();
        Self {
            project,
            route,
            symbols: Symbols::default(),
            stored,
            frames: Vec::new(),
            verdicts: outlooks.iter().map(|it| it.verdict).collect(),
            outlooks,
            root: 0,
            next_review: 0,
            assumed: vec![false; route.targets.len()],
            has_assumed: false,
            overflowed: 0,
            wrapped_tests: Vec::new(),
            mode,
            effort: Effort::default(),
            targets,
            entered: vec![0; count],
            compared: None,
            quotients: Vec::new(),
            products: Vec::new(),
            fields: FxHashMap::default(),
            copy: layer::copied(project, route),
            slices: vec![None; count],
            targets_below: vec![OnceCell::new(); count],
            has_entered: vec![false; count],
            writers: route
                .stages
                .iter()
                .map(|it| it.is_writer || (it.is_reader && adjusts_lasting(it)))
                .collect(),
            pending: (0..count).filter(|&it| route.stages[it].is_root).collect(),
            asked: FxHashMap::default(),
            watched: lasting.iter().copied().collect(),
            lasting: lasting.into(),
            has_exit_reader: OnceCell::new(),
            left: Vec::new(),
        }
    }

    /// Runs one stage, and none of its callers.
    pub fn isolate(&mut self, stage: usize) {
        (self.root, self.stored.is_unknown) = (stage, true);
        self.effort.start_root(self.mode);
        self.run_root(stage);
    }

    /// The verdicts, and which of them rest on an assumption.
    pub fn finish(&mut self) -> (Vec<Verdict>, Vec<bool>) {
        while let Some(stage) =
            self.pending.pop_front().filter(|_| !self.verdicts.iter().all(|it| it.is_open()))
        {
            self.stored.changed.clear();
            self.asked.insert(stage, Vec::new());
            self.root = stage;
            self.effort.start_root(self.mode);
            self.economize();
            if !self.is_settled(stage) {
                self.run_root(stage);
            }
            self.asked.insert(stage, std::mem::take(&mut self.stored.asked));
            let is_stale = |asked: &[Key]| {
                asked.iter().any(|&own| self.stored.changed.iter().any(|&it| Stored::can_be_same(own, it)))
            };
            let mut stale = Vec::from_iter(self.asked.iter().filter(|it| is_stale(it.1)).map(|it| *it.0));
            stale.sort_unstable();
            stale.into_iter().for_each(|it| self.queue(it));
        }
        // Nothing is known of a function that no run has got into.
        for (target, verdict) in self.route.targets.iter().zip(&mut self.verdicts) {
            if !self.has_entered[target.stage] {
                *verdict = verdict.and(Verdict::Unproved);
            }
        }
        (std::mem::take(&mut self.verdicts), std::mem::take(&mut self.assumed))
    }

    /// Whether the stage has run as a root.
    pub fn has_run(&self, stage: usize) -> bool {
        self.asked.contains_key(&stage)
    }

    pub fn queue(&mut self, stage: usize) {
        if !self.pending.contains(&stage) {
            self.pending.push_back(stage);
        }
    }

    /// The targets whose verdicts a run of the stage can change.
    fn targets_below(&self, stage: usize) -> &[usize] {
        self.targets_below[stage].get_or_init(|| {
            let (route, below) = (self.route, self.route.below(stage));
            let writes = below.iter().any(|&it| self.writers[it]);
            (0..route.targets.len())
                .filter(|&it| writes || below.contains(&route.targets[it].stage))
                .collect()
        })
    }

    /// Whether running the stage can tell nothing new.
    pub fn is_settled(&self, stage: usize) -> bool {
        self.targets_below(stage).iter().all(|&it| self.verdicts[it].is_open())
    }

    /// Gives up the targets of the root that are not worth more steps, and ends it soon if none are left.
    pub fn economize(&mut self) {
        self.next_review = self.effort.steps + REVIEW_STEPS;
        if self.mode == Mode::Alone {
            return;
        }
        if !self.effort.has_spare() {
            let all = self.route.targets.iter().zip(&self.verdicts);
            let found = all.filter(|it| matches!(it.1, Verdict::Open(_))).fold(0, |all, it| all | it.0.roots);
            let (effort, has_enough) = (self.effort, found.count_ones() >= self.route.most_values);
            let route = self.route;
            self.give_up(|index, outlook| {
                let is_deciding = route.targets[index].roots & !found != 0 && !has_enough;
                let is_near = route.is_near.get(index) == Some(&true);
                !(effort.is_worth(outlook.guard, is_deciding) || (is_deciding && is_near))
            });
        }
        if self.is_settled(self.root) {
            self.effort.wind_down();
        }
    }

    fn give_up(&mut self, is_given_up: impl Fn(usize, &Outlook) -> bool) {
        for index in self.targets_below(self.root).to_vec() {
            if is_given_up(index, &self.outlooks[index]) {
                self.verdicts[index] = self.verdicts[index].and(Verdict::Unproved);
            }
        }
    }

    fn run_root(&mut self, stage: usize) {
        let function = &self.route.stages[stage].function;
        let is_entered = (stage == 0 && matches!(self.route.source, Source::Parameter(_)))
            || self.project.is_entry(function);
        self.stored.is_exiting = self.is_read_at_exit(stage);
        let (mut state, mut arguments) = (State::default(), Vec::new());
        for (index, &var) in function.parameters.iter().enumerate() {
            let (unit, ty) = (&function.unit, &function[var].ty);
            let is_context = unit.pointee(ty).is_some_and(|it| {
                self.project.is_wasm2c()
                    || (unit.resolve(&it) == Type::Void && !self.project.is_entry(function))
            });
            let passed = self.stored.get(Key::parameter(stage, index), Vec::new());
            let reads = self.route.stages[stage].reads.iter().filter(|_| self.mode == Mode::Isolated);
            let own = reads.filter(|it| matches!(function[*it.0].kind, ExprKind::Local(own) if own == var));
            let roots = own.fold(0, |all, it| all | it.1);
            let (symbols, ty) = (&mut self.symbols, Scalar::of(unit, ty));
            arguments.push(match passed {
                _ if stage == 0 && self.route.source == Source::Parameter(index) => {
                    Value::subject(symbols, ty, Route::WHOLE)
                }
                _ if roots != 0 => Value::subject(symbols, ty, roots),
                _ if self.mode == Mode::Isolated && !is_entered && ty != Scalar::Pointer => {
                    Value::fresh(symbols, ty, Trust::Hostile)
                }
                Some(summary) => summary.instance(symbols, &mut state, ty, summary.roots),
                None => Value::fresh(
                    symbols,
                    ty,
                    if is_entered && !is_context && !self.project.is_trusted(function, None, Some(index)) {
                        Trust::Hostile
                    } else {
                        Trust::Trusted
                    },
                ),
            });
        }
        if self.mode == Mode::Refuting {
            callers::size_buffers(&mut self.symbols, function, &arguments);
        }
        let mut path = Rc::new(state);
        if let Some(contract) = self.project.contract(function, None).filter(|_| is_entered) {
            let parameters = Vec::from_iter(function.parameters.iter().map(|&it| function[it].ty.clone()));
            let (unit, returns, arguments) = (&*function.unit, &function.returns, &arguments[..]);
            let crossing = Crossing {
                contract,
                unit,
                returns,
                parameters: &parameters,
                arguments,
                result: None,
                written: None,
            };
            path = self.after_wrapper(&crossing, &Vec::new(), path).swap_remove(0);
        }
        let before = self.effort.steps;
        self.overflowed = 0;
        for (path, result) in self.enter(function, Some(stage), &arguments, path) {
            self.leave(&path, Some(result.number.as_constant()));
        }
        self.store_left(function);
        tracing::debug!(function = %function.name, steps = self.effort.steps - before, "ran as a root");
        if self.effort.is_exhausted() && self.mode != Mode::Refuting {
            let below = self.route.below(stage);
            let route = self.route;
            self.give_up(|index, _| below.contains(&route.targets[index].stage));
            // Those who read what it may have stored can still test that for themselves.
            let is_writer = below.iter().any(|&it| self.writers[it]);
            self.lasting
                .iter()
                .filter(|_| is_writer)
                .for_each(|&key| self.stored.note(key, &Summary::UNCHECKED));
        }
    }

    pub fn most_paths(&self) -> usize {
        self.effort.width().paths
    }

    /// Runs a function, and gives its results.
    pub fn enter(
        &mut self,
        function: &Arc<Function>,
        stage: Option<usize>,
        arguments: &[Value],
        mut path: Path,
    ) -> Results {
        let slice = stage.map(|it| self.slice(it));
        stage.into_iter().for_each(|it| self.has_entered[it] = true);
        let (address, first_symbol) = (Arc::as_ptr(function) as usize, self.symbols.next());
        self.frames.push(Frame {
            stage,
            slice,
            function: address,
            first_symbol,
            arguments: arguments.into(),
            ..Frame::default()
        });
        let depth = self.frames.len();
        for (&var, argument) in function.parameters.iter().zip(arguments) {
            let place = self.variable(function, var);
            self.store(&mut path, &place, argument.clone());
        }
        let (mut paths, mut labels): (Paths, Vec<(Name, Heads)>) = (smallvec![path], Vec::new());
        loop {
            let ended = self.statement(function, function.body, std::mem::take(&mut paths));
            self.frame().returns.extend(ended);
            // A jump that no label has taken goes backwards, and makes a loop.
            for (label, paths) in std::mem::take(&mut self.frame().jumps) {
                let known = labels.iter().position(|it| it.0 == label).unwrap_or(labels.len());
                labels.extend((known == labels.len()).then(|| (label, Heads::new(&paths, first_symbol))));
                self.come_around(&mut labels[known].1, paths);
            }
            let next = labels.iter_mut().find_map(|(label, heads)| Some((*label, heads.next()?.1)));
            let Some((label, path)) = next.filter(|_| !self.effort.is_exhausted()) else { break };
            self.frame().jumps.push((label, smallvec![path]));
        }
        let (mut returns, slot) = (std::mem::take(&mut self.frame().returns), self.slot(None));
        self.clean_up(function, &returns, |_| true);
        let is_variable = |it: Symbol| {
            matches!(self.symbols[it].kind, Kind::Local(own, _) if own == depth) && slot.factor(it) == 0
        };
        let ty = Scalar::of(&function.unit, &function.returns);
        returns.iter_mut().for_each(|path| State::release(path, &self.symbols, is_variable));
        let returns = if depth > 1 { self.merge(returns, self.most_paths()) } else { returns };
        let results = returns.into_iter().map(|path| self.take_slot(path, &slot, ty)).collect();
        self.frames.pop();
        results
    }

    fn slice(&mut self, stage: usize) -> Rc<Slice> {
        let make = || {
            let (Stage { function, reads, calls, cleanups, .. }, project) =
                (&self.route.stages[stage], self.project);
            let targets = self.route.targets.iter().zip(&self.verdicts);
            let uses = targets
                .filter(|(it, verdict)| it.stage == stage && !verdict.is_open())
                .map(|it| it.0.used.at);
            let source = self.route.source.call().filter(|_| stage == 0);
            let needed = calls
                .iter()
                .filter(|it| it.1.iter().any(|edge| !self.is_settled(edge.stage)))
                .map(|it| *it.0);
            // A small function can be run for the sake of its tests alone.
            let tests = reads.keys().copied().filter(|_| is_small(function));
            let interest = Interest {
                reads,
                writes_through: &|call| {
                    calls.contains_key(&call)
                        || project.is_crossing(function, call)
                        || project.contracts().stated(function, call).is_some()
                },
                gives_result: self.writers[stage]
                    || self
                        .route
                        .stages
                        .iter()
                        .flat_map(|it| it.calls.values().flatten())
                        .any(|it| it.stage == stage),
                cleaned_up: cleanups,
                source,
                may_check: &|call| {
                    project.contracts().is_check(function, call)
                        || project
                            .callee(function, call)
                            .is_some_and(|it| is_small(&it) && !is_variadic(function, call))
                },
                has_control: self.mode != Mode::Coarse,
                is_watched: &|key| key.can_last() && !self.stored.is_unchecked(key),
            };
            let seeds = uses.chain(needed).chain(tests);
            Rc::new(Slice::new(project.indexes().of(function), seeds, &interest))
        };
        let slice = self.slices[stage].clone().unwrap_or_else(make);
        self.slices[stage].insert(slice).clone()
    }

    pub fn frame(&mut self) -> &mut Frame {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    /// That of the function that is running.
    pub fn stage(&self) -> Option<&'a Stage> {
        Some(&self.route.stages[self.frames.last()?.stage?])
    }

    /// Which of the subject's values an expression of the running function can hold.
    pub fn roots_at(&self, expr: ExprId) -> Roots {
        self.stage().and_then(|it| it.reads.get(&expr)).copied().unwrap_or(0)
    }

    pub fn merge(&mut self, paths: Paths, most: usize) -> Paths {
        if paths.len() < 2 {
            return paths;
        }
        self.count_merging(&paths);
        paths::merge(&mut self.symbols, &mut self.stored, paths, most)
    }

    /// Merging takes time by the size of the states.
    pub fn count_merging(&mut self, paths: &Paths) {
        let size =
            |it: &Path| 1 + (it.cells.len() + it.facts.inequalities.len() + it.written.len()) as u32 / 4;
        self.effort.steps += paths.iter().map(size).sum::<u32>();
    }

    /// Learns that `sum >= 0`. Returns whether the path goes on.
    pub fn assume(&self, path: &mut Path, sum: Linear, is_test: bool) -> bool {
        path.facts.range(&self.symbols, &sum).low >= 0
            || Rc::make_mut(path).facts.assume(&self.symbols, sum, is_test)
    }
}

/// Whether the stage computes with the subject in a global variable or a field, as `count++` does.
fn adjusts_lasting(Stage { function, reads, .. }: &Stage) -> bool {
    let is_adjusted = |read: ExprId| {
        function[read].parent.is_some_and(|it| match function[it].kind {
            ExprKind::Assign { operator, target, .. } => operator != "=" && target == read,
            ref kind => matches!(kind, ExprKind::Step { .. }),
        })
    };
    let is_number = |read| function.unit.is_integer(&function.type_of(read));
    reads.keys().any(|&it| is_adjusted(it) && Key::of(function, it).can_last() && is_number(it))
}
