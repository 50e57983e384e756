//! Places a guard just after the crossing, where the value first is in trusted hands.

use super::need::{self, Demand, Need};
use super::position::Position;
use super::shape::{sequel, statement};
use super::test::Test;
use super::{Guard, Scene, code, site, syntax};
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type, VarId};
use crate::finding::{Capability, Carrier, Place, Refusal};
use crate::text::Span;

/// How the value gets into the function.
enum Arrival {
    Parameter,
    Call(ExprId),
}

/// The variable or field that a call's result is stored in.
pub fn receiver(function: &Function, call: ExprId) -> Option<String> {
    stored(function, call).map(|(name, _)| name)
}

fn stored(function: &Function, call: ExprId) -> Option<(String, Type)> {
    let value = syntax::with_casts(function, call);
    match function[value].parent.map(|it| &function[it].kind) {
        Some(&ExprKind::Assign { operator: "=", target, .. })
            if target != value && syntax::is_pure(function, target) =>
        {
            Some((code::of(function, target), function.type_of(target)))
        }
        Some(_) => None,
        None => function
            .ast
            .vars()
            .find(|(_, var)| var.init == Some(value))
            .map(|(_, var)| (var.name.to_string(), var.ty.clone())),
    }
}

pub fn parameter(function: &Function, place: &Place) -> Option<VarId> {
    function.parameters.iter().copied().find(|&it| Some(function[it].name.as_str()) == place.unit.as_deref())
}

pub fn guard(scene: &Scene, place: &Place) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let unit = place.unit.as_deref().unwrap_or_default();
    let expr = function.find(place.span, unit);
    let carrier = scene.finding.carrier.as_ref();
    let passed_to = expr.and_then(|it| function[syntax::with_casts(function, it)].parent).filter(|&call| {
        matches!(function[call].kind, ExprKind::Call { .. })
            && !matches!(carrier, Some(Carrier::Argument { .. } | Carrier::Result))
            && scene.finding.entry.as_deref() != Some(function.name.as_str())
    });
    if let Some(guard) = expr.filter(|_| passed_to.is_some()).and_then(|it| sequel::guard(scene, it)) {
        return guard;
    }
    let is_call = expr.filter(|&it| matches!(function[it].kind, ExprKind::Call { .. }));
    let (arrival, (holder, ty)) = match (is_call, expr.zip(passed_to), parameter(function, place)) {
        (Some(call), ..) => match stored(function, call) {
            Some(stored) => (Arrival::Call(call), stored),
            None if matches!(carrier, Some(Carrier::Field { .. })) => return Err(not_held(unit)),
            None => return unnamed_result(scene, call),
        },
        (_, Some((argument, call)), _) => {
            (Arrival::Call(call), written_through(function, argument).ok_or_else(|| not_held(unit))?)
        }
        (_, _, Some(var)) => (Arrival::Parameter, (function[var].name.to_string(), function[var].ty.clone())),
        _ => return Err(not_held(unit)),
    };
    let (value, ty, pointer) = match carrier {
        Some(Carrier::Field { field: Some(field), .. }) => {
            member(function, &holder, &ty, field).ok_or_else(|| not_held(unit))?
        }
        Some(Carrier::Memory) if has_strings(function, &ty) => (holder.clone(), ty, None),
        Some(Carrier::Field { field: None, .. } | Carrier::Memory) => {
            return Err(Refusal::Unfit(format!(
                "The evidence does not tell which part of `{unit}` was altered."
            )));
        }
        _ => (holder.clone(), ty, None),
    };
    let watched = pointer.as_deref().unwrap_or(if matches!(carrier, Some(Carrier::Field { .. })) {
        &holder
    } else {
        &value
    });
    let slot = match arrival {
        Arrival::Parameter => Slot::among(scene, None, syntax::statements(function, function.body), watched),
        Arrival::Call(call) => Slot::after_call(scene, call, watched),
    };
    let slot = slot.ok_or_else(|| {
        Refusal::Unfit(format!("`{value}` is used in the very statement in which it arrives."))
    })?;
    let need = need_at(scene, &value, &ty, slot.surroundings(function).1)?;
    guard_in(scene, slot, Test { holder: pointer, ..Test::new(value, ty, need, true) })
}

/// A guard of a parameter, where the function starts.
pub fn on_entry(scene: &Scene, parameter: VarId, need: Need) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let (name, ty) = (function[parameter].name.to_string(), function[parameter].ty.clone());
    let slot = Slot::among(scene, None, syntax::statements(function, function.body), &name);
    guard_in(scene, slot.ok_or_else(|| not_held(&name))?, Test::new(name, ty, need, true))
}

