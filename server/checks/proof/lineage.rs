//! Traces a pointer back to its crossing, along copies alone. What a boundary layer has checked of a pointer holds
//! wherever that very pointer goes, so this needs no run, however long the way is.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::is_variadic;
use super::route::{Edge, Route, Source, Target};
use crate::c::{
    Effect, Event, ExprId, ExprKind, Function, Operand, Path, Point, Root, Step, Type, UseKind, VarId,
};
use crate::checks::{Format, Parameter, Requirement, Shape, built_in};

/// How the subject can get into an expression.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lineage {
    /// It is the very pointer that has arrived, on each way.
    pub is_same: bool,
    /// On some way, no test turns a NULL away.
    pub can_be_null: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    /// An operand in a stage.
    Value(usize, ExprId),
    Parameter(usize, usize),
    /// Every place but the automatic variables whose addresses are never taken.
    Memory,
    Crossing,
    /// NULL, or no value at all. The attacker can decide whether the victim's takes the subject's place.
    Null,
    /// Any other value of the victim's.
    Other,
}

/// One way in which a node gets its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Link {
    from: Node,
    is_changed: bool,
    is_tested: bool,
}

pub struct Lineages<'a> {
    route: &'a Route,
    links: FxHashMap<Node, Vec<Link>>,
    /// For each stage, the variables whose addresses it takes.
    addressed: Vec<FxHashSet<VarId>>,
    /// For each stage, the accesses and calls that crash if one of these operands is NULL.
    crashing: Vec<FxHashMap<ExprId, Vec<ExprId>>>,
}

impl Link {
    fn copy(from: Node) -> Self {
        Self { from, is_changed: false, is_tested: false }
    }

    fn with(self, is_changed: bool, is_tested: bool) -> Self {
        Self {
            from: self.from,
            is_changed: self.is_changed || is_changed,
            is_tested: self.is_tested || is_tested,
        }
    }

    /// This link, and then `later`. A test of NULL plus something turns nothing away.
    fn then(self, later: Self) -> Self {
        self.with(later.is_changed, later.is_tested && !self.is_changed)
    }
}

impl<'a> Lineages<'a> {
    pub fn new(route: &'a Route) -> Self {
        let addressed = |function: &Function| {
            let operands = function.ast.exprs().filter_map(|it| match it.1.kind {
                ExprKind::AddressOf(inner) => Some(&function[inner].kind),
                _ => None,
            });
            operands.filter_map(|it| if let &ExprKind::Local(var) = it { Some(var) } else { None }).collect()
        };
        let addressed = route.stages.iter().map(|it| addressed(&it.function)).collect();
        let mut crashing = vec![FxHashMap::<_, Vec<_>>::default(); route.stages.len()];
        for Target { stage, used, .. } in route.targets.iter().filter(|it| crashes_on_null(route, it)) {
            crashing[*stage].entry(used.at).or_default().push(used.operand);
        }
        Self { route, links: FxHashMap::default(), addressed, crashing }
    }

    pub fn of(&mut self, stage: usize, operand: ExprId) -> Lineage {
        let mut pending = self.operands(stage, operand);
        let (mut seen, mut arrivals) = (FxHashSet::default(), Vec::new());
        while let Some(link) = pending.pop() {
            if matches!(link.from, Node::Crossing | Node::Null | Node::Other) {
                arrivals.push(link);
            } else if seen.insert(link) {
                if !self.links.contains_key(&link.from) {
                    self.links.insert(link.from, self.links_of(link.from));
                }
                pending.extend(self.links[&link.from].iter().map(|it| it.then(link)));
            }
        }
        // Nothing is known of a way that the copies do not show.
        let is_shown = arrivals.iter().any(|it| it.from == Node::Crossing);
        let is_same = |it: &Link| {
            !it.is_changed && (it.from == Node::Crossing || (it.from == Node::Null && it.is_tested))
        };
        Lineage {
            is_same: is_shown && arrivals.iter().all(is_same),
            can_be_null: !is_shown || arrivals.iter().any(|it| it.from != Node::Other && !it.is_tested),
        }
    }

