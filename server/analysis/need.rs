//! What the outcome of one test in the source proves about a value, and whether that is what its use needs.

use super::crash::rank::extent;
use super::site::Site;
use crate::c::library::ORACLES;
use crate::c::{Effect, Event, ExprId, ExprKind, Function, Path, Type, UseKind};
use crate::checks::{self, Parameter, Shape};
use crate::finding::{Check, Usage};
use crate::policy::{Checked, Policy};

/// One of the things that have to hold before the use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// An oracle accepted the pointer or the handle, or else it is NULL.
    ValidOrNull,
    NotNull,
    BoundedBelow,
    BoundedAbove,
}

impl Claim {
    pub fn is_about_number(self) -> bool {
        matches!(self, Self::BoundedBelow | Self::BoundedAbove)
    }
}

pub struct Need<'a> {
    pub policy: &'a Policy,
    pub site: &'a Site,
    pub check: Check,
    /// The value that caused the crash.
    pub hostile: Option<u64>,
}

impl Need<'_> {
    pub fn claims(&self) -> &'static [Claim] {
        let Site { function, unit, usage, .. } = self.site;
        let is_unsigned = function.is_unsigned(*unit);
        let may_take_null = matches!(usage, Usage::Pass { .. })
            && matches!(
                self.site.parameter(),
                None | Some(Parameter::Memory(Shape::Block) | Parameter::Other)
            )
            && self.hostile != Some(0);
        match self.check {
            // A negative limit ends a loop at once.
            Check::Domain
                if (is_unsigned && self.is_safe(0) != Some(false))
                    || *usage == Usage::LoopBound && !is_unsigned && self.is_signed_loop() =>
            {
                &[Claim::BoundedAbove]
            }
            Check::Domain => &[Claim::BoundedBelow, Claim::BoundedAbove],
            _ if may_take_null || function.unit.is_integer(&function.type_of(*unit)) => &[Claim::ValidOrNull],
            _ => &[Claim::ValidOrNull, Claim::NotNull],
        }
    }

    fn is_signed_loop(&self) -> bool {
        let function = &self.site.function;
        let Some(UseKind::LoopBound { comparison, .. }) = self.site.used.map(|used| used.kind) else {
            return false;
        };
        let is_signed =
            |expr| matches!(function.unit.resolve(&function.type_of(expr)), Type::Number(it) if it.is_signed);
        matches!(function[comparison].kind, ExprKind::Binary("<" | "<=" | ">" | ">=", left, right) if is_signed(left) && is_signed(right))
    }

    /// `Some` if `event` shows the claim for `path`: true where a real check does, false where the value is just NULL.
    pub fn is_settled_by(
        &self,
        function: &Function,
        event: Event,
        path: &Path,
        claim: Claim,
    ) -> Option<bool> {
        let is_value = |expr| function.path(expr).is_some_and(|own| own.is_same(path));
        let (mut condition, mut outcome) = match event {
            Event::Assume(condition, outcome) => (condition, outcome),
            Event::Select { value, label } if is_value(value) => {
                return self.is_bound(function, claim, label, 0, false).then_some(true);
            }
            _ => return None,
        };
        if !outcome && self.is_empty_array(function, condition, &is_value) {
            return Some(false);
        }
        if !claim.is_about_number() && is_excused(function, condition, outcome, &is_value) {
            return Some(false);
        }
        // Comparing with zero, and keeping an oracle's answer in a variable, change nothing.
        for _ in 0..4 {
            (condition, outcome) = match function[function.uncast(condition)].kind {
                ExprKind::Binary(operator @ ("==" | "!="), a, b)
                    if !claim.is_about_number() || !(is_value(a) || is_value(b)) =>
                {
                    let other =
                        [(a, b), (b, a)].into_iter().find(|(_, zero)| function.constant(*zero) == Some(0))?.0;
                    (other, outcome == (operator == "!="))
                }
                ExprKind::Unary("!", inner) => (inner, !outcome),
                ExprKind::Local(_) if !is_value(condition) => {
                    (only_value(function, condition, path)?, outcome)
                }
                _ => break,
            };
        }
        match (&function[function.uncast(condition)].kind, claim) {
            (_, Claim::ValidOrNull) if is_value(condition) => (!outcome).then_some(false),
            (_, Claim::NotNull) if is_value(condition) => outcome.then_some(true),
            (ExprKind::Call { arguments, .. }, _) if outcome => {
                let name = function.callee(function.uncast(condition))?;
                (self.is_validator(&name, arguments, &is_value)
                    || (is_value(self.without_offset(function, *arguments.first()?))
                        && self.is_oracle(function, &name, arguments, claim)))
                .then_some(true)
            }
            (&ExprKind::Binary(operator, left, right), _) if claim.is_about_number() => {
                let (limit, own, is_mirrored) =
                    [(right, left, false), (left, right, true)].into_iter().find(|it| is_value(it.1))?;
                let is_below = operator.starts_with('<') == (outcome != is_mirrored);
                let is_strict = operator.ends_with('=') != outcome;
                let holds = match (operator, claim) {
                    ("==" | "!=", _) => {
                        outcome == (operator == "==") && self.is_bound(function, claim, limit, 0, false)
                    }
                    ("<" | "<=" | ">" | ">=", Claim::BoundedAbove) => {
                        is_below && self.is_bound(function, claim, limit, -i128::from(is_strict), false)
                    }
                    ("<" | "<=" | ">" | ">=", _) if is_below => {
                        // In an unsigned comparison, a negative value is too large.
                        function.is_unsigned(own) && self.is_safe(0) != Some(false)
                    }
                    ("<" | "<=" | ">" | ">=", _) => {
                        self.is_bound(function, claim, limit, is_strict.into(), false)
                    }
                    _ => false,
                };
                holds.then_some(true)
            }
            _ => None,
        }
    }

    /// Whether `condition` is the `n > 0` of `n > 0 && !is_array_mapped(value, n, ...)`.
    fn is_empty_array(
        &self,
        function: &Function,
        condition: ExprId,
        is_value: &dyn Fn(ExprId) -> bool,
    ) -> bool {
        let ExprKind::Binary(">", count, zero) = function[condition].kind else { return false };
        let is_check = |call: ExprId| {
            function[call].stmt == function[condition].stmt
                && function.callee(call).is_some_and(|name| name.starts_with("is_array_"))
                && matches!(*function.arguments(call), [value, own, _] if is_value(value) && function.text(own) == function.text(count))
        };
        self.check != Check::Domain && function.constant(zero) == Some(0) && function.calls().any(is_check)
    }

    /// `p` for `p + i`, where the site uses the element `i` of its pointer.
    fn without_offset(&self, function: &Function, checked: ExprId) -> ExprId {
        let (site, unit) = (&self.site.function, self.site.unit);
        let used = site[unit].parent.and_then(|parent| match site[parent].kind {
            ExprKind::Index { base, index } | ExprKind::Binary("+", base, index) if base == unit => {
                Some(index)
            }
            _ => None,
        });
        let bare = |text: String| text.replace([' ', '(', ')'], "");
        match function[function.uncast(checked)].kind {
            ExprKind::Binary("+", base, offset)
                if used.is_some_and(|used| bare(site.text(used)) == bare(function.text(offset))) =>
            {
                base
            }
            _ => checked,
        }
    }

    fn is_validator(&self, name: &str, arguments: &[ExprId], is_value: &dyn Fn(ExprId) -> bool) -> bool {
        self.policy.fix.validators.iter().filter(|validator| validator.function == name).any(|validator| {
            let fits = match validator.checks {
                Checked::Scalar => self.check == Check::Domain,
                Checked::Pointer | Checked::String | Checked::Handle => self.check != Check::Domain,
            };
            fits && arguments.iter().any(|&argument| is_value(argument))
        })
    }

    fn is_oracle(&self, function: &Function, name: &str, arguments: &[ExprId], claim: Claim) -> bool {
        let constant = |index: usize| function.constant(*arguments.get(index)?);
        match (name, claim, arguments) {
            ("is_in_domain", Claim::BoundedBelow, &[_, limit, _])
            | ("is_in_domain", Claim::BoundedAbove, &[_, _, limit]) => {
                let admits = |value: i128| {
                    constant(1).is_some_and(|min| min <= value) && constant(2).is_some_and(|max| value <= max)
                };
                self.is_bound(function, claim, limit, 0, true) && !self.hostile_number().is_some_and(admits)
            }
            ("is_unchanged" | "was_handed_out" | "civguard_take_back", ..) => true,
            ("is_in_domain", ..) | (_, Claim::BoundedBelow | Claim::BoundedAbove, _) => false,
            ("verify_format", ..) => {
                matches!(self.check, Check::Format | Check::Mapped)
                    && matches!(self.site.usage, Usage::Pass { .. })
            }
            _ if self.check == Check::Format => false,
            ("is_pointer_mapped" | "is_pointer_writable", _, [_, _]) => self.covers(constant(1)),
            ("is_array_mapped" | "is_array_writable", _, [_, _, _]) => {
                self.covers(constant(1).zip(constant(2)).and_then(|(count, size)| count.checked_mul(size)))
            }
            ("is_string_mapped" | "is_prefix_mapped", ..) => {
                self.check == Check::String || self.covers(Some(1))
            }
            ("is_vector_mapped" | "is_string_vector_mapped", ..) => self.check == Check::Mapped,
            ("is_string_vector_writable", ..) => matches!(self.check, Check::Mapped | Check::Writable),
            ("is_code_mapped", ..) => self.site.usage == Usage::Call,
            _ => false,
        }
    }

    /// Whether a check of so many bytes covers the use. A size that is no constant is taken on trust.
    fn covers(&self, size: Option<i128>) -> bool {
        let (Some(size), Some(used)) = (size, self.site.used) else { return true };
        let function = &self.site.function;
        match self.site.parameter() {
            Some(Parameter::Memory(Shape::Readable) | Parameter::Memory(Shape::Writable))
                if self.lengths().next().is_some() =>
            {
                self.lengths()
                    .try_fold(1i128, |all, it| all.checked_mul(function.constant(it)?))
                    .is_some_and(|length| size >= length)
            }
            _ => size >= extent(function, used).map_or(1, |(offset, length)| i128::from(offset + length)),
        }
    }

    fn arguments(&self, wanted: &'static [Parameter]) -> impl Iterator<Item = ExprId> {
        let (function, call) = (&self.site.function, self.site.used.map(|used| used.at));
        let all = call
            .into_iter()
            .flat_map(|call| function.arguments(call).iter().enumerate().map(move |it| (call, it)));
        all.filter(move |(call, (index, _))| {
            checks::library_parameter(function, *call, *index).is_some_and(|it| wanted.contains(&it))
        })
        .map(|(_, (_, &it))| it)
    }

    fn lengths(&self) -> impl Iterator<Item = ExprId> {
        self.arguments(&[Parameter::Length])
    }

    /// Whether `limit + shift` is a fitting bound. The crash got past every plain comparison that was there
    /// at the time, so a plain one counts only where it can be shown to be right.
    fn is_bound(
        &self,
        function: &Function,
        claim: Claim,
        limit: ExprId,
        shift: i128,
        is_oracle: bool,
    ) -> bool {
        let Some(limit) = function.constant(limit).map(|limit| limit + shift) else { return is_oracle };
        let is_refused = |hostile: i128| match claim {
            Claim::BoundedAbove => hostile > limit || hostile < 0,
            _ => limit >= 0,
        };
        self.is_safe(limit).unwrap_or_else(|| {
            is_oracle
                || self.hostile_number().is_some_and(is_refused)
                || (claim == Claim::BoundedBelow && limit >= 0)
        })
    }

    /// The hostile value as the unit's type holds it.
    fn hostile_number(&self) -> Option<i128> {
        let function = &self.site.function;
        let (bytes, is_signed) = match function.unit.resolve(&function.type_of(self.site.unit)) {
            Type::Number(number) => (number.bytes.min(8), number.is_signed),
            _ => (4, true),
        };
        let unused = 64 - 8 * u32::from(bytes);
        let bits = self.hostile? << unused;
        Some(if is_signed { (bits as i64 >> unused).into() } else { (bits >> unused).into() })
    }

    /// Whether the use stays in bounds with this value, where the source shows the bounds.
    pub fn is_safe(&self, value: i128) -> Option<bool> {
        let (function, used) = (&self.site.function, self.site.used?);
        let with_value = |expr| function.constant_given(expr, used.operand, value);
        match (used.kind, &function[used.at].kind) {
            (UseKind::Index { .. }, &ExprKind::Index { base, index }) => {
                Some((0..i128::from(function.array_length(base)?)).contains(&with_value(index)?))
            }
            (UseKind::LoopBound { comparison, .. }, &ExprKind::Index { base, .. }) => {
                let ExprKind::Binary(operator, left, right) = function[comparison].kind else { return None };
                let count =
                    with_value(right).or(with_value(left))? + i128::from(matches!(operator, "<=" | ">="));
                Some((0..=i128::from(function.array_length(base)?)).contains(&count))
            }
            (UseKind::Argument(_), _) if self.site.parameter() == Some(Parameter::Length) => {
                let length = self.lengths().try_fold(1i128, |all, it| all.checked_mul(with_value(it)?))?;
                let arrays = self
                    .arguments(&[Parameter::Memory(Shape::Readable), Parameter::Memory(Shape::Writable)])
                    .map(|it| function.uncast(it));
                let arrays = arrays.filter(|&it| function.array_length(it).is_some());
                let room = arrays
                    .filter_map(|it| function.unit.layout(&function.type_of(it)))
                    .map(|it| it.size)
                    .min()?;
                Some((0..=i128::from(room)).contains(&length))
            }
            _ => None,
        }
    }
}

