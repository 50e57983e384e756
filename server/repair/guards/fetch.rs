//! Takes a value into a new local, so that what is checked is what is used.

use super::{declarations, insert, name};
use crate::c::{Event, ExprId, ExprKind, Function, StmtId, StmtKind, Type, UseKind, VarId};
use crate::finding::{Edit, Refusal};
use crate::repair::context::Context;
use crate::repair::edit::{self, Code, code};
use crate::repair::expr::Expr;
use crate::repair::position::Position;
use crate::repair::style::Lines;
use crate::repair::value_check::ValueCheck;
use crate::repair::{oracles, syntax};
use crate::text::Span;

pub struct Local {
    pub variable: Expr,
    pub ty: Type,
    /// `None` for a variable that the function has already.
    declaration: Option<String>,
    /// The expression that gives it its value.
    pub source: Expr,
    /// Put the local in that expression's place.
    pub replacements: Vec<Edit>,
    value: Option<ExprId>,
}

impl Local {
    /// For `value`, and for the same field wherever else its statement reads it.
    pub fn new(context: &Context, value: ExprId, ty: Type) -> Result<Self, Refusal> {
        let function = &*context.function;
        let stmt = Position::of(function, value).map(|it| it.stmt);
        Self::in_scope(
            context,
            value,
            ty,
            stmt.and_then(|it| declaring_block(function, it)).unwrap_or(function.body),
        )
    }

    /// For `before`, where `stmt` gets braces of its own and so more names are free.
    pub fn confined_to(self, context: &Context, stmt: StmtId) -> Result<Self, Refusal> {
        match self.value.filter(|_| !insert::is_in_block(&context.function, stmt)) {
            Some(value) => Self::in_scope(context, value, self.ty, stmt),
            None => Ok(self),
        }
    }

    fn in_scope(context: &Context, value: ExprId, ty: Type, scope: StmtId) -> Result<Self, Refusal> {
        let function = &*context.function;
        let refuse = |why: &str| Refusal::Unfit(format!("`{}` {why}.", function.text(value)));
        if !function[value].is_spelled {
            return Err(refuse("is spelled only in the body of a macro, where a guard cannot fetch it"));
        }
        if function[value].parent.is_some_and(|it| matches!(function[it].kind, ExprKind::AddressOf(_))) {
            return Err(refuse("is changed through its address, so a local cannot stand in for it"));
        }
        let ty = match ty {
            Type::Const(inner) => (*inner).clone(),
            ty => ty,
        };
        let name = name::of_value(context, value, scope);
        let declaration =
            ty.declare(&name).ok_or_else(|| refuse("has a type that no header in reach declares"))?;
        let (variable, ty, declaration) = match reusable_variable(context, value) {
            Some(var) => (Expr::variable(function, var), function[var].ty.clone(), None),
            None => (Expr::name(&name), ty, Some(declaration)),
        };
        let source = Expr::of(function, value);
        let is_copy = |&it: &ExprId| {
            let is_written = function[it].parent.is_some_and(|parent| {
                syntax::target(function, parent) == Some(it)
                    || matches!(function[parent].kind, ExprKind::AddressOf(_))
            });
            function[it].stmt == function[value].stmt
                && function[it].is_spelled
                && !is_written
                && source.is_at(function, it)
        };
        let mut spans = vec![function[value].span];
        if syntax::is_pure(function, value) {
            spans.extend(
                syntax::exprs_in(function, function.span).filter(is_copy).map(|it| function[it].span),
            );
        }
        spans.sort();
        spans.dedup();
        let replacements =
            spans.into_iter().map(|span| edit::replace(span, &context.style.print(&variable))).collect();
        Ok(Self { variable, ty, declaration, source, replacements, value: Some(value) })
    }

    /// Takes the place of the value only in `span`, where the guard is sure to have fetched it, and in its own.
    pub fn within(mut self, function: &Function, span: Span) -> Self {
        let own = self.value.map(|it| function[it].span);
        self.replacements.retain(|it| span.contains(it.span) || Some(it.span) == own);
        self
    }

    /// A copy of `source`, which takes the place of nothing.
    pub fn copy(context: &Context, words: &[String], source: &Expr, ty: Type) -> Option<Self> {
        let name = name::free(context, words, None, context.function.body);
        Some(Self {
            declaration: Some(ty.declare(&name)?),
            variable: Expr::name(&name),
            ty,
            source: source.clone(),
            replacements: Vec::new(),
            value: None,
        })
    }

