//! Picks the few expressions of a function that bear on the subject. The prover steps over all others.

use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::key::Key;
use super::route::Cleanup;
use super::symbols::Roots;
use crate::c::{ExprId, ExprKind, Function, StmtId, StmtKind, Type};
use crate::checks::built_in;

/// The other tests of a variable that decides whether the subject is used are run, unless it has more mentions than this.
const MOST_MENTIONS: usize = 12;

/// By the address of the parsed function, which each keeps alive.
#[derive(Default)]
pub struct Indexes(DashMap<usize, Arc<Index>, FxBuildHasher>);

/// An expression that is no part of another.
pub struct FullExpression {
    root: ExprId,
    /// Each with whether it is a number.
    mentions: SmallVec<[(Key, bool); 2]>,
    pub writes: SmallVec<[Key; 1]>,
    pub calls: SmallVec<[ExprId; 4]>,
    /// Some of its calls go to functions that have no contract, or that are given code to run.
    pub calls_unknown: bool,
    is_condition: bool,
    /// It is a condition, holds a comparison, or calls a function of the project's.
    may_test: bool,
}

/// Which full expressions of a function name and change what.
pub struct Index {
    function: Arc<Function>,
    all: Vec<FullExpression>,
    /// For each expression, the full one that it is part of.
    owners: Vec<u32>,
    mentioned_in: FxHashMap<Key, SmallVec<[u32; 4]>>,
    written_in: FxHashMap<Key, SmallVec<[u32; 4]>>,
    /// The calls that get a pointer, and may write through it.
    lent_to: FxHashMap<Key, SmallVec<[ExprId; 4]>>,
    /// The variables and the fields that a statement's branches set to constants, or count up.
    flags: FxHashMap<StmtId, Vec<Key>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    None,
    /// It changes something that a more relevant expression reads.
    Support,
    /// It tests a number that the subject is used with.
    Test,
    /// It decides whether the subject's expressions run.
    Control,
    /// It holds the subject, or an answer about it.
    Subject,
}

pub struct Slice {
    index: Arc<Index>,
    relevance: Vec<Relevance>,
    statements: Vec<bool>,
    /// The places that the slice reads.
    read: FxHashSet<Key>,
}

impl Indexes {
    pub fn of(&self, function: &Arc<Function>) -> Arc<Index> {
        let key = Arc::as_ptr(function) as usize;
        let known = self.0.get(&key).map(|it| it.clone());
        known.unwrap_or_else(|| {
            let index = Arc::new(Index::new(function));
            self.0.entry(key).or_insert(index).clone()
        })
    }
}

fn condition_of(function: &Function, statement: StmtId) -> Option<ExprId> {
    match function[statement].kind {
        StmtKind::If { condition, .. }
        | StmtKind::While { condition, .. }
        | StmtKind::DoWhile { condition, .. }
        | StmtKind::Switch { value: condition, .. } => Some(condition),
        StmtKind::For { condition, .. } => condition,
        _ => None,
    }
}

impl Index {
    fn new(function: &Arc<Function>) -> Self {
        let (all, mentioned_in, written_in, lent_to, flags) = Default::default();
        let owners = vec![0; function.ast.exprs().len()];
        let mut index =
            Self { function: function.clone(), all, owners, mentioned_in, written_in, lent_to, flags };
        // What stands in GNU's `({ ... })` is part of the expression around it.
        let mut blocks: FxHashMap<StmtId, u32> = FxHashMap::default();
        for (id, expr) in function.ast.exprs().rev() {
            let block = || function.statements_around(id).find_map(|it| blocks.get(&it).copied());
            let owner = expr.parent.map(|it| index.owners[usize::from(it)]).or_else(block);
            let owner = owner.unwrap_or_else(|| {
                let is_condition = expr.stmt.is_some_and(|it| condition_of(function, it) == Some(id));
                let (mentions, writes, calls, calls_unknown) = Default::default();
                let full = FullExpression {
                    root: id,
                    mentions,
                    writes,
                    calls,
                    calls_unknown,
                    is_condition,
                    may_test: is_condition,
                };
                index.all.push(full);
                index.all.len() as u32 - 1
            });
            if let ExprKind::Block(block) = expr.kind {
                blocks.insert(block, owner);
            }
            index.owners[usize::from(id)] = owner;
            index.add(function, id, owner);
        }
        for (var, init) in function.ast.vars().filter_map(|(id, var)| Some((id, var.init?))) {
            index.add_write(Some(Key::Variable(var)), index.owners[usize::from(init)]);
        }
        index.all.shrink_to_fit();
        index
    }

