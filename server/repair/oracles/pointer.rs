//! The tests for a pointer or a handle.

use super::amount::{self, Writer};
use super::room::keep_within;
use super::{Choice, MOST_DEPTH, Memory, Test, unknown_extent, use_of};
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type, Use, UseKind};
use crate::checks::{Amount, Operator, Requirement, Shape};
use crate::finding::{Capability, Check, Class, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::{self, Expr};
use crate::repair::guards::format;
use crate::repair::{holder, syntax};
use crate::text::Span;

pub fn for_use(context: &Context, value: ExprId) -> Result<Choice, Refusal> {
    let function = &*context.function;
    match use_of(function, value) {
        Some(used) => of_use(context, used, 0),
        None => Ok(unknown_use(context, value)),
    }
}

fn unknown_use(context: &Context, value: ExprId) -> Choice {
    let test = by_type(context, &context.function.type_of(value));
    Choice { accepts_null: !crashed_on_null(context), ..test.into() }
}

/// The report shows that NULL is no honest value, whatever the source leaves open.
fn crashed_on_null(context: &Context) -> bool {
    let digits = context.finding.value.as_deref().map(|value| value.trim_start_matches("0x"));
    match digits {
        Some(digits) => digits.bytes().all(|digit| digit == b'0'),
        None => context.finding.capabilities == [Capability::Null],
    }
}

pub fn by_type(context: &Context, ty: &Type) -> Test {
    let function = &*context.function;
    let (unit, check) = (&function.unit, context.finding.check);
    let is_opaque = unit.pointee(ty).is_none_or(|target| !unit.is_complete(&target));
    Test::of(match check {
        _ if unit.signature(ty).is_some() => Shape::Code,
        _ if syntax::is_stream(function, ty) => Shape::Stream,
        Some(Check::String) if unit.is_string(ty) || is_opaque => Shape::String,
        Some(Check::Format) => Shape::Opaque,
        _ if context.finding.class == Some(Class::Handle) && is_opaque => Shape::Opaque,
        Some(Check::Writable) => Shape::Writable,
        _ => Shape::Readable,
    })
}

fn of_use(context: &Context, used: Use, depth: usize) -> Result<Choice, Refusal> {
    let function = &*context.function;
    let required = context.contracts().requirements(function, used);
    match (used.kind, &required.all[..]) {
        (UseKind::Call, &[Requirement::Memory { shape, .. }]) => Ok(Test::of(shape).into()),
        (UseKind::Deref { .. }, &[Requirement::Memory { shape, .. }]) => {
            access(context, used, shape).ok_or_else(|| unknown_extent(function, used.operand))
        }
        (UseKind::Argument(_), _) if format::is_beyond_repair(context, used) => {
            Err(Refusal::Unfit(format::UNSAFE_FORMAT.into()))
        }
        (UseKind::Argument(index), all) if required.is_assumed || all.is_empty() => {
            let callee = function.callee(used.at).and_then(|it| context.program.definition(it, function));
            let callee = callee.filter(|_| depth < MOST_DEPTH).map(|it| context.within(it));
            let inside = callee.and_then(|it| of_parameter(&it, index, depth));
            // The length beside a buffer says how much is used, and the callee whether it is written.
            let sized = all.iter().find(|it| matches!(it, Requirement::Memory { size: Some(_), .. }));
            let sized = sized.and_then(|it| argument(context, used, index, std::slice::from_ref(it)).ok());
            let mut choice = inside.unwrap_or_else(|| unknown_use(context, used.operand));
            if let Some(shape @ (Shape::Readable | Shape::Writable)) = choice.tests[0].shape()
                && let Some([Test::Memory(sized)]) = sized.as_ref().map(|it| &it.tests[..])
            {
                let shape = if shape == Shape::Writable { shape } else { sized.shape };
                choice.tests = vec![Test::Memory(Memory { shape, ..sized.clone() })];
            }
            Ok(choice)
        }
        (UseKind::Argument(index), all) => argument(context, used, index, all),
        _ => Ok(by_type(context, &function.type_of(used.operand)).into()),
    }
}

fn access(context: &Context, used: Use, shape: Shape) -> Option<Choice> {
    let (function, is_write) = (&*context.function, shape == Shape::Writable);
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
    let vector = if unit.is_string(&target) { Shape::Strings } else { Shape::Vector };
    if let Some(walk) = walk_to_terminator(function, used).filter(|_| !is_write && !is_recast) {
        let shape = match unit.is_pointer(&target) {
            true => Some(vector),
            false => unit.layout(&target).filter(|it| it.size == 1).map(|_| Shape::String),
        };
        if let Some(shape) = shape {
            return Some(Choice { whole_loop: Some(walk), ..Test::of(shape).into() });
        }
    }
    let object = Memory::new(shape, size);
    if let Some((whole_loop, count)) = countdown_loop(function, used)
        .or_else(|| loop_to_end(function, used))
        .filter(|_| index.is_none() && !is_recast)
    {
        let array = Test::Memory(Memory { count: Some(count), may_be_empty: true, ..object });
        return Some(Choice { whole_loop: Some(whole_loop), ..array.into() });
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
            return Some(Test::of(vector).into());
        }
        return Some(Test::Memory(object).into());
    };
    if let Some((whole_loop, count)) = counted_loop(function, used, index) {
        let may_be_empty = count.as_number().is_none_or(|it| it <= 0);
        let array = Test::Memory(Memory { count: Some(count), may_be_empty, ..object });
        return Some(Choice { whole_loop: Some(whole_loop), ..array.into() });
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
    let element = match is_recast {
        true => Memory { count: Some(index.plus(1)), ..object },
        false => Memory { at: Expr::subject().binary("+", index), ..object },
    };
    Some(Test::Memory(element).into())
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
    let outer = || syntax::around(function, position.stmt).skip(1);
    let stmt = outer().find(|&it| syntax::loop_body(function, it).is_some())?;
    let is_each_turn = outer().find(|&it| !matches!(function[it].kind, StmtKind::Block(_))) == Some(stmt);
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
        && ((is_each_turn && position.preconditions.is_empty() && !syntax::may_jump(function, body))
            || is_given_together(function, used.operand, limit))
        && syntax::is_pure(function, limit)
        && syntax::is_pure(function, used.operand)
        && is_invariant(&count)
        && is_invariant(&Expr::of(function, used.operand));
    fits.then_some((stmt, count))
}

/// Whether the two come as a pair, so that the count is a promise whether or not the loop gets to its end: as
/// neighbouring parameters, or as fields of one struct.
fn is_given_together(function: &Function, pointer: ExprId, count: ExprId) -> bool {
    match (&function[pointer].kind, &function[function.uncast(count)].kind) {
        (&ExprKind::Local(pointer), &ExprKind::Local(count)) => {
            function.parameters.windows(2).any(|it| it == [pointer, count])
        }
        (&ExprKind::Member { base: a, .. }, &ExprKind::Member { base: b, .. }) => {
            Expr::of(function, a) == Expr::of(function, b)
        }
        _ => false,
    }
}

/// Whether `length` tells how much lies at `pointer`. Otherwise it is only a limit of the victim's own.
fn is_promised(context: &Context, pointer: ExprId, length: ExprId) -> bool {
    let function = &*context.function;
    let is_crossing = |it: ExprId| context.is_crossing(function, it);
    let has_arrived = |part: &Expr| {
        function.calls().filter(|&it| is_crossing(it)).any(|call| {
            holder::receiver(function, call).as_ref() == Some(part)
                || syntax::is_modified_in(function, function[call].span, part)
        })
    };
    syntax::parts(function, length).into_iter().any(|part| {
        is_given_together(function, pointer, part)
            || is_crossing(part)
            || Expr::of(function, pointer).is_at(function, part)
            || has_arrived(&Expr::of(function, part))
    })
}

/// For `*p` in `for (; n > 0; n--, p++)` and its like, where each turn takes one step: the loop and `n`.
fn countdown_loop(function: &Function, used: Use) -> Option<(StmtId, Expr)> {
    let stmt = function.statements_around(used.at).find(|&it| syntax::loop_body(function, it).is_some())?;
    let is_tested_first = !matches!(function[stmt].kind, StmtKind::DoWhile { .. });
    let count = function.countdown(syntax::condition(function, stmt).filter(|_| is_tested_first)?, stmt)?;
    let changes = |it: ExprId| {
        let variable = Expr::of(function, it);
        syntax::exprs_in(function, function[stmt].span)
            .filter(|&it| syntax::modifies(function, it, &variable))
            .count()
    };
    let fits =
        function.is_stepped_in(stmt, used.operand, true) && changes(used.operand) == 1 && changes(count) == 1;
    fits.then(|| (stmt, Expr::of(function, count)))
}

/// For `*p` in a loop that steps `p` while `p < end`: the loop, and the elements from where `p` starts to that end.
fn loop_to_end(function: &Function, used: Use) -> Option<(StmtId, Expr)> {
    let stmt = function.statements_around(used.at).find(|&it| syntax::loop_body(function, it).is_some())?;
    let mut test = syntax::condition(function, stmt)
        .filter(|_| !matches!(function[stmt].kind, StmtKind::DoWhile { .. }))?;
    while let ExprKind::Binary("&&", first, _) = function[test].kind {
        test = first;
    }
    let ExprKind::Binary("<" | "!=", cursor, end) = function[test].kind else { return None };
    let (value, limit) = (Expr::of(function, used.operand), Expr::of(function, end));
    let turns = Span { start: function[test].span.start, end: function[stmt].span.end };
    let only_advances = |it: ExprId| {
        !syntax::modifies(function, it, &value)
            || matches!(function[it].kind, ExprKind::Step { is_up: true, .. })
    };
    let fits = value.is_at(function, cursor)
        && function.constant(end).is_none()
        && function.is_stepped_in(stmt, used.operand, true)
        && syntax::exprs_in(function, turns).all(only_advances)
        && syntax::is_pure(function, end)
        && syntax::is_invariant(function, function[stmt].span, &limit);
    let start = initial_value(function, stmt, used.operand).map_or(value, |it| Expr::of(function, it));
    fits.then(|| (stmt, limit.binary("-", start)))
}

/// What the head of a `for` gives the variable.
pub fn initial_value(function: &Function, stmt: StmtId, variable: ExprId) -> Option<ExprId> {
    let (&StmtKind::For { init: Some(init), .. }, &ExprKind::Local(var)) =
        (&function[stmt].kind, &function[variable].kind)
    else {
        return None;
    };
    let assigned = syntax::exprs_in(function, function[init].span).find_map(|it| match function[it].kind {
        ExprKind::Assign { operator: "=", target, value } if matches!(function[target].kind, ExprKind::Local(own) if own == var) => Some(value),
        _ => None,
    });
    assigned.or(function[var].init.filter(|&it| function[it].stmt == Some(init)))
}

fn argument(context: &Context, used: Use, index: usize, all: &[Requirement]) -> Result<Choice, Refusal> {
    let (function, value) = (&*context.function, used.operand);
    let argument = function.passed(used, index);
    if function.cursor(used.at) == Some(value) && context.finding.class == Some(Class::Structured) {
        return Err(Refusal::Unfit(format!(
            "The callee reads `{}` again after any check. Split a pointer of your own.",
            function.text(value)
        )));
    }
    let mut writer = Writer::new(function, value);
    let (own, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.shape_of(argument).is_some());
    let mut accepts_null = !used.is_changed;
    for requirement in own {
        let &Requirement::Memory { shape, ref size, or_null, .. } = requirement else { continue };
        // A wrapper hands its parameter on as a format.
        if shape == Shape::Format && format::argument(context, value).is_none() {
            return Err(Refusal::Unfit(format::UNSAFE_FORMAT.into()));
        }
        if shape == Shape::WideString {
            let value = function.text(value);
            return Err(Refusal::Unfit(format!(
                "`{value}` is read as a wide string, which no oracle checks."
            )));
        }
        let may_stop =
            context.contracts().stated(function, used.at).is_some_and(|it| it.contract.stops_at.is_some());
        if let (Shape::Readable, Some(Amount::Value(length)), true) = (shape, size, may_stop)
            && !is_promised(context, value, *length)
        {
            let [value, length] = [value, *length].map(|it| function.text(it));
            return Err(Refusal::Unfit(format!(
                "The search of `{value}` stops at its first match, so a check of `{length}` bytes could refuse an honest value."
            )));
        }
        accepts_null &= or_null && (shape == Shape::Block || !crashed_on_null(context));
        let test = match shape {
            Shape::Opaque => Some(by_type(context, &function.type_of(value))),
            _ => memory(&mut writer, argument, shape, size.as_ref()).map(Test::Memory),
        };
        writer.add(test.ok_or_else(|| unknown_extent(function, value))?);
    }
    if format::argument(context, value).is_some() {
        // Once "%s" stands before it, what is printed is the string.
        let printed = Amount::Length(argument).binary(Operator::Add, Amount::Number(1));
        for requirement in context.contracts().stated(function, used.at).iter().flat_map(|it| it.requires()) {
            if let Requirement::Memory { at: Amount::Value(buffer), size: Some(size), .. } = requirement
                && size.leaves().contains(&&Amount::Unknown)
            {
                keep_within(context, &mut writer, argument, buffer, &printed)?;
            }
        }
    }
    for requirement in others {
        if let Requirement::Memory { at: Amount::Value(buffer), size: Some(size), .. } = requirement
            && size.leaves().contains(&&Amount::Length(argument))
        {
            keep_within(context, &mut writer, argument, *buffer, size)?;
        }
    }
    match writer.tests.is_empty() {
        true => Ok(unknown_use(context, value)),
        false => Ok(Choice { tests: writer.tests, accepts_null, whole_loop: None }),
    }
}

pub fn memory(writer: &mut Writer, argument: ExprId, shape: Shape, size: Option<&Amount>) -> Option<Memory> {
    let (function, unit) = (writer.function, &writer.function.unit);
    let target = unit.pointee(&function.type_of(writer.value)).filter(|it| unit.is_complete(it));
    let is_pointee = |size: &Amount| match *size {
        Amount::PointeeSize(it) => {
            amount::declared_pointee(function, it).map(|it| unit.resolve(&it))
                == target.as_ref().map(|it| unit.resolve(it))
        }
        Amount::Number(bytes) if shape != Shape::Prefix => {
            target.as_ref().and_then(|it| unit.layout(it)).is_some_and(|it| i128::from(it.size) == bytes)
        }
        _ => false,
    };
    let mut memory = Memory { at: writer.pointer(argument)?, ..Memory::new(shape, None) };
    // The string has to be checked before it is measured, and that covers what is read.
    let length = Expr::call("strlen", [Expr::of(function, argument)]);
    let is_length = |it: ExprId| match function[it].kind {
        ExprKind::Binary("+", sum, one) => length.is_at(function, sum) && function.constant(one) == Some(1),
        _ => length.is_at(function, it),
    };
    let operands = size.map(Amount::leaves).unwrap_or_default().into_iter().filter_map(Amount::operand);
    if shape == Shape::Readable
        && matches!(Vec::from_iter(operands.filter(|&it| function.constant(it) != Some(1)))[..], [only] if is_length(only))
    {
        return Some(Memory { shape: Shape::String, ..memory });
    }
    match (shape, size.filter(|it| !is_pointee(it))) {
        (Shape::Block, _) => {}
        (Shape::Format, _) => memory.shape = Shape::String,
        // The oracle for arrays multiplies without overflow.
        (Shape::Readable | Shape::Writable, Some(Amount::Binary(Operator::Multiply, left, right))) => {
            let (left, right) = (writer.amount(left)?, writer.amount(right)?);
            let (count, size) = if left.is_constant() { (right, left) } else { (left, right) };
            (memory.count, memory.size) = (Some(count), Some(size));
        }
        (_, Some(size)) => memory.size = Some(writer.amount(size)?),
        (_, None) => {}
    }
    Some(memory)
}

/// The strictest test for the uses of a parameter of the context's function that its caller can make.
fn of_parameter(context: &Context, index: usize, depth: usize) -> Option<Choice> {
    let callee = &*context.function;
    let parameter = Expr::variable(callee, *callee.parameters.get(index)?);
    let is_parameter = |expr| parameter.is_at(callee, expr);
    let uses = callee.uses().iter().filter(|it| is_parameter(it.operand));
    let choices = Vec::from_iter(uses.filter_map(|&it| Some((it, of_use(context, it, depth + 1).ok()?))));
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
        !is_tested && choices.iter().any(|(it, choice)| !choice.accepts_null && is_certain(it));
    let is_walked = syntax::is_text(callee, &callee[callee.parameters[index]].ty)
        && !callee.parameters.iter().any(|&it| callee.unit.is_integer(&callee[it].ty))
        && !callee.ast.exprs().any(|(_, it)| matches!(it.kind, ExprKind::Binary("<" | "-", a, b) if [a, b].iter().all(|&it| callee.unit.is_pointer(&callee.type_of(it)))));
    let tests = choices.iter().flat_map(|(used, choice)| choice.tests.iter().map(move |it| (used, it)));
    let shapes = tests.filter(|(_, it)| it.is_of_value()).filter_map(|(used, test)| match test.shape()? {
        // Text that is read a character at a time, with no length or end beside it, is read up to its end.
        Shape::Readable | Shape::Prefix if is_walked => Some(Shape::String),
        Shape::Prefix => Some(Shape::Readable),
        Shape::Block if !is_certain(used) => Some(Shape::Readable),
        // Memory that the callee only sometimes writes may honestly be read-only.
        Shape::Writable if !is_certain(used) => Some(Shape::Readable),
        shape => Some(shape),
    });
    let shape = shapes.max_by_key(|&it| {
        (!matches!(it, Shape::Readable | Shape::Block), it != Shape::Writable && it != Shape::Block)
    })?;
    Some(Choice {
        accepts_null: is_tested || (!rejects_null && !crashed_on_null(context)),
        ..Test::of(shape).into()
    })
}
