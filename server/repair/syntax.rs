//! Questions about the structure of a function that every kind of guard asks.

use super::expr::Expr;
use crate::c::{ExprId, ExprKind, Function, Name, Source, StmtId, StmtKind, Type, VarId, library, wasm2c};
use crate::checks;
use crate::text::Span;

pub fn exprs_in(function: &Function, span: Span) -> impl Iterator<Item = ExprId> {
    let inside = function.ast.exprs().filter(move |(_, it)| it.stmt.is_some() && span.contains(it.span));
    inside.map(|(id, _)| id)
}

/// `expr` and all that it is made of.
pub fn parts(function: &Function, expr: ExprId) -> Vec<ExprId> {
    let mut all = vec![expr];
    let mut next = 0;
    while let Some(&part) = all.get(next) {
        all.extend(function[part].kind.children());
        next += 1;
    }
    all
}

/// Whether evaluating it twice is the same as evaluating it once.
pub fn is_pure(function: &Function, expr: ExprId) -> bool {
    !parts(function, expr).into_iter().any(|part| has_effect(function, part))
}

/// Whether `expr` itself does something, whatever its parts do.
pub fn has_effect(function: &Function, expr: ExprId) -> bool {
    match function[expr].kind {
        ExprKind::Call { .. } => !is_pure_call(function, expr),
        ExprKind::Assign { .. } | ExprKind::Step { .. } | ExprKind::Block(_) | ExprKind::List(_) => true,
        _ => false,
    }
}

pub fn is_pure_call(function: &Function, call: ExprId) -> bool {
    // wasm2c's accessor of a linear memory only returns its address.
    let is_accessor = || {
        function.callee(call).is_some_and(|it| wasm2c::module_prefix(&it).is_some())
            && function.unit.pointee(&function.type_of(call)).is_some_and(|it| function.is_linear_memory(&it))
    };
    checks::Call::built_in(function, call).map_or_else(is_accessor, |it| it.contract.is_pure())
}

/// Whether it can be evaluated at any time: it calls nothing, and follows no pointer.
pub fn is_harmless(function: &Function, expr: ExprId) -> bool {
    is_pure(function, expr)
        && parts(function, expr).into_iter().all(|part| {
            !matches!(
                function[part].kind,
                ExprKind::Member { is_arrow: true, .. }
                    | ExprKind::Index { .. }
                    | ExprKind::Deref(_)
                    | ExprKind::Call { .. }
                    | ExprKind::Binary("/" | "%", ..)
            )
        })
}

/// Whether it is `FILE *`.
pub fn is_stream(function: &Function, ty: &Type) -> bool {
    function.unit.pointee(ty).is_some_and(|target| function.unit.is_stream(&target))
}

/// Whether it points to plain `char`, which is text as a rule.
pub fn is_text(function: &Function, ty: &Type) -> bool {
    function.unit.pointee(ty).is_some_and(|target| function.unit.resolve(&target) == Type::CHAR)
}

/// Whether `value` is a variable that is declared as a `va_list`, which a parameter's type no longer shows.
pub fn is_argument_list(function: &Function, value: &Expr) -> bool {
    value.as_local(function).is_some_and(|var| {
        let before = Span { start: function.span.start, end: function[var].span.start };
        function.source.lexemes(before).last().is_some_and(|(_, word)| word.ends_with(b"va_list"))
    })
}

pub fn mentions(function: &Function, span: Span, value: &Expr) -> bool {
    exprs_in(function, span).any(|expr| value.is_at(function, expr))
}

/// `expr` and the other evaluations that a macro makes of the same argument, in order.
pub fn evaluations(function: &Function, expr: ExprId) -> Vec<ExprId> {
    let span = function[expr].span;
    let is_same_argument = |&it: &ExprId| {
        it == expr || (function[it].span == span && function[it].is_spelled && function[expr].is_spelled)
    };
    exprs_in(function, span).filter(is_same_argument).collect()
}

/// The outermost of the casts around `expr`, or itself.
pub fn with_casts(function: &Function, expr: ExprId) -> ExprId {
    let casts = function.ancestors(expr).skip(1);
    casts.take_while(|&it| matches!(function[it].kind, ExprKind::Cast(..))).last().unwrap_or(expr)
}

