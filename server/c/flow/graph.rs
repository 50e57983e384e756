//! The control-flow graph, with a point for each expression and for each outcome of a test.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::c::ast::{ExprId, ExprKind, StmtId, StmtKind, VarId};
use crate::c::function::Function;
use crate::c::library;
use crate::c::name::Name;
use crate::c::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point(u32);

impl Point {
    pub const ENTRY: Point = Point(0);
    pub const EXIT: Point = Point(1);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl From<Point> for usize {
    fn from(point: Point) -> Self {
        point.index()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Paths meet, start or end.
    None,
    /// The expression is evaluated. Its operands already are.
    Evaluate(ExprId),
    /// The condition, which is no `!`, `&&` or `||`, turned out so.
    Assume(ExprId, bool),
    /// The `switch` on `value` went to the `case` with this label.
    Select {
        value: ExprId,
        label: ExprId,
    },
    Declare(VarId),
}

pub struct Graph {
    events: Vec<Event>,
    /// Most graphs are only ever walked forwards.
    predecessors: OnceLock<Table<Point, Point>>,
    successors: Table<Point, Point>,
    /// For each expression. Those that are never evaluated have `Point::ENTRY`.
    points: Vec<Point>,
}

impl Graph {
    pub(super) fn of(function: &Function) -> Self {
        let mut builder = Builder {
            function,
            events: vec![Event::None; 2],
            edges: Vec::new(),
            points: vec![Point::ENTRY; function.ast.exprs.len()],
            current: Some(Point::ENTRY),
            labels: FxHashMap::default(),
            targets: Targets::default(),
            conditionals: Vec::new(),
        };
        builder.statement(function.body);
        builder.jump(Some(Point::EXIT));
        let Builder { mut events, edges, points, .. } = builder;
        events.shrink_to_fit();
        Self { predecessors: OnceLock::new(), successors: Table::new(events.len(), edges), events, points }
    }

    pub fn event(&self, point: Point) -> Event {
        self.events[point.index()]
    }

    pub fn point(&self, expr: ExprId) -> Point {
        self.points[usize::from(expr)]
    }

    pub fn points(&self) -> impl ExactSizeIterator<Item = Point> + use<> {
        (0..self.events.len() as u32).map(Point)
    }

    pub fn successors(&self, point: Point) -> &[Point] {
        &self.successors[point]
    }

    pub fn edges(&self) -> impl Iterator<Item = (Point, Point)> {
        self.points().flat_map(|from| self.successors(from).iter().map(move |&to| (from, to)))
    }

    /// Visits, once each, the points from which `start` is reached. Where `visit` says false, it stops there.
    pub fn walk_back(&self, start: Point, mut visit: impl FnMut(Point) -> bool) {
        let mut is_seen = vec![false; self.events.len()];
        let reversed = || self.edges().map(|(from, to)| (to, from)).collect();
        let predecessors = self.predecessors.get_or_init(|| Table::new(self.events.len(), reversed()));
        let mut pending: Vec<Point> = predecessors[start].to_vec();
        while let Some(point) = pending.pop() {
            if !std::mem::replace(&mut is_seen[point.index()], true) && visit(point) {
                pending.extend(&predecessors[point]);
            }
        }
    }

    /// Whether some run gets from `from` to `to` without passing a point that `is_barrier`.
    pub fn connects(&self, from: Point, to: Point, mut is_barrier: impl FnMut(Point) -> bool) -> bool {
        let mut is_found = false;
        self.walk_back(to, |point| {
            is_found |= point == from;
            !is_found && !is_barrier(point)
        });
        is_found
    }

    /// Whether every run that gets to `later` has passed `earlier`.
    pub fn dominates(&self, earlier: Point, later: Point) -> bool {
        earlier != later
            && self.connects(earlier, later, |_| false)
            && !self.connects(Point::ENTRY, later, |point| point == earlier)
    }
}

#[derive(Clone, Copy, Default)]
struct Targets {
    on_break: Option<Point>,
    on_continue: Option<Point>,
    switch: Option<Switch>,
}

#[derive(Clone, Copy)]
struct Switch {
    value: ExprId,
    from: Option<Point>,
    has_default: bool,
}

/// An `#if` whose branches are all kept.
struct Conditional {
    /// `None` once its `#else` has been seen.
    from: Option<Point>,
    end: Point,
}

struct Builder<'a> {
    function: &'a Function,
    events: Vec<Event>,
    edges: Vec<(Point, Point)>,
    points: Vec<Point>,
    /// `None` in code that cannot be reached.
    current: Option<Point>,
    labels: FxHashMap<Name, Point>,
    targets: Targets,
    conditionals: Vec<Conditional>,
}

impl Builder<'_> {
    fn add(&mut self, event: Event) -> Point {
        self.events.push(event);
        Point(self.events.len() as u32 - 1)
    }