fn guard_in(scene: &Scene, slot: Slot, mut test: Test) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    let (stmt, offset, rest) = slot.surroundings(function);
    let is_not_null = |value: &str| match slot {
        Slot::After(test) if matches!(function[test].kind, StmtKind::If { condition, then, .. } if syntax::leaves(function, then) && syntax::rules_out_null(function, condition, false, value)) => {
            true
        }
        _ => syntax::is_known_not_null(function, stmt, value),
    };
    let may_be_null = |value: &str| !is_not_null(value) && !need::rejects_null(scene, &rest, value);
    test.allows_null &= may_be_null(&test.value) && expects_null(scene, &test.value, offset);
    test.holder = test.holder.filter(|it| may_be_null(it));
    let edits = match slot {
        Slot::Before(stmt) => statement::before(scene, stmt, test.clone(), None)?,
        Slot::After(stmt) => statement::after(scene, stmt, &test)?,
    };
    Ok(Guard { edits, test })
}

/// Whether NULL may be honest: the site copes with it, or some code on the way there tests for it.
fn expects_null(scene: &Scene, value: &str, offset: u32) -> bool {
    if need::crashed_on_null(scene) {
        return false;
    }
    let is_tested = |function: &Function, value: &str, start: u32| {
        syntax::exprs_in(function, Span { start, end: function.span.end })
            .any(|it| syntax::is_value(function, it, value) && syntax::is_null_tested(function, it))
    };
    let steps = scene.finding.path.iter().filter_map(|step| step.place.as_ref());
    let is_tested_on_the_way = steps.chain(&scene.finding.site).any(|place| {
        let Ok(there) = scene.at(place) else { return false };
        there.function.span != scene.function.span
            && is_tested(&there.function, there.unit.unwrap_or_default(), there.function.span.start)
    });
    let at_site = scene.finding.site.as_ref().and_then(|place| {
        let site = scene.at(place).ok()?;
        need::demand(&site, site.function.find(place.span, place.unit.as_deref()?)?).ok()
    });
    is_tested(&scene.function, value, offset)
        || is_tested_on_the_way
        || at_site.is_none_or(|it| it.accepts_null)
}

fn has_strings(function: &Function, ty: &Type) -> bool {
    function.unit.pointee(ty).is_some_and(|slot| syntax::is_text(function, &slot))
}

fn not_held(unit: &str) -> Refusal {
    Refusal::Unfit(format!("No variable holds the value of `{unit}` after the crossing."))
}

/// A result that is passed on, returned or used without being stored.
fn unnamed_result(scene: &Scene, call: ExprId) -> Result<Guard, Refusal> {
    let function = &*scene.function;
    if scene
        .finding
        .site
        .as_ref()
        .is_some_and(|it| it.file == function.source.name.as_str() && it.span == function[call].span)
    {
        return site::guard(scene, call);
    }
    let need = need_at(scene, &code::of(function, call), &function.type_of(call), function[call].span.start)?;
    let accepts_null = !need::crashed_on_null(scene)
        && (need::use_of(function, call).is_none()
            || need::demand(scene, call).is_ok_and(|it| it.accepts_null));
    site::guard_for(scene, call, Demand { need, accepts_null, whole_loop: None })
}

/// The object that a callee can write through `argument`.
pub fn written_through(function: &Function, argument: ExprId) -> Option<(String, Type)> {
    let argument = Some(function.uncast(argument)).filter(|&it| syntax::is_pure(function, it))?;
    match function[argument].kind {
        ExprKind::AddressOf(object) => Some((code::of(function, object), function.type_of(object))),
        _ => {
            let (text, ty) = (code::of(function, argument), function.type_of(argument));
            let target = function.unit.pointee(&ty)?;
            Some(if function.unit.record(&target).is_some() {
                (text, ty)
            } else {
                (format!("*{}", code::operand(&text)), target)
            })
        }
    }
}

/// The field at `path` in a struct or behind a pointer to one: its code, its type, and that pointer.
pub fn member(
    function: &Function,
    holder: &str,
    ty: &Type,
    path: &str,
) -> Option<(String, Type, Option<String>)> {
    let (mut code, mut own) = (code::postfix_operand(holder), ty.clone());
    for field in path.replace("->", ".").split('.') {
        let target = function.unit.pointee(&own);
        code += if target.is_some() { "->" } else { "." };
        code += field;
        own = function.unit.field_type(&*function.unit.record(&target.unwrap_or(own))?, field.into())?;
    }
    Some((code, own, function.unit.is_pointer(ty).then(|| holder.to_owned())))
}

