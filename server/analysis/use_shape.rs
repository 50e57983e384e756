//! Spells a use of a hostile value so that it reads the same after edits that leave the use as it is:
//! without its line, its casts, the names of local variables and the text of strings.

use crate::c::{ExprId, ExprKind, Function, Name, Program, Type};
use crate::finding::Place;

/// Parts of the expression that lie deeper are left out.
const MOST_DEPTH: usize = 4;

/// Such as `table[#]` or `memcpy(char [16], _, #)`, in which `#` is the value. It is empty for a place that is no expression.
pub fn use_shape(program: &Program, place: &Place) -> String {
    let shape = || {
        let source = program.source(&place.file)?;
        let function =
            match program.function_at(source, place.span.start).filter(|it| it.name == place.function) {
                Some(function) => function,
                None => program.written_functions(source, |name, _| name == place.function).pop()?.function?,
            };
        let unit = function.find(place.span, place.unit.as_ref()?)?;
        let consumes = |&it: &ExprId| {
            matches!(
                function[it].kind,
                ExprKind::Index { .. } | ExprKind::Deref(_) | ExprKind::Member { .. } | ExprKind::Call { .. }
            )
        };
        let whole = function.ancestors(unit).skip(1).find(consumes).or(function[unit].parent).unwrap_or(unit);
        let is_written = function[whole].parent.is_some_and(
            |it| matches!(function[it].kind, ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } if target == whole),
        );
        Some(spell(&function, whole, unit, 0) + if is_written { " =" } else { "" })
    };
    shape().unwrap_or_default()
}

fn spell(function: &Function, expr: ExprId, unit: ExprId, depth: usize) -> String {
    let inner = |it| spell(function, it, unit, depth + 1);
    match function[expr].kind {
        _ if expr == unit => "#".into(),
        ExprKind::Cast(_, value) => spell(function, value, unit, depth),
        _ if depth > MOST_DEPTH => "_".into(),
        ExprKind::Global(name) => Name::to_string(&name),
        ExprKind::Local(var) if matches!(function[var].ty, Type::Array(..)) => {
            function[var].ty.declare("").unwrap_or_else(|| "_".into())
        }
        ExprKind::Member { base, field, .. } => format!("{}.{field}", inner(base)),
        ExprKind::Index { base, index } => format!("{}[{}]", inner(base), inner(index)),
        ExprKind::Deref(value) => format!("*{}", inner(value)),
        ExprKind::AddressOf(value) => format!("&{}", inner(value)),
        ExprKind::Binary(operator, left, right) => format!("{} {operator} {}", inner(left), inner(right)),
        ExprKind::Call { callee, ref arguments } => {
            format!("{}({})", inner(callee), Vec::from_iter(arguments.iter().map(|&it| inner(it))).join(", "))
        }
        _ => function.constant(expr).map_or("_".into(), |it| it.to_string()),
    }
}
