//! Access paths: a value named by a variable or a call's result, and the steps from there.

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::c::ast::{ExprId, ExprKind, StmtKind, VarId};
use crate::c::function::Function;
use crate::c::name::Name;
use crate::c::types::Type;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub root: Root,
    pub steps: Steps,
}

/// Analysis keeps paths by the hundred thousand. Most have no steps, and the others are mostly clones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Steps(Option<Arc<[Step]>>);

impl From<&[Step]> for Steps {
    fn from(steps: &[Step]) -> Self {
        Self((!steps.is_empty()).then(|| steps.into()))
    }
}

impl FromIterator<Step> for Steps {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        SmallVec::<[Step; 8]>::from_iter(steps)[..].into()
    }
}

impl Deref for Steps {
    type Target = [Step];

    fn deref(&self) -> &[Step] {
        self.0.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Local(VarId),
    Global(Name),
    /// The result of a call, or a compound literal.
    Result(ExprId),
}

/// `p->a[i]` is `Deref`, `Field`, `Index` if `a` is an array, with one more `Deref` if it is a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Deref,
    /// `record` is the key of the struct, where its type is known.
    Field {
        record: Option<Name>,
        name: Name,
    },
    /// Some element, with the index as it is spelled.
    Index(Name),
    /// Only ever last, since a `Deref` cancels it.
    Address,
}

impl Step {
    /// Whether both take the same step, even if one side has lost the type.
    fn is_like(self, other: Step) -> bool {
        match (self, other) {
            (Step::Field { name: a, .. }, Step::Field { name: b, .. }) => a == b,
            _ => self == other,
        }
    }
}

impl Path {
    pub fn new(root: Root) -> Self {
        Self { root, steps: Steps::default() }
    }

    pub fn then(self, steps: &[Step]) -> Self {
        if steps.is_empty() {
            return self;
        }
        let mut all = SmallVec::<[Step; 8]>::from_slice(&self.steps);
        for &step in steps {
            match (all.last(), step) {
                (Some(Step::Address), Step::Deref) | (Some(Step::Deref), Step::Address) => _ = all.pop(),
                _ => all.push(step),
            }
        }
        Self { root: self.root, steps: all[..].into() }
    }

    pub fn is_address(&self) -> bool {
        self.steps.last() == Some(&Step::Address)
    }

    /// The steps that lead on from `prefix` to this path, and whether `prefix` is surely on the way.
    /// It only may be where the two differ in their indexes.
    pub fn after(&self, prefix: &Path) -> Option<(&[Step], bool)> {
        if self.root != prefix.root {
            return None;
        }
        let (mut rest, mut is_sure) = (&self.steps[..], true);
        let is_index = |step: Option<&Step>| matches!(step, Some(Step::Index(_)));
        for step in prefix.steps.iter() {
            if is_index(rest.first()) && rest[0] != *step {
                (rest, is_sure) = (&rest[1..], false);
            }
            match rest.first() {
                Some(own) if own.is_like(*step) => rest = &rest[1..],
                _ if is_index(Some(step)) => is_sure = false,
                _ => return None,
            }
        }
        Some((rest, is_sure))
    }

    pub fn is_same(&self, other: &Path) -> bool {
        matches!(self.after(other), Some(([], true)))
    }
}

/// One of the things that an expression's value is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub expr: ExprId,
    /// Arithmetic changes it on the way.
    pub is_changed: bool,
}

impl Function {
    /// The path that an expression names, if it is one.
    pub fn path(&self, expr: ExprId) -> Option<Path> {
        let path = match self[expr].kind {
            _ if self.compound_literal(expr).is_some() => self.place(expr)?,
            ExprKind::Cast(_, inner) | ExprKind::Comma(_, inner) => return self.path(inner),
            ExprKind::Assign { target, .. } | ExprKind::Step { target, .. } => return self.path(target),
            ExprKind::Call { .. } => return Some(Path::new(Root::Result(expr))),
            ExprKind::AddressOf(inner) => return Some(self.place(inner)?.then(&[Step::Address])),
            _ => self.place(expr)?,
        };
        let decays = matches!(self.unit.resolve(&self.type_of(expr)), Type::Array(..) | Type::Function(_));
        Some(if decays { path.then(&[Step::Address]) } else { path })
    }

