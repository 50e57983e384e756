//! Reads a unified diff, as `git diff` and `diff -u` write it, and applies it in memory.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::diff_names::Names;
use super::diff_syntax::{self, Hunk, bare};
use crate::finding::FileChange;
use crate::text::{Text, without_bom};

/// `read` gives the text of a file of the project, if it is there.
pub fn read_patch(patch: &[u8], root: &Path, read: &dyn Fn(&str) -> Option<Text>) -> Result<Vec<FileChange>> {
    let patch = match without_bom(patch) {
        coloured if coloured.lines().any(|line| line.starts_with(b"\x1b[")) => {
            Regex::new(r"\x1b\[[0-9;]*m")?.replace_all(coloured, &b""[..]).into_owned()
        }
        plain => plain.to_vec(),
    };
    let diffs = diff_syntax::parse(&patch)?;
    let exists = |file: &str| read(file).is_some();
    let names = Names::new(root, diffs.iter().map(|it| (it.old, it.new)), &exists);
    let mut changes = Vec::<FileChange>::new();
    for diff in &diffs {
        let (file, is_added) = (names.file(diff.old, diff.new)?, diff.old.starts_with(b"/dev/null"));
        let earlier = changes.iter().position(|it| it.file == file).map(|at| changes.remove(at));
        let before = earlier.as_ref().map_or_else(|| read(&file), |it| it.before.clone());
        let text = earlier.map(|it| it.after()).or(before.as_deref().map(<[u8]>::to_vec));
        ensure!(text.is_none() || !is_added, "it adds `{file}`, which is there already");
        let after = apply(text.as_deref().unwrap_or_default(), &diff.hunks);
        ensure!(
            after.is_ok() || text.is_some() || is_added,
            "it changes `{file}`, which is not in the project"
        );
        let after = after.with_context(|| format!("it does not apply to `{file}`"))?;
        changes.push(FileChange::rewrite(file, before, after));
    }
    Ok(changes)
}

/// Each hunk goes where its old lines are, nearest to where it says.
fn apply(text: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>> {
    let old: Vec<_> = text.lines_with_terminator().collect();
    let has_cr = |line: &[u8]| line.ends_with(b"\r\n");
    let (mut out, mut copied) = (Vec::new(), 0);
    for Hunk { start, has_crlf, lines } in hunks {
        let wanted: Vec<_> = lines.iter().filter(|it| it.0 != b'+').map(|it| bare(it.1)).collect();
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
        let is_recoded = *has_crlf && !old.first().is_some_and(|it| has_cr(it));
        for &(mark, line) in lines {
            match mark {
                b'+' if is_recoded && has_cr(line) => out.extend([&line[..line.len() - 2], b"\n"].concat()),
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

    #[test]
    fn a_new_empty_file_is_not_passed_over() {
        let patch = "diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n\
                     diff --git a/src/a.c b/src/a.c\n--- a/src/a.c\n+++ b/src/a.c\n@@ -1 +1 @@\n-a\n+b\n";
        assert!(patched(patch, "a\n").unwrap_err().to_string().contains("empty file"));
    }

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
            (patch.replace("a/src", "../src").replace("b/src", "../src"), "not a path inside"),
            (patch.replace("b/src/a.c", "/dev/null"), "removes a file"),
            (patch.replace("+c\n-- \n", ""), "hunk at its line 4 does not have the lengths"),
            ("prose".into(), "no unified diff"),
        ] {
            assert!(patched(&bad, "a\n\nb\n").unwrap_err().to_string().contains(why), "{why}");
        }
    }

    #[test]
    fn a_change_that_belongs_to_no_hunk_is_an_error() {
        let first = "--- a/src/a.c\n+++ b/src/a.c\n@@ -1 +1 @@\n-a\n+A\n";
        for (rest, why) in [
            ("\n@@ -2 +2 @@\n-b\n+B\n", "hunk at its line 7 follows neither"),
            ("And then:\n@@ -2 +2 @@\n-b\n+B\n", "hunk at its line 7 follows neither"),
            ("-- \n@@ -2 +2 @@\n-b\n+B\n", "hunk at its line 7 follows neither"),
            ("@@ ... @@\n-b\n+B\n", "line 6, `@@ ... @@`, starts no hunk"),
            ("@@\n-b\n+B\n", "line 6, `@@`, starts no hunk"),
            (" @@ -2 +2 @@\n -b\n +B\n", "line 6, `@@ -2 +2 @@`, starts no hunk"),
            ("diff x y\n2c2\n< b\n---\n> B\n", "line 7, `2c2`, starts no hunk"),
            ("*** x\n--- y\n***************\n", "line 8"),
            ("+more\n", "line 6 is a change past the end"),
            (" b\n\n-c\n", "line 8 is a change past the end"),
            ("--- a/src/a.c\n+++ b/src/a.c\n-b\n+B\n", "line 8 should start a hunk"),
            ("diff --git a/x b/y\nsimilarity index 100%\ncopy from x\ncopy to y\n", "`copy from x`"),
            ("diff --git a/x b/x\ndeleted file mode 100644\n", "only change and add text"),
            ("Binary files a/x and b/x differ\n", "only change and add text"),
        ] {
            let error = patched(&format!("{first}{rest}"), "a\nb\n").unwrap_err().to_string();
            assert!(error.contains(why), "{rest}: {error}");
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

        #[test]
        fn a_damaged_diff_is_refused_or_makes_every_change(
            at in 0..19usize,
            stray in prop::option::of("(|prose|```|-- | |@@|commit 0123abc|diff --git a b|---)\n"),
        ) {
            let before: String = (0..20).map(|number| format!("{number}\n")).collect();
            let after = before.replace("\n4\n", "\nfour\n").replace("\n15\n", "\n15\nmore\n");
            let diff = similar::TextDiff::from_lines(&before, &after).unified_diff().header("a/src/a.c", "b/src/a.c").to_string();
            let mut lines = Vec::from_iter(diff.split_inclusive('\n'));
            match &stray {
                Some(stray) => lines.insert(at, stray),
                None => drop(lines.remove(at)),
            }
            prop_assert!(patched(&lines.concat(), &before).ok().is_none_or(|it| it == after));
        }
    }
}
