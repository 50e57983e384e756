//! Adds a vendored header to the lists from which a release is made.
//!
//! Automake's `make dist` takes only the files that a `Makefile.am` names. CMake and Meson pack the whole tree, and need
//! the header only beside an installed one that includes it.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;

use super::header;
use crate::disk;
use crate::finding::{Edit, FileChange};
use crate::paths::{base_name, is_layer};
use crate::runner::lists::{AUTOMAKE, EXTRA, LISTS, is_in_path};
use crate::text::Span;

/// The changes to build files that `changes` call for.
pub fn additions(root: &Path, changes: &[FileChange]) -> Vec<FileChange> {
    let read = |file: &str| {
        fs::read(disk::resolve(&root.canonicalize().ok()?, file).ok().filter(|it| it.is_file())?).ok()
    };
    let mut all: Vec<FileChange> = Vec::new();
    for new in
        changes.iter().filter(|it| it.before.is_none() && (it.file.ends_with(".h") || is_layer(&it.file)))
    {
        // The oracles come in through a compartment's own header too.
        let through =
            changes.iter().filter(|it| it.before.is_none() && it.after().contains_str(base_name(&new.file)));
        let names = Vec::from_iter(through.chain([new]).map(|it| base_name(&it.file)));
        let includers = changes
            .iter()
            .filter(|it| it.before.is_some() && names.iter().any(|name| it.after().contains_str(name)));
        let lists = includers.flat_map(|includer| {
            let folders = Path::new(&includer.file).ancestors().skip(1);
            let files =
                folders.flat_map(|it| LISTS.map(|name| it.join(name).to_string_lossy().replace('\\', "/")));
            files.filter_map(|list| Some((read(&list)?, list, &includer.file)))
        });
        let (mut lists, mut is_distributed) = (Vec::from_iter(lists), false);
        // An installed header needs it in the same list, and then no source does.
        lists.sort_by_key(|it| !it.2.ends_with(".h"));
        for (text, list, includer) in lists {
            let is_automake = base_name(&list) == AUTOMAKE;
            let [named, added] = [includer, &new.file].map(|it| header::relative(&list, it));
            let edit = match is_automake {
                true if std::mem::replace(&mut is_distributed, true) => None,
                true => {
                    let has_extra = all.iter().any(|it| it.file == list && it.after().contains_str(EXTRA));
                    // A layer's C file is included, and not compiled.
                    beside(&text, &named, &added, is_list_of_sources)
                        .filter(|_| added.ends_with(".h"))
                        .or_else(|| Some(extra(&text, &added, has_extra)))
                }
                false => beside(&text, &named, &added, |_, _| true).filter(|_| includer.ends_with(".h")),
            };
            match (edit, all.iter_mut().find(|it| it.file == list)) {
                (Some(edit), Some(change)) if !change.edits.contains(&edit) => {
                    change.edits.push(edit);
                    change.edits.sort_by_key(|it| it.span);
                }
                (Some(edit), None) => {
                    all.push(FileChange { file: list, before: Some(text.into()), edits: vec![edit] })
                }
                _ => {}
            }
        }
    }
    all
}

/// Puts `added` after the first mention of `named` that `fits`, with the same quotes.
fn beside(text: &[u8], named: &str, added: &str, fits: fn(&[u8], usize) -> bool) -> Option<Edit> {
    let is_edge = |at: usize| text.get(at).is_none_or(|&it| !is_in_path(it.into()));
    let is_comment = |at: usize| text[..at].rsplit_str("\n").next().is_some_and(|line| line.contains(&b'#'));
    let mut mentions =
        text.find_iter(named).filter(|&at| is_edge(at.wrapping_sub(1)) && is_edge(at + named.len()));
    let end = mentions.find(|&at| !is_comment(at) && fits(text, at))? + named.len();
    let (at, text) = match text.get(end) {
        Some(b'\'') => (end + 1, format!(", '{added}'")),
        Some(b'"') => (end + 1, format!(" \"{added}\"")),
        _ => (end, format!(" {added}")),
    };
    Some(Edit { span: Span::new(at, at), text: text.into() })
}

/// Whether `at` lies in a variable of Automake's whose files are distributed.
fn is_list_of_sources(text: &[u8], at: usize) -> bool {
    let joined = text[..at].replace("\\\r\n", " ").replace("\\\n", " ");
    let variable =
        joined.rsplit_str("\n").next().and_then(|line| line.fields_with(|it| " \t+=".contains(it)).next());
    variable.is_some_and(|it| {
        !it.starts_with(b"nodist_") && (it.ends_with(b"_SOURCES") || it.ends_with(b"_HEADERS"))
    })
}

fn extra(text: &[u8], added: &str, has_extra: bool) -> Edit {
    let newline = if text.contains_str("\r\n") { "\r\n" } else { "\n" };
    let sign = if has_extra || text.lines().any(|it| it.starts_with(EXTRA.as_bytes())) { "+=" } else { "=" };
    Edit {
        span: Span::new(text.len(), text.len()),
        text: format!("{newline}{EXTRA} {sign} {added}{newline}").into(),
    }
}
