//! Whether a function holds the same things at a guard as in one of its branches: memory, descriptors, locks, masks,
//! a forked child.
//!
//! The branch's `if` is in a block around the guard, so the two can differ in three ways only:
//!
//! 1. By what runs between them. Each call there has to be known to take and give back nothing, and no store may
//!    leave the function's own variables. What is not known counts as a lock.
//! 2. By what the `if` tests. In `p = malloc(n); if (p == NULL) return -1;` the branch lacks what the guard has.
//! 3. By a variable that the branch reads, and that changes between them.
//!
//! Something that only the guard holds does no harm if the branch jumps to the function's cleanup, and that gives it back.

use super::GuardPoint;
use super::branch::Branch;
use crate::c::{Effect, ExprId, ExprKind, Function, Length, Point, StmtId, StmtKind, Type, library};
use crate::checks::{self, Call, Holding, Returned};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::{holder, syntax};
use crate::text::Span;

/// How many calls deep a callee is read, and through how many copies a tested value is followed.
const MOST_DEPTH: usize = 3;

pub fn is_same(context: &Context, branch: &Branch, point: GuardPoint, value: &Expr) -> bool {
    let function = &*context.function;
    let Some(span) = span_between(function, branch, point) else { return false };
    let forks = function.calls().any(|it| holding(function, it) == Some(Holding::Forks));
    if is_opaque(function) || (forks && function[branch.stmt].parent != function[point.stmt].parent) {
        return false;
    }
    let is_passed = function[branch.stmt].span.end <= point.offset;
    let between =
        Vec::from_iter(syntax::exprs_in(function, span).filter(|&it| !is_sidetrack(function, it, point)));
    let (is_fatal, tested) = (branch.is_fatal(context), tested_calls(function, branch.condition, MOST_DEPTH));
    let is_own_test = |&it: &ExprId| {
        !matches!(function[it].kind, ExprKind::Assign { .. } | ExprKind::Step { .. }) || is_own(function, it)
    };
    let has_effects =
        || function.calls().any(|it| !is_inert(context, it, MOST_DEPTH) && !delivers(context, it, value));
    if !syntax::parts(function, branch.condition).iter().all(is_own_test)
        || (tests_flag(function, branch.condition) && has_effects())
        || skips_wipe(function, branch, point, span)
    {
        return false;
    }
    let mut extra = Vec::new();
    for &call in
        between.iter().chain(&tested).filter(|&&it| matches!(function[it].kind, ExprKind::Call { .. }))
    {
        let takes = holding(function, call) == Some(Holding::Takes);
        let is_ahead = function[call].span.start >= point.offset && function[call].span.start >= span.start;
        match () {
            () if is_inert(context, call, MOST_DEPTH)
                || delivers(context, call, value)
                || (is_fatal && takes) => {}
            // The guard has not made the call yet, and in the branch it has failed.
            () if !is_passed && is_ahead && takes && tested == [call] => {}
            () if is_passed && (takes || tested.contains(&call)) => match resource(function, call) {
                Some(own) => extra.push(own),
                None => return false,
            },
            () => return false,
        }
    }
    extra.extend(given_back_later(context, branch, point, value).filter(|_| !is_fatal));
    let is_harmless = |&it: &ExprId| match syntax::target(function, it)
        .map(|target| Expr::of(function, target))
    {
        None => true,
        Some(target)
            if extra.contains(&target) || !is_read_by(function, branch, &target) && is_own(function, it) =>
        {
            true
        }
        // The guarded statement is work, and no way to take a lock. A caller may count on what it stores for it.
        Some(target) => {
            !is_read_by(function, branch, &target)
                && (is_fatal
                    || (target.locals(function).concat().iter().all(|it| !function.parameters.contains(it))
                        && function[it].stmt == context.value.and_then(|it| function[it].stmt)))
        }
    };
    let mut declared = function.ast.vars().filter(|(_, it)| span.contains(it.span)).map(|it| it.0);
    between.iter().all(is_harmless)
        && !declared.any(|it| {
            let variable = Expr::variable(function, it);
            matches!(function.unit.resolve(&function[it].ty), Type::Array(_, Length::Uncomputed))
                && !branch.tail.is_empty()
                || (is_read_by(function, branch, &variable) && !extra.contains(&variable))
        })
        && extra.iter().all(|it| is_cleaned_up(context, branch, point, it))
}

