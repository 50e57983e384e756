//! A forward search of a control-flow graph that stops only at chosen points.
//!
//! Few points of a long function matter to any one fact, and a function can have thousands of facts. So the points
//! are split, by their index, into *segments* of a few fixed lengths. For each edge into a segment, a *shortcut*
//! lists the points outside it that control can reach next. The search crosses a segment that holds no chosen point
//! in one step, by the longest shortcut that applies. Shortcuts depend on the function alone, so all facts share them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::c::{Event, ExprKind, Function, Point};

/// How many points the segments hold, from the longest down.
const LENGTHS: [usize; 3] = [2048, 256, 32];

/// For each segment length, the shortcut from each point at which control can enter a segment.
pub struct Shortcuts([FxHashMap<Point, Shortcut>; LENGTHS.len()]);

#[derive(Default)]
struct Shortcut {
    /// The first points outside the segment that can be reached from the entry.
    exits: SmallVec<[Point; 4]>,
    /// Some path from the entry through the segment holds a call.
    passes_call: bool,
}

impl Shortcuts {
    /// A short function gets no shortcuts, since it is as quick to search point by point.
    pub fn of(function: &Function) -> Self {
        let graph = function.graph();
        let count = graph.points().len();
        Self(LENGTHS.map(|length| {
            let mut shortcuts = FxHashMap::default();
            if count < 8 * LENGTHS[LENGTHS.len() - 1] || count < 2 * length {
                return shortcuts;
            }
            let is_apart = |one: Point, other: Point| one.index() / length != other.index() / length;
            let (mut seen_from, mut pending) = (vec![None; count], Vec::new());
            for (_, entry) in graph.edges().filter(|&(from, to)| is_apart(from, to)) {
                shortcuts.entry(entry).or_insert_with(|| {
                    let mut shortcut = Shortcut::default();
                    pending.push(entry);
                    while let Some(point) = pending.pop() {
                        if seen_from[point.index()].replace(entry) == Some(entry) {
                            continue;
                        }
                        if is_apart(point, entry) {
                            shortcut.exits.push(point);
                        } else {
                            shortcut.passes_call |= is_call(function, point);
                            pending.extend(graph.successors(point));
                        }
                    }
                    shortcut
                });
            }
            shortcuts
        }))
    }
}

pub struct SparseSearch<'a> {
    function: &'a Function,
    shortcuts: &'a Shortcuts,
    matters: Vec<bool>,
    /// For each segment length, the segments that hold a point that matters.
    busy: [Vec<bool>; LENGTHS.len()],
    pending: Vec<Point>,
}

impl<'a> SparseSearch<'a> {
    pub fn new(
        function: &'a Function,
        shortcuts: &'a Shortcuts,
        that_matter: impl Iterator<Item = Point>,
    ) -> Self {
        let count = function.graph().points().len();
        let (mut matters, mut busy) = (vec![false; count], LENGTHS.map(|it| vec![false; count.div_ceil(it)]));
        for point in that_matter {
            matters[point.index()] = true;
            busy.iter_mut().zip(LENGTHS).for_each(|(busy, length)| busy[point.index() / length] = true);
        }
        Self { function, shortcuts, matters, busy, pending: Vec::new() }
    }

    /// Reports the first point that matters on each path from `start`, unless it is already marked in `seen`.
    /// Returns whether some call was passed on the way.
    pub fn next_points(&mut self, start: Point, seen: &mut [bool], mut report: impl FnMut(Point)) -> bool {
        let (graph, mut passes_call) = (self.function.graph(), false);
        self.pending.extend(graph.successors(start));
        while let Some(point) = self.pending.pop() {
            if std::mem::replace(&mut seen[point.index()], true) {
                continue;
            }
            let mut quiet = (0..LENGTHS.len()).filter(|&it| !self.busy[it][point.index() / LENGTHS[it]]);
            if self.matters[point.index()] {
                report(point);
            } else if let Some(shortcut) = quiet.find_map(|it| self.shortcuts.0[it].get(&point)) {
                passes_call |= shortcut.passes_call;
                self.pending.extend(&shortcut.exits);
            } else {
                passes_call = passes_call || is_call(self.function, point);
                self.pending.extend(graph.successors(point));
            }
        }
        passes_call
    }
}

fn is_call(function: &Function, point: Point) -> bool {
    matches!(function.graph().event(point), Event::Evaluate(it) if matches!(function[it].kind, ExprKind::Call { .. }))
}
