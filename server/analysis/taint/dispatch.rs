//! The calls that do not name their callee, or its parameter: through a pointer of the victim's to one of its own
//! functions, into a new thread or a comparator, and into `...`.

use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use super::body::Body;
use super::limits::Limits;
use super::pointers::{Direction, Holder, Named, Pointers, function_symbol, innermost, is_called, tables};
use super::scope::Scope;
use crate::analysis::interface::address;
use crate::c::{ExprId, ExprKind, Function, Key, Type, Word};

type Call = (Arc<Function>, ExprId);

/// What a search has found, and whether it has read all that it had to.
type Found<T> = (Arc<[T]>, bool);

/// The answers so far, by the address of the parsed function and the search's budget. A search can read much of the
/// project, so a run with a focus makes none.
#[derive(Default)]
pub struct Dispatch {
    callees: DashMap<(usize, ExprId, usize), Found<Named>, FxBuildHasher>,
    calls: DashMap<(usize, usize), Found<Call>, FxBuildHasher>,
}

impl Dispatch {
    /// The functions whose address the expression `pointer` can be.
    pub fn callees(
        &self,
        scope: &Scope,
        function: &Arc<Function>,
        pointer: ExprId,
        limits: &Limits,
    ) -> Found<Named> {
        let key = (address(function), pointer, limits.functions);
        let known = self.callees.get(&key).map(|it| it.clone());
        if known.is_some() || scope.extent.focus.is_some() {
            return known.unwrap_or((Arc::default(), true));
        }
        let mut pointers = Pointers::new(scope, Direction::Backwards);
        pointers.budget = limits.functions;
        pointers.read_function(function);
        pointers.read_spelling(&table_keys(function));
        let starts = pointers.holders(function, pointer);
        let all = pointers.functions(&starts).into();
        self.callees.entry(key).or_insert((all, !pointers.is_cut_short)).clone()
    }

    /// The calls that can reach `function` through a pointer. `readers` are the functions that spell its name.
    pub fn calls(
        &self,
        scope: &Scope,
        function: &Function,
        readers: &[Arc<Body>],
        limits: &Limits,
    ) -> Found<Call> {
        let key = (address(function), limits.functions);
        let known = self.calls.get(&key).map(|it| it.clone());
        if known.is_some() || scope.extent.focus.is_some() {
            return known.unwrap_or((Arc::default(), true));
        }
        let mut pointers = Pointers::new(scope, Direction::Forwards);
        pointers.budget = limits.functions;
        for reader in readers.iter().map(|it| &it.function) {
            let is_it = |kind: &ExprKind| matches!(*kind, ExprKind::Global(name) if name == function.name);
            if reader.ast.exprs().any(|(id, it)| is_it(&it.kind) && !is_called(reader, id)) {
                pointers.read_function(reader);
            }
        }
        pointers.read_tables(&tables(scope, &[Word::Plain(function.name).into()]));
        let holders = pointers.reach(&[Holder::Function(function_symbol(&function.source, function.name))]);
        let all = holders.iter().filter_map(|it| pointers.calls.get(it)).flatten().cloned().collect();
        self.calls.entry(key).or_insert((all, !pointers.is_cut_short)).clone()
    }
}

/// The keys of the initializers that can fill the function's tables by position, and so without a field's name.
fn table_keys(function: &Function) -> Vec<Key> {
    let (unit, mut keys) = (&function.unit, Vec::new());
    let is_code =
        |it: ExprId| matches!(unit.resolve(&innermost(unit, &function.type_of(it))), Type::Function(_));
    let fields =
        function.ast.exprs().filter(|(id, it)| matches!(it.kind, ExprKind::Member { .. }) && is_code(*id));
    for (field, _) in fields {
        for whole in std::iter::successors(Some(field), |&it| function[it].kind.children().first().copied()) {
            let Some(record) = unit.record(&innermost(unit, &function.type_of(whole))) else { continue };
            keys.extend(unit.typedefs_of(&record).into_iter().chain([record.key]).map(Key::initialized));
            if let ExprKind::Global(name) = function[whole].kind {
                keys.push(Key::initialized(name));
            }
        }
    }
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// A function of the victim's that the C library calls with the arguments of one of its own calls.
pub struct Relay {
    pub routine: ExprId,
    /// For each of its parameters, the argument that it is, or points into.
    pub arguments: &'static [usize],
}

pub fn relay(function: &Function, call: ExprId) -> Option<Relay> {
    let (routine, arguments): (usize, &[usize]) = match function.callee(call)?.as_str() {
        "pthread_create" => (2, &[3]),
        "thrd_create" => (1, &[2]),
        "qsort" => (3, &[0, 0]),
        "qsort_r" => (3, &[0, 0, 4]),
        "bsearch" | "lfind" | "lsearch" => (4, &[0, 1]),
        "tsearch" | "tfind" | "tdelete" => (2, &[0, 0]),
        _ => return None,
    };
    Some(Relay { routine: *function.arguments(call).get(routine)?, arguments })
}

/// The calls of `va_arg` that can take a number, or else a pointer.
pub fn variadic_arguments(function: &Function, is_number: bool) -> impl Iterator<Item = ExprId> {
    function.calls().filter(move |&call| {
        function.callee(call).is_some_and(|it| matches!(it.as_str(), "va_arg" | "__builtin_va_arg"))
            && (!is_number || !function.text(call).trim_end_matches([')', ' ']).ends_with('*'))
    })
}
