//! Proves a use from the few statements before it, with any value for the subject. That is how a guard still counts
//! in a function that is too long to run.

use std::sync::Arc;

use smallvec::smallvec;

use super::route::{Project, Stage, Target, Verdict};
use super::run::{Frame, Run};
use super::state::Path;
use crate::c::{Effect, ExprId, ExprKind, Function, Root, StmtId, StmtKind, VarId};
use crate::checks::{Requirement, Shape, built_in, is_oracle};
use crate::text::Span;

/// How many statements before the use are run, and how many blocks around it are tried.
const MOST_BEFORE: usize = 3;
const MOST_BLOCKS: usize = 2;

impl Run<'_> {
    /// Whether the target is met whatever comes earlier, as `table[n & 7]` is.
    pub fn is_met_alone(&mut self, index: usize) -> bool {
        let Target { stage, used, .. } = self.route.targets[index];
        let function = &self.route.stages[stage].function;
        let mut near =
            blocks(function, used.at).take(MOST_BLOCKS).flat_map(|it| tails(it).take(MOST_BEFORE + 1));
        self.is_met_in_place(index) || near.any(|it| self.is_met_after(index, it))
    }

    /// Whether it is met with no statement before it.
    pub fn is_met_in_place(&mut self, index: usize) -> bool {
        let Target { stage, used, .. } = self.route.targets[index];
        let function = &self.route.stages[stage].function;
        let whole = function.ancestors(used.at).last().unwrap_or(used.at);
        self.is_met_by(index, |run| _ = run.evaluate(function, whole, Path::default()))
    }

    /// Whether it is met by the crossing, which stands in a block around it, and the statements since.
    pub fn is_met_since_crossing(&mut self, index: usize) -> bool {
        let Target { stage, used, .. } = self.route.targets[index];
        let function = &self.route.stages[stage].function;
        let crossing = self.route.source.call().filter(|_| stage == 0).and_then(|it| function[it].stmt);
        blocks(function, used.at)
            .find_map(|all| Some(&all[all.iter().position(|&it| Some(it) == crossing)?..]))
            .is_some_and(|it| self.is_met_after(index, it))
    }

    /// Whether it is met by the nearest oracle before it that is given the very same expression or, for a pointer
    /// with the subject as its offset, that offset.
    pub fn is_met_by_oracle(&mut self, index: usize) -> bool {
        let Target { stage, used, roots, is_number, .. } = self.route.targets[index];
        let Stage { function, reads, .. } = &self.route.stages[stage];
        let is_sum = is_number && function.unit.is_pointer(&function.type_of(used.operand));
        let text = |expr: ExprId| match function[function.uncast(expr)].kind {
            ExprKind::Assign { target, .. } => function.text(target),
            _ => function.text(function.uncast(expr)),
        };
        let own = text(used.operand);
        let oracles = Vec::from_iter(
            function.calls().filter(|&it| function.callee(it).is_some_and(|name| is_oracle(&name))),
        );
        let is_own = |call: ExprId| {
            let is_offset = |it| is_sum && reads.get(&function.uncast(it)).is_some_and(|it| it & roots != 0);
            function.arguments(call).first().is_some_and(|&it| text(it) == own || is_offset(it))
        };
        let checks =
            |stmt: StmtId| oracles.iter().copied().filter(move |&it| function[it].stmt == Some(stmt));
        blocks(function, used.at)
            .find_map(|all| {
                // The guards of a pointer and of its length stand side by side.
                let nearest = all.iter().rposition(|&it| checks(it).any(is_own))?;
                let is_guard = |it: &&StmtId| checks(**it).next().is_some();
                let start =
                    nearest - all[..nearest].iter().rev().take_while(is_guard).take(MOST_BEFORE).count();
                let (&last, before) = all[start..].split_last()?;
                let (guards, between) = before.split_at(before.iter().take_while(is_guard).count());
                let needed = if !is_sum && is_unaffected(self.project, function, guards, between, used.at) {
                    &[][..]
                } else {
                    between
                };
                Some([guards, needed, &[last]].concat())
            })
            .is_some_and(|it| self.is_met_after(index, &it))
    }

    /// Whether the running stage, or one that leads to it, has a loop whose limit the attacker may have chosen.
    pub fn may_count_to_hostile(&self) -> bool {
        let counts = |Stage { function, reads, .. }: &Stage| {
            let is_hostile = |it: ExprId| reads.contains_key(&it) || self.project.is_crossing(function, it);
            let is_source = |it: ExprId| {
                let Some(path) = function.path(it) else { return false };
                is_hostile(it)
                    || function.reaching(function.graph().point(it), &path).effects.iter().any(|(_, it)| {
                        match *it {
                            Effect::Assigned { value, .. } | Effect::Adjusted { value } => value
                                .is_some_and(|it| function.operands(it).iter().any(|it| is_hostile(it.expr))),
                            Effect::Exposed { call, .. } => is_hostile(call),
                        }
                    })
            };
            function.ast.exprs().any(|(_, it)| {
                let ExprKind::Binary("<" | "<=" | ">" | ">=" | "!=", left, right) = it.kind else {
                    return false;
                };
                let operands = [left, right].into_iter().flat_map(|it| function.operands(it));
                it.stmt.is_some_and(|it| {
                    matches!(
                        function[it].kind,
                        StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. }
                    )
                }) && operands
                    .map(|it| it.expr)
                    .any(|it| function.unit.is_integer(&function.type_of(it)) && is_source(it))
            })
        };
        let mut stages = self.route.stages.iter().enumerate();
        stages.any(|(index, it)| counts(it) && self.route.below(index).contains(&self.root))
    }

    fn is_met_after(&mut self, index: usize, stretch: &[StmtId]) -> bool {
        let function = &self.route.stages[self.route.targets[index].stage].function;
        self.is_met_by(index, |run| {
            stretch.iter().fold(smallvec![Path::default()], |paths, &it| run.statement(function, it, paths));
        })
    }

    fn is_met_by(&mut self, index: usize, run: impl FnOnce(&mut Self)) -> bool {
        let stage = self.route.targets[index].stage;
        let (function, first_symbol) =
            (Arc::as_ptr(&self.route.stages[stage].function) as usize, self.symbols.next());
        self.effort.start_root(self.mode);
        self.frames = vec![Frame { stage: Some(stage), function, first_symbol, ..Frame::default() }];
        (self.root, self.verdicts[index], self.assumed[index]) = (stage, Verdict::Unreached, false);
        let before = self.effort.steps;
        run(self);
        let (verdict, is_assumed, steps) =
            (self.verdicts[index], self.assumed[index], self.effort.steps - before);
        tracing::trace!(index, ?verdict, is_assumed, steps, "ran alone");
        self.verdicts[index].cannot_crash() && !self.assumed[index] && !self.effort.is_exhausted()
    }
}

