//! Where a route tests its subject, as far as the flow graphs tell without a run.

use super::layer;
use super::outlook::{Kind, kind_of};
use super::route::{Project, Route};
use super::symbols::Roots;
use crate::c::{ExprId, Point};

pub struct Tested {
    /// The subject's values that some comparison on the route speaks of.
    pub compared: Roots,
    /// Those that an oracle, a validator or a contract of the crossing speaks of.
    pub checked: Roots,
    /// For each stage, the reads in such tests.
    tests: Vec<Vec<(ExprId, Roots)>>,
}

impl Tested {
    pub fn of(project: &dyn Project, route: &Route) -> Self {
        let checked = if layer::is_checked(project, route) { Route::WHOLE } else { 0 };
        let mut tested = Self { compared: 0, checked, tests: vec![Vec::new(); route.stages.len()] };
        for (index, stage) in route.stages.iter().enumerate() {
            for (&read, &roots) in
                stage.reads.iter().filter(|it| *it.1 != 0 && !stage.function.is_asserted(*it.0))
            {
                match kind_of(project, stage, read) {
                    Some(Kind::Check | Kind::VectorCheck) => tested.checked |= roots,
                    Some(Kind::Comparison) => tested.compared |= roots,
                    _ => continue,
                }
                tested.tests[index].push((read, roots));
            }
        }
        tested
    }

    /// Whether a test in the same function can come before `at`.
    pub fn is_tested_in(&self, route: &Route, (stage, at): (usize, ExprId), roots: Roots) -> bool {
        let graph = route.stages[stage].function.graph();
        let mut own = self.tests[stage].iter().filter(|it| it.1 & roots != 0);
        own.any(|it| graph.connects(graph.point(it.0), graph.point(at), |_| false))
    }

    /// Whether some chain of up to `depth` callers leads to `at` with no test that could turn the value away.
    pub fn is_untested(
        &self,
        route: &Route,
        (stage, at): (usize, ExprId),
        roots: Roots,
        depth: usize,
    ) -> bool {
        let own = &route.stages[stage];
        let (function, graph) = (&*own.function, own.function.graph());
        let has_test =
            |stage| route.below(stage).iter().any(|&it| self.tests[it].iter().any(|it| it.1 & roots != 0));
        // A callee's answer keeps nothing from a use that runs whatever that is.
        let can_refuse = |call: ExprId| {
            let (asked, used) = (graph.point(call), graph.point(at));
            function.is_result_used(call)
                && graph.connects(asked, used, |_| false)
                && graph.connects(asked, Point::EXIT, |it| it == used)
        };
        let mut helpers = own.calls.iter().filter(|it| *it.0 != at && can_refuse(*it.0));
        if self.is_tested_in(route, (stage, at), roots)
            || helpers.any(|it| it.1.iter().any(|it| has_test(it.stage)))
        {
            return false;
        }
        self.arrives_untested(route, stage, roots, depth)
    }

    /// Whether some such chain enters the function of `stage`.
    pub fn arrives_untested(&self, route: &Route, stage: usize, roots: Roots, depth: usize) -> bool {
        let all = route
            .stages
            .iter()
            .enumerate()
            .flat_map(|(index, it)| it.calls.iter().map(move |it| (index, it)));
        let mut callers = all.filter(|(_, (_, edges))| edges.iter().any(|it| it.stage == stage)).peekable();
        depth == 0
            || callers.peek().is_none()
            || callers.any(|(caller, (&call, _))| self.is_untested(route, (caller, call), roots, depth - 1))
    }
}
