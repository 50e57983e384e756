//! The findings to show while a whole analysis is under way: fresh ones for the values that an edit concerns,
//! and the last whole analysis's for the rest, moved along with their text.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::change::Change;
use super::{Extent, Summaries};
use crate::c::{Function, Name, Program, Source};
use crate::finding::{Finding, Place};
use crate::policy::Policy;
use crate::text::Span;

/// `earlier` is the last whole analysis. Without one, the `open` files are analysed, and no others are read.
pub fn findings(
    program: &Program,
    policy: &Policy,
    summaries: &Summaries,
    earlier: Option<&(Program, Vec<Finding>)>,
    open: &[&str],
) -> Vec<Finding> {
    let analyse = |program: &Program, extent: &Extent| match extent.focus {
        Some([]) => Vec::new(),
        _ => super::findings(program, policy, &mut summaries.clone(), extent),
    };
    // Inside the pool, no step waits for a thread to wake.
    rayon::scope(|_| match earlier {
        Some((before, stale)) => after_edits(program, before, stale, summaries, |it| analyse(program, it)),
        None => {
            let sources = Vec::from_iter(open.iter().filter_map(|it| program.source(it)));
            let (confined, ()) = rayon::join(
                || program.confined_to(&sources),
                || sources.iter().for_each(|it| _ = (it.functions().count(), it.words())),
            );
            let focus = Vec::from_iter(sources.iter().map(|it| (it.name, it.whole())));
            analyse(&confined, &Extent { focus: Some(&focus), ..Extent::default() })
        }
    })
}

fn after_edits(
    program: &Program,
    before: &Program,
    stale: &[Finding],
    summaries: &Summaries,
    analyse: impl Fn(&Extent) -> Vec<Finding>,
) -> Vec<Finding> {
    let mut changes: FxHashMap<&str, Change> = FxHashMap::default();
    let (mut focus, mut spared) = (Vec::new(), FxHashSet::default());
    for source in program.changed_since(before) {
        let change = Change::new(before.source(&source.name).map(|it| &**it), source);
        let touched = Vec::from_iter(source.functions().map(|it| it.span).filter(|&it| change.touches(it)));
        if let [only] = touched[..]
            && let Some(concerned) = prepare(program, source, only).and_then(|it| change.names(&it))
        {
            let own = summaries.names.iter().filter(|((file, _), _)| *file == source.name);
            let others = own.filter(|(_, names)| names.is_disjoint(&concerned));
            spared.extend(others.filter_map(|(&(file, span), _)| Some((file, change.moved(span)?))));
        }
        focus.extend(touched.into_iter().map(|span| (source.name, span)));
        changes.insert(source.name.as_str(), change);
    }
    let extent = Extent { focus: Some(&focus), spared, ..Extent::default() };
    let carry = |place: &mut Place| {
        program.source(&place.file).is_some()
            && changes.get(place.file.as_str()).is_none_or(|it| it.carry(place))
    };
    let is_edited =
        |place: &Place| focus.iter().any(|(file, span)| *file == place.file && span.contains(place.span));
    let is_spared = |finding: &Finding| {
        let boundary = finding.boundary.as_ref().filter(|_| !finding.is_leak());
        boundary.is_some_and(|it| extent.spared.contains(&(Name::from(&it.file), it.span)))
    };

    let mut fresh = analyse(&extent);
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
        } else if has_site
            && (is_spared(&finding) || !finding.site.iter().chain(&finding.boundary).all(is_edited))
        {
            fresh.push(finding);
        }
    }
    fresh
}

/// Parses the function at `span`, and builds in parallel the indexes that its analysis would build one by one.
fn prepare(program: &Program, source: &Arc<Source>, span: Span) -> Option<Arc<Function>> {
    let parse =
        || program.function_at(source, span.start).inspect(|it| _ = rayon::join(|| it.graph(), || it.uses()));
    rayon::join(parse, || (source.words(), source.lines())).0
}
