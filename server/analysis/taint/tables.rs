//! Finds the entries of a safebox that stand in the dispatch tables which the policy names.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::pointers::{Named, defining, definition};
use super::scope::Scope;
use crate::c::{Function, Key, Name, Source, Type};
use crate::policy::layer::{Clause, Contract, Rule, Subject, Term};
use crate::text::Span;

/// A function in a table, and the first token of the field after it.
type Listed = (Named, Option<Name>);

/// `with_macros` are the files whose macros can write a table. Each entry has what its signature gives.
pub fn entries(scope: &Scope, with_macros: &[&Arc<Source>]) -> Vec<(Arc<Function>, Option<Contract>)> {
    let (compartment, mut named) = (scope.interface.attack.compartment, Vec::<Listed>::new());
    for table in &compartment.entries.tables {
        let (word, field) =
            table.split_once('.').map_or((table.as_str(), None), |it| (it.0, Some(it.1.trim())));
        let key = Key::initialized(Name::from(word.split_whitespace().last().unwrap_or_default()));
        let macros = FxHashSet::from_iter(with_macros.iter().flat_map(|it| it.words().macros(key)));
        named.par_extend(scope.files().par_iter().flat_map_iter(|source| {
            let spelled = source.words().initializers(key).filter_map(|it| source.item_around(it));
            let has_macro = source.words().plain().any(|word| macros.iter().any(|it| *it == word));
            let is_written =
                |&item: &Span| source.lexemes(item).take(3).any(|it| macros.contains(&Name::of(it.1)));
            let items = spelled.chain(source.file_scope().take_while(|_| has_macro).filter(is_written));
            Vec::from_iter(items.flat_map(|it| functions_in(scope, source, it, field)))
        }));
    }
    named.retain(|it| !compartment.leaves_out(&it.0.0));
    named.sort_by_key(|(it, _)| (it.1.name, it.0));
    named.dedup_by_key(|(it, _)| (it.1.name, it.0));
    let all = named.par_iter().filter_map(|(named, string)| {
        Some((definition(scope, named)?, string.filter(|_| compartment.entries.signatures).and_then(given)))
    });
    all.filter(|(it, _)| scope.extent.holds(it.source.name, it.name_span.start)).collect()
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
fn functions_in(scope: &Scope, source: &Arc<Source>, item: Span, field: Option<&str>) -> Vec<Listed> {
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
