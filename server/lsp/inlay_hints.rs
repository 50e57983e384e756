//! `textDocument/inlayHint`: marks interface functions as trust boundaries.

use tower_lsp::lsp_types::{
    InlayHint, InlayHintLabel, InlayHintParams, InlayHintTooltip, MarkupContent, MarkupKind, Position,
};

use super::hover;
use super::view::View;
use crate::finding::InterfaceMention;
use crate::report;
use crate::text::Span;

pub fn hints(view: &View, params: &InlayHintParams) -> Vec<InlayHint> {
    let mut marks = Vec::new();
    for source in view.sources(&params.text_document.uri) {
        let [start, end] = [params.range.start, params.range.end].map(|it| source.positions.offset(it));
        let mentions = source.mentions(Span { start, end }).into_iter().filter(|it| start <= it.span.start);
        marks.extend(mentions.map(|mention| (source.positions.position(mention.span.start), mention)));
    }
    marks.sort_by_key(|(position, _)| *position);
    // Nested projects can name the same compartment.
    marks.dedup();
    marks.iter().map(|(position, mention)| hint(view, *position, mention)).collect()
}

fn hint(view: &View, position: Position, mention: &InterfaceMention) -> InlayHint {
    let tooltip = if view.abilities.markdown {
        let value = report::interface_markdown(mention);
        InlayHintTooltip::MarkupContent(MarkupContent { kind: MarkupKind::Markdown, value })
    } else {
        InlayHintTooltip::String(hover::interface_plain(mention))
    };
    InlayHint {
        position,
        label: InlayHintLabel::String(format!("{} {}:", mention.model, mention.compartment)),
        kind: None,
        text_edits: None,
        tooltip: Some(tooltip),
        padding_left: None,
        padding_right: Some(true),
        data: None,
    }
}