/// What `expr` assigns, steps or lets a callee write.
pub fn target(function: &Function, expr: ExprId) -> Option<ExprId> {
    match function[expr].kind {
        ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } => Some(target),
        ExprKind::AddressOf(target) => {
            let parent = function[with_casts(function, expr)].parent?;
            let is_element = matches!(function[target].kind, ExprKind::Index { .. });
            (!is_element && matches!(function[parent].kind, ExprKind::Call { .. })).then_some(target)
        }
        _ => None,
    }
}

/// Whether `expr` changes something that `value` reads.
pub fn modifies(function: &Function, expr: ExprId, value: &Expr) -> bool {
    let may_write_text = match function[expr].kind {
        ExprKind::Call { .. } => !is_pure_call(function, expr) && !is_oracle_call(function, expr),
        ExprKind::Index { .. } | ExprKind::Deref(_) => function.access(expr) == Some(true),
        _ => false,
    };
    (may_write_text && value.measures_string())
        || target(function, expr).is_some_and(|target| value.reads(&Expr::of(function, target)))
}

pub fn is_modified_in(function: &Function, span: Span, value: &Expr) -> bool {
    exprs_in(function, span).any(|it| modifies(function, it, value))
}

/// Whether `value` is the same throughout `span`.
pub fn is_invariant(function: &Function, span: Span, value: &Expr) -> bool {
    let is_foreign_call = |expr: ExprId| {
        matches!(function[expr].kind, ExprKind::Call { .. })
            && function.callee(expr).is_none_or(|name| checks::built_in(&name).is_none())
    };
    let is_declared_here = value.locals(function).concat().iter().any(|&it| span.contains(function[it].span));
    let may_be_written = value.follows_pointer() && exprs_in(function, span).any(is_foreign_call);
    !is_declared_here && !may_be_written && !is_modified_in(function, span, value)
}

/// For a test against NULL or 0, what is tested, and the outcome that means it is not NULL.
pub fn null_test(function: &Function, condition: ExprId) -> (ExprId, bool) {
    let is_null = |expr| function.constant(expr) == Some(0) || function.text(expr) == "NULL";
    let inner = |expr, keeps: bool| {
        let (tested, outcome) = null_test(function, expr);
        (tested, outcome == keeps)
    };
    match function[condition].kind {
        ExprKind::Unary("!", operand) => inner(operand, false),
        ExprKind::Cast(_, operand) | ExprKind::Assign { operator: "=", target: operand, .. } => {
            inner(operand, true)
        }
        ExprKind::Binary(operator @ ("==" | "!="), a, b) if is_null(b) => inner(a, operator == "!="),
        ExprKind::Binary(operator @ ("==" | "!="), a, b) if is_null(a) => inner(b, operator == "!="),
        ExprKind::Call { ref arguments, .. }
            if function.callee(condition).is_some_and(|name| name == "__builtin_expect") =>
        {
            arguments.first().map_or((condition, true), |&first| inner(first, true))
        }
        _ => (condition, true),
    }
}

/// Whether `value` cannot be NULL once `condition` has had this `outcome`.
pub fn rules_out_null(function: &Function, condition: ExprId, outcome: bool, value: &Expr) -> bool {
    let (tested, when) = null_test(function, condition);
    match function[tested].kind {
        ExprKind::Binary(operator @ ("&&" | "||"), a, b) => {
            let outcome = outcome == when;
            outcome == (operator == "&&")
                && [a, b].into_iter().any(|side| rules_out_null(function, side, outcome, value))
        }
        _ => outcome == when && value.is_at(function, tested),
    }
}

/// Whether the truth of `expr` is asked for, or it is compared with NULL.
pub fn is_null_tested(function: &Function, expr: ExprId) -> bool {
    let expr = with_casts(function, expr);
    let Some(parent) = function[expr].parent else {
        return function[expr].stmt.is_some_and(|stmt| condition(function, stmt) == Some(expr));
    };
    match function[parent].kind {
        ExprKind::Unary("!", _) | ExprKind::Binary("&&" | "||", ..) => true,
        ExprKind::Binary("==" | "!=", ..) => null_test(function, parent).0 != parent,
        ExprKind::Conditional { condition, .. } => condition == expr,
        ExprKind::Assign { operator: "=", .. } => is_null_tested(function, parent),
        _ => false,
    }
}