/// Whether nothing that can run before the guard takes anything, and the function can return without giving anything back.
pub fn is_nothing(context: &Context, point: GuardPoint) -> bool {
    let function = &*context.function;
    let loops =
        syntax::around(function, point.stmt).skip(1).filter(|&it| syntax::loop_body(function, it).is_some());
    let end = loops.map(|it| function[it].span.end).fold(point.offset, u32::max);
    let is_label = |it: &crate::c::Stmt| matches!(it.kind, StmtKind::Label(_)) && it.span.start < end;
    let before = Span { end, ..function.span };
    let is_whole = function.dropped.iter().all(|it| it.start >= end);
    let is_elsewhere = |it: ExprId| {
        let (graph, later) = (function.graph(), syntax::exprs_in(function, function[point.stmt].span));
        let mut points = later.map(|it| graph.point(it)).peekable();
        points.peek().is_some()
            && !points.any(|own| own == graph.point(it) || graph.connects(graph.point(it), own, |_| false))
    };
    // What a caller has handed over, every way out gives back.
    let releases = function.calls().filter(|&it| {
        is_statement(function, it) && !is_inert(context, it, MOST_DEPTH)
            || holding(function, it) == Some(Holding::Changes)
    });
    let releases = Vec::from_iter(releases.map(|it| function.graph().point(it)));
    is_whole
        && function.graph().connects(Point::ENTRY, Point::EXIT, |it| releases.contains(&it))
        && !is_opaque(function)
        && !function.ast.stmts().any(|it| is_label(it.1))
        && syntax::exprs_in(function, before).all(|it| match function[it].kind {
            ExprKind::Call { .. } => is_inert(context, it, MOST_DEPTH) || is_elsewhere(it),
            ExprKind::Assign { .. } | ExprKind::Step { .. } => is_own(function, it) || is_elsewhere(it),
            _ => true,
        })
}

fn is_statement(function: &Function, call: ExprId) -> bool {
    function[syntax::with_casts(function, call)].parent.is_none()
        && function[call].stmt.is_some_and(|it| matches!(function[it].kind, StmtKind::Expr(_)))
}

/// The text that can run between the guard and the branch. `None` if a jump leads into it.
fn span_between(function: &Function, branch: &Branch, point: GuardPoint) -> Option<Span> {
    let (own, block) = (function[branch.stmt].span, function[branch.stmt].parent);
    let around =
        Vec::from_iter(syntax::around(function, point.stmt).skip(1).take_while(|&it| Some(it) != block));
    let mut span = match own.end <= point.offset {
        true => Span { start: own.end, end: point.offset },
        false => {
            Span { start: around.last().map_or(point.offset, |&it| function[it].span.start), end: own.start }
        }
    };
    let loops = around.iter().filter(|&&it| syntax::loop_body(function, it).is_some());
    span = loops.fold(span, |span, &it| span.cover(function[it].span));
    let is_entry = |stmt: &crate::c::Stmt| match stmt.kind {
        StmtKind::Case(_) => stmt.parent == block,
        StmtKind::Label(_) | StmtKind::Directive(_) => true,
        _ => false,
    };
    let has_else = matches!(function[branch.stmt].kind, StmtKind::If { otherwise: Some(_), .. })
        && own.end <= point.offset;
    let is_whole = !function.dropped.iter().any(|&it| it.start < span.end && span.start < it.end);
    (is_whole && !has_else && !function.ast.stmts().any(|(_, it)| span.contains(it.span) && is_entry(it)))
        .then_some(span)
}

/// Whether `expr` is in a branch that leaves the function, and that the guard is not in.
fn is_sidetrack(function: &Function, expr: ExprId, point: GuardPoint) -> bool {
    let leaves = |stmt: StmtId| {
        let last = syntax::statements(function, stmt).pop();
        syntax::leaves(function, stmt)
            && last.is_some_and(|it| match function[it].kind {
                StmtKind::Goto(name) => function.ast.stmts().any(|(_, it)| {
                    matches!(it.kind, StmtKind::Label(own) if own == name) && it.span.start > point.offset
                }),
                ref kind => matches!(kind, StmtKind::Return(_) | StmtKind::Expr(_)),
            })
    };
    function.statements_around(expr).any(|it| {
        function[it].parent.is_some_and(|outer| matches!(function[outer].kind, StmtKind::If { .. }))
            && !function[it].span.contains(function[point.stmt].span)
            && leaves(it)
    })
}

/// Whether the function has code that the syntax tree does not show.
fn is_opaque(function: &Function) -> bool {
    let hides = |word: &str| matches!(word.trim_matches('_'), "asm" | "cleanup");
    let tokens = function.unit.expansion(function.span);
    function.has_errors
        || tokens.windows(2).any(|it| {
            hides(&it[0])
                && (it[1] == "(" || it[1].contains("volatile"))
                && (it[0].contains("asm") || !function.unit.knows(it[0]))
        })
}

