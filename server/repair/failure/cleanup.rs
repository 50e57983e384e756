//! What a function holds at some point and gives back later: memory, files and locks.

use rustc_hash::FxHashMap;

use super::GuardPoint;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, VarId};
use crate::finding::Refusal;
use crate::repair::context::Context;
use crate::repair::edit::{Code, code};
use crate::repair::expr::Expr;
use crate::repair::{holder, syntax, words};
use crate::text::Span;

const RELEASING: &str = "*free freep *close closedir *unlock *release destroy unref dispose munmap leave \
                         end fini finalize deinit uninit cleanup";

/// A resource that a plain `return` would leak.
pub struct Held {
    /// The first call after the point that gives it back.
    release: ExprId,
    /// It is held on every path to the point.
    is_certain: bool,
}

pub fn is_release(function: &Function, call: ExprId) -> bool {
    function.callee(call).is_some_and(|name| words::says(&name, RELEASING))
}

/// The first argument without its casts and `&`, or `None` for the likes of `big_unlock()`.
fn resource(function: &Function, call: ExprId) -> Option<Expr> {
    let arguments = function.arguments(call);
    let argument = function.uncast(*if is_released_last(function, call) {
        arguments.last()
    } else {
        arguments.first()
    }?);
    Some(match function[argument].kind {
        ExprKind::AddressOf(inner) => Expr::of(function, inner),
        _ => Expr::of(function, argument),
    })
}

/// As in `pool_free(pool, item)`.
fn is_released_last(function: &Function, call: ExprId) -> bool {
    function.arguments(call).last().is_some_and(|&it| {
        let it = function.uncast(it);
        matches!(function[it].kind, ExprKind::Local(_)) && function.unit.is_pointer(&function.type_of(it))
    })
}

/// Whether `expr` has run by the time that `point` is reached: surely, perhaps, or (`None`) not.
pub fn has_run(function: &Function, expr: ExprId, point: GuardPoint) -> Option<bool> {
    if function[expr].span.end > point.offset {
        return None;
    }
    let position = crate::repair::position::Position::of(function, expr)?;
    let encloses = |stmt| syntax::around(function, point.stmt).skip(1).any(|it| it == stmt);
    let mut is_sure = position.preconditions.is_empty();
    for stmt in syntax::around(function, position.stmt).take_while(|&it| !encloses(it)) {
        let outer = function[stmt].parent?;
        match function[outer].kind {
            StmtKind::If { .. } if encloses(outer) || syntax::leaves(function, stmt) => return None,
            StmtKind::Block(_) => {}
            _ => is_sure = false,
        }
    }
    Some(is_sure)
}

/// Whether the variable has a value at `point`.
pub fn is_set(function: &Function, var: VarId, point: GuardPoint) -> bool {
    let (own, variable) = (&function[var], Expr::variable(function, var));
    let is_scalar = function.unit.is_pointer(&own.ty) || function.unit.is_integer(&own.ty);
    let sets = |it| {
        let target = syntax::target(function, it).map(|target| Expr::of(function, target));
        target.is_some_and(|target| if is_scalar { target == variable } else { target.reads(&variable) })
            && has_run(function, it, point) == Some(true)
    };
    function.parameters.contains(&var)
        || own.is_static
        || matches!(function.unit.resolve(&own.ty), crate::c::Type::Array(..))
        || own
            .init
            .is_some_and(|init| function[init].span.end <= point.offset || function.constant(init).is_some())
        || syntax::exprs_in(function, function.span).any(sets)
}

/// The calls that take what `release` gives back.
fn acquisitions(function: &Function, release: ExprId) -> Vec<ExprId> {
    let (wanted, release) = (resource(function, release), function.callee(release).unwrap_or_default());
    let is_lock =
        words::says(&release, "*unlock leave") || (wanted.is_none() && words::says(&release, "*release"));
    let local = wanted.as_ref().filter(|it| it.is_local());
    let acquires = |&call: &ExprId| {
        let name = function.callee(call).unwrap_or_default();
        let is_same = || resource(function, call) == wanted;
        if is_lock {
            return words::says(&name, "lock *lock acquire enter") && is_same();
        }
        local.is_some_and(|it| fills(function, call, it, &release))
            || (name.ends_with("va_start") && is_same())
    };
    function.calls().filter(acquires).filter(|&it| !is_release(function, it)).collect()
}

