//! What a root leaves of the subject in global variables and fields, for other functions and for exit handlers.

use std::sync::Arc;

use super::key::Key;
use super::linear::Linear;
use super::run::Run;
use super::state::{LENGTH, Path};
use super::stored::Summary;
use super::symbols::{Kind, Symbols, Trust};
use crate::c::{ExprId, Function, Type, library};

/// How many of the victim's functions may stand around an `abort`.
const MOST_WRAPPERS: usize = 3;

impl Run<'_> {
    /// Notes what other functions can find of the subject: after the root's `exit`, or else during a call.
    pub fn leave(&mut self, path: &Path, exit: Option<Option<i128>>) {
        for (key, summary) in self.lasting_values(path, exit.is_some()) {
            let own = (key, summary, exit);
            self.left.extend((!self.left.contains(&own)).then_some(own));
        }
    }

    /// Notes what exit handlers can find of the subject, at a call that never returns.
    pub fn stop(&mut self, function: &Function, call: ExprId, path: &Path) {
        if self.has_exit_reader() && !self.skips_exit_handlers(function, call, MOST_WRAPPERS) {
            self.lasting_values(path, true).iter().for_each(|(key, it)| self.stored.note_at_exit(*key, it));
        }
    }

    /// Whether the call, which never returns, is one such as `abort`, or leads only to those.
    fn skips_exit_handlers(&self, function: &Function, call: ExprId, depth: usize) -> bool {
        let skips = |callee: Arc<Function>| {
            let graph = callee.graph();
            let ends = |&it: &ExprId| {
                graph.successors(graph.point(it)).is_empty() || self.project.never_returns(&callee, it)
            };
            let mut ends = callee.calls().filter(ends).peekable();
            ends.peek().is_some() && ends.all(|it| self.skips_exit_handlers(&callee, it, depth - 1))
        };
        function.callee(call).is_some_and(|it| library::skips_exit_handlers(&it))
            || (depth > 0 && self.project.callee(function, call).is_some_and(skips))
    }

    /// Whether a `cleanup` function of `function` can read what is left, as it does after a failure too.
    fn cleans_up_after(&self, function: &Function) -> bool {
        let readers = || self.route.stages.iter().filter(|it| it.is_reader);
        function
            .cleanups
            .iter()
            .any(|&(_, name)| readers().any(|it| self.project.leads_to(function, name, &it.function)))
    }

    pub fn is_read_at_exit(&self, stage: usize) -> bool {
        self.route.stages[stage].is_reader && self.project.runs_at_exit(&self.route.stages[stage].function)
    }

    fn has_exit_reader(&self) -> bool {
        *self.has_exit_reader.get_or_init(|| (0..self.route.stages.len()).any(|it| self.is_read_at_exit(it)))
    }

    /// The subject in global variables and, `with_pointers`, behind the victim's pointers.
    fn lasting_values(&mut self, path: &Path, with_pointers: bool) -> Vec<(Key, Summary)> {
        self.watched.retain(|&it| !self.stored.is_unchecked(it));
        if self.watched.is_empty() {
            return Vec::new();
        }
        let symbols = &mut self.symbols;
        let is_in_reach =
            |symbols: &Symbols, address: &Linear| match symbols.base(address).map(|it| &symbols[it]) {
                Some(base) if base.trust < Trust::Hostile => {
                    matches!(base.kind, Kind::Global(_))
                        || (with_pointers && matches!(base.kind, Kind::Pointer(_)))
                }
                _ => false,
            };
        let mut left = Vec::new();
        for cell in path.cells.iter().filter(|it| it.size != LENGTH) {
            let stands_in = cell.value.number.terms.is_empty()
                && path.marks.tested != 0
                && cell.key.is_some_and(|it| self.lasting.contains(&it));
            if (stands_in || symbols.trust(&cell.value.number) == Trust::Subject)
                && is_in_reach(symbols, &cell.address)
            {
                left.extend(cell.key.map(|key| (key, Summary::of(symbols, path, &cell.value))));
            }
        }
        if path.written.iter().any(|it| it.trust == Trust::Subject && is_in_reach(symbols, &it.address)) {
            let unread = self.watched.iter().filter(|&&key| path.cells.iter().all(|it| it.key != Some(key)));
            left.extend(unread.map(|&key| (key, Summary::UNCHECKED)));
        }
        left
    }

    /// A function that checks what it has stored, and tells its callers of a failure, is taken at its word
    /// unless one of them does not listen. An exit handler hears of no failure.
    pub fn store_left(&mut self, function: &Function) {
        let left = std::mem::take(&mut self.left);
        // What such a function has only read is there for no other.
        if self.stored.is_exiting && !self.route.below(self.root).iter().any(|&it| self.writers[it]) {
            return left.iter().for_each(|(key, summary, _)| self.stored.note_at_exit(*key, summary));
        }
        for (key, summary, exit) in &left {
            let tells_apart = |(own, good, result): &(Key, Summary, Option<Option<i128>>)| {
                own == key && good.is_confined && result.is_some() && (result != exit || *exit == Some(None))
            };
            let is_ignored = || {
                function.returns == Type::Void
                    || self.project.is_entry(function)
                    || self.cleans_up_after(function)
                    || self
                        .project
                        .calls_of(function)
                        .iter()
                        .any(|(own, call)| !own.is_result_used(*call) || self.cleans_up_after(own))
            };
            if summary.is_confined
                || !summary.is_tested
                || !left.iter().any(tells_apart)
                || (exit.is_some() && is_ignored())
            {
                self.stored.note(*key, summary);
            } else if self.has_exit_reader() {
                self.stored.note_at_exit(*key, summary);
            }
        }
    }
}
