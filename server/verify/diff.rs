//! Reads a unified diff, as `git diff` and `diff -u` write it, and applies it in memory.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::diff_names::Names;
use crate::finding::FileChange;
use crate::text::{Text, without_bom};

static HUNK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@").expect("it is a fixed pattern")
});

/// `read` gives the text of a file of the project, if it is there.
pub fn read_patch(patch: &[u8], root: &Path, read: &dyn Fn(&str) -> Option<Text>) -> Result<Vec<FileChange>> {
    let patch = match without_bom(patch) {
        coloured if coloured.lines().any(|line| line.starts_with(b"\x1b[")) => {
            Regex::new(r"\x1b\[[0-9;]*m")?.replace_all(coloured, &b""[..]).into_owned()
        }
        plain => plain.to_vec(),
    };
    let lines: Vec<_> = patch.lines_with_terminator().collect();
    let exists = |file: &str| read(file).is_some();
    let heads = lines.windows(3).filter(|it| it[0].starts_with(b"--- ") && it[2].starts_with(b"@@ "));
    let names = Names::new(root, heads.filter_map(|it| it[1].strip_prefix(b"+++ ")), &exists);
    let (mut changes, mut rest) = (Vec::<FileChange>::new(), &lines[..]);
    while let [first, others @ ..] = rest {
        let is_odd = ["rename from ", "deleted file", "GIT binary", "Binary files", "old mode"]
            .iter()
            .any(|it| first.starts_with_str(it));
        ensure!(!is_odd, "it has `{}`, and a fix can only change and add text", first.trim().as_bstr());
        let (Some(old), Some(new)) =
            (first.strip_prefix(b"--- "), others.first().and_then(|it| it.strip_prefix(b"+++ ")))
        else {
            rest = others;
            continue;
        };
        let file = names.file(new)?;
        let earlier = changes.iter().position(|it| it.file == file).map(|at| changes.remove(at));
        let before = earlier.as_ref().map_or_else(|| read(&file), |it| it.before.clone());
        let text = earlier.map(|it| it.after()).or(before.as_deref().map(<[u8]>::to_vec));
        ensure!(text.is_none() || !old.starts_with(b"/dev/null"), "it adds `{file}`, which is there already");
        rest = &others[1..];
        let after = apply(text.as_deref().unwrap_or_default(), &mut rest);
        ensure!(
            after.is_ok() || text.is_some() || old.starts_with(b"/dev/null"),
            "it changes `{file}`, which is not in the project"
        );
        let after = after.with_context(|| format!("it does not apply to `{file}`"))?;
        changes.push(FileChange::rewrite(file, before, after));
    }
    ensure!(!changes.is_empty(), "it holds no unified diff; make one with `git diff` or `diff -u`");
    Ok(changes)
}

