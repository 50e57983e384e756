//! The value with which a function reports failure.

use std::sync::Arc;

use bstr::ByteSlice;

use super::GuardPoint;
use super::exits::{Exit, ExitKind, FAILING, is_fixed, reads_as_failure};
use crate::c::{ExprId, ExprKind, Function, StmtKind, Type};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::{holder, syntax, words};

/// Failures with a cause of their own, which would mislead.
const SPECIFIC: &str = "*mem memory eof *again *timeout timeup *intr *nosys *notimpl found";
const GENERAL: &str = "*inval inval* egeneral internal generic corrupt*";
/// How many callers, or neighbours in the file, are consulted.
const MOST_CONSULTED: usize = 40;

/// The best of `values` to stand for a hostile value, given in order of preference.
pub fn pick(function: &Function, values: impl Iterator<Item = ExprId>) -> Option<Expr> {
    values.map(|it| Expr::of(function, it)).min_by_key(|it| rank(&it.to_string()))
}

/// Orders the names of failures: first those of a bad value, and last those of another cause.
fn rank(name: &str) -> (bool, bool) {
    (words::says(name, SPECIFIC), !words::says(name, GENERAL))
}

/// `value` with `EINVAL` for `ENOMEM`, if the project has that name.
pub fn without_enomem(function: &Function, value: Expr) -> Expr {
    let sibling = Expr::text(value.print(Default::default()).replace("ENOMEM", "EINVAL"));
    let is_defined = || sibling.names().iter().all(|&it| it == "EINVAL" || function.unit.knows(it));
    if sibling != value && is_defined() { sibling } else { value }
}

/// What the function's other failures return.
pub fn own(context: &Context, exits: &[Exit], point: GuardPoint) -> Option<Expr> {
    let function = &*context.function;
    let returned = |exit: &Exit| match exit.kind {
        ExitKind::Return(value) => value.filter(|&it| is_fixed(function, it)),
        _ => None,
    };
    let evident = exits.iter().filter_map(returned).chain(function.returned_values());
    // What the function returns when it has done its work is no failure, even after a failed test.
    let last = syntax::statements(function, function.body);
    let last = last.iter().take_while(|&&it| !matches!(function[it].kind, StmtKind::Label(_))).last();
    let success = last.and_then(|&it| match function[it].kind {
        StmtKind::Return(value) => function.constant(value?),
        _ => None,
    });
    let is_reported =
        |value: ExprId| exits.iter().any(|it| returned(it) == Some(value) && it.report.is_some());
    let is_success = |value: ExprId| {
        let is_zero_status = function.constant(value) == Some(0)
            && !is_reported(value)
            && !is_truth(function)
            && success != Some(1);
        (function.constant(value) == success && success.is_some())
            || is_zero_status
            || words::says(&function.text(value), "ok success")
    };
    let shown = exits.iter().filter(|it| it.is_failure).filter_map(returned).filter(|&it| !is_success(it));
    let value = pick(function, evident.filter(|&it| reads_as_failure(function, it)))
        .or_else(|| pick(function, shown))?;
    Some(without_enomem(function, value)).filter(|it| syntax::can_name(function, it, point.offset))
}

fn is_truth(function: &Function) -> bool {
    function.returns.declare("").is_some_and(|it| words::says(&it, "*bool *boolean"))
}

