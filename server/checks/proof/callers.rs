//! Puts a proof's assumptions to the test. A limit or a buffer that a function is given is taken to be right,
//! unless a caller, an assignment elsewhere in its file, or the size that comes with it shows that it is not.

use std::sync::Arc;

use super::route::{Project, Route, Source};
use super::state::Value;
use super::symbols::{Kind, Symbols, Trust};
use crate::c::{ExprId, ExprKind, Function, Type, Word};
use crate::checks::callee::is_size;
use crate::checks::{Amount, Operator, Returned};

/// How many calls outwards from a root the proof starts, and from how many further functions.
const MOST_LEVELS: usize = 2;
const MOST_CALLERS: usize = 8;

/// The same route, where the callers of the roots that lead to `targets` are roots in their place.
pub fn with_callers(project: &dyn Project, route: &Route, targets: &[usize]) -> Route {
    let mut wider = route.clone();
    let leads_there = |&stage: &usize| {
        let below = route.below(stage);
        targets.iter().any(|&it| below.contains(&route.targets[it].stage))
    };
    let is_called_by_victim = |&it: &usize| it > 0 || !matches!(route.source, Source::Parameter(_));
    let roots = (0..route.stages.len()).filter(|&it| route.stages[it].is_root);
    let mut level = Vec::from_iter(roots.filter(is_called_by_victim).filter(leads_there));
    for _ in 0..MOST_LEVELS {
        for stage in std::mem::take(&mut level) {
            let callee = wider.stages[stage].function.clone();
            if callee.parameters.is_empty() || project.is_entry(&callee) {
                continue;
            }
            for (caller, call) in project.calls_of(&callee) {
                if wider.stages.len() < route.stages.len() + MOST_CALLERS {
                    wider.link(&caller, call, &callee, false);
                    let own = wider.stage(&caller);
                    (wider.stages[stage].is_root, wider.stages[own].is_root) = (false, true);
                    level.extend((!level.contains(&own)).then_some(own));
                }
            }
        }
    }
    wider
}

/// Takes each size that follows a pointer among the parameters to be the number of its elements.
pub fn size_buffers(symbols: &mut Symbols, function: &Function, arguments: &[Value]) {
    let unit = &function.unit;
    for (vars, values) in function.parameters.windows(2).zip(arguments.windows(2)) {
        let element = unit.pointee(&function[vars[0]].ty).filter(|it| unit.record(it).is_none());
        if let (Some(element), Some(base)) = (element, symbols.base(&values[0].number))
            && is_size(function, &function[vars[1]].ty)
            && symbols.trust(&(&values[0].number + &values[1].number)) == Trust::Trusted
        {
            let bytes = unit.layout(&element).map_or(1, |it| it.size.max(1));
            symbols[base].kind = Kind::Pointer(Some(&values[1].number * bytes.into()));
        }
    }
}

/// The most bytes that the file ever gives to the pointer in the field or the global variable `place`, if each of
/// its assignments shows a constant size.
pub fn assigned_size(project: &dyn Project, function: &Arc<Function>, place: ExprId) -> Option<i128> {
    let word = match function[place].kind {
        ExprKind::Member { field, .. } => Word::Field(field),
        ExprKind::Global(name) => Word::Plain(name),
        _ => return None,
    };
    let name =
        |function: &Function, expr| function.path(expr).map(|it| it.steps.last().copied().ok_or(it.root));
    let (own, mut most) = (name(function, place), None);
    for other in project.spelling(function, word) {
        for (_, expr) in other.ast.exprs() {
            if let ExprKind::Assign { target, value, .. } = expr.kind
                && name(&other, target) == own
                && other.constant(other.uncast(value)) != Some(0)
            {
                most = most.max(Some(size_of_value(project, &other, other.uncast(value))?));
            }
        }
    }
    most
}

fn size_of_value(project: &dyn Project, function: &Function, value: ExprId) -> Option<i128> {
    let ty = function.type_of(value);
    if let Type::Array(..) = function.unit.resolve(&ty) {
        return function.unit.layout(&ty).map(|it| it.size.into()).filter(|&it| it > 0);
    }
    let call = project.contracts().find(function, value)?;
    let Some(Returned::Block(size)) = &call.contract.result else { return None };
    let constant = |it: &Amount| function.constant(it.operand()?);
    match call.amount(size)? {
        Amount::Binary(Operator::Multiply, count, size) => constant(&count)?.checked_mul(constant(&size)?),
        size => constant(&size),
    }
}
