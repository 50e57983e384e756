//! What the tests on one way through a function have shown about a value.

use super::helper::Verdicts;
use crate::analysis::need::is_excused;
use crate::c::library::ORACLES;
use crate::c::{ExprId, ExprKind, Function, StmtKind};
use crate::policy::{Checked, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    Constant(i64),
    Computed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proof {
    pub is_null: Option<bool>,
    /// How many bytes an oracle or a validator has accepted.
    pub accepted: Option<Limit>,
    pub low: Option<Limit>,
    pub high: Option<Limit>,
    /// An oracle or a validator has turned it down.
    pub is_refused: bool,
    /// A sum or a product of it was bounded, and that can have overflowed.
    pub may_wrap: bool,
}

impl Proof {
    /// Of a number that has one value, of the victim's choice.
    pub const PINNED: Self = Self {
        is_null: None,
        accepted: None,
        low: Some(Limit::Computed),
        high: Some(Limit::Computed),
        is_refused: false,
        may_wrap: false,
    };

    /// The bounds that hold where one of the two proofs does.
    pub fn either(self, other: Self) -> Self {
        let looser = |a: Option<Limit>, b: Option<Limit>, pick| Some(tighter(Some(a?), b?, pick));
        Self {
            low: looser(self.low, other.low, i64::min),
            high: looser(self.high, other.high, i64::max),
            ..Self::default()
        }
    }

    /// With the bounds of `other` too.
    pub fn and(self, other: Self) -> Self {
        let proof = other.low.map_or(self, |low| self.at_least(low));
        other.high.map_or(proof, |high| proof.at_most(high))
    }

    pub fn is_complete(self) -> bool {
        self.accepted.is_some() || (self.low.is_some() && self.high.is_some())
    }

    /// Whether a test other than one for NULL has looked at it, with any outcome.
    pub fn is_tested(self) -> bool {
        self.is_refused || self.accepted.or(self.low).or(self.high).is_some()
    }

    /// Without the numbers, which no longer hold after arithmetic.
    pub fn blurred(self) -> Self {
        let blur = |limit: Option<Limit>| limit.map(|_| Limit::Computed);
        Self { accepted: blur(self.accepted), low: blur(self.low), high: blur(self.high), ..self }
    }

    fn at_least(self, limit: Limit) -> Self {
        Self { low: Some(tighter(self.low, limit, i64::max)), ..self }
    }

    fn at_most(self, limit: Limit) -> Self {
        Self { high: Some(tighter(self.high, limit, i64::min)), ..self }
    }

    fn accepting(self, bytes: Limit) -> Self {
        Self { is_null: Some(false), accepted: Some(tighter(self.accepted, bytes, i64::max)), ..self }
    }

    fn is_possible(&self) -> bool {
        !matches!((self.low, self.high), (Some(Limit::Constant(low)), Some(Limit::Constant(high))) if low > high)
    }
}

fn tighter(known: Option<Limit>, new: Limit, pick: fn(i64, i64) -> i64) -> Limit {
    match (known.unwrap_or(new), new) {
        (Limit::Constant(a), Limit::Constant(b)) => Limit::Constant(pick(a, b)),
        _ => Limit::Computed,
    }
}

/// Reads the conditions of one function as tests of one value.
pub struct Tests<'a> {
    pub function: &'a Function,
    pub policy: &'a Policy,
    pub is_value: &'a dyn Fn(ExprId) -> bool,
    /// A limit that the attacker chooses is no limit.
    pub is_hostile: &'a dyn Fn(ExprId) -> bool,
    /// The only value that a variable is ever given.
    pub only_value: &'a dyn Fn(ExprId) -> Option<ExprId>,
    /// Of a call, about one of its arguments.
    pub verdicts: &'a dyn Fn(ExprId, usize) -> Option<Verdicts>,
}

/// How many variables and operators may stand between a condition and the test in it.
const MOST_DEPTH: usize = 16;

