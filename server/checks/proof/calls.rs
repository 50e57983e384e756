//! Calls: over the boundary, into the victim's own functions, and to functions of which nothing is known.

use std::cell::LazyCell;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::smallvec;

use super::judge::Operands;
use super::key::Key;
use super::layer::Crossing;
use super::linear::Linear;
use super::memory::size_of;
use super::route::{Cleanup, Edge, Route, Source};
use super::run::Run;
use super::state::{Cell, LENGTH, Path, Paths, Region, Results, Scalar, State, Value};
use super::stored::Summary;
use super::symbols::{Kind, Symbols, Trust};
use crate::c::{ExprId, ExprKind, Function, Point, Root, StmtKind, Type, VarId};
use crate::checks::{Returned, Shape};

/// How many calls may stand between a root and a stage, and how often one stage runs inside calls. Past either,
/// it runs once more by itself, with a summary of what it is passed.
const MOST_DEPTH: usize = 8;
const MOST_ENTRIES: u32 = 48;
/// The most expressions of a helper that is run, and how many helpers may call each other.
const MOST_HELPER_SIZE: usize = 200;
const MOST_HELPERS: usize = 3;

pub fn is_small(function: &Function) -> bool {
    function.ast.exprs().len() <= MOST_HELPER_SIZE
}

/// Such a function prints or logs, and is no check.
pub fn is_variadic(function: &Function, call: ExprId) -> bool {
    function.signature(call).is_some_and(|it| it.is_variadic)
}

