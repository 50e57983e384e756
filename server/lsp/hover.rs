//! `textDocument/hover`, on findings and interface functions. Elsewhere other servers' hovers stand alone.

use tower_lsp::lsp_types::{Hover, HoverContents, MarkupContent, MarkupKind, Position, Url};

use super::view::{self, View};
use super::wording;
use crate::finding::InterfaceMention;
use crate::report;
use crate::text::Span;

/// Dozens of findings can share one boundary.
const FINDINGS_TOLD: usize = 3;

pub fn hover(view: &View, uri: &Url, position: Position) -> Option<Hover> {
    let markdown = view.abilities.markdown;
    let sources = view.sources(uri);
    let positions = &sources.first()?.positions;
    let offset = positions.offset(position);
    let is_under_cursor = |span: Span| span.start <= offset && offset < span.end;

    let (mut findings, mut mentions) = (Vec::new(), Vec::new());
    for source in &sources {
        for finding in source.analysis.findings() {
            let mut here = view::places(finding).filter(|place| place.file == source.file);
            findings
                .extend(here.find(|place| is_under_cursor(place.span)).map(|place| (place.span, finding)));
        }
        let near = source.mentions(Span { start: offset, end: offset });
        mentions.extend(near.into_iter().filter(|mention| is_under_cursor(mention.span)));
    }
    // The innermost expression is the one that the user points at.
    findings.sort_by_key(|(span, _)| span.range().len());
    let spans = findings.iter().map(|(span, _)| *span).chain(mentions.iter().map(|mention| mention.span));
    let span = spans.min_by_key(|span| span.range().len())?;

    let tell_mention = if markdown { report::interface_markdown } else { interface_plain };
    let tell_finding = if markdown { report::markdown } else { report::plain };
    let mut parts = Vec::from_iter(mentions.iter().map(tell_mention));
    parts.dedup();
    parts.extend(findings.iter().take(FINDINGS_TOLD).map(|(_, finding)| tell_finding(finding)));
    if findings.len() > FINDINGS_TOLD {
        parts.push(format!("These are {FINDINGS_TOLD} of the {} findings here.", findings.len()));
    }
    let (kind, rule) =
        if markdown { (MarkupKind::Markdown, "\n\n---\n\n") } else { (MarkupKind::PlainText, "\n\n") };
    let value = Vec::from_iter(parts.iter().map(|part| part.trim_end())).join(rule);
    let value = wording::for_editor(view.abilities, &value);
    Some(Hover {
        contents: HoverContents::Markup(MarkupContent { kind, value }),
        range: Some(positions.range(span)),
    })
}

pub fn interface_plain(mention: &InterfaceMention) -> String {
    let InterfaceMention { function, compartment, model, .. } = mention;
    report::printable(&format!(
        "Trust boundary: `{function}` is in the interface of {compartment} ({model})."
    ))
}
