//! Splits a unified diff into files and hunks. Prose around them, such as a commit message, is passed over.
//! A line that looks like part of a change and belongs to no hunk is an error, so no change is ever left out.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::text::without_bom;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a fixed pattern")
}

static HUNK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^@@ -([0-9]+)(?:,([0-9]+))? \+[0-9]+(?:,([0-9]+))? @@"));
/// How `git format-patch` and `git log` start a commit.
static COMMIT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(From|commit) [0-9a-f]{7}"));
/// What starts a hunk that is damaged or indented, or one of a combined, context or normal diff.
static OTHER_HUNK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(@@+( |\s*$)|[\s>]+@@ -[0-9]|\*{15}\s*$|[0-9]+(,[0-9]+)?[acd][0-9]+(,[0-9]+)?\s*$)")
});
static BINARY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)^(Binary files|Files) .+ and .+ differ\s*$"));
/// The lines under `diff --git` that ask for more than a change of text.
const NOT_TEXT: [&str; 6] = [
    "rename from ",
    "copy from ",
    "deleted file mode ",
    "old mode ",
    "new file mode 120000",
    "GIT binary patch",
];

pub struct FileDiff<'a> {
    /// What follows `--- ` and `+++ `.
    pub old: &'a [u8],
    pub new: &'a [u8],
    pub hunks: Vec<Hunk<'a>>,
}

pub struct Hunk<'a> {
    /// The line of the old text at which it says that it starts.
    pub start: usize,
    /// Whether the patch itself was saved with CRLF.
    pub has_crlf: bool,
    /// Each line's mark, which is a space, `+` or `-`, and its text with its line end.
    pub lines: Vec<(u8, &'a [u8])>,
}

/// What the lines outside any file's diff are.
#[derive(PartialEq)]
enum Section {
    Prose,
    /// It can quote anything.
    CommitMessage,
    GitHeader,
}

struct Reader<'a> {
    lines: Vec<&'a [u8]>,
    /// How many lines are read, which is also the number of the last one.
    read: usize,
}

pub fn parse(patch: &[u8]) -> Result<Vec<FileDiff<'_>>> {
    let mut reader = Reader { lines: patch.lines_with_terminator().collect(), read: 0 };
    let (mut files, mut section) = (Vec::new(), Section::Prose);
    while let Some(line) = reader.peek(0) {
        let is_message = section == Section::CommitMessage;
        let is_quoted = is_message && !reader.peek(2).is_some_and(|it| it.starts_with(b"@@"));
        if let Some((old, new)) = reader.file_header().filter(|_| !is_quoted) {
            reader.read += 2;
            files.push(FileDiff { old, new, hunks: reader.hunks()? });
            section = Section::Prose;
            continue;
        }
        reader.read += 1;
        let (number, shown) = (reader.read, line.trim().as_bstr());
        ensure!(
            !HUNK.is_match(line),
            "the hunk at its line {number} follows neither a file's header nor another hunk; remove what stands \
             before it, or make the diff again"
        );
        ensure!(
            is_message || !OTHER_HUNK.is_match(line),
            "its line {number}, `{shown}`, starts no hunk of a unified diff; make one with `git diff` or `diff -u`"
        );
        let is_not_text = match section {
            Section::Prose => BINARY.is_match(line),
            Section::CommitMessage => false,
            Section::GitHeader => BINARY.is_match(line) || NOT_TEXT.iter().any(|it| line.starts_with_str(it)),
        };
        ensure!(!is_not_text, "it has `{shown}`, and a fix can only change and add text");
        // Git gives an empty file no hunk, and names it only in the lines before.
        let is_empty_file = section == Section::GitHeader
            && line.starts_with(b"new file mode ")
            && ![0, 1].iter().any(|&it| {
                reader.peek(it).is_some_and(|it| it.starts_with(b"--- ") || it.contains_str("inary"))
            });
        ensure!(
            !is_empty_file,
            "its line {number} adds an empty file, and a fix can only change and add text"
        );
        if COMMIT.is_match(line) {
            section = Section::CommitMessage;
        } else if line.starts_with(b"diff --git ") {
            section = Section::GitHeader;
        } else if line.starts_with(b"diff --cc ") {
            section = Section::Prose;
        }
    }
    ensure!(!files.is_empty(), "it holds no unified diff; make one with `git diff` or `diff -u`");
    Ok(files)
}

/// A line without its end.
pub fn bare(line: &[u8]) -> &[u8] {
    without_bom(line).trim_end_with(|it| it == '\n' || it == '\r')
}

impl<'a> Reader<'a> {
    fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        self.lines.get(self.read + ahead).copied()
    }

    fn file_header(&self) -> Option<(&'a [u8], &'a [u8])> {
        self.peek(0)?.strip_prefix(b"--- ").zip(self.peek(1)?.strip_prefix(b"+++ "))
    }

    /// The hunks that follow a file's header.
    fn hunks(&mut self) -> Result<Vec<Hunk<'a>>> {
        let mut hunks = Vec::new();
        while let Some(hunk) = self.hunk()? {
            hunks.push(hunk);
        }
        ensure!(
            !hunks.is_empty(),
            "its line {} should start a hunk, as `@@ -1,3 +1,4 @@` does; make the diff with `git diff` or `diff -u`",
            self.read + 1
        );
        // A hunk that was edited by hand can go on past the lengths in its first line.
        while let Some(line) = self.peek(0).map(bare).filter(|_| self.file_header().is_none()) {
            match line {
                // A mail's signature.
                b"-- " | b"--" => break,
                [b'+' | b'-', ..] => bail!(
                    "its line {} is a change past the end of a hunk; correct the lengths after `@@`, or make the diff again",
                    self.read + 1
                ),
                [] | [b' ' | b'\t', ..] if !OTHER_HUNK.is_match(line) => self.read += 1,
                _ => break,
            }
        }
        Ok(hunks)
    }

    fn hunk(&mut self) -> Result<Option<Hunk<'a>>> {
        let Some((head, numbers)) = self.peek(0).and_then(|it| Some((it, HUNK.captures(it)?))) else {
            return Ok(None);
        };
        self.read += 1;
        let first = self.read;
        let misfit = || {
            format!(
                "the hunk at its line {first} does not have the lengths that it states; make the diff again"
            )
        };
        let number = |index| {
            numbers
                .get(index)
                .map_or(Ok(1), |it| it.as_bytes().to_str_lossy().parse::<usize>())
                .with_context(misfit)
        };
        let mut hunk = Hunk { start: number(1)?, has_crlf: head.ends_with(b"\r\n"), lines: Vec::new() };
        let mut left = [number(2)?, number(3)?];
        while left != [0, 0] || self.peek(0).is_some_and(|it| it.starts_with(b"\\")) {
            let line = self.peek(0).with_context(misfit)?;
            self.read += 1;
            // An editor that trims lines leaves nothing of an empty one's mark.
            let (mark, text) = if bare(line).is_empty() { (b' ', line) } else { (line[0], &line[1..]) };
            if let (b'\\', Some((_, last))) = (mark, hunk.lines.last_mut()) {
                *last = &last[..last.len().saturating_sub(if hunk.has_crlf { 2 } else { 1 })];
                continue;
            }
            let taken = [mark != b'+', mark != b'-'].map(usize::from);
            ensure!(b" +-".contains(&mark) && left[0] >= taken[0] && left[1] >= taken[1], misfit());
            left = [left[0] - taken[0], left[1] - taken[1]];
            hunk.lines.push((mark, text));
        }
        Ok(Some(hunk))
    }
}
