//! A reply's edits, laid over the project's text and moved when that text changes.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::reply::{Replacement, Reply};
use super::{Case, clip};
use crate::c::{Program, Source};
use crate::finding::{Edit, FileChange, Objection};
use crate::repair::style::{self, Style};
use crate::repair::{line_edits, moved};
use crate::text::Span;

/// Edits of whole lines, of which nothing is known but that they apply.
#[derive(Clone)]
pub struct Proposal {
    pub(super) title: String,
    pub(super) changes: Vec<FileChange>,
}

impl Proposal {
    pub(super) fn new(case: &Case, reply: &Reply) -> Result<Self, Objection> {
        let mut files: BTreeMap<&str, (&Source, Vec<Edit>)> = BTreeMap::new();
        for replacement in &reply.edits {
            let source = source(case, &replacement.file)?;
            let edit = edit(case, source, replacement)?;
            files.entry(source.name.as_str()).or_insert((source, Vec::new())).1.extend(edit);
        }
        let mut changes = Vec::new();
        for (file, (source, mut edits)) in files {
            edits.sort_by_key(|it| it.span);
            if edits.windows(2).any(|pair| pair[0].span.end > pair[1].span.start) {
                return Err(Objection::new("apply", format!("Two edits of {file} overlap. Make them one.")));
            }
            let change = FileChange { file: file.into(), before: source.shared_text().cloned(), edits };
            changes.push(FileChange { edits: line_edits(source.text(), &change.after()), ..change });
        }
        changes.retain(|change| !change.edits.is_empty());
        if changes.is_empty() {
            return Err(Objection::new("apply", "The edits change nothing."));
        }
        Ok(Self { title: clip(reply.title.as_deref().unwrap_or_default(), 100), changes })
    }

    /// The same edits for the texts of `program`.
    pub(super) fn rebase(self, program: &Program) -> Result<Self, Objection> {
        let rebase = |change: FileChange| {
            let reason = format!("The lines of {} that the patch changes have been edited.", change.file);
            program
                .text(&change.file)
                .and_then(|now| moved(change, now))
                .ok_or(Objection::new("apply", reason))
        };
        Ok(Self {
            title: self.title,
            changes: self.changes.into_iter().map(rebase).collect::<Result<_, _>>()?,
        })
    }
}

/// The name is only ever compared with those of the targets, so no reply can have a file opened.
fn source<'a>(case: &'a Case, file: &str) -> Result<&'a Source, Objection> {
    let file = file.trim().trim_start_matches("./");
    let mut sources = case.targets.iter().map(|target| &*target.function().source);
    sources.find(|source| source.name == file).ok_or_else(|| {
        let why = match case.program.source(file) {
            None => "is not a C file of the project",
            Some(_) if case.targets[0].context.is_attackers(file) => {
                "is the attacker's code, where a check protects nobody"
            }
            Some(_) => "is not the place for this guard",
        };
        Objection::new(
            "place",
            format!("`{}` {why}. Only {} may change.", clip(file, 200), case.named_targets()),
        )
    })
}

/// Models are careless with white space, and are never shown the bytes of another encoding.
fn squeezed(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(u8::is_ascii_graphic).collect()
}