/// What the site needs, as far as that can be said at `offset`.
fn need_at(scene: &Scene, value: &str, ty: &Type, offset: u32) -> Result<Need, Refusal> {
    let function = &*scene.function;
    let is_integer = function.unit.is_integer(ty);
    if let Some(need) = need::given_range(scene, value).filter(|_| is_integer) {
        return Ok(need);
    }
    let at_site = scene.finding.site.as_ref().and_then(|place| {
        let site = scene.at(place).ok()?;
        let used = site.function.find(place.span, place.unit.as_deref()?)?;
        let need = need::demand(&site, used).ok()?.need;
        Some((site, used, need))
    });
    let Some((site, used, need)) = at_site else { return need::by_type(scene, value, ty) };
    let (there, text) = (&*site.function, code::of(&site.function, used));
    let is_same_function = there.source.name == function.source.name && there.span == function.span;
    let end = if is_same_function { there[used].span.start } else { function.span.end };
    let can_name = match is_same_function {
        true => need.operands().into_iter().all(|it| {
            let between = Span { start: offset, end: end.max(offset) };
            syntax::can_name(function, it, offset)
                && (it.starts_with("sizeof") || syntax::is_steady(function, between, it))
        }),
        false => need.is_portable(there, function),
    };
    // The site may have one of the strings, where the boundary has all.
    let need = if need == Need::String && has_strings(function, ty) {
        Need::Vector { has_strings: true }
    } else {
        need
    };
    match need {
        Need::Domain(_) => {
            // Code that tests or changes the value on its way expects more than the site can take.
            let is_sorted_out = need::is_compared(function, value, offset, end)
                || (!is_same_function
                    && need::is_compared(there, &text, there.span.start, there[used].span.start));
            let fits =
                can_name && is_integer && !is_sorted_out && arrives_unchanged(scene, value, &site, used);
            if fits { Ok(need) } else { need::by_type(scene, value, ty) }
        }
        Need::Descriptor if is_integer => Ok(need),
        Need::Vector { has_strings: true }
            if scene
                .finding
                .capabilities
                .iter()
                .any(|it| matches!(it, Capability::Write | Capability::ArbitraryWrite)) =>
        {
            Ok(Need::WritableVector)
        }
        // Text that is read a character at a time, with no length beside it, is read up to its end.
        Need::Object { size: None, is_write: false }
        | Need::Element { is_write: false, .. }
        | Need::Prefix(_)
            if !is_same_function && syntax::is_text(function, ty) =>
        {
            Ok(Need::String)
        }
        _ if is_integer || need == Need::Descriptor => need::by_type(scene, value, ty),
        Need::Object { .. } | Need::Prefix(_) if can_name && is_same_function => Ok(need),
        Need::Array { .. } if can_name && is_same_function => Ok(need),
        need => Ok(need.without_operands()),
    }
}

/// Whether no arithmetic changes `value` on its way to `used`.
fn arrives_unchanged(scene: &Scene, value: &str, site: &Scene, used: ExprId) -> bool {
    let is_changed = |function: &Function, value: &str| {
        syntax::exprs_in(function, function.span).any(|it| match function[it].kind {
            ExprKind::Assign { operator: "=", target, value: from } => {
                syntax::is_value(function, target, value)
                    && function.operands(from).iter().any(|it| it.is_changed)
            }
            ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } => {
                syntax::is_value(function, target, value)
            }
            _ => false,
        }) || function.ast.vars().any(|(_, var)| {
            var.name == value
                && var.init.is_some_and(|it| function.operands(it).iter().any(|it| it.is_changed))
        })
    };
    let function = &*scene.function;
    let is_passed_changed = function.uses().iter().any(|it| {
        it.is_changed
            && function.callee(it.at) == Some(site.function.name)
            && syntax::is_value(function, it.operand, value)
    });
    !is_passed_changed
        && !is_changed(function, value)
        && !is_changed(&site.function, &code::of(&site.function, used))
}

#[derive(Clone, Copy)]
enum Slot {
    Before(StmtId),
    After(StmtId),
}

