//! A patch in the making. Each guard is written for the text that the earlier ones have left.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use crate::c::Program;
use crate::finding::{Edit, FileChange, Place, Refusal};
use crate::text::{Span, Text};

pub struct Draft {
    pub program: Program,
    files: BTreeMap<String, Changed>,
}

struct Changed {
    before: Option<Text>,
    now: Text,
    /// The edits of each round, in order.
    rounds: Vec<Vec<Edit>>,
}

impl Draft {
    pub fn new(program: &Program) -> Self {
        Self { program: program.clone(), files: BTreeMap::new() }
    }

    /// Insertions at one offset keep their order. With `is_last`, the new text is not parsed.
    pub fn edit(&mut self, file: &str, mut edits: Vec<Edit>, is_last: bool) -> Result<(), Refusal> {
        edits.sort_by_key(|it| it.span);
        if edits.windows(2).any(|pair| pair[0].span.end > pair[1].span.start) {
            return Err(Refusal::Unfit(
                "The statement is laid out in a way that no template can edit.".into(),
            ));
        }
        let before = self.text(file);
        let change = FileChange { file: file.to_owned(), before: before.clone(), edits };
        let now: Text = change.after().into();
        let changed = self.files.entry(file.to_owned()).or_insert(Changed {
            before,
            now: now.clone(),
            rounds: Vec::new(),
        });
        changed.now = now.clone();
        changed.rounds.push(change.edits);
        if !is_last {
            self.program.set_text(file, Some(now));
        }
        Ok(())
    }

    pub fn text(&self, file: &str) -> Option<Text> {
        self.files.get(file).map(|it| it.now.clone()).or_else(|| self.program.text(file))
    }

    /// Where a place of the original text now is. `None` if a guard has rewritten it.
    pub fn follow(&self, place: &Place) -> Option<Place> {
        let rounds = self.files.get(&place.file).map_or(&[][..], |it| &it.rounds);
        let span = rounds.iter().try_fold(place.span, |span, round| moved(span, round))?;
        Some(Place { span, ..place.clone() })
    }

    /// The first edits of each file, as they were given. `finish` widens edits to whole lines.
    pub fn first_round(self) -> Vec<FileChange> {
        let change = |(file, mut changed): (String, Changed)| FileChange {
            file,
            before: changed.before,
            edits: changed.rounds.swap_remove(0),
        };
        self.files.into_iter().map(change).collect()
    }

    pub fn finish(self) -> Vec<FileChange> {
        let change = |(file, changed): (String, Changed)| match changed.before {
            Some(before) => {
                FileChange { file, edits: line_edits(&before, &changed.now), before: Some(before) }
            }
            None => FileChange::rewrite(file, None, changed.now.to_vec()),
        };
        self.files.into_iter().map(change).collect()
    }
}

/// Where the text in `span` is after `edits`, unless one of them touches it.
fn moved(span: Span, edits: &[Edit]) -> Option<Span> {
    if edits.iter().any(|it| it.span.start < span.end && span.start < it.span.end) {
        return None;
    }
    let earlier = edits.iter().filter(|it| it.span.end <= span.start);
    let growth: i64 = earlier.map(|it| it.text.len() as i64 - it.span.range().len() as i64).sum();
    let shift = |offset: u32| (i64::from(offset) + growth) as u32;
    Some(Span { start: shift(span.start), end: shift(span.end) })
}

pub fn line_edits(before: &[u8], after: &[u8]) -> Vec<Edit> {
    let [old, new] = [before, after].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let offset =
        |line: usize| old.get(line).map_or(before.len(), |it| it.as_ptr().addr() - before.as_ptr().addr());
    let changes = capture_diff_slices(Algorithm::Myers, &old, &new).into_iter();
    let edit = |change: DiffOp| Edit {
        span: Span::new(offset(change.old_range().start), offset(change.old_range().end)),
        text: new[change.new_range()].concat(),
    };
    changes.filter(|it| !matches!(it, DiffOp::Equal { .. })).map(edit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
    }

    fn text() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(&b"ab \t\r\n\n\xe9"[..]), 0..40)
    }

    /// Edits of `length` bytes that do not overlap.
    fn edits(length: usize, mut cuts: Vec<usize>, texts: Vec<Vec<u8>>) -> Vec<Edit> {
        cuts.iter_mut().for_each(|it| *it %= length + 1);
        cuts.sort();
        cuts.chunks_exact(2)
            .zip(texts)
            .map(|(it, text)| Edit { span: Span::new(it[0], it[1]), text })
            .collect()
    }

    fn apply(before: &[u8], edits: Vec<Edit>) -> Vec<u8> {
        FileChange { file: String::new(), before: Some(before.into()), edits }.after()
    }

    proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn line_edits_give_the_new_text_and_split_no_line(before in text(), after in text()) {
        let edits = line_edits(&before, &after);
        let is_line_start = |at: u32| at == 0 || at as usize == before.len() || before[at as usize - 1] == b'\n';
        prop_assert!(edits.iter().all(|it| is_line_start(it.span.start) && is_line_start(it.span.end)));
        prop_assert!(edits.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start));
        prop_assert_eq!(apply(&before, edits), after);
    }

    #[test]
    fn a_span_that_is_followed_keeps_its_text(
        before in text(),
        cuts in prop::collection::vec(any::<usize>(), 0..8),
        texts in prop::collection::vec(text(), 4),
        (start, length) in (any::<usize>(), 1..4usize),
    ) {
        prop_assume!(before.len() > length);
        let start = start % (before.len() - length);
        let (span, edits) = (Span::new(start, start + length), edits(before.len(), cuts, texts));
        match moved(span, &edits) {
            Some(now) => prop_assert_eq!(&apply(&before, edits)[now.range()], &before[span.range()]),
            None => prop_assert!(edits.iter().any(|it| it.span.start < span.end && span.start < it.span.end)),
        }
    }

    }
}
