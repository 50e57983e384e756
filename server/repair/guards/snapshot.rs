//! A guard for a field of the victim's own struct that the other side has no business changing.
//!
//! ```c
//! saved_headers = request->headers;
//! module_handle(request);
//! if (!is_unchanged(request->headers, saved_headers)) {
//!     request->headers = saved_headers;
//!     return -1;
//! }
//! ```

use super::fetch::Local;
use super::insert;
use crate::c::{ExprKind, StmtKind};
use crate::finding::{Carrier, Place, Refusal};
use crate::repair::failure::{self, Spot};
use crate::repair::need::Need;
use crate::repair::position::Position;
use crate::repair::test::Test;
use crate::repair::{Guard, Scene, boundary, code, syntax};

pub fn guard(scene: &Scene, place: &Place) -> Result<Guard, Refusal> {
    let (function, style) = (&*scene.function, &scene.style);
    let unfit = |why: &str| Refusal::Unfit(why.into());
    let not_shared = || unfit("The value is no field of a struct that is passed over the interface.");
    let Some(Carrier::Field { field: Some(path), .. }) = &scene.finding.carrier else {
        return Err(not_shared());
    };
    let argument = function.find(place.span, place.unit.as_deref().unwrap_or_default());
    let argument = argument.filter(|&it| {
        let outer = function[syntax::with_casts(function, it)].parent;
        outer.is_some_and(|call| matches!(function[call].kind, ExprKind::Call { .. }))
    });
    let argument = argument.ok_or_else(not_shared)?;
    let (holder, whole) = boundary::written_through(function, argument).ok_or_else(not_shared)?;
    let (value, ty, pointer) = boundary::member(function, &holder, &whole, path).ok_or_else(not_shared)?;
    let field = path.rsplit(['.', '>']).next().unwrap_or(path);

    let is_plain = |it: &Position| {
        it.gates.is_empty()
            && insert::is_in_block(function, it.stmt)
            && matches!(function[it.stmt].kind, StmtKind::Expr(_) | StmtKind::Declare(_))
    };
    let position = Position::of(function, argument).filter(is_plain);
    let stmt = position.ok_or_else(|| unfit("The crossing is not a statement of its own."))?.stmt;
    let may_be_null = |pointer: &String| {
        !syntax::is_known_not_null(function, stmt, pointer)
            && syntax::exprs_in(function, function.span)
                .any(|it| syntax::is_value(function, it, pointer) && syntax::is_null_tested(function, it))
    };
    if path.contains("->") || pointer.as_ref().is_some_and(may_be_null) {
        return Err(Refusal::Unfit(format!("A pointer on the way to `{value}` may be NULL.")));
    } else if !function.unit.is_pointer(&ty) && !function.unit.is_integer(&ty) {
        return Err(Refusal::Unfit(format!("`{value}` is neither a pointer nor an integer.")));
    } else if !is_victims_field(scene, field) {
        return Err(Refusal::Unfit(format!("The source shows that the other side may set `{field}`.")));
    }

    let words = [vec!["saved".to_owned()], code::words(field)].concat();
    let local = Local::copy(scene, &words, &value, ty.clone()).ok_or_else(not_shared)?;
    let restore = format!("{value} = {};", local.name);
    let test = Test::new(value, ty, Need::Unchanged(local.name.clone()), false);
    let action = failure::statements(scene, Spot { stmt, offset: function[stmt].span.end }, &test)?;
    let lines =
        style.if_statement(&test.condition(scene, false).alone(style), &[vec![restore], action].concat());
    let mut edits = local.before(scene, stmt, Vec::new());
    edits.extend(insert::after(scene, stmt, &lines));
    Ok(Guard { edits, test })
}

/// Whether the victim's C files set the field, and the attacker's do not.
fn is_victims_field(scene: &Scene, field: &str) -> bool {
    let pattern = format!(r"(->|\.)\s*{}\s*([-+*/|&^]?=[^=]|\+\+|--)", regex::escape(field));
    let Ok(assignment) = regex::bytes::Regex::new(&pattern) else { return false };
    let program = scene.program;
    let sets = |file: &&str| program.source(file).is_some_and(|it| assignment.is_match(it.text()));
    let (theirs, ours): (Vec<_>, Vec<_>) =
        program.files().filter(|it| it.ends_with(".c")).partition(|it| scene.is_attackers(it));
    // Without the attacker's source, only the struct's home tells whose it is.
    let is_at_home = || {
        let mut headers = scene.function.unit.sources().filter(|it| it.is_in_project);
        headers.any(|it| {
            let mut tokens = it.lexemes(it.whole()).map(|(_, text)| text).peekable();
            std::iter::from_fn(|| Some((tokens.next()?, tokens.peek().copied())))
                .any(|pair| pair == (field.as_bytes(), Some(b";")))
        })
    };
    !theirs.iter().any(sets) && (!theirs.is_empty() || (ours.iter().any(sets) && is_at_home()))
}
