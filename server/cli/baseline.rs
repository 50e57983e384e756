//! The findings that a project has accepted for now, so that only new ones fail a check.
//!
//! A finding is known if the baseline has its crossings and all of its uses. Both are counted, so that a second
//! call or use that reads like an accepted one is new.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::analysis::use_shape;
use crate::c::Program;
use crate::disk;
use crate::finding::{Evidence, Finding, Place};
use crate::text::Span;

/// Version 1 has only `findings`.
const VERSION: u32 = 2;

type Counts = BTreeMap<String, usize>;

#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    version: u32,
    /// Each ID, with a description.
    findings: BTreeMap<String, String>,
    /// How many static findings there are of each cause.
    #[serde(default)]
    causes: Counts,
    #[serde(default)]
    uses: Counts,
}

/// What findings can have in common, and so is counted once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// By the static finding's ID.
    Cause(&'a str),
    Use(Option<&'a str>, &'a str, Span),
}

impl Baseline {
    pub fn of(program: &Program, findings: &[Finding]) -> Self {
        let mut baseline = Self { version: VERSION, ..Self::default() };
        let mut seen = FxHashSet::default();
        for finding in findings.iter().filter(|it| it.status.is_left_open()) {
            baseline.findings.extend(finding.ids().map(|id| (id.to_owned(), description(finding))));
            for (counted, key) in parts(program, finding).into_iter().filter(|(it, _)| seen.insert(*it)) {
                *baseline.counts(counted).entry(key).or_default() += 1;
            }
        }
        baseline
    }

    pub fn read(path: &Path) -> Result<Self> {
        let remedy = || format!("cannot read the baseline {}; `--update-baseline` writes it", path.display());
        let bytes = File::open(path).and_then(|it| disk::text(it, disk::MOST_BYTES)).with_context(remedy)?;
        let baseline: Self = serde_json::from_slice(&bytes).with_context(remedy)?;
        ensure!(
            baseline.version <= VERSION,
            "a newer civguard wrote the baseline {}; upgrade",
            path.display()
        );
        Ok(baseline)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        disk::write(path, text.as_bytes())
            .with_context(|| format!("cannot write the baseline {}", path.display()))
    }

    /// Whether it is of version 1, which cannot tell a new use of a value that it lists from an old one.
    pub fn lacks_uses(&self) -> bool {
        self.version < VERSION && !self.findings.is_empty()
    }

    /// Says of each finding whether it is known. A crash that confirms a known static finding is.
    pub fn mark(mut self, program: &Program, findings: &mut [Finding]) {
        if self.version < VERSION {
            return findings.iter_mut().for_each(|it| it.in_baseline = Some(self.lists_by_position(it)));
        }
        let is_listed =
            Vec::from_iter(findings.iter().map(|it| it.ids().any(|id| self.findings.contains_key(id))));
        // Of two findings that read alike, the one whose ID is listed is the old one.
        let mut order = Vec::from_iter((0..findings.len()).filter(|&it| findings[it].status.is_left_open()));
        order.sort_by_key(|&index| !is_listed[index]);
        let (mut is_known, mut taken) = (is_listed, FxHashSet::default());
        for index in order {
            let finding = &findings[index];
            let is_listed_crash =
                finding.evidence == Evidence::Fuzzer && self.findings.contains_key(&finding.id);
            let mut parts = parts(program, finding);
            // A crash has its site in its ID.
            parts.retain(|(counted, _)| {
                !is_listed_crash || finding.site.as_ref().is_none_or(|it| *counted != used(finding, it))
            });
            is_known[index] = (is_listed_crash || !finding.causes.is_empty()) && self.take(parts, &mut taken);
        }
        findings
            .iter_mut()
            .zip(is_known)
            .for_each(|(finding, is_known)| finding.in_baseline = Some(is_known));
    }

    /// Takes all of `parts` that are not `taken` yet off the counts, or none if one is lacking.
    fn take<'a>(&mut self, parts: Vec<(Counted<'a>, String)>, taken: &mut FxHashSet<Counted<'a>>) -> bool {
        let mut own = Vec::new();
        for (counted, key) in parts.into_iter().filter(|(counted, _)| !taken.contains(counted)) {
            let Some(count) = self.counts(counted).get_mut(&key).filter(|count| **count > 0) else {
                own.into_iter().for_each(|(counted, key)| *self.counts(counted).entry(key).or_default() += 1);
                return false;
            };
            *count -= 1;
            own.push((counted, key));
        }
        taken.extend(own.into_iter().map(|(counted, _)| counted));
        true
    }

    fn counts(&mut self, counted: Counted) -> &mut Counts {
        match counted {
            Counted::Cause(_) => &mut self.causes,
            Counted::Use(..) => &mut self.uses,
        }
    }

    /// For version 1. An ID that is made of a call's position may be another call's by now, so the description has to fit too.
    fn lists_by_position(&self, finding: &Finding) -> bool {
        finding.ids().any(|id| self.findings.contains_key(id))
            || finding
                .former_ids
                .iter()
                .filter_map(|id| self.findings.get(id))
                .any(|listed| finding.places().any(|place| *listed == describe(place)))
    }
}

fn description(finding: &Finding) -> String {
    finding.site.as_ref().map_or("not placed".into(), describe)
}

fn describe(place: &Place) -> String {
    format!("{}: {} in {}", place.file, place.unit.as_deref().unwrap_or("a value"), place.function)
}

fn used<'a>(finding: &'a Finding, place: &'a Place) -> Counted<'a> {
    Counted::Use(finding.entry.as_deref(), &place.file, place.span)
}

/// The finding's causes and uses, each once, and each with the key under which it is counted.
fn parts<'a>(program: &Program, finding: &'a Finding) -> Vec<(Counted<'a>, String)> {
    let (entry, mut seen) = (finding.entry.as_deref().unwrap_or("a crash"), FxHashSet::default());
    let causes = finding.causes.iter().map(|it| (Counted::Cause(&it.id), it.key.clone()));
    let uses = finding.places().map(|place| {
        (used(finding, place), format!("{entry} in {}: {}", place.function, use_shape(program, place)))
    });
    causes.chain(uses).filter(|(counted, _)| seen.insert(*counted)).collect()
}
