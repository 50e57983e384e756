//! Where the project calls a function, and whether it does anything else with its name.

use std::sync::Arc;

use bstr::ByteSlice;

use super::{ExprId, ExprKind, Function, Program, Source};

/// The search gives up on a function that is named more often.
const MOST_MENTIONS: usize = 200;

#[derive(Default)]
pub struct References {
    pub calls: Vec<(Arc<Function>, ExprId)>,
    /// There may be other calls: its address is taken, or not all that names it could be read.
    pub has_unknown: bool,
}

impl Program {
    /// Tests are left out.
    pub fn references(&self, callee: &Function) -> References {
        let name = callee.name;
        let is_shared = callee.source.exports(name) || callee.source.name.ends_with(".h");
        let all = self.files().filter(|_| is_shared).filter_map(|it| self.source(it));
        let others = all.filter(|it| it.name != callee.source.name && it.text().contains_str(name.as_str()));
        let others = others.filter(|it| !it.is_test() && !it.defines(name));
        let mut found = References::default();
        let sources = [&callee.source].into_iter().chain(self.includer(&callee.source)).chain(others);
        for (index, (source, at, is_call)) in sources.flat_map(|it| mentions(it, &name)).enumerate() {
            if index == MOST_MENTIONS {
                found.has_unknown = true;
                break;
            }
            let Some(caller) = self.function_at(source, at).filter(|it| it.name_span.start != at) else {
                // A prototype or the definition looks like a call.
                found.has_unknown |= !is_call;
                continue;
            };
            let is_own = |&it: &ExprId| {
                caller.callee(it) == Some(name) && caller[it].span.start <= at && at < caller[it].span.end
            };
            let is_other = caller
                .ast
                .exprs()
                .any(|(_, it)| it.span.start == at && matches!(it.kind, ExprKind::Local(_)));
            match caller.calls().find(is_own).filter(|_| is_call) {
                Some(call)
                    if !found.calls.iter().any(|it| {
                        (it.0.span, it.0.source.name, it.1) == (caller.span, source.name, call)
                    }) =>
                {
                    found.calls.push((caller.clone(), call))
                }
                Some(_) => {}
                None => found.has_unknown |= !is_other,
            }
        }
        found
    }
}

/// Each place where the file spells `name` other than as a field, and whether a parenthesis follows it there.
fn mentions<'a>(source: &'a Arc<Source>, name: &str) -> Vec<(&'a Arc<Source>, u32, bool)> {
    let tokens = Vec::from_iter(source.lexemes(source.whole()));
    let is_in_macro = |text: &[u8]| {
        text.starts_with(b"#")
            && text.contains_str("define")
            && text.split(|it| !it.is_ascii_alphanumeric() && *it != b'_').any(|it| it == name.as_bytes())
    };
    let text = |index: usize| tokens.get(index).map(|it| it.1);
    let own = tokens.iter().enumerate().filter(|&(index, (_, word))| {
        (*word == name.as_bytes() && !matches!(text(index.wrapping_sub(1)), Some(b"." | b"->")))
            || is_in_macro(word)
    });
    own.map(|(index, (it, word))| {
        (source, it.span.start, !word.starts_with(b"#") && text(index + 1) == Some(b"("))
    })
    .collect()
}
