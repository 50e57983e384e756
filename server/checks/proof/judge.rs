//! Compares what a path has shown with what a use requires.

use super::effort::Mode;
use super::facts::Certainty::{self, Assumed, Proved, Unproved};
use super::facts::Inequality;
use super::gaps::{self, Shortfall};
use super::lineage::Lineage;
use super::linear::{Linear, Range, Symbol};
use super::memory::{Place, size_of};
use super::route::{Source, Target, Verdict};
use super::run::Run;
use super::state::{Extent, Path, Region, Scalar, Value};
use super::symbols::{Kind, Trust};
use crate::c::{ExprId, ExprKind, Function, Type, UseKind, library};
use crate::checks::{Requirement, Shape};
use crate::finding::Gap;

/// An allocation that can be larger than this has no limit to speak of.
const LARGEST_ALLOCATION: i128 = 1 << 30;

/// The values that a requirement's operands have at its use.
#[derive(Clone, Copy)]
pub enum Operands<'a> {
    Values(&'a [ExprId], &'a [Value]),
    /// The place that is read or written, and its type.
    Accessed(&'a Place, &'a Type),
    /// A pointer that has just been computed.
    Computed(ExprId, &'a Value),
    /// A function's result, and what its parameters held as it started.
    Returned(&'a [ExprId], &'a [Value]),
}

impl<'a> Operands<'a> {
    pub fn value(self, expr: ExprId) -> Option<&'a Value> {
        match self {
            Self::Values(operands, values) | Self::Returned(operands, values) => {
                values.get(operands.iter().position(|&it| it == expr)?)
            }
            Self::Accessed(place, _) => Some(&place.pointer),
            Self::Computed(own, value) => (own == expr).then_some(value),
        }
    }

    pub fn size(self, function: &Function) -> Option<Linear> {
        match self {
            Self::Accessed(Place { ty: Scalar::Integer { bits, .. }, .. }, _) if bits % 8 != 0 => {
                Some(1.into())
            }
            Self::Accessed(_, ty) => size_of(&function.unit, ty),
            _ => None,
        }
    }
}

/// What a use needs of memory.
struct Access {
    shape: Shape,
    at: Value,
    size: Option<Linear>,
    or_null: bool,
}

