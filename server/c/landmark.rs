//! Finds a line again after edits, by short hashes of it and of the lines around it.

use bstr::ByteSlice;
use sha2::{Digest, Sha256};

use super::source::Source;

/// How many lines on each side a landmark holds.
const CONTEXT: usize = 12;
/// How many lines on each side they are looked for in. Guards may have come between them.
const REACH: usize = 3 * CONTEXT;

type Hash = u16;

/// Blank lines and spacing do not count.
struct Landmark {
    /// Both from the line outwards.
    before: Vec<Hash>,
    after: Vec<Hash>,
    own: Hash,
}

/// Where a landmark's line is now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Found {
    pub line: u32,
    /// Otherwise it was rewritten, and only its neighbours tell.
    pub is_unchanged: bool,
}

impl Landmark {
    fn parse(text: &str) -> Option<Self> {
        let hashes = |part: &str| -> Option<Vec<Hash>> {
            let each = part.as_bytes().chunks(4).take(CONTEXT);
            each.map(|it| Hash::from_str_radix(it.to_str().ok()?, 16).ok()).collect()
        };
        let [before, own, after] = Vec::from_iter(text.split('-').map(hashes)).try_into().ok()?;
        Some(Self { before: before?, after: after?, own: *own?.first()? })
    }
}

impl Source {
    /// What [`Source::find_landmark`] needs to find `line` in a later version of the file.
    pub fn landmark(&self, line: u32) -> Option<String> {
        let all = self.line_hashes();
        let index = all.binary_search_by_key(&line, |it| it.0).ok()?;
        let spell = |it: &(u32, Hash)| format!("{:04x}", it.1);
        let before: String = all[..index].iter().rev().take(CONTEXT).map(spell).collect();
        let after: String = all[index + 1..].iter().take(CONTEXT).map(spell).collect();
        Some(format!("{before}-{}-{after}", spell(&all[index])))
    }

    /// The line that fits best among those that `may_be` takes, and of equals the nearest to where it `was`.
    /// `None` if less than half of the landmark is left.
    pub fn find_landmark(&self, landmark: &str, was: u32, may_be: impl Fn(u32) -> bool) -> Option<Found> {
        let (Landmark { before, after, own }, all) = (Landmark::parse(landmark)?, self.line_hashes());
        let fit = |index: usize| {
            let (line, is_unchanged) = (all[index].0, all[index].1 == own);
            let (above, below) =
                (all[..index].iter().rev().map(|it| it.1), all[index + 1..].iter().map(|it| it.1));
            // A guard goes before the line that it rewrites, so the line after it tells more.
            let neighbours = 2 * usize::from(below.clone().next() == after.first().copied())
                + usize::from(above.clone().next() == before.first().copied());
            ((is_unchanged || neighbours > 0) && may_be(line)).then_some(())?;
            let kept = in_order(&before, above) + in_order(&after, below) + 2 * usize::from(is_unchanged);
            let rank = (kept, is_unchanged, neighbours, std::cmp::Reverse(line.abs_diff(was)));
            (2 * kept >= before.len() + after.len() + 2).then_some((rank, Found { line, is_unchanged }))
        };
        (0..all.len()).filter_map(fit).max_by_key(|it| it.0).map(|it| it.1)
    }

    /// The number and the hash of each line that is not blank.
    fn line_hashes(&self) -> &[(u32, Hash)] {
        self.line_hashes.get_or_init(|| {
            let (text, lines) = (self.text(), self.lines());
            let hash = |line: u32| {
                let end = lines.start(line + 1).map_or(text.len(), |it| it as usize);
                let mut bytes = crate::text::without_bom(&text[lines.start(line)? as usize..end]).to_vec();
                bytes.retain(|it| !it.is_ascii_whitespace());
                let digest = Some(bytes).filter(|it| !it.is_empty()).map(Sha256::digest);
                Some(digest.map(|it| (line, Hash::from_be_bytes([it[0], it[1]]))))
            };
            (1..).map_while(hash).flatten().collect()
        })
    }
}

/// How many of `wanted` the first `REACH` of `lines` hold in that order.
fn in_order(wanted: &[Hash], lines: impl Iterator<Item = Hash>) -> usize {
    let mut longest = [0; CONTEXT + 1];
    for line in lines.take(REACH) {
        let earlier = longest;
        for (index, &own) in wanted.iter().enumerate() {
            longest[index + 1] =
                if own == line { earlier[index] + 1 } else { longest[index].max(earlier[index + 1]) };
        }
    }
    longest[wanted.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(lines: &[String]) -> Source {
        Source::new("a.c", "a.c".into(), true, Some(lines.join("\n").into_bytes().into()))
    }

    #[test]
    fn a_line_is_found_among_its_twins_after_insertions() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..100 {
            let case = |it: u32| {
                [format!("case {it}:"), "arg = next();".into(), "use(arg);".into(), "break;".into()]
            };
            let old = Vec::from_iter((0..20).flat_map(case));
            let (mut new, mut numbers) = (Vec::new(), Vec::new());
            for line in &old {
                if random.u8(..6) == 0 {
                    new.extend(["if (!arg)", "", "\tfail();"].map(String::from));
                }
                new.push(format!("  {line}\r"));
                numbers.push(new.len() as u32);
            }
            let was = random.u32(1..=old.len() as u32);
            let found = source(&new).find_landmark(&source(&old).landmark(was).unwrap(), was, |_| true);
            assert_eq!(found, Some(Found { line: numbers[was as usize - 1], is_unchanged: true }));
        }
    }

    #[test]
    fn nothing_is_found_in_another_text_or_by_a_damaged_landmark() {
        let lines = |word: &str| {
            Vec::from_iter((0..40).map(|it| if it == 9 { "f();".into() } else { format!("{word}{it};") }))
        };
        let (old, new) = (source(&lines("a")), source(&lines("b")));
        assert_eq!(new.find_landmark(&old.landmark(10).unwrap(), 10, |_| true), None);
        for damaged in ["", "--", "é-é-é", "0000-0000"] {
            assert_eq!(old.find_landmark(damaged, 10, |_| true), None);
        }
    }
}
