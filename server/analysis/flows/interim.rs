//! The findings to show while a whole analysis is under way: fresh ones for the functions that were edited,
//! and the last whole analysis's for the rest, moved along with their text.

use rustc_hash::FxHashMap;

use super::{Extent, Summaries};
use crate::c::{Name, Program, Source};
use crate::finding::{Finding, Place};
use crate::policy::Policy;
use crate::text::Span;

/// The one stretch of a file that differs from before.
struct Change<'a> {
    source: &'a Source,
    old: Span,
    new: Span,
}

impl<'a> Change<'a> {
    fn new(before: &[u8], source: &'a Source) -> Self {
        let now = source.text();
        let start = before.iter().zip(now).take_while(|(a, b)| a == b).count();
        let end =
            before[start..].iter().rev().zip(now[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        Self { source, old: Span::new(start, before.len() - end), new: Span::new(start, now.len() - end) }
    }

    /// Returns whether the place is still there.
    fn carry(&self, place: &mut Place) -> bool {
        if place.span.start < self.old.end {
            return place.span.end <= self.old.start;
        }
        let moved = |offset: u32| offset - self.old.end + self.new.end;
        place.span = Span { start: moved(place.span.start), end: moved(place.span.end) };
        let position = |offset| self.source.lines().position(self.source.text(), offset);
        ((place.line, place.column), (place.end_line, place.end_column)) =
            (position(place.span.start), position(place.span.end));
        true
    }
}

/// `earlier` is the last whole analysis. Without one, the `open` files are analysed, each by itself.
pub fn findings(
    program: &Program,
    policy: &Policy,
    summaries: &Summaries,
    earlier: Option<&(Program, Vec<Finding>)>,
    open: &[&str],
) -> Vec<Finding> {
    let analyse = |focus: &[(Name, Span)]| {
        let extent = Extent { focus: Some(focus), ..Extent::default() };
        if focus.is_empty() {
            Vec::new()
        } else {
            super::findings(program, policy, &mut summaries.clone(), &extent)
        }
    };
    let Some((before, stale)) = earlier else {
        return analyse(&Vec::from_iter(
            open.iter().filter_map(|it| program.source(it)).map(|it| (it.name, it.whole())),
        ));
    };
    let mut changes: FxHashMap<&str, Change> = FxHashMap::default();
    let mut focus = Vec::new();
    for source in program.changed_since(before) {
        let change = Change::new(before.source(&source.name).map_or(&[], |it| it.text()), source);
        let touched = source
            .functions()
            .filter(|it| it.span.start <= change.new.end && change.new.start <= it.span.end);
        focus.extend(touched.map(|it| (source.name, it.span)));
        changes.insert(source.name.as_str(), change);
    }
    let carry = |place: &mut Place| {
        program.source(&place.file).is_some()
            && changes.get(place.file.as_str()).is_none_or(|it| it.carry(place))
    };
    let is_edited =
        |place: &Place| focus.iter().any(|(file, span)| *file == place.file && span.contains(place.span));

    let mut fresh = analyse(&focus);
    let indexes: FxHashMap<String, usize> = fresh
        .iter()
        .enumerate()
        .flat_map(|(index, it)| it.ids().map(move |id| (id.to_owned(), index)))
        .collect();
    for mut finding in stale.iter().cloned() {
        let has_site = finding.site.as_mut().is_some_and(carry);
        finding.uses.retain_mut(carry);
        finding.boundary.take_if(|boundary| !carry(boundary));
        finding.path.iter_mut().for_each(|step| _ = step.place.take_if(|place| !carry(place)));
        if let Some(&index) = indexes.get(&finding.id) {
            let places = finding.site.filter(|_| has_site).into_iter().chain(finding.uses);
            fresh[index].uses.extend(places.filter(|place| !is_edited(place)));
        } else if has_site && !finding.site.iter().chain(&finding.boundary).all(is_edited) {
            fresh.push(finding);
        }
    }
    fresh
}
