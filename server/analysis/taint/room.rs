//! What the source says of the room at a use, with no run.

use rustc_hash::FxHashSet;

use crate::c::{Effect, ExprId, ExprKind, Function, Path, Root, Type, UseKind};
use crate::checks::proof::{Stage, Target};
use crate::checks::{Amount, Requirement};

/// How many expressions are looked at, back from a pointer.
const MOST_ORIGINS: usize = 32;

/// Whether it speaks of the memory of an array whose length is declared.
pub fn is_in_array(function: &Function, requirement: &Requirement) -> bool {
    let Requirement::Memory { at, .. } = requirement else { return false };
    at.operand().map(|it| function.uncast(it)).is_some_and(|at| match function[at].kind {
        ExprKind::Index { base, .. } => function.array_length(base).is_some(),
        _ => function.array_length(at).is_some(),
    })
}

/// Whether all the memory at the use of a number comes from calls that were given that number, and are not `is_known`.
pub fn is_made_to_fit(stage: &Stage, target: &Target, is_known: impl Fn(ExprId) -> bool) -> bool {
    let function = &*stage.function;
    let pointer = |it: &Requirement| match (it, target.used.kind) {
        _ if is_in_array(function, it) => None,
        (Requirement::Memory { at, .. }, UseKind::Argument(_)) => at.operand(),
        (Requirement::Memory { .. }, _) => function[target.used.at].kind.children().first().copied(),
        _ => None,
    };
    let is_value = |it: ExprId| stage.reads.get(&it).is_some_and(|it| it & target.roots != 0);
    let is_told = |call: ExprId| {
        let mut operands = function.arguments(call).iter().flat_map(|&it| function.operands(it));
        call != target.used.at && !is_known(call) && operands.any(|it| is_value(it.expr))
    };
    target.is_number
        && target
            .requirements
            .iter()
            .all(|it| pointer(it).is_some_and(|it| comes_from(function, it, is_told)))
}

/// Whether a wanted call has returned or written the pointer, or one that it is made from.
fn comes_from(function: &Function, pointer: ExprId, is_wanted: impl Fn(ExprId) -> bool) -> bool {
    let (mut pending, mut seen) = (vec![pointer], FxHashSet::default());
    while let Some(next) = pending.pop().filter(|_| seen.len() < MOST_ORIGINS) {
        for expr in function.operands(next).into_iter().map(|it| it.expr).filter(|&it| seen.insert(it)) {
            if matches!(function[expr].kind, ExprKind::Call { .. }) {
                if is_wanted(expr) {
                    return true;
                }
                pending.extend(function.arguments(expr));
            } else if let Some(path) =
                function.path(expr).filter(|_| function.unit.is_pointer(&function.type_of(expr)))
            {
                for (_, effect) in &function.reaching(function.graph().point(expr), &path).effects {
                    match *effect {
                        Effect::Exposed { call, .. } if is_wanted(call) => return true,
                        Effect::Assigned { value, .. } => pending.extend(value),
                        _ => {}
                    }
                }
            }
        }
    }
    false
}

/// Whether its size is the victim's, and not known: that of a field that an `#if` has left out, or a number behind a local variable.
pub fn is_own_length(stage: &Stage, requirement: &Requirement) -> bool {
    let (function, Requirement::Memory { size: Some(size), .. }) = (&*stage.function, requirement) else {
        return false;
    };
    if let Amount::Size(object) = *size {
        return matches!(function[object].kind, ExprKind::Member { .. })
            && function.type_of(object) == Type::Unknown;
    }
    size.operand().map(|it| function.uncast(it)).is_some_and(|size| {
        let is_local = |it: Path| matches!(it.root, Root::Local(var) if !function.parameters.contains(&var));
        matches!(function[size].kind, ExprKind::Member { is_arrow: true, .. })
            && !stage.reads.contains_key(&size)
            && function.path(size).is_some_and(is_local)
    })
}
