//! A first look at a route's tests, with no run. Most hostile pointers in real code are never tested, or only for
//! NULL, and each use of such a pointer is open on every path. Of the other uses, those that a test stands before
//! are worth the most effort.

use std::cell::OnceCell;

use super::lineage::Lineage;
use super::route::{Project, Route, Stage, Target, Verdict};
use super::symbols::Roots;
use crate::c::{ExprId, ExprKind, Function, Point, StmtId, StmtKind, UseKind};
use crate::checks::{Amount, Requirement, Returned, Shape, accessed};
use crate::finding::Gap;

/// What is known of a target before a run.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub verdict: Verdict,
    pub guard: Guard,
    /// Where a boundary layer has checked the subject: how that gets to the use.
    pub lineage: Option<Lineage>,
}

/// The best test of the subject that lies on every way to a use, or in the function of the crossing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    None,
    Comparison,
    /// An oracle or a validator.
    Check,
}

/// What an expression does to find out about a value that it reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It is compared with NULL or 0.
    Zero,
    /// A loop runs up to it, or it is compared with another part of itself.
    Weak,
    Comparison,
    /// A pointer becomes a number, whose comparisons are then the pointer's.
    Conversion,
    /// It is passed to this stage, whose result decides an `if`.
    Helper(usize),
    /// An oracle or a validator.
    Check,
    /// An oracle for a vector, which speaks of the elements too.
    VectorCheck,
}

struct Test {
    kind: Kind,
    stage: usize,
    read: ExprId,
    roots: Roots,
    is_pointer: bool,
    /// For each point of its function, whether a way leads there without the test.
    bypassed: OnceCell<Vec<bool>>,
}

pub fn outlooks(project: &dyn Project, route: &Route) -> Vec<Outlook> {
    let mut tests = Vec::new();
    for (stage, own) in route.stages.iter().enumerate() {
        for (&read, &roots) in own.reads.iter().filter(|it| *it.1 != 0) {
            let Some(kind) = kind_of(project, own, read) else { continue };
            let is_pointer = own.function.unit.is_pointer(&own.function.type_of(read));
            let roots = if kind == Kind::VectorCheck { Roots::MAX } else { roots };
            tests.push(Test { kind, stage, read, roots, is_pointer, bypassed: OnceCell::new() });
        }
    }
    let is_check = |it: &Test| matches!(it.kind, Kind::Check | Kind::VectorCheck);
    let is_pointers = |it: &&Test| it.is_pointer && matches!(it.kind, Kind::Comparison | Kind::Conversion);
    let tested = tests.iter().filter(|it| is_check(it) || is_pointers(it)).fold(0, |all, it| all | it.roots);
    // Only a run shows whether a variable still holds the pointer when it is cleaned up.
    let cleanups =
        Vec::from_iter(route.stages.iter().flat_map(|it| &it.cleanups).flat_map(|it| route.below(it.stage)));
    let is_wild =
        |it: &Target| it.roots & tested == 0 && needs_check(route, it) && !cleanups.contains(&it.stage);
    let is_wild = Vec::from_iter(route.targets.iter().map(is_wild));
    let wild = route.targets.iter().zip(&is_wild).filter(|it| *it.1).fold(0, |all, it| all | it.0.roots);
    let direct = |it: &Test| match it.kind {
        _ if is_check(it) => Guard::Check,
        Kind::Comparison if it.roots & wild == 0 => Guard::Comparison,
        _ => Guard::None,
    };
    let guard = |test: &Test| match test.kind {
        Kind::Helper(stage) => {
            let inside = tests.iter().filter(|it| it.stage == stage && it.roots & test.roots != 0);
            inside.map(direct).max().unwrap_or(Guard::None)
        }
        _ => direct(test),
    };
    let guards = Vec::from_iter(tests.iter().map(|it| (it, guard(it))).filter(|it| it.1 != Guard::None));
    let null_tests = Vec::from_iter(tests.iter().filter(|it| it.is_pointer && it.kind == Kind::Zero));
    let outlook = |(target, &is_wild): (&Target, &bool)| {
        if is_wild {
            let calls = &route.stages[target.stage].calls;
            let is_below = |stage| calls.values().flatten().any(|it| it.stage == stage && !it.comes_back);
            let is_tested = null_tests.iter().any(|it| {
                (it.stage != target.stage && it.roots & target.roots != 0 && !is_below(it.stage))
                    || comes_before(route, it, target)
            });
            return Outlook {
                verdict: Verdict::Open(is_tested.then_some(Gap::OnlyNull)),
                guard: Guard::None,
                lineage: None,
            };
        }
        // What is checked as it arrives is checked for all who get it.
        let is_early = |it: &Test| it.stage == 0 && target.stage != 0 && it.roots & target.roots != 0;
        let before = guards.iter().filter(|it| is_early(it.0) || comes_before(route, it.0, target));
        Outlook {
            verdict: Verdict::Unreached,
            guard: before.map(|it| it.1).max().unwrap_or(Guard::None),
            lineage: None,
        }
    };
    route.targets.iter().zip(&is_wild).map(outlook).collect()
}

