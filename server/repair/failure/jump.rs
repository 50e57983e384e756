//! Failing by a `goto` to the function's own cleanup.

use super::cleanup::{self, Held};
use super::exits::{Exit, FAILING, Way, is_report};
use super::{Spot, status};
use crate::c::{Effect, ExprId, ExprKind, Function, Name, Path, Root, StmtId, StmtKind, Type, VarId};
use crate::repair::test::Test;
use crate::repair::{Scene, code, syntax};
use crate::text::Span;

const ENDING: &str =
    "out* clean* done end exit bail* leave finish* finally ret return unlock *free close release";

/// The label, and the statements that end in the jump to it. `own` is what the function's failures return.
pub fn to_cleanup(
    scene: &Scene,
    exits: &[Exit],
    spot: Spot,
    held: &[Held],
    test: &Test,
    own: Option<&str>,
) -> Option<(Name, Vec<String>)> {
    let function = &*scene.function;
    let used = exits.iter().filter_map(|exit| match exit.way {
        Way::Goto(label) => Some((label, exit.is_failure)),
        _ => None,
    });
    let mut labels: Vec<_> = used
        .filter(|(label, is_failure)| *is_failure || code::says(label, FAILING) || code::says(label, ENDING))
        .collect();
    labels.sort_by_key(|(label, _)| !code::says(label, FAILING));
    labels.into_iter().find_map(|(label, _)| {
        let (stmt, _) =
            function.ast.stmts().find(|(_, it)| matches!(it.kind, StmtKind::Label(own) if own == label))?;
        let tail = Tail::of(function, stmt, spot)?;
        let frees =
            |it: &Held| syntax::exprs_in(function, tail.span).any(|call| it.is_released_by(function, call));
        let is_fit = (tail.result.is_none() && tail.is_fatal || held.iter().all(frees))
            && !cleanup::unlocks_too_much(function, tail.span, held);
        // Such a label is there for its message, which names another cause.
        let is_misleading = own.is_some()
            && held.is_empty()
            && !code::says(&label, FAILING)
            && !code::says(&label, ENDING)
            && tail.only_reports(function)
            && exits.iter().any(|it| matches!(it.way, Way::Return(_)) && it.report.is_some());
        if !is_fit || is_misleading {
            return None;
        }
        let (status, mut statements) = set_status(scene, exits, label, &tail, spot, own)?;
        let mut reads = tail.reads(function).into_iter().filter(|&var| Some(var) != status);
        if !reads.all(|var| cleanup::is_set(function, var, spot)) {
            return None;
        }
        // The cleanup would free or print the very value that was refused.
        if function.uses().iter().any(|it| {
            tail.span.contains(function[it.operand].span)
                && syntax::is_value(function, it.operand, &test.value)
        }) {
            let is_local = function.ast.vars().any(|(_, var)| var.name == test.value.as_str());
            let is_dereferenced = function.uses().iter().any(|it| {
                tail.span.contains(function[it.operand].span)
                    && syntax::is_value(function, it.operand, &test.value)
                    && !function.callee(it.at).is_some_and(|name| name.ends_with("free"))
                    && !function[it.at]
                        .stmt
                        .is_some_and(|stmt| syntax::is_known_not_null(function, stmt, &test.value))
            });
            if function.unit.is_pointer(&test.ty) {
                if is_dereferenced || !is_local || matches!(test.ty, Type::Const(_)) {
                    return None;
                }
                statements.push(format!("{} = NULL;", test.value));
            }
        }
        statements.push(format!("goto {label};"));
        Some((label, statements))
    })
}

/// The code that runs from a label on.
struct Tail {
    span: Span,
    /// What its last statement returns.
    result: Option<ExprId>,
    is_fatal: bool,
}

impl Tail {
    /// `None` unless the label lies ahead, and leads out of the function.
    fn of(function: &Function, label: StmtId, spot: Spot) -> Option<Self> {
        let start = function[label].span.end;
        let conditionals =
            |end| syntax::open_conditionals(function, Span { start: function.span.start, end });
        if start < spot.offset || !conditionals(spot.offset).starts_with(&conditionals(start)) {
            return None;
        }
        let last = syntax::following(function, label).into_iter().find(|&it| syntax::leaves(function, it));
        let (end, result, is_fatal) = match last.map(|it| (function[it].span.end, &function[it].kind)) {
            Some((end, &StmtKind::Return(result))) => (end, result, false),
            Some((end, StmtKind::Expr(_))) => (end, None, true),
            None if function[label].parent == Some(function.body) => (function.span.end, None, false),
            _ => return None,
        };
        Some(Self { span: Span { start, end }, result, is_fatal })
    }