impl Slot {
    fn after_call(scene: &Scene, call: ExprId, value: &str) -> Option<Self> {
        let function = &*scene.function;
        let stmt = Position::of(function, call)?.stmt;
        let is_used_in = |span: Span| {
            let mut uses =
                function.uses().iter().filter(|it| it.at != call && span.contains(function[it.operand].span));
            uses.any(|it| {
                function[it.operand].span.start >= function[call].span.end
                    && syntax::is_value(function, it.operand, value)
            })
        };
        let inside = |branch| Self::among(scene, None, syntax::statements(function, branch), value);
        let onward = || Self::among(scene, Some(stmt), syntax::following(function, stmt), value);
        let Some(condition) =
            syntax::condition(function, stmt).filter(|&it| function[it].span.contains(function[call].span))
        else {
            let is_plain = matches!(function[stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_));
            return onward().filter(|_| is_plain && !is_used_in(function[stmt].span));
        };
        if is_used_in(function[condition].span) {
            return None;
        }
        let mentions = |branch: StmtId| syntax::mentions(function, function[branch].span, value);
        match function[stmt].kind {
            StmtKind::If { then, otherwise, .. } => {
                let is_null_in_then = syntax::rules_out_null(function, condition, false, value);
                let gives_up = syntax::leaves(function, then)
                    && (is_null_in_then || !mentions(then) || super::failure::is_failure(scene, stmt));
                match otherwise {
                    Some(otherwise) if mentions(otherwise) && (gives_up || !mentions(then)) => {
                        inside(otherwise)
                    }
                    _ if mentions(then) && !gives_up => inside(then),
                    _ => onward(),
                }
            }
            StmtKind::While { body, .. } | StmtKind::For { body, .. } => inside(body),
            _ => None,
        }
    }

    /// The first place in `statements` at which the value is valid and unused: after declarations, and
    /// after the tests that give up when the crossing has failed.
    fn among(
        scene: &Scene,
        mut previous: Option<StmtId>,
        statements: Vec<StmtId>,
        value: &str,
    ) -> Option<Self> {
        let function = &*scene.function;
        let is_used_in = |span: Span| {
            function.uses().iter().any(|it| {
                span.contains(function[it.operand].span)
                    && code::holds(&code::of(function, it.operand), value)
            })
        };
        for (index, &stmt) in statements.iter().enumerate() {
            let span = function[stmt].span;
            let can_pass = match function[stmt].kind {
                StmtKind::Declare(_) if syntax::mentions(function, span, value) => {
                    return Some(Self::Before(stmt));
                }
                StmtKind::Declare(_) => function[stmt].is_spelled,
                // A conditional may hold more declarations, and a guard must not end up inside it.
                StmtKind::Directive(_) => {
                    statements[index..]
                        .iter()
                        .find(|&&it| !matches!(function[it].kind, StmtKind::Directive(_)))
                        .is_some_and(|&it| syntax::is_declaration(function, it))
                        || previous.is_some_and(|it| {
                            !syntax::open_conditionals(
                                function,
                                Span {
                                    start: function[statements[0]].span.start,
                                    end: function[it].span.end,
                                },
                            )
                            .is_empty()
                                && matches!(function[stmt].kind, StmtKind::Directive("endif"))
                        })
                }
                StmtKind::If { condition, then, otherwise: None } => {
                    syntax::leaves(function, then)
                        && !is_used_in(span)
                        && !syntax::mentions(function, function[then].span, value)
                        && (syntax::is_pure(function, condition) || syntax::mentions(function, span, value))
                }
                _ => false,
            };
            if !can_pass {
                let is_after_code =
                    previous.filter(|&it| !matches!(function[it].kind, StmtKind::Directive(_)));
                return Some(match is_after_code {
                    Some(previous)
                        if !syntax::is_declaration(function, previous)
                            || syntax::is_label(function, stmt) =>
                    {
                        Self::After(previous)
                    }
                    Some(previous) if matches!(function[stmt].kind, StmtKind::Directive(_)) => {
                        Self::After(previous)
                    }
                    _ => Self::Before(stmt),
                });
            }
            previous = Some(stmt);
        }
        previous.map(Self::After)
    }

    /// The statement beside it, its offset, and the statements that follow it.
    fn surroundings(self, function: &Function) -> (StmtId, u32, Vec<StmtId>) {
        match self {
            Self::Before(stmt) => {
                (stmt, function[stmt].span.start, [vec![stmt], syntax::following(function, stmt)].concat())
            }
            Self::After(stmt) => (stmt, function[stmt].span.end, syntax::following(function, stmt)),
        }
    }
}
