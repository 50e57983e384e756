//! Follows a value backwards from a use: through assignments, into callers and callees, and to stores
//! that other functions made earlier.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::activation::{ActivationId, Activations};
use super::weights;
use crate::analysis::interface::Interface;
use crate::c::{Effect, ExprId, ExprKind, Function, Name, Operand, Path, Point, Root, Step, Type, library};
use crate::checks;

/// Limits on one trace: its hops, the length of a path, and the calls that it enters one inside the other.
const MOST_HOPS: usize = 200;
const MOST_STEPS: usize = 10;
const MOST_DEPTH: usize = 3;

/// The value, as one function has it at one point.
#[derive(Clone, Debug)]
pub struct Hop {
    pub activation: ActivationId,
    pub point: Point,
    pub path: Path,
    /// The expression that holds the value, or through which the function has it in reach.
    pub expr: Option<ExprId>,
    /// `expr` is the value itself.
    pub is_named: bool,
    /// Arithmetic changes the value between here and `next`.
    pub is_changed: bool,
    /// What happens to the value here, on its way to `next`.
    pub transfer: Transfer,
    /// The index of the hop that is nearer to the use.
    pub next: Option<usize>,
    /// How much doubt has been gathered on the way from the use.
    pub cost: f32,
}

/// How a value gets from one hop to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Used,
    Copied,
    Passed {
        call: ExprId,
    },
    Returned,
    /// Left in a field or a global, for some later function to find. `None` if a callee put it there.
    Stored {
        assignment: Option<ExprId>,
    },
}

/// A place at which the value may have come from outside. `steps` lead from what crossed to the value.
#[derive(Clone, Debug)]
pub enum Origin {
    Result {
        call: ExprId,
        steps: Vec<Step>,
    },
    /// The steps start at what the argument points to.
    Written {
        call: ExprId,
        argument: usize,
        steps: Vec<Step>,
    },
    Parameter {
        index: usize,
        steps: Vec<Step>,
    },
}

pub struct Trace<'t, 'a> {
    pub activations: &'t mut Activations<'a>,
    pub hops: Vec<Hop>,
    /// The origins found so far, each with the index of its hop.
    pub origins: Vec<(usize, Origin)>,
    pending: VecDeque<usize>,
    seen: FxHashSet<(ActivationId, Point, Path)>,
    /// Hops whose path outlives the calls on the stack.
    lasting: Vec<usize>,
}

pub fn is_argument_list(function: &Function, expr: ExprId) -> bool {
    let target = function.unit.pointee(&function.type_of(expr)).map(|target| function.unit.resolve(&target));
    matches!(target, Some(Type::Record { tag: Some(tag), .. }) if tag == "__va_list_tag")
}

impl<'t, 'a> Trace<'t, 'a> {
    pub fn new(activations: &'t mut Activations<'a>, activation: ActivationId, operand: ExprId) -> Self {
        let function = activations[activation].function.clone();
        let mut trace = Self {
            activations,
            hops: Vec::new(),
            origins: Vec::new(),
            pending: VecDeque::new(),
            seen: FxHashSet::default(),
            lasting: Vec::new(),
        };
        let rest: &[Step] = if is_argument_list(&function, operand) { &[Step::Deref] } else { &[] };
        trace.add(None, activation, operand, rest, Transfer::Used, 0.0);
        trace.run();
        trace
    }

    /// Goes on from fields and globals, into the functions that call one of `entries` and store there, and
    /// `into_callbacks` of any entry.
    pub fn follow_stores(&mut self, interface: &Interface, entries: &[Name], into_callbacks: bool) {
        let mut cells = FxHashSet::default();
        for index in std::mem::take(&mut self.lasting) {
            let Hop { activation, path, .. } = self.hops[index].clone();
            let (cell, word) = match (path.root, path.steps.iter().rfind(|it| !matches!(it, Step::Index(_))))
            {
                (_, Some(&field @ Step::Field { name, .. })) => (Some(field), name),
                (Root::Global(name), None) => (None, name),
                _ => continue,
            };
            if !cells.insert((cell, word)) || cells.len() > 3 {
                continue;
            }
            let is_cell = |target: &Path| match cell {
                Some(_) => target.steps.iter().rfind(|it| !matches!(it, Step::Index(_))) == cell.as_ref(),
                None => {
                    target.root == path.root && target.steps.iter().all(|it| matches!(it, Step::Index(_)))
                }
            };
            let near = self.activations[activation].function.source.name;
            let callbacks =
                if into_callbacks { interface.callbacks_spelling(&word, &near) } else { Vec::new() };
            for (rank, function) in
                interface.callers(entries, &word, &near).into_iter().chain(callbacks).enumerate()
            {
                let cost = weights::THROUGH_STORE + weights::PER_NEARER_STORE * rank as f32;
                let detached = self.activations.detached(function.clone());
                for (id, expr) in function.ast.exprs() {
                    match expr.kind {
                        ExprKind::Assign { operator: "=", target, value }
                            if function.path(target).is_some_and(|it| is_cell(&it)) =>
                        {
                            self.add(
                                Some(index),
                                detached,
                                value,
                                &[],
                                Transfer::Stored { assignment: Some(id) },
                                cost,
                            );
                        }
                        ExprKind::AddressOf(target)
                            if function.path(target).is_some_and(|it| is_cell(&it)) =>
                        {
                            let Some(call) =
                                function.ancestors(id).find(|&it| !function.arguments(it).is_empty())
                            else {
                                continue;
                            };
                            let argument =
                                function.arguments(call).iter().position(|&it| function.uncast(it) == id);
                            let transfer = Transfer::Stored { assignment: None };
                            if let (Some(argument), Some(hop)) =
                                (argument, self.hop(Some(index), detached, target, &[], transfer, cost))
                            {
                                self.origins.push((
                                    self.hops.len(),
                                    Origin::Written { call, argument, steps: Vec::new() },
                                ));
                                self.hops.push(hop);
                            }
                        }
                        _ => {}
                    }
                }
            }
        }
        self.run();
    }

