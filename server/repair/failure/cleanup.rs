//! What a function holds at some spot and gives back later: memory, files and locks.

use rustc_hash::FxHashMap;

use super::Spot;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, VarId};
use crate::finding::Refusal;
use crate::repair::{Scene, code, syntax};
use crate::text::Span;

const RELEASING: &str = "*free freep *close closedir *unlock *release destroy unref dispose munmap leave \
                         end fini finalize deinit uninit cleanup";

/// A resource that a plain `return` would leak.
pub struct Held {
    /// The first call after the spot that gives it back.
    release: ExprId,
    /// It is held on every path to the spot.
    is_certain: bool,
}

pub fn is_release(function: &Function, call: ExprId) -> bool {
    function.callee(call).is_some_and(|name| code::says(&name, RELEASING))
}

/// The first argument without its casts and `&`, which is empty for the likes of `big_unlock()`.
fn resource(function: &Function, call: ExprId) -> String {
    let Some(&first) = function
        .arguments(call)
        .last()
        .filter(|_| is_released_last(function, call))
        .or(function.arguments(call).first())
    else {
        return String::new();
    };
    match function[function.uncast(first)].kind {
        ExprKind::AddressOf(inner) => code::of(function, inner),
        _ => code::of(function, function.uncast(first)),
    }
}

/// As in `pool_free(pool, item)`.
fn is_released_last(function: &Function, call: ExprId) -> bool {
    function.arguments(call).last().is_some_and(|&it| {
        let it = function.uncast(it);
        matches!(function[it].kind, ExprKind::Local(_)) && function.unit.is_pointer(&function.type_of(it))
    })
}