/// For each block around `expr`, from the inside: its statements up to the one that holds `expr`, as far back as
/// control can enter them only at their start.
fn blocks(function: &Function, expr: ExprId) -> impl Iterator<Item = &[StmtId]> {
    function.statements_around(expr).filter_map(|own| {
        let StmtKind::Block(ref all) = function[function[own].parent?].kind else { return None };
        let end = all.iter().position(|&it| it == own)? + 1;
        let closed = all[..end].iter().rev().take_while(|&&it| !can_be_entered(function, it));
        Some(&all[end - closed.count()..end])
    })
}

/// Whether all that `guards` tell of the way to `used` is about locals that nothing `between` can change.
fn is_unaffected(
    project: &dyn Project,
    function: &Function,
    guards: &[StmtId],
    between: &[StmtId],
    used: ExprId,
) -> bool {
    let graph = function.graph();
    let within = |span: Span| function.ast.exprs().filter(move |(_, it)| span.contains(it.span));
    let is_fixed = |var: VarId| {
        let is_own = |it: ExprId| matches!(function[it].kind, ExprKind::Local(own) if own == var);
        let is_written = |(it, _)| {
            is_own(it)
                && function[it].parent.is_some_and(|parent| {
                    matches!(function[parent].kind, ExprKind::Step { .. })
                        || matches!(function[parent].kind, ExprKind::Assign { target, .. } if target == it)
                })
        };
        !function.outlives_calls(Root::Local(var))
            && !function
                .ast
                .exprs()
                .any(|(_, it)| matches!(it.kind, ExprKind::AddressOf(inner) if is_own(inner)))
            && !between.iter().any(|&it| within(function[it].span).any(is_written))
    };
    // A string or a handle can change while its address stays.
    let is_of_address = |it: &Requirement<usize>| {
        matches!(it, Requirement::Memory { shape: Shape::Readable | Shape::Writable, .. })
    };
    guards.iter().all(|&guard| {
        let StmtKind::If { condition, .. } = function[guard].kind else { return false };
        within(function[guard].span).all(|(id, expr)| match expr.kind {
            _ if !function.ancestors(id).chain([id]).any(|it| it == condition) => {
                !graph.connects(graph.point(id), graph.point(used), |it| it == graph.point(condition))
            }
            ExprKind::Local(var) => is_fixed(var),
            ExprKind::Global(_) if project.is_attacker(function, id) => true,
            ExprKind::Global(name) => {
                built_in(&name).is_some_and(|it| it.is_check() && it.proves.iter().all(is_of_address))
            }
            ExprKind::Constant(_)
            | ExprKind::Unary(..)
            | ExprKind::Binary(..)
            | ExprKind::Cast(..)
            | ExprKind::Call { .. } => true,
            _ => false,
        })
    })
}

/// The shortest come first.
fn tails(all: &[StmtId]) -> impl Iterator<Item = &[StmtId]> {
    (0..all.len()).rev().map(|start| &all[start..])
}

fn can_be_entered(function: &Function, statement: StmtId) -> bool {
    match function[statement].kind {
        StmtKind::Label(_) | StmtKind::Case(_) | StmtKind::Directive(_) => true,
        ref kind => kind.children().into_iter().any(|it| can_be_entered(function, it)),
    }
}