/// Whether the test lies on every way to the use, in its function or in one that calls it.
fn comes_before(route: &Route, test: &Test, target: &Target) -> bool {
    let mut calls = route.stages[test.stage]
        .calls
        .iter()
        .filter(|it| it.1.iter().any(|it| it.stage == target.stage && !it.comes_back));
    test.roots & target.roots != 0
        && if test.stage == target.stage {
            test.dominates(route, target.used.at)
        } else {
            calls.any(|it| test.dominates(route, *it.0))
        }
}

impl Test {
    fn dominates(&self, route: &Route, expr: ExprId) -> bool {
        let function = &route.stages[self.stage].function;
        let graph = function.graph();
        let bypass = || {
            // In `n > 0 && !check(p, n)`, the way past the check is a part of the guard.
            let is_check = matches!(self.kind, Kind::Check | Kind::VectorCheck);
            let whole = function.ancestors(self.read).last().filter(|_| is_check).unwrap_or(self.read);
            let first = |&it: &ExprId| function[it].kind.children().first().copied().filter(|_| is_check);
            let start = std::iter::successors(Some(whole), first).last().unwrap_or(whole);
            let (mut reached, mut pending) = (vec![false; graph.points().len()], vec![Point::ENTRY]);
            while let Some(point) = pending.pop() {
                if point != graph.point(start) && !std::mem::replace(&mut reached[point.index()], true) {
                    pending.extend(graph.successors(point));
                }
            }
            reached
        };
        !self.bypassed.get_or_init(bypass)[graph.point(expr).index()]
    }
}

/// Whether the stage has a test of the subject that can tell the victim's memory from other memory.
pub fn has_closing_test(project: &dyn Project, stage: &Stage) -> bool {
    let function = &*stage.function;
    let is_closing = |call| {
        project.contracts().stated(function, call).is_some_and(|it| {
            !it.contract.is_only_mapped
                && it.contract.proves.iter().any(|it| !matches!(it, Requirement::AtMost(..)))
        })
    };
    let is_compared = |(&read, &roots): (&ExprId, &Roots)| {
        roots != 0
            && function.unit.is_pointer(&function.type_of(read))
            && matches!(kind_of(project, stage, read), Some(Kind::Comparison | Kind::Conversion))
    };
    function.calls().any(is_closing) || stage.reads.iter().any(is_compared)
}

