//! Where a file names an interface function.

use crate::c::{Program, TokenKind};
use crate::finding::InterfaceMention;
use crate::policy::Policy;

/// Where `file` declares, defines or calls an interface function. It only lexes, so it is quick on any text.
pub fn interface_mentions(program: &Program, policy: &Policy, file: &str) -> Vec<InterfaceMention> {
    let Some(source) = program.source(file) else { return Vec::new() };
    let lexemes: Vec<_> = source.lexemes(source.whole()).collect();
    let text = |at: usize| lexemes.get(at).map_or(&b""[..], |(_, text)| text);
    let functions: Vec<_> = source.functions().map(|function| (function.name_span, function.span)).collect();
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
        let around = functions.get(functions.partition_point(|(_, whole)| whole.end <= span.start));
        let is_call = around.is_some_and(|(name, whole)| whole.contains(span) && name.end < span.start);
        (!is_own || source.exports(function.as_ref().into())).then(|| InterfaceMention {
            span,
            function: function.into_owned(),
            compartment: compartment.name.clone(),
            model: compartment.model,
            is_call,
        })
    };
    (0..lexemes.len()).filter_map(mention).collect()
}
