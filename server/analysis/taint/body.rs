//! One function, indexed for following values forwards: where each is read, and where it then goes.

use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::fact::Fact;
use super::flood::Shortcuts;
use super::walk::Outcome;
use crate::c::{
    Event, ExprId, ExprKind, Function, Operand, Path, Point, Root, Step, StmtId, StmtKind, Table, Use,
    UseKind, VarId,
};

pub struct Body {
    pub function: Arc<Function>,
    mentions: FxHashMap<Root, Vec<Mention>>,
    fates: Table<ExprId, Fate>,
    /// For each variable, the values other than constants that it is given. `None` is a step or its like.
    values: FxHashMap<VarId, SmallVec<[Option<ExprId>; 1]>>,
    holders: FxHashMap<ExprId, SmallVec<[VarId; 2]>>,
    /// Where each variable, or what lies behind it, may change.
    changes: FxHashMap<Root, Vec<Point>>,
    /// Where each condition has turned out one way or another.
    outcomes: Table<ExprId, Point>,
    /// The calls that end a branch of each statement, as a call of `die` would.
    last_calls: FxHashMap<StmtId, Vec<Point>>,
    shortcuts: OnceLock<Shortcuts>,
    /// The function's summaries: what becomes of each fact that has been followed from some point.
    pub summaries: DashMap<(Point, Fact), Arc<[Outcome]>, FxBuildHasher>,
}

/// An expression that names an object, or its address.
pub struct Mention {
    pub expr: ExprId,
    pub object: Path,
    pub is_address: bool,
}

pub enum Fate {
    Used(Use),
    /// It goes into `to`, and is there after `point`.
    Copied {
        to: Box<Path>,
        point: Point,
        value: ExprId,
        target: Target,
        is_changed: bool,
    },
    Returned {
        value: ExprId,
        is_changed: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Target {
    Variable(VarId),
    Expr(ExprId),
}

/// What one pass over a function's points collects.
struct Survey<'a> {
    function: &'a Function,
    mentions: FxHashMap<Root, Vec<Mention>>,
    fates: Vec<(ExprId, Fate)>,
    values: FxHashMap<VarId, SmallVec<[Option<ExprId>; 1]>>,
    outcomes: Vec<(ExprId, Point)>,
}

impl<'a> Survey<'a> {
    fn of(function: &'a Function) -> Self {
        let (mentions, fates, values, outcomes) = Default::default();
        let (mut survey, graph) = (Self { function, mentions, fates, values, outcomes }, function.graph());
        for point in graph.points() {
            match graph.event(point) {
                Event::Assume(value, _) | Event::Select { value, .. } => survey.outcomes.push((value, point)),
                Event::Declare(var) => {
                    if let Some(value) = function[var].init {
                        survey.add_copy(
                            Path::new(Root::Local(var)),
                            point,
                            Target::Variable(var),
                            value,
                            false,
                        );
                    }
                }
                Event::Evaluate(expr) => survey.add(expr, point),
                Event::None => {}
            }
        }
        let masked = function.ast.exprs().flat_map(|(at, _)| masked_indexes(function, at));
        let uses = function.uses().iter().copied().chain(masked);
        survey.fates.extend(uses.map(|used| (used.operand, Fate::Used(used))));
        for value in function.returned_values() {
            let returned = |it: Operand| (it.expr, Fate::Returned { value, is_changed: it.is_changed });
            survey.fates.extend(function.operands(value).into_iter().map(returned));
        }
        survey.mentions.values_mut().for_each(Vec::shrink_to_fit);
        survey
    }

    fn add(&mut self, expr: ExprId, point: Point) {
        let function = self.function;
        match function[expr].kind {
            ExprKind::Assign { operator, target, value } => {
                if let Some(to) = function.path(target) {
                    self.add_copy(to, point, Target::Expr(target), value, operator != "=");
                }
            }
            ExprKind::Step { target, .. } => {
                if let ExprKind::Local(var) = function[target].kind {
                    self.values.entry(var).or_default().push(None);
                }
            }
            ExprKind::Local(_)
            | ExprKind::Global(_)
            | ExprKind::Member { .. }
            | ExprKind::Index { .. }
            | ExprKind::Deref(_)
            | ExprKind::AddressOf(_)
            | ExprKind::Call { .. } => {
                if let Some(mut object) = function.path(expr) {
                    let is_address = object.is_address();
                    object.steps.truncate(object.steps.len() - usize::from(is_address));
                    self.mentions.entry(object.root).or_default().push(Mention { expr, object, is_address });
                }
            }
            _ => {}
        }
    }

