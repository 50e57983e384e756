//! One function, indexed for following values forwards: where each is read, and where it then goes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::aliases::Aliases;
use super::fact::{Fact, Outcome};
use super::sparse::Shortcuts;
use crate::c::{
    Effect, Event, ExprId, ExprKind, Function, Operand, Path, Point, Root, Step, Table, Type, Use,
};

pub struct Body {
    pub function: Arc<Function>,
    pub aliases: Aliases,
    /// Its calls of `setjmp` and its kin.
    pub setjmps: Box<[ExprId]>,
    mentions: Box<[Mention]>,
    /// Where the mentions of each root are.
    roots: FxHashMap<Root, Range<u32>>,
    destinations: Table<ExprId, Destination>,
    /// Where each variable, or what lies behind it, may change.
    changes: FxHashMap<Root, SmallVec<[Point; 4]>>,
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

/// Where the value of an expression goes. `value` is the whole expression that is stored or returned, and
/// `is_changed` says that this computes with the value.
pub enum Destination {
    Used(Use),
    /// The value goes into `to`, and is there after `point`.
    Copied {
        to: Box<Path>,
        point: Point,
        value: ExprId,
        is_pointer: bool,
        is_changed: bool,
    },
    Returned {
        value: ExprId,
        is_changed: bool,
    },
}

/// What one pass over a function's points collects.
struct Survey<'a> {
    function: &'a Function,
    aliases: Aliases,
    mentions: FxHashMap<Root, Vec<Mention>>,
    destinations: Vec<(ExprId, Destination)>,
}

impl<'a> Survey<'a> {
    fn of(function: &'a Function) -> Self {
        let (aliases, mentions, destinations) = Default::default();
        let (mut survey, graph) = (Self { function, aliases, mentions, destinations }, function.graph());
        for point in graph.points() {
            match graph.event(point) {
                Event::Declare(var) => {
                    if let Some(value) = function[var].init {
                        survey.add_initializer(Path::new(Root::Local(var)), point, &function[var].ty, value);
                    }
                }
                Event::Evaluate(expr) => survey.add(expr, point),
                _ => {}
            }
        }
        survey
            .destinations
            .extend(function.uses().iter().map(|&used| (used.operand, Destination::Used(used))));
        for value in function.returned_values() {
            let returned =
                |it: Operand| (it.expr, Destination::Returned { value, is_changed: it.is_changed });
            survey.destinations.extend(function.operands(value).into_iter().map(returned));
        }
        survey
    }

    fn add(&mut self, expr: ExprId, point: Point) {
        let function = self.function;
        match function[expr].kind {
            ExprKind::Assign { operator, target, value } => {
                if let Some(to) = function.path(target) {
                    let whole = if operator == "=" { value } else { expr };
                    self.add_copy(&to, point, &function.type_of(target), value, whole);
                }
            }
            ExprKind::Local(_)
            | ExprKind::Global(_)
            | ExprKind::Member { .. }
            | ExprKind::Index { .. }
            | ExprKind::Deref(_)
            | ExprKind::AddressOf(_)
            | ExprKind::Call { .. } => self.add_mention(expr),
            ExprKind::Cast(ref ty, list) if function.compound_literal(expr).is_some() => {
                self.add_initializer(Path::new(Root::Result(expr)), point, ty, list);
                self.add_mention(expr);
            }
            _ => {}
        }
    }

    fn add_mention(&mut self, expr: ExprId) {
        if let Some(mut object) = self.function.path(expr) {
            let is_address = object.is_address();
            if is_address {
                object = object.then(&[Step::Deref]);
            }
            self.mentions.entry(object.root).or_default().push(Mention { expr, object, is_address });
        }
    }

    fn add_initializer(&mut self, to: Path, point: Point, ty: &Type, value: ExprId) {
        let (function, unit) = (self.function, &self.function.unit);
        match (&function[value].kind, unit.record(ty)) {
            (ExprKind::List(_), Some(record)) => {
                for (field, value) in function.initialized_fields(value, &record) {
                    let inner = function.inner_fields(value, &field);
                    let fields = [vec![(record.clone(), field)], inner].concat();
                    let steps =
                        fields.iter().map(|it| Step::Field { record: Some(it.0.key), name: it.1.name });
                    let ty = &fields[fields.len() - 1].1.ty;
                    self.add_initializer(to.clone().then(&Vec::from_iter(steps)), point, ty, value);
                }
            }
            (ExprKind::List(elements), None) => {
                let (to, ty) = (to.then(&[Step::Index("?".into())]), unit.pointee(ty).unwrap_or_default());
                elements.iter().for_each(|&it| self.add_initializer(to.clone(), point, &ty, it));
            }
            _ => self.add_copy(&to, point, ty, value, value),
        }
    }

