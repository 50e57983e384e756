//! Finds the entries of a safebox that stand in the dispatch tables which the policy names.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::pointers::{Direction, Named, Pointers, defining, definition};
use super::scope::Scope;
use crate::analysis::interface::Listed;
use crate::c::{ExprId, ExprKind, Function, Key, Name, Source, Type, Word};
use crate::policy::layer::{Clause, Contract, Rule, Subject, Term};
use crate::text::Span;

/// A function in a table, and the first token of the field after it.
type Row = (Named, Option<Name>);

/// `with_macros` are the files whose macros can write a table.
pub fn entries(scope: &Scope, with_macros: &[&Arc<Source>]) -> Vec<(Arc<Function>, Listed)> {
    let (compartment, mut named) = (scope.interface.attack.compartment, Vec::<(Row, Name)>::new());
    for table in &compartment.entries.tables {
        let (word, field) =
            table.split_once('.').map_or((table.as_str(), None), |it| (it.0, Some(it.1.trim())));
        let table_name = Name::from(word.split_whitespace().last().unwrap_or_default());
        let (key, slot) = (Key::initialized(table_name), field.map_or(table_name, Name::from));
        let macros = FxHashSet::from_iter(with_macros.iter().flat_map(|it| it.words().macros(key)));
        named.par_extend(scope.files().par_iter().flat_map_iter(|source| {
            let spelled = source.words().initializers(key).filter_map(|it| source.item_around(it));
            let has_macro = source.words().plain().any(|word| macros.iter().any(|it| *it == word));
            let is_written =
                |&item: &Span| source.lexemes(item).take(3).any(|it| macros.contains(&Name::of(it.1)));
            let items = spelled.chain(source.file_scope().take_while(|_| has_macro).filter(is_written));
            Vec::from_iter(items.flat_map(|it| functions_in(scope, source, it, field)).map(|it| (it, slot)))
        }));
        named.extend(assigned(scope, table_name, field).into_iter().map(|it| ((it, None), slot)));
    }
    let key = |(((name, source), _), _): &(Row, Name)| (source.name, *name);
    named.retain(|it| !compartment.leaves_out(&key(it).1));
    named.sort_by_key(key);
    let each = Vec::from_iter(named.chunk_by(|a, b| key(a) == key(b)));
    let all = each.par_iter().filter_map(|rows| {
        // Of a function that is listed twice, only what both signatures say is given.
        let contracts =
            rows.iter().map(|(it, _)| it.1.filter(|_| compartment.entries.signatures).and_then(given));
        let common = contracts.reduce(|a, b| {
            let (mut a, b) = a.zip(b)?;
            a.clauses.retain(|it| b.clauses.contains(it));
            Some(a)
        });
        let ((function, _), slot) = &rows[0];
        let slot = Some(*slot).filter(|own| rows.iter().all(|it| it.1 == *own));
        Some((definition(scope, function)?, Listed { slot, given: common.flatten() }))
    });
    all.filter(|(it, _)| scope.extent.holds(it.source.name, it.name_span.start)).collect()
}

/// The functions that the program puts in the table as it runs. `table` is its variable or its type.
fn assigned(scope: &Scope, table: Name, field: Option<&str>) -> Vec<Named> {
    let key = field.map_or(Word::Plain(table).into(), |it| Key::assigned_field(it.into()));
    let starts =
        scope.files().iter().flat_map(|source| source.words().functions(key).map(move |it| (source, it)));
    let (mut pointers, mut values) = (Pointers::new(scope, Direction::Backwards), Vec::new());
    let starts = starts.filter(|_| scope.extent.focus.is_none());
    for function in starts.filter_map(|(source, start)| scope.interface.program.function_at(source, start)) {
        let unit = &function.unit;
        let record = unit.type_called(table).and_then(|it| unit.record(&it)).map(|it| it.key);
        let is_table = |it: ExprId| {
            let ty = function.type_of(it);
            matches!(function[it].kind, ExprKind::Global(name) if name == table)
                || (record.is_some()
                    && unit.record(&unit.pointee(&ty).unwrap_or(ty)).map(|it| it.key) == record)
        };
        for (_, expr) in function.ast.exprs() {
            let ExprKind::Assign { operator: "=", target, value } = expr.kind else { continue };
            let is_field =
                |own: &str| matches!(function[target].kind, ExprKind::Member { field, .. } if field == own);
            let mut wholes =
                std::iter::successors(Some(target), |&it| function[it].kind.children().first().copied());
            if field.is_none_or(is_field) && wholes.any(is_table) {
                pointers.read_function(&function);
                values.extend(pointers.holders(&function, value));
            }
        }
    }
    pointers.functions(&values)
}

/// What a runtime checks by a signature such as `"(i*~$)i"`, whose letters stand for the parameters after the first.
/// `*` is a buffer, of one byte unless a `~` for its length follows, and `$` is a string.
fn given(signature: Name) -> Option<Contract> {
    let letters = signature.strip_prefix("\"(")?.split(')').next()?.as_bytes();
    let clause = |(index, letter): (usize, &u8)| {
        let rule = match (letter, letters.get(index + 1)) {
            (b'$', _) => Rule::String,
            (b'*', Some(b'~')) => Rule::Array(vec![Term::Value(Subject::Parameter(index + 2))]),
            (b'*', _) => Rule::Array(vec![Term::Number(1)]),
            _ => return None,
        };
        let plain = Clause::new(Subject::Parameter(index + 1), rule);
        Some(Clause { is_writable: true, is_shared: true, counts_bytes: true, ..plain })
    };
    Some(Contract { clauses: letters.iter().enumerate().filter_map(clause).collect(), ..Contract::default() })
}

/// A table that names no `field` gives its functions by position, and then all of them count.
fn functions_in(scope: &Scope, source: &Arc<Source>, item: Span, field: Option<&str>) -> Vec<Row> {
    let unit = scope.interface.program.unit_of(source);
    let tokens = unit.expansion(item);
    let (mut all, mut designated) = (Vec::new(), None);
    for (at, &token) in tokens.iter().enumerate().skip_while(|it| *it.1 != "=") {
        match token.as_str() {
            "=" if at > 1 && tokens[at - 2] == "." => designated = Some(tokens[at - 1]),
            "," => designated = None,
            _ if unit.object(token).is_some_and(|it| matches!(unit.resolve(&it.ty), Type::Function(_)))
                && tokens[at - 1] != "."
                && designated.zip(field).is_none_or(|(own, wanted)| own == wanted) =>
            {
                let next =
                    tokens[at..].iter().take_while(|it| **it != "}").skip_while(|it| **it != ",").nth(1);
                all.push(((token, defining(&unit, token).unwrap_or(source.clone())), next.copied()));
            }
            _ => {}
        }
    }
    all
}