/// Whether an oracle is skipped because there is nothing to check, as in `n > 0 && !is_array_mapped(p, n, 8)`.
pub fn is_excused(
    function: &Function,
    condition: ExprId,
    outcome: bool,
    is_value: &dyn Fn(ExprId) -> bool,
) -> bool {
    let count = match (&function[condition].kind, outcome) {
        (&ExprKind::Binary(">" | "!=", count, zero), false)
        | (&ExprKind::Binary("<=" | "==", count, zero), true)
            if function.constant(zero) == Some(0) =>
        {
            function.text(count)
        }
        _ => return false,
    };
    let Some(&ExprKind::Binary("&&" | "||", _, mut check)) =
        function[condition].parent.map(|it| &function[it].kind)
    else {
        return false;
    };
    if let ExprKind::Unary("!", inner) = function[check].kind {
        check = inner;
    }
    function.callee(check).is_some_and(|name| ORACLES.contains(&name.as_str()))
        && matches!(function.arguments(check), &[pointer, length, ..] if is_value(pointer) && function.text(length) == count)
}

/// What a variable was last given, if that is the same on every way, and `path` has not changed since.
fn only_value(function: &Function, variable: ExprId, path: &Path) -> Option<ExprId> {
    let point = function.graph().point(variable);
    let reaching = function.reaching(point, &function.path(variable)?);
    match reaching.effects[..] {
        [(at, Effect::Assigned { value, .. })] if !reaching.from_entry => value.filter(|_| {
            function.reaching(at, path).assignments().eq(function.reaching(point, path).assignments())
        }),
        _ => None,
    }
}
