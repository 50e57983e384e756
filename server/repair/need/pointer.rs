//! How much a use reads or writes through a pointer.

use super::{Demand, MOST_DEPTH, Need, use_of};
use crate::c::library::{self, Conversion, Parameter};
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type, Use, UseKind};
use crate::finding::{Capability, Check, Class, Refusal};
use crate::repair::{Scene, code, syntax};

pub fn demand(scene: &Scene, value: ExprId) -> Result<Demand, Refusal> {
    let function = &*scene.function;
    let Some(used) = use_of(function, value) else {
        let need = by_type(scene, function, &function.type_of(value));
        return Ok(Demand { need, accepts_null: !crashed_on_null(scene), whole_loop: None });
    };
    of_use(scene, function, used, 0).ok_or_else(|| {
        Refusal::Unfit(format!(
            "The extent of the access through `{}` has side effects, so a check cannot work it out first.",
            function.text(value)
        ))
    })
}

/// The report shows that NULL is no honest value, whatever the source leaves open.
pub fn crashed_on_null(scene: &Scene) -> bool {
    let digits = scene.finding.value.as_deref().map(|value| value.trim_start_matches("0x"));
    match digits {
        Some(digits) => digits.bytes().all(|digit| digit == b'0'),
        None => scene.finding.capabilities == [Capability::Null],
    }
}

pub fn by_type(scene: &Scene, function: &Function, ty: &Type) -> Need {
    let (unit, check) = (&function.unit, scene.finding.check);
    let is_opaque = unit.pointee(ty).is_none_or(|target| !unit.is_complete(&target));
    match () {
        () if unit.signature(ty).is_some() => Need::Code,
        () if syntax::is_stream(function, ty) => Need::Stream,
        () if check == Some(Check::String) && (unit.is_string(ty) || is_opaque) => Need::String,
        () if check == Some(Check::Format) || (scene.finding.class == Some(Class::Handle) && is_opaque) => {
            Need::Opaque
        }
        () => Need::Object { size: None, is_write: check == Some(Check::Writable) },
    }
}

fn of_use(scene: &Scene, function: &Function, used: Use, depth: usize) -> Option<Demand> {
    match used.kind {
        UseKind::Call => Some(Need::Code.into()),
        UseKind::Deref { is_write } => access(scene, function, used, is_write),
        UseKind::Argument(index) => argument(scene, function, used, index, depth),
        _ => Some(by_type(scene, function, &function.type_of(used.operand)).into()),
    }
}

fn access(scene: &Scene, function: &Function, used: Use, is_write: bool) -> Option<Demand> {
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
    let size = target.declare("").filter(|_| is_recast).map(|name| scene.style.call("sizeof", &[&name]));
    if let Some(walk) = walk_to_terminator(function, used).filter(|_| !is_write && !is_recast) {
        let need = match () {
            () if unit.is_pointer(&target) => Some(Need::Vector { has_strings: unit.is_string(&target) }),
            () => unit.layout(&target).filter(|it| it.size == 1).map(|_| Need::String),
        };
        if let Some(need) = need {
            return Some(Demand { need, accepts_null: false, whole_loop: Some(walk) });
        }
    }
    let Some(index) = index else {
        // The first slot of a vector that a later loop walks.
        let value = code::of(function, used.operand);
        let is_walk = |it: &Use| {
            it.operand > used.operand
                && syntax::is_value(function, it.operand, &value)
                && walk_to_terminator(function, *it).is_some()
        };
        if !is_write && !is_recast && unit.is_pointer(&target) && function.uses().iter().any(is_walk) {
            return Some(Need::Vector { has_strings: unit.is_string(&target) }.into());
        }
        let is_string = !is_write && scene.finding.check == Some(Check::String) && unit.is_string(&own);
        return Some(if is_string { Need::String } else { Need::Object { size, is_write } }.into());
    };
    if let Some((whole_loop, count)) = counted_loop(function, used, index) {
        let may_be_empty = !count.parse::<u64>().is_ok_and(|it| it > 0);
        let need = Need::Array { count, size, is_write, may_be_empty };
        return Some(Demand { need, accepts_null: false, whole_loop: Some(whole_loop) });
    }
    let text = code::of(function, index);
    let index = match function[index].kind {
        _ if syntax::is_pure(function, index) => text,
        ExprKind::Step { target, is_up } if syntax::is_pure(function, target) => {
            let (target, is_prefix) = (code::of(function, target), text.starts_with(['+', '-']));
            if is_prefix { format!("{target} {} 1", if is_up { '+' } else { '-' }) } else { target }
        }
        _ => return None,
    };
    // An offset from the value counts in the value's own elements.
    let need = if is_recast {
        let count =
            index.parse::<u64>().map_or(format!("{} + 1", code::operand(&index)), |it| (it + 1).to_string());
        Need::Array { count, size, is_write, may_be_empty: false }
    } else {
        Need::Element { index: code::operand(&index), size, is_write }
    };
    Some(need.into())
}

/// The loop around the access that goes on until an element is NULL or 0, and only ever moves forward.
fn walk_to_terminator(function: &Function, used: Use) -> Option<StmtId> {
    let value = code::of(function, used.operand);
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
            it.at == element && is_element && syntax::is_value(function, it.operand, &value)
        };
        let is_reassigned = syntax::exprs_in(function, function[stmt].span).any(|it| {
            matches!(function[it].kind, ExprKind::Assign { operator: "=", .. })
                && syntax::disturbs(function, it, &value)
        });
        goes_on && !is_reassigned && function.uses().iter().any(walks)
    })
}

