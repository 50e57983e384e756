//! The fields and global variables in which a wasm2c host keeps a copy of a linear memory's `data`, `size` or `pages`.

use rustc_hash::FxHashMap;

use super::attack::Attack;
use crate::c::{ExprId, ExprKind, Function, Name, Program, Word, wasm2c};

/// Each such place, with the field of the memory that it holds.
pub type Cached = FxHashMap<Word, Name>;

pub fn find(program: &Program, attack: Attack) -> Cached {
    let mut all = Cached::default();
    for source in program.summed_up().filter(|it| attack.compartment.is_wasm2c() && attack.is_victims(it)) {
        let starts = source.words().functions(Word::Field(wasm2c::MEMORY_DATA.into()));
        for function in starts.filter_map(|it| program.function_at(source, it)) {
            let assigned = function.ast.exprs().filter_map(|(_, it)| match it.kind {
                ExprKind::Assign { operator: "=", target, value } => Some((place(&function, target)?, value)),
                _ => None,
            });
            let initial = function.all_initialized_fields();
            let stores = assigned.chain(initial.map(|(field, value)| (Word::Field(field.name), value)));
            all.extend(stores.filter_map(|(to, value)| {
                Some((to, function.linear_memory_field(function.uncast(value))?.1))
            }));
        }
    }
    all
}

/// The field of a linear memory that `expr` is, or is a copy of.
pub fn memory_field(cached: &Cached, function: &Function, expr: ExprId) -> Option<Name> {
    let copied = || {
        let field = *cached.get(&place(function, expr)?)?;
        (function.unit.is_pointer(&function.type_of(expr)) == (field == wasm2c::MEMORY_DATA)).then_some(field)
    };
    function.linear_memory_field(expr).map(|it| it.1).or_else(copied)
}

fn place(function: &Function, expr: ExprId) -> Option<Word> {
    match function[expr].kind {
        ExprKind::Member { field, .. } => Some(Word::Field(field)),
        ExprKind::Global(name) => Some(Word::Plain(name)),
        _ => None,
    }
}
