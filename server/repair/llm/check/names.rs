//! Finds the mistakes that keep a patch from compiling, as far as names and types show them.

use bstr::ByteSlice;

use super::Revision;
use crate::c::{ExprKind, Function, Name, StmtKind, Type, library};
use crate::checks;
use crate::finding::Objection;
use crate::repair::header;
use crate::repair::llm::clip;

pub fn check(revision: &Revision) -> Result<(), Objection> {
    // What the function was doubted for before is the parser's fault, and not the patch's.
    let known = errors(revision, revision.old);
    match errors(revision, &revision.new).into_iter().find(|error| !known.contains(error)) {
        Some(error) => {
            Err(Objection::new("parse", format!("The patch would not compile: {}.", clip(&error, 300))))
        }
        None => Ok(()),
    }
}

fn errors(revision: &Revision, function: &Function) -> Vec<String> {
    let unit = &function.unit;
    let mut errors = Vec::new();
    for (id, expr) in function.ast.exprs() {
        errors.extend(match expr.kind {
            ExprKind::Global(name) if !is_declared(revision, function, name) => {
                Some(format!("`{name}` is not declared at that point"))
            }
            ExprKind::Member { base, field, is_arrow } => {
                let ty = function.type_of(base);
                let whole = if is_arrow { unit.pointee(&ty) } else { Some(ty) }.unwrap_or_default();
                let is_missing = match unit.record(&whole) {
                    Some(record) => unit.field_type(&record, field).is_none(),
                    None => matches!(unit.resolve(&whole), Type::Record { .. } | Type::Pointer(_)),
                };
                is_missing.then(|| format!("`{}` has no field `{field}` here", function.text(base)))
            }
            ExprKind::Call { ref arguments, .. } => function.callee(id).and_then(|name| {
                let wanted =
                    checks::built_in(&name).filter(|it| it.is_check() || it.owner.is_some())?.parameters;
                (arguments.len() != wanted).then(|| format!("`{name}` takes {wanted} arguments"))
            }),
            _ => None,
        });
    }
    let returns = unit.resolve(&function.returns);
    let has_label =
        |name| function.ast.stmts().any(|(_, it)| matches!(it.kind, StmtKind::Label(own) if own == name));
    for (id, stmt) in function.ast.stmts() {
        let is_within = |is_switch_enough: bool| {
            crate::repair::syntax::around(function, id).any(|it| match function[it].kind {
                StmtKind::While { .. } | StmtKind::DoWhile { .. } | StmtKind::For { .. } => true,
                StmtKind::Switch { .. } => is_switch_enough,
                _ => false,
            })
        };
        errors.extend(match stmt.kind {
            StmtKind::Goto(label) if !has_label(label) => Some(format!("there is no label `{label}`")),
            StmtKind::Return(Some(_)) if returns == Type::Void => {
                Some("the function returns no value".into())
            }
            StmtKind::Return(None) if !matches!(returns, Type::Void | Type::Unknown) => {
                Some("the function must return a value".into())
            }
            StmtKind::Break if !is_within(true) => Some("`break` is outside any loop".into()),
            StmtKind::Continue if !is_within(false) => Some("`continue` is outside any loop".into()),
            _ => None,
        });
    }
    errors.extend(sizes_of_incomplete_types(function));
    errors
}

fn is_declared(revision: &Revision, function: &Function, name: Name) -> bool {
    let (unit, source) = (&function.unit, &revision.old.source);
    let is_later = unit.object(name).is_some_and(|it| {
        it.declared_in.name == function.source.name
            && it.end > function.span.end
            && !matches!(it.ty, Type::Unknown)
    });
    // Where a header is missing, the file's own use of a name vouches for it.
    let is_used = || source.lexemes(source.whole()).any(|(_, text)| text == name.as_bytes());
    let is_local = function.ast.vars().any(|(_, var)| var.name == name);
    (unit.knows(name) && !is_later)
        || revision.case.is_checker(&name)
        || (name.starts_with("CIVGUARD_") && header::TEXT.contains_str(format!("define {name} ")))
        || name == library::STOP
        || name == "free"
        || revision.case.owner().is_some_and(|it| name == it)
        || name.starts_with("__")
        || (!is_local && !is_later && is_used())
}

/// The operand of `sizeof` is not in the syntax tree, so its common forms are read from the tokens.
fn sizes_of_incomplete_types(function: &Function) -> Vec<String> {
    let unit = &function.unit;
    let tokens: Vec<_> = function.source.lexemes(function.span).map(|(_, text)| text).collect();
    let name = |word: &[u8]| Name::from(&word.to_str_lossy());
    let pointee = |word: &[u8]| unit.pointee(&function.ast.vars().find(|it| it.1.name == name(word))?.1.ty);
    let operand = |at: usize| match tokens[at + 1..] {
        [b"(", b"*", word, b")", ..] | [b"*", word, b")" | b",", ..] => pointee(word),
        [b"(", word, b")", ..] => Some(Type::Typedef(name(word))),
        [b"(", b"struct", tag, b")", ..] => {
            Some(Type::Record { is_union: false, tag: Some(name(tag)), body: None })
        }
        _ => None,
    };
    let types = (0..tokens.len()).filter(|&at| tokens[at] == b"sizeof").filter_map(operand);
    let incomplete =
        types.filter(|ty| matches!(unit.resolve(ty), Type::Record { .. }) && !unit.is_complete(ty));
    let error = |ty: Type| {
        format!(
            "`{}` is incomplete here, so it has no `sizeof`; check 1 byte",
            ty.declare("").unwrap_or_default()
        )
    };
    incomplete.map(error).collect()
}
