//! The expressions that a guard is made of: values, sizes, bounds and conditions.
//!
//! An `Expr` is a small tree that owns its parts, so it can mix pieces of a function with new ones. Two are equal
//! if they have the same structure, whatever their spacing, parentheses and macros. `print` writes one as C.

mod print;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use self::print::Spacing;
use crate::c::{ExprId, ExprKind, Function, Lexer, Name, TokenKind, VarId};
use crate::text::Span;

#[derive(Clone, Debug)]
pub struct Expr {
    node: Node,
    operands: Rc<[Expr]>,
    /// The bytes with which the file or the user spells it. They are printed as they are.
    spelling: Option<Rc<[u8]>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Node {
    /// A parameter or a local variable, with the span of its name in its declaration.
    Local(Name, Span),
    /// Any other variable or function, or a local that the patch declares.
    Name(Name),
    /// Stands for the value that a guard checks, until it is known which variable will hold that.
    Subject,
    /// A number that is no part of the source.
    Number(i128),
    /// A literal, an enumerator or a `sizeof` of the source. Only its spelling is known.
    Constant,
    /// C that is not parsed, such as a bound from the policy. Only its spelling is known.
    Text,
    Member {
        field: Name,
        is_arrow: bool,
    },
    Index,
    /// The first operand is the callee.
    Call,
    Prefix(&'static str),
    Postfix(&'static str),
    SizeOf,
    SizeOfType(String),
    Cast(String),
    /// Assignments and the comma included.
    Binary(&'static str),
    Conditional,
}

impl Expr {
    pub fn of(function: &Function, id: ExprId) -> Self {
        let expr = &function[id];
        let mut operands = expr.kind.children();
        let node = match expr.kind {
            ExprKind::Local(var) => Node::Local(function[var].name, function[var].span),
            ExprKind::Global(name) => Node::Name(name),
            ExprKind::Constant(_) | ExprKind::String(_) => Node::Constant,
            ExprKind::Member { field, is_arrow, .. } => Node::Member { field, is_arrow },
            ExprKind::Index { .. } => Node::Index,
            ExprKind::Call { .. } => Node::Call,
            ExprKind::Deref(_) => Node::Prefix("*"),
            ExprKind::AddressOf(_) => Node::Prefix("&"),
            ExprKind::Unary(operator, _) => Node::Prefix(operator),
            ExprKind::Step { is_up, .. } => {
                let operator = if is_up { "++" } else { "--" };
                if steps_first(function, id) { Node::Prefix(operator) } else { Node::Postfix(operator) }
            }
            ExprKind::Binary(operator, ..) => Node::Binary(operator),
            ExprKind::Comma(..) => Node::Binary(","),
            ExprKind::Assign { operator, .. } => {
                // The value comes first there, since it is evaluated first.
                operands.reverse();
                Node::Binary(operator)
            }
            ExprKind::Cast(ref ty, _) => ty.declare("").map_or(Node::Text, Node::Cast),
            ExprKind::Conditional { then: Some(_), .. } => Node::Conditional,
            ExprKind::Conditional { .. } | ExprKind::List(_) | ExprKind::Block(_) => Node::Text,
        };
        let spelling = match node {
            _ if expr.is_spelled => Some(function.source.text()[expr.span.range()].into()),
            Node::Constant | Node::Text => Some(function.text(id).as_bytes().into()),
            _ => None,
        };
        Self { node, operands: operands.into_iter().map(|it| Self::of(function, it)).collect(), spelling }
    }

    pub fn variable(function: &Function, var: VarId) -> Self {
        let (name, span) = (function[var].name, function[var].span);
        // A `Name` has lost the bytes that are not UTF-8.
        let spelling = Some(&function.source.text()[span.range()]).filter(|it| Name::of(it) == name);
        Self { spelling: spelling.map(Rc::from), ..Self::new(Node::Local(name, span), []) }
    }

    fn new(node: Node, operands: impl IntoIterator<Item = Self>) -> Self {
        Self { node, operands: operands.into_iter().collect(), spelling: None }
    }

    pub fn name(name: &str) -> Self {
        Self::new(Node::Name(name.into()), [])
    }

    pub fn subject() -> Self {
        Self::new(Node::Subject, [])
    }

    pub fn number(value: i128) -> Self {
        Self::new(Node::Number(value), [])
    }

    /// C that stays as it is written: a macro's name, a literal, or what the user gives.
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self { spelling: Some(text.as_ref().into()), ..Self::new(Node::Text, []) }
    }

    pub fn call(function: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Node::Call, [Self::name(function)].into_iter().chain(arguments))
    }

    pub fn size_of_type(name: String) -> Self {
        Self::new(Node::SizeOfType(name), [])
    }

    pub fn size(&self) -> Self {
        Self::new(Node::SizeOf, [self.clone()])
    }

    pub fn cast(&self, type_name: String) -> Self {
        Self::new(Node::Cast(type_name), [self.clone()])
    }

    pub fn member(&self, field: Name, is_arrow: bool) -> Self {
        Self::new(Node::Member { field, is_arrow }, [self.clone()])
    }

    pub fn index(&self, index: Self) -> Self {
        Self::new(Node::Index, [self.clone(), index])
    }

    pub fn prefixed(&self, operator: &'static str) -> Self {
        match (operator, &self.node, &self.operands[..]) {
            ("!", Node::Binary("=="), [left, right]) => left.binary("!=", right.clone()),
            _ => Self::new(Node::Prefix(operator), [self.clone()]),
        }
    }

    pub fn binary(&self, operator: &'static str, right: Self) -> Self {
        Self::new(Node::Binary(operator), [self.clone(), right])
    }

    /// `self ? then : otherwise`
    pub fn choose(&self, then: Self, otherwise: Self) -> Self {
        Self::new(Node::Conditional, [self.clone(), then, otherwise])
    }

    /// The sum, in which a plain number is folded and a 0 is left out.
    pub fn plus(&self, amount: i128) -> Self {
        match self.as_number() {
            _ if amount == 0 => self.clone(),
            Some(own) => Self::number(own + amount),
            None => self.binary(if amount > 0 { "+" } else { "-" }, Self::number(amount.abs())),
        }
    }

    /// The `n` of `n - 1`.
    pub fn predecessor_of(&self) -> Option<Self> {
        match (&self.node, &self.operands[..]) {
            (Node::Binary("-"), [count, one]) if one.as_number() == Some(1) => Some(count.clone()),
            _ => None,
        }
    }

    /// With `new` wherever `old` stands in it.
    pub fn replace(&self, old: &Self, new: &Self) -> Self {
        match self.node {
            Node::Constant | Node::Text => self.clone(),
            _ if self == old => new.clone(),
            _ if !self.reads(old) => self.clone(),
            _ => Self::new(self.node.clone(), self.operands.iter().map(|it| it.replace(old, new))),
        }
    }

    /// Its value, if it is written as a plain decimal number.
    pub fn as_number(&self) -> Option<i128> {
        match (&self.node, &self.spelling) {
            (Node::Number(value), _) => Some(*value),
            (Node::Constant, Some(digits)) => {
                let digits = str::from_utf8(digits).ok()?;
                digits.parse::<i64>().ok().filter(|it| it.to_string() == digits).map(i128::from)
            }
            _ => None,
        }
    }

    /// The variable of `function` that it is.
    pub fn as_local(&self, function: &Function) -> Option<VarId> {
        let Node::Local(name, span) = self.node else { return None };
        function.ast.vars().find(|(_, it)| (it.name, it.span) == (name, span)).map(|(var, _)| var)
    }

    pub fn is_local(&self) -> bool {
        matches!(self.node, Node::Local(..))
    }

    pub fn has_local(&self) -> bool {
        self.evaluates(&Self::is_local)
    }

    pub fn is_call(&self) -> bool {
        self.node == Node::Call
    }

    pub fn is_address(&self) -> bool {
        self.node == Node::Prefix("&")
    }

    /// Whether the compiler works it out, so that it reads nothing when the program runs.
    pub fn is_constant(&self) -> bool {
        match self.node {
            Node::Number(_) | Node::Constant | Node::SizeOf | Node::SizeOfType(_) => true,
            Node::Binary(_) | Node::Cast(_) | Node::Prefix("-" | "+" | "~") => {
                self.operands.iter().all(Self::is_constant)
            }
            _ => false,
        }
    }

    /// Whether it is `id`, which has to be a variable, a field, an element or a call.
    pub fn is_at(&self, function: &Function, id: ExprId) -> bool {
        let is_alike = match (&function[id].kind, &self.node) {
            (ExprKind::Local(var), Node::Local(name, _)) => function[*var].name == *name,
            (ExprKind::Global(own), Node::Name(name)) => own == name,
            (ExprKind::Member { field: own, .. }, Node::Member { field, .. }) => own == field,
            (ExprKind::Index { .. }, Node::Index)
            | (ExprKind::Deref(_), Node::Prefix("*"))
            | (ExprKind::Call { .. }, Node::Call) => true,
            _ => false,
        };
        is_alike && Self::of(function, id) == *self
    }

    /// Whether it or any expression in it passes `test`. The operand of a `sizeof` is not evaluated, and is left out.
    fn evaluates(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || (self.node != Node::SizeOf && self.operands.iter().any(|it| it.evaluates(test)))
    }

    /// Whether evaluating it evaluates `part`.
    pub fn reads(&self, part: &Self) -> bool {
        self.evaluates(&|it| match it.node {
            Node::Text => part.names().first().is_some_and(|name| it.names().contains(name)),
            _ => it == part,
        })
    }

    /// Whether it reads memory that a callee could write.
    pub fn follows_pointer(&self) -> bool {
        self.evaluates(&|it| match it.node {
            Node::Member { is_arrow: true, .. } | Node::Index | Node::Prefix("*") => true,
            Node::Text => it.tokens().iter().any(|token| matches!(&token[..], b"*" | b"[" | b"->")),
            _ => false,
        })
    }

    /// Whether it takes the length of a string, other than the subject or a literal.
    pub fn measures_string(&self) -> bool {
        self.evaluates(&|it| match &it.operands[..] {
            [callee, string, ..] if it.node == Node::Call => {
                ["strlen", "strnlen"].map(Self::name).contains(callee)
                    && !matches!(string.node, Node::Subject | Node::Constant)
            }
            _ => false,
        })
    }

    /// The variables of `function` that it names. In what is not parsed, a name stands for each of its namesakes.
    pub fn locals(&self, function: &Function) -> Vec<Vec<VarId>> {
        let named =
            |name| function.ast.vars().filter(|(_, it)| it.name == name).map(|(var, _)| var).collect();
        let own: Vec<Vec<VarId>> = match self.node {
            Node::Local(..) => vec![self.as_local(function).into_iter().collect()],
            Node::Constant | Node::Text => {
                self.names().into_iter().map(named).filter(|it: &Vec<_>| !it.is_empty()).collect()
            }
            _ => Vec::new(),
        };
        own.into_iter().chain(self.operands.iter().flat_map(|it| it.locals(function))).collect()
    }

    /// The variables and functions at file scope that it names.
    pub fn globals(&self) -> Vec<Name> {
        let own = if let Node::Name(name) = self.node { Some(name) } else { None };
        own.into_iter().chain(self.operands.iter().flat_map(Self::globals)).collect()
    }

    /// The identifiers that it is written with, macros included and fields left out.
    pub fn names(&self) -> Vec<Name> {
        names_in(&self.print(Spacing::default()))
    }

    fn tokens(&self) -> Vec<Vec<u8>> {
        tokens_in(&self.print(Spacing::default())).map(|(_, token)| token.to_vec()).collect()
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        match (&self.node, &other.node) {
            (Node::Constant | Node::Text, Node::SizeOf) => other == self,
            // `sizeof *p` and `sizeof(*p)` are the same.
            (Node::SizeOf, Node::Constant | Node::Text) => {
                let (operand, theirs) = (self.operands[0].tokens(), other.tokens());
                self.tokens() == theirs
                    || matches!(&theirs[..], [word, open, inner @ .., close]
                        if (&word[..], &open[..], &close[..]) == (b"sizeof", b"(", b")") && inner == operand)
            }
            // Such a leaf has no structure to compare.
            (Node::Constant | Node::Text, _) | (_, Node::Constant | Node::Text) => {
                self.tokens() == other.tokens()
            }
            (own, theirs) => own == theirs && self.operands == other.operands,
        }
    }
}

impl Eq for Expr {}

/// Whether the `++` or `--` of `step` stands before its operand, which the syntax tree does not keep.
pub fn steps_first(function: &Function, step: ExprId) -> bool {
    function.text(step).starts_with(['+', '-'])
}

/// The tokens of C that is in no file, without comments.
pub fn tokens_in(text: &[u8]) -> impl Iterator<Item = (TokenKind, &[u8])> {
    Lexer::new(text).filter(|it| it.kind != TokenKind::Comment).map(|it| (it.kind, &text[it.span.range()]))
}

/// The words of `text` that are no fields.
pub fn names_in(text: &[u8]) -> Vec<Name> {
    let mut previous = &b""[..];
    let words = tokens_in(text).filter(|&(kind, token)| {
        !matches!(std::mem::replace(&mut previous, token), b"." | b"->") && kind == TokenKind::Word
    });
    words.map(|(_, word)| Name::of(word)).collect()
}
