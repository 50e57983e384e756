//! Asks the prover about the sinks that one arrival reaches, and keeps those that no check closes.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::crossing::Arrival;
use super::doubt::{self, Doubt};
use super::fact::Part;
use super::follow::{Reach, Sink, follow};
use super::limits::{LIMITS, Limits, MESSAGE_LIMITS, MOST_FIELDS, MOST_HASTY_EXPRESSIONS};
use super::scope::Scope;
use crate::analysis::classify;
use crate::analysis::site::{self, Site};
use crate::c::{Point, UseKind, library};
use crate::checks::proof::{Target, Verdict, copied, lineages, prove, prove_untested};

use crate::finding::{Check, Gap, Place, Role};

/// A sink whose requirements are not proved.
pub struct Hit {
    pub node: usize,
    pub part: Part,
    pub site: Site,
    pub check: Check,
    pub gap: Option<Gap>,
    /// The callee has no source, and is only taken to rely on the value.
    pub is_assumed: bool,
    /// Its tests may be enough. The proof of that was given up.
    pub is_unproved: bool,
    /// A layer has copied the string, and its NULL cannot get here. Only the text can be at fault, as where a search fails.
    pub is_of_text: bool,
    /// It only lacks a proof. That is told apart on a platform alone.
    pub is_doubtful: bool,
    /// Where the tests are that fall short.
    pub tests: Vec<Place>,
}

impl Hit {
    pub fn can_crash(&self) -> bool {
        self.gap != Some(Gap::OnlyMapped)
    }
}

pub fn open_uses(scope: &Scope, arrival: &Arrival) -> (Reach, Vec<Hit>) {
    let compartment = scope.interface.attack.compartment;
    if compartment.is_on_platform()
        && arrival.call.is_some()
        && scope.interface.is_received(arrival.entry, None).is_some()
    {
        return search(scope, arrival, &MESSAGE_LIMITS);
    }
    let mut found = search(scope, arrival, &LIMITS[0]);
    for limits in LIMITS[1..].iter().filter(|_| !compartment.is_on_platform()) {
        let files =
            || FxHashSet::from_iter(found.0.nodes.iter().map(|it| it.body.function.source.name)).len();
        if is_undecided(scope, &found.0, &found.1) && files() <= limits.files {
            let (function, entry) = (arrival.function.name, arrival.entry);
            tracing::debug!(%function, %entry, facts = limits.facts[0], "searching with wider limits");
            found = search(scope, arrival, limits);
        }
    }
    found
}

fn search(scope: &Scope, arrival: &Arrival, limits: &Limits) -> (Reach, Vec<Hit>) {
    let attempt = |is_thorough| {
        let mut reach = follow(scope, arrival, limits, is_thorough);
        let hits = judge(scope, arrival, &mut reach);
        (reach, hits)
    };
    // If all the uses that came first are guarded, the others decide.
    let (reach, hits) = attempt(scope.interface.attack.compartment.is_on_platform());
    let is_field = |it: Part| matches!(it, Part::Field { .. });
    let is_reported = |&part: &Part| {
        hits.iter()
            .filter(|it| it.can_crash())
            .any(|it| it.part == part || (is_field(it.part) && is_field(part)))
    };
    if scope.extent.is_hasty || reach.full_parts.iter().all(is_reported) {
        (reach, hits)
    } else {
        attempt(true)
    }
}

/// Whether a limit has ended the search before it found an open use. A run with a focus leaves that to the next.
pub fn is_undecided(scope: &Scope, reach: &Reach, hits: &[Hit]) -> bool {
    reach.is_cut_short && !hits.iter().any(Hit::can_crash) && scope.extent.focus.is_none()
}