    /// Fetches the value before `stmt`, and then runs `lines`.
    pub fn before(self, context: &Context, stmt: StmtId, lines: Lines) -> Vec<Edit> {
        let function = &*context.function;
        let assignment = context.style.statement(&self.variable.binary("=", self.source.clone()));
        let Some(declaration) = &self.declaration else {
            let lines = [(0, assignment)].into_iter().chain(lines).collect();
            return declarations::insert_before(context, stmt, &lines, self.replacements);
        };
        let initialized = || {
            [(0, code![declaration, " = ", context.style.print(&self.source), ";"])]
                .into_iter()
                .chain(lines.clone())
                .collect()
        };
        let is_block_start = || {
            let mut earlier =
                syntax::statements(function, function[stmt].parent?).into_iter().take_while(|&it| it != stmt);
            Some(earlier.all(|it| syntax::is_declaration(function, it)))
        };
        let is_declaration = syntax::is_declaration(function, stmt);
        let is_unlabelled = !function[stmt].parent.is_some_and(|it| {
            syntax::statements(function, it).iter().any(|&it| syntax::is_label(function, it))
        });
        if !insert::is_in_block(function, stmt) {
            return insert::wrap_in_block(
                context,
                stmt,
                &initialized(),
                &Vec::new(),
                self.replacements.clone(),
            );
        }
        if is_unlabelled
            && (is_block_start() == Some(true) || is_declaration)
            && (!is_declaration || declarations::may_follow_statements(context, stmt))
        {
            let mut lines: Lines = initialized();
            let previous = function[stmt].parent.and_then(|it| {
                syntax::statements(function, it).into_iter().take_while(|&it| it != stmt).last()
            });
            if previous.is_none() || is_declaration {
                lines.insert(1, (0, Code::default()));
                return [insert::plainly_before(context, stmt, &lines)]
                    .into_iter()
                    .chain(self.replacements)
                    .collect();
            }
        }
        let Some(mut edits) = self.declare(context, stmt) else {
            return insert::wrap_in_block(
                context,
                stmt,
                &initialized(),
                &Vec::new(),
                self.replacements.clone(),
            );
        };
        let lines = [(0, assignment)].into_iter().chain(lines).collect();
        edits.extend(declarations::insert_before(context, stmt, &lines, self.replacements));
        edits
    }

    /// Declares it with its value before the declaration `stmt`, which only the fetch of `other` then rewrites.
    pub fn beside(self, context: &Context, stmt: StmtId, other: &mut Self) -> Option<Vec<Edit>> {
        let line = code![self.declaration?, " = ", context.style.print(&self.source), ";"];
        other.replacements.extend(self.replacements);
        other.replacements.sort_by_key(|it| it.span);
        Some(vec![insert::plainly_before(context, stmt, &vec![(0, line)])])
    }

    /// Has `check` check the local in place of what it is fetched from.
    pub fn take_over(&self, check: &mut ValueCheck) {
        (check.value, check.ty) = (self.variable.clone(), self.ty.clone());
    }

    /// Has `check` fetch the value, for a guard inside the expression.
    pub fn within_condition(
        self,
        context: &Context,
        stmt: StmtId,
        check: &mut ValueCheck,
    ) -> Result<Vec<Edit>, Refusal> {
        self.take_over(check);
        check.fetch = Some(self.source.clone());
        let mut edits = self.declare_for_expression(context, stmt)?;
        edits.extend(self.replacements);
        Ok(edits)
    }

    pub fn declare_for_expression(&self, context: &Context, stmt: StmtId) -> Result<Vec<Edit>, Refusal> {
        self.declare(context, stmt).ok_or_else(|| {
            Refusal::Unfit(format!(
                "A local for `{}` would be unused where the `#if` around it is false.",
                self.source
            ))
        })
    }

