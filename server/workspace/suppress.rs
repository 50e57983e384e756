//! Inline suppressions: `civguard: ignore ID: reason`, in a comment on a site's line or right above it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::c::Program;
use crate::finding::{Finding, Problem, Status};
use crate::text::{Lines, Span};

static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)\bcivguard[ \t]*:[ \t]*ignore\b(?:[ \t]+([\w-]+))?([ \t]*:)?")
        .expect("the regex is valid")
});

#[derive(Debug)]
struct Suppression {
    span: Span,
    /// A finding's ID or a class.
    target: String,
    reason: String,
    /// The lines on which a site is covered.
    lines: RangeInclusive<u32>,
}

/// Marks the findings that are suppressed, and returns what is wrong with the comments in their files.
/// A comment that matches nothing is wrong only if the list of findings `is_whole`.
pub fn apply(root: &Path, program: &Program, findings: &mut [Finding], is_whole: bool) -> Vec<Problem> {
    let mut by_file: BTreeMap<String, Vec<&mut Finding>> = BTreeMap::new();
    for finding in findings {
        if let Some(site) = &finding.site {
            by_file.entry(site.file.clone()).or_default().push(finding);
        }
    }
    let mut problems = Vec::new();
    for (file, mut findings) in by_file {
        let Some(text) = program.text(&file).filter(|text| DIRECTIVE.is_match(text)) else { continue };
        for suppression in suppressions(&text, &program.comments(&file)) {
            problems.extend(suppression.apply(&mut findings, is_whole).err().map(|(message, remedy)| {
                Problem {
                    span: Some(suppression.span),
                    ..Problem::warning(root.join(&file), message, &remedy)
                }
            }));
        }
    }
    problems
}

/// Whether the file seems to hold a suppression.
pub fn has_any(program: &Program, file: &str) -> bool {
    program.text(file).is_some_and(|text| DIRECTIVE.is_match(&text))
}

impl Suppression {
    /// Fails with a message and a remedy.
    fn apply(&self, findings: &mut [&mut Finding], is_whole: bool) -> Result<(), (String, String)> {
        let Self { target, reason, .. } = self;
        if target.is_empty() || reason.is_empty() {
            let (lacks, target) =
                if target.is_empty() { ("names no finding", "ID") } else { ("has no reason", &**target) };
            let remedy = format!("write `civguard: ignore {target}: why this is safe`");
            return Err((format!("this suppression {lacks}, so it has no effect"), remedy));
        }
        let (mut is_used, mut elsewhere) = (false, None);
        for finding in findings {
            let line = finding.site.as_ref().map_or(0, |site| site.line);
            let has_id = finding.ids().any(|id| id.eq_ignore_ascii_case(target));
            let has_class = finding.class.is_some_and(|class| class.to_string().eq_ignore_ascii_case(target));
            // On its own line, an ID that other calls have made ambiguous still means this finding.
            let mut earlier_ids = finding.former_ids.iter().chain(finding.causes.iter().map(|it| &it.key));
            let had_id = earlier_ids.any(|id| id.eq_ignore_ascii_case(target));
            if (has_id || had_id || has_class) && self.lines.contains(&line) {
                is_used = true;
                if finding.is_left_open() {
                    (finding.status, finding.reason) = (Status::Suppressed, Some(reason.clone()));
                }
            } else if has_id {
                elsewhere = Some(format!("move it to line {line}, or right above it"));
            }
        }
        if is_used || (elsewhere.is_none() && !is_whole) {
            return Ok(());
        }
        let remedy =
            elsewhere.unwrap_or("remove it, or give the ID or the class of a finding on its line".into());
        Err((format!("the suppression of `{target}` matches no finding here"), remedy))
    }
}

fn suppressions(text: &[u8], comments: &[Span]) -> Vec<Suppression> {
    let lines = Lines::new(text);
    let mut code = text.to_vec();
    for comment in comments {
        code[comment.range()].fill(b' ');
    }
    let line_span = |line| {
        Some(lines.start(line)? as usize..lines.start(line + 1).map_or(text.len(), |end| end as usize))
    };
    let is_comment_line = |line| {
        line_span(line).is_some_and(|at| code[at.clone()].trim().is_empty() && !text[at].trim().is_empty())
    };

    let mut found = Vec::new();
    let mut reach = 0;
    for comment in comments {
        let body = &text[comment.range()];
        let body = if body.starts_with(b"/*") { body.strip_suffix(b"*/").unwrap_or(body) } else { body };
        let mut directives = DIRECTIVE.captures_iter(body).peekable();
        while let Some(directive) = directives.next() {
            let whole = directive.get_match();
            let end = directives.peek().map_or(body.len(), |next| next.get_match().start());
            let words = body[whole.end()..end]
                .lines()
                .map(|line| line.trim_start_with(|c| c == '*' || c.is_whitespace()));
            let words: Vec<_> =
                words.flat_map(|line| line.fields()).map(|word| word.to_str_lossy()).collect();
            let has_reason =
                directive.get(2).is_some() && words.iter().any(|word| word.contains(char::is_alphanumeric));

            // A comment after code speaks of that code alone, and not of the next line.
            let first = lines.line(comment.start);
            let last = lines.line(comment.end - 1);
            let follows_code =
                line_span(first).is_some_and(|at| !code[at.start..comment.start as usize].trim().is_empty());
            reach = reach.max(last);
            while !follows_code && is_comment_line(reach) {
                reach += 1;
            }
            found.push(Suppression {
                span: Span::new(comment.start as usize + whole.start(), comment.start as usize + whole.end()),
                target: directive
                    .get(1)
                    .map_or(String::new(), |target| target.as_bytes().to_str_lossy().into()),
                reason: if has_reason { words.join(" ") } else { String::new() },
                lines: first..=reach,
            });
        }
    }
    found
}
