//! How much a use reads or writes through a pointer.

use super::{MOST_DEPTH, Need, UseNeed, use_of};
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type, Use, UseKind};
use crate::checks::{self, Conversion, Parameter, Shape};
use crate::finding::{Capability, Check, Class, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::{self, Expr};
use crate::repair::syntax;

pub fn demand(context: &Context, value: ExprId) -> Result<UseNeed, Refusal> {
    let function = &*context.function;
    let Some(used) = use_of(function, value) else {
        let need = by_type(context, function, &function.type_of(value));
        return Ok(UseNeed { need, accepts_null: !crashed_on_null(context), whole_loop: None });
    };
    of_use(context, function, used, 0).ok_or_else(|| {
        Refusal::Unfit(format!(
            "The extent of the access through `{}` has side effects, so a check cannot work it out first.",
            function.text(value)
        ))
    })
}

/// The report shows that NULL is no honest value, whatever the source leaves open.
pub fn crashed_on_null(context: &Context) -> bool {
    let digits = context.finding.value.as_deref().map(|value| value.trim_start_matches("0x"));
    match digits {
        Some(digits) => digits.bytes().all(|digit| digit == b'0'),
        None => context.finding.capabilities == [Capability::Null],
    }
}

pub fn by_type(context: &Context, function: &Function, ty: &Type) -> Need {
    let (unit, check) = (&function.unit, context.finding.check);
    let is_opaque = unit.pointee(ty).is_none_or(|target| !unit.is_complete(&target));
    match () {
        () if unit.signature(ty).is_some() => Need::Code,
        () if syntax::is_stream(function, ty) => Need::Stream,
        () if check == Some(Check::String) && (unit.is_string(ty) || is_opaque) => Need::String,
        () if check == Some(Check::Format) || (context.finding.class == Some(Class::Handle) && is_opaque) => {
            Need::Opaque
        }
        () => Need::Object { size: None, is_write: check == Some(Check::Writable) },
    }
}

fn of_use(context: &Context, function: &Function, used: Use, depth: usize) -> Option<UseNeed> {
    match used.kind {
        UseKind::Call => Some(Need::Code.into()),
        UseKind::Deref { is_write } => access(context, function, used, is_write),
        UseKind::Argument(index) => argument(context, function, used, index, depth),
        _ => Some(by_type(context, function, &function.type_of(used.operand)).into()),
    }
}

fn access(context: &Context, function: &Function, used: Use, is_write: bool) -> Option<UseNeed> {
    let unit = &function.unit;
    let (pointer, index) = match function[used.at].kind {
        ExprKind::Index { base, index } => (base, Some(index)),
        ExprKind::Member { base, .. } | ExprKind::Deref(base) => match function[base].kind {
            ExprKind::Binary("+", base, offset) => (base, Some(offset)),
            _ => (base, None),
        },
        _ => (used.operand, None),
    };
    let index = index.filter(|&index| function.constant(index) != Some(0));
    let (ty, own) = (function.type_of(pointer), function.type_of(used.operand));
    let target = unit.pointee(&ty).unwrap_or_default();
    let is_recast = unit.pointee(&own).is_none_or(|own| unit.resolve(&own) != unit.resolve(&target));
    let size = target.declare("").filter(|_| is_recast).map(Expr::size_of_type);
    if let Some(walk) = walk_to_terminator(function, used).filter(|_| !is_write && !is_recast) {
        let need = match () {
            () if unit.is_pointer(&target) => Some(Need::Vector { has_strings: unit.is_string(&target) }),
            () => unit.layout(&target).filter(|it| it.size == 1).map(|_| Need::String),
        };
        if let Some(need) = need {
            return Some(UseNeed { need, accepts_null: false, whole_loop: Some(walk) });
        }
    }
    let Some(index) = index else {
        // The first slot of a vector that a later loop walks.
        let value = Expr::of(function, used.operand);
        let is_walk = |it: &Use| {
            it.operand > used.operand
                && value.is_at(function, it.operand)
                && walk_to_terminator(function, *it).is_some()
        };
        if !is_write && !is_recast && unit.is_pointer(&target) && function.uses().iter().any(is_walk) {
            return Some(Need::Vector { has_strings: unit.is_string(&target) }.into());
        }
        let is_string = !is_write && context.finding.check == Some(Check::String) && unit.is_string(&own);
        return Some(if is_string { Need::String } else { Need::Object { size, is_write } }.into());
    };
    if let Some((whole_loop, count)) = counted_loop(function, used, index) {
        let may_be_empty = count.as_number().is_none_or(|it| it <= 0);
        let need = Need::Array { count, size, is_write, may_be_empty };
        return Some(UseNeed { need, accepts_null: false, whole_loop: Some(whole_loop) });
    }
    let index = match function[index].kind {
        _ if syntax::is_pure(function, index) => Expr::of(function, index),
        ExprKind::Step { target, is_up } if syntax::is_pure(function, target) => {
            let step = if is_up { 1 } else { -1 };
            Expr::of(function, target).plus(if expr::steps_first(function, index) { step } else { 0 })
        }
        _ => return None,
    };
    // An offset from the value counts in the value's own elements.
    let need = if is_recast {
        let count = index.plus(1);
        Need::Array { count, size, is_write, may_be_empty: false }
    } else {
        Need::Element { index, size, is_write }
    };
    Some(need.into())
}

/// The loop around the access that goes on until an element is NULL or 0, and only ever moves forward.
fn walk_to_terminator(function: &Function, used: Use) -> Option<StmtId> {
    let value = Expr::of(function, used.operand);
    let mut loops =
        function.statements_around(used.at).filter(|&it| syntax::loop_body(function, it).is_some());
    loops.find(|&stmt| {
        let Some(condition) = syntax::condition(function, stmt) else { return false };
        let mut conjuncts = vec![condition];
        while let Some(&ExprKind::Binary("&&", first, _)) = conjuncts.last().map(|&it| &function[it].kind) {
            conjuncts.push(first);
        }
        let (element, goes_on) = syntax::null_test(function, conjuncts[conjuncts.len() - 1]);
        let element = match function[element].kind {
            ExprKind::Binary("!=", element, end) if function.text(end) == r"'\0'" => element,
            _ => element,
        };
        let walks = |it: &Use| {
            let is_element = matches!(function[it.at].kind, ExprKind::Index { .. } | ExprKind::Deref(_));
            it.at == element && is_element && value.is_at(function, it.operand)
        };
        let is_reassigned = syntax::exprs_in(function, function[stmt].span).any(|it| {
            matches!(function[it].kind, ExprKind::Assign { operator: "=", .. })
                && syntax::modifies(function, it, &value)
        });
        goes_on && !is_reassigned && function.uses().iter().any(walks)
    })
}

/// For `p[i]` in `for (i = 0; i < n; i++)`, where every turn gets to it: the loop and `n`.
fn counted_loop(function: &Function, used: Use, index: ExprId) -> Option<(StmtId, Expr)> {
    let position = crate::repair::position::Position::of(function, used.operand)?;
    let mut outer = syntax::around(function, position.stmt).skip(1);
    let stmt = outer.find(|&it| !matches!(function[it].kind, StmtKind::Block(_)))?;
    let StmtKind::For { condition: Some(condition), step: Some(step), body, .. } = function[stmt].kind else {
        return None;
    };
    let ExprKind::Binary("<", counter, limit) = function[condition].kind else { return None };
    let (counter, count) = (Expr::of(function, counter), Expr::of(function, limit));
    let is_invariant = |code: &Expr| syntax::is_invariant(function, function[stmt].span, code);
    let fits = matches!(function[step].kind, ExprKind::Step { is_up: true, .. })
        && syntax::modifies(function, step, &counter)
        && counter.is_at(function, index)
        && syntax::is_invariant(function, function[body].span, &counter)
        && position.preconditions.is_empty()
        && !syntax::may_jump(function, body)
        && syntax::is_pure(function, limit)
        && syntax::is_pure(function, used.operand)
        && is_invariant(&count)
        && is_invariant(&Expr::of(function, used.operand));
    fits.then_some((stmt, count))
}

fn argument(
    context: &Context,
    function: &Function,
    used: Use,
    index: usize,
    depth: usize,
) -> Option<UseNeed> {
    let arguments = function.arguments(used.at);
    let length = |&at: &ExprId| syntax::is_pure(function, at).then(|| Expr::of(function, at));
    match checks::conversion(function, used.at, index) {
        Some(Conversion::String) => return Some(Need::String.into()),
        Some(Conversion::Prefix) => {
            let all =
                checks::Contracts::new(context.program, context.policy).requirements(function, used).all;
            return all.iter().find_map(|it| match it {
                checks::Requirement::Memory { shape: Shape::Prefix, size: Some(size), .. } => match *size {
                    checks::Amount::Number(limit) => Some(Need::Prefix(Expr::number(limit)).into()),
                    _ => Some(Need::Prefix(length(&size.operand()?)?).into()),
                },
                _ => None,
            });
        }
        _ => {}
    }
    let name = function.callee(used.at);
    let ty = function.type_of(used.operand);
    let parameter = checks::library_parameter(function, used.at, index).filter(|it| *it != Parameter::Other);
    let Some(parameter) = parameter else {
        let callee = name.and_then(|name| context.program.definition(name, function));
        let inside =
            callee.filter(|_| depth < MOST_DEPTH).and_then(|it| of_parameter(context, &it, index, depth));
        return Some(inside.unwrap_or_else(|| UseNeed {
            need: by_type(context, function, &ty),
            accepts_null: !crashed_on_null(context),
            whole_loop: None,
        }));
    };
    let parameters = (0..).map_while(|at| checks::library_parameter(function, used.at, at)).zip(arguments);
    let lengths = parameters.filter(|(it, _)| *it == Parameter::Length).map(|(_, at)| at);
    let lengths: Vec<_> = lengths.collect();
    let is_write = parameter == Parameter::Memory(Shape::Writable);
    let need = match (parameter, &lengths[..]) {
        (Parameter::Memory(Shape::String) | Parameter::Memory(Shape::Format), _) => Need::String,
        (Parameter::Memory(Shape::Prefix), [limit]) => Need::Prefix(length(limit)?),
        (Parameter::Memory(Shape::Stream), _) => Need::Stream,
        (Parameter::Memory(Shape::Block), _) => {
            let need = Need::Object { size: Some(Expr::number(1)), is_write: false };
            return Some(UseNeed { need, accepts_null: true, whole_loop: None });
        }
        (Parameter::Memory(Shape::Readable) | Parameter::Memory(Shape::Writable), [size]) => {
            Need::Object { size: Some(length(size)?), is_write }
        }
        (Parameter::Memory(Shape::Readable) | Parameter::Memory(Shape::Writable), [size, count]) => {
            Need::Array { count: length(count)?, size: Some(length(size)?), is_write, may_be_empty: false }
        }
        (Parameter::Memory(Shape::Writable), []) if name?.ends_with("cpy") && arguments.len() == 2 => {
            let size = Expr::call("strlen", [length(&arguments[1])?]).plus(1);
            Need::Object { size: Some(size), is_write }
        }
        _ => Need::Object { size: None, is_write },
    };
    let need = match (need, function[function.uncast(arguments[index])].kind.children().as_slice()) {
        // `p + n` is used from there on, and a check from `p` would stop short.
        (Need::Object { size: Some(size), is_write }, &[base, offset])
            if used.is_changed && base == used.operand =>
        {
            Need::Element { index: length(&offset)?, size: Some(size), is_write }
        }
        (need, _) => need,
    };
    // `snprintf(NULL, 0, ...)` measures, and `fflush(NULL)` flushes all.
    let accepts_null = name?.ends_with("snprintf") && is_write || name? == "fflush";
    Some(UseNeed { need, accepts_null: accepts_null && !crashed_on_null(context), whole_loop: None })
}

/// The most that `callee` demands of a parameter, in terms that its caller can use.
fn of_parameter(context: &Context, callee: &Function, index: usize, depth: usize) -> Option<UseNeed> {
    let parameter = Expr::variable(callee, *callee.parameters.get(index)?);
    let is_parameter = |expr| parameter.is_at(callee, expr);
    let uses = callee.uses().iter().filter(|it| is_parameter(it.operand));
    let demands: Vec<_> =
        uses.filter_map(|&it| Some((it, of_use(context, callee, it, depth + 1)?))).collect();
    let is_tested = syntax::exprs_in(callee, callee.span)
        .any(|it| is_parameter(it) && syntax::is_null_tested(callee, it));
    let first_jump =
        syntax::statements(callee, callee.body).into_iter().find(|&it| syntax::may_jump(callee, it));
    let is_certain = |used: &Use| {
        crate::repair::position::Position::of(callee, used.operand).is_some_and(|it| {
            it.preconditions.is_empty()
                && callee[it.stmt].parent == Some(callee.body)
                && first_jump.is_none_or(|jump| it.stmt <= jump)
        })
    };
    let rejects_null =
        !is_tested && demands.iter().any(|(it, demand)| !demand.accepts_null && is_certain(it));
    let is_walked = syntax::is_text(callee, &callee[callee.parameters[index]].ty)
        && !callee.parameters.iter().any(|&it| callee.unit.is_integer(&callee[it].ty));
    let needs = demands.into_iter().map(|(used, demand)| match demand.need.without_operands() {
        // Text that is read a character at a time, with no length beside it, is read up to its end.
        Need::Object { is_write: false, .. } if is_walked => Need::String,
        // Memory that the callee only sometimes writes may honestly be read-only.
        Need::Object { size, is_write } => Need::Object { size, is_write: is_write && is_certain(&used) },
        need => need,
    });
    let need = needs.max_by_key(|need| match need {
        Need::Object { is_write, .. } => u8::from(*is_write),
        _ => 2,
    })?;
    Some(UseNeed { need, accepts_null: !rejects_null && !crashed_on_null(context), whole_loop: None })
}
