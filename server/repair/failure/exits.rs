//! The branches by which a function already gives up, and whether each of them is a failure.

use crate::c::{ExprId, ExprKind, Function, Name, Point, Stmt, StmtId, StmtKind};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::{syntax, words};

/// Words in the names of constants and variables that stand for a failure.
pub const FAILING: &str = "err* *error *err fail* bad* inval* einval egeneral fatal abort* corrupt* denied";
const REPORTING: &str = "*err *error *errx *warn *warnx warning *log *printf report complain *msg message";

pub struct Exit {
    pub kind: ExitKind,
    pub offset: u32,
    /// The statements of the branch, before the last.
    pub steps: Vec<StmtId>,
    /// The call among them that tells the user.
    pub report: Option<ExprId>,
    /// The branch's condition or its report shows that something went wrong.
    pub is_failure: bool,
}

/// The last statement of such a branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitKind {
    Return(Option<ExprId>),
    Goto(Name),
    /// A call that does not return.
    Fatal(ExprId),
}

pub fn all<'a>(context: &'a Context) -> impl Iterator<Item = Exit> + 'a {
    let function = &*context.function;
    let of = move |stmt: &Stmt| match stmt.kind {
        StmtKind::If { condition, then, otherwise } => {
            [(Some(then), true), (otherwise, false)].map(|(branch, outcome)| {
                exit(context, syntax::statements(function, branch?), Some((condition, outcome)))
            })
        }
        StmtKind::Case(None) => {
            let block = stmt.parent.map(|it| syntax::statements(function, it)).unwrap_or_default();
            let rest = block.into_iter().filter(|&it| function[it].span.start >= stmt.span.end);
            [exit(context, rest.take_while(|&it| !syntax::is_label(function, it)).collect(), None), None]
        }
        _ => [None, None],
    };
    function.ast.stmts().flat_map(move |(_, stmt)| of(stmt)).flatten()
}

/// Whether the `then` branch of an `if` gives up because something went wrong.
pub fn is_failure(context: &Context, stmt: StmtId) -> bool {
    let function = &*context.function;
    let StmtKind::If { then, .. } = function[stmt].kind else { return false };
    exit(context, syntax::statements(function, then), None).is_some_and(|exit| match exit.kind {
        _ if exit.is_failure => true,
        ExitKind::Return(value) => value.is_some_and(|it| reads_as_failure(function, it)),
        ExitKind::Goto(label) => words::says(&label, FAILING),
        ExitKind::Fatal(_) => true,
    })
}

fn exit(context: &Context, mut steps: Vec<StmtId>, test: Option<(ExprId, bool)>) -> Option<Exit> {
    let function = &*context.function;
    let last = steps.pop()?;
    let kind = match function[last].kind {
        StmtKind::Return(value) => ExitKind::Return(value),
        StmtKind::Goto(label) => ExitKind::Goto(label),
        StmtKind::Expr(call) if is_fatal(context, call) => ExitKind::Fatal(call),
        _ => return None,
    };
    let report = steps.iter().find_map(|&step| match function[step].kind {
        StmtKind::Expr(call) => Some(function.uncast(call)).filter(|&it| is_report(function, it)),
        _ => None,
    });
    let sets_errno =
        steps.iter().any(|&it| function.source.text()[function[it].span.range()].starts_with(b"errno"));
    let is_failure = report.is_some()
        || sets_errno
        || test.is_some_and(|(condition, outcome)| tests_for_failure(function, condition, outcome));
    Some(Exit { kind, offset: function[last].span.start, steps, report, is_failure })
}

/// The name as the file spells it, which may be a macro's.
fn spelled_name(function: &Function, call: ExprId) -> Name {
    Expr::of(function, call).names().first().copied().unwrap_or_default()
}

