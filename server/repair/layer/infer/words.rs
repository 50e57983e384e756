//! What the words around a call tell, in C and C++ alike.

use std::sync::Arc;

use crate::c::arguments::{addressed, argument};
use crate::c::{CppUses, Program, Source};
use crate::paths::is_cpp_unit;
use crate::repair::layer::survey::Called;
use crate::text::Span;

/// The words of the function around a mention, and the position of the mention among them.
fn around((source, offset): &(Arc<Source>, u32)) -> (Vec<&[u8]>, usize) {
    let span = source.function_around(*offset).map_or(source.whole(), |it| it.span);
    let before = source.lexemes(Span { end: *offset, ..span }).count();
    (source.lexemes(span).map(|it| it.1).collect(), before)
}

fn in_cpp(called: &Called) -> impl Iterator<Item = (Vec<&[u8]>, usize)> {
    called.mentions.iter().filter(|it| is_cpp_unit(&it.0.name)).map(around)
}

/// Whether a call in C++ passes the address of a variable.
pub fn passes_address(called: &Called, index: usize) -> bool {
    in_cpp(called).any(|(words, at)| addressed(&argument(&words[at..], index)).is_some())
}

/// Whether each call passes the address of a variable that has been given some other value than 0.
pub fn passes_set_variable(called: &Called, index: usize) -> bool {
    called.mentions.iter().map(around).all(|(words, at)| {
        let is_set = |name| {
            words[..at]
                .windows(4)
                .any(|it| it[0] == name && it[1] == b"=" && (it[2] != b"0" || !matches!(it[3], b";" | b",")))
        };
        addressed(&argument(&words[at..], index)).is_some_and(is_set)
    })
}

/// Whether C++ may test for NULL the result of a call, or with `index` what that stores. In doubt it does.
pub fn may_test_for_null(called: &Called, index: Option<usize>) -> bool {
    in_cpp(called).any(|(words, at)| {
        let start =
            words[..at].iter().rposition(|it| matches!(*it, b";" | b"{" | b"}")).map_or(0, |it| it + 1);
        let assigned = words[start..at]
            .iter()
            .rposition(|it| *it == b"=")
            .and_then(|it| words.get((start + it).checked_sub(1)?));
        let name = index.map_or(assigned.copied(), |it| addressed(&argument(&words[at..], it)));
        let is_in_test = words[start..]
            .iter()
            .take_while(|it| **it != b";")
            .any(|it| matches!(*it, b"if" | b"while" | b"?" | b"return" | b"==" | b"!="));
        let is_only_used = |name| {
            let mut later = words[at..].windows(3).filter(|it| it[1] == name);
            let statement_end = words[at..].iter().position(|it| *it == b";").unwrap_or(0);
            let first = words[at + statement_end..]
                .iter()
                .position(|it| *it == name)
                .map_or(words.len(), |it| at + statement_end + it);
            !words[at + statement_end..first]
                .iter()
                .any(|it| matches!(*it, b"if" | b"for" | b"while" | b"switch" | b"return" | b"?" | b"}"))
                && later.all(|it| {
                    !matches!(it[0], b"!" | b"==" | b"!=" | b"&&" | b"||")
                        && !matches!(it[2], b"==" | b"!=" | b"?" | b"&&" | b"||")
                })
        };
        is_in_test || name.map_or(index.is_some(), |it| !is_only_used(it))
    })
}

/// The most that a call in C++ can store at `index`, if each one's variable then bounds a loop that fills an array.
pub fn capacity_in_cpp(called: &Called, program: &Program, index: usize) -> Option<i64> {
    let capacity = |mention @ (source, offset): &(Arc<Source>, u32)| {
        let ((words, at), span) = (around(mention), source.function_around(*offset)?.span);
        let (count, text) =
            (addressed(&argument(&words[at..], index))?, |it: Span| &source.text()[it.range()]);
        let uses = CppUses::new(source.text(), Some(span).filter(|_| is_cpp_unit(&source.name))?);
        let &[[counter, _, body]] =
            &Vec::from_iter(uses.loops.iter().copied().filter(|it| text(it[1]) == count))[..]
        else {
            return None;
        };
        let between = Vec::from_iter(
            source.lexemes(Span { start: *offset, end: counter.start.max(*offset) }).map(|it| it.1),
        );
        let before = &between[..between.iter().rposition(|it| *it == b"for")?];
        let depth: i32 = before.iter().map(|it| i32::from(*it == b"{") - i32::from(*it == b"}")).sum();
        let is_always_reached =
            depth == 0 && matches!(*before.last()?, b";" | b"}") && !before.contains(&&b"goto"[..]);
        let is_each_turn =
            source.lexemes(body).all(|it| !matches!(it.1, b"if" | b"?" | b"break" | b"&&" | b"||"));
        let is_changed = uses
            .assignments
            .iter()
            .any(|it| text(it[0]) == count && (*offset..body.end).contains(&it[0].start));
        let is_tested = between.iter().filter(|it| **it == count).count() > 1;
        let filled = uses.subscripts.iter().filter(|it| body.contains(it[0]) && text(it[1]) == text(counter));
        let lengths = filled.filter_map(|[array, _]| {
            let &[_, length] =
                uses.arrays.iter().rfind(|it| it[0] < *array && text(it[0]) == text(*array))?;
            let [only] = program.unit_of(source).expansion(length)[..] else { return None };
            only.parse::<i64>().ok()
        });
        lengths.min().filter(|_| is_always_reached && is_each_turn && !is_changed && !is_tested)
    };
    called.mentions.iter().map(capacity).collect::<Option<Vec<_>>>()?.into_iter().max()
}

pub fn is_called_in_cpp(called: &Called) -> bool {
    in_cpp(called).next().is_some()
}
