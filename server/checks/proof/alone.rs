//! Proves a use from the few statements before it, with any value for the subject. That is how a guard still counts
//! in a function that is too long to run.

use std::sync::Arc;

use smallvec::smallvec;

use super::route::{Target, Verdict};
use super::run::{Frame, Run};
use super::state::Path;
use crate::c::{ExprId, Function, StmtId, StmtKind};

/// How many statements before the use are run, and how many blocks around it are tried.
const MOST_BEFORE: usize = 3;
const MOST_BLOCKS: usize = 2;

impl Run<'_> {
    /// Whether the target is met whatever comes earlier, as `table[n & 7]` is.
    pub fn is_met_alone(&mut self, index: usize) -> bool {
        let Target { stage, used, .. } = self.route.targets[index];
        let function = &self.route.stages[stage].function;
        let whole = function.ancestors(used.at).last().unwrap_or(used.at);
        self.is_met_by(index, |run| _ = run.evaluate(function, whole, Path::default()))
            || stretches(function, used.at).any(|stretch| {
                self.is_met_by(index, |run| {
                    stretch
                        .iter()
                        .fold(smallvec![Path::default()], |paths, &it| run.statement(function, it, paths));
                })
            })
    }

    fn is_met_by(&mut self, index: usize, run: impl FnOnce(&mut Self)) -> bool {
        let stage = self.route.targets[index].stage;
        let (function, first_symbol) =
            (Arc::as_ptr(&self.route.stages[stage].function) as usize, self.symbols.next());
        self.effort.start_root(self.mode);
        self.frames = vec![Frame { stage: Some(stage), function, first_symbol, ..Frame::default() }];
        (self.root, self.verdicts[index], self.assumed[index]) = (stage, Verdict::Unreached, false);
        run(self);
        self.verdicts[index] == Verdict::Met && !self.assumed[index] && !self.effort.is_exhausted()
    }
}

/// Runs of statements that end with the one around `expr`, and that control can enter only at their start.
/// The shortest come first.
fn stretches(function: &Function, expr: ExprId) -> impl Iterator<Item = &[StmtId]> {
    let in_block = |own: StmtId| {
        let StmtKind::Block(ref all) = function[function[own].parent?].kind else { return None };
        let end = all.iter().position(|&it| it == own)? + 1;
        let closed =
            all[..end].iter().rev().take(MOST_BEFORE + 1).take_while(|&&it| !can_be_entered(function, it));
        Some(&all[end - closed.count()..end])
    };
    let longest = function.statements_around(expr).filter_map(in_block).take(MOST_BLOCKS);
    longest.flat_map(|all| (0..all.len()).rev().map(|start| &all[start..]))
}

fn can_be_entered(function: &Function, statement: StmtId) -> bool {
    match function[statement].kind {
        StmtKind::Label(_) | StmtKind::Case(_) | StmtKind::Directive(_) => true,
        ref kind => kind.children().into_iter().any(|it| can_be_entered(function, it)),
    }
}