/// Whether `expr` has run by the time that `spot` is reached: surely, perhaps, or (`None`) not.
pub fn has_run(function: &Function, expr: ExprId, spot: Spot) -> Option<bool> {
    if function[expr].span.end > spot.offset {
        return None;
    }
    let position = crate::repair::position::Position::of(function, expr)?;
    let encloses = |stmt| syntax::around(function, spot.stmt).skip(1).any(|it| it == stmt);
    let mut is_sure = position.gates.is_empty();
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

/// Whether the variable has a value at `spot`.
pub fn is_set(function: &Function, var: VarId, spot: Spot) -> bool {
    let own = &function[var];
    let is_scalar = function.unit.is_pointer(&own.ty) || function.unit.is_integer(&own.ty);
    let sets = |it| {
        let target = syntax::target(function, it).map(|target| code::of(function, target));
        target.is_some_and(|target| {
            if is_scalar { target == own.name.as_str() } else { code::holds(&target, &own.name) }
        }) && has_run(function, it, spot) == Some(true)
    };
    function.parameters.contains(&var)
        || own.is_static
        || matches!(function.unit.resolve(&own.ty), crate::c::Type::Array(..))
        || own
            .init
            .is_some_and(|init| function[init].span.end <= spot.offset || function.constant(init).is_some())
        || syntax::exprs_in(function, function.span).any(sets)
}

/// The calls that take what `release` gives back.
fn takings(function: &Function, release: ExprId) -> Vec<ExprId> {
    let (wanted, release) = (resource(function, release), function.callee(release).unwrap_or_default());
    let is_lock =
        code::says(&release, "*unlock leave") || (wanted.is_empty() && code::says(&release, "*release"));
    let is_local = function.ast.vars().any(|(_, var)| var.name == wanted.as_str());
    let acquires = |&call: &ExprId| {
        let name = function.callee(call).unwrap_or_default();
        let is_same = || code::is_same(&resource(function, call), &wanted);
        if is_lock {
            return code::says(&name, "lock *lock acquire enter") && is_same();
        }
        (is_local && fills(function, call, &wanted, &release)) || (name.ends_with("va_start") && is_same())
    };
    function.calls().filter(acquires).filter(|&it| !is_release(function, it)).collect()
}

/// Whether `call` puts into the variable `wanted` what the function `release` gives back.
fn fills(function: &Function, call: ExprId, wanted: &str, release: &str) -> bool {
    let (name, arguments) = (function.callee(call).unwrap_or_default(), function.arguments(call));
    let is_filled = |&argument: &ExprId| matches!(function[function.uncast(argument)].kind, ExprKind::AddressOf(it) if syntax::is_value(function, it, wanted));
    let is_first = || arguments.first().is_some_and(|&it| syntax::is_value(function, it, wanted));
    crate::repair::boundary::receiver(function, call).is_some_and(|it| it == wanted)
        || (arguments.iter().any(is_filled)
            && code::says(&name, "init* *open create new *alloc *asprintf getline"))
        || (code::says(&name, "init*") && is_ended_by(&name, release) && is_first())
}

/// As `inflateInit` is by `inflateEnd`.
fn is_ended_by(start: &str, end: &str) -> bool {
    code::words(start).first() == code::words(end).first()
}

/// The hostile `value` is never among them, since giving it back would be a use of it.
pub fn held(function: &Function, spot: Spot, value: &str) -> Vec<Held> {
    let mut by_callee = FxHashMap::default();
    let mut releases = Vec::from_iter(function.calls());
    releases.retain(|&it| *by_callee.entry(function.callee(it)).or_insert_with(|| is_release(function, it)));
    let mut held: Vec<Held> = Vec::new();
    for &release in releases.iter().filter(|&&it| function[it].span.start >= spot.offset) {
        if code::holds(&resource(function, release), value)
            || held.iter().any(|it| it.is_released_by(function, release))
        {
            continue;
        }
        let takings = takings(function, release).into_iter();
        let takings: Vec<_> = takings.filter_map(|it| Some((it, has_run(function, it, spot)?))).collect();
        let Some(&(last, _)) = takings.last() else { continue };
        let this = Held { release, is_certain: takings.iter().any(|(_, is_sure)| *is_sure) };
        let is_given_back = releases.iter().any(|&it| {
            it > last && this.is_released_by(function, it) && has_run(function, it, spot) == Some(true)
        });
        held.extend((!is_given_back).then_some(this));
    }
    held
}

/// Whether the code in `span` unlocks something that is not locked at `spot`.
pub fn unlocks_too_much(function: &Function, span: Span, held: &[Held]) -> bool {
    let unlocks = syntax::exprs_in(function, span).filter(|&it| {
        function.callee(it).is_some_and(|name| code::says(&name, "*unlock"))
            && !takings(function, it).is_empty()
    });
    unlocks.into_iter().any(|unlock| !held.iter().any(|it| it.is_released_by(function, unlock)))
}

impl Held {
    pub fn is_released_by(&self, function: &Function, call: ExprId) -> bool {
        let own = resource(function, self.release);
        is_release(function, call)
            && code::is_same(&resource(function, call), &own)
            && (!own.is_empty() || function.callee(call) == function.callee(self.release))
    }

    /// The statement that gives it back at `spot`.
    pub fn statement(&self, scene: &Scene, spot: Spot) -> Result<String, Refusal> {
        let function = &*scene.function;
        let (call, name) = (code::of(function, self.release), resource(function, self.release));
        let is_own_test = |&stmt: &StmtId| {
            matches!(function[stmt].kind, StmtKind::If { condition, then, otherwise: None }
                if syntax::statements(function, then).len() == 1
                    && function[then].span.contains(function[self.release].span)
                    && syntax::is_harmless(function, condition)
                    && syntax::mentions(function, function[condition].span, &name))
        };
        let test = function.statements_around(self.release).take(3).find(is_own_test);
        let test = test.and_then(|it| syntax::condition(function, it)).map(|it| code::of(function, it));
        let starts_null = function.ast.vars().any(|(_, var)| {
            var.name == name.as_str() && var.init.is_some_and(|it| function.constant(it).is_some())
        });
        let takes_null =
            test.is_some() || function.callee(self.release).is_some_and(|it| it.ends_with("free"));
        let statement = match test {
            Some(test) => format!("{} {call};", scene.style.if_head(&test)),
            None => format!("{call};"),
        };
        let is_possible = (self.is_certain || (starts_null && takes_null))
            && function[self.release].is_spelled
            && syntax::can_name(function, &statement, spot.offset);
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
