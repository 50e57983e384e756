//! The findings that a project has accepted for now, so that only new ones fail a check.
//!
//! A finding is known if the baseline has its crossings and all of its uses. Both are counted, so that a second
//! call or use that reads like an accepted one is new. A finding does not list every use: one of a
//! pointer stands for those after it, and a long list is cut. So the accesses to memory that its functions make with
//! the value are counted too.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::analysis::use_shape;
use crate::c::{ExprId, ExprKind, Function, Program};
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
    #[serde(default)]
    accesses: Counts,
}

/// What findings can have in common, and so is counted once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// By the static finding's ID.
    Cause(&'a str),
    Use(Option<&'a str>, &'a str, Span),
    /// By the entry, the file, the function and the expression.
    Access(Option<&'a str>, &'a str, &'a str, ExprId),
}

impl Baseline {
    pub fn of(program: &Program, findings: &[Finding]) -> Self {
        let mut baseline = Self { version: VERSION, ..Self::default() };
        let mut seen = FxHashSet::default();
        for finding in findings.iter().filter(|it| it.is_left_open()) {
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
        let mut order = Vec::from_iter((0..findings.len()).filter(|&it| findings[it].is_left_open()));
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
            Counted::Access(..) => &mut self.accesses,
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

/// The finding's causes, uses and accesses, each once, and each with the key under which it is counted.
fn parts<'a>(program: &Program, finding: &'a Finding) -> Vec<(Counted<'a>, String)> {
    let (entry, mut seen) = (finding.entry.as_deref().unwrap_or("a crash"), FxHashSet::default());
    let causes = finding.causes.iter().map(|it| (Counted::Cause(&it.id), it.key.clone()));
    let uses = finding.places().map(|place| {
        (used(finding, place), format!("{entry} in {}: {}", place.function, use_shape(program, place)))
    });
    // A guard reads memory too, and must not make its own finding new.
    let mut units = FxHashSet::default();
    let places = finding.places().filter(|_| finding.status.needs_guard());
    let accesses = places.filter(|it| units.insert((&it.file, &it.function, &it.unit))).flat_map(|place| {
        accesses(program, place).unwrap_or_default().into_iter().map(move |(expr, kind)| {
            let counted = Counted::Access(finding.entry.as_deref(), &place.file, &place.function, expr);
            (counted, format!("{entry} in {}: {kind}", place.function))
        })
    });
    causes.chain(uses).chain(accesses).filter(|(counted, _)| seen.insert(*counted)).collect()
}

/// Each access to memory that the function at `place` makes with that place's unit, as a "read" or a "write".
fn accesses(program: &Program, place: &Place) -> Option<Vec<(ExprId, &'static str)>> {
    let function = &*program.function_at(program.source(&place.file)?, place.span.start)?;
    let unit = function.path(function.find(place.span, place.unit.as_ref()?)?)?;
    let mentions = function.ast.exprs().filter(|(it, _)| function.path(*it).as_ref() == Some(&unit));
    let accesses = mentions.filter_map(|(mention, _)| {
        let is_arithmetic = |it: &ExprId| {
            matches!(function[*it].kind, ExprKind::Cast(..) | ExprKind::Binary("+" | "-" | "*", ..))
        };
        let access = function.ancestors(mention).skip(1).find(|it| !is_arithmetic(it))?;
        let is_access = matches!(
            function[access].kind,
            ExprKind::Index { .. } | ExprKind::Deref(_) | ExprKind::Member { is_arrow: true, .. }
        );
        is_access.then(|| (access, if is_written(function, access) { "write" } else { "read" }))
    });
    Some(accesses.collect())
}

/// Whether `expr` is the target of an assignment or a step, or a part of that target.
fn is_written(function: &Function, expr: ExprId) -> bool {
    function.ancestors(expr).zip(function.ancestors(expr).skip(1)).any(|(inner, outer)| {
        matches!(function[outer].kind, ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } if target == inner)
    })
}
