//! The policy's globs. In a list, the last pattern that matches decides.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::Mistake;
use crate::text::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    Source,
    Library,
}

#[derive(Debug)]
pub(super) struct Pattern {
    /// Without its `!`.
    pub text: String,
    pub span: Span,
    pub is_negated: bool,
}

impl Pattern {
    /// What stands before the first wildcard.
    pub fn literal_start(&self) -> &str {
        self.text.split(['*', '?', '[', '{']).next().unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub(super) struct Patterns {
    pub list: Vec<Pattern>,
    globs: GlobSet,
    /// For each glob, the pattern that it was made from.
    owners: Vec<usize>,
    /// For functions: how a name has to start for some pattern to match. Every word of a project is held against these.
    starts: Option<Vec<String>>,
}

impl Patterns {
    pub fn new(kind: Kind, written: &[(&str, Span)], mistakes: &mut Vec<Mistake>) -> Self {
        let mut patterns = Self::default();
        let mut set = GlobSetBuilder::new();
        for &(written, span) in written {
            let text = written.strip_prefix('!').unwrap_or(written).trim();
            let globs: Result<Vec<_>, _> =
                expand(kind, text).iter().map(|glob| compile(glob, span)).collect();
            match malformed(kind, text, span).map_or(globs, Err) {
                Err(mistake) => mistakes.push(mistake),
                Ok(globs) => {
                    for glob in globs {
                        set.add(glob);
                        patterns.owners.push(patterns.list.len());
                    }
                    let is_negated = written.starts_with('!');
                    patterns.list.push(Pattern { text: text.into(), span, is_negated });
                }
            }
        }
        let starts = patterns.list.iter().map(|it| it.literal_start().to_owned());
        patterns.starts = (kind == Kind::Function).then(|| starts.collect());
        match set.build() {
            Ok(globs) => patterns.globs = globs,
            Err(_) => mistakes.push(too_complex(written[0].1)),
        }
        patterns
    }

    /// The indices in `list` of the patterns that match, in order.
    pub fn matching(&self, name: &str) -> impl Iterator<Item = usize> {
        self.globs.matches(name).into_iter().map(|glob| self.owners[glob])
    }

    /// The pattern that puts `name` in the list, unless a later one takes it out.
    pub fn holder(&self, name: &str) -> Option<&Pattern> {
        self.matching(name).max().map(|last| &self.list[last]).filter(|last| !last.is_negated)
    }

    pub fn holds(&self, name: &str) -> bool {
        self.starts.as_ref().is_none_or(|starts| starts.iter().any(|it| name.starts_with(it)))
            && self.holder(name).is_some()
    }
}

fn malformed(kind: Kind, text: &str, span: Span) -> Option<Mistake> {
    if text.is_empty() {
        return Some(Mistake::new(span, "the pattern is empty", "remove it, or write a name or a glob"));
    }
    let fits = |c: char| c.is_alphanumeric() || "_$*?[]{}".contains(c);
    let (outside, _) = text.split_once(['[', '{']).unwrap_or((text, ""));
    let stray = outside.chars().find(|&c| kind == Kind::Function && !fits(c))?;
    Some(Mistake::new(
        span,
        format!("a function's name cannot hold `{stray}`"),
        r#"write one bare name or glob to a string, as in ["png_*", "inflate"]"#,
    ))
}

/// The globs that a pattern stands for.
fn expand(kind: Kind, text: &str) -> Vec<String> {
    match kind {
        Kind::Function => vec![text.into()],
        Kind::Library if text.starts_with('/') => vec![text.into()],
        Kind::Library => vec![format!("**/{}", text.trim_start_matches("./"))],
        Kind::Source => {
            let path = text.trim_end_matches('/');
            if matches!(path, "" | ".") {
                return vec!["**".into()];
            }
            let anywhere = if path.contains('/') { "" } else { "**/" };
            let path = format!("{anywhere}{}", path.trim_start_matches("./").trim_start_matches('/'));
            let inside = format!("{path}/**");
            if text.ends_with('/') { vec![inside] } else { vec![inside, path] }
        }
    }
}

fn compile(glob: &str, span: Span) -> Result<Glob, Mistake> {
    GlobBuilder::new(glob).literal_separator(true).backslash_escape(true).build().map_err(|error| {
        let remedy = "a glob has `*`, `?`, `**`, `[a-z]` and `{a,b}`; write `[[]` for a plain `[`";
        Mistake::new(span, format!("bad glob: {}", error.kind()), remedy)
    })
}

fn too_complex(span: Span) -> Mistake {
    Mistake::new(span, "the globs are too complex", "use fewer or shorter patterns")
}

/// An entry of `findings.paths`.
#[derive(Clone, Debug)]
pub struct ReportPath {
    pub text: String,
    pub span: Span,
    /// The whole path, or the folders before its first wildcard.
    pub base: String,
    /// Matches the files under `base`. `None` where the entry has no wildcard.
    glob: Option<GlobSet>,
}

impl ReportPath {
    pub(super) fn new(text: &str, span: Span) -> Result<Self, Mistake> {
        let Some(wildcard) = text.find(['*', '?', '[', '{']) else {
            return Ok(Self { text: text.into(), span, base: text.into(), glob: None });
        };
        let (base, rest) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob =
            GlobSet::new([compile(rest.trim_end_matches('/'), span)?]).map_err(|_| too_complex(span))?;
        Ok(Self { text: text.into(), span, base: base.into(), glob: Some(glob) })
    }

    /// How many levels below `base` a match can lie.
    pub fn depth(&self) -> usize {
        let rest = &self.text[self.base.len()..];
        if rest.contains("**") { usize::MAX } else { rest.split_terminator('/').count() }
    }

    /// Whether this entry names `path`, which is relative to `base`.
    pub fn names(&self, path: &Path) -> bool {
        let is_base = path.as_os_str().is_empty();
        self.glob.as_ref().map_or(is_base, |glob| !is_base && glob.is_match(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held<'a>(kind: Kind, patterns: &[&str], names: &[&'a str]) -> Vec<&'a str> {
        let written: Vec<_> = patterns.iter().map(|&pattern| (pattern, Span::default())).collect();
        let mut mistakes = Vec::new();
        let patterns = Patterns::new(kind, &written, &mut mistakes);
        assert!(mistakes.is_empty(), "{mistakes:?}");
        names.iter().copied().filter(|name| patterns.holds(name)).collect()
    }

    #[test]
    fn sources_match_as_in_gitignore() {
        let files = ["a.c", "lib/a.c", "lib/sub/b.c", "app/lib/c.c", "library.c"];
        let held = |patterns: &[&str]| held(Kind::Source, patterns, &files);
        assert_eq!(held(&["a.c"]), ["a.c", "lib/a.c"]);
        assert_eq!(held(&["/a.c"]), ["a.c"]);
        assert_eq!(held(&["./a.c"]), ["a.c"]);
        assert_eq!(held(&["lib"]), ["lib/a.c", "lib/sub/b.c", "app/lib/c.c"]);
        assert_eq!(held(&["/lib/"]), ["lib/a.c", "lib/sub/b.c"]);
        assert_eq!(held(&["lib/**"]), ["lib/a.c", "lib/sub/b.c"]);
        assert_eq!(held(&["lib/*.c"]), ["lib/a.c"]);
        assert_eq!(held(&["a.c/"]), [""; 0]);
        assert_eq!(held(&["/lib", "!sub"]), ["lib/a.c"]);
        assert_eq!(held(&[".", "!lib", "b.c"]), ["a.c", "lib/sub/b.c", "library.c"]);
    }

    #[test]
    fn the_last_pattern_decides_for_a_function() {
        let names = ["z_open", "z_int_a", "z_int_b", "xz_open"];
        assert_eq!(held(Kind::Function, &["z_*", "!z_int_*", "z_int_b"], &names), ["z_open", "z_int_b"]);
    }

    #[test]
    fn a_library_matches_by_base_name_or_path() {
        let modules = ["libz.so", "/usr/lib/libz.so.1", "/opt/libz.so.d/app", "/b/out/libq.so"];
        assert_eq!(held(Kind::Library, &["libz.so*"], &modules), ["libz.so", "/usr/lib/libz.so.1"]);
        assert_eq!(held(Kind::Library, &["out/*.so"], &modules), ["/b/out/libq.so"]);
        assert_eq!(held(Kind::Library, &["/usr/lib/*"], &modules), ["/usr/lib/libz.so.1"]);
    }
}