    fn function(&self, stage: usize) -> &'a Function {
        &self.route.stages[stage].function
    }

    fn holds_subject(&self, stage: usize, expr: ExprId) -> bool {
        (stage == 0 && self.route.source == Source::Result(expr))
            || self.route.stages[stage].reads.get(&expr).is_some_and(|it| it & Route::WHOLE != 0)
    }

    /// The variable that `expr` is, if only assignments to its name can change it.
    fn plain_variable(&self, stage: usize, expr: ExprId) -> Option<VarId> {
        let ExprKind::Local(var) = self.function(stage)[expr].kind else { return None };
        self.is_plain(stage, var).then_some(var)
    }

    fn is_plain(&self, stage: usize, var: VarId) -> bool {
        let function = self.function(stage);
        !function[var].is_static
            && !self.addressed[stage].contains(&var)
            && (function.parameters.contains(&var)
                || !matches!(function.unit.resolve(&function[var].ty), Type::Array(..) | Type::Record { .. }))
    }

    /// What the value of `expr` can be made of.
    fn operands(&self, stage: usize, expr: ExprId) -> Vec<Link> {
        let function = self.function(stage);
        match function[expr].kind {
            _ if function.constant(function.uncast(expr)) == Some(0) => return vec![Link::copy(Node::Null)],
            ExprKind::Conditional { condition, then, otherwise } => {
                let first = self
                    .operands(stage, then.unwrap_or(condition))
                    .into_iter()
                    .map(|it| it.with(false, then.is_none()));
                return first.chain(self.operands(stage, otherwise)).collect();
            }
            ExprKind::Cast(_, inner)
            | ExprKind::Comma(_, inner)
            | ExprKind::Assign { operator: "=", value: inner, .. } => {
                let is_number = !function.unit.is_pointer(&function.type_of(expr));
                return self.operands(stage, inner).into_iter().map(|it| it.with(is_number, false)).collect();
            }
            _ => {}
        }
        let links = |Operand { expr: own, .. }| {
            let is_address = function.path(own).is_some_and(|it| it.is_address());
            let is_changed = own != expr || is_address || !function.unit.is_pointer(&function.type_of(own));
            let is_inside = |&it: &ExprId| function.ancestors(it).any(|it| it == own);
            let all = match is_address {
                true => self.route.stages[stage].reads.keys().copied().filter(is_inside).collect(),
                false => vec![own],
            };
            let held = all.into_iter().filter(|&it| self.holds_subject(stage, it));
            held.map(move |it| Link::copy(Node::Value(stage, it)).with(is_changed, false))
        };
        let links = Vec::from_iter(function.operands(expr).into_iter().flat_map(links));
        if links.is_empty() { vec![Link::copy(Node::Other)] } else { links }
    }

    /// The same, where one of them is the subject. Otherwise it is another matter of the victim's.
    fn related(&self, stage: usize, expr: ExprId) -> Vec<Link> {
        let links = self.operands(stage, expr);
        if links.iter().any(|it| matches!(it.from, Node::Value(..))) { links } else { Vec::new() }
    }

    /// For a read of anything but a plain variable.
    fn contents(&self, stage: usize, read: ExprId) -> Vec<Link> {
        let (function, mut links) = (self.function(stage), vec![Link::copy(Node::Memory)]);
        let reaching = function.path(read).map(|it| function.reaching(function.graph().point(read), &it));
        if reaching.as_ref().is_none_or(|it| it.from_entry) {
            let parameter = function
                .parameters
                .iter()
                .position(|&var| matches!(function[read].kind, ExprKind::Local(own) if own == var));
            links.push(Link::copy(parameter.map_or(Node::Null, |it| Node::Parameter(stage, it))));
        }
        for (_, effect) in reaching.iter().flat_map(|it| &it.effects) {
            match *effect {
                Effect::Assigned { value: Some(value), ref rest, .. } if rest.is_empty() => {
                    links.extend(self.operands(stage, value))
                }
                Effect::Exposed { call, .. } if self.route.stages[stage].calls.contains_key(&call) => {}
                Effect::Exposed { call, .. } if stage == 0 && self.route.source.call() == Some(call) => {}
                Effect::Assigned { .. } => links.push(Link::copy(Node::Null)),
                Effect::Exposed { .. } | Effect::Adjusted { .. } => {
                    links.extend([Node::Null, Node::Other].map(Link::copy))
                }
            }
        }
        let is_tested = self.is_just_tested(stage, read);
        links.into_iter().map(|it| it.with(false, is_tested && !it.is_changed)).collect()
    }

    fn links_of(&self, node: Node) -> Vec<Link> {
        match node {
            Node::Value(stage, expr) => {
                match (&self.function(stage)[expr].kind, self.plain_variable(stage, expr)) {
                    (ExprKind::Call { .. }, _) => self.results(stage, expr),
                    (_, Some(var)) => self.assignments(stage, expr, var),
                    _ => self.contents(stage, expr),
                }
            }
            Node::Parameter(stage, index) => self.arguments(stage, index),
            Node::Memory => {
                let is_written = matches!(self.route.source, Source::Written(..));
                let stores = (0..self.route.stages.len()).flat_map(|it| self.stores(it));
                stores.chain(is_written.then_some(Link::copy(Node::Crossing))).collect()
            }
            Node::Crossing | Node::Null | Node::Other => Vec::new(),
        }
    }

    fn results(&self, stage: usize, call: ExprId) -> Vec<Link> {
        let function = self.function(stage);
        if stage == 0 && self.route.source == Source::Result(call) {
            return vec![Link::copy(Node::Crossing)];
        }
        if let Some(edges) = self.route.stages[stage].calls.get(&call) {
            let returned =
                |stage| self.function(stage).returned_values().flat_map(move |it| self.operands(stage, it));
            return edges.iter().flat_map(|it| returned(it.stage)).collect();
        }
        // A NULL from the C library is that of a search which has failed.
        let is_known = function.callee(call).is_some_and(|it| built_in(&it).is_some());
        let given = function.arguments(call).iter().flat_map(|&it| self.related(stage, it));
        given.chain([Link::copy(Node::Memory)]).map(|it| it.with(true, is_known)).collect()
    }

    fn assignments(&self, stage: usize, read: ExprId, var: VarId) -> Vec<Link> {
        let (function, path) = (self.function(stage), Path::new(Root::Local(var)));
        let (graph, mut links) = (function.graph(), Vec::new());
        let (mut pending, mut seen) = (vec![(graph.point(read), false, false)], FxHashSet::default());
        while let Some((start, is_changed, is_tested)) = pending.pop() {
            graph.walk_back(start, |point| {
                if !seen.insert((point, is_changed, is_tested)) {
                    return false;
                }
                let parameter =
                    function.parameters.iter().position(|&it| it == var).filter(|_| point == Point::ENTRY);
                links.extend(
                    parameter.map(|it| Link::copy(Node::Parameter(stage, it)).with(is_changed, is_tested)),
                );
                match function.effects(point, &path).next() {
                    Some(Effect::Assigned { value, .. }) => {
                        let given = value
                            .map_or(vec![Link::copy(Node::Null)], |it| self.operands(stage, it))
                            .into_iter();
                        links.extend(given.map(|it| it.with(is_changed, is_tested && !it.is_changed)));
                    }
                    Some(Effect::Adjusted { value }) => {
                        links.extend(
                            value
                                .into_iter()
                                .flat_map(|it| self.related(stage, it))
                                .map(|it| it.with(true, false)),
                        );
                        // A test of NULL plus something turns nothing away.
                        pending.push((point, true, false));
                    }
                    _ if !is_tested
                        && (self.rules_out_null(stage, point, &path)
                            || self.stops_on_null(stage, point, &path)) =>
                    {
                        pending.push((point, is_changed, true))
                    }
                    _ => return true,
                }
                false
            });
        }
        links
    }

    /// Whether no run goes on from `point` if `path` is NULL. A use that would crash has a verdict of its own.
    fn rules_out_null(&self, stage: usize, point: Point, path: &Path) -> bool {
        let function = self.function(stage);
        // In `if (*p++)`, the place has moved on.
        let is_own =
            |it: ExprId| function.path(it).is_some_and(|it| it.is_same(path)) && !has_step(function, it);
        let is_null = |it: ExprId| function.constant(function.uncast(it)) == Some(0);
        match function.graph().event(point) {
            Event::Assume(condition, outcome) => {
                let (tested, when) = match function[condition].kind {
                    ExprKind::Binary(operator @ ("==" | "!="), a, b) if is_null(a) || is_null(b) => {
                        (if is_null(b) { a } else { b }, operator == "!=")
                    }
                    _ => (condition, true),
                };
                outcome == when && is_own(tested) && function.unit.is_pointer(&function.type_of(tested))
            }
            Event::Evaluate(at) => {
                self.crashing[stage].get(&at).is_some_and(|all| all.iter().copied().any(is_own))
            }
            _ => false,
        }
    }

    /// Whether `point` passes `path` to a function that does not return if it is NULL.
    fn stops_on_null(&self, stage: usize, point: Point, path: &Path) -> bool {
        let function = self.function(stage);
        let Event::Evaluate(call) = function.graph().event(point) else { return false };
        let Some(&[Edge { stage, relayed: None, .. }]) =
            self.route.stages[stage].calls.get(&call).map(Vec::as_slice)
        else {
            return false;
        };
        let callee = self.function(stage);
        let stops = |(&argument, &var): (&ExprId, &VarId)| {
            let own = Path::new(Root::Local(var));
            let is_test =
                |it| self.rules_out_null(stage, it, &own) && callee.reaching(it, &own).effects.is_empty();
            function.path(argument).is_some_and(|it| it.is_same(path))
                && self.is_plain(stage, var)
                && !callee.graph().connects(Point::ENTRY, Point::EXIT, is_test)
        };
        function.callee(call).is_some() && function.arguments(call).iter().zip(&callee.parameters).any(stops)
    }

    /// Whether a test of the place that `read` names lies on every way to it, with nothing between that can store there.
    fn is_just_tested(&self, stage: usize, read: ExprId) -> bool {
        let function = self.function(stage);
        let (graph, Some(path)) = (function.graph(), function.path(read)) else { return false };
        let has_index = path.steps.iter().any(|it| matches!(it, Step::Index(_)));
        let can_store = |expr: ExprId| match function[expr].kind {
            ExprKind::Call { .. } => function.callee(expr).and_then(|it| built_in(&it)).is_none_or(|own| {
                own.format.is_some() && !matches!(own.format, Some(Format::Print(_)))
                    || (0..own.parameters)
                        .any(|it| own.parameter(it) == Some(Parameter::Memory(Shape::Writable)))
            }),
            ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } => {
                has_index || self.plain_variable(stage, target).is_none()
            }
            _ => false,
        };
        let mut is_tested = true;
        graph.walk_back(graph.point(read), |point| {
            is_tested &= point != Point::ENTRY
                && function.effects(point, &path).next().is_none()
                && !matches!(graph.event(point), Event::Evaluate(it) if can_store(it));
            is_tested && !self.rules_out_null(stage, point, &path)
        });
        is_tested
    }

    fn arguments(&self, stage: usize, index: usize) -> Vec<Link> {
        let is_source = stage == 0 && self.route.source == Source::Parameter(index);
        let mut links = Vec::from_iter(is_source.then_some(Link::copy(Node::Crossing)));
        for (caller, own) in self.route.stages.iter().enumerate() {
            for (&call, edges) in &own.calls {
                let indexes = edges
                    .iter()
                    .filter(|it| it.stage == stage)
                    .filter_map(|it| it.relayed.map_or(Some(index), |it| it.get(index).copied()));
                let passed = indexes.filter_map(|it| own.function.arguments(call).get(it));
                links.extend(passed.flat_map(|&it| self.related(caller, it)));
            }
        }
        links
    }

    /// All that a stage puts into memory.
    fn stores(&self, stage: usize) -> Vec<Link> {
        let (function, mut links) = (self.function(stage), Vec::new());
        let mut store = |value, is_changed| {
            links.extend(self.related(stage, value).into_iter().map(|it| it.with(is_changed, false)))
        };
        for (id, expr) in function.ast.exprs() {
            match expr.kind {
                ExprKind::Assign { target, .. } | ExprKind::Step { target, .. }
                    if self.plain_variable(stage, target).is_none() =>
                {
                    store(id, false)
                }
                ExprKind::List(ref values) => values.iter().for_each(|&it| store(it, false)),
                ExprKind::Call { ref arguments, .. } => {
                    let is_followed = self.route.stages[stage].calls.contains_key(&id);
                    // As `strtol` does, a function with no source can store a pointer into what it is given.
                    let has_place = |&it: &ExprId| {
                        function
                            .unit
                            .pointee(&function.type_of(it))
                            .is_some_and(|it| matches!(function.unit.resolve(&it), Type::Pointer(_)))
                    };
                    let named = function.signature(id).map_or(0, |it| it.parameters.len());
                    match is_followed {
                        true => arguments.iter().skip(named).for_each(|&it| store(it, false)),
                        false => {
                            let others = arguments
                                .iter()
                                .filter(|it| !has_place(it) && arguments.iter().any(has_place));
                            others.for_each(|&it| store(it, true))
                        }
                    }
                }
                _ => {}
            }
        }
        // What a variable starts with gets into memory only as its address is taken.
        for (id, expr) in function.ast.exprs() {
            if let ExprKind::AddressOf(inner) = expr.kind
                && let ExprKind::Local(var) = function[inner].kind
            {
                links.extend(self.assignments(stage, id, var));
            }
        }
        links
    }
}

fn has_step(function: &Function, expr: ExprId) -> bool {
    match function[expr].kind {
        ExprKind::Step { .. } => true,
        ExprKind::Assign { target, .. } => has_step(function, target),
        ref kind => kind.children().into_iter().any(|it| has_step(function, it)),
    }
}

/// `printf` prints a NULL string, and nothing is known of a function with no contract.
fn crashes_on_null(route: &Route, Target { stage, used, requirements, .. }: &Target) -> bool {
    let function = &route.stages[*stage].function;
    let needs_string = |argument| {
        let is_strict = |it: &&Requirement| matches!(it, Requirement::Memory { or_null: false, .. });
        requirements.iter().filter(is_strict).any(|it| it.shape_of(argument) == Some(Shape::String))
    };
    !used.is_changed
        && match used.kind {
            UseKind::Deref { .. } => {
                matches!(function[used.at].kind, ExprKind::Deref(it) | ExprKind::Member { base: it, .. } if it == used.operand)
            }
            UseKind::Argument(index) => {
                function.callee(used.at).is_some_and(|it| built_in(&it).is_some())
                    && !is_variadic(function, used.at)
                    && function.arguments(used.at)[index] == used.operand
                    && needs_string(used.operand)
            }
            _ => false,
        }
}
