//! The first run of a route, and the further ones, each for a few of its verdicts.

use super::callers::with_callers;
use super::effort::Mode;
use super::layer;
use super::outlook::{Guard, Outlook, has_closing_test, needs_check};
use super::route::{Project, Route, Target, Verdict, WrappedTest};
use super::run::Run;
use crate::c::ExprKind;
use crate::finding::Gap;

/// A value with more uses than this is seldom harmless in each.
const MOST_ALONE: usize = 16;

pub struct Review<'a> {
    project: &'a dyn Project,
    route: &'a Route,
    outlooks: Vec<Outlook>,
    pub verdicts: Vec<Verdict>,
    pub wrapped_tests: Vec<WrappedTest>,
    /// The targets that are met only if the victim's own limits are right.
    assumed: Vec<bool>,
    /// Those that are met however often the subject is fetched.
    met_alone: Vec<usize>,
}

impl<'a> Review<'a> {
    /// Runs the route. The uses that an oracle before them proves are settled first, which takes far fewer steps.
    pub fn first_run(project: &'a dyn Project, route: &'a Route, outlooks: Vec<Outlook>) -> Self {
        let verdicts = outlooks.iter().map(|it| it.verdict).collect();
        let mut review = Self {
            project,
            route,
            outlooks,
            verdicts,
            wrapped_tests: Vec::new(),
            assumed: Vec::new(),
            met_alone: Vec::new(),
        };
        let mut pending = review.outlooks.clone();
        let same = review.select(|it| is_layers_pointer(&route.targets[it], route, &pending[it]));
        let near = review.select(|it| {
            route.targets[it].stage == 0 && !same.contains(&it) && layer::is_checked(project, route)
        });
        let mut by_layer = review.met_alone(&same, |run, it| run.is_met_in_place(it));
        by_layer.extend(
            review.met_alone(&near[..near.len().min(MOST_ALONE)], |run, it| run.is_met_since_crossing(it)),
        );
        by_layer.retain(|it| it.1 == Verdict::Met);
        by_layer.iter().for_each(|it| pending[it.0].verdict = Verdict::Unproved);
        let checked = review.select(|it| pending[it].guard == Guard::Check && !pending[it].verdict.is_open());
        let mut met = review.met_alone(&checked, |run, it| run.is_met_by_oracle(it));
        // A check of ownership further back may close what the nearest oracle does not.
        let may_close = met.iter().any(|it| it.1 != Verdict::Met)
            && (layer::is_checked(project, route)
                || route.stages.iter().any(|it| has_closing_test(project, it)));
        for &(index, verdict) in &met {
            if verdict == Verdict::Met || !may_close {
                pending[index].verdict = Verdict::Unproved;
            }
        }
        let mut run = Run::new(project, route, pending, Mode::Plain);
        (review.verdicts, review.assumed) = run.finish();
        review.wrapped_tests = run.wrapped_tests;
        met.retain(|&(index, _)| review.verdicts[index] != Verdict::Met);
        review.settle([by_layer, met].concat());
        review
    }

    /// Those of the `pending` targets that cannot crash by `is_met`, each with its verdict.
    fn met_alone(
        &self,
        pending: &[usize],
        is_met: impl Fn(&mut Run, usize) -> bool,
    ) -> Vec<(usize, Verdict)> {
        if pending.is_empty() {
            return Vec::new();
        }
        let mut run = self.run(self.route, pending, Mode::Alone);
        // Each stretch is run for one target, and what it makes of the others means nothing.
        let mut met = Vec::new();
        for &target in pending {
            if is_met(&mut run, target) {
                met.push((target, run.verdicts[target]));
            }
        }
        met
    }

    fn settle(&mut self, met: Vec<(usize, Verdict)>) {
        for (index, verdict) in met {
            (self.verdicts[index], self.assumed[index]) = (verdict, false);
            self.met_alone.push(index);
        }
    }

