//! A first look at a route's tests, with no run. Most hostile pointers in real code are never tested, or only for
//! NULL, and each use of such a pointer is open on every path. Of the other uses, those that a test stands before
//! are worth the most effort.

use super::route::{Project, Route, Target, Verdict};
use super::symbols::Roots;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, UseKind};
use crate::checks::{Amount, Requirement, Returned, Shape, accessed};
use crate::finding::Gap;

/// What an expression does to find out about a value that it reads.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    /// A pointer is compared with NULL.
    Null,
    /// A number is compared with 0, or a loop is run up to the value.
    Weak,
    /// An oracle, a validator, or any other comparison.
    Strong,
    /// The value is passed to a function whose result decides an `if`.
    Helper,
    /// An oracle for a vector, which speaks of its elements too.
    Vector,
}

/// What is known of a target before a run.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub verdict: Verdict,
    /// A test of the subject lies on every way to the use.
    pub looks_guarded: bool,
}

pub fn outlooks(project: &dyn Project, route: &Route) -> Vec<Outlook> {
    let (mut tested, mut tests): (Roots, Vec<(usize, ExprId, Roots, Test)>) = (0, Vec::new());
    for (index, stage) in route.stages.iter().enumerate() {
        for (&read, &roots) in &stage.reads {
            let Some(test) = test_of(project, &stage.function, read) else { continue };
            let roots = if test == Test::Vector { Roots::MAX } else { roots };
            tested |= if matches!(test, Test::Null | Test::Helper) { 0 } else { roots };
            tests.push((index, read, roots, test));
        }
    }
    let outlook = |target: &Target| {
        // In the function of the use, or in one that calls it.
        let comes_before = |stage: usize, read: ExprId| {
            let (own, graph) = (&route.stages[stage], route.stages[stage].function.graph());
            let is_after = |it: ExprId| graph.dominates(graph.point(read), graph.point(it));
            let mut calls = own.calls.iter().filter(|(_, it)| it.stage == target.stage && !it.comes_back);
            if stage == target.stage { is_after(target.used.at) } else { calls.any(|it| is_after(*it.0)) }
        };
        let follows = |kinds: &[Test]| {
            let mut own = tests.iter().filter(|it| it.2 & target.roots != 0 && kinds.contains(&it.3));
            own.any(|&(stage, read, ..)| comes_before(stage, read))
        };
        if target.roots & tested == 0 && needs_check(&route.stages[target.stage].function, target) {
            let verdict = Verdict::Open(follows(&[Test::Null]).then_some(Gap::OnlyNull));
            return Outlook { verdict, looks_guarded: false };
        }
        Outlook {
            verdict: Verdict::Unreached,
            looks_guarded: follows(&[Test::Strong, Test::Helper, Test::Vector]),
        }
    };
    route.targets.iter().map(outlook).collect()
}

/// Whether the use needs memory at the subject itself, and more than none.
fn needs_check(function: &Function, target: &Target) -> bool {
    let is_own = |requirement: &Requirement| match target.used.kind {
        UseKind::Argument(index) => requirement.shape_of(function.arguments(target.used.at)[index]).is_some(),
        _ => true,
    };
    let is_needed =
        |it: &Requirement| matches!(it, Requirement::Memory { size, .. } if *size != Some(Amount::Number(0)));
    !target.is_number && target.requirements.iter().any(|it| is_needed(it) && is_own(it))
}

fn test_of(project: &dyn Project, function: &Function, read: ExprId) -> Option<Test> {
    let mut is_plain = function.unit.is_pointer(&function.type_of(read));
    let truth = |is_plain| Some(if is_plain { Test::Null } else { Test::Weak });
    let mut inner = read;
    while let Some(outer) = function[inner].parent {
        match function[outer].kind {
            ExprKind::Unary("!", _) | ExprKind::Binary("&&" | "||", ..) => return truth(is_plain),
            ExprKind::Conditional { condition, .. } if condition == inner => return truth(is_plain),
            ExprKind::Binary("==" | "!=", left, right) => {
                let other = function.uncast(if left == inner { right } else { left });
                return if function.constant(other) == Some(0) {
                    truth(is_plain)
                } else {
                    Some(Test::Strong)
                };
            }
            ExprKind::Binary("<" | ">" | "<=" | ">=", ..) => {
                let is_loop = |it: StmtId| {
                    matches!(
                        function[it].kind,
                        StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. }
                    )
                };
                return Some(if function[outer].stmt.is_some_and(is_loop) {
                    Test::Weak
                } else {
                    Test::Strong
                });
            }
            ExprKind::Call { .. } => {
                let Some(known) = project.contracts().stated(function, outer) else {
                    // The tests in a function of the project's are found there. Here it shows whether its answer is heeded.
                    let is_asked = function[outer]
                        .stmt
                        .is_some_and(|it| matches!(function[it].kind, StmtKind::If { .. }));
                    return (is_asked && !project.is_crossing(function, outer)).then_some(Test::Helper);
                };
                let is_vector = |it: &Requirement| {
                    matches!(it, Requirement::Memory { shape: Shape::Strings | Shape::WritableStrings, .. })
                };
                let is_check = known.contract.is_check()
                    || matches!(known.contract.result, Some(Returned::StringOr(..)));
                return is_check
                    .then(|| if known.proves().iter().any(is_vector) { Test::Vector } else { Test::Strong });
            }
            // What is read through the pointer is another value, unless only its address is taken.
            ExprKind::Member { .. } | ExprKind::Index { .. } | ExprKind::Deref(_) => {
                if function.access(accessed(function, outer)).is_some() {
                    return None;
                }
                is_plain = false;
            }
            ExprKind::Binary(..) | ExprKind::Unary(..) => is_plain = false,
            _ => {}
        }
        inner = outer;
    }
    match function[function[inner].stmt?].kind {
        StmtKind::Switch { .. } => Some(Test::Strong),
        StmtKind::If { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. } => truth(is_plain),
        StmtKind::For { condition, .. } if condition == Some(inner) => truth(is_plain),
        _ => None,
    }
}
