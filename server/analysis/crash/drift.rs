//! How well a place in today's source fits a line in a report, when lines may have moved since.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::weights;
use crate::c::{ExprId, Function, Source, Use, library};
use crate::finding::{Crash, Frame};
use crate::text::Span;

/// Lines this close are taken to have moved together.
const NEIGHBOURHOOD: u32 = 60;

/// Where a frame's statement is expected.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expected {
    /// The reported line plus the drift. `None` where the report gives no line.
    pub line: Option<i64>,
    pub column: Option<u32>,
    /// Nothing in the stack suggests that this file has changed.
    pub is_exact: bool,
    /// The frame's own call, or one near it, shows how far the line has moved.
    pub is_anchored: bool,
    reported: Option<u32>,
    /// The line is one of today's text, so nothing has to be allowed for.
    is_followed: bool,
}

/// A frame whose call can be identified, and so shows how far its part of the file has moved.
pub struct Anchor<'a> {
    pub source: &'a Source,
    pub reported: u32,
    pub drift: i64,
}

impl<'a> Anchor<'a> {
    pub fn new(function: &'a Function, calls: &[ExprId], reported: u32) -> Option<Self> {
        let drift_of = |span| gap(&function.source, span, reported.into());
        let drift = match *calls {
            _ if calls.iter().any(|&it| drift_of(whole(function, it)) == 0) => 0,
            [only] => drift_of(function[only].span),
            _ => return None,
        };
        Some(Self { source: &function.source, reported, drift })
    }
}

/// Every call that any report shows a function making, by the function's reported file and name.
#[derive(Default)]
pub struct Sightings<'a>(FxHashMap<(&'a str, &'a str), BTreeSet<(u32, &'a str)>>);

impl<'a> Sightings<'a> {
    pub fn new(crashes: &'a [Crash]) -> Self {
        let mut all = Self::default();
        for pair in crashes.iter().flat_map(|crash| crash.stack.windows(2)) {
            if let (
                Some(callee),
                Frame { file: Some(file), function: Some(function), line: Some(line), .. },
            ) = (&pair[0].function, &pair[1])
            {
                all.0.entry((file, function)).or_default().insert((*line, callee));
            }
        }
        all
    }

    /// Where a function makes the same call twice, one report cannot tell which it means. Several can,
    /// by the distances between their lines: this finds the one drift that fits most of them.
    pub fn anchor<'f>(&self, function: &'f Function, frame: &Frame) -> Option<Anchor<'f>> {
        let seen = self.0.get(&(frame.file.as_deref()?, frame.function.as_deref()?))?;
        let reported = frame.line?;
        let mut votes: BTreeMap<i64, usize> = BTreeMap::new();
        for (line, callee) in seen.iter().filter(|(line, _)| line.abs_diff(reported) <= NEIGHBOURHOOD) {
            let drift = |call: ExprId| gap(&function.source, function[call].span, (*line).into());
            for drift in calls_of(function, callee).into_iter().map(drift).collect::<BTreeSet<_>>() {
                *votes.entry(drift).or_default() += 1;
            }
        }
        let most = *votes.values().max()?;
        let winners: Vec<i64> =
            votes.into_iter().filter(|(_, count)| *count == most).map(|(drift, _)| drift).collect();
        match winners[..] {
            [drift] => Some(Anchor { source: &function.source, reported, drift }),
            _ => None,
        }
    }
}

impl Expected {
    pub fn new(function: &Function, frame: &Frame, anchors: &[Anchor]) -> Self {
        let &Frame { line: Some(line), column, is_followed, .. } = frame else { return Self::default() };
        if is_followed {
            return Self { line: Some(line.into()), column, is_exact: true, is_followed, ..Self::default() };
        }
        let own = anchors.iter().filter(|anchor| anchor.source.name == function.source.name);
        let nearest = own.min_by_key(|anchor| anchor.reported.abs_diff(line));
        let is_exact = nearest.map_or(anchors.iter().all(|it| it.drift == 0), |anchor| anchor.drift == 0);
        let expected = i64::from(line) + nearest.map_or(0, |anchor| anchor.drift);
        let is_inside = gap(&function.source, function.span, expected) == 0;
        let is_anchored = nearest.is_some_and(|it| it.reported.abs_diff(line) <= NEIGHBOURHOOD);
        let is_exact = is_exact && is_inside;
        Self { line: Some(expected), column, is_exact, is_anchored, reported: Some(line), is_followed }
    }

    /// Whether `span` can be on the line. A report may count all of the guards before it, some or none.
    pub fn can_be_at(&self, function: &Function, span: Span) -> bool {
        let [first, last] = lines_of(&function.source, span).map(|it| function.source.saved_line(it));
        let most = first.0.guard_lines_before(first.1).1;
        let is_within = |line| {
            !self.is_followed && gap_to(i64::from(first.1) - i64::from(most), last.1.into(), line) == 0
        };
        self.is_at(function, span) || self.line.is_some_and(is_within)
    }

