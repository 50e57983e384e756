//! Lowers expressions.

use super::lower::Lowering;
use super::tree::Node;
use crate::c::ast::{ExprId, ExprKind, Integer};
use crate::c::function::{constant, type_of};
use crate::c::lex::Kind;
use crate::c::preprocess::integer;
use crate::c::token::Token;

impl Lowering<'_> {
    pub fn expression(&mut self, node: Node) -> ExprId {
        let range = node.tokens();
        if node.kind() == "parenthesized_expression"
            && let Some(only) = node.children().next().filter(|_| node.children().count() == 1)
            && let Some(inner) = self.deeper(|this| this.expression(only))
        {
            self.parenthesize(inner, range);
            return inner;
        }
        let kind = self.deeper(|this| this.expression_kind(node)).flatten();
        self.add_expr(kind.unwrap_or(ExprKind::List(Box::default())), range)
    }

    pub fn operand(&mut self, node: Node, field: &str) -> Option<ExprId> {
        node.field(field).map(|child| self.expression(child))
    }

    /// The value of an expression that is never run, such as the length of an array.
    pub fn constant(&mut self, node: Node) -> Option<i128> {
        self.unevaluated(node, |this, expr| constant(&this.ast, expr))
    }

    pub fn unevaluated<T>(&mut self, node: Node, ask: impl FnOnce(&Self, ExprId) -> T) -> T {
        let (exprs, stmts, vars) = (self.ast.exprs.len(), self.ast.stmts.len(), self.ast.vars.len());
        let expr = self.expression(node);
        let answer = ask(self, expr);
        // A block's variables may still be in a scope after a syntax error, and their initializers with them.
        if self.ast.vars.len() == vars {
            self.ast.exprs.truncate(exprs);
            self.ast.stmts.truncate(stmts);
        }
        answer
    }

    fn expression_kind(&mut self, node: Node) -> Option<ExprKind> {
        let operator = node.field("operator").map_or("", |operator| self.token(operator).as_str());
        Some(match node.kind() {
            "identifier" | "number_literal" | "string_literal" => self.leaf(self.token(node)),
            "field_expression" => ExprKind::Member {
                base: self.operand(node, "argument")?,
                field: self.token(node.field("field")?).text,
                is_arrow: operator == "->",
            },
            "subscript_expression" => {
                ExprKind::Index { base: self.operand(node, "argument")?, index: self.operand(node, "index")? }
            }
            "pointer_expression" if operator == "*" => ExprKind::Deref(self.operand(node, "argument")?),
            "pointer_expression" => ExprKind::AddressOf(self.operand(node, "argument")?),
            "unary_expression" => ExprKind::Unary(operator, self.operand(node, "argument")?),
            "update_expression" => {
                ExprKind::Step { target: self.operand(node, "argument")?, is_up: operator == "++" }
            }
            "binary_expression" => {
                ExprKind::Binary(operator, self.operand(node, "left")?, self.operand(node, "right")?)
            }
            "assignment_expression" => ExprKind::Assign {
                operator,
                target: self.operand(node, "left")?,
                value: self.operand(node, "right")?,
            },
            "comma_expression" => ExprKind::Comma(self.operand(node, "left")?, self.operand(node, "right")?),
            "cast_expression" | "compound_literal_expression" => {
                ExprKind::Cast(self.type_name(node.field("type")?).into(), self.operand(node, "value")?)
            }
            "conditional_expression" => ExprKind::Conditional {
                condition: self.operand(node, "condition")?,
                then: self.operand(node, "consequence"),
                otherwise: self.operand(node, "alternative")?,
            },
            "call_expression" => ExprKind::Call {
                callee: self.operand(node, "function")?,
                arguments: self.parts(node.field("arguments")?),
            },
            "sizeof_expression" => self.size_of_variable_array(node).unwrap_or_else(|| {
                ExprKind::Constant(self.size_of(node).map(|it| Integer::spelled(it, "UL")))
            }),
            "initializer_pair" => self.expression_kind(node.field("value")?)?,
            "compound_statement" => ExprKind::Block(self.body(Some(node), node)),
            _ => ExprKind::List(self.parts(node)),
        })
    }

    fn parts(&mut self, node: Node) -> Box<[ExprId]> {
        node.children().map(|child| self.expression(child)).collect()
    }

    fn leaf(&self, token: Token) -> ExprKind {
        match token.kind {
            Kind::String => {
                let inner = token.text.get(1..token.text.len() - 1).unwrap_or_default();
                ExprKind::String(inner.into())
            }
            Kind::Word => match self.local(token.text) {
                Some(var) => ExprKind::Local(var),
                None => self.enumerator(token.text).map_or(ExprKind::Global(token.text), |value| {
                    ExprKind::Constant(value.map(|it| Integer::spelled(it, "0")))
                }),
            },
            _ => ExprKind::Constant(integer(&token.text).map(|it| Integer::spelled(it, &token.text))),
        }
    }

    fn size_of(&mut self, node: Node) -> Option<i128> {
        let range = node.tokens();
        let ty = match (node.field("type"), &self.tokens[range]) {
            // The grammar takes `sizeof(name)` for either.
            (_, [_, _, name, _]) if name.is_identifier() && self.local(name.text).is_some() => {
                self.ast[self.local(name.text)?].ty.clone()
            }
            (_, [_, _, name, _]) if name.is_identifier() => {
                self.unit.object(name.text).map_or_else(|| self.typedef(name.text), |object| object.ty)
            }
            (Some(name), _) => self.type_name(name),
            (None, _) => self.unevaluated(node.field("value")?, |this, it| type_of(&this.ast, this.unit, it)),
        };
        self.unit.layout(&ty).map(|layout| layout.size.into())
    }
}
