//! Tells which of the project's files the headers of a diff name.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use crate::disk;
use crate::paths::base_name;

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\\([0-3][0-7]{2}|[abtnvfr"\\])"#).expect("it is a fixed pattern"));

pub struct Names<'a> {
    root: &'a Path,
    exists: &'a dyn Fn(&str) -> bool,
    /// What stands for the root in the names of files that exist. A new file's name cannot tell.
    prefixes: BTreeSet<String>,
}

impl<'a> Names<'a> {
    /// A file's headers are what follows `--- ` and `+++ `.
    pub fn new<'b>(
        root: &'a Path,
        headers: impl Iterator<Item = (&'b [u8], &'b [u8])>,
        exists: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        let names = Self { root, exists, prefixes: BTreeSet::new() };
        let prefixes = headers
            .filter_map(|(old, new)| Some(names.prefix_of(&names.meant(old, new).ok()?)?.to_owned()))
            .collect();
        Self { prefixes, ..names }
    }

    /// Of two different names, as in `diff -u a.c a.c.new`, the one that is in the project. If both are, the
    /// shorter is meant, as `patch` has it.
    fn meant(&self, old: &[u8], new: &[u8]) -> Result<String> {
        ensure!(!new.starts_with(b"/dev/null"), "it removes a file, and a fix can only change and add text");
        let found = |header| {
            let path = path(header).ok()?;
            Some((path[self.prefix_of(&path)?.len()..].to_owned(), path))
        };
        let length = |file: &str| (file.matches('/').count(), base_name(file).len(), file.len());
        match (found(old), found(new)) {
            (Some((_, old)), None) => Ok(old),
            (Some((own, old)), Some((other, _))) if own != other && length(&own) <= length(&other) => Ok(old),
            _ => path(new),
        }
    }

    /// The path from the root.
    pub fn file(&self, old: &[u8], new: &[u8]) -> Result<String> {
        let path = self.meant(old, new)?;
        let prefix = match self.prefix_of(&path) {
            Some(own) => own,
            None if self.prefixes.is_empty() => {
                if path.starts_with("b/") {
                    "b/"
                } else {
                    ""
                }
            }
            None => self.prefixes.iter().rfind(|it| path.starts_with(*it)).with_context(|| {
                format!("`{path}` is outside the project; run `git diff --relative` in the project's folder")
            })?,
        };
        Ok(path[prefix.len()..].into())
    }

    /// The part of `path` before the root: a name for the tree such as `b/`, the root's folders within a repository, or both.
    fn prefix_of<'b>(&self, path: &'b str) -> Option<&'b str> {
        let ends = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1));
        ends.take(self.root.components().count() + 1).map(|end| &path[..end]).find(|prefix| {
            let folders = prefix.split_once('/').unwrap_or_default().1;
            self.root.ends_with(folders) && (self.exists)(&path[prefix.len()..])
        })
    }
}

fn path(header: &[u8]) -> Result<String> {
    let written = header.split_once_str("\t").map_or(header.trim_ascii_end(), |(name, _date)| name);
    let path = unquoted(written.trim_ascii_start());
    let path = path.to_str().context("a file's name is not UTF-8")?.trim_start_matches("./");
    ensure!(!path.is_empty(), "a file has no name");
    Ok(disk::parts_inside(path)?.join("/"))
}

/// git writes a name that is not plain ASCII as a string of C.
fn unquoted(name: &[u8]) -> Cow<'_, [u8]> {
    let Some(inner) = name.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")) else {
        return name.into();
    };
    ESCAPE.replace_all(inner, |escape: &Captures| match &escape[1] {
        &[letter] => [b"abtnvfr".find_byte(letter).map_or(letter, |index| b'\x07' + index as u8)],
        octal => [octal.iter().fold(0, |byte, digit| byte * 8 + (digit - b'0'))],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a project at `/repo/apps/one` that has `src/a.c`.
    fn files(headers: &[&str]) -> Result<Vec<String>> {
        let headers = headers.iter().map(|it| (it.as_bytes(), it.as_bytes()));
        let names = Names::new("/repo/apps/one".as_ref(), headers.clone(), &|file| file == "src/a.c");
        headers.map(|(old, new)| names.file(old, new)).collect()
    }

    #[test]
    fn a_name_is_read_as_git_quotes_it() {
        let written = [r#""b/n\303\251w.c""#, r#""b/a\t\"b\\303\r.c""#, "b/a b \t", "b//c/./d\r\n"];
        assert_eq!(files(&written).unwrap(), ["néw.c", "a\t\"b\\303\r.c", "a b ", "c/d"]);
        for outside in [r#""\056\056/a.c""#, "b/../a.c", "/src/a.c", "./"] {
            assert!(files(&[outside]).is_err(), "{outside}");
        }
    }

    #[test]
    fn a_new_file_has_the_prefix_of_the_others() {
        for prefix in ["", "./", "b/", "w/", "one.new/", "b/one/", "apps/one/", "b/apps/one/"] {
            let [new, old] = ["src/new.h", "src/a.c"].map(|file| format!("{prefix}{file}"));
            assert_eq!(files(&[&new, &old]).unwrap(), ["src/new.h", "src/a.c"], "{prefix}");
        }
    }

    #[test]
    fn another_projects_file_is_not_taken_for_ours() {
        assert_eq!(files(&["b/apps/two/src/a.c"]).unwrap(), ["apps/two/src/a.c"]);
        let error = files(&["b/apps/one/src/a.c", "b/apps/two/src/a.c"]).unwrap_err();
        assert!(error.to_string().contains("outside the project"));
    }
}