/// Whether `call` puts into the variable `wanted` what the function `release` gives back.
fn fills(function: &Function, call: ExprId, wanted: &Expr, release: &str) -> bool {
    let (name, arguments) = (function.callee(call).unwrap_or_default(), function.arguments(call));
    let is_filled = |&argument: &ExprId| matches!(function[function.uncast(argument)].kind, ExprKind::AddressOf(it) if wanted.is_at(function, it));
    let is_first = || arguments.first().is_some_and(|&it| wanted.is_at(function, it));
    holder::receiver(function, call).is_some_and(|it| it == *wanted)
        || (arguments.iter().any(is_filled)
            && words::says(&name, "init* *open create new *alloc *asprintf getline"))
        || (words::says(&name, "init*") && is_ended_by(&name, release) && is_first())
}

/// As `inflateInit` is by `inflateEnd`.
fn is_ended_by(start: &str, end: &str) -> bool {
    words::split(start).first() == words::split(end).first()
}

/// The hostile `value` is never among them, since giving it back would be a use of it.
pub fn held(function: &Function, point: GuardPoint, value: &Expr) -> Vec<Held> {
    let mut by_callee = FxHashMap::default();
    let mut releases = Vec::from_iter(function.calls());
    releases.retain(|&it| *by_callee.entry(function.callee(it)).or_insert_with(|| is_release(function, it)));
    let mut held: Vec<Held> = Vec::new();
    for &release in releases.iter().filter(|&&it| function[it].span.start >= point.offset) {
        if resource(function, release).is_some_and(|it| it.reads(value))
            || held.iter().any(|it| it.is_released_by(function, release))
        {
            continue;
        }
        let acquisitions = acquisitions(function, release).into_iter();
        let acquisitions: Vec<_> =
            acquisitions.filter_map(|it| Some((it, has_run(function, it, point)?))).collect();
        let Some(&(last, _)) = acquisitions.last() else { continue };
        let this = Held { release, is_certain: acquisitions.iter().any(|(_, is_sure)| *is_sure) };
        let is_given_back = releases.iter().any(|&it| {
            it > last && this.is_released_by(function, it) && has_run(function, it, point) == Some(true)
        });
        held.extend((!is_given_back).then_some(this));
    }
    held
}

/// Whether the code in `span` unlocks something that is not locked at `point`.
pub fn unlocks_too_much(function: &Function, span: Span, held: &[Held]) -> bool {
    let unlocks = syntax::exprs_in(function, span).filter(|&it| {
        function.callee(it).is_some_and(|name| words::says(&name, "*unlock"))
            && !acquisitions(function, it).is_empty()
    });
    unlocks.into_iter().any(|unlock| !held.iter().any(|it| it.is_released_by(function, unlock)))
}

impl Held {
    pub fn is_released_by(&self, function: &Function, call: ExprId) -> bool {
        let own = resource(function, self.release);
        is_release(function, call)
            && resource(function, call) == own
            && (own.is_some() || function.callee(call) == function.callee(self.release))
    }

    /// The statement that gives it back at `point`.
    pub fn statement(&self, context: &Context, point: GuardPoint) -> Result<Code, Refusal> {
        let function = &*context.function;
        let (call, resource) = (Expr::of(function, self.release), resource(function, self.release));
        let is_own_test = |&stmt: &StmtId| {
            matches!(function[stmt].kind, StmtKind::If { condition, then, otherwise: None }
                if syntax::statements(function, then).len() == 1
                    && function[then].span.contains(function[self.release].span)
                    && syntax::is_harmless(function, condition)
                    && resource.as_ref().is_some_and(|it| syntax::mentions(function, function[condition].span, it)))
        };
        let test = function.statements_around(self.release).take(3).find(is_own_test);
        let test = test.and_then(|it| syntax::condition(function, it)).map(|it| Expr::of(function, it));
        let init = resource.and_then(|it| function[it.as_local(function)?].init);
        let starts_null = init.is_some_and(|it| function.constant(it).is_some());
        let takes_null =
            test.is_some() || function.callee(self.release).is_some_and(|it| it.ends_with("free"));
        let statement = match &test {
            Some(test) => code![context.style.if_head(test), " ", context.style.statement(&call)],
            None => context.style.statement(&call),
        };
        let is_possible = (self.is_certain || (starts_null && takes_null))
            && function[self.release].is_spelled
            && test.iter().chain([&call]).all(|it| syntax::can_name(function, it, point.offset));
        is_possible.then_some(statement).ok_or_else(|| {
            Refusal::Unfit(format!(
                "Returning from `{}` here could skip `{}`, and no label leads to it. Say what to do in \
                 `[fix] on_failure`.",
                function.name,
                function.text(self.release)
            ))
        })
    }
}
