//! A guard for a field of the victim's own struct that the other side has no business changing.
//!
//! ```c
//! saved_headers = request->headers;
//! module_handle(request);
//! if (!is_unchanged(request->headers, saved_headers)) {
//!     request->headers = saved_headers;
//!     civguard_fail("invalid request->headers from module");
//! }
//! ```

use std::collections::BTreeSet;

use crate::c::{ExprKind, Source, StmtId, StmtKind};
use crate::finding::{Carrier, Refusal};
use crate::repair::context::Context;
use crate::repair::expr::{self, Expr};
use crate::repair::failure::{self, GuardPoint};
use crate::repair::guards::Guard;
use crate::repair::guards::fetch::Local;
use crate::repair::guards::insert;
use crate::repair::oracles::Test;
use crate::repair::position::Position;
use crate::repair::value_check::ValueCheck;
use crate::repair::{edit, holder, syntax, words};

pub fn guard(context: &Context) -> Result<Guard, Refusal> {
    let (function, style) = (&*context.function, &context.style);
    let unfit = |why: &str| Refusal::Unfit(why.into());
    let not_shared = || unfit("The value is no field of a struct that is passed over the interface.");
    let Some(Carrier::Field { field: Some(path), .. }) = &context.finding.carrier else {
        return Err(not_shared());
    };
    let argument = context.value.filter(|&it| {
        let outer = function[syntax::with_casts(function, it)].parent;
        outer.is_some_and(|call| matches!(function[call].kind, ExprKind::Call { .. }))
    });
    let argument = argument.ok_or_else(not_shared)?;
    let (holder, whole) = holder::written_through(function, argument).ok_or_else(not_shared)?;
    let (value, ty, pointer) = holder::member(function, &holder, &whole, path).ok_or_else(not_shared)?;
    let field = path.rsplit(['.', '>']).next().unwrap_or(path);

    let is_plain = |it: &Position| {
        it.preconditions.is_empty()
            && insert::is_in_block(function, it.stmt)
            && matches!(function[it.stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_))
    };
    let position = Position::of(function, argument).filter(is_plain);
    let stmt = position.ok_or_else(|| unfit("The crossing is not a statement of its own."))?.stmt;
    let may_be_null = |pointer: &Expr| {
        !syntax::is_known_not_null(function, stmt, pointer)
            && syntax::exprs_in(function, function.span)
                .any(|it| pointer.is_at(function, it) && syntax::is_null_tested(function, it))
    };
    if path.contains("->") || pointer.as_ref().is_some_and(may_be_null) {
        return Err(Refusal::Unfit(format!("A pointer on the way to `{value}` may be NULL.")));
    } else if !function.unit.is_pointer(&ty) && !function.unit.is_integer(&ty) {
        return Err(Refusal::Unfit(format!("`{value}` is neither a pointer nor an integer.")));
    } else if !is_victims_field(context, field) {
        return Err(Refusal::Unfit(format!("The source shows that the other side may set `{field}`.")));
    }

    let name = [vec!["saved".to_owned()], words::split(field)].concat();
    let local = Local::copy(context, &name, &value, ty.clone()).ok_or_else(not_shared)?;
    let restore = style.statement(&value.binary("=", local.variable.clone()));
    let check = ValueCheck::new(value, ty, vec![Test::Unchanged(local.variable.clone())], false);
    let action = failure::statements(context, GuardPoint { stmt, offset: function[stmt].span.end }, &check);
    let lines = style.if_statement(&check.condition(context, false), &[vec![restore], action].concat());
    // What is read again could have changed again, so the statements that follow read the copy.
    let is_steady = |&it: &StmtId| {
        !syntax::is_label(function, it) && syntax::is_invariant(function, function[it].span, &check.value)
    };
    let steady = syntax::following(function, stmt).into_iter().take_while(is_steady);
    let reads = steady.flat_map(|it| syntax::exprs_in(function, function[it].span)).filter(|&it| {
        let is_addressed =
            function[it].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::AddressOf(_)));
        function[it].is_spelled && !is_addressed && check.value.is_at(function, it)
    });
    let spans = BTreeSet::from_iter(reads.map(|it| function[it].span));
    let copies = Vec::from_iter(spans.into_iter().map(|it| edit::replace(it, &style.print(&local.variable))));
    let mut edits = local.before(context, stmt, Vec::new());
    edits.extend(insert::after(context, stmt, &lines));
    edits.extend(copies);
    Ok(Guard { edits, check })
}

/// Whether the victim's C files set the field, and the attacker's do not.
fn is_victims_field(context: &Context, field: &str) -> bool {
    let program = context.program;
    let sets = |file: &&str| program.source(file).is_some_and(|it| assigns(it, field));
    let (theirs, ours): (Vec<_>, Vec<_>) =
        program.files().filter(|it| it.ends_with(".c")).partition(|it| context.is_attackers(it));
    // Without the attacker's source, only the struct's home tells whose it is.
    let is_at_home = || {
        let mut headers = context.function.unit.sources().filter(|it| it.is_in_project);
        headers.any(|it| {
            let mut tokens = it.lexemes(it.whole()).map(|(_, text)| text).peekable();
            std::iter::from_fn(|| Some((tokens.next()?, tokens.peek().copied())))
                .any(|pair| pair == (field.as_bytes(), Some(b";")))
        })
    };
    !theirs.iter().any(sets) && (!theirs.is_empty() || (ours.iter().any(sets) && is_at_home()))
}

/// Whether any branch of the file assigns or steps a field of this name. No function is parsed for this.
fn assigns(source: &Source, field: &str) -> bool {
    let is_assignment = |operator: &[u8]| match operator {
        b"==" | b"!=" | b"<=" | b">=" => false,
        b"++" | b"--" => true,
        _ => operator.ends_with(b"="),
    };
    // A directive is one token, and a macro's body may hold the assignment.
    let tokens = || {
        let all = source.lexemes(source.whole());
        Vec::from_iter(
            all.flat_map(|(_, text)| expr::tokens_in(text.strip_prefix(b"#").unwrap_or(text))).map(|it| it.1),
        )
    };
    memchr::memmem::find(source.text(), field.as_bytes()).is_some()
        && tokens()
            .windows(3)
            .any(|it| matches!(it[0], b"." | b"->") && it[1] == field.as_bytes() && is_assignment(it[2]))
}
