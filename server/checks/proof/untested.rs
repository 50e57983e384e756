//! Gives the verdicts that need no run. Most hostile pointers in real code are never tested, or only for NULL,
//! and each use of such a pointer is open on every path.

use super::route::{Edge, Project, Route, Target, Verdict};
use super::symbols::Roots;
use crate::c::{ExprId, ExprKind, Function, StmtKind, UseKind};
use crate::checks::{Amount, Requirement, Returned, Shape, accessed};
use crate::finding::Gap;

/// What an expression does to find out about a value that it reads.
enum Test {
    Null,
    /// An oracle, a validator, or a comparison with something other than NULL.
    Real,
    /// An oracle for a vector, which speaks of its elements too.
    Vector,
}

/// `Open` for each use of a pointer that nothing on the route really tests, and `Unreached` for the others.
pub fn verdicts(project: &dyn Project, route: &Route) -> Vec<Verdict> {
    let (mut tested, mut null_tests): (Roots, Vec<(usize, ExprId, Roots)>) = (0, Vec::new());
    for (index, stage) in route.stages.iter().enumerate() {
        for (&read, &roots) in &stage.reads {
            match test_of(project, &stage.function, read) {
                Some(Test::Null) => null_tests.push((index, read, roots)),
                Some(Test::Real) => tested |= roots,
                Some(Test::Vector) => tested = Roots::MAX,
                None => {}
            }
        }
    }
    let verdict = |target: &Target| {
        let function = &route.stages[target.stage].function;
        if target.roots & tested != 0 || !needs_check(function, target) {
            return Verdict::Unreached;
        }
        let comes_before = |&(stage, test, roots): &(usize, ExprId, Roots)| {
            let (own, graph) = (&route.stages[stage], route.stages[stage].function.graph());
            let leads_there = |(&call, edge): (&ExprId, &Edge)| {
                (edge.stage == target.stage && !edge.comes_back).then_some(call)
            };
            let mut next = own.calls.iter().filter_map(leads_there);
            let is_after = |it| graph.dominates(graph.point(test), graph.point(it));
            roots & target.roots != 0
                && if stage == target.stage { is_after(target.used.at) } else { next.any(is_after) }
        };
        Verdict::Open(null_tests.iter().any(comes_before).then_some(Gap::OnlyNull))
    };
    route.targets.iter().map(verdict).collect()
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
    let truth = |is_plain| Some(if is_plain { Test::Null } else { Test::Real });
    let mut inner = read;
    while let Some(outer) = function[inner].parent {
        match function[outer].kind {
            ExprKind::Unary("!", _) | ExprKind::Binary("&&" | "||", ..) => return truth(is_plain),
            ExprKind::Conditional { condition, .. } if condition == inner => return truth(is_plain),
            ExprKind::Binary("==" | "!=", left, right) => {
                let other = function.uncast(if left == inner { right } else { left });
                return truth(is_plain && function.constant(other) == Some(0));
            }
            ExprKind::Binary("<" | ">" | "<=" | ">=", ..) => return Some(Test::Real),
            ExprKind::Call { .. } => {
                let known = project.contracts().stated(function, outer)?;
                let is_vector = |it: &Requirement| {
                    matches!(it, Requirement::Memory { shape: Shape::Strings | Shape::WritableStrings, .. })
                };
                let is_check = known.contract.is_check()
                    || matches!(known.contract.result, Some(Returned::StringOr(..)));
                return is_check
                    .then(|| if known.proves().iter().any(is_vector) { Test::Vector } else { Test::Real });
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
        StmtKind::Switch { .. } => Some(Test::Real),
        StmtKind::If { .. } | StmtKind::While { .. } | StmtKind::DoWhile { .. } => truth(is_plain),
        StmtKind::For { condition, .. } if condition == Some(inner) => truth(is_plain),
        _ => None,
    }
}