    fn hop(
        &self,
        next: Option<usize>,
        activation: ActivationId,
        expr: ExprId,
        rest: &[Step],
        transfer: Transfer,
        cost: f32,
    ) -> Option<Hop> {
        let function = &self.activations[activation].function;
        Some(Hop {
            activation,
            point: function.graph().point(expr),
            path: function.path(expr)?.then(rest),
            expr: Some(expr),
            is_named: rest.is_empty(),
            is_changed: false,
            transfer,
            next,
            cost: cost + next.map_or(0.0, |next| self.hops[next].cost + weights::HOP),
        })
    }

    /// Adds a hop for each operand of `value`, from which `rest` leads to the traced value.
    fn add(
        &mut self,
        next: Option<usize>,
        activation: ActivationId,
        value: ExprId,
        rest: &[Step],
        transfer: Transfer,
        cost: f32,
    ) {
        let function = self.activations[activation].function.clone();
        // Nothing lies behind the number that is added to a pointer.
        let leads_on = |it: &Operand| {
            rest.is_empty() || !it.is_changed || !function.unit.is_integer(&function.type_of(it.expr))
        };
        for operand in function.operands(value).into_iter().filter(leads_on) {
            let cost = cost + if operand.is_changed { weights::THROUGH_ARITHMETIC } else { 0.0 };
            if let Some(hop) = self.hop(next, activation, operand.expr, rest, transfer, cost) {
                self.push(Hop { is_changed: operand.is_changed, ..hop });
            }
        }
    }

    fn push(&mut self, hop: Hop) {
        let has_room =
            self.pending.len() + self.seen.len() < MOST_HOPS * (1 + usize::from(self.lasting.is_empty()));
        if has_room
            && hop.path.steps.len() <= MOST_STEPS
            && self.seen.insert((hop.activation, hop.point, hop.path.clone()))
        {
            self.pending.push_back(self.hops.len());
            self.hops.push(hop);
        }
    }

    fn run(&mut self) {
        while let Some(index) = self.pending.pop_front() {
            let Hop { activation, point, path, .. } = self.hops[index].clone();
            if path.is_address() {
                continue;
            }
            let function = self.activations[activation].function.clone();
            if !path.steps.is_empty() || matches!(path.root, Root::Global(_)) {
                self.lasting.push(index);
            }
            if let Root::Result(call) = path.root {
                self.result(index, &function, call, &path.steps);
                continue;
            }
            let reaching = function.reaching(point, &path);
            for (_, effect) in &reaching.effects {
                match *effect {
                    Effect::Assigned { value: Some(value), ref rest, .. } => {
                        self.add(Some(index), activation, value, rest, Transfer::Copied, 0.0);
                    }
                    Effect::Adjusted { value: Some(value) } => {
                        self.add(
                            Some(index),
                            activation,
                            value,
                            &[],
                            Transfer::Copied,
                            weights::THROUGH_ADJUSTMENT,
                        );
                    }
                    Effect::Exposed { call, argument, ref rest } => {
                        self.exposed(index, &function, call, argument, rest)
                    }
                    _ => {}
                }
            }
            if reaching.from_entry {
                self.entered(index, &function);
            }
        }
    }

