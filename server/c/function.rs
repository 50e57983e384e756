//! A parsed function: its text, and the types and values of its expressions.

use std::ops::Index;
use std::sync::{Arc, OnceLock};

use super::ast::{Ast, ExprId, ExprKind, StmtId, StmtKind, VarId};
use super::flow::Facts;
use super::layout::Member;
use super::name::Name;
use super::preprocess::{binary, unary};
use super::source::Source;
use super::token::spell;
use super::types::{Length, Record, Signature, Type};
use super::unit::Unit;
use super::wasm2c;
use crate::text::Span;

/// The compiler declares it, and no header does.
pub(super) const ALLOCA: &str = "__builtin_alloca";

pub struct Function {
    pub name: Name,
    pub source: Arc<Source>,
    pub unit: Arc<Unit>,
    pub span: Span,
    pub name_span: Span,
    pub returns: Type,
    pub parameters: Vec<VarId>,
    pub ast: Ast,
    pub body: StmtId,
    /// Parts of it could not be parsed, and are missing from `ast`.
    pub has_errors: bool,
    /// The variables with a `cleanup` attribute, each with the function that gets its address as its scope ends.
    pub cleanups: Box<[(VarId, Name)]>,
    /// Branches of conditionals that are missing from `ast`.
    pub dropped: Vec<Span>,
    pub(super) tokens: Vec<Name>,
    pub(super) calls: Box<[ExprId]>,
    pub(super) facts: Facts,
    /// The variables at file scope that it calls through.
    pub(super) called_pointers: OnceLock<Vec<Name>>,
}

impl<Id> Index<Id> for Function
where
    Ast: Index<Id>,
{
    type Output = <Ast as Index<Id>>::Output;

    fn index(&self, id: Id) -> &Self::Output {
        &self.ast[id]
    }
}

impl Function {
    /// As the file spells it, on one line, or else as its macros expand.
    pub fn text(&self, expr: ExprId) -> String {
        let expr = &self[expr];
        if expr.is_spelled {
            self.source.slice(expr.span).split_whitespace().collect::<Vec<_>>().join(" ")
        } else {
            spell(&self.tokens[expr.tokens()])
        }
    }

    /// The outermost expression at `span` with this `text`.
    pub fn find(&self, span: Span, text: &str) -> Option<ExprId> {
        let mut candidates = self.ast.exprs().rev().filter(|(_, expr)| expr.span == span);
        candidates.find(|(id, _)| self.text(*id) == text).map(|(id, _)| id)
    }

    pub fn type_of(&self, expr: ExprId) -> Type {
        type_of(&self.ast, &self.unit, expr)
    }

    pub fn is_unsigned(&self, expr: ExprId) -> bool {
        matches!(self.unit.resolve(&self.type_of(expr)), Type::Number(it) if !it.is_signed)
    }

    pub fn constant(&self, expr: ExprId) -> Option<i128> {
        constant(&self.ast, expr)
    }

    /// The value of `expr` if `part` of it had this `value`.
    pub fn constant_given(&self, expr: ExprId, part: ExprId, value: i128) -> Option<i128> {
        evaluate(&self.ast, expr, Some((part, value)))
    }

    /// The first words of the expression, as its macros expand. An element of a list starts with its designator.
    pub fn leading_words(&self, expr: ExprId) -> &[Name] {
        let tokens = &self.tokens[self[expr].tokens()];
        &tokens[..tokens.len().min(3)]
    }

    /// The fields of `record` that a list initializes, each with its value.
    pub fn initialized_fields(&self, list: ExprId, record: &Record) -> Vec<(Member, ExprId)> {
        let (members, mut next) = (self.unit.members(record), 0);
        let field = |value| {
            if let &[dot, name, _] = self.leading_words(value)
                && dot == "."
            {
                next = members.iter().position(|it| it.name == name)?;
            }
            next += 1;
            Some((members.get(next - 1)?.clone(), value))
        };
        self[list].kind.children().into_iter().map_while(field).collect()
    }

