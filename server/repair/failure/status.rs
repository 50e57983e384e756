//! The value with which a function reports failure.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Spot;
use super::exits::{Exit, FAILING, Way};
use crate::c::{ExprId, ExprKind, Function, StmtKind, Type};
use crate::repair::{Scene, code, syntax};

/// Failures with a cause of their own, which would mislead.
const SPECIFIC: &str = "*mem memory eof *again *timeout timeup *intr *nosys *notimpl found";
const GENERAL: &str = "*inval inval* egeneral internal generic corrupt*";
/// How many callers, or neighbours in the file, are consulted.
const MOST_WITNESSES: usize = 40;

/// A value that is the same wherever the function returns it.
fn is_fixed(function: &Function, value: ExprId) -> bool {
    let is_capital = |name: &str| !name.contains(char::is_lowercase);
    let text = LazyCell::new(|| function.text(value));
    function[value].is_spelled
        && (function.constant(value).is_some()
            || (!code::names(&text).is_empty()
                && code::names(&text).into_iter().all(is_capital)
                && !text.contains('"')
                && !syntax::parts(function, value)
                    .iter()
                    .any(|&it| matches!(function[it].kind, ExprKind::Local(_)))))
}

/// Whether the value says by itself that something went wrong.
pub fn reads_as_failure(function: &Function, value: ExprId) -> bool {
    let text = function.text(value);
    let is_errno = |name: &str| {
        let last = name.rsplit('_').next().unwrap_or_default();
        last.len() > 2
            && last.starts_with('E')
            && (name.starts_with('E') || function.constant(value) != Some(0))
            && !matches!(last, "END" | "EQUAL" | "EMPTY" | "ENABLED" | "EXIT" | "EXISTS" | "ENTRY")
    };
    if !is_fixed(function, value) || code::says(&text, "ok success no none noerr* declined done") {
        return false;
    }
    match function.unit.is_pointer(&function.returns) {
        true => function.constant(value) == Some(0) || text == "NULL",
        false => {
            function.constant(value).is_some_and(|it| it < 0)
                || code::says(&text, FAILING)
                || code::names(&text).into_iter().any(is_errno)
        }
    }
}

/// The best of `values` to stand for a hostile value, given in order of preference.
pub fn pick(function: &Function, values: impl Iterator<Item = ExprId>) -> Option<String> {
    let mut seen = FxHashSet::default();
    let texts = values.map(|it| code::of(function, it)).filter(|it| seen.insert(it.clone()));
    texts.min_by_key(|it| (code::says(it, SPECIFIC), !code::says(it, GENERAL)))
}

fn returns(function: &Function) -> impl Iterator<Item = ExprId> {
    function.ast.stmts().filter_map(|(_, stmt)| match stmt.kind {
        StmtKind::Return(value) => value,
        _ => None,
    })
}

/// What the function's other failures return.
pub fn own(scene: &Scene, exits: &[Exit], spot: Spot) -> Option<String> {
    let function = &*scene.function;
    let returned = |exit: &Exit| match exit.way {
        Way::Return(value) => value.filter(|&it| is_fixed(function, it)),
        _ => None,
    };
    let evident = exits.iter().filter_map(returned).chain(returns(function));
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
            || code::says(&function.text(value), "ok success")
    };
    let shown = exits.iter().filter(|it| it.is_failure).filter_map(returned).filter(|&it| !is_success(it));
    let value = pick(function, evident.filter(|&it| reads_as_failure(function, it)))
        .or_else(|| pick(function, shown))?;
    // `-ENOMEM` has a better sibling.
    let sibling = value.replace("ENOMEM", "EINVAL");
    let is_defined =
        code::names(&sibling).iter().all(|it| *it == "EINVAL" || function.unit.knows((*it).into()));
    Some(if is_defined { sibling } else { value }).filter(|it| syntax::can_name(function, it, spot.offset))
}

fn is_truth(function: &Function) -> bool {
    function.returns.declare("").is_some_and(|it| code::says(&it, "*bool *boolean"))
}

