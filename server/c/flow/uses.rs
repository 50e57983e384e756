//! The places where a function relies on a value, or hands it on.

use super::path::Operand;
use crate::c::ast::{ExprId, ExprKind};
use crate::c::function::Function;
use crate::c::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    /// The variable, field or call result that holds the value.
    pub operand: ExprId,
    /// Arithmetic changes the value before it is used.
    pub is_changed: bool,
    /// The access, call or operation that uses it.
    pub at: ExprId,
    pub kind: UseKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UseKind {
    /// It is the pointer through which `at` is read or written.
    Deref {
        is_write: bool,
    },
    /// It is the index in the subscript `at`, or an offset from the pointer that `at` dereferences.
    Index {
        is_write: bool,
    },
    /// It decides `comparison`, which ends a loop whose counter moves the access `at`.
    LoopBound {
        comparison: ExprId,
        is_write: bool,
    },
    /// It is a divisor or the count of a shift.
    Arithmetic,
    Call,
    /// Counted from 0.
    Argument(usize),
    /// `at` is the function's result, of which the policy promises something. `Function::uses` lists none.
    Result,
}

impl Function {
    /// The cast that makes an address of the number `expr`, as one that has come in a register.
    pub fn as_address(&self, expr: ExprId) -> Option<ExprId> {
        let casts =
            self.ancestors(expr).skip(1).take_while(|&it| matches!(self[it].kind, ExprKind::Cast(..)));
        casts.last().filter(|&it| {
            self.unit.is_pointer(&self.type_of(it)) && self.unit.is_integer(&self.type_of(expr))
        })
    }

    /// The `s` of `strsep(&s, ...)`, which the callee reads, writes through and moves on.
    pub fn cursor(&self, call: ExprId) -> Option<ExprId> {
        let first =
            *self.arguments(call).first().filter(|_| self.callee(call).is_some_and(|it| it == "strsep"))?;
        let ExprKind::AddressOf(inner) = self[self.uncast(first)].kind else { return None };
        let has_effect = self.ast.exprs().any(|(id, it)| {
            matches!(it.kind, ExprKind::Call { .. } | ExprKind::Assign { .. } | ExprKind::Step { .. })
                && self.ancestors(id).any(|it| it == inner)
        });
        (!has_effect).then_some(inner)
    }

    /// What the callee relies on in a use as the argument at `index`: that argument, or the cursor behind it.
    pub fn passed(&self, used: Use, index: usize) -> ExprId {
        self.cursor(used.at).filter(|&it| it == used.operand).unwrap_or(self.arguments(used.at)[index])
    }

    /// In the order of evaluation, apart from loop bounds.
    pub fn uses(&self) -> &[Use] {
        self.facts.uses.get_or_init(|| {
            let mut uses = Vec::new();
            for (at, _) in self.ast.exprs().filter(|(_, expr)| expr.stmt.is_some()) {
                self.add_uses(at, &mut uses);
            }
            let bounds: Vec<Use> = uses.iter().flat_map(|&access| self.loop_bounds(access)).collect();
            uses.extend(bounds);
            uses.shrink_to_fit();
            uses
        })
    }

    fn add_uses(&self, at: ExprId, uses: &mut Vec<Use>) {
        let mut add = |value: ExprId, kind: &dyn Fn(Operand) -> Option<UseKind>| {
            let operands = self.operands(value).into_iter();
            uses.extend(operands.filter_map(|it| {
                Some(Use { operand: it.expr, is_changed: it.is_changed, at, kind: kind(it)? })
            }));
        };
        // An array is where it is, so only a pointer can be wrong. What is added to either is an index.
        let through = |operand: Operand| match self.unit.resolve(&self.type_of(operand.expr)) {
            Type::Array(..) | Type::Function(_) => None,
            Type::Number(_) | Type::Enum { .. } if operand.is_changed => {
                Some(UseKind::Index { is_write: self.access(at) == Some(true) })
            }
            _ if matches!(self[operand.expr].kind, ExprKind::AddressOf(_)) => None,
            _ => self.access(at).map(|is_write| UseKind::Deref { is_write }),
        };
        match self[at].kind {
            ExprKind::Member { base, is_arrow: true, .. } | ExprKind::Deref(base) => add(base, &through),
            ExprKind::Index { base, index } => {
                add(base, &through);
                add(index, &|_| Some(UseKind::Index { is_write: self.access(at) == Some(true) }));
            }
            ExprKind::Binary("/" | "%" | "<<" | ">>", _, value)
            | ExprKind::Assign { operator: "/=" | "%=" | "<<=" | ">>=", value, .. } => {
                add(value, &|_| Some(UseKind::Arithmetic));
            }
            ExprKind::Call { mut callee, ref arguments } => {
                if self.callee(at).is_none() {
                    while let ExprKind::Deref(pointer) = self[callee].kind
                        && !self.unit.is_pointer(&self.type_of(callee))
                    {
                        callee = pointer;
                    }
                    add(callee, &|_| Some(UseKind::Call));
                }
                for (index, &argument) in arguments.iter().enumerate() {
                    add(argument, &|_| Some(UseKind::Argument(index)));
                }
                self.cursor(at).into_iter().for_each(|it| add(it, &|_| Some(UseKind::Argument(0))));
            }
            _ => {}
        }
    }

    /// Whether the object that `expr` designates is written, or `None` if only its address is taken.
    pub fn access(&self, expr: ExprId) -> Option<bool> {
        let ty = self.unit.resolve(&self.type_of(expr));
        let is_array = matches!(ty, Type::Array(..));
        let Some(parent) = self[expr].parent else { return (!is_array).then_some(false) };
        match self[parent].kind {
            _ if matches!(ty, Type::Function(_)) => None,
            ExprKind::AddressOf(_) => None,
            ExprKind::Member { is_arrow: false, .. } => self.access(parent),
            ExprKind::Index { base, .. } | ExprKind::Deref(base) if is_array && base == expr => {
                self.access(parent)
            }
            _ if is_array => None,
            ExprKind::Assign { operator: "=", target, .. } => Some(target == expr),
            _ => Some(false),
        }
    }
}
