//! The structs that the victim lends at one call, and to which the attacker's source keeps a pointer. Their fields can
//! be altered at each later crossing, after the victim has set or checked them.

use super::attack::Attack;
use super::slots::Slot;
use super::wire;
use crate::c::{ExprKind, Function, VarId};
use crate::finding::Carrier;

/// Each has a path such as `lib_register:arg1->name`, and lies in what the last call of that function was given.
pub fn slots(attack: &Attack) -> Vec<Slot> {
    let mut all = Vec::new();
    // Callbacks are left out: a large program has thousands, and each would have to be parsed.
    let interface = attack.target.functions().filter(|it| attack.target.expected.contains(&it.name));
    for compiled in interface.filter(|it| it.side == attack.attacker) {
        let hook = wire::id(&compiled.name);
        let is_lent_field = |it: &Slot| {
            matches!(it.carrier, Carrier::Field { .. })
                && it.root < wire::ROOT_RESULT
                && it.offsets.len() == 2
        };
        let mut fields = attack.slots_as(hook, false);
        fields.retain(is_lent_field);
        let Some(function) = (!fields.is_empty()).then(|| attack.source_of(compiled)).flatten() else {
            continue;
        };
        for (number, _) in (1..).zip(&function.parameters).filter(|(_, it)| is_kept(&function, **it)) {
            let start = format!("arg{number}->");
            all.extend(fields.iter().filter(|it| it.path.starts_with(&start)).map(|it| Slot {
                path: format!("{}:{}", compiled.name, it.path),
                root: wire::earlier_root(hook, it.root),
                ..it.clone()
            }));
        }
    }
    all
}

/// Whether the function stores the parameter anywhere but in a variable of its own.
fn is_kept(function: &Function, parameter: VarId) -> bool {
    function.ast.exprs().any(|(_, expr)| match expr.kind {
        ExprKind::Assign { operator: "=", target, value } => {
            matches!(function[function.uncast(value)].kind, ExprKind::Local(own) if own == parameter)
                && !matches!(function[target].kind, ExprKind::Local(_))
        }
        _ => false,
    })
}
