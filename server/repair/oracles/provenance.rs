//! Where a pointer can come from. A check of ownership refuses the victim's own memory, so it may only stand where
//! the value is always the attacker's: not after `if (!name) name = "default";`, nor in a helper that others call too.

use std::sync::Arc;

use crate::analysis::Attack;
use crate::c::{ExprId, ExprKind, Function, Name, Type, VarId};
use crate::checks::Call;
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::syntax;

/// How many assignments, calls and returns a pointer is followed back through.
const MOST_STEPS: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Attacker,
    /// It is an offset into this linear memory, which is spelled as a pointer.
    LinearMemory(Expr),
}

/// `None` unless all that `expr` can be, besides NULL, has one origin.
pub fn origin(context: &Context, expr: ExprId) -> Option<Origin> {
    let all = Search { context, seen: &mut Vec::new() }.of(&context.function, expr, MOST_STEPS)?;
    all.first().filter(|first| all.iter().all(|it| it == *first)).cloned()
}

/// Whether only the victim knows what lies behind such a pointer, which the attacker then only keeps and hands back.
pub fn is_victims_type(context: &Context, ty: &Type) -> bool {
    let unit = &context.function.unit;
    let record = unit.pointee(ty).and_then(|it| unit.record(&it));
    let attack = Attack::of(context.policy, context.finding);
    record.zip(attack).is_some_and(|(record, attack)| !attack.knows_record(unit, &record))
}

/// The values that `function` gives the variable with `=` or in its declaration.
pub fn assigned(function: &Function, is_target: impl Fn(ExprId) -> bool) -> Vec<ExprId> {
    let value = |it: ExprId| match function[it].kind {
        ExprKind::Assign { operator: "=", target, value } if is_target(target) => Some(value),
        _ => None,
    };
    function.ast.exprs().filter_map(|it| value(it.0)).collect()
}

/// The calls of a `static` function that is only ever called by name.
pub fn all_calls(context: &Context, callee: &Function) -> Option<Vec<(Arc<Function>, ExprId)>> {
    let source = Some(&callee.source).filter(|it| it.name.ends_with(".c") && !it.exports(callee.name))?;
    let callers = context.functions_spelling(source, callee.name)?.into_iter();
    let calls = Vec::from_iter(callers.flat_map(|own| {
        let calls = Vec::from_iter(own.calls().filter(|&it| own.callee(it) == Some(callee.name)));
        calls.into_iter().map(move |it| (own.clone(), it))
    }));
    (!source.takes_address(callee.name)).then_some(calls)
}

struct Search<'a> {
    context: &'a Context<'a>,
    /// The variables and fields that are being followed. One that is given itself gains no origin by that.
    seen: &'a mut Vec<(Name, Name)>,
}

type Origins = Option<Vec<Origin>>;