/// Takes the hunks from the start of `patch`. Each goes where its old lines are, nearest to where it says.
fn apply(text: &[u8], patch: &mut &[&[u8]]) -> Result<Vec<u8>> {
    let old: Vec<_> = text.lines_with_terminator().collect();
    let bare = |line: &[u8]| without_bom(line).trim_end_with(|it| it == '\n' || it == '\r').to_vec();
    let has_cr = |line: &[u8]| line.ends_with(b"\r\n");
    let (mut out, mut copied) = (Vec::new(), 0);
    while let Some((head, numbers)) = patch.first().and_then(|&it| Some((it, HUNK.captures(it)?))) {
        let number =
            |index| numbers.get(index).map_or(Ok(1), |it| it.as_bytes().to_str_lossy().parse::<usize>());
        let (start, mut left) = (number(1)?, [number(2)?, number(3)?]);
        let mut hunk: Vec<(u8, Vec<u8>)> = Vec::new();
        *patch = &patch[1..];
        while left != [0, 0] || patch.first().is_some_and(|it| it.starts_with(b"\\")) {
            let (&line, rest) = patch.split_first().context("a hunk is cut short")?;
            *patch = rest;
            // An editor that trims lines leaves nothing of an empty one's mark.
            let (mark, own) = if bare(line).is_empty() { (b' ', line) } else { (line[0], &line[1..]) };
            if let (b'\\', Some((_, last))) = (mark, hunk.last_mut()) {
                last.truncate(last.len().saturating_sub(if has_cr(head) { 2 } else { 1 }));
                continue;
            }
            let taken = [mark != b'+', mark != b'-'].map(usize::from);
            ensure!(
                b" +-".contains(&mark) && left[0] >= taken[0] && left[1] >= taken[1],
                "a hunk has the wrong length"
            );
            left = [left[0] - taken[0], left[1] - taken[1]];
            hunk.push((mark, own.to_vec()));
        }
        let wanted: Vec<_> = hunk.iter().filter(|it| it.0 != b'+').map(|it| bare(&it.1)).collect();
        let fits = |&at: &usize| {
            old.get(at..at.saturating_add(wanted.len()))
                .is_some_and(|it| it.iter().zip(&wanted).all(|(a, b)| bare(a) == *b))
        };
        let expected = start.saturating_sub(usize::from(!wanted.is_empty()));
        let Some(mut at) = Some(expected)
            .filter(|at| *at >= copied && fits(at))
            .or_else(|| (copied..=old.len()).filter(fits).min_by_key(|at| at.abs_diff(expected)))
        else {
            bail!("the lines of the hunk for line {start} are not there; is it applied already?");
        };
        out.extend(old[copied..at].concat());
        // The patch as a whole has been saved with other line ends than the file.
        let is_recoded = has_cr(head) && !old.first().is_some_and(|it| has_cr(it));
        for (mark, line) in hunk {
            match mark {
                b'+' if is_recoded && has_cr(&line) => out.extend([&line[..line.len() - 2], b"\n"].concat()),
                b'+' => out.extend(line),
                b' ' => out.extend(old[at]),
                _ => {}
            }
            at += usize::from(mark != b'+');
        }
        copied = at;
    }
    Ok([out, old[copied..].concat()].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn patched(patch: &str, text: &str) -> Result<String> {
        let changes = read_patch(patch.as_bytes(), "/app".as_ref(), &|file| {
            (file == "src/a.c").then(|| text.as_bytes().into())
        })?;
        Ok(changes[0].after().to_str_lossy().into_owned())
    }

    #[test]
    fn a_patch_applies_however_it_was_saved_and_wherever_its_lines_are_now() {
        let patch =
            "From: me\n--- a/src/a.c\t2024\n+++ b/src/a.c\t2024\n@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n-- \n";
        for saved in [
            patch.into(),
            patch.replace('\n', "\r\n"),
            format!("\u{feff}{patch}"),
            format!("\x1b[1m{patch}").replace("+c", "\x1b[32m+c\x1b[m"),
            patch.replace("+c", "\x1b[32m+c\x1b[m"),
        ] {
            assert_eq!(patched(&saved, "x\na\n\nb\n").unwrap(), "x\na\n\nc\n");
        }
        for (bad, why) in [
            (patch.replace("-b", "-z"), "does not apply"),
            (patch.replace("-b", "-z").replace("-1,", &format!("-{},", usize::MAX)), "does not apply"),
            (patch.replace("a.c", "b.c"), "`src/b.c`, which is not in the project"),
            (patch.replace("b/src", "../src"), "not a path inside"),
            (patch.replace("b/src/a.c", "/dev/null"), "removes a file"),
            (patch.replace("+c\n-- \n", ""), "does not apply"),
            ("prose".into(), "no unified diff"),
        ] {
            assert!(patched(&bad, "a\n\nb\n").unwrap_err().to_string().contains(why), "{why}");
        }
    }

    #[test]
    fn an_added_line_is_not_taken_for_a_header() {
        let patch = "--- /dev/null\n+++ b/new.h\n@@ -0,0 +1 @@\n+++ w/src/a.c\n";
        assert_eq!(patched(patch, "").unwrap(), "++ w/src/a.c\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_diff_gives_its_text(before in "(a\n|b\r\n|\n|-- x\n|c){1,30}", after in "(a\n|b\r\n|\n|-- x\n|c){1,30}") {
            prop_assume!(before != after);
            let diff = similar::TextDiff::from_lines(&before, &after).unified_diff().header("a/src/a.c", "b/src/a.c").to_string();
            prop_assert_eq!(patched(&diff, &before).unwrap(), after);
        }
    }
}