/// Whether the use needs memory at the subject itself, and more than none.
pub fn needs_check(route: &Route, target: &Target) -> bool {
    let function = &route.stages[target.stage].function;
    let is_own = |requirement: &Requirement| match target.used.kind {
        UseKind::Argument(index) => requirement.shape_of(function.arguments(target.used.at)[index]).is_some(),
        _ => true,
    };
    let is_needed =
        |it: &Requirement| matches!(it, Requirement::Memory { size, .. } if *size != Some(Amount::Number(0)));
    !target.is_number
        && !target.is_filled
        && function.unit.is_pointer(&function.type_of(target.used.operand))
        && target.requirements.iter().any(|it| is_needed(it) && is_own(it))
}

pub fn kind_of(project: &dyn Project, stage: &Stage, read: ExprId) -> Option<Kind> {
    let (function, mut inner) = (&*stage.function, read);
    let is_pointer = |it: ExprId| function.unit.is_pointer(&function.type_of(it));
    let is_loop = |it: StmtId| {
        matches!(function[it].kind, StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. })
    };
    while let Some(outer) = function[inner].parent {
        match function[outer].kind {
            ExprKind::Unary("!", _) | ExprKind::Binary("&&" | "||", ..) => return Some(Kind::Zero),
            ExprKind::Conditional { condition, .. } if condition == inner => return Some(Kind::Zero),
            ExprKind::Binary(operator @ ("==" | "!=" | "<" | ">" | "<=" | ">=" | "-"), left, right)
                if operator != "-" || (is_pointer(left) && is_pointer(right)) =>
            {
                let other = function.uncast(if left == inner { right } else { left });
                let is_same =
                    |it: ExprId| stage.reads.get(&it).is_some_and(|it| it & stage.reads[&read] != 0);
                return Some(match operator {
                    "==" | "!=" if function.constant(other) == Some(0) => Kind::Zero,
                    _ if function.operands(other).iter().any(|it| is_same(it.expr)) => Kind::Weak,
                    "-" => Kind::Conversion,
                    _ if !is_pointer(read) && function[outer].stmt.is_some_and(is_loop) => Kind::Weak,
                    _ => Kind::Comparison,
                });
            }
            ExprKind::Cast(..) if is_pointer(inner) && function.unit.is_integer(&function.type_of(outer)) => {
                let user =
                    function.ancestors(outer).find(|&it| !matches!(function[it].kind, ExprKind::Cast(..)));
                let is_checked = user.is_some_and(|it| project.contracts().is_check(function, it));
                return Some(if is_checked { Kind::Check } else { Kind::Conversion });
            }
            ExprKind::Call { .. } => return kind_of_call(project, stage, outer),
            // What is read through the pointer is another value, unless only its address is taken.
            ExprKind::Member { .. } | ExprKind::Index { .. } | ExprKind::Deref(_)
                if function.access(accessed(function, outer)).is_some() =>
            {
                return None;
            }
            _ => inner = outer,
        }
    }
    match function[function[inner].stmt?].kind {
        StmtKind::Switch { .. } => Some(Kind::Comparison),
        StmtKind::If { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. } => Some(Kind::Zero),
        StmtKind::For { condition, .. } if condition == Some(inner) => Some(Kind::Zero),
        _ => None,
    }
}

fn kind_of_call(project: &dyn Project, stage: &Stage, call: ExprId) -> Option<Kind> {
    let function: &Function = &stage.function;
    let Some(known) = project.contracts().stated(function, call) else {
        let is_asked = function[call].stmt.is_some_and(|it| matches!(function[it].kind, StmtKind::If { .. }));
        return stage.calls.get(&call).filter(|_| is_asked).map(|it| Kind::Helper(it[0].stage));
    };
    if known.contract.computed().is_some() {
        return Some(Kind::Comparison);
    }
    let is_vector = |it: &Requirement| {
        matches!(it, Requirement::Memory { shape: Shape::Strings | Shape::WritableStrings, .. })
    };
    (known.contract.is_check() || matches!(known.contract.result, Some(Returned::StringOr(..))))
        .then(|| if known.proves().iter().any(is_vector) { Kind::VectorCheck } else { Kind::Check })
}