    fn junction(&mut self) -> Point {
        self.add(Event::None)
    }

    fn jump(&mut self, to: Option<Point>) {
        if let (Some(from), Some(to)) = (self.current.take(), to) {
            self.edges.push((from, to));
        }
    }

    fn enter(&mut self, point: Point) {
        self.jump(Some(point));
        self.current = Some(point);
    }

    fn append(&mut self, event: Event) -> Point {
        let point = self.add(event);
        self.enter(point);
        point
    }

    fn statement(&mut self, id: StmtId) {
        match self.function[id].kind {
            StmtKind::Block(ref statements) => statements.iter().for_each(|&inner| self.statement(inner)),
            StmtKind::Expr(expr) => self.expression(expr),
            StmtKind::Declare(ref vars) => {
                for &var in vars.iter().filter(|&&var| !self.function[var].is_static) {
                    self.function[var].init.into_iter().for_each(|init| self.expression(init));
                    self.append(Event::Declare(var));
                }
            }
            StmtKind::If { condition, then, otherwise } => self.choose(
                condition,
                |this| this.statement(then),
                |this| otherwise.into_iter().for_each(|otherwise| this.statement(otherwise)),
            ),
            StmtKind::While { condition, body } => self.repeat(Some(condition), body, None, None),
            StmtKind::DoWhile { body, condition } => self.repeat(None, body, None, Some(condition)),
            StmtKind::For { init, condition, step, body } => {
                init.into_iter().for_each(|init| self.statement(init));
                self.repeat(condition, body, step, None);
            }
            StmtKind::Switch { value, body } => self.switch(value, body),
            StmtKind::Case(label) => self.case(label),
            StmtKind::Label(name) | StmtKind::Goto(name) => {
                let label = self.labels.get(&name).copied().unwrap_or_else(|| self.junction());
                self.labels.insert(name, label);
                self.jump(Some(label));
                self.current = matches!(self.function[id].kind, StmtKind::Label(_)).then_some(label);
            }
            StmtKind::Break => self.jump(self.targets.on_break),
            StmtKind::Continue => self.jump(self.targets.on_continue),
            StmtKind::Return(value) => {
                value.into_iter().for_each(|value| self.expression(value));
                self.jump(Some(Point::EXIT));
            }
            StmtKind::Directive(word) => self.directive(word),
            StmtKind::Empty => {}
        }
    }

    fn choose(&mut self, condition: ExprId, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let (yes, no, end) = (self.junction(), self.junction(), self.junction());
        self.test(condition, yes, no);
        self.enter(yes);
        then(self);
        self.jump(Some(end));
        self.enter(no);
        otherwise(self);
        self.enter(end);
    }

    fn repeat(&mut self, before: Option<ExprId>, body: StmtId, step: Option<ExprId>, after: Option<ExprId>) {
        let (top, inside, bottom, end) = (self.junction(), self.junction(), self.junction(), self.junction());
        self.enter(top);
        before.into_iter().for_each(|condition| self.test(condition, inside, end));
        self.enter(inside);
        let outer = (self.targets.on_break.replace(end), self.targets.on_continue.replace(bottom));
        self.statement(body);
        (self.targets.on_break, self.targets.on_continue) = outer;
        self.enter(bottom);
        step.into_iter().for_each(|step| self.expression(step));
        after.into_iter().for_each(|condition| self.test(condition, top, end));
        self.jump(Some(top));
        self.enter(end);
    }