/// For a function that has no failures yet, a value that its type and its callers allow.
pub fn inferred(context: &Context, point: GuardPoint) -> Option<Expr> {
    let function = &*context.function;
    let unit = &function.unit;
    let constants = || function.returned_values().filter(|&it| is_fixed(function, it));
    let spelled = |wanted: i128| {
        constants().find(|&it| function.constant(it) == Some(wanted)).map(|it| Expr::of(function, it))
    };
    if function.name == "main" {
        return Some(Expr::text(if unit.knows("EXIT_FAILURE".into()) { "EXIT_FAILURE" } else { "1" }));
    }
    let callers = Callers::of(context);
    if unit.is_pointer(&function.returns) {
        let is_constant_text = matches!(unit.pointee(&function.returns), Some(Type::Const(_)))
            && unit.is_string(&function.returns);
        return match () {
            () if callers.tests_truth || !callers.relies => Some(Expr::text("NULL")),
            () => is_constant_text.then(|| Expr::text("\"\"")),
        };
    }
    let type_name = function.returns.declare("").unwrap_or_default();
    let resolved = unit.resolve(&function.returns);
    if !unit.is_integer(&function.returns) && resolved != Type::Unknown {
        return None;
    }
    if let Some(all) = unit.enumerators(&function.returns).filter(|_| !is_truth(function)) {
        let failing = all
            .iter()
            .filter(|it| words::says(&it.name, FAILING) && !words::says(&it.name, "ok no none success"));
        return failing.min_by_key(|it| rank(&it.name)).map(|it| Expr::name(&it.name));
    }
    if matches!(function.returns, Type::Typedef(_))
        && words::says(&type_name, "status err* result ret rc code")
    {
        return of_neighbours(context);
    }
    let is_signed = !matches!(resolved, Type::Number(number) if !number.is_signed);
    let is_test = |it: ExprId| {
        matches!(
            function[it].kind,
            ExprKind::Unary("!", _)
                | ExprKind::Binary("==" | "!=" | "<" | ">" | "<=" | ">=" | "&&" | "||", ..)
        )
    };
    let is_zero_or_one = |it| is_test(it) || matches!(function.constant(it), Some(0 | 1));
    let is_predicate = is_truth(function)
        || (function.returned_values().all(is_zero_or_one)
            && function.returned_values().any(|it| function.constant(it) != Some(0)));
    if is_predicate {
        // Where true means trouble, as in `is_denied`, false would let the value through.
        let means_trouble = callers.true_is_failure.unwrap_or_else(|| {
            words::says(&function.name, FAILING)
                || function.returned_values().any(|it| words::says(&function.text(it), FAILING))
        });
        let word = if means_trouble { "true" } else { "false" };
        let fallback = if type_name == "bool" || (type_name == "_Bool" && unit.knows(word.into())) {
            Expr::text(word)
        } else {
            Expr::number(means_trouble.into())
        };
        return Some(spelled(means_trouble.into()).unwrap_or(fallback));
    }
    if callers.tests_sign && is_signed {
        return Some(Expr::text("-1"));
    }
    let is_amount = !is_signed
        || callers.computes
        || words::says(&type_name, "off size len*")
        || words::says(&function.name, "count len *len length size width")
        || function.returned_values().any(|it| is_amount(context, function, it, 0));
    if is_amount && callers.true_is_failure != Some(true) {
        // -1 would be taken for a length. The function's own default is its "nothing".
        let own = constants()
            .map(|it| Expr::of(function, it))
            .find(|it| syntax::can_name(function, it, point.offset));
        return Some(spelled(0).or(own).unwrap_or(Expr::text("0")));
    }
    match () {
        () if callers.true_is_failure == Some(false) => Some(Expr::text("0")),
        // Its statuses have names, and -1 may be one that means something else.
        () if constants().any(|it| !Expr::of(function, it).names().is_empty()) => of_neighbours(context),
        () => (resolved != Type::Unknown).then(|| Expr::text("-1")),
    }
}

/// Whether the value is counted or computed, and so is no status.
fn is_amount(context: &Context, function: &Function, value: ExprId, depth: usize) -> bool {
    let value = function.uncast(value);
    match function[value].kind {
        _ if function.constant(value).is_some() => false,
        ExprKind::Binary("+" | "-" | "*" | "/", ..) => true,
        ExprKind::Local(var) => syntax::exprs_in(function, function.span).any(|it| {
            matches!(function[it].kind, ExprKind::Step { .. } | ExprKind::Assign { operator: "+=", .. })
                && syntax::modifies(function, it, &Expr::variable(function, var))
        }),
        ExprKind::Call { .. } => function.callee(value).is_some_and(|name| {
            let callee = context.program.definition(name, function).filter(|_| depth < 2);
            words::says(&name, "*len *snprintf")
                || callee.is_some_and(|callee| {
                    callee.returned_values().any(|it| is_amount(context, &callee, it, depth + 1))
                })
        }),
        _ => false,
    }
}

