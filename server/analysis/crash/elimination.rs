//! What a report rules out, where it names no altered value. A flow from the interface then counts only to a use that is left.

use super::drift::{Expected, whole};
use super::rank::{self, extent};
use super::stack::Level;
use super::weights;
use crate::c::{ExprId, ExprKind, Function, StmtKind, Type, Use, UseKind};
use crate::checks::{Contracts, Requirement, Shape, accessed};
use crate::finding::{Access, Crash, Fault};

pub struct Elimination<'a> {
    pub crash: &'a Crash,
    pub contracts: &'a Contracts<'a>,
    pub function: &'a Function,
    /// The frames that the function had called.
    pub inner: &'a [Level<'a>],
}

impl Elimination<'_> {
    /// Whether the expected line has something that can crash with these frames below it, whatever its values are.
    pub fn fits_line(&self, expected: Expected) -> bool {
        let function = self.function;
        let kind = |expr: ExprId| match function[expr].kind {
            ExprKind::Call { .. } if self.contracts.is_check(function, expr) => None,
            ExprKind::Call { .. } if self.crash.fault == Fault::WildJump => Some(UseKind::Call),
            ExprKind::Call { .. } => Some(UseKind::Argument(0)),
            ExprKind::Binary("/" | "%", ..) => Some(UseKind::Arithmetic),
            ExprKind::Index { .. } | ExprKind::Deref(_) | ExprKind::Member { is_arrow: true, .. } => {
                function.access(accessed(function, expr)).map(|is_write| UseKind::Deref { is_write })
            }
            _ => None,
        };
        let own = function.ast.exprs().filter(|it| expected.can_be_at(function, whole(function, it.0)));
        let mut uses =
            own.filter_map(|(at, _)| Some(Use { operand: at, is_changed: false, at, kind: kind(at)? }));
        uses.any(|it| self.fits_stack(it))
    }

    fn fits_stack(&self, used: Use) -> bool {
        rank::fit_to_stack(self.crash, self.inner, self.function, used) > weights::OWN_CALLEE_OFF_STACK
    }

    /// Whether the use can have made such a fault.
    pub fn is_possible(&self, used: Use) -> bool {
        let (crash, function) = (self.crash, self.function);
        let is_number = function.unit.is_integer(&function.type_of(used.operand))
            && function.as_address(used.operand).is_none()
            && used.kind != UseKind::Call;
        let is_pointers_fault = crash.is_near_null() || matches!(crash.fault, Fault::Stale | Fault::BadFree);
        !(is_number && is_pointers_fault)
            && self.fits_stack(used)
            && rank::fit_to_fault(crash, function, used) > weights::WRONG_TYPE
            && self.has_direction(used)
    }

    /// A sanitizer reads its own record of a wild address first, so only a write is certain there.
    fn has_direction(&self, used: Use) -> bool {
        let (crash, function) = (self.crash, self.function);
        let is_write = crash.access == Some(Access::Write);
        if crash.access.is_none() || (crash.fault == Fault::BadAddress && !is_write && !crash.is_near_null())
        {
            return true;
        }
        let fits = |it: &Requirement| match it {
            Requirement::Memory { shape: Shape::Writable, .. } => is_write || self.reads_before_writing(used),
            Requirement::Memory { shape: Shape::Readable | Shape::String | Shape::Prefix, .. } => !is_write,
            _ => true,
        };
        let required = self.contracts.requirements(function, used);
        required.is_assumed || required.all.is_empty() || required.all.iter().any(fits)
    }

    fn reads_before_writing(&self, used: Use) -> bool {
        let (function, object) = (self.function, accessed(self.function, used.at));
        let is_plain = |it: ExprId| matches!(function[it].kind, ExprKind::Assign { operator: "=", .. });
        // A bit-field is read before it is written.
        !matches!(used.kind, UseKind::Argument(_))
            && (!function[object].parent.is_some_and(is_plain)
                || (self.crash.size.is_none() && !self.crash.is_near_null()))
    }

    /// Which details of the report the use fits, the most telling first. An optimizer can blur each of them.
    pub fn details(&self, used: Use) -> [bool; 5] {
        [
            !self.has_succeeded(used),
            self.is_at_variable(used),
            self.has_size(used),
            self.leaves_block(used),
            self.is_null_there(used),
        ]
    }

    /// Whether the access can go past the block, if its pointer is the block's start.
    fn leaves_block(&self, used: Use) -> bool {
        let block = self.crash.block.as_ref().filter(|_| self.crash.fault == Fault::OutOfBounds);
        block
            .zip(extent(self.function, used))
            .is_none_or(|(block, (offset, size))| offset + size > block.size)
    }

    /// Whether the pointer has been read through on every way here, where the fault is at a bad address.
    fn has_succeeded(&self, used: Use) -> bool {
        let (function, graph) = (self.function, self.function.graph());
        let is_same_page = self.crash.is_near_null() || extent(function, used).is_some();
        let is_earlier = |it: &Use| {
            matches!(it.kind, UseKind::Deref { .. })
                && it.at != used.at
                && function.access(accessed(function, it.at)).is_some()
                && is_same_value(function, it.operand, used.operand)
                && graph.dominates(graph.point(it.at), graph.point(used.at))
        };
        self.crash.fault == Fault::BadAddress && is_same_page && function.uses().iter().any(is_earlier)
    }

    /// Whether the access names the variable that was overrun.
    fn is_at_variable(&self, used: Use) -> bool {
        let (function, name) =
            (self.function, self.crash.block.as_ref().and_then(|it| it.variable.as_deref()));
        let operands = function[used.at].kind.children().into_iter().flat_map(|it| function.operands(it));
        name.is_none_or(|name| {
            operands.map(|it| function.text(it.expr)).any(|it| it.trim_start_matches('&') == name)
        })
    }

    fn has_size(&self, used: Use) -> bool {
        let (function, object) = (self.function, accessed(self.function, used.at));
        let own = function.unit.layout(&function.type_of(object)).map(|it| it.size);
        matches!(used.kind, UseKind::Argument(_))
            || own.zip(self.crash.size).is_none_or(|(own, size)| own == size)
    }

    /// Whether a NULL in this operand would have given the fault's address.
    fn is_null_there(&self, used: Use) -> bool {
        let Some(address) = self.crash.address.filter(|_| self.crash.is_near_null()) else { return true };
        let is_array =
            matches!(self.function.unit.resolve(&self.function.type_of(used.operand)), Type::Array(..));
        !is_array
            && !is_tested(self.function, used.operand)
            && extent(self.function, used)
                .is_none_or(|(offset, size)| (offset..offset + size.max(1)).contains(&address))
    }
}