    fn switch(&mut self, value: ExprId, body: StmtId) {
        self.expression(value);
        let (from, end, outer) = (self.current.take(), self.junction(), self.targets);
        self.targets.on_break = Some(end);
        self.targets.switch = Some(Switch { value, from, has_default: false });
        self.statement(body);
        self.jump(Some(end));
        self.current = from.filter(|_| self.targets.switch.is_some_and(|switch| !switch.has_default));
        self.targets = outer;
        self.enter(end);
    }

    fn case(&mut self, label: Option<ExprId>) {
        let Some(switch) = &mut self.targets.switch else { return };
        switch.has_default |= label.is_none();
        let Switch { value, from, .. } = *switch;
        let start = self.junction();
        self.jump(Some(start));
        self.current = from;
        if let Some(label) = label {
            self.append(Event::Select { value, label });
        }
        self.enter(start);
    }

    fn directive(&mut self, word: &str) {
        if word == "if" {
            let end = self.junction();
            return self.conditionals.push(Conditional { from: self.current, end });
        }
        let Some(Conditional { from, end }) = self.conditionals.pop() else { return };
        self.jump(Some(end));
        self.current = from;
        match word {
            "endif" => self.enter(end),
            _ => self.conditionals.push(Conditional { from: from.filter(|_| word == "elif"), end }),
        }
    }

    /// Evaluates `condition`, and goes on at `yes` or `no`.
    fn test(&mut self, condition: ExprId, yes: Point, no: Point) {
        let function = self.function;
        if let Some(value) = function.constant(condition) {
            // A constant may come from a guessed configuration, unless the file spells it out or it is a loop's.
            let is_certain = matches!(function[condition].kind, ExprKind::Constant(_))
                && function[condition]
                    .stmt
                    .is_some_and(|it| !matches!(function[it].kind, StmtKind::If { .. }));
            let from = self.current;
            self.jump(Some(if value != 0 { yes } else { no }));
            self.current = from.filter(|_| !is_certain);
            return self.jump(Some(if value != 0 { no } else { yes }));
        }
        match function[condition].kind {
            ExprKind::Unary("!", inner) => self.test(inner, no, yes),
            ExprKind::Binary(operator @ ("&&" | "||"), left, right) => {
                let middle = self.junction();
                if operator == "&&" {
                    self.test(left, middle, no)
                } else {
                    self.test(left, yes, middle)
                }
                self.enter(middle);
                self.test(right, yes, no);
            }
            ExprKind::Comma(first, last) => {
                self.expression(first);
                self.test(last, yes, no);
            }
            _ => {
                self.expression(condition);
                let from = self.current;
                for (outcome, target) in [(true, yes), (false, no)] {
                    self.current = from;
                    self.append(Event::Assume(condition, outcome));
                    self.jump(Some(target));
                }
            }
        }
    }

    fn expression(&mut self, id: ExprId) {
        let function = self.function;
        match function[id].kind {
            ExprKind::Binary("&&" | "||", ..) => self.choose(id, |_| {}, |_| {}),
            ExprKind::Conditional { condition, then, otherwise } => self.choose(
                condition,
                |this| then.into_iter().for_each(|then| this.expression(then)),
                |this| this.expression(otherwise),
            ),
            ExprKind::Block(block) => self.statement(block),
            ref kind => kind.children().into_iter().for_each(|child| self.expression(child)),
        }
        self.points[usize::from(id)] = self.append(Event::Evaluate(id));
        let never_returns = |name| {
            function.unit.object(name).is_some_and(|it| it.never_returns)
                || library::never_returns(&name)
                || function.source.always_exits(&name)
// GNU's `error` exits with its first argument, unless that is 0.
|| (matches!(name.as_str(), "error" | "error_at_line")
   && function.unit.object(name).is_some_and(|it| !it.declared_in.is_in_project || it.declared_in.name.ends_with("error.h"))
   && function.arguments(id).len() > 2
   && function.constant(function.arguments(id)[0]).is_some_and(|it| it != 0))
        };
        if function.callee(id).is_some_and(never_returns) {
            self.current = None;
        }
    }
}
