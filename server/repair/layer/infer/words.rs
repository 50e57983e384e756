//! What the words around a call tell, in C and C++ alike.

use std::sync::Arc;

use crate::c::Source;
use crate::paths::is_cpp_unit;
use crate::repair::layer::survey::Called;
use crate::text::Span;

/// The words of the function around a mention, and the position of the mention among them.
fn around((source, offset): &(Arc<Source>, u32)) -> (Vec<&[u8]>, usize) {
    let span = source.function_around(*offset).map_or(source.whole(), |it| it.span);
    let before = source.lexemes(Span { end: *offset, ..span }).count();
    (source.lexemes(span).map(|it| it.1).collect(), before)
}

/// The words of one argument of the call whose name is the first word.
fn argument<'a>(words: &[&'a [u8]], index: usize) -> Vec<&'a [u8]> {
    let (mut depth, mut position, mut own) = (0, 0, Vec::new());
    for &word in words.iter().skip(1) {
        depth +=
            i32::from(matches!(word, b"(" | b"[" | b"{")) - i32::from(matches!(word, b")" | b"]" | b"}"));
        position += usize::from(depth == 1 && word == b",");
        if depth <= 0 {
            break;
        } else if position == index && !(depth == 1 && matches!(word, b"," | b"(") && own.is_empty()) {
            own.push(word);
        }
    }
    own
}

/// The variable whose address the argument is.
fn variable<'a>(argument: &[&'a [u8]]) -> Option<&'a [u8]> {
    let own = Vec::from_iter(argument.iter().copied().filter(|it| *it != b")"));
    own.len().checked_sub(2).filter(|&it| own[it] == b"&").map(|it| own[it + 1])
}

fn in_cpp(called: &Called) -> impl Iterator<Item = (Vec<&[u8]>, usize)> {
    called.mentions.iter().filter(|it| is_cpp_unit(&it.0.name)).map(around)
}

/// Whether a call in C++ passes the address of a variable.
pub fn passes_address(called: &Called, index: usize) -> bool {
    in_cpp(called).any(|(words, at)| variable(&argument(&words[at..], index)).is_some())
}

/// Whether each call passes the address of a variable that has been given some other value than 0.
pub fn passes_set_variable(called: &Called, index: usize) -> bool {
    called.mentions.iter().map(around).all(|(words, at)| {
        let is_set = |name| {
            words[..at]
                .windows(4)
                .any(|it| it[0] == name && it[1] == b"=" && (it[2] != b"0" || !matches!(it[3], b";" | b",")))
        };
        variable(&argument(&words[at..], index)).is_some_and(is_set)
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
        let name = index.map_or(assigned.copied(), |it| variable(&argument(&words[at..], it)));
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

pub fn is_called_in_cpp(called: &Called) -> bool {
    in_cpp(called).next().is_some()
}