    fn result(&mut self, index: usize, function: &Function, call: ExprId, steps: &[Step]) {
        let activation = self.hops[index].activation;
        self.origins.push((index, Origin::Result { call, steps: steps.to_vec() }));
        let name = function.callee(call).unwrap_or_default();
        let argument = |at: usize| function.arguments(call).get(at).copied();
        if let Some(list) = argument(0).filter(|_| name == "va_arg" && steps.is_empty()) {
            self.add(
                Some(index),
                activation,
                list,
                &[Step::Deref],
                Transfer::Copied,
                weights::THROUGH_VA_ARG,
            );
        } else if let Some(same) = argument(0).filter(|_| name == library::COPY).or_else(|| {
            checks::Call::built_in(function, call).and_then(|it| argument(it.contract.returned_parameter()?))
        }) {
            self.add(Some(index), activation, same, steps, Transfer::Copied, weights::THROUGH_LIBRARY_RESULT);
        } else if let Some(callee) = self.enter(activation, call) {
            let function = self.activations[callee].function.clone();
            for value in function.returned_values() {
                self.add(Some(index), callee, value, steps, Transfer::Returned, weights::THROUGH_RETURN);
            }
        }
    }

    fn enter(&mut self, activation: ActivationId, call: ExprId) -> Option<ActivationId> {
        (self.activations[activation].depth < MOST_DEPTH)
            .then(|| self.activations.enter(activation, call))
            .flatten()
    }

    fn exposed(&mut self, index: usize, function: &Function, call: ExprId, argument: usize, rest: &[Step]) {
        let activation = self.hops[index].activation;
        let name = function.callee(call).unwrap_or_default();
        match (library::plain_name(&name), argument, function.arguments(call)) {
            ("va_start", 0, _) => {
                for caller in self.activations.callers(activation) {
                    let outer = self.activations[caller.activation].function.clone();
                    for (at, &value) in
                        outer.arguments(caller.call).iter().enumerate().skip(function.parameters.len())
                    {
                        let is_inert =
                            checks::conversion(&outer, caller.call, at) == Some(checks::Conversion::Value);
                        let cost =
                            caller.cost + if is_inert { weights::THROUGH_INERT_CONVERSION } else { 0.0 };
                        self.add(
                            Some(index),
                            caller.activation,
                            value,
                            &[],
                            Transfer::Passed { call: caller.call },
                            cost,
                        );
                    }
                }
            }
            ("va_copy" | "memcpy" | "memmove", 0, &[_, from, ..]) => {
                self.add(
                    Some(index),
                    activation,
                    from,
                    &[&[Step::Deref], rest].concat(),
                    Transfer::Copied,
                    0.0,
                );
            }
            _ => {
                self.origins.push((index, Origin::Written { call, argument, steps: rest.to_vec() }));
                // A helper that is handed `&variable` fills it in. One that is handed a struct mostly does not.
                let is_filled_in = !rest.contains(&Step::Deref)
                    && matches!(
                        function[function.uncast(function.arguments(call)[argument])].kind,
                        ExprKind::AddressOf(_)
                    );
                if let Some(callee) = is_filled_in.then(|| self.enter(activation, call)).flatten()
                    && let Some(&parameter) = self.activations[callee].function.parameters.get(argument)
                {
                    let path = Path::new(Root::Local(parameter)).then(&[Step::Deref]).then(rest);
                    self.carry(
                        index,
                        callee,
                        Point::EXIT,
                        path,
                        Transfer::Returned,
                        weights::THROUGH_OUT_PARAMETER,
                    );
                }
            }
        }
    }

    /// The value was there before the function ran.
    fn entered(&mut self, index: usize, function: &Function) {
        let Hop { activation, path, .. } = self.hops[index].clone();
        let parameter = function.parameters.iter().position(|&var| Root::Local(var) == path.root);
        if let Some(at) = parameter {
            self.origins.push((index, Origin::Parameter { index: at, steps: path.steps.to_vec() }));
        }
        for caller in self.activations.callers(activation) {
            let outer = self.activations[caller.activation].function.clone();
            let transfer = Transfer::Passed { call: caller.call };
            if let Some(&value) = parameter.and_then(|at| outer.arguments(caller.call).get(at)) {
                self.add(Some(index), caller.activation, value, &path.steps, transfer, caller.cost);
            } else if matches!(path.root, Root::Global(_)) {
                let point = outer.graph().point(caller.call);
                self.carry(
                    index,
                    caller.activation,
                    point,
                    path.clone(),
                    transfer,
                    caller.cost + weights::THROUGH_GLOBAL,
                );
            }
        }
    }

    /// Goes on with a path that no expression spells at that point.
    fn carry(
        &mut self,
        next: usize,
        activation: ActivationId,
        point: Point,
        path: Path,
        transfer: Transfer,
        cost: f32,
    ) {
        let cost = cost + self.hops[next].cost;
        let (expr, is_named, is_changed) = (None, false, false);
        self.push(Hop {
            activation,
            point,
            path,
            expr,
            is_named,
            is_changed,
            transfer,
            next: Some(next),
            cost,
        });
    }

    /// The hops from the use back to the one at `index`.
    pub fn chain(&self, index: usize) -> Vec<Hop> {
        let indexes = std::iter::successors(Some(index), |&index| self.hops[index].next);
        let mut chain: Vec<Hop> = indexes.map(|index| self.hops[index].clone()).collect();
        chain.reverse();
        chain
    }
}