impl Search<'_> {
    fn of(&mut self, function: &Arc<Function>, expr: ExprId, steps: usize) -> Origins {
        let (steps, expr) = (steps.checked_sub(1)?, function.uncast(expr));
        let is_pointer = |it: ExprId| function.unit.pointee(&function.type_of(it)).is_some();
        if let Some(memory) = function.linear_memory_of(expr) {
            let spelled = Expr::of(function, memory);
            return Some(vec![Origin::LinearMemory(if is_pointer(memory) {
                spelled
            } else {
                spelled.prefixed("&")
            })]);
        }
        match function[expr].kind {
            _ if function.constant(expr) == Some(0) => Some(Vec::new()),
            ExprKind::Local(var) => self.of_variable(function, var, steps),
            ExprKind::Call { .. } => self.of_call(function, expr, steps),
            ExprKind::Binary("+" | "-", left, right) => {
                self.of(function, if is_pointer(right) { right } else { left }, steps + 1)
            }
            ExprKind::Assign { operator: "=", value: inner, .. }
            | ExprKind::Assign { target: inner, .. }
            | ExprKind::Step { target: inner, .. }
            | ExprKind::Comma(_, inner) => self.of(function, inner, steps + 1),
            ExprKind::Conditional { condition, then, otherwise } => {
                self.of_all([then.unwrap_or(condition), otherwise].map(|it| (function.clone(), it)), steps)
            }
            ExprKind::AddressOf(inner) => self.of(function, holder(function, inner)?, steps),
            ExprKind::Member { .. }
                if matches!(function.unit.resolve(&function.type_of(expr)), Type::Array(..)) =>
            {
                self.of(function, holder(function, expr)?, steps)
            }
            ExprKind::Global(name) => self.of_stored(function, name, false, steps),
            ExprKind::Member { .. } | ExprKind::Index { .. } | ExprKind::Deref(_) => {
                let behind = holder(function, expr).filter(|&it| {
                    !is_victims_type(&self.context.within(function.clone()), &function.type_of(it))
                });
                let behind = behind.and_then(|it| self.of(function, it, steps)).filter(|it| !it.is_empty());
                match function[expr].kind {
                    ExprKind::Member { field, .. } if behind.is_none() => {
                        self.of_stored(function, field, true, steps)
                    }
                    // The victim may store a pointer of its own there.
                    _ => {
                        let (mut all, behind) =
                            (behind?, holder(function, expr).map(|it| Expr::of(function, it)));
                        if let ExprKind::Member { field, .. } = function[expr].kind {
                            all.extend(self.of_stored(function, field, true, steps)?);
                        } else {
                            let is_beside =
                                |it| holder(function, it).map(|it| Expr::of(function, it)) == behind;
                            let stored =
                                assigned(function, is_beside).into_iter().map(|it| (function.clone(), it));
                            all.extend(self.of_all(stored, steps)?);
                        }
                        Some(all)
                    }
                }
            }
            _ => None,
        }
    }

    fn of_all(&mut self, all: impl IntoIterator<Item = (Arc<Function>, ExprId)>, steps: usize) -> Origins {
        let each = all.into_iter().map(|(function, it)| self.of(&function, it, steps));
        Some(each.collect::<Option<Vec<_>>>()?.concat())
    }

    fn is_new(&mut self, key: (Name, Name)) -> bool {
        let is_new = !self.seen.contains(&key);
        self.seen.extend(is_new.then_some(key));
        is_new
    }

    fn of_variable(&mut self, function: &Arc<Function>, var: VarId, steps: usize) -> Origins {
        let is_own = |it: ExprId| matches!(function[it].kind, ExprKind::Local(own) if own == var);
        if matches!(function.unit.resolve(&function[var].ty), Type::Array(..)) {
            return None;
        } else if !self.is_new((function.name, function[var].name)) {
            return Some(Vec::new());
        }
        let values = function[var].init.into_iter().chain(assigned(function, is_own));
        let mut all = self.of_all(values.map(|it| (function.clone(), it)), steps)?;
        all.extend(self.of_addresses(function, is_own)?);
        if let Some(index) = function.parameters.iter().position(|&it| it == var) {
            all.extend(self.of_parameter(function, index, steps)?);
        }
        self.seen.pop();
        Some(all)
    }

    /// Only the attacker may be given the address of a place.
    fn of_addresses(&self, function: &Function, is_own: impl Fn(ExprId) -> bool) -> Origins {
        let taken = function
            .ast
            .exprs()
            .filter(|(_, it)| matches!(it.kind, ExprKind::AddressOf(inner) if is_own(inner)));
        let origin = |(it, _)| {
            let call = function[syntax::with_casts(function, it)].parent?;
            self.context.is_crossing(function, call).then_some(Origin::Attacker)
        };
        taken.map(origin).collect()
    }

    fn of_parameter(&mut self, function: &Arc<Function>, index: usize, steps: usize) -> Origins {
        let is_entry = self.context.finding.entry.as_deref() == Some(&function.name);
        // The victim may call its own entry too.
        if is_entry && !syntax::calls_by_name(&function.source, function.name) {
            return Some(vec![Origin::Attacker]);
        }
        let calls = all_calls(self.context, function)?.into_iter();
        let arguments =
            calls.map(|(caller, it)| caller.arguments(it).get(index).map(|&it| (caller.clone(), it)));
        let all = self.of_all(arguments.collect::<Option<Vec<_>>>()?, steps)?;
        all.iter().all(is_named_everywhere).then_some(all)
    }

    fn of_call(&mut self, function: &Arc<Function>, call: ExprId, steps: usize) -> Origins {
        if self.context.is_crossing(function, call) {
            return self
                .of_all(echoes(function, call).map(|it| (function.clone(), it)), steps)
                .map(|it| [vec![Origin::Attacker], it].concat());
        } else if let Some(known) = Call::built_in(function, call) {
            return self.of(function, known.argument(known.contract.returned_parameter()?)?, steps);
        }
        let callee = self.context.program.definition(function.callee(call)?, function)?;
        let all = self.of_all(callee.returned_values().map(|it| (callee.clone(), it)), steps)?;
        let in_caller = |origin| match origin {
            Origin::LinearMemory(memory) => {
                Some(Origin::LinearMemory(as_caller_spells(&memory, &callee, (function, call))?))
            }
            other => Some(other),
        };
        all.into_iter().map(in_caller).collect()
    }

    /// For a global variable or a field of the victim's: all that any of its files stores there.
    fn of_stored(&mut self, function: &Function, name: Name, is_field: bool, steps: usize) -> Origins {
        let (context, mut all) = (self.context, Vec::new());
        if !self.is_new((Name::default(), name)) {
            return Some(all);
        }
        let declaration = function.unit.object(name).filter(|_| !is_field);
        if declaration.is_some_and(|it| {
            !function.unit.is_pointer(&it.ty) || it.declared_in.lexemes(it.span()).any(|it| it.1 == b"=")
        }) {
            return None;
        }
        for source in context.victims_sources() {
            for own in context.functions_spelling(source, name)? {
                let is_own = |it: ExprId| match own[it].kind {
                    ExprKind::Member { field, .. } => is_field && field == name,
                    ExprKind::Global(global) => !is_field && global == name,
                    _ => false,
                };
                let initial = own.all_initialized_fields();
                let initial = initial.filter(|(field, _)| is_field && field.name == name).map(|it| it.1);
                let values = assigned(&own, is_own).into_iter().chain(initial);
                all.extend(self.of_all(values.map(|it| (own.clone(), it)), steps)?);
                all.extend(self.of_addresses(&own, is_own)?);
            }
        }
        self.seen.pop();
        // What the victim never sets, the attacker has.
        if all.is_empty() {
            all.push(Origin::Attacker);
        }
        all.iter().all(is_named_everywhere).then_some(all)
    }
}