    fn select(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.verdicts.len()).filter(|&it| is_wanted(it)).collect()
    }

    /// A run that judges the `pending` targets alone.
    fn run<'r>(&'r self, route: &'r Route, pending: &[usize], mode: Mode) -> Run<'r> {
        let mut outlooks =
            Vec::from_iter(self.outlooks.iter().map(|it| Outlook { verdict: Verdict::Unproved, ..*it }));
        pending.iter().for_each(|&it| outlooks[it].verdict = Verdict::Unreached);
        Run::new(self.project, route, outlooks, mode)
    }

    /// Tries again, with less of the code around them, the uses that were given up and can decide a finding.
    pub fn retry_unproved(&mut self) {
        let route = self.route;
        // No proof would have cleared a pointer with no test before it.
        let is_pointer = |it: usize| needs_check(route, &route.targets[it]);
        for index in self.select(|it| {
            self.verdicts[it] == Verdict::Unproved && self.outlooks[it].guard == Guard::None && is_pointer(it)
        }) {
            self.verdicts[index] = Verdict::Open(None);
        }
        let open = route.targets.iter().zip(&self.verdicts).filter(|it| matches!(it.1, Verdict::Open(_)));
        let found = open.fold(0, |all, it| all | it.0.roots);
        let is_deciding = |it: usize| route.targets[it].roots & found == 0 && !is_pointer(it);

        let is_checked = |it: usize| self.outlooks[it].guard == Guard::Check;
        let mut alone =
            self.select(|it| self.verdicts[it] == Verdict::Unproved && (is_deciding(it) || is_checked(it)));
        alone.truncate(MOST_ALONE);
        self.settle(self.met_alone(&alone, |run, it| run.is_met_alone(it)));

        let least = |it: usize| if is_deciding(it) { Guard::Comparison } else { Guard::Check };
        let guarded =
            self.select(|it| self.verdicts[it] == Verdict::Unproved && self.outlooks[it].guard >= least(it));
        if !guarded.is_empty() {
            let (verdicts, assumed) = self.run(route, &guarded, Mode::Coarse).finish();
            for index in guarded.into_iter().filter(|&it| verdicts[it].cannot_crash()) {
                (self.verdicts[index], self.assumed[index]) = (verdicts[index], assumed[index]);
            }
        }
    }

    /// Names the gap of the uses of a layer's pointer that a test for NULL would close.
    pub fn name_null_gaps(&mut self) {
        let unnamed = self.select(|it| {
            matches!(self.verdicts[it], Verdict::Unproved | Verdict::Unrelated | Verdict::Open(None))
                && is_layers_pointer(&self.route.targets[it], self.route, &self.outlooks[it])
        });
        self.outlooks.iter_mut().flat_map(|it| &mut it.lineage).for_each(|it| it.can_be_null = false);
        for (index, _) in self.met_alone(&unnamed, |run, it| run.is_met_in_place(it)) {
            self.verdicts[index] = Verdict::Open(Some(Gap::Null));
        }
    }

    /// What is met only if shared memory keeps its value between the test and the use is fetched twice.
    pub fn find_double_fetches(&mut self) {
        let met = self.select(|it| self.verdicts[it].cannot_crash() && !self.met_alone.contains(&it));
        if met.is_empty() || self.route.stages.iter().all(|it| it.shared.is_empty()) {
            return;
        }
        let verdicts = self.run(self.route, &met, Mode::Refetching).finish().0;
        for index in met {
            self.verdicts[index] = match verdicts[index] {
                Verdict::Open(_) => Verdict::Open(Some(Gap::Refetched)),
                other => other.and(self.verdicts[index]),
            };
        }
    }

    pub fn test_assumptions(&mut self) {
        let doubted = self.select(|it| self.verdicts[it].cannot_crash() && self.assumed[it]);
        if doubted.is_empty() {
            return;
        }
        let wider = with_callers(self.project, self.route, &doubted);
        let verdicts = self.run(&wider, &doubted, Mode::Refuting).finish().0;
        for index in doubted.into_iter().filter(|&it| matches!(verdicts[it], Verdict::Open(_))) {
            self.verdicts[index] = verdicts[index];
        }
    }
}

/// Whether the use is of the very pointer that a layer has checked, at no offset that earlier statements decide.
fn is_layers_pointer(Target { stage, used, .. }: &Target, route: &Route, outlook: &Outlook) -> bool {
    let function = &route.stages[*stage].function;
    outlook.lineage.is_some_and(|it| it.is_same)
        && !used.is_changed
        && !matches!(function[used.at].kind, ExprKind::Index { index, .. } if function.constant(index).is_none())
}