    /// The fields by which the designator of a list's element goes on into its `field`, as `.a.b` does by `b`.
    pub fn inner_fields(&self, element: ExprId, field: &Member) -> Vec<(Arc<Record>, Member)> {
        let pairs = self.tokens[self[element].tokens()].chunks_exact(2);
        let mut ty = field.ty.clone();
        let inner = |pair: &[Name]| {
            let record = self.unit.record(&ty)?;
            let member = self.unit.members(&record).into_iter().find(|it| it.name == pair[1])?;
            ty = member.ty.clone();
            Some((record, member))
        };
        pairs.take_while(|it| it[0] == ".").skip(1).map_while(inner).collect()
    }

    /// The initialized fields of all the structs that the function declares with a list.
    pub fn all_initialized_fields(&self) -> impl Iterator<Item = (Member, ExprId)> {
        let lists = self.ast.vars().filter_map(|(_, it)| Some((it.init?, self.unit.record(&it.ty)?)));
        lists.flat_map(|(list, record)| self.initialized_fields(list, &record))
    }

    pub fn array_length(&self, expr: ExprId) -> Option<u64> {
        match self.unit.resolve(&self.type_of(expr)) {
            Type::Array(_, Length::Known(length)) => Some(length),
            _ => None,
        }
    }

    /// Of the function that a call calls.
    pub fn signature(&self, call: ExprId) -> Option<Arc<Signature>> {
        let ExprKind::Call { callee, .. } = self[call].kind else { return None };
        self.unit.signature(&self.type_of(callee))
    }

    pub fn returned_values(&self) -> impl Iterator<Item = ExprId> {
        self.ast.stmts().filter_map(|(_, statement)| match statement.kind {
            StmtKind::Return(value) => value,
            _ => None,
        })
    }

    /// The expression under any casts.
    pub fn uncast(&self, mut expr: ExprId) -> ExprId {
        while let ExprKind::Cast(_, inner) = self[expr].kind {
            expr = inner;
        }
        expr
    }

    /// The function that a call names, unless it goes through a pointer.
    pub fn callee(&self, call: ExprId) -> Option<Name> {
        let ExprKind::Call { callee, .. } = self[call].kind else { return None };
        let ExprKind::Global(name) = self[callee].kind else { return None };
        (!self.called_pointers.get_or_init(|| self.find_called_pointers()).contains(&name)).then_some(name)
    }

    fn find_called_pointers(&self) -> Vec<Name> {
        let named = self.calls().filter_map(|call| match self[call].kind {
            ExprKind::Call { callee, .. } => match self[callee].kind {
                ExprKind::Global(name) => Some(name),
                _ => None,
            },
            _ => None,
        });
        named.filter(|&name| self.unit.object(name).is_some_and(|it| self.unit.is_pointer(&it.ty))).collect()
    }

    pub fn arguments(&self, call: ExprId) -> &[ExprId] {
        match &self[call].kind {
            ExprKind::Call { arguments, .. } => arguments,
            _ => &[],
        }
    }

    /// Whether an argument of the call is a function, which the callee can run.
    pub fn passes_code(&self, call: ExprId) -> bool {
        self.arguments(call).iter().any(|&it| self.unit.signature(&self.type_of(it)).is_some())
    }

    pub fn is_result_used(&self, call: ExprId) -> bool {
        !self[call].stmt.is_some_and(|it| matches!(self[it].kind, StmtKind::Expr(whole) if whole == call))
    }

    /// Whether it stands in an `assert`, which a release build leaves out.
    pub fn is_asserted(&self, expr: ExprId) -> bool {
        self.ancestors(expr).any(|it| self.callee(it).is_some_and(|it| it == "assert"))
    }

    pub fn calls(&self) -> impl Iterator<Item = ExprId> {
        self.calls.iter().copied()
    }

    /// `expr` and the expressions around it, from the inside out.
    pub fn ancestors(&self, expr: ExprId) -> impl Iterator<Item = ExprId> {
        std::iter::successors(Some(expr), |&inner| self[inner].parent)
    }

    /// The statements around `expr`, from the inside out.
    pub fn statements_around(&self, expr: ExprId) -> impl Iterator<Item = StmtId> {
        std::iter::successors(self[expr].stmt, |&inner| self[inner].parent)
    }
}

