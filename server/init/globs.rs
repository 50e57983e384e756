//! Short lists of patterns that hold all of a compartment, and nothing of the host.

use std::collections::BTreeMap;

use super::Names;
use crate::paths::folder_of;

/// The most names that are taken out of one glob.
const MOST_EXCEPTIONS: usize = 8;

/// Patterns for `public`. Of all `known` functions, they match only those that are `offered`.
pub fn interface(public: &Names, offered: &Names, known: &Names) -> Vec<String> {
    let (mut patterns, mut exceptions) = (Vec::<String>::new(), Names::new());
    let mut prefixes: Vec<Prefix> = Vec::new();
    for function in public {
        if prefixes.iter().any(|prefix| prefix.matches(function)) {
            continue;
        }
        let fitting = Prefix::all(function).find_map(|prefix| {
            let strangers: Vec<_> = prefix.among(known).filter(|it| !offered.contains(it)).collect();
            let fits =
                strangers.len() <= MOST_EXCEPTIONS && strangers.len() + 1 < prefix.among(public).count();
            fits.then_some((prefix, strangers))
        });
        match fitting {
            Some((prefix, strangers)) => {
                patterns.push(format!(
                    "{}{}*",
                    prefix.text,
                    if prefix.is_before_capital { "[A-Z]" } else { "" }
                ));
                exceptions.extend(strangers);
                prefixes.push(prefix);
            }
            None => patterns.push(function.to_string()),
        }
    }
    patterns.extend(exceptions.iter().map(|function| format!("!{function}")));
    patterns
}

/// The first words of a name.
#[derive(Clone, Copy)]
struct Prefix {
    text: &'static str,
    is_before_capital: bool,
}

impl Prefix {
    /// The shortest first.
    fn all(name: &'static str) -> impl Iterator<Item = Self> {
        name.as_bytes().windows(2).enumerate().skip(1).filter_map(|(at, pair)| {
            let is_before_capital = pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
            (is_before_capital || pair[0] == b'_').then(|| Self { text: &name[..=at], is_before_capital })
        })
    }

    fn matches(self, name: &str) -> bool {
        let is_capital = |it: char| it.is_ascii_uppercase();
        name.strip_prefix(self.text)
            .is_some_and(|rest| !self.is_before_capital || rest.starts_with(is_capital))
    }

    fn among(self, names: &Names) -> impl Iterator<Item = &'static str> {
        let near = names.range(self.text..).take_while(move |name| name.starts_with(self.text));
        near.copied().filter(move |name| self.matches(name))
    }
}

/// Patterns that match `own` among `all` C files.
pub fn sources<'a>(own: &Names, all: impl Iterator<Item = &'a str>) -> Vec<String> {
    let others: Vec<&str> = all.filter(|file| !own.contains(file)).collect();
    let is_below = |file: &str, folder: &str| file.strip_prefix(folder).is_some_and(|it| it.starts_with('/'));
    let pattern = |path: &str| format!("/{}", globset::escape(path));
    let mut folders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    own.iter().for_each(|file| folders.entry(folder_of(file)).or_default().push(file));
    let mut patterns = Vec::new();
    for (folder, files) in folders {
        let above = folder.match_indices('/').map(|(at, _)| &folder[..at]).chain([folder]);
        let whole =
            above.filter(|it| !it.is_empty()).find(|it| !others.iter().any(|file| is_below(file, it)));
        let beside: Vec<_> = others.iter().filter(|file| folder_of(file) == folder).collect();
        match whole.map(|whole| pattern(whole) + "/") {
            Some(whole) if patterns.contains(&whole) => {}
            Some(whole) => patterns.push(whole),
            None if 2 * beside.len() + 1 < files.len() => {
                patterns.push(format!("{}/*.c", pattern(folder).trim_end_matches('/')));
                patterns.extend(beside.iter().map(|file| format!("!{}", pattern(file))));
            }
            None => patterns.extend(files.iter().map(|file| pattern(file))),
        }
    }
    patterns
}
