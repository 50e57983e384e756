//! Moves a patch onto a text that was edited after the patch was made.

use bstr::ByteSlice;

use super::line_edits;
use crate::finding::{Edit, FileChange};
use crate::text::{Span, Text};

/// `None` if `now` differs in the lines that `change` replaces, or in those between which it inserts.
pub fn moved(change: FileChange, now: Text) -> Option<FileChange> {
    let theirs = line_edits(change.before.as_deref()?, &now);
    let follow = |ours: Edit| {
        let Span { start, end } = ours.span;
        let touches = |it: &Edit| match start == end && !only_includes(&ours.text) {
            true => it.span.start <= start && start <= it.span.end,
            false => it.span.start < end && start < it.span.end,
        };
        let earlier = theirs.iter().filter(|it| it.span.end <= start);
        let growth: isize = earlier.map(|it| it.text.len() as isize - it.span.range().len() as isize).sum();
        let shift = |offset: u32| (offset as usize).saturating_add_signed(growth);
        (!theirs.iter().any(touches))
            .then(|| Edit { span: Span::new(shift(start), shift(end)), text: ours.text })
    };
    let edits = change.edits.into_iter().map(follow).collect::<Option<_>>()?;
    Some(FileChange { file: change.file, before: Some(now), edits })
}

/// Unlike a guard, an `#include` does not depend on the lines beside it.
pub fn only_includes(text: &[u8]) -> bool {
    text.lines().map(<[u8]>::trim_ascii).all(|it| it.is_empty() || it.starts_with(b"#include"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Twelve distinct lines, of which `count` from `at` on give way to `word`.
    fn text(edits: &[(usize, usize, &str)]) -> Vec<u8> {
        let line = |number: usize| {
            let added = edits.iter().filter(|it| it.0 == number).map(|it| format!("{}\n", it.2));
            let is_kept = !edits.iter().any(|&(at, count, _)| (at..at + count).contains(&number));
            added.chain(is_kept.then(|| format!("line {number}\n"))).collect::<String>()
        };
        (0..12).map(line).collect::<String>().into()
    }

    #[test]
    fn an_include_gives_way_to_a_line_that_was_typed_in_its_place() {
        let (ours, theirs, base) = ((3, 0, "#include <a.h>"), (3, 0, "#define A"), text(&[]));
        let edits = line_edits(&base, &text(&[ours]));
        let change = FileChange { file: String::new(), before: Some(base.into()), edits };
        assert_eq!(moved(change, text(&[theirs]).into()).unwrap().after(), text(&[theirs, ours]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_rebase_keeps_both_changes_or_refuses(a in 0..10usize, m in 0..3usize, b in 0..10usize, n in 0..3usize) {
            let (ours, theirs, base) = ((a, m, "ours"), (b, n, "theirs"), text(&[]));
            let edits = line_edits(&base, &text(&[ours]));
            let change = FileChange { file: String::new(), before: Some(base.into()), edits };
            match moved(change, text(&[theirs]).into()) {
                Some(moved) => {
                    prop_assert!(a + m <= b || b + n <= a);
                    prop_assert_eq!(moved.after(), text(&[theirs, ours]));
                }
                None => prop_assert!(a <= b + n && b <= a + m),
            }
        }
    }
}
