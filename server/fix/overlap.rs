//! Tells which findings and patches can be dealt with together, although each patch is written without the others.
//!
//! A guard for one finding may serve another, which then needs none. So two findings wait for each other if their
//! values take the same `Way`. Patches can be merged if their `Footprint`s do not collide. Neither test has to be
//! exact, since the merged patch is analysed and judged like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::finding::{Carrier, Edit, FileChange, Finding, Patch, Place, Role};
use crate::repair;
use crate::text::Span;
use crate::workspace::Snapshot;

/// A function's file and name.
pub type Function = (String, String);

/// Where in the victim's code a finding's value goes, from the crossing to the site.
pub struct Way(BTreeMap<Function, Stretch>);

/// The part of one function in which the value is on its way.
struct Stretch {
    bytes: RangeInclusive<u32>,
    /// The expressions that hold it. `None` is one that is not known.
    units: BTreeSet<Option<String>>,
}

impl Way {
    pub fn of(finding: &Finding) -> Self {
        let steps = finding.path.iter().filter(|it| it.role != Role::Commit).flat_map(|it| &it.place);
        // A field can be read, and so be guarded, before the crossing at which it was altered too.
        let is_shared = matches!(finding.carrier, None | Some(Carrier::Field { .. } | Carrier::Memory));
        let mut stretches = BTreeMap::new();
        for place in finding.boundary.iter().chain(steps).chain(&finding.site) {
            let starts_here = !is_shared && finding.boundary.as_ref().is_some_and(|it| it.is_at(place));
            let Place { file, function, span, unit, .. } = place;
            let first = if starts_here { span.start } else { 0 };
            let new = || Stretch { bytes: first..=span.end, units: BTreeSet::new() };
            let own = stretches.entry((file.clone(), function.clone())).or_insert_with(new);
            own.bytes = span.start.min(*own.bytes.start())..=span.end.max(*own.bytes.end());
            own.units.insert(unit.clone());
        }
        Self(stretches)
    }

    pub fn passes(&self, function: &Function) -> bool {
        self.0.contains_key(function)
    }

    /// Whether one guard might serve both values.
    pub fn meets(&self, other: &Self) -> bool {
        let mut shared = self.0.iter().filter_map(|(function, own)| Some((own, other.0.get(function)?)));
        shared.any(|(a, b)| {
            a.bytes.start() <= b.bytes.end()
                && b.bytes.start() <= a.bytes.end()
                && (a.units.contains(&None) || b.units.contains(&None) || !a.units.is_disjoint(&b.units))
        })
    }
}

/// What a patch does to the text.
#[derive(Default)]
pub struct Footprint {
    edits: BTreeMap<Function, Vec<Edit>>,
    /// The variables that it adds to each function.
    variables: BTreeSet<(Function, Vec<u8>)>,
    /// Its edits outside functions, which add `#include` lines, by file.
    includes: BTreeMap<String, Vec<Edit>>,
}

impl Footprint {
    /// `None` if the patch does more than edit functions and add `#include` lines. The next patch has to see a new file
    /// or declaration.
    pub fn of(snapshot: &Snapshot, patch: &Patch) -> Option<Self> {
        let mut own = Self::default();
        for change in &patch.files {
            let source =
                snapshot.project.as_ref()?.1.source(&change.file).filter(|_| change.before.is_some())?;
            for edit in &change.edits {
                let is_inside = |it: &crate::c::Definition| {
                    it.name_span.end < edit.span.start && edit.span.end < it.span.end
                };
                if let Some(around) = source.function_around(edit.span.start).filter(is_inside) {
                    let old = &source.text()[around.span.range()];
                    let function = (change.file.clone(), around.name.into_owned());
                    own.variables
                        .extend(new_variables(&edit.text, old).map(|it| (function.clone(), it.to_vec())));
                    own.edits.entry(function).or_default().push(edit.clone());
                } else if edit.span.start == edit.span.end && repair::only_includes(&edit.text) {
                    own.includes.entry(change.file.clone()).or_default().push(edit.clone());
                } else {
                    return None;
                }
            }
        }
        Some(own)
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.edits.keys()
    }

    pub fn shares_function_with(&self, other: &Self) -> bool {
        self.functions().any(|it| other.edits.contains_key(it))
    }

    /// Adds `other`, unless the two collide. Returns whether it has.
    pub fn take_in(&mut self, other: &Self) -> bool {
        let mut shared =
            other.edits.iter().filter_map(|(function, new)| Some((self.edits.get(function)?, new)));
        let fits = shared.all(|(own, new)| own.iter().all(|a| new.iter().all(|b| can_coexist(a, b))))
            && self.variables.is_disjoint(&other.variables)
            && other.includes.iter().all(|(file, new)| self.includes.get(file).is_none_or(|own| own == new));
        if fits {
            for (function, new) in &other.edits {
                self.edits.entry(function.clone()).or_default().extend(new.iter().cloned());
            }
            self.variables.extend(other.variables.iter().cloned());
            self.includes.extend(other.includes.clone());
        }
        fits
    }
}

/// Edits that touch can both be made only if each inserts whole statements.
fn can_coexist(a: &Edit, b: &Edit) -> bool {
    let is_statements = |Edit { span, text }: &Edit| {
        let count = |byte| text.iter().filter(|&&it| it == byte).count();
        span.start == span.end
            && count(b'{') == count(b'}')
            && text.trim_ascii().last().is_some_and(|it| b";}".contains(it))
    };
    let is_before = |a: Span, b: Span| a.end < b.start;
    is_before(a.span, b.span) || is_before(b.span, a.span) || (a != b && is_statements(a) && is_statements(b))
}

/// The words that `text` may declare, and that `function` lacks. To take too many for variables does no harm.
fn new_variables<'a>(text: &'a [u8], function: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)([A-Za-z_]\w*)\s*(?:=[^=]|;|\[|\)\s*\()").expect("it is a fixed pattern")
    });
    let is_word = |it: Option<&u8>| it.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
    let is_old = move |word: &[u8]| {
        let mut all = function.find_iter(word);
        all.any(|at| !is_word(function.get(at.wrapping_sub(1))) && !is_word(function.get(at + word.len())))
    };
    let words = DECLARED.captures_iter(text).filter_map(|it| Some(it.get(1)?.as_bytes()));
    words.filter(move |it| !matches!(*it, b"NULL" | b"return" | b"break" | b"continue") && !is_old(it))
}

/// Adds `change` to that of its file, and returns the sum. Both were made for one text.
pub fn merge<'a>(changes: &'a mut BTreeMap<String, FileChange>, change: &FileChange) -> &'a FileChange {
    let empty = || FileChange { edits: Vec::new(), ..change.clone() };
    let sum = changes.entry(change.file.clone()).or_insert_with(empty);
    // Only `#include` lines can be there already.
    let new = Vec::from_iter(change.edits.iter().filter(|it| !sum.edits.contains(it)).cloned());
    for edit in new {
        let at = sum.edits.partition_point(|it| it.span.start <= edit.span.start);
        sum.edits.insert(at, edit);
    }
    sum
}
