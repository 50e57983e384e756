//! Writes an expression as C, with the parentheses that precedence asks for and that compilers warn without.

use std::fmt;

use super::{Expr, Node, tokens_in};
use crate::repair::edit::{Break, Code, code};

/// A call whose arguments have more bytes may be broken between them. A shorter one reads best on one line.
const LONG_ARGUMENTS: usize = 44;

/// A file's habits within an expression.
#[derive(Clone, Copy, Default)]
pub struct Spacing {
    /// `f (x)`
    pub spaces_calls: bool,
    /// `sizeof(x)`
    pub parenthesizes_sizeof: bool,
    /// A line is broken before `&&` and `||`, and not after them.
    pub leads_with_operators: bool,
}

/// How tightly an operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Comma,
    Assignment,
    Conditional,
    Or,
    And,
    Bitwise,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

impl Precedence {
    fn of(operator: &str) -> Self {
        match operator {
            "," => Self::Comma,
            "||" => Self::Or,
            "&&" => Self::And,
            "|" | "^" | "&" => Self::Bitwise,
            "==" | "!=" | "<" | ">" | "<=" | ">=" => Self::Comparison,
            "<<" | ">>" => Self::Shift,
            "+" | "-" => Self::Sum,
            "*" | "/" | "%" => Self::Product,
            _ => Self::Assignment,
        }
    }

    /// The loosest that may stand without parentheses on the left of such an operator, and on its right.
    fn of_operands(self) -> (Self, Self) {
        match self {
            Self::Comma => (Self::Comma, Self::Assignment),
            Self::Assignment => (Self::Prefix, Self::Assignment),
            Self::Or | Self::And => (Self::Comparison, Self::Comparison),
            Self::Comparison => (Self::Shift, Self::Shift),
            Self::Sum => (Self::Sum, Self::Product),
            Self::Product => (Self::Product, Self::Prefix),
            _ => (Self::Prefix, Self::Prefix),
        }
    }
}

impl Spacing {
    pub fn call(self, function: &[u8], arguments: &Code) -> Code {
        code![function, if self.spaces_calls { " (" } else { "(" }, arguments, ")"]
    }

    /// `&&` or `||` with the spaces around it, of which one may be broken.
    pub fn logical(self, operator: &str) -> Code {
        if self.leads_with_operators { code![Break, operator, " "] } else { code![" ", operator, Break] }
    }
}

impl Expr {
    pub fn print(&self, spacing: Spacing) -> Code {
        if let Some(spelling) = &self.spelling {
            return code![spelling[..]];
        }
        let operand = |at: usize, least| self.operands[at].print_within(least, spacing);
        match &self.node {
            Node::Local(name, _) | Node::Name(name) => code![name],
            Node::Number(value) => code![value.to_string()],
            Node::Subject | Node::Constant | Node::Text => Code::default(),
            Node::Member { field, is_arrow } => {
                code![operand(0, Precedence::Postfix), if *is_arrow { "->" } else { "." }, field]
            }
            Node::Index => code![operand(0, Precedence::Postfix), "[", operand(1, Precedence::Comma), "]"],
            Node::Call => {
                let all: Vec<_> =
                    (1..self.operands.len()).map(|at| operand(at, Precedence::Assignment)).collect();
                let is_long = all.iter().map(|it| it.len()).sum::<usize>() > LONG_ARGUMENTS;
                let comma = if is_long { code![",", Break] } else { code![", "] };
                spacing.call(&operand(0, Precedence::Postfix), &Code::join(&all, &comma))
            }
            Node::Prefix(operator) => {
                let inner = operand(0, Precedence::Prefix);
                // `- -x` is not `--x`.
                let would_merge =
                    matches!(*operator, "+" | "-" | "&") && inner.starts_with(operator.as_bytes());
                code![operator, if would_merge { " " } else { "" }, inner]
            }
            Node::Postfix(operator) => code![operand(0, Precedence::Postfix), operator],
            Node::SizeOf => match operand(0, Precedence::Prefix) {
                // A cast after a bare `sizeof` would be taken for its operand.
                inner if !spacing.parenthesizes_sizeof && !inner.starts_with(b"(") => code!["sizeof ", inner],
                _ => spacing.call(b"sizeof", &operand(0, Precedence::Comma)),
            },
            Node::SizeOfType(name) => spacing.call(b"sizeof", &code![name]),
            Node::Cast(name) => code!["(", name, ")", operand(0, Precedence::Prefix)],
            Node::Binary(operator @ ("&&" | "||")) => {
                let side = |at: usize| self.operands[at].print_beside(operator, spacing);
                code![side(0), spacing.logical(operator), side(1)]
            }
            Node::Binary(operator) => {
                let (left, right) = Precedence::of(operator).of_operands();
                code![
                    operand(0, left),
                    if *operator == "," { "" } else { " " },
                    operator,
                    " ",
                    operand(1, right)
                ]
            }
            Node::Conditional => {
                let [condition, then, otherwise] = [0, 1, 2].map(|at| operand(at, Precedence::Or));
                code![condition, Break, "? ", then, " : ", otherwise]
            }
        }
    }

    /// As an operand of `operator`, which is `&&` or `||`.
    pub fn print_beside(&self, operator: &str, spacing: Spacing) -> Code {
        match self.needs_parentheses_beside(operator) {
            true => code!["(", self.print(spacing), ")"],
            false => self.print(spacing),
        }
    }

    pub fn needs_parentheses_beside(&self, operator: &str) -> bool {
        let (own, outer) = (self.precedence(), Precedence::of(operator));
        own != outer && own < outer.of_operands().0
    }

    /// So that any operator can stand beside it.
    pub fn print_as_operand(&self, spacing: Spacing) -> Code {
        self.print_within(Precedence::Postfix, spacing)
    }

    fn print_within(&self, least: Precedence, spacing: Spacing) -> Code {
        if self.precedence() < least { code!["(", self.print(spacing), ")"] } else { self.print(spacing) }
    }

    fn precedence(&self) -> Precedence {
        let spelling = self.spelling.as_deref().unwrap_or_default();
        match self.node {
            Node::Constant if tokens_in(spelling).nth(1).is_some() => Precedence::Prefix,
            // It is at least fit to be an argument.
            Node::Text if tokens_in(spelling).nth(1).is_some() => Precedence::Assignment,
            Node::Number(..0) | Node::Prefix(_) | Node::SizeOf | Node::SizeOfType(_) | Node::Cast(_) => {
                Precedence::Prefix
            }
            Node::Binary(operator) => Precedence::of(operator),
            Node::Conditional => Precedence::Conditional,
            _ => Precedence::Postfix,
        }
    }
}

/// On one line, for a message.
impl fmt::Display for Expr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let code = self.print(Spacing::default());
        formatter.write_str(&String::from_utf8_lossy(&code).split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