    fn add(&mut self, function: &Function, id: ExprId, owner: u32) {
        match function[id].kind {
            ExprKind::Assign { target, value, .. } => {
                self.add_write(Key::behind(function, target), owner);
                if function.constant(value).is_some()
                    || matches!(function[function.uncast(value)].kind, ExprKind::String(_))
                {
                    self.add_flag(function, target);
                }
            }
            ExprKind::Step { target, .. } => {
                self.add_write(Key::behind(function, target), owner);
                self.add_flag(function, target);
            }
            ExprKind::AddressOf(target) => self.add_write(Key::behind(function, target), owner),
            ExprKind::Call { ref arguments, .. } => {
                let is_known = function.callee(id).is_some_and(|it| built_in(&it).is_some())
                    && !function.passes_code(id);
                self.all[owner as usize].calls.push(id);
                self.all[owner as usize].calls_unknown |= !is_known;
                self.all[owner as usize].may_test |= function.callee(id).is_some_and(|name| {
                    let is_helper = || {
                        function.source.defines(name)
                            && function.signature(id).is_none_or(|it| !it.is_variadic)
                    };
                    built_in(&name).map_or_else(is_helper, |it| it.is_check() || it.computed().is_some())
                });
                for &argument in arguments {
                    let Some(key) = Key::behind(function, argument) else { continue };
                    match function.unit.resolve(&function.type_of(function.uncast(argument))) {
                        Type::Array(..) => self.add_write(Some(key), owner),
                        Type::Pointer(_) => self.lent_to.entry(key).or_default().push(id),
                        _ => {}
                    }
                }
            }
            ExprKind::Binary("==" | "!=" | "<" | ">" | "<=" | ">=" | "&&" | "||", ..)
            | ExprKind::Unary("!", _)
            | ExprKind::Conditional { .. } => self.all[owner as usize].may_test = true,
            _ => {
                let is_callee = |it: ExprId| {
                    matches!(function[it].kind, ExprKind::Call { callee, .. } if callee == id)
                        && function.callee(it).is_some()
                };
                // The old value of a sum matters only where the sum itself does.
                let is_result = |it: ExprId| {
                    matches!(function[it].kind, ExprKind::Assign { target, .. } if target == id)
                        && matches!(function[id].kind, ExprKind::Local(_))
                        && function[it].parent.is_none()
                        && !self.all[owner as usize].is_condition
                        && function[it].stmt.is_some_and(|it| matches!(function[it].kind, StmtKind::Expr(_)))
                        && function.unit.is_integer(&function.type_of(id))
                };
                let Some(key) = Key::named(function, id)
                    .filter(|_| !function[id].parent.is_some_and(|it| is_callee(it) || is_result(it)))
                else {
                    return;
                };
                let mentions = &mut self.all[owner as usize].mentions;
                if mentions.iter().all(|it| it.0 != key) {
                    mentions.push((key, function.unit.is_integer(&function.type_of(id))));
                    self.mentioned_in.entry(key).or_default().push(owner);
                }
            }
        }
    }

    fn add_flag(&mut self, function: &Function, target: ExprId) {
        let branching = function.statements_around(target).find(|&it| condition_of(function, it).is_some());
        if let Some((branching, key)) = branching.zip(Key::named(function, target)) {
            self.flags.entry(branching).or_default().push(key);
        }
    }

    fn add_write(&mut self, key: Option<Key>, owner: u32) {
        if let Some(key) = key.filter(|it| !self.all[owner as usize].writes.contains(it)) {
            self.all[owner as usize].writes.push(key);
            self.written_in.entry(key).or_default().push(owner);
        }
    }

    fn owner(&self, expr: ExprId) -> u32 {
        self.owners[usize::from(expr)]
    }
}

/// What the route says of one function.
pub struct Interest<'a> {
    /// The expressions that can hold the subject.
    pub reads: &'a FxHashMap<ExprId, Roots>,
    /// Whether a call is known to change what its pointer arguments lead to.
    pub writes_through: &'a dyn Fn(ExprId) -> bool,
    /// Whether a call can be one of a helper that checks its arguments.
    pub may_check: &'a dyn Fn(ExprId) -> bool,
    /// Whether anything on the route looks at the function's result.
    pub gives_result: bool,
    /// The variables that are read as their scope ends.
    pub cleaned_up: &'a [Cleanup],
    /// The crossing at which the subject arrives.
    pub source: Option<ExprId>,
    /// Whether the conditions of loops, and those around the subject's expressions, are run too.
    pub has_control: bool,
    /// Whether it matters to other functions what is stored in such a place.
    pub is_watched: &'a dyn Fn(Key) -> bool,
}