/// For a function that has no failures yet, a value that its type and its callers allow.
pub fn inferred(scene: &Scene, spot: Spot) -> Option<String> {
    let function = &*scene.function;
    let unit = &function.unit;
    let constants = || returns(function).filter(|&it| is_fixed(function, it));
    let spelled = |wanted: i128| {
        constants().find(|&it| function.constant(it) == Some(wanted)).map(|it| code::of(function, it))
    };
    if function.name == "main" {
        return Some(if unit.knows("EXIT_FAILURE".into()) { "EXIT_FAILURE" } else { "1" }.into());
    }
    let callers = Callers::of(scene);
    if unit.is_pointer(&function.returns) {
        let is_constant_text = matches!(unit.pointee(&function.returns), Some(Type::Const(_)))
            && unit.is_string(&function.returns);
        return match () {
            () if callers.tests_truth || !callers.relies => Some("NULL".into()),
            () => is_constant_text.then(|| "\"\"".into()),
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
            .filter(|it| code::says(&it.name, FAILING) && !code::says(&it.name, "ok no none success"));
        return failing
            .min_by_key(|it| (code::says(&it.name, SPECIFIC), !code::says(&it.name, GENERAL)))
            .map(|it| it.name.to_string());
    }
    if matches!(function.returns, Type::Typedef(_))
        && code::says(&type_name, "status err* result ret rc code")
    {
        return of_neighbours(scene);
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
        || (returns(function).all(is_zero_or_one)
            && returns(function).any(|it| function.constant(it) != Some(0)));
    if is_predicate {
        // Where true means trouble, as in `is_denied`, false would let the value through.
        let means_trouble = callers.true_is_failure.unwrap_or_else(|| {
            code::says(&function.name, FAILING)
                || returns(function).any(|it| code::says(&function.text(it), FAILING))
        });
        let word = if means_trouble { "true" } else { "false" };
        let fallback = if type_name == "bool" || (type_name == "_Bool" && unit.knows(word.into())) {
            word.into()
        } else {
            u8::from(means_trouble).to_string()
        };
        return Some(spelled(means_trouble.into()).unwrap_or(fallback));
    }
    if callers.tests_sign && is_signed {
        return Some("-1".into());
    }
    let is_amount = !is_signed
        || callers.computes
        || code::says(&type_name, "off size len*")
        || code::says(&function.name, "count len *len length size width")
        || returns(function).any(|it| is_amount(scene, function, it, 0));
    if is_amount && callers.true_is_failure != Some(true) {
        // -1 would be taken for a length. The function's own default is its "nothing".
        let own = constants()
            .map(|it| code::of(function, it))
            .find(|it| syntax::can_name(function, it, spot.offset));
        return Some(spelled(0).or(own).unwrap_or("0".into()));
    }
    match () {
        () if callers.true_is_failure == Some(false) => Some("0".into()),
        // Its statuses have names, and -1 may be one that means something else.
        () if constants().any(|it| !code::names(&function.text(it)).is_empty()) => of_neighbours(scene),
        () => (resolved != Type::Unknown).then(|| "-1".into()),
    }
}

/// Whether the value is counted or computed, and so is no status.
fn is_amount(scene: &Scene, function: &Function, value: ExprId, depth: usize) -> bool {
    let value = function.uncast(value);
    match function[value].kind {
        _ if function.constant(value).is_some() => false,
        ExprKind::Binary("+" | "-" | "*" | "/", ..) => true,
        ExprKind::Local(var) => syntax::exprs_in(function, function.span).any(|it| {
            matches!(function[it].kind, ExprKind::Step { .. } | ExprKind::Assign { operator: "+=", .. })
                && syntax::disturbs(function, it, &function[var].name)
        }),
        ExprKind::Call { .. } => function.callee(value).is_some_and(|name| {
            let callee = scene.program.definition(name, function).filter(|_| depth < 2);
            code::says(&name, "*len *snprintf")
                || callee
                    .is_some_and(|callee| returns(&callee).any(|it| is_amount(scene, &callee, it, depth + 1)))
        }),
        _ => false,
    }
}

/// The named failure that other functions of the file with the same return type use most.
fn of_neighbours(scene: &Scene) -> Option<String> {
    let function = &*scene.function;
    let family = |text: &str| text.split('_').next().unwrap_or_default().to_owned();
    let own: Vec<_> =
        returns(function).filter(|&it| is_fixed(function, it)).map(|it| function.text(it)).collect();
    let mut found: Vec<String> = Vec::new();
    for other in scene.neighbours(MOST_WITNESSES).filter(|it| it.returns == function.returns) {
        let values: Vec<_> = returns(&other).filter(|&it| is_fixed(&other, it)).collect();
        // A plain `int` says nothing, so the two have to share a status.
        let is_kin = matches!(other.returns, Type::Typedef(_))
            || values.iter().any(|&it| own.contains(&other.text(it)));
        let failures = values.into_iter().filter(|&it| is_kin && reads_as_failure(&other, it));
        found.extend(failures.map(|it| code::of(&other, it)));
    }
    // A library's statuses share the prefix of their type.
    let prefix = family(&function.returns.declare("")?).to_uppercase();
    let guesses = ["EINVAL", "EGENERAL", "ERROR", "FAILURE", "ERR"].map(|it| format!("{prefix}_{it}"));
    found.extend(guesses.into_iter().filter(|it| function.unit.knows(it.as_str().into())));
    let count = |text: &String| found.iter().filter(|it| *it == text).count();
    found
        .iter()
        .min_by_key(|it| (code::says(it, SPECIFIC), !code::says(it, GENERAL), std::cmp::Reverse(count(it))))
        .cloned()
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
    fn of(scene: &Scene) -> Self {
        let own = &scene.function;
        let files: Vec<&Arc<_>> = match own.source.exports(own.name) || own.source.name.ends_with(".h") {
            true => scene.program.files_mentioning(own.name).collect(),
            false => vec![&own.source],
        };
        let mentions = files.into_iter().flat_map(|source| {
            memchr::memmem::find_iter(source.text(), own.name.as_bytes()).map(move |at| (source, at as u32))
        });
        let mut callers = Self::default();
        for (source, at) in mentions.take(MOST_WITNESSES) {
            let Some(caller) = scene.program.function_at(source, at) else { continue };
            let calls = caller
                .calls()
                .filter(|&it| caller.callee(it) == Some(own.name) && caller[it].span.start == at);
            calls.for_each(|call| callers.observe(scene, &caller, call));
        }
        callers
    }

    fn observe(&mut self, scene: &Scene, caller: &Arc<Function>, call: ExprId) {
        let mut holders = vec![call];
        if let Some(name) = crate::repair::boundary::receiver(caller, call) {
            let later = syntax::exprs_in(caller, caller.span)
                .filter(|&it| caller[it].span.start > caller[call].span.start);
            holders.extend(later.filter(|&it| syntax::is_value(caller, it, &name)).take(3));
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
            if is_it && super::is_failure(&scene.within(caller.clone()), stmt) {
                self.true_is_failure.get_or_insert(when);
            }
        }
        self.tests_truth |= is_tested;
        self.relies |= !is_tested && caller.uses().iter().any(|it| holders.contains(&it.operand));
    }
}
