//! Proves a use from the few statements before it, with any value for the subject. That is how a guard still counts
//! in a function that is too long to run.

use std::sync::Arc;

use smallvec::smallvec;

use super::route::{Target, Verdict};
use super::run::{Frame, Run};
use super::state::Path;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind};
use crate::checks::oracle::is_oracle;

/// How many statements before the use are run, and how many blocks around it are tried.
const MOST_BEFORE: usize = 3;
const MOST_BLOCKS: usize = 2;
/// How many of the oracles before the use a longer run may start at.
const MOST_ORACLES: usize = 8;

impl Run<'_> {
    /// Whether the target is met whatever comes earlier, as `table[n & 7]` is.
    pub fn is_met_alone(&mut self, index: usize) -> bool {
        let Target { stage, used, .. } = self.route.targets[index];
        let function = &self.route.stages[stage].function;
        let whole = function.ancestors(used.at).last().unwrap_or(used.at);
        self.is_met_by(index, |run| _ = run.evaluate(function, whole, Path::default()))
            || stretches(function, used.at, used.operand).any(|stretch| {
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
/// They are a few statements long, or else start where an oracle checks one of the variables in `operand`.
fn stretches(function: &Function, expr: ExprId, operand: ExprId) -> impl Iterator<Item = &[StmtId]> {
    let in_block = |own: StmtId| {
        let StmtKind::Block(ref all) = function[function[own].parent?].kind else { return None };
        let end = all.iter().position(|&it| it == own)? + 1;
        let closed = all[..end].iter().rev().take_while(|&&it| !can_be_entered(function, it));
        Some(&all[end - closed.count()..end])
    };
    let tails = |all| (0..<[StmtId]>::len(all)).rev().map(move |start| &all[start..]);
    let longest = Vec::from_iter(function.statements_around(expr).filter_map(in_block));
    let short =
        longest.clone().into_iter().take(MOST_BLOCKS).flat_map(move |all| tails(all).take(MOST_BEFORE + 1));
    let checking = checking_statements(function, operand);
    let long = longest.into_iter().flat_map(tails).filter(move |it| checking.contains(&it[0]));
    short.chain(long.take(MOST_ORACLES))
}

fn checking_statements(function: &Function, operand: ExprId) -> Vec<StmtId> {
    let variables = |expr: ExprId| {
        let span = function[expr].span;
        function.ast.exprs().filter_map(move |(_, it)| match it.kind {
            ExprKind::Local(var) if span.contains(it.span) => Some(var),
            _ => None,
        })
    };
    let oracles = function.calls().filter(|&it| function.callee(it).is_some_and(|name| is_oracle(&name)));
    let checking = oracles.filter(|&call| variables(call).any(|var| variables(operand).any(|it| it == var)));
    checking.filter_map(|it| function[it].stmt).collect()
}

fn can_be_entered(function: &Function, statement: StmtId) -> bool {
    match function[statement].kind {
        StmtKind::Label(_) | StmtKind::Case(_) | StmtKind::Directive(_) => true,
        ref kind => kind.children().into_iter().any(|it| can_be_entered(function, it)),
    }
}
