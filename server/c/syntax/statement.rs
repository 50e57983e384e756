//! Lowers statements.

use super::lower::Lowering;
use super::tree::Node;
use crate::c::ast::{ExprId, ExprKind, StmtId, StmtKind};
use crate::c::lex::Kind;

impl Lowering<'_> {
    pub fn statements(&mut self, node: Node) -> Vec<StmtId> {
        let mut statements = Vec::new();
        for child in node.children() {
            self.statement(child, &mut statements);
        }
        statements
    }

    /// Adds none, one or, for a label and what follows it, several.
    pub fn statement(&mut self, node: Node, out: &mut Vec<StmtId>) {
        self.deeper(|this| {
            let range = node.tokens();
            match node.kind() {
                "case_statement" | "labeled_statement" => this.labeled(node, out),
                // An undefined macro before a block, such as a loop over a list, looks like a definition.
                "ERROR" | "function_definition" | "linkage_specification" | "declaration_list" => {
                    out.extend(this.statements(node));
                }
                _ => {
                    let kind = this.statement_kind(node);
                    out.push(this.add_stmt(kind, range));
                }
            }
        });
    }

    fn labeled(&mut self, node: Node, out: &mut Vec<StmtId>) {
        let range = node.tokens();
        let (label, value) = (node.field("label"), node.field("value"));
        let kind = match label {
            Some(label) => StmtKind::Label(self.token(label).text),
            None => StmtKind::Case(value.map(|value| self.expression(value))),
        };
        let colon = label.or(value).map_or(range.start + 1, |head| head.tokens().end);
        out.push(self.add_stmt(kind, range.start..range.end.min(colon + 1)));
        for child in node.children().filter(|child| Some(*child) != label.or(value)) {
            self.statement(child, out);
        }
    }

    /// Exactly one statement, where the grammar has one.
    pub fn body(&mut self, node: Option<Node>, parent: Node) -> StmtId {
        let mut statements = Vec::new();
        if let Some(node) = node {
            self.statement(node, &mut statements);
        }
        match statements[..] {
            [only] => only,
            _ => self.add_stmt(StmtKind::Block(statements), node.unwrap_or(parent).tokens()),
        }
    }

    fn condition(&mut self, node: Node) -> ExprId {
        let condition = self.operand(node, "condition");
        condition.unwrap_or_else(|| self.add_expr(ExprKind::List(Box::default()), node.tokens()))
    }

    fn statement_kind(&mut self, node: Node) -> StmtKind {
        let field = |name| node.field(name);
        let first = self.token(node);
        match node.kind() {
            "compound_statement" => self.scoped(|this| StmtKind::Block(this.statements(node))),
            "declaration" | "type_definition" => StmtKind::Declare(self.declaration(node)),
            "struct_specifier" | "union_specifier" | "enum_specifier" => {
                self.specifier(node);
                StmtKind::Declare(Vec::new())
            }
            "expression_statement" if first.kind == Kind::Directive => StmtKind::Directive(first.as_str()),
            "expression_statement" => {
                node.children().next().map_or(StmtKind::Empty, |only| StmtKind::Expr(self.expression(only)))
            }
            "if_statement" => StmtKind::If {
                condition: self.condition(node),
                then: self.body(field("consequence"), node),
                otherwise: field("alternative").map(|clause| self.body(clause.children().next(), clause)),
            },
            "while_statement" => {
                StmtKind::While { condition: self.condition(node), body: self.body(field("body"), node) }
            }
            "do_statement" => {
                StmtKind::DoWhile { body: self.body(field("body"), node), condition: self.condition(node) }
            }
            "for_statement" => self.scoped(|this| StmtKind::For {
                init: field("initializer").map(|init| this.body(Some(init), node)),
                condition: this.operand(node, "condition"),
                step: this.operand(node, "update"),
                body: this.body(field("body"), node),
            }),
            "switch_statement" => {
                StmtKind::Switch { value: self.condition(node), body: self.body(field("body"), node) }
            }
            "return_statement" => {
                StmtKind::Return(node.children().next().map(|value| self.expression(value)))
            }
            "goto_statement" => {
                field("label").map_or(StmtKind::Empty, |it| StmtKind::Goto(self.token(it).text))
            }
            "break_statement" => StmtKind::Break,
            "continue_statement" => StmtKind::Continue,
            _ => StmtKind::Expr(self.expression(node)),
        }
    }

    fn scoped(&mut self, lower: impl FnOnce(&mut Self) -> StmtKind) -> StmtKind {
        self.scopes.push(Default::default());
        let kind = lower(self);
        self.scopes.pop();
        kind
    }
}