/// Whether `condition` reads a variable that the function sets in more than one way, and that may so record what it holds.
fn tests_flag(function: &Function, condition: ExprId) -> bool {
    syntax::parts(function, condition).into_iter().filter_map(|it| Some((it, function.path(it)?))).any(
        |(it, path)| {
            let reaching = function.reaching(function.graph().point(it), &path);
            reaching.assignments().count() + usize::from(reaching.from_entry) > 1
        },
    )
}

/// Whether the function later wipes a buffer that may be filled in `between`, and the branch does not.
fn skips_wipe(function: &Function, branch: &Branch, point: GuardPoint, between: Span) -> bool {
    let wipes = function.calls().filter(|&it| {
        function[it].span.start >= point.offset
            && function.callee(it).is_some_and(|it| library::can_wipe(&it))
    });
    let mut buffers = wipes.filter_map(|it| function.arguments(it).first()).map(|&it| {
        match function[function.uncast(it)].kind {
            ExprKind::AddressOf(inner) => Expr::of(function, inner),
            _ => Expr::of(function, function.uncast(it)),
        }
    });
    buffers.any(|it| syntax::mentions(function, between, &it) && !is_read_by(function, branch, &it))
}

/// The calls whose results decide `condition`.
fn tested_calls(function: &Function, condition: ExprId, depth: usize) -> Vec<ExprId> {
    let mut calls = Vec::new();
    for part in syntax::parts(function, condition) {
        if matches!(function[part].kind, ExprKind::Call { .. }) {
            calls.push(part);
        }
        // An argument decides nothing but what its call does.
        let is_argument = function
            .ancestors(part)
            .skip(1)
            .take_while(|&it| it <= condition)
            .any(|it| matches!(function[it].kind, ExprKind::Call { .. }));
        let is_assigned = function[part].parent.is_some_and(|it| syntax::target(function, it) == Some(part));
        let is_place = matches!(
            function[part].kind,
            ExprKind::Local(_)
                | ExprKind::Global(_)
                | ExprKind::Member { .. }
                | ExprKind::Deref(_)
                | ExprKind::Index { .. }
        );
        let Some(path) =
            function.path(part).filter(|_| is_place && depth > 0 && !is_argument && !is_assigned)
        else {
            continue;
        };
        for (_, effect) in &function.reaching(function.graph().point(part), &path).effects {
            match *effect {
                Effect::Exposed { call, .. } => calls.push(call),
                Effect::Assigned { value, .. } | Effect::Adjusted { value } => {
                    calls.extend(value.into_iter().flat_map(|it| tested_calls(function, it, depth - 1)))
                }
            }
        }
    }
    calls.sort();
    calls.dedup();
    calls
}

fn holding(function: &Function, call: ExprId) -> Option<Holding> {
    Call::built_in(function, call)?.contract.holding
}

/// Whether the call is known to leave all that is held as it was.
pub fn is_inert(context: &Context, call: ExprId, depth: usize) -> bool {
    let function = &*context.function;
    if let Some(stated) = context.contracts().stated(function, call) {
        return stated.contract.holding.is_none()
            && !matches!(stated.contract.result, Some(Returned::Block(_)));
    }
    let Some(name) = function.callee(call).filter(|_| depth > 0) else { return false };
    if library::is_query(&name) || checks::header_functions().any(|it| name == it) {
        return true;
    }
    let callee =
        context.program.definition(name, function).filter(|it| !context.is_attackers(&it.source.name));
    callee.is_some_and(|callee| {
        let inner = context.within(callee.clone());
        !is_opaque(&callee)
            && syntax::exprs_in(&callee, callee.span).all(|it| match callee[it].kind {
                ExprKind::Call { .. } => is_inert(&inner, it, depth - 1),
                ExprKind::Assign { .. } | ExprKind::Step { .. } => is_own(&callee, it),
                _ => true,
            })
    })
}

/// Whether the call is the crossing, and gives the function nothing to close but the value that is refused.
fn delivers(context: &Context, call: ExprId, value: &Expr) -> bool {
    let function = &*context.function;
    let is_value = |it: Expr| it == *value || Some(&it) == context.subject().as_ref();
    function.callee(call).is_some_and(|name| context.finding.entry.as_deref() == Some(name.as_str()))
        && (!function.unit.is_pointer(&function.type_of(call))
            || holder::receiver(function, call).is_none_or(is_value))
}