    fn only_reports(&self, function: &Function) -> bool {
        let calls: Vec<_> = function.calls().filter(|&it| self.span.contains(function[it].span)).collect();
        matches!(calls[..], [only] if is_report(function, only))
    }

    /// The variables from before the label that it reads before it has set them.
    fn reads(&self, function: &Function) -> Vec<VarId> {
        let (mut seen, mut reads) = (Vec::new(), Vec::new());
        for expr in syntax::exprs_in(function, self.span) {
            let ExprKind::Local(var) = function[expr].kind else { continue };
            let is_written = function[expr].parent.is_some_and(|parent| match function[parent].kind {
                ExprKind::Assign { operator: "=", target, .. } => target == expr,
                ExprKind::AddressOf(_) => function.unit.is_integer(&function[var].ty),
                _ => false,
            });
            if !seen.contains(&var) && !is_written && function[var].span.start < self.span.start {
                reads.push(var);
            }
            seen.push(var);
        }
        reads
    }
}

/// What makes the tail report a failure, and the variable that it sets. `None` if nothing does.
fn set_status(
    scene: &Scene,
    exits: &[Exit],
    label: Name,
    tail: &Tail,
    spot: Spot,
    own: Option<&str>,
) -> Option<(Option<VarId>, Vec<String>)> {
    let function = &*scene.function;
    let Some(result) = tail.result else { return Some((None, Vec::new())) };
    let is_named_failure = code::says(&label, FAILING);
    let ExprKind::Local(var) = function[function.uncast(result)].kind else {
        let is_failure = status::reads_as_failure(function, result)
            || own.is_some_and(|it| code::is_same(it, &code::of(function, result)))
            || (is_named_failure && function.constant(result).is_some());
        return is_failure.then(|| (None, Vec::new()));
    };
    let name = function[var].name;
    if !tail.reads(function).contains(&var) {
        return is_named_failure.then(|| (None, Vec::new()));
    }
    let assigned = |&step: &StmtId| match function[step].kind {
        StmtKind::Expr(expr) => match function[expr].kind {
            ExprKind::Assign { operator: "=", target, value }
                if syntax::is_value(function, target, &name) =>
            {
                Some(value)
            }
            _ => None,
        },
        _ => None,
    };
    let jumps = || exits.iter().filter(|it| matches!(it.way, Way::Goto(_)));
    let settings = |only_evident: bool| {
        let all = jumps().flat_map(|exit| exit.steps.iter().filter_map(assigned).map(move |it| (it, exit)));
        let fit = all.filter(|&(value, exit)| {
            status::reads_as_failure(function, value)
                || (!only_evident
                    && (exit.is_failure || is_named_failure)
                    && function.constant(value).is_some())
        });
        status::pick(function, fit.map(|(value, _)| value))
    };
    // The variable may start out as the failure, and be set only on success.
    let init = function[var].init.filter(|&it| function.constant(it).is_some());
    let relies_on_init = jumps().any(|it| {
        it.is_failure
            && !it.steps.iter().any(|step| assigned(step).is_some())
            && is_untouched(function, var, it.offset)
    });
    let initial = init.filter(|&it| {
        status::reads_as_failure(function, it) || (relies_on_init && function.constant(it) != Some(0))
    });
    if initial.is_some()
        && is_untouched(function, var, spot.offset)
        && !is_changed_by_loop(function, var, spot)
    {
        return Some((Some(var), Vec::new()));
    }
    let value = settings(true)
        .or(initial.map(|it| code::of(function, it)))
        .or(own.map(str::to_owned))
        .or_else(|| settings(false))
        .or_else(|| status::inferred(scene, spot))?;
    // A pointer that is returned may own memory, which setting it would leak.
    let is_owner = function.unit.is_pointer(&function[var].ty) && !is_untouched(function, var, spot.offset);
    (!is_owner).then(|| {
        (
            Some(var),
            vec![format!("{name} = {};", value.replace("(ENOMEM", "(EINVAL").replace("-ENOMEM", "-EINVAL"))],
        )
    })
}

fn is_untouched(function: &Function, var: VarId, offset: u32) -> bool {
    let before = Span { start: function.span.start, end: offset };
    !syntax::exprs_in(function, before).any(|it| syntax::disturbs(function, it, &function[var].name))
}

fn is_changed_by_loop(function: &Function, var: VarId, spot: Spot) -> bool {
    let Some(first) = syntax::exprs_in(function, function[spot.stmt].span).next() else { return false };
    let reaching = function.reaching(function.graph().point(first), &Path::new(Root::Local(var)));
    reaching
        .effects
        .iter()
        .any(|(_, it)| !matches!(it, Effect::Assigned { value, .. } if *value == function[var].init))
}