/// The work of finding a slice.
struct Search<'a> {
    index: &'a Index,
    writes_through: &'a dyn Fn(ExprId) -> bool,
    /// The full expressions that can hold the subject, each with the places that it is read from.
    holders: FxHashMap<u32, SmallVec<[Key; 2]>>,
    /// Those of them whose own value can be the subject.
    copies: FxHashSet<u32>,
    pending: Vec<(u32, Relevance)>,
    /// The keys whose readers or writers have been given some relevance.
    tracked: FxHashSet<(Key, u8)>,
    linked: FxHashSet<Key>,
    may_check: &'a dyn Fn(ExprId) -> bool,
    has_control: bool,
    /// The full expression that does nothing but take the subject. The numbers that it hands over do not matter.
    arrival: Option<u32>,
}
impl Search<'_> {
    /// Takes in all that changes the key.
    fn track(&mut self, key: Key) {
        if self.tracked.insert((key, Relevance::Support as u8)) {
            let index = self.index;
            let calls =
                index.lent_to.get(&key).into_iter().flatten().filter(|&&it| (self.writes_through)(it));
            let writers = index.written_in.get(&key).into_iter().flatten().copied();
            let all = writers.chain(calls.map(|&it| index.owner(it)));
            self.pending.extend(all.map(|it| (it, Relevance::Support)));
        }
    }

    /// Takes in the tests of the key or, for the subject's, all that reads it.
    fn watch(&mut self, key: Key, relevance: Relevance) {
        if self.tracked.insert((key, relevance as u8)) {
            for &reader in self.index.mentioned_in.get(&key).into_iter().flatten() {
                if relevance == Relevance::Subject {
                    self.pending.push((reader, relevance));
                } else if self.index.all[reader as usize].may_test {
                    self.pending.push((reader, Relevance::Test));
                }
            }
        }
    }

    /// Takes in whatever tests or copies the subject in the same places as a full expression that holds it.
    fn link(&mut self, id: u32) {
        let index = self.index;
        let keys = self.holders.get(&id).into_iter().flatten().chain(&index.all[id as usize].writes);
        for &key in keys.filter(|&&it| self.linked.insert(it)) {
            let others = [&index.mentioned_in, &index.written_in]
                .into_iter()
                .filter_map(|it| it.get(&key))
                .flatten()
                .copied();
            let matters = |&it: &u32| {
                let full = &index.all[it as usize];
                self.holders.contains_key(&it)
                    && (full.may_test
                        || !full.writes.is_empty()
                        || full.calls.iter().any(|&it| (self.may_check)(it)))
            };
            self.pending.extend(others.filter(matters).map(|it| (it, Relevance::Subject)));
        }
    }

    fn take(&mut self, full: &FullExpression, relevance: Relevance) {
        let (index, function) = (self.index, &*self.index.function);
        let is_arrival = self.arrival == Some(index.owner(full.root));
        for &(key, is_number) in full.mentions.iter().filter(|it| !(is_arrival && it.1)) {
            self.track(key);
            let is_local = matches!(key, Key::Variable(_)) && index.mentioned_in[&key].len() <= MOST_MENTIONS;
            if is_number && (relevance == Relevance::Subject || (relevance == Relevance::Control && is_local))
            {
                self.watch(key, Relevance::Control);
            }
        }

        if relevance < Relevance::Test {
            return;
        }
        // Answers are kept in variables, and the branches of a test set flags.
        let can_answer = full.may_test || full.calls_unknown || self.copies.contains(&index.owner(full.root));
        for &key in full.writes.iter().filter(|_| can_answer) {
            match key {
                Key::Variable(var) if !function.unit.is_pointer(&function[var].ty) => {
                    self.watch(key, relevance.max(Relevance::Control))
                }
                Key::Variable(_) | Key::Field(_) => self.watch(key, Relevance::Control),
                _ => {}
            }
        }
        let branching = function[full.root].stmt.filter(|_| full.is_condition);
        for &flag in branching.and_then(|it| index.flags.get(&it)).into_iter().flatten() {
            self.watch(flag, Relevance::Control);
        }
        // Each case of a `switch` on some other value would be a path of its own, and seldom tell anything.
        let is_switch = |it: StmtId| matches!(function[it].kind, StmtKind::Switch { .. });
        let around = function.statements_around(full.root).filter(|&it| !is_switch(it));
        let conditions = around.filter_map(|it| condition_of(function, it));
        let conditions = conditions.filter(|_| relevance == Relevance::Subject && self.has_control);
        self.pending.extend(conditions.map(|it| (index.owner(it), Relevance::Control)));
    }
}