    /// Declares it without a value, where C89 allows and `stmt` sees it. `None` where only a conditional
    /// would use it.
    fn declare(&self, context: &Context, stmt: StmtId) -> Option<Vec<Edit>> {
        let function = &*context.function;
        let Some(declaration) = &self.declaration else { return Some(Vec::new()) };
        let line = vec![(0, code![declaration, ";"])];
        if syntax::is_declaration(function, stmt) && insert::is_in_block(function, stmt) {
            return Some(vec![insert::plainly_before(context, stmt, &line)]);
        }
        let block = declaring_block(function, stmt)?;
        let is_unconditional = |end| {
            syntax::open_conditionals(function, Span { start: function[block].span.start, end }).is_empty()
        };
        if !is_unconditional(function[stmt].span.start) {
            return None;
        }
        let all = syntax::statements(function, block);
        let leading = all
            .iter()
            .take_while(|&&it| matches!(function[it].kind, StmtKind::Declare(_) | StmtKind::Directive(_)));
        let last = leading
            .filter(|&&it| {
                syntax::is_declaration(function, it)
                    && function[it].is_spelled
                    && function[it].span.end <= function[stmt].span.start
                    && is_unconditional(function[it].span.start)
            })
            .last();
        if let Some(&last) = last {
            return Some(insert::after(context, last, &line));
        }
        let first = *all.iter().find(|&&it| {
            !syntax::is_label(function, it) && !matches!(function[it].kind, StmtKind::Directive(_))
        })?;
        let (open, newline) = (function[block].span.start + 1, context.style.newline);
        Some(vec![match insert::end_of_line(context, open) {
            Some(end) => {
                edit::insert(end, &code![newline, insert::indent_of(context, first), line[0].1, newline])
            }
            None => edit::insert(open, &code![" ", line[0].1]),
        }])
    }
}

/// The block in which a local for `stmt` is declared.
fn declaring_block(function: &Function, stmt: StmtId) -> Option<StmtId> {
    let is_switch_body = |block: StmtId| {
        function[block].parent.is_some_and(|it| matches!(function[it].kind, StmtKind::Switch { .. }))
    };
    syntax::around(function, stmt).skip(1).find(|&it| syntax::is_braced(function, it) && !is_switch_body(it))
}

/// A variable in which the function keeps the same call's result elsewhere, and which holds nothing here.
fn reusable_variable(context: &Context, call: ExprId) -> Option<VarId> {
    let function = &*context.function;
    let (graph, result) = (function.graph(), Expr::of(function, call));
    let assigned = |expr: ExprId| match function[expr].kind {
        ExprKind::Assign { operator: "=", target, value } => match function[target].kind {
            ExprKind::Local(var) => Some((var, target, value)),
            _ => None,
        },
        _ => None,
    };
    let all = || syntax::exprs_in(function, function.span);
    let mentions =
        |var: VarId| all().filter(move |&it| matches!(function[it].kind, ExprKind::Local(own) if own == var));
    let is_result = |value: ExprId| {
        matches!(function[value].kind, ExprKind::Call { .. }) && result.is_at(function, value)
    };
    let is_needed = |var: VarId, read: ExprId| {
        let parent = function[read].parent;
        let is_set = |point| matches!(graph.event(point), Event::Evaluate(it) if assigned(it).is_some_and(|it| it.0 == var));
        parent.and_then(assigned).is_none_or(|it| it.1 != read)
            && (parent.is_some_and(|it| matches!(function[it].kind, ExprKind::AddressOf(_)))
                || function[read].stmt == function[call].stmt
                || graph.connects(graph.point(call), graph.point(read), is_set))
    };
    // Code that could not be parsed, or that is not compiled here, may read it too.
    let is_all_seen = |var: VarId| {
        let spellings = name::spellings(function, function.span, &function[var].name).into_iter();
        spellings.into_iter().all(|span| {
            function.ast.vars().any(|(_, it)| it.span == span)
                || all().any(|it| {
                    matches!(function[it].kind, ExprKind::Local(_)) && function[it].span.contains(span)
                })
        })
    };
    // The variable may add a `const`, which the callee then has to take, or a cast to remove.
    let wanted = oracles::use_of(function, call).and_then(|used| match used.kind {
        UseKind::Argument(index) => context.callee(used.at)?.1.parameters.get(index).cloned(),
        _ => None,
    });
    let is_cast =
        syntax::with_casts(function, call) != call && function.unit.is_pointer(&function.type_of(call));
    let fits = |&var: &VarId| {
        let ty = &function[var].ty;
        (*ty == function.type_of(call)
            || Some(ty) == wanted.as_ref()
            || (is_cast && function.unit.is_pointer(ty)))
            && !function[var].is_static
            && syntax::is_in_scope(function, var, function[call].span.start)
            && !mentions(var).any(|it| is_needed(var, it))
            && is_all_seen(var)
    };
    let holders = all().filter_map(assigned).filter(|&(_, _, value)| value != call && is_result(value));
    holders.map(|(var, ..)| var).find(fits)
}