/// Whether both expressions read one variable or field, and nothing can have changed it between them.
fn is_same_value(function: &Function, a: ExprId, b: ExprId) -> bool {
    let (Some(path), Some(other)) = (function.path(a), function.path(b)) else { return false };
    let reaching = |it| function.reaching(function.graph().point(it), &path);
    path.is_same(&other) && reaching(a) == reaching(b)
}

/// Whether the pointer is compared with NULL on every way to `read`.
pub fn is_tested(function: &Function, read: ExprId) -> bool {
    let graph = function.graph();
    let is_test = |it: ExprId| match function[it].parent.map(|it| &function[it].kind) {
        Some(ExprKind::Unary("!", _) | ExprKind::Binary("&&" | "||", ..)) => true,
        Some(&ExprKind::Binary("==" | "!=", a, b)) => {
            [a, b].iter().any(|&it| function.constant(it) == Some(0))
        }
        Some(&ExprKind::Conditional { condition, .. }) => condition == it,
        Some(_) => false,
        None => function[it].stmt.is_some_and(|own| match function[own].kind {
            StmtKind::For { condition, .. } => condition == Some(it),
            ref kind => matches!(kind, StmtKind::If { .. } | StmtKind::While { .. }),
        }),
    };
    let mut tests = function.ast.exprs().map(|it| it.0).filter(|&it| it != read && is_test(it));
    tests.any(|it| is_same_value(function, it, read) && graph.dominates(graph.point(it), graph.point(read)))
}