impl Slice {
    /// The `seeds` are the expressions that have to be run.
    pub fn new(index: Arc<Index>, seeds: impl Iterator<Item = ExprId>, interest: &Interest) -> Self {
        let function = &*index.function;
        let mut holders: FxHashMap<u32, SmallVec<[Key; 2]>> = FxHashMap::default();
        let is_other_value = |it: ExprId| {
            matches!(function[it].kind, ExprKind::Index { .. } | ExprKind::Deref(_) | ExprKind::Member { .. })
        };
        let copies = interest.reads.keys().filter(|&&it| !function.ancestors(it).skip(1).any(is_other_value));
        let copies = copies.map(|&it| index.owner(it)).collect();
        for &read in interest.reads.keys() {
            holders.entry(index.owner(read)).or_default().extend(Key::behind(function, read));
        }
        let is_stored = |&it: &u32| index.all[it as usize].writes.iter().any(|&it| (interest.is_watched)(it));
        let stores = holders.keys().copied().filter(is_stored);
        let seeds = FxHashSet::from_iter(seeds.map(|it| index.owner(it)));
        let is_alone = |&call: &ExprId| {
            let mut around = function.ancestors(call).skip(1);
            around.all(|it| {
                matches!(function[it].kind, ExprKind::Cast(..) | ExprKind::Assign { operator: "=", .. })
            })
        };
        let arrival =
            interest.source.filter(is_alone).map(|it| index.owner(it)).filter(|it| !seeds.contains(it));
        let source = interest.source.map(|it| index.owner(it));
        let all = seeds.iter().copied().chain(stores).chain(source).map(|it| (it, Relevance::Subject));
        let results = function
            .returned_values()
            .filter(|_| interest.gives_result)
            .map(|it| (index.owner(it), Relevance::Support));
        let (pending, writes_through) = (results.chain(all).collect(), interest.writes_through);
        let (tracked, linked) = Default::default();
        let mut search = Search {
            index: &index,
            writes_through,
            holders,
            copies,
            pending,
            tracked,
            linked,
            has_control: interest.has_control,
            may_check: interest.may_check,
            arrival,
        };
        let pointers = function.parameters.iter().filter(|&&it| function.unit.is_pointer(&function[it].ty));
        pointers.for_each(|&it| search.track(Key::Variable(it)));
        for &Cleanup { var, .. } in interest.cleaned_up {
            search.track(Key::Variable(var));
            search.watch(Key::Variable(var), Relevance::Subject);
        }
        let mut relevance = vec![Relevance::None; index.all.len()];
        let mut statements = vec![false; function.ast.stmts().len()];
        while let Some((id, new)) = search.pending.pop() {
            let is_holder = search.holders.contains_key(&id);
            let new = if is_holder { Relevance::Subject } else { new };
            let full = &index.all[id as usize];
            let is_loop =
                |it: StmtId| !matches!(function[it].kind, StmtKind::If { .. } | StmtKind::Switch { .. });
            let only_counts = full.is_condition
                && full.writes.is_empty()
                && full.calls.is_empty()
                && function[full.root].stmt.is_some_and(is_loop);
            if relevance[id as usize] < new && (interest.has_control || !only_counts || seeds.contains(&id)) {
                if is_holder {
                    search.link(id);
                }
                relevance[id as usize] = new;
                search.take(full, new);
                function.statements_around(full.root).for_each(|it| statements[usize::from(it)] = true);
            }
        }
        let read =
            search.tracked.into_iter().filter(|it| it.1 == Relevance::Support as u8).map(|it| it.0).collect();
        Self { index, relevance, statements, read }
    }

    /// The full expression around `expr`, if it is stepped over.
    pub fn skipped(&self, expr: ExprId) -> Option<&FullExpression> {
        let id = self.index.owner(expr) as usize;
        (self.relevance[id] == Relevance::None).then(|| &self.index.all[id])
    }

    /// Whether it is a variable whose value nothing in the slice needs.
    pub fn ignores(&self, key: Key) -> bool {
        matches!(key, Key::Variable(var) if !self.index.function[var].is_static) && !self.read.contains(&key)
    }

    pub fn holds(&self, statement: StmtId) -> bool {
        self.statements[usize::from(statement)]
    }
}
