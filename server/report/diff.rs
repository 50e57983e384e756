//! Unified diffs, for `git apply` and `patch -p1`.

use annotate_snippets::renderer::AnsiColor;
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag};

use super::escape::visible;
use crate::finding::FileChange;

/// There is no `diff --git` line: with one, `git apply` skips the patch in a project that is a
/// subfolder of its repository.
pub fn diff(changes: &[FileChange]) -> Vec<u8> {
    let mut out = Vec::new();
    for change in changes {
        let after = change.after();
        // To both tools only `\n` ends a line, and a `\r` is part of the line's text.
        let [old, new] = [change.before.as_deref().unwrap_or_default(), &after]
            .map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        if old == new {
            continue;
        }
        let from = if change.before.is_some() { name("a", &change.file) } else { "/dev/null".into() };
        out.extend(format!("--- {from}\n+++ {}\n", name("b", &change.file)).bytes());
        for hunk in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), 3) {
            out.extend(format!("{}\n", UnifiedHunkHeader::new(&hunk)).bytes());
            for line in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
                out.push(match line.tag() {
                    ChangeTag::Equal => b' ',
                    ChangeTag::Delete => b'-',
                    ChangeTag::Insert => b'+',
                });
                out.extend(line.value());
                if !line.value().ends_with(b"\n") {
                    out.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    out
}

/// A file's name in a header, quoted as git does where it would be misread.
fn name(side: &str, file: &str) -> String {
    let is_special = |byte: u8| byte.is_ascii_control() || b"\"\\".contains(&byte);
    if !file.bytes().any(is_special) {
        return format!("{side}/{file}{}", if file.contains(' ') { "\t" } else { "" });
    }
    let escape = |byte: u8| match byte {
        _ if is_special(byte) || !byte.is_ascii() => format!("\\{byte:03o}"),
        _ => char::from(byte).to_string(),
    };
    format!("\"{side}/{}\"", file.bytes().map(escape).collect::<String>())
}

/// A diff that is to be read and not applied, so that the source's bytes cannot drive the terminal.
pub fn diff_for_terminal(diff: &[u8], colour: bool) -> String {
    let paint = |line: &str| {
        let hue = match line.as_bytes().first() {
            Some(b'+') => Some(AnsiColor::Green),
            Some(b'-') => Some(AnsiColor::Red),
            Some(b'@') => Some(AnsiColor::Cyan),
            _ => None,
        };
        let style = hue.filter(|_| colour).map(AnsiColor::on_default).unwrap_or_default();
        format!("{style}{}{style:#}\n", line.chars().map(visible).collect::<String>())
    };
    String::from_utf8_lossy(diff).lines().map(paint).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Has both tools apply the diff, each in a subfolder of a repository.
    fn assert_applies(changes: &[FileChange]) {
        for command in ["git init -q .. && git apply ../d", "patch -s -f -p1 -i ../d"] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().join("project");
            fs::create_dir(&root).unwrap();
            for change in changes {
                change.before.iter().for_each(|before| fs::write(root.join(&change.file), before).unwrap());
            }
            fs::write(folder.path().join("d"), diff(changes)).unwrap();
            let ran = Command::new("sh").args(["-c", command]).current_dir(&root).output().unwrap();
            assert!(ran.status.success(), "{command}: {ran:?}\n{}", diff(changes).escape_ascii());
            for change in changes {
                assert_eq!(fs::read(root.join(&change.file)).unwrap(), change.after(), "{command}");
            }
        }
    }

    fn change(file: &str, before: Option<&[u8]>, after: &[u8]) -> FileChange {
        FileChange::rewrite(file.into(), before.map(Into::into), after.into())
    }

    #[test]
    fn new_files_and_odd_names_apply() {
        let mut changes = vec![change("include/new one.h", None, b"int a;\r\n")];
        changes.extend(["a b.c", "é.c", "q\"é\\\t.c"].map(|file| change(file, Some(b"a\n"), b"b\n")));
        assert_applies(&changes);
    }

    fn text() -> impl Strategy<Value = Vec<u8>> {
        let pieces: [&[u8]; 8] =
            [b"a\n", b"b\n", b"a\r\n", b"\n", b"-- a/x\n", b"\xe9", b"\r", b"\xef\xbb\xbf"];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 1..25).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_bytes_and_line_ends_apply(before in text(), after in text(), same in text()) {
            prop_assume!(before != after);
            let [old, new] = [&before, &after].map(|part| [&part[..], &same, part].concat());
            assert_applies(&[change("a.c", Some(&before), &after), change("b.c", Some(&old), &new)]);
        }
    }
}