pub(super) fn type_of(ast: &Ast, unit: &Unit, expr: ExprId) -> Type {
    let of = |inner| type_of(ast, unit, inner);
    let decayed = |ty: Type| match unit.resolve(&ty) {
        Type::Array(element, _) => Type::Pointer(element),
        _ => ty,
    };
    match ast[expr].kind {
        ExprKind::Local(var) => ast[var].ty.clone(),
        ExprKind::Global(name) => unit.object(name).map(|object| object.ty).unwrap_or_default(),
        ExprKind::String(_) => Type::Array(Arc::new(Type::CHAR), Length::Uncomputed),
        ExprKind::Member { base, field, is_arrow } => {
            let whole = if is_arrow { unit.pointee(&of(base)) } else { Some(of(base)) };
            let record = whole.and_then(|whole| unit.record(&whole));
            record
                .map_or_else(|| wasm2c::field_type(&field), |it| unit.field_type(&it, field))
                .unwrap_or_default()
        }
        ExprKind::Index { base, .. } | ExprKind::Deref(base) => unit.pointee(&of(base)).unwrap_or_default(),
        ExprKind::AddressOf(inner) => of(inner).pointer_to(),
        ExprKind::Constant(Some(integer)) => integer.ty(),
        ExprKind::Constant(None)
        | ExprKind::Unary("!", _)
        | ExprKind::Binary("==" | "!=" | "<" | ">" | "<=" | ">=" | "&&" | "||", ..) => Type::INT,
        ExprKind::Binary(operator, left, right) => {
            let (left, right) = (decayed(of(left)), decayed(of(right)));
            let rank = |ty: &Type| match unit.resolve(ty) {
                Type::Number(it) => (it.is_floating, it.bytes, !it.is_signed),
                Type::Enum { .. } => (false, 4, false),
                _ => (true, u8::MAX, true),
            };
            match (unit.is_pointer(&left), unit.is_pointer(&right)) {
                (true, true) => Type::Typedef("ptrdiff_t".into()),
                (true, false) => left,
                (false, true) => right,
                _ if matches!(operator, "<<" | ">>") || rank(&left) >= rank(&right) => left,
                _ => right,
            }
        }
        ExprKind::Unary(_, inner)
        | ExprKind::Step { target: inner, .. }
        | ExprKind::Assign { target: inner, .. }
        | ExprKind::Comma(_, inner) => of(inner),
        ExprKind::Cast(ref ty, _) => Type::clone(ty),
        ExprKind::Conditional { condition, then, otherwise } => {
            let then = then.unwrap_or(condition);
            decayed(of(if constant(ast, then).is_some() { otherwise } else { then }))
        }
        ExprKind::Call { callee, .. } if matches!(ast[callee].kind, ExprKind::Global(name) if name == ALLOCA) => {
            Type::Void.pointer_to()
        }
        ExprKind::Call { callee, .. } => {
            let undeclared = || {
                if let ExprKind::Global(name) = ast[callee].kind { wasm2c::result_type(&name) } else { None }
            };
            unit.signature(&of(callee)).map(|it| it.returns.clone()).or_else(undeclared).unwrap_or_default()
        }
        ExprKind::List(_) | ExprKind::Block(_) => Type::Unknown,
    }
}

pub(super) fn constant(ast: &Ast, expr: ExprId) -> Option<i128> {
    evaluate(ast, expr, None)
}

fn evaluate(ast: &Ast, expr: ExprId, given: Option<(ExprId, i128)>) -> Option<i128> {
    let of = |inner| evaluate(ast, inner, given);
    match ast[expr].kind {
        _ if given.is_some_and(|(part, _)| part == expr) => given.map(|(_, value)| value),
        ExprKind::Constant(value) => value.map(|it| it.value),
        ExprKind::Cast(_, inner) => of(inner),
        ExprKind::Unary(operator, inner) => unary(operator, of(inner)?),
        ExprKind::Binary(operator, left, right) => binary(operator, of(left)?, of(right)?),
        ExprKind::Conditional { condition, then, otherwise } => match of(condition)? {
            0 => of(otherwise),
            value => then.map_or(Some(value), of),
        },
        _ => None,
    }
}