    /// Whether nothing shows that a line was added before this one, or that the text differs from the saved one.
    pub fn is_unmoved(&self, function: &Function) -> bool {
        let (saved, line) = function.source.saved_line(function.source.lines().line(function.span.end));
        self.is_exact && saved.text() == function.source.text() && saved.guard_lines_before(line).0 == 0
    }

    /// Whether `span` is on the very line that the report names, in the saved text.
    pub fn is_as_reported(&self, function: &Function, span: Span) -> bool {
        let [first, last] = lines_of(&function.source, span).map(|it| function.source.saved_line(it).1);
        self.reported.is_some_and(|it| (first..=last).contains(&it))
    }

    /// The reported line, if `span` is not on it, even without the guards and the unsaved edits.
    pub fn moved_from(&self, function: &Function, span: Span) -> Option<u32> {
        self.reported.filter(|&it| gap(&function.source, span, it.into()) != 0)
    }

    /// Whether the report counts the lines of the guards before `used`, so that those were in the program that crashed.
    pub fn has_guards(&self, function: &Function, used: Use) -> bool {
        let (source, span) = (&*function.source, function[used.at].span);
        let (saved, line) = source.saved_line(source.lines().line(span.start));
        let mut others =
            function.uses().iter().filter(|it| function.text(it.operand) == function.text(used.operand));
        let is_older = |it: &Use| {
            self.is_at(function, function[it.at].span) && !self.is_as_reported(function, function[it.at].span)
        };
        self.is_as_reported(function, span)
            && saved.text() == source.text()
            && saved.guard_lines_before(line).0
                > saved.guard_lines_before(source.lines().line(function.span.start)).0
            && !others.any(is_older)
    }

    fn gap(&self, source: &Source, span: Span, line: i64) -> i64 {
        let [first, last] = lines_of(source, span);
        if self.is_followed { gap_to(first.into(), last.into(), line) } else { gap(source, span, line) }
    }

    pub fn is_at(&self, function: &Function, span: Span) -> bool {
        self.line.is_some_and(|line| self.gap(&function.source, span, line) == 0)
    }

    /// Positive on the very line, and ever more slowly falling with the distance.
    pub fn fit(&self, function: &Function, span: Span) -> f32 {
        let Some(line) = self.line else { return 0.0 };
        let distance = self.gap(&function.source, span, line).abs() as f32;
        // Beyond the function's ends, the line only says which end is likelier.
        let outside = self.gap(&function.source, function.span, line).abs() as f32;
        match (distance == 0.0, self.is_exact) {
            (true, true) => weights::ON_EXACT_LINE,
            (true, false) => weights::ON_DRIFTED_LINE,
            (false, true) => -(1.0 + distance).ln(),
            (false, false) => weights::PER_LOG_DRIFTED_DISTANCE * ((1.0 + distance) / (1.0 + outside)).ln(),
        }
    }

    /// clang points at the start of an access, at the member's name, or at the operator.
    pub fn has_column_in(&self, function: &Function, span: Span) -> bool {
        let lines = function.source.lines();
        let at = self
            .column
            .zip(lines.start(lines.line(span.start)))
            .map(|(column, start)| start.saturating_add(column.saturating_sub(1)));
        self.is_at(function, span) && at.is_some_and(|at| span.start <= at && at < span.end)
    }
}

/// The full expression around `expr`. A compiler can give a part of it the line of another, as of a macro's name.
pub fn whole(function: &Function, expr: ExprId) -> Span {
    function[function.ancestors(expr).last().unwrap_or(expr)].span
}

/// By how many lines `span` lies after `line`, or 0 if it covers it. Unsaved edits are taken back first.
/// So are the file's guards, if that fits better: a report is mostly older than they are.
fn gap(source: &Source, span: Span, line: i64) -> i64 {
    let [(saved, first), (_, last)] = lines_of(source, span).map(|it| source.saved_line(it));
    let (least, most) = saved.guard_lines_before(first);
    let with_guards = gap_to(first.into(), last.into(), line);
    let without = gap_to(i64::from(first) - i64::from(most), i64::from(last) - i64::from(least), line);
    if least > 0 && without.abs() <= with_guards.abs() + i64::from(least) / 2 { without } else { with_guards }
}

fn lines_of(source: &Source, span: Span) -> [u32; 2] {
    [span.start, span.end.saturating_sub(1).max(span.start)].map(|it| source.lines().line(it))
}

fn gap_to(first: i64, last: i64, line: i64) -> i64 {
    (first - line).max(0) + (last - line).min(0)
}

/// The calls in `function` that can have produced a frame of `callee`.
pub fn calls_of(function: &Function, callee: &str) -> Vec<ExprId> {
    let reaches =
        |&call: &ExprId| function.callee(call).is_some_and(|name| library::may_compile_to(&name, callee));
    function.calls().filter(reaches).collect()
}
