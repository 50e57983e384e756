//! Proves that the uses of a hostile value get what they require, by running the functions on its `route` with
//! symbols for values. `docs/static.md` says what counts as a proof.
//!
//! A `state` is one path: cells of memory that hold `linear` sums of `symbols`, and the `facts` about those.
//! A `run` takes it through `statements`, `expressions` and `calls`, as far as they are in the `slice`, with
//! C's `arithmetic` and its `memory`. `paths` and `merge` keep the states few, and `stored` sums up what outlives
//! them. At each use, `judge` compares the state with the requirements, and `gaps` names what is missing.
//! `layer` adds what a boundary layer has checked, and `lineage` finds where that pointer goes.
//! `tested` tells where the tests are, `outlook` spares most pointers a run, and `effort` limits the others. `review` goes over the verdicts again, with `alone` and `callers`.

mod alone;
mod arithmetic;
mod callers;
mod calls;
mod effort;
mod elimination;
mod expressions;
mod facts;
mod gaps;
mod judge;
mod key;
mod layer;
mod left;
mod library;
mod lineage;
mod linear;
mod memory;
mod merge;
mod module;
mod outlook;
mod paths;
mod review;
mod route;
mod run;
mod shared;
mod slice;
mod state;
mod statements;
mod stored;
mod symbols;
mod tested;

use self::effort::Mode;
pub use self::layer::{clause_of, copied, lineages};
use self::outlook::{Guard, Outlook, outlooks};
use self::review::Review;
pub use self::route::{Cleanup, Project, Proof, Route, Source, Stage, Target, Verdict, WrappedTest};
use self::run::Run;
pub use self::slice::Indexes;
pub use self::symbols::Roots;
pub use self::tested::Tested;

pub fn prove(project: &dyn Project, route: &Route) -> Proof {
    let (function, stages, uses) = (route.stages[0].function.name, route.stages.len(), route.targets.len());
    let _span = tracing::debug_span!("prove", %function, call = ?route.source.call(), stages, uses).entered();
    // The route of a crash leaves out the copies that do not lead to it, and so their tests.
    let mut outlooks = match route.crash {
        Some(_) => vec![Outlook { verdict: Verdict::Unreached, guard: Guard::Check, lineage: None }; uses],
        None => outlooks(project, route),
    };
    if layer::is_checked(project, route) {
        for (outlook, lineage) in outlooks.iter_mut().zip(lineages(project, route)) {
            // Where the lineage settles what the layer has checked, a run has only the host's own tests to find.
            let least = if lineage.is_some() || copied(project, route).is_some() {
                Guard::Comparison
            } else {
                Guard::Check
            };
            *outlook = Outlook { verdict: Verdict::Unreached, guard: outlook.guard.max(least), lineage };
        }
    }
    for (outlook, _) in outlooks.iter_mut().zip(&route.is_near).filter(|it| !it.1) {
        outlook.guard = Guard::None;
    }
    if outlooks.iter().all(|it| it.verdict.is_open()) {
        return Proof { verdicts: outlooks.iter().map(|it| it.verdict).collect(), wrapped_tests: Vec::new() };
    }
    let mut review = Review::first_run(project, route, outlooks);
    review.retry_unproved();
    review.find_double_fetches();
    review.test_assumptions();
    review.name_null_gaps();
    Proof { verdicts: review.verdicts, wrapped_tests: review.wrapped_tests }
}

/// The verdicts of `prove` that take no run: those of pointers that nothing checks. The rest are left `Unreached`.
pub fn prove_untested(project: &dyn Project, route: &Route) -> Proof {
    let is_checked = layer::is_checked(project, route);
    let verdict = |it: Outlook| if is_checked { Verdict::Unreached } else { it.verdict };
    Proof { verdicts: outlooks(project, route).into_iter().map(verdict).collect(), wrapped_tests: Vec::new() }
}

/// Judges `targets`, which are all in one stage, by that function and its callees alone. What is met there is met
/// whoever calls it. What is open there may still be tested by each caller.
pub fn prove_isolated(project: &dyn Project, route: &Route, targets: &[usize]) -> Proof {
    let ignored = Outlook { verdict: Verdict::Unproved, guard: Guard::Check, lineage: None };
    let mut outlooks = vec![ignored; route.targets.len()];
    targets.iter().for_each(|&it| outlooks[it].verdict = Verdict::Unreached);
    let mut run = Run::new(project, route, outlooks, Mode::Isolated);
    run.isolate(route.targets[targets[0]].stage);
    Proof { verdicts: run.verdicts, wrapped_tests: run.wrapped_tests }
}