/// Whether `store` writes to an automatic variable of the function.
fn is_own(function: &Function, store: ExprId) -> bool {
    let mut place = syntax::target(function, store);
    while let Some(part) = place {
        place = match function[part].kind {
            ExprKind::Local(var) => return !function[var].is_static,
            ExprKind::Member { base, is_arrow: false, .. } => Some(base),
            ExprKind::Index { base, .. } if function.array_length(base).is_some() => Some(base),
            _ => None,
        };
    }
    false
}

/// Whether the branch reads `place` before it has set it.
fn is_read_by(function: &Function, branch: &Branch, place: &Expr) -> bool {
    let mut mentions = branch.path().flat_map(|it| syntax::exprs_in(function, function[it].span));
    mentions.find(|&it| place.is_at(function, it)).is_some_and(|first| {
        !function[first].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::Assign { operator: "=", target, .. } if target == first))
    })
}

/// The variable that stands for what the call takes: where a pointer or a descriptor is stored, or else its first argument.
fn resource(function: &Function, call: ExprId) -> Option<Expr> {
    let is_taken = holding(function, call).is_some() || function.unit.is_pointer(&function.type_of(call));
    let first = || {
        let argument = function.uncast(*function.arguments(call).first()?);
        Some(Expr::of(
            function,
            if let ExprKind::AddressOf(inner) = function[argument].kind { inner } else { argument },
        ))
    };
    holder::receiver(function, call).filter(|_| is_taken).or_else(first)
}

/// What the `if` tests, and a later call may give back. A caller can hand over what the branch finds missing.
fn given_back_later<'a>(
    context: &'a Context,
    branch: &Branch,
    point: GuardPoint,
    value: &'a Expr,
) -> impl Iterator<Item = Expr> + 'a {
    let function = &*context.function;
    let is_argument =
        |&it: &ExprId| function.ancestors(it).any(|it| matches!(function[it].kind, ExprKind::Call { .. }));
    let tested = syntax::parts(function, branch.condition).into_iter().filter(move |it| !is_argument(it));
    let variables =
        tested.filter(|&it| matches!(function[it].kind, ExprKind::Local(_) | ExprKind::Global(_)));
    let rest = Span { start: point.offset, end: function.span.end };
    variables.map(|it| Expr::of(function, it)).filter(move |it| {
        it != value
            && Some(it) != context.subject().as_ref()
            && (may_release(context, rest, it).next().is_some() || is_flag_of_release(context, rest, it))
    })
}

/// The calls in `span` that are given `resource`, and may give it back.
fn may_release<'a>(
    context: &'a Context,
    span: Span,
    resource: &'a Expr,
) -> impl Iterator<Item = ExprId> + 'a {
    let function = &*context.function;
    function.calls().filter(move |&it| {
        span.contains(function[it].span)
            && function.arguments(it).iter().any(|&it| Expr::of(function, it).reads(resource))
            && holding(function, it) != Some(Holding::Takes)
            && !is_inert(context, it, MOST_DEPTH)
    })
}

/// As `is_locked` is in `if (is_locked) unlock();`.
fn is_flag_of_release(context: &Context, span: Span, flag: &Expr) -> bool {
    let function = &*context.function;
    function.ast.stmts().filter(|(_, it)| span.contains(it.span)).any(|(_, it)| match it.kind {
        StmtKind::If { condition, then, .. } if !syntax::leaves(function, then) => {
            Expr::of(function, condition).reads(flag)
                && function.calls().any(|it| {
                    function[then].span.contains(function[it].span) && !is_inert(context, it, MOST_DEPTH)
                })
        }
        _ => false,
    })
}

fn is_cleaned_up(context: &Context, branch: &Branch, point: GuardPoint, resource: &Expr) -> bool {
    let function = &*context.function;
    let Some((&first, &last)) = branch.tail.first().zip(branch.tail.last()) else { return false };
    let (tail, before) = (
        function[first].span.cover(function[last].span),
        Span { start: point.offset, end: function[first].span.start },
    );
    // A call of the project's may be any use. It is the release only if no other could be.
    let is_only = || !may_release(context, before, resource).any(|it| !is_sidetrack(function, it, point));
    // Only a test of the resource itself is sure to let the release run.
    let is_sure = |&call: &ExprId| {
        let mut tests = function
            .statements_around(call)
            .take_while(|&it| tail.contains(function[it].span))
            .filter_map(|it| syntax::condition(function, it));
        tests.all(|it| {
            function[it].span.contains(function[call].span)
                || Expr::of(function, it).names() == resource.names()
                || syntax::rules_out_null(function, it, true, resource)
                    && !matches!(function[it].kind, ExprKind::Binary("&&", ..))
        })
    };
    may_release(context, tail, resource)
        .filter(is_sure)
        .any(|it| holding(function, it) == Some(Holding::Changes) || is_only())
}
