//! Names a new local after what it holds.

use crate::c::{ExprId, ExprKind, Function, StmtId};
use crate::repair::context::Context;
use crate::repair::{syntax, words};
use crate::text::Span;

const KEYWORDS: &str = "auto bool break case char class const continue default delete do double else enum extern \
                        false float for goto if inline int long new register restrict return short signed sizeof \
                        static struct switch template this true typedef union unsigned void volatile while";

pub fn of_value(context: &Context, value: ExprId, scope: StmtId) -> String {
    let function = &*context.function;
    // `entry_name` for `pix_entry_get_name` and for `entry->name`, where `name` is taken.
    let subject = match function[value].kind {
        ExprKind::Member { base, .. } => words::split(&function.text(base)).pop(),
        _ => {
            let callee = words::split(&function.callee(value).unwrap_or_default());
            callee.iter().position(|it| it == "get").filter(|&at| at > 1).map(|at| callee[at - 1].clone())
        }
    };
    free(context, &described(function, value), subject, scope)
}

/// A name made of `words` that hides no other, for a local that lives in `scope`.
pub fn free(context: &Context, words: &[String], subject: Option<String>, scope: StmtId) -> String {
    let function = &*context.function;
    let count = |is_like: fn(&str) -> bool| function.ast.vars().filter(|(_, it)| is_like(&it.name)).count();
    let is_camel =
        count(|it| it.contains(char::is_uppercase) && !it.contains('_')) > count(|it| it.contains('_'));
    let spell = |words: &[String]| match is_camel {
        true => {
            words[0].clone()
                + &words[1..].iter().map(|it| it[..1].to_uppercase() + &it[1..]).collect::<String>()
        }
        false => words.join("_"),
    };
    let span = function[scope].span;
    let is_free = |name: &String| {
        let mut namesakes = function.ast.vars().filter(|(_, it)| it.name == name.as_str());
        spellings(function, span, name).is_empty()
            && !name.starts_with(|it: char| it.is_ascii_digit())
            && !KEYWORDS.split(' ').any(|it| it == name)
            && !function.unit.knows(name.as_str().into())
            && !namesakes
                .any(|(var, it)| span.contains(it.span) || syntax::is_in_scope(function, var, span.start))
    };
    let qualified = subject.map(|it| spell(&[&[it], words].concat()));
    let numbered = (2..).map(|number| format!("{}{number}", spell(words)));
    [spell(words)].into_iter().chain(qualified).chain(numbered).find(is_free).unwrap_or_default()
}

/// Where `name` stands in `span`, other than as a field.
pub fn spellings(function: &Function, span: Span, name: &str) -> Vec<Span> {
    let mut previous = &b""[..];
    let own = function.source.lexemes(span).filter(|&(_, text)| {
        !matches!(std::mem::replace(&mut previous, text), b"." | b"->") && text == name.as_bytes()
    });
    own.map(|(it, _)| it.span).collect()
}

/// `title` for `pix_get_title(decoder)`, and `row`, `count` for `image->row_count`.
pub fn described(function: &Function, value: ExprId) -> Vec<String> {
    let words = match function[value].kind {
        ExprKind::Member { field, .. } => words::split(&field),
        ExprKind::Call { callee, .. } if function.callee(value).is_none() => described(function, callee),
        ExprKind::Call { .. } => {
            let words = words::split(&function.callee(value).unwrap_or_default());
            // The first word names the library.
            let start = words.iter().rposition(|it| it == "get").unwrap_or(0) + 1;
            let own = words[start.min(words.len().saturating_sub(1))..].iter().cloned();
            let mut own: Vec<_> =
                own.take_while(|it| !["in", "of", "from", "for", "by"].contains(&it.as_str())).collect();
            // A verb names no value, but what it gives does.
            if matches!(&own[..], [verb] if words::says(verb, "open new create load read next get")) {
                let target = function.unit.pointee(&function.type_of(value)).and_then(|it| it.declare(""));
                own = words::split(&target.unwrap_or_default())
                    .into_iter()
                    .rfind(|it| it != "t")
                    .into_iter()
                    .collect();
            }
            if matches!(&own[..], [only] if KEYWORDS.split(' ').any(|it| it == only)) {
                own.clear();
            }
            own
        }
        ExprKind::Index { .. } | ExprKind::Deref(_) => vec!["item".into()],
        _ => Vec::new(),
    };
    if words.first().is_none_or(|it| it.starts_with(|it: char| it.is_ascii_digit())) {
        vec!["result".into()]
    } else {
        words
    }
}
