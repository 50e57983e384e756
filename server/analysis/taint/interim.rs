//! The findings to show while a whole analysis is under way: fresh ones for the values that an edit concerns,
//! and the last whole analysis's for the rest, moved along with their text. A finding that an edit may have fixed,
//! and that the edited functions alone do not show, is left out.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Extent, Summaries};
use crate::analysis::change::Edits;
use crate::c::{Name, Program};
use crate::finding::{Finding, Place};
use crate::policy::Policy;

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
            let mut all =
                analyse(&confined, &Extent { focus: Some(&focus), is_hasty: true, ..Extent::default() });
            // A function that was not read is taken to end the program, so a check can seem to do more than it does.
            all.retain(|it| !it.is_only_mapped());
            all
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
    let edits = Edits::new(program, before);
    let (mut focus, mut spared) = (Vec::new(), FxHashSet::default());
    for (file, edit) in edits.files.iter().map(|(&file, edit)| (Name::from(file), edit)) {
        if let Some(concerned) = &edit.names {
            let own = summaries.names.iter().filter(|((own, _), _)| *own == file);
            let others = own.filter(|(_, names)| names.is_disjoint(concerned));
            spared.extend(others.filter_map(|(&(_, span), _)| Some((file, edit.change.moved(span)?))));
        }
        focus.extend(edit.functions.iter().map(|&span| (file, span)));
    }
    let extent = Extent { focus: Some(&focus), spared, ..Extent::default() };
    let carry = |place: &mut Place| edits.carry(place);
    let is_edited = |place: &Place| edits.around(place).is_some();
    let is_spared = |finding: &Finding| {
        let boundary = finding.boundary.as_ref().filter(|_| !finding.is_leak());
        boundary.is_some_and(|it| extent.spared.contains(&(Name::from(&it.file), it.span)))
    };
    // Only a whole analysis can tell whether a value that crosses between functions has now been checked.
    let may_be_fixed = |finding: &Finding, had_boundary: bool| {
        let is_concerned = |site: &Place| {
            let words =
                site.unit.iter().flat_map(|it| it.split(|it: char| !it.is_alphanumeric() && it != '_'));
            let words = Vec::from_iter(words.filter(|it| !it.is_empty()).map(String::from));
            edits.concern(site, &words) || (is_edited(site) && (!had_boundary || finding.is_only_mapped()))
        };
        finding.boundary.as_ref().map_or(had_boundary, is_edited)
            || finding.site.as_ref().is_some_and(is_concerned)
    };

    let mut fresh = analyse(&extent);
    let indexes: FxHashMap<String, usize> = fresh
        .iter()
        .enumerate()
        .flat_map(|(index, it)| it.ids().map(move |id| (id.to_owned(), index)))
        .collect();
    for mut finding in stale.iter().cloned() {
        let has_site = finding.site.as_mut().is_some_and(carry);
        let had_boundary = finding.boundary.is_some();
        finding.uses.retain_mut(carry);
        finding.boundary.take_if(|boundary| !carry(boundary));
        finding.path.iter_mut().for_each(|step| _ = step.place.take_if(|place| !carry(place)));
        if let Some(&index) = indexes.get(&finding.id) {
            let places = finding.site.filter(|_| has_site).into_iter().chain(finding.uses);
            fresh[index].uses.extend(places.filter(|place| !is_edited(place)));
        } else if has_site && (is_spared(&finding) || !may_be_fixed(&finding, had_boundary)) {
            fresh.push(finding);
        }
    }
    fresh
}