    /// `whole` is the expression whose value is stored: `value`, or an assignment such as `+=` that computes with it.
    fn add_copy(&mut self, to: &Path, point: Point, ty: &Type, value: ExprId, whole: ExprId) {
        let is_pointer = match self.function.unit.resolve(ty) {
            Type::Number(number) if number.spelling == "_Bool" || number.is_floating => return,
            Type::Unknown => self.function.unit.is_pointer(&self.function.type_of(value)),
            ty => matches!(ty, Type::Pointer(_)),
        };
        for Operand { expr, is_changed } in self.function.operands(value) {
            let is_changed = is_changed || whole != value;
            if is_pointer
                && self.function.unit.pointee(&self.function.type_of(expr)).is_some()
                && let Some(from) = self.function.path(expr)
            {
                self.aliases.add(point, to.clone(), from);
            }
            self.destinations.push((
                expr,
                Destination::Copied { to: to.clone().into(), point, value: whole, is_pointer, is_changed },
            ));
        }
    }
}

impl Body {
    pub fn new(function: Arc<Function>) -> Self {
        let Survey { aliases, mentions, destinations, .. } = Survey::of(&function);
        let (graph, count) = (function.graph(), function.ast.exprs().len());
        let mut all = Vec::with_capacity(mentions.values().map(Vec::len).sum());
        let group = |(root, own): (Root, Vec<Mention>)| {
            let start = all.len() as u32;
            all.extend(own);
            (root, start..all.len() as u32)
        };
        let roots = mentions.into_iter().map(group).collect();
        let mut body = Self {
            function: function.clone(),
            aliases,
            setjmps: function
                .calls()
                .filter(|&it| function.callee(it).is_some_and(|it| it.ends_with("setjmp")))
                .collect(),
            mentions: all.into(),
            roots,
            destinations: Table::new(count, destinations),
            changes: FxHashMap::default(),
            shortcuts: OnceLock::new(),
            summaries: DashMap::with_hasher_and_shard_amount(FxBuildHasher, 2),
        };
        for point in graph.points() {
            function.changed_roots(point).for_each(|root| body.changes.entry(root).or_default().push(point));
        }
        body
    }

    /// Whether every way to the read of a local pointer passes a test that has found it to be NULL.
    pub fn is_null_at(&self, read: ExprId) -> bool {
        let (function, graph) = (&*self.function, self.function.graph());
        let ExprKind::Local(var) = function[read].kind else { return false };
        let is_own =
            |it: ExprId| matches!(function[function.uncast(it)].kind, ExprKind::Local(own) if own == var);
        let is_null = |it: ExprId| function.constant(function.uncast(it)) == Some(0);
        let finds_null = |point| match graph.event(point) {
            Event::Assume(condition, outcome) => match function[condition].kind {
                ExprKind::Binary(operator @ ("==" | "!="), a, b) => {
                    is_own(a) && is_null(b) && outcome == (operator == "==")
                }
                _ => is_own(condition) && !outcome,
            },
            _ => false,
        };
        let is_set = || {
            let reaching = function.reaching(graph.point(read), &Path::new(Root::Local(var)));
            reaching.effects.iter().any(|it| !matches!(it.1, Effect::Exposed { .. }))
        };
        function.parameters.contains(&var)
            && !graph.connects(Point::ENTRY, graph.point(read), finds_null)
            && !is_set()
    }

    /// Whether anything at or behind `root` is used, copied, passed or returned here.
    pub fn relies_on(&self, root: Root) -> bool {
        self.mentions(root).iter().any(|it| !self.destinations(it.expr).is_empty())
    }

    pub fn shortcuts(&self) -> &Shortcuts {
        self.shortcuts.get_or_init(|| Shortcuts::of(&self.function))
    }

    pub fn mentions(&self, root: Root) -> &[Mention] {
        self.roots.get(&root).map_or(&[], |it| &self.mentions[it.start as usize..it.end as usize])
    }

    pub fn changes(&self, root: Root) -> impl Iterator<Item = Point> {
        self.changes.get(&root).into_iter().flatten().copied()
    }

    pub fn all_mentions(&self) -> impl Iterator<Item = &Mention> {
        self.mentions.iter()
    }

    pub fn destinations(&self, operand: ExprId) -> &[Destination] {
        &self.destinations[operand]
    }
}