    /// Whether `root` is a global variable, or a static one.
    pub fn outlives_calls(&self, root: Root) -> bool {
        matches!(root, Root::Global(_)) || matches!(root, Root::Local(var) if self[var].is_static)
    }

    /// The list in `expr`, if that is a compound literal.
    pub fn compound_literal(&self, expr: ExprId) -> Option<ExprId> {
        let ExprKind::Cast(_, list) = self[expr].kind else { return None };
        matches!(self[list].kind, ExprKind::List(_)).then_some(list)
    }

    /// The object that an expression designates.
    fn place(&self, expr: ExprId) -> Option<Path> {
        match self[expr].kind {
            ExprKind::Local(var) => Some(Path::new(Root::Local(var))),
            ExprKind::Global(name) => Some(Path::new(Root::Global(name))),
            ExprKind::Call { .. } => self.path(expr),
            ExprKind::Cast(..) => self.compound_literal(expr).map(|_| Path::new(Root::Result(expr))),
            ExprKind::Member { base, field, is_arrow } => {
                let (whole, ty) = match is_arrow {
                    true => (self.element(base, None)?, self.unit.pointee(&self.type_of(base))),
                    false => (self.place(base)?, Some(self.type_of(base))),
                };
                let record = ty.and_then(|ty| self.unit.record(&ty)).map(|record| record.key);
                Some(whole.then(&[Step::Field { record, name: field }]))
            }
            ExprKind::Index { base, index } => self.element(base, Some(index)),
            ExprKind::Deref(pointer) => self.element(pointer, None),
            _ => None,
        }
    }

    fn element(&self, pointer: ExprId, index: Option<ExprId>) -> Option<Path> {
        if let (ExprKind::Binary("+", base, offset), None) = (&self[self.uncast(pointer)].kind, index) {
            return self.element(*base, Some(*offset));
        }
        let index = index.filter(|&index| self.constant(index) != Some(0));
        let index = index.map(|index| Step::Index(Name::from(&self.text(index))));
        Some(self.path(pointer)?.then(&[Step::Deref]).then(index.as_slice()))
    }

    /// The variables, fields and call results that flow into the value of `expr`.
    /// Truth values have none.
    pub fn operands(&self, expr: ExprId) -> Vec<Operand> {
        let mut found = Vec::new();
        let mut pending = vec![Operand { expr, is_changed: false }];
        while let Some(operand @ Operand { expr, is_changed }) = pending.pop() {
            let same = |expr| Operand { expr, is_changed };
            let changed = |expr| Operand { expr, is_changed: true };
            match self[expr].kind {
                ExprKind::Constant(_) | ExprKind::String(_) | ExprKind::List(_) | ExprKind::Unary("!", _) => {
                }
                ExprKind::Binary("==" | "!=" | "<" | ">" | "<=" | ">=" | "&&" | "||", ..) => {}
                ExprKind::AddressOf(inner) => {
                    let indexes = std::iter::successors(Some(inner), |&it| match self[it].kind {
                        ExprKind::Index { base, .. } | ExprKind::Member { base, is_arrow: false, .. } => {
                            Some(base)
                        }
                        _ => None,
                    });
                    found.push(operand);
                    pending.extend(indexes.filter_map(|it| match self[it].kind {
                        ExprKind::Index { index, .. } => Some(changed(index)),
                        _ => None,
                    }));
                }
                _ if self.compound_literal(expr).is_some() => found.push(operand),
                ExprKind::Binary(_, left, right) => pending.extend([changed(right), changed(left)]),
                ExprKind::Unary(_, inner) => pending.push(changed(inner)),
                ExprKind::Cast(_, inner)
                | ExprKind::Comma(_, inner)
                | ExprKind::Step { target: inner, .. } => {
                    pending.push(same(inner));
                }
                ExprKind::Assign { operator: "=", value, .. } => pending.push(same(value)),
                ExprKind::Assign { target, value, .. } => pending.extend([changed(value), changed(target)]),
                ExprKind::Conditional { condition, then, otherwise } => {
                    pending.extend([same(otherwise), same(then.unwrap_or(condition))]);
                }
                ExprKind::Block(block) => {
                    if let Some(&last) = self[block].kind.children().last()
                        && let StmtKind::Expr(value) = self[last].kind
                    {
                        pending.push(same(value));
                    }
                }
                _ => found.push(operand),
            }
        }
        found
    }
}
