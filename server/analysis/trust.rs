//! Applies what the policy says of the values at an interface: which are the attacker's, and which the victim's own.

use super::interface::Interface;
use crate::c::{ExprId, Function, Name, Type, Unit};
use crate::policy::Standing;

impl Interface<'_> {
    /// That of a parameter of `function` or, with a `call` in it, of that call's argument or else its result.
    pub fn standing(
        &self,
        function: &Function,
        call: Option<ExprId>,
        index: Option<usize>,
    ) -> Option<Standing> {
        if self.policy.contracts.is_empty() && self.attack.compartment.trust.is_empty() {
            return None;
        }
        let (entry, name, ty) = match (call, index) {
            (None, index) => {
                let parameter = &function[*function.parameters.get(index?)?];
                (function.name, Some(parameter.name), parameter.ty.clone())
            }
            (Some(call), index) => {
                let value = index.map_or(call, |it| function.uncast(function.arguments(call)[it]));
                (
                    *self.entries_at(function, call).first()?,
                    index.is_none().then(|| "result".into()),
                    function.type_of(value),
                )
            }
        };
        let mut names = type_names(&function.unit, &ty);
        names.extend(name.map(|it: Name| it.to_string()));
        if self.is_received(entry, index) == Some(false) {
            return Some(Standing::Trusted);
        }
        let stated = self.stated_for(function, call, entry).find_map(|it| {
            let own = index.and_then(|index| it.parameters.get(index)).cloned();
            it.trust.standing(&[&names[..], own.as_slice()].concat())
        });
        stated.or_else(|| self.attack.compartment.trust.standing(&names))
    }

    /// That of a field of the attacker's struct. `field` can lead into an inner struct, as `a.b` does.
    pub fn field_standing(&self, unit: &Unit, record: Name, field: Name) -> Option<Standing> {
        let trust = Some(&self.attack.compartment.trust).filter(|it| !it.is_empty())?;
        let key = unit
            .type_called(Name::from(record.rsplit(' ').next()?))
            .and_then(|it| unit.record(&it))
            .map(|it| it.key);
        trust.standing(&Vec::from_iter([record].into_iter().chain(key).map(|it| format!("{it}.{field}"))))
    }

    /// Whether `entry` takes in the attacker's data through a parameter, or else its result. `None` if no contract lists those.
    pub fn is_received(&self, entry: Name, index: Option<usize>) -> Option<bool> {
        let stated = self.policy.contracts_of(&entry).find(|it| !it.receives.is_empty())?;
        let name = index.map_or(Some("result"), |it| stated.parameters.get(it).map(String::as_str));
        Some(stated.receives.iter().any(|it| Some(it.as_str()) == name))
    }
}

/// As it is written, and with its typedefs resolved.
fn type_names(unit: &Unit, ty: &Type) -> Vec<String> {
    let target = unit.pointee(ty).map(|it| unit.resolve(&it).pointer_to());
    [Some(ty.clone()), Some(unit.resolve(ty)), target]
        .iter()
        .flatten()
        .filter_map(|it| it.declare(""))
        .collect()
}