fn edit(case: &Case, source: &Source, replacement: &Replacement) -> Result<Option<Edit>, Objection> {
    // The header's `#include` is civguard's to place.
    let is_ours = |line: &&str| line.trim_start().starts_with("#include") && line.contains("civguard.h");
    let lines: Vec<_> = replacement.replace.lines().filter(|line| !is_ours(line)).collect();
    if squeezed(lines.concat().as_bytes()) == squeezed(replacement.find.as_bytes()) {
        return Ok(None);
    }
    let span = locate(case, source, replacement)?;
    let lines = &lines[lines.iter().take_while(|line| line.trim().is_empty()).count()..];
    let lines = &lines[..lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1)];

    let indent_of = |line: &str| line.len() - line.trim_ascii_start().len();
    let indent = style::indent_at(source, span.start);
    let is_flush = [lines.first(), lines.last()].into_iter().flatten().all(|line| indent_of(line) == 0)
        && !replacement.find.trim_ascii_end().contains("\n}");
    let has_own_indent =
        style::starts_line(source, span.start) && lines.first().is_some_and(|it| indent_of(it) > 0);
    let originals = &source.text()[span.range()];
    let mut written = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let margin = match index {
            0 if !has_own_indent => "",
            _ if line.trim().is_empty() => "",
            _ => &line[..indent_of(line)],
        };
        let extra = if is_flush && index > 0 && !line.trim().is_empty() { indent.as_str() } else { "" };
        written.push([extra.as_bytes(), margin.as_bytes(), &plain(line.trim_ascii(), originals)?].concat());
    }
    let start = if has_own_indent { style::line_start(source, span.start) } else { span.start };
    Ok(Some(Edit { span: Span { start, ..span }, text: written.join(Style::of(source).newline.as_bytes()) }))
}

/// A line of the replacement. One that is not plain ASCII must be among `originals`, and keeps its bytes.
fn plain(line: &str, originals: &[u8]) -> Result<Vec<u8>, Objection> {
    if line.bytes().all(|byte| byte.is_ascii_graphic() || b" \t".contains(&byte)) {
        return Ok(line.into());
    }
    let original = originals.lines().find(|it| squeezed(it) == squeezed(line.as_bytes()));
    original.map(|it| it.trim_ascii().to_vec()).ok_or_else(|| {
        Objection::new(
            "unrelated",
            "A new line holds a control character, or one that is not ASCII. Use plain ASCII.",
        )
    })
}

fn locate(case: &Case, source: &Source, replacement: &Replacement) -> Result<Span, Objection> {
    let text = source.text();
    let offsets: Vec<u32> =
        (0..text.len() as u32).filter(|&at| text[at as usize].is_ascii_graphic()).collect();
    let (haystack, needle) = (squeezed(text), squeezed(replacement.find.as_bytes()));
    let quoted = clip(&replacement.find, 120);
    let refuse = |why: &str| Objection::new("apply", format!("The text to find, `{quoted}`, {why}"));
    if needle.is_empty() {
        return Err(refuse("is empty. To insert, find a line and repeat it in the replacement."));
    }
    let is_word = |at: Option<usize>| {
        at.and_then(|at| text.get(at)).is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_')
    };
    let splits_word = |at: u32| is_word((at as usize).checked_sub(1)) && is_word(Some(at as usize));
    let found = haystack
        .find_iter(&needle)
        .map(|at| Span { start: offsets[at], end: offsets[at + needle.len() - 1] + 1 });
    let mut found: Vec<_> = found.filter(|it| !splits_word(it.start) && !splits_word(it.end)).collect();
    let functions = || case.targets.iter().map(|it| it.function()).filter(|it| it.source.name == source.name);
    let is_inside = |span: &Span| functions().any(|it| it.span.start < span.end && span.start < it.span.end);
    if found.iter().any(is_inside) {
        found.retain(is_inside);
    }
    let distance = |span: &Span, line: u32| {
        let [first, last] = [span.start, span.end - 1].map(|at| source.lines().line(at));
        first.saturating_sub(line).max(line.saturating_sub(last))
    };
    match (&found[..], replacement.line) {
        ([], _) => {
            Err(refuse(&format!("is not in {}. Copy it from the source, without line numbers.", source.name)))
        }
        ([only], _) => Ok(*only),
        (_, line) => {
            let nearest = line.and_then(|line| {
                found.iter().min_by_key(|it| distance(it, line)).filter(|it| distance(it, line) <= 2)
            });
            nearest.copied().ok_or_else(|| refuse("occurs several times, and `line` is not at any of them."))
        }
    }
}
