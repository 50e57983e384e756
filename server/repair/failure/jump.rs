//! Failing by a `goto` to the function's own cleanup.

use super::cleanup::{self, Held};
use super::exits::{Exit, ExitKind, FAILING, is_report, reads_as_failure};
use super::{GuardPoint, status};
use crate::c::{Effect, ExprId, ExprKind, Function, Name, Path, Root, StmtId, StmtKind, Type, VarId};
use crate::repair::context::Context;
use crate::repair::edit::{Code, code};
use crate::repair::expr::Expr;
use crate::repair::value_check::ValueCheck;
use crate::repair::{syntax, words};
use crate::text::Span;

const ENDING: &str =
    "out* clean* done end exit bail* leave finish* finally ret return unlock *free close release";

/// The label, and the statements that end in the jump to it. `own` is what the function's failures return.
pub fn to_cleanup(
    context: &Context,
    exits: &[Exit],
    point: GuardPoint,
    held: &[Held],
    check: &ValueCheck,
    own: Option<&Expr>,
) -> Option<(Name, Vec<Code>)> {
    let function = &*context.function;
    let used = exits.iter().filter_map(|exit| match exit.kind {
        ExitKind::Goto(label) => Some((label, exit.is_failure)),
        _ => None,
    });
    let mut labels: Vec<_> = used
        .filter(|(label, is_failure)| {
            *is_failure || words::says(label, FAILING) || words::says(label, ENDING)
        })
        .collect();
    labels.sort_by_key(|(label, _)| !words::says(label, FAILING));
    labels.into_iter().find_map(|(label, _)| {
        let (stmt, _) =
            function.ast.stmts().find(|(_, it)| matches!(it.kind, StmtKind::Label(own) if own == label))?;
        let cleanup_code = CleanupCode::of(function, stmt, point)?;
        let frees = |it: &Held| {
            syntax::exprs_in(function, cleanup_code.span).any(|call| it.is_released_by(function, call))
        };
        let is_fit = (cleanup_code.result.is_none() && cleanup_code.is_fatal || held.iter().all(frees))
            && !cleanup::unlocks_too_much(function, cleanup_code.span, held);
        // Such a label is there for its message, which names another cause.
        let is_misleading = own.is_some()
            && held.is_empty()
            && !words::says(&label, FAILING)
            && !words::says(&label, ENDING)
            && cleanup_code.only_reports(function)
            && exits.iter().any(|it| matches!(it.kind, ExitKind::Return(_)) && it.report.is_some());
        if !is_fit || is_misleading {
            return None;
        }
        let (status, mut statements) = set_status(context, exits, label, &cleanup_code, point, own)?;
        let mut reads = cleanup_code.reads(function).into_iter().filter(|&var| Some(var) != status);
        if !reads.all(|var| cleanup::is_set(function, var, point)) {
            return None;
        }
        // The cleanup would free or print the very value that was refused.
        if function.uses().iter().any(|it| {
            cleanup_code.span.contains(function[it.operand].span) && check.value.is_at(function, it.operand)
        }) {
            let is_local = check.value.is_local();
            let is_dereferenced = function.uses().iter().any(|it| {
                cleanup_code.span.contains(function[it.operand].span)
                    && check.value.is_at(function, it.operand)
                    && !function.callee(it.at).is_some_and(|name| name.ends_with("free"))
                    && !function[it.at]
                        .stmt
                        .is_some_and(|stmt| syntax::is_known_not_null(function, stmt, &check.value))
            });
            if function.unit.is_pointer(&check.ty) {
                if is_dereferenced || !is_local || matches!(check.ty, Type::Const(_)) {
                    return None;
                }
                statements.push(context.style.statement(&check.value.binary("=", Expr::text("NULL"))));
            }
        }
        statements.push(code!["goto ", label, ";"]);
        Some((label, statements))
    })
}

/// The code that runs from a label on.
struct CleanupCode {
    span: Span,
    /// What its last statement returns.
    result: Option<ExprId>,
    is_fatal: bool,
}

impl CleanupCode {
    /// `None` unless the label lies ahead, and leads out of the function.
    fn of(function: &Function, label: StmtId, point: GuardPoint) -> Option<Self> {
        let start = function[label].span.end;
        let conditionals =
            |end| syntax::open_conditionals(function, Span { start: function.span.start, end });
        if start < point.offset || !conditionals(point.offset).starts_with(&conditionals(start)) {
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
    context: &Context,
    exits: &[Exit],
    label: Name,
    cleanup_code: &CleanupCode,
    point: GuardPoint,
    own: Option<&Expr>,
) -> Option<(Option<VarId>, Vec<Code>)> {
    let function = &*context.function;
    let Some(result) = cleanup_code.result else { return Some((None, Vec::new())) };
    let is_named_failure = words::says(&label, FAILING);
    let ExprKind::Local(var) = function[function.uncast(result)].kind else {
        let is_failure = reads_as_failure(function, result)
            || own.is_some_and(|it| *it == Expr::of(function, result))
            || (is_named_failure && function.constant(result).is_some());
        return is_failure.then(|| (None, Vec::new()));
    };
    let variable = Expr::variable(function, var);
    if !cleanup_code.reads(function).contains(&var) {
        return is_named_failure.then(|| (None, Vec::new()));
    }
    let assigned = |&step: &StmtId| match function[step].kind {
        StmtKind::Expr(expr) => match function[expr].kind {
            ExprKind::Assign { operator: "=", target, value } if variable.is_at(function, target) => {
                Some(value)
            }
            _ => None,
        },
        _ => None,
    };
    let jumps = || exits.iter().filter(|it| matches!(it.kind, ExitKind::Goto(_)));
    let settings = |only_evident: bool| {
        let all = jumps().flat_map(|exit| exit.steps.iter().filter_map(assigned).map(move |it| (it, exit)));
        let fit = all.filter(|&(value, exit)| {
            reads_as_failure(function, value)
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
    let initial = init
        .filter(|&it| reads_as_failure(function, it) || (relies_on_init && function.constant(it) != Some(0)));
    if initial.is_some()
        && is_untouched(function, var, point.offset)
        && !is_changed_by_loop(function, var, point)
    {
        return Some((Some(var), Vec::new()));
    }
    let value = settings(true)
        .or(initial.map(|it| Expr::of(function, it)))
        .or(own.cloned())
        .or_else(|| settings(false))
        .or_else(|| status::inferred(context, point))?;
    // A pointer that is returned may own memory, which setting it would leak.
    let is_owner = function.unit.is_pointer(&function[var].ty) && !is_untouched(function, var, point.offset);
    let assignment = variable.binary("=", status::without_enomem(function, value));
    (!is_owner).then(|| (Some(var), vec![context.style.statement(&assignment)]))
}

fn is_untouched(function: &Function, var: VarId, offset: u32) -> bool {
    let before = Span { start: function.span.start, end: offset };
    !syntax::is_modified_in(function, before, &Expr::variable(function, var))
}

fn is_changed_by_loop(function: &Function, var: VarId, point: GuardPoint) -> bool {
    let Some(first) = syntax::exprs_in(function, function[point.stmt].span).next() else { return false };
    let reaching = function.reaching(function.graph().point(first), &Path::new(Root::Local(var)));
    reaching
        .effects
        .iter()
        .any(|(_, it)| !matches!(it, Effect::Assigned { value, .. } if *value == function[var].init))
}
