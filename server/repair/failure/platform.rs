//! How a guard fails on a platform that has a profile: with the platform's error code, or else with its own stop.

use super::branch::Branch;
use super::{GuardPoint, held};
use crate::c::{ExprKind, Name, StmtKind, Type};
use crate::repair::context::Context;
use crate::repair::edit::{Code, code};
use crate::repair::expr::{self, Expr};
use crate::repair::syntax;

/// It needs no header and no library.
const TRAP: &str = "__builtin_trap()";

/// The policy's `stop`, where the file can call that.
pub fn stop(context: &Context) -> Expr {
    let fix = &context.policy.fix;
    let is_declared = fix.stop_function().is_some_and(|it| context.function.unit.knows(Name::from(it)));
    Expr::text(fix.stop.as_deref().filter(|_| is_declared).unwrap_or(TRAP))
}

/// The `return` of the first of the policy's `error_codes`, in a function that returns such codes already.
pub fn error_return(context: &Context, point: GuardPoint, value: &Expr) -> Option<Vec<Code>> {
    let (function, codes) = (&*context.function, &context.policy.fix.error_codes);
    let is_code = |text: &str| {
        codes.iter().any(|it| it.strip_suffix('*').map_or(it == text, |start| text.starts_with(start)))
    };
    let has_codes = function.returned_values().any(|it| is_code(&function.source.slice(function[it].span)));
    (has_codes && may_return(context, point, value)).then(|| vec![code!["return ", codes[0], ";"]])
}

/// Whether the policy's `action` fits the function, and cannot take it out of a critical section.
pub fn may_run(context: &Context, point: GuardPoint, value: &Expr, action: &[Code]) -> bool {
    let function = &*context.function;
    let words = Vec::from_iter(action.iter().flat_map(|it| expr::tokens_in(it)).map(|it| Name::of(it.1)));
    let is_void = function.unit.resolve(&function.returns) == Type::Void;
    let fits = words.windows(2).all(|it| match it[0].as_str() {
        "return" => is_void == (it[1] == ";"),
        "goto" => {
            function.ast.stmts().any(|own| matches!(own.1.kind, StmtKind::Label(name) if name == it[1]))
        }
        _ => true,
    });
    // A macro can hide a jump.
    let is_macro = |it: Name| function.unit.knows(it) && function.unit.object(it).is_none();
    let is_stop = |it: Name| context.policy.fix.stop_function() == Some(&it);
    let jumps = words.iter().any(|it| matches!(it.as_str(), "return" | "goto" | "break" | "continue"))
        || words.first().is_some_and(|&it| is_macro(it) && !is_stop(it));
    fits && (!jumps || may_return(context, point, value))
}

/// Whether the function holds nothing at the guard: it has yet to take anything, or returns with as much close by.
fn may_return(context: &Context, point: GuardPoint, value: &Expr) -> bool {
    let function = &*context.function;
    let only_returns = |branch: &Branch| match branch.statements[..] {
        [only] => matches!(function[only].kind, StmtKind::Return(value)
            if value.is_none_or(|it| syntax::parts(function, it).iter().all(|&it| !matches!(function[it].kind, ExprKind::Call { .. })))),
        _ => false,
    };
    // The guarded statement is itself a refusal of the value.
    let refuses_value = |it: &Branch| {
        let parts = syntax::parts(function, it.condition);
        it.stmt == point.stmt
            && point.offset <= function[it.stmt].span.start
            && syntax::is_pure(function, it.condition)
            && !parts.iter().any(|&it| {
                matches!(function[it].kind, ExprKind::Call { .. } | ExprKind::Binary("&&" | "||", ..))
            })
            && parts.iter().any(|&it| value.is_at(function, it))
    };
    let holds_the_same = |it: &Branch| refuses_value(it) || held::is_same(context, it, point, value);
    held::is_nothing(context, point)
        || super::branches(context, point).iter().any(|it| only_returns(it) && holds_the_same(it))
}
