//! Lowers a variable-length array as the allocation that it is. `T b[n]` becomes
//! `T *b = __builtin_alloca((length = n) * sizeof(T))`, with a hidden variable for the length, from which
//! `sizeof b` is computed.

use super::lower::Lowering;
use super::tree::Node;
use crate::c::ast::{ExprId, ExprKind, Integer, Var, VarId};
use crate::c::function::{ALLOCA, constant};
use crate::c::name::Name;
use crate::c::token::Token;
use crate::c::types::{Length, Type};

impl Lowering<'_> {
    /// Declares the length and the pointer, if `declarator` is that of a variable-length array.
    pub fn variable_array(&mut self, declarator: Node, name: Token, ty: &Type) -> Option<[VarId; 2]> {
        let Type::Array(element, Length::Uncomputed) = ty else { return None };
        let nested = std::iter::successors(Some(declarator), |it| it.field("declarator"));
        let size = nested.filter(|it| it.kind() == "array_declarator").last()?.field("size")?;
        self.unevaluated(size, Self::is_variable).then_some(())?;

        let var = |name: Name, ty, span| Var { name, ty, span, init: None, is_static: false };
        let value = self.expression(size);
        let length =
            self.declare_local(var(length_name(name.text), Type::basic(&["unsigned", "long"]), name.span));
        let target = self.add_hidden(ExprKind::Local(length), size, declarator);
        let count = self.add_hidden(ExprKind::Assign { operator: "=", target, value }, size, declarator);
        let bytes = self.bytes(count, element, size, declarator);
        let bytes = self.add_hidden(bytes, size, declarator);
        let callee = self.add_hidden(ExprKind::Global(ALLOCA.into()), declarator, declarator);
        let call =
            self.add_hidden(ExprKind::Call { callee, arguments: [bytes].into() }, declarator, declarator);
        let pointer = Var { init: Some(call), ..var(name.text, Type::Pointer(element.clone()), name.span) };
        Some([length, self.declare_local(pointer)])
    }

    /// What the `sizeof` at `node` computes, if its operand is a variable-length array.
    pub fn size_of_variable_array(&mut self, node: Node) -> Option<ExprKind> {
        let ([_, name] | [_, _, name, _]) = self.tokens[node.tokens()] else { return None };
        let is_plain = node.tokens().len() == 2 || self.tokens[node.tokens().start + 1].is("(");
        let (array, length) = (self.local(name.text)?, self.local(length_name(name.text))?);
        // Another variable of that name can hide the array.
        (is_plain && usize::from(array) == usize::from(length) + 1).then_some(())?;
        let element = self.unit.pointee(&self.ast[array].ty)?;
        let count = self.add_hidden(ExprKind::Local(length), node, node);
        Some(self.bytes(count, &element, node, node))
    }

    /// Whether `length` depends on a run. An undeclared name is a macro from a missing header, and so a constant.
    fn is_variable(&self, length: ExprId) -> bool {
        let (mut pending, mut is_variable) = (vec![length], false);
        while let Some(expr) = pending.pop() {
            match self.ast[expr].kind {
                ExprKind::Global(name) if self.unit.object(name).is_none() => {}
                ExprKind::Local(_) | ExprKind::Global(_) => is_variable = true,
                ref kind => pending.extend(kind.children()),
            }
        }
        is_variable && constant(&self.ast, length).is_none()
    }

    fn bytes(&mut self, count: ExprId, element: &Type, text: Node, place: Node) -> ExprKind {
        let size = self.unit.layout(element).map_or(1, |it| it.size.into());
        let size = self.add_hidden(ExprKind::Constant(Some(Integer::spelled(size, "UL"))), text, place);
        ExprKind::Binary("*", count, size)
    }

    /// Adds an expression that the source does not spell. It reads as `text`, and is shown at `place`.
    fn add_hidden(&mut self, kind: ExprKind, text: Node, place: Node) -> ExprId {
        let id = self.add_expr(kind, place.tokens());
        let expr = &mut self.ast.exprs[usize::from(id)];
        expr.is_spelled = false;
        expr.set_tokens(text.tokens());
        id
    }
}

/// No identifier can have this name, and it means the length in C too.
fn length_name(array: Name) -> Name {
    Name::from(&format!("(sizeof {array} / sizeof *{array})"))
}