/// The named failure that other functions of the file with the same return type use most.
fn of_neighbours(context: &Context) -> Option<Expr> {
    let function = &*context.function;
    let family = |text: &str| text.split('_').next().unwrap_or_default().to_owned();
    let own: Vec<_> = function
        .returned_values()
        .filter(|&it| is_fixed(function, it))
        .map(|it| Expr::of(function, it))
        .collect();
    let mut found: Vec<Expr> = Vec::new();
    for other in context.neighbours(MOST_CONSULTED).filter(|it| it.returns == function.returns) {
        let values: Vec<_> = other.returned_values().filter(|&it| is_fixed(&other, it)).collect();
        // A plain `int` says nothing, so the two have to share a status.
        let is_kin = matches!(other.returns, Type::Typedef(_))
            || values.iter().any(|&it| own.contains(&Expr::of(&other, it)));
        let failures = values.into_iter().filter(|&it| is_kin && reads_as_failure(&other, it));
        found.extend(failures.map(|it| Expr::of(&other, it)));
    }
    // A library's statuses share the prefix of their type.
    let prefix = family(&function.returns.declare("")?).to_uppercase();
    let guesses = ["EINVAL", "EGENERAL", "ERROR", "FAILURE", "ERR"].map(|it| format!("{prefix}_{it}"));
    found.extend(guesses.into_iter().filter(|it| function.unit.knows(it.as_str().into())).map(Expr::text));
    let count = |value: &Expr| found.iter().filter(|it| *it == value).count();
    found.iter().min_by_key(|it| (rank(&it.to_string()), std::cmp::Reverse(count(it)))).cloned()
}

/// What the callers do with the function's result.
#[derive(Default)]
struct Callers {
    tests_sign: bool,
    tests_truth: bool,
    /// What it means, where a caller gives up on one outcome.
    true_is_failure: Option<bool>,
    computes: bool,
    /// One goes on with it untested.
    relies: bool,
}

impl Callers {
    fn of(context: &Context) -> Self {
        let own = &context.function;
        let files: Vec<&Arc<_>> = match own.source.exports(own.name) || own.source.name.ends_with(".h") {
            true => context.program.files_mentioning(own.name).collect(),
            false => vec![&own.source],
        };
        let mentions = files.into_iter().flat_map(|source| {
            memchr::memmem::find_iter(source.text(), own.name.as_bytes()).map(move |at| (source, at as u32))
        });
        let mut callers = Self::default();
        for (source, at) in mentions.take(MOST_CONSULTED) {
            let Some(caller) = context.program.function_at(source, at) else { continue };
            let calls = caller
                .calls()
                .filter(|&it| caller.callee(it) == Some(own.name) && caller[it].span.start == at);
            calls.for_each(|call| callers.observe(context, &caller, call));
        }
        callers
    }

    fn observe(&mut self, context: &Context, caller: &Arc<Function>, call: ExprId) {
        let mut holders = vec![call];
        if let Some(name) = holder::receiver(caller, call) {
            let later = syntax::exprs_in(caller, caller.span)
                .filter(|&it| caller[it].span.start > caller[call].span.start);
            holders.extend(later.filter(|&it| name.is_at(caller, it)).take(3));
        }
        let mut is_tested = false;
        for &holder in &holders {
            let mut outer = caller.ancestors(holder).skip(1).map(|it| &caller[it].kind);
            match outer.find(|it| !matches!(it, ExprKind::Cast(..) | ExprKind::Assign { operator: "=", .. }))
            {
                Some(&ExprKind::Binary("<" | ">=", _, limit)) if caller.constant(limit) == Some(0) => {
                    self.tests_sign = true
                }
                Some(&ExprKind::Binary("==" | "!=", _, other)) if caller.constant(other) == Some(-1) => {
                    self.tests_sign = true
                }
                Some(
                    ExprKind::Binary("+" | "-" | "*", ..)
                    | ExprKind::Assign { operator: "+=" | "-=", .. }
                    | ExprKind::Index { .. },
                ) => {
                    self.computes = true;
                }
                _ => {}
            }
            is_tested |= syntax::is_null_tested(caller, holder);
            let Some(stmt) = caller[holder].stmt else { continue };
            let Some(condition) = syntax::condition(caller, stmt) else { continue };
            let (tested, when) = syntax::null_test(caller, condition);
            let is_it = tested == holder
                || (holder == call
                    && caller[condition].span.contains(caller[call].span)
                    && caller[tested].parent == caller[call].parent
                    && matches!(
                        caller[tested].parent.map(|it| &caller[it].kind),
                        Some(ExprKind::Assign { .. })
                    ));
            if is_it && super::is_failure(&context.within(caller.clone()), stmt) {
                self.true_is_failure.get_or_insert(when);
            }
        }
        self.tests_truth |= is_tested;
        self.relies |= !is_tested && caller.uses().iter().any(|it| holders.contains(&it.operand));
    }
}