impl Tests<'_> {
    /// `None` where the outcome is impossible, or leaves the attacker no choice of the value.
    pub fn assume(&self, condition: ExprId, outcome: bool, proof: Proof) -> Option<Proof> {
        self.within(condition, outcome, proof, 0).filter(Proof::is_possible)
    }

    fn within(&self, whole: ExprId, outcome: bool, proof: Proof, depth: usize) -> Option<Proof> {
        let function = self.function;
        let inner = |part, outcome, proof| self.within(part, outcome, proof, depth + 1);
        let condition = function.uncast(whole);
        let is_zero = |expr| function.constant(expr) == Some(0);
        if is_excused(function, condition, outcome, self.is_value) {
            return None;
        }
        if let Some(shown) = self.by_helper(condition, outcome) {
            return Some(proof.and(shown));
        }
        match function[condition].kind {
            _ if depth > MOST_DEPTH => Some(proof),
            // No bit but the low ones is set.
            ExprKind::Binary("&", value, mask) if !outcome && (self.is_value)(value) => {
                let most =
                    function.constant(mask).and_then(|it| i64::try_from(!it).ok()).filter(|&it| it >= 0);
                Some(
                    most.map_or(proof, |most| {
                        proof.at_least(Limit::Constant(0)).at_most(Limit::Constant(most))
                    }),
                )
            }
            _ if (self.is_value)(condition) => self.is_zero(condition, !outcome, proof),
            ExprKind::Unary("!", part) => inner(part, !outcome, proof),
            ExprKind::Binary(operator @ ("&&" | "||"), a, b) if outcome == (operator == "&&") => {
                inner(b, outcome, inner(a, outcome, proof)?)
            }
            ExprKind::Binary(operator @ ("==" | "!="), a, b) => match outcome == (operator == "==") {
                is_equal if is_zero(b) => inner(a, !is_equal, proof),
                is_equal if is_zero(a) => inner(b, !is_equal, proof),
                is_equal => {
                    let is_pinned = |own, other| (self.is_value)(own) && !(self.is_hostile)(other);
                    Some(proof).filter(|_| !(is_equal && (is_pinned(a, b) || is_pinned(b, a))))
                }
            },
            ExprKind::Binary("<" | "<=" | ">" | ">=", ..) => Some(self.compare(condition, outcome, proof)),
            ExprKind::Assign { operator: "=", value, .. } => inner(value, outcome, proof),
            ExprKind::Call { ref arguments, .. } => match function.callee(condition).map(|it| it.as_str()) {
                Some("__builtin_expect") => inner(*arguments.first()?, outcome, proof),
                Some(name) => match self.vouch(name, arguments, proof) {
                    Some(_) if !outcome => Some(Proof { is_refused: true, ..proof }),
                    // A NULL that goes with a length of 0 is accepted, and then not used.
                    Some(_) if proof.is_null == Some(true) => None,
                    vouched => vouched.or(Some(proof)),
                },
                None => Some(proof),
            },
            _ => (self.only_value)(condition).map_or(Some(proof), |value| inner(value, outcome, proof)),
        }
    }

    /// What a call of one of the project's functions shows about the value, if it is given that.
    pub fn helper(&self, call: ExprId) -> Option<Verdicts> {
        (self.verdicts)(call, self.function.arguments(call).iter().position(|&it| (self.is_value)(it))?)
    }

    /// For a condition that is a helper's result, or compares that with a constant.
    fn by_helper(&self, condition: ExprId, outcome: bool) -> Option<Proof> {
        let function = self.function;
        let result = match function[condition].kind {
            ExprKind::Binary("==" | "!=" | "<" | "<=" | ">" | ">=", result, _) => result,
            _ => condition,
        };
        let call = match function[result].kind {
            ExprKind::Assign { operator: "=", value, .. } => value,
            _ => (self.only_value)(result).unwrap_or(result),
        };
        let fits =
            |value| function.constant_given(condition, result, value).is_none_or(|it| (it != 0) == outcome);
        Some(self.helper(call)?.given(fits))
    }

    fn is_zero(&self, value: ExprId, is_zero: bool, proof: Proof) -> Option<Proof> {
        if self.function.unit.is_integer(&self.function.type_of(value)) {
            let least = self.function.is_unsigned(value) || proof.low == Some(Limit::Constant(0));
            return (!is_zero).then_some(if least { proof.at_least(Limit::Constant(1)) } else { proof });
        }
        (proof.is_null != Some(!is_zero)).then_some(Proof { is_null: Some(is_zero), ..proof })
    }

    fn limit(&self, expr: ExprId, shift: i64) -> Option<Limit> {
        match self.function.constant(expr) {
            Some(value) => Some(Limit::Constant(
                (value + i128::from(shift)).clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            )),
            None => (!(self.is_hostile)(expr)).then_some(Limit::Computed),
        }
    }

    /// Whether `expr` grows with the value.
    fn grows(&self, expr: ExprId) -> bool {
        let mut pending = vec![expr];
        while let Some(expr) = pending.pop() {
            match self.function[self.function.uncast(expr)].kind {
                _ if (self.is_value)(expr) => return true,
                ExprKind::Binary("+" | "*", a, b) => pending.extend([a, b]),
                ExprKind::Binary("-" | "/" | "<<" | ">>", a, _) => pending.push(a),
                _ => {}
            }
        }
        false
    }

    fn compare(&self, comparison: ExprId, outcome: bool, proof: Proof) -> Proof {
        let function = self.function;
        let ExprKind::Binary(operator, left, right) = function[comparison].kind else { return proof };
        let sides = [(left, right, false), (right, left, true)];
        let Some((own, other, is_mirrored)) = sides.into_iter().find(|side| self.grows(side.0)) else {
            return proof;
        };
        let is_below = operator.starts_with('<') == (outcome != is_mirrored);
        let is_strict = i64::from(operator.ends_with('=') != outcome);
        let limit = self.limit(other, if is_below { -is_strict } else { is_strict });
        let Some(limit) = limit.filter(|_| !is_counter(function, comparison, other)) else { return proof };
        let bytes = |expr| function.unit.layout(&function.type_of(expr)).map(|it| it.size);
        let bare = function.uncast(own);
        if bytes(own).zip(bytes(bare)).is_some_and(|(cast, whole)| cast < whole) {
            return proof;
        }
        if let ExprKind::Binary("+" | "*" | "<<", a, b) = function[bare].kind
            && is_below
            && proof.high.is_none()
            && [a, b]
                .iter()
                .any(|&it| (self.is_value)(it) && bytes(function.uncast(it)) >= bytes(bare).max(Some(4)))
            && !function.unit.is_pointer(&function.type_of(bare))
            && !outranks(function, other, bare) | function.is_unsigned(bare)
        {
            return Proof { may_wrap: true, ..proof };
        }
        let limit = if (self.is_value)(own) { limit } else { Limit::Computed };
        match is_below {
            false => proof.at_least(limit),
            // In an unsigned comparison, a negative value is too large.
            true if function.is_unsigned(own) || outranks(function, other, own) => {
                proof.at_most(limit).at_least(Limit::Constant(0))
            }
            true => proof.at_most(limit),
        }
    }

    /// What holds if `name` says yes, where that is a check of the value.
    fn vouch(&self, name: &str, arguments: &[ExprId], proof: Proof) -> Option<Proof> {
        let at = arguments.iter().position(|&it| self.grows(it))?;
        let is_number = self.function.unit.is_integer(&self.function.type_of(arguments[at]));
        let bounded = proof.at_least(Limit::Computed).at_most(Limit::Computed);
        if let Some(validator) = self.policy.fix.validators.iter().find(|it| it.function == name) {
            return match validator.checks {
                Checked::Scalar => is_number.then_some(bounded),
                Checked::Pointer | Checked::String if is_number => Some(bounded),
                _ => Some(proof.accepting(Limit::Computed)),
            };
        }
        let constant = |index: usize| i64::try_from(self.function.constant(*arguments.get(index)?)?).ok();
        let bytes = match (name, at, arguments) {
            _ if !ORACLES.contains(&name) => return None,
            ("is_in_domain", 0, &[value, low, high]) => {
                let proof = self.limit(low, 0).map_or(proof, |low| proof.at_least(low));
                let proof = self.limit(high, 0).map_or(proof, |high| proof.at_most(high));
                return Some(if (self.is_value)(value) { proof } else { proof.blurred() });
            }
            ("is_in_domain" | "verify_format", 1.., _) => return None,
            // So many bytes are there.
            (_, 1.., _) => return Some(bounded),
            ("is_pointer_mapped" | "is_pointer_writable", ..) => constant(1),
            ("is_array_mapped" | "is_array_writable", ..) => {
                constant(1).zip(constant(2)).map(|(count, size)| count.saturating_mul(size))
            }
            ("is_string_mapped", ..) => {
                return Some(Proof {
                    high: Some(self.limit(*arguments.get(1)?, 0)?),
                    ..proof.accepting(Limit::Computed)
                });
            }
            _ => None,
        };
        Some(proof.accepting(bytes.map_or(Limit::Computed, Limit::Constant)))
    }
}

/// Whether C converts `own` to the unsigned type of `other` in order to compare them.
fn outranks(function: &Function, other: ExprId, own: ExprId) -> bool {
    let bytes = |expr| function.unit.layout(&function.type_of(expr)).map_or(8, |it| it.size);
    function.text(other).starts_with("sizeof")
        || (function.is_unsigned(other) && bytes(other) >= bytes(own).max(4))
}

/// A loop's counter catches up with any value, and so bounds none.
fn is_counter(function: &Function, comparison: ExprId, other: ExprId) -> bool {
    let Some(statement) = function[comparison].stmt.map(|it| &function[it]) else { return false };
    if !matches!(statement.kind, StmtKind::While { .. } | StmtKind::DoWhile { .. } | StmtKind::For { .. }) {
        return false;
    }
    let counters: Vec<_> = function.operands(other).iter().filter_map(|it| function.path(it.expr)).collect();
    !counters.is_empty()
        && function.ast.exprs().any(|(id, expr)| {
            matches!(expr.kind, ExprKind::Step { .. } | ExprKind::Assign { .. })
                && statement.span.contains(expr.span)
                && function.path(id).is_some_and(|path| counters.contains(&path))
        })
}
