//! The larger structs that a victim's function casts its pointers to, as C extends a library's struct.
//!
//! The interface knows only the first member, but the rest lies in the same object and is as open to the attacker.

use std::sync::Arc;

use super::types::{Records, Shape};
use crate::c::{ExprKind, Function};

/// A struct that starts with another.
pub struct Extension {
    /// The key of the struct that it starts with.
    pub base: Arc<str>,
    /// As the source spells it.
    pub name: Arc<str>,
    pub key: Arc<str>,
}

pub fn extensions(function: &Function, records: &Records) -> Vec<Extension> {
    let (unit, mut all) = (&function.unit, Vec::<Extension>::new());
    let extension = |kind: &ExprKind| {
        let ExprKind::Cast(ty, pointer) = kind else { return None };
        let (larger, base) = (unit.pointee(ty)?, unit.record(&unit.pointee(&function.type_of(*pointer))?)?);
        let record = unit.record(&larger)?;
        let members = unit.members(&record);
        unit.record(&unit.field_type(&record, members.first()?.name)?).filter(|it| it.key == base.key)?;
        let (key, compiled) =
            records.with_fields(&Vec::from_iter(members.iter().map(|it| it.name.as_str())))?;
        let Shape::Record { key: base, .. } = &compiled.fields.first()?.shape else { return None };
        let name = larger.declare("")?;
        Some(Extension {
            base: base.clone(),
            name: name.trim_start_matches("const ").into(),
            key: key.clone(),
        })
    };
    for found in function.ast.exprs().filter_map(|(_, it)| extension(&it.kind)) {
        if !all.iter().any(|it| it.key == found.key) {
            all.push(found);
        }
    }
    all
}