impl Run<'_> {
    pub fn call(&mut self, function: &Function, call: ExprId, path: Path) -> Results {
        let (unit, arguments) = (&function.unit, function.arguments(call));
        let mut operands = arguments.to_vec();
        if let (None, &ExprKind::Call { callee, .. }) = (function.callee(call), &function[call].kind) {
            operands.push(callee);
        }
        let cursor = function.cursor(call);
        operands.extend(cursor);
        let (signature, graph) = (function.signature(call), function.graph());
        let results = self.evaluate_all(function, &operands, path);
        self.then(results, |run, mut path, mut values| {
            for (value, ty) in values.iter_mut().zip(signature.iter().flat_map(|it| &it.parameters)) {
                *value = run.convert(&mut path, value.clone(), Scalar::of(unit, ty));
            }
            if let Some(rest) = values.last_mut().filter(|_| cursor.is_some()) {
                *rest = run.whole_string(&path, rest);
            }
            run.judge(function, call, &mut path, Operands::Values(&operands, &values));
            let values = &values[..arguments.len()];
            match (graph.successors(graph.point(call)), run.stage().and_then(|it| it.calls.get(&call))) {
                ([], _) => {
                    run.stop(function, call, &path);
                    Results::new()
                }
                (_, None) => run.dispatch(function, call, None, values, path),
                (_, Some(edges)) => edges
                    .iter()
                    .flat_map(|&it| run.dispatch(function, call, Some(it), values, path.clone()))
                    .collect(),
            }
        })
    }

    /// The checked string that `rest` is the end of, or else `rest`. What may be done to all of it may be done to a part.
    fn whole_string(&self, path: &State, rest: &Value) -> Value {
        let mut strings = path.regions.iter().filter(|it| it.shape == Shape::String).map(|it| &it.start);
        let is_around = |start: &&Linear| {
            self.symbols.base(start) == self.symbols.base(&rest.number)
                && self.symbols.is_position(&(&rest.number - *start))
        };
        strings.find(is_around).map_or_else(|| rest.clone(), |it| rest.with(it.clone()))
    }

    fn dispatch(
        &mut self,
        function: &Function,
        call: ExprId,
        edge: Option<Edge>,
        arguments: &[Value],
        mut path: Path,
    ) -> Results {
        let (project, ty) = (self.project, Scalar::of(&function.unit, &function.type_of(call)));
        let is_source = self.frame().stage == Some(0) && self.route.source.call() == Some(call);
        if is_source || project.is_crossing(function, call) {
            if project.is_wasm2c() && ty == Scalar::Pointer {
                return smallvec![(
                    path,
                    self.accessor(function.callee(call).unwrap_or_default(), arguments.first())
                )];
            }
            let result = match is_source && self.route.source == Source::Result(call) {
                true => Value::subject(&mut self.symbols, ty, Route::WHOLE),
                false if project.is_trusted(function, Some(call), None) => {
                    Value::fresh(&mut self.symbols, ty, Trust::Trusted)
                }
                false => Value::fresh(&mut self.symbols, ty, Trust::Hostile),
            };
            let wrapper =
                project.contract(function, Some(call)).and_then(|it| Some((it, function.signature(call)?)));
            let crossing = wrapper.as_ref().map(|(contract, signature)| Crossing {
                contract,
                unit: &function.unit,
                returns: &signature.returns,
                parameters: &signature.parameters,
                arguments,
                result: Some(result.clone()),
                written: match self.route.source {
                    Source::Written(_, index) if is_source => Some(index),
                    _ => None,
                },
            });
            let earlier = crossing.as_ref().map(|it| self.before_wrapper(it, &path));
            self.cross(function, call, arguments, is_source, &mut path);
            let Some((crossing, earlier)) = crossing.zip(earlier) else { return smallvec![(path, result)] };
            return self
                .after_wrapper(&crossing, &earlier, path)
                .into_iter()
                .map(|it| (it, result.clone()))
                .collect();
        }
        if project.is_attacker(function, call) {
            return smallvec![(path, Value::fresh(&mut self.symbols, ty, Trust::Trusted))];
        }
        let stated = project.contracts().stated(function, call);
        let entered = match (edge, &stated) {
            (Some(edge), _) => self.enter_stage(edge, arguments, &mut path),
            (None, None) => self
                .helper(function, call, arguments, &path)
                .map(|it| self.enter(&it, None, arguments, path.clone())),
            (None, Some(_)) => None,
        };
        // An allocator's contract says more of its result than its body does.
        let allocator = || {
            let returns_bytes =
                function.unit.resolve(&function.unit.pointee(&function.type_of(call))?) == Type::Void;
            returns_bytes
                .then(|| project.contracts().find(function, call))?
                .filter(|it| matches!(it.contract.result, Some(Returned::Block(_))))
        };
        match (stated.or_else(allocator), entered) {
            (Some(known), _) => {
                if function.passes_code(call) {
                    self.call_unknown(function, &[call], &mut path);
                }
                self.apply(&known, arguments, ty, path)
            }
            (None, Some(results)) => results,
            (None, None) => {
                self.call_unknown(function, &[call], &mut path);
                let bases = Vec::from_iter(arguments.iter().filter_map(|it| self.symbols.base(&it.number)));
                self.forget(&mut path, |symbols, it| {
                    !symbols.is_hostile(&it.value.number)
                        && symbols.is_local(&it.address)
                        && symbols.base(&it.address).is_some_and(|it| bases.contains(&it))
                });
                let comes_back = edge.is_some_and(|it| it.comes_back);
                for argument in arguments.iter().filter(|it| comes_back && it.ty == Scalar::Pointer) {
                    Rc::make_mut(&mut path).note_written(argument.number.clone(), 0, Trust::Subject);
                }
                match self.roots_at(call) {
                    0 => smallvec![(path, Value::fresh(&mut self.symbols, ty, Trust::Trusted))],
                    roots => smallvec![(path, Value::subject(&mut self.symbols, ty, roots))],
                }
            }
        }
    }

    /// Does to memory what a crossing can.
    fn cross(
        &mut self,
        function: &Function,
        call: ExprId,
        arguments: &[Value],
        is_source: bool,
        path: &mut Path,
    ) {
        let (unit, source) = (&function.unit, is_source.then_some(&self.route.source));
        self.call_unknown(function, &[call], path);
        if is_source {
            self.effort.note_arrival();
        }
        let mut written = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let is_subject = source == Some(&Source::Written(call, index));
            if is_subject || self.project.is_written(function, call, index) {
                let passed = function.uncast(function.arguments(call)[index]);
                let size = match function[passed].kind {
                    ExprKind::AddressOf(inner) => size_of(unit, &function.type_of(inner)),
                    _ => argument.array.as_ref().map(|it| it.size.clone()),
                };
                written.push((
                    argument.number.clone(),
                    size,
                    if is_subject { Trust::Subject } else { Trust::Hostile },
                ));
            }
        }
        if let Some(Source::Lent(_, roots)) = source {
            for root in roots {
                match *root {
                    Root::Local(var) => {
                        written.push((self.variable(function, var).pointer.number, None, Trust::Subject))
                    }
                    Root::Global(name) => self.forget(path, |_, it| it.key == Some(Key::Global(name))),
                    Root::Result(_) => {}
                }
            }
        }
        for (address, size, trust) in written {
            let size = size.and_then(|it| it.as_constant()).unwrap_or(0);
            self.overwrite(path, &address, size, None);
            Rc::make_mut(path).note_written(address, size, trust);
        }
    }

    /// Runs a stage inside its call, unless that would tell nothing or cost too much.
    fn enter_stage(&mut self, edge: Edge, arguments: &[Value], path: &mut Path) -> Option<Results> {
        let Edge { stage, comes_back, relayed } = edge;
        if let Some(indexes) = relayed {
            self.defer(
                stage,
                &Vec::from_iter(indexes.iter().map_while(|&it| arguments.get(it).cloned())),
                path,
            );
            return None;
        }
        let is_small = is_small(&self.route.stages[stage].function);
        let is_recursive = self.frames.iter().any(|it| it.stage == Some(stage));
        let is_needed = comes_back || !self.is_settled(stage);
        let has_room =
            self.frames.len() < MOST_DEPTH && (self.entered[stage] < MOST_ENTRIES || comes_back || is_small);
        if (is_needed || self.is_worth_running(&self.route.stages[stage].function))
            && has_room
            && !is_recursive
        {
            self.entered[stage] += 1;
            return Some(self.enter(
                &self.route.stages[stage].function,
                Some(stage),
                arguments,
                path.clone(),
            ));
        }
        if is_needed {
            self.defer(stage, arguments, path);
        }
        None
    }

    /// Runs the `cleanup` functions of the variables whose scopes may end here.
    pub fn clean_up(&mut self, function: &Function, paths: &Paths, is_ending: impl Fn(VarId) -> bool) {
        let all = self.stage().into_iter().flat_map(|it| &it.cleanups);
        for &Cleanup { var, stage, is_whole } in all.filter(|it| is_ending(it.var)) {
            let place = self.variable(function, var);
            for path in paths {
                let held = path
                    .cell(&place.pointer.number, false)
                    .map(|it| it.value.clone())
                    .filter(|it| it.ty == place.ty);
                // A constant in its place, such as the NULL that a move leaves, is all that the function gets on this path.
                if let Some(constant) = held.as_ref().filter(|it| is_whole && it.number.terms.is_empty()) {
                    self.stored.note(Key::Element, &Summary::of(&mut self.symbols, path, constant));
                }
                // What the variable points to is in the function's reach too.
                self.defer(stage, &Vec::from_iter([place.pointer.clone()].into_iter().chain(held)), path);
            }
        }
    }

    /// Has the stage run as a root, with what is known of the subject in and behind its arguments.
    fn defer(&mut self, stage: usize, arguments: &[Value], path: &State) {
        let changes = self.stored.changed.len();
        for (index, argument) in arguments.iter().enumerate() {
            let symbols = &mut self.symbols;
            // A check or a search that fails has left NULL in the subject's place.
            let is_refused = argument.ty == Scalar::Pointer
                && argument.number == Linear::default()
                && path.marks.refused != 0;
            if is_refused || symbols.trust(&argument.number) == Trust::Subject {
                self.stored.note(Key::parameter(stage, index), &Summary::of(symbols, path, argument));
            }
            let Some(base) = symbols.base(&argument.number).filter(|&it| symbols[it].trust < Trust::Hostile)
            else {
                continue;
            };
            for cell in path.cells.iter().filter(|it| it.size != LENGTH) {
                if symbols.base(&cell.address) == Some(base)
                    && symbols.trust(&cell.value.number) == Trust::Subject
                {
                    let key = cell.key.filter(|it| it.can_last()).unwrap_or(Key::Element);
                    self.stored.note(key, &Summary::of(symbols, path, &cell.value));
                }
            }
            if path
                .written
                .iter()
                .any(|it| it.trust == Trust::Subject && symbols.base(&it.address) == Some(base))
            {
                self.stored.note(Key::Element, &Summary::UNCHECKED);
            }
        }
        if self.stored.changed.len() > changes || !self.has_run(stage) {
            self.queue(stage);
        }
    }

    /// Whether a function with no use to judge is run for what it tests or returns. A loop takes many steps.
    fn is_worth_running(&self, function: &Function) -> bool {
        let is_loop = |kind: &StmtKind| match *kind {
            StmtKind::DoWhile { condition, .. } => function.constant(condition) != Some(0),
            _ => matches!(kind, StmtKind::For { .. } | StmtKind::While { .. }),
        };
        is_small(function) && (self.effort.has_spare() || !function.ast.stmts().any(|it| is_loop(&it.1.kind)))
    }

    /// The callee, if it is small and can be a check, or can give a limit or a buffer.
    fn helper(
        &self,
        function: &Function,
        call: ExprId,
        arguments: &[Value],
        path: &State,
    ) -> Option<Arc<Function>> {
        let (name, symbols) = (function.callee(call)?, &self.symbols);
        let is_hostile =
            |it: &Value| symbols.is_hostile(&it.number) || path.trust_behind(symbols, &it.number).is_some();
        let is_used = function.is_result_used(call);
        let is_at_hand = || {
            let header = function.unit.object(name).map(|it| it.declared_in).filter(|it| it.is_in_project);
            function.source.defines(name) || header.is_some_and(|it| it.defines(name))
        };
        let helpers = self.frames.iter().filter(|it| it.stage.is_none()).count();
        (helpers < MOST_HELPERS
            && !is_variadic(function, call)
            && (arguments.iter().any(is_hostile) || (is_used && is_at_hand())))
        .then_some(())?;
        let is_running =
            |callee: &Arc<Function>| self.frames.iter().any(|it| it.function == Arc::as_ptr(callee) as usize);
        let callee = self.project.callee(function, call)?;
        (self.is_worth_running(&callee) && !callee.has_errors && !is_running(&callee)).then_some(callee)
    }

    /// Whether a small function never returns with the constants that it is given, as a logger at its fatal level.
    pub fn is_fatal_with_constants(&mut self, function: &Function, call: ExprId, path: &Path) -> bool {
        let constants = Vec::from_iter(function.arguments(call).iter().map(|&it| function.constant(it)));
        let can_exit = |callee: &Arc<Function>| {
            callee.calls().any(|it| callee.graph().successors(callee.graph().point(it)).is_empty())
        };
        // A way through it that looks at none of the constants is taken whatever they are.
        let depends = |callee: &Arc<Function>| {
            let is_constant =
                |var| callee.parameters.iter().zip(&constants).any(|it| *it.0 == var && it.1.is_some());
            let reads =
                callee.ast.exprs().filter(|it| matches!(it.1.kind, ExprKind::Local(var) if is_constant(var)));
            let reads = Vec::from_iter(reads.map(|it| callee.graph().point(it.0)));
            !callee.graph().connects(Point::ENTRY, Point::EXIT, |it| reads.contains(&it))
        };
        let callee =
            constants.iter().any(Option::is_some).then(|| self.project.callee(function, call)).flatten();
        let Some(callee) = callee.filter(|it| {
            self.frames.len() < MOST_DEPTH && is_small(it) && !it.has_errors && can_exit(it) && depends(it)
        }) else {
            return false;
        };
        let value = |(&var, constant): (&VarId, Option<i128>)| {
            let ty = Scalar::of(&callee.unit, &callee[var].ty);
            constant
                .map_or_else(|| Value::fresh(&mut self.symbols, ty, Trust::Trusted), |it| Value::new(it, ty))
        };
        let arguments = Vec::from_iter(callee.parameters.iter().zip(constants).map(value));
        self.enter(&callee, None, &arguments, path.clone()).is_empty()
    }

    /// What any function of the victim's may do: read the subject where it lasts, and change the victim's numbers.
    pub fn call_unknown(&mut self, function: &Function, calls: &[ExprId], path: &mut Path) {
        self.leave(path, None);
        self.run_module(function, calls, path);
        // The attacker can move the end of a string of its own, and so have the victim read on.
        let is_unsteady = |it: &Region| {
            !it.is_only_mapped
                && matches!(it.shape, Shape::String | Shape::Vector | Shape::Strings | Shape::WritableStrings)
        };
        if path.regions.iter().any(is_unsteady)
            && !(self.project.is_wasm2c() || self.copy.is_some())
            && calls.iter().any(|&it| self.project.is_crossing(function, it))
        {
            Rc::make_mut(path).regions.iter_mut().for_each(|it| it.is_only_mapped |= is_unsteady(it));
        }
        if self.copy.is_some() && calls.iter().any(|&it| self.project.is_crossing(function, it)) {
            self.forget(path, |symbols, it| {
                it.size == LENGTH && symbols.trust_of_pointer(&it.address) == Trust::Subject
            });
        }
        let (route, project) = (self.route, self.project);
        let writers =
            Vec::from_iter(route.stages.iter().zip(&self.writers).filter(|it| *it.1).map(|it| it.0));
        let leads_to_writer = LazyCell::new(|| {
            writers.iter().any(|it| calls.iter().any(|&call| project.may_run(function, call, &it.function)))
        });
        let may_write = writers
            .iter()
            .any(|it| calls.iter().any(|&call| function.callee(call) == Some(it.function.name)));
        let lasting = self.lasting.clone();
        self.forget(path, |symbols: &Symbols, cell: &Cell| {
            let value = &cell.value;
            let is_own = symbols
                .base(&cell.address)
                .is_some_and(|it| matches!(symbols[it].kind, Kind::Local(..) | Kind::Literal(_)));
            // Its pointers are taken to stay, as the subject and the sizes of buffers are known through them.
            let is_pointer = value.ty == Scalar::Pointer && value.number != Linear::default();
            let is_lasting = cell.key.is_some_and(|it| lasting.contains(&it));
            let stays = symbols.is_hostile(&value.number) || (is_pointer && !is_lasting);
            let is_rewritten = || {
                symbols.trust_of_pointer(&cell.address) < Trust::Hostile
                    && (may_write || (is_lasting && *leads_to_writer))
            };
            !is_own && (!stays || is_rewritten())
        });
    }
}