pub fn is_fatal(context: &Context, call: ExprId) -> bool {
    let function = &*context.function;
    let Some(name) = function.callee(call) else { return false };
    let spelled = spelled_name(function, call);
    let has_no_exit = |it: std::sync::Arc<Function>| {
        !it.has_errors && !it.graph().connects(Point::ENTRY, Point::EXIT, |_| false)
    };
    let succeeds =
        name.ends_with("exit") && function.arguments(call).iter().all(|&it| function.constant(it) == Some(0));
    !succeeds
        && !words::says(
            &spelled,
            "mem memory oom nomem *alloc usage help version unreachable assert *longjmp",
        )
        && (syntax::never_returns(function, call)
            || context.callee(call).is_some_and(|(it, _)| it.never_returns)
            || (words::says(&spelled, "die *die fatal panic *exit bail quit abort *err *error")
                && context.program.definition(name, function).is_some_and(has_no_exit)))
}

pub fn is_report(function: &Function, call: ExprId) -> bool {
    let name = spelled_name(function, call);
    if function.callee(call).is_none() || !words::says(&name, REPORTING) {
        return false;
    }
    let text = function.text(call);
    let is_plain_output = name.ends_with("printf") && !words::says(&text, "*err *error err* warn*");
    let is_chatter =
        words::says(text.split('"').next().unwrap_or_default(), "debug trace* info verbose notice");
    !is_plain_output && !is_chatter
}

/// Whether the condition has this outcome when a call has failed.
fn tests_for_failure(function: &Function, condition: ExprId, outcome: bool) -> bool {
    let is_result = |expr| {
        let Some(path) = function.path(expr) else { return false };
        let reaching = function.reaching(function.graph().point(expr), &path);
        let is_assigned =
            function[expr].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::Assign { .. }));
        matches!(path.root, crate::c::Root::Result(_)) || !reaching.from_entry || is_assigned
    };
    match function[condition].kind {
        ExprKind::Binary("||", a, b) if outcome => {
            [a, b].iter().any(|&it| tests_for_failure(function, it, true))
        }
        ExprKind::Binary("<", a, b) if outcome && function.constant(b) == Some(0) => is_result(a),
        ExprKind::Binary("==", _, b) if outcome && function.constant(b).is_some_and(|it| it < 0) => true,
        ExprKind::Binary("!=", _, b) if outcome && words::says(&function.text(b), "ok success") => true,
        _ => {
            let (tested, when) = syntax::null_test(function, condition);
            when != outcome && function.unit.is_pointer(&function.type_of(tested)) && is_result(tested)
        }
    }
}

/// Whether the value says by itself that something went wrong.
pub fn reads_as_failure(function: &Function, value: ExprId) -> bool {
    let text = function.text(value);
    let is_errno = |name: Name| {
        let last = name.rsplit('_').next().unwrap_or_default();
        last.len() > 2
            && last.starts_with('E')
            && (name.starts_with('E') || function.constant(value) != Some(0))
            && !matches!(last, "END" | "EQUAL" | "EMPTY" | "ENABLED" | "EXIT" | "EXISTS" | "ENTRY")
    };
    if !is_fixed(function, value) || words::says(&text, "ok success no none noerr* declined done") {
        return false;
    }
    match function.unit.is_pointer(&function.returns) {
        true => function.constant(value) == Some(0) || text == "NULL",
        false => {
            function.constant(value).is_some_and(|it| it < 0)
                || words::says(&text, FAILING)
                || Expr::of(function, value).names().into_iter().any(is_errno)
        }
    }
}

/// Whether `value` is the same wherever the function returns it.
pub fn is_fixed(function: &Function, value: ExprId) -> bool {
    let is_macro = || {
        let names = Expr::of(function, value).names();
        let is_open = |it: ExprId| matches!(function[it].kind, ExprKind::Local(_) | ExprKind::String(_));
        !names.is_empty()
            && names.iter().all(|name| !name.contains(char::is_lowercase))
            && !syntax::parts(function, value).into_iter().any(is_open)
    };
    function[value].is_spelled && (function.constant(value).is_some() || is_macro())
}
