//! Which pointers of a library that is linked into the program can lead to its own static variables.
//!
//! Nothing tells those from the host's at run time. So a check admits them only if the library's source hands one out.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Entry;
use crate::c::{ExprId, ExprKind, Function, Name, Program, Root, Step, StmtKind, Type, Unit};
use crate::checks::Call;
use crate::paths::is_c_unit;
use crate::policy::Compartment;
use crate::policy::layer::Clause;

/// How many calls deep a function's own variables are looked for.
const MOST_DEPTH: usize = 6;

/// What a pointer leads to, as far as it has to agree between a variable and a value that crosses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Bytes,
    Number,
    Pointer,
    Record(Name),
}

type Kinds = FxHashSet<Kind>;

pub struct Statics<'a> {
    program: &'a Program,
    compartment: &'a Compartment,
    /// Those whose addresses are put where any function can find them, or are passed to one that is not known.
    stored: Kinds,
}

fn kind(unit: &Unit, ty: &Type) -> Option<Kind> {
    match unit.resolve(ty) {
        Type::Array(element, _) => kind(unit, &element),
        Type::Number(number) => Some(if number.bytes == 1 { Kind::Bytes } else { Kind::Number }),
        Type::Pointer(_) => Some(Kind::Pointer),
        own => Some(Kind::Record(unit.record(&own)?.key)),
    }
}

/// The variable with static storage that `expr` is, unless it is a constant that holds no address.
fn variable(function: &Function, expr: ExprId) -> Option<Type> {
    let ty = match function[expr].kind {
        ExprKind::Local(var) => function[var].is_static.then(|| function[var].ty.clone())?,
        ExprKind::Global(name) => function.unit.object(name)?.ty,
        _ => return None,
    };
    let element = std::iter::successors(Some(ty.clone()), |it| match it {
        Type::Array(element, _) => Some((**element).clone()),
        _ => None,
    });
    let is_plain = matches!(kind(&function.unit, &ty), Some(Kind::Bytes | Kind::Number));
    (!(is_plain && element.into_iter().any(|it| function.unit.is_const(&it)))).then_some(ty)
}

/// Each address of such a variable that leaves its expression: what it leads to, and whether it only goes to the caller.
fn escapes(function: &Function) -> impl Iterator<Item = (Kind, bool)> {
    function.ast.exprs().filter_map(|(expr, _)| {
        variable(function, expr)?;
        let is_part = |outer: ExprId| match function[outer].kind {
            ExprKind::Member { is_arrow, .. } => !is_arrow,
            ExprKind::Index { base, .. } => {
                function[base].span.contains(function[expr].span) && function.array_length(base).is_some()
            }
            _ => false,
        };
        let object = function.ancestors(expr).take_while(|&it| it == expr || is_part(it)).last()?;
        let (ty, outer) = (function.type_of(object), function[object].parent);
        let is_array = matches!(function.unit.resolve(&ty), Type::Array(..));
        let start = outer
            .filter(|&it| matches!(function[it].kind, ExprKind::AddressOf(_)))
            .or(is_array.then_some(object))?;
        let passes_on = |it: ExprId| match function[it].kind {
            ExprKind::Cast(..) | ExprKind::Conditional { .. } | ExprKind::Binary("+" | "-", ..) => true,
            _ => Call::built_in(function, it).is_some_and(|it| it.contract.returned_parameter().is_some()),
        };
        let address = function.ancestors(start).take_while(|&it| it == start || passes_on(it)).last()?;
        let is_local = match function[address].parent.map(|it| (it, &function[it].kind)) {
            None => (!matches!(function[function[address].stmt?].kind, StmtKind::Expr(_))).then_some(true)?,
            Some((_, &ExprKind::Assign { target, .. })) => {
                matches!(function[target].kind, ExprKind::Deref(_))
                    || function.path(target).is_some_and(|it| {
                        matches!(it.root, Root::Local(_)) && !it.steps.contains(&Step::Deref)
                    })
            }
            Some((call, ExprKind::Call { .. })) => {
                Call::built_in(function, call).is_none().then(|| function.callee(call).is_some())?
            }
            Some((_, ExprKind::List(_))) => false,
            _ => return None,
        };
        Some((kind(&function.unit, &ty)?, is_local))
    })
}

impl<'a> Statics<'a> {
    pub fn new(program: &'a Program, compartment: &'a Compartment) -> Self {
        let sources =
            program.summed_up().filter(|it| is_c_unit(&it.name) && compartment.holds_source(&it.name));
        let functions = sources
            .flat_map(|source| source.defined().filter_map(move |it| program.function(source, it, None)));
        let stored =
            functions.flat_map(|it| Vec::from_iter(escapes(&it).filter(|it| !it.1))).map(|it| it.0).collect();
        Self { program, compartment, stored }
    }

    /// Those that `function` returns or stores through a pointer, itself or through the callees whose pointers it gets.
    fn handed_out(&self, function: &Arc<Function>, depth: usize, seen: &mut FxHashSet<Name>) -> Kinds {
        let mut all = Kinds::from_iter(escapes(function).map(|it| it.0));
        let gives_pointer = |&call: &ExprId| function.unit.is_pointer(&function.type_of(call));
        for name in function.calls().filter(gives_pointer).filter_map(|it| function.callee(it)) {
            let callee =
                self.program.definition(name, function).filter(|_| depth < MOST_DEPTH && seen.insert(name));
            all.extend(callee.iter().flat_map(|it| self.handed_out(it, depth + 1, seen)));
        }
        all
    }
}

impl Entry<'_> {
    pub(super) fn can_be_static(&self, clause: &Clause) -> bool {
        let Some(statics) =
            self.interface.statics.as_ref().filter(|_| clause.is_of_memory() && !clause.is_freed)
        else {
            return false;
        };
        let (program, unit, name) = (statics.program, &self.prototype.unit, self.prototype.name);
        let own = program.files_defining(name).filter(|it| statics.compartment.holds_source(&it.name));
        let own = Vec::from_iter(own.filter_map(|it| program.function(it, name, None)));
        let mut all = statics.stored.clone();
        all.extend(own.iter().flat_map(|it| statics.handed_out(it, 0, &mut FxHashSet::default())));
        let target = self.prototype.type_of(&clause.subject).and_then(|it| unit.pointee(&it));
        let inner = target.as_ref().and_then(|it| unit.pointee(it));
        let kinds = Vec::from_iter(target.iter().chain(&inner).filter_map(|it| kind(unit, it)));
        statics.compartment.patterns().1.is_empty()
            || if kinds.is_empty() { !all.is_empty() } else { kinds.iter().any(|it| all.contains(it)) }
    }
}
