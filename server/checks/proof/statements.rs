//! Takes paths through statements.

use std::mem::{replace, take};
use std::rc::Rc;

use smallvec::smallvec;

use super::judge::Operands;
use super::memory::keeps_value;
use super::paths::Heads;
use super::run::Run;
use super::state::{Path, Paths, Scalar, State, Value};
use super::symbols::Roots;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, VarId};
use crate::checks::first_mention;

/// A state with more inequalities than this is cleared of those that no longer matter.
const MANY_FACTS: usize = 24;

/// The parts of a loop of any kind.
#[derive(Clone, Copy)]
struct Loop {
    before: Option<ExprId>,
    body: StmtId,
    step: Option<ExprId>,
    after: Option<ExprId>,
}

impl Run<'_> {
    /// Gives the paths that come out at the statement's end. It runs with no path too, as a jump can lead into it.
    pub fn statement(&mut self, function: &Function, id: StmtId, mut paths: Paths) -> Paths {
        if self.effort.is_exhausted() {
            return Paths::new();
        }
        let repeat = |before, body, step, after| Loop { before, body, step, after };
        if matches!(function[id].kind, StmtKind::Goto(_) | StmtKind::Break | StmtKind::Continue) {
            self.clean_up(function, &paths, |var| !matches!(&function[function.body].kind, StmtKind::Block(all) if declares(function, all, var)));
        }
        match function[id].kind {
            StmtKind::Block(ref all) => return self.block(function, all, paths),
            StmtKind::Expr(expr) => return self.run(function, expr, paths),
            StmtKind::Declare(ref vars) => {
                return vars.iter().fold(paths, |paths, &it| self.declare(function, it, paths));
            }
            StmtKind::If { condition, then, otherwise } => {
                // A constant can be another one in another build.
                let count = paths.len();
                let outer = self.compared.take();
                let (yes, no) = match function.constant(condition) {
                    Some(_) => (paths.clone(), paths),
                    None => self.condition(function, condition, paths),
                };
                let compared = replace(&mut self.compared, outer);
                if function.break_test(id).is_some() {
                    self.frame().breaks_on = either(self.frame().breaks_on, compared);
                }
                let is_tested = self.is_run(condition);
                let branches = [(Some(then), yes), (otherwise, no)].map(|(branch, paths)| match branch {
                    Some(branch) => {
                        let paths = self.statement(function, branch, paths);
                        self.unless_fatal(function, branch, paths, is_tested)
                    }
                    None => paths,
                });
                return self.join(branches.into_iter().flatten(), count);
            }
            StmtKind::While { condition, body } => {
                return self.repeat(function, id, repeat(Some(condition), body, None, None), paths);
            }
            StmtKind::DoWhile { body, condition } => {
                return self.repeat(function, id, repeat(None, body, None, Some(condition)), paths);
            }
            StmtKind::For { init, condition, step, body } => {
                let first = self.frame().declared.len();
                let paths = init.into_iter().fold(paths, |paths, it| self.statement(function, it, paths));
                let mut paths = self.repeat(function, id, repeat(condition, body, step, None), paths);
                self.clean_up(function, &paths, |var| declares(function, init.as_slice(), var));
                self.release_declared(first, &mut paths);
                return paths;
            }
            StmtKind::Switch { value, body } => return self.switch(function, value, body, paths),
            StmtKind::Case(label) => {
                let count = paths.len();
                let entering = self.case(function, id, label);
                return self.join(paths.into_iter().chain(entering), count);
            }
            StmtKind::Label(name) => {
                let (count, jumps) = (paths.len(), &mut self.frame().jumps);
                let entering = Vec::from_iter(jumps.extract_if(.., |it| it.0 == name).flat_map(|it| it.1));
                return self.join(paths.into_iter().chain(entering), count);
            }
            StmtKind::Goto(name) if !paths.is_empty() => self.frame().jumps.push((name, take(&mut paths))),
            StmtKind::Break => self.frame().breaks.extend(take(&mut paths)),
            StmtKind::Continue => self.frame().continues.extend(take(&mut paths)),
            StmtKind::Return(value) => self.give_back(function, value, take(&mut paths)),
            StmtKind::Goto(_) | StmtKind::Directive(_) | StmtKind::Empty => {}
        }
        paths
    }

    /// The paths that meet after a branch. They are merged if they are more than the `count` before it.
    pub fn join(&mut self, all: impl Iterator<Item = Path>, count: usize) -> Paths {
        let mut paths = Paths::new();
        all.for_each(|path| paths.extend((!paths.iter().any(|it| Rc::ptr_eq(it, &path))).then_some(path)));
        if paths.len() > count { self.merge(paths, self.most_paths()) } else { paths }
    }

    fn block(&mut self, function: &Function, all: &[StmtId], mut paths: Paths) -> Paths {
        let first = self.frame().declared.len();
        // For each `#if` around: the paths that enter it until an `#else` takes them, and those that have left it.
        let mut conditionals: Vec<(Paths, Paths)> = Vec::new();
        for (index, &id) in all.iter().enumerate() {
            paths = match (&function[id].kind, conditionals.last_mut()) {
                (StmtKind::Directive("if"), _) => {
                    conditionals.push((paths.clone(), Paths::new()));
                    paths
                }
                (&StmtKind::Directive(word @ ("elif" | "else")), Some((entering, left))) => {
                    left.extend(paths);
                    if word == "else" { take(entering) } else { entering.clone() }
                }
                (StmtKind::Directive(_), Some(_)) => {
                    let (entering, left) = conditionals.pop().unwrap_or_default();
                    self.join(paths.into_iter().chain(entering).chain(left), 1)
                }
                _ => self.statement(function, id, paths),
            };
            let ends_case = all
                .get(index + 1)
                .is_none_or(|&it| matches!(function[it].kind, StmtKind::Break | StmtKind::Case(_)));
            let is_tested = ends_case && self.frame().switches.last().is_some_and(|it| it.0.is_some());
            paths = self.unless_fatal(function, id, paths, is_tested);
        }
        paths.extend(conditionals.into_iter().flat_map(|it| it.1));
        self.clean_up(function, &paths, |var| declares(function, all, var));
        self.release_declared(first, &mut paths);
        paths
    }

    /// Ends the paths after a branch whose last call never returns. That is only looked up after a test that matters.
    fn unless_fatal(
        &mut self,
        function: &Function,
        mut last: StmtId,
        mut paths: Paths,
        is_tested: bool,
    ) -> Paths {
        while is_tested && !paths.is_empty() {
            match function[last].kind {
                StmtKind::Block(ref all) if !all.is_empty() => last = all[all.len() - 1],
                StmtKind::DoWhile { body, condition } if function.constant(condition) == Some(0) => {
                    last = body
                }
                StmtKind::Expr(call) => {
                    let is_fatal = self.project.never_returns(function, call)
                        || paths.iter().all(|it| self.is_fatal_with_constants(function, call, it));
                    if is_fatal {
                        paths.drain(..).for_each(|path| self.stop(function, call, &path));
                    }
                    break;
                }
                _ => break,
            }
        }
        paths
    }

    fn release_declared(&mut self, first: usize, paths: &mut Paths) {
        let declared = &self.frames[self.frames.len() - 1].declared[first..];
        if !declared.is_empty() {
            paths
                .iter_mut()
                .for_each(|path| State::release(path, &self.symbols, |it| declared.contains(&it)));
        }
    }

    fn is_run(&self, expr: ExprId) -> bool {
        self.frames.last().and_then(|it| it.slice.as_ref()?.skipped(expr)).is_none()
    }

    /// Steps over a full expression that is not in the slice, and returns whether it has.
    fn skip(&mut self, function: &Function, expr: ExprId, paths: &mut Paths) -> bool {
        if paths.is_empty() {
            return true;
        }
        let slice = self.frame().slice.clone();
        let Some(full) = slice.as_ref().and_then(|it| it.skipped(expr)) else {
            let first = self.frame().first_symbol;
            for path in
                paths.iter_mut().filter(|it| it.facts.inequalities.len() + it.written.len() > MANY_FACTS)
            {
                Rc::make_mut(path).drop_dead_facts(&self.symbols, first);
            }
            return false;
        };
        // As in `(trap(), 0)`, a call that never returns can be an operand.
        let is_sure = |&call: &ExprId| {
            function
                .ancestors(call)
                .skip(1)
                .all(|it| matches!(function[it].kind, ExprKind::Comma(..) | ExprKind::Cast(..)))
        };
        let graph = function.graph();
        if let Some(&call) =
            full.calls.iter().find(|it| is_sure(it) && graph.successors(graph.point(**it)).is_empty())
        {
            paths.drain(..).for_each(|path| self.stop(function, call, &path));
        }
        for path in paths {
            if full.calls_unknown {
                self.call_unknown(function, &full.calls, path);
            }
            // The caller of this function may know more of a field than its slice does.
            self.forget(path, |_, cell| {
                cell.key.is_some_and(|it| it.can_last() && full.writes.contains(&it))
            });
        }
        true
    }

    /// Evaluates a full expression for its effects.
    fn run(&mut self, function: &Function, expr: ExprId, mut paths: Paths) -> Paths {
        if self.skip(function, expr, &mut paths) {
            return paths;
        }
        let count = paths.len();
        let results = Vec::from_iter(paths.into_iter().flat_map(|path| self.evaluate(function, expr, path)));
        self.join(results.into_iter().map(|it| it.0), count)
    }

    /// The paths on which a full expression is true, and those on which it is false.
    fn condition(&mut self, function: &Function, expr: ExprId, mut paths: Paths) -> (Paths, Paths) {
        match function.constant(expr) {
            Some(0) => (Paths::new(), paths),
            Some(_) => (paths, Paths::new()),
            None if self.skip(function, expr, &mut paths) => (paths.clone(), paths),
            None => self.test_all(function, expr, paths),
        }
    }

    fn declare(&mut self, function: &Function, var: VarId, mut paths: Paths) -> Paths {
        let init = function[var].init;
        if paths.is_empty()
            || keeps_value(function, var)
            || init.is_some_and(|it| self.skip(function, it, &mut paths))
        {
            return paths;
        }
        let (place, count) = (self.variable(function, var), paths.len());
        let first = self.frame().declared.len();
        let address = place.pointer.number.symbols();
        self.frame().declared.extend(address);
        self.release_declared(first, &mut paths);
        let Some(init) = init else { return paths };
        let all = paths
            .into_iter()
            .flat_map(|path| self.initialize(function, &place, &function[var].ty, init, path));
        let all = Vec::from_iter(all);
        self.join(all.into_iter(), count)
    }

    fn give_back(&mut self, function: &Function, value: Option<ExprId>, mut paths: Paths) {
        let ty = Scalar::of(&function.unit, &function.returns);
        if let Some(value) = value {
            let (slot, mut all) = (self.slot(None), Paths::new());
            for path in paths {
                for (mut path, result) in self.evaluate_as(function, value, ty, path) {
                    self.judge_result(function, value, &result, &mut path);
                    self.put_slot(&mut path, &slot, result);
                    all.push(path);
                }
            }
            paths = all;
        }
        let (most, returns) = (self.most_paths(), &mut self.frame().returns);
        returns.extend(paths);
        if returns.len() > 4 * most {
            let all = take(returns);
            self.frame().returns = self.merge(all, most);
        }
    }

    fn judge_result(&mut self, function: &Function, expr: ExprId, result: &Value, path: &mut Path) {
        if self.frame().stage.is_some_and(|it| self.targets.contains_key(&(it, expr))) {
            let given = function.parameters.iter().zip(self.frame().arguments.clone());
            let named = given.filter_map(|(&var, value)| Some((first_mention(function, var)?, value)));
            let (operands, values): (Vec<_>, Vec<_>) =
                [(expr, result.clone())].into_iter().chain(named).unzip();
            self.judge(function, expr, path, Operands::Returned(&operands, &values));
        }
    }

    fn switch(&mut self, function: &Function, value: ExprId, body: StmtId, mut paths: Paths) -> Paths {
        let (count, is_run) = (paths.len(), !self.skip(function, value, &mut paths));
        let slot = self.slot(Some(value));
        if is_run {
            for path in take(&mut paths) {
                for (mut path, value) in self.evaluate(function, value, path) {
                    self.put_slot(&mut path, &slot, value);
                    paths.push(path);
                }
            }
        }
        let outer = take(&mut self.frame().breaks);
        self.frame().switches.push((is_run.then_some(value), paths));
        let mut ended = self.statement(function, body, Paths::new());
        if labels(function, body).iter().all(Option::is_some) {
            ended.extend(self.unmatched(function, body));
        }
        self.frame().switches.pop();
        ended.extend(replace(&mut self.frame().breaks, outer));
        ended.iter_mut().for_each(|path| State::release(path, &self.symbols, |it| slot.factor(it) != 0));
        self.join(ended.into_iter(), count)
    }

    fn case(&mut self, function: &Function, id: StmtId, label: Option<ExprId>) -> Paths {
        let Some(label) = label else {
            let mut around = std::iter::successors(function[id].parent, |&it| function[it].parent);
            let body = around.find_map(|it| match function[it].kind {
                StmtKind::Switch { body, .. } => Some(body),
                _ => None,
            });
            return body.map(|it| self.unmatched(function, it)).unwrap_or_default();
        };
        let (value, paths) = self.frame().switches.last().cloned().unwrap_or_default();
        let Some(value) = value else { return paths };
        paths.into_iter().flat_map(|path| self.match_label(function, value, label, path).0).collect()
    }

    /// The paths that no case of the innermost `switch` takes.
    fn unmatched(&mut self, function: &Function, body: StmtId) -> Paths {
        let (value, paths) = self.frame().switches.last().cloned().unwrap_or_default();
        let Some(value) = value else { return paths };
        labels(function, body).into_iter().flatten().take(MANY_FACTS).fold(paths, |paths, label| {
            paths.into_iter().flat_map(|path| self.match_label(function, value, label, path).1).collect()
        })
    }

    fn match_label(
        &mut self,
        function: &Function,
        value: ExprId,
        label: ExprId,
        path: Path,
    ) -> (Paths, Paths) {
        let slot = self.slot(Some(value));
        let Some(value) = path.cell(&slot, false).map(|it| it.value.clone()) else {
            return (smallvec![path.clone()], smallvec![path]);
        };
        let tests: &[_] = match function[label].kind {
            ExprKind::Binary("...", low, high) => &[(">=", low), ("<=", high)],
            _ => &[("==", label)],
        };
        let (mut yes, mut no): (Paths, _) = (smallvec![path], Paths::new());
        for &(operator, limit) in tests {
            for (path, limit) in
                Vec::from_iter(take(&mut yes).into_iter().flat_map(|it| self.evaluate(function, limit, it)))
            {
                let outcomes = self.compare(operator, &value, &limit, path);
                yes.extend(outcomes.0);
                no.extend(outcomes.1);
            }
        }
        (yes, no)
    }

    fn repeat(&mut self, function: &Function, id: StmtId, parts: Loop, paths: Paths) -> Paths {
        let (count, first) = (paths.len(), self.frame().declared.len());
        let outer = (take(&mut self.frame().breaks), take(&mut self.frame().continues));
        let mut heads = Heads::new(&paths, self.symbols.next());
        let (mut exits, around) = self.turn(function, parts, &mut heads, first, paths);
        if self.frame().slice.as_ref().is_none_or(|it| it.holds(id)) {
            self.come_around(&mut heads, around);
            while let Some((head, path)) = heads.next().filter(|_| !self.effort.is_exhausted()) {
                let (exits, around) = self.turn(function, parts, &mut heads, first, smallvec![path]);
                heads.set_exits(head, exits);
                self.come_around(&mut heads, around);
            }
            exits.extend(heads.finish(&mut self.symbols));
        } else if parts.before.is_some_and(|it| function.constant(it).is_none()) {
            exits.extend(around);
        }
        (self.frame().breaks, self.frame().continues) = outer;
        self.join(exits.into_iter(), count)
    }

    /// Takes the paths that have come around to the head of their loop.
    pub fn come_around(&mut self, heads: &mut Heads, paths: Paths) {
        self.count_merging(&paths);
        heads.absorb(&mut self.symbols, &mut self.stored, paths, self.effort.width().heads);
    }

    /// One turn of a loop. Gives the paths that leave it, and those that come around.
    fn turn(
        &mut self,
        function: &Function,
        parts: Loop,
        heads: &mut Heads,
        first: usize,
        paths: Paths,
    ) -> (Paths, Paths) {
        let mut exits = Paths::new();
        let mut test = |run: &mut Self, condition: Option<ExprId>, paths: Paths| {
            let Some(condition) = condition else { return paths };
            run.compared = None;
            let (yes, no) = run.condition(function, condition, paths);
            heads.limit = either(heads.limit, run.compared);
            exits.extend(no);
            yes
        };
        let paths = test(self, parts.before, paths);
        let count = paths.len();
        let outer = self.frame().breaks_on.take();
        let ended = self.statement(function, parts.body, paths);
        let breaks_on = replace(&mut self.frame().breaks_on, outer);
        let continued = take(&mut self.frame().continues);
        let paths = self.join(ended.into_iter().chain(continued), count);
        let paths = parts.step.into_iter().fold(paths, |paths, it| self.run(function, it, paths));
        let mut around = test(self, parts.after, paths);
        heads.limit = either(heads.limit, breaks_on);
        exits.extend(take(&mut self.frame().breaks));
        self.release_declared(first, &mut exits);
        self.release_declared(first, &mut around);
        self.frame().declared.truncate(first);
        (exits, around)
    }
}

fn either(a: Option<Roots>, b: Option<Roots>) -> Option<Roots> {
    a.into_iter().chain(b).reduce(|a, b| a | b)
}

/// Those of one `switch`, where `None` is its `default`.
fn labels(function: &Function, statement: StmtId) -> Vec<Option<ExprId>> {
    match function[statement].kind {
        StmtKind::Case(label) => vec![label],
        StmtKind::Switch { .. } => Vec::new(),
        ref kind => kind.children().into_iter().flat_map(|it| labels(function, it)).collect(),
    }
}

fn declares(function: &Function, statements: &[StmtId], var: VarId) -> bool {
    statements.iter().any(|&it| matches!(&function[it].kind, StmtKind::Declare(vars) if vars.contains(&var)))
}