impl Run<'_> {
    /// Judges the targets at `expr` on one path.
    pub fn judge(&mut self, function: &Function, expr: ExprId, path: &mut Path, operands: Operands) {
        let Some(stage) = self.frame().stage else { return };
        // An entry's own run has judged it for any arguments.
        let is_entry = matches!(self.route.source, Source::Parameter(_));
        if is_entry
            && self.frames[1..].iter().any(|it| it.stage == Some(0))
            && self.root != 0
            && self.mode != Mode::Refuting
        {
            return;
        }
        for index in self.targets.get(&(stage, expr)).cloned().unwrap_or_default() {
            let target = &self.route.targets[index];
            let is_its_turn = match target.used.kind {
                _ if matches!(operands, Operands::Returned(..)) => target.used.kind == UseKind::Result,
                UseKind::Result => false,
                UseKind::Argument(_) | UseKind::Call | UseKind::Arithmetic => {
                    matches!(operands, Operands::Values(..))
                }
                _ if matches!(
                    function[expr].kind,
                    ExprKind::Member { .. } | ExprKind::Index { .. } | ExprKind::Deref(_)
                ) =>
                {
                    matches!(operands, Operands::Accessed(..))
                }
                _ => matches!(operands, Operands::Computed(..)),
            };
            for requirement in target.requirements.iter().filter(|_| is_its_turn) {
                if !matches!(self.verdicts[index], Verdict::Open(Some(_)))
                    && !self.outlooks[index].verdict.is_open()
                {
                    let verdict = self.meet(function, index, requirement, operands, path);
                    tracing::trace!(function = %function.name, offset = function[expr].span.start, ?verdict);
                    self.verdicts[index] = self.verdicts[index].and(verdict);
                    self.assumed[index] |= std::mem::take(&mut self.has_assumed);
                    if verdict.is_open() {
                        self.economize();
                    }
                }
            }
        }
    }

    fn meet(
        &mut self,
        function: &Function,
        index: usize,
        requirement: &Requirement,
        operands: Operands,
        path: &mut Path,
    ) -> Verdict {
        let (target, lineage) = (&self.route.targets[index], self.outlooks[index].lineage);
        let values = Vec::from_iter(
            requirement.amounts().into_iter().map(|it| self.amount(function, it, operands, path)),
        );
        let mut numbers =
            Vec::from_iter(values.iter().map(|it| path.facts.unwrapped(&self.symbols, &it.number)));
        let goals = match *requirement {
            Requirement::Memory { shape, or_null, .. } => {
                let at = Value { number: numbers[0].clone(), ..values[0].clone() };
                let access = Access { shape, at, size: numbers.get(1).cloned(), or_null };
                let is_own = match target.used.kind {
                    UseKind::Argument(index) => {
                        requirement.shape_of(function.passed(target.used, index)).is_some()
                    }
                    _ => true,
                };
                let start = self
                    .symbols
                    .base(&access.at.number)
                    .map_or_else(|| access.at.number.clone(), Linear::from);
                let is_wild =
                    self.symbols.is_hostile(&start) && self.symbols.roots(&start) & target.roots != 0;
                let is_address = !target.is_number
                    || (self.symbols.base(&access.at.number).is_none() && access.at.array.is_none());
                let is_array =
                    matches!(function.unit.resolve(&function.type_of(target.used.operand)), Type::Array(..))
                        || target.is_filled;
                let is_filled = is_own
                    && is_array
                    && shape == Shape::String
                    && !self.symbols.is_window(&access.at.number)
                    && path.trust_at(&self.symbols, &access.at.number, 0) == Trust::Subject;
                match (is_own && is_address, is_wild) {
                    // The attacker need not have put a NUL among its bytes.
                    _ if is_filled => {
                        let length = path.cell(&access.at.number, true).map(|it| &it.value.number);
                        let room = access
                            .at
                            .array
                            .as_ref()
                            .zip(length)
                            .map(|(array, length)| &array.size - length - 1);
                        let is_ended = room.is_some_and(|it| path.facts.proves(&self.symbols, &it));
                        return if is_ended { Verdict::Met } else { Verdict::Open(None) };
                    }
                    (true, true) => {
                        let verdict =
                            self.meet_pointer(path, &Access { at: values[0].clone(), ..access }, lineage);
                        if verdict.cannot_crash()
                            && self.skips_terminator(function, target, path, &values[0].number)
                        {
                            return Verdict::Open(Some(Gap::ShortCheck));
                        }
                        // The attacker can move the end of a string that the callee goes on reading.
                        let is_kept =
                            function.callee(target.used.at).is_some_and(|it| library::keeps_string(&it));
                        let is_movable = is_kept && self.project.protects_memory() && self.copy.is_none();
                        return if is_movable { verdict.and(Verdict::OnlyMapped) } else { verdict };
                    }
                    // A check or a search that fails has left NULL in the subject's place.
                    (true, false)
                        if access.at.number.terms.is_empty() && path.marks.refused & target.roots != 0 =>
                    {
                        let is_harmless = or_null
                            || !matches!(access.at.ty, Scalar::Pointer)
                            || access.size == Some(Linear::default());
                        return if is_harmless { Verdict::Met } else { Verdict::Open(Some(Gap::Null)) };
                    }
                    (true, false) if self.hostile_length(path, &access).is_none() => {
                        let is_chosen =
                            path.marks.tested & target.roots != 0 && access.at.ty == Scalar::Pointer;
                        return is_chosen
                            .then(|| self.fault_of_fallback(path, &access))
                            .flatten()
                            .unwrap_or(Verdict::Unrelated);
                    }
                    // What lies in a linear memory is no format, block or stream of the victim's.
                    _ if is_own
                        && matches!(shape, Shape::Format | Shape::Block | Shape::Stream)
                        && self.symbols.is_window(&access.at.number) =>
                    {
                        let gap = if shape == Shape::Format { Gap::Format } else { Gap::WrongCheck };
                        let is_related = self.roots_in_window(&access.at.number) & target.roots != 0;
                        return if is_related { Verdict::Open(Some(gap)) } else { Verdict::Unrelated };
                    }
                    _ if (self.project.is_wasm2c() || !self.symbols.is_hostile(&start))
                        && self.is_owned(
                            path,
                            &Access { at: values[0].clone(), size: access.size.clone(), ..access },
                        ) =>
                    {
                        return Verdict::Met;
                    }
                    // Nothing but a test puts a NUL before the end of a linear memory.
                    _ if is_own
                        && matches!(shape, Shape::String | Shape::Prefix)
                        && self.symbols.is_window(&access.at.number) =>
                    {
                        let mut access = Access { shape: Shape::Readable, ..access };
                        let goals = self.bounds(path, &access);
                        if access.size.is_some()
                            && goals.iter().all(|it| path.facts.proves(&self.symbols, &it.0))
                        {
                            goals
                        } else {
                            let whole = self.length(path, &values[0]) + 1;
                            numbers.push(whole.clone());
                            access.size = Some(whole);
                            self.bounds(path, &access)
                        }
                    }
                    // The victim's own string, whose text the attacker has chosen.
                    _ if let Some(length) = self.hostile_length(path, &access).filter(|_| is_own) => {
                        if shape == Shape::Format {
                            return Verdict::Open(Some(Gap::Format));
                        }
                        numbers.push(length.clone());
                        self.bounds(path, &Access { size: Some(length + 1), ..access })
                    }
                    _ => {
                        // In a block whose size the subject gives, only an access that is spelled out can be judged.
                        let size = access.at.extent(&self.symbols).map(|it| it.size);
                        let is_spelled = |it: &Linear| {
                            it.symbols().all(|it| {
                                self.symbols[it].trust > Trust::Trusted || self.symbols.is_address(it)
                            })
                        };
                        let size = size.filter(|_| numbers.iter().all(is_spelled));
                        numbers.extend(size);
                        self.bounds(path, &access)
                    }
                }
            }
            Requirement::Allocation(_) => return self.meet_allocation(target, path, &numbers[0]),
            Requirement::AtMost(..) => vec![(&numbers[1] - &numbers[0], false)],
            Requirement::Equal(..) => {
                vec![(&numbers[1] - &numbers[0], false), (&numbers[0] - &numbers[1], false)]
            }
            Requirement::NonZero(_) => {
                let is_met = [&values[0].number, &numbers[0]]
                    .iter()
                    .any(|it| path.facts.proves_nonzero(&self.symbols, it))
                    || path.facts.judge(&self.symbols, &(&numbers[0] - 1), true) > Unproved;
                let is_met = is_met && !self.can_overflow_quotient(path, operands);
                return self.conclude(target, path, &numbers, if is_met { Proved } else { Unproved }, None);
            }
        };
        let judged = Vec::from_iter(
            goals.iter().map(|(goal, needs_test)| path.facts.judge(&self.symbols, goal, *needs_test)),
        );
        // How much lies at another hostile pointer is no limit of the victim's, and is that pointer's matter.
        let is_anothers = matches!(requirement, Requirement::Memory { .. })
            && self.symbols.trust_of_pointer(&numbers[0]) >= Trust::Hostile;
        // Nor is the size of another linear memory.
        let is_ambiguous = self.symbols.memories.len() > 1 && self.symbols.is_window(&numbers[0]);
        let judged = Vec::from_iter(judged.into_iter().map(|it| match it {
            Assumed if is_anothers => Proved,
            Assumed if is_ambiguous => Unproved,
            certainty => certainty,
        }));
        let failed = goals.iter().zip(&judged).find(|it| *it.1 == Unproved).map(|it| &it.0.0);
        self.conclude(target, path, &numbers, judged.iter().copied().min().unwrap_or(Proved), failed)
    }

    /// What is wrong with a pointer of the victim's that has taken the subject's place after a test of it.
    fn fault_of_fallback(
        &self,
        path: &Path,
        Access { shape, at, size, or_null }: &Access,
    ) -> Option<Verdict> {
        if at.number == Linear::default() {
            return (!or_null && *size != Some(Linear::default())).then_some(Verdict::Open(Some(Gap::Null)));
        }
        let kind = &self.symbols[self.symbols.base(&at.number)?].kind;
        let is_misused = match kind {
            Kind::Literal(_) => matches!(shape, Shape::Writable | Shape::Block),
            _ => *shape == Shape::Block && matches!(kind, Kind::Local(..) | Kind::Global(_)),
        };
        let excess = at
            .extent(&self.symbols)
            .zip(size.as_ref())
            .map(|(it, size)| &at.number + size - &it.start - &it.size - 1);
        (is_misused || excess.is_some_and(|it| path.facts.proves(&self.symbols, &it)))
            .then_some(Verdict::Open(None))
    }

    /// Whether the use picks an element of a vector, and no test has shown that the one before it is there.
    fn skips_terminator(&self, function: &Function, target: &Target, path: &Path, at: &Linear) -> bool {
        let is_picked = matches!(function[target.used.at].kind, ExprKind::Index { index, .. } if function.constant(index) > Some(0));
        let is_vector =
            |it: &Region| matches!(it.shape, Shape::Vector | Shape::Strings | Shape::WritableStrings);
        let Some(start) = self.symbols.base(at).map(Linear::from).filter(|_| is_picked) else { return false };
        let before = path.cell(&(at - Scalar::Pointer.size()), false);
        (path.regions.iter().any(|it| it.start == start && is_vector(it))
            || self.regions_of_copy(&start).iter().any(is_vector))
            && !before.is_some_and(|it| path.facts.proves_nonzero(&self.symbols, &it.value.number))
    }

    /// Whether a check of ownership has accepted what the access touches of a linear memory, or of an object of the victim's.
    fn is_owned(&mut self, path: &mut Path, access: &Access) -> bool {
        let base = self.symbols.base(&access.at.number);
        let owned =
            path.regions.iter().filter(|it| !it.is_only_mapped && self.symbols.base(&it.start) == base);
        let owned = Vec::from_iter(owned.cloned());
        owned.iter().any(|it| self.covers(path, it, access, &owned))
    }

    fn hostile_length(&self, path: &Path, access: &Access) -> Option<Linear> {
        let length = &path.cell(&access.at.number, true)?.value.number;
        let is_own = self.symbols.trust_of_pointer(&access.at.number) < Trust::Hostile;
        (is_own && matches!(access.shape, Shape::String | Shape::Format) && self.symbols.roots(length) != 0)
            .then(|| length.clone())
    }

    /// Whether the attacker can have the least number of a signed type divided by -1.
    fn can_overflow_quotient(&self, path: &Path, operands: Operands) -> bool {
        let Operands::Values(_, [dividend, divisor]) = operands else { return false };
        let (facts, least) = (&path.facts, dividend.ty.common(divisor.ty).range().low);
        least < 0
            && self.symbols.is_hostile(&dividend.number)
            && !facts.proves_nonzero(&self.symbols, &(&dividend.number - least))
            && !facts.proves_nonzero(&self.symbols, &(&divisor.number + 1))
    }

    /// The verdict on a use of `numbers`, once it is known how well its goals are met.
    fn conclude(
        &mut self,
        target: &Target,
        path: &Path,
        numbers: &[Linear],
        certainty: Certainty,
        failed: Option<&Linear>,
    ) -> Verdict {
        let own = numbers.iter().map(|it| match self.symbols.base(it) {
            Some(base) if self.symbols[base].trust >= Trust::Hostile => it - &base.into(),
            _ => it.clone(),
        });
        let numbers = Vec::from_iter(own);
        let roots = numbers.iter().fold(0, |all, it| all | self.symbols.roots(it)) & target.roots;
        // The limit in an `if` decides an index that is not made of it.
        let is_limit = matches!(target.used.kind, UseKind::LoopBound { comparison, .. } if self.is_in_if(target, comparison));
        if roots == 0 && is_limit {
            return if certainty == Unproved { Verdict::Open(None) } else { Verdict::Met };
        }
        self.has_assumed |= certainty == Assumed;
        let shortfall = Shortfall { numbers: &numbers, roots, failed };
        if roots == 0 {
            Verdict::Unrelated
        } else if certainty == Unproved {
            Verdict::Open(gaps::of_number(&mut self.symbols, path, &shortfall))
        } else if self.overflowed & roots != 0 || numbers.iter().any(|it| self.symbols.is_overflowed(it)) {
            // The tests are enough wherever signed numbers wrap, and a platform's build often says that they do.
            if self.project.is_on_platform() { Verdict::Unproved } else { Verdict::Open(Some(Gap::Overflow)) }
        } else if certainty == Assumed
            && self.route.crash.is_some_and(|it| gaps::admits(&mut self.symbols, path, &shortfall, it))
        {
            Verdict::Open(Some(Gap::LooseBound))
        } else {
            Verdict::Met
        }
    }

    fn is_in_if(&self, target: &Target, comparison: ExprId) -> bool {
        let function = &self.route.stages[target.stage].function;
        function[comparison].stmt.is_some_and(|it| !function.is_loop_test(it))
    }

    /// The goals that keep an access inside its object, each with whether a test has to play a part in it.
    fn bounds(&mut self, path: &mut Path, Access { shape, at, size, .. }: &Access) -> Vec<(Linear, bool)> {
        let (size, base) = (size.clone().unwrap_or(1.into()), self.symbols.base(&at.number));
        let start = base.map_or_else(|| at.number.clone(), Linear::from);
        let mut extent = at.extent(&self.symbols);
        if self.symbols.is_hostile(&start) && at.array.is_none() {
            let roots = self.symbols.roots(&(&at.number - &start)) | self.symbols.roots(&size);
            let regions = Vec::from_iter(
                path.regions.iter().filter(|it| self.symbols.base(&it.start) == base).cloned(),
            );
            let is_sized_by = |it: &Region| {
                it.size.iter().chain([&(&it.start - &start)]).any(|it| self.symbols.roots(it) & roots != 0)
            };
            // Whether the check of a hostile pointer covers enough is that pointer's matter.
            if regions.iter().any(is_sized_by) {
                return Vec::new();
            }
            let is_position =
                self.symbols.is_position(&(&at.number - &start)) && self.symbols.is_position(&size);
            // A crash shows that a position has run off what lies there.
            if is_position && (self.route.crash.is_none() || !regions.is_empty()) {
                return vec![(&at.number - &start, false)];
            }
            if regions.iter().any(|it| it.shape == Shape::String) {
                let length = self.length(path, &Value::new(start.clone(), Scalar::Pointer));
                extent = Some(Extent { start: start.clone(), size: length + 1 });
            }
        }
        // A string can end before its limit, and a callee without a contract may read nothing.
        let size =
            if matches!(shape, Shape::Prefix | Shape::Opaque | Shape::Block) { 0.into() } else { size };
        let is_unknown = extent.is_none();
        let extent = extent.unwrap_or_else(|| Extent { start, size: self.symbols.unknown_capacity() });
        self.refresh_products(path, &extent.size);
        let offset = &at.number - &extent.start;
        let room = path.facts.unwrapped(&self.symbols, &extent.size) - &offset - &size;
        // How far the victim has gone into an object that the source does not show says nothing of its start.
        let is_inside = is_unknown && self.symbols.roots(&offset) == 0;
        let lower = (!is_inside).then_some((offset, false));
        lower.into_iter().chain([(size, false), (room, is_unknown)]).collect()
    }

    fn meet_allocation(&mut self, target: &Target, path: &Path, size: &Linear) -> Verdict {
        // A check or an allocator refuses what is too large, and is fooled only by what has wrapped.
        let function = &self.route.stages[target.stage].function;
        if !self.project.protects_availability()
            || self.project.contracts().is_check(function, target.used.at)
        {
            let is_own = self.symbols.roots(size) & target.roots != 0;
            let has_wrapped = is_own && path.facts.can_have_wrapped(&self.symbols, size);
            return if has_wrapped { Verdict::Open(Some(Gap::Overflow)) } else { Verdict::Met };
        }
        let (symbols, facts) = (&mut self.symbols, &path.facts);
        let is_limited = symbols.is_position(size) || facts.proves(symbols, &(-size + LARGEST_ALLOCATION));
        let is_natural = facts.judge(symbols, size, false) > Unproved;
        let certainty = match () {
            () if is_limited && is_natural => Proved,
            () if is_natural && facts.is_below_own(symbols, size) => Assumed,
            () => Unproved,
        };
        let is_wrapped_product = |it: Symbol| matches!(&symbols[it].kind, Kind::Wrapped { value, .. } if symbols[it].is_wrapped && value.terms.iter().any(|it| it.1 > 1));
        let has_wrapped = size.symbols().any(is_wrapped_product);
        match self.conclude(target, path, std::slice::from_ref(size), certainty, None) {
            Verdict::Met if has_wrapped => Verdict::Open(Some(Gap::Overflow)),
            // There a size that can wrap is told from one that is only large, even after a test such as `a < -b`.
            Verdict::Open(_) if self.project.is_on_platform() => {
                Verdict::Open(path.facts.can_have_wrapped(&self.symbols, size).then_some(Gap::Overflow))
            }
            verdict => verdict,
        }
    }

    fn meet_pointer(&mut self, path: &mut Path, access: &Access, lineage: Option<Lineage>) -> Verdict {
        let at = &access.at.number;
        let start = self.symbols.base(at).map_or_else(|| at.clone(), Linear::from);
        let is_null =
            access.shape != Shape::Descriptor && path.facts.range(&self.symbols, &start) == Range::only(0);
        let is_empty = access.size.as_ref().is_some_and(|it| path.facts.proves(&self.symbols, &-it));
        if (is_null && access.or_null) || is_empty {
            return Verdict::Met;
        }
        let is_same = |it: &&Region| {
            it.start == *at
                || it.start == start
                || self.symbols.base(&it.start).is_some_and(|it| start == it.into())
        };
        let mut regions = Vec::from_iter(path.regions.iter().filter(is_same).cloned());
        if regions.iter().all(|it| it.is_only_mapped) {
            regions.extend(self.regions_of_copy(&start));
        }
        if let Some(Lineage { is_same: true, can_be_null }) = lineage {
            regions.extend(self.regions_of_same(&start, can_be_null));
        }
        let can_be_null = |path: &Path, it: &Region| {
            it.or_null && !access.or_null && !path.facts.proves_nonzero(&self.symbols, &it.start)
        };
        let (nullable, regions): (Vec<_>, Vec<_>) = regions.into_iter().partition(|it| can_be_null(path, it));
        let (closing, others): (Vec<_>, Vec<_>) =
            regions.iter().cloned().partition(|it| !it.is_only_mapped && it.shape.closes(access.shape));
        let owned = Vec::from_iter(regions.iter().filter(|it| !it.is_only_mapped).cloned());
        if !is_null && closing.iter().any(|it| self.covers(path, it, access, &owned)) {
            return Verdict::Met;
        }
        let is_mapped =
            !is_null && others.iter().chain(&closing).any(|it| self.covers(path, it, access, &regions));
        if (is_mapped && !self.project.protects_memory())
            || (!is_null && self.is_confined(path, access, &start))
        {
            return Verdict::Met;
        } else if is_mapped {
            return Verdict::OnlyMapped;
        }
        let roots = self.symbols.roots(&start);
        let sizes =
            regions.iter().filter_map(|it| Some(path.facts.unwrapped(&self.symbols, it.size.as_ref()?)));
        let has_wrapped =
            Vec::from_iter(sizes).iter().flat_map(Linear::symbols).any(|it| self.symbols[it].is_wrapped);
        Verdict::Open(match () {
            () if is_null || !nullable.is_empty() => Some(Gap::Null),
            () if access.shape == Shape::Format && !regions.is_empty() => Some(Gap::Format),
            () if has_wrapped => Some(Gap::Overflow),
            () if regions.iter().any(|it| it.shape.gives(access.shape)) => Some(Gap::ShortCheck),
            () if !regions.is_empty() => Some(Gap::WrongCheck),
            () if path.marks.refused & roots != 0 => Some(Gap::IgnoredCheck),
            () => (access.at.ty == Scalar::Pointer && path.facts.proves_nonzero(&self.symbols, &start))
                .then_some(Gap::OnlyNull),
        })
    }

    /// Whether what a check has accepted is enough for the access. `all` are the regions of the same pointer.
    fn covers(&mut self, path: &mut Path, region: &Region, access: &Access, all: &[Region]) -> bool {
        let offset = path.facts.unwrapped(&self.symbols, &(&access.at.number - &region.start));
        let is_string = all.iter().any(|it| it.shape == Shape::String);
        let is_bytes = matches!(region.shape, Shape::Readable | Shape::Writable);
        let is_inside = self.symbols.is_position(&offset);
        // A string in an array of a struct that was checked ends in that array, if the victim has seen to it.
        if let (Shape::String, Some(array), true) = (access.shape, &access.at.array, is_bytes) {
            let whole = Access {
                shape: Shape::Readable,
                at: access.at.with(array.start.clone()),
                size: Some(array.size.clone()),
                or_null: false,
            };
            let length = path.cell(&array.start, true).map(|it| &array.size - &it.value.number - 1);
            return length.is_some_and(|it| path.facts.proves(&self.symbols, &it))
                && self.covers(path, region, &whole, all);
        }
        // An index of the victim's own is taken to stay in its array, unless it counts up to a hostile number.
        if let Some(array) = access.at.array.as_ref().filter(|_| is_bytes && offset.as_constant().is_none())
            && access.size.as_ref().is_some_and(|it| it.as_constant().is_some())
            && let index = &access.at.number - &array.start
            && !self.symbols.is_hostile(&index)
            && path.facts.related(&index).iter().all(|&it| self.symbols[it].trust < Trust::Hostile)
        {
            let (at, size) = (Value::new(array.start.clone(), Scalar::Pointer), Some(array.size.clone()));
            // A few statements do not show who has chosen it.
            let is_inside = |goal: Linear| path.facts.proves(&self.symbols, &goal);
            self.has_assumed |= self.mode == Mode::Alone
                && self.may_count_to_hostile()
                && !(is_inside(index.clone()) && is_inside(&array.size - &index - 1));
            return self.covers(path, region, &Access { at, size, ..*access }, all);
        }
        let Some(size) = access.size.as_ref().filter(|_| region.shape != Shape::Own) else {
            return region.shape.gives(access.shape) && (is_inside || region.shape == Shape::Own);
        };

        let is_one_element = size.as_constant().is_some_and(|it| it <= if is_string { 1 } else { 8 });
        match region.shape {
            shape if !shape.gives(access.shape) => false,
            // The code is taken to stop at the terminator, as it walks.
            Shape::Vector | Shape::Strings | Shape::WritableStrings => {
                is_inside && (is_one_element || self.symbols.is_position(size))
            }
            Shape::String if is_inside && (is_one_element || access.shape == Shape::Prefix) => true,
            Shape::Writable if is_inside && is_one_element && is_string => true,
            Shape::String => {
                let length = self.length(path, &Value::new(region.start.clone(), Scalar::Pointer));
                let room = length + 1 - &offset - size;
                path.facts.proves(&self.symbols, &room)
                    && path.facts.judge(&self.symbols, &offset, false) > Unproved
            }
            _ => {
                let holds =
                    |path: &Path, goal: &Linear, least| path.facts.judge(&self.symbols, goal, false) >= least;
                let Some(checked) = &region.size else { return is_inside && is_one_element };
                let checked = path.facts.unwrapped(&self.symbols, checked);
                // A size of the victim's own is taken to be the right one. A constant, or a hostile size, has to be.
                let is_victims = checked.symbols().any(|it| self.symbols[it].trust == Trust::Trusted);
                let room = checked - &offset - size;
                let is_covered = holds(path, &offset, Assumed)
                    && holds(path, &room, if is_victims { Assumed } else { Proved });
                self.has_assumed |= is_victims && !path.facts.proves(&self.symbols, &room);
                is_covered
            }
        }
    }

    /// Whether tests have shown the pointer to be one of the victim's, or to lie between two of its addresses.
    fn is_confined(&mut self, path: &Path, access: &Access, start: &Linear) -> bool {
        let (symbols, at) = (&self.symbols, &access.at.number);
        let facts = path.facts.if_ordinary(symbols, at).unwrap_or_else(|| path.facts.clone());
        let related = facts.related(at);
        let is_victims =
            |it: &&Symbol| symbols[**it].trust == Trust::Trusted && symbols[**it].kind != Kind::Wraps;
        let own = Vec::from_iter(related.iter().filter(is_victims).copied());
        let tests = facts
            .inequalities
            .iter()
            .filter(|it| it.is_test && it.sum.symbols().all(|it| related.contains(&it)));
        let is_pinned = |it: &Inequality| {
            let other = &it.sum - start;
            // The victim's object has to be large enough.
            let end = at - start - &other + &access.size.clone().unwrap_or_default();
            let room =
                symbols.base(&end).and_then(|base| Some(symbols.capacity(base)? + &base.into() - &end));
            symbols.trust(&other) == Trust::Trusted
                && facts.proves(symbols, &-&it.sum)
                && it.sum.factor(start.terms.first().map_or_else(Symbol::default, |it| it.0)) > 0
                && room.is_none_or(|it| facts.judge(symbols, &it, false) > Unproved)
        };
        if tests.clone().any(is_pinned)
            || (access.shape == Shape::Descriptor && facts.range(symbols, start).single().is_some())
        {
            return true;
        }
        if !Shape::Writable.gives(access.shape) {
            return false;
        }
        let end = at + &access.size.clone().unwrap_or(1.into());
        let range = facts.range(symbols, at).hull(facts.range(symbols, &end));
        if own.is_empty() {
            return range.low > 1 && range.high - range.low <= LARGEST_ALLOCATION;
        }
        let limit = |test: &Inequality| {
            let terms = test.sum.terms.iter().filter(|it| it.1 > 0 && own.contains(&it.0));
            Linear { constant: 0, terms: terms.copied().collect() }
        };
        own.iter().filter(|&&it| facts.proves(symbols, &(at - &it.into()))).any(|&lower| {
            match symbols.capacity(lower) {
                Some(size) => facts.proves(symbols, &(size + &lower.into() - &end)),
                None => tests.clone().any(|test| {
                    let limit = limit(test);
                    let slack = if limit == lower.into() { test.sum.constant.max(0) + 1 } else { 0 };
                    !limit.terms.is_empty() && facts.proves(symbols, &(limit + slack - &end))
                }),
            }
        })
    }
}