/// For `p[i]` in `for (i = 0; i < n; i++)`, where every turn gets to it: the loop and `n`.
fn counted_loop(function: &Function, used: Use, index: ExprId) -> Option<(StmtId, String)> {
    let position = crate::repair::position::Position::of(function, used.operand)?;
    let mut outer = syntax::around(function, position.stmt).skip(1);
    let stmt = outer.find(|&it| !matches!(function[it].kind, StmtKind::Block(_)))?;
    let StmtKind::For { condition: Some(condition), step: Some(step), body, .. } = function[stmt].kind else {
        return None;
    };
    let ExprKind::Binary("<", counter, limit) = function[condition].kind else { return None };
    let (counter, count) = (code::of(function, counter), code::of(function, limit));
    let is_steady = |code: &str| syntax::is_steady(function, function[stmt].span, code);
    let fits = matches!(function[step].kind, ExprKind::Step { is_up: true, .. })
        && syntax::disturbs(function, step, &counter)
        && syntax::is_value(function, index, &counter)
        && syntax::is_steady(function, function[body].span, &counter)
        && position.gates.is_empty()
        && !syntax::may_jump(function, body)
        && syntax::is_pure(function, limit)
        && syntax::is_pure(function, used.operand)
        && is_steady(&count)
        && is_steady(&code::of(function, used.operand));
    fits.then(|| (stmt, code::operand(&count)))
}

fn argument(scene: &Scene, function: &Function, used: Use, index: usize, depth: usize) -> Option<Demand> {
    let arguments = function.arguments(used.at);
    let length = |&at: &ExprId| syntax::is_pure(function, at).then(|| code::of(function, at));
    match function.conversion(used.at, index) {
        Some(Conversion::String) => return Some(Need::String.into()),
        Some(Conversion::Prefix(limit)) => return Some(Need::Prefix(limit.to_string()).into()),
        Some(Conversion::PrefixByArgument) => {
            return Some(Need::Prefix(length(&arguments[index - 1])?).into());
        }
        _ => {}
    }
    let name = function.callee(used.at);
    let ty = function.type_of(used.operand);
    let parameter = function.library_parameter(used.at, index).filter(|it| *it != Parameter::Other);
    let Some(parameter) = parameter else {
        let callee = name.and_then(|name| scene.program.definition(name, function));
        let inside =
            callee.filter(|_| depth < MOST_DEPTH).and_then(|it| of_parameter(scene, &it, index, depth));
        return Some(inside.unwrap_or_else(|| Demand {
            need: by_type(scene, function, &ty),
            accepts_null: !crashed_on_null(scene),
            whole_loop: None,
        }));
    };
    let parameters = library::parameters(&name?)?.iter().zip(arguments);
    let lengths = parameters.filter(|(it, _)| **it == Parameter::Length).map(|(_, at)| at);
    let lengths: Vec<_> = lengths.collect();
    let is_write = parameter == Parameter::Output;
    let need = match (parameter, &lengths[..]) {
        (Parameter::String | Parameter::Format, _) => Need::String,
        (Parameter::Prefix, [limit]) => Need::Prefix(length(limit)?),
        (Parameter::Stream, _) => Need::Stream,
        (Parameter::Freed, _) => {
            let need = Need::Object { size: Some("1".into()), is_write: false };
            return Some(Demand { need, accepts_null: true, whole_loop: None });
        }
        (Parameter::Input | Parameter::Output, [size]) => {
            Need::Object { size: Some(length(size)?), is_write }
        }
        (Parameter::Input | Parameter::Output, [size, count]) => {
            Need::Array { count: length(count)?, size: Some(length(size)?), is_write, may_be_empty: false }
        }
        (Parameter::Output, []) if name?.ends_with("cpy") && arguments.len() == 2 => {
            let size = scene.style.call("strlen", &[&length(&arguments[1])?]) + " + 1";
            Need::Object { size: Some(size), is_write }
        }
        _ => Need::Object { size: None, is_write },
    };
    let need = match (need, function[function.uncast(arguments[index])].kind.children().as_slice()) {
        // `p + n` is used from there on, and a check from `p` would stop short.
        (Need::Object { size: Some(size), is_write }, &[base, offset])
            if used.is_changed && base == used.operand =>
        {
            Need::Element { index: code::operand(&length(&offset)?), size: Some(size), is_write }
        }
        (need, _) => need,
    };
    // `snprintf(NULL, 0, ...)` measures, and `fflush(NULL)` flushes all.
    let accepts_null = name?.ends_with("snprintf") && is_write || name? == "fflush";
    Some(Demand { need, accepts_null: accepts_null && !crashed_on_null(scene), whole_loop: None })
}

/// The most that `callee` demands of a parameter, in terms that its caller can use.
fn of_parameter(scene: &Scene, callee: &Function, index: usize, depth: usize) -> Option<Demand> {
    let parameter = callee[*callee.parameters.get(index)?].name;
    let is_parameter = |expr| syntax::is_value(callee, expr, &parameter);
    let uses = callee.uses().iter().filter(|it| is_parameter(it.operand));
    let demands: Vec<_> = uses.filter_map(|&it| Some((it, of_use(scene, callee, it, depth + 1)?))).collect();
    let is_tested = syntax::exprs_in(callee, callee.span)
        .any(|it| is_parameter(it) && syntax::is_null_tested(callee, it));
    let first_jump =
        syntax::statements(callee, callee.body).into_iter().find(|&it| syntax::may_jump(callee, it));
    let is_certain = |used: &Use| {
        crate::repair::position::Position::of(callee, used.operand).is_some_and(|it| {
            it.gates.is_empty()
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
    Some(Demand { need, accepts_null: !rejects_null && !crashed_on_null(scene), whole_loop: None })
}
