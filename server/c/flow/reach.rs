//! Which assignments and calls can have given a path its value at some point.

use std::sync::Arc;

use smallvec::SmallVec;

use super::graph::{Event, Point};
use super::path::{Path, Root, Step};
use crate::c::ast::{ExprId, ExprKind};
use crate::c::function::Function;
use crate::c::table::Table;

pub(super) struct Change {
    target: Path,
    cause: Cause,
}

#[derive(Clone, Copy)]
enum Cause {
    Assign(Option<ExprId>),
    /// `+=`, `++` and their like.
    Adjust(Option<ExprId>),
    Pass {
        call: ExprId,
        argument: usize,
    },
}

/// What one point does to a path. `rest` leads from the assigned value, or from what the argument points to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `value` is `None` for a variable that is left uninitialized.
    Assigned { value: Option<ExprId>, rest: SmallVec<[Step; 2]>, is_sure: bool },
    /// The old value still counts, and `value` is added to it in some way.
    Adjusted { value: Option<ExprId> },
    /// A callee gets a pointer through which it can change the path.
    Exposed { call: ExprId, argument: usize, rest: SmallVec<[Step; 2]> },
}

impl Effect {
    /// Whether nothing earlier can still be in the path.
    pub fn replaces(&self) -> bool {
        matches!(self, Effect::Assigned { is_sure: true, .. })
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reaching {
    pub effects: Vec<(Point, Effect)>,
    /// The path can still hold what it held when the function was entered.
    pub from_entry: bool,
}

impl Reaching {
    /// The points that change the path, leaving out calls that only could.
    pub fn assignments(&self) -> impl Iterator<Item = Point> {
        self.effects.iter().filter(|(_, it)| !matches!(it, Effect::Exposed { .. })).map(|(point, _)| *point)
    }
}

impl Function {
    pub fn reaching(&self, point: Point, path: &Path) -> Arc<Reaching> {
        let cache = &self.facts.reaching;
        let key = (point, path.clone());
        if let Some(known) = cache.lock().ok().and_then(|cache| cache.get(&key).cloned()) {
            return known;
        }
        let mut reaching = Reaching::default();
        self.graph().walk_back(point, |earlier| {
            reaching.from_entry |= earlier == Point::ENTRY;
            let known = reaching.effects.len();
            reaching.effects.extend(self.effects(earlier, path).map(|effect| (earlier, effect)));
            !reaching.effects[known..].iter().any(|(_, effect)| effect.replaces())
        });
        reaching.effects.sort_by_key(|(point, _)| std::cmp::Reverse(*point));
        let reaching = Arc::new(reaching);
        if let Ok(mut cache) = cache.lock() {
            cache.insert(key, reaching.clone());
        }
        reaching
    }

    fn changes_at(&self, point: Point) -> &[Change] {
        let all = self.facts.changes.get_or_init(|| {
            let graph = self.graph();
            let at = |point| self.changes(graph.event(point)).into_iter().map(move |change| (point, change));
            Table::new(graph.points().len(), graph.points().flat_map(at).collect())
        });
        &all[point]
    }

    /// The roots of the paths on which `point` has an effect.
    pub fn changed_roots(&self, point: Point) -> impl Iterator<Item = Root> {
        self.changes_at(point).iter().map(|change| change.target.root)
    }

    pub fn effects(&self, point: Point, path: &Path) -> impl Iterator<Item = Effect> {
        self.changes_at(point).iter().filter_map(move |change| {
            let (rest, is_sure) = path.after(&change.target)?;
            // Writing to an object does not move it.
            if rest.last() == Some(&Step::Address) && !rest.contains(&Step::Deref) {
                return None;
            }
            Some(match change.cause {
                Cause::Assign(value) => Effect::Assigned { value, rest: rest.into(), is_sure },
                Cause::Adjust(value) => Effect::Adjusted { value: value.filter(|_| rest.is_empty()) },
                Cause::Pass { call, argument } => Effect::Exposed { call, argument, rest: rest.into() },
            })
        })
    }

    fn changes(&self, event: Event) -> Vec<Change> {
        let change =
            |target, cause| self.path(target).map(|target| Change { target, cause }).into_iter().collect();
        match event {
            Event::Declare(var) => {
                vec![Change { target: Path::new(Root::Local(var)), cause: Cause::Assign(self[var].init) }]
            }
            Event::Evaluate(expr) => match self[expr].kind {
                ExprKind::Assign { operator: "=", target, value } => {
                    change(target, Cause::Assign(Some(value)))
                }
                ExprKind::Assign { target, value, .. } => change(target, Cause::Adjust(Some(value))),
                ExprKind::Step { target, .. } => change(target, Cause::Adjust(None)),
                ExprKind::Call { ref arguments, .. } => {
                    let pass = |(argument, &value): (usize, &ExprId)| {
                        let target = self.path(value)?.then(&[Step::Deref]);
                        Some(Change { target, cause: Cause::Pass { call: expr, argument } })
                    };
                    arguments.iter().enumerate().filter_map(pass).collect()
                }
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}
