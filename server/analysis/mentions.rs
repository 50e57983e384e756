//! Where a file names an interface function.

use crate::c::{Program, TokenKind};
use crate::finding::InterfaceMention;
use crate::policy::Policy;
use crate::text::Span;

/// Where `file` declares, defines or calls an interface function, by a name that touches `within`.
/// It only lexes, so it is quick on any text.
pub fn interface_mentions(
    program: &Program,
    policy: &Policy,
    file: &str,
    within: Span,
) -> Vec<InterfaceMention> {
    let Some(source) = program.source(file).or(program.cpp().get(file)) else { return Vec::new() };
    let start = source.function_around(within.start).map_or(0, |it| it.span.start);
    let end = source.function_around(within.end).map_or(source.whole().end, |it| it.span.end);
    let lexemes: Vec<_> = source.lexemes(Span { start, end: end.max(start) }).collect();
    let text = |at: usize| lexemes.get(at).map_or(&b""[..], |(_, text)| text);
    let mention = |at: usize| {
        let span = lexemes[at].0.span;
        // An export macro may wrap the name, as in `API(name)(void)`.
        let is_function = text(at + 1) == b"("
            || (text(at.wrapping_sub(1)) == b"(" && text(at + 1) == b")" && text(at + 2) == b"(");
        if lexemes[at].0.kind != TokenKind::Word
            || !is_function
            || matches!(text(at.wrapping_sub(1)), b"." | b"->")
        {
            return None;
        }
        let function = source.slice(span);
        let compartment = policy.compartments.iter().find(|compartment| compartment.exports(&function))?;
        // A pattern can also match a helper of the host's own.
        let is_own = source.defines(function.as_ref().into())
            && file.ends_with(".c")
            && !compartment.holds_source(file);
        let is_call = source.function_around(span.start).is_some_and(|it| it.name_span.end < span.start);
        (!is_own || source.exports(function.as_ref().into())).then(|| InterfaceMention {
            span,
            function: function.into_owned(),
            compartment: compartment.name.clone(),
            model: compartment.model,
            is_call,
        })
    };
    let first = lexemes.partition_point(|(it, _)| it.span.end < within.start);
    (first..lexemes.partition_point(|(it, _)| it.span.start <= within.end)).filter_map(mention).collect()
}