/// Whether a test on the way to `stmt` has shown that `value` is not NULL.
pub fn is_known_not_null(function: &Function, stmt: StmtId, value: &Expr) -> bool {
    let since = |test: ExprId| {
        let span = Span { start: function[test].span.end, end: function[stmt].span.start };
        span.start > span.end || !is_modified_in(function, span, value)
    };
    let shows = |test, outcome| rules_out_null(function, test, outcome, value) && since(test);
    around(function, stmt).any(|inner| {
        let Some(outer) = function[inner].parent else { return false };
        match function[outer].kind {
            StmtKind::If { condition, then, .. } => shows(condition, inner == then),
            StmtKind::While { condition, body } | StmtKind::For { condition: Some(condition), body, .. } => {
                inner == body && shows(condition, true)
            }
            StmtKind::Block(ref all) => {
                let earlier = all.iter().rev().skip_while(|&&it| it != inner).skip(1);
                earlier.take_while(|&&it| !is_label(function, it)).any(|&it| {
                    matches!(function[it].kind, StmtKind::If { condition, then, .. }
                        if leaves(function, then) && shows(condition, false))
                })
            }
            _ => false,
        }
    })
}

/// `stmt` and the statements around it, from the inside out.
pub fn around(function: &Function, stmt: StmtId) -> impl Iterator<Item = StmtId> {
    std::iter::successors(Some(stmt), |&inner| function[inner].parent)
}

pub fn condition(function: &Function, stmt: StmtId) -> Option<ExprId> {
    match function[stmt].kind {
        StmtKind::If { condition, .. }
        | StmtKind::While { condition, .. }
        | StmtKind::DoWhile { condition, .. } => Some(condition),
        StmtKind::For { condition, .. } => condition,
        _ => None,
    }
}

/// `None` for what is no loop, such as `do ... while (0)`.
pub fn loop_body(function: &Function, stmt: StmtId) -> Option<StmtId> {
    match function[stmt].kind {
        StmtKind::DoWhile { condition, .. } if function.constant(condition) == Some(0) => None,
        StmtKind::While { body, .. } | StmtKind::DoWhile { body, .. } | StmtKind::For { body, .. } => {
            Some(body)
        }
        _ => None,
    }
}

pub fn is_label(function: &Function, stmt: StmtId) -> bool {
    matches!(function[stmt].kind, StmtKind::Label(_) | StmtKind::Case(_))
}

pub fn is_declaration(function: &Function, stmt: StmtId) -> bool {
    matches!(function[stmt].kind, StmtKind::Declare(_))
}

/// Whether it is a block whose braces are in the file.
pub fn is_braced(function: &Function, stmt: StmtId) -> bool {
    let text = &function.source.text()[function[stmt].span.range()];
    matches!(function[stmt].kind, StmtKind::Block(_)) && text.starts_with(b"{") && text.ends_with(b"}")
}

/// The statements of a block, or else the statement itself.
pub fn statements(function: &Function, stmt: StmtId) -> Vec<StmtId> {
    match &function[stmt].kind {
        StmtKind::Block(all) => {
            all.iter().copied().filter(|&it| !matches!(function[it].kind, StmtKind::Empty)).collect()
        }
        _ => vec![stmt],
    }
}

/// The statements after `stmt` in its block.
pub fn following(function: &Function, stmt: StmtId) -> Vec<StmtId> {
    let all = function[stmt].parent.map(|parent| statements(function, parent)).unwrap_or_default();
    all.into_iter().skip_while(|&it| it != stmt).skip(1).collect()
}

pub fn never_returns(function: &Function, call: ExprId) -> bool {
    function.callee(call).is_some_and(|name| {
        library::never_returns(&name) || function.unit.object(name).is_some_and(|it| it.never_returns)
    })
}

