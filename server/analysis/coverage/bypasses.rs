//! The crossings that do not go through the boundary layer of their compartment.

use std::sync::Arc;

use crate::analysis::attack::Attack;
use crate::analysis::taint::crossing::Crossing;
use crate::analysis::{interface_mentions, layered};
use crate::c::{Name, Program, Source};
use crate::finding::Problem;
use crate::policy::Policy;
use crate::text::Span;

/// A warning for the first such crossing of each file.
pub fn bypasses(program: &Program, policy: &Policy, attack: Attack, crossings: &[Crossing]) -> Vec<Problem> {
    let Some(layer) = attack.compartment.layer.as_ref().filter(|it| attack.is_outward && !it.is_modules)
    else {
        return Vec::new();
    };
    let is_bypass = |(source, span, entry): &(&Arc<Source>, Span, Name)| {
        let is_callback = source.function_around(span.start).is_some_and(|it| it.name_span == *span);
        match program.function_at(source, span.start).filter(|_| is_callback) {
            Some(function) => {
                layered::can_be_marked(&function) && layered::callback(layer, &function).is_none()
            }
            None => {
                let unit = program.unit_of(source);
                let is_function = unit
                    .object(*entry)
                    .is_some_and(|it| !unit.is_pointer(&it.ty) && unit.signature(&it.ty).is_some());
                is_function && layered::wrapper(layer, (source, &unit), span.start, *entry).is_none()
            }
        }
    };
    let in_c = crossings
        .iter()
        .filter(|it| it.is_of(attack))
        .filter_map(|it| Some((program.source(&it.file)?, it.span, it.entry)));
    let in_cpp = program.cpp().all().filter(|it| attack.is_victims(it) && !it.is_test()).flat_map(|source| {
        let calls = interface_mentions(program, policy, &source.name, source.whole()).into_iter();
        let own = calls.filter(|it| it.is_call && it.compartment == attack.compartment.name);
        own.map(move |it| (source, it.span, Name::from(&it.function)))
    });
    let mut all = Vec::from_iter(in_c.chain(in_cpp).filter(is_bypass));
    all.dedup_by_key(|it| (it.0.name, it.1));
    let warning = |own: &[(&Arc<Source>, Span, Name)]| {
        let ((source, span, entry), name) = (own[0], &attack.compartment.name);
        let more = if own.len() > 1 {
            format!(", as do {} more in this file", own.len() - 1)
        } else {
            String::new()
        };
        let message = format!("this crossing at `{entry}` bypasses the boundary layer for `{name}`{more}");
        Problem {
            span: Some(span),
            ..Problem::warning(source.name.as_str(), message, "run `civguard layer --apply`")
        }
    };
    all.chunk_by(|a, b| a.0.name == b.0.name).map(warning).collect()
}