fn judge(scope: &Scope, arrival: &Arrival, reach: &mut Reach) -> Vec<Hit> {
    let used_pointers = FxHashSet::from_iter(reach.sinks.iter().filter_map(|it| it.addition));
    let (mut indexes, mut judged) = (FxHashMap::default(), Vec::new());
    let mut functions = reach.route.stages.iter().map(|it| &it.function);
    let has_check = reach.nodes.iter().any(|it| it.fact.taint.is_text)
        && (copied(scope.interface, &reach.route).is_some()
            || functions.any(|own| {
                own.calls().any(|it| {
                    scope.interface.contracts.is_check(own, it)
                        || own.callee(it).is_some_and(|it| it == library::COPY)
                })
            }));
    for index in 0..reach.sinks.len() {
        let (node, used) = (&reach.nodes[reach.sinks[index].node], reach.sinks[index].used);
        let (function, taint) = (node.body.function.clone(), node.fact.taint);
        if reach.sinks[index].is_followed == Some(true) && used_pointers.contains(&index) {
            continue;
        }
        // A copy of a string that nothing checks adds nothing to its finding.
        if taint.is_text && !has_check {
            continue;
        }
        let is_number = is_indirect(reach, &reach.sinks[index]) || Target::takes_number(&function, used);
        let (stage, roots) = (reach.route.stage(&function), reach.roots(taint.part));
        let target = *indexes.entry((stage, used, roots, is_number)).or_insert_with(|| {
            let requirements = reach.sinks[index].requirements.all.clone();
            reach.route.targets.push(Target {
                stage,
                used,
                roots,
                requirements,
                is_number,
                is_filled: taint.is_unended,
            });
            reach.route.targets.len() - 1
        });
        judged.push((index, target));
    }
    if judged.is_empty() || scope.extent.is_cancelled() {
        return Vec::new();
    }
    let is_on_platform = scope.interface.attack.compartment.is_on_platform();
    reach.route.most_values = if is_on_platform { u32::MAX } else { MOST_FIELDS as u32 + 2 };
    let mut moves = vec![usize::MAX; reach.route.targets.len()];
    for &(sink, target) in &judged {
        moves[target] = moves[target].min(reach.nodes[reach.sinks[sink].node].moves);
    }
    let doubt = is_on_platform.then(|| Doubt::new(scope, &mut reach.route, moves));
    let size = || reach.route.stages.iter().map(|it| it.function.ast.exprs().len()).sum::<usize>();
    let prove = if scope.extent.is_hasty && size() > MOST_HASTY_EXPRESSIONS { prove_untested } else { prove };
    let (mut proof, mut hits) = (prove(scope.interface, &reach.route), Vec::<Hit>::new());
    doubt.iter().for_each(|it| it.retry(scope, &reach.route, &mut proof));
    let verdicts = &proof.verdicts;
    // It takes gigabytes of text to make a string's length wrap.
    let is_string = arrival.function.unit.is_string(&arrival.ty);
    let is_copied = copied(scope.interface, &reach.route).is_some();
    let lineages = if is_copied { lineages(scope.interface, &reach.route) } else { Vec::new() };
    let place = |target: usize| {
        let Target { stage, used, roots, .. } = reach.route.targets[target];
        (stage, used.at, roots)
    };
    let direct =
        judged.iter().filter(|it| !is_indirect(reach, &reach.sinks[it.0]) && verdicts[it.1].is_open());
    let direct = FxHashSet::from_iter(direct.map(|it| place(it.1)));
    for (index, target) in judged {
        // An access that names the value is reported there, and not where its pointer was made.
        if is_indirect(reach, &reach.sinks[index]) && direct.contains(&place(target)) {
            continue;
        }
        let is_unproved = verdicts[target] == Verdict::Unproved;
        let gap = match verdicts[target] {
            Verdict::Open(gap) => gap,
            Verdict::OnlyMapped => Some(Gap::OnlyMapped),
            Verdict::Unproved => None,
            // The prover has lost sight of a value that does get there. Not each use of a block relies on its size, though,
            // nor each use of a text on its length.
            Verdict::Unrelated if reach.nodes[reach.sinks[index].node].fact.taint.is_null => continue,
            Verdict::Unrelated if !is_indirect(reach, &reach.sinks[index]) => None,
            _ => continue,
        };
        let is_assumed = reach.sinks[index].requirements.is_assumed;
        // How much of a linear memory an offset needs is known only at the access.
        let addition = reach.sinks[index].addition.filter(|&it| {
            !scope.interface.attack.compartment.is_wasm2c() || reach.sinks[it].is_followed.is_none()
        });
        let &Sink { node, used, .. } = &reach.sinks[addition.unwrap_or(index)];
        let function = &reach.nodes[node].body.function;
        let role = if let UseKind::Argument(_) = used.kind { Role::Forward } else { Role::Consume };
        let usage = site::usage(function, used);
        let site =
            Site { function: function.clone(), unit: used.operand, used: Some(used), role, usage, hop: 0 };
        let part = reach.nodes[node].fact.taint.part;
        let is_of_text = is_copied
            && match part {
                Part::Whole => {
                    is_indirect(reach, &reach.sinks[index])
                        || gap == Some(Gap::ShortCheck)
                        || lineages[target].is_none_or(|it| !it.can_be_null)
                }
                part => part == Part::Element && gap != Some(Gap::Null),
            }
            && !matches!(gap, Some(Gap::Format | Gap::WrongCheck | Gap::OnlyMapped));
        let check = classify::check(&site);
        let roots = reach.route.targets[target].roots;
        // A walk through a block is seldom seen to keep to the count that has sized it.
        let is_of_block =
            addition.is_some_and(|it| reach.sinks[it].is_followed.is_none()) && gap != Some(Gap::Overflow);
        let is_doubtful = doubt.as_ref().is_some_and(|it| {
            // Nor is the test of an index still known where another function uses the element.
            let stage = reach.route.stages.iter().position(|it| Arc::ptr_eq(&it.function, function));
            let elsewhere = stage.filter(|&it| it != reach.route.targets[target].stage);
            is_of_block
                || elsewhere.is_some_and(|own| it.is_tested_at(&reach.route, target, (own, used.at)))
                || (is_unproved && reach.nodes[node].fact.taint.is_null)
                || doubt::is_length_of_its_memory(reach, &reach.sinks[index])
                || (is_string && part == Part::Whole && gap == Some(Gap::Overflow))
                || it.is_doubtful(scope, &reach.route, &proof, target)
        });
        let tests = match is_on_platform && !is_doubtful {
            true => doubt::faulty_tests(scope, reach, &proof, roots, gap, reach.nodes[node].distance > 0),
            false => Vec::new(),
        };
        hits.push(Hit {
            node,
            part,
            check,
            site,
            gap,
            is_assumed,
            is_unproved,
            is_of_text,
            is_doubtful,
            tests,
        });
    }
    // A value with a use that can crash is reported for that.
    let crashing = FxHashSet::from_iter(hits.iter().filter(|it| it.can_crash()).map(|it| it.part));
    hits.retain(|it| it.can_crash() || !crashing.contains(&it.part));
    without_repeats(hits, is_on_platform)
}

