//! Makes findings of the uses that one arrival reaches: one for each value.

use rustc_hash::FxHashMap;

use super::contents::record_name;
use super::crossing::Arrival;
use super::fact::Part;
use super::follow::{Move, Reach};
use super::limits::{MOST_FIELDS, MOST_USES};
use super::scope::Scope;
use super::sink::{Hit, is_undecided};
use crate::analysis::crash::suspect::class_of;
use crate::analysis::site::callee;
use crate::analysis::steps::{place, place_of, planting, use_of};
use crate::analysis::{classify, merge};
use crate::c::Type;
use crate::finding::{
    Carrier, Category, Class, Confidence, Crash, Evidence, Finding, Gap, Place, Role, Status, Step,
};

/// Turns the open uses of one arrival into findings.
pub struct Reporter<'a> {
    pub scope: &'a Scope<'a>,
    pub arrival: &'a Arrival,
    pub reach: &'a Reach,
}

impl Reporter<'_> {
    pub fn findings(&self, hits: &[Hit]) -> Vec<merge::Keyed> {
        let undecided = is_undecided(self.scope, self.reach, hits).then(|| self.undecided());
        let mut hits = Vec::from_iter(hits.iter().filter(|_| undecided.is_none()));
        hits.sort_by_cached_key(|hit| {
            let (function, gap) = (&hit.site.function, hit.gap);
            let place = (function.source.name.as_str(), function[hit.site.unit].span);
            (
                !hit.can_crash(),
                hit.is_doubtful,
                hit.is_of_text,
                hit.is_assumed,
                hit.is_unproved,
                self.reach.nodes[hit.node].distance,
                place,
                gap.is_none(),
                gap,
            )
        });
        let mut parts: Vec<(Part, Vec<&Hit>)> = Vec::new();
        let mut indexes = FxHashMap::default();
        for &hit in &hits {
            let index = *indexes.entry(hit.part).or_insert(parts.len());
            parts.resize(parts.len().max(index + 1), (hit.part, Vec::new()));
            parts[index].1.push(hit);
        }
        let is_field = |part: Part| matches!(part, Part::Field { .. });
        let fields = parts.iter().filter(|(part, _)| is_field(*part)).count();
        // A platform's struct is a message, and each of its fields needs a check of its own.
        let is_wide = fields > MOST_FIELDS && !self.scope.interface.attack.compartment.is_on_platform();
        let own = parts.iter().filter(|(part, _)| !(is_wide && is_field(*part)));
        let mut findings: Vec<Finding> = own.map(|(part, hits)| self.finding(*part, hits)).collect();
        if is_wide {
            hits.retain(|hit| is_field(hit.part));
            findings.push(self.wide(fields, &hits));
        }
        findings.extend(undecided);
        let Arrival { function, call, .. } = self.arrival;
        findings.into_iter().map(|it| merge::by_crossing(it, self.scope.interface, function, *call)).collect()
    }

    fn finding(&self, part: Part, hits: &[&Hit]) -> Finding {
        let (arrival, attack) = (self.arrival, self.scope.interface.attack);
        let (first, site) = (hits[0], &hits[0].site);
        let held = class_of(&site.function.unit, &site.function.type_of(site.unit));
        let (carrier, class) = match part {
            Part::Field { record, field } => (
                Carrier::Field { record: record.to_string(), field: Some(field.to_string()) },
                Some(Class::Structured),
            ),
            Part::Whole if arrival.facts[0].taint.is_window => (Carrier::Memory, held),
            Part::Whole => (arrival.carrier.clone(), class_of(&arrival.function.unit, &arrival.ty).or(held)),
            Part::Element | Part::Answer => (Carrier::Memory, held),
        };
        // What its text can do comes up once the pointer is guarded.
        let hits = hits.iter().copied().filter(|it| first.is_of_text || !it.is_of_text);
        let hits = &Vec::from_iter(hits.filter(|it| first.is_doubtful || !it.is_doubtful));
        let mut places = places(hits);
        let count = places.len();
        places.truncate(MOST_USES + 1);
        let mut tests = Vec::<Place>::new();
        for test in hits.iter().flat_map(|it| &it.tests).filter(|own| !places.iter().any(|it| it.is_at(own)))
        {
            tests.extend((!tests.contains(test)).then(|| test.clone()));
        }
        let faulty = first.tests.first().map(|it| {
            format!(
                "The test of `{}` in `{}` falls short.",
                it.unit.as_deref().unwrap_or_default(),
                it.function
            )
        });
        places.splice(1..1, tests);
        let is_here = self.reach.nodes[first.node].distance == 0;
        let boundary = self.arrival.boundary(if is_here { site.role } else { Role::Forward });
        let mut finding = Finding {
            class: classify::refine(class, site),
            victim: Some(attack.victim(self.scope.policy, Some(&site.function.source.name)).into()),
            status: if first.is_doubtful { Status::Unproved } else { Status::Open },
            site: Some(places.remove(0)),
            uses: places,
            usage: Some(site.usage.clone()),
            check: Some(first.check),
            gap: first.gap,
            is_of_text: first.is_of_text,
            confidence: if first.is_assumed || first.is_unproved || first.is_doubtful {
                Confidence::Low
            } else {
                Confidence::Medium
            },
            path: self.path(&carrier, &boundary, first),
            boundary: Some(boundary),
            carrier: Some(carrier),
            ..unproven(self.scope, &arrival.entry)
        };
        classify::consequences(&mut finding, &Crash::default(), attack.compartment, None);
        if finding.gap == Some(Gap::Refetched) {
            (finding.category, finding.cwe) = (Some(Category::DoubleFetch), Some(367));
        }
        let notes = [
            faulty,
            (first.is_doubtful && !first.is_unproved).then(|| {
                "The use is not proved, and may well be safe: no gap is in sight from the crossing.".into()
            }),
            first
                .is_assumed
                .then(|| "The callee has no source here, and is taken to rely on the value.".into()),
            first
                .is_unproved
                .then(|| "The code is too involved to tell whether its tests are enough.".into()),
            (self.reach.is_cut_short || count > MOST_USES + 1)
                .then(|| "It spreads too far to be followed everywhere, and can have more uses.".into()),
        ];
        finding.notes.extend(notes.into_iter().flatten());
        finding
    }

    /// The finding for a value that has no open use as far as it could be followed.
    fn undecided(&self) -> Finding {
        let (arrival, boundary) = (self.arrival, self.arrival.boundary(Role::Presence));
        let victim =
            self.scope.interface.attack.victim(self.scope.policy, Some(&arrival.function.source.name));
        let mut finding = Finding {
            class: class_of(&arrival.function.unit, &arrival.ty),
            victim: Some(victim.into()),
            status: if self.scope.interface.attack.compartment.is_on_platform() {
                Status::Unproved
            } else {
                Status::Open
            },
            site: Some(boundary.clone()),
            confidence: Confidence::Low,
            path: self.first_steps(&arrival.carrier, &boundary).into(),
            boundary: Some(boundary),
            carrier: Some(arrival.carrier.clone()),
            ..unproven(self.scope, &arrival.entry)
        };
        finding.notes = vec![
            "The value could not be followed everywhere, and can have a use that no check covers.".into(),
        ];
        finding
    }

    /// One finding for all the fields of a struct.
    fn wide(&self, fields: usize, hits: &[&Hit]) -> Finding {
        let unit = &self.arrival.function.unit;
        let ty = match unit.resolve(&self.arrival.ty) {
            Type::Pointer(target) => (*target).clone(),
            _ => self.arrival.ty.clone(),
        };
        let (record, boundary) = (record_name(&ty), self.arrival.boundary(Role::Presence));
        let carrier = Carrier::Field { record: record.to_string(), field: None };
        let nearest = self.finding(hits[0].part, hits);
        let mut notes = nearest.notes;
        notes.insert(1, format!(
            "The victim relies on {fields} fields or more in and behind `{record}`. Share a copy that holds only what the other side needs."
        ));
        Finding {
            site: Some(boundary.clone()),
            uses: nearest.site.into_iter().chain(nearest.uses).collect(),
            path: self.path(&carrier, &boundary, hits[0]),
            boundary: Some(boundary),
            carrier: Some(carrier),
            category: Some(Category::Object),
            confidence: Confidence::Medium,
            usage: None,
            check: None,
            gap: None,
            cwe: Some(501),
            notes,
            ..nearest
        }
    }

    /// The steps from the attacker to `hit`, as a finding shows them.
    fn path(&self, carrier: &Carrier, boundary: &Place, hit: &Hit) -> Vec<Step> {
        let site = &hit.site;
        let action = site.used.map(|used| use_of(&site.function, used, &site.function.text(site.unit)));
        let mut steps =
            vec![step(place_of(&site.function, site.unit, site.role), action.unwrap_or_default())];
        let mut node = &self.reach.nodes[hit.node];
        while let Some((earlier, how)) = node.came_from {
            node = &self.reach.nodes[earlier];
            let function = &*node.body.function;
            let at = |expr| place_of(function, expr, Role::Forward);
            steps.push(match how {
                Move::Passed(used) => step(
                    at(used.operand),
                    format!("passes `{}` to `{}`", function.text(used.operand), callee(function, used.at)),
                ),
                Move::Returned(value) => step(at(value), "returns it".into()),
                Move::Stored(name) => step(
                    place(function, function.name_span, Role::Forward, None),
                    format!("leaves it in `{name}`"),
                ),
            });
        }
        steps.reverse();
        self.first_steps(carrier, boundary).into_iter().chain(steps).collect()
    }

    /// The steps from the attacker to the boundary.
    fn first_steps(&self, carrier: &Carrier, boundary: &Place) -> [Step; 2] {
        let (entry, unit) = (self.arrival.entry, boundary.unit.as_deref().unwrap_or_default());
        let (planter, action) = match self.arrival.carrier {
            Carrier::Result => (entry.as_str(), format!("takes the result of `{entry}`")),
            Carrier::OutParameter { .. } => (entry.as_str(), format!("shares `{unit}` with `{entry}`")),
            _ => (self.scope.interface.attack.attacker(), format!("receives `{unit}`")),
        };
        let planted = Step {
            function: planter.into(),
            role: Role::Commit,
            action: planting(carrier, &entry),
            place: None,
        };
        [planted, step(boundary.clone(), action)]
    }
}

fn step(place: Place, action: String) -> Step {
    Step { function: place.function.clone(), role: place.role, action, place: Some(place) }
}

/// What every static finding of an attack starts from.
pub fn unproven(scope: &Scope, entry: &str) -> Finding {
    let attack = scope.interface.attack;
    Finding {
        evidence: Evidence::Static,
        entry: Some(entry.into()),
        attacker: Some(attack.attacker().into()),
        model: Some(attack.compartment.model),
        notes: vec!["The source shows this flow, and no run has confirmed it.".into()],
        ..Finding::default()
    }
}

/// The places of the hits, in their order, without repeats.
fn places(hits: &[&Hit]) -> Vec<Place> {
    let mut seen = rustc_hash::FxHashSet::default();
    let sites = hits.iter().map(|hit| &hit.site);
    let own = sites.filter(|it| seen.insert((it.function.source.name, it.function[it.unit].span)));
    own.map(|it| place_of(&it.function, it.unit, it.role)).collect()
}
