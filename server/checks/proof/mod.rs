//! Proves that the uses of a hostile value get what they require, by running the functions on its `route` with
//! symbols for values. `docs/static.md` says what counts as a proof.
//!
//! A `state` is one path: cells of memory that hold `linear` sums of `symbols`, and the `facts` about those.
//! A `run` takes it through `statements`, `expressions` and `calls`, as far as they are in the `slice`, with
//! C's `arithmetic` and its `memory`. `paths` and `merge` keep the states few, and `stored` sums up what outlives
//! them. At each use, `judge` compares the state with the requirements, and `gaps` names what is missing.
//! `outlook` spares most pointers a run, and `effort` limits the others. `callers` tests what a proof assumes.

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
mod library;
mod linear;
mod memory;
mod merge;
mod outlook;
mod paths;
mod route;
mod run;
mod slice;
mod state;
mod statements;
mod stored;
mod symbols;

use self::effort::Mode;
use self::outlook::{Guard, Outlook, needs_check, outlooks};
pub use self::route::{Project, Route, Source, Target, Verdict};
use self::run::Run;
pub use self::slice::Indexes;
pub use self::symbols::Roots;
use crate::finding::Gap;

/// The verdict on each of the route's targets.
pub fn prove(project: &dyn Project, route: &Route) -> Vec<Verdict> {
    let (function, stages, uses) = (route.stages[0].function.name, route.stages.len(), route.targets.len());
    let _span = tracing::debug_span!("prove", %function, call = ?route.source.call(), stages, uses).entered();
    let known = match route.crash {
        // The route of a crash leaves out the copies that do not lead to it, and so their tests.
        Some(_) => vec![Outlook { verdict: Verdict::Unreached, guard: Guard::Check }; uses],
        None => outlooks(project, route),
    };
    if known.iter().all(|it| it.verdict.is_open()) {
        return known.iter().map(|it| it.verdict).collect();
    }
    let (mut verdicts, mut assumed) = Run::new(project, route, known.clone(), Mode::Plain).finish();
    let only = |is_pending: &dyn Fn(usize) -> bool| {
        let verdict = |it| if is_pending(it) { Verdict::Unreached } else { Verdict::Unproved };
        Vec::from_iter(known.iter().enumerate().map(|(it, known)| Outlook { verdict: verdict(it), ..*known }))
    };
    // A test that stands right before its use needs little of what is around it.
    let found = route
        .targets
        .iter()
        .zip(&verdicts)
        .filter(|it| matches!(it.1, Verdict::Open(_)))
        .fold(0, |all, it| all | it.0.roots);
    let is_promising = |it: usize| {
        let target = &route.targets[it];
        let least = if target.roots & found == 0 && !needs_check(route, target) {
            Guard::Comparison
        } else {
            Guard::Check
        };
        verdicts[it] == Verdict::Unproved && known[it].guard >= least
    };
    let retried = Vec::from_iter((0..uses).filter(|&it| is_promising(it)));
    if !retried.is_empty() {
        let coarse = Run::new(project, route, only(&|it| retried.contains(&it)), Mode::Coarse).finish();
        for index in retried.into_iter().filter(|&it| coarse.0[it] == Verdict::Met) {
            (verdicts[index], assumed[index]) = (Verdict::Met, coarse.1[index]);
        }
    }
    // What is met only if shared memory keeps its value between the test and the use is fetched twice.
    if route.stages.iter().any(|it| !it.shared.is_empty()) && verdicts.contains(&Verdict::Met) {
        let strict =
            Run::new(project, route, only(&|it| verdicts[it] == Verdict::Met), Mode::Refetching).finish().0;
        for (verdict, strict) in verdicts.iter_mut().zip(strict).filter(|it| *it.0 == Verdict::Met) {
            *verdict = if let Verdict::Open(_) = strict {
                Verdict::Open(Some(Gap::Refetched))
            } else {
                verdict.and(strict)
            };
        }
    }
    let doubted = Vec::from_iter((0..uses).filter(|&it| assumed[it] && verdicts[it] == Verdict::Met));
    if !doubted.is_empty() {
        let wider = callers::with_callers(project, route, &doubted);
        let refuted = Run::new(project, &wider, only(&|it| doubted.contains(&it)), Mode::Refuting).finish().0;
        for index in doubted.into_iter().filter(|&it| matches!(refuted[it], Verdict::Open(_))) {
            verdicts[index] = refuted[index];
        }
    }
    // No proof would have cleared a pointer with no test before it.
    for (index, verdict) in verdicts.iter_mut().enumerate().filter(|it| *it.1 == Verdict::Unproved) {
        if known[index].guard == Guard::None && needs_check(route, &route.targets[index]) {
            *verdict = Verdict::Open(None);
        }
    }
    verdicts
}