/// Whether control never runs off the end of `stmt`.
pub fn leaves(function: &Function, stmt: StmtId) -> bool {
    match function[stmt].kind {
        StmtKind::Return(_) | StmtKind::Goto(_) | StmtKind::Break | StmtKind::Continue => true,
        StmtKind::Expr(expr) => never_returns(function, function.uncast(expr)),
        StmtKind::Block(_) => statements(function, stmt).last().is_some_and(|&last| leaves(function, last)),
        StmtKind::DoWhile { body, .. } => loop_body(function, stmt).is_none() && leaves(function, body),
        _ => false,
    }
}

pub fn is_oracle_call(function: &Function, expr: ExprId) -> bool {
    function.callee(expr).is_some_and(|name| checks::is_oracle(&name))
}

/// Whether `stmt` is an `if` that asks an oracle, and leaves.
pub fn is_guard(function: &Function, stmt: StmtId) -> bool {
    matches!(function[stmt].kind, StmtKind::If { condition, then, otherwise: None }
        if leaves(function, then) && parts(function, condition).into_iter().any(|it| is_oracle_call(function, it)))
}

/// Whether a `return`, `goto`, `break` or `continue` is anywhere in `stmt`.
pub fn may_jump(function: &Function, stmt: StmtId) -> bool {
    let kind = &function[stmt].kind;
    matches!(kind, StmtKind::Return(_) | StmtKind::Goto(_) | StmtKind::Break | StmtKind::Continue)
        || kind.children().into_iter().any(|child| may_jump(function, child))
}

pub fn is_in_scope(function: &Function, var: VarId, offset: u32) -> bool {
    let declares = |kind: &StmtKind| matches!(kind, StmtKind::Declare(vars) if vars.contains(&var));
    let scope = function.ast.stmts().find(|(_, it)| declares(&it.kind)).and_then(|(_, it)| it.parent);
    function.parameters.contains(&var)
        || scope.is_some_and(|scope| function[var].span.end <= offset && offset < function[scope].span.end)
}

/// Whether each variable in `expr` is what its name means at `offset`.
pub fn can_name(function: &Function, expr: &Expr, offset: u32) -> bool {
    let meant = |name| {
        let visible =
            function.ast.vars().filter(|&(var, it)| it.name == name && is_in_scope(function, var, offset));
        visible.max_by_key(|(_, it)| it.span.start).map(|(var, _)| var)
    };
    let is_meant =
        |namesakes: &Vec<VarId>| namesakes.iter().any(|&var| meant(function[var].name) == Some(var));
    expr.locals(function).iter().all(is_meant) && expr.globals().into_iter().all(|it| meant(it).is_none())
}

/// Where each branch of a preprocessor conditional starts that is opened in `span` and not closed.
pub fn open_conditionals(function: &Function, span: Span) -> Vec<u32> {
    let mut open = Vec::new();
    let span = Span { start: span.start.max(function.name_span.start), ..span };
    for (lexeme, text) in function.source.directives(span) {
        track_conditional(&mut open, lexeme.span.start, text);
    }
    open
}

/// The word after the `#`, if `token` is a directive.
pub fn directive(token: &[u8]) -> Option<&[u8]> {
    token.strip_prefix(b"#")?.trim_ascii_start().split(|it| !it.is_ascii_alphabetic()).next()
}

pub fn track_conditional(open: &mut Vec<u32>, at: u32, token: &[u8]) {
    match directive(token) {
        Some([b'i', b'f', ..]) => open.push(at),
        Some([b'e', b'l', ..]) => {
            open.pop();
            open.push(at);
        }
        Some(b"endif") => drop(open.pop()),
        _ => {}
    }
}

/// Whether a body in `source` calls the function by its name.
pub fn calls_by_name(source: &Source, function: Name) -> bool {
    source.functions().any(|own| {
        let body = Span { start: own.name_span.end, end: own.span.end };
        let tokens = Vec::from_iter(source.lexemes(body).map(|(_, text)| text));
        tokens.windows(2).any(|it| it[0] == function.as_bytes() && it[1] == b"(")
    })
}
