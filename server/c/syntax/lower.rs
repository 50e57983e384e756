//! The state that lowering a tree needs: the tokens behind its nodes, scopes, and the growing `Ast`.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::render::{render, settle_values};
use super::tree::{Node, Tree};
use crate::c::ast::{Ast, Expr, ExprId, ExprKind, Stmt, StmtId, StmtKind, Var, VarId};
use crate::c::declared::Namespace;
use crate::c::name::Name;
use crate::c::source::Source;
use crate::c::token::{Token, nesting};
use crate::c::types::Type;
use crate::c::unit::{Declaration, Entity, Unit};
use crate::text::Span;

/// An item with deeper brackets is not parsed.
const MOST_BRACKETS: i32 = 256;
/// What lies deeper in the tree is left out, which bounds every recursion over an `Ast`.
const MOST_DEPTH: usize = 400;

pub enum Binding {
    Var(VarId),
    Other(Entity),
}

pub struct Lowering<'a> {
    pub unit: &'a Unit,
    pub source: &'a Arc<Source>,
    pub tokens: &'a [Token],
    pub ast: Ast,
    /// Empty at file scope, where names go to `declared`.
    pub scopes: Vec<FxHashMap<(Namespace, Name), Binding>>,
    pub declared: Vec<Declaration>,
    pub never_returns: bool,
    pub is_packed: bool,
    pub is_destructor: bool,
    pub item_end: u32,
    depth: usize,
    pub is_cut_short: bool,
}

impl<'a> Lowering<'a> {
    /// Statements start at the token `body`, and declarations stand before it.
    pub fn parse(
        unit: &'a Unit,
        source: &'a Arc<Source>,
        tokens: &'a [Token],
        body: usize,
    ) -> Option<(Tree, Self)> {
        let mut depth = 0;
        let is_too_deep = tokens.iter().any(|token| {
            depth += nesting(token.as_str());
            depth > MOST_BRACKETS
        });
        if is_too_deep || tokens.is_empty() {
            return None;
        }
        let mut words = render(unit, tokens);
        settle_values(&mut words[body..]);
        let tree = Tree::new(&words, body)?;
        let lowering = Self {
            unit,
            source,
            tokens,
            ast: Ast::default(),
            scopes: Vec::new(),
            declared: Vec::new(),
            never_returns: false,
            is_packed: false,
            is_destructor: false,
            item_end: 0,
            depth: 0,
            is_cut_short: false,
        };
        Some((tree, lowering))
    }

    pub fn token(&self, node: Node) -> Token {
        self.tokens[node.tokens().start]
    }

    /// Runs `lower` one level deeper, if the limit allows.
    pub fn deeper<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth >= MOST_DEPTH {
            self.is_cut_short = true;
            return None;
        }
        self.depth += 1;
        let result = lower(self);
        self.depth -= 1;
        Some(result)
    }

    /// The part of the file that these tokens come from, and whether it gives no other tokens.
    fn origin(&self, range: &Range<usize>) -> (Span, bool) {
        let span =
            self.tokens[range.clone()].iter().map(|token| token.span).reduce(Span::cover).unwrap_or_default();
        let is_inside = |at: usize| self.tokens.get(at).is_some_and(|token| span.contains(token.span));
        (span, !is_inside(range.start.wrapping_sub(1)) && !is_inside(range.end))
    }

    pub fn add_expr(&mut self, kind: ExprKind, range: Range<usize>) -> ExprId {
        let id = ExprId::new(self.ast.exprs.len());
        for child in kind.children() {
            self.ast.exprs[usize::from(child)].parent = Some(id);
        }
        let (span, is_spelled) = self.origin(&range);
        self.ast.exprs.push(Expr::new(kind, span, is_spelled, range));
        id
    }

    /// Parentheses around the whole of a macro's body belong to the expression that its call spells.
    pub fn parenthesize(&mut self, inner: ExprId, range: Range<usize>) {
        let (span, is_spelled) = self.origin(&range);
        let inner = &mut self.ast.exprs[usize::from(inner)];
        inner.is_spelled |= is_spelled && span == inner.span;
    }

    pub fn add_stmt(&mut self, kind: StmtKind, range: Range<usize>) -> StmtId {
        let id = StmtId::new(self.ast.stmts.len());
        let mut children = kind.children();
        let mut pending: SmallVec<[ExprId; 16]> = match kind {
            StmtKind::Expr(only)
            | StmtKind::If { condition: only, .. }
            | StmtKind::While { condition: only, .. }
            | StmtKind::DoWhile { condition: only, .. }
            | StmtKind::Switch { value: only, .. } => smallvec![only],
            StmtKind::Case(value) | StmtKind::Return(value) => value.into_iter().collect(),
            StmtKind::For { condition, step, .. } => condition.into_iter().chain(step).collect(),
            StmtKind::Declare(ref vars) => vars.iter().filter_map(|&var| self.ast[var].init).collect(),
            _ => SmallVec::new(),
        };
        while let Some(expr) = pending.pop() {
            let expr = &mut self.ast.exprs[usize::from(expr)];
            expr.stmt = Some(id);
            pending.extend(expr.kind.children());
            if let ExprKind::Block(block) = expr.kind {
                children.push(block);
            }
        }
        for child in children {
            self.ast.stmts[usize::from(child)].parent = Some(id);
        }
        let (span, is_spelled) = self.origin(&range);
        self.ast.stmts.push(Stmt { kind, span, is_spelled, parent: None });
        id
    }

    pub fn declare_local(&mut self, var: Var) -> VarId {
        let id = VarId::new(self.ast.vars.len());
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert((Namespace::Value, var.name), Binding::Var(id));
        }
        self.ast.vars.push(var);
        id
    }

    pub fn declare(&mut self, namespace: Namespace, name: Name, entity: Entity) {
        match self.scopes.last_mut() {
            Some(scope) => drop(scope.insert((namespace, name), Binding::Other(entity))),
            None => self.declared.push((namespace, name, entity)),
        }
    }

    fn binding(&self, namespace: Namespace, name: Name) -> Option<&Binding> {
        self.scopes.iter().rev().find_map(|scope| scope.get(&(namespace, name)))
    }

    pub fn local(&self, name: Name) -> Option<VarId> {
        match self.binding(Namespace::Value, name)? {
            Binding::Var(var) => Some(*var),
            Binding::Other(_) => None,
        }
    }

    pub fn local_type(&self, namespace: Namespace, name: Name) -> Option<Type> {
        match self.binding(namespace, name)? {
            Binding::Other(Entity::Type(ty)) => Some(ty.clone()),
            _ => None,
        }
    }

    /// The value of `name` if it is an enumerator, which is `None` where it cannot be worked out.
    pub fn enumerator(&self, name: Name) -> Option<Option<i128>> {
        let own = self.declared.iter().rfind(|it| (it.0, it.1) == (Namespace::Value, name));
        let entity = match (self.binding(Namespace::Value, name), own) {
            (Some(Binding::Other(entity)), _) | (None, Some((_, _, entity))) => entity.clone(),
            _ => self.unit.entity(Namespace::Value, name)?,
        };
        match entity {
            Entity::Enumerator(value) => Some(value),
            _ => None,
        }
    }
}
