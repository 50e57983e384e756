//! Cuts the lines of a span out of a file, in a form that is safe to print.

use annotate_snippets::{Annotation, AnnotationKind, Snippet};

use super::escape::{printable, visible};
use crate::text::{Lines, Span};

pub fn excerpt(
    path: String,
    text: &[u8],
    span: Span,
    label: Option<&str>,
) -> Snippet<'static, Annotation<'static>> {
    let lines = Lines::new(text);
    let end = span.end.min(text.len() as u32);
    let line = lines.line(span.start.min(end));
    let from = lines.start(line).unwrap_or(0) as usize;
    let start = (span.start.min(end) as usize).max(from);
    let end = (end as usize).max(start);
    let to = memchr::memchr2(b'\n', b'\r', &text[end..]).map_or(text.len(), |length| end + length);

    let [before, inside, after] = [from..start, start..end, end..to].map(|range| shown(&text[range]));
    let marked = before.len()..before.len() + inside.len();
    let annotation = AnnotationKind::Primary.span(marked).label(label.map(printable));
    Snippet::source(before + &inside + &after).line_start(line as usize).path(path).annotation(annotation)
}

fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    text.chars().map(|c| if matches!(c, '\n' | '\r') { '\n' } else { visible(c) }).collect()
}

#[cfg(test)]
mod tests {
    use annotate_snippets::{Level, Renderer};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn render(text: &[u8], span: Span) -> String {
        let group = Level::ERROR.primary_title("t").element(excerpt("a.c".into(), text, span, None));
        Renderer::plain().render(&[group])
    }

    #[test]
    fn the_mark_holds_its_place_after_odd_bytes() {
        let text = b"\xef\xbb\xbfa\r\nb\r/* \xe9\x1b */ *p;\r\nc";
        assert_eq!(
            render(text, Span::new(18, 19)),
            "error: t\n --> a.c:3:11\n  |\n3 | /* \u{fffd}\u{fffd} */ *p;\n  |           ^"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_span_of_any_bytes_prints_without_controls(
            text in prop::collection::vec(prop::sample::select(b"a \t\r\n\x1b\xef\xbb\xbf\xc3\xa9".to_vec()), 0..30),
            start in 0..32usize,
            length in 0..20usize,
        ) {
            let shown = render(&text, Span::new(start, start + length));
            prop_assert!(!shown.contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}