/// The arguments that an honest callee may give back as its result, as a look-up does with its default.
pub fn echoes(function: &Function, call: ExprId) -> impl Iterator<Item = ExprId> {
    let target = |it: ExprId| {
        function.unit.pointee(&function.type_of(it)).map(|it| function.unit.resolve(&it).declare(""))
    };
    function
        .arguments(call)
        .iter()
        .copied()
        .filter(move |&it| target(it).is_some() && target(it) == target(call))
}

/// The pointer through which `object` is reached.
fn holder(function: &Function, object: ExprId) -> Option<ExprId> {
    match function[object].kind {
        ExprKind::Member { base, is_arrow: false, .. } => holder(function, base),
        ExprKind::Member { base, .. } | ExprKind::Index { base, .. } | ExprKind::Deref(base) => Some(base),
        _ => None,
    }
}

fn is_named_everywhere(origin: &Origin) -> bool {
    !matches!(origin, Origin::LinearMemory(memory) if memory.has_local())
}

/// `memory` of `callee`, with the values of its locals and the arguments of the call in their places.
fn as_caller_spells(memory: &Expr, callee: &Function, (caller, call): (&Function, ExprId)) -> Option<Expr> {
    let mut memory = memory.clone();
    for (var, own) in callee.ast.vars().collect::<Vec<_>>().into_iter().rev() {
        let variable = Expr::variable(callee, var);
        if memory.reads(&variable) {
            (!syntax::is_modified_in(callee, callee.span, &variable)).then_some(())?;
            let value = match callee.parameters.iter().position(|&it| it == var) {
                Some(index) => Expr::of(
                    caller,
                    *caller.arguments(call).get(index).filter(|&&it| syntax::is_pure(caller, it))?,
                ),
                None => Expr::of(callee, own.init?),
            };
            memory = memory.replace(&variable, &value);
        }
    }
    Some(memory)
}