    fn add_copy(&mut self, to: Path, point: Point, target: Target, value: ExprId, is_adjusted: bool) {
        if let (Root::Local(var), []) = (to.root, &to.steps[..])
            && (is_adjusted || self.function.constant(value).is_none())
        {
            self.values.entry(var).or_default().push((!is_adjusted).then_some(value));
        }
        if let ExprKind::List(elements) = &self.function[value].kind
            && let Target::Variable(var) = target
            && self.function.unit.pointee(&self.function[var].ty).is_some()
        {
            let to = to.clone().then(&[Step::Index("?".into())]);
            for (value, operand) in
                elements.iter().flat_map(|&it| self.function.operands(it).into_iter().map(move |at| (it, at)))
            {
                let fate = Fate::Copied {
                    to: to.clone().into(),
                    point,
                    value,
                    target: Target::Expr(value),
                    is_changed: operand.is_changed,
                };
                self.fates.push((operand.expr, fate));
            }
        }
        for operand in self.function.operands(value) {
            let is_changed = operand.is_changed || is_adjusted;
            let fate = Fate::Copied { to: to.clone().into(), point, value, target, is_changed };
            self.fates.push((operand.expr, fate));
        }
    }
}

impl Body {
    pub fn new(function: Arc<Function>) -> Self {
        let Survey { mentions, fates, values, outcomes, .. } = Survey::of(&function);
        let (graph, count) = (function.graph(), function.ast.exprs().len());
        let mut body = Self {
            function: function.clone(),
            mentions,
            fates: Table::new(count, fates),
            values,
            changes: FxHashMap::default(),
            outcomes: Table::new(count, outcomes),
            last_calls: FxHashMap::default(),
            holders: FxHashMap::default(),
            shortcuts: OnceLock::new(),
            summaries: DashMap::with_hasher_and_shard_amount(FxBuildHasher, 2),
        };
        for point in graph.points() {
            function.changed_roots(point).for_each(|root| body.changes.entry(root).or_default().push(point));
        }
        for call in function.calls() {
            if let Some(statement) = ended_by(&function, call) {
                body.last_calls.entry(statement).or_default().push(graph.point(call));
            }
        }
        for (var, _) in function.ast.vars() {
            if let Some(value) = body.only_value(var) {
                body.holders.entry(function.uncast(value)).or_default().push(var);
            }
        }
        body
    }

    /// Whether anything at or behind `root` is used, copied, passed or returned here.
    pub fn relies_on(&self, root: Root) -> bool {
        self.mentions(root).iter().any(|it| !self.fates(it.expr).is_empty())
    }

    pub fn shortcuts(&self) -> &Shortcuts {
        self.shortcuts.get_or_init(|| Shortcuts::of(&self.function))
    }

    pub fn mentions(&self, root: Root) -> &[Mention] {
        self.mentions.get(&root).map_or(&[], Vec::as_slice)
    }

    pub fn changes(&self, root: Root) -> impl Iterator<Item = Point> {
        self.changes.get(&root).into_iter().flatten().copied()
    }

    pub fn outcomes(&self, condition: ExprId) -> impl Iterator<Item = Point> {
        self.outcomes[condition].iter().copied()
    }

    /// The calls that end a branch of the statement that `condition` is in.
    pub fn last_calls(&self, condition: ExprId) -> impl Iterator<Item = Point> {
        self.function[condition].stmt.and_then(|it| self.last_calls.get(&it)).into_iter().flatten().copied()
    }

    pub fn all_mentions(&self) -> impl Iterator<Item = &Mention> {
        self.mentions.values().flatten()
    }

    pub fn fates(&self, operand: ExprId) -> &[Fate] {
        &self.fates[operand]
    }

    /// Everything but constants that `var` is ever given.
    pub fn values(&self, var: VarId) -> impl Iterator<Item = ExprId> {
        self.values.get(&var).into_iter().flatten().flatten().copied()
    }

    /// The one value, besides constants, that a variable other than a parameter is given.
    pub fn only_value(&self, var: VarId) -> Option<ExprId> {
        match self.values.get(&var)?[..] {
            [value] if !self.function.parameters.contains(&var) => value,
            _ => None,
        }
    }

    /// The variables whose one value is `expr`, or a cast of it.
    pub fn holders(&self, expr: ExprId) -> impl Iterator<Item = VarId> {
        self.holders.get(&self.function.uncast(expr)).into_iter().flatten().copied()
    }
}

/// The values behind a mask or a remainder in the subscript `at`. Whether those confine them enough is judged later.
fn masked_indexes(function: &Function, at: ExprId) -> Vec<Use> {
    let ExprKind::Index { base, index } = function[at].kind else { return Vec::new() };
    let ExprKind::Binary("&" | "%", value, _) = function[index].kind else { return Vec::new() };
    if function.array_length(base).is_none() || !function.operands(index).is_empty() {
        return Vec::new();
    }
    let is_write = function[at]
        .parent
        .is_some_and(|it| matches!(function[it].kind, ExprKind::Assign { target, .. } if target == at));
    let used =
        |it: Operand| Use { operand: it.expr, is_changed: true, at, kind: UseKind::Index { is_write } };
    function.operands(value).into_iter().map(used).collect()
}

/// The statement of which `call` is the last thing that a branch does.
fn ended_by(function: &Function, call: ExprId) -> Option<StmtId> {
    let mut around = function.statements_around(call);
    let is_alone =
        |it: &StmtId| function[call].parent.is_none() && matches!(function[*it].kind, StmtKind::Expr(_));
    let own = around.next().filter(is_alone)?;
    around.find(|&it| !matches!(&function[it].kind, StmtKind::Block(all) if all.last() == Some(&own)))
}

pub fn has_deref(steps: &[Step]) -> bool {
    steps.contains(&Step::Deref)
}