/// Whether the use is of a pointer that the value was added to, of a text that it was copied into, or of memory that holds it.
fn is_indirect(reach: &Reach, sink: &Sink) -> bool {
    let taint = reach.nodes[sink.node].fact.taint;
    sink.addition.is_some() || taint.is_text || taint.is_window
}

/// A pointer that has been dereferenced on every path to another dereference is reported at the first alone.
/// With `tells_writes`, a read does not stand for a later write.
fn without_repeats(mut hits: Vec<Hit>, tells_writes: bool) -> Vec<Hit> {
    let mut first: FxHashMap<_, Vec<_>> = FxHashMap::default();
    hits.sort_by_key(|it| (it.node, it.site.unit));
    hits.retain(|Hit { node, site, .. }| {
        let Some(used) = site.used.filter(|it| matches!(it.kind, UseKind::Deref { .. })) else { return true };
        let is_write = tells_writes && used.kind == UseKind::Deref { is_write: true };
        let (graph, earlier) = (site.function.graph(), first.entry((*node, is_write)).or_default());
        let point = graph.point(used.operand);
        let is_new = earlier.is_empty() || graph.connects(Point::ENTRY, point, |it| earlier.contains(&it));
        earlier.extend(is_new.then_some(point));
        is_new
    });
    hits
}
